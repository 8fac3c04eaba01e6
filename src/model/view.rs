//! One machine, put together from all that the inputs say about it.

use itertools::Itertools;

use super::{CommRank, Described, Model, Process, Run};
use crate::host::Readings;
use crate::topo::{Topology, TopologySource};
use crate::types::{HostName, Rank};

/// Which machine is wanted, where the inputs describe several.
#[derive(Debug, Clone, Copy, Default)]
pub struct Subject<'a> {
    pub host: Option<&'a HostName>,
    /// A rank of the run's largest communicator.
    pub rank: Option<Rank>,
}

#[derive(Debug)]
pub struct HostView<'a> {
    pub topology: Topology,
    /// The wanted host among the topology's.
    pub host: usize,
    pub name: Option<&'a HostName>,
    /// A process that ran there, whose release and settings apply.
    pub process: Option<&'a Process>,
    /// Whether that process's communicator reached beyond the topology.
    pub spans_hosts: bool,
    /// What host tools said there.
    pub readings: Option<&'a Readings>,
}

impl Model {
    /// The fullest description of a machine: a dump, or else a print, or else a matrix or a vendor's file.
    pub fn view<'a>(&'a self, run: &'a Run, subject: Subject<'a>) -> Option<HostView<'a>> {
        let mut view = self.view_from_log(run, subject).or_else(|| self.view_from_file(subject))?;
        let readings_of =
            |name: Option<&HostName>| self.all_readings().find(|readings| readings.host.as_ref() == name);
        let sole = if view.name.is_none() { self.all_readings().exactly_one().ok() } else { None };
        view.readings = readings_of(view.name).or_else(|| readings_of(None)).or(sole);
        for cpu in view.topology.cpus.iter_mut().filter(|cpu| cpu.cores.is_empty()) {
            let listed =
                view.readings.zip(cpu.numa).and_then(|(readings, numa)| readings.cpus.nodes.get(&numa));
            cpu.cores = listed.map(|cores| cores.value.clone()).unwrap_or_default();
        }
        Some(view)
    }

    fn view_from_file<'a>(&'a self, subject: Subject<'a>) -> Option<HostView<'a>> {
        let candidates =
            self.topology_files().filter(|file| subject.host.is_none() || file.host == subject.host);
        let Described { host: name, topology, .. } =
            candidates.min_by_key(|file| preference(file.topology))?;
        Some(HostView {
            topology: topology.clone(),
            host: 0,
            name,
            process: None,
            spans_hosts: false,
            readings: None,
        })
    }

    fn view_from_log<'a>(&'a self, run: &'a Run, subject: Subject<'a>) -> Option<HostView<'a>> {
        let world = &self[run.world?];
        let is_wanted = |member: &&CommRank| {
            subject.rank.is_none_or(|rank| member.rank == rank)
                && subject.host.is_none_or(|host| self[self.host_of(member)].name == *host)
        };
        let host = self.host_of(
            self.members_of(world)
                .filter(is_wanted)
                .find(|member| subject.rank.is_some() || self.slots(run, member).next().is_some())?,
        );
        let residents = || self.members_of(world).filter(move |member| self.host_of(member) == host);
        let gpu_slots =
            residents().flat_map(|member| self.slots(run, member).map(move |gpu_slot| (member, gpu_slot)));
        let (member, gpu_slot) = gpu_slots.min_by_key(|(_, gpu_slot)| preference(gpu_slot.topology))?;

        let mut topology = gpu_slot.topology.clone();
        let in_domain = self
            .occupants(run, Described { id: gpu_slot.id, host: None, topology: gpu_slot.topology })
            .into_iter()
            .filter(|(other, _)| topology.hosts.len() > 1 && other.comm == member.comm);
        let here = residents().filter_map(|other| {
            let in_print = match (topology.origin, member.print()) {
                (TopologySource::Print, Some(print)) => self.gpu_in_print(other, print),
                _ => None,
            };
            let in_file = || self.slots(run, other).find(|own| own.id == gpu_slot.id).map(|own| own.gpu);
            Some((other, in_print.or_else(in_file)?))
        });
        for (other, gpu) in in_domain.chain(here).collect::<Vec<_>>() {
            self.fill_in(&mut topology, other, gpu.index);
        }
        Some(HostView {
            spans_hosts: world.size() as usize > topology.gpus.len()
                || run.hosts.len() > topology.hosts.len(),
            topology,
            host: gpu_slot.gpu.slot.host,
            name: Some(&self[host].name),
            process: Some(&self[member.process]),
            readings: None,
        })
    }

    /// Adds what a member's other lines say about its GPU, its cores and its host's NICs.
    fn fill_in(&self, topology: &mut Topology, member: &CommRank, gpu: usize) {
        let gpu = &mut topology.gpus[gpu];
        gpu.rank = Some(member.rank);
        gpu.dev = gpu.dev.or(member.nvml.map(|nvml| nvml.index()));
        let cpu = &mut topology.cpus[gpu.slot.cpu];
        if cpu.cores.is_empty() {
            cpu.cores =
                self.affinity(member).and_then(|(affinity, _)| affinity.near.clone()).unwrap_or_default();
        }
        let host = gpu.slot.host;
        let nics = self.nics(&self[member.process]);
        for net in topology.nets.iter_mut().filter(|net| net.host == host && net.name.is_none()) {
            net.name = nics.iter().find(|nic| u32::from(nic.index) == net.dev).map(|nic| nic.name.clone());
        }
    }
}

/// Lower tells more.
fn preference(topology: &Topology) -> u8 {
    match topology.origin {
        TopologySource::Dump => 0,
        TopologySource::Print => 1,
        TopologySource::Matrix => 2,
        TopologySource::Skeleton => 3,
    }
}
