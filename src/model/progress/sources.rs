//! Makes a run's progress from each recorder that it has.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Motion, Progress, RankProgress, Unusable};
use crate::grammar::MessageKind;
use crate::model::{Model, Run};
use crate::types::Rank;
use crate::types::recording::{GroupRecord, Party, Recorder, Recording};

/// The dumps of one moment end within so many milliseconds of each other.
const ONE_MOMENT_MS: u64 = 10_000;
/// Where a rank has no dump, only a wait shorter than this shows that the job still moved.
const AT_ONCE_MS: u64 = 300;

impl Model {
    /// One for each recorder that has something to say, the most telling first.
    pub fn progress<'a>(&self, run: &'a Run) -> &'a [Progress] {
        run.progress.get_or_init(|| {
            let watchdogs = self.watchdogs_recordings(run);
            let has_timed_out =
                self.failure(run).is_some() && self.seen(run, MessageKind::Timeout).next().is_some();
            let motion = if has_timed_out { Motion::Stopped } else { Motion::Unknown };
            let size = run.world.and_then(|world| self[world].nranks).unwrap_or(0);
            let calls = self.progress_of_calls(run, has_timed_out, &watchdogs);
            let dumps = self.progress_of_dumps(run, &watchdogs);
            let watchdogs =
                (!watchdogs.is_empty()).then(|| Progress::new(Recorder::Watchdog, motion, size, watchdogs));
            let all = [
                dumps,
                watchdogs,
                calls,
                self.progress_of_ras(run, has_timed_out),
                self.progress_of_inspector(run),
            ];
            all.into_iter().flatten().map(|progress| self.with_hosts(run, progress)).collect()
        })
    }

    fn recorded<'a>(
        &'a self,
        run: &'a Run,
        recorder: Recorder,
    ) -> impl Iterator<Item = RankProgress> + Clone {
        let own = run.recordings.iter().map(|&place| &self.recordings[place]);
        own.filter(move |(_, recording)| recording.recorder == recorder).map(|(input, recording)| {
            let host = recording.process.as_ref().map(|(host, _)| host.clone());
            RankProgress::new(self.inputs[*input as usize].path.clone(), host, recording.clone())
        })
    }

    /// A watchdog's lines stand in for the dump of a rank that has none.
    fn progress_of_dumps(&self, run: &Run, watchdogs: &BTreeMap<Rank, RankProgress>) -> Option<Progress> {
        let mut dumps = BTreeMap::new();
        let mut unusable = BTreeMap::new();
        for own in self.recorded(run, Recorder::Flight) {
            let Some(rank) = own.recording.rank else { continue };
            match own.recording.damage.clone() {
                Some(why) => _ = unusable.insert(rank, Unusable { file: own.file, why }),
                None => _ = dumps.insert(rank, own),
            }
        }
        // With the recorder off, a dump lists groups and nothing in them.
        let is_on = |own: &RankProgress| {
            own.recording.groups.iter().any(|group| !group.lanes.is_empty() || group.stated.is_some())
        };
        if !dumps.values().any(is_on) {
            return None;
        }
        let has_failed = self.failure(run).is_some()
            && MessageKind::WATCHDOG.iter().any(|&kind| self.seen(run, kind).next().is_some());
        let build = |dumps: &BTreeMap<Rank, RankProgress>| {
            let mut ranks = watchdogs.clone();
            ranks.extend(dumps.clone());
            let size = unusable
                .keys()
                .last()
                .map_or(0, |rank| rank.0 + 1)
                .min(ranks.len() as u32 + unusable.len() as u32);
            let mut progress = Progress::new(Recorder::Flight, Motion::Unknown, size, ranks);
            progress.motion = if has_failed { Motion::Stopped } else { motion_of(&progress) };
            progress
        };
        let mut progress = build(&dumps);

        let ended = |rank: &Rank| dumps[rank].recording.times.map_or(0, |times| times.1);
        let latest = dumps.keys().map(ended).max().unwrap_or(0);
        let overtaken = if progress.difference().is_none() { overtaken(&progress) } else { Vec::new() };
        let is_outdated =
            |rank: &Rank| progress.motion == Motion::Stopped || latest - ended(rank) > ONE_MOMENT_MS;
        let mut outdated = BTreeMap::new();
        if overtaken.iter().all(is_outdated) {
            let why = "it is older than the others, whose ranks completed a collective that it lacks";
            outdated.extend(overtaken.iter().filter_map(|rank| {
                Some((*rank, Unusable { file: dumps.remove(rank)?.file, why: why.into() }))
            }));
            if !outdated.is_empty() {
                progress = build(&dumps);
            }
        } else {
            progress.motion = Motion::Running;
        }
        unusable.append(&mut outdated);
        progress.unusable = unusable;
        Some(progress)
    }

    /// Names the ranks' hosts from NCCL's lines, if the largest communicator's ranks are the job's, or else from what
    /// launchers put before PyTorch's lines.
    fn with_hosts(&self, run: &Run, mut progress: Progress) -> Progress {
        let mut processes = run.processes.iter().map(|&id| &self[id]);
        let has_all =
            processes.all(|process| self.members_in(process).is_empty() || process.ranks().next().is_some());
        let world = run.world.map(|id| &self[id]).filter(|world| has_all && world.size() >= progress.size);
        let logged = world
            .into_iter()
            .flat_map(|world| self.members_of(world))
            .map(|member| (member.rank, self.host_of(member)));
        let kinds = self.kinds(run).filter(|kind| !kind.is_everyday());
        let lines = kinds
            .flat_map(|kind| self.seen(run, kind))
            .filter(|line| world.is_some() || line.process.is_none());
        let named = lines.filter_map(|line| line.rank.zip(line.host)).chain(logged);
        if progress.has_job_ranks {
            progress.hosts = named.map(|(rank, host)| (rank, self[host].name.clone())).collect();
        }
        progress
    }

    fn progress_of_inspector(&self, run: &Run) -> Option<Progress> {
        let all = self.recorded(run, Recorder::Inspector);
        let places = all.clone().flat_map(|own| {
            own.recording
                .groups
                .iter()
                .map(|group| (group.place.map(|place| place.1), group.name.clone()))
                .collect::<Vec<_>>()
        });
        let (size, world) = places.max()?;
        let rank_of =
            |own: &RankProgress| own.recording.groups.iter().find(|group| group.name == world)?.place;
        let has_job_ranks = all.clone().all(|own| rank_of(&own).is_some());
        let mut ranks = BTreeMap::new();
        for (own, nth) in all.zip(0..) {
            let in_job = if has_job_ranks { rank_of(&own) } else { None };
            let Some((rank, _)) = in_job else {
                ranks.insert(Rank(nth), own);
                continue;
            };
            // A process that drives several GPUs has several ranks, which are told apart in this communicator only.
            let in_world = own.recording.groups.iter().filter(|group| group.name == world);
            if in_world.clone().all(|group| group.place.is_some_and(|place| place.0 == rank)) {
                ranks.insert(rank, own);
                continue;
            }
            let mut by_rank = BTreeMap::<_, Vec<_>>::new();
            in_world.for_each(|group| {
                by_rank.entry(group.place.map_or(rank, |place| place.0)).or_default().push(group.clone())
            });
            for (rank, groups) in by_rank {
                let waited =
                    groups.iter().flat_map(|group| &group.spans).map(|span| u64::from(span.micros)).sum();
                let mut recording = (*own.recording).clone();
                recording.waited.0 = waited;
                recording.groups = groups;
                ranks.insert(rank, RankProgress::new(own.file.clone(), own.host.clone(), recording.into()));
            }
        }
        let size = if has_job_ranks { size.unwrap_or(0) } else { 0 };
        Some(Progress { has_job_ranks, ..Progress::new(Recorder::Inspector, Motion::Running, size, ranks) })
    }
}

/// A dump does not say why it was written.
fn motion_of(progress: &Progress) -> Motion {
    let recordings = || progress.ranks.values().map(|own| &own.recording);
    let pending = || recordings().flat_map(|own| own.pending());
    let longest = pending().filter_map(|entry| entry.pending_ms).max();
    // A peer's death makes the other ranks dump within a second.
    let brief = if progress.absent().next().is_some() { AT_ONCE_MS } else { ONE_MOMENT_MS };
    let is_moving = longest.map_or(recordings().any(|own| own.is_moving), |millis| millis < brief);
    // Some ranks may go round in a group of their own, long after the others have come to a halt.
    let ended = |own: &Arc<Recording>| Some(own.times?.1);
    let halted = recordings().filter(|own| own.pending().next().is_some()).filter_map(ended).min();
    let lag = recordings().filter_map(ended).max().zip(halted).map_or(0, |(latest, halted)| latest - halted);
    if pending().any(|entry| entry.has_timed_out()) {
        Motion::Stopped
    } else if is_moving && lag < ONE_MOMENT_MS {
        Motion::Running
    } else {
        Motion::Unknown
    }
}

/// The ranks whose dumps lack a collective that cannot have completed without them, and did.
fn overtaken(progress: &Progress) -> Vec<Rank> {
    let mut ranks = Vec::new();
    for (index, group) in progress.groups.iter().enumerate().filter(|(_, group)| group.is_aligned) {
        let records = || group.seen().filter_map(|rank| Some((rank, progress.record(rank, index)?)));
        let reached = records().map(|(_, record)| record.synchronized).max().unwrap_or(0);
        let is_behind = |(rank, record): &(Rank, &GroupRecord)| {
            !progress.ranks[rank].recording.is_partial
                && record.lane(Party::Group).is_some_and(|lane| lane.enqueued < reached)
        };
        ranks.extend(records().filter(is_behind).map(|(rank, _)| rank));
    }
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}
