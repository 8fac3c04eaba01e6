//! The order in which the model is put together.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attribution::{self, Material};
use super::documents::{Contents, Unnamed};
use super::event::Origin;
use super::parsed_message::ParsedMessage;
use super::processes::Shared;
use super::{Documents, Event, Host, InputInfo, LineCounts, Model, PrintId, ProcessId, host_repair};
use crate::grammar::{Field, MessageKind};
use crate::host::{Readings, merge_by_host};
use crate::summary::{ForeignRecord, InputLog, ProcessLog, Summary, TextId};
use crate::types::{HostName, InputKind, Line, Text};

const MESSAGES_AT_ONCE: usize = 1024;

impl Model {
    /// A large job is built on the current pool.
    pub fn build(mut summary: Summary) -> Self {
        summary.settle();
        let Summary { texts, messages, mut input_logs } = summary;
        let messages: Vec<_> = messages
            .into_par_iter()
            .with_min_len(MESSAGES_AT_ONCE)
            .with_max_len(2 * MESSAGES_AT_ONCE)
            .map(|message| Arc::new(ParsedMessage::new(message)))
            .collect();
        let mut model = Self {
            inputs: Vec::new(),
            lines: LineCounts::default(),
            rejects: Vec::new(),
            hosts: Vec::new(),
            processes: Vec::new(),
            members: Default::default(),
            homes: Vec::new(),
            communicators: Vec::new(),
            runs: Vec::new(),
            prints: Vec::new(),
            documents: Documents::default(),
            recordings: Vec::new(),
            events: Default::default(),
            texts,
        };
        let mut prints = FxHashMap::default();
        let mut readings = Vec::new();
        let mut materials = Vec::with_capacity(input_logs.len());
        for log in &mut input_logs {
            materials.push(model.add_input(log, &messages, &mut readings));
            model.add_prints(log, &mut prints);
        }

        let jobs = attribution::job_keys(&model.inputs);
        let logs = input_logs.into_iter().map(|log| log.processes).reduce(|mut all, mut more| {
            all.append(&mut more);
            all
        });
        let logs = logs.unwrap_or_default();
        let repaired = host_repair::repair(logs, model.lines.damaged > 0, &jobs);
        model.lines.damaged += repaired.lines;
        model.add_hosts(&repaired.logs, &materials, readings);
        model.add_processes(repaired.logs, &Shared { prints: &prints, messages: &messages, jobs: &jobs });
        model.attribute(&repaired.sightings, materials);
        model.finish_runs();
        model.place_recordings();
        model.read_prints_if_many();
        model
    }

    /// `readings` gets the host tools' output, each with the job's log that holds it.
    fn add_input(
        &mut self,
        log: &mut InputLog,
        messages: &[Arc<ParsedMessage>],
        readings: &mut Vec<Unnamed>,
    ) -> Material {
        let document = log.document.take();
        let contents = document.map(|document| self.documents.read(&document, log.assigned_host.as_ref()));
        let Contents { mut kinds, readings: own, of_job } = contents.unwrap_or_default();
        let events: Vec<_> =
            log.foreign.drain(..).map(|record| self.foreign_event(&record, messages)).collect();
        let is_log = log.lines.nccl > 0 || attribution::is_job_output(&events, !kinds.is_empty());
        kinds.extend(is_log.then_some(InputKind::NcclLog));
        kinds.extend(self.add_recordings(log));
        kinds.sort_unstable();
        kinds.dedup();

        let is_job = is_log || !of_job.benchmarks.is_empty();
        let only_host = match &own[..] {
            [only] if !is_job => only.host.clone(),
            _ => None,
        };
        let within = is_job.then_some(self.inputs.len() as u32);
        readings.extend(own.into_iter().map(|readings| Unnamed { readings, within }));
        self.inputs.push(InputInfo {
            path: log.name.clone(),
            kinds,
            job: if is_job { attribution::job_of(log, &events) } else { None },
            bytes: log.bytes,
            lines: log.lines,
            passed_over: log.passed_over,
            note: None,
        });
        self.lines.nccl += log.lines.nccl;
        self.lines.unrecognised += log.lines.unrecognised;
        self.lines.damaged += log.lines.damaged;
        self.lines.skipped += log.lines.skipped;
        self.rejects.append(&mut log.rejects);
        Material { is_job, events, of_job, stated_host: log.assigned_host.clone().or(only_host) }
    }

    fn foreign_event(&self, record: &ForeignRecord, messages: &[Arc<ParsedMessage>]) -> Event {
        let ForeignRecord { ref occurrence, launcher: label, world_rank: rank } = *record;
        let said = messages[occurrence.message_id.0 as usize].clone();
        // torchrun can put `[rankN]:` before every line, but leaves no space after it.
        let tagged = rank.is_some_and(|rank| {
            !occurrence.kind.is_exception()
                || self.text(said.message.message).contains(&format!("[rank{rank}]: "))
        });
        let mut origin = Origin::of(occurrence);
        (origin.rank, origin.label, origin.tagged) = (rank, label, tagged);
        Event::new(said, Arc::new(origin), occurrence)
    }

    fn add_prints(&mut self, log: &InputLog, prints: &mut FxHashMap<TextId, PrintId>) {
        for print in &log.prints {
            prints.entry(print.text).or_insert_with(|| {
                let rows = print.lines.iter().zip(self.texts.get(print.text).split('\n'));
                let lines = rows
                    .map(|(&number, text)| Line { number: number.into(), text: text.to_owned() })
                    .collect();
                self.prints.push(Text { file: log.name.clone(), lines });
                PrintId::new(self.prints.len() - 1)
            });
        }
    }

    fn add_hosts(&mut self, logs: &[ProcessLog], materials: &[Material], readings: Vec<Unnamed>) {
        let mut merged = Vec::new();
        for one in readings {
            if one.readings.host.is_none() && one.within.is_some() {
                self.documents.add_matrices(&one.readings, one.within);
                self.documents.unnamed.push(one);
            } else {
                merge_by_host(&mut merged, one.readings);
            }
        }
        let events = materials.iter().flat_map(|material| &material.events);
        let benchmarks = materials.iter().flat_map(|material| &material.of_job.benchmarks);
        let names = (logs.chunk_by(|a, b| a.host == b.host).map(|logs| logs[0].host.clone()))
            .chain(events.filter_map(|event| event.text(Field::Host)).map(HostName::short))
            .chain(benchmarks.flat_map(|table| &table.ranks).map(|rank| rank.value.host.clone()))
            .chain(materials.iter().filter_map(|material| material.stated_host.clone()))
            .chain(merged.iter().filter_map(|readings| readings.host.clone()));
        // Hosts often start in the order of their names, which a stable sort gains from (benchmark: `most ranks`).
        let mut seen = FxHashSet::default();
        let mut names: Vec<_> = names.filter(|name| seen.insert(name.clone())).collect();
        names.sort();
        if names.len() == 1 {
            name_the_only_host(&mut merged);
        }
        self.hosts =
            names.into_iter().map(|name| Host { name, readings: None, topologies: Vec::new() }).collect();

        for readings in merged {
            self.documents.add_matrices(&readings, None);
            match readings.host.as_ref().and_then(|name| self.host_named(name)) {
                Some(host) => self.hosts[host.index()].readings = Some(Box::new(readings)),
                None => self.documents.unnamed.push(Unnamed { readings, within: None }),
            }
        }
        for index in 0..self.documents.topologies.len() {
            if let Some(host) =
                self.documents.topologies[index].host.as_ref().and_then(|name| self.host_named(name))
            {
                self.hosts[host.index()].topologies.push(index);
            }
        }
    }

    fn finish_runs(&mut self) {
        for (number, id) in (1..).zip(self.runs.iter().flat_map(|run| &run.communicators)) {
            let name = &mut self.communicators[id.index()].name;
            if name.is_empty() {
                *name = format!("#{number}");
            }
        }
        let mut runs = std::mem::take(&mut self.runs);
        for run in &mut runs {
            for (_, indices) in run.events.iter_mut().filter(|(kind, _)| !kind.is_everyday()) {
                indices.sort_by_cached_key(|&index| self.events[index as usize].at());
            }
            let mut votes = BTreeMap::<_, usize>::new();
            let lines = run.events.get(&MessageKind::Version).map_or(&[][..], Vec::as_slice);
            let stated = |&index: &u32| {
                let event = &self.events[index as usize];
                Some((event.version()?, event.process.filter(|&id| self[id].version.is_none())))
            };
            let stated: Vec<_> = lines.par_iter().with_min_len(MESSAGES_AT_ONCE).filter_map(stated).collect();
            for (version, process) in stated {
                *votes.entry(version).or_default() += 1;
                if let Some(process) = process {
                    self.processes[process.index()].version.get_or_insert(version);
                }
            }
            run.version = votes.into_iter().max_by_key(|&(_, count)| count).map(|(version, _)| version);
            let lacks_version = |&&id: &&ProcessId| self[id].version.is_none();
            let lacking: Vec<_> =
                run.processes.par_iter().with_min_len(MESSAGES_AT_ONCE).filter(lacks_version).collect();
            lacking.into_iter().for_each(|id| self.processes[id.index()].version = run.version);
            self.find_gaps(run);
            self.find_ending(run);
        }
        self.runs = runs;
    }
}

/// A journal names its host and most tools do not. With no other host in sight, such pastes belong together.
fn name_the_only_host(all: &mut Vec<Readings>) {
    let is_apart =
        |unnamed: &Readings, named: &Readings| unnamed.kinds().into_iter().all(|kind| !named.has(kind));
    if matches!(&all[..], [unnamed, named] if unnamed.host.is_none() && named.host.is_some() && is_apart(unnamed, named))
    {
        let named = all.remove(1);
        all[0].merge(named);
    }
}
