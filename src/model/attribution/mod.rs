//! Gives every observation its run and its host, before any rule sees it.
//!
//! Each input is cut into attempts, attempts are joined into runs, and then each line that names no process finds
//! its speaker. Evidence about machines goes to the runs on those machines. An ambiguous join blames nobody.

mod attempts;
mod cuts;
mod evidence;
mod families;
mod joining;
mod last_word;
mod reports;
mod speakers;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::host_repair::Sighting;
use super::{Event, Home, InputInfo, Model, ProcessId, Run};
use crate::grammar::{Field, MessageKind};
use crate::job_tools::JobOutput;
use crate::summary::InputLog;
use crate::types::parts::in_parts;
use crate::types::{HostName, InputKind, JobId, Time};
use attempts::Attempt;
use families::Families;

const PROCESSES_AT_ONCE: usize = 2048;

/// What an input holds besides NCCL's own lines.
#[derive(Debug)]
pub(super) struct Material {
    /// A job wrote it. Otherwise it is about a machine, or is nothing known.
    pub is_job: bool,
    pub events: Vec<Event>,
    pub of_job: JobOutput,
    /// The host that the user, or its only header, says it is from.
    pub stated_host: Option<HostName>,
}

/// Equal for inputs whose processes and communicators may be the same ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct JobKey(u32);

/// Where NCCL's lines are from several jobs, each job has a key. A file without an id then joins none of them.
pub(super) fn job_keys(inputs: &[InputInfo]) -> Vec<JobKey> {
    let ids: BTreeSet<_> =
        inputs.iter().filter(|input| input.lines.nccl > 0).filter_map(|input| input.job.as_ref()).collect();
    let keys: FxHashMap<_, _> = ids.into_iter().zip(1..).collect();
    if keys.len() < 2 {
        return vec![JobKey(0); inputs.len()];
    }
    let key = |input: &InputInfo| keys.get(input.job.as_ref()?).copied();
    inputs.iter().map(|input| JobKey(key(input).unwrap_or(0))).collect()
}

/// The id in the file's name, unless that is a process's, or else the only one that the scheduler's lines name.
pub(super) fn job_of(log: &InputLog, events: &[Event]) -> Option<JobId> {
    let is_pid = |id: &JobId| {
        let number = id.to_string().parse().ok();
        log.processes.iter().any(|process| Some(process.pid) == number)
    };
    JobId::in_path(&log.name).filter(|id| !is_pid(id)).or_else(|| {
        let cancellations = events.iter().filter(|event| event.kind == MessageKind::Cancelled);
        let ids: BTreeSet<_> = cancellations.filter_map(|event| event.text(Field::Id)).collect();
        if ids.len() == 1 { ids.first().map(|&id| JobId::from(id)) } else { None }
    })
}

/// Whether these lines are a job's. Beside a tool's output it takes more than a word that any program may print.
pub(super) fn is_job_output(events: &[Event], has_tools_output: bool) -> bool {
    events.iter().any(|event| match event.kind {
        MessageKind::Truncated => event.handling().is_some(),
        MessageKind::EnvironmentEcho
        | MessageKind::MigDevice
        | MessageKind::Complaint
        | MessageKind::Notable => false,
        kind if kind.is_kernels() => false,
        MessageKind::Started | MessageKind::Finished | MessageKind::Interrupted | MessageKind::Harmless => {
            !has_tools_output
        }
        MessageKind::Exception => event.handling().is_some() || !has_tools_output,
        _ => true,
    })
}

impl Model {
    pub(super) fn attribute(&mut self, sightings: &[Sighting], mut materials: Vec<Material>) {
        let mut about_hosts = Vec::new();
        for material in &mut materials {
            let is_job = material.is_job;
            about_hosts.extend(material.events.extract_if(.., |event| !is_job || event.kind.is_kernels()));
        }
        let families = Families::new(self);
        let mut attempts = Vec::new();
        let mut rest = sightings;
        for (input, material) in (0..).zip(&mut materials).filter(|(_, material)| material.is_job) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|sighting| sighting.first.input() <= input));
            attempts.extend(attempts::cut(self, &families, input, own, material));
        }
        let mut seen = vec![false; self.processes.len()];
        let groups = joining::join(self, &families, attempts);
        self.runs = groups.into_iter().map(|group| self.make_run(group, &materials, &mut seen)).collect();
        self.sort_runs();
        for (place, run) in self.runs.iter_mut().enumerate() {
            run.previous = place.checked_sub(1);
            // All start in the first.
            if place > 0 {
                run.processes.iter().for_each(|id| self.processes[id.index()].run = place);
            }
        }
        self.place_evidence(about_hosts, materials);
    }

    /// `seen` marks the processes that already have a run.
    fn make_run(&mut self, attempts: Vec<Attempt>, materials: &[Material], seen: &mut [bool]) -> Run {
        let mut run = Run { is_job: true, ..Run::default() };
        let mut events = Vec::new();
        for attempt in attempts {
            run.inputs.push(attempt.input);
            run.assumed_inputs.extend(attempt.is_assumed.then_some(attempt.input));
            run.ends.insert(attempt.input, attempt.end);
            let is_new = |id: &ProcessId| !std::mem::replace(&mut seen[id.index()], true);
            run.processes.extend(attempt.processes.into_iter().filter(is_new));
            run.benchmarks.extend(attempt.benchmarks);
            events.extend(attempt.events);
        }
        run.inputs.dedup();
        run.job = run.inputs.iter().find_map(|&input| self.inputs[input as usize].job.clone());
        run.processes.sort_unstable();
        let places_of = |part: &[ProcessId]| {
            let members = part.iter().flat_map(|&id| self[id].members.clone());
            let communicators: FxHashSet<_> = members.map(|index| self.homes[index as usize].comm).collect();
            (sorted(part.iter().map(|&id| self[id].host)), communicators)
        };
        let (hosts, communicators): (Vec<_>, Vec<_>) =
            in_parts(&run.processes, PROCESSES_AT_ONCE, places_of).into_iter().unzip();
        run.hosts = sorted(hosts.into_iter().flatten());
        run.communicators = sorted(communicators.into_iter().flatten());
        run.communicators.sort_unstable_by_key(|&id| (self[id].first, id));
        run.world = self.largest(run.communicators.iter().copied());
        for (rank, member) in run.world.iter().flat_map(|id| &self.communicators[id.index()].members) {
            let Home { process, device, .. } = self.homes[member.index()];
            self.processes[process.index()].world_ranks.push((device, *rank));
        }
        self.index_events(&mut run);
        let events = speakers::identify(self, &run, events, materials);
        let in_tables = run
            .benchmarks
            .iter()
            .flat_map(|table| &table.ranks)
            .filter_map(|rank| self.host_named(&rank.value.host));
        run.all_hosts = sorted(
            run.hosts.iter().copied().chain(events.iter().filter_map(|event| event.host)).chain(in_tables),
        );
        events.into_iter().for_each(|event| self.add_event(&mut run, event));
        run.times = self.times_of(&run);
        run
    }

    /// Lists the events of a run's processes by kind, and gives them their ranks.
    fn index_events(&mut self, run: &mut Run) {
        let of_part = |part: &[ProcessId]| {
            let mut by_kind = Vec::<(MessageKind, Vec<u32>)>::new();
            let mut places = [u8::MAX; 256];
            let mut misranked = Vec::new();
            for &id in part {
                let process = &self[id];
                for (index, &kind) in process.events.clone().zip(&process.kinds) {
                    let place = &mut places[kind as usize];
                    if *place == u8::MAX {
                        *place = by_kind.len() as u8;
                        by_kind.push((kind, Vec::new()));
                    }
                    by_kind[usize::from(*place)].1.push(index);
                }
                if process.world_ranks.len() > 1 || process.ranks().next() != process.likely_rank {
                    misranked.push(id);
                }
            }
            (by_kind, misranked)
        };
        for (by_kind, misranked) in in_parts(&run.processes, PROCESSES_AT_ONCE, of_part) {
            by_kind
                .into_iter()
                .for_each(|(kind, indices)| run.events.entry(kind).or_default().extend(indices));
            for process in misranked.into_iter().map(|id| &self.processes[id.index()]) {
                for index in process.events.clone() {
                    let event = &mut self.events[index as usize];
                    let rank = process.world_rank(event.device);
                    if event.rank != rank {
                        event.rank = rank;
                    }
                }
            }
        }
    }

    fn add_event(&mut self, run: &mut Run, event: Event) {
        run.events.entry(event.kind).or_default().extend(self.events.add_group([event]));
    }

    fn times_of(&self, run: &Run) -> Option<(Time, Time)> {
        let kinds = self.kinds(run).filter(|kind| !kind.is_everyday());
        let of_events = kinds.flat_map(|kind| self.seen(run, kind)).filter_map(|event| event.time);
        let of_part = |part: &[ProcessId]| part.iter().filter_map(|&id| self[id].time).collect::<Vec<_>>();
        let mut times =
            in_parts(&run.processes, PROCESSES_AT_ONCE, of_part).into_iter().flatten().chain(of_events);
        let first = times.next()?;
        Some(times.fold((first, first), |(earliest, latest), time| {
            (
                if time.seconds_after(earliest) < 0 { time } else { earliest },
                if time.seconds_after(latest) > 0 { time } else { latest },
            )
        }))
    }

    /// Runs come in the order of their first lines. Those of different inputs go by the clock, if all have times.
    fn sort_runs(&mut self) {
        let is_one_input = self.runs.windows(2).all(|pair| pair[0].inputs == pair[1].inputs);
        let starts: Option<Vec<_>> = self.runs.iter().map(|run| run.times.map(|times| times.0)).collect();
        if !is_one_input && let Some(&origin) = starts.as_ref().and_then(|starts| starts.first()) {
            self.runs.sort_by_cached_key(|run| run.times.map(|times| times.0.seconds_after(origin)));
        }
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.dedup();
    items.sort_unstable();
    items.dedup();
    items
}

impl InputInfo {
    pub fn is_log(&self) -> bool {
        self.kinds.contains(&InputKind::NcclLog)
    }
}
