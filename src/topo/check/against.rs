//! Whether a topology file fits the machine of a dump.

use super::{Flaw, Problem};
use crate::finding::{Confidence, Severity};
use crate::topo::from_xml::{Class, bus};
use crate::topo::model::{Gpu, Net, Topology};
use crate::topo::overlay::{Change, Changed, Direction, Dump, Overlay, OverlayError};
use crate::topo::path::PathType;
use crate::topo::predict::Prediction;
use crate::topo::settings::Settings;
use crate::topo::view::gpu_name;
use crate::topo::xml::Element;
use crate::types::words::{counted, shell_word};
use crate::types::{CpuSet, Evidence, Version};

/// A fault of one device: what it is, and the lines that show it, the file's first.
struct Fault {
    words: String,
    lines: Vec<Evidence>,
}

pub(super) fn problems(dump: &Dump, file: &str, bytes: &[u8], version: Version) -> Vec<Problem> {
    let overlay = match dump.under(file, bytes, version) {
        Ok(overlay) => overlay,
        Err(OverlayError::Fails(failure)) => {
            let what = format!("start-up fails on this machine: {}", failure.what);
            let problem = Problem::new(Flaw::Mismatch, Severity::Error, Confidence::Likely, what);
            return vec![problem.cite([failure.at]).fix(failure.remedy)];
        }
        Err(other) => {
            let problem =
                Problem::new(Flaw::Invalid, Severity::Error, Confidence::Certain, other.to_string());
            return vec![problem.cite([dump.root.line.clone()]).fix(remake(dump))];
        }
    };
    let settings = Settings::new(version);
    let mut problems = Vec::from_iter(unmatched(&overlay));
    let changes = overlay.changes(&settings);
    let sides = [&dump.topology, &overlay.after].map(|topology| Prediction::new(topology, settings.clone()));
    let mut add = |severity, summary: &str, faults: Vec<Fault>| {
        problems.extend(gather(severity, summary, faults).map(|problem| problem.fix(remake(dump))));
    };
    add(Severity::Warning, "the file takes a device for one of another kind", wrong_kinds(&overlay));
    add(Severity::Warning, "the file puts a GPU next to a NIC that is not its own", wrong_partners(&sides));
    add(
        Severity::Warning,
        "the file gives other GPUs a NIC of their own, and leaves some out",
        left_out(&sides),
    );
    add(Severity::Warning, "the file gives NUMA nodes no cores, or the same ones", bad_masks(&overlay));
    let mut kinds: Vec<((Severity, &str), Vec<Fault>)> = Vec::new();
    for change in &changes {
        let Some(kind) = judge(change, &overlay) else { continue };
        let host =
            if dump.topology.hosts.len() > 1 { format!("host {}, ", change.host) } else { String::new() };
        let words =
            format!("{host}{} {}: {} -> {}", change.device, change.label, change.before, change.after);
        let fault = Fault { words, lines: change.lines.iter().rev().cloned().collect() };
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, faults)) => faults.push(fault),
            None => kinds.push((kind, vec![fault])),
        }
    }
    for ((severity, summary), faults) in kinds {
        let fix = if severity == Severity::Note {
            "nothing, if the file knows the hardware better than the dump".into()
        } else {
            remake(dump)
        };
        problems.extend(gather(severity, summary, faults).map(|problem| problem.fix(fix)));
    }
    problems
}

fn remake(dump: &Dump) -> String {
    let pair = if dump.topology.flat_virtual_sign().is_some() { " --pair auto" } else { "" };
    let file = shell_word(&dump.root.line.file);
    format!("correct those lines, or make the file anew: `ncclscope trim {file}{pair} -o new-topo.xml`")
}

fn gather(severity: Severity, summary: &str, faults: Vec<Fault>) -> Option<Problem> {
    const MOST_NAMED: usize = 6;
    let mut words: Vec<_> = faults.iter().take(MOST_NAMED).map(|fault| fault.words.clone()).collect();
    words.extend((faults.len() > MOST_NAMED).then(|| format!("and {} more", faults.len() - MOST_NAMED)));
    let problem =
        Problem::new(Flaw::Mismatch, severity, Confidence::Certain, summary).detail(words.join("\n"));
    Some(problem.cite(faults.into_iter().next()?.lines))
}

/// How bad a change is, and what to call it. A VM may hide NUMA nodes and links, which a file then rightly adds.
fn judge(change: &Change, overlay: &Overlay<'_>) -> Option<(Severity, &'static str)> {
    use Severity::{Note, Warning};
    const ADDS_NODES: (Severity, &str) =
        (Note, "the file adds NUMA nodes that the dump does not show, so some paths get longer");
    let machine = &overlay.dump.topology;
    let nodes = |topology: &Topology| {
        let mut nodes: Vec<_> =
            topology.cpus.iter().filter(|cpu| cpu.host == change.host).map(|cpu| cpu.numa).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    };
    let shows_nodes = nodes(machine).iter().flatten().count() > 1;
    let adds_nodes = !shows_nodes && nodes(&overlay.after).len() > 1;
    let is_flat = machine.flat_virtual_sign().is_some();
    let cores = |text: &str| text.parse::<CpuSet>().ok();
    let is_offline = |real: &CpuSet, given: &CpuSet| {
        shows_nodes && machine.cpus.iter().all(|cpu| cpu.cores.intersection(given).is_subset(real))
    };
    Some(match (change.what, change.direction) {
        (Changed::Presence, _) => {
            (Warning, "the file loses network ports, since what stands above them is no switch here")
        }
        (Changed::Numa, _) if shows_nodes && change.before.parse::<u32>().is_ok() => {
            (Warning, "the file puts devices on the wrong NUMA node")
        }
        (Changed::Cores, _) => match (cores(&change.before), cores(&change.after)) {
            (Some(real), Some(given)) if adds_nodes && given.is_subset(&real) => return None,
            (Some(real), Some(given)) if real.is_subset(&given) && is_offline(&real, &given) => (
                Note,
                "the file names more cores than the dump, as for a host with SMT on; NCCL passes over them",
            ),
            (Some(_), Some(_)) => (Warning, "the file gives GPUs the wrong cores"),
            _ => return None,
        },
        (Changed::DeviceNumber, _) => (Warning, "the file numbers GPUs otherwise than the driver does"),
        (Changed::GpuPaths | Changed::NicPaths, Direction::Worse)
            if adds_nodes && change.after.starts_with("SYS") && change.before.starts_with("PHB") =>
        {
            ADDS_NODES
        }
        (Changed::NearestNic | Changed::GpuPaths | Changed::NicPaths, Direction::Worse) => {
            (Warning, "the file makes paths worse")
        }
        (Changed::NearestNic | Changed::GpuPaths | Changed::NicPaths | Changed::Numa, _) => return None,
        (Changed::Pcie, Direction::Better) if is_flat || !change.before.contains(" x") => return None,
        (_, Direction::Better) => (Warning, "the file claims more than the machine has, which hides a fault"),
        _ => (Warning, "the file claims less than the machine has"),
    })
}

fn real_device<'a>(dump: &'a Dump, pci: &Element) -> Option<&'a Element> {
    dump.root.descendants().find(|real| real.name == "pci" && real.get("busid") == pci.get("busid"))
}

/// The devices of a file: its `<pci>` elements that hold no others.
fn leaves(file: &Element) -> impl Iterator<Item = &Element> {
    file.descendants().filter(|element| element.name == "pci" && element.named("pci").next().is_none())
}

/// Bus ids and names that the dump lacks. A dump holds only what its job used, so that is a fault only where the
/// file also fails to name a device that the dump has.
fn unmatched(overlay: &Overlay<'_>) -> Option<Problem> {
    let file = &overlay.file;
    let machine = &overlay.dump.topology;
    let is_port = |net: &Element| {
        machine.nets.iter().any(|own| own.name.is_some() && own.name.as_deref() == net.get("name"))
    };
    let matches_nothing =
        |pci: &&Element| real_device(overlay.dump, pci).is_none() && !pci.descendants().any(is_port);
    let strays: Vec<_> = leaves(file).filter(matches_nothing).collect();
    let first = strays.first()?;
    let may_be =
        |class: Class| strays.iter().any(|pci| [class, Class::Other].contains(&Class::of_device(pci)));
    let is_listed = |address| leaves(file).any(|pci| bus(pci, "busid") == address);
    let is_unnamed = |net: &&Net| file.locate_by("net", "name", &net.label()).is_none();
    let mut slots = Vec::new();
    if may_be(Class::Gpu) {
        slots.extend(machine.gpus.iter().map(|gpu| &gpu.slot));
    }
    if may_be(Class::Nic) {
        slots.extend(machine.nets.iter().filter(is_unnamed).map(|net| machine.slot_of(net)));
    }
    let unlisted = slots.into_iter().find(|slot| slot.bus.is_some() && !is_listed(slot.bus));

    let addresses: Vec<_> = strays.iter().take(4).map(|pci| pci.get("busid").unwrap_or("none")).collect();
    let verb = if strays.len() == 1 { "matches" } else { "match" };
    let more = if strays.len() > addresses.len() { ", ..." } else { "" };
    let summary = format!(
        "{} {verb} nothing in the dump: {}{more}",
        counted(strays.len(), "bus id"),
        addresses.join(", ")
    );
    let problem = match unlisted.and_then(|slot| Some((slot, slot.bus?))) {
        Some((slot, address)) => {
            Problem::new(Flaw::Mismatch, Severity::Warning, Confidence::Certain, summary)
                .detail(format!(
                    "NCCL ignores such entries without a word, and leaves {address} where it detects it."
                ))
                .cite([first.line.clone(), slot.line.clone()])
                .fix(remake(overlay.dump))
        }
        None => Problem::new(Flaw::Mismatch, Severity::Note, Confidence::Certain, summary)
            .cite([first.line.clone()])
            .fix("nothing, if the dump's job left those devices out; otherwise see why this host lacks them"),
    };
    Some(problem)
}

fn wrong_kinds(overlay: &Overlay<'_>) -> Vec<Fault> {
    let fault = |pci: &Element| {
        let real = real_device(overlay.dump, pci)?;
        let words = match (Class::of_device(pci), Class::of_device(real)) {
            (Class::Gpu, Class::Nic) => "a NIC, not a GPU",
            (Class::Nic, Class::Gpu) => "a GPU, not a NIC",
            _ => return None,
        };
        let words = format!("{} is {words}", pci.get("busid")?);
        Some(Fault { words, lines: vec![pci.line.clone(), real.line.clone()] })
    };
    leaves(&overlay.file).filter_map(fault).collect()
}

/// The ports that share a switch with a GPU.
fn near_ports<'a>(prediction: &Prediction<'a>, gpu: &Gpu) -> Vec<&'a Net> {
    let is_near =
        |net: &&Net| prediction.to_net(gpu, net).is_some_and(|route| route.path.kind <= PathType::Pxb);
    prediction.topology.nets_on(gpu.slot.host).filter(is_near).collect()
}

/// Each GPU as it is, with its near ports as they are and as they will be.
fn each_gpu<'a>(sides: &[Prediction<'a>; 2]) -> Vec<([&'a Gpu; 2], [Vec<&'a Net>; 2])> {
    let both = |gpu: &'a Gpu| {
        let after = sides[1].topology.gpu_of_rank(gpu.rank?)?;
        Some(([gpu, after], [near_ports(&sides[0], gpu), near_ports(&sides[1], after)]))
    };
    sides[0].topology.gpus.iter().filter_map(both).collect()
}

/// Only a machine that shows its switches can tell which NIC is a GPU's own.
fn wrong_partners(sides: &[Prediction<'_>; 2]) -> Vec<Fault> {
    let fault = |(gpus, [real, given]): ([&Gpu; 2], [Vec<&Net>; 2])| {
        let own = real.first()?;
        let stranger = given.iter().find(|net| real.iter().all(|own| own.dev != net.dev))?;
        let name = gpu_name(sides[0].topology, gpus[0]);
        Some(Fault {
            words: format!(
                "{name} shares a switch with {}, and the file says {}",
                own.label(),
                stranger.label()
            ),
            lines: vec![sides[1].topology.slot_of(stranger).line.clone(), gpus[0].slot.line.clone()],
        })
    };
    each_gpu(sides).into_iter().filter_map(fault).collect()
}

fn left_out(sides: &[Prediction<'_>; 2]) -> Vec<Fault> {
    let gpus = each_gpu(sides);
    if !gpus.iter().any(|(_, [real, given])| real.is_empty() && !given.is_empty()) {
        return Vec::new();
    }
    // A GPU that the file lists without a NIC is meant to have none.
    let is_unlisted = |gpus: &[&Gpu; 2]| gpus[0].slot.line == gpus[1].slot.line;
    let bare =
        gpus.iter().filter(|(gpus, [real, given])| real.is_empty() && given.is_empty() && is_unlisted(gpus));
    bare.map(|([gpu, _], _)| Fault {
        words: format!(
            "{} is not in the file, and stays far from every NIC",
            gpu_name(sides[0].topology, gpu)
        ),
        lines: vec![gpu.slot.line.clone()],
    })
    .collect()
}

/// Masks that no machine has, which shows even where the dump has none to compare them with.
fn bad_masks(overlay: &Overlay<'_>) -> Vec<Fault> {
    let is_used = |cpu: &&Element| overlay.after.cpus.iter().any(|used| used.line == cpu.line);
    let mask = |cpu: &Element| CpuSet::from_mask(cpu.get("affinity").filter(|mask| !mask.is_empty())?).ok();
    let cpus = overlay.file.named("cpu").filter(is_used).filter(|cpu| cpu.get("numaid") != Some("-1"));
    let cpus: Vec<_> = cpus.filter_map(|cpu| Some((cpu, cpu.get("numaid")?, mask(cpu)?))).collect();
    let fault = |(position, (cpu, node, cores)): (usize, &(&Element, &str, CpuSet))| {
        if cores.is_empty() {
            return Some(Fault { words: format!("node {node} has no cores"), lines: vec![cpu.line.clone()] });
        }
        let overlaps = |(other, own, theirs): &&(&Element, &str, CpuSet)| {
            own != node
                && other.get("affinity_offset") == cpu.get("affinity_offset")
                && !theirs.intersection(cores).is_empty()
        };
        let (other, earlier, theirs) = cpus[..position].iter().find(overlaps)?;
        Some(Fault {
            words: format!("nodes {earlier} and {node} both have cores {}", theirs.intersection(cores)),
            lines: vec![cpu.line.clone(), other.line.clone()],
        })
    };
    cpus.iter().enumerate().filter_map(fault).collect()
}
