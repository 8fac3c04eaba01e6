//! The properties of a machine that its topology states.

use std::collections::{BTreeMap, BTreeSet};

use super::Aspect;
use super::profile::{Matters, Observation, Profile};
use crate::model::Model;
use crate::rules::RunContext;
use crate::topo::{Inventory, Item, Prediction, Property, Settings, Topology, TopologySource};
use crate::types::{BusId, Evidence, HostName, Version};

/// Files, matrices and prints state different things in different units, so one is not compared with another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Files,
    Matrices,
    Prints,
}

impl Source {
    pub fn common(good: &Model, bad: &Model) -> Self {
        let both = |has: fn(&Model) -> bool| has(good) && has(bad);
        if both(|model| model.documents.xml().next().is_some()) {
            Self::Files
        } else if both(|model| !model.prints.is_empty()) {
            Self::Prints
        } else if both(|model| {
            model.topology_files().any(|file| file.topology.origin == TopologySource::Matrix)
        }) {
            Self::Matrices
        } else {
            Self::Files
        }
    }
}

pub fn describe(context: &RunContext<'_>, source: Source, profile: &mut Profile) {
    let model = context.model;
    if source != Source::Prints {
        let is_wanted = |origin| (origin == TopologySource::Matrix) == (source == Source::Matrices);
        for file in model.topology_files().filter(|file| is_wanted(file.topology.origin)) {
            describe_hosts(file.topology, file.host, profile);
        }
        return;
    }
    let mut printers = BTreeMap::<_, BTreeSet<_>>::new();
    for member in context.workers() {
        if let Some(print) = member.print() {
            printers.entry(print).or_default().insert(model.host_of(member));
        }
    }
    for (print, hosts) in printers {
        let Ok(topology) = Topology::from_print(&model[print]) else { continue };
        hosts.into_iter().for_each(|host| describe_hosts(&topology, Some(&model[host].name), profile));
    }
}

const PROPERTIES: [(Property, &str); 10] = [
    (Property::GpuLink, "PCIe links of GPUs"),
    (Property::Nvlinks, "NVLinks of GPUs"),
    (Property::C2c, "C2C links of GPUs"),
    (Property::GpuNuma, "NUMA nodes of GPUs"),
    (Property::PortSpeed, "network ports"),
    (Property::NicLink, "PCIe links of NICs"),
    (Property::NearestNic, "paths from GPUs to their nearest NIC"),
    (Property::Cores, "cores of NUMA nodes"),
    (Property::GpuGdr, "GDR flags of GPUs"),
    (Property::PortGdr, "GDR flags of ports"),
];

fn describe_hosts(topology: &Topology, name: Option<&HostName>, profile: &mut Profile) {
    // What a damaged source lacks may only have been cut off.
    if topology.damage.is_some() || topology.lacks_rows {
        return;
    }
    let name = if topology.hosts.len() == 1 { name } else { None };
    let mut add = |property: &str, matters, value: String, merit: f32, line: &Evidence| {
        let seen = Observation { value, merit: merit.into(), host: name };
        profile.property(Aspect::Hardware, property, matters).add(seen, || line.clone());
    };
    let is_file = matches!(topology.origin, TopologySource::Dump | TopologySource::Skeleton);
    if is_file && !topology.hosts.is_empty() {
        let hosts = topology.hosts.len();
        add("hosts in the file", Matters::Always, hosts.to_string(), hosts as f32, &topology.line);
    }
    let prediction = Prediction::new(topology, Settings::new(Version::NEWEST));
    for host in 0..topology.hosts.len() {
        let inventory = Inventory { prediction: &prediction, host };
        // A host without GPUs says so, or it would be like any other.
        let gpus = inventory.items(Property::GpuModel);
        let line = gpus.first().map_or(&topology.line, |gpu| gpu.line);
        add("GPUs", Matters::Always, or_none(Item::tally(&gpus)), gpus.len() as f32, line);
        if is_file {
            let addresses: Vec<_> =
                inventory.items(Property::GpuAddress).into_iter().map(|gpu| gpu.value).collect();
            add("bus ids of GPUs", Matters::Always, or_none(addresses.join(" ")), 0.0, line);
        }
        if topology.origin == TopologySource::Skeleton {
            let (layout, devices) = layout(topology, host);
            add("PCI tree", Matters::Always, or_none(layout), devices as f32, &topology.line);
        }
        for (property, words) in PROPERTIES {
            let items = inventory.items(property);
            let words = words.replace("NVLinks", if topology.is_rccl { "XGMI links" } else { "NVLinks" });
            match Item::worst(&items) {
                Some(worst) => {
                    let merit = items.iter().map(|item| item.merit).sum();
                    add(&words, Matters::IfWorse, Item::tally(&items), merit, worst.line);
                }
                None if property == Property::PortSpeed && topology.origin != TopologySource::Skeleton => {
                    add(&words, Matters::IfWorse, "none".to_owned(), 0.0, &topology.line);
                }
                None => {}
            }
        }
    }
}

fn or_none(words: String) -> String {
    if words.is_empty() { "none".to_owned() } else { words }
}

/// All that a vendor's file may state: its bus ids, grouped by what they hang under. With the number of devices.
fn layout(topology: &Topology, host: usize) -> (String, usize) {
    let switches = topology.switches.iter().map(|switch| &switch.slot);
    let others = topology.gpus.iter().map(|gpu| &gpu.slot).chain(topology.nics.iter().map(|nic| &nic.slot));
    let leaves =
        switches.chain(others).filter(|slot| slot.host == host && topology.children(slot.node).is_empty());
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    leaves.for_each(|slot| groups.entry(slot.parent).or_default().extend(slot.bus));
    let words = |group: &BTreeSet<BusId>| {
        format!("({})", group.iter().map(BusId::to_string).collect::<Vec<_>>().join(" "))
    };
    let sorted: BTreeSet<_> = groups.values().map(words).collect();
    (Vec::from_iter(sorted).join(" "), groups.values().map(BTreeSet::len).sum())
}
