//! Cuts one input into the attempts that wrote to it: restarts, requeues and appended jobs.

use rustc_hash::FxHashMap;

use super::Material;
use super::cuts::{Cutter, Item, Launch};
use super::families::Families;
use super::reports::report_again;
use crate::grammar::{Field, MessageKind};
use crate::job_tools::Benchmark;
use crate::model::ending::MUCH_WORK;
use crate::model::host_repair::Sighting;
use crate::model::{CommId, Event, Model, ProcessId};

/// One attempt's lines in one input.
#[derive(Debug, Default)]
pub(super) struct Attempt {
    pub input: u32,
    pub first_line: u32,
    /// The offset at which the next begins.
    pub end: u64,
    pub families: Vec<CommId>,
    pub processes: Vec<ProcessId>,
    pub events: Vec<Event>,
    pub benchmarks: Vec<Benchmark>,
    pub is_assumed: bool,
}

pub(super) fn cut(
    model: &Model,
    families: &Families,
    input: u32,
    sightings: &[Sighting],
    material: &mut Material,
) -> Vec<Attempt> {
    let mut items = launches(families, sightings);
    let alone = sightings.iter().filter(|sighting| families.of(sighting.process).is_none());
    items.extend(
        alone.map(|sighting| (sighting.first.offset(), sighting.first.line, Item::Process(sighting.process))),
    );
    items.extend(
        material.events.drain(..).map(|event| (event.at().offset(), event.at().line, Item::Line(event))),
    );
    items.sort_by_key(|&(offset, ..)| offset);

    let is_in_order = model.disorder(sightings.iter().map(|sighting| sighting.process)).is_none();
    let cuts = if is_in_order { Cutter { model, items: &items }.cuts() } else { Vec::new() };
    let mut attempts = vec![Attempt { input, ..Attempt::default() }];
    let mut cuts = cuts.into_iter().peekable();
    for (place, (offset, first_line, item)) in items.into_iter().enumerate() {
        if cuts.next_if_eq(&place).is_some() {
            if let Some(previous) = attempts.last_mut() {
                previous.end = offset;
            }
            attempts.push(Attempt { input, first_line, ..Attempt::default() });
        }
        let last = attempts.len() - 1;
        let attempt = &mut attempts[last];
        match item {
            Item::Launch(launch) => {
                attempt.families.extend(launch.families);
                attempt.processes.extend(launch.processes);
            }
            Item::Process(process) => attempt.processes.push(process),
            Item::Line(event) => attempt.events.push(event),
        }
    }
    if let Some(last) = attempts.last_mut() {
        last.end = model.inputs[input as usize].bytes;
    }
    attempts.dedup_by(|later, earlier| later.is_aftermath(model) && earlier.absorb(later));
    attempts.dedup_by(|later, earlier| earlier.hand_helper_step_to(later, model));
    for table in material.of_job.benchmarks.drain(..) {
        let line = table.rows.first().map_or(table.evidence.line, |row| row.evidence.line);
        let place = attempts.partition_point(|attempt| u64::from(attempt.first_line) <= line);
        attempts[place.saturating_sub(1)].benchmarks.push(table);
    }
    attempts
}

/// Each with the offset and the line at which it starts.
fn launches(families: &Families, sightings: &[Sighting]) -> Vec<(u64, u32, Item)> {
    let mut ends = FxHashMap::<CommId, u64>::default();
    let mut members: Vec<_> =
        sightings.iter().filter_map(|one| Some((families.of(one.process)?, one))).collect();
    members.sort_by_key(|(_, sighting)| sighting.first);
    for (family, sighting) in &members {
        let end = ends.entry(*family).or_default();
        *end = sighting.last.max(*end);
    }
    let mut launches = Vec::<(u64, u32, Launch)>::new();
    for (family, sighting) in members {
        let end = ends.remove(&family);
        match launches.last_mut() {
            Some((.., launch)) if end.is_none() || sighting.first.offset() <= launch.end => {
                launch.families.extend(end.map(|_| family));
                launch.processes.push(sighting.process);
                launch.end = launch.end.max(end.unwrap_or(0));
            }
            _ => {
                let launch = Launch {
                    families: vec![family],
                    processes: vec![sighting.process],
                    end: end.unwrap_or(0),
                };
                launches.push((sighting.first.offset(), sighting.first.line, launch));
            }
        }
    }
    launches.into_iter().map(|(offset, line, launch)| (offset, line, Item::Launch(launch))).collect()
}

fn is_ending(event: &Event) -> bool {
    event.kind.is_trouble()
        || MessageKind::EXITS.contains(&event.kind)
        || MessageKind::STOPS.contains(&event.kind)
}

fn starts_work(event: &Event) -> bool {
    event.kind == MessageKind::Started && event.work_after >= MUCH_WORK
}

impl Attempt {
    /// Whether it holds nothing but what a late rank of the attempt before would print.
    fn is_aftermath(&self, model: &Model) -> bool {
        let is_own = |event: &Event| match event.kind {
            MessageKind::Started => event.work_after > 0,
            MessageKind::ConnectFailed => !event.mentions(Field::Reason, &["refused"]),
            MessageKind::StoreError => event.mentions(Field::Reason, &["already in use"]),
            MessageKind::Exception
            | MessageKind::CudaException
            | MessageKind::TorchOutOfMemory
            | MessageKind::FatalError => true,
            MessageKind::Finished | MessageKind::HostOutOfMemory => true,
            MessageKind::Cancelled => event.at().line == self.first_line,
            kind => kind.is_nccl_error(),
        };
        let of_processes = self.processes.iter().flat_map(|&id| model.events_of(&model[id]));
        let has_worked = self.events.first().is_some_and(|first| first.kind == MessageKind::Timeout);
        self.families.is_empty() && !has_worked && !self.events.iter().chain(of_processes).any(is_own)
    }

    /// Where a step that srun could not start begins, if nothing else follows: `srun hostname` in a job's script.
    fn helper_step(&self, model: &Model) -> Option<usize> {
        let never_ran = |event: &Event| event.mentions(Field::Reason, &["execve()"]);
        let may_follow = |event: &&Event| {
            never_ran(event) || event.kind == MessageKind::Exited || !(is_ending(event) || starts_work(event))
        };
        let tail = self.events.len() - self.events.iter().rev().take_while(may_follow).count();
        let start = tail + self.events[tail..].iter().position(never_ran)?;
        // A task's exit may be reported before its last words.
        let has_exited = tail == 0 && self.events[..start].iter().any(is_ending);
        let is_last = self.processes.iter().all(|&id| model[id].last < self.events[start].at());
        (is_last && !has_exited).then_some(start)
    }

    /// Such a step belongs to the next attempt, if that got to work, and its exit says nothing about that one.
    /// Returns whether the two became one, as this one held nothing else.
    fn hand_helper_step_to(&mut self, later: &mut Self, model: &Model) -> bool {
        let Some(start) = self.helper_step(model) else { return false };
        if !later.events.iter().any(starts_work) {
            return false;
        }
        let at = self.events[start].at();
        let step = self.events.drain(start..).filter(|event| event.kind != MessageKind::Exited);
        later.events.splice(..0, step);
        (self.end, later.first_line) = (at.offset(), at.line);
        let is_empty = self.processes.is_empty()
            && !self.events.iter().any(|event| is_ending(event) || starts_work(event));
        if is_empty {
            self.take_over(later);
        }
        is_empty
    }

    /// Takes over a later attempt's lines, unless the scheduler had ended this one or they show another launch.
    fn absorb(&mut self, later: &mut Self) -> bool {
        let ends_it = |event: &Event| matches!(event.kind, MessageKind::Cancelled | MessageKind::Finished);
        if self.events.iter().rev().take(64).any(ends_it) || report_again(&self.events, &later.events) {
            return false;
        }
        self.take_over(later);
        true
    }

    fn take_over(&mut self, later: &mut Self) {
        self.end = later.end;
        self.families.append(&mut later.families);
        self.processes.append(&mut later.processes);
        self.events.append(&mut later.events);
    }
}
