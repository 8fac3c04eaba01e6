//! A topology and its predictions, for people and as JSON. Judges nothing.

mod json;
mod routes;
mod tree;

pub use json::Report;

use super::model::{Gpu, Topology, TopologySource};
use super::predict::Prediction;
use super::settings::CrossNic;
use crate::text::{table, wrapped};
use crate::types::words::{counted, number_ranges, printable};

const WIDTH: usize = 80;

/// One host's tree, matrices and predictions.
pub fn machine(prediction: &Prediction<'_>, host: usize) -> String {
    let sections = [
        heading(prediction, host),
        tree::draw(prediction.topology, host),
        routes::between_gpus(prediction, host),
        routes::to_nets(prediction, host),
        routes::legend(prediction, host),
        caveats(prediction).iter().map(|caveat| paragraph(caveat)).collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// One GPU's place, cores, nearest NICs and peers.
pub fn one_gpu(prediction: &Prediction<'_>, gpu: &Gpu) -> String {
    let topology = prediction.topology;
    let cpu = topology.cpu_of(gpu);
    let mut rows = vec![["rank".to_owned(), gpu.rank_or_position().to_string()]];
    let mut add = |label: &str, value: String| rows.push([label.to_owned(), value]);
    if topology.hosts.len() > 1 {
        add("host", gpu.slot.host.to_string());
    }
    add("GPU", tree::gpu_facts(topology, gpu).join("  "));
    add("NUMA", cpu.numa.map_or("unknown".to_owned(), |numa| numa.to_string()));
    add("cores", if cpu.cores.is_empty() { "unknown".to_owned() } else { cpu.cores.to_string() });
    for (index, line) in routes::nearest_nets(prediction, gpu).into_iter().enumerate() {
        add(if index == 0 { "nearest NICs" } else { "" }, line);
    }
    for (index, line) in routes::peers(prediction, gpu).into_iter().enumerate() {
        add(if index == 0 { "other ranks" } else { "" }, line);
    }
    table(&rows) + &source_caveats(topology).iter().map(|caveat| paragraph(caveat)).collect::<String>()
}

fn heading(prediction: &Prediction<'_>, host: usize) -> String {
    let topology = prediction.topology;
    let version = prediction.settings.version;
    let gpus = topology.gpus_on(host).count();
    let ports = topology.nets_on(host).count();
    let has_fused = topology.nets_on(host).any(|net| net.label().contains('+'));
    let ports = counted(ports, if has_fused { "network device" } else { "network port" });
    let viewer = if topology.is_rccl {
        format!("RCCL sees them by the rules of {version}")
    } else {
        format!("NCCL {version} sees them")
    };
    let size = format!("{} and {ports}, as {viewer}", counted(gpus, "GPU"));
    if topology.hosts.len() == 1 {
        return paragraph(&size);
    }
    let shape = |host| {
        let gpus = topology
            .gpus_on(host)
            .map(|gpu| (gpu.slot.bus, gpu.slot.link.bandwidth(), topology.nvlink_amount(gpu)));
        let nets = topology.nets_on(host).map(|net| {
            let slot = topology.slot_of(net);
            (slot.bus, slot.link.bandwidth(), net.bandwidth)
        });
        let mut devices: Vec<_> = gpus.chain(nets).collect();
        devices.sort_by_key(|device| device.0);
        devices
    };
    let own = shape(host);
    let hosts = topology.hosts.len();
    let others = number_ranges((0..hosts).filter(|&other| shape(other) != own).map(|other| other as u32));
    let likeness = if others.is_empty() {
        "All hosts are alike.".to_owned()
    } else {
        format!("Host {others} has other devices or links; --host N shows it.")
    };
    paragraph(&format!(
        "Host {host} of {hosts} in one NVLink domain of {} GPUs. {likeness}",
        topology.gpus.len()
    )) + &paragraph(&size)
}

fn caveats(prediction: &Prediction<'_>) -> Vec<String> {
    let mut caveats = source_caveats(prediction.topology);
    let cross_nic = match prediction.settings.cross_nic {
        CrossNic::Never => Some(
            "NCCL_CROSS_NIC=0: a ring leaves a host by the NIC it entered by, even if that is far from its \
             last GPU.",
        ),
        CrossNic::Always => Some(
            "NCCL_CROSS_NIC=1: a ring may enter and leave a host by different NICs, so the network must \
             join the rails.",
        ),
        CrossNic::IfFaster => None,
    };
    caveats.extend(cross_nic.map(str::to_owned));
    caveats
}

/// What the source cannot tell.
pub fn source_caveats(topology: &Topology) -> Vec<String> {
    let damage = topology
        .damage
        .as_ref()
        .map(|damage| format!("Read only in part, so devices may be missing: {damage}."));
    let origin = match topology.origin {
        TopologySource::Dump => None,
        TopologySource::Skeleton if topology.gpus.is_empty() => {
            Some("The file names no GPU, so there is nothing to predict.")
        }
        TopologySource::Skeleton if topology.is_rccl => Some(
            "The file holds only the PCI tree. RCCL detects XGMI links itself, so the paths here are those \
             over PCIe alone. GPUs are numbered in bus order, and GPUDirect RDMA is taken to work.",
        ),
        TopologySource::Skeleton => Some(
            "The file holds only the PCI tree. NCCL detects NVLinks itself, so the paths here are those \
             over PCIe alone. GPUs are numbered in bus order, and GPUDirect RDMA is taken to work.",
        ),
        TopologySource::Print => Some(
            "From a log, which shows one communicator's GPUs; its settings apply. GPUDirect RDMA is taken \
             to work unless its paths show otherwise.",
        ),
        TopologySource::Matrix => Some(
            "nvidia-smi gives no bandwidths, bus ids or CPU maker. Switches are inferred from its matrix, \
             and GPUDirect RDMA is taken to work.",
        ),
    };
    let rccl = topology.is_rccl.then_some(
        "The paths follow NCCL's search, from which RCCL's is derived. RCCL's own choices can differ.",
    );
    damage.into_iter().chain(origin.into_iter().chain(rccl).map(str::to_owned)).collect()
}

/// Wraps text to the terminal's usual width and ends it with a line feed.
pub fn paragraph(text: &str) -> String {
    wrapped(&printable(text), WIDTH, "", "") + "\n"
}

/// GB/s as NCCL's log rounds them, or nothing where the source has no bandwidths.
pub fn gigabytes(topology: &Topology, bandwidth: f32) -> Option<f64> {
    (topology.origin != TopologySource::Matrix).then(|| (f64::from(bandwidth) * 1000.0).round() / 1000.0)
}

/// `GPU3`, by NVML index.
pub fn gpu_name(topology: &Topology, gpu: &Gpu) -> String {
    format!("GPU{}", topology.device_number(gpu))
}
