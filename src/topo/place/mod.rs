//! Chooses GPUs for a job on one host, and gives each rank a NIC, a NUMA node and cores of its own.

mod cores;
mod print;
mod subsets;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::print::Launcher;
use self::subsets::Choice;
use super::model::{Gpu, Net, TopologySource};
use super::path::PathType;
use super::predict::Prediction;
use super::view;
use crate::types::words::number_ranges;
use crate::types::{BusId, CpuSet, Rank};

/// GPUs are named by NVML index, as `nvidia-smi` numbers them.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub host: usize,
    /// How many GPUs the job wants, if not all that are free.
    pub count: Option<usize>,
    /// The GPUs that are free, if not all.
    pub among: Option<Vec<u32>>,
    /// The only sets that may be used together, where Fabric Manager divides the host.
    pub partitions: Option<Vec<Vec<u32>>>,
    /// The threads of each core, in ascending order, if `lscpu` gave them.
    pub cores: Vec<CpuSet>,
    /// The GB/s of ports by name, if `ibstat` gave them. Ports that are down are left out.
    pub port_speeds: BTreeMap<String, f32>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlaceError {
    #[error("it names no GPU; a dump (NCCL_TOPO_DUMP_FILE) or `nvidia-smi topo -m` does")]
    NoGpus,
    #[error("there is no GPU {wanted}; it has {known}")]
    UnknownGpu { wanted: u32, known: String },
    #[error("{wanted} GPUs are wanted, but only {free} can be had on this host")]
    TooFew { wanted: usize, free: usize },
    #[error("no Fabric Manager partition of {0} GPUs lies within the free ones")]
    NoPartition(usize),
}

#[derive(Debug, Serialize)]
pub struct Placement {
    pub ranks: Vec<RankPlacement>,
    pub cuda_visible_devices: String,
    /// The kinds of GPU set, best first. Empty if there was no choice to make.
    pub choices: Vec<Choice>,
    pub notes: Vec<String>,
    #[serde(skip)]
    host_gpus: usize,
    #[serde(skip)]
    is_amd: bool,
}

/// What one local rank gets.
#[derive(Debug, Serialize)]
pub struct RankPlacement {
    pub rank: Rank,
    pub gpu: u32,
    pub busid: Option<BusId>,
    pub nic: Option<String>,
    pub nic_path: Option<PathType>,
    pub numa: Option<u32>,
    /// Empty where the source does not tell which cores are near.
    pub cores: CpuSet,
}

pub fn place(prediction: &Prediction<'_>, request: &Request) -> Result<Placement, PlaceError> {
    let topology = prediction.topology;
    let number = |gpu: &Gpu| topology.device_number(gpu);
    let mut all: Vec<_> = topology.gpus_on(request.host).collect();
    all.sort_by_cached_key(|gpu| number(gpu));
    all.dedup_by_key(|gpu| number(gpu));
    let free = free_gpus(&all, request, number)?;
    let wanted = request.count.unwrap_or(free.len());
    if wanted > free.len() {
        return Err(PlaceError::TooFew { wanted, free: free.len() });
    }
    let ranking = subsets::rank(prediction, &free, wanted, request.partitions.as_deref());
    let best = ranking.choices.first().ok_or(PlaceError::NoPartition(wanted))?;
    let chosen: Vec<_> = free.iter().copied().filter(|gpu| best.gpus.contains(&number(gpu))).collect();

    // GPUs that are not free belong to other jobs, and so does their share of the cores.
    let sharers: Vec<_> = all
        .iter()
        .copied()
        .filter(|gpu| best.gpus.contains(&number(gpu)) || request.among.is_some())
        .collect();
    let shares = cores::share(
        &sharers.iter().map(|gpu| &topology.cpu_of(gpu).cores).collect::<Vec<_>>(),
        &request.cores,
    );
    let nics = spread_nics(prediction, &chosen, request);
    let place_rank = |(position, (gpu, net)): (usize, (&&Gpu, Option<&Net>))| RankPlacement {
        rank: Rank(position as u32),
        gpu: number(gpu),
        busid: gpu.slot.bus,
        nic: net.map(|net| match (&net.name, topology.slot_of(net).bus) {
            (None, Some(bus)) => bus.to_string(),
            _ => net.label(),
        }),
        nic_path: net.and_then(|net| prediction.to_net(gpu, net)).map(|route| route.distance().kind),
        numa: topology.cpu_of(gpu).numa,
        cores: sharers
            .iter()
            .position(|other| other.index == gpu.index)
            .map(|at| shares[at].clone())
            .unwrap_or_default(),
    };
    let ranks: Vec<_> = chosen.iter().zip(nics).enumerate().map(place_rank).collect();
    let mut notes = ranking.notes;
    notes.extend(core_note(prediction, &chosen, &ranks, !request.cores.is_empty()));
    notes.extend(view::source_caveats(topology));
    if topology.origin == TopologySource::Dump
        && all.iter().zip(0..).any(|(gpu, position)| number(gpu) != position)
    {
        notes.push(
            "The dump lacks some of the host's GPUs, so other jobs' cores may be among these.".to_owned(),
        );
    }
    Ok(Placement {
        cuda_visible_devices: ranks.iter().map(|placed| placed.gpu.to_string()).collect::<Vec<_>>().join(","),
        ranks,
        choices: if wanted < free.len() { ranking.choices } else { Vec::new() },
        notes,
        is_amd: topology.is_rccl,
        host_gpus: all.last().map_or(0, |gpu| number(gpu) as usize + 1),
    })
}

fn free_gpus<'a>(
    all: &[&'a Gpu],
    request: &Request,
    number: impl Fn(&Gpu) -> u32,
) -> Result<Vec<&'a Gpu>, PlaceError> {
    let known: Vec<_> = all.iter().map(|gpu| number(gpu)).collect();
    let among = request.among.as_ref().unwrap_or(&known);
    match among.iter().find(|wanted| !known.contains(wanted)) {
        _ if all.is_empty() => Err(PlaceError::NoGpus),
        Some(&wanted) => Err(PlaceError::UnknownGpu { wanted, known: number_ranges(known) }),
        None => Ok(all.iter().copied().filter(|gpu| among.contains(&number(gpu))).collect()),
    }
}

/// Gives each GPU the least used of the fastest of its nearest ports. Behind a slow or unknown PCIe link, NCCL rates
/// ports of unlike speeds as equally near.
fn spread_nics<'a>(prediction: &Prediction<'a>, gpus: &[&Gpu], request: &Request) -> Vec<Option<&'a Net>> {
    let speed =
        |net: &Net| net.bandwidth.or_else(|| request.port_speeds.get(&net.label()).copied()).unwrap_or(0.0);
    let mut taken: Vec<Option<&Net>> = Vec::new();
    for gpu in gpus {
        let users = |net: &Net| taken.iter().flatten().filter(|other| other.index == net.index).count();
        let better = |a: &&Net, b: &&Net| speed(b).total_cmp(&speed(a)).then(users(a).cmp(&users(b)));
        taken.push(prediction.nearest_nets(gpu).into_iter().min_by(better));
    }
    taken
}

fn core_note(
    prediction: &Prediction<'_>,
    gpus: &[&Gpu],
    ranks: &[RankPlacement],
    knows_cores: bool,
) -> Option<String> {
    const NO_SIBLINGS: &str = "The cpumap does not show sibling threads, so two ranks may share a core. \
        Give the output of lscpu as a second input.";
    let cpumap = |gpu: &&Gpu| prediction.topology.cpu_of(gpu).cores.clone();
    let unbound =
        number_ranges(ranks.iter().filter(|placed| placed.cores.is_empty()).map(|placed| placed.rank.0));
    if !unbound.is_empty() {
        return Some(format!(
            "Rank {unbound} stays unbound: the input names no cores near its GPU, or too few to share."
        ));
    }
    let is_shared = |cores: &CpuSet| ranks.iter().all(|placed| placed.cores != *cores);
    let has_threads = prediction.topology.cpu_of(gpus.first()?).maker != super::model::CpuMaker::Arm;
    let is_blind = gpus.iter().map(cpumap).any(|cores| is_shared(&cores) && !cores::shows_siblings(&cores));
    (has_threads && is_blind && !knows_cores).then(|| NO_SIBLINGS.to_owned())
}
