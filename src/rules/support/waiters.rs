//! Who waited in a collective, and who did not. A watchdog names the ranks that waited, seldom the one at fault.

use std::collections::{BTreeMap, BTreeSet};

use crate::grammar::{Field, MessageKind};
use crate::model::Event;
use crate::rules::RunContext;
use crate::types::Rank;

#[derive(Debug)]
pub struct Waiters<'a> {
    /// Every timeout and asynchronous error, in the order of their lines.
    pub reports: Vec<&'a Event>,
    /// The first of those for each rank that is known.
    pub by_rank: BTreeMap<Rank, &'a Event>,
    /// Each rank's statements of how far it has got.
    pub progress: BTreeMap<Rank, Vec<&'a Event>>,
}

impl<'a> Waiters<'a> {
    pub fn new(context: &RunContext<'a>) -> Self {
        let reports = context.all_errors(&[MessageKind::Timeout, MessageKind::AsyncError]);
        // The C++ runtime repeats a report without `[rankN]`, and its `[Rank N]` counts within the group.
        let has_tags = reports.iter().any(|line| line.tagged);
        let mut by_rank = BTreeMap::new();
        for &event in &reports {
            let has_job_rank = event.tagged || !has_tags || event.number(Field::GroupRank).is_none();
            if has_job_rank && let Some(rank) = event.rank {
                by_rank.entry(rank).or_insert(event);
            }
        }
        let mut progress = BTreeMap::<_, Vec<_>>::new();
        for event in context.seen(MessageKind::Progress) {
            if let Some(rank) = event.rank {
                progress.entry(rank).or_default().push(event);
            }
        }
        Self { reports, by_rank, progress }
    }

    pub fn latest_sequence(&self) -> Option<u64> {
        self.reports.iter().filter_map(|event| event.number(Field::Sequence)).max()
    }

    /// The ranks that report no trouble of any kind, if most others do and they are few enough to suspect:
    /// one rank, or ranks of one host. Ranks whose host is not in the log at all were merely not captured.
    pub fn silent(&self, context: &RunContext<'a>) -> Vec<Rank> {
        let mut heard: BTreeSet<Rank> = self.by_rank.keys().chain(self.progress.keys()).copied().collect();
        let complaints = context.all_errors(&[
            MessageKind::PeerClosed,
            MessageKind::NcclException,
            MessageKind::CompletionError,
            MessageKind::HeartbeatLost,
        ]);
        heard.extend(complaints.iter().filter_map(|event| event.rank));
        let highest = heard.last().map_or(0, |rank| rank.0 + 1);
        let size = context.world().and_then(|world| world.nranks).unwrap_or(0).max(highest);
        if (size as usize) > heard.len() * 2 {
            return Vec::new();
        }
        let silent: Vec<_> = (0..size).map(Rank).filter(|rank| !heard.contains(rank)).collect();
        let host = |rank: Rank| context.world_member(rank).map(|member| context.model.host_of(member));
        let is_whole_host = |on| {
            context.workers().filter(|member| context.model.host_of(member) == on).count() == silent.len()
        };
        let is_suspect = match silent[..] {
            [] => false,
            [only] => host(only).is_some() || context.world().is_none(),
            [first, ..] => host(first).is_some_and(|on| {
                silent.iter().all(|&rank| host(rank) == Some(on))
                    && is_whole_host(on)
                    && context.run.hosts.len() > 2
            }),
        };
        if is_suspect { silent } else { Vec::new() }
    }

    /// The one rank that answers the others' signal to dump and has not timed out itself, if all others have.
    pub fn only_bystander(&self, size: u32) -> Option<&'a Event> {
        let mut bystanders = self.progress.iter().filter(|(rank, _)| !self.by_rank.contains_key(rank));
        let (_, lines) = bystanders.next()?;
        let is_only = bystanders.next().is_none() && self.by_rank.len() + 1 == size as usize;
        if is_only { lines.first().copied() } else { None }
    }

    /// Whether everyone who waited did so in the very first collective.
    pub fn in_first_collective(&self) -> bool {
        self.latest_sequence().is_some_and(|sequence| sequence <= 1)
    }
}
