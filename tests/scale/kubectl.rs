//! scripts/kubectl-analyze, against a mock `kubectl` whose pods are folders.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use assert_cmd::Command;

use crate::{PROGRAM, Run, column, folder_of, two_hosts};

const MOCK: &str = r#"#!/bin/sh
[ "$1 $2" = "--namespace ml" ] || exit 9
verb=$3 pod=$4
shift 4
case $verb in
    get) [ "$2" != job-name=train ] || ls pods | sed 's|^|pod/|' ;;
    logs) cat "pods/$pod/nccl.log" ;;
    exec) [ -e "pods/$pod/nccl.log" ] && cd "pods/$pod" && [ "$1" = -- ] && shift && exec "$@" ;;
esac
"#;

fn analyze(arguments: &str, more_pods: &[(&str, &str)]) -> Run {
    let [first, second] = two_hosts();
    let files = [("bin/kubectl", MOCK), ("pods/w-0/nccl.log", &first), ("pods/w-1/nccl.log", &second)];
    let folder = folder_of(&[&files, more_pods].concat());
    let bin = folder.path().join("bin");
    fs::set_permissions(bin.join("kubectl"), fs::Permissions::from_mode(0o755)).unwrap();
    let programs = Path::new(PROGRAM).parent().unwrap();
    Run::of(
        Command::new(fs::canonicalize("scripts/kubectl-analyze").unwrap())
            .current_dir(&folder)
            .env_clear()
            .env("PATH", format!("{}:{}:/usr/bin:/bin", bin.display(), programs.display()))
            .args(format!("-n ml {arguments} -- --format json").split(' ')),
    )
}

#[test]
fn the_output_or_the_files_of_all_pods_make_one_job() {
    for (paths, names) in [("", ["w-0:-", "w-1:-"]), (" nccl.log", ["w-0:nccl.log", "w-1:nccl.log"])] {
        let run = analyze(&format!("-l job-name=train{paths}"), &[]);
        assert_eq!(column(&run.json()["inputs"], "path"), names);
        assert_eq!((run.status, &run.json()["findings"][0]["rule"]), (1, &"nic-missing".into()));
    }
}

#[test]
fn a_pod_that_cannot_be_read_is_named() {
    for paths in ["", " nccl.log"] {
        let run = analyze(&format!("-l job-name=train{paths}"), &[("pods/w-2/evicted", "")]);
        assert_eq!((run.status, &run.json()["job"]["processes"]), (2, &16.into()));
        assert!(run.stderr.contains("w-2.ncclsum: the summary is empty"), "{}", run.stderr);
    }
}

#[test]
fn a_selector_that_matches_nothing_is_an_error() {
    let run = analyze("-l job-name=other", &[]);
    assert_eq!((run.status, run.stderr.as_str()), (2, "kubectl-analyze: no pod matches job-name=other\n"));
}
