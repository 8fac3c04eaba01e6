//! A communicator, and the graph of its links.

use itertools::Itertools;
use petgraph::graphmap::DiGraphMap;

use super::{Channels, CommId, CommRank, CommRankId, End, HostId, Link, Model, Position};
use crate::types::{Rank, Transport};

#[derive(Debug)]
pub struct Communicator {
    /// NCCL's id; `PARENT/COUNT.COLOR` for a split that has none; otherwise `#N`. Unique within the job.
    pub name: String,
    pub nranks: Option<u32>,
    pub parent: Option<CommId>,
    /// The log has no ids, and its members could be grouped another way.
    pub ambiguous: bool,
    pub(super) first: Position,
    /// Sorted by rank.
    pub(super) members: Vec<(Rank, CommRankId)>,
}

/// Ranks, and what flows from one to another. A pair has several edges if its routes differ between channels.
pub type LinkGraph<'a> = DiGraphMap<Rank, Vec<Edge<'a>>, rustc_hash::FxBuildHasher>;

/// One route between two ranks, as one or both ends logged it.
#[derive(Debug, Clone, Copy)]
pub struct Edge<'a> {
    pub transport: Transport,
    pub channels: Channels,
    pub point_to_point: bool,
    pub sender: Option<(&'a CommRank, &'a Link)>,
    pub receiver: Option<(&'a CommRank, &'a Link)>,
}

impl<'a> Edge<'a> {
    pub fn logged_ends(&self) -> impl Iterator<Item = (&'a CommRank, &'a Link)> + use<'a> {
        self.sender.into_iter().chain(self.receiver)
    }
}

impl Communicator {
    pub(super) fn member(&self, rank: Rank) -> Option<CommRankId> {
        let in_place = self.members.get(rank.index()).filter(|(own, _)| *own == rank);
        let found = || {
            self.members.binary_search_by_key(&rank, |&(own, _)| own).ok().map(|index| &self.members[index])
        };
        in_place.or_else(found).map(|&(_, id)| id)
    }

    /// Whether its lines state an id, its own or its parent's.
    pub(super) fn has_id(&self) -> bool {
        self.name.starts_with("0x")
    }

    /// Whether every rank is in the log.
    pub fn is_whole(&self) -> bool {
        self.nranks == Some(self.logged() as u32)
    }

    /// How many of its ranks are in the log.
    pub fn logged(&self) -> usize {
        self.members.len()
    }

    /// Its size or, if no line states that, the least it can be.
    pub fn size(&self) -> u32 {
        self.nranks.unwrap_or_else(|| self.members.last().map_or(0, |(rank, _)| rank.0 + 1))
    }

    pub fn missing_ranks(&self) -> impl Iterator<Item = Rank> {
        (0..self.size()).map(Rank).filter(|&rank| self.member(rank).is_none())
    }
}

impl Model {
    /// Counted from 1, run by run, in the order of their first lines.
    pub fn numbered_communicators(&self) -> impl Iterator<Item = (usize, &Communicator)> {
        (1..).zip(self.runs.iter().flat_map(|run| &run.communicators).map(|&id| &self[id]))
    }

    /// By its id, its number, or a start of its id that no other has.
    pub fn communicator_named(&self, name: &str) -> Option<&Communicator> {
        let all = || self.numbered_communicators();
        let exact = all().find(|(number, comm)| comm.name == name || name.parse() == Ok(*number));
        let by_start = all().filter(|(_, comm)| {
            comm.name.trim_start_matches("0x").starts_with(name.trim_start_matches("0x"))
        });
        exact.or_else(|| by_start.exactly_one().ok()).map(|(_, comm)| comm)
    }

    /// The hosts of the members that are in the log, sorted.
    pub fn hosts_of(&self, comm: &Communicator) -> Vec<HostId> {
        let mut hosts: Vec<_> = comm.members.iter().map(|(_, id)| self.homes[id.index()].host).collect();
        hosts.dedup();
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }

    /// CollNet links are left out: they end in the switches, not at a rank.
    pub fn link_graph<'a>(&'a self, comm: &'a Communicator) -> LinkGraph<'a> {
        let mut graph = LinkGraph::default();
        self.members_of(comm).for_each(|member| _ = graph.add_node(member.rank));
        let all = || {
            self.members_of(comm).flat_map(|member| member.all_links().iter().map(move |link| (member, link)))
        };
        let sent = all().filter(|(_, link)| link.end == End::Sender);
        let received = all().filter(|(_, link)| link.end == End::Receiver);
        for (member, link) in sent.chain(received).filter(|(_, link)| link.transport != Transport::CollNet) {
            let (from, to) = link.ends();
            if !graph.contains_edge(from, to) {
                graph.add_edge(from, to, Vec::new());
            }
            if let Some(edges) = graph.edge_weight_mut(from, to) {
                add_end(edges, member, link);
            }
        }
        graph.all_edges_mut().for_each(|(.., edges)| merge_alike(edges));
        graph
    }
}

/// A ring and a tree connect the same pair on different channels, at different times.
fn merge_alike(edges: &mut Vec<Edge<'_>>) {
    let route = |edge: &Edge<'_>| {
        [edge.sender, edge.receiver]
            .map(|end| end.map(|(_, link)| (**link, link.name, link.nic, link.ambiguous)))
    };
    for edge in std::mem::take(edges) {
        match edges.iter_mut().find(|known| route(known) == route(&edge)) {
            Some(known) => known.channels.add(edge.channels),
            None => edges.push(edge),
        }
    }
}

/// Senders come first. A receiver joins the senders' edges on the channels they share, and the rest is its own edge.
fn add_end<'a>(edges: &mut Vec<Edge<'a>>, member: &'a CommRank, link: &'a Link) {
    let transport = link.transport;
    let point_to_point = link.point_to_point;
    let end = Some((member, link));
    if link.end == End::Sender {
        return edges.push(Edge {
            transport,
            channels: link.channels,
            point_to_point,
            sender: end,
            receiver: None,
        });
    }
    let mut unmatched = link.channels.bits();
    for index in 0..edges.len() {
        let edge = edges[index];
        let shared = edge.channels.bits() & unmatched;
        if shared != 0 && edge.receiver.is_none() && edge.point_to_point == point_to_point {
            edges[index] = Edge { channels: Channels::from_bits(shared), receiver: end, ..edge };
            if shared != edge.channels.bits() {
                edges.push(Edge { channels: Channels::from_bits(edge.channels.bits() & !shared), ..edge });
            }
            unmatched &= !shared;
        }
    }
    if unmatched != 0 {
        edges.push(Edge {
            transport,
            channels: Channels::from_bits(unmatched),
            point_to_point,
            sender: None,
            receiver: end,
        });
    }
}
