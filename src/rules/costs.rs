//! What each rule's warnings are likely to cost. The sizes go by published nccl-tests results with and without the
//! fault; a rule that knows better for one finding says so itself.

use crate::finding::Impact::{Failure, Large, Moderate, Small};
use crate::finding::{Cost, Impact};

const TCP: &str = "transfers between hosts often take ten times as long as over RDMA";

const COSTS: &[(&[&str], Impact, &str)] = &[
    (
        &["gpu-xid", "gpu-hardware-fault", "nvswitch-error", "gpu-driver-unusable"],
        Failure,
        "jobs on that host may crash or hang",
    ),
    (&["fabric-manager-down"], Failure, "with NVSwitches, CUDA cannot start on that host"),
    (
        &["fabric-partition-mismatch"],
        Failure,
        "these GPUs cannot use NVLink, and a job on them may not start",
    ),
    (&["acs-iommu"], Failure, "direct transfers between GPUs and NICs may hang, or run several times slower"),
    (&["setting-differs-between-hosts"], Failure, "the job may hang, or compute wrong results"),
    (
        &["nccl-version-mismatch", "net-transport-differs-between-hosts", "mig-unsupported"],
        Failure,
        "the ranks may fail to connect, or hang",
    ),
    (&["ib-port-down"], Failure, "traffic on that port fails, or shares the host's other ports"),
    (
        &["bar1-exhausted", "cufile-init-failed"],
        Failure,
        "cuFile's calls may fail, and the program with them",
    ),
    (&["cufile-kernel-error"], Failure, "direct reads and writes may fail"),
    (&["benchmark-single-rank"], Failure, "the results say nothing about any link"),
    (
        &["ib-disabled-by-env", "ib-verbs-library-missing", "ib-device-not-visible", "net-plugin-not-loaded"],
        Large,
        TCP,
    ),
    (
        &["net-socket-between-hosts", "site-network"],
        Large,
        "if the hosts have an RDMA network, TCP often gets only a tenth of its bandwidth",
    ),
    (
        &[
            "p2p-disabled-by-env",
            "shm-disabled-by-env",
            "container-isolation-blocks-p2p",
            "transport-unexpected",
        ],
        Large,
        "transfers between those GPUs may take several times as long, most of all where NVLink joins them",
    ),
    (
        &["mnnvl-unused", "mnnvl-clique-split"],
        Large,
        "the network carries several times less between those hosts than NVLink would",
    ),
    (
        &["gdr-off", "gdr-driver-missing", "site-gdr", "topology-flat-virtual"],
        Large,
        "with fast NICs, transfers between hosts may take three times as long; with slow ones, little changes",
    ),
    (&["bandwidth-low", "slow-host"], Large, "large transfers are slower by the gap that was measured"),
    (&["rank-slow"], Large, "every other rank waits for it at each collective"),
    (&["rank-straggler"], Large, "the other ranks stand still until it comes"),
    (
        &["nic-missing", "site-nic-count"],
        Large,
        "the whole job goes at that host's pace, and ranks that share a NIC get half of it",
    ),
    (
        &["nvlink-missing", "pcie-link-degraded"],
        Moderate,
        "collectives go at the pace of the slowest link, so every rank loses what this one lacks",
    ),
    (
        &["cpu-binding-too-narrow"],
        Moderate,
        "NCCL and the program wait for each other's CPU time, which can slow every step",
    ),
    (&["nic-far-from-gpu"], Moderate, "that rank's traffic crosses the CPU, and the others wait for it"),
    (
        &["nvls-unused", "nvls-bind-failed"],
        Moderate,
        "large all-reduces lose about a quarter of their bandwidth within a host",
    ),
    (&["collnet-fallback"], Moderate, "all-reduces between hosts lose up to half of their bandwidth"),
    (
        &["cufile-compat-mode", "cufile-peermem-missing", "cufile-register-failed"],
        Moderate,
        "reads and writes take an extra copy, which costs CPU time and bandwidth",
    ),
    (
        &["topo-file-invalid", "topology-views-differ"],
        Moderate,
        "NCCL may plan for the wrong machine, and pick slow paths or far NICs",
    ),
    (
        &["host-differs", "nccl-diagnostic"],
        Moderate,
        "one slow or faulty host holds back every job that it is in",
    ),
    (
        &["cpu-binding-remote"],
        Small,
        "launches and copies cross between CPU sockets, which slows small transfers most",
    ),
    (&["setting-invalid"], Small, "the job runs without the effect that the setting was meant to have"),
    (&["site-nccl-version", "site-gpu-count"], Small, "the job does not run as the site has tested it"),
    (
        &["rank-died", "rank-application-error"],
        Small,
        "the work was done by then, but the job's exit status or last output may be wrong",
    ),
];

/// Nothing for a rule that never warns, and for a site's own.
pub fn usual_cost(rule: &str) -> Option<Cost> {
    let &(_, impact, effect) = COSTS.iter().find(|(rules, ..)| rules.contains(&rule))?;
    Some(Cost { impact, effect })
}
