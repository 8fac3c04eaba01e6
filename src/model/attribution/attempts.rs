//! Cuts one input into the attempts that wrote to it: restarts, requeues and appended jobs.

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Material;
use crate::grammar::{Field, MessageKind};
use crate::job_tools::Benchmark;
use crate::model::host_repair::Sighting;
use crate::model::{CommId, Event, Model, ProcessId};

/// So many lines of work show that a program runs, and are not a dying one's last buffer.
const MUCH_WORK: u8 = 5;
/// Slurm kills a job half a minute after it says so. A later line is another attempt's.
const KILLED_WITHIN_SECONDS: i64 = 300;
const KILLED_WITHIN_LINES: u32 = 2000;

/// The sets of processes that communicators join.
pub(super) struct Families {
    /// For each process, the first process of its family.
    roots: Vec<usize>,
    /// For each family, its largest communicator.
    worlds: FxHashMap<usize, CommId>,
}

impl Families {
    pub fn new(model: &Model) -> Self {
        let mut joined = UnionFind::new(model.processes.len());
        for comm in &model.communicators {
            let mut processes = comm.members.iter().map(|(_, id)| model.homes[id.index()].process.index());
            let first = processes.next().unwrap_or_default();
            processes.for_each(|other| _ = joined.union(first, other));
        }
        let roots = joined.into_labeling();
        let mut communicators = FxHashMap::<usize, Vec<CommId>>::default();
        for (index, comm) in model.communicators.iter().enumerate() {
            if let Some((_, member)) = comm.members.first() {
                communicators
                    .entry(roots[model.homes[member.index()].process.index()])
                    .or_default()
                    .push(CommId::new(index));
            }
        }
        let worlds =
            communicators.into_iter().filter_map(|(root, all)| Some((root, model.largest(all)?))).collect();
        Self { roots, worlds }
    }

    /// A family is named by its largest communicator. A process without any has none.
    pub fn of(&self, process: ProcessId) -> Option<CommId> {
        self.worlds.get(&self.roots[process.index()]).copied()
    }
}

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

/// Families whose lines are mingled, and so were launched together.
struct Launch {
    families: Vec<CommId>,
    processes: Vec<ProcessId>,
    end: u64,
}

enum Item {
    Launch(Launch),
    /// A process without a communicator.
    Process(ProcessId),
    Line(Event),
}

/// What is known of the attempt that is being read.
#[derive(Default)]
struct State {
    /// The place of its first item.
    start: usize,
    families: Vec<CommId>,
    launch_end: u64,
    /// A launcher or the scheduler has reported its end.
    is_over: bool,
    has_finished: bool,
    has_uncaught_exception: bool,
    /// One of its processes failed before it had a communicator.
    failed_early: bool,
    cancellation: Option<usize>,
    /// The first of the items at the end that would open a new attempt.
    prelude: Option<usize>,
    /// The words with which it began, without their digits.
    banners: FxHashSet<String>,
    /// The processes that its launcher named.
    pids: FxHashSet<u64>,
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
        alone.map(|sighting| (sighting.first.offset, sighting.first.line, Item::Process(sighting.process))),
    );
    items.extend(
        material.events.drain(..).map(|event| (event.at().offset, event.at().line, Item::Line(event))),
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
            Some((.., launch)) if end.is_none() || sighting.first.offset <= launch.end => {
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
                launches.push((sighting.first.offset, sighting.first.line, launch));
            }
        }
    }
    launches.into_iter().map(|(offset, line, launch)| (offset, line, Item::Launch(launch))).collect()
}

struct Cutter<'a> {
    model: &'a Model,
    items: &'a [(u64, u32, Item)],
}

impl Cutter<'_> {
    /// The places of the items that begin a later attempt, in order.
    fn cuts(&self) -> Vec<usize> {
        let mut cuts = Vec::new();
        let mut state = State::default();
        for (place, (offset, _, item)) in self.items.iter().enumerate() {
            if *offset >= state.launch_end && place > state.start && self.begins_anew(&state, place, item) {
                let start = state.prelude.filter(|&prelude| prelude > state.start).unwrap_or(place);
                cuts.push(start);
                state = State { start, ..State::default() };
            }
            self.note(&mut state, place, *offset, item);
        }
        cuts
    }

    fn begins_anew(&self, state: &State, place: usize, item: &Item) -> bool {
        let model = self.model;
        let lacks_ranks = |families: &[CommId]| families.iter().any(|&world| !model[world].is_whole());
        match item {
            Item::Launch(launch) if state.families.is_empty() => {
                // Ranks that wait for the one that failed, or whose buffers came out late, are of its attempt.
                let members = || launch.families.iter().flat_map(|&world| model.members_of(&model[world]));
                let waits =
                    lacks_ranks(&launch.families) && !members().any(|member| member.passed_bootstrap());
                let was_named = launch.processes.iter().any(|&id| state.pids.contains(&model[id].pid.into()));
                (state.is_over && !waits && !was_named)
                    || (state.failed_early && !lacks_ranks(&launch.families))
            }
            // Processes that failed to find each other are each rank 0 of 1.
            Item::Launch(launch)
                if [state.families[0], launch.families[0]].map(|world| model[world].nranks)
                    == [Some(1); 2] =>
            {
                state.is_over || state.has_finished || state.has_uncaught_exception
            }
            Item::Launch(launch) => {
                let is_rest = !state.is_over || !model[launch.families[0]].has_id();
                !(is_rest && fills_gaps(model, state.families[0], launch.families[0]))
            }
            &Item::Process(id) => {
                let follows_whole_job = !state.families.is_empty() && !lacks_ranks(&state.families);
                let is_named = state.pids.contains(&model[id].pid.into());
                (state.is_over && self.starts_up(id) && !is_named)
                    || (follows_whole_job && self.starts_up(id) && self.fails(id))
            }
            Item::Line(event) if event.kind == MessageKind::Started => {
                let is_repeated = || state.banners.contains(&self.banner(event));
                state.is_over
                    || (state.has_finished && is_repeated())
                    || (state.has_uncaught_exception && event.work_after >= MUCH_WORK && is_repeated())
            }
            Item::Line(event) => {
                state.cancellation.is_some_and(|cancellation| self.outlives(cancellation, place, event))
            }
        }
    }

    /// Whether a line after the scheduler's cancellation shows that the job ran again.
    fn outlives(&self, cancellation: usize, place: usize, event: &Event) -> bool {
        let Item::Line(cancelled) = &self.items[cancellation].2 else { return false };
        let seconds = event.time.zip(cancelled.time).map(|(later, earlier)| later.seconds_after(earlier));
        // Clocks of other zones differ by half hours, and a watchdog outlasts a launcher.
        let is_late =
            seconds.is_some_and(|seconds| seconds > KILLED_WITHIN_SECONDS && (seconds + 60) % 1800 > 180);
        let has_run = cancelled.work_after >= MUCH_WORK
            || event.at().line.abs_diff(cancelled.at().line) > KILLED_WITHIN_LINES;
        // A launcher that got the signal itself reports no failed worker.
        let is_reported = || {
            self.items[place..].iter().take(256).any(|(.., item)| match item {
                Item::Line(exit) => exit.kind == MessageKind::Exited && exit.number(Field::Pid).is_some(),
                _ => false,
            })
        };
        match event.kind {
            MessageKind::Cancelled => seconds.is_some_and(|seconds| seconds > KILLED_WITHIN_SECONDS),
            MessageKind::Exception
            | MessageKind::TorchOutOfMemory
            | MessageKind::CudaException
            | MessageKind::FatalError => {
                let is_fatal = event.is_uncaught() || event.kind == MessageKind::FatalError;
                is_fatal && (is_late || has_run || is_reported())
            }
            MessageKind::Timeout => is_late || has_run,
            _ => is_late,
        }
    }

    fn note(&self, state: &mut State, place: usize, offset: u64, item: &Item) {
        let opens = match item {
            Item::Launch(launch) => {
                state.families.extend(&launch.families);
                state.launch_end = state.launch_end.max(launch.end);
                false
            }
            &Item::Process(id) => {
                state.failed_early |= state.families.is_empty() && self.fails(id);
                self.starts_up(id) && !self.fails(id)
            }
            Item::Line(event) => {
                let kind = event.kind;
                state.is_over |= MessageKind::EXITS.contains(&kind) || MessageKind::STOPS.contains(&kind);
                state.has_finished |= kind == MessageKind::Finished;
                state.has_uncaught_exception |= kind.is_exception() && event.is_uncaught();
                state.pids.extend(event.number(Field::Pid));
                match kind {
                    MessageKind::Cancelled => state.cancellation = Some(place),
                    MessageKind::Started => _ = state.banners.insert(self.banner(event)),
                    _ => {}
                }
                matches!(kind, MessageKind::Started | MessageKind::EnvironmentEcho | MessageKind::MigDevice)
                    || (kind == MessageKind::Version && event.text(Field::Cuda).is_some())
            }
        };
        let neutral = [MessageKind::Harmless, MessageKind::Notable, MessageKind::Complaint];
        let is_neutral = matches!(item, Item::Line(event) if neutral.contains(&event.kind));
        if opens && offset >= state.launch_end {
            state.prelude.get_or_insert(place);
        } else if !is_neutral {
            state.prelude = None;
        }
    }

    fn banner(&self, event: &Event) -> String {
        event
            .text(Field::Value)
            .unwrap_or_else(|| self.model.text(event.quote.message))
            .replace(|c: char| c.is_ascii_digit(), "")
    }

    /// A survivor's first line may be a warning; a new process says where it listens.
    fn starts_up(&self, id: ProcessId) -> bool {
        let said = self.model.events_of(&self.model[id]);
        said.iter().any(|event| event.kind.is_once_per_process() || event.kind == MessageKind::Version)
    }

    fn fails(&self, id: ProcessId) -> bool {
        self.model
            .events_of(&self.model[id])
            .iter()
            .any(|event| event.kind.is_nccl_error() && event.is_raised())
    }
}

/// Whether the ranks of one communicator are among those that another of its size lacks.
pub(super) fn fills_gaps(model: &Model, a: CommId, b: CommId) -> bool {
    let a = &model[a];
    let b = &model[b];
    !a.is_whole()
        && b.nranks.is_none_or(|size| size == a.size())
        && b.members.iter().all(|&(rank, _)| a.member(rank).is_none())
}

impl Attempt {
    /// Whether it holds nothing but what a late rank of the attempt before would print.
    fn is_aftermath(&self, model: &Model) -> bool {
        let is_own = |event: &Event| match event.kind {
            MessageKind::Started => event.work_after > 0,
            MessageKind::ConnectFailed => !event.mentions(Field::Reason, &["refused"]),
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

    /// Takes over a later attempt's lines, unless the scheduler had ended this one.
    fn absorb(&mut self, later: &mut Self) -> bool {
        if self
            .events
            .iter()
            .rev()
            .take(64)
            .any(|event| matches!(event.kind, MessageKind::Cancelled | MessageKind::Finished))
        {
            return false;
        }
        self.end = later.end;
        self.processes.append(&mut later.processes);
        self.events.append(&mut later.events);
        true
    }
}
