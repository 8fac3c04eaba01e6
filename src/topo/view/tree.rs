//! One host as a tree of NUMA nodes, switches, GPUs and NICs.

use petgraph::graph::NodeIndex;

use super::{WIDTH, gpu_name};
use crate::topo::model::{Cpu, CpuMaker, Gpu, Link, Net, Part, Slot, Topology, TopologySource};
use crate::types::words::{counted, printable};

pub(super) fn draw(topology: &Topology, host: usize) -> String {
    let mut cpus: Vec<_> = topology.cpus.iter().filter(|cpu| cpu.host == host).collect();
    cpus.sort_by_key(|cpu| cpu.numa);
    let mut text = String::new();
    for cpu in cpus {
        write_facts(&mut text, "", "", &cpu_facts(cpu));
        branch(&mut text, topology, cpu.node, "");
    }
    text
}

fn branch(text: &mut String, topology: &Topology, node: NodeIndex, indent: &str) {
    let children = topology.children(node);
    for (position, &part) in children.iter().enumerate() {
        let Some(slot) = topology.slot(part) else { continue };
        let (fork, bar) =
            if position + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let facts = match part {
            Part::Gpu(gpu) => {
                [gpu_facts(topology, &topology.gpus[gpu]), link_facts(topology, &topology.gpus[gpu])].concat()
            }
            Part::Nic(nic) => nic_facts(topology, nic),
            _ => {
                let kind = if topology.children(slot.node).is_empty() { "device" } else { "switch" };
                [vec![kind.to_owned()], slot_facts(slot)].concat()
            }
        };
        let below = format!("{indent}{bar}");
        write_facts(text, &format!("{indent}{fork}"), &below, &facts);
        branch(text, topology, slot.node, &below);
    }
}

/// Writes facts two spaces apart, going on in the next line when one is full.
fn write_facts(text: &mut String, first_indent: &str, next_indent: &str, facts: &[String]) {
    let mut line = first_indent.to_owned();
    for (index, fact) in facts.iter().filter(|fact| !fact.is_empty()).enumerate() {
        if index > 0 && line.chars().count() + 2 + fact.chars().count() > WIDTH {
            text.push_str(&(std::mem::replace(&mut line, next_indent.to_owned()) + "\n"));
        }
        line.push_str(if index > 0 { "  " } else { "" });
        line.push_str(&printable(fact));
    }
    text.push_str(&(line + "\n"));
}

fn cpu_facts(cpu: &Cpu) -> Vec<String> {
    let maker = match cpu.maker {
        CpuMaker::Intel(_) => "Intel",
        CpuMaker::Amd => "AMD",
        CpuMaker::Zhaoxin { .. } => "Zhaoxin",
        CpuMaker::Arm => "Arm",
        CpuMaker::Power => "POWER",
        CpuMaker::Unknown => "",
    };
    let numa = cpu.numa.map_or("NUMA node unknown".to_owned(), |numa| format!("NUMA {numa}"));
    // A list of every other core outruns a line.
    let list = cpu.cores.to_string();
    let ranges: Vec<_> = list.split_inclusive(',').collect();
    let mut cores: Vec<_> = ranges.chunks(12).map(<[_]>::concat).collect();
    cores.iter_mut().take(1).for_each(|first| first.insert_str(0, "cores "));
    [vec![numa, maker.to_owned()], cores].concat()
}

fn slot_facts(slot: &Slot) -> Vec<String> {
    let facts =
        [slot.bus.map(|bus| bus.to_string()), Some(slot.link.to_string()).filter(|link| !link.is_empty())];
    facts.into_iter().flatten().collect()
}

pub(super) fn gpu_facts(topology: &Topology, gpu: &Gpu) -> Vec<String> {
    let rank =
        gpu.rank.filter(|rank| rank.0 != topology.device_number(gpu)).map(|rank| format!("rank {rank}"));
    let partition = gpu.partition.map(|partition| format!("partition {partition}"));
    let no_gdr = (gpu.gdr == Some(false)).then(|| "no GDR".to_owned());
    [Some(gpu_name(topology, gpu)), partition, rank, gpu.model()]
        .into_iter()
        .flatten()
        .chain(slot_facts(&gpu.slot))
        .chain(no_gdr)
        .collect()
}

fn link_facts(topology: &Topology, gpu: &Gpu) -> Vec<String> {
    let fabric = topology.fabric();
    let mut to_switch = None;
    let mut switch_bandwidth = 0.0;
    let mut others = Vec::new();
    for (link, far) in topology.fast_links(gpu) {
        let far = match far {
            Part::Gpu(peer) => gpu_name(topology, &topology.gpus[peer]),
            Part::NvSwitch => String::new(),
            _ => "CPU".to_owned(),
        };
        match link {
            Link::Nvlink { count, bandwidth } if far.is_empty() => {
                *to_switch.get_or_insert(0) += count;
                switch_bandwidth += bandwidth.unwrap_or(0.0);
            }
            Link::Nvlink { count: 0, bandwidth: Some(bandwidth) } => {
                others.push(format!("{fabric} {bandwidth} GB/s to {far}"))
            }
            Link::Nvlink { count, .. } => others.push(format!("{fabric} x{count} to {far}")),
            Link::C2c(bandwidth) => others.push(format!("C2C {bandwidth:.0} GB/s")),
            _ => {}
        }
    }
    let to_switch = to_switch.map(|count| match topology.origin {
        TopologySource::Print => format!("NVSwitch {switch_bandwidth} GB/s"),
        _ => format!("NVSwitch x{count}"),
    });
    let unseen = gpu.nvlinks.filter(|&count| count > 0 && to_switch.is_none() && others.is_empty());
    let unseen = unseen.map(|count| format!("{} to GPUs not listed", counted(count as usize, fabric)));
    // Ranks that share the far GPU have a link each.
    others.dedup();
    to_switch.into_iter().chain(others).chain(unseen).collect()
}

fn nic_facts(topology: &Topology, index: usize) -> Vec<String> {
    let nic = &topology.nics[index];
    let ports: Vec<&Net> = topology.nets.iter().filter(|net| net.nic == index).collect();
    let port = |net: &&Net| {
        let speed = net.bandwidth.map(|bandwidth| format!("{} Gb/s", bandwidth * 8.0));
        let no_gdr = (net.gdr == Some(false)).then(|| "no GDR".to_owned());
        [Some(format!("NIC{}", net.dev)), net.name.clone(), speed, no_gdr]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("  ")
    };
    let mut facts: Vec<_> = ports.iter().map(port).collect();
    if facts.is_empty() {
        facts.push("NIC".to_owned());
    }
    facts.extend(nic.slot.ids.map(|ids| ids.to_string()));
    facts.extend(if nic.is_virtual { vec!["virtual".to_owned()] } else { slot_facts(&nic.slot) });
    facts
}
