//! `lspci`: plain, `-n`, `-nn`, `-vvv`, `-tv`, and what `grep` leaves of them.

use std::ops::RangeInclusive;

use super::pci::{Pci, PciClass, PciDevice, PciLink};
use super::readings::{Format, Readings};
use crate::reader::Reader;
use crate::reader::row::{Row, after, key_value, leading_decimal, number_after, set};
use crate::types::{BusId, InputKind};

const MARKERS: &[&str] = &[
    " controller: ",
    " controller [",
    "ridge: ",
    "ridge [0",
    "accelerators: ",
    ": 10de:",
    "ACSCtl:",
    "ACSCap:",
    "LnkSta:",
    "LnkCap:",
    "]-+-",
    "]---",
    "]--+",
];
pub(super) const FORMAT: Format = Format::new::<LspciReader>(MARKERS, 300);

const MOST_FUNCTIONS: usize = 8192;

#[derive(Default)]
struct LspciReader {
    device: Option<BusId>,
    /// Whether that device has had an `ACSCtl` line since its heading.
    had_acs: bool,
    /// In a tree, the buses open to the left: the column where each ends, and its first address.
    branches: Vec<(usize, BusId)>,
}

impl Reader<Readings> for LspciReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        if out.pci.devices.len() + out.pci.loose_acs.len() >= MOST_FUNCTIONS {
            return false;
        }
        let taken =
            self.heading(row, &mut out.pci) || self.detail(row, &mut out.pci) || self.tree(row, &mut out.pci);
        let unplaced = || ["ACSCap:", "LnkSta:", "LnkCap:"].iter().any(|key| row.text.starts_with(key));
        out.took(InputKind::Lspci, taken) || unplaced() && out.saw(InputKind::Lspci)
    }
}

impl LspciReader {
    fn heading(&mut self, row: &Row, pci: &mut Pci) -> bool {
        let heading = || {
            let (address, rest) = row.text.split_once(' ')?;
            // A time such as 12:30:45.1 is a well-formed address too, but its domain is short.
            if address.len() != 7 && address.len() < 12 {
                return None;
            }
            let bus_id: BusId = address.parse().ok()?;
            rest.split_once(": ").map(|(class, description)| (bus_id, class, description))
        };
        let Some((bus_id, class, description)) = heading() else { return false };
        let device = || PciDevice::new(bus_id, classify(class, description), description, row.quote());
        pci.devices.entry(bus_id).or_insert_with(device);
        self.device = Some(bus_id);
        self.had_acs = false;
        true
    }

    fn detail(&mut self, row: &Row, pci: &mut Pci) -> bool {
        let Some((key, value)) = key_value(row.text) else { return false };
        if key == "ACSCtl" && value.contains("SrcValid") {
            self.acs(row, pci);
            return true;
        }
        let Some(device) = self.device.and_then(|bus_id| pci.devices.get_mut(&bus_id)) else { return false };
        let link = || {
            let gigatransfers = after(value, "Speed ").and_then(leading_decimal);
            number_after(value, "Width x").map(|width| row.cite(PciLink { gigatransfers, width }))
        };
        match key {
            "Bus" => {
                set(&mut device.buses, bus_range(after(value, "secondary="), after(value, "subordinate=")))
            }
            "LnkCap" => device.max_link.is_none() && set(&mut device.max_link, link()),
            "LnkSta" => device.link.is_none() && set(&mut device.link, link()),
            "Kernel driver in use" => set(&mut device.driver, Some(row.cite(value.to_owned()))),
            "Capabilities" if value.contains("access denied") => {
                pci.access_denied.is_none() && set(&mut pci.access_denied, Some(row.quote()))
            }
            "Capabilities" if value.contains("] Express") => {
                set(&mut device.is_root_port, Some(value.contains("Root Port")))
            }
            _ => false,
        }
    }

    fn acs(&mut self, row: &Row, pci: &mut Pci) {
        let redirect = row.cite(row.has_any(&["ReqRedir+", "CmpltRedir+"]));
        match self.device.and_then(|bus_id| pci.devices.get_mut(&bus_id)) {
            Some(device) if !self.had_acs => {
                device.acs_redirect = Some(redirect);
                self.had_acs = true;
            }
            // A device has one such line, so these came through grep and neither is this device's.
            Some(device) if device.buses.is_none() => {
                pci.loose_acs.extend(device.acs_redirect.take().into_iter().chain([redirect]));
                self.device = None;
            }
            _ => pci.loose_acs.push(redirect),
        }
    }

    /// A line such as ` |   +-01.0-[19]----00.0  NVIDIA Corporation GH100`.
    fn tree(&mut self, row: &Row, pci: &mut Pci) -> bool {
        const DRAWING: [char; 5] = [' ', '|', '+', '\\', '-'];
        if !row.text.starts_with(DRAWING) {
            return false;
        }
        let mut rest = row.indented.trim_start_matches(DRAWING);
        let mut last = None;
        let mut taken = false;
        while !rest.is_empty() {
            let column = row.indented.len() - rest.len();
            let (token, tail) = match rest.strip_prefix('[') {
                Some(inside) => inside.split_once(']').unwrap_or_default(),
                None => rest.split_at(rest.find(DRAWING).unwrap_or(rest.len())),
            };
            let parent = self.branches.iter().rposition(|&(end, _)| end <= column);
            if rest.starts_with('[') {
                let Some(bus) = open_branch(token, last.and_then(|id| pci.devices.get_mut(&id))) else {
                    break;
                };
                self.branches.truncate(parent.map_or(0, |place| place + 1));
                self.branches.push((column + token.len(), bus));
            } else {
                let slot = if token.len() == 4 { format!("00:{token}").parse::<BusId>().ok() } else { None };
                let Some((slot, parent)) = slot.zip(parent) else { break };
                self.branches.truncate(parent + 1);
                let bus_id = BusId::from_packed(self.branches[parent].1.packed() | slot.packed());
                let description = if tail.starts_with(' ') { tail.trim() } else { "" };
                let device = || PciDevice::new(bus_id, classify("", description), description, row.quote());
                pci.devices.entry(bus_id).or_insert_with(device);
                last = Some(bus_id);
            }
            taken = true;
            rest = if tail.starts_with(' ') { "" } else { tail.trim_start_matches(DRAWING) };
        }
        taken
    }
}

/// Reads `0000:15` at a root, or `16-1c` behind `bridge`, and returns the bus's first address.
fn open_branch(token: &str, bridge: Option<&mut PciDevice>) -> Option<BusId> {
    let Some(bridge) = bridge else {
        return if token.contains(':') { format!("{token}:00.0").parse().ok() } else { None };
    };
    let buses = bus_range(Some(token), token.rsplit('-').next())?;
    let first = BusId::from_packed(bridge.bus_id.packed() >> 20 << 20 | u64::from(*buses.start()) << 12);
    bridge.class = PciClass::Bridge;
    bridge.buses = Some(buses);
    Some(first)
}

fn bus_range(first: Option<&str>, last: Option<&str>) -> Option<RangeInclusive<u8>> {
    let bus = |text: Option<&str>| u8::from_str_radix(text?.get(..2)?, 16).ok();
    Some(bus(first)?..=bus(last)?)
}

/// `class` is a name or a code. A tree gives neither, which leaves the description.
fn classify(class: &str, description: &str) -> PciClass {
    let is = |names: &[&str]| names.iter().any(|name| class.starts_with(name));
    let made_by = |makers: &[&str]| makers.iter().any(|maker| description.contains(maker));
    let nvidia = made_by(&["NVIDIA", "10de:"]);
    let unclassed = class.is_empty();
    if is(&["PCI bridge", "0604"]) {
        PciClass::Bridge
    } else if nvidia && (is(&["Bridge", "0680"]) || made_by(&["NVSwitch", "Device 22a3", "Device 1af1"])) {
        PciClass::NvSwitch
    } else if nvidia && (is(&["3D", "VGA", "030"]) || unclassed && !made_by(&["Audio", "USB"]))
        || made_by(&["Instinct", "Aldebaran", "Aqua Vanjaram"])
    {
        PciClass::Gpu
    } else if is(&["Infiniband", "0207"])
        || (is(&["Ethernet", "Network", "02"]) || unclassed)
            && made_by(&["Mellanox", "15b3:", "Elastic Fabric", "Cassini", "BCM575", "BCM576", "Pensando"])
    {
        PciClass::RdmaNic
    } else {
        PciClass::Other
    }
}
