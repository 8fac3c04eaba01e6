//! What the rules about hangs share: the graph of waits that decides, and words for it.

use crate::finding::Confidence;
use crate::model::Model;
use crate::model::progress::{Hang, Motion, Progress, Wait};
use crate::rules::prelude::*;
use crate::types::recording::Recorder;
use crate::types::{Evidence, Operation, Rank};

/// Of a chain of waits, so many are spelled out.
const HOPS_SHOWN: usize = 4;

/// A run's waits, by the recorder that tells most.
#[derive(Clone, Copy)]
pub struct Stall<'a> {
    pub progress: &'a Progress,
    pub hang: &'a Hang,
    model: &'a Model,
    /// The first in the log.
    timeout: Option<&'a Event>,
    /// NCCL's log is here and shows no failure, so the job may still work.
    has_quiet_log: bool,
}

impl<'a> RunContext<'a> {
    pub(super) fn progress(&self, recorder: Recorder) -> Option<&'a Progress> {
        self.model.progress(self.run).iter().find(|progress| progress.recorder == recorder)
    }
}

impl<'a> Stall<'a> {
    /// Dumps decide if they show a wait. Another recorder does if the job has stopped and it shows where the waits end.
    /// After a mismatch, who waits for whom is a matter of chance.
    pub fn of(context: &RunContext<'a>) -> Option<Self> {
        if context.progress(Recorder::Flight).is_some_and(|dumps| dumps.difference().is_some()) {
            return None;
        }
        context.model.progress(context.run).iter().find_map(|progress| {
            let is_dumps = progress.recorder == Recorder::Flight;
            if !is_dumps && progress.motion != Motion::Stopped {
                return None;
            }
            let hang = progress.hang()?;
            (is_dumps || !hang.idle.is_empty() || hang.cycle.is_some()).then(|| Self {
                progress,
                hang,
                model: context.model,
                timeout: context.all_errors(&[MessageKind::Timeout]).first().copied(),
                has_quiet_log: context.failure.is_none() && !context.run.processes.is_empty(),
            })
        })
    }

    /// Whether dumps show a mismatch or a wait, so that there is no need to guess from who is silent.
    pub fn has_dumps_verdict(context: &RunContext<'_>) -> bool {
        context
            .progress(Recorder::Flight)
            .is_some_and(|dumps| dumps.difference().is_some() || dumps.hang().is_some())
    }

    pub fn confidence(&self) -> Confidence {
        match (self.progress.recorder, self.progress.motion) {
            (Recorder::Flight | Recorder::Watchdog, Motion::Stopped) => Certain,
            (Recorder::Flight, _) if self.has_quiet_log => Possible,
            _ => Likely,
        }
    }

    pub fn culprits(&self, ranks: &[Rank]) -> Culprits {
        culprits(self.progress, ranks)
    }

    /// The ranks without a dump at which the waits end, unless so many lack one that it means nothing.
    pub fn suspects(&self) -> Option<&'a [Rank]> {
        let is_minority = self.progress.absent_count() * 2 <= self.progress.size as usize;
        let is_only =
            self.hang.suspects.len() == 1 && self.progress.ranks.len() + 1 >= self.progress.size as usize;
        Some(&self.hang.suspects[..]).filter(|suspects| !suspects.is_empty() && (is_minority || is_only))
    }

    /// Whether a rank that times out makes the others dump, as before PyTorch 2.15.
    pub fn late_ranks_dump(&self) -> bool {
        !self.progress.ranks.values().any(|own| own.recording.is_unprompted)
    }

    /// Whether a rank left neither a dump, however damaged, nor a watchdog's line.
    pub fn is_silent(&self, rank: Rank) -> bool {
        !self.progress.ranks.contains_key(&rank) && !self.progress.unusable.contains_key(&rank)
    }

    pub fn wait_for_suspect(&self, rank: Rank) -> Option<&'a Wait> {
        let waits =
            self.hang.waits.iter().filter(|wait| wait.awaited.is_empty() && wait.unknown.contains(&rank));
        waits.rev().max_by_key(|wait| wait.waiters.len())
    }

    /// `ranks 0,2-3 wait at train.py:11`
    pub fn who_waits(&self, wait: &Wait) -> String {
        let verb = if wait.waiters.len() == 1 { "waits" } else { "wait" };
        let line = at_line(&self.progress.entry(wait.example).operation);
        format!("{} {verb}{line}", Culprits::of_named(wait.waiters.iter().copied(), []))
    }

    pub fn cite_wait(&self, wait: &Wait) -> Evidence {
        self.progress.cite_entry(wait.example.0, self.progress.entry(wait.example))
    }

    /// Adds how the other ranks' waits lead there, what is missing, and the timeout's line.
    pub fn with_context(&self, mut finding: Finding) -> Finding {
        if let Some(chain) = self.chain(self.timeout.and_then(|line| line.rank)) {
            finding = finding.also(&chain);
        }
        if self.progress.recorder != Recorder::Flight {
            return finding;
        }
        let absent: Vec<_> = self.progress.absent().collect();
        if !absent.is_empty() && (absent != self.hang.suspects || self.suspects().is_none()) {
            finding = finding.also(&format!("there is no usable dump of {}", Culprits::of_named(absent, [])));
        }
        if self.progress.motion != Motion::Stopped {
            finding = finding.alternative(
                "the dumps were asked for while the job still ran; they do not say why they were written",
            );
        }
        finding.cite(self.timeout.map(|line| self.model.evidence(line.quote())))
    }

    /// The way from the first rank to time out, or else from the furthest, if it leads through other ranks.
    fn chain(&self, first: Option<Rank>) -> Option<String> {
        let hops = &self.hang.hops;
        let behind = hops
            .keys()
            .filter(|&rank| hops[rank].towards.is_some_and(|next| hops.contains_key(&next)))
            .count();
        let first = first.filter(|&rank| self.hang.trail(rank).len() > 1);
        let start =
            first.or_else(|| hops.iter().rev().max_by_key(|(_, hop)| hop.distance).map(|(&rank, _)| rank))?;
        let trail = Some(self.hang.trail(start)).filter(|trail| trail.len() > 1)?;
        let hop = |&(rank, wait): &(Rank, &Wait)| {
            let entry = self.progress.entry(wait.example);
            let names_its_peer = entry.parts.len() == 1 && entry.number().is_none();
            let next = match hops[&rank].towards {
                Some(next) if !names_its_peer => format!(" for rank {next}"),
                _ => String::new(),
            };
            let remark = if Some(rank) == first { ", the first to time out," } else { "" };
            format!(
                "rank {rank}{remark} waits{next} in {}{}",
                self.progress.wait_name(wait),
                at_line(&entry.operation)
            )
        };
        let mut steps: Vec<_> = trail.iter().take(HOPS_SHOWN).map(hop).collect();
        if trail.len() > HOPS_SHOWN {
            steps.push(format!("so on through {} more", trail.len() - HOPS_SHOWN));
        }
        let verb = if behind == 1 { "waits" } else { "wait" };
        Some(format!("{} {verb} through others: {}", counted(behind, "rank"), steps.join(", and ")))
    }
}

pub fn culprits(progress: &Progress, ranks: &[Rank]) -> Culprits {
    let hosts = ranks.iter().filter_map(|&rank| progress.host(rank).cloned());
    let in_job = if progress.has_job_ranks { ranks } else { &[] };
    Culprits::of_named(in_job.iter().copied(), hosts)
}

/// ` at train.py:11`, ` in the backward pass`, or nothing.
pub fn at_line(operation: &Operation) -> String {
    match &operation.source {
        Some(source) => format!(" at {}", source.short()),
        None if operation.in_backward => " in the backward pass".into(),
        None => String::new(),
    }
}

/// As [`at_line`], with the whole path and the function.
pub fn place_of(operation: &Operation) -> String {
    operation.source.as_ref().map_or_else(|| at_line(operation), |source| format!(" at {source}"))
}
