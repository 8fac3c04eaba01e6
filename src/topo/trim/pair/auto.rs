//! Finds each GPU's NICs from the bare-metal host's matrix, or guesses them from NUMA nodes and bus order.

use super::{Group, PairError, port_list};
use crate::host::{SmiLink, TopoMatrix};
use crate::topo::model::{Gpu, Net, Topology};
use crate::types::words::counted;

/// The ports of one adapter.
type Adapter<'a> = Vec<&'a Net>;

/// The groups, and a sentence on what they rest on.
pub(super) fn groups<'a>(
    topology: &'a Topology,
    host: usize,
    matrix: Option<&TopoMatrix>,
) -> Result<(Vec<Group<'a>>, String), PairError> {
    let near = matrix.map(near_nics).filter(|rows| rows.iter().any(|nics| !nics.is_empty()));
    if let Some(near) = near {
        return by_matrix(topology, host, &near);
    }
    let (groups, basis) = guess(topology, host)?;
    let unused = if matrix.is_some() {
        "The matrix shows no NIC next to a GPU, so it is not the bare-metal host's. "
    } else {
        ""
    };
    Ok((groups, format!("{unused}This pairing is a guess, from {basis} of the GPUs and the fastest NICs.")))
}

/// Whether a GPU shares a switch with a NIC, or reaches one over C2C.
pub(super) fn has_near_nic(topology: &Topology, gpu: &Gpu) -> bool {
    topology.nets_on(gpu.slot.host).any(|net| is_near(topology, gpu, net))
}

fn is_near(topology: &Topology, gpu: &Gpu, net: &Net) -> bool {
    let slot = topology.slot_of(net);
    let over_c2c = topology.c2c_bandwidth(gpu) > 0.0 && slot.cpu == gpu.slot.cpu && slot.bus.is_some();
    over_c2c || topology.top(slot).node == topology.top(&gpu.slot).node
}

/// The adapters with the fastest ports, in bus order. Slower ones serve storage and management.
fn fastest(topology: &Topology, host: usize) -> Result<Vec<Adapter<'_>>, PairError> {
    let mut ports: Vec<_> =
        topology.nets_on(host).filter(|net| topology.slot_of(net).bus.is_some()).collect();
    if ports.iter().any(|net| net.gdr == Some(true)) {
        ports.retain(|net| net.gdr == Some(true));
    }
    let speed = |net: &Net| net.bandwidth.unwrap_or(0.0);
    let best = ports.iter().map(|net| speed(net)).reduce(f32::max).ok_or(PairError::NoNics)?;
    ports.retain(|net| speed(net) == best);
    ports.sort_by_key(|net| (topology.slot_of(net).bus, net.dev));
    let card = |net: &Net| topology.slot_of(net).bus.map(|bus| bus.packed() >> 4);
    Ok(ports.chunk_by(|a, b| card(a) == card(b) && a.guid == b.guid).map(<[_]>::to_vec).collect())
}

fn guess(topology: &Topology, host: usize) -> Result<(Vec<Group<'_>>, &'static str), PairError> {
    let mut adapters = fastest(topology, host)?;
    let all = topology.devices_on(host);
    adapters.retain(|ports| !all.iter().any(|gpu| is_near(topology, gpu, ports[0])));
    let mut gpus: Vec<_> = all.into_iter().filter(|gpu| !has_near_nic(topology, gpu)).collect();
    if gpus.is_empty() {
        return Err(PairError::NothingToPair);
    }
    gpus.sort_by_key(|gpu| gpu.slot.bus);
    let mut nodes: Vec<_> = gpus.iter().map(|gpu| gpu.slot.cpu).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let node_of = |ports: &Adapter<'_>| topology.slot_of(ports[0]).cpu;
    let on_node = |&node: &usize| {
        let gpus: Vec<_> = gpus.iter().copied().filter(|gpu| gpu.slot.cpu == node).collect();
        let own: Vec<_> = adapters.iter().filter(|ports| node_of(ports) == node).cloned().collect();
        if own.is_empty() { Some(Vec::new()) } else { deal(&gpus, &own) }
    };
    // No device leaves a NUMA node that the dump gives it.
    let is_on_one_node =
        |group: &Group<'_>| group.gpus.iter().all(|gpu| gpu.slot.cpu == group.gpus[0].slot.cpu);
    let (groups, basis) = if adapters.iter().all(|ports| topology.cpus[node_of(ports)].numa.is_none()) {
        (deal(&gpus, &adapters).filter(|groups| groups.iter().all(is_on_one_node)), "the bus order")
    } else {
        let each: Option<Vec<_>> = nodes.iter().map(on_node).collect();
        (each.map(|groups| groups.concat()), "the NUMA nodes and the bus order")
    };
    let lacking = counted(gpus.len(), "GPU");
    match groups.filter(|groups| !groups.is_empty()) {
        Some(groups) => Ok((groups, basis)),
        None if adapters.is_empty() => {
            Err(PairError::CannotTell(format!("no fast NIC is left for {lacking} without one")))
        }
        None => Err(PairError::CannotTell(format!(
            "the fastest NICs ({}) do not divide evenly among {lacking}, NUMA node by NUMA node",
            port_list(adapters.concat())
        ))),
    }
}

/// Shares out adapters in order, if one number divides the other.
fn deal<'a>(gpus: &[&'a Gpu], adapters: &[Adapter<'a>]) -> Option<Vec<Group<'a>>> {
    let groups = gpus.len().min(adapters.len());
    if groups == 0 || !gpus.len().is_multiple_of(groups) || !adapters.len().is_multiple_of(groups) {
        return None;
    }
    let shares = gpus.chunks(gpus.len() / groups).zip(adapters.chunks(adapters.len() / groups));
    Some(shares.map(|(gpus, adapters)| Group { gpus: gpus.to_vec(), ports: adapters.concat() }).collect())
}

/// For each GPU of a matrix, the rows and names of its nearest NICs, if those are behind a switch with it.
fn near_nics(matrix: &TopoMatrix) -> Vec<Vec<(usize, &str)>> {
    let of_gpu = |(row, _)| {
        let links =
            || matrix.nics().filter_map(move |(column, nic)| Some((matrix.link(row, column)?, column, nic)));
        let best =
            links().map(|(link, ..)| link).filter(|link| matches!(link, SmiLink::Pix | SmiLink::Pxb)).min();
        links()
            .filter(|(link, ..)| Some(*link) == best)
            .map(|(_, column, nic)| (column, nic.name.as_str()))
            .collect()
    };
    matrix.gpus().map(of_gpu).collect()
}

/// A VM numbers the NICs that it is given anew, so the host's names hold only if each GPU finds one of its own.
fn by_matrix<'a>(
    topology: &'a Topology,
    host: usize,
    near: &[Vec<(usize, &str)>],
) -> Result<(Vec<Group<'a>>, String), PairError> {
    const BY_NAME: &str = "The pairing is that of the matrix. It holds if the VM numbers its GPUs and names \
                           its NICs as that host does.";
    const BY_ORDER: &str = "The pairing is that of the matrix, whose NICs have other names here. Matching \
                            them in order to the fastest NICs is a guess.";
    let gpus = topology.devices_on(host);
    if gpus.len() != near.len() {
        return Err(PairError::CannotTell(format!(
            "the matrix has {} and the dump {}, so it is not known which is which",
            counted(near.len(), "GPU"),
            gpus.len()
        )));
    }
    let adapters = fastest(topology, host)?;
    let named = |name: &str| topology.nets_on(host).find(|net| net.label().split('+').any(|own| own == name));
    let has_own =
        |nics: &Vec<(usize, &str)>| nics.is_empty() || nics.iter().any(|(_, name)| named(name).is_some());
    let mut rows: Vec<_> = near.iter().flatten().map(|&(row, _)| row).collect();
    rows.sort_unstable();
    rows.dedup();
    let ports = adapters.concat();
    let in_order: Vec<Adapter<'a>> =
        if rows.len() == ports.len() { ports.iter().map(|&port| vec![port]).collect() } else { adapters };
    let keeps_names = near.iter().all(has_own);
    if !keeps_names && rows.len() != in_order.len() {
        return Err(PairError::CannotTell(format!(
            "the matrix has {} next to its GPUs, which match the dump's fastest ({}) neither in name nor in number",
            counted(rows.len(), "NIC"),
            port_list(ports)
        )));
    }
    let ports_of = |&(row, name): &(usize, &str)| {
        if keeps_names {
            Vec::from_iter(named(name))
        } else {
            in_order[rows.partition_point(|&other| other < row)].clone()
        }
    };
    let mut groups = Vec::new();
    for (gpu, nics) in gpus.into_iter().zip(near).filter(|(_, nics)| !nics.is_empty()) {
        Group { gpus: vec![gpu], ports: nics.iter().flat_map(ports_of).collect() }.join(&mut groups);
    }
    Ok((groups, if keeps_names { BY_NAME } else { BY_ORDER }.to_owned()))
}
