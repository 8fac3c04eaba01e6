//! Turns the processes' logs into processes, their events and their views of communicators, on every thread.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::attribution::JobKey;
use super::chunked_vec::ChunkedVec;
use super::late_links::{self, Late};
use super::parsed_message::ParsedMessage;
use super::replay::Replayer;
use super::{CommRank, CommRankId, Event, HostId, Model, PrintId, Process, ProcessId, gaps, grouping};
use crate::summary::{MessageId, ProcessLog, TextId};
use crate::types::HostName;

/// So many processes are one thread's work at a time.
const PART: usize = 512;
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

/// Its members and events are counted from 0.
#[derive(Default)]
struct Part {
    processes: Vec<Process>,
    members: ChunkedVec<CommRank>,
    events: ChunkedVec<Event>,
    late: Vec<Late>,
}

impl Model {
    pub(super) fn add_processes(&mut self, mut logs: Vec<ProcessLog>, shared: &Shared<'_>) {
        let names = self.hosts.iter().map(|host| &host.name);
        let hosts: FxHashMap<_, _> = names.zip((0..).map(HostId::new)).collect();
        let replay = |(number, logs)| Part::new(number * PART, logs, &hosts, shared);
        let parts: Vec<_> = if logs.len() <= PART {
            vec![replay((0, &mut logs))]
        } else {
            logs.par_chunks_mut(PART).with_max_len(1).enumerate().map(replay).collect()
        };
        let count = std::mem::take(&mut logs).len();
        self.processes.reserve_exact(count);
        let mut late = Vec::new();
        for mut part in parts {
            let members = self.members.append(part.members);
            let events = self.events.append(part.events);
            for process in &mut part.processes {
                process.members = process.members.start + members..process.members.end + members;
                process.events = process.events.start + events..process.events.end + events;
                for calls in &mut process.calls {
                    calls.member = calls.member.map(|own| CommRankId::new(own.index() + process.members.start as usize));
                }
            }
            self.processes.append(&mut part.processes);
            late.append(&mut part.late);
        }
        self.communicators = grouping::group(&self.processes, &mut self.members);
        let with_late_links: Vec<_> = late.iter().map(|late| late.process).collect();
        late_links::attribute(late, &self.processes, &mut self.members, &self.communicators);
        for id in with_late_links {
            self.processes[id.index()].has_late_line = self.late_line(&self[id]).is_some();
        }
    }
}

impl Part {
    fn new(first: usize, logs: &mut [ProcessLog], hosts: &FxHashMap<&HostName, HostId>, shared: &Shared<'_>) -> Self {
        let mut part = Self { processes: Vec::with_capacity(logs.len()), ..Self::default() };
        let mut replayer = Replayer::new(shared.prints);
        let mut copies = FxHashMap::<MessageId, Arc<ParsedMessage>>::default();
        let mut message = |id: MessageId| {
            let original = &shared.messages[id.0 as usize];
            if Arc::strong_count(original) < WIDELY_USED {
                return original.clone();
            }
            copies.entry(id).or_insert_with(|| Arc::new(ParsedMessage::clone(original))).clone()
        };
        for (id, log) in (first..).map(ProcessId::new).zip(logs) {
            let host = hosts[&log.host];
            let last = log.last();
            let replayed = replayer.replay(std::mem::take(&mut log.steps));
            part.late.extend(late_links::attribute_plain_ones(id, replayed));
            let likely_rank = replayed.members.iter().max_by_key(|member| member.nranks).map(|member| member.rank);
            let members = part.members.add_group(replayed.members.drain(..).map(|member| CommRank { process: id, ..member }));
            let events = part.events.add_group(std::mem::take(&mut log.occurrences).iter().map(|occurrence| {
                let mut event = Event::new(message(occurrence.message_id), occurrence);
                event.process = Some(id);
                event.host = Some(host);
                event.rank = likely_rank;
                event
            }));
            let said = part.events.group(&events);
            part.processes.push(Process {
                host,
                pid: log.pid,
                first: log.first,
                version: said.iter().find_map(Event::version),
                calls: replayed.calls.drain(..).collect(),
                job: shared.jobs[log.first.input as usize],
                time: log.time,
                run: 0,
                last,
                has_late_line: gaps::late_line(part.members.group(&members), said).is_some(),
                kinds: said.iter().map(|event| event.kind).collect(),
                likely_rank,
                launcher: log.launcher,
                members,
                events,
                world_ranks: Default::default(),
            });
        }
        part
    }
}
