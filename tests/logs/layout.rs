//! What a reader who does not know NCCL sees first, and what is kept out of the way.

use ncclscope::Impact;
use serde_json::Value;

use crate::common::{run, run_on, sample_command, text_of, unwrapped};
use crate::rules::{rule_names, sample};
use crate::{analyze, rule_sample};

const KILLED: &str = "samples/captured/jobs/rank-killed.log.gz";

/// The `analyze` command of each rule's sample. The rules that only `check` reports have none.
fn analyze_commands() -> Vec<String> {
    let commands = rule_names().into_iter().map(|rule| sample_command(&rule, &sample(&rule, "fires")));
    let commands: Vec<_> = commands.filter(|command| command.starts_with("analyze")).collect();
    assert!(commands.len() > 50, "{commands:?}");
    commands
}

fn findings(command: &str) -> Vec<Value> {
    run(&format!("{command} --format json")).json()["findings"].as_array().unwrap().clone()
}

/// The lines of the full report, but for those that name or quote the sample.
fn own_lines(command: &str) -> Vec<String> {
    let text = run(&format!("{command} -v")).stdout;
    assert!(!text.is_empty(), "{command}");
    text.lines().filter(|line| !line.contains("samples/")).map(str::to_owned).collect()
}

#[test]
fn the_first_line_is_the_answer() {
    let first_line = |path: &str| run(&format!("analyze {path}")).stdout.lines().next().unwrap().to_owned();
    assert!(first_line(KILLED).starts_with("FAILED  rank 1 on node02 vanished"));
    assert!(first_line("samples/simulated/jobs/one-host-missing-nic.log.gz").contains("7 NICs on gpu02"));
    assert_eq!(
        first_line("samples/simulated/jobs/healthy-h100-2x8.log.gz"),
        "HEALTHY  no fault was found so far"
    );
}

#[test]
fn every_warning_that_analyze_reports_has_a_cost() {
    for command in analyze_commands() {
        for finding in findings(&command) {
            assert_eq!(finding["severity"] == "warning", finding["cost"].is_object(), "{command}: {finding}");
        }
    }
}

#[test]
fn analyze_breaks_no_command_across_lines() {
    for command in analyze_commands() {
        for line in own_lines(&command) {
            assert!(line.matches('`').count() % 2 == 0, "{command}: {line}");
        }
    }
}

#[test]
fn analyze_says_or_only_after_a_first_choice() {
    for command in analyze_commands() {
        for finding in findings(&command) {
            assert!(!finding["fix"].as_str().unwrap().starts_with("or "), "{command}");
        }
        let mut has_first_choice = false;
        for line in own_lines(&command) {
            has_first_choice = line.starts_with("  maybe ") || (has_first_choice && !line.is_empty());
            assert!(has_first_choice || !line.starts_with("  or  "), "{command}: {line}");
        }
    }
}

#[test]
fn warnings_come_in_the_order_of_their_cost() {
    let log = text_of("samples/simulated/jobs/ib-disable.log.gz")
        + "gpu01:3871:3871 [0] NCCL INFO Invalid value x for NCCL_BUFFSIZE, using default -2.\n"
        + "gpu01:3871:3871 [0] NCCL INFO NCCL_PROTO set by environment to LL\n";
    let report = analyze(log);
    let costs: Vec<_> = report.findings.iter().filter_map(|one| Some((one.rule, one.cost?.impact))).collect();
    let expected = [
        ("setting-differs-between-hosts", Impact::Failure),
        ("ib-disabled-by-env", Impact::Large),
        ("setting-invalid", Impact::Small),
    ];
    assert_eq!(costs, expected);
}

#[test]
fn a_failed_jobs_warnings_take_a_line_each_and_are_not_red() {
    let text = run(&format!("analyze {KILLED}")).stdout;
    let mut after =
        text.lines().skip_while(|line| !line.starts_with("warning[net-socket-between-hosts]")).skip(1);
    assert!(after.next().is_some_and(|line| !line.starts_with(' ')), "{text}");
    assert!(run(&format!("analyze -v {KILLED}")).stdout.contains("\n  cost "));

    let picture = run(&format!("render ring --format dot {KILLED}")).stdout;
    assert!(picture.contains("(!) rank-died") && !picture.contains("(!) net-socket"), "{picture}");
}

#[test]
fn harmless_lines_and_skipped_checks_fold_into_one_line() {
    let command = "analyze samples/simulated/jobs/healthy-h100-2x8.log.gz";
    let text = run(command).stdout;
    assert!(text.ends_with("also     2 harmless messages, 1 skipped check (-v lists them)\n"), "{text}");
    let text = run(&format!("{command} -v")).stdout;
    assert!(text.contains("libnccl-net.so") && text.contains("nic-far-from-gpu: needs"), "{text}");
}

#[test]
fn a_harmless_line_is_explained_in_full_when_it_stands_alone() {
    let cases = [
        ("NET/Plugin: Could not find: libnccl-net.so", "EFA"),
        ("NET/IB : No device found.", "ibv_devinfo"),
        ("NVLS multicast support is not available on dev 0", "Fabric Manager"),
    ];
    for (message, advice) in cases {
        for format in ["text", "markdown", "html"] {
            let done =
                run_on(&format!("analyze --format {format}"), format!("n1:7:7 [0] NCCL INFO {message}\n"));
            let text = unwrapped(&done.stdout);
            assert!(
                done.status == 4 && text.contains("harmless by itself") && text.contains(advice),
                "{text}"
            );
        }
    }
}

#[test]
fn a_harmless_line_among_a_programs_output_is_not_the_answer() {
    let log = "loading the data set\n".repeat(20)
        + "n1:7:7 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so\n";
    let text = run_on("analyze", log).stdout;
    assert!(!text.contains("by itself") && text.contains("1 harmless message"), "{text}");
}

#[test]
fn a_progress_bar_does_not_push_the_message_out_of_its_quotation() {
    let bar = format!("Epoch 4: 92%|{}| 9/10 [00:23<00:00, 4.37it/s]", "#".repeat(100));
    let log: String = rule_sample("collective-timeout.fires")
        .lines()
        .map(|line| format!("{}{line}\n", if line.contains("Watchdog caught") { &bar } else { "" }))
        .collect();
    let text = run_on("analyze", log).stdout;
    assert!(text.contains("Watchdog caught") && !text.contains("###"), "{text}");
}

#[test]
fn long_harmless_lines_at_the_end_of_a_short_log_are_not_the_answer() {
    let line = "n1:7:7 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so\n";
    assert!(run_on("analyze", line.repeat(4)).stdout.contains("by itself"));
    assert!(!run_on("analyze", "step\n".repeat(20) + &line.repeat(4)).stdout.contains("by itself"));
}

#[test]
fn no_label_stands_without_its_words() {
    let text = run("analyze samples/composed/rules/bar1-small.fires.txt").stdout;
    assert!(text.starts_with("HEALTHY") && !text.contains("checked"), "{text}");
}

#[test]
fn blame_is_as_hedged_as_its_finding() {
    let text = run("analyze samples/composed/rules/firewall-blocks-ports.fires.log").stdout;
    assert!(
        ["possibly", "most likely"]
            .iter()
            .any(|hedge| text.contains(&format!("next     {hedge} the network"))),
        "{text}"
    );
}
