//! One reader for each host tool's output. Knows nothing about logs.

mod cpus;
mod cufile_config;
mod cufile_log;
mod dispatch;
mod fabric_manager;
mod facts;
mod gdscheck;
mod ib_ports;
mod kernel;
mod lscpu;
mod lspci;
mod numactl;
mod nvlink;
mod origin;
mod partitions;
mod pci;
mod platform;
mod readings;
mod smi_query;
mod smi_topo;
mod storage;
#[cfg(test)]
mod tests;

pub use cpus::CpuLayout;
pub use cufile_log::CufileEvent;
pub use dispatch::{Dispatcher, markers};
pub use fabric_manager::{FabricEvent, FabricMode};
pub use facts::{Limit, key};
pub use ib_ports::{IbPort, PortState};
pub use kernel::KernelEvent;
pub use nvlink::GpuLinks;
pub use origin::{Outcome, Probe, prompts};
pub use partitions::Partition;
pub use pci::{PciClass, PciDevice};
pub use platform::{Iommu, Platform};
pub use readings::{Readings, merge_by_host};
pub use smi_query::{Gpu, is_card_model};
pub use smi_topo::{MatrixDevice, P2pStatus, SmiLink, TopoMatrix};
pub use storage::{Bar1, Fit};

use crate::types::Text;

/// Reads every host tool's output in `text`. `host` is set if the text names exactly one host.
pub fn read(text: &Text) -> Readings {
    let parts = read_each_host(text);
    let several = parts.len() > 1;
    let mut all = Readings::default();
    parts.into_iter().for_each(|part| all.merge(part));
    if several {
        all.host = None;
    }
    all
}

/// As [`read`], but keeps apart the hosts that prompts, journal lines or `collect` headers name.
pub fn read_each_host(text: &Text) -> Vec<Readings> {
    let mut dispatcher = Dispatcher::default();
    for line in &text.lines {
        dispatcher.offer(&text.file, line);
    }
    dispatcher.finish()
}

/// Keeps only the lines that [`read`] needs.
pub fn relevant(mut text: Text) -> Text {
    let mut dispatcher = Dispatcher::default();
    text.lines.retain(|line| dispatcher.offer(&text.file, line).is_some());
    text
}
