//! What `analyze` makes of host evidence, alone and beside a job.

use std::fs;

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::collect::FakeHost;
use crate::common::command;

const SAMPLES: &str = "samples/composed/host";

fn analyze(args: &[&str], stdin: &str) -> Command {
    let mut command = command("analyze --format json");
    command.current_dir(SAMPLES).args(args).write_stdin(stdin);
    command
}

fn report(args: &[&str], stdin: &str) -> Value {
    serde_json::from_slice(&analyze(args, stdin).output().unwrap().stdout).unwrap()
}

/// The one finding of a rule, or null.
fn finding(rule: &str, args: &[&str], stdin: &str) -> Value {
    let report = report(args, stdin);
    let found: Vec<_> =
        report["findings"].as_array().unwrap().iter().filter(|one| one["rule"] == rule).collect();
    assert!(found.len() <= 1, "{found:#?}");
    found.first().map_or(Value::Null, |&one| one.clone())
}

fn grade(finding: &Value) -> String {
    ["severity", "confidence"].map(|key| finding[key].as_str().unwrap_or("no")).join(" ")
}

fn cites(finding: &Value, file: &str) -> bool {
    finding["evidence"].as_array().unwrap().iter().any(|line| line["file"] == file)
}

fn says(finding: &Value, words: &str) -> bool {
    finding.to_string().contains(words)
}

fn sample(name: &str) -> String {
    fs::read_to_string(format!("{SAMPLES}/{name}")).unwrap()
}

#[test]
fn acs_between_the_gpus_of_a_hung_job_is_one_finding() {
    assert_eq!(grade(&finding("acs-iommu", &["job-hangs.log"], "")), "error possible");
    let joined = finding("acs-iommu", &["job-hangs.log", "lspci-acs-on.txt", "lscpu.txt"], "");
    assert_eq!(grade(&joined), "error likely");
    assert!(cites(&joined, "job-hangs.log") && cites(&joined, "lspci-acs-on.txt"));
}

#[test]
fn a_sound_host_or_a_vm_speaks_against_the_suspicion() {
    let sound = finding("acs-iommu", &["job-hangs.log", "lspci-acs-off.txt", "dmesg-passthrough.txt"], "");
    assert!(grade(&sound) == "error possible" && says(&sound, "look sound"));
    let guest = finding("acs-iommu", &["job-hangs.log", "lspci-acs-on.txt", "lscpu-vm.txt"], "");
    assert!(says(&guest, "enable ATS") && !says(&guest, "setpci"));
}

#[test]
fn another_hosts_evidence_confirms_nothing() {
    let report = report(&["job-hangs.log", "--host", "gpu99=lspci-acs-on.txt"], "");
    let (hang, acs) = (&report["findings"][0], &report["findings"][1]);
    assert_eq!((grade(hang), &acs["hosts"]), ("error possible".into(), &json!(["gpu99"])));
}

#[test]
fn acs_and_translation_are_faults_only_on_bare_metal() {
    let graded = |files: &[&str]| grade(&finding("acs-iommu", files, ""));
    assert_eq!(graded(&["lspci-acs-on.txt"]), "warning possible");
    assert_eq!(graded(&["lspci-acs-on.txt", "lscpu.txt"]), "warning certain");
    assert_eq!(graded(&["dmesg-translated.txt"]), "warning likely");
    assert_eq!(graded(&["dmesg-translated.txt", "lscpu-vm.txt"]), "no no");
    assert_eq!(graded(&["lspci-acs-off.txt", "dmesg-passthrough.txt"]), "no no");
}

#[test]
fn fabric_manager_matters_only_with_nvswitches() {
    let graded = |files: &[&str], stdin| grade(&finding("fabric-manager-down", files, stdin));
    assert_eq!(graded(&["fabric-manager-version.txt", "smi-fabric-waiting.txt"], ""), "warning certain");
    assert_eq!(graded(&["fabric-manager-version.txt", "smi-healthy.txt"], ""), "no no");
    assert_eq!(graded(&["fabric-manager-running.txt", "smi-fabric-ready.txt"], ""), "no no");
    assert_eq!(graded(&["smi-fabric-waiting.txt", "-"], "FABRIC_MODE=1\n"), "no no");
}

#[test]
fn nothing_to_do_on_blackwell_means_nvlsm() {
    let paste =
        sample("smi-fabric-waiting.txt").replace("Hopper", "Blackwell").replace("H100 80GB HBM3", "B200")
            + "nv-fabricmanager[7]: request to query NVSwitch driver failed [NV_WARN_NOTHING_TO_DO]\n";
    assert!(says(&finding("fabric-manager-down", &[], &paste), "NVLSM"));
}

#[test]
fn links_are_judged_by_width_and_against_their_peers() {
    assert!(says(
        &finding("pcie-link-degraded", &["smi-narrow-link.txt"], ""),
        "x4 instead of x16 for GPU 1"
    ));
    assert_eq!(report(&["smi-healthy.txt", "nvlink-healthy.txt"], "")["findings"], json!([]));
    assert!(says(&finding("nvlink-missing", &["nvlink-inactive.txt"], ""), "GPU 1 has 10 of 12"));
    let unbridged = "GPU 0: NVIDIA A100 80GB PCIe (UUID: GPU-0)\nNVML: all links are inActive\n";
    assert_eq!(
        finding("nvlink-missing", &[], &(unbridged.to_owned() + &unbridged.replace("GPU 0", "GPU 1"))),
        Value::Null
    );
}

#[test]
fn a_buffer_fits_may_fail_or_cannot_be_registered() {
    let graded = |size| grade(&finding("bar1-exhausted", &["smi-bar1-256.txt", "--buffer-size", size], ""));
    assert_eq!(
        ["192MiB", "224MiB", "253MiB"].map(graded),
        ["note likely", "warning possible", "warning certain"]
    );
    let gpu = &report(&["smi-bar1-256.txt"], "")["machines"][0]["gpus"][0];
    assert_eq!((&gpu["bar1_total_bytes"], &gpu["bar1_free_bytes"]), (&json!(256 << 20), &json!(252 << 20)));
}

#[test]
fn bar1_is_named_or_ruled_out_as_the_reason() {
    let failure = "cuMemObjGetDescriptor failed rc=1\n";
    let with = |size, rule| finding(rule, &["-", "smi-bar1-256.txt", "--buffer-size", size], failure);
    assert_eq!(grade(&with("224MiB", "bar1-exhausted")), "warning likely");
    assert_eq!(with("224MiB", "cufile-register-failed"), Value::Null);
    assert!(says(&with("8MiB", "cufile-register-failed"), "BAR1 is not the reason"));
}

#[test]
fn cufile_says_which_path_and_why() {
    assert!(says(
        &finding("cufile-compat-mode", &["cufile-compat.log"], ""),
        "because nvidia-fs is not loaded"
    ));
    assert_eq!(report(&["cufile-direct.log"], "")["machines"][0]["cufile_registered_bytes"], 192 << 20);
}

#[test]
fn lscpu_shows_that_two_cpus_are_one_core() {
    let narrow = finding("cpu-binding-too-narrow", &["job-one-core.log", "lscpu.txt"], "");
    assert!(says(&narrow, "2 threads of 1 physical core in NUMA node 0 (socket 0)"));
}

#[test]
fn a_ras_mismatch_matters_once_it_stands_still() {
    let query = sample("../../captured/host/ras-straggler.txt");
    let graded = |text: String| grade(&finding("rank-straggler", &[], &text));
    assert_eq!(graded(query.clone()), "note possible");
    assert_eq!(graded(query.repeat(2)), "error likely");
    assert_eq!(graded(query.clone() + &query.replace("operation 4", "operation 9")), "note possible");
    assert_eq!(finding("rank-died", &["ras-dead.txt"], "")["ranks"], json!([6]));
    assert_eq!(report(&["ras-healthy.txt"], "")["verdict"], "healthy");
}

#[test]
fn a_rank_ahead_in_one_collective_and_behind_in_another_called_the_wrong_one() {
    let query = sample("../../captured/host/ras-straggler.txt")
        + "  Communicator ranks have different Broadcast operation counts\n  Rank 3 has launched up to operation 1\n  \
           3 ranks have not launched any operations\n";
    let report = report(&[], &query);
    assert_eq!(
        (&report["root_cause"], &report["findings"][0]["ranks"]),
        (&json!("collective-mismatch"), &json!([3]))
    );
}

/// These archives also pin format 1: they must stay readable as they are.
#[test]
fn stored_archives_show_the_odd_host() {
    let odd = finding("host-differs", &["../archives"], "");
    assert!(odd["hosts"] == json!(["gpu02"]) && says(&odd, "driver 550.90.07"));
    let machine = &report(&["../archives/ncclscope-gpu02.tar.gz"], "")["machines"][0];
    for (key, value) in [
        ("host", json!("gpu02")),
        ("virtualized", json!(false)),
        ("cpuset", json!("0-31")),
        ("iommu", json!("off")),
    ] {
        assert_eq!(machine[key], value);
    }
}

#[test]
fn a_fresh_archive_is_read_back() {
    let host = FakeHost::new();
    host.file("query", &sample("smi-mig.txt")).tool("nvidia-smi", "[ \"$1\" != -q ] || cat query");
    host.tool(
        "dmesg",
        "for code in 31 79; do echo \"[9.1] NVRM: Xid (PCI:0000:19:00): $code, pid=1, fault\"; done",
    );
    host.collect("gpu07").assert().success();
    let archive = host.path("ncclscope-gpu07.tar.gz");
    for rule in ["mig-unsupported", "gpu-xid"] {
        assert_eq!(finding(rule, &[archive.to_str().unwrap()], "")["hosts"], json!(["gpu07"]));
    }
}

#[test]
fn a_newer_format_is_refused() {
    let run = analyze(&[], "# ncclscope collect format 2 host=gpu07\n").assert().code(2);
    assert!(String::from_utf8_lossy(&run.get_output().stderr).contains("use a newer ncclscope"));
}

#[test]
fn an_archive_keeps_the_kernels_faults_that_have_no_xid() {
    for (rule, line) in [
        ("gpu-hardware-fault", "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."),
        ("gpu-driver-unusable", "NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x62:0x40:1860)"),
        ("ib-port-down", "mlx5_core 0000:19:00.0: poll_health:840:(pid 0): device's health compromised"),
    ] {
        let host = FakeHost::new();
        host.tool("dmesg", &format!("echo \"[9.1] {line}\"")).collect("gpu07").assert().success();
        let archive = host.path("ncclscope-gpu07.tar.gz");
        let finding = finding(rule, &[archive.to_str().unwrap()], "");
        assert_eq!(
            (&finding["severity"], &finding["hosts"]),
            (&json!("warning"), &json!(["gpu07"])),
            "{line}"
        );
    }
}
