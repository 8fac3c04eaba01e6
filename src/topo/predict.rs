//! What one NCCL release, with given settings, does between the GPUs of a topology.
//!
//! Paths are searched when first asked for, one GPU or one host at a time.

use std::cell::OnceCell;

use super::model::{CpuMaker, Gpu, Net, Topology, TopologySource};
use super::net_routes::{HostPaths, NetRoute};
use super::path::{Path, PathType, nearest};
use super::settings::Settings;
use super::wiring::Wiring;
use crate::types::Transport;

/// NCCL's GB/s between two partitions of one GPU.
const MLOPART_BANDWIDTH: f32 = 2618.0;

/// How one GPU reaches another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuRoute {
    /// The best path that the hardware offers.
    pub path: Path,
    /// Whether the P2P level admits that path.
    pub p2p: bool,
    /// Whether NCCL rates both GPUs' NICs above the way between them.
    pub net_faster: bool,
    pub transport: Transport,
    /// False for P2P over PCIe, which also needs the driver's consent. No topology records that.
    pub is_certain: bool,
}

pub struct Prediction<'a> {
    pub topology: &'a Topology,
    pub settings: Settings,
    pub(super) wiring: Wiring<'a>,
    /// For each GPU, the path to it from every GPU.
    to_gpu: Vec<OnceCell<Vec<Path>>>,
    host_paths: Vec<OnceCell<HostPaths<'a>>>,
    net_routes: Vec<OnceCell<Vec<Vec<NetRoute>>>>,
    islands: OnceCell<Vec<usize>>,
    has_two_devices_at_most: bool,
}

impl<'a> Prediction<'a> {
    pub fn new(topology: &'a Topology, settings: Settings) -> Self {
        // Up to 2.29 each rank counts as a device.
        let are_one = |a: &Gpu, b: &Gpu| {
            settings.version.since(30, 3) && a.is_same_device(b) && !are_siblings(a, b, &settings)
        };
        let is_first = |gpu: &&Gpu| !topology.gpus[..gpu.index].iter().any(|earlier| are_one(gpu, earlier));
        Self {
            has_two_devices_at_most: topology.gpus.iter().filter(is_first).nth(2).is_none(),
            topology,
            wiring: Wiring::new(topology, &settings),
            settings,
            to_gpu: topology.gpus.iter().map(|_| OnceCell::new()).collect(),
            host_paths: topology.hosts.iter().map(|_| OnceCell::new()).collect(),
            net_routes: topology.hosts.iter().map(|_| OnceCell::new()).collect(),
            islands: OnceCell::new(),
        }
    }

    /// The worst path over which P2P is used.
    pub fn p2p_level(&self) -> PathType {
        let Settings { version, p2p_disabled, p2p_level, gpus_in_use, .. } = self.settings;
        let is_pair = self.has_two_devices_at_most || gpus_in_use.is_some_and(|gpus| gpus <= 2);
        let default = match self.topology.cpus.first().map_or(CpuMaker::Unknown, |cpu| cpu.maker) {
            CpuMaker::Amd if is_pair || !version.since(23, 4) => PathType::Sys,
            _ if version.since(23, 4) => PathType::Pxb,
            CpuMaker::Intel(2..) if !version.since(7, 3) => PathType::Sys,
            CpuMaker::Intel(2..) if !version.since(9, 6) => PathType::Phb,
            CpuMaker::Zhaoxin { .. } if !version.since(8, 4) => PathType::Sys,
            CpuMaker::Power => PathType::Sys,
            _ => PathType::Pxb,
        };
        if p2p_disabled { PathType::Loc } else { p2p_level.unwrap_or(default) }
    }

    /// The best path that the hardware offers from one GPU to another.
    pub fn path(&self, from: &Gpu, to: &Gpu) -> Path {
        if are_siblings(from, to, &self.settings) {
            return Path { bandwidth: MLOPART_BANDWIDTH, ..Path::LOCAL };
        } else if from.is_same_device(to) {
            return Path::LOCAL;
        }
        self.to_gpu[to.index].get_or_init(|| {
            let paths = self.wiring.paths_to(to.slot.node);
            self.topology.gpus.iter().map(|gpu| paths[gpu.slot.node.index()]).collect()
        })[from.index]
    }

    pub fn between(&self, from: &Gpu, to: &Gpu) -> GpuRoute {
        let path = self.path(from, to);
        let p2p = self.allows_p2p(from, to);
        let routed_paths = |gpu: &Gpu| self.routes_of(gpu).iter().map(|route| route.routed).collect();
        let net_faster = self.beats_direct(from, to, routed_paths);
        let settings = &self.settings;
        let islands = self.islands();
        let has_shm = from.slot.host == to.slot.host && !settings.shm_disabled;
        let is_split = islands.iter().any(|&island| island != islands[0]);
        let keeps_nics = settings.spans_hosts || is_split || settings.version.since(28, 7);
        let transport = if islands[from.index] != islands[to.index] {
            // Each has dropped the other from its topology. Up to 2.29 that alone means the network.
            let prefers_net = !settings.intra_net_disabled && !settings.version.since(30, 3);
            if has_shm && !prefers_net { Transport::Shm } else { Transport::Net }
        } else {
            self.first_transport(from, to, net_faster && keeps_nics)
        };
        let is_certain = transport != Transport::P2p || path.kind <= PathType::Nvb;
        GpuRoute { path, p2p, net_faster, transport, is_certain }
    }

    /// How a GPU reaches a port, if they are on one host.
    pub fn to_net(&self, gpu: &Gpu, net: &Net) -> Option<NetRoute> {
        let host = self.host(gpu.slot.host);
        let port = host.nets.iter().position(|other| other.index == net.index)?;
        Some(self.routes_of(gpu)[port])
    }

    /// The ports that a GPU reaches best without help. NCCL spreads its channels over such ties.
    pub fn nearest_nets(&self, gpu: &Gpu) -> Vec<&'a Net> {
        let host = self.host(gpu.slot.host);
        let paths = &host.gpu_to_net[host.position(gpu)];
        let reachable =
            nearest(paths.iter().copied()).into_iter().filter(|&port| paths[port].kind != PathType::Dis);
        reachable.map(|port| host.nets[port]).collect()
    }

    pub(super) fn host(&self, host: usize) -> &HostPaths<'a> {
        self.host_paths[host].get_or_init(|| HostPaths::search(self, host))
    }

    fn routes_of(&self, gpu: &Gpu) -> &[NetRoute] {
        let host = self.host(gpu.slot.host);
        &self.net_routes[gpu.slot.host].get_or_init(|| host.route(self))[host.position(gpu)]
    }

    fn allows_p2p(&self, from: &Gpu, to: &Gpu) -> bool {
        let in_reach = from.slot.host == to.slot.host || !self.settings.mnnvl_disabled;
        in_reach && self.path(from, to).kind <= self.p2p_level()
    }

    /// The path that traffic takes: without P2P it goes through the receiver's CPU.
    pub(super) fn routed(&self, from: &Gpu, to: &Gpu) -> Path {
        if self.allows_p2p(from, to) {
            self.path(from, to)
        } else if from.slot.host == to.slot.host {
            self.host(to.slot.host).detour(from, to, self.settings.version.since(27, 5))
        } else {
            Path::NONE
        }
    }

    /// Whether each GPU has a NIC within PXB that beats the way between them.
    fn beats_direct(&self, from: &Gpu, to: &Gpu, paths_of: impl Fn(&Gpu) -> Vec<Path>) -> bool {
        if self.settings.intra_net_disabled || self.topology.origin == TopologySource::Matrix {
            return false;
        }
        let direct = self.routed(from, to).bandwidth;
        let beats =
            |gpu| paths_of(gpu).iter().any(|path| path.kind <= PathType::Pxb && path.bandwidth > direct);
        beats(from) && beats(to)
    }

    fn first_transport(&self, from: &Gpu, to: &Gpu, prefers_net: bool) -> Transport {
        let is_relayed = self.path(from, to).kind == PathType::Nvb;
        if self.allows_p2p(from, to) && (is_relayed || !prefers_net) {
            Transport::P2p
        } else if from.slot.host == to.slot.host && !self.settings.shm_disabled && !prefers_net {
            Transport::Shm
        } else {
            Transport::Net
        }
    }

    /// Whether P2P or SHM joins two GPUs, as NCCL judges it before it routes to the NICs.
    pub(super) fn are_joined(&self, from: &Gpu, to: &Gpu) -> bool {
        let plain_paths = |gpu: &Gpu| {
            let host = self.host(gpu.slot.host);
            host.gpu_to_net[host.position(gpu)].clone()
        };
        self.first_transport(from, to, self.beats_direct(from, to, plain_paths)) != Transport::Net
    }

    /// For each GPU, the first GPU of the group that NCCL counts as one node.
    pub fn islands(&self) -> &[usize] {
        self.islands.get_or_init(|| {
            let gpus = &self.topology.gpus;
            let mut islands: Vec<usize> = Vec::with_capacity(gpus.len());
            for gpu in gpus {
                let mut island = gpu.index;
                for earlier in &gpus[..gpu.index] {
                    if islands[earlier.index] < island && self.are_joined(gpu, earlier) {
                        island = islands[earlier.index];
                    }
                }
                islands.push(island);
            }
            islands
        })
    }
}

/// Whether two ranks have different MLOPart partitions of one GPU.
fn are_siblings(a: &Gpu, b: &Gpu, settings: &Settings) -> bool {
    settings.splits_mlopart && a.is_same_device(b) && a.partition != b.partition
}
