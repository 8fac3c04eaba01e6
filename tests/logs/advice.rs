//! Advice fits the job's launcher, release, GPUs, network and settings.

use ncclscope::{Finding, Owner, Report, Severity, Verdict};

use crate::common::watchdog_timeout;
use crate::{analyze, gist, rule_sample};

const CUDA: &str = "2.27.7+cuda12.9";
const NICS: &str = "NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.1<0>";

/// Two hosts with one rank each, which print their own `lines` and then link up over `route`.
fn job(release: &str, bus: &str, lines: [&[&str]; 2], route: &str) -> String {
    let mut log = String::new();
    for (rank, own) in lines.into_iter().enumerate() {
        let peer = 1 - rank;
        let comm =
            format!("ncclCommInitRank comm 0x1{rank} rank {rank} nranks 2 cudaDev 0 nvmlDev 0 busId {bus}");
        let messages = [
            format!("{comm} commId 0x5d1e77a09c3b4f28 - Init COMPLETE"),
            format!("Channel 00/0 : {peer}[0] -> {rank}[0] [receive] via {route}"),
            format!("Channel 00/0 : {rank}[0] -> {peer}[0] [send] via {route}"),
        ];
        let banner = format!("NCCL version {release}");
        for message in [&*banner].iter().chain(own).copied().chain(messages.iter().map(String::as_str)) {
            log += &format!("gpu0{rank}:70:70 [0] NCCL INFO {message}\n");
        }
    }
    log
}

fn alike(release: &str, lines: &[&str], route: &str) -> Report {
    analyze(job(release, "18000", [lines, lines], route))
}

#[track_caller]
fn finding<'a>(report: &'a Report, rule: &str) -> &'a Finding {
    report.findings.iter().find(|finding| finding.rule == rule).unwrap_or_else(|| panic!("{report}"))
}

/// All that a finding says in its own words.
#[track_caller]
fn advice(report: &Report, rule: &str) -> String {
    let Finding { detail, alternatives, confirm, fix, .. } = finding(report, rule);
    detail.iter().chain(alternatives).chain(confirm).chain([fix]).cloned().collect::<Vec<_>>().join("\n")
}

#[test]
fn peermem_is_advised_only_for_nvidias_gpus_on_verbs() {
    assert!(advice(&alike(CUDA, &[NICS], "NET/IB/0"), "gdr-off").contains("modprobe nvidia-peermem"));

    let on_amd = advice(&alike("2.22.3+hip6.4", &[NICS], "NET/IB/0"), "gdr-off");
    assert!(on_amd.contains("amdgpu") && !on_amd.contains("nvidia"), "{on_amd}");

    let efa = "NET/OFI Selected provider is efa, fabric is efa-direct (found 4 nics)";
    let on_efa = advice(&alike(CUDA, &[efa], "NET/Libfabric/0"), "gdr-off");
    assert!(on_efa.contains("efa_nv_peermem") && !on_efa.contains("nvidia-peermem"), "{on_efa}");
}

#[test]
fn ncclras_is_not_offered_where_an_everyday_line_shows_rccl() {
    let offers_ncclras = |line: &str| {
        let report = analyze(format!("gpu00:70:70 [0] {line}\n") + &watchdog_timeout(0, 77, 4));
        finding(&report, "collective-timeout").fix.contains("ncclras")
    };
    assert!(offers_ncclras("NCCL INFO NET/Plugin: Could not find: libnccl-net.so"));
    for line in [
        "NCCL INFO NET/Plugin: Could not find: librccl-net.so",
        "NCCL INFO RCCL_MSCCL_ENABLE set by environment to 0.",
        "init.cc:100 NCCL WARN Missing \"iommu=pt\" from kernel command line",
    ] {
        assert!(!offers_ncclras(line), "{line}");
    }
}

#[test]
fn dma_buf_is_neither_suspected_where_it_is_available_nor_advised_before_nccl_had_it() {
    let has_it = advice(&alike(CUDA, &[NICS, "DMA-BUF is available on GPU device 0"], "NET/IB/0"), "gdr-off");
    assert!(has_it.contains("NCCL_NET_GDR_LEVEL=PHB") && !has_it.contains("peermem"), "{has_it}");
    assert!(!advice(&alike("2.12.10+cuda11.6", &[NICS], "NET/IB/0"), "gdr-off").contains("DMA-BUF"));
}

#[test]
fn a_setting_is_extended_and_never_advised_twice() {
    let with = |settings: &str| {
        advice(
            &analyze(format!("+ export {settings}\n{}", job(CUDA, "18000", [&[NICS], &[NICS]], "NET/IB/0"))),
            "gdr-off",
        )
    };
    assert!(with("NCCL_DEBUG_SUBSYS=INIT,COLL").contains("NCCL_DEBUG_SUBSYS=INIT,COLL,NET,GRAPH"));
    assert!(with("NCCL_DEBUG_SUBSYS=^COLL,NET").contains("NCCL_DEBUG_SUBSYS='^COLL'"));
    assert!(!with("NCCL_DEBUG_SUBSYS=ALL").contains("NCCL_DEBUG_SUBSYS"));
    assert!(with("NCCL_NET_GDR_LEVEL=PHB").contains("NCCL_NET_GDR_LEVEL=SYS"));
    assert!(!with("NCCL_NET_GDR_LEVEL=SYS").contains("NCCL_NET_GDR_LEVEL"));

    let tuned =
        ["NCCL_SOCKET_IFNAME set by environment to eth1", "NCCL_SOCKET_NTHREADS set by environment to 4."];
    assert!(
        advice(&alike(CUDA, &[], "NET/Socket/0"), "net-socket-between-hosts").contains("NCCL_SOCKET_IFNAME")
    );
    assert!(
        !advice(&alike(CUDA, &tuned, "NET/Socket/0"), "net-socket-between-hosts").contains("NCCL_SOCKET")
    );
}

#[test]
fn gb10_lacks_gpudirect_rdma_by_design_and_other_gpus_do_not() {
    let lines: &[&str] = &[
        NICS,
        "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'",
        "Symmetric memory is not supported. cuMemEnable 1, globalGinSupport 0, globalNicFused 0 cuMemGdrSupport 0",
    ];
    let report = analyze(job("2.29.7+cuda13.2", "f01000", [lines, lines], "NET/IB/0"));
    assert_eq!(report.verdict, Verdict::Healthy, "{report}");
    assert!(finding(&report, "gdr-off").summary.contains("GB10"));
    assert_eq!(alike("2.29.7+cuda13.2", lines, "NET/IB/0").verdict, Verdict::Degraded);
}

#[test]
fn a_host_that_alone_lacks_its_rdma_device_is_drained() {
    let lacking: &[&str] = &["NET/IB : No device found.", "NET/Socket : Using [0]ib0:10.0.0.2<0>"];
    let odd = analyze(job(CUDA, "18000", [&[NICS], lacking], "NET/Socket/0"));
    assert_eq!(finding(&odd, "ib-device-not-visible").owner, Owner::Host);
    assert_eq!(odd.drain.iter().map(ToString::to_string).collect::<Vec<_>>(), ["gpu01"]);

    let all = alike(CUDA, lacking, "NET/Socket/0");
    assert!(all.drain.is_empty() && !advice(&all, "ib-device-not-visible").contains("NCCL_IB_HCA"));
}

#[test]
fn another_clouds_plugin_is_not_blamed_on_infiniband() {
    let lines = [
        "NET/OFI aws-ofi-nccl initialization failed",
        "NCCL_IB_DISABLE set by environment to 1.",
        "NET/Socket : Using [0]ib0:10.0.0.2<0>",
    ];
    assert_eq!(gist(&alike(CUDA, &lines, "NET/Socket/0")), "degraded; ib-disabled-by-env gpu00 gpu01");
}

#[test]
fn a_host_whose_filter_selects_fewer_nics_is_not_drained() {
    let two = "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.0.0.1<0>";
    let with = |own: &[&str]| analyze(job(CUDA, "18000", [&[two], own], "NET/IB/0/GDRDMA"));
    assert!(advice(&with(&[NICS]), "nic-missing").contains("`ibstat mlx5_1`"));
    let filtered = with(&["NCCL_IB_HCA set to mlx5_0", NICS]);
    assert!(filtered.drain.is_empty() && advice(&filtered, "nic-missing").contains("NCCL_IB_HCA is mlx5_0"));
}

#[test]
fn binding_advice_is_the_launchers_own_and_a_choice_where_that_is_unknown() {
    let log = job(CUDA, "18000", [&["Setting affinity for GPU 0 to 4"]; 2], "NET/IB/0/GDRDMA");
    let fix = |log: String| finding(&analyze(log), "cpu-binding-too-narrow").fix.clone();
    let under_slurm = fix(log.lines().map(|line| format!("0: {line}\n")).collect());
    assert!(under_slurm.contains("--cpus-per-task") && !under_slurm.contains("--bind-to"), "{under_slurm}");
    let unknown = fix(log);
    assert!(unknown.contains("Slurm: ") && unknown.contains("Open MPI: "), "{unknown}");
}

#[test]
fn only_2_29_leaves_the_main_thread_pinned() {
    let line =
        "ncclTopoGetCpuAffinity: Affinity for GPU 0 is 0-71. (GPU affinity = 0-71 ; CPU affinity = 0-143).";
    let log = |release| job(release, "18000", [&[line]; 2], "NET/IB/0/GDRDMA");
    let rules = |log: String| analyze(log).findings.iter().map(|finding| finding.rule).collect::<Vec<_>>();
    assert_eq!(rules(log("2.29.7+cuda12.9")), ["nccl-known-bug"]);
    assert_eq!(rules(log("2.29.7+cuda12.9").replace(":70:70 ", ":70:81 ")), ["cpu-unbound"]);
    assert_eq!(rules(log("2.30.3+cuda12.9")), ["cpu-unbound"]);
}

#[test]
fn sharp_is_not_missed_on_one_host() {
    let failed = "gpu00:70:70 [0] sharp_plugin.c:288 NCCL WARN NET/IB :SHARP coll init error: Cannot create SHArP job\n";
    let across = job(CUDA, "18000", [&[NICS]; 2], "NET/IB/0/GDRDMA");
    assert_eq!(gist(&analyze(format!("{failed}{across}"))), "degraded; collnet-fallback");
    let within = across
        .replace("gpu01:70:70", "gpu00:71:71")
        .replace(" [receive] via NET/IB/0/GDRDMA", " via P2P/IPC");
    let within = within.replace(" [send] via NET/IB/0/GDRDMA", " via P2P/IPC").replacen("18000", "3a000", 1);
    assert_eq!(gist(&analyze(format!("{failed}{within}"))), "healthy");
}

#[test]
fn sharps_failure_is_told_once_and_blamed_only_for_an_algorithm_that_needs_it() {
    let log = rule_sample("algorithm-forced-unavailable.fires");
    assert_eq!(gist(&analyze(log.clone())), "failed; algorithm-forced-unavailable");

    let report = analyze(log.replace("CollnetChain", "Tree").replace("AllReduce", "AllGather"));
    assert_eq!(gist(&report), "failed; algorithm-forced-unavailable; collnet-fallback");
    assert_eq!(finding(&report, "algorithm-forced-unavailable").owner, Owner::Setup);
}

#[test]
fn other_processes_are_blamed_only_for_a_known_share_of_the_gpu() {
    let blames_others = |capacity: &str, held: &str| {
        let report = analyze(format!(
            "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.{capacity} Process 77 \
             has {held} memory in use. Including non-PyTorch memory, this process has 38.00 GiB memory in use.\n"
        ));
        let found = finding(&report, "cuda-out-of-memory");
        let blames_others = found.fix.contains("other processes");
        assert_eq!(found.owner, if blames_others { Owner::Unknown } else { Owner::Application });
        blames_others
    };
    let capacity = " GPU 0 has a total capacity of 79.11 GiB of which 1.00 GiB is free.";
    assert!(blames_others(capacity, "40.00 GiB"));
    assert!(!blames_others(capacity, "300.00 MiB"));
    assert!(!blames_others("", "300.00 MiB"));
}

#[test]
fn only_the_variable_that_is_set_is_to_be_unset() {
    let log = rule_sample("mnnvl-unused.fires");
    let without: String =
        log.lines().filter(|line| !line.contains("_ENABLE")).map(|line| format!("{line}\n")).collect();
    let unexplained = analyze(without.clone());
    assert!(!finding(&unexplained, "mnnvl-unused").fix.contains("unset"));
    let fix = finding(&analyze(format!("NCCL_CUMEM_ENABLE=0\n{without}")), "mnnvl-unused").fix.clone();
    assert!(fix.starts_with("unset NCCL_CUMEM_ENABLE;"), "{fix}");
}

#[test]
fn host_tools_get_the_reason_that_they_state() {
    let cufile = "ERROR  cufio-fs:268 Unsupported block device: /dev/dm-3\n\
        ERROR  cufio-fs:68 mount options not specified for device in mount table /dev/dm-3\n";
    assert!(finding(&analyze(cufile), "cufile-compat-mode").summary.contains("device-mapper"));

    let gdscheck = "GDS release version: 1.4.0.31\nDRIVER CONFIGURATION:\nNVMe               : Supported\n";
    let direct = |outcome: &str| {
        analyze(format!("{gdscheck}Platform verification {outcome}\n"))
            .to_string()
            .contains("direct path to NVMe")
    };
    assert!(direct("succeeded") && !direct("failed"));

    for line in [
        "[512.7] nvidia-nvswitch1: SXid (PCI:0000:84:00.0): 22013, Non-fatal, Link 60 Minion Link DLREQ interrupt\n",
        "Mar 03 18:39:57 gpu07 nv-fabricmanager[51]: detected NVSwitch non-fatal error 22013 on NodeId 0\n",
    ] {
        let report = analyze(line);
        let note = finding(&report, "nvswitch-error");
        assert!(note.severity == Severity::Note && note.summary.contains("harmless"), "{report}");
    }
}

#[test]
fn a_host_whose_own_filter_matches_no_device_is_not_drained() {
    let filter = "NCCL_IB_HCA set to mlx5_9";
    let none = [filter, "NET/IB : No device found.", "Using network Socket"];
    let with = |other: &[&str]| analyze(job(CUDA, "18000", [other, &none], "NET/Socket/0"));
    let own = with(&[NICS]);
    assert!(own.drain.is_empty(), "{own}");
    assert!(finding(&own, "ib-device-not-visible").fix.starts_with("check NCCL_IB_HCA"), "{own}");
    assert_eq!(with(&[filter, NICS]).drain.len(), 1);
}

#[test]
fn a_schedulers_hosts_are_not_taken_for_pods() {
    let log = job(CUDA, "18000", [&[NICS]; 2], "NET/IB/0/GDRDMA").replacen("busId 18000", "busId 3a000", 1);
    assert!(finding(&analyze(log.clone()), "container-isolation-blocks-p2p").fix.starts_with("if "));
    let under_slurm = analyze(log.lines().map(|line| format!("0: {line}\n")).collect::<String>());
    assert!(under_slurm.findings.is_empty(), "{under_slurm}");
}

#[test]
fn a_topology_file_is_suspected_of_far_cores_only_where_one_is_set() {
    let far = "ncclTopoGetCpuAffinity: Affinity for GPU 0 is empty, ignoring. (GPU affinity = 0-7 ; CPU affinity = 8-15).";
    let said =
        |lines: &[&str]| advice(&alike("2.28.9+cuda12.9", lines, "NET/IB/0/GDRDMA"), "cpu-binding-remote");
    assert!(said(&["NCCL_TOPO_FILE set by environment to /etc/vm.xml", far]).contains("/etc/vm.xml"));
    assert!(!said(&[far]).contains("wrong cores"));
}

#[test]
fn an_earlier_run_of_a_failed_job_gets_its_launchers_advice_and_one_line() {
    let first = job(CUDA, "18000", [&["Setting affinity for GPU 0 to 4"]; 2], "NET/IB/0/GDRDMA");
    let second =
        job(CUDA, "18000", [&[]; 2], "NET/IB/0/GDRDMA").replace(":70:70", ":90:90").replace("0x5d", "0x6e");
    let ending = "mpirun noticed that process rank 1 with PID 90 on node gpu01 exited on signal 11 (Segmentation fault).";
    let report = analyze(format!("{first}{second}{ending}\n"));
    assert_eq!((report.runs.len(), report.verdict), (2, Verdict::Failed));
    let fix = &finding(&report, "cpu-binding-too-narrow").fix;
    assert!(fix.contains("--bind-to") && !fix.contains("Slurm"), "{fix}");
    assert!(!report.to_string().contains("--bind-to"), "{report}");
}

#[test]
fn nvidia_fs_is_not_advised_for_a_gb10() {
    let on = |gpu: &str| {
        let gdscheck = format!(
            " GDS release version: 1.15.0.42\n GPU index 0 NVIDIA {gpu} bar:1 bar size (MiB):131072 supports GDS\n"
        );
        analyze(
            gdscheck
                + "13-11-2025 15:59:03:544 [pid=7 tid=7] NOTICE  cufio-drv:705 running in compatible mode\n",
        )
    };
    assert!(finding(&on("H100"), "cufile-compat-mode").fix.contains("nvidia-fs"));
    let report = on("GB10");
    let note = finding(&report, "cufile-compat-mode");
    assert!(note.severity == Severity::Note && note.fix.is_empty(), "{report}");
}

#[test]
fn a_spare_port_that_goes_down_does_not_hide_one_in_use() {
    let down = |port: &str| {
        format!(
            "gpu00:70:70 [0] transport/net_ib.cc:100 NCCL WARN NET/IB : {port}:1 Got async event : port error\n"
        )
    };
    let log = job(CUDA, "18000", [&[NICS], &[NICS]], "NET/IB/0/GDRDMA") + &down("mlx5_9");
    assert_eq!(finding(&analyze(log.clone()), "ib-port-down").severity, Severity::Note);
    let report = analyze(log + &down("mlx5_0"));
    let finding = finding(&report, "ib-port-down");
    assert!(finding.severity == Severity::Warning && finding.summary.contains("mlx5_0"), "{report}");
}

#[test]
fn a_small_communicator_is_not_given_as_the_size_of_a_job_on_more_hosts() {
    let others: String =
        (2..4).map(|host| format!("gpu0{host}:70:70 [0] NCCL INFO NCCL version {CUDA}\n")).collect();
    let report = analyze(others + &job(CUDA, "18000", [&[], &[]], "NET/IB/0/GDRDMA")).to_string();
    assert!(report.contains("4 processes on 4 hosts"), "{report}");
}
