//! The narrowest cuts of a topology, as maximum flows through its graph.
//!
//! Capacities are the links' real rates, not NCCL's ratings, and NCCL's search is not rebuilt: that follows a
//! fault, and would expect little of a machine that has one.

use petgraph::algo::dinics;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;

use super::hardware::GpuModel;
use super::stated::{Nics, Pcie};
use crate::topo::{Gpu, Link, Net, Part, Topology, TopologySource};

/// Flows are counted in MB/s, so that they are exact.
const STEPS: f64 = 1000.0;
/// GB/s of a link whose rate is unknown, and which so cuts nothing.
const OPEN: f64 = 1e6;
/// NCCL rates a link at this share of its rate.
const NVLINK_RATING: f64 = 0.8;
const PCIE_RATING: f64 = 12.0 / 15.754;
/// What a print shows for a PCIe link that NCCL could not read.
const DEFAULT_PCIE_RATING: f32 = 12.0;
/// Interfaces that NCCL's sockets use.
const NOT_RDMA: [&str; 6] = ["eth", "en", "ib", "bond", "lo", "hsn"];

/// Some GPUs of one host of a topology.
#[derive(Debug, Clone)]
pub struct Selection<'a> {
    pub topology: &'a Topology,
    pub gpus: Vec<&'a Gpu>,
    host: usize,
}

/// GB/s over NVLink or xGMI.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FastCut {
    /// The least that leaves any part of the GPUs.
    pub narrowest: f64,
    /// The least from one GPU to the next, which is 0 where they have no link.
    pub pair: f64,
    pub is_switched: bool,
}

impl<'a> Selection<'a> {
    pub fn all(topology: &'a Topology, host: usize) -> Option<Self> {
        let gpus: Vec<_> = topology.gpus_on(host).collect();
        (!gpus.is_empty()).then_some(Self { topology, gpus, host })
    }

    /// The GPUs on these PCI buses or, where either side names none, the first `count`.
    pub fn of(topology: &'a Topology, count: u32, buses: &[u8]) -> Option<Self> {
        if topology.damage.is_some() {
            return None;
        }
        let mut selection = Self::all(topology, 0)?;
        let bus = |gpu: &Gpu| gpu.slot.bus.map(|address| (address.packed() >> 12) as u8);
        selection.gpus.retain(|gpu| buses.is_empty() || bus(gpu).is_none_or(|bus| buses.contains(&bus)));
        selection.gpus.truncate(count as usize);
        (selection.gpus.len() == count as usize).then_some(selection)
    }

    /// How many GPUs the host has. A dump or a print lists only those of its communicator.
    pub fn host_gpus(&self) -> Option<u32> {
        let count = self.topology.gpus_on(self.host).count();
        let lists_all = matches!(self.topology.origin, TopologySource::Matrix | TopologySource::Skeleton);
        (lists_all || count > self.gpus.len()).then_some(count as u32)
    }

    /// Nothing unless such links join all the GPUs.
    pub fn fast_cut(&self, model: &GpuModel) -> Option<FastCut> {
        let [first, others @ ..] = &self.gpus[..] else { return None };
        let is_ours = |part| match part {
            Part::Gpu(index) => self.gpus.iter().any(|gpu| gpu.index == index),
            other => other == Part::NvSwitch,
        };
        let network = self.network(|link, ends| match link {
            Link::Nvlink { count, bandwidth } if ends.into_iter().all(is_ours) => Some(match bandwidth {
                Some(rating) => f64::from(rating) / NVLINK_RATING,
                None => f64::from(count) * one_link(model, first),
            }),
            _ => None,
        });
        let flows = others.iter().map(|gpu| flow(&network, first.slot.node, gpu.slot.node));
        let narrowest = flows.reduce(f64::min).filter(|&cut| cut > 0.0)?;
        let is_switched = self.topology.nvswitch.is_some();
        let direct = |(from, to): (&&Gpu, &&Gpu)| {
            network
                .edges_connecting(from.slot.node, to.slot.node)
                .map(|edge| *edge.weight() as f64 / STEPS)
                .sum()
        };
        let pairs = self.gpus.iter().zip(self.gpus.iter().cycle().skip(1));
        let pair = if is_switched { narrowest } else { pairs.map(direct).reduce(f64::min)? };
        Some(FastCut { narrowest, pair, is_switched })
    }

    /// GB/s of each GPU's own PCIe link.
    pub fn pcie_rates(&self, model: &GpuModel) -> Option<Vec<f64>> {
        self.gpus.iter().map(|gpu| pcie_rate(Link::Pci(gpu.slot.link), model)).collect()
    }

    /// The host's RDMA NICs, if their speed is stated.
    pub fn nics(&self) -> Option<Nics> {
        Nics::among(self.rdma_ports().filter_map(|net| Some((f64::from(net.bandwidth?) * 8.0).round())))
    }

    /// The most that can pass from these GPUs over PCIe to the network.
    pub fn network_cut(&self, model: &GpuModel) -> f64 {
        let mut network = self.network(|link, _| match link {
            Link::Pci(_) => Some(pcie_rate(link, model).unwrap_or(OPEN)),
            Link::C2c(rate) | Link::Net(rate) => Some(rate.into()),
            Link::Bridge | Link::Sys(_) => Some(OPEN),
            Link::Nvlink { .. } => None,
        });
        let source = network.add_node(());
        let sink = network.add_node(());
        for gpu in &self.gpus {
            network.add_edge(source, gpu.slot.node, steps(OPEN));
        }
        // The functions of one card share its link.
        let mut cards = FxHashMap::default();
        for net in self.rdma_ports() {
            let slot = &self.topology.nics[net.nic].slot;
            let card =
                *cards.entry(slot.bus.map(|bus| bus.packed() >> 4).ok_or(net.nic)).or_insert_with(|| {
                    let card = network.add_node(());
                    network.add_edge(
                        card,
                        sink,
                        steps(pcie_rate(Link::Pci(slot.link), model).unwrap_or(OPEN)),
                    );
                    card
                });
            network.add_edge(net.node, card, steps(OPEN));
        }
        flow(&network, source, sink)
    }

    fn rdma_ports(&self) -> impl Iterator<Item = &'a Net> {
        let topology = self.topology;
        topology.nets_on(self.host).filter(move |net| {
            let is_socket = |name: &String| NOT_RDMA.iter().any(|start| name.starts_with(start));
            net.gdr == Some(true)
                || !(topology.nics[net.nic].is_virtual || net.name.as_ref().is_some_and(is_socket))
        })
    }

    /// The graph with the same nodes, and with the links that `capacity` gives GB/s for.
    fn network(&self, capacity: impl Fn(Link, [Part; 2]) -> Option<f64>) -> DiGraph<(), u64> {
        let graph = &self.topology.graph;
        let mut network = graph.filter_map(|_, _| Some(()), |_, _| None);
        for edge in graph.edge_references() {
            if let Some(rate) = capacity(*edge.weight(), [graph[edge.source()], graph[edge.target()]]) {
                network.add_edge(edge.source(), edge.target(), steps(rate));
            }
        }
        network
    }
}

fn steps(rate: f64) -> u64 {
    (rate.min(OPEN) * STEPS).round() as u64
}

fn flow(network: &DiGraph<(), u64>, from: NodeIndex, to: NodeIndex) -> f64 {
    dinics(network, from, to).0 as f64 / STEPS
}

/// GB/s of one NVLink. A card's is told by its compute capability.
fn one_link(model: &GpuModel, gpu: &Gpu) -> f64 {
    match gpu.sm {
        _ if model.links > 0 => model.link / f64::from(model.links),
        Some(100..) => 50.0,
        Some(86) => 14.0,
        Some(..70) => 20.0,
        _ => 25.0,
    }
}

fn pcie_rate(link: Link, model: &GpuModel) -> Option<f64> {
    let Link::Pci(link) = link else { return None };
    match link.stated {
        Some(DEFAULT_PCIE_RATING) if model.pcie > 3 => None,
        Some(rating) => Some(f64::from(rating) / PCIE_RATING).filter(|rate| (0.1..1000.0).contains(rate)),
        None => Pcie::new(link.generation?, link.width?).map(Pcie::rate),
    }
}
