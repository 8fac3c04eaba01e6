//! Hostile input gets a refusal or a counted skip, under a cap on memory.

use std::os::unix::fs::symlink;
use std::path::Path;

use assert_cmd::Command;

use crate::{PROGRAM, Run, column, folder_of, gzip, sample};

const PREFIX: &str = "gpu01:7:7 [0] NCCL INFO";

/// Runs with at most 2 GiB of address space. Every test checks the outcome, so a crash fails it.
fn capped_in(folder: impl AsRef<Path>, line: &str, input: impl Into<Vec<u8>>) -> Run {
    let mut command = Command::new("sh");
    command.current_dir(folder).args(["-c", "ulimit -v 2097152; exec \"$@\"", "sh", PROGRAM]);
    Run::of(command.args(line.split(' ')).write_stdin(input))
}

fn analyze(input: impl Into<Vec<u8>>) -> Run {
    capped_in(".", "analyze --threads 2 --format json", input)
}

fn init(rank: u32, nranks: u32) -> String {
    format!("{PREFIX} comm 0x1 rank {rank} nranks {nranks} cudaDev 0 busId 1000 commId 0x5 - Init COMPLETE\n")
}

#[test]
fn an_overlong_line_is_counted_and_the_rest_read() {
    let report = analyze("x".repeat(17 << 20) + "\n" + &init(0, 1)).json();
    assert_eq!((&report["lines"]["skipped"], &report["job"]["processes"]), (&1.into(), &1.into()));
}

#[test]
fn an_absurd_communicator_is_a_damaged_line() {
    let report = analyze(init(0, i32::MAX as u32)).json();
    assert_eq!((&report["lines"]["damaged"], &report["communicators"]), (&1.into(), &serde_json::json!([])));
}

#[test]
fn communicators_of_the_largest_size_cost_only_their_lines() {
    let log: String = (0..2000).map(|id| init(0, 1 << 22).replace("0x5", &format!("0x5{id}"))).collect();
    assert_eq!(analyze(log).json()["communicators"].as_array().unwrap().len(), 2000);
}

#[test]
fn an_absurd_cpu_range_binds_nobody() {
    let log = format!("{PREFIX} Setting affinity for GPU 0 to 0-4000000000\n{}", init(0, 1));
    let run = capped_in(".", "show ranks --format json", log);
    assert_eq!(run.json().as_array().unwrap().len(), 1);
    assert!(!run.json().to_string().contains("4000000000"));
}

#[test]
fn deep_xml_is_refused() {
    let run = capped_in(
        ".",
        "topo -",
        format!("<system version=\"1\"><cpu numaid=\"0\">{}", "<pci>".repeat(100_000)),
    );
    assert!(run.status == 2 && run.stderr.contains("64"), "{}", run.stderr);
}

#[test]
fn entities_are_never_expanded() {
    let entity = |level: u32| format!("<!ENTITY e{level} \"{}\">", format!("&e{};", level - 1).repeat(10));
    let entities: String = (1..12).map(entity).collect();
    let xml = format!(
        "<!DOCTYPE system [<!ENTITY e0 \"ha\">{entities}]>\n\
         <system version=\"1\"><cpu numaid=\"0\" vendor=\"&e11;\">&e11;</cpu></system>"
    );
    let run = capped_in(".", "trim -", xml);
    assert!(matches!(run.status, 0 | 2) && !run.stdout.contains("haha"));
}

#[test]
fn a_tree_with_a_cycle_is_shown() {
    let rank = |own: u32, other: u32| {
        format!("{PREFIX} Trees [0] {other}/-1/-1->{own}->{other}\n{}", init(own, 2))
            .replace(":7:7", &format!(":{other}7:9"))
    };
    let run = capped_in(".", "show trees --format json", rank(0, 1) + &rank(1, 0));
    assert_eq!((run.status, run.json().as_array().unwrap().is_empty()), (0, false));
}

#[test]
fn symlink_loops_end_and_the_rest_is_read_once() {
    let folder = folder_of(&[("logs/job.log", &sample("captured/jobs/mismatch"))]);
    symlink(".", folder.path().join("logs/again")).unwrap();
    symlink("itself", folder.path().join("logs/itself")).unwrap();
    let run = capped_in(&folder, "analyze logs --threads 2 --format json", "");
    assert_eq!(column(&run.json()["unreadable"], "path"), ["logs/itself"]);
    assert_eq!(column(&run.json()["inputs"], "path"), ["logs/job.log"]);
    assert_eq!((run.status, &run.json()["verdict"]), (2, &"failed".into()));
}

#[test]
fn a_folder_with_a_billion_paths_is_read_once() {
    let folder = folder_of(&[("30/job.log", &init(0, 1))]);
    for level in 0..30 {
        let here = folder.path().join(level.to_string());
        std::fs::create_dir(&here).unwrap();
        ["a", "b"].iter().for_each(|link| symlink(format!("../{}", level + 1), here.join(link)).unwrap());
    }
    let report = capped_in(&folder, "analyze 0 --threads 2 --format json", "").json();
    assert_eq!(column(&report["inputs"], "path"), [format!("0/{}job.log", "a/".repeat(30))]);
}

#[test]
fn archives_nest_only_so_deep() {
    let nested = |depth: u32| (0..depth).fold(init(0, 1).into_bytes(), |bytes, _| gzip(bytes));
    assert_eq!(analyze(nested(6)).json()["job"]["processes"], 1);
    let run = analyze(nested(7));
    assert!(run.status == 2 && run.stderr.contains("nested more than 6 deep"), "{}", run.stderr);
}

#[test]
fn a_small_job_does_not_start_a_thread_for_every_core() {
    let log = init(0, 1) + PREFIX + " NET/Plugin: Could not find: libnccl-net.so\n";
    let report = crate::common::analyze(log);
    assert_eq!(report.harmless.len(), 1);
    assert!(rayon::ThreadPoolBuilder::new().num_threads(1).build_global().is_ok());
}
