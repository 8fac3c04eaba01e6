//! Filters, causes, and what other tools read.

use serde_json::json;

use crate::WEEK;
use crate::cluster::{Cluster, EXCEPTION, ecc_error, hang, sound, words};
use crate::common::{Schema, column, run};

fn small() -> Cluster {
    let cluster = Cluster::new();
    let on =
        |day: u8, log: String| format!("2026-03-0{day} 10:00:00 start\n{log}2026-03-0{day} 12:00:00 end\n");
    cluster.job(101, on(1, hang("n1 n2"))).job(102, on(2, sound("n1 n3!"))).job(103, on(3, hang("n4 n5 n6")));
    cluster.job(104, on(4, sound("n1 n2"))).job(105, hang("n1 n7")).job(106, EXCEPTION);
    cluster
}

#[test]
fn failures_come_first_and_filters_narrow_them() {
    let cluster = small();
    let ids = |flags: &str| {
        column(&cluster.run(&format!("jobs --format json logs{flags}")).json()["jobs"], "id").join(" ")
    };
    assert_eq!(ids(""), "106 105 103 101 102 104");
    assert_eq!(ids(" --verdict healthy,degraded"), "102 104");
    assert_eq!(ids(" --owner application --owner host"), "106 102");
    assert_eq!(ids(" --rule collective-timeout --host n[1-3]"), "105 101");
    assert_eq!(ids(" --since 2026-03-02 --until 2026-03-03T11:00"), "103 102");

    let old = std::fs::File::open(cluster.0.path().join("logs/slurm-105.out")).unwrap();
    old.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(3 * 3600)).unwrap();
    assert_eq!(ids(" --since 2h --owner unknown,application --host n7"), "");
    assert_eq!(ids(" --since 1d --host n7"), "105");

    cluster.run("jobs logs --rule gdr-of").assert_refused("did you mean `gdr-off`");
    cluster.run("jobs logs --since monday").assert_refused("is not a time");
}

#[test]
fn failures_of_one_kind_are_counted_together_with_their_cost() {
    let report = small().report();
    assert_eq!(
        words(&report["causes"][0], "rule jobs gpu_hours untimed"),
        "collective-timeout [101,103,105] 10.0 1"
    );
    assert_eq!(words(&report["causes"][1], "owner gpu_hours"), "application null");
}

#[test]
fn the_json_follows_its_schema() {
    let schema = Schema::printed_by("schema jobs");
    for mut report in [run(&format!("jobs --format json {WEEK} absent")).json(), small().report()] {
        schema.validate(&report).unwrap_or_else(|error| panic!("{error}"));
        report["jobs"][0]["verdict"] = json!("fine");
        assert!(schema.validate(&report).is_err());
    }
}

#[test]
fn text_lists_every_job_unless_limited() {
    let cluster = small();
    assert!(cluster.run("jobs logs").stdout.contains("\n104  healthy "));
    let limited = cluster.run("jobs logs --limit 2").stdout;
    assert!(!limited.contains("\n104 ") && limited.contains("4 jobs not shown"), "{limited}");
}

#[test]
fn names_stay_text_in_csv_and_on_a_terminal() {
    let cluster = Cluster::new();
    cluster.write("=cmd,\"\x1b[2J.out", ecc_error("n1", 1));
    let csv = cluster.run("jobs logs --format csv").bytes;
    let rows: Vec<_> = csv::Reader::from_reader(&csv[..]).into_records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][0], &rows[0][3]), (1, "'=cmd,\"\u{fffd}[2J", "gpu-hardware-fault"));
    assert!(cluster.run("jobs logs").stdout.contains("\n=cmd,\"\u{fffd}[2J  failed"));
    assert!(cluster.run("jobs logs --drain --format csv").stdout.contains("\nn1,gpu-hardware-fault,"));
}

#[test]
fn metrics_count_every_host_and_name_a_hundred() {
    let cluster = small();
    let rows = (0..150).map(|index| format!("{}|NODE_FAIL|dead{index}\n", 2000 + index));
    cluster.write("sacct.txt", "JobID|State|NodeList\n".to_owned() + &rows.collect::<String>());
    let metrics = cluster.run("jobs logs --format prometheus").stdout;
    for line in [
        "ncclscope_jobs{verdict=\"failed\"} 154",
        "ncclscope_hosts{state=\"drain\"} 151",
        "ncclscope_failed_gpu_seconds{rule=\"collective-timeout\",owner=\"unknown\"} 36000",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line}\n{metrics}");
    }
    assert_eq!(metrics.matches("host=").count(), 100);
}

#[test]
fn a_long_name_leaves_room_for_the_cause() {
    let cluster = Cluster::new();
    cluster.write(&format!("logs/first{}_last.log", "_and_more".repeat(20)), EXCEPTION);
    let text = cluster.run("jobs logs").stdout;
    assert!(text.contains("first_and_more_and...more_and_more_last  failed"), "{text}");
    assert!(text.contains("_last: ") && text.contains(" raised "), "{text}");
}
