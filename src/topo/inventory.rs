//! What a host has, property by property, in a form in which two hosts compare.

use std::collections::BTreeMap;

use super::health::is_not_idle;
use super::model::{Gpu, Link, Net, Slot, Topology, TopologySource};
use super::predict::Prediction;
use crate::types::Evidence;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Property {
    GpuModel,
    GpuAddress,
    Nvlinks,
    C2c,
    /// Generation and width as the source gives them.
    GpuLink,
    GpuWidth,
    /// Of the GPUs that are not idle.
    GpuGeneration,
    GpuGdr,
    GpuNuma,
    PortSpeed,
    PortGdr,
    NicLink,
    NearestNic,
    Cores,
}

/// One device's value of a property.
#[derive(Debug, Clone, PartialEq)]
pub struct Item<'a> {
    pub value: String,
    /// Higher is better.
    pub merit: f32,
    pub line: &'a Evidence,
}

impl<'a> Item<'a> {
    pub fn new(value: impl ToString, merit: f32, line: &'a Evidence) -> Self {
        Self { value: value.to_string(), merit, line }
    }

    /// Devices are tallied, not named: `7 x Gen5 x16 + 1 x Gen5 x8`.
    pub fn tally(items: &[Self]) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        items.iter().for_each(|item| *counts.entry(&item.value).or_default() += 1);
        counts.iter().map(|(value, count)| format!("{count} x {value}")).collect::<Vec<_>>().join(" + ")
    }

    pub fn worst(items: &[Self]) -> Option<&Self> {
        items.iter().min_by(|a, b| a.merit.total_cmp(&b.merit))
    }
}

/// One host of a topology.
pub struct Inventory<'p, 'a> {
    pub prediction: &'p Prediction<'a>,
    pub host: usize,
}

impl<'a> Inventory<'_, 'a> {
    /// Nothing where the source does not tell.
    pub fn items(&self, property: Property) -> Vec<Item<'a>> {
        let topology = self.prediction.topology;
        // A print has no GDR flags, which are only inferred from its paths, and names models only in some releases.
        let is_print = topology.origin == TopologySource::Print;
        let gpus = |item: &dyn Fn(&'a Gpu) -> Option<Item<'a>>| {
            topology.devices_on(self.host).into_iter().filter_map(item).collect::<Vec<_>>()
        };
        let ports = |item: &dyn Fn(&'a Net) -> Option<Item<'a>>| {
            topology.ports_on(self.host).into_iter().filter_map(item).collect()
        };
        // Beside C2C, PCIe carries no data.
        let by_pcie = |gpu: &'a Gpu| (!topology.has_c2c(gpu)).then_some(&gpu.slot);
        match property {
            Property::GpuModel => gpus(&|gpu| {
                let model = if is_print { None } else { gpu.model() };
                Some(Item::new(model.unwrap_or("GPU".into()), 1.0, &gpu.slot.line))
            }),
            Property::GpuAddress => gpus(&|gpu| Some(Item::new(gpu.slot.bus?, 1.0, &gpu.slot.line))),
            Property::Nvlinks => gpus(&|gpu| nvlinks(topology, gpu)),
            Property::C2c if matches!(topology.origin, TopologySource::Matrix | TopologySource::Skeleton) => {
                Vec::new()
            }
            Property::C2c => gpus(&|gpu| {
                let rate = topology.c2c_bandwidth(gpu);
                Some(Item::new(format!("{rate:.0} GB/s"), rate, &gpu.slot.line))
            }),
            Property::GpuLink => gpus(&|gpu| pcie(&gpu.slot)),
            Property::GpuWidth => gpus(&|gpu| {
                let lanes = by_pcie(gpu)?.link.width?;
                Some(Item::new(format!("x{lanes}"), lanes.into(), &gpu.slot.line))
            }),
            Property::GpuGeneration => gpus(&|gpu| {
                let generation = by_pcie(gpu).filter(|slot| is_not_idle(slot))?.link.generation?;
                Some(Item::new(format!("Gen{generation}"), generation.into(), &gpu.slot.line))
            }),
            Property::GpuGdr | Property::PortGdr if is_print => Vec::new(),
            Property::GpuGdr => gpus(&|gpu| flag(gpu.gdr, &gpu.slot.line)),
            Property::PortGdr => ports(&|net| flag(net.gdr, &net.line)),
            Property::GpuNuma => gpus(&|gpu| {
                let cpu = topology.cpu_of(gpu);
                let node = cpu.numa.map_or("unknown".into(), |numa| format!("node {numa}"));
                Some(Item::new(node, f32::from(cpu.numa.is_some()), &cpu.line))
            }),
            Property::PortSpeed => ports(&|net| match net.bandwidth {
                Some(rate) => Some(Item::new(format!("{} Gb/s", rate * 8.0), rate, &net.line)),
                None => (topology.origin == TopologySource::Matrix).then(|| Item::new("NIC", 1.0, &net.line)),
            }),
            Property::NicLink => {
                let cards = topology.nics.iter().filter(|nic| nic.slot.host == self.host && !nic.is_virtual);
                cards.filter_map(|nic| pcie(&nic.slot)).collect()
            }
            Property::NearestNic => gpus(&|gpu| {
                let routes = topology.nets_on(self.host).filter_map(|net| self.prediction.to_net(gpu, net));
                let nearest = routes.map(|route| route.path.kind).min()?;
                Some(Item::new(nearest, -f32::from(nearest as u8), &gpu.slot.line))
            }),
            Property::Cores => {
                let known = topology.cpus.iter().filter(|cpu| cpu.host == self.host && !cpu.cores.is_empty());
                known.map(|cpu| Item::new(cpu.cores.len(), cpu.cores.len() as f32, &cpu.line)).collect()
            }
        }
    }
}

fn pcie(slot: &Slot) -> Option<Item<'_>> {
    slot.link.bandwidth().map(|bandwidth| Item::new(slot.link, bandwidth, &slot.line))
}

fn flag(flag: Option<bool>, line: &Evidence) -> Option<Item<'_>> {
    flag.map(|is_on| Item::new(if is_on { "on" } else { "off" }, f32::from(is_on), line))
}

fn nvlinks<'a>(topology: &Topology, gpu: &'a Gpu) -> Option<Item<'a>> {
    let links = topology.fast_links(gpu).into_iter().filter_map(|(link, _)| match link {
        Link::Nvlink { count, bandwidth } => Some((count, bandwidth.unwrap_or(0.0))),
        _ => None,
    });
    let (listed, rate) = links.fold((0, 0.0), |sum, link| (sum.0 + link.0, sum.1 + link.1));
    let count = match topology.origin {
        TopologySource::Print => return Some(Item::new(format!("{rate:.0} GB/s"), rate, &gpu.nvlink_line)),
        TopologySource::Matrix => listed,
        TopologySource::Dump | TopologySource::Skeleton => gpu.nvlinks?,
    };
    Some(Item::new(count, count as f32, &gpu.nvlink_line))
}
