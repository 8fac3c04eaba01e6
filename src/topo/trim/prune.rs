//! Which elements and attributes a trimmed file keeps, and how it is spelled.

use super::TrimMode;
use crate::topo::from_xml::bus;
use crate::topo::strict::MOST_CHARACTERS;
use crate::topo::xml::Element;

const CPU: [&str; 5] = ["numaid", "arch", "vendor", "familyid", "modelid"];
const CORES: [&str; 2] = ["affinity", "affinity_offset"];
const PCI: [&str; 7] =
    ["busid", "class", "vendor", "device", "subsystem_vendor", "subsystem_device", "target"];
const LINK: [&str; 2] = ["link_speed", "link_width"];

fn is_switch(pci: &Element) -> bool {
    pci.name == "pci" && pci.named("pci").next().is_some()
}

/// A switch at an address or with ids that no hardware has.
pub(in crate::topo) fn is_surely_made_up(pci: &Element) -> bool {
    let is_nowhere = bus(pci, "busid").is_some_and(|bus| bus.packed() >> 20 == 0xffff);
    is_switch(pci) && (is_nowhere || matches!(pci.number::<u16>("vendor"), Some(0 | 0xffff)))
}

/// A switch whose link NCCL may not find in sysfs: made up, without ids, emulated by QEMU, or at
/// the address of a host bridge.
pub(in crate::topo) fn may_be_made_up(pci: &Element) -> bool {
    let ids = (pci.number::<u16>("vendor"), pci.number::<u16>("device"));
    let is_emulated = matches!(ids, (None | Some(0x1b36), _) | (Some(0x104c), Some(0x8232 | 0x8233)));
    let is_host_bridge = bus(pci, "busid").is_some_and(|bus| bus.packed() & 0xf_ffff == 0)
        || ids == (Some(0x8086), Some(0x0d57));
    is_surely_made_up(pci) || is_switch(pci) && (is_emulated || is_host_bridge)
}

pub(super) fn children(element: &Element, mode: TrimMode) -> impl Iterator<Item = &Element> {
    let is_kept = move |child: &&Element| match (element.name.as_str(), child.name.as_str()) {
        ("cpu" | "pci", "pci") | ("pci", "pcilink") => true,
        ("cpu" | "pci", "nic") | ("pci", "gpu") | ("nic", "net") | ("gpu", "nvlink" | "xgmi" | "c2c") => {
            mode == TrimMode::Exact
        }
        _ => false,
    };
    element.children.iter().filter(is_kept)
}

pub(super) fn attributes(element: &Element, mode: TrimMode, with_cores: bool) -> Vec<(&str, &str)> {
    let is_wanted = |key: &str| match element.name.as_str() {
        _ if mode == TrimMode::Exact => true,
        "cpu" => CPU.contains(&key) || with_cores && CORES.contains(&key),
        _ => {
            PCI.contains(&key)
                || LINK.contains(&key) && (mode == TrimMode::KeepLinks || may_be_made_up(element))
        }
    };
    let mut kept: Vec<(&str, &str)> = Vec::new();
    for (key, value) in &element.attributes {
        let is_name = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_name && is_wanted(key) && kept.iter().all(|(earlier, _)| earlier != key) {
            kept.extend(writable(key, value).map(|value| (key.as_str(), value)));
        }
    }
    kept
}

/// A value as NCCL's parser can take it. One that it cannot is left for NCCL to detect.
fn writable<'a>(key: &str, mut value: &'a str) -> Option<&'a str> {
    while key == "affinity" && value.len() > MOST_CHARACTERS {
        value = value.split_once(',').filter(|(group, _)| group.bytes().all(|digit| digit == b'0'))?.1;
    }
    (value.len() <= MOST_CHARACTERS && !value.contains(|c: char| c == '"' || c.is_control())).then_some(value)
}

/// Writes one host's `cpus` as NCCL's own dump would spell them.
pub(super) fn write(system: &Element, cpus: &[&Element], mode: TrimMode, with_cores: bool) -> String {
    let version = if system.number::<u8>("version") == Some(2) { 2 } else { 1 };
    let name = system.get("name").and_then(|name| writable("name", name));
    let mut xml = format!("<system version=\"{version}\"");
    xml.extend(name.map(|name| format!(" name=\"{name}\"")));
    xml.push_str(">\n");
    cpus.iter().for_each(|cpu| write_element(&mut xml, cpu, 1, mode, with_cores));
    xml + "</system>\n"
}

fn write_element(xml: &mut String, element: &Element, depth: usize, mode: TrimMode, with_cores: bool) {
    let indent = "  ".repeat(depth);
    let name = &element.name;
    xml.push_str(&format!("{indent}<{name}"));
    xml.extend(
        attributes(element, mode, with_cores).into_iter().map(|(key, value)| format!(" {key}=\"{value}\"")),
    );
    if children(element, mode).next().is_none() {
        return xml.push_str("/>\n");
    }
    xml.push_str(">\n");
    children(element, mode).for_each(|child| write_element(xml, child, depth + 1, mode, with_cores));
    xml.push_str(&format!("{indent}</{name}>\n"));
}
