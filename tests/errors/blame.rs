//! Which host, rank or network a failure is put down to.

use crate::{analyze, cause, warn};

#[test]
fn libfabric_is_suspected_only_where_it_may_carry_the_data_over_slingshot() {
    let is_suspected = |hosts: &[&str], provider: &str, network: &str| {
        let mut log = String::new();
        for (rank, host) in hosts.iter().enumerate() {
            log += &format!(
                "{host}:4{rank}:5 [0] NCCL INFO NET/OFI Selected Provider is {provider} (found 4 nics)\n"
            );
        }
        for (rank, host) in hosts.iter().enumerate() {
            let prefix = format!("{host}:4{rank}:5 [0] NCCL INFO Channel 00/0 :");
            let peer = 1 - rank;
            log += &format!("{prefix} {rank}[0] -> {peer}[0] [send] via NET/{network}/0\n");
        }
        log += &format!(
            "{}:40:5 [0] NCCL INFO Channel 00/0 : 1[0] -> 0[0] [receive] via NET/{network}/0\n",
            hosts[0]
        );
        log += "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: \
            WorkNCCL(SeqNum=7, OpType=BROADCAST, NumelIn=64, NumelOut=64, Timeout(ms)=600000) ran for 600020 \
            milliseconds before timing out.\n";
        let cause = cause(&log);
        assert_eq!(cause.rule, "collective-timeout");
        cause.fix.contains("FI_MR_CACHE_MONITOR")
    };
    assert!(is_suspected(&["gpu01", "gpu02"], "cxi", "AWS Libfabric"));
    assert!(!is_suspected(&["gpu01", "gpu02"], "cxi", "Socket"));
    assert!(!is_suspected(&["gpu01", "gpu02"], "efa", "AWS Libfabric"));
    assert!(!is_suspected(&["gpu01", "gpu01"], "cxi", "AWS Libfabric"));
}

#[test]
fn wrong_results_point_at_the_network_only_across_hosts() {
    let suspects_network = |hosts: [&str; 2]| {
        let rank = |rank: usize| {
            format!(
                "#  Rank  {rank} Group  0 Pid 41{rank} on {} device  {rank} [0x18] NVIDIA H200\n",
                hosts[rank]
            )
        };
        let cause = cause(&format!("{}{}# Out of bounds values : 4 FAILED\n", rank(0), rank(1)));
        assert_eq!(cause.rule, "benchmark-wrong-results");
        cause.fix.contains("network plugin")
    };
    assert!(suspects_network(["gpu01", "gpu02"]));
    assert!(!suspects_network(["gpu01", "gpu01"]));
}

#[test]
fn tasks_that_the_launcher_ends_after_a_hosts_failure_are_not_blamed() {
    for first in ["Node failure on gpu07", "gpu07: task 9: Out Of Memory"] {
        for end in ["Terminated", "Killed"] {
            let report = analyze(format!("srun: error: {first}\nsrun: error: gpu02: tasks 0-7: {end}\n"));
            let blamed = report.findings.iter().flat_map(|finding| &finding.hosts).map(ToString::to_string);
            assert_eq!(blamed.collect::<Vec<_>>(), ["gpu07"], "{report}");
        }
    }
}

#[test]
fn the_only_host_that_warns_is_not_drained_for_the_peer_that_it_lost() {
    let hosts = |peer: &str| {
        let log = "[rank0]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n".to_owned()
            + &warn(&format!("socketProgress: Connection closed by remote peer {peer}<4000>"));
        let cause = cause(&log);
        assert_eq!(cause.rule, "gpu-hardware-fault");
        cause.hosts.len()
    };
    assert_eq!(["gpu03", "10.0.0.3", "gpu01.site", "localhost"].map(hosts), [0, 0, 1, 1]);
}

#[test]
fn mpirun_may_know_a_host_by_another_name() {
    let mut log = String::new();
    for rank in 0..2 {
        log += &format!(
            "gpu0{rank}:4{rank}:5 [0] NCCL INFO comm 0x5{rank} rank {rank} nranks 2 cudaDev 0 busId 1000 \
            commId 0x77 - Init COMPLETE\n"
        );
    }
    let died = |pid: u32| {
        let exit = format!(
            "process rank 1 with PID {pid} on node worker2 exited on signal 11 (Segmentation fault)."
        );
        cause(&format!("{log}mpirun noticed that {exit}\n")).summary
    };
    assert_eq!(died(41), "rank 1 on gpu01 died of SIGSEGV");
    assert!(died(77).contains("worker2"));
}
