//! Moves the devices of a trimmed file under made-up switches.

use super::{Group, port_list};
use crate::topo::error::ReadError;
use crate::topo::from_xml::bus;
use crate::topo::model::{Net, Slot, Topology};
use crate::topo::pci::PcieLink;
use crate::topo::trim::{TrimMode, prune};
use crate::topo::xml::{self, Element};
use crate::types::{BusId, Text};

/// Buses ffff:ff and ffff:fe, which no machine has.
const SWITCH_BUS: u64 = 0xf_ffff_f000;
const PORT_BUS: u64 = 0xf_ffff_e000;

pub(super) struct Written {
    pub xml: String,
    pub notes: Vec<String>,
}

/// `named` are the ports that are placed by name, by their index.
pub(super) fn file(
    topology: &Topology,
    trimmed: &str,
    groups: &[Group<'_>],
    named: &[usize],
) -> Result<Written, ReadError> {
    let mut system = xml::read(&Text::new("-", trimmed), "system")?.root;
    let mut addresses =
        Addresses { taken: system.descendants().filter_map(|pci| bus(pci, "busid")).collect() };
    let real_switches: Vec<_> = system
        .descendants()
        .filter(|pci| pci.named("pci").next().is_some())
        .map(|pci| pci.line.clone())
        .collect();
    let mut supplied = Vec::new();
    let mut understated = Vec::new();
    for group in groups {
        let link = link_of(topology, group);
        let mut switch = made_up(&system, addresses.next(SWITCH_BUS), "0x060400", link);
        let home = &group.gpus[0].slot;
        // The switch takes its GPUs' place, unless a port is named: NCCL completes nothing above such a one.
        let is_in_place = group.gpus.iter().all(|gpu| gpu.slot.parent == home.parent)
            && group.ports.iter().all(|port| !named.contains(&port.index));
        let Some(mut way) = locate(&system, home) else { continue };
        way.truncate(if is_in_place { way.len() - 1 } else { 1 });
        let anchor = system.at_mut(&way).line.clone();

        for gpu in &group.gpus {
            switch.children.extend(take(&mut system, &gpu.slot, link));
        }
        for &port in &group.ports {
            let slot = topology.slot_of(port);
            if named.contains(&port.index) {
                let address = addresses.next(PORT_BUS);
                switch.children.push(named_port(made_up(&system, address, "0x020000", link), port));
            } else {
                switch.children.extend(take(&mut system, slot, link));
            }
            if named.contains(&port.index) || slot.link.generation.is_none() {
                supplied.push(port);
            } else if port.bandwidth.is_some_and(|speed| is_too_slow(slot.link, speed)) {
                understated.push(port);
            }
        }
        let way = system.locate(&|element| element.line == anchor).unwrap_or_default();
        system.at_mut(&way).children.push(switch);
    }
    drop_emptied(&mut system, &|pci| real_switches.contains(&pci.line));

    let notes = [
        (
            supplied,
            "NCCL cannot detect the PCIe link of {}, so the file states one that is fast enough for the port.",
        ),
        (
            understated,
            "The VM shows a PCIe link slower than the port for {}. If the real link is faster, state it in the file \
             with link_speed and link_width.",
        ),
    ];
    let notes = notes.into_iter().filter(|(ports, _)| !ports.is_empty());
    Ok(Written {
        xml: prune::write(&system, &system.named("cpu").collect::<Vec<_>>(), TrimMode::Exact, true),
        notes: notes.map(|(ports, note)| note.replace("{}", &port_list(ports))).collect(),
    })
}

struct Addresses {
    taken: Vec<BusId>,
}

impl Addresses {
    fn next(&mut self, bus: u64) -> BusId {
        let mut all = (1..).map(|device| BusId::from_packed(bus | (device % 0x100) << 4)).take(0x100);
        let free = all.find(|address| !self.taken.contains(address)).unwrap_or(BusId::from_packed(bus));
        self.taken.push(free);
        free
    }
}

/// A port's speed counts its own framing, so a link may be rated a little below it: Gen5 x16 is 48 GB/s, and 400 Gb/s 50.
fn is_too_slow(link: PcieLink, port: f32) -> bool {
    link.rating(true) < 0.9 * port
}

/// The generation of a made-up switch's x16 link. Left out, NCCL would rate it at 12 GB/s. It must not limit any of
/// its devices, whose own links a VM may hide or an idle GPU lower.
fn link_of(topology: &Topology, group: &Group<'_>) -> u8 {
    let slots =
        group.gpus.iter().map(|gpu| &gpu.slot).chain(group.ports.iter().map(|port| topology.slot_of(port)));
    let seen = slots.filter_map(|slot| slot.link.generation).max().unwrap_or(3);
    let port = group.ports.iter().filter_map(|port| port.bandwidth).fold(0.0, f32::max);
    (seen.max(3)..6).find(|&generation| !is_too_slow(PcieLink::of(generation, 16), port)).unwrap_or(6)
}

fn made_up(system: &Element, address: BusId, class: &str, generation: u8) -> Element {
    let mut pci = Element::new("pci", &system.line).with("busid", &address.to_string()).with("class", class);
    ["vendor", "device", "subsystem_vendor", "subsystem_device"]
        .into_iter()
        .for_each(|key| pci.set(key, "0x0000"));
    pci.with("link_speed", &PcieLink::speed_attribute(generation)).with("link_width", "16")
}

/// NCCL finds a port by its name wherever it stands, and detects its attributes.
fn named_port(mut pci: Element, port: &Net) -> Element {
    let mut nic = Element::new("nic", &pci.line);
    nic.children.push(Element::new("net", &pci.line).with("name", &port.label()));
    pci.children.push(nic);
    pci
}

fn locate(system: &Element, slot: &Slot) -> Option<Vec<usize>> {
    system.locate(&|pci| pci.name == "pci" && bus(pci, "busid") == slot.bus)
}

/// Takes a device out of the tree, if it is still there. It gets the switch's link if it shows none of its own.
fn take(system: &mut Element, slot: &Slot, generation: u8) -> Option<Element> {
    let way = locate(system, slot)?;
    let (&position, above) = way.split_last()?;
    let mut device = system.at_mut(above).children.remove(position);
    if slot.link.generation.is_none() {
        device.set("link_speed", &PcieLink::speed_attribute(generation));
        device.set("link_width", &slot.link.width.unwrap_or(16).to_string());
    }
    Some(device)
}

/// Removes the switches and NUMA nodes that have lost all their devices.
fn drop_emptied(element: &mut Element, was_switch: &dyn Fn(&Element) -> bool) {
    element.children.iter_mut().for_each(|child| drop_emptied(child, was_switch));
    element.children.retain(|child| !was_switch(child) || child.named("pci").next().is_some());
}
