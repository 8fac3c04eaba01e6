//! What `sacct` adds.

use crate::cluster::{Cluster, EXCEPTION, hang, row, sound, words};
use crate::common::{column, run_on};

#[test]
fn it_supplies_hosts_times_and_endings_in_any_order_and_encoding() {
    let table = "$ sacct -P\r\nNodeList|End|State|AllocTRES|JobID|Start\r\n\
        n[1-2]|2026-03-02T12:00:00|TIMEOUT|gres/gpu=16|4242|2026-03-02T10:00:00\r\n\
        n1|2026-03-02T12:00:00|CANCELLED|gres/gpu=8|4242.batch|2026-03-02T10:00:00\r\n\
        None assigned|Unknown|PENDING||4243_[1-9]|Unknown\r\n\
        None assigned|2026-03-02T12:00:00|CANCELLED by 7||4244|None\r\n";
    let utf16: Vec<_> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [table.as_bytes(), &utf16] {
        let report = Cluster::new().job(4242, "step 1\n").write("table", content).report();
        assert_eq!(column(&report["jobs"], "id"), ["4242"]);
        assert_eq!(
            words(row(&report, "4242"), "verdict ending hosts end gpu_hours"),
            "inconclusive time-limit [n1,n2] 2026-03-02 12:00:00 32.0"
        );
    }
    assert_eq!(run_on("analyze --format json", table).json()["inputs"][0]["kinds"][0], "sacct");
}

#[test]
fn an_error_in_the_output_wins_and_a_silent_failure_is_still_one() {
    let cluster = Cluster::new();
    cluster
        .job(1, EXCEPTION)
        .job(2, hang("n1 n2"))
        .job(3, sound("n1 n2"))
        .job(4, hang("n1 n2"))
        .job(5, EXCEPTION);
    cluster.write(
        "sacct.txt",
        "JobID|State|ExitCode|NodeList|FailedNode\n1|COMPLETED|0:0|n1|\n2|TIMEOUT|0:0|n[1-2]|\n3|FAILED|0:9|n[1-2]|\n\
         4|NODE_FAIL|0:0|n[1-2]|n2\n5|FAILED|1:0|n1|\n6|FAILED|1:0|n1|\n6.0|OUT_OF_MEMORY|0:125|n1|\n\
         7|NODE_FAIL|0:0|n[3-4]|\n8|NODE_FAIL|0:0|n5|\n",
    );
    let report = cluster.report();
    for (id, expected) in [
        ("1", "rank-application-error application no"),
        ("2", "collective-timeout unknown unknown"),
        ("3", "rank-died unknown unknown"),
        ("4", "node-failed host yes"),
        ("5", "rank-application-error application no"),
        ("6", "host-out-of-memory application no"),
        ("7", "node-failed host yes"),
    ] {
        assert_eq!(
            words(row(&report, id), "verdict ending root_cause owner retry"),
            format!("failed failed {expected}")
        );
    }
    assert_eq!(words(&row(&report, "3")["evidence"], "file line"), "logs/sacct.txt 4");
    assert_eq!(column(&report["drain"], "host"), ["n2", "n5"]);
}

#[test]
fn a_jobs_attempts_stay_together_and_only_the_failed_one_is_lost() {
    let header = "JobID|State|Start|End|NodeList|AllocTRES\n";
    let first = "4242|NODE_FAIL|2026-03-02T10:00:00|2026-03-02T11:00:00|n1|gres/gpu=8\n";
    let running = "4242|RUNNING|2026-03-02T12:00:00|Unknown|n2|gres/gpu=8\n";
    let done = "4242|COMPLETED|2026-03-02T12:00:00|2026-03-03T12:00:00|n2|gres/gpu=8\n";
    let cluster = Cluster::new();
    cluster.job(4242, sound("n2")).write("monday", [header, first, running].concat());
    let report = cluster.write("tuesday", [header, done].concat()).report();
    assert_eq!(
        words(row(&report, "4242"), "verdict ending attempts hosts gpu_hours"),
        "failed completed 2 [n1,n2] 200.0"
    );
    assert_eq!(report["causes"][0]["gpu_hours"], 8.0);
}

#[test]
fn raw_ids_tasks_and_stated_ids_find_their_rows() {
    let cluster = Cluster::new();
    let stopped = "slurmstepd: error: *** JOB 4300 ON n1 CANCELLED AT 2026-03-02T10:00:00 ***\n";
    cluster.job(4243, "").write("a_4250_0.out", "").write("a_4250_1.out", "").write("train.log", stopped);
    cluster.write(
        "t",
        "JobID|JobIDRaw|State\n4242_1|4243|COMPLETED\n4250|4250|COMPLETED\n4300|4300|CANCELLED\n",
    );
    let report = cluster.report();
    assert_eq!(report["total_jobs"], 3);
    assert_eq!(
        ["4242_1", "4250", "4300"].map(|id| row(&report, id)["files"].as_array().unwrap().len()),
        [1, 2, 1]
    );
}

#[test]
fn a_job_that_prints_a_table_is_still_a_job() {
    let report = Cluster::new().job(4242, format!("JobID|State\n4241|COMPLETED\n{EXCEPTION}")).report();
    assert_eq!(column(&report["jobs"], "root_cause"), ["rank-application-error"]);
}

#[test]
fn a_padded_or_damaged_table_is_named() {
    let padded = "JobID           JobName\n------------ ----------\n4242              train\n";
    run_on("jobs", padded).assert_refused("run it with --parsable2");
    let done = run_on("jobs --format json", "JobID|State|End\n1|FAILED|Unknown\n2|FAI");
    done.assert_refused("left out 1 row that the header does not fit, the first at line 3");
    assert_eq!(done.json()["total_jobs"], 1);
}

#[test]
fn a_table_alone_says_what_it_cannot_show() {
    let done = run_on("jobs", "JobID|State|NodeList\n100|FAILED|n1\n101|COMPLETED|n2\n");
    assert!(done.stdout.contains("only sacct tells of 2 jobs"), "{}", done.stdout);
}
