//! The job as tables: `ncclscope show`.

mod communicators;
mod links;
mod operations;
mod ranks;
mod settings;
mod table;

pub use table::Table;

use crate::model::{CommRank, Communicator, HostId, Model, Process, Run};
use crate::types::Rank;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// Each rank's host, GPU, NICs and cores
    Ranks,
    /// Each communicator's size, hosts and state
    Comms,
    /// Who sends to whom, by which transport
    Links,
    /// The order of ranks in each channel's ring
    Rings,
    /// Each rank's parent and children in each channel's tree
    Trees,
    /// The variables that NCCL logged
    Env,
    /// The calls around the first difference or wait, from dumps; or each rank's calls, from COLL lines
    Ops,
}

/// What to list. An empty list of hosts or ranks means all.
#[derive(Debug)]
pub struct Scope<'a> {
    pub model: &'a Model,
    pub runs: Vec<&'a Run>,
    pub hosts: Vec<HostId>,
    /// In the chosen communicator, or else in the largest.
    pub ranks: Vec<Rank>,
    pub comm: Option<&'a Communicator>,
}

impl View {
    pub fn table(self, scope: &Scope<'_>) -> Table {
        match self {
            Self::Ranks => ranks::ranks(scope),
            Self::Comms => communicators::comms(scope),
            Self::Links => links::links(scope),
            Self::Rings => communicators::rings(scope),
            Self::Trees => communicators::trees(scope),
            Self::Env => settings::env(scope),
            Self::Ops => operations::lined_up(scope).unwrap_or_else(|| ranks::ops(scope)),
        }
    }

    /// What a log needs for this view to have rows.
    pub fn needs(self) -> &'static str {
        match self {
            Self::Ranks | Self::Comms | Self::Trees => {
                "NCCL_DEBUG=INFO, with INIT in NCCL_DEBUG_SUBSYS if that is set"
            }
            Self::Links | Self::Rings => {
                "NCCL_DEBUG=INFO past the first collective, with INIT in NCCL_DEBUG_SUBSYS if that is set"
            }
            Self::Env => "NCCL_DEBUG=INFO; NCCL logs only the variables that are set and that it reads",
            Self::Ops => "flight-recorder dumps, or NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,COLL",
        }
    }
}

impl<'a> Scope<'a> {
    /// Whether the ranks listed are those of a communicator that leaves out some of its run's processes.
    pub fn has_partial_ranks(&self) -> bool {
        let is_left_out = |process: &Process| {
            !self.model.members_in(process).is_empty() && process.ranks().next().is_none()
        };
        let mut processes = self.runs.iter().flat_map(|run| &run.processes);
        self.comm.is_none() && processes.any(|&id| is_left_out(&self.model[id]))
    }

    fn communicators(&self) -> impl Iterator<Item = &'a Communicator> {
        let all = self.runs.iter().flat_map(|run| &run.communicators).map(|&id| &self.model[id]);
        let chosen = all.filter(|comm| self.comm.is_none_or(|wanted| wanted.name == comm.name));
        chosen.filter(|comm| self.model.members_of(comm).any(|member| self.has(member)))
    }

    fn processes(&self) -> impl Iterator<Item = &'a Process> {
        self.runs.iter().flat_map(|run| &run.processes).map(|&id| &self.model[id]).filter(|process| {
            let members = self.model.members_in(process);
            let in_comm = |member: &CommRank| {
                self.comm.is_none_or(|wanted| wanted.name == self.model[member.comm].name)
            };
            let is_unfiltered = self.ranks.is_empty() && self.comm.is_none();
            self.has_host(process.host)
                && (is_unfiltered || members.iter().any(|member| in_comm(member) && self.has(member)))
        })
    }

    fn has(&self, member: &CommRank) -> bool {
        let rank = if self.comm.is_some() { Some(member.rank) } else { self.model.world_rank(member) };
        self.has_host(self.model.host_of(member))
            && (self.ranks.is_empty() || rank.is_some_and(|rank| self.ranks.contains(&rank)))
    }

    fn has_host(&self, host: HostId) -> bool {
        self.hosts.is_empty() || self.hosts.contains(&host)
    }
}
