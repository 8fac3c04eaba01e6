//! Limits and settings that no tool prints: read from `/proc`, `/sys` and the environment.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use rustix::process::{Resource, geteuid, getrlimit};

use super::machine::Machine;
use crate::host::key;
use crate::types::words::printable;

const PCI_DEVICES: &str = "/sys/bus/pci/devices";

pub(super) fn is_root() -> bool {
    geteuid().is_root()
}

/// One `key: value` a line. What cannot be told is `unknown`.
pub(super) fn write(machine: &Machine) -> String {
    let container = container(machine);
    let processes = process_names(machine);
    // A container does not see the host's processes, so there only their presence tells.
    let running = |name: &str| {
        let seen = processes.iter().any(|process| process == name);
        (seen || container.is_none() && sees_init(machine)).then(|| yes_no(seen))
    };
    let loaded = |names: &[&str]| {
        let seen = names.iter().any(|name| machine.has(&format!("/sys/module/{name}")));
        machine.has("/sys/module").then(|| yes_no(seen))
    };
    let driver = machine.value("/proc/driver/nvidia/version");
    let memlock = getrlimit(Resource::Memlock).current;
    let shm = rustix::fs::statvfs(machine.path("/dev/shm")).ok();
    let facts = [
        (key::ROOT, Some(yes_no(is_root()))),
        (key::KERNEL, machine.value("/proc/sys/kernel/osrelease")),
        (key::VIRTUAL_MACHINE, virtual_machine(machine)),
        (key::CONTAINER, Some(container.map_or(yes_no(false), |sign| format!("yes ({sign})")))),
        (key::MEMLOCK, Some(memlock.map_or("unlimited".to_owned(), |bytes| bytes.to_string()))),
        (key::SHM, shm.map(|shm| shm.f_blocks.saturating_mul(shm.f_frsize).to_string())),
        (key::CPUSET, cpuset(machine)),
        (key::PCI_DEVICES, Some(machine.list(PCI_DEVICES).len().to_string())),
        (key::NVSWITCHES, nvswitches(machine)),
        (key::IOMMU_DOMAIN, iommu_domain(machine)),
        (key::DRIVER, driver.as_deref().and_then(driver_version)),
        (key::OPEN_DRIVER, driver.map(|banner| yes_no(banner.contains("Open Kernel Module")))),
        (key::PEERMEM, loaded(&["nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"])),
        (key::NVIDIA_FS, loaded(&["nvidia_fs"])),
        (key::IMEX_CHANNELS, Some(machine.list("/dev/nvidia-caps-imex-channels").len().to_string())),
        (key::IMEX_RUNNING, running("nvidia-imex")),
        // The kernel cuts a process's name to 15 bytes.
        (key::FABRIC_MANAGER_RUNNING, running("nv-fabricmanage")),
        (key::NVLSM_RUNNING, running("nvlsm")),
    ];
    let facts = facts.into_iter().map(|(key, value)| (key, value.unwrap_or("unknown".to_owned())));
    facts.chain(settings(machine)).map(|(key, value)| format!("{key}: {}\n", printable(&value))).collect()
}

fn yes_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.to_owned()
}

/// The system's `nccl.conf`, the user's, then the environment: each overrides the one before.
fn settings(machine: &Machine) -> Vec<(&'static str, String)> {
    let wanted = |name: &str| {
        name == "CUDA_VISIBLE_DEVICES"
            || ["NCCL_", "CUFILE_", "FI_"].iter().any(|family| name.starts_with(family))
    };
    let own = env::var_os("NCCL_CONF_FILE")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".nccl.conf")));
    let files =
        [Some("/etc/nccl.conf".into()), own].into_iter().flatten().filter_map(|path| machine.read(path).ok());
    let mut settings = Vec::new();
    for file in files {
        let lines = file.lines().filter(|line| line.split_once('=').is_some_and(|(name, _)| wanted(name)));
        settings.extend(lines.map(|line| (key::NCCL_CONF, line.to_owned())));
    }
    let variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect();
    settings.extend(
        variables
            .iter()
            .map(|(name, value)| (key::VARIABLE, format!("{}={}", name.display(), value.display()))),
    );
    settings
}

fn virtual_machine(machine: &Machine) -> Option<String> {
    let cpus = machine.read("/proc/cpuinfo").unwrap_or_default();
    if let Some(flags) = cpus.lines().find(|line| line.starts_with("flags")) {
        return Some(yes_no(flags.split_whitespace().any(|flag| flag == "hypervisor")));
    }
    // Arm has no such flag, which leaves the firmware's word for it.
    let maker = ["sys_vendor", "product_name"].map(|name| machine.value(format!("/sys/class/dmi/id/{name}")));
    let maker = maker.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let guest = ["QEMU", "KVM", "VMware", "Virtual Machine", "Xen", "Cloud Hypervisor"];
    guest.iter().any(|name| maker.contains(name)).then(|| format!("yes ({maker})"))
}

/// The sign that this runs in a container.
fn container(machine: &Machine) -> Option<&'static str> {
    let marker =
        ["/.dockerenv", "/run/.containerenv", "/.singularity.d"].into_iter().find(|path| machine.has(path));
    let groups = machine.read("/proc/self/cgroup").unwrap_or_default();
    let group = ["kubepods", "/docker", "libpod", "/lxc"].into_iter().find(|name| groups.contains(name));
    let mounts = machine.read("/proc/self/mountinfo").unwrap_or_default();
    let root = mounts.lines().rfind(|mount| mount.split(' ').nth(4) == Some("/")).unwrap_or_default();
    marker.or(group).or(["overlay", "enroot"].into_iter().find(|name| root.contains(name)))
}

fn process_names(machine: &Machine) -> Vec<String> {
    let pids = machine.list("/proc").into_iter().filter(|name| name.parse::<u32>().is_ok());
    pids.filter_map(|pid| machine.value(format!("/proc/{pid}/comm"))).collect()
}

/// With `hidepid`, a user sees no process of root's.
fn sees_init(machine: &Machine) -> bool {
    machine.value("/proc/1/comm").is_some()
}

fn cpuset(machine: &Machine) -> Option<String> {
    let status = machine.read("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).map(|list| list.trim().to_owned())
}

/// The sysfs folders of NVIDIA's devices whose class code starts with `class`.
fn nvidia_devices(machine: &Machine, class: &str) -> Vec<String> {
    let is = |folder: &str, attribute, start| {
        machine.value(format!("{folder}/{attribute}")).is_some_and(|value| value.starts_with(start))
    };
    let folders = machine.list(PCI_DEVICES).into_iter().map(|name| format!("{PCI_DEVICES}/{name}"));
    folders.filter(|folder| is(folder, "vendor", "0x10de") && is(folder, "class", class)).collect()
}

fn nvswitches(machine: &Machine) -> Option<String> {
    (!machine.list(PCI_DEVICES).is_empty()).then(|| nvidia_devices(machine, "0x0680").len().to_string())
}

fn iommu_domain(machine: &Machine) -> Option<String> {
    let group = format!("{}/iommu_group", nvidia_devices(machine, "0x03").first()?);
    if machine.has(&group) { machine.value(format!("{group}/type")) } else { Some("none".to_owned()) }
}

/// The `580.95.05` in `NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build`.
fn driver_version(banner: &str) -> Option<String> {
    let is_version = |word: &&str| word.contains('.') && word.chars().all(|c| c.is_ascii_digit() || c == '.');
    banner.split_whitespace().find(is_version).map(str::to_owned)
}
