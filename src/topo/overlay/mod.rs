//! A machine as NCCL will see it under an `NCCL_TOPO_FILE`.
//!
//! A dump that was made without a file stands in for the hardware: whatever NCCL would detect is taken from it.

mod changes;
mod detect;
mod effects;

use std::collections::BTreeSet;

pub use changes::{Change, Changed, Direction};
pub use effects::Effects;

use super::error::{Damage, ReadError};
use super::from_xml::hosts_of;
use super::model::{Topology, TopologySource};
use super::strict;
use super::trim::is_surely_made_up;
use super::xml::{self, Element};
use crate::types::{Evidence, Text, Version};

/// Why a file gives no machine.
#[derive(Debug, thiserror::Error)]
pub enum OverlayError {
    #[error(transparent)]
    Dump(#[from] DumpError),
    #[error("NCCL {version} refuses the file: {what}; `ncclscope check` gives the line and the remedy")]
    Refused { version: Version, what: String },
    #[error("NCCL would fail to start with this file: {} (line {})", .0.what, .0.at.line)]
    Fails(Failure),
}

/// Why an input cannot stand in for the hardware.
#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("the dump is cut short or broken, so devices may be missing: {0}")]
    Incomplete(Damage),
    #[error(
        "this takes NCCL's own dump of the machine, with its GPUs and ports: \
         run a job with NCCL_TOPO_DUMP_FILE=dump.xml and without NCCL_TOPO_FILE"
    )]
    NotADump,
}

/// What stops NCCL once it has parsed a file.
#[derive(Debug)]
pub struct Failure {
    pub what: String,
    pub remedy: &'static str,
    pub at: Evidence,
}

/// A whole dump.
#[derive(Debug)]
pub struct Dump {
    pub(super) root: Element,
    pub topology: Topology,
}

impl Dump {
    pub fn read(text: &Text) -> Result<Self, DumpError> {
        let document = xml::read(text, "system")?;
        if let Some(damage) = document.damage {
            return Err(DumpError::Incomplete(damage));
        }
        let topology = Topology::from_system(&document.root)?;
        if topology.origin != TopologySource::Dump || topology.gpus.is_empty() {
            return Err(DumpError::NotADump);
        }
        Ok(Self { root: document.root, topology })
    }

    pub fn of(topology: &Topology) -> Result<Self, DumpError> {
        Self::read(topology.xml.as_ref().ok_or(DumpError::NotADump)?)
    }

    /// The machine under the file of that name and content.
    pub fn under(&self, name: &str, bytes: &[u8], version: Version) -> Result<Overlay<'_>, OverlayError> {
        let refused = |what: String| OverlayError::Refused { version, what };
        let loaded =
            strict::load(bytes, version, self.topology.is_rccl).map_err(|problem| refused(problem.what))?;
        let text = Text::new(name, &crate::text::decode(bytes));
        let file = match loaded.elements {
            0 => Element::new("system", &Evidence::new(&text.file, 1, "")),
            _ => xml::read(&text, "system").map_err(|error| refused(error.to_string()))?.root,
        };
        let root = self.next_dump(&file, version).map_err(OverlayError::Fails)?;
        let mut after = Topology::from_system(&root).map_err(|error| refused(error.to_string()))?;
        after.is_rccl = self.topology.is_rccl;
        match self.lost_gpu(&root, &after) {
            Some(failure) => Err(OverlayError::Fails(failure)),
            None => Ok(Overlay { dump: self, file, after }),
        }
    }

    /// What NCCL would dump under `file`.
    pub(super) fn next_dump(&self, file: &Element, version: Version) -> Result<Element, Failure> {
        let hosts = hosts_of(&self.root);
        let mut system = Element { children: Vec::new(), ..file.clone() };
        for (number, cpus) in hosts.iter().enumerate() {
            let mut own = detect::host(file, cpus, version)?;
            // Redacted dumps have one hash for all hosts, or none.
            let is_shared =
                |hash| hosts.iter().filter(|cpus| cpus[0].get("host_hash") == Some(hash)).count() > 1;
            let hash = cpus[0].get("host_hash").filter(|&hash| !is_shared(hash));
            let hash = hash.map_or_else(|| format!("{number:#x}"), str::to_owned);
            own.iter_mut().for_each(|cpu| cpu.set("host_hash", &hash));
            system.children.extend(own);
        }
        let is_from_file = |cpu: &&Element| file.named("cpu").any(|own| own.line == cpu.line);
        let keeps_hashes = version.since(21, 5) && !version.since(27, 3);
        if hosts.len() > 1
            && keeps_hashes
            && let Some(cpu) = system.children.iter().find(is_from_file)
        {
            return Err(Failure {
                what: format!(
                    "{version} takes all hosts of an NVLink domain that share a <cpu> for one host"
                ),
                remedy: "use NCCL 2.27.3 or later, or run without the file",
                at: cpu.line.clone(),
            });
        }
        let failure = system.descendants().find_map(missing_attribute).or_else(|| phantom_rank(&system));
        failure.map_or(Ok(system), Err)
    }

    /// NCCL looks for devices below switches only.
    fn lost_gpu(&self, root: &Element, after: &Topology) -> Option<Failure> {
        let is_lost = |gpu: &&super::Gpu| gpu.rank.is_some_and(|rank| after.gpu_of_rank(rank).is_none());
        let gpu = self.topology.gpus.iter().find(is_lost)?;
        let bus = gpu.slot.bus.map(|bus| bus.to_string()).unwrap_or_default();
        let holds_it = |element: &&Element| element.named("pci").any(|pci| pci.get("busid") == Some(&bus));
        Some(Failure {
            what: format!("GPU {bus} is lost, since what stands above it is no switch on this machine"),
            remedy: "give the switch a bus id that no device has, such as ffff:ff:01.0, and class=\"0x060400\"",
            at: root.descendants().find(holds_it).map_or(&gpu.slot.line, |parent| &parent.line).clone(),
        })
    }
}

/// A dump, a file, and what NCCL makes of the two.
#[derive(Debug)]
pub struct Overlay<'a> {
    pub dump: &'a Dump,
    pub(super) file: Element,
    pub after: Topology,
}

/// An attribute that NCCL needs and did not detect. An element that detection never reached has only the file's.
fn missing_attribute(element: &Element) -> Option<Failure> {
    let needed: &[&str] = match (element.name.as_str(), element.get("arch")) {
        ("cpu", Some("x86_64")) => &["numaid", "vendor"],
        ("cpu", _) => &["numaid", "arch"],
        ("pci", _) => &["busid", "link_width", "link_speed"],
        _ => &[],
    };
    // A switch that the dump lacks may still be in sysfs, where NCCL finds its class.
    let class = is_surely_made_up(element).then_some(&"class");
    let key = needed.iter().chain(class).find(|key| element.get(key).is_none())?;
    Some(Failure {
        what: format!("a <{}> has no `{key}`, and NCCL does not detect it there", element.name),
        remedy: "add the attribute, or remove every <nic>, as `ncclscope trim` does",
        at: element.line.clone(),
    })
}

fn phantom_rank(system: &Element) -> Option<Failure> {
    let mut ranks = BTreeSet::new();
    let gpus = system.descendants().filter(|element| element.name == "gpu");
    let again = gpus.filter(|gpu| gpu.get("rank").is_some()).find(|gpu| !ranks.insert(gpu.get("rank")))?;
    Some(Failure {
        what:
            "a <gpu> keeps the rank that the file gives it, so that rank exists twice and rings do not close"
                .into(),
        remedy: "remove `keep` and every <gpu>, as `ncclscope trim` does",
        at: again.line.clone(),
    })
}
