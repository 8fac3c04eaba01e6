//! The hardware of one host, or of the hosts of one NVLink domain, whatever it was read from.

mod fill;

use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::error::Damage;
use super::pci::{PciIds, PcieLink};
use crate::types::{BusId, CpuSet, Evidence, Rank, Text};

/// NCCL itself stops at 640 nodes of one type.
const MOST_GPUS: usize = 1024;
const MOST_PARTS: usize = 16_384;
/// For each of GPUs, network ports and NUMA nodes.
const MOST_ON_A_HOST: usize = 128;

/// What a topology was read from, which bounds what it can tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopologySource {
    /// XML with `<gpu rank>` elements, as NCCL dumps it.
    Dump,
    /// XML with the PCI tree only. GPUs and NICs are told by their class, and NVLinks are unknown.
    Skeleton,
    /// The `=== System` print of a GRAPH log: no cpumaps, NIC names or GDR flags.
    Print,
    /// `nvidia-smi topo -m`: no bus ids or bandwidths, and switches are inferred.
    Matrix,
}

/// A node of the graph: an index into the topology's list of that kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Cpu(usize),
    Switch(usize),
    Gpu(usize),
    Nic(usize),
    Net(usize),
    /// All NVSwitches, which NCCL takes as one.
    NvSwitch,
}

/// An edge of the graph. There is one for each direction. Bandwidths are in GB/s, and `None`
/// where they depend on NCCL's release.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    Pci(PcieLink),
    /// A direct link between two PCI switches.
    Bridge,
    /// NVLink, or AMD's XGMI. `count` is 0 where the source gives only the bandwidth.
    Nvlink {
        count: u32,
        bandwidth: Option<f32>,
    },
    C2c(f32),
    /// Between NUMA nodes.
    Sys(Option<f32>),
    /// From a card to one of its ports.
    Net(f32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CpuMaker {
    /// With the generation as NCCL counts: 1 up to Broadwell, 2 Skylake, 3 Sapphire Rapids, 4 later.
    Intel(u8),
    Amd,
    Zhaoxin {
        yongfeng: bool,
    },
    Arm,
    Power,
    Unknown,
}

/// A NUMA node, which NCCL calls a CPU.
#[derive(Debug, Clone)]
pub struct Cpu {
    pub node: NodeIndex,
    pub host: usize,
    /// `None` where the kernel says -1.
    pub numa: Option<u32>,
    /// The cpumap. Empty where it is unknown.
    pub cores: CpuSet,
    pub maker: CpuMaker,
    pub line: Evidence,
}

/// Where a device sits in the PCI tree.
#[derive(Debug, Clone)]
pub struct Slot {
    pub node: NodeIndex,
    /// The switch or NUMA node above it.
    pub parent: NodeIndex,
    pub host: usize,
    /// The NUMA node above it, as an index into [`Topology::cpus`].
    pub cpu: usize,
    pub bus: Option<BusId>,
    pub ids: Option<PciIds>,
    pub link: PcieLink,
    pub line: Evidence,
}

/// A PCI switch, or a device of no known class.
#[derive(Debug, Clone)]
pub struct Switch {
    pub slot: Slot,
}

#[derive(Debug, Clone)]
pub struct Gpu {
    /// Its position in [`Topology::gpus`].
    pub index: usize,
    pub slot: Slot,
    /// In the communicator that was dumped or printed. Prints from 2.30.3 on have none.
    pub rank: Option<Rank>,
    /// The NVML index.
    pub dev: Option<u32>,
    /// Compute capability, such as 90.
    pub sm: Option<u32>,
    pub gdr: Option<bool>,
    /// Which MLOPart partition of the device it is.
    pub partition: Option<u32>,
    /// All its NVLinks, those to GPUs outside the topology too. `None` where the source has no counts.
    pub nvlinks: Option<u32>,
    /// The line that lists its first NVLink, or else the GPU itself.
    pub nvlink_line: Evidence,
}

/// A network card, or one PCI function of it.
#[derive(Debug, Clone)]
pub struct Nic {
    pub slot: Slot,
    /// An interface with no PCI device. NCCL hangs it off a CPU, so its distance means nothing.
    pub is_virtual: bool,
}

/// A network port as NCCL uses it.
#[derive(Debug, Clone)]
pub struct Net {
    /// Its position in [`Topology::nets`].
    pub index: usize,
    pub node: NodeIndex,
    pub host: usize,
    /// Its card, as an index into [`Topology::nics`].
    pub nic: usize,
    /// The number in `via NET/IB/3`.
    pub dev: u32,
    pub name: Option<String>,
    /// GB/s, where the source gives a speed.
    pub bandwidth: Option<f32>,
    pub gdr: Option<bool>,
    /// The same for the ports of one adapter.
    pub guid: Option<String>,
    /// Whether NCCL's own InfiniBand and RoCE transport drives it.
    pub is_verbs: bool,
    pub line: Evidence,
}

#[derive(Debug, Clone)]
pub struct Topology {
    pub origin: TopologySource,
    /// Whether its GPUs are AMD's, and so driven by RCCL, whose choices differ from NCCL's.
    pub is_rccl: bool,
    /// Each host's `host_hash` as written, where there is one. A `host` field indexes this list.
    pub hosts: Vec<Option<String>>,
    pub cpus: Vec<Cpu>,
    pub switches: Vec<Switch>,
    pub gpus: Vec<Gpu>,
    pub nics: Vec<Nic>,
    pub nets: Vec<Net>,
    pub graph: DiGraph<Part, Link>,
    pub nvswitch: Option<NodeIndex>,
    /// Set if the source was cut short or broken: then absence from the lists proves nothing.
    pub damage: Option<Damage>,
    /// Whether a matrix has lost its last rows, which is no damage to any file that NCCL reads.
    pub lacks_rows: bool,
    /// The XML that it was read from.
    pub xml: Option<Arc<Text>>,
    /// The source's first line.
    pub line: Evidence,
}

impl Gpu {
    /// Its rank, or where the source has none its position.
    pub fn rank_or_position(&self) -> Rank {
        self.rank.unwrap_or(Rank(self.index as u32))
    }

    /// Whether two ranks share one device, whole or in partitions.
    pub fn is_same_device(&self, other: &Self) -> bool {
        self.slot.bus.is_some() && (self.slot.host, self.slot.bus) == (other.slot.host, other.slot.bus)
    }

    /// `H100 SXM`, or as much as is known.
    pub fn model(&self) -> Option<String> {
        let product = self.slot.ids.and_then(PciIds::product).map(str::to_owned);
        product.or(self.slot.ids.map(|ids| ids.to_string())).or(self.sm.map(|sm| format!("sm_{sm}")))
    }
}

impl Net {
    /// `mlx5_0`, or `NIC0` where the source has no names.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("NIC{}", self.dev))
    }
}

impl Topology {
    /// What links the GPUs, in their maker's word.
    pub fn fabric(&self) -> &'static str {
        if self.is_rccl { "XGMI" } else { "NVLink" }
    }

    pub fn library(&self) -> &'static str {
        if self.is_rccl { "RCCL" } else { "NCCL" }
    }

    /// A host's GPUs in the order of their numbers, each once however many ranks share it.
    pub fn devices_on(&self, host: usize) -> Vec<&Gpu> {
        let mut gpus: Vec<_> = self.gpus_on(host).collect();
        gpus.sort_by_cached_key(|gpu| (self.device_number(gpu), gpu.slot.bus));
        gpus.dedup_by(|a, b| a.is_same_device(b));
        gpus
    }

    /// A host's ports in the order of their numbers. A dump can list a virtual one once for each NUMA node.
    pub fn ports_on(&self, host: usize) -> Vec<&Net> {
        let mut ports: Vec<_> = self.nets_on(host).collect();
        ports.sort_by_key(|net| net.dev);
        ports.dedup_by_key(|net| net.dev);
        ports
    }

    /// The PCI slot of a port's card.
    pub fn slot_of(&self, net: &Net) -> &Slot {
        &self.nics[net.nic].slot
    }

    /// The GB/s of a GPU's C2C link, or 0.
    pub fn c2c_bandwidth(&self, gpu: &Gpu) -> f32 {
        let rate = |(link, _)| if let Link::C2c(bandwidth) = link { Some(bandwidth) } else { None };
        self.fast_links(gpu).into_iter().filter_map(rate).fold(0.0, |sum, bandwidth| sum + bandwidth)
    }

    pub fn gpu_of_rank(&self, rank: Rank) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.rank_or_position() == rank)
    }

    pub fn gpu_at(&self, host: usize, bus: BusId) -> Option<&Gpu> {
        self.gpus_on(host).find(|gpu| gpu.slot.bus == Some(bus))
    }

    pub fn gpus_on(&self, host: usize) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(move |gpu| gpu.slot.host == host)
    }

    pub fn nets_on(&self, host: usize) -> impl Iterator<Item = &Net> {
        self.nets.iter().filter(move |net| net.host == host)
    }

    /// The NUMA node that a GPU hangs under, with its cpumap.
    pub fn cpu_of(&self, gpu: &Gpu) -> &Cpu {
        &self.cpus[gpu.slot.cpu]
    }

    /// A GPU's NVML index. Where the source has none, its place in bus order, which is the same
    /// if the source lists all of the host's GPUs.
    pub fn device_number(&self, gpu: &Gpu) -> u32 {
        let order = |gpu: &Gpu| (gpu.slot.bus, gpu.index);
        let earlier = || self.gpus_on(gpu.slot.host).filter(|other| order(other) < order(gpu)).count();
        gpu.dev.unwrap_or_else(|| earlier() as u32)
    }

    pub fn slot(&self, part: Part) -> Option<&Slot> {
        match part {
            Part::Switch(index) => Some(&self.switches[index].slot),
            Part::Gpu(index) => Some(&self.gpus[index].slot),
            Part::Nic(index) => Some(&self.nics[index].slot),
            Part::Cpu(_) | Part::Net(_) | Part::NvSwitch => None,
        }
    }

    /// A slot and the switches above it, from the bottom up.
    pub(super) fn way_up<'a>(&'a self, slot: &'a Slot) -> impl Iterator<Item = &'a Slot> {
        std::iter::successors(Some(slot), |slot| self.slot(self.graph[slot.parent]))
    }

    /// The highest switch above a device, or the device itself if it hangs right under a NUMA node.
    pub fn top<'a>(&'a self, slot: &'a Slot) -> &'a Slot {
        self.way_up(slot).last().unwrap_or(slot)
    }

    /// The switches, GPUs and NICs right below a NUMA node or a switch, in the source's order.
    pub fn children(&self, node: NodeIndex) -> Vec<Part> {
        let is_child =
            |&below: &NodeIndex| self.slot(self.graph[below]).is_some_and(|slot| slot.parent == node);
        let mut children: Vec<_> = self.graph.neighbors(node).filter(is_child).collect();
        children.sort_unstable();
        children.dedup();
        children.into_iter().map(|child| self.graph[child]).collect()
    }

    /// A GPU's NVLink and C2C links with their far ends, in the source's order.
    pub fn fast_links(&self, gpu: &Gpu) -> Vec<(Link, Part)> {
        let edges = self.graph.edges(gpu.slot.node).map(|edge| (*edge.weight(), self.graph[edge.target()]));
        let mut links: Vec<_> =
            edges.filter(|(link, _)| matches!(link, Link::Nvlink { .. } | Link::C2c(_))).collect();
        links.reverse();
        links
    }
}

/// What an importer knows about a device before it has a place in the graph.
pub(super) struct Card {
    pub bus: Option<BusId>,
    pub ids: Option<PciIds>,
    pub link: PcieLink,
    pub line: Evidence,
}
