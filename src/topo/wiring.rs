//! A topology as one NCCL release rates it, and that release's search for paths.

use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{CpuMaker, Link, Part, Topology, TopologySource};
use super::path::{LOCAL_BANDWIDTH, Path, PathType};
use super::pci::PciIds;
use super::settings::Settings;
use crate::types::Version;

#[derive(Debug, Clone, Copy)]
struct Hop {
    to: NodeIndex,
    kind: PathType,
    bandwidth: f32,
}

pub(super) struct Wiring<'a> {
    topology: &'a Topology,
    version: Version,
    relays: bool,
    /// Each node's links in the order in which NCCL tries them, which settles ties.
    hops: Vec<Vec<Hop>>,
}

impl<'a> Wiring<'a> {
    pub fn new(topology: &'a Topology, settings: &Settings) -> Self {
        let graph = &topology.graph;
        let version = settings.version;
        let merged = merged_nodes(topology, version);
        let partitions = partition_counts(topology, settings);
        let mut hops = vec![Vec::<Hop>::new(); graph.node_count()];
        let mut positions = FxHashMap::default();
        for edge in graph.edge_references() {
            let from = merged[edge.source().index()];
            let to = merged[edge.target().index()];
            let is_spare_uplink =
                |node: NodeIndex| merged[node.index()] != node && matches!(graph[node], Part::Nic(_));
            let is_spare = matches!(edge.weight(), Link::Pci(_))
                && [edge.source(), edge.target()].into_iter().any(is_spare_uplink);
            if from == to || is_spare {
                continue;
            }
            let rating = rate(topology, version, *edge.weight(), [graph[from], graph[to]]);
            let Some((kind, bandwidth)) = rating else { continue };
            let bandwidth = match edge.weight() {
                Link::Nvlink { .. } => bandwidth / partitions[from.index()] / partitions[to.index()],
                _ => bandwidth,
            };
            let links = &mut hops[from.index()];
            let position = *positions.entry((from, to, kind)).or_insert(links.len());
            match links.get_mut(position) {
                Some(parallel) => parallel.bandwidth += bandwidth,
                None => links.push(Hop { to, kind, bandwidth }),
            }
        }
        for (node, links) in graph.node_indices().zip(&mut hops) {
            let parent = topology.slot(graph[node]).map(|slot| merged[slot.parent.index()]);
            let is_uplink = |hop: &Hop| Some(hop.to) == parent && hop.kind >= PathType::Pix;
            links.sort_by(|a, b| is_uplink(a).cmp(&is_uplink(b)).then(b.bandwidth.total_cmp(&a.bandwidth)));
        }
        Self { topology, version, relays: !settings.nvb_disabled, hops }
    }

    /// The path from every node to `base`, by node index.
    pub fn paths_to(&self, base: NodeIndex) -> Vec<Path> {
        let mut paths = vec![Path::NONE; self.hops.len()];
        paths[base.index()] = Path::LOCAL;
        let mut queued_in = vec![0; self.hops.len()];
        let mut frontier = vec![base];
        let mut round = 0;
        while !frontier.is_empty() {
            round += 1;
            for node in std::mem::take(&mut frontier) {
                for hop in &self.hops[node.index()] {
                    let Some(longer) = self.extend(paths[node.index()], node, hop) else { continue };
                    if self.is_better(longer, paths[hop.to.index()]) {
                        paths[hop.to.index()] = longer;
                        if std::mem::replace(&mut queued_in[hop.to.index()], round) != round {
                            frontier.push(hop.to);
                        }
                    }
                }
            }
        }
        paths
    }

    /// `path`, which reaches `node`, made one hop longer. A GPU passes on only one NVLink hop.
    fn extend(&self, path: Path, node: NodeIndex, hop: &Hop) -> Option<Path> {
        let is_gpu = |node| matches!(self.topology.graph[node], Part::Gpu(_));
        let mut kind = hop.kind;
        if path.hops > 0 && is_gpu(node) {
            if !self.relays || kind != PathType::Nvl || !is_gpu(hop.to) || path.hops > 1 {
                return None;
            }
            if path.kind == PathType::Nvl {
                kind = PathType::Nvb;
            }
        }
        Some(path.then(Path { kind, bandwidth: hop.bandwidth, hops: 1 }, false))
    }

    fn is_better(&self, new: Path, old: Path) -> bool {
        let is_wider = new.bandwidth > old.bandwidth;
        if self.version.since(30, 7) {
            let as_wide_and_shorter = new.bandwidth == old.bandwidth && new.hops < old.hops;
            new.kind < old.kind || new.kind == old.kind && (is_wider || as_wide_and_shorter)
        } else if self.version.since(8, 3) {
            is_wider && (old.bandwidth == 0.0 || new.hops <= old.hops)
        } else {
            is_wider
        }
    }
}

/// For each node, among how many MLOPart partitions its device's NVLinks are split.
fn partition_counts(topology: &Topology, settings: &Settings) -> Vec<f32> {
    let mut counts = vec![1.0; topology.graph.node_count()];
    for gpu in topology.gpus.iter().filter(|gpu| gpu.partition.is_some() && settings.splits_mlopart) {
        let siblings = topology.gpus.iter().filter(|other| other.is_same_device(gpu));
        let partitions: FxHashSet<_> = siblings.map(|sibling| sibling.partition).collect();
        counts[gpu.slot.node.index()] = partitions.len().max(1) as f32;
    }
    counts
}

/// The node that stands for each node once NCCL has merged NIC functions and Broadcom switches.
fn merged_nodes(topology: &Topology, version: Version) -> Vec<NodeIndex> {
    let mut merged: Vec<_> = topology.graph.node_indices().collect();
    if topology.origin == TopologySource::Print {
        return merged;
    }
    let mut cards = FxHashMap::default();
    for nic in topology.nics.iter().filter(|nic| nic.is_virtual || nic.slot.bus.is_some()) {
        let function_bits = if version.since(24, 3) { 0 } else { 0xf };
        let card = (nic.slot.host, nic.slot.bus.map(|bus| bus.packed() & !function_bits));
        merged[nic.slot.node.index()] = *cards.entry(card).or_insert(nic.slot.node);
    }
    // Parents come first, and a switch that was merged away takes in no others.
    for slot in topology.switches.iter().map(|switch| &switch.slot) {
        if let Part::Switch(parent) = topology.graph[slot.parent]
            && merged[slot.parent.index()] == slot.parent
            && let Some((above, below)) = topology.switches[parent].slot.ids.zip(slot.ids)
            && is_one_chip(above, below, version)
        {
            merged[slot.node.index()] = slot.parent;
        }
    }
    merged
}

/// Broadcom's PEX switches present one chip as two levels.
fn is_one_chip(above: PciIds, below: PciIds, version: Version) -> bool {
    const GEN4: u64 = 0x1000_c010_1000_a000;
    const GEN5: (u64, u64) = (0x1000_c030_1000_0000, 0x1000_c030_1000_1000);
    let families = (above.0 & !0xfff, below.0 & !0xfff);
    if version.since(20, 3) {
        families == (GEN4, GEN4) || families == GEN5
    } else {
        version.since(9, 6) && families.0 == GEN4 && above == below
    }
}

/// A link's type and GB/s, or nothing if the release does not know such links.
fn rate(topology: &Topology, version: Version, link: Link, ends: [Part; 2]) -> Option<(PathType, f32)> {
    let is_stated = topology.origin == TopologySource::Print;
    Some(match link {
        Link::Pci(pcie) => {
            let kind = match ends {
                [Part::Cpu(_), _] | [_, Part::Cpu(_)] => PathType::Phb,
                [Part::Switch(_), Part::Switch(_)] => PathType::Pxb,
                _ => PathType::Pix,
            };
            (kind, pcie.rating(version.since(11, 4)))
        }
        Link::Bridge if is_stated || version.since(22, 3) => (PathType::Pxb, LOCAL_BANDWIDTH),
        Link::C2c(bandwidth) if is_stated || version.since(26, 2) => (PathType::C2c, bandwidth),
        Link::C2c(bandwidth) if version.since(19, 1) => (PathType::Nvl, bandwidth),
        Link::Bridge | Link::C2c(_) => return None,
        Link::Nvlink { count, bandwidth } => {
            let sm = ends.into_iter().find_map(|end| match end {
                Part::Gpu(gpu) => topology.gpus[gpu].sm,
                _ => None,
            });
            (PathType::Nvl, bandwidth.unwrap_or(count as f32 * nvlink_rating(sm.unwrap_or(80), version)))
        }
        Link::Sys(bandwidth) => {
            let Part::Cpu(cpu) = ends[0] else { return None };
            (PathType::Sys, bandwidth.unwrap_or(socket_rating(topology.cpus[cpu].maker, version)))
        }
        Link::Net(bandwidth) => (PathType::Loc, bandwidth),
    })
}

fn nvlink_rating(sm: u32, version: Version) -> f32 {
    match sm {
        100.. if version.since(27, 5) => 40.1,
        100.. if version.since(25, 1) => 40.0,
        90.. if version.since(20, 3) => 20.6,
        86 if version.since(8, 3) => 12.0,
        60..70 => 18.0,
        _ if version.since(18, 1) => 20.0,
        _ if version.since(10, 3) => 22.0,
        _ => 21.0,
    }
}

fn socket_rating(maker: CpuMaker, version: Version) -> f32 {
    let rates_amd = version.since(19, 1) || version.since(16, 2) && !version.since(16, 5);
    match maker {
        CpuMaker::Intel(4..) if version.since(26, 2) => 40.0,
        CpuMaker::Intel(3) if version.since(26, 2) => 22.0,
        CpuMaker::Intel(2..) if version.since(18, 1) => 10.0,
        CpuMaker::Intel(2..) | CpuMaker::Zhaoxin { yongfeng: true } => 9.0,
        CpuMaker::Intel(_) | CpuMaker::Zhaoxin { .. } | CpuMaker::Arm => 6.0,
        CpuMaker::Power => 32.0,
        CpuMaker::Amd if rates_amd => 16.0,
        CpuMaker::Amd | CpuMaker::Unknown => LOCAL_BANDWIDTH,
    }
}
