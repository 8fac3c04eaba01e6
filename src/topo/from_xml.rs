//! Builds a topology from NCCL's or RCCL's topology XML.

use std::sync::Arc;

use petgraph::graph::NodeIndex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::error::ReadError;
use super::model::{Card, CpuMaker, Link, Topology, TopologySource};
use super::path::LOCAL_BANDWIDTH;
use super::pci::{PciIds, PcieLink};
use super::xml::{self, Element};
use crate::types::{BusId, CpuSet, Rank, Text};

/// What a PCI class code stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Gpu,
    Nic,
    NvSwitch,
    /// The NVLink port of a POWER CPU.
    Cpu,
    Other,
}

impl Class {
    /// A ConnectX's Data Direct function calls itself a DMA controller.
    pub(super) fn of_device(pci: &Element) -> Self {
        match pci.get("class") {
            Some(code) if code.starts_with("0x080100") && pci.named("pci").next().is_none() => Self::Nic,
            code => Self::of(code),
        }
    }

    pub(super) fn of(code: Option<&str>) -> Self {
        match code.unwrap_or_default() {
            code if code.starts_with("0x068000") => Self::NvSwitch,
            code if code.starts_with("0x068001") => Self::Cpu,
            // AMD's Instinct cards are "processing accelerators".
            code if code.starts_with("0x03") || code.starts_with("0x12") => Self::Gpu,
            code if code.starts_with("0x02") => Self::Nic,
            _ => Self::Other,
        }
    }
}

impl Topology {
    /// Reads a dump or a hand-written file as far as it goes; see [`Topology::damage`].
    pub fn from_xml(text: &Text) -> Result<Self, ReadError> {
        let document = xml::read(text, "system")?;
        Ok(Self {
            damage: document.damage,
            xml: Some(Arc::new(text.clone())),
            ..Self::from_system(&document.root)?
        })
    }

    pub(super) fn from_system(system: &Element) -> Result<Self, ReadError> {
        let is_dump =
            system.descendants().any(|element| element.name == "gpu" && element.get("rank").is_some());
        let origin = if is_dump { TopologySource::Dump } else { TopologySource::Skeleton };
        let mut builder = Builder {
            topology: Self::empty(origin, system.line.clone()),
            lists_ports: is_dump || system.descendants().any(|element| element.name == "net"),
            gpu_elements: Vec::new(),
            switch_links: Vec::new(),
        };
        for (host, cpus) in hosts_of(system).into_iter().enumerate() {
            builder.topology.hosts.push(cpus[0].get("host_hash").map(str::to_owned));
            cpus.into_iter().for_each(|cpu| builder.add_cpu(host, cpu));
        }
        builder.topology.check_size()?;
        let has_amd_gpu = builder.topology.gpus.iter().any(|gpu| gpu.slot.ids.is_some_and(PciIds::is_amd));
        builder.topology.is_rccl |= has_amd_gpu;
        builder.add_cross_links();
        builder.topology.mesh_cpus();
        Ok(builder.topology)
    }
}

/// The `<cpu>` elements of each host. Hashes are compared as text, since published dumps redact them.
/// Where they are missing or all alike, a GPU address that comes again starts the next host.
pub(super) fn hosts_of(system: &Element) -> Vec<Vec<&Element>> {
    let mut hosts: Vec<Vec<&Element>> = Vec::new();
    let mut numbers = FxHashMap::default();
    let mut seen = FxHashSet::default();
    for cpu in system.named("cpu") {
        let ranked = cpu.descendants().filter(|pci| pci.named("gpu").any(|gpu| gpu.get("rank").is_some()));
        let gpus: Vec<_> = ranked.filter_map(|pci| bus(pci, "busid")).collect();
        let number = numbers.entry(cpu.get("host_hash")).or_insert(hosts.len());
        if gpus.iter().any(|&gpu| seen.contains(&(*number, gpu))) {
            *number = hosts.len();
        }
        if *number == hosts.len() {
            hosts.push(Vec::new());
        }
        seen.extend(gpus.into_iter().map(|gpu| (*number, gpu)));
        hosts[*number].push(cpu);
    }
    hosts
}

struct Builder<'a> {
    topology: Topology,
    /// Whether ports come from `<net>` elements. Otherwise each NIC is taken to have one.
    lists_ports: bool,
    gpu_elements: Vec<(usize, &'a Element)>,
    switch_links: Vec<(usize, &'a Element)>,
}

impl<'a> Builder<'a> {
    fn add_cpu(&mut self, host: usize, element: &'a Element) {
        let cpu = self.topology.add_cpu(host, element.number("numaid"), maker(element), element.line.clone());
        cpu.cores = cores(element);
        let node = cpu.node;
        for child in &element.children {
            match child.name.as_str() {
                "pci" => self.add_pci(node, child),
                "nic" => {
                    let link = PcieLink::rated(LOCAL_BANDWIDTH);
                    let card = Card { bus: None, ids: None, link, line: child.line.clone() };
                    let nic = self.topology.add_nic(node, card, true);
                    self.add_ports(nic, child);
                }
                _ => {}
            }
        }
    }

    fn add_pci(&mut self, parent: NodeIndex, pci: &'a Element) {
        let class = Class::of_device(pci);
        let is_skeleton = self.topology.origin == TopologySource::Skeleton;
        if pci.named("gpu").next().is_some() {
            // NCCL leaves out a GPU that no rank of the communicator uses.
            for gpu in pci.named("gpu").filter(|gpu| is_skeleton || gpu.get("rank").is_some()) {
                self.add_gpu(parent, pci, gpu);
            }
        } else if let Some(ports) = pci.named("nic").next() {
            let nic = self.topology.add_nic(parent, card(pci), false);
            self.add_ports(nic, ports);
        } else if class == Class::Gpu && is_skeleton {
            self.topology.add_gpu(parent, card(pci));
        } else if class == Class::Nic && is_skeleton {
            let nic = self.topology.add_nic(parent, card(pci), false);
            self.add_ports(nic, pci);
        } else if class == Class::Other {
            let index = self.topology.switches.len();
            let node = self.topology.add_switch(parent, card(pci));
            self.switch_links.extend(pci.named("pcilink").map(|link| (index, link)));
            pci.named("pci").for_each(|child| self.add_pci(node, child));
        }
    }

    fn add_gpu(&mut self, parent: NodeIndex, pci: &Element, element: &'a Element) {
        let is_dump = self.topology.origin == TopologySource::Dump;
        self.topology.is_rccl |= element.get("gcn").is_some();
        let links = || element.children.iter().filter(|link| matches!(link.name.as_str(), "nvlink" | "xgmi"));
        let gpu = self.topology.add_gpu(parent, card(pci));
        gpu.rank = element.number("rank").map(Rank);
        gpu.dev = element.number("dev");
        // RCCL stores the number of compute units there.
        gpu.sm = if element.get("gcn").is_none() { element.number("sm") } else { None };
        gpu.gdr = element.number::<i64>("gdr").map(|flag| flag != 0);
        gpu.partition = element.number("mlopart");
        gpu.nvlinks = (is_dump || links().next().is_some()).then(|| links().map(link_count).sum());
        gpu.nvlink_line = links().next().unwrap_or(element).line.clone();
        self.gpu_elements.push((gpu.index, element));
    }

    fn add_ports(&mut self, nic: usize, element: &Element) {
        let Topology { nics, nets, origin, .. } = &self.topology;
        let host = nics[nic].slot.host;
        let is_skeleton = *origin == TopologySource::Skeleton;
        let has_verbs = !nics[nic].is_virtual && !nics[nic].slot.ids.is_some_and(PciIds::is_libfabric);
        let mut next_dev = nets.iter().rev().take_while(|net| net.host == host).take(1024).count() as u32;
        if !self.lists_ports {
            self.topology.add_net(nic, next_dev, None, element.line.clone());
        }
        for port in element.named("net").filter(|port| port.number::<i64>("net") != Some(0)) {
            let Some(dev) = port.number("dev").or(is_skeleton.then_some(next_dev)) else { continue };
            let megabits = port.number::<u32>("speed").filter(|&speed| speed > 0);
            let net = self.topology.add_net(
                nic,
                dev,
                megabits.map(|speed| speed as f32 / 8000.0),
                port.line.clone(),
            );
            net.name = port.get("name").map(str::to_owned);
            net.gdr = port.number::<i64>("gdr").map(|flag| flag != 0).or((!is_skeleton).then_some(false));
            net.guid = port.get("guid").map(str::to_owned);
            // The socket transport gives its interfaces port 0.
            net.is_verbs = has_verbs && port.number::<u32>("port") > Some(0);
            next_dev += 1;
        }
    }

    /// Adds the links that name their far end, now that every device is there.
    fn add_cross_links(&mut self) {
        let topology = &mut self.topology;
        let slots =
            topology.gpus.iter().map(|gpu| &gpu.slot).chain(topology.switches.iter().map(|s| &s.slot));
        // Ranks that share a device have a node each.
        let mut nodes = FxHashMap::<_, Vec<_>>::default();
        slots.for_each(|slot| nodes.entry((slot.host, slot.bus)).or_default().push(slot.node));
        let targets = |host: usize, link: &Element| {
            let found = bus(link, "target").and_then(|bus| nodes.get(&(host, Some(bus))));
            found.map_or(&[][..], Vec::as_slice)
        };
        for &(index, element) in &self.gpu_elements {
            let slot = &topology.gpus[index].slot;
            let node = slot.node;
            let host = slot.host;
            let cpu = topology.cpus[slot.cpu].node;
            for child in &element.children {
                let count = link_count(child);
                let bandwidth = element.get("gcn").map(|gcn| count as f32 * xgmi_bandwidth(gcn));
                let link = Link::Nvlink { count, bandwidth };
                match (child.name.as_str(), Class::of(child.get("tclass"))) {
                    ("c2c", _) => {
                        let each = child.number::<u32>("bw").unwrap_or(0);
                        topology.join(
                            node,
                            cpu,
                            Link::C2c((f64::from(each) * f64::from(count) / 1000.0) as f32),
                        );
                    }
                    ("nvlink" | "xgmi", Class::Gpu) => {
                        // The far GPU lists the way back itself.
                        let ends = targets(host, child);
                        if ends.contains(&node) {
                            continue;
                        }
                        for &far in ends {
                            topology.graph.add_edge(node, far, link);
                        }
                    }
                    ("nvlink" | "xgmi", Class::Cpu) => topology.join(node, cpu, link),
                    ("nvlink" | "xgmi", _) => {
                        let nvswitch = topology.get_or_add_nvswitch();
                        topology.join(node, nvswitch, link);
                    }
                    _ => {}
                }
            }
        }
        for &(index, link) in &self.switch_links {
            let slot = &topology.switches[index].slot;
            if let Some(&far) = targets(slot.host, link).first() {
                topology.graph.add_edge(slot.node, far, Link::Bridge);
            }
        }
    }
}

fn link_count(link: &Element) -> u32 {
    link.number::<u8>("count").map_or(0, u32::from)
}

fn xgmi_bandwidth(gcn: &str) -> f32 {
    match gcn.trim_start_matches("gfx") {
        "90a" | "910" => 36.0,
        family if family.starts_with("94") || family.starts_with("95") => 48.0,
        _ => 24.0,
    }
}

pub(super) fn bus(element: &Element, key: &str) -> Option<BusId> {
    element.get(key)?.parse().ok()
}

fn cores(cpu: &Element) -> CpuSet {
    let mask = cpu.get("affinity").and_then(|mask| CpuSet::from_mask(mask).ok()).unwrap_or_default();
    let offset = u32::from(cpu.number::<u16>("affinity_offset").unwrap_or(0));
    mask.iter().map(|core| core + offset).collect()
}

pub(super) fn link(pci: &Element) -> PcieLink {
    PcieLink::new(pci.get("link_speed").unwrap_or_default(), pci.number("link_width"))
}

pub(super) fn card(pci: &Element) -> Card {
    let id = |packed: u64, key| packed << 16 | u64::from(pci.number::<u16>(key).unwrap_or(0));
    let packed = ["vendor", "device", "subsystem_vendor", "subsystem_device"].into_iter().fold(0, id);
    let ids = Some(PciIds(packed)).filter(|ids| !matches!(ids.vendor(), 0 | 0xffff));
    Card { bus: bus(pci, "busid"), ids, link: link(pci), line: pci.line.clone() }
}

fn maker(cpu: &Element) -> CpuMaker {
    let family = cpu.number::<u32>("familyid");
    let model = cpu.number::<u32>("modelid").unwrap_or(0);
    match (cpu.get("arch"), cpu.get("vendor").map(str::trim)) {
        (Some("arm64"), _) => CpuMaker::Arm,
        (Some("ppc64"), _) => CpuMaker::Power,
        (_, Some("GenuineIntel")) => {
            let reached = [0x55, 0x8f, 0xcf].into_iter().filter(|&first| family == Some(6) && model >= first);
            CpuMaker::Intel(1 + reached.count() as u8)
        }
        (_, Some("AuthenticAMD")) => CpuMaker::Amd,
        (_, Some("CentaurHauls" | "Shanghai")) => {
            CpuMaker::Zhaoxin { yongfeng: family == Some(7) && model == 0x5b }
        }
        _ => CpuMaker::Unknown,
    }
}
