//! `summarize`, and the commands that read what it writes.

use std::fs;

use tempfile::TempDir;

use crate::{column, folder_of, run_in, sample, two_hosts};

/// `nodes/` holds the summary of each host's own `nccl.log`.
fn summarized_nodes() -> TempDir {
    let [first, second] = two_hosts();
    let folder = folder_of(&[("a/nccl.log", &first), ("b/nccl.log", &second)]);
    fs::create_dir(folder.path().join("nodes")).unwrap();
    for node in ["a", "b"] {
        let line = format!("summarize nccl.log --name {node} -o ../nodes");
        assert_eq!(run_in(folder.path().join(node), &line, "").status, 0);
    }
    folder
}

/// The file was written by 0.1.0 and must never be written again.
#[test]
fn format_1_is_still_read() {
    let run = |line: &str| {
        run_in(".", &format!("{line} samples/composed/summaries/format-1.ncclsum --format json"), "")
    };
    let report = run("analyze").json();
    assert_eq!(column(&report["unreadable"], "path"), ["absent.log"]);
    assert_eq!(column(&report["runs"], "verdict"), ["failed", "degraded", "healthy"]);
    assert_eq!(report["root_cause"], "collective-mismatch");
    assert_eq!(report["job"]["transports"], serde_json::json!(["NET", "P2P", "SHM"]));
    let kinds = report["inputs"].to_string();
    assert!(["nccl-log", "nccl-topology", "lscpu"].iter().all(|kind| kinds.contains(kind)), "{kinds}");
    let (cited, log) = (&report["findings"][0]["evidence"][0], sample("captured/jobs/mismatch"));
    let line = log.lines().nth(cited["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(cited["text"].as_str().unwrap().split(" ... ").all(|piece| line.contains(piece)), "{cited}");
    assert_eq!(run("show rings --run 3").json()[0]["order"].as_array().unwrap().len(), 8);
}

#[test]
fn commands_print_for_a_summary_what_they_print_for_its_inputs() {
    let inputs = "samples/simulated/jobs/healthy-pcie-1x8-graph.log.gz samples/composed/archives";
    let summary = run_in(".", &format!("summarize {inputs}"), "").bytes;
    for command in ["analyze --format json", "show links", "show ranks", "show trees", "show env"] {
        let (direct, stored) =
            (run_in(".", &format!("{command} {inputs}"), ""), run_in(".", command, &*summary));
        assert!(direct.stdout.len() > 20, "{command}: {}", direct.stderr);
        assert_eq!(stored.stdout, direct.stdout);
    }
}

#[test]
fn one_path_on_two_nodes_is_two_files() {
    let folder = summarized_nodes();
    let report = run_in(&folder, "analyze nodes --format json", "").json();
    assert_eq!(column(&report["inputs"], "path"), ["a:nccl.log", "b:nccl.log"]);
    assert_eq!(column(&report["findings"][0]["evidence"], "file"), ["b:nccl.log", "a:nccl.log"]);
    assert_eq!(report["findings"][0]["rule"], "nic-missing");
}

#[test]
fn tracebacks_of_equal_size_on_two_nodes_are_both_kept() {
    let error = |rank| {
        format!("[rank{rank}]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n")
    };
    let summaries = [1, 2].map(|rank| run_in(".", &format!("summarize --name n{rank}"), error(rank)).bytes);
    let report = run_in(".", "analyze --format json", summaries.concat()).json();
    assert_eq!(report["findings"][0]["ranks"], serde_json::json!([1, 2]));
}

#[test]
fn summaries_are_found_in_archives_and_count_once() {
    let folder = summarized_nodes();
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("copy", folder.path().join("nodes")).unwrap();
    let (archive, once) =
        (archive.into_inner().unwrap(), run_in(&folder, "analyze nodes --format json", "").json());
    assert_eq!(run_in(&folder, "analyze --format json", &*archive).json(), once);
    assert_eq!(run_in(&folder, "analyze nodes - nodes/a.ncclsum --format json", archive).json(), once);
}

#[test]
fn a_shared_file_that_grew_between_two_nodes_counts_once() {
    let log = sample("captured/jobs/mismatch");
    let summarize = |node: &str, text: &str| run_in(".", &format!("summarize --name {node}"), text).bytes;
    let both = [summarize("a", &log[..log.len() / 5]), summarize("b", &log)].concat();
    assert_eq!(
        run_in(".", "analyze --format json", both).json(),
        run_in(".", "analyze --format json", log).json()
    );
}

#[test]
fn a_damaged_or_missing_summary_is_named_and_the_rest_analyzed() {
    let folder = summarized_nodes();
    let path = folder.path().join("nodes/b.ncclsum");
    let whole = fs::read(&path).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let cut = |length: usize| whole[..length].to_vec();
    let last = whole.len() - 1;
    for damaged in [cut(0), cut(last / 2), cut(last), flipped(0), flipped(last / 2), flipped(last)] {
        fs::write(&path, damaged).unwrap();
        let run = run_in(&folder, "analyze nodes c.ncclsum --format json", "");
        assert_eq!(column(&run.json()["unreadable"], "path"), ["c.ncclsum", "nodes/b.ncclsum"]);
        assert_eq!((run.status, &run.json()["job"]["processes"]), (2, &8.into()));
    }
}

#[test]
fn what_a_node_could_not_read_reaches_the_report() {
    let summary = run_in(".", "summarize absent.log --name gpu07", "");
    let run = run_in(".", "analyze", summary.bytes);
    assert_eq!((summary.status, run.status), (2, 2));
    assert!(run.stderr.contains("absent.log") && run.stderr.contains("on gpu07"), "{}", run.stderr);
}
