//! How the GPUs of one host reach its NICs: GPUDirect RDMA, C2C, PXN and the detour through a CPU.
//!
//! NCCL rewrites these paths in place, port by port, and each step sees the steps before it. The
//! same order is kept here, because it decides ties.

use petgraph::graph::NodeIndex;

use super::model::{Gpu, Net};
use super::path::{Path, PathType, nearest};
use super::predict::Prediction;

/// How a GPU reaches a network port of its host.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NetRoute {
    /// The best path that the hardware offers.
    pub path: Path,
    /// The path that sends take: P2C, PXN, or through the CPU for want of GPUDirect RDMA.
    pub routed: Path,
    /// The GPU that sends on its behalf (PXN), as an index into the topology's GPUs.
    pub relay: Option<usize>,
    /// Whether GPUDirect RDMA is allowed over the routed path.
    pub gdr: bool,
    /// Whether sends use it too.
    pub gdr_send: bool,
}

impl NetRoute {
    /// How near the port is to this GPU itself: the plain path, which is P2C where NCCL calls it that.
    pub fn distance(&self) -> Path {
        if self.routed.kind == PathType::P2c { self.routed } else { self.path }
    }
}

/// Paths as `table[from][to]`.
type Table = Vec<Vec<Path>>;

/// The plain paths within one host. Every index is a position among that host's devices.
pub(super) struct HostPaths<'a> {
    gpus: Vec<&'a Gpu>,
    pub nets: Vec<&'a Net>,
    pub gpu_to_net: Table,
    net_to_gpu: Table,
    gpu_to_cpu: Table,
    cpu_to_gpu: Table,
    net_to_cpu: Table,
    cpu_to_net: Table,
    local_cpu: Vec<usize>,
}

impl<'a> HostPaths<'a> {
    pub fn search(prediction: &Prediction<'a>, host: usize) -> Self {
        let topology = prediction.topology;
        let gpus: Vec<_> = topology.gpus_on(host).collect();
        let nets: Vec<_> = topology.nets_on(host).collect();
        let gpu_nodes: Vec<_> = gpus.iter().map(|gpu| gpu.slot.node).collect();
        let net_nodes: Vec<_> = nets.iter().map(|net| net.node).collect();
        let cpu_nodes: Vec<_> =
            topology.cpus.iter().filter(|cpu| cpu.host == host).map(|cpu| cpu.node).collect();
        let tables_to = |bases: &[NodeIndex], sources: [&[NodeIndex]; 2]| {
            let searches: Vec<_> = bases.iter().map(|&base| prediction.wiring.paths_to(base)).collect();
            let row = |source: &NodeIndex| searches.iter().map(|paths| paths[source.index()]).collect();
            sources.map(|sources| sources.iter().map(row).collect::<Table>())
        };
        let [mut gpu_to_net, mut cpu_to_net] = tables_to(&net_nodes, [&gpu_nodes, &cpu_nodes]);
        // A dump can list a virtual port once for each NUMA node. NCCL files paths by `dev`, under the first.
        for port in (0..nets.len()).filter(|&port| nets[..port].iter().any(|net| net.dev == nets[port].dev)) {
            gpu_to_net.iter_mut().chain(&mut cpu_to_net).for_each(|paths| paths[port] = Path::NONE);
        }
        let [net_to_gpu, cpu_to_gpu] = tables_to(&gpu_nodes, [&net_nodes, &cpu_nodes]);
        let [gpu_to_cpu, net_to_cpu] = tables_to(&cpu_nodes, [&gpu_nodes, &net_nodes]);
        let local_cpu = |paths: &Vec<Path>| {
            let candidates = if prediction.settings.version.since(30, 7) {
                nearest(paths.iter().copied())
            } else {
                (0..paths.len()).filter(|&cpu| paths[cpu].hops > 0).collect()
            };
            candidates.into_iter().min_by_key(|&cpu| paths[cpu].hops).unwrap_or(0)
        };
        let local_cpu = gpu_to_cpu.iter().map(local_cpu).collect();
        Self { gpus, nets, gpu_to_net, net_to_gpu, gpu_to_cpu, cpu_to_gpu, net_to_cpu, cpu_to_net, local_cpu }
    }

    pub fn position(&self, gpu: &Gpu) -> usize {
        self.gpus.partition_point(|other| other.index < gpu.index)
    }

    /// The way between two GPUs through the receiver's CPU.
    pub fn detour(&self, from: &Gpu, to: &Gpu, knows_p2c: bool) -> Path {
        let from = self.position(from);
        let to = self.position(to);
        let cpu = self.local_cpu[to];
        self.gpu_to_cpu[from][cpu].then(self.cpu_to_gpu[cpu][to], knows_p2c)
    }

    /// Every GPU's route to every port, as `routes[gpu][port]`.
    pub fn route(&self, prediction: &Prediction<'a>) -> Vec<Vec<NetRoute>> {
        let mut router = Router {
            prediction,
            host: self,
            out: self.gpu_to_net.clone(),
            back: self.net_to_gpu.clone(),
            relays: vec![vec![None; self.nets.len()]; self.gpus.len()],
        };
        (0..self.gpus.len()).for_each(|gpu| router.mark_p2c(gpu));
        (0..self.nets.len()).for_each(|port| router.route_port(port));
        let routes = |gpu| (0..self.nets.len()).map(|port| router.result(gpu, port)).collect();
        (0..self.gpus.len()).map(routes).collect()
    }
}

struct Router<'p, 'a> {
    prediction: &'p Prediction<'a>,
    host: &'p HostPaths<'a>,
    /// From GPU to port.
    out: Table,
    /// From port to GPU.
    back: Table,
    relays: Vec<Vec<Option<usize>>>,
}

impl Router<'_, '_> {
    fn since(&self, minor: u16, patch: u16) -> bool {
        self.prediction.settings.version.since(minor, patch)
    }

    fn has_c2c(&self, gpu: usize) -> bool {
        self.host.gpu_to_cpu[gpu][self.host.local_cpu[gpu]].kind == PathType::C2c
    }

    fn mark_p2c(&mut self, gpu: usize) {
        if !self.since(27, 3) || !self.has_c2c(gpu) {
            return;
        }
        let ports = if self.since(29, 2) {
            nearest(self.out[gpu].iter().copied())
        } else {
            (0..self.host.nets.len()).collect()
        };
        for port in ports {
            if self.host.net_to_cpu[port][self.host.local_cpu[gpu]].kind == PathType::Phb {
                for path in [&mut self.out[gpu][port], &mut self.back[port][gpu]] {
                    path.kind = path.kind.min(PathType::P2c);
                }
            }
        }
    }

    fn route_port(&mut self, port: usize) {
        let host = self.host;
        for gpu in 0..host.gpus.len() {
            if let Some(relay) = self.relay_for(gpu, port) {
                let to_relay = self.prediction.routed(host.gpus[gpu], host.gpus[relay]);
                self.out[gpu][port] =
                    Path { kind: PathType::Pxn, ..to_relay.then(self.out[relay][port], false) };
                self.relays[gpu][port] = Some(relay);
            }
            let may_detour = self.out[gpu][port].kind < PathType::Phb || !self.since(21, 5);
            if may_detour && !self.has_gdr(gpu, port) {
                let cpu = host.local_cpu[gpu];
                let knows_p2c = self.since(27, 5);
                self.back[port][gpu] = host.net_to_cpu[port][cpu].then(host.cpu_to_gpu[cpu][gpu], knows_p2c);
                self.out[gpu][port] = host.gpu_to_cpu[gpu][cpu].then(host.cpu_to_net[cpu][port], knows_p2c);
                self.relays[gpu][port] = None;
            }
        }
    }

    /// The GPU through which `gpu` sends to `port`, if PXN pays.
    fn relay_for(&self, gpu: usize, port: usize) -> Option<usize> {
        let settings = &self.prediction.settings;
        let gpus = &self.host.gpus;
        if settings.pxn_disabled {
            return None;
        }
        let reach = if settings.pxn_c2c { PathType::P2c } else { PathType::Pxb };
        let good_enough = if self.since(27, 6) {
            PathType::Pxn
        } else if self.since(27, 5) {
            reach
        } else {
            PathType::Pxb
        };
        let own = self.out[gpu][port];
        let pays = |&relay: &usize| {
            let theirs = self.out[relay][port];
            relay != gpu
                && theirs.kind <= reach
                && (theirs.bandwidth > own.bandwidth && self.since(14, 3) || own.kind > good_enough)
                && (!self.since(30, 3) || self.has_gdr(relay, port) && self.sends_by_gdr(relay))
                && self.prediction.routed(gpus[relay], gpus[gpu]).kind <= PathType::Nvl
                && self.prediction.are_joined(gpus[relay], gpus[gpu])
        };
        let any = (0..gpus.len()).find(pays)?;
        // Before 2.18 any such GPU would do. Since then it has to be the port's own.
        if self.since(18, 1) { self.owner(port).filter(pays) } else { Some(any) }
    }

    /// The GPU that picks `port` for the lowest channel.
    fn owner(&self, port: usize) -> Option<usize> {
        let channel_of = |gpu: usize| {
            let ports = nearest(self.out[gpu].iter().copied());
            let sharers = nearest(self.back[*ports.first()?].iter().copied()).len();
            let dev = self.prediction.topology.device_number(self.host.gpus[gpu]) as usize;
            let mut start = if self.since(30, 7) { dev % sharers } else { dev };
            if ports.len().is_power_of_two() {
                start = start.reverse_bits().checked_shr(usize::BITS - ports.len().ilog2()).unwrap_or(0);
            }
            (0..ports.len().div_ceil(sharers)).find(|channel| ports[(start + channel) % ports.len()] == port)
        };
        let local_gpus = nearest(self.back[port].iter().copied()).into_iter();
        local_gpus.filter_map(|gpu| Some((channel_of(gpu)?, gpu))).min().map(|(_, gpu)| gpu)
    }

    /// A flag that the source does not give is taken to be on.
    fn has_gdr(&self, gpu: usize, port: usize) -> bool {
        let settings = &self.prediction.settings;
        let sender = self.relays[gpu][port].unwrap_or(gpu);
        let distance = match self.out[sender][port].kind {
            PathType::P2c if settings.gdr_c2c && !self.since(29, 2) => PathType::C2c,
            PathType::Phb if settings.gdr_c2c && !self.since(27, 3) && self.has_c2c(sender) => PathType::C2c,
            distance => distance,
        };
        let default = if settings.gdr_c2c && self.since(29, 2) { PathType::P2c } else { PathType::Pxb };
        let is_capable = self.host.gpus[gpu].gdr != Some(false) && self.host.nets[port].gdr != Some(false);
        let is_allowed = self.host.gpus[gpu].partition.is_none() || settings.gdr_mlopart;
        is_capable && is_allowed && distance <= settings.gdr_level.unwrap_or(default)
    }

    /// Before Ampere, reads by the NIC compete with P2P, so by default they need NVLink or a lone GPU.
    fn sends_by_gdr(&self, gpu: usize) -> bool {
        let all = &self.prediction.topology.gpus;
        let gpu = self.host.gpus[gpu];
        self.prediction.settings.gdr_read.unwrap_or_else(|| {
            self.since(19, 1) && gpu.sm.is_none_or(|sm| sm >= 80)
                || all.len() == 1
                || all.iter().any(|peer| self.prediction.routed(gpu, peer).kind == PathType::Nvl)
        })
    }

    fn result(&self, gpu: usize, port: usize) -> NetRoute {
        let gdr = self.has_gdr(gpu, port);
        NetRoute {
            path: self.host.gpu_to_net[gpu][port],
            routed: self.out[gpu][port],
            relay: self.relays[gpu][port].map(|relay| self.host.gpus[relay].index),
            gdr,
            gdr_send: gdr && self.sends_by_gdr(gpu),
        }
    }
}
