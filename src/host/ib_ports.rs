//! `ibstat`, `ibstatus` and `ibv_devinfo`.

use std::fmt;

use super::readings::{Format, MOST_DEVICES, Readings, take_newer};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, after, key_value, leading, leading_decimal, number_after, set};
use crate::types::{Evidence, InputKind};

pub(super) const FORMAT: Format =
    Format::new::<PortReader>(&["CA '", "CA: '", "Infiniband device '", "hca_id:", "Port 1:"], 300);

#[derive(Debug, Clone, PartialEq)]
pub struct IbPort {
    pub device: String,
    pub port: u32,
    /// The line that names the device.
    pub evidence: Evidence,
    pub state: Option<Cited<PortState>>,
    /// `LinkUp`, `Polling` (no peer on the cable) or `Disabled`, among others.
    pub physical_state: Option<Cited<String>>,
    /// Gb/s. A port that is down prints one too, which means nothing.
    pub rate: Option<Cited<f64>>,
    pub link_layer: Option<Cited<LinkLayer>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PortState {
    Active,
    /// The link is up, but no subnet manager has configured it.
    Initializing,
    Down,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkLayer {
    InfiniBand,
    Ethernet,
}

impl fmt::Display for LinkLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Ethernet => "Ethernet",
        })
    }
}

impl IbPort {
    pub fn is_active(&self) -> Option<bool> {
        self.state.as_ref().map(|state| state.value == PortState::Active)
    }

    pub(super) fn merge_into(self, ports: &mut Vec<Self>) {
        match ports.iter_mut().find(|known| (&known.device, known.port) == (&self.device, self.port)) {
            Some(known) => {
                take_newer!(known, self; state, physical_state, rate, link_layer);
            }
            None => ports.push(self),
        }
    }
}

#[derive(Default)]
struct PortReader {
    device: Option<Cited<String>>,
    port: u32,
}

impl Reader<Readings> for PortReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        if let Some(name) = device_name(row.text) {
            let port = number_after(row.text, "' port ").unwrap_or(1);
            *self = Self { device: Some(row.cite(name.to_owned())), port };
            return out.took(InputKind::IbPorts, true);
        }
        if self.device.is_none() && row.text == "Port 1:" {
            *self = Self { device: Some(row.cite("an unnamed device".to_owned())), port: 1 };
            return true;
        }
        let (Some(device), Some((key, value))) = (&self.device, key_value(row.text)) else { return false };
        let number = if key == "port" { Some(value) } else { key.strip_prefix("Port ") };
        if let Some(port) = number.and_then(leading::<u8>) {
            self.port = port.into();
            return true;
        }
        let mut state = None;
        let mut physical_state = None;
        let mut rate = None;
        let mut link_layer = None;
        // ibstatus prints `4: ACTIVE`, and ibv_devinfo `PORT_ACTIVE (4)`.
        let word = after(value, ":").unwrap_or(value).split_whitespace().next().unwrap_or_default();
        let taken = match key {
            "State" | "state" => set(&mut state, port_state(word).map(|state| row.cite(state))),
            "Physical state" | "phys state" | "phys_state" => {
                set(&mut physical_state, Some(row.cite(word.to_owned())))
            }
            "Rate" | "rate" => set(&mut rate, leading_decimal(value).map(|rate| row.cite(rate))),
            "Link layer" | "link_layer" => set(&mut link_layer, layer(word).map(|layer| row.cite(layer))),
            _ => false,
        };
        if !taken || out.ib_ports.len() >= MOST_DEVICES {
            return false;
        }
        let evidence = device.evidence.clone();
        let device = device.value.clone();
        IbPort { device, port: self.port, evidence, state, physical_state, rate, link_layer }
            .merge_into(&mut out.ib_ports);
        out.took(InputKind::IbPorts, true)
    }
}

fn device_name(text: &str) -> Option<&str> {
    let quoted = ["CA '", "CA: '", "Infiniband device '"].iter().find_map(|start| text.strip_prefix(start));
    let name = quoted.and_then(|rest| rest.split('\'').next()).or_else(|| text.strip_prefix("hca_id:"));
    name.map(str::trim).filter(|name| !name.is_empty())
}

fn port_state(word: &str) -> Option<PortState> {
    match word.to_ascii_lowercase().trim_start_matches("port_") {
        "active" | "active_defer" => Some(PortState::Active),
        "init" | "initializing" | "armed" => Some(PortState::Initializing),
        "down" => Some(PortState::Down),
        _ => None,
    }
}

fn layer(word: &str) -> Option<LinkLayer> {
    match word {
        "InfiniBand" | "IB" => Some(LinkLayer::InfiniBand),
        "Ethernet" => Some(LinkLayer::Ethernet),
        _ => None,
    }
}
