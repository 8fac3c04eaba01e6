//! The NCCL backend of PyTorch 2.15 and later: its lines, and the dumps that its hook writes.

use serde_json::{Value, json};

use crate::dumps::hung;
use crate::grid::Job;
use crate::recorder::{Recorder, entries, files_of};
use crate::{Files, analyze_files, gist, unwrapped};

fn hooked(job: &Job) -> Vec<Value> {
    let mut dumps = Recorder::DEFAULT.dumps(job);
    for entry in dumps.iter_mut().flat_map(entries) {
        entry["profiling_name"] = entry["profiling_name"].as_str().unwrap().replace("nccl:", "nccl2:").into();
        entry["time_discovered_started_ns"] = entry["time_discovered_completed_ns"].clone();
    }
    dumps
}

/// As the hook records a member of a batch.
fn retire_at_issue(entry: &mut Value) {
    entry["state"] = json!("scheduled");
    entry["retired"] = json!(true);
    entry["time_discovered_started_ns"] = Value::Null;
    entry["time_discovered_completed_ns"] = Value::Null;
}

fn batch_transfers(dumps: &mut [Value]) {
    dumps.iter_mut().flat_map(entries).filter(|entry| entry["is_p2p"] == true).for_each(retire_at_issue);
}

fn timeouts(ranks: &[u32]) -> (String, Vec<u8>) {
    let lines = ranks.iter().map(|rank| {
        let lead = format!("[rank{rank}]:[E921 14:23:52.1 WorkNCCL.cpp:301] [TC][rank={rank}][name=0]");
        format!(
            "{lead} Operation timed out after 600412 ms\n\
            {lead} Aborting process on rank {rank} due to timeout - timeout watchdog detected operation timeout\n"
        )
    });
    ("job.log".into(), lines.collect::<String>().into_bytes())
}

#[test]
fn a_start_that_is_made_up_at_completion_is_no_timing() {
    let report = analyze_files(&files_of(&hooked(&hung([2, 2, 2]))));
    assert_eq!(gist(&report), "failed; rank-straggler 2");
}

#[test]
fn a_rank_without_a_dump_is_late_and_not_dead() {
    let mut files: Files = files_of(&hooked(&hung([1, 1, 4])));
    files[2] = timeouts(&[0, 1, 3]);
    let report = analyze_files(&files);
    assert_eq!(gist(&report), "failed; rank-straggler 2");
    assert!(unwrapped(&report).contains("only a rank that times out writes one"), "{report}");
}

#[test]
fn the_members_of_a_finished_batch_are_no_wait() {
    let mut dumps = hooked(&Job::grid([2, 2, 2], 5));
    batch_transfers(&mut dumps);
    assert_eq!(gist(&analyze_files(&files_of(&dumps))), "healthy");
}

#[test]
fn a_rank_whose_dump_ends_in_a_batch_is_only_a_suspect() {
    let mut dumps = hooked(&hung([1, 1, 4]));
    let mut send = entries(&mut dumps[2]).last().unwrap().clone();
    send["profiling_name"] = json!("nccl2:send 2->3");
    retire_at_issue(&mut send);
    entries(&mut dumps[2]).push(send);
    let report = analyze_files(&files_of(&dumps));
    assert_eq!(report.findings[0].confidence, ncclscope::Confidence::Possible);
    assert!(unwrapped(&report).contains("it ends in a batch of sends and receives"), "{report}");
}

#[test]
fn its_timeouts_alone_show_who_is_silent_and_where_the_dumps_are() {
    assert_eq!(gist(&analyze_files(&[timeouts(&[0, 1, 3])])), "failed; rank-straggler 2");
    let report = analyze_files(&[timeouts(&[0, 1, 2, 3])]);
    assert_eq!(gist(&report), "failed; collective-timeout");
    assert!(unwrapped(&report).contains("dumps of the ranks that timed out"), "{report}");
}

#[test]
fn connections_that_close_after_the_timeouts_show_no_death() {
    let (name, waits) = timeouts(&[0, 1, 3]);
    let closed =
        b"gpu01:40:41 [0] misc/socket.cc:72 NCCL WARN socketProgress: Connection closed by remote peer gpu01<449>\n";
    let cause = |parts: [&[u8]; 2]| analyze_files(&[(name.clone(), parts.concat())]).root_cause;
    assert_eq!(cause([&waits, closed]), Some("rank-straggler"));
    assert_eq!(cause([closed, &waits]), Some("rank-died"));
}

#[test]
fn p2p_over_pcie_is_an_alternative_for_a_timeout_without_a_number() {
    let suggests_it = |via: &str| {
        let link = |rank: u32| {
            format!(
                "gpu01:4{rank}:5 [{rank}] NCCL INFO Channel 00/0 : {rank}[{rank}] -> {0}[{0}] via {via}\n",
                1 - rank
            )
        };
        let (name, waits) = timeouts(&[0, 1]);
        let log = [(link(0) + &link(1)).into_bytes(), waits].concat();
        unwrapped(&analyze_files(&[(name, log)])).contains("NCCL_P2P_DISABLE=1")
    };
    assert!(suggests_it("P2P/CUMEM"));
    assert!(!suggests_it("SHM/direct/direct"));
}
