//! Finds the communicator of a connection made after init.
//!
//! From 2.22 NCCL connects at first use, perhaps long after later communicators were made, and the line
//! does not say for which. Candidates are struck out one test at a time; if several remain, the link says so.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::chunked_vec::ChunkedVec;
use super::replay::Replayed;
use super::{CommRank, Communicator, HostId, Link, Process, ProcessId};
use crate::scan::CommOrigin;
use crate::summary::{LinkRecord, PeerLinks, Purpose, Quote};
use crate::types::Rank;

/// A process with thousands of communicators has only its oldest and newest weighed for each link.
const OLDEST_WEIGHED: usize = 8;
const NEWEST_WEIGHED: usize = 24;
/// A peer's channels are connected together, so only a member's latest links can show that it has them.
const LINKS_WEIGHED: usize = 256;
const PROCESSES_AT_ONCE: usize = 64;

/// It gets a member, its index and its communicator.
type Test<'a> = &'a dyn Fn(&CommRank, usize, &Communicator) -> bool;

/// One process's connections that were made after init.
#[derive(Debug)]
pub struct Late {
    pub process: ProcessId,
    links: Vec<(LinkRecord, Quote)>,
    peer_links: Vec<PeerLinks>,
}

/// Where a process has another rank in each of its few communicators, a link's rank tells whose it is. Otherwise its
/// links are returned, to be weighed once the communicators are known.
pub fn attribute_plain_ones(process: ProcessId, replayed: &mut Replayed) -> Option<Late> {
    let Replayed { members, late_links, peer_links, .. } = replayed;
    if late_links.is_empty() && peer_links.is_empty() {
        return None;
    }
    // Members without an id are grouped by the links that are sure to be theirs.
    let is_plain = |(index, member): (usize, &CommRank)| {
        member.origin != CommOrigin::Unstated
            && members[..index].iter().all(|other| other.rank != member.rank)
    };
    if !peer_links.is_empty() || members.len() > OLDEST_WEIGHED || !members.iter().enumerate().all(is_plain) {
        let links = late_links.clone();
        late_links.clear();
        return Some(Late { process, links, peer_links: std::mem::take(peer_links) });
    }
    late_links.sort_by_key(|(_, quote)| quote.at);
    for member in members {
        let own = late_links.iter().filter(|(record, _)| record.connection.own == member.rank);
        member.links.reserve_exact(own.clone().count());
        member.links.extend(own.map(|&(record, quote)| Link::new(record, quote)));
    }
    late_links.clear();
    None
}

/// Gives each process's late links to its members, on the current pool.
pub fn attribute(
    late: Vec<Late>,
    processes: &[Process],
    members: &mut ChunkedVec<CommRank>,
    comms: &[Communicator],
) {
    let mut hosts_by_rank = FxHashMap::<usize, Vec<Option<HostId>>>::default();
    let mut undecided = Vec::with_capacity(late.len());
    for Late { process, mut links, peer_links } in late {
        let process = &processes[process.index()];
        let own = process.members.start as usize..process.members.end as usize;
        for mut list in peer_links {
            let Some(index) = only_candidate(&list, own.clone(), members) else {
                links.extend(list.links());
                continue;
            };
            let comm = members[index].comm.index();
            let hosts = hosts_by_rank.entry(comm).or_insert_with(|| {
                let host = |rank| {
                    Some(processes[members[comms[comm].member(Rank(rank))?.index()].process.index()].host)
                };
                (0..comms[comm].size()).map(host).collect()
            });
            list.take_examples(|peer| hosts.get(peer.index()) == Some(&Some(process.host)), &mut links);
            members[index].extras_mut().further_links.get_or_insert_default().lists.push(list);
        }
        undecided.push((links, own));
    }
    let weigh = |(links, own)| attribute_each(links, own, members, comms);
    let decided: Vec<_> = undecided.into_par_iter().with_min_len(PROCESSES_AT_ONCE).map(weigh).collect();
    decided.into_iter().flatten().for_each(|(index, links)| members[index].links = links);
}

/// The member that all these links are for, if no other could have any of them.
fn only_candidate(list: &PeerLinks, own: Range<usize>, members: &ChunkedVec<CommRank>) -> Option<usize> {
    let rank = list.own()?;
    let lowest = list.bounds.0;
    let candidates = own.filter(|&index| {
        members[index].rank == rank && members[index].nranks.is_none_or(|size| lowest.0 < size)
    });
    candidates.exactly_one().ok()
}

/// `own` are the process's among `members`. Returns all the links of each that gets one.
fn attribute_each(
    mut links: Vec<(LinkRecord, Quote)>,
    own: Range<usize>,
    members: &ChunkedVec<CommRank>,
    comms: &[Communicator],
) -> FxHashMap<usize, Vec<Link>> {
    links.sort_by_key(|(_, quote)| quote.at);
    let mut changed = FxHashMap::<usize, Vec<Link>>::default();
    let mut by_rank = FxHashMap::<Rank, Vec<usize>>::default();
    if own.len() > OLDEST_WEIGHED {
        own.clone().for_each(|index| by_rank.entry(members[index].rank).or_default().push(index));
    }
    let mut candidates = Vec::new();
    for (record, quote) in links {
        let mut link = Link::new(record, quote);
        candidates.clear();
        match by_rank.get(&link.own) {
            Some(all) => {
                let older = &all[..all.partition_point(|&index| members[index].quote.at <= quote.at).max(1)];
                let (oldest, rest) = older.split_at(older.len().min(OLDEST_WEIGHED));
                candidates.extend(oldest.iter().chain(&rest[rest.len().saturating_sub(NEWEST_WEIGHED)..]));
            }
            None => candidates.extend(own.clone().filter(|&index| members[index].rank == link.own)),
        }
        let tests: [Test<'_>; 7] = [
            &|_, _, comm| comm.nranks.is_none_or(|size| link.peer.0 < size),
            &|member, _, _| {
                member.quote.at <= quote.at && member.end().is_none_or(|(_, end)| end.at > quote.at)
            },
            &|_, _, comm| {
                comm.member(link.peer)
                    .zip(link.peer_tag)
                    .is_none_or(|(peer, tag)| members[peer.index()].answers_to(tag.get()))
            },
            &|member, index, _| !is_connected(changed.get(&index).unwrap_or(&member.links), &link),
            &|member, _, _| {
                link.point_to_point
                    || member
                        .channels
                        .is_none_or(|(counts, _)| link.channels.end() <= counts.collective.into())
            },
            &|member, _, comm| link.point_to_point || may_be_neighbour(member, comm, members, &link),
            &|member, _, _| member.pointer == record.hint,
        ];
        for test in tests {
            if candidates.len() < 2 {
                break;
            }
            let passes = |&index: &usize| test(&members[index], index, &comms[members[index].comm.index()]);
            if let Some(first) = candidates.iter().position(passes) {
                let sure = candidates[first];
                candidates.drain(..first);
                candidates.retain(|index| *index == sure || passes(index));
            }
        }
        link.ambiguous = candidates.len() > 1;
        if let Some(&index) = candidates.last() {
            changed.entry(index).or_insert_with(|| members[index].links.clone()).push(link);
        }
    }
    changed.values_mut().for_each(Vec::shrink_to_fit);
    changed
}

fn is_connected(links: &[Link], link: &Link) -> bool {
    let is_same =
        |old: &Link| (old.peer, old.end, old.point_to_point) == (link.peer, link.end, link.point_to_point);
    links.iter().rev().take(LINKS_WEIGHED).any(|old| is_same(old) && old.channels.overlaps(link.channels))
}

/// Whether the link fits what is known of the member's rings or trees.
fn may_be_neighbour(
    member: &CommRank,
    comm: &Communicator,
    members: &ChunkedVec<CommRank>,
    link: &Link,
) -> bool {
    let channel = link.channels.end().saturating_sub(1);
    if link.purpose != Purpose::Ring {
        let mut places = member.trees.iter().filter(|place| place.channels.contains(channel));
        let in_tree = places
            .any(|place| place.parent().into_iter().chain(place.children()).any(|rank| rank == link.peer));
        if in_tree || link.purpose == Purpose::Other {
            return in_tree || member.trees.is_empty();
        }
    }
    let (from, to) = link.ends();
    let lists = comm.member(Rank(0)).into_iter().flat_map(|first| members[first.index()].ring_lists());
    let whole =
        lists.filter(|(channels, ranks)| channels.contains(channel) && ranks.len() == comm.size() as usize);
    whole
        .take(1)
        .all(|(_, ranks)| ranks.iter().zip(ranks.iter().cycle().skip(1)).any(|(&a, &b)| (a, b) == (from, to)))
}
