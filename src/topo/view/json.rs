//! The JSON form of a topology and its predictions. These types exist only to be written.

use serde::Serialize;

use super::{gigabytes, source_caveats};
use crate::topo::model::{Gpu, Net, TopologySource};
use crate::topo::overlay::Effects;
use crate::topo::path::PathType;
use crate::topo::predict::Prediction;
use crate::topo::settings::CrossNic;
use crate::types::{BusId, CpuSet, Rank, Transport, Version};

#[derive(Debug, Serialize)]
pub struct Report {
    nccl: Version,
    source: &'static str,
    hosts: usize,
    p2p_level: PathType,
    cross_nic: u8,
    notes: Vec<String>,
    gpus: Vec<GpuEntry>,
    nets: Vec<NetEntry>,
    gpu_gpu: Vec<GpuPair>,
    gpu_net: Vec<NetPair>,
    fused: Option<Fused>,
    with: Option<Effects>,
}

/// `nets` and `gpu_net` once NCCL has fused ports.
#[derive(Debug, Serialize)]
struct Fused {
    nets: Vec<NetEntry>,
    gpu_net: Vec<NetPair>,
}

#[derive(Debug, Serialize)]
struct GpuEntry {
    rank: Rank,
    host: usize,
    dev: u32,
    busid: Option<BusId>,
    model: Option<String>,
    sm: Option<u32>,
    mlopart: Option<u32>,
    pcie_bw: Option<f32>,
    nvlinks: Option<u32>,
    numa: Option<u32>,
    cores: CpuSet,
    nearest_nets: Vec<String>,
}

#[derive(Debug, Serialize)]
struct NetEntry {
    name: String,
    host: usize,
    dev: u32,
    busid: Option<BusId>,
    bw: Option<f32>,
    gdr: Option<bool>,
    guid: Option<String>,
}

#[derive(Debug, Serialize)]
struct GpuPair {
    from_rank: Rank,
    to_rank: Rank,
    r#type: PathType,
    bw: Option<f64>,
    p2p: bool,
    net_faster: bool,
    transport: Transport,
    certain: bool,
}

#[derive(Debug, Serialize)]
struct NetPair {
    rank: Rank,
    net: String,
    net_dev: u32,
    r#type: PathType,
    bw: Option<f64>,
    final_type: PathType,
    final_bw: Option<f64>,
    gdr: bool,
    gdr_read: bool,
    via_rank: Option<Rank>,
}

impl Report {
    /// Everything about the GPUs that `is_wanted`, and about their hosts' ports.
    pub fn new(prediction: &Prediction<'_>, is_wanted: impl Fn(&Gpu) -> bool) -> Self {
        let topology = prediction.topology;
        let gpus: Vec<_> = topology.gpus.iter().filter(|gpu| is_wanted(gpu)).collect();
        let is_near =
            |net: &&Net| topology.gpus.is_empty() || gpus.iter().any(|gpu| gpu.slot.host == net.host);
        let mut gpu_gpu = Vec::new();
        let mut gpu_net = Vec::new();
        for &from in &gpus {
            gpu_gpu.extend(
                topology
                    .gpus
                    .iter()
                    .filter(|to| to.index != from.index)
                    .map(|to| gpu_pair(prediction, from, to)),
            );
            gpu_net
                .extend(topology.nets_on(from.slot.host).filter_map(|net| net_pair(prediction, from, net)));
        }
        Self {
            nccl: prediction.settings.version,
            source: match topology.origin {
                TopologySource::Dump => "dump",
                TopologySource::Skeleton => "skeleton",
                TopologySource::Print => "log",
                TopologySource::Matrix => "nvidia-smi",
            },
            hosts: topology.hosts.len(),
            p2p_level: prediction.p2p_level(),
            cross_nic: match prediction.settings.cross_nic {
                CrossNic::Never => 0,
                CrossNic::Always => 1,
                CrossNic::IfFaster => 2,
            },
            notes: source_caveats(topology),
            gpus: gpus.iter().map(|gpu| gpu_entry(prediction, gpu)).collect(),
            nets: topology.nets.iter().filter(is_near).map(|net| net_entry(prediction, net)).collect(),
            gpu_gpu,
            gpu_net,
            fused: None,
            with: None,
        }
    }

    /// Adds the ports of the same machine as NCCL fuses them.
    pub fn with_fused(self, fused: Option<Self>) -> Self {
        Self { fused: fused.map(|Self { nets, gpu_net, .. }| Fused { nets, gpu_net }), ..self }
    }

    /// Adds what a topology file changed.
    pub fn with_effects(self, effects: Option<Effects>) -> Self {
        Self { with: effects, ..self }
    }
}

fn gpu_entry(prediction: &Prediction<'_>, gpu: &Gpu) -> GpuEntry {
    let cpu = prediction.topology.cpu_of(gpu);
    GpuEntry {
        rank: gpu.rank_or_position(),
        host: gpu.slot.host,
        dev: prediction.topology.device_number(gpu),
        busid: gpu.slot.bus,
        model: gpu.model(),
        sm: gpu.sm,
        mlopart: gpu.partition,
        pcie_bw: gpu.slot.link.bandwidth(),
        nvlinks: gpu.nvlinks,
        numa: cpu.numa,
        cores: cpu.cores.clone(),
        nearest_nets: prediction.nearest_nets(gpu).into_iter().map(Net::label).collect(),
    }
}

fn net_entry(prediction: &Prediction<'_>, net: &Net) -> NetEntry {
    let busid = prediction.topology.slot_of(net).bus;
    NetEntry {
        name: net.label(),
        host: net.host,
        dev: net.dev,
        busid,
        bw: net.bandwidth,
        gdr: net.gdr,
        guid: net.guid.clone(),
    }
}

fn gpu_pair(prediction: &Prediction<'_>, from: &Gpu, to: &Gpu) -> GpuPair {
    let route = prediction.between(from, to);
    GpuPair {
        from_rank: from.rank_or_position(),
        to_rank: to.rank_or_position(),
        r#type: route.path.kind,
        bw: gigabytes(prediction.topology, route.path.bandwidth),
        p2p: route.p2p,
        net_faster: route.net_faster,
        transport: route.transport,
        certain: route.is_certain,
    }
}

fn net_pair(prediction: &Prediction<'_>, gpu: &Gpu, net: &Net) -> Option<NetPair> {
    let topology = prediction.topology;
    let route = prediction.to_net(gpu, net)?;
    Some(NetPair {
        rank: gpu.rank_or_position(),
        net: net.label(),
        net_dev: net.dev,
        r#type: route.path.kind,
        bw: gigabytes(topology, route.path.bandwidth),
        final_type: route.routed.kind,
        final_bw: gigabytes(topology, route.routed.bandwidth),
        gdr: route.gdr,
        gdr_read: route.gdr_send,
        via_rank: route.relay.map(|relay| topology.gpus[relay].rank_or_position()),
    })
}
