//! ACS and the IOMMU, as lspci and the kernel's log show them.

use super::RULE;
use crate::host::{Iommu, KernelEvent, PciClass, PciDevice, Platform};
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::types::{BusId, Transport};

pub fn is_virtual(host: &Readings) -> bool {
    host.platform().is_some_and(|platform| platform.value == Platform::Virtual)
}

/// Redirection on the way between two GPUs that the run joins by P2P.
pub fn between_ranks(context: &RunContext<'_>, host: &Readings) -> Option<Finding> {
    if !host.pci.shows_acs() {
        return None;
    }
    let used = Usage::of(context, host);
    let links = used.gpus.values().flat_map(|member| member.links.iter().map(move |link| (*member, link)));
    let mut pairs = links
        .filter(|(_, link)| link.transport == Transport::P2p)
        .filter_map(|(member, link)| Some((member.bus?, context.model.peer(member, link)?.bus?)));
    let (a, b, port) = pairs.find_map(|(a, b)| {
        host.pci.acs_between(a, b).find(|port| port.is_root_port != Some(true)).map(|port| (a, b, port))
    })?;
    let finding =
        RULE.warning(Certain, format!("ACS redirects on bridge {}, between GPUs {a} and {b}", port.bus_id));
    let finding = finding
        .fix(FIX_ACS.replace("BRIDGE", &port.bus_id.to_string()))
        .cite(lines(&port.acs_redirect))
        .cite([port.evidence.clone()]);
    match host.platform() {
        Some(platform) if platform.value == Platform::Virtual => None,
        Some(bare_metal) => Some(finding.cite([bare_metal.evidence])),
        None => Some(unless_virtual(finding)),
    }
}

/// The most GPUs and NICs that are compared, and the most ports of one switch.
const MOST_ENDS: usize = 256;
const MOST_PORTS: usize = 64;

const FIX_ACS: &str = "on bare metal, turn ACS off in the firmware, or for each bridge until the next boot: \
                       sudo setpci -s BRIDGE ECAP_ACS+0x6.w=0000";
const FIX_IOMMU: &str = "on bare metal, boot with iommu=pt, or turn the IOMMU off in the firmware";
const FIX_VM: &str = "in a VM, leave ACS and the IOMMU on and enable ATS on the NICs";
const WHICH_PLATFORM: &str = "`systemd-detect-virt --vm` prints `none` on bare metal";

pub fn on_host(host: &Readings) -> Option<Finding> {
    blocked_access(host).or_else(|| {
        let platform = host.platform();
        if platform.as_ref().is_some_and(|platform| platform.value == Platform::Virtual) {
            return None;
        }
        let finding = match (redirecting_switches(host), translation(host)) {
            (Some(acs), Some(iommu)) => Some(
                acs.detail(format!("also, {}", iommu.summary))
                    .fix(format!("{FIX_ACS}\n{FIX_IOMMU}"))
                    .cite(iommu.evidence),
            ),
            (acs, iommu) => acs.or(iommu).or_else(|| unplaced_acs(host)),
        }?;
        Some(match platform {
            Some(bare_metal) => finding.cite([bare_metal.evidence]),
            None => unless_virtual(finding),
        })
    })
}

fn unless_virtual(mut finding: Finding) -> Finding {
    finding.confidence = Possible;
    finding.confirm.get_or_insert(WHICH_PLATFORM.to_owned());
    finding.fix = format!("{}\n{FIX_VM}", finding.fix);
    finding.alternative("this is a VM, or hosts VMs, and needs the setting; nothing given tells which")
}

/// The IOMMU has refused a GPU's or a NIC's transfer, which is a fault on any platform.
fn blocked_access(host: &Readings) -> Option<Finding> {
    let faults = host.kernel.events.iter().filter_map(|event| match &event.value {
        KernelEvent::IommuFault { device, driver } => {
            Some((carries_traffic(host, *device, driver.as_deref()), *device, event))
        }
        _ => None,
    });
    let (carries, device, event) =
        faults.filter(|fault| fault.0 != Some(false)).min_by_key(|fault| fault.0.is_none())?;
    let device = device.map_or("a device".to_owned(), |device| device.to_string());
    let finding = RULE
        .warning(Likely, format!("the IOMMU blocked DMA by {device}"))
        .cite([event.evidence.clone()])
        .fix(format!("{FIX_IOMMU}\n{FIX_VM}"));
    Some(match carries {
        Some(_) => finding.confirm("the messages stop with NCCL_P2P_DISABLE=1 NCCL_NET_GDR_LEVEL=0"),
        None => Finding { confidence: Possible, ..finding }
            .alternative("the device is neither a GPU nor a NIC")
            .confirm("lspci names the device"),
    })
}

/// Whether a device is a GPU or an RDMA NIC, if anything tells.
fn carries_traffic(host: &Readings, device: Option<BusId>, driver: Option<&str>) -> Option<bool> {
    let by_driver = driver
        .filter(|&name| name != "pci")
        .map(|name| ["nvidia", "amdgpu", "mlx", "bnxt"].iter().any(|own| name.starts_with(own)));
    let listed = || {
        host.pci.devices.get(&device?).map(|device| matches!(device.class, PciClass::Gpu | PciClass::RdmaNic))
    };
    let queried = || host.smi.gpus.iter().any(|gpu| device.is_some() && gpu.id() == device).then_some(true);
    by_driver.or_else(listed).or_else(queried)
}

/// Redirecting ports between a GPU and a GPU or NIC below one PCIe switch. Traffic between others goes
/// through the root complex anyway.
fn redirecting_switches(host: &Readings) -> Option<Finding> {
    let pci = &host.pci;
    let listed: Vec<_> =
        pci.of_class(PciClass::Gpu).chain(pci.of_class(PciClass::RdmaNic)).take(MOST_ENDS).collect();
    let ends = || listed.iter().copied();
    let detours = |port: &&PciDevice| {
        let inside = || ends().filter(|end| port.leads_to(end.bus_id));
        // The ports of one switch share a bus, so siblings stand in for an upstream port that grep dropped.
        let is_sibling = |other: &&PciDevice| {
            other.bus_id != port.bus_id && other.bus_id.packed() >> 12 == port.bus_id.packed() >> 12
        };
        let siblings: Vec<_> = pci.of_class(PciClass::Bridge).filter(is_sibling).take(MOST_PORTS).collect();
        let mut beside = ends().filter(|end| siblings.iter().any(|sibling| sibling.leads_to(end.bus_id)));
        let has_gpu = inside().any(|end| end.class == PciClass::Gpu);
        inside().next().is_some() && beside.any(|end| has_gpu || end.class == PciClass::Gpu)
    };
    let is_switch_port = |port: &&PciDevice| {
        port.is_root_port.map_or_else(|| pci.bridges_above(port.bus_id).next().is_some(), |root| !root)
    };
    let ports: Vec<_> =
        pci.devices.values().filter(|port| port.redirects()).filter(is_switch_port).filter(detours).collect();
    let summary = format!(
        "ACS sends the GPUs' peer-to-peer traffic through the CPU at {} ({})",
        counted(ports.len(), "PCIe switch port"),
        some_of(ports.iter().map(|port| port.bus_id))
    );
    let finding =
        RULE.warning(Certain, summary).fix(FIX_ACS.replace("BRIDGE", &ports.first()?.bus_id.to_string()));
    Some(
        finding.cite(
            ports.iter().take(2).flat_map(|port| lines(&port.acs_redirect).chain([port.evidence.clone()])),
        ),
    )
}

/// Redirection on bridges whose place in the tree the paste does not show.
fn unplaced_acs(host: &Readings) -> Option<Finding> {
    let shows_gpus = host.pci.of_class(PciClass::Gpu).next().is_some();
    let named =
        host.pci.devices.values().filter(|port| port.redirects() && (port.buses.is_none() || !shows_gpus));
    let redirects = named
        .filter_map(|port| port.acs_redirect.as_ref())
        .chain(host.pci.loose_acs.iter().filter(|acs| acs.value));
    let evidence: Vec<_> = redirects.map(|acs| acs.evidence.clone()).collect();
    let summary = format!(
        "ACS redirects on {}, which may or may not lead to GPUs",
        counted(evidence.len(), "PCIe port")
    );
    let finding = RULE.note(Possible, summary).confirm("give the whole of `sudo lspci -vvv`").fix(FIX_ACS);
    (!evidence.is_empty()).then(|| finding.cite(evidence.into_iter().take(2)))
}

fn translation(host: &Readings) -> Option<Finding> {
    let iommu = host.iommu().filter(|iommu| iommu.value == Iommu::Translating)?;
    // Grace needs its SMMU, and one GPU with no NIC has no peer.
    let on_grace = host.smi.gpus.iter().any(|gpu| gpu.is_in_rack());
    let alone = host.smi.gpus.len() == 1 && host.ib_ports.is_empty();
    let finding = RULE
        .warning(Likely, "the IOMMU translates DMA, and CUDA does not support PCIe peer-to-peer with that");
    (!on_grace && !alone).then(|| finding.fix(FIX_IOMMU).cite([iommu.evidence]))
}
