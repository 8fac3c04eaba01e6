//! The limits and settings that `collect` records, one `key: value` a line.

use std::collections::BTreeMap;

use super::origin::HEADER;
use super::readings::{Format, Readings, take_newer};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, key_value, set};
use crate::types::CpuSet;

pub(super) const FORMAT: Format = Format::new::<FactReader>(&[HEADER], 20);

/// The keys, shared with the writer.
pub mod key {
    /// The `command` in the header of the member that holds them.
    pub const COMMAND: &str = "facts";
    pub const ROOT: &str = "root";
    pub const KERNEL: &str = "kernel";
    pub const VIRTUAL_MACHINE: &str = "virtual-machine";
    pub const CONTAINER: &str = "container";
    pub const MEMLOCK: &str = "memlock-bytes";
    pub const SHM: &str = "shm-bytes";
    pub const CPUSET: &str = "cpuset";
    pub const PCI_DEVICES: &str = "sysfs-pci-devices";
    pub const NVSWITCHES: &str = "nvswitches";
    pub const IOMMU_DOMAIN: &str = "gpu-iommu-domain";
    pub const DRIVER: &str = "nvidia-driver";
    pub const OPEN_DRIVER: &str = "nvidia-open-driver";
    pub const PEERMEM: &str = "peermem-loaded";
    pub const NVIDIA_FS: &str = "nvidia-fs-loaded";
    pub const IMEX_CHANNELS: &str = "imex-channels";
    pub const IMEX_RUNNING: &str = "imex-running";
    pub const FABRIC_MANAGER_RUNNING: &str = "fabric-manager-running";
    pub const NVLSM_RUNNING: &str = "nvlsm-running";
    pub const VARIABLE: &str = "variable";
    pub const NCCL_CONF: &str = "nccl.conf";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Bytes(u64),
    Unlimited,
}

/// What the shell that ran `collect` saw. A job may run under other limits.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HostFacts {
    pub root: Option<Cited<bool>>,
    pub kernel: Option<Cited<String>>,
    pub virtual_machine: Option<Cited<bool>>,
    pub container: Option<Cited<bool>>,
    pub memlock: Option<Cited<Limit>>,
    pub shm_bytes: Option<Cited<u64>>,
    pub cpuset: Option<Cited<CpuSet>>,
    pub pci_devices: Option<Cited<u64>>,
    pub nvswitches: Option<Cited<u64>>,
    /// The type of the GPUs' IOMMU group: `DMA`, `DMA-FQ`, `identity`, or `none` without one.
    pub iommu_domain: Option<Cited<String>>,
    pub driver: Option<Cited<String>>,
    pub open_driver: Option<Cited<bool>>,
    pub peermem: Option<Cited<bool>>,
    pub nvidia_fs: Option<Cited<bool>>,
    pub imex_channels: Option<Cited<u64>>,
    pub imex_running: Option<Cited<bool>>,
    pub fabric_manager_running: Option<Cited<bool>>,
    pub nvlsm_running: Option<Cited<bool>>,
    /// The environment, over what `nccl.conf` sets.
    pub variables: BTreeMap<String, Cited<String>>,
}

impl HostFacts {
    pub(super) fn merge(&mut self, other: Self) {
        take_newer!(self, other; root, kernel, virtual_machine, container, memlock, shm_bytes, cpuset);
        take_newer!(self, other; pci_devices, nvswitches, iommu_domain, driver, open_driver, peermem, nvidia_fs);
        take_newer!(self, other; imex_channels, imex_running, fabric_manager_running, nvlsm_running);
        self.variables.extend(other.variables);
    }

    fn set(&mut self, name: &str, value: &str, row: &Row) -> bool {
        let word = value.split_whitespace().next().unwrap_or_default();
        let flag = || matches!(word, "yes" | "no").then(|| row.cite(word == "yes"));
        let count = || word.parse().ok().map(|count| row.cite(count));
        let text = || (word != "unknown").then(|| row.cite(word.to_owned()));
        match name {
            key::ROOT => set(&mut self.root, flag()),
            key::KERNEL => set(&mut self.kernel, text()),
            key::VIRTUAL_MACHINE => set(&mut self.virtual_machine, flag()),
            key::CONTAINER => set(&mut self.container, flag()),
            key::MEMLOCK => {
                let limit =
                    word.parse().ok().map(Limit::Bytes).or((word == "unlimited").then_some(Limit::Unlimited));
                set(&mut self.memlock, limit.map(|limit| row.cite(limit)))
            }
            key::SHM => set(&mut self.shm_bytes, count()),
            key::CPUSET => set(&mut self.cpuset, word.parse().ok().map(|cpus| row.cite(cpus))),
            key::PCI_DEVICES => set(&mut self.pci_devices, count()),
            key::NVSWITCHES => set(&mut self.nvswitches, count()),
            key::IOMMU_DOMAIN => set(&mut self.iommu_domain, text()),
            key::DRIVER => set(&mut self.driver, text()),
            key::OPEN_DRIVER => set(&mut self.open_driver, flag()),
            key::PEERMEM => set(&mut self.peermem, flag()),
            key::NVIDIA_FS => set(&mut self.nvidia_fs, flag()),
            key::IMEX_CHANNELS => set(&mut self.imex_channels, count()),
            key::IMEX_RUNNING => set(&mut self.imex_running, flag()),
            key::FABRIC_MANAGER_RUNNING => set(&mut self.fabric_manager_running, flag()),
            key::NVLSM_RUNNING => set(&mut self.nvlsm_running, flag()),
            // The writer puts the environment last, so that it wins.
            key::NCCL_CONF | key::VARIABLE => {
                let Some((name, value)) = value.split_once('=') else { return false };
                self.variables.insert(name.to_owned(), row.cite(value.to_owned()));
                true
            }
            _ => false,
        }
    }
}

#[derive(Default)]
struct FactReader;

impl Reader<Readings> for FactReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        match row.text.strip_prefix(HEADER) {
            Some(header) => {
                header.split_once(" command=").is_some_and(|(_, command)| command == key::COMMAND)
            }
            None => key_value(row.text).is_some_and(|(name, value)| out.facts.set(name, value, row)),
        }
    }
}
