//! The communicator that a picture is about, with its links and findings.

use super::diagram::{GpuSlot, Route};
use super::font::{grouped, many, shorten};
use super::marks::Marks;
use super::stroke::Stroke;
use crate::model::{Channels, CommRank, Communicator, Edge, HostId, LinkGraph, Model, Run};
use crate::report::Report;
use crate::types::{Rank, Transport};

pub struct Subject<'a> {
    pub model: &'a Model,
    pub comm: &'a Communicator,
    pub graph: LinkGraph<'a>,
    pub marks: Marks<'a>,
    pub run: &'a Run,
    is_world: bool,
}

impl<'a> Subject<'a> {
    pub fn new(model: &'a Model, report: &'a Report, comm: &'a Communicator) -> Self {
        let index = model.members_of(comm).next().map_or(0, |member| model[member.process].run);
        let run = &model.runs[index];
        let marks = Marks::new(report, index + 1);
        let is_world = run.world.is_some_and(|world| model[world].name == comm.name);
        Self { model, comm, graph: model.link_graph(comm), marks, run, is_world }
    }

    pub fn members(&self) -> impl Iterator<Item = &'a CommRank> + Clone {
        self.model.members_of(self.comm)
    }

    /// `None` if the rank's lines are not in the log.
    pub fn host_of(&self, rank: Rank) -> Option<HostId> {
        self.model.member(self.comm, rank).map(|member| self.model.host_of(member))
    }

    pub fn slot(&self, rank: Rank) -> GpuSlot {
        let member = self.model.member(self.comm, rank);
        let host = member.map(|member| &self.model[self.model.host_of(member)].name);
        let world_rank =
            if self.is_world { Some(rank) } else { member.and_then(|own| self.model.world_rank(own)) };
        GpuSlot {
            rank: Some(rank),
            host: host.cloned(),
            device: member.and_then(|member| member.nvml.or(member.device)).map(|device| device.index()),
            bus: member.and_then(|member| member.bus),
            mark: world_rank.map(|rank| self.marks.of_rank(rank)).unwrap_or_default(),
            host_mark: host.map(|host| self.marks.of_host(host)).unwrap_or_default(),
        }
    }

    /// Ranks that have a finding and no lines.
    pub fn blamed_absentees(&self) -> impl Iterator<Item = Rank> {
        let is_absent =
            |&rank: &Rank| rank.0 < self.comm.size() && self.model.member(self.comm, rank).is_none();
        self.marks.blamed_ranks().filter(move |rank| self.is_world && is_absent(rank))
    }

    /// The logged links of rings and trees from one rank to another.
    pub fn edges(&self, from: Rank, to: Rank, channels: Channels) -> impl Iterator<Item = &Edge<'a>> {
        let edges = self.graph.edge_weight(from, to).into_iter().flatten();
        edges.filter(move |edge| !edge.point_to_point && edge.channels.overlaps(channels))
    }

    pub fn route(&self, from: Rank, to: Rank, channels: Channels) -> Route {
        let mut route = Route::new(Stroke::Unlogged);
        for edge in self.edges(from, to, channels) {
            route.stroke = route.stroke.max(self.stroke(edge));
            for (nics, end) in route.nics.iter_mut().zip([edge.sender, edge.receiver]) {
                nics.extend(end.and_then(|(member, link)| self.model.nic_label(member, link)));
            }
        }
        route
    }

    pub fn stroke(&self, edge: &Edge<'_>) -> Stroke {
        let mut ends = edge.logged_ends();
        match edge.transport {
            Transport::P2p if ends.any(|(_, link)| self.model.text(link.name).starts_with("MNNVL")) => {
                Stroke::Mnnvl
            }
            Transport::P2p => Stroke::P2p,
            Transport::Shm => Stroke::Shm,
            _ if edge.logged_ends().any(|(member, link)| self.model.is_tcp(member, link)) => Stroke::Tcp,
            _ if ends.all(|(_, link)| link.gdr) => Stroke::Gdr,
            _ => Stroke::Staged,
        }
    }

    /// `16 ranks on 2 hosts`, or `16 ranks, 8 of them in this log`.
    pub fn size(&self) -> String {
        let size = self.comm.size() as usize;
        let logged = self.comm.logged();
        match self.comm.nranks {
            None => format!("at least {}", many(size, "rank")),
            Some(_) if logged < size => format!("{}, {logged} of them in this log", many(size, "rank")),
            Some(_) => {
                format!("{} on {}", many(size, "rank"), many(self.model.hosts_of(self.comm).len(), "host"))
            }
        }
    }

    pub fn subtitle(&self) -> String {
        let among = match self.run.communicators.len() {
            1 => String::new(),
            count => format!(" (one of {})", grouped(count)),
        };
        let zero = self.slot(Rank(0)).host.map(|host| format!("rank 0 on {}", shorten(host.as_str(), 64)));
        let parts = [
            Some(format!("Communicator {}{among}", shorten(&self.comm.name, 40))),
            zero,
            self.run.version.map(|version| format!("NCCL {version}")),
            self.comm
                .ambiguous
                .then(|| "the log has no ids, and its ranks could be grouped another way".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
