//! Graph XML (`NCCL_GRAPH_DUMP_FILE`): the channels that NCCL's search found on one host or domain.

use super::error::{Damage, ReadError};
use super::xml::{self, Element};
use crate::types::{Rank, Text};

#[derive(Debug, Clone)]
pub struct GraphFile {
    pub graphs: Vec<SearchedGraph>,
    /// Set if the file was cut short or broken.
    pub damage: Option<Damage>,
}

/// The shape that a graph was searched for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Tree,
    Ring,
    Nvls,
    CollNetDirect,
    Unknown,
}

#[derive(Debug, Clone)]
pub struct SearchedGraph {
    pub pattern: Pattern,
    pub channels: Vec<Channel>,
}

/// GPUs in the order in which data passes them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Channel {
    /// The NIC by which data arrives, if the communicator leaves the host.
    pub net_in: Option<u32>,
    pub gpus: Vec<ChannelGpu>,
    /// The NIC by which data leaves.
    pub net_out: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelGpu {
    /// The host's position in its NVLink domain.
    pub host: usize,
    /// The NVML index.
    pub dev: u32,
    /// Written from 2.30.3 on.
    pub rank: Option<Rank>,
}

impl GraphFile {
    /// Reads a file as far as it goes.
    pub fn from_xml(text: &Text) -> Result<Self, ReadError> {
        let document = xml::read(text, "graphs")?;
        Ok(Self { graphs: document.root.named("graph").map(graph).collect(), damage: document.damage })
    }

    /// The channels of the ring graph.
    pub fn rings(&self) -> &[Channel] {
        self.graphs.iter().find(|graph| graph.pattern == Pattern::Ring).map_or(&[], |graph| &graph.channels)
    }
}

fn graph(element: &Element) -> SearchedGraph {
    let pattern = match element.number::<u8>("pattern") {
        Some(1..=3) => Pattern::Tree,
        Some(4) => Pattern::Ring,
        Some(5) => Pattern::Nvls,
        Some(6) => Pattern::CollNetDirect,
        _ => Pattern::Unknown,
    };
    SearchedGraph { pattern, channels: element.named("channel").map(channel).collect() }
}

fn channel(element: &Element) -> Channel {
    let gpu = |gpu: &Element| {
        let (host, dev) = device(gpu)?;
        Some(ChannelGpu { host, dev, rank: gpu.number("rank").map(Rank) })
    };
    let mut nets = element.named("net").filter_map(device).map(|(_, dev)| dev);
    Channel {
        net_in: nets.next(),
        gpus: element.named("gpu").filter_map(gpu).collect(),
        net_out: nets.last(),
    }
}

/// Splits `dev` into the host's number, which is its top byte, and the device's.
fn device(element: &Element) -> Option<(usize, u32)> {
    let id: u64 = element.number("dev")?;
    Some(((id >> 56) as usize, id as u32))
}
