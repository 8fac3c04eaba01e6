//! Kernel messages, from dmesg or the journal, and the kernel command line.

use super::readings::{Format, Readings, take_newer};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, after, note_event, number_after, set, word_after};
use crate::types::{BusId, Evidence, InputKind};

const MARKERS: &[&str] = &[
    "BOOT_IMAGE=",
    "ommand line: ",
    "iommu=",
    "iommu.passthrough",
    "iommu: ",
    "iommu group",
    "DMAR",
    "AMD-Vi",
    "arm-smmu",
    "Hypervisor detected",
    "Booting paravirtualized",
    "NVRM: ",
    "SXid",
    "memory: Killed process",
    "nvidia-peermem",
    "nvidia_peermem",
    "nv_peer_mem",
];
pub(super) const FORMAT: Format = Format::new::<KernelReader>(MARKERS, 0);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Kernel {
    pub command_line: Option<Cited<String>>,
    /// Each distinct event once, at its first line.
    pub events: Vec<Cited<KernelEvent>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KernelEvent {
    Hypervisor,
    BareHardware,
    /// The default for IOMMU domains. It is printed even where there is no IOMMU.
    DefaultDomain {
        translated: bool,
    },
    /// `intel_iommu=on` was understood, which does not show that there is one.
    IommuRequested,
    /// A DMAR unit exists. It may serve interrupts alone.
    IommuUnit,
    /// Devices were put under an IOMMU.
    IommuActive,
    /// The IOMMU blocked a device's access.
    IommuFault {
        device: Option<BusId>,
        driver: Option<String>,
    },
    /// A GPU's Xid or an out-of-memory kill, which the grammar reads in full from any input.
    ProcessFault,
    SwitchXid {
        code: Option<u32>,
        fatal: bool,
    },
    /// `lsmod` lists nvidia-peermem or its predecessor.
    PeermemLoaded,
    PeermemLoadFailed,
    /// The module, so loaded, complained.
    PeermemError,
}

impl Kernel {
    pub(super) fn merge(&mut self, other: Self) {
        take_newer!(self, other; command_line);
        self.events.extend(other.events);
    }

    pub fn line_of(&self, event: &KernelEvent) -> Option<&Evidence> {
        self.events.iter().find(|fact| fact.value == *event).map(|fact| &fact.evidence)
    }

    /// The command line, if it gives `name` this among its comma-separated values.
    pub fn option(&self, name: &str, value: &str) -> Option<&Evidence> {
        let line = self.command_line.as_ref()?;
        let mut options = line.value.split_whitespace().filter_map(|option| option.split_once('='));
        let given = options.any(|(key, values)| key == name && values.split(',').any(|other| other == value));
        given.then_some(&line.evidence)
    }
}

#[derive(Default)]
struct KernelReader;

impl Reader<Readings> for KernelReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        if let Some(options) = command_line(row) {
            set(&mut out.kernel.command_line, Some(row.cite(options.to_owned())));
            return out.took(InputKind::Kernel, true);
        }
        match iommu_event(row).or_else(|| fault_event(row)).or_else(|| peermem_event(row)) {
            Some(event) => note_event(&mut out.kernel.events, row, event) | out.saw(InputKind::Kernel),
            None => {
                row.has_any(&["DMAR: ", "DMAR-IR: ", "ACPI: DMAR", "AMD-Vi: ", "NVRM: ", "GRUB_CMDLINE"])
                    && out.saw(InputKind::Kernel)
            }
        }
    }
}

fn command_line<'a>(row: &Row<'a>) -> Option<&'a str> {
    let options = after(row.text, "ommand line: ").unwrap_or(row.text);
    let boots = options.split_whitespace().any(|word| {
        ["BOOT_IMAGE=", "root=", "initrd=", "console="].iter().any(|name| word.starts_with(name))
    });
    // GRUB's settings are for the next boot, not this one.
    (boots && !row.has("GRUB_") || row.has("Kernel command line: ")).then_some(options)
}

fn iommu_event(row: &Row) -> Option<KernelEvent> {
    const ACTIVE: [&str; 5] = [
        "Adding to iommu group",
        "iommu: Adding device",
        "Virtualization Technology for Directed I/O",
        "AMD-Vi: Found IOMMU",
        "Detected AMD IOMMU",
    ];
    Some(if let Some(kind) = word_after(row.text, "Default domain type:") {
        KernelEvent::DefaultDomain { translated: kind == "Translated" }
    } else if let Some(platform) = after(row.text, "Booting paravirtualized kernel on") {
        if platform.starts_with("bare") { KernelEvent::BareHardware } else { KernelEvent::Hypervisor }
    } else if row.has("Hypervisor detected") {
        KernelEvent::Hypervisor
    } else if row.has("DMAR: IOMMU enabled") {
        KernelEvent::IommuRequested
    } else if row.has_any(&["DMAR: DRHD base", "reg_base_addr"]) {
        KernelEvent::IommuUnit
    } else if row.has_any(&ACTIVE) {
        KernelEvent::IommuActive
    } else if row.has("IO_PAGE_FAULT") || row.has("DMAR: [DMA") && row.has("fault") {
        let named = after(row.text, "device=").or_else(|| after(row.text, "Request device ["));
        let mut before = row.text.split(": AMD-Vi").next()?.rsplit(' ');
        let reporter = before.next().and_then(address);
        let driver =
            if named.is_none() && reporter.is_some() { before.next().map(str::to_owned) } else { None };
        KernelEvent::IommuFault { device: named.map_or(reporter, address), driver }
    } else {
        return None;
    })
}

fn fault_event(row: &Row) -> Option<KernelEvent> {
    match after(row.text, "SXid (") {
        Some(rest) => {
            Some(KernelEvent::SwitchXid { code: number_after(rest, "):"), fatal: rest.contains(" Fatal") })
        }
        None => row.has_any(&["NVRM: Xid (", "memory: Killed process "]).then_some(KernelEvent::ProcessFault),
    }
}

fn peermem_event(row: &Row) -> Option<KernelEvent> {
    let words: Vec<_> = row.text.split_whitespace().take(3).collect();
    if let ["nvidia_peermem" | "nv_peer_mem", size, users] = words[..] {
        return size.parse::<u64>().and(users.parse::<u64>()).ok().map(|_| KernelEvent::PeermemLoaded);
    }
    if !row.has("peermem") {
        None
    } else if row.has_any(&["Unknown symbol", "could not insert", "disagrees about version", "FATAL: Module"])
    {
        Some(KernelEvent::PeermemLoadFailed)
    } else {
        (row.has("nvidia-peermem nv_") && row.has("ERROR")).then_some(KernelEvent::PeermemError)
    }
}

/// The bus id that `text` starts with. DMAR may add `0x`.
fn address(text: &str) -> Option<BusId> {
    let text = text.split([' ', ')', ']']).next()?.replace("0x", "");
    text.parse().ok()
}
