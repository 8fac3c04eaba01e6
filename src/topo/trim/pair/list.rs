//! Pairs as the user names them: `0=mlx5_0,1=mlx5_1+mlx5_2,2+3=mlx5_4`.

use std::str::FromStr;

use super::{Group, PairError, port_list};
use crate::topo::model::{Gpu, Net, Topology};
use crate::types::BusId;
use crate::types::words::number_ranges;

/// The GPUs and the NICs of each pair, as written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PairList(Vec<[Vec<String>; 2]>);

impl FromStr for PairList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = |side: &str| {
            let names: Vec<_> = side.split('+').map(|name| name.trim().to_owned()).collect();
            names.iter().all(|name| !name.is_empty() && !name.contains('=')).then_some(names)
        };
        let pair = |pair: &str| {
            let sides = pair.split_once('=').and_then(|(gpus, nics)| Some([names(gpus)?, names(nics)?]));
            sides.ok_or_else(|| {
                format!("`{pair}` is no pair; write auto, or GPU=NIC as in 0=mlx5_0,1=mlx5_1+mlx5_2")
            })
        };
        text.split(',').map(pair).collect::<Result<_, _>>().map(Self)
    }
}

impl PairList {
    /// Pairs that have a GPU in common become one group.
    pub(super) fn resolve<'a>(
        &self,
        topology: &'a Topology,
        host: usize,
    ) -> Result<Vec<Group<'a>>, PairError> {
        let mut groups: Vec<Group<'a>> = Vec::new();
        for [gpus, nics] in &self.0 {
            let gpus = gpus.iter().map(|name| gpu(topology, host, name)).collect::<Result<_, _>>()?;
            let mut own: Vec<&Net> = Vec::new();
            for name in nics {
                for port in ports(topology, host, name)? {
                    // A dump before 2.24 lists fused ports as one, which either name finds.
                    if port.label().contains('+') && own.iter().any(|other| other.index == port.index) {
                        continue;
                    }
                    if groups
                        .iter()
                        .flat_map(|group| &group.ports)
                        .chain(&own)
                        .any(|other| other.index == port.index)
                    {
                        return Err(PairError::PairedTwice { nic: port.label() });
                    }
                    own.push(port);
                }
            }
            Group { gpus, ports: own }.join(&mut groups);
        }
        Ok(groups)
    }
}

impl<'a> Group<'a> {
    /// Adds this to `groups`, as one with those that have any of its GPUs or ports.
    pub(super) fn join(mut self, groups: &mut Vec<Self>) {
        let overlaps = |a: &Self, b: &Self| {
            a.gpus.iter().any(|gpu| b.gpus.iter().any(|other| other.index == gpu.index))
                || a.ports.iter().any(|port| b.ports.iter().any(|other| other.index == port.index))
        };
        while let Some(position) = groups.iter().position(|other| overlaps(&self, other)) {
            let other = groups.remove(position);
            self.gpus.extend(other.gpus);
            self.ports.extend(other.ports);
        }
        self.gpus.sort_by_key(|gpu| (gpu.dev, gpu.index));
        self.gpus.dedup_by_key(|gpu| gpu.index);
        self.ports.sort_by_key(|port| (port.dev, port.index));
        self.ports.dedup_by_key(|port| port.index);
        groups.push(self);
    }
}

/// By `3`, `GPU3` or its bus id.
fn gpu<'a>(topology: &'a Topology, host: usize, name: &str) -> Result<&'a Gpu, PairError> {
    let gpus = topology.devices_on(host);
    let number = name.to_lowercase().trim_start_matches("gpu").parse::<u32>().ok();
    let bus = name.parse::<BusId>().ok();
    let is_it =
        |gpu: &&Gpu| Some(topology.device_number(gpu)) == number || bus.is_some() && gpu.slot.bus == bus;
    gpus.iter().copied().find(is_it).ok_or_else(|| PairError::UnknownGpu {
        name: name.to_owned(),
        known: number_ranges(gpus.iter().map(|gpu| topology.device_number(gpu))),
    })
}

/// A port by its name, or all the ports at a bus id.
fn ports<'a>(topology: &'a Topology, host: usize, name: &str) -> Result<Vec<&'a Net>, PairError> {
    let all = topology.ports_on(host);
    let bus = name.parse::<BusId>().ok();
    let is_it = |net: &&Net| {
        net.label().split('+').any(|own| own == name) || bus.is_some() && topology.slot_of(net).bus == bus
    };
    let found: Vec<_> = all.iter().copied().filter(is_it).collect();
    if found.is_empty() {
        let known = if all.is_empty() { "none".to_owned() } else { port_list(all) };
        return Err(PairError::UnknownNic { name: name.to_owned(), known });
    }
    Ok(found)
}
