//! What a topology file lacks or misspells that NCCL cannot make up for.

use super::{Flaw, Problem, trim_command};
use crate::finding::{Confidence, Severity};
use crate::topo::from_xml::{self, Class};
use crate::topo::strict::element_slots;
use crate::topo::trim::is_surely_made_up;
use crate::topo::xml::Element;
use crate::types::{BusId, CpuSet, Version};

/// A fault of one element: how bad, what, and the remedy.
type Gap = (Severity, &'static str, &'static str);

/// One problem for each kind of gap, citing the first elements that have it.
pub(super) fn find(system: &Element) -> Vec<Problem> {
    let mut kinds: Vec<(Gap, Vec<&Element>)> = Vec::new();
    for (element, gap) in system.descendants().filter_map(|element| Some((element, gap_of(element)?))) {
        match kinds.iter_mut().find(|(known, _)| *known == gap) {
            Some((_, elements)) => elements.push(element),
            None => kinds.push((gap, vec![element])),
        }
    }
    let problem = |((severity, summary, fix), elements): (Gap, Vec<&Element>)| {
        let lines = elements.into_iter().take(2).map(|element| element.line.clone());
        Problem::new(Flaw::Invalid, severity, Confidence::Likely, summary).cite(lines).fix(fix)
    };
    kinds.into_iter().map(problem).collect()
}

fn gap_of(element: &Element) -> Option<Gap> {
    const DROP_NICS: &str = "add the attributes, or remove every <nic>, as `ncclscope trim` does";
    let lacks = |keys: &[&str]| keys.iter().any(|key| element.get(key).is_none());
    // NCCL completes the elements above a device that it detects, but not those above a <net> it is given.
    let holds_net = || element.descendants().any(|below| below.name == "net");
    let is_left_as_it_is = || {
        let is_gpu = |below: &Element| Class::of_device(below) == Class::Gpu || below.name == "gpu";
        holds_net() && !element.descendants().any(is_gpu)
    };
    let lacks_link = lacks(&["link_speed", "link_width"]);
    Some(match element.name.as_str() {
        "cpu" if lacks(&["numaid"]) => {
            (Severity::Error, "a <cpu> has no `numaid`, so start-up fails", "add it")
        }
        "cpu"
            if element
                .get("affinity")
                .is_some_and(|mask| !mask.is_empty() && CpuSet::from_mask(mask).is_err()) =>
        {
            (
                Severity::Warning,
                "an `affinity` is not a hexadecimal mask, so NCCL picks the wrong cores",
                "copy /sys/devices/system/node/nodeN/cpumap, or leave the attribute out",
            )
        }
        "cpu"
            if holds_net()
                && (lacks(&["arch"]) || lacks(&["affinity"]) && element.get("numaid") != Some("-1")) =>
        {
            (
                Severity::Warning,
                "a <cpu> above a <net> lacks `affinity` or `arch`, so ranks disagree and NCCL sees it twice",
                DROP_NICS,
            )
        }
        "pci" if from_xml::bus(element, "busid").is_none() => (
            Severity::Warning,
            "a <pci> has no valid `busid`, so it matches no device",
            "write the address as /sys/bus/pci/devices does, such as 0000:1b:00.0",
        ),
        "pci"
            if element.get("busid").is_some_and(is_unmatchable) && element.named("pci").next().is_none() =>
        {
            (
                Severity::Warning,
                "a `busid` is not spelled as NCCL looks it up, so the device's place is ignored",
                "write it in lower case with a four-digit domain, such as 0000:1b:00.0",
            )
        }
        "pci" if (lacks_link || lacks(&["class"])) && is_left_as_it_is() => (
            Severity::Error,
            "a <pci> above a <net> lacks `class`, `link_speed` or `link_width`, so start-up fails",
            DROP_NICS,
        ),
        "pci" if is_surely_made_up(element) && lacks(&["class"]) => {
            (Severity::Error, "a made-up switch has no `class`, so start-up fails", "add class=\"0x060400\"")
        }
        "pci" if is_surely_made_up(element) && lacks_link => (
            Severity::Warning,
            "a made-up switch lacks `link_speed` or `link_width`, so NCCL rates it at 12 GB/s",
            "add the real link, such as link_speed=\"32.0 GT/s PCIe\" link_width=\"16\"",
        ),
        "pci" if from_xml::link(element).is_misread() => (
            Severity::Warning,
            "NCCL does not know this spelling of `link_speed`, and takes it for 8 GT/s",
            "write it as \"16 GT/s\" or \"16.0 GT/s PCIe\"",
        ),
        _ => return None,
    })
}

/// NCCL finds a device by comparing text with the name that sysfs gives it.
fn is_unmatchable(address: &str) -> bool {
    address.parse::<BusId>().is_ok_and(|bus| bus.to_string() != address)
}

/// A file that loads can still leave too few slots for the GPU and the NICs that each rank adds.
pub(super) fn no_room(system: &Element, elements: usize, version: Version) -> Option<Problem> {
    const FOR_THE_GPU: usize = 3;
    let is_bare_nic = |pci: &&Element| Class::of_device(pci) == Class::Nic && pci.children.is_empty();
    let needed = elements + FOR_THE_GPU + 2 * system.descendants().filter(is_bare_nic).count();
    let slots = element_slots(version);
    let summary =
        format!("the file takes {elements} of NCCL's {slots} elements, too many for what it then detects");
    let problem = Problem::new(Flaw::Invalid, Severity::Warning, Confidence::Likely, summary)
        .cite([system.line.clone()])
        .fix(format!("remove devices that NCCL does not use, or: {}", trim_command(system)));
    (needed > slots).then_some(problem)
}
