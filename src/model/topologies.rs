//! Which topology describes which rank's GPU.
//!
//! A dump holds one communicator on one host or domain. Its faults belong to that host alone, but
//! its layout holds for every host that it fits.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{CommRank, HostId, Model, PrintId, Process, Run};
use crate::grammar::MessageKind;
use crate::topo::{Gpu, Settings, Topology, TopologySource};
use crate::types::{HostName, Version};

/// One distinct topology.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TopologyId {
    /// An index into the documents' `topologies`.
    File(usize),
    /// The print that it was read from.
    Print(PrintId),
}

/// A topology, with the host that it is known to be from.
#[derive(Debug, Clone, Copy)]
pub struct Described<'a> {
    pub id: TopologyId,
    pub host: Option<&'a HostName>,
    pub topology: &'a Topology,
}

/// A GPU of a topology.
#[derive(Debug, Clone, Copy)]
pub struct GpuSlot<'a> {
    pub id: TopologyId,
    pub topology: &'a Topology,
    pub gpu: &'a Gpu,
}

impl Model {
    /// For each of a run's hosts, the files that fit it: its own, the run's, and then those `for_any_host`.
    pub(super) fn fit_topologies(&self, run: &Run, for_any_host: &[usize]) -> FxHashMap<HostId, Vec<usize>> {
        if run.topologies.is_empty() && for_any_host.is_empty() {
            return FxHashMap::default();
        }
        let of_run = run.topologies.iter().filter(|&&index| self.documents.topologies[index].host.is_none());
        let unnamed: BTreeSet<_> = of_run.chain(for_any_host).collect();
        let mut residents = FxHashMap::<_, Vec<_>>::default();
        self.members_in_run(run)
            .for_each(|member| residents.entry(self.host_of(member)).or_default().push(member));
        let fitting = |(host, members): (HostId, Vec<&CommRank>)| {
            let fits = |&index: &usize| {
                self.file(index)
                    .is_some_and(|file| !file.topology.gpus.is_empty() && fits(file.topology, &members))
            };
            (
                host,
                self[host].topologies.iter().chain(unnamed.iter().copied()).copied().filter(fits).collect(),
            )
        };
        residents.into_iter().map(fitting).collect()
    }

    fn file(&self, index: usize) -> Option<Described<'_>> {
        let file = &self.documents.topologies[index];
        Some(Described {
            id: TopologyId::File(index),
            host: file.host.as_ref(),
            topology: file.topology.as_ref().ok()?,
        })
    }

    /// Every topology that is not from a log: XML, then `nvidia-smi topo -m`.
    pub fn topology_files(&self) -> impl Iterator<Item = Described<'_>> {
        (0..self.documents.topologies.len()).filter_map(|index| self.file(index))
    }

    /// Whether a topology is known for any host of the run.
    pub fn has_topology(&self, run: &Run) -> bool {
        run.fitting.values().any(|files| !files.is_empty()) || self.prints_in(run).next().is_some()
    }

    fn prints_in<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = PrintId> {
        let members = (!self.prints.is_empty()).then(|| self.members_in_run(run));
        members.into_iter().flatten().filter_map(|member| member.print())
    }

    fn members_in_run<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a CommRank> {
        run.processes.iter().flat_map(|&id| self.members_in(&self[id]))
    }

    /// A member's GPU in every topology that has it: its own print, then XML, then nvidia-smi's matrix.
    pub fn slots<'a>(&'a self, run: &'a Run, member: &'a CommRank) -> impl Iterator<Item = GpuSlot<'a>> {
        self.slot_pairs(run, member, member).map(|(slot, _)| slot)
    }

    /// As [`Model::slots`], with the GPU of a peer of the same communicator and host.
    pub fn slot_pairs<'a>(
        &'a self,
        run: &'a Run,
        member: &'a CommRank,
        peer: &'a CommRank,
    ) -> impl Iterator<Item = (GpuSlot<'a>, &'a Gpu)> {
        let printed = member.print().and_then(|print| {
            let Described { id, topology, .. } = self.printed_topology(print)?;
            Some((
                GpuSlot { id, topology, gpu: self.gpu_in_print(member, print)? },
                self.gpu_in_print(peer, print)?,
            ))
        });
        let in_file = move |&index: &usize| {
            let Described { id, topology, .. } = self.file(index)?;
            // Of a domain's dump, take the host that has this rank, or else the first.
            let own = self.world_rank(member).and_then(|rank| topology.gpu_of_rank(rank));
            let host = own.filter(|gpu| gpu.slot.bus == member.bus).map_or(0, |gpu| gpu.slot.host);
            Some((GpuSlot { id, topology, gpu: find(topology, host, member)? }, find(topology, host, peer)?))
        };
        printed
            .into_iter()
            .chain(run.fitting.get(&self.host_of(member)).into_iter().flatten().filter_map(in_file))
    }

    /// Each distinct topology whose faults are the run's: its files, then its ranks' prints.
    pub fn topologies_of<'a>(&'a self, run: &'a Run) -> Vec<Described<'a>> {
        let prints: BTreeSet<_> = self.prints_in(run).collect();
        let mut printed: Vec<_> =
            prints.into_iter().filter_map(|print| self.printed_topology(print)).collect();
        printed.sort_by_key(|one| &one.topology.line);
        printed.dedup_by_key(|one| one.id);
        run.topologies.iter().filter_map(|&index| self.file(index)).chain(printed).collect()
    }

    /// The members that ran on the very GPUs that a topology was taken from, each with its GPU.
    pub fn occupants<'a>(&'a self, run: &'a Run, described: Described<'a>) -> Vec<(&'a CommRank, &'a Gpu)> {
        let topology = described.topology;
        let TopologyId::File(index) = described.id else { return self.printers(run, described) };
        let only_host = if let [only] = run.hosts[..] { Some(only) } else { None };
        let host = described.host.map_or(only_host, |name| self.host_named(name));
        let host = if topology.hosts.len() == 1 { host } else { None };
        match host {
            Some(host) if run.fitting.get(&host).is_some_and(|files| files.contains(&index)) => {
                let residents = self.members_in_run(run).filter(|member| self.host_of(member) == host);
                residents.filter_map(|member| Some((member, find(topology, 0, member)?))).collect()
            }
            Some(_) => Vec::new(),
            None => self.dumpers(run, topology).unwrap_or_default(),
        }
    }

    fn printers<'a>(&'a self, run: &Run, described: Described<'_>) -> Vec<(&'a CommRank, &'a Gpu)> {
        let shows =
            |&print: &PrintId| self.printed_topology(print).is_some_and(|shown| shown.id == described.id);
        let mut occupants = Vec::new();
        for comm in run.communicators.iter().map(|&id| &self[id]) {
            // One rank's print speaks for its whole host or domain, whose other ranks may not have printed.
            let printers = self
                .members_of(comm)
                .filter_map(|member| Some((self.host_of(member), member.print().filter(shows)?)));
            let prints: BTreeMap<_, _> = printers.collect();
            if prints.is_empty() {
                continue;
            }
            let of_domain = if described.topology.hosts.len() > 1 { prints.values().next() } else { None };
            for member in self.members_of(comm) {
                let print = prints.get(&self.host_of(member)).or(of_domain);
                occupants.extend(print.and_then(|&print| Some((member, self.gpu_in_print(member, print)?))));
            }
        }
        occupants
    }

    /// The members whose ranks and addresses a dump lists, if only one set of hosts has them. Every
    /// communicator's rank 0 writes the dump anew, so ranks alone prove nothing.
    fn dumpers<'a>(&'a self, run: &Run, topology: &'a Topology) -> Option<Vec<(&'a CommRank, &'a Gpu)>> {
        let mut matches = run.communicators.iter().filter_map(|&id| {
            let comm = &self[id];
            let logged: Vec<_> =
                topology.gpus.iter().filter_map(|gpu| Some((self.member(comm, gpu.rank?)?, gpu))).collect();
            let is_big_enough =
                topology.gpus.iter().all(|gpu| gpu.rank.is_some_and(|rank| rank.0 < comm.size()));
            let is_alike = logged.iter().all(|(member, gpu)| member.bus == gpu.slot.bus);
            (is_big_enough && is_alike && !logged.is_empty()).then_some(logged)
        });
        let first = matches.next()?;
        let hosts = |logged: &[(&CommRank, &Gpu)]| {
            logged.iter().map(|(member, _)| self.host_of(member)).collect::<Vec<_>>()
        };
        matches.all(|other| hosts(&other) == hosts(&first)).then_some(first)
    }
}

fn find<'a>(topology: &'a Topology, host: usize, member: &CommRank) -> Option<&'a Gpu> {
    match topology.origin {
        TopologySource::Matrix => {
            topology.gpus.iter().find(|gpu| gpu.dev == member.nvml.map(|nvml| nvml.index()))
        }
        _ => topology.gpu_at(host, member.bus?),
    }
}

/// A topology fits if it has all of a host's GPUs, or if it is a dump of some of them.
fn fits(topology: &Topology, members: &[&CommRank]) -> bool {
    let is_used = |gpu: &Gpu| members.iter().any(|member| member.bus == gpu.slot.bus);
    members.iter().all(|member| member.bus.is_none() || find(topology, 0, member).is_some())
        || topology.origin == TopologySource::Dump && topology.gpus_on(0).all(is_used)
}

impl Model {
    /// The release and the variables that `processes` logged. A later one's variables win.
    pub fn settings_of(&self, processes: &[&Process], release: Option<Version>) -> Settings {
        let logged = processes.iter().find_map(|process| process.version);
        let mut settings = Settings::new(release.or(logged).unwrap_or(Version::NEWEST));
        let lines = processes.iter().flat_map(|process| self.said(process, MessageKind::Setting));
        for (name, value) in lines.filter_map(|line| line.setting()) {
            // What NCCL would ignore is rightly left out.
            let _ = settings.set(name, value);
        }
        settings
    }
}
