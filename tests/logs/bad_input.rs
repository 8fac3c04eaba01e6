//! Exit statuses, and inputs that cannot be read or say nothing.

use std::process::Command;

use crate::common::{run, run_on, text_of};

const FAILED: &str = "samples/captured/jobs/straggler.log.gz";
const DEGRADED: &str = "samples/captured/jobs/far-cores.log.gz";

#[test]
fn the_status_follows_the_verdict_and_fail_on() {
    let statuses = |flags: &str| {
        [DEGRADED, FAILED, "LICENSE"].map(|input| run(&format!("analyze {input}{flags}")).status)
    };
    assert_eq!(statuses(""), [1, 3, 4]);
    assert_eq!(statuses(" --fail-on failed"), [0, 3, 4]);
    assert_eq!(statuses(" --fail-on never"), [0, 0, 0]);
}

#[test]
fn empty_input_gets_advice() {
    let result = run_on("analyze", "");
    assert!(result.status == 4 && result.stdout.contains("NCCL_DEBUG=INFO"), "{}", result.stdout);
}

#[test]
fn a_missing_file_is_named_and_the_rest_is_analyzed() {
    let result = run(&format!("analyze --fail-on never nowhere.log {FAILED}"));
    result.assert_refused("cannot read nowhere.log");
    assert!(result.stdout.starts_with("FAILED"));
}

#[test]
fn a_broken_stream_is_named_and_its_start_is_analyzed() {
    let packed = std::fs::read(DEGRADED).unwrap();
    let result = run_on("analyze --format json", &packed[..packed.len() - 20]);
    result.assert_refused("broken gzip stream");
    assert_eq!(result.json()["verdict"], "degraded");
}

#[test]
fn text_that_is_cut_short_is_analyzed_as_usual() {
    let log = text_of(DEGRADED);
    assert_eq!(run_on("analyze", &log[..log.rfind(" via NET").unwrap() + 9]).status, 1);
}

#[test]
fn unread_lines_are_counted_and_listed_and_can_be_taught() {
    let log = "n1:1:1 [0] NCCL INFO Fabric warm-up skipped\nn1:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> \n";
    let lines = &run_on("analyze --format json --list-unread", log).json()["lines"];
    assert_eq!(
        (&lines["unrecognised_examples"][0]["line"], &lines["damaged_examples"][0]["line"]),
        (&1.into(), &2.into())
    );
    let taught = run_on("analyze --format json --grammar samples/composed/site/grammar.toml", log).json();
    assert_eq!((&taught["lines"]["unrecognised"], &taught["harmless"][0]["count"]), (&0.into(), &1.into()));
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut show = Command::new(env!("CARGO_BIN_EXE_ncclscope"));
    let output = show.args(["show", "links", DEGRADED]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[test]
fn control_characters_from_a_log_never_reach_the_terminal() {
    let result =
        run_on("analyze", "n1:1:1 [0] a.cc:1 NCCL WARN odd \x07\x08\u{9b}2J \x1b]0;title\x07 text\n");
    assert!(result.stdout.contains("odd") && !result.stdout.contains(|c: char| c.is_control() && c != '\n'));
}
