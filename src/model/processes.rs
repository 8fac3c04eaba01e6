//! Turns the processes' logs into processes, their events and their views of communicators, on every thread.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::attribution::JobKey;
use super::late_links::{self, Late};
use super::parsed_message::ParsedMessage;
use super::replay::Replayer;
use super::{CommRank, CommRankId, Event, Home, HostId, Model, PrintId, Process, ProcessId, gaps, grouping};
use crate::summary::{MessageId, Occurrence, ProcessLog, TextId};
use crate::types::HostName;

/// So many processes are one thread's work at a time.
const PART: usize = 256;
/// Threads that all count references to one message wait for each other, so a part copies a message that is in
/// such wide use.
const WIDELY_USED: usize = 256;

/// What every process's log refers to.
pub(super) struct Shared<'a> {
    pub prints: &'a FxHashMap<TextId, PrintId>,
    pub messages: &'a [Arc<ParsedMessage>],
    /// For each input.
    pub jobs: &'a [JobKey],
}

/// A process whose members and events have no place in the model yet.
struct Replay {
    process: Process,
    members: Box<[CommRank]>,
    events: Box<[Event]>,
    late: Option<Box<Late>>,
}

impl Model {
    pub(super) fn add_processes(&mut self, mut logs: Vec<ProcessLog>, shared: &Shared<'_>) {
        let names = self.hosts.iter().map(|host| &host.name);
        let hosts: FxHashMap<_, _> = names.zip((0..).map(HostId::new)).collect();
        let replay = |(number, logs)| replay(number * PART, logs, &hosts, shared);
        let parts: Vec<_> = logs.par_chunks_mut(PART).with_max_len(1).enumerate().map(replay).collect();
        let count = logs.len();
        drop(logs);
        self.processes.reserve_exact(count);
        self.members.reserve(count, parts.iter().flatten().map(|one| one.members.len()).sum());
        self.events.reserve(count, parts.iter().flatten().map(|one| one.events.len()).sum());
        let mut late = Vec::new();
        for Replay { mut process, members, events, late: own } in parts.into_iter().flatten() {
            process.members = self.members.add_group(members);
            process.events = self.events.add_group(events);
            for calls in &mut process.calls {
                calls.member =
                    calls.member.map(|own| CommRankId::new(own.index() + process.members.start as usize));
            }
            self.processes.push(process);
            late.extend(own.map(|own| *own));
        }
        self.communicators = grouping::group(&self.processes, &mut self.members);
        let home = |index| {
            let CommRank { process, comm, device, .. } = self.members[index];
            Home { process, host: self[process].host, comm, device }
        };
        self.homes = (0..self.members.len()).into_par_iter().with_min_len(64 * PART).map(home).collect();
        let with_late_links: Vec<_> = late.iter().map(|late| late.process).collect();
        late_links::attribute(late, &self.processes, &mut self.members, &self.communicators);
        for id in with_late_links {
            self.processes[id.index()].has_late_line = self.late_line(&self[id]).is_some();
        }
    }
}

fn replay(
    first: usize,
    logs: &mut [ProcessLog],
    hosts: &FxHashMap<&HostName, HostId>,
    shared: &Shared<'_>,
) -> Vec<Replay> {
    let mut replayer = Replayer::new(shared.prints);
    let mut copies = FxHashMap::<MessageId, Arc<ParsedMessage>>::default();
    let mut message = |id: MessageId| {
        let original = &shared.messages[id.0 as usize];
        if Arc::strong_count(original) < WIDELY_USED {
            return original.clone();
        }
        copies.entry(id).or_insert_with(|| Arc::new(ParsedMessage::clone(original))).clone()
    };
    let replay = |(log, id): (&mut ProcessLog, ProcessId)| {
        let host = hosts[&log.host];
        let last = log.last();
        let replayed = replayer.replay(std::mem::take(&mut log.steps));
        let late = late_links::attribute_plain_ones(id, replayed).map(Box::new);
        let likely_rank =
            replayed.members.iter().max_by_key(|member| member.nranks).map(|member| member.rank);
        replayed.members.iter_mut().for_each(|member| member.process = id);
        let mut members = Vec::with_capacity(replayed.members.len());
        members.append(&mut replayed.members);
        let event = |occurrence: &Occurrence| {
            let mut event = Event::new(message(occurrence.message_id), occurrence);
            event.process = Some(id);
            event.host = Some(host);
            event.rank = likely_rank;
            event
        };
        let events: Box<[_]> = std::mem::take(&mut log.occurrences).iter().map(event).collect();
        let process = Process {
            host,
            pid: log.pid,
            first: log.first,
            version: events.iter().find_map(Event::version),
            calls: replayed.calls.drain(..).collect(),
            job: shared.jobs[log.first.input as usize],
            time: log.time,
            run: 0,
            last,
            has_late_line: gaps::late_line(&members, &events).is_some(),
            kinds: events.iter().map(|event| event.kind).collect(),
            likely_rank,
            launcher: log.launcher,
            members: 0..0,
            events: 0..0,
            world_ranks: Default::default(),
        };
        Replay { process, members: members.into(), events, late }
    };
    logs.iter_mut().zip((first..).map(ProcessId::new)).map(replay).collect()
}
