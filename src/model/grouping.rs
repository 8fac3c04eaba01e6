//! Groups the ranks' views into communicators.

mod by_id;

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::attribution::JobKey;
use super::chunked_vec::ChunkedVec;
use super::{CommId, CommRank, CommRankId, Communicator, End, Process};
use crate::scan::CommOrigin;
use crate::types::parts::in_parts;
use crate::types::{Rank, Transport};

/// How many communicators with a vacant rank are weighed for a member whose id is lost.
const VACANCIES_WEIGHED: usize = 64;
const PROCESSES_AT_ONCE: usize = 2048;
/// More look-alikes than this for one link are not worth telling apart.
const LOOK_ALIKES_WEIGHED: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Split {
    parent: Option<CommId>,
    count: u32,
    color: u32,
}

struct Grouper<'a> {
    processes: &'a [Process],
    members: &'a ChunkedVec<CommRank>,
    /// For each member. All threads write them into the members at the end.
    places: Vec<Option<CommId>>,
    comms: Vec<Communicator>,
    /// A split may be made again, so each has its instances in order.
    instances: FxHashMap<(Split, Option<u32>, JobKey), SmallVec<[CommId; 2]>>,
    /// For a first instance, one bit for each rank that it has.
    ranks: FxHashMap<(CommId, u32), u64>,
    /// For a first instance and a rank, how many further instances have that rank.
    repeats: FxHashMap<(CommId, Rank), u32>,
    /// The members whose lines state no origin.
    unstated: Vec<usize>,
}

/// Sets each member's `comm`. `members` are in the order of their processes' first lines.
pub fn group(processes: &[Process], members: &mut ChunkedVec<CommRank>) -> Vec<Communicator> {
    let (comms, without_id) = by_id::group(processes, members);
    let mut places = vec![None; members.len()];
    for (index, comm) in comms.iter().enumerate() {
        comm.members.iter().for_each(|(_, member)| places[member.index()] = Some(CommId::new(index)));
    }
    let (instances, ranks, repeats, unstated) = Default::default();
    let mut grouper = Grouper { processes, members, places, comms, instances, ranks, repeats, unstated };
    let mut splits = Vec::new();
    for index in without_id {
        match grouper.members[index].origin {
            CommOrigin::Split { count, color, .. } => splits.push((index, count, color)),
            _ => grouper.unstated.push(index),
        }
    }
    let parents: FxHashSet<_> = splits.iter().filter_map(|&(index, ..)| grouper.parent_of(index)).collect();
    grouper.fill_vacancies(|index| parents.contains(&index));
    for (index, count, color) in splits {
        let parent = grouper.parent_of(index).and_then(|parent| grouper.places[parent]);
        grouper.join_split(index, Split { parent, count, color });
    }
    grouper.fill_vacancies(|_| true);
    grouper.group_without_ids();
    let Grouper { mut comms, places, .. } = grouper;
    members.change_all(|index, member| member.comm = places[index].unwrap_or(member.comm));
    comms.par_iter_mut().with_min_len(PROCESSES_AT_ONCE / 8).for_each(|comm| comm.members.sort_unstable());
    comms
}

fn instance_name(name: String, instance: usize) -> String {
    if instance == 0 { name } else { format!("{name}#{}", instance + 1) }
}

impl Grouper<'_> {
    fn parent_of(&self, index: usize) -> Option<usize> {
        let member = &self.members[index];
        member
            .parent
            .map(|parent| (self.processes[member.process.index()].members.start + parent.get()) as usize)
    }

    fn job_of(&self, index: usize) -> JobKey {
        self.processes[self.members[index].process.index()].job
    }

    fn ungrouped(&self) -> Vec<usize> {
        self.unstated.iter().copied().filter(|&index| self.places[index].is_none()).collect()
    }

    fn join_split(&mut self, index: usize, split: Split) {
        let CommRank { rank, nranks, quote, .. } = self.members[index];
        let next = CommId::new(self.comms.len());
        let instances = self.instances.entry((split, nranks, self.job_of(index))).or_default();
        let first = instances.first().copied().unwrap_or(next);
        let ranks = self.ranks.entry((first, rank.0 / 64)).or_default();
        let bit = 1 << (rank.0 % 64);
        let mut instance = 0;
        if std::mem::replace(ranks, *ranks | bit) & bit != 0 {
            instance =
                *self.repeats.entry((first, rank)).and_modify(|count| *count += 1).or_insert(1) as usize;
        }
        if instance == instances.len() {
            instances.push(next);
            let Split { parent, count, color } = split;
            let parents_name = parent.map_or("?", |parent| &self.comms[parent.index()].name);
            self.comms.push(Communicator {
                name: instance_name(format!("{parents_name}/{count}.{color}"), instance),
                nranks,
                parent,
                ambiguous: false,
                first: quote.at,
                members: Vec::new(),
            });
        }
        let comm = instances[instance];
        self.join(index, comm);
    }

    fn join(&mut self, index: usize, id: CommId) {
        let CommRank { rank, quote, .. } = self.members[index];
        self.places[index] = Some(id);
        let comm = &mut self.comms[id.index()];
        comm.first = comm.first.min(quote.at);
        comm.members.push((rank, CommRankId::new(index)));
    }

    /// A member whose line lost its id takes the nearest vacant place that fits it.
    fn fill_vacancies(&mut self, wanted: impl Fn(usize) -> bool) {
        let lost: Vec<_> = self.ungrouped().into_iter().filter(|&index| wanted(index)).collect();
        if lost.is_empty() {
            return;
        }
        let mut open: Vec<_> = (0..self.comms.len())
            .filter(|&id| self.comms[id].members.len() < self.comms[id].size() as usize)
            .collect();
        open.sort_by_key(|&id| self.comms[id].first);
        let mut taken: FxHashSet<_> = open
            .iter()
            .flat_map(|&id| self.comms[id].members.iter().map(move |&(rank, _)| (id, rank)))
            .collect();
        for index in lost {
            let CommRank { rank, nranks, quote, complete, .. } = self.members[index];
            let nearby = open
                .partition_point(|&id| self.comms[id].first < quote.at)
                .saturating_sub(VACANCIES_WEIGHED / 2);
            let fitting = open[nearby..].iter().copied().take(VACANCIES_WEIGHED).filter(|&id| {
                let comm = &self.comms[id];
                rank.0 < comm.size()
                    && nranks.is_none_or(|size| size == comm.size())
                    && !taken.contains(&(id, rank))
                    // An init that ends without an id has lost none: it is an older release's.
                    && (complete.is_none() || comm.first.input() == quote.at.input())
                    && self.job_of(comm.members[0].1.index()) == self.job_of(index)
            });
            let distance = |&id: &usize| {
                (
                    self.comms[id].first.input() != quote.at.input(),
                    self.comms[id].first.offset().abs_diff(quote.at.offset()),
                )
            };
            if let Some(id) = fitting.min_by_key(distance) {
                taken.insert((id, rank));
                self.join(index, CommId::new(id));
            }
        }
    }

    /// Before 2.16 there are no ids. A process's Nth communicator of a size goes with the other processes' Nth
    /// of that size; links, and then the order of lines, tell look-alikes apart.
    fn group_without_ids(&mut self) {
        let mut ordinals = FxHashMap::default();
        let mut sets = BTreeMap::<_, Vec<usize>>::new();
        for index in self.ungrouped() {
            let member = &self.members[index];
            let ordinal: &mut u32 =
                ordinals.entry((member.process, member.device, member.nranks)).or_default();
            sets.entry((*ordinal, member.nranks, self.job_of(index))).or_default().push(index);
            *ordinal += 1;
        }

        let members = self.members;
        let mut sets = Vec::from_iter(sets);
        sets.iter_mut().for_each(|(_, set)| set.sort_by_key(|&index| members[index].quote.at));
        let at_once = if ordinals.len() < PROCESSES_AT_ONCE { usize::MAX } else { 1 };
        let packed = in_parts(&sets, at_once, |sets| {
            Vec::from_iter(sets.iter().map(|(_, set)| self.pack(self.linked_parts(set))))
        });
        for (&((_, nranks, _), _), groups) in sets.iter().zip(packed.into_iter().flatten()) {
            for (indices, ambiguous) in groups {
                let id = CommId::new(self.comms.len());
                let first = self.members[indices[0]].quote.at;
                self.comms.push(Communicator {
                    name: String::new(),
                    nranks,
                    parent: None,
                    ambiguous,
                    first,
                    members: Vec::new(),
                });
                indices.into_iter().for_each(|index| self.join(index, id));
            }
        }
    }

    /// Splits `set` into the parts that its links prove to belong together.
    fn linked_parts(&self, set: &[usize]) -> Vec<Vec<usize>> {
        let host = |member: &CommRank| self.processes[member.process.index()].host;
        let mut on_host = FxHashMap::<_, Vec<usize>>::default();
        let mut anywhere = FxHashMap::<_, Vec<usize>>::default();
        for (slot, member) in set.iter().map(|&index| &self.members[index]).enumerate() {
            on_host.entry((member.rank, host(member))).or_default().push(slot);
            anywhere.entry(member.rank).or_default().push(slot);
        }
        let mut parts = UnionFind::new(set.len());
        for (slot, member) in set.iter().map(|&index| &self.members[index]).enumerate() {
            for link in member.links.iter().filter(|link| link.transport != Transport::CollNet) {
                let is_net = link.transport == Transport::Net;
                let candidates =
                    if is_net { anywhere.get(&link.peer) } else { on_host.get(&(link.peer, host(member))) };
                let candidates =
                    candidates.filter(|slots| slots.len() <= LOOK_ALIKES_WEIGHED).into_iter().flatten();
                let mut fitting = candidates.filter(|&&other| {
                    let peer = &self.members[set[other]];
                    let mirrors = |back: &super::Link| {
                        back.peer == member.rank
                            && (back.end == End::Sender) != (link.end == End::Sender)
                            && back.peer_tag.is_none_or(|tag| member.answers_to(tag.get()))
                    };
                    link.peer_tag.is_none_or(|tag| peer.answers_to(tag.get()))
                        && (!is_net || peer.links.iter().any(mirrors))
                });
                if let (Some(&only), None) = (fitting.next(), fitting.next()) {
                    parts.union(slot, only);
                }
            }
        }
        let mut by_root = BTreeMap::<usize, Vec<usize>>::new();
        let mut first_slot = FxHashMap::default();
        for (slot, root) in parts.into_labeling().into_iter().enumerate() {
            by_root.entry(*first_slot.entry(root).or_insert(slot)).or_default().push(set[slot]);
        }
        // Links that contradict each other prove nothing.
        let is_consistent = |part: &[usize]| {
            part.iter().map(|&index| self.members[index].rank).collect::<FxHashSet<_>>().len() == part.len()
        };
        by_root
            .into_values()
            .flat_map(|part| {
                if is_consistent(&part) {
                    vec![part]
                } else {
                    part.into_iter().map(|index| vec![index]).collect()
                }
            })
            .collect()
    }

    /// A part with every rank is a communicator. Each other part joins the first group after those that have
    /// any of its ranks, which is a guess if there are several such groups.
    fn pack(&self, parts: Vec<Vec<usize>>) -> Vec<(Vec<usize>, bool)> {
        let (whole, partial): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| self.members[part[0]].nranks == Some(part.len() as u32));
        let mut groups = Vec::<Vec<usize>>::new();
        let mut next_free = FxHashMap::<Rank, usize>::default();
        for part in partial {
            let ranks = || part.iter().map(|&index| self.members[index].rank);
            let group = ranks().filter_map(|rank| next_free.get(&rank).copied()).max().unwrap_or(0);
            next_free.extend(ranks().map(|rank| (rank, group + 1)));
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].extend(part);
        }
        let guessed = groups.len() > 1;
        whole
            .into_iter()
            .map(|part| (part, false))
            .chain(groups.into_iter().map(|group| (group, guessed)))
            .collect()
    }
}
