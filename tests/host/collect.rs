//! `collect`, on a made-up host whose tools are scripts.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use tempfile::TempDir;

pub struct FakeHost(TempDir);

impl FakeHost {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.0.path().join(inside)
    }

    pub fn file(&self, inside: &str, content: &str) -> &Self {
        fs::create_dir_all(self.path(inside).parent().unwrap()).unwrap();
        fs::write(self.path(inside), content).unwrap();
        self
    }

    pub fn tool(&self, name: &str, script: &str) -> &Self {
        let inside = format!("tools/{name}");
        self.file(&inside, &format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
        fs::set_permissions(self.path(&inside), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Sees nothing of the real machine but its limits.
    pub fn collect(&self, name: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ncclscope"));
        command
            .env_clear()
            .env("PATH", self.path("tools"))
            .env("HOME", "/home/me")
            .current_dir(self.0.path());
        command.args(["collect", "--name", name, "--sysroot"]).arg(self.0.path());
        command
    }
}

/// The members of an archive, by their names without folder and extension.
fn members(archive: &Path) -> BTreeMap<String, String> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(archive).unwrap()));
    let member = |mut entry: tar::Entry<_>| {
        let mut text = String::new();
        entry.read_to_string(&mut text).unwrap();
        (entry.path().unwrap().file_stem().unwrap().to_str().unwrap().to_owned(), text)
    };
    archive.entries().unwrap().map(Result::unwrap).map(member).collect()
}

const HEADER: &str = "# ncclscope collect format 1 host=gpu07 status=";

#[test]
fn each_outcome_is_recorded_with_its_host() {
    let host = FakeHost::new();
    host.tool("lscpu", "echo 'Socket(s): 2'")
        .tool("dmesg", "echo 'dmesg: read kernel buffer failed: Operation not permitted' >&2; exit 1")
        .tool("numactl", "exit 9");
    let run = host.collect("gpu07.example.org").assert().success();
    let account = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
    assert!(account.contains("refused    dmesg\nfailed     numactl\n"), "{account}");
    let members = members(&host.path("ncclscope-gpu07.tar.gz"));
    assert_eq!(members["lscpu"], format!("{HEADER}ok command=lscpu\nSocket(s): 2\n"));
    assert_eq!(members["nvidia-smi-query"], format!("{HEADER}missing command=nvidia-smi -q\n"));
}

#[test]
fn a_tool_that_hangs_is_stopped_and_the_rest_is_kept() {
    let host = FakeHost::new();
    // A folder in a file's place fails without a second tool, which could miss the short limit.
    host.tool("ibstat", "echo started; sleep 600")
        .file("etc/cufile.json/inside", "")
        .file("proc/cmdline", "quiet\n");
    let run = host.collect("gpu07").args(["--timeout", "3"]).assert().success();
    let account = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
    assert!(account.contains("failed     cufile-config\ntimed-out  ibstat\n"), "{account}");
    let members = members(&host.path("ncclscope-gpu07.tar.gz"));
    assert_eq!(members["ibstat"], format!("{HEADER}timed-out command=ibstat\nstarted\n"));
    assert_eq!(members["cmdline"], format!("{HEADER}ok command=cat /proc/cmdline\nquiet\n"));
}

#[test]
fn only_the_stated_variables_are_taken_and_secrets_are_masked() {
    let host = FakeHost::new();
    host.file("etc/nccl.conf", "# site\nNCCL_IB_HCA=mlx5\nPROXY=private\n")
        .file("home/me/.nccl.conf", "NCCL_PLUGIN_TOKEN=private\n")
        .file("proc/cmdline", "root=/dev/sda1 luks.password=private\n")
        .tool("dmesg", "echo '[1.0] audit: private'; echo '[2.0] Hypervisor detected: KVM'");
    let variables = [("NCCL_DEBUG", "INFO\nroot: no"), ("FI_AUTH_KEY", "private"), ("WANDB_NAME", "private")];
    host.collect("a").envs(variables).assert().success();
    let members = members(&host.path("ncclscope-a.tar.gz"));
    assert!(members.values().all(|text| !text.contains("private")), "{members:#?}");
    let settings = "nccl.conf: NCCL_IB_HCA=mlx5\nnccl.conf: NCCL_PLUGIN_TOKEN=<masked>\n\
                    variable: FI_AUTH_KEY=<masked>\nvariable: NCCL_DEBUG=INFO\u{fffd}root: no\n";
    assert!(members["facts"].ends_with(settings), "{}", members["facts"]);
    assert!(members["dmesg"].ends_with("Hypervisor detected: KVM\n"));
}

#[test]
fn facts_come_from_proc_and_sys() {
    let host = FakeHost::new();
    let gpu = "sys/bus/pci/devices/0000:19:00.0";
    host.file("proc/cpuinfo", "flags\t: fpu hypervisor\n")
        .file("proc/self/status", "Cpus_allowed_list:\t0-3\n")
        .file(
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release",
        )
        .file(".dockerenv", "")
        .file(&format!("{gpu}/vendor"), "0x10de\n")
        .file(&format!("{gpu}/class"), "0x030200\n")
        .file(&format!("{gpu}/iommu_group/type"), "DMA-FQ\n")
        .file("sys/module/nvidia_peermem/refcnt", "0")
        .file("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
    host.collect("a").assert().success();
    let members = members(&host.path("ncclscope-a.tar.gz"));
    for line in [
        "virtual-machine: yes",
        "container: yes (/.dockerenv)",
        "cpuset: 0-3",
        "sysfs-pci-devices: 1",
        "gpu-iommu-domain: DMA-FQ",
        "nvidia-driver: 570.86.15",
        "peermem-loaded: yes",
        "nvidia-fs-loaded: no",
        "fabric-manager-running: unknown",
    ] {
        assert!(members["facts"].lines().any(|fact| fact == line), "{line}");
    }
    assert!(members["rdma-ports"].contains("'mlx5_0' port 1 status:\n\tstate: 1: DOWN"));
}

#[test]
fn partitions_are_asked_for_only_in_shared_mode() {
    let host = FakeHost::new();
    for (mode, asked) in [(0, false), (1, true)] {
        host.file("usr/share/nvidia/nvswitch/fabricmanager.cfg", &format!("FABRIC_MODE={mode}\n"));
        host.collect("a").assert().success();
        assert_eq!(members(&host.path("ncclscope-a.tar.gz")).contains_key("fabric-partitions"), asked);
    }
}

#[test]
fn bad_names_and_destinations_are_refused() {
    let host = FakeHost::new();
    for (name, output, complaint) in
        [("a/b", "x.tar.gz", "is no host name"), ("a", "nowhere/", "there is no folder")]
    {
        let run = host.collect(name).args(["-o", output]).assert().code(2);
        assert!(String::from_utf8_lossy(&run.get_output().stderr).contains(complaint));
    }
}
