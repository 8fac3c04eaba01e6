//! Joins the attempts of different inputs into runs.
//!
//! They join on a shared communicator, on a process or a host that one names and the other has, or on their files'
//! names. Different job ids or communicator ids keep them apart.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attempts::Attempt;
use super::families::{Families, fills_gaps};
use crate::grammar::{Field, MessageKind};
use crate::model::{CommId, HostId, InputInfo, Model, Stage};
use crate::types::{HostName, JobId};

/// How many runs that lack ranks are weighed for the ranks of another input.
const GAPS_WEIGHED: usize = 8;

/// What a file's name ties it to, the closest tie first.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Tie<'a> {
    /// The path without `.out`, `.err` or the like.
    Stem(&'a str),
    /// torchrun's folder `attempt_N`.
    Folder(&'a str),
    Job(&'a JobId),
}

fn ties(input: &InputInfo) -> impl Iterator<Item = Tie<'_>> {
    let stem = stem(&input.path).map(Tie::Stem);
    [stem, attempt_folder(&input.path).map(Tie::Folder), input.job.as_ref().map(Tie::Job)]
        .into_iter()
        .flatten()
}

fn stem(path: &str) -> Option<&str> {
    let bare =
        [".gz", ".zst", ".log", ".txt"].iter().fold(path, |path, end| path.strip_suffix(end).unwrap_or(path));
    let streams = ["stdout", "stderr", "output", "error", "out", "err"];
    let without_stream = streams
        .iter()
        .filter_map(|stream| bare.strip_suffix(stream))
        .find(|start| start.is_empty() || start.ends_with(['.', '-', '_', '/']));
    (path != "-").then(|| without_stream.unwrap_or(bare).trim_end_matches(['.', '-', '_']))
}

/// The path up to and including it.
fn attempt_folder(path: &str) -> Option<&str> {
    let start = path.rfind("attempt_")?;
    Some(&path[..start + path[start..].find('/')?])
}

struct Joiner<'a> {
    model: &'a Model,
    attempts: &'a [Attempt],
    joined: UnionFind<usize>,
    assumed: Vec<usize>,
}

/// The runs that have communicators, each named by its first attempt.
#[derive(Default)]
struct Seeded<'a> {
    all: Vec<usize>,
    by_tie: FxHashMap<Tie<'a>, Vec<usize>>,
    by_pid: FxHashMap<u64, Vec<usize>>,
    by_host: FxHashMap<HostId, Vec<usize>>,
    lacks_ranks: FxHashSet<usize>,
}

/// The runs, in the order of their first lines.
pub(super) fn join(model: &Model, families: &Families, mut attempts: Vec<Attempt>) -> Vec<Vec<Attempt>> {
    let mut joiner =
        Joiner { model, attempts: &attempts, joined: UnionFind::new(attempts.len()), assumed: Vec::new() };
    if attempts.first().map(|first| first.input) != attempts.last().map(|last| last.input) {
        joiner.join_shared_processes(families);
        joiner.join_ranks_that_fill_gaps();
        joiner.place_the_rest();
    }
    let Joiner { joined, assumed, .. } = joiner;
    assumed.into_iter().for_each(|index| attempts[index].is_assumed = true);
    let mut places = FxHashMap::default();
    let mut runs = Vec::<Vec<Attempt>>::new();
    for (root, attempt) in joined.into_labeling().into_iter().zip(attempts) {
        let place = *places.entry(root).or_insert(runs.len());
        runs.resize_with(runs.len().max(place + 1), Vec::new);
        runs[place].push(attempt);
    }
    runs
}

impl<'a> Joiner<'a> {
    fn input(&self, attempt: usize) -> &'a InputInfo {
        &self.model.inputs[self.attempts[attempt].input as usize]
    }

    fn are_different_jobs(&self, a: usize, b: usize) -> bool {
        let a = self.input(a);
        let b = self.input(b);
        let folders = attempt_folder(&a.path).zip(attempt_folder(&b.path));
        let numbers_differ = folders.is_some_and(|(a, b)| a.rsplit('/').next() != b.rsplit('/').next());
        numbers_differ || a.job.as_ref().zip(b.job.as_ref()).is_some_and(|(a, b)| a != b)
    }

    fn join_shared_processes(&mut self, families: &Families) {
        let mut of_family = FxHashMap::default();
        let mut of_process = FxHashMap::default();
        for (index, attempt) in self.attempts.iter().enumerate() {
            for &family in &attempt.families {
                self.joined.union(*of_family.entry(family).or_insert(index), index);
            }
            for &process in attempt.processes.iter().filter(|&&process| families.of(process).is_none()) {
                self.joined.union(*of_process.entry(process).or_insert(index), index);
            }
        }
    }

    /// Ranks whose ids are lost, or that releases of different ages compute differently within one job.
    fn join_ranks_that_fill_gaps(&mut self) {
        let model = self.model;
        let mut lacking = Vec::<(usize, CommId)>::new();
        let mut seen = FxHashSet::default();
        for (index, attempt) in self.attempts.iter().enumerate() {
            let Some(&world) =
                attempt.families.first().filter(|&&world| !model[world].is_whole() && seen.insert(world))
            else {
                continue;
            };
            let fits = |&&(other, theirs): &&(usize, CommId)| {
                let job = &self.input(index).job;
                let is_one_job = job.is_some() && *job == self.input(other).job;
                let may_be_one = is_one_job || !(model[world].has_id() && model[theirs].has_id());
                let is_elsewhere = self.attempts[other].input != attempt.input;
                may_be_one
                    && is_elsewhere
                    && !self.are_different_jobs(index, other)
                    && fills_gaps(model, theirs, world)
            };
            match lacking.iter().rev().take(GAPS_WEIGHED).find(fits) {
                Some(&(other, _)) => _ = self.joined.union(other, index),
                None => lacking.push((index, world)),
            }
        }
    }

    fn seeded(&self) -> Seeded<'a> {
        let model = self.model;
        let mut seeded = Seeded::default();
        let mut firsts = FxHashMap::default();
        let add = |runs: &mut Vec<usize>, run| {
            if !runs.iter().rev().take(GAPS_WEIGHED).any(|&known| known == run) {
                runs.push(run);
            }
        };
        for (index, attempt) in
            self.attempts.iter().enumerate().filter(|(_, attempt)| !attempt.families.is_empty())
        {
            let run = *firsts.entry(self.joined.find(index)).or_insert(index);
            if run == index {
                seeded.all.push(run);
            }
            if attempt.families.iter().any(|&world| !model[world].is_whole()) {
                seeded.lacks_ranks.insert(run);
            }
            ties(self.input(index)).for_each(|tie| add(seeded.by_tie.entry(tie).or_default(), run));
            for process in attempt.processes.iter().map(|&id| &model[id]) {
                add(seeded.by_pid.entry(process.pid.into()).or_default(), run);
                add(seeded.by_host.entry(process.host).or_default(), run);
            }
        }
        seeded
    }

    /// Places the inputs that have no communicator: standard error, and logs without `NCCL_DEBUG=INFO`.
    fn place_the_rest(&mut self) {
        let mut by_input = BTreeMap::<u32, Vec<usize>>::new();
        for (index, attempt) in self.attempts.iter().enumerate() {
            by_input.entry(attempt.input).or_default().push(index);
        }
        by_input.retain(|_, own| own.iter().all(|&index| self.attempts[index].families.is_empty()));
        if by_input.is_empty() {
            return;
        }
        let seeded = self.seeded();
        let is_one_job =
            seeded.all.windows(2).all(|pair| self.attempts[pair[0]].input == self.attempts[pair[1]].input);
        let jobs: FxHashSet<_> = self.model.inputs.iter().filter_map(|input| input.job.as_ref()).collect();
        // The input that stands for each tie among those that join no communicator; `None` ties the unnamed ones.
        let mut leaders = FxHashMap::<Option<Tie<'_>>, &[usize]>::default();
        // Inputs in which NCCL speaks go first: if one is a job by itself, standard error may as well be that job's.
        let mut inputs: Vec<_> = by_input.values().collect();
        inputs.sort_by_key(|own| !self.has_processes(own));
        let mut has_rival = false;
        for own in inputs {
            let input = self.input(own[0]);
            let tied = ties(input).find_map(|tie| seeded.by_tie.get(&tie));
            if let Some(runs) = tied.or_else(|| self.named_runs(own, &seeded)) {
                self.align(own, runs, &seeded);
            } else if is_one_job && !has_rival && jobs.len() <= 1 && self.may_be_assumed(own, &seeded) {
                self.align(own, &seeded.all, &seeded);
                self.assumed.extend(own);
            } else {
                has_rival |= self.has_processes(own);
                let is_plain =
                    input.job.is_none() && attempt_folder(&input.path).is_none() && !self.is_benchmark(own);
                let keys: Vec<_> = ties(input).map(Some).chain(is_plain.then_some(None)).collect();
                let leader = keys.iter().find_map(|key| leaders.get(key).copied());
                let mut both = [own, leader.unwrap_or_default()];
                both.sort_by_key(|attempts| attempts.len());
                let [shorter, longer] = both;
                self.align(shorter, longer, &seeded);
                leaders.extend(keys.into_iter().map(|key| (key, longer)));
            }
        }
    }

    fn has_processes(&self, own: &[usize]) -> bool {
        own.iter().any(|&index| !self.attempts[index].processes.is_empty())
    }

    fn is_benchmark(&self, own: &[usize]) -> bool {
        own.iter().any(|&index| !self.attempts[index].benchmarks.is_empty())
    }

    fn pids(&self, attempt: usize) -> impl Iterator<Item = u64> {
        let attempt = &self.attempts[attempt];
        let in_tables =
            attempt.benchmarks.iter().flat_map(|table| &table.ranks).map(|rank| rank.value.pid.into());
        attempt.events.iter().filter_map(|event| event.number(Field::Pid)).chain(in_tables)
    }

    fn hosts(&self, attempt: usize) -> impl Iterator<Item = HostId> {
        let model = self.model;
        let attempt = &self.attempts[attempt];
        let names = attempt.events.iter().filter_map(|event| event.text(Field::Host));
        names
            .filter_map(|name| model.host_named(&HostName::short(name)))
            .chain(attempt.processes.iter().map(|&id| model[id].host))
    }

    /// The runs on a host that an input names, or else with a process that it names and no other host.
    fn named_runs<'s>(&self, own: &[usize], seeded: &'s Seeded<'_>) -> Option<&'s Vec<usize>> {
        let mut on_hosts =
            own.iter().flat_map(|&index| self.hosts(index)).filter_map(|host| seeded.by_host.get(&host));
        let by_pid =
            || own.iter().flat_map(|&index| self.pids(index)).find_map(|pid| seeded.by_pid.get(&pid));
        let is_one_input = |runs: &&Vec<usize>| {
            runs.iter().all(|&run| self.attempts[run].input == self.attempts[runs[0]].input)
        };
        let names_no_host = own.iter().all(|&index| self.hosts(index).next().is_none());
        let may_go_by_pid = names_no_host || seeded.all.len() == 1;
        let runs = on_hosts.next().or_else(|| if may_go_by_pid { by_pid() } else { None });
        runs.filter(is_one_input).filter(|runs| !self.are_different_jobs(own[0], runs[0]))
    }

    /// Not if it names other hosts than those of a job that is all there, or has processes that a job came up without.
    fn may_be_assumed(&self, own: &[usize], seeded: &Seeded<'_>) -> bool {
        let model = self.model;
        let names_hosts = own.iter().any(|&index| self.hosts(index).next().is_some());
        let is_possible = |&run: &usize| {
            let mut members =
                self.attempts[run].families.iter().flat_map(|&world| model.members_of(&model[world]));
            let is_left_out = self.has_processes(own) && members.any(|member| member.passed_bootstrap());
            !self.are_different_jobs(own[0], run)
                && !is_left_out
                && (!names_hosts || seeded.lacks_ranks.contains(&run))
        };
        !self.is_benchmark(own) && seeded.all.last().is_some_and(is_possible)
    }

    /// Gives each of an input's attempts to one of `runs`: by a process that it names, or else counting from the end.
    fn align(&mut self, own: &[usize], runs: &[usize], seeded: &Seeded<'_>) {
        let mut left = runs;
        for (earlier, &attempt) in own.iter().enumerate().rev() {
            let named = self.pids(attempt).find_map(|pid| match seeded.by_pid.get(&pid)?[..] {
                [only] => left.iter().rposition(|&run| run == only),
                _ => None,
            });
            // Where the input shows fewer attempts, a bad ending is that of a run that did not end well.
            let ends_badly = self.attempts[attempt].events.iter().any(|event| {
                MessageKind::EXITS.contains(&event.kind) || event.kind == MessageKind::Cancelled
            });
            let spare = left.len().saturating_sub(earlier);
            let unfinished = || left.iter().rev().take(spare).position(|&run| !self.ended_well(run));
            let passed_over = || if ends_badly { unfinished().unwrap_or(0) } else { 0 };
            let place = named.or_else(|| left.len().checked_sub(1 + passed_over()));
            if let Some(place) = place {
                self.joined.union(left[place], attempt);
                left = &left[..place];
            }
        }
    }

    fn ended_well(&self, attempt: usize) -> bool {
        let Attempt { families, events, .. } = &self.attempts[attempt];
        let mut members = families.iter().flat_map(|&world| self.model.members_of(&self.model[world]));
        let is_destroyed = !families.is_empty()
            && members.all(|member| member.end().is_some_and(|(stage, _)| stage == Stage::Destroy));
        is_destroyed || events.iter().any(|event| event.kind == MessageKind::Finished)
    }
}
