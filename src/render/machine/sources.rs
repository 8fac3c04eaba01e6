//! Finds the machines in the inputs: in topology files, or else GRAPH prints, or else nvidia-smi's matrices.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::bail;

use crate::model::{Communicator, Job};
use crate::topo::Topology;
use crate::types::HostName;

pub const NO_TOPOLOGY: &str = "the inputs describe no machine; give a file from NCCL_TOPO_DUMP_FILE, a log made with \
    NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH, or the output of `nvidia-smi topo -m`";

pub struct Source<'a> {
    pub topology: Cow<'a, Topology>,
    /// The name of each of its hosts, where that is known.
    pub names: Vec<Option<HostName>>,
}

impl<'a> Source<'a> {
    fn new(topology: Cow<'a, Topology>, first_name: Option<HostName>) -> Self {
        let mut names = vec![None; topology.hosts.len()];
        if let [only] = &mut names[..] {
            *only = first_name;
        }
        Self { topology, names }
    }

    /// The hosts of an NVLink domain are told by their GPUs' ranks.
    fn named_by_ranks(mut self, job: &Job, comm: Option<&Communicator>) -> Self {
        for gpu in &self.topology.gpus {
            let member = comm.zip(gpu.rank).and_then(|(comm, rank)| job.member(comm, rank));
            let member = member.filter(|member| member.bus.is_some() && member.bus == gpu.slot.bus);
            if let (Some(member), Some(name @ None)) = (member, self.names.get_mut(gpu.slot.host)) {
                *name = Some(job[job.host_of(member)].clone());
            }
        }
        self
    }
}

/// Never empty.
pub fn find<'a>(job: &'a Job, comm: Option<&Communicator>) -> anyhow::Result<Vec<Source<'a>>> {
    let files = || {
        let read = job
            .machines
            .topologies
            .iter()
            .filter_map(|file| Some((file.topology.as_ref().ok()?, &file.host)));
        read.map(|(topology, host)| {
            Source::new(Cow::Borrowed(topology), host.clone()).named_by_ranks(job, comm)
        })
        .collect()
    };
    let matrices = || {
        let each = job.machines.hosts.iter().filter_map(|readings| {
            let topology = Topology::from_matrix(readings.topo_matrices.first()?).ok()?;
            Some(Source::new(Cow::Owned(topology), readings.host.clone()))
        });
        each.collect()
    };
    let finders: [&dyn Fn() -> Vec<Source<'a>>; 3] = [&files, &|| prints(job, comm), &matrices];
    for finder in finders {
        let mut sources = finder();
        sources.retain(|source| !source.topology.cpus.is_empty());
        if !sources.is_empty() {
            return Ok(sources);
        }
    }
    match job.machines.topologies.iter().find_map(|file| Some((&file.file, file.topology.as_ref().err()?))) {
        Some((file, error)) => bail!("{file}: {error}"),
        None => bail!(NO_TOPOLOGY),
    }
}

/// One print for each host, from its lowest rank whose print is whole.
fn prints<'a>(job: &Job, comm: Option<&Communicator>) -> Vec<Source<'a>> {
    let mut by_host = BTreeMap::<_, Topology>::new();
    for member in comm.into_iter().flat_map(|comm| job.members_of(comm)) {
        let host = job.host_of(member);
        if by_host.get(&host).is_none_or(|known| known.damage.is_some()) {
            by_host
                .extend(member.print.and_then(|print| Some((host, Topology::from_print(&job[print]).ok()?))));
        }
    }
    let source = |(host, topology)| Source::new(Cow::Owned(topology), Some(HostName::clone(&job[host])));
    let mut sources: Vec<_> =
        by_host.into_iter().map(|entry| source(entry).named_by_ranks(job, comm)).collect();
    // Every host of an NVLink domain prints the whole domain.
    let mut domains = Vec::new();
    sources.retain(|source| {
        let mut ranks: Vec<_> = source.topology.gpus.iter().map(|gpu| gpu.rank).collect();
        ranks.sort_unstable();
        let is_new = source.names.len() == 1 || !domains.contains(&ranks);
        domains.extend((source.names.len() > 1 && is_new).then_some(ranks));
        is_new
    });
    sources
}
