//! Folds the lines of the processes on a share of the hosts.

use rustc_hash::FxHashMap;

use super::aftermath::{Aftermath, OfProcess};
use super::index_by_hash::IndexByHash;
use super::prints::OpenPrints;
use super::process::{PlacedBlock, ProcessFold, ProcessState};
use super::store::{OwnTexts, Shared, Writer};
use super::{InputLog, Position, ProcessLog};
use crate::grammar::MessageKind;
use crate::scan::{Event, Hit, Label, Level, Pointer};
use crate::types::Time;

/// The index of a process that has not been seen.
const UNKNOWN: u32 = u32::MAX;

/// A line that matters to the text around it: a process's first, or else one of trouble.
#[derive(Debug, Clone, Copy)]
pub(super) struct Note {
    pub block: usize,
    pub at: Position,
    /// With whether it is a warning.
    pub trouble: Option<(OfProcess, bool)>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Shard {
    number: usize,
    pub texts: OwnTexts,
    pub notes: Vec<Note>,
    inputs: FxHashMap<u32, Processes>,
    /// The process of each hit of the block in hand.
    found: Vec<u32>,
    /// The block, the hit and its place, if it cannot go on without knowing of the other shards' restarts.
    waiting: Option<(usize, usize, Position)>,
}

/// The shard's processes in one input.
#[derive(Debug, Clone, Default)]
pub(super) struct Processes {
    /// The index of the latest process with each host and pid.
    known: IndexByHash,
    logs: Vec<ProcessLog>,
    states: Vec<ProcessState>,
    /// The step that gathers a process's calls on a communicator.
    call_steps: FxHashMap<(u32, Pointer), u32>,
    prints: OpenPrints,
    /// Where a process started afresh under its old id.
    restarts: Vec<Position>,
}

impl Shard {
    pub fn new(number: usize) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn begin(&mut self, blocks: &[PlacedBlock<'_>], shared: Shared<'_>) {
        self.fold(blocks, shared, (0, 0), None);
    }

    /// The block and the place.
    pub fn waits_at(&self) -> Option<(usize, Position)> {
        self.waiting.map(|(block, _, at)| (block, at))
    }

    pub fn last_restart_before(&self, at: Position) -> Option<Position> {
        self.inputs.get(&at.input())?.restarts.iter().copied().rfind(|&restart| restart < at)
    }

    /// `restart` is the last of any shard before the place at which this one waits.
    pub fn resume(&mut self, blocks: &[PlacedBlock<'_>], shared: Shared<'_>, restart: Option<Position>) {
        if let Some((block, hit, _)) = self.waiting.take() {
            self.fold(blocks, shared, (block, hit), Some(restart));
        }
    }

    fn fold(
        &mut self,
        blocks: &[PlacedBlock<'_>],
        shared: Shared<'_>,
        (first_block, mut first_hit): (usize, usize),
        mut last_restart: Option<Option<Position>>,
    ) {
        let mut writer = Writer { shared, own: &mut self.texts };
        for (block, placed) in blocks.iter().enumerate().skip(first_block) {
            let PlacedBlock { scanned, start } = placed;
            let text = scanned.block.bytes();
            let processes = self.inputs.entry(start.input()).or_default();
            let hits = &scanned.hits[self.number][..];
            let mut index = std::mem::take(&mut first_hit);
            // In a loop of their own, the lookups wait for memory side by side (benchmark: `most ranks`).
            self.found.clear();
            self.found.extend(hits.iter().map(|hit| processes.known.get(hit.process).unwrap_or(UNKNOWN)));
            loop {
                index += processes.absorb(&hits[index..], &self.found[index..], placed);
                let Some(hit) = hits.get(index) else { break };
                let at = start.after(hit.line, hit.start);
                if self.found[index] == UNKNOWN {
                    self.found[index] = processes.known.get(hit.process).unwrap_or_else(|| {
                        self.notes.push(Note { block, at, trouble: None });
                        processes.add(hit, at, text, &mut writer)
                    });
                    continue;
                }
                let mut process = self.found[index];
                if let Event::Occurrence { kind, .. } = hit.event
                    && kind.is_once_per_process()
                {
                    match processes.logs[process as usize].has_outlived(kind, last_restart.take()) {
                        None => return self.waiting = Some((block, index, at)),
                        Some(false) => {}
                        Some(true) => {
                            self.notes.push(Note { block, at, trouble: None });
                            let old = process;
                            process = processes.reincarnate(hit, at, old);
                            self.found
                                .iter_mut()
                                .for_each(|found| *found = if *found == old { process } else { *found });
                        }
                    }
                }
                let log = &mut processes.logs[process as usize];
                log.lines += 1;
                let mut fold = ProcessFold {
                    writer: &mut writer,
                    call_steps: &mut processes.call_steps,
                    prints: &mut processes.prints,
                    log,
                    state: &mut processes.states[process as usize],
                    process,
                    at,
                    text,
                };
                if let Some(occurrence) = fold.add(hit, &scanned.lists) {
                    let kept = OfProcess { shard: self.number, process, occurrence };
                    self.notes.push(Note {
                        block,
                        at,
                        trouble: Some((kept, hit.extent.level == Level::Warn)),
                    });
                }
                index += 1;
            }
        }
    }

    /// Hands an input's prints over to its log, and returns its processes in the order of their first lines.
    pub fn close(
        &mut self,
        input: u32,
        aftermath: &Aftermath,
        shared: Shared<'_>,
        log: &mut InputLog,
    ) -> Vec<ProcessLog> {
        let Some(Processes { mut logs, prints, .. }) = self.inputs.remove(&input) else { return Vec::new() };
        log.prints.extend(prints.finish(&mut Writer { shared, own: &mut self.texts }, &mut logs));
        for (kept, lines) in aftermath.of_processes().filter(|(kept, _)| kept.shard == self.number) {
            logs[kept.process as usize].occurrences[kept.occurrence].work_after = lines;
        }
        logs
    }
}

impl Processes {
    /// Returns how many hits in a row [`ProcessLog::absorb`] takes. `found` are their processes.
    #[inline(always)]
    fn absorb(&mut self, hits: &[Hit], found: &[u32], block: &PlacedBlock<'_>) -> usize {
        let logs = &mut self.logs[..];
        let states = &self.states[..logs.len()];
        let is_absorbed = |&(hit, &process): &(&Hit, &u32)| {
            let Some(log) = logs.get_mut(process as usize) else { return false };
            let is_absorbed = log.absorb(&states[process as usize], hit, block);
            log.lines += u64::from(is_absorbed);
            is_absorbed
        };
        hits.iter().zip(found).take_while(is_absorbed).count()
    }

    #[inline(never)]
    fn add(&mut self, hit: &Hit, at: Position, text: &[u8], writer: &mut Writer<'_>) -> u32 {
        let index = self.logs.len() as u32;
        let lead = hit.lead(text);
        self.logs.push(ProcessLog {
            host: writer.host(hit.host().of(text)),
            pid: hit.pid(text),
            launcher: Label::launcher(lead).map(|label| writer.intern(label.as_bytes())),
            first: at,
            time: Time::find(lead),
            lines: 0,
            occurrences: Vec::new(),
            steps: Vec::new(),
        });
        self.states.push(ProcessState::default());
        self.known.set(hit.process, index);
        index
    }

    /// A restarted container gives its processes the same ids again.
    #[inline(never)]
    fn reincarnate(&mut self, hit: &Hit, at: Position, old: u32) -> u32 {
        let new = self.logs.len() as u32;
        let ProcessLog { ref host, pid, launcher, .. } = self.logs[old as usize];
        self.logs.push(ProcessLog {
            host: host.clone(),
            pid,
            launcher,
            first: at,
            time: None,
            lines: 0,
            occurrences: Vec::new(),
            steps: Vec::new(),
        });
        self.states.push(ProcessState::default());
        self.restarts.push(at);
        self.known.set(hit.process, new);
        new
    }
}

impl ProcessLog {
    /// Whether it has said this before, and has since done something or seen another process restart. Nothing if
    /// that turns on the `last_restart`, and it is not known.
    fn has_outlived(&self, kind: MessageKind, last_restart: Option<Option<Position>>) -> Option<bool> {
        let Some(said) = self.occurrences.iter().find(|occurrence| occurrence.kind == kind) else {
            return Some(false);
        };
        let has_failed = self.occurrences.iter().any(|occurrence| occurrence.kind.is_nccl_error());
        Some(!self.steps.is_empty() || has_failed || last_restart? > Some(said.at))
    }
}
