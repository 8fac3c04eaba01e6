//! Makes recordings of what PyTorch's watchdogs print.

use std::collections::BTreeMap;

use super::RankProgress;
use crate::grammar::{Field, MessageKind};
use crate::model::{CommId, Event, Fate, Model, Run};
use crate::types::recording::{Entry, GroupRecord, Lane, Party, Recorder, Recording, State};
use crate::types::{Author, OpKind, Operation, Rank, SourceLine};

/// Other processes' lines may stand inside a stack.
const STRAY_LINES: u64 = 8;

#[derive(Default)]
struct Lines<'a> {
    /// Timeouts and asynchronous errors, which name the operation.
    reports: Vec<&'a Event>,
    /// Statements of how far a group has got, which name the group.
    statuses: Vec<&'a Event>,
}

impl Model {
    pub(super) fn watchdogs_recordings(&self, run: &Run) -> BTreeMap<Rank, RankProgress> {
        let reports =
            [MessageKind::Timeout, MessageKind::AsyncError].into_iter().flat_map(|kind| self.seen(run, kind));
        let mut reports: Vec<_> =
            reports.filter(|line| line.fate == Fate::Stands && line.text(Field::Op).is_some()).collect();
        reports.sort_by_key(|line| line.at());
        if reports.is_empty() || self.failure(run).is_none() {
            return BTreeMap::new();
        }
        // The C++ runtime repeats a report without `[rankN]`, and its `[Rank N]` counts within the group.
        let has_tags = reports.iter().any(|line| line.tagged);
        let mut by_rank = BTreeMap::<Rank, Lines<'_>>::new();
        for line in reports.into_iter().chain(self.seen(run, MessageKind::Progress)) {
            if has_tags && !line.tagged {
                continue;
            }
            let Some(rank) = line.rank else { continue };
            let own = by_rank.entry(rank).or_default();
            if line.kind == MessageKind::Progress {
                own.statuses.push(line);
            } else {
                own.reports.push(line);
            }
        }
        let size = |id: CommId| self[id].size();
        let has_one_group = run.communicators.iter().all(|&id| Some(size(id)) == run.world.map(size))
            && by_rank.values().all(|own| own.statuses.is_empty());
        let sources = self.failed_calls(run);
        let recording = |(rank, lines): (Rank, Lines<'_>)| {
            let source = if lines.reports.len() == 1 { sources.get(&rank) } else { None };
            (rank, self.recording_of(&lines, has_one_group, source))
        };
        by_rank.into_iter().map(recording).collect()
    }

    fn recording_of(
        &self,
        lines: &Lines<'_>,
        has_one_group: bool,
        source: Option<&SourceLine>,
    ) -> RankProgress {
        let first = lines.reports.iter().chain(&lines.statuses).next().expect("a rank is listed for a line");
        let mut recording =
            Recording { recorder: Recorder::Watchdog, is_partial: true, ..Recording::default() };
        let mut own = RankProgress::new(
            self.inputs[first.at().input() as usize].path.clone(),
            None,
            Default::default(),
        );
        for status in &lines.statuses {
            let place = place_of(&mut recording, status.text(Field::Group).unwrap_or_default(), status);
            // `-1` is no number here: nothing was ever launched.
            let [enqueued, completed] =
                [Field::Enqueued, Field::Count].map(|field| status.number(field).unwrap_or(0));
            recording.groups[place].lanes = vec![Lane::new(Party::Group, enqueued, completed)];
            own.group_lines.insert(place, self.evidence(status.quote()));
        }
        let mut statuses = lines.statuses.clone();
        for (record, report) in (0..).zip(&lines.reports) {
            let number = report.number(Field::Sequence);
            let is_its = |status: &&Event| {
                status.at() > report.at()
                    && status.number(Field::Sequence) == number
                    && status.number(Field::GroupRank) == report.number(Field::GroupRank)
            };
            let status = statuses.iter().position(is_its).map(|place| statuses.remove(place));
            let assumed = if has_one_group { GroupRecord::DEFAULT } else { "" };
            let group = place_of(
                &mut recording,
                status.and_then(|own| own.text(Field::Group)).unwrap_or(assumed),
                report,
            );
            let name = report.text(Field::Op).unwrap_or_default();
            let operation = Operation {
                source: source.cloned(),
                ..Operation::sized(name, report.number(Field::Size), "element")
            };
            let mut entry = Entry::collective(record, group, number.unwrap_or(0), operation, State::Started);
            match number {
                Some(number) if !entry.operation.kind.is_transfer() => {
                    add_to_lane(&mut recording.groups[group], number, &entry)
                }
                _ => entry.parts.clear(),
            }
            own.entry_lines.insert(record, self.evidence(report.quote()));
            recording.entries.push(entry);
        }
        own.recording = recording.into();
        own
    }

    /// For each rank whose stack of the failed collective is kept, its innermost frame in the user's program.
    /// Only the first of equal stacks is kept.
    fn failed_calls(&self, run: &Run) -> BTreeMap<Rank, SourceLine> {
        let mut sources = BTreeMap::new();
        let mut heading = None;
        for line in self.seen(run, MessageKind::CollectiveStack) {
            let Some(file) = line.text(Field::Path) else {
                heading = Some(line);
                continue;
            };
            let Some((heading, rank)) = heading.and_then(|heading| Some((heading, heading.rank?))) else {
                continue;
            };
            let distance = u64::from(line.at().line.abs_diff(heading.at().line));
            let is_its = distance <= line.number(Field::Key).unwrap_or(0).saturating_add(STRAY_LINES);
            if is_its && line.at().input() == heading.at().input() && Author::of(file) == Author::User {
                sources.entry(rank).or_insert_with(|| SourceLine {
                    file: file.into(),
                    line: line.number(Field::Count).unwrap_or(0) as u32,
                    function: line.text(Field::Value).unwrap_or_default().into(),
                });
            }
        }
        sources
    }
}

fn place_of(recording: &mut Recording, name: &str, line: &Event) -> usize {
    recording.groups.iter().position(|group| &*group.name == name).unwrap_or_else(|| {
        recording.groups.push(GroupRecord {
            name: name.into(),
            description: line
                .text(Field::Name)
                .filter(|&name| name != "undefined")
                .unwrap_or_default()
                .into(),
            place: line.number(Field::GroupRank).map(|rank| (Rank(rank as u32), 0)),
            ..GroupRecord::default()
        });
        recording.groups.len() - 1
    })
}

/// A group's first report is the one in which its rank waits.
fn add_to_lane(group: &mut GroupRecord, number: u64, entry: &Entry) {
    let known = group.lanes.pop().unwrap_or(Lane::new(Party::Group, 0, 0));
    let mut lane = Lane { enqueued: known.enqueued.max(number), ..known };
    if lane.history.steps.is_empty() {
        lane.completed = number.saturating_sub(1);
        // What a batch holds is not printed.
        let steps = (entry.operation.kind != OpKind::Batch).then_some((number, entry.record, ()));
        lane = lane.with_history(steps, |()| entry.operation.clone());
    }
    group.lanes.push(lane);
}
