//! Narrow PCIe links, from nvidia-smi and lspci.

use crate::host::PciClass;
use crate::rules::host::prelude::*;

/// A device's current width and the most it can do.
struct Width<'a> {
    label: String,
    model: Option<&'a str>,
    lanes: (u32, u32),
    evidence: [&'a Evidence; 2],
}

/// Widths only: an idle GPU lowers its generation to save power.
pub fn narrow_widths(host: &Readings, rule: &Rule) -> Option<Finding> {
    // Grace reaches its GPU over C2C, and keeps a one-lane PCIe link for management.
    let on_grace = host.smi.gpus.iter().any(|gpu| gpu.is_in_rack());
    let queried = host.smi.gpus.iter().enumerate().filter(|_| !on_grace).filter_map(|(index, gpu)| {
        let (now, most) = (gpu.width.as_ref()?, gpu.max_width.as_ref()?);
        let model = gpu.name.as_ref().map(|name| name.value.as_str());
        Some(Width {
            label: format!("GPU {index}"),
            model,
            lanes: (now.value, most.value),
            evidence: [&now.evidence, &most.evidence],
        })
    });
    let gpus =
        host.pci.of_class(PciClass::Gpu).filter(|_| host.smi.gpus.iter().all(|gpu| gpu.width.is_none()));
    let gpus = gpus.filter(|gpu| {
        !["GH200", "GB200", "GB300", "2342", "2348", "2941"].iter().any(|name| gpu.description.contains(name))
    });
    let nics = host.pci.of_class(PciClass::RdmaNic).filter(|nic| nic.bus_id.packed() & 0xf == 0);
    let listed =
        gpus.map(|gpu| ("GPU", gpu)).chain(nics.map(|nic| ("NIC", nic))).filter_map(|(kind, device)| {
            let (now, most) = (device.link.as_ref()?, device.max_link.as_ref()?);
            let (label, lanes) = (format!("{kind} {}", device.bus_id), (now.value.width, most.value.width));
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
        rule.name,
        if by_design { Note } else { Warning },
        if odd { Certain } else { Likely },
        summary,
    )
    .fix("reseat the card or its riser, and check the slot's width and bifurcation in the firmware")
    .cite(alike.iter().take(2).flat_map(|one| one.evidence).cloned());
    Some(if odd { finding } else { finding.alternative("the slot is wired for fewer lanes") })
}
