//! A GPU or NIC has a narrower or slower PCIe link than others of its model.

use super::faults::{self, Fault, gpu_name};
use crate::host::PciClass;
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::topo::{NarrowLink, Part, Topology};

pub static RULE: Rule = Rule {
    name: "pcie-link-degraded",
    title: "A GPU or NIC has a narrower or slower PCIe link than others of its model",
    explanation: "\
A card trained its PCIe link at fewer lanes or a lower generation than its peers, or sits in a poorer slot. A ring
runs at the pace of its slowest link, so the whole job pays.

Switches do not count, nor does the PCIe link of a GPU that has C2C, nor a NIC whose link still outruns its port.
An idle GPU drops to generation 1 or 2 to save power, which is no fault. Before 2.30.7 NCCL records what a slot
can do, not what it does, so only `nvidia-smi -q` or `lspci` shows a link that trained low. Where a log does not give the
GPUs' models, a difference is a note.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::AllInput,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let found = faults::report(context, &RULE, narrow_links, narrow_widths).map(|finding| {
        context
            .or_topology_file(finding.alternative("the slot is wired that way"), "states that link")
            .confirm("`sudo lspci -vv -s ADDRESS` under load: compare LnkSta with LnkCap")
            .fix(
                "reseat the card or its riser, or move it to a full slot; until then leave it out of the job",
            )
    });
    let is_rated = |topology: &Topology| {
        topology.gpus.iter().filter(|gpu| gpu.slot.link.bandwidth().is_some()).count() > 1
    };
    let was_compared = context.model.topologies_of(context.run).iter().any(|one| is_rated(one.topology));
    let findings = with_other_hosts(context, Vec::from_iter(found), narrow_widths);
    let has_widths = |host: &Readings| host.smi.gpus.iter().any(|gpu| gpu.width.is_some());
    if was_compared { Outcome::judged(findings) } else { judged_if(context, has_widths, findings) }
}

fn narrow_links(topology: &Topology) -> Vec<Fault<'_>> {
    let fault = |NarrowLink { part, slot, peer }| {
        let gpu = if let Part::Gpu(index) = part { Some(&topology.gpus[index]) } else { None };
        let nic = || format!("NIC {}", slot.bus.map(|bus| bus.to_string()).unwrap_or_default());
        let name = gpu.map_or_else(nic, |gpu| gpu_name(topology, gpu));
        let peers = if slot.ids.is_some() { "others of its model" } else { "others" };
        Fault {
            host: slot.host,
            gpu,
            words: format!("{name} has a PCIe link of {}, and {peers} have {}", slot.link, peer.link),
            lines: [slot.line.clone(), peer.line.clone()],
            confidence: match slot.ids {
                // A log gives only GB/s, in which an idle GPU's low generation can pass for a narrow link.
                Some(_) if slot.link.stated.is_some_and(|bandwidth| bandwidth < 3.0) => Possible,
                Some(_) if slot.link.stated.is_some() => Likely,
                Some(_) => Certain,
                None if gpu.is_none_or(|gpu| gpu.sm.is_some()) || topology.nvswitch.is_some() => Likely,
                None => Possible,
            },
        }
    };
    topology.narrow_links().into_iter().map(fault).collect()
}

/// A device's current width and the most it can do.
struct Width<'a> {
    label: String,
    model: Option<&'a str>,
    lanes: (u32, u32),
    evidence: [&'a Evidence; 2],
}

/// Widths only: an idle GPU lowers its generation to save power.
fn narrow_widths(host: &Readings) -> Option<Finding> {
    // Grace reaches its GPU over C2C, and keeps a one-lane PCIe link for management.
    let on_grace = host.smi.gpus.iter().any(|gpu| gpu.is_in_rack());
    let on_pcie = if on_grace { &[] } else { &host.smi.gpus[..] };
    let queried = on_pcie.iter().enumerate().filter_map(|(index, gpu)| {
        let now = gpu.width.as_ref()?;
        let most = gpu.max_width.as_ref()?;
        let model = gpu.name.as_ref().map(|name| name.value.as_str());
        Some(Width {
            label: format!("GPU {index}"),
            model,
            lanes: (now.value, most.value),
            evidence: [&now.evidence, &most.evidence],
        })
    });
    let lacks_widths = host.smi.gpus.iter().all(|gpu| gpu.width.is_none());
    let gpus: Vec<_> = if lacks_widths { host.pci.of_class(PciClass::Gpu).collect() } else { Vec::new() };
    let gpus = gpus.into_iter().filter(|gpu| {
        !["GH200", "GB200", "GB300", "2342", "2348", "2941"].iter().any(|name| gpu.description.contains(name))
    });
    let nics = host.pci.of_class(PciClass::RdmaNic).filter(|nic| nic.bus_id.packed() & 0xf == 0);
    let listed =
        gpus.map(|gpu| ("GPU", gpu)).chain(nics.map(|nic| ("NIC", nic))).filter_map(|(kind, device)| {
            let now = device.link.as_ref()?;
            let most = device.max_link.as_ref()?;
            let label = format!("{kind} {}", device.bus_id);
            let lanes = (now.value.width, most.value.width);
            Some(Width {
                label,
                model: Some(&device.description),
                lanes,
                evidence: [&now.evidence, &device.evidence],
            })
        });
    let all: Vec<_> = queried.chain(listed).collect();
    let has_wider_peer = |one: &Width| {
        all.iter().any(|other| {
            other.model == one.model && other.lanes.1 == one.lanes.1 && other.lanes.0 > one.lanes.0
        })
    };
    let narrow: Vec<_> = all.iter().filter(|one| (1..one.lanes.1).contains(&one.lanes.0)).collect();
    let odd = narrow.iter().any(|one| has_wider_peer(one));
    let first = narrow.iter().find(|one| has_wider_peer(one)).or(narrow.first())?;
    let alike: Vec<_> = narrow.iter().filter(|one| one.lanes == first.lanes).collect();
    let (now, most) = first.lanes;
    let summary =
        format!("PCIe runs at x{now} instead of x{most} for {}", some_of(alike.iter().map(|one| &one.label)));
    // Half the lanes on every card of a model is how many boards are wired.
    let by_design = !odd && now * 2 >= most;
    let finding = Finding::new(
        RULE.name,
        RULE.owner,
        if by_design { Note } else { Warning },
        if odd { Certain } else { Likely },
        summary,
    )
    .fix("reseat the card or its riser, and check the slot's width and bifurcation in the firmware")
    .cite(alike.iter().take(2).flat_map(|one| one.evidence).cloned());
    Some(if odd { finding } else { finding.alternative("the slot is wired for fewer lanes") })
}
