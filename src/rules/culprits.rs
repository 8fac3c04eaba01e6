//! Who is at fault, and how to say so.

use std::collections::BTreeSet;
use std::fmt;

use super::RunContext;
use crate::finding::Finding;
use crate::model::{CommRank, Event, HostId};
use crate::types::words::counted;
use crate::types::{HostName, Rank, host_list, rank_list};

/// Longer lists are counted in a sentence; the finding still has every name.
const LONGEST_LIST: usize = 60;
/// Few hosts have more, so further ranks are likely on hosts that the log does not name.
const USUAL_GPUS: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct Culprits {
    hosts: Vec<HostName>,
    ranks: BTreeSet<Rank>,
    /// The ranks that are known to be on `hosts`, if the others may be elsewhere.
    placed: Option<BTreeSet<Rank>>,
}

impl Culprits {
    fn new(context: &RunContext<'_>, each: impl IntoIterator<Item = (Option<HostId>, Option<Rank>)>) -> Self {
        let each: Vec<_> = each.into_iter().collect();
        let hosts: BTreeSet<_> = each.iter().filter_map(|&(host, _)| host).collect();
        let ranks: BTreeSet<_> = each.iter().filter_map(|&(_, rank)| rank).collect();
        let placed: BTreeSet<_> = each.iter().filter_map(|&(host, rank)| host.and(rank)).collect();
        let span = ranks.first().zip(ranks.last()).map_or(0, |(low, high)| high.index() - low.index() + 1);
        let has_other_hosts = hosts.len() < context.run.all_hosts.len() || span > USUAL_GPUS * hosts.len();
        let may_be_elsewhere = placed.len() < ranks.len() && has_other_hosts;
        Self {
            hosts: hosts.into_iter().map(|host| context.model[host].name.clone()).collect(),
            ranks,
            placed: Some(placed).filter(|placed| may_be_elsewhere && !placed.is_empty()),
        }
    }

    /// Those who printed `events`, or whom they are about.
    pub fn of_events<'e>(context: &RunContext<'_>, events: impl IntoIterator<Item = &'e Event>) -> Self {
        Self::new(context, events.into_iter().map(|event| (event.host, event.rank)))
    }

    pub fn of_members<'m>(context: &RunContext<'_>, members: impl IntoIterator<Item = &'m CommRank>) -> Self {
        Self::new(
            context,
            members
                .into_iter()
                .map(|member| (Some(context.model.host_of(member)), context.model.world_rank(member))),
        )
    }

    pub fn of_hosts(context: &RunContext<'_>, hosts: impl IntoIterator<Item = HostId>) -> Self {
        Self::new(context, hosts.into_iter().map(|host| (Some(host), None)))
    }

    /// Ranks of the largest communicator, with the hosts of those that are in the log.
    pub fn of_ranks(context: &RunContext<'_>, ranks: impl IntoIterator<Item = Rank>) -> Self {
        Self::new(
            context,
            ranks.into_iter().map(|rank| {
                (context.world_member(rank).map(|member| context.model.host_of(member)), Some(rank))
            }),
        )
    }

    /// Ranks as a recorder numbers them, with the hosts that it or the log gives them.
    pub fn of_named(
        ranks: impl IntoIterator<Item = Rank>,
        hosts: impl IntoIterator<Item = HostName>,
    ) -> Self {
        let hosts: BTreeSet<_> = hosts.into_iter().collect();
        Self { hosts: hosts.into_iter().collect(), ranks: ranks.into_iter().collect(), placed: None }
    }

    /// For a fault of the host, whichever ranks met it.
    pub fn hosts_only(self) -> Self {
        Self { ranks: BTreeSet::new(), placed: None, ..self }
    }

    /// As the subject of what a process does: `a process on node02` if no rank is known, `the job` if no host is.
    pub fn as_actor(&self) -> String {
        match (self.ranks.is_empty(), self.hosts.len()) {
            (true, 0) => "the job".to_owned(),
            (true, 1) => format!("a process on {self}"),
            (true, 2..) => format!("processes on {self}"),
            _ => self.to_string(),
        }
    }

    /// ` on gpu[01-02]`, or nothing if no host is known.
    pub fn on_hosts(&self) -> String {
        if self.hosts.is_empty() { String::new() } else { format!(" on {}", self.clone().hosts_only()) }
    }

    pub fn hosts(&self) -> &[HostName] {
        &self.hosts
    }

    pub fn rank_count(&self) -> usize {
        self.ranks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.ranks.is_empty()
    }
}

/// `rank 3 on node02`, `ranks 0-15 on gpu[01-02]`, `ranks 0-15 (rank 8 on gpu02)`, `gpu[01-02]`, or `an unnamed host`
/// if nothing is known.
impl fmt::Display for Culprits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |list: String, count, noun| {
            if list.len() > LONGEST_LIST && count > 1 { counted(count, noun) } else { list }
        };
        let hosts = short(host_list(&self.hosts), self.hosts.len(), "host");
        let named = |ranks: &BTreeSet<Rank>| {
            let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
            short(format!("{noun} {}", rank_list(ranks.iter().copied())), ranks.len(), "rank")
        };
        let ranks = named(&self.ranks);
        if let Some(placed) = &self.placed {
            return write!(f, "{ranks} ({} on {hosts})", named(placed));
        }
        match (self.ranks.is_empty(), self.hosts.is_empty()) {
            (true, true) => f.write_str("an unnamed host"),
            (true, false) => f.write_str(&hosts),
            (false, true) => f.write_str(&ranks),
            (false, false) => write!(f, "{ranks} on {hosts}"),
        }
    }
}

impl Finding {
    pub(super) fn blame(self, culprits: Culprits) -> Self {
        self.blame_hosts(culprits.hosts).blame_ranks(culprits.ranks)
    }
}
