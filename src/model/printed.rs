//! The topologies that ranks printed, each read once however many hosts are built alike.

use std::hash::{Hash, Hasher};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHasher};

use super::{CommId, CommRank, Communicator, Described, HostId, Model, PrintId, TopologyId};
use crate::topo::{Gpu, Topology};
use crate::types::Text;

/// Up to this many prints, each is read, so that evidence comes from the very host that is meant.
const MOST_READ_SINGLY: usize = 256;

#[derive(Debug)]
pub(super) struct Printed {
    /// Those that are whole, each with the print it was read from.
    topologies: Vec<Option<(usize, Topology)>>,
    /// For each print, its place in `topologies`.
    places: Vec<usize>,
    /// For a print of an NVLink domain, the hosts in the order in which it lists them.
    domains: FxHashMap<(CommId, PrintId), Vec<HostId>>,
}

impl Printed {
    fn new(model: &Model) -> Self {
        let shapes: Vec<_> = match model.prints.len() {
            count @ ..=MOST_READ_SINGLY => (0..count as u64).collect(),
            _ => model.prints.par_iter().map(shape).collect(),
        };
        let mut firsts = Vec::new();
        let mut seen = FxHashMap::default();
        let place = |(print, shape)| {
            *seen.entry(shape).or_insert_with(|| {
                firsts.push(print);
                firsts.len() - 1
            })
        };
        let places = shapes.into_iter().enumerate().map(place).collect();
        let read = |print: usize| {
            Some((
                print,
                Topology::from_print(&model.prints[print]).ok().filter(|read| read.damage.is_none())?,
            ))
        };
        let mut printed = Self {
            topologies: firsts.into_iter().map(read).collect(),
            places,
            domains: FxHashMap::default(),
        };
        if printed.topologies.iter().flatten().any(|(_, topology)| topology.hosts.len() > 1) {
            model.communicators.iter().for_each(|comm| printed.find_domains(model, comm));
        }
        printed
    }

    fn get(&self, print: PrintId) -> Option<&(usize, Topology)> {
        self.topologies[self.places[print.index()]].as_ref()
    }

    /// All ranks of a domain print the same text, which lists the hosts in the order of their first ranks.
    fn find_domains(&mut self, model: &Model, comm: &Communicator) {
        let mut printers = FxHashMap::<_, Vec<_>>::default();
        for member in model.members_of(comm) {
            if let Some(print) = member.print() {
                printers.entry((member.comm, print)).or_default().push(member);
            }
        }
        for (key, members) in printers {
            let Some(size) = self.get(key.1).map(|(_, topology)| topology.hosts.len()) else { continue };
            let mut hosts = first_hosts(model, members.into_iter(), size);
            if hosts.len() < size {
                hosts = first_hosts(model, model.members_of(comm), size);
            }
            if hosts.len() == size {
                self.domains.insert(key, hosts);
            }
        }
    }
}

/// The distinct hosts of `members` in order of appearance, and no more than one beyond `wanted`.
fn first_hosts<'a>(model: &Model, members: impl Iterator<Item = &'a CommRank>, wanted: usize) -> Vec<HostId> {
    let mut hosts = Vec::new();
    for host in members.map(|member| model.host_of(member)) {
        if hosts.len() > wanted {
            break;
        }
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts
}

/// A print without what differs between hosts that are built alike: ranks and NIC GUIDs.
fn shape(print: &Text) -> u64 {
    let mut hasher = FxHasher::default();
    for line in print.lines.iter().map(|line| line.text.as_str()) {
        let has_identity = line.contains("] - GPU/") || line.contains("] - NET/");
        match line.rsplit_once(" (") {
            Some((start, _)) if has_identity => start.hash(&mut hasher),
            _ => line.hash(&mut hasher),
        }
    }
    hasher.finish()
}

impl Model {
    /// Many prints are read on the pool. A rule must not start that, since its thread could take up another rule
    /// meanwhile, and so wait for itself.
    pub(super) fn read_prints_if_many(&self) {
        if self.prints.len() > MOST_READ_SINGLY {
            self.printed();
        }
    }

    fn printed(&self) -> &Printed {
        self.documents.printed.get_or_init(|| Printed::new(self))
    }

    /// The machine that a print shows, unless it is damaged. In a large job it may have been read from
    /// another host that is built alike, so its ranks and GUIDs mean nothing.
    pub fn topology_of(&self, print: PrintId) -> Option<&Topology> {
        self.printed().get(print).map(|(_, topology)| topology)
    }

    pub(super) fn printed_topology(&self, print: PrintId) -> Option<Described<'_>> {
        let (source, topology) = self.printed().get(print)?;
        Some(Described { id: TopologyId::Print(PrintId::new(*source)), host: None, topology })
    }

    /// A member's GPU in a print of its communicator.
    pub fn gpu_in_print(&self, member: &CommRank, print: PrintId) -> Option<&Gpu> {
        let (source, topology) = self.printed().get(print)?;
        let by_address = || {
            let domain = || self.printed().domains.get(&(member.comm, print));
            let host = match topology.hosts.len() {
                1 => 0,
                _ => domain()?.iter().position(|&host| host == self.host_of(member))?,
            };
            topology.gpu_at(host, member.bus?)
        };
        if *source == print.index()
            && let Some(gpu) = topology.gpus.iter().find(|gpu| gpu.rank == Some(member.rank))
        {
            return Some(gpu);
        }
        by_address()
    }
}
