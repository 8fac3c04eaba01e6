//! Makes recordings of NCCL's COLL lines, which say when a call was made and never when it ended.

use std::collections::BTreeMap;

use super::{Motion, Progress, RankProgress};
use crate::model::{CallKind, Calls, CommId, Model, Run};
use crate::summary::LoggedCall;
use crate::types::recording::{Entry, GroupRecord, Lane, Party, Recorder, Recording, Span, State};
use crate::types::{Operation, Rank};

/// Waiting is given for this many microseconds, since each communicator's kept calls span another time.
const SECOND: u64 = 1_000_000;
/// Ranks that leave an init together make their first calls within so many microseconds.
const TOGETHER: i64 = 10_000;

impl Model {
    /// A log may stop anywhere, so counts that differ mean something only after a timeout.
    pub(super) fn progress_of_calls(
        &self,
        run: &Run,
        has_timed_out: bool,
        watchdogs: &BTreeMap<Rank, RankProgress>,
    ) -> Option<Progress> {
        let all = || run.processes.iter().flat_map(|&id| &self[id].calls);
        let is_timed = all().any(|calls| calls.log.last().is_some_and(|last| last.time.is_some()));
        if !(has_timed_out || is_timed) || run.may_lack_lines {
            return None;
        }
        let mut by_comm = BTreeMap::<CommId, BTreeMap<Rank, &Calls>>::new();
        for calls in all() {
            let Some(member) = calls.member.map(|id| &self[id]) else { continue };
            if !self[member.comm].ambiguous
                && let Some(rank) = self.world_rank(member)
            {
                by_comm.entry(member.comm).or_default().insert(rank, calls);
            }
        }
        let mut recordings = BTreeMap::<Rank, (Recording, &Calls)>::new();
        for (&comm, logs) in &by_comm {
            let least = logs.values().map(|calls| calls.log.collectives).min().unwrap_or(0);
            let mut spans = spans(logs);
            for (&rank, &calls) in logs {
                let new = || (Recording { recorder: Recorder::Calls, ..Recording::default() }, calls);
                let (recording, _) = recordings.entry(rank).or_insert_with(new);
                add_group(recording, &self[comm].name, calls, least, spans.remove(&rank).unwrap_or_default());
            }
        }
        let finish = |(rank, (mut recording, calls)): (Rank, (Recording, &Calls))| {
            let process = &self[self[calls.member?].process];
            let is_transfer = |kind: &CallKind| !kind.is_collective();
            let has_transfers = process.calls.iter().any(|calls| {
                CallKind::all().filter(is_transfer).any(|kind| calls.log.totals[kind.index()] > 0)
            });
            // It may wait in a send or a receive, whose peers and times are not kept.
            if has_transfers {
                recording.groups.iter_mut().for_each(|group| group.spans.clear());
            }
            let waits_elsewhere =
                watchdogs.get(&rank).is_some_and(|own| own.recording.pending().next().is_some());
            if recording.entries.is_empty() && (has_transfers || waits_elsewhere) && has_timed_out {
                return None;
            }
            recording.entries.sort_by_key(|entry| entry.record);
            let host = self[process.host].name.clone();
            recording.process = Some((host.clone(), process.pid));
            let file = self.inputs[calls.quote.at.input() as usize].path.clone();
            Some((rank, RankProgress::new(file, Some(host), recording.into())))
        };
        let ranks: BTreeMap<_, _> = recordings.into_iter().filter_map(finish).collect();
        let motion = if has_timed_out { Motion::Stopped } else { Motion::Running };
        (!ranks.is_empty()).then(|| Progress::new(Recorder::Calls, motion, 0, ranks))
    }
}

/// All ranks have made `least` calls, so a rank that has made more waits in the next.
fn add_group(recording: &mut Recording, name: &str, calls: &Calls, least: u64, spans: Vec<Span>) {
    let describe =
        |logged: &LoggedCall| Operation::sized(logged.call.kind.name(), Some(logged.call.count), "element");
    let mut kept: Vec<_> = calls.log.kept.iter().collect();
    kept.sort_by_key(|logged| logged.index);
    if let Some(next) = kept.iter().find(|logged| logged.index >= least) {
        let group = recording.groups.len();
        recording.entries.push(Entry::collective(
            next.line.into(),
            group,
            next.index + 1,
            describe(next),
            State::Scheduled,
        ));
    }
    let steps = kept
        .iter()
        .map(|logged| (logged.index + 1, logged.line.into(), (logged.call.kind.name(), logged.call.count)));
    let lane = Lane::new(Party::Group, calls.log.collectives, least)
        .with_history(steps, |(name, count)| Operation::sized(name, Some(count), "element"));

    let recent = spans.chunk_by(|a, b| a.number + 1 == b.number).last().unwrap_or_default();
    if let [first, .., last] = recent {
        let elapsed = u64::from(last.at_ms().saturating_sub(first.at_ms())).max(1) * 1000;
        let waited: u64 = recent[1..].iter().map(|span| u64::from(span.micros)).sum();
        // In proportion to the longest time that any of its communicators spans.
        let scale = |(waited, elapsed): (u64, u64), to: u64| {
            (waited as f64 * to as f64 / elapsed.max(1) as f64) as u64
        };
        let longest = elapsed.max(recording.waited.1).max(SECOND);
        recording.waited = (scale(recording.waited, longest) + scale((waited, elapsed), longest), longest);
    }
    recording.groups.push(GroupRecord {
        name: name.into(),
        lanes: vec![lane],
        spans,
        ..GroupRecord::default()
    });
}

/// Takes a rank's time in a collective to be the time until the last rank called it.
fn spans(logs: &BTreeMap<Rank, &Calls>) -> BTreeMap<Rank, Vec<Span>> {
    let Some(reference) = logs.values().next() else { return BTreeMap::new() };
    let mut indices: Vec<_> = reference.log.kept.iter().map(|logged| logged.index).collect();
    indices.sort_unstable();
    let time = |calls: &Calls, index| calls.log.get(index)?.time;
    // For each collective that all have kept, how long after the reference's each rank's line is.
    let delays = |index| -> Option<(u64, Vec<i64>)> {
        let base = time(reference, index)?;
        Some((
            index,
            logs.values().map(|calls| Some(time(calls, index)?.micros_after(base))).collect::<Option<_>>()?,
        ))
    };
    let rows: Vec<_> = indices.into_iter().filter_map(delays).collect();
    let [(0, first), later @ ..] = &rows[..] else { return BTreeMap::new() };
    let offsets = clock_offsets(first, later);

    let mut spans = BTreeMap::<Rank, Vec<Span>>::new();
    for (index, delays) in later {
        let corrected = || delays.iter().zip(&offsets).map(|(delay, offset)| delay - offset);
        let last = corrected().max().unwrap_or(0);
        let at =
            time(reference, *index).zip(time(reference, 0)).map_or(0, |(now, start)| now.micros_since(start));
        for (&rank, delay) in logs.keys().zip(corrected()) {
            spans.entry(rank).or_default().push(Span::new(
                index + 1,
                (last - delay) as u64,
                at / 1000,
                false,
            ));
        }
    }
    spans
}

/// A rank whose lines are always late may have a fast clock. The first collective tells, since ranks come to it from
/// the init together. If they did not, a rank counts as late only as far as it is later than it was then.
fn clock_offsets(first: &[i64], later: &[(u64, Vec<i64>)]) -> Vec<i64> {
    let median = |mut values: Vec<i64>| {
        values.sort_unstable();
        values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
    };
    let usual: Vec<_> =
        (0..first.len()).map(|rank| median(later.iter().map(|(_, row)| row[rank]).collect())).collect();
    let drifts: Vec<_> = usual.iter().zip(first).map(|(usual, first)| usual - first).collect();
    let common = median(drifts.clone());
    let steady = drifts.iter().filter(|&&drift| (drift - common).abs() < TOGETHER).count();
    if first.len() > 2 && steady * 2 > first.len() {
        return first.to_vec();
    }
    let [first_base, usual_base] = [first.to_vec(), usual.clone()].map(median);
    let lateness = |(usual, first): (&i64, &i64)| (usual - usual_base - (first - first_base).max(0)).max(0);
    usual.iter().zip(first).map(|pair| pair.0 - lateness(pair)).collect()
}
