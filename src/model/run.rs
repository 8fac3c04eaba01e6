//! One attempt of one job: its processes, hosts and lines.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::progress::Progress;
use super::{CommId, Ending, Event, Gap, HostId, Model, ProcessId};
use crate::grammar::MessageKind;
use crate::job_tools::{Benchmark, RasReport};
use crate::types::{JobId, Time, Version};

#[derive(Debug, Default)]
pub struct Run {
    /// Otherwise it gathers the hosts and files that belong to no job.
    pub is_job: bool,
    pub job: Option<JobId>,
    /// Indices into [`Model::inputs`], sorted.
    pub inputs: Vec<u32>,
    /// Those that nothing ties to it, except that there is no other job for them.
    pub assumed_inputs: Vec<u32>,
    pub processes: Vec<ProcessId>,
    /// In the order of their first lines.
    pub communicators: Vec<CommId>,
    /// The hosts of its processes, sorted.
    pub hosts: Vec<HostId>,
    /// Those, and the hosts that its launcher or its tools name, sorted.
    pub all_hosts: Vec<HostId>,
    /// The largest communicator, whose ranks findings use.
    pub world: Option<CommId>,
    /// The version that most of its lines name.
    pub version: Option<Version>,
    pub benchmarks: Vec<Benchmark>,
    /// One for each query.
    pub ras: Vec<RasReport>,
    /// Indices into the documents' `topologies`: those whose faults are this run's to report.
    pub topologies: Vec<usize>,
    /// Whether it reports on the documents that name neither a host nor a job.
    pub has_loose_documents: bool,
    pub ending: Ending,
    /// The earliest and the latest time among its kept lines.
    pub times: Option<(Time, Time)>,
    /// Why a line that is absent may yet have been printed.
    pub gap: Option<Gap>,
    /// Whether any of its lines is damaged or hidden, which makes one absent line weak evidence.
    pub may_lack_lines: bool,
    /// Indices of the model's events: the line that shows its ending, and one that shows that it failed.
    pub(super) ending_line: Option<u32>,
    pub(super) failure: Option<u32>,
    /// Indices into the model's recordings.
    pub(super) recordings: Vec<usize>,
    pub(super) progress: OnceLock<Vec<Progress>>,
    /// The place of the run before it.
    pub(super) previous: Option<usize>,
    /// Those of `all_hosts` that have readings.
    pub(super) evidence_hosts: Vec<HostId>,
    /// Indices into the documents' unnamed readings.
    pub(super) unnamed: Vec<usize>,
    /// For each host, the topology files whose layout fits it.
    pub(super) fitting: FxHashMap<HostId, Vec<usize>>,
    /// For each input, the offset at which its lines end there.
    pub(super) ends: BTreeMap<u32, u64>,
    /// Indices of the model's events: process by process for everyday kinds, and otherwise in the order of their lines.
    pub(super) events: BTreeMap<MessageKind, Vec<u32>>,
}

impl Model {
    pub fn seen<'a>(
        &'a self,
        run: &'a Run,
        kind: MessageKind,
    ) -> impl DoubleEndedIterator<Item = &'a Event> + Clone {
        run.events.get(&kind).into_iter().flatten().map(|&index| &self.events[index as usize])
    }

    pub fn kinds<'a>(&self, run: &'a Run) -> impl Iterator<Item = MessageKind> + use<'a> {
        run.events.keys().copied()
    }

    /// A line that shows that the run failed.
    pub fn failure(&self, run: &Run) -> Option<&Event> {
        run.failure.map(|index| &self.events[index as usize])
    }

    /// The message that shows how the run ended. A run that only destroyed its communicators has none.
    pub fn ending_line(&self, run: &Run) -> Option<&Event> {
        run.ending_line.map(|index| &self.events[index as usize])
    }

    /// The jobs' runs or, where there is no job, the one run that holds the other evidence.
    pub fn numbered_runs(&self) -> &[Run] {
        &self.runs[..self.runs.partition_point(|run| run.is_job).max(1)]
    }

    /// The evidence that belongs to no job, where there is a job as well.
    pub fn leftovers(&self) -> Option<&Run> {
        self.runs.get(self.numbered_runs().len())
    }

    /// Whether an earlier attempt on the same hosts formed a communicator.
    pub fn came_up_before(&self, run: &Run) -> bool {
        let has_come_up =
            |world: CommId| self.members_of(&self[world]).any(|member| member.complete.is_some());
        run.previous
            .map(|place| &self.runs[place])
            .is_some_and(|earlier| earlier.hosts == run.hosts && earlier.world.is_some_and(has_come_up))
    }

    /// Of equally large communicators, the world is the first that came up.
    pub(super) fn largest(&self, communicators: impl IntoIterator<Item = CommId>) -> Option<CommId> {
        let size = |id: CommId| (self[id].nranks.is_some(), self[id].size());
        let merit = |id: CommId| {
            let came_up = self.members_of(&self[id]).any(|member| member.complete.is_some());
            (came_up, self[id].logged(), std::cmp::Reverse(self[id].first))
        };
        let all: Vec<_> = communicators.into_iter().collect();
        let largest = all.iter().map(|&id| size(id)).max();
        all.into_iter().filter(|&id| Some(size(id)) == largest).max_by(|&a, &b| merit(a).cmp(&merit(b)))
    }
}
