//! `diff`.

use std::fs;

use crate::common::diff;
use crate::{CRASH, HEALTHY, IB_DISABLED, NO_GDR, Run, column, run, run_on, text_of};

fn against_healthy(log: String) -> Run {
    run_on(&format!("diff --format json {HEALTHY} -"), log)
}

#[test]
fn the_host_without_gdr_leads() {
    let outcome = run(&format!("diff --format json {HEALTHY} {NO_GDR}"));
    let first = &outcome.json()["differences"][0];
    assert_eq!((outcome.status, first["name"].as_str()), (1, Some("gdr-driver-missing")));
    assert_eq!(column(&first["bad"], "hosts"), ["[gpu02]"]);
}

#[test]
fn the_setting_that_disables_ib_leads_its_effects() {
    let outcome = run(&format!("diff --format json {HEALTHY} {IB_DISABLED}"));
    let names = column(&outcome.json()["differences"], "name");
    assert_eq!(names[..3], ["ib-disabled-by-env", "NCCL_IB_DISABLE", "network"]);
    assert_eq!(outcome.status, 1);
}

#[test]
fn names_ids_addresses_and_line_order_are_no_differences() {
    let log = text_of(HEALTHY);
    let mut lines: Vec<_> = log.lines().collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.split(':').nth(1)));
    let changes =
        [("gpu01", "west"), ("gpu02", "east"), (":306", ":71"), ("0x7f", "0x55"), ("127.0.0.1", "127.0.0.9")];
    let other = changes.iter().fold(lines.join("\n"), |log, (old, new)| log.replace(old, new));
    let outcome = against_healthy(other);
    assert_eq!((outcome.status, column(&outcome.json()["differences"], "name")), (0, vec![]));
    assert!(outcome.json()["same"].to_string().contains("transports"));
}

#[test]
fn what_one_side_does_not_log_is_not_compared() {
    let log = text_of(HEALTHY);
    let kept = log.lines().filter(|line| !line.contains(" via ") && !line.contains("set by environment"));
    let outcome = against_healthy(kept.collect::<Vec<_>>().join("\n"));
    assert_eq!(outcome.status, 0);
    assert!(outcome.json()["not_compared"].to_string().contains("gdr"));
}

#[test]
fn a_new_version_matters_and_a_cure_does_not() {
    let outcome = against_healthy(text_of(HEALTHY).replace("2.30.7", "2.29.2"));
    assert_eq!(column(&outcome.json()["differences"], "summary"), ["NCCL: was 2.30.7, is 2.29.2"]);
    assert_eq!(outcome.status, 1);
    assert_eq!(run(&format!("diff {NO_GDR} {HEALTHY}")).status, 0);
}

#[test]
fn bandwidth_matters_beyond_its_noise() {
    let table = |rate: f32| {
        format!(
            "# nThread 1 nGpus 1 minBytes 8 maxBytes 1048576 step: 2(factor)\n\
             #  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
             1048576 262144 float sum -1 50.1 20.9 {rate} 0 50.0 20.9 {rate} 0\n"
        )
    };
    let statuses = [96.5, 70.5, 140.5].map(|rate| diff(&table(100.5), &table(rate)).status);
    assert_eq!(statuses, [0, 1, 0]);
}

#[test]
fn a_much_slower_init_matters() {
    let log = |seconds: f32| {
        let start = fs::read_to_string(CRASH).unwrap().lines().take(5).collect::<Vec<_>>().join("\n");
        format!(
            "{start}\ngpu02:101:101 [0] NCCL INFO Init timings - ncclCommInitRank: rank 1 nranks 2 total {seconds:.2} \
             (kernels 0.10, alloc 0.00, bootstrap {seconds:.2}, allgathers 0.00, topo 0.00, graphs 0.00, connections 0.00, rest 0.00)\n"
        )
    };
    let grades =
        [3.0, 9.0, 90.0].map(|bad| column(&diff(&log(2.0), &log(bad)).json()["differences"], "severity"));
    assert_eq!(grades, [vec![], vec!["note"], vec!["warning"]]);
}

#[test]
fn machines_differ_in_hardware_and_not_in_identity() {
    let good = "samples/simulated/topo/hgx-h100.xml";
    let outcome = run(&format!("diff --format json {good} samples/simulated/topo/hgx-h100-degraded.xml"));
    let names = column(&outcome.json()["differences"], "name");
    assert!(outcome.status == 1 && names.contains(&"NVLinks of GPUs".into()), "{names:?}");
    let xml = fs::read_to_string(good).unwrap();
    assert_eq!(diff(&xml, &xml.replace("c288a0", "c288b1")).status, 0);
}

#[test]
fn a_summary_stands_for_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let summary = folder.path().join("good.ncclsum");
    assert_eq!(run(&format!("summarize {HEALTHY} -o {}", summary.display())).status, 0);
    let names = |good: &str| {
        column(&run(&format!("diff --format json {good} {IB_DISABLED}")).json()["differences"], "summary")
    };
    assert_eq!(names(&summary.to_string_lossy()), names(HEALTHY));
    run(&format!("redact {}", summary.display())).assert_refused("redact its logs");
}

#[test]
fn markdown_keeps_input_as_text() {
    let log = text_of(HEALTHY).replace("environment to lo", "environment to <b>x");
    let page = run_on(&format!("diff --format markdown {HEALTHY} -"), log).stdout;
    assert!(page.contains(r"NCCL_SOCKET_IFNAME: was lo, is \<b\>x"), "{page}");
}

#[test]
fn nothing_to_compare_is_refused() {
    run_on(&format!("diff {HEALTHY} -"), "hello").assert_refused("holds no NCCL log");
    run(&format!("diff {HEALTHY} samples/simulated/topo/hgx-h100.xml")).assert_refused("nothing in common");
    run(&format!("diff {HEALTHY} absent.log")).assert_refused("cannot read absent.log");
    run("diff - -").assert_refused("only one side");
}
