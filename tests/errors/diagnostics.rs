//! What NCCL's own checks find, in the formats of 2.32.7.

use ncclscope::{Finding, Severity};

use crate::analyze;

/// The findings on a job of five hosts with a rank each, after these lines of its rank 0.
fn reported(lines: &[&str]) -> Vec<Finding> {
    let init = |rank| {
        format!(
            "gpu0{rank}:4{rank}:5 [0] NCCL INFO ncclCommInitRank comm 0x7f10 rank {rank} nranks 5 cudaDev 0 nvmlDev 0 \
             busId 1000 commId 0xab - Init COMPLETE\n"
        )
    };
    let log = (0..5).map(init).chain(lines.iter().map(|line| format!("gpu00:40{line}\n")));
    let report = analyze(log.collect::<String>());
    assert_eq!(report.lines.unrecognised, 0, "{lines:?}");
    report.findings.into_iter().filter(|finding| finding.rule == "nccl-diagnostic").collect()
}

/// Nothing if it is not reported as a warning.
fn blamed(message: &str) -> Option<String> {
    let findings = reported(&[&format!(" NCCL DIAG [INFO] {message}")]);
    let warning = findings.iter().find(|finding| finding.severity == Severity::Warning)?;
    Some(warning.hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}

#[test]
fn a_fault_is_blamed_on_the_host_that_has_it_and_not_the_one_that_prints() {
    for message in [
        "ECC: uncorrected volatile errors on rank(s) {3} (worst=6) across 5 ranks in comm 0xab",
        "NVLink: inactive link(s) on rank(s) {3} across 5 ranks in comm 0xab",
        "net bw: same-nic rank 3 (gpu03): 96.4 Gbit/s, >30% off median 391.0 Gbit/s in comm 0xab",
        "Xid 79 detected 1 time on host gpu03.site. For the recommended response, see the documentation",
        "SXid 20034 detected 2 times (NVSwitch driver reported Fatal, link(s) 30) on host gpu03. See the manual",
    ] {
        assert_eq!(blamed(message).as_deref(), Some("gpu03"), "{message}");
    }
}

#[test]
fn of_ranks_that_differ_the_minority_is_blamed() {
    for (ranks, all, hosts) in [
        ("{3}", 5, "gpu03"),
        ("{1,2,4}", 5, "gpu00,gpu03"),
        ("{1,2,...} (N=4)", 5, "gpu00"),
        ("{2,3}", 4, ""),
    ] {
        let message = format!(
            "CUDA driver version: mismatch across {all} ranks in comm 0xab, rank(s) {ranks} differ from rank 0 (13000)"
        );
        assert_eq!(blamed(&message).as_deref(), Some(hosts), "{message}");
    }
}

#[test]
fn the_ranks_of_an_unknown_communicator_are_not_taken_for_the_jobs() {
    let message = "ECC: uncorrected volatile errors on rank(s) {1} (worst=6) across 2 ranks in comm 0xcd";
    assert_eq!(blamed(message).as_deref(), Some(""));
}

#[test]
fn what_is_no_fault_gives_no_warning() {
    for message in [
        "NVLink: inactive link(s) on rank(s) {0,1,...} (N=5) across 5 ranks in comm 0xab",
        "net bw: same-nic rank 3 (gpu03): 390.4 Gbit/s, >30% off median 191.0 Gbit/s in comm 0xab",
        "Xid 31 detected 1 time on host gpu03. Restart the affected application. For guidance, see the documentation",
        "Xid 43 detected 1 time on host gpu03. For the recommended response, see the documentation",
        "SXid 12028 detected 1 time (NVSwitch driver reported Non-fatal, link(s) 30) on host gpu03. See the manual",
        "NCCL environment: mismatch across 5 ranks in comm 0xab for NCCL_DEBUG_FILE",
        "ECC: unavailable via NVML across 5 ranks in comm 0xab",
        "Net device mlx5_3:1: reported on only 3 of 5 nodes in comm 0xab (device may be missing on some nodes)",
    ] {
        assert_eq!(blamed(message), None, "{message}");
    }
}

#[test]
fn each_check_is_reported_once() {
    let findings = reported(&[
        " NCCL DIAG [INFO] ECC: uncorrected volatile errors on rank(s) {3} (worst=6) across 5 ranks in comm 0xab",
        " NCCL DIAG [INFO] ECC: uncorrected volatile errors on rank(s) {1} (worst=6) across 2 ranks in comm 0xcd",
        " NCCL DIAG [INFO] p2p: only 42/56 GPU-to-GPU peer accesses passed verification",
        ":5 [0] init.cc:9 (fillInfo) NCCL ATTN MNNVL busId 0x1000 NVLink fabric health reports DEGRADED_BANDWIDTH \
         (healthMask 0x1a9)",
    ]);
    let mut summaries: Vec<_> = findings.iter().map(|finding| finding.summary.as_str()).collect();
    summaries.sort_unstable();
    assert_eq!(
        summaries,
        [
            "NCCL's diagnostics report for rank 3 on gpu03: ECC: uncorrected volatile errors",
            "NCCL's diagnostics report: p2p: only 42/56 GPU-to-GPU peer accesses passed verification",
            "the NVLink fabric reports degraded bandwidth for rank 0 on gpu00",
        ]
    );
}
