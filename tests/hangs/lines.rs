//! The recorders that are text: watchdogs, COLL lines, RAS and Inspector.

use serde_json::json;

use crate::common::{analyze, text_of, watchdog_timeout};
use crate::{analyze_files, gist, unwrapped};

fn timeout(rank: u32, group: &str, number: u32) -> String {
    let status = format!(
        "[rank{rank}]:[E ProcessGroupNCCL.cpp:2303] [PG ID 1 PG GUID {group} Rank {rank}]  failure detected by \
         watchdog at work sequence id: {number} PG status: last enqueued work: {number}, last completed work: 1\n"
    );
    watchdog_timeout(rank, number, 8) + &status
}

fn signalled(rank: u32, enqueued: u32) -> String {
    format!(
        "[rank{rank}]:[E ProcessGroupNCCL.cpp:1914] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a dump signal due to a collective timeout from  rank 0 and we will try our best to dump the debug info. Last enqueued NCCL work: {enqueued}, last completed NCCL work: {enqueued}.\n"
    )
}

#[test]
fn a_rank_that_is_behind_in_one_group_and_waits_in_another_is_innocent() {
    let log = [
        timeout(0, "0(default_pg)", 9),
        timeout(1, "0(default_pg)", 9),
        timeout(2, "4(tensor)", 5),
        signalled(2, 8),
        signalled(3, 8),
    ];
    assert_eq!(gist(&analyze(log.concat())), "failed; rank-straggler 3");
}

#[test]
fn the_watchdogs_alone_find_the_one_rank_of_a_grid_that_does_not_wait() {
    let report = analyze(text_of("samples/captured/hang/job.log.gz"));
    assert!(gist(&report).starts_with("failed; rank-straggler 6;"), "{}", gist(&report));
}

#[test]
fn a_failed_collective_s_stack_gives_the_user_s_line() {
    let stack = "[rank1]:[E ProcessGroupNCCL.cpp:733] Stack trace of the failed collective: \n\
        #0 all_reduce from /venv/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py:3068\n\
        #1 reduce from /src/pytorch/torch/distributed/utils.py:7\n#2 sync from /job/train.py:11\n#3 <module> from /job/train.py:22\n";
    let log = [timeout(0, "0", 9), timeout(1, "0", 9), stack.into(), signalled(2, 8)].concat();
    assert!(analyze(log.as_str()).findings[0].summary.ends_with("in which ranks 0-1 wait at train.py:11"));
}

#[test]
fn a_timeout_without_dumps_says_where_that_release_puts_them() {
    let advice = |nccl: &str, more: &str| {
        unwrapped(&analyze(format!(
            "node01:7:7 [0] NCCL INFO NCCL version {nccl}+cuda12.4\n{}{more}",
            timeout(0, "0", 9)
        )))
    };
    let early = advice("2.20.5", "");
    assert!(
        early.contains("rerun with TORCH_NCCL_TRACE_BUFFER_SIZE")
            && early.contains("/tmp/nccl_trace_rank_N")
            && !early.contains("ncclras")
    );
    assert!(advice("2.27.3", "").contains("~/.cache/torch/nccl_trace_rank_N"));
    let latest = advice(
        "2.28.9",
        "[rank0]: ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1, only active collectives: 0\n",
    );
    assert!(latest.contains("~/.cache/torch/comm_lib_trace_rank_N") && !latest.contains("BUFFER_SIZE"));
    assert!(
        advice("2.21.5", "[rank0]: Finished writing NCCLPG debug info to /scratch/fr_0\n")
            .contains("/scratch/fr_N")
    );
}

#[test]
fn fingerprints_blame_by_majority_even_from_one_message() {
    let call = |size: u32| {
        format!(
            "CollectiveFingerPrint(SequenceNumber=9, OpType=ALLREDUCE, TensorShape=[{size}], TensorDtypes=Float, TensorDeviceTypes=TensorOptions(dtype=float (default)))"
        )
    };
    let message = |(rank, size): (u32, u32), (other, theirs): (u32, u32)| {
        format!(
            "[rank{rank}]: RuntimeError: Detected mismatch between collectives on ranks. Rank {rank} is running collective: {}, but Rank {other} is running collective: {}.\n",
            call(size),
            call(theirs)
        )
    };
    let all = [message((0, 48), (1, 64)), message((1, 64), (0, 48)), message((2, 64), (0, 48))];
    assert_eq!(gist(&analyze(all.concat())), "failed; collective-mismatch 0");
    assert_eq!(gist(&analyze(message((0, 64), (2, 48)))), "failed; collective-mismatch 2");
    assert_eq!(gist(&analyze(message((0, 64), (1, 48)))), "failed; collective-mismatch");
}

/// Four ranks' COLL lines, each at the millisecond that `time` gives for its rank and step, or none.
fn calls(time: impl Fn(u32, u32) -> Option<u32>) -> String {
    let prefix = |rank: u32| format!("node0{rank}:10{rank}:10{rank} [0] NCCL INFO");
    let init = |rank| {
        format!(
            "{} ncclCommInitRank comm 0x5{rank}00 rank {rank} nranks 4 cudaDev 0 nvmlDev 0 busId 18000 commId 0xabc123 - Init COMPLETE\n",
            prefix(rank)
        )
    };
    let call = |(step, rank)| {
        let millis = time(rank, step)? + 5000;
        Some(format!(
            "[2026-03-09 10:14:{:02}.{:03}000] {} AllReduce: opCount {step:x} sendbuff 0x7f00 recvbuff 0x7f00 count 64 datatype 7 op 0 root 0 comm 0x5{rank}00 [nranks=4] stream 0x1\n",
            millis / 1000,
            millis % 1000,
            prefix(rank)
        ))
    };
    (0..4)
        .map(init)
        .chain((0..20).flat_map(|step| (0..4).map(move |rank| (step, rank))).filter_map(call))
        .collect()
}

#[test]
fn coll_lines_tell_a_late_rank_from_a_wrong_clock() {
    let judged = |late: u32, clocks: [u32; 4]| {
        let time = |rank: u32, step: u32| {
            Some(step * 400 + clocks[rank as usize] + if rank == 3 && step > 0 { late } else { 0 })
        };
        gist(&analyze(calls(time)))
    };
    assert_eq!(judged(0, [0, 0, 0, 200]), "healthy");
    for clocks in [[0; 4], [0, 700, 0, 0], [300, 300, 300, 0]] {
        assert_eq!(judged(200, clocks), "degraded; rank-slow node03 3");
    }
}

#[test]
fn coll_lines_name_the_straggler_only_after_a_timeout() {
    let log = calls(|rank, step| (rank != 1 || step < 19).then_some(step * 100));
    assert_eq!(gist(&analyze(log.as_str())), "healthy");
    assert_eq!(gist(&analyze(log + &timeout(0, "0", 20))), "failed; rank-straggler node01 1");
}

#[test]
fn ras_is_followed_from_one_communicator_to_another() {
    let comm = |hash: &str, counts: &[(u32, u32)]| {
        let rank = |(rank, &(process, count)): (usize, &(u32, u32))| {
            format!(
                "{{\n\"rank\": {rank},\n\"host\": \"10.0.0.{process}\",\n\"pid\": 10{process},\n\"collective_counts\": {{\n\"AllReduce\": {count}\n}}\n}}"
            )
        };
        let ranks: Vec<_> = counts.iter().enumerate().map(rank).collect();
        format!(
            "{{\n\"hash\": \"{hash}\",\n\"size\": {},\n\"ranks\": [\n{}\n]\n}}",
            counts.len(),
            ranks.join(",\n")
        )
    };
    // Ranks 2 and 3 are behind in the world, and rank 2 waits for rank 3 in their pair.
    let query = format!(
        "{{\n\"communicators_count\": 2,\n\"communicators\": [\n{},\n{}\n]\n}}\n",
        comm("0xaa", &[(0, 9), (1, 9), (2, 8), (3, 8)]),
        comm("0xbb", &[(2, 5), (3, 4)])
    );
    assert_eq!(gist(&analyze(query.repeat(2))), "failed; rank-straggler 3");
    assert_eq!(gist(&analyze(query.as_str())), "healthy");
}

#[test]
fn inspector_s_records_show_a_late_rank_though_some_are_lost() {
    let judged = |late: u64, written: fn(u64) -> u64| {
        let record = |rank: u64, step: u64| {
            let header = json!({"id": "0x5a2a", "rank": rank, "n_ranks": 4, "nnodes": 4});
            let metadata = json!({"inspector_output_format_version": "v4.0", "dump_timestamp_us": written(step), "hostname": format!("gpu{rank}"), "pid": 7});
            let micros = if rank == 2 { 18_000 } else { 18_000 + late };
            let timing = json!({"coll": "AllReduce", "coll_sn": step, "coll_msg_size_bytes": 4096, "coll_exec_time_us": micros});
            format!("{{\"header\":{header},\"metadata\":{metadata},\"coll_perf\":{timing}}}\r\n")
        };
        let file = |rank: u64| {
            let lines =
                (0..20).filter(|step| !(step + rank).is_multiple_of(7)).map(|step| record(rank, step));
            (format!("gpu{rank}-pid7.log"), (lines.collect::<String>() + "{\"header\":{\"id").into_bytes())
        };
        let report = analyze_files(&(0..4).map(file).collect::<Vec<_>>());
        (
            gist(&report),
            report
                .findings
                .iter()
                .flat_map(|finding| &finding.hosts)
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(judged(2_000, |step| step * 300_000), ("healthy".into(), vec![]));
    // By default the plugin writes everything at the end.
    for written in [(|step| step * 300_000) as fn(u64) -> u64, |_| 9_000_000] {
        assert_eq!(judged(200_000, written), ("degraded; rank-slow gpu2 2".into(), vec!["gpu2".to_owned()]));
    }
}
