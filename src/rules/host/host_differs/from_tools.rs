//! A host's traits, as its own tools show them.

use std::collections::BTreeMap;

use super::machine::{Machine, Trait, Weight};
use crate::host::{Limit, PciClass, is_card_model};
use crate::rules::host::prelude::*;
use crate::topo::Item;

type Reader = fn(&Readings) -> Option<Cited<String>>;

/// The traits that hosts of any kind should share.
const TRAITS: &[(&str, Weight, Reader)] = &[
    ("driver", Weight::Setup, |host| host.smi.driver_version.clone().or(host.facts.driver.clone())),
    ("GPUs", Weight::Setup, gpus),
    ("active RDMA ports", Weight::Setup, ports),
    ("nvidia-peermem", Weight::Setup, |host| {
        worded(host.peermem(), |&loaded| if loaded { "loaded" } else { "missing" }.into())
    }),
    ("IOMMU", Weight::Setup, |host| worded(host.iommu(), |mode| format!("{mode:?}").to_lowercase())),
    ("memlock", Weight::Setup, |host| {
        worded(host.facts.memlock.clone(), |limit| match limit {
            // Some systems set it to a share of memory, which differs a little from host to host.
            Limit::Bytes(size) if *size < 1 << 30 => bytes(*size),
            _ => "ample".into(),
        })
    }),
    ("kernel", Weight::Note, |host| host.facts.kernel.clone()),
    ("CPU", Weight::Note, |host| host.cpus.model.clone()),
];

fn worded<T>(fact: Option<Cited<T>>, words: fn(&T) -> String) -> Option<Cited<String>> {
    fact.map(|fact| Cited { value: words(&fact.value), evidence: fact.evidence })
}

fn gpus(host: &Readings) -> Option<Cited<String>> {
    let name = host.smi.gpus.first()?.name.as_ref()?;
    Some(Cited {
        value: format!("{} x {}", host.smi.gpus.len(), name.value),
        evidence: name.evidence.clone(),
    })
}

/// `8 at 400 Gb/s + 2 at 100 Gb/s`, with the line of a port that is down or else the slowest.
fn ports(host: &Readings) -> Option<Cited<String>> {
    let (active, down): (Vec<_>, Vec<_>) =
        host.ib_ports.iter().partition(|port| port.is_active() == Some(true));
    let rates = active.iter().map(|port| port.rate.as_ref()).collect::<Option<Vec<_>>>()?;
    let mut counts = BTreeMap::<u32, usize>::new();
    rates.iter().for_each(|rate| *counts.entry(rate.value as u32).or_default() += 1);
    let words: Vec<_> = counts.iter().rev().map(|(rate, count)| format!("{count} at {rate} Gb/s")).collect();
    let slowest = rates.iter().min_by(|a, b| a.value.total_cmp(&b.value)).map(|rate| rate.evidence.clone());
    let evidence = down.first().and_then(|port| lines(&port.state).next()).or(slowest)?;
    Some(Cited { value: if words.is_empty() { "none".into() } else { words.join(" + ") }, evidence })
}

/// Files, ids and addresses are each host's own.
pub(super) fn is_job_wide(name: &str) -> bool {
    name.starts_with("NCCL_") && !["FILE", "HOSTID", "ADDR", "DEBUG"].iter().any(|part| name.contains(part))
}

fn variable(host: &Readings, name: &str) -> Option<Cited<String>> {
    let unset = || host.probes.iter().find(|probe| probe.value.command == crate::host::key::COMMAND);
    host.facts
        .variables
        .get(name)
        .cloned()
        .or_else(|| unset().map(|probe| Cited { value: "unset".into(), evidence: probe.evidence.clone() }))
}

/// `variables` are the NCCL variables that any host has set.
pub(super) fn describe(machine: &mut Machine, host: &Readings, variables: &[&String]) {
    let of_table = TRAITS.iter().map(|&(name, weight, read)| (name, weight, read(host)));
    let of_variables = variables.iter().map(|name| (name.as_str(), Weight::Setup, variable(host, name)));
    for (name, weight, fact) in of_table.chain(of_variables) {
        machine.add(fact.map(|fact| Trait::stated(name, weight, fact.value, fact.evidence)));
    }
    let name = host.smi.gpus.first().and_then(|gpu| Some(gpu.name.as_ref()?.value.as_str()));
    let name = name.or_else(|| host.nvlinks.first()?.model());
    machine.model = machine.model.take().or(name.map(str::to_owned));
    nvlinks(machine, host);
    pcie_links(machine, host);
    let nodes = || host.cpus.nodes.values().filter(|node| !node.value.is_empty());
    machine.add(nodes().next().map(|first| {
        Trait::stated(
            "NUMA nodes with cores",
            Weight::Setup,
            nodes().count().to_string(),
            first.evidence.clone(),
        )
        .of_kind()
    }));
}

fn nvlinks(machine: &mut Machine, host: &Readings) {
    let mut counts = Vec::new();
    let mut rates = Vec::new();
    for gpu in &host.nvlinks {
        let line = gpu.inactive().next().or_else(|| gpu.links.values().next().map(|link| &link.evidence));
        counts.extend(line.map(|line| Item::new(gpu.active(), gpu.active() as f32, line)));
        let active = gpu.links.values().filter_map(|link| Some((link.value?, &link.evidence)));
        rates.extend(active.map(|(rate, line)| Item::new(format!("{rate} GB/s"), rate as f32, line)));
    }
    let has_inactive = host.nvlinks.iter().any(|gpu| gpu.inactive().next().is_some());
    let is_fixed_by_model =
        host.nvlinks.iter().all(|gpu| gpu.model().is_some_and(|model| !is_card_model(model)));
    let links = Trait::of_devices("NVLinks per GPU", Weight::Hardware, &counts);
    machine.add(links.map(|links| Trait { is_fixed_by_model, ..links.reported_if(has_inactive) }));
    machine.add(Trait::of_devices("NVLink speed", Weight::Hardware, &rates));
}

fn pcie_links(machine: &mut Machine, host: &Readings) {
    let lanes = |width: u32, line| Item::new(format!("x{width}"), width as f32, line);
    let links = |class| {
        host.pci.of_class(class).filter_map(|device| device.link.as_ref()).filter(|link| link.value.width > 0)
    };
    let widths = |class| links(class).map(|link| lanes(link.value.width, &link.evidence)).collect::<Vec<_>>();
    // An idle GPU drops to 2.5 or 5 GT/s.
    let speeds = |class| {
        let rates = links(class).filter_map(|link| Some((link.value.gigatransfers?, &link.evidence)));
        let busy = rates.filter(|&(rate, _)| class != PciClass::Gpu || rate > 5.0);
        busy.map(|(rate, line)| Item::new(format!("{rate} GT/s"), rate as f32, line)).collect::<Vec<_>>()
    };
    let queried = host.smi.gpus.iter().filter_map(|gpu| gpu.width.as_ref());
    let queried: Vec<_> = queried.map(|width| lanes(width.value, &width.evidence)).collect();
    for (name, items) in [
        ("PCIe width of GPUs", queried),
        ("PCIe width of GPUs", widths(PciClass::Gpu)),
        ("PCIe width of NICs", widths(PciClass::RdmaNic)),
    ] {
        machine.add(Trait::of_devices(name, Weight::Hardware, &items).map(|own| own.reported_if(true)));
    }
    machine.add(Trait::of_devices("PCIe speed of GPUs", Weight::Hardware, &speeds(PciClass::Gpu)));
    machine.add(Trait::of_devices("PCIe speed of NICs", Weight::Hardware, &speeds(PciClass::RdmaNic)));
}
