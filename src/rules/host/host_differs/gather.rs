//! Finds the hosts to compare: those that have a name, and those that only a file or a place in a dump tells apart.

use std::collections::{BTreeMap, BTreeSet};

use super::from_tools;
use super::from_topology::Source;
use super::machine::Machine;
use crate::model::{Described, TopologyId};
use crate::rules::prelude::*;
use crate::topo::{Prediction, Settings, TopologySource};
use crate::types::{HostName, Version};

/// Any host may serve as the norm, but a cluster has thousands, and each of its jobs is judged.
const MOST_OTHER_HOSTS: usize = 64;

/// Nothing if the run has no evidence about a host of its own.
pub(super) fn machines(context: &RunContext<'_>) -> Vec<Machine> {
    if context.run.topologies.is_empty() && context.readings().all(|host| host.host.is_none()) {
        return Vec::new();
    }
    let mut set = MachineSet { context, machines: BTreeMap::new(), other_hosts: 0 };
    let files = files(context);
    let has_dumps = files.iter().any(|file| file.topology.origin == TopologySource::Dump);
    let (dumps, mut matrices): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.topology.origin == TopologySource::Dump);
    // One nameless matrix beside dumps is most likely of one of their hosts.
    if has_dumps && matrices.iter().filter(|file| file.host.is_none()).count() == 1 {
        matrices.retain(|file| file.host.is_some());
    }
    let hosts: Vec<_> =
        context.model.all_readings().filter_map(|host| Some((host.host.as_ref()?, host))).collect();
    let variables: BTreeSet<_> = hosts
        .iter()
        .flat_map(|(_, host)| host.facts.variables.keys())
        .filter(|name| from_tools::is_job_wide(name))
        .collect();
    let variables = Vec::from_iter(variables);

    // A host's own tools know it best, and a dump holds only what its job used.
    for (name, host) in hosts {
        if let Some(machine) = set.named(name) {
            from_tools::describe(machine, host, &variables);
        }
    }
    let mut hashes = BTreeSet::new();
    dumps.into_iter().chain(matrices).for_each(|file| set.add_topology(file, &mut hashes));
    set.machines.into_values().collect()
}

/// The whole dumps and matrices, the fullest first.
fn files<'a>(context: &RunContext<'a>) -> Vec<Described<'a>> {
    let is_whole = |file: &Described<'_>| {
        let topology = file.topology;
        topology.origin != TopologySource::Skeleton && topology.damage.is_none() && !topology.lacks_rows
    };
    let mut files: Vec<_> = context.model.topology_files().filter(is_whole).collect();
    files.retain(|file| file.host.is_some() && file.topology.hosts.len() == 1 || is_own(context, file));
    files.sort_by_key(|file| (std::cmp::Reverse(file.topology.gpus.len()), &file.topology.line));
    files
}

fn is_own(context: &RunContext<'_>, file: &Described<'_>) -> bool {
    matches!(file.id, TopologyId::File(index) if context.run.topologies.binary_search(&index).is_ok())
}

struct MachineSet<'c, 'a> {
    context: &'c RunContext<'a>,
    /// By label.
    machines: BTreeMap<String, Machine>,
    /// How many of them are not the run's.
    other_hosts: usize,
}

impl<'a> MachineSet<'_, 'a> {
    fn named(&mut self, name: &HostName) -> Option<&mut Machine> {
        let is_own = self.context.host_named(name).is_some();
        if !is_own && !self.machines.contains_key(name.as_str()) {
            if self.other_hosts == MOST_OTHER_HOSTS {
                return None;
            }
            self.other_hosts += 1;
        }
        Some(
            self.machines
                .entry(name.to_string())
                .or_insert_with(|| Machine::new(Some(name), name.to_string(), is_own)),
        )
    }

    /// `hashes` are those of the hosts met in dumps of NVLink domains, each of which holds them all.
    fn add_topology(&mut self, file: Described<'a>, hashes: &mut BTreeSet<&'a str>) {
        let context = self.context;
        let topology = file.topology;
        let is_domain = topology.hosts.len() > 1;
        let occupants = if is_domain || file.host.is_none() {
            context.model.occupants(context.run, file)
        } else {
            Vec::new()
        };
        let source = std::cell::LazyCell::new(|| {
            Source::new(Prediction::new(topology, Settings::new(Version::NEWEST)))
        });
        let earlier = hashes.clone();
        for (host, hash) in topology.hosts.iter().enumerate() {
            if is_domain && let Some(hash) = hash.as_deref() {
                hashes.insert(hash);
                if earlier.contains(hash) {
                    continue;
                }
            }
            let occupant = occupants.iter().find(|(_, gpu)| gpu.slot.host == host);
            let logged = occupant.map(|(member, _)| &context.model[context.model.host_of(member)].name);
            let name = if is_domain { logged } else { file.host.or(logged) };
            let machine = match name {
                Some(name) => self.named(name),
                None => {
                    let path = &topology.line.file;
                    let label = if is_domain { format!("host {host} of {path}") } else { path.to_string() };
                    Some(
                        self.machines.entry(label.clone()).or_insert_with(|| Machine::new(None, label, true)),
                    )
                }
            };
            // A job chooses how many GPUs it takes on each host.
            let counts_gpus = !is_domain && context.run.processes.is_empty();
            if let Some(machine) = machine {
                source.describe(machine, host, counts_gpus);
            }
        }
    }
}
