//! The PCI tree as `lspci` shows it, and where ACS stands in the way.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::readings::take_newer;
use crate::reader::row::Cited;
use crate::types::{BusId, Evidence};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pci {
    pub devices: BTreeMap<BusId, PciDevice>,
    /// `ACSCtl` lines whose device `grep` has dropped: whether each redirects.
    pub loose_acs: Vec<Cited<bool>>,
    /// A line that shows that `lspci` ran without root, and so without ACS.
    pub access_denied: Option<Evidence>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PciClass {
    Gpu,
    NvSwitch,
    /// A network adapter of a make that offers RDMA.
    RdmaNic,
    Bridge,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PciLink {
    pub gigatransfers: Option<f64>,
    pub width: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PciDevice {
    pub bus_id: BusId,
    pub class: PciClass,
    pub description: String,
    pub evidence: Evidence,
    /// For a bridge, the buses behind it.
    pub buses: Option<RangeInclusive<u8>>,
    pub is_root_port: Option<bool>,
    /// Whether ACS sends peer-to-peer requests or completions up to the root complex.
    pub acs_redirect: Option<Cited<bool>>,
    pub max_link: Option<Cited<PciLink>>,
    pub link: Option<Cited<PciLink>>,
    pub driver: Option<Cited<String>>,
}

impl PciDevice {
    pub(super) fn new(bus_id: BusId, class: PciClass, description: &str, evidence: Evidence) -> Self {
        Self {
            bus_id,
            class,
            description: description.to_owned(),
            evidence,
            buses: None,
            is_root_port: None,
            acs_redirect: None,
            max_link: None,
            link: None,
            driver: None,
        }
    }

    pub fn leads_to(&self, device: BusId) -> bool {
        let domain = device.packed() >> 20;
        let bus = (device.packed() >> 12) as u8;
        self.bus_id.packed() >> 20 == domain && self.buses.as_ref().is_some_and(|buses| buses.contains(&bus))
    }

    pub fn redirects(&self) -> bool {
        self.class == PciClass::Bridge && self.acs_redirect.as_ref().is_some_and(|acs| acs.value)
    }
}

impl Pci {
    pub(super) fn merge(&mut self, other: Self) {
        take_newer!(self, other; access_denied);
        self.loose_acs.extend(other.loose_acs);
        for (bus_id, device) in other.devices {
            match self.devices.get_mut(&bus_id) {
                Some(known) => {
                    take_newer!(known, device; buses, is_root_port, acs_redirect, max_link, link, driver);
                }
                None => {
                    self.devices.insert(bus_id, device);
                }
            }
        }
    }

    pub fn of_class(&self, class: PciClass) -> impl Iterator<Item = &PciDevice> {
        self.devices.values().filter(move |device| device.class == class)
    }

    pub fn bridges_above(&self, device: BusId) -> impl Iterator<Item = &PciDevice> {
        self.of_class(PciClass::Bridge).filter(move |bridge| bridge.leads_to(device))
    }

    /// The redirecting bridges that traffic between two devices crosses.
    pub fn acs_between(&self, a: BusId, b: BusId) -> impl Iterator<Item = &PciDevice> {
        self.devices
            .values()
            .filter(move |bridge| bridge.redirects() && bridge.leads_to(a) != bridge.leads_to(b))
    }

    /// Whether the output shows any ACS setting. Without root it shows none.
    pub fn shows_acs(&self) -> bool {
        !self.loose_acs.is_empty() || self.devices.values().any(|device| device.acs_redirect.is_some())
    }
}
