//! Gives each set of recordings to the run that it is from, or a run of its own.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::sets::Set;
use crate::grammar::{Field, MessageKind};
use crate::model::{Ending, Event, Model, Run};
use crate::summary::InputLog;
use crate::types::recording::{GroupRecord, Party, Recorder};
use crate::types::{InputKind, OpKind, Time};

/// A log's times have no zone.
const ZONES_SECONDS: i64 = 15 * 3600;
/// A dump that is written late shows so many collectives after the one that timed out as completed.
const RUNS_AHEAD: u64 = 64;
const TIMEOUTS_WEIGHED: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// They are from another job, which deserves a verdict of its own.
    Apart,
    /// They lay where the run's own would, and are not its.
    Stale(&'static str),
    Possible,
    Shown,
}

impl Run {
    /// Whether it has dumps or Inspector's records, of use or not.
    pub fn is_recorded(&self) -> bool {
        !self.recordings.is_empty()
    }
}

impl Model {
    /// Takes the recordings of the input that is about to be added, and returns their kind.
    pub(in crate::model) fn add_recordings(&mut self, log: &mut InputLog) -> Option<InputKind> {
        let recorder = log.recordings.first()?.recorder;
        for mut recording in log.recordings.drain(..) {
            if recording.process.is_none()
                && let Some(host) = &log.assigned_host
            {
                Arc::make_mut(&mut recording).process = Some((host.clone(), 0));
            }
            self.recordings.push((self.inputs.len() as u32, recording));
        }
        Some(if recorder == Recorder::Inspector {
            InputKind::NcclInspector
        } else {
            InputKind::FlightRecorder
        })
    }

    /// How many ranks a run's dumps or Inspector's records show it to have.
    pub fn recorded_size(&self, run: &Run) -> Option<u32> {
        let all = if run.is_recorded() { self.progress(run) } else { &[] };
        all.iter()
            .filter(|own| matches!(own.recorder, Recorder::Flight | Recorder::Inspector))
            .map(|own| own.size)
            .max()
    }

    /// Call it when the runs' endings are known.
    pub(in crate::model) fn place_recordings(&mut self) {
        if self.recordings.is_empty() {
            return;
        }
        let (dumps, mut aside) = self.dump_sets();
        let is_only_set = dumps.len() == 1;
        let jobs = self.runs.partition_point(|run| run.is_job);
        let mut pairs = Vec::new();
        for (index, set) in dumps.iter().enumerate() {
            let merit = |place: usize| {
                let run = &self.runs[place];
                (self.fit(set, run), self.nearness(set, run), run.failure.is_some(), place, index)
            };
            pairs.extend((0..jobs).map(merit));
        }
        pairs.sort_unstable_by_key(|&pair| Reverse(pair));

        let mut unplaced: Vec<_> = dumps.into_iter().map(Some).collect();
        for (fit, _, _, place, index) in pairs {
            match fit {
                Fit::Shown | Fit::Possible if self.runs[place].recordings.is_empty() => {
                    if let Some(set) = unplaced[index].take() {
                        self.give(place, set);
                    }
                }
                Fit::Stale(why) if is_only_set => {
                    if let Some(set) = unplaced[index].take() {
                        aside.extend(set.places.into_iter().map(|place| (place, why)));
                    }
                }
                _ => {}
            }
        }
        for set in unplaced.into_iter().flatten() {
            let place = self.add_run(set.job.clone());
            self.give(place, set);
        }
        self.place_inspectors();

        for (input, recording) in &self.recordings {
            let note =
                recording.damage.as_ref().map(|why| format!("this flight-recorder dump was not used: {why}"));
            self.inputs[*input as usize].note = note;
        }
        for (place, why) in aside {
            self.inputs[self.recordings[place].0 as usize].note = Some(why.to_owned());
        }
    }

    fn place_inspectors(&mut self) {
        let sets = self.inspector_sets();
        if sets.is_empty() {
            return;
        }
        let by_process: FxHashMap<_, _> = self
            .processes
            .iter()
            .map(|process| ((self[process.host].name.clone(), process.pid), process.run))
            .collect();
        let is_only_set = sets.len() == 1;
        for set in sets {
            let named =
                set.places.iter().find_map(|&place| by_process.get(self.recording(place).process.as_ref()?));
            let is_assumed = is_only_set
                && matches!(self.numbered_runs(), [only] if only.processes.is_empty() && only.is_job);
            let place = named.copied().or(is_assumed.then_some(0)).unwrap_or_else(|| self.add_run(None));
            self.give(place, set);
        }
    }

    /// Where there is no job, the evidence about hosts is taken to be about the first one.
    fn add_run(&mut self, job: Option<crate::types::JobId>) -> usize {
        let place = self.runs.partition_point(|run| run.is_job);
        if place > 0 {
            self.runs.insert(place, Run::default());
        } else {
            let recorded: FxHashSet<_> = self.recordings.iter().map(|(input, _)| *input).collect();
            self.runs[0].inputs.retain(|input| !recorded.contains(input));
        }
        self.runs[place].is_job = true;
        self.runs[place].job = job;
        place
    }

    fn give(&mut self, place: usize, set: Set) {
        let run = &mut self.runs[place];
        let recordings = || set.places.iter().map(|&place| &self.recordings[place]);
        run.inputs.extend(recordings().map(|(input, _)| *input));
        run.inputs.sort_unstable();
        run.inputs.dedup();
        if set.recorder == Recorder::Flight {
            run.version = run.version.or(recordings().find_map(|(_, own)| own.nccl));
        }
        run.recordings.extend(set.places);
    }

    /// How many folders their paths share.
    fn nearness(&self, set: &Set, run: &Run) -> usize {
        let own = self.path_of(set.places[0]).split('/');
        let shared = |&input: &u32| {
            own.clone().zip(self.inputs[input as usize].path.split('/')).take_while(|(a, b)| a == b).count()
        };
        run.inputs.first().map_or(0, shared)
    }

    fn fit(&self, set: &Set, run: &Run) -> Fit {
        let dumps = || set.places.iter().map(|&place| self.recording(place));
        let last = dumps().filter_map(|own| own.times).map(|times| times.1).max().and_then(time_at);
        let seconds_after_dumps =
            |time: Option<Time>| last.zip(time).map_or(0, |(last, time)| time.seconds_after(last));
        let failed_at = self.failure(run).and_then(|line| line.time);
        let is_other_job = set.job.as_ref().zip(run.job.as_ref()).is_some_and(|(a, b)| a != b);
        if is_other_job || seconds_after_dumps(failed_at) < -ZONES_SECONDS {
            return Fit::Apart;
        } else if seconds_after_dumps(run.times.map(|times| times.0)) > ZONES_SECONDS {
            return Fit::Stale("it is older than the job in the log, and was set aside");
        }

        let default = dumps().flat_map(|own| &own.groups).find(|group| &*group.name == GroupRecord::DEFAULT);
        let size = default.map(|group| group.members.len()).filter(|&size| size > 0);
        if size.zip(run.world).is_some_and(|(size, world)| self[world].size() as usize > size) {
            return Fit::Stale("it is from a smaller job than the one in the log, and was set aside");
        }
        let is_waiting =
            dumps().any(|own| own.pending().next().is_some()) && !dumps().any(|own| own.is_moving);
        if is_waiting && run.ending == Ending::Completed {
            return Fit::Stale(
                "it shows a wait that the job in the log got past or never had, and was set aside",
            );
        }
        let timeouts = self.seen(run, MessageKind::Timeout).filter(|line| line.tagged).take(TIMEOUTS_WEIGHED);
        match timeouts.filter_map(|line| self.shows_timeout(set, line)).reduce(|a, b| a || b) {
            Some(false) => {
                Fit::Stale("it does not hold the collective that timed out in the log, and was set aside")
            }
            Some(true) => Fit::Shown,
            None if set.job.is_some() && run.job.is_some() => Fit::Shown,
            None => Fit::Possible,
        }
    }

    /// Whether the dump of the rank that reports a timeout holds that collective. Nothing if that cannot be told.
    fn shows_timeout(&self, set: &Set, line: &Event) -> Option<bool> {
        let kind = OpKind::named(line.text(Field::Op)?);
        if kind.is_transfer() || kind == OpKind::Batch {
            return None;
        }
        let number = line.number(Field::Sequence)?;
        let place = set.places.binary_search_by_key(&line.rank, |&place| self.recording(place).rank).ok()?;
        let own = self.recording(set.places[place]);
        if own.entries.is_empty() || own.groups.iter().any(|group| group.has_drift) {
            return None;
        }
        let mut lanes = own.groups.iter().filter_map(|group| group.lane(Party::Group));
        Some(lanes.any(|lane| number <= lane.enqueued && lane.completed <= number.saturating_add(RUNS_AHEAD)))
    }
}

fn time_at(millis: u64) -> Option<Time> {
    jiff::Timestamp::from_millisecond(millis.try_into().ok()?).ok()?.to_string().parse().ok()
}
