//! Takes scanned blocks in order, and owns all context.
//!
//! Processes know nothing of each other, so their lines are folded in shards, side by side. Then one thread follows
//! the text between those lines, where order matters across processes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex, PoisonError};
use std::vec::IntoIter;

use crossbeam_utils::CachePadded;
use rustc_hash::{FxHashMap, FxHashSet};

use super::foreign::{ForeignIndex, Sink};
use super::pasted::Tail;
use super::process::PlacedBlock;
use super::shard::{Note, Shard};
use super::store::{Shared, Store, lock, quotable};
use super::{InputLog, Position, ProcessLog, Quote, Reject, Summary, Texts};
use crate::grammar::Grammar;
use crate::scan::{Scanned, Unread};

/// Of each kind, damaged and unrecognised, in one input.
const REJECTS_KEPT: u64 = 100;

/// An input that is still being read. Inputs are numbered in the order in which they are opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct OpenInput(pub u32);

#[derive(Debug)]
pub struct Fold {
    grammar: Arc<Grammar>,
    store: Mutex<Store>,
    shards: Vec<CachePadded<Shard>>,
    input_logs: Vec<InputLog>,
    open: FxHashMap<u32, InputState>,
}

/// The context of one input.
#[derive(Debug, Clone, Default)]
struct InputState {
    /// Where the next block starts.
    next: Position,
    first_process: Option<Position>,
    foreign: ForeignIndex,
    tail: Tail,
}

impl Clone for Fold {
    fn clone(&self) -> Self {
        Self {
            grammar: self.grammar.clone(),
            store: Mutex::new(lock(&self.store).clone()),
            shards: self.shards.clone(),
            input_logs: self.input_logs.clone(),
            open: self.open.clone(),
        }
    }
}

impl Fold {
    /// Blocks must be scanned for the same number of shards.
    pub fn new(grammar: Arc<Grammar>, shards: usize) -> Self {
        Self {
            store: Mutex::new(Store::new(grammar.clone())),
            grammar,
            shards: (0..shards).map(|number| Shard::new(number).into()).collect(),
            input_logs: Vec::new(),
            open: FxHashMap::default(),
        }
    }

    pub fn open(&mut self, log: InputLog) -> OpenInput {
        let input = self.input_logs.len() as u32;
        self.input_logs.push(log);
        let next = Position::new(input, 0, 1);
        self.open.insert(input, InputState { next, ..InputState::default() });
        OpenInput(input)
    }

    pub fn log_mut(&mut self, OpenInput(input): OpenInput) -> &mut InputLog {
        &mut self.input_logs[input as usize]
    }

    /// Several shards work on the current pool.
    pub fn add(&mut self, blocks: &mut [(OpenInput, Scanned)]) {
        let mut starts = Vec::with_capacity(blocks.len());
        for (OpenInput(input), scanned) in &*blocks {
            let state = self.open.entry(*input).or_default();
            starts.push(state.next);
            state.next = state.next.after(scanned.line_feeds, scanned.block.bytes().len() as u32);
        }
        let placed: Vec<_> =
            blocks.iter().zip(&starts).map(|((_, scanned), &start)| PlacedBlock { scanned, start }).collect();
        self.fold_processes(&placed);

        let mut notes: Vec<_> = self.shards.iter_mut().flat_map(|shard| shard.notes.drain(..)).collect();
        notes.sort_by_key(|note| (note.block, note.at));
        let mut notes = &notes[..];
        for (block, ((_, scanned), start)) in blocks.iter_mut().zip(starts).enumerate() {
            let own;
            (own, notes) = notes.split_at(notes.partition_point(|note| note.block == block));
            self.follow_other_text(scanned, start, own);
        }
    }

    fn fold_processes(&mut self, blocks: &[PlacedBlock<'_>]) {
        let shared = Shared { grammar: &self.grammar, store: &self.store };
        match &mut self.shards[..] {
            [only] => only.begin(blocks, shared),
            // A shard stays with one thread, whose cache then has its processes (benchmark: `most ranks`).
            shards => {
                let shards: Vec<_> = shards.iter_mut().map(Mutex::new).collect();
                rayon::broadcast(|thread| {
                    for shard in shards.iter().skip(thread.index()).step_by(thread.num_threads()) {
                        shard.lock().unwrap_or_else(PoisonError::into_inner).begin(blocks, shared);
                    }
                });
            }
        }
        // The shard that waits at the earliest place can be answered, since all the others have passed that.
        while let Some(((_, at), index)) =
            self.shards.iter().zip(0..).filter_map(|(shard, index)| Some((shard.waits_at()?, index))).min()
        {
            let restart = self.shards.iter().filter_map(|shard| shard.last_restart_before(at)).max();
            self.shards[index].resume(blocks, shared, restart);
        }
    }

    fn follow_other_text(&mut self, scanned: &mut Scanned, start: Position, notes: &[Note]) {
        let Some(state) = self.open.get_mut(&start.input()) else { return };
        let store = self.store.get_mut().unwrap_or_else(PoisonError::into_inner);
        let text = scanned.block.bytes();
        let log = &mut self.input_logs[start.input() as usize];
        log.lines.nccl += scanned.nccl_lines() as u64;
        log.lines.skipped += scanned.block.skipped_lines;
        log.bytes += text.len() as u64;
        state.tail.push(text, state.next.offset().saturating_sub(log.bytes) as usize);
        let mut sink = Sink { store, log, start, text, gaps: &scanned.gaps };
        scanned.unread.iter().for_each(|unread| reject(&mut sink, unread));
        state.foreign.begin_block();

        // All is taken in the order of the text, so where blocks end changes nothing.
        let mut notes = notes.iter().peekable();
        let mut nameless = scanned.nameless.iter().peekable();
        let mut foreign = scanned.foreign.drain(..).peekable();
        loop {
            let note_at = notes.peek().map_or(u32::MAX, |note| (note.at.offset() - start.offset()) as u32);
            let nameless_at = nameless.peek().map_or(u32::MAX, |hit| hit.start);
            if let Some(line) = foreign.next_if(|line| line.text.start < note_at.min(nameless_at)) {
                state.foreign.add(&mut sink, line);
            } else if let Some(hit) = nameless.next_if(|_| nameless_at < note_at) {
                state.foreign.add_nameless(&mut sink, start.after(hit.line, hit.start), hit);
            } else if let Some(note) = notes.next() {
                state.foreign.read_up_to(&mut sink, note_at);
                state.note(sink.log, note);
            } else {
                return state.foreign.read_up_to(&mut sink, u32::MAX);
            }
        }
    }

    pub fn close(&mut self, OpenInput(input): OpenInput) {
        let Some(mut state) = self.open.remove(&input) else { return };
        let log = &mut self.input_logs[input as usize];
        let shared = Shared { grammar: &self.grammar, store: &self.store };
        let close =
            |shard: &mut CachePadded<Shard>| shard.close(input, &state.foreign.aftermath, shared, log);
        log.processes = merged(self.shards.iter_mut().map(close).collect());
        let store = self.store.get_mut().unwrap_or_else(PoisonError::into_inner);
        log.sort_prints(&store.texts);
        let mut sink = Sink { store, log, start: state.next, text: b"", gaps: &[] };
        state.foreign.read_tail(&mut sink, &state.tail);
        state.foreign.note_cut_traceback(&mut sink, &state.tail);
    }

    /// Closes what is still open.
    pub fn finish(mut self) -> Summary {
        let mut open: Vec<_> = self.open.keys().copied().collect();
        open.sort_unstable();
        open.into_iter().for_each(|input| self.close(OpenInput(input)));
        let Store { mut texts, messages, .. } =
            self.store.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.shards.into_iter().for_each(|shard| texts.adopt(shard.into_inner().texts.writer));
        Summary { texts, messages, input_logs: self.input_logs }
    }
}

impl InputState {
    fn note(&mut self, log: &InputLog, note: &Note) {
        if let Some((kept, is_warning)) = note.trouble {
            return self.foreign.aftermath.restart(kept, is_warning);
        }
        // Whether no process had spoken before the latest foreign message, so that it cannot be an earlier
        // attempt's last.
        let latest = log.foreign.last().map(|record| record.occurrence.at);
        let precedes_all = self.first_process.is_none_or(|first| latest.is_some_and(|latest| latest < first));
        self.foreign.note_new_process(precedes_all);
        self.first_process.get_or_insert(note.at);
    }
}

fn reject(sink: &mut Sink<'_>, &Unread { ref hit, damaged }: &Unread) {
    let lines = &mut sink.log.lines;
    let count = if damaged { &mut lines.damaged } else { &mut lines.unrecognised };
    *count += 1;
    if *count <= REJECTS_KEPT {
        let prefix = sink.store.texts.add(hit.prefix().of(sink.text));
        let message = sink.store.texts.add(quotable(hit.message().of(sink.text)));
        let quote = Quote { at: sink.start.after(hit.line, hit.start), prefix, message };
        sink.log.rejects.push(Reject { quote, damaged });
    }
}

/// Each list is in the order of its first lines, and so is the result.
fn merged(mut lists: Vec<Vec<ProcessLog>>) -> Vec<ProcessLog> {
    lists.retain(|list| !list.is_empty());
    if lists.len() <= 1 {
        return lists.pop().unwrap_or_default();
    }
    let mut all = Vec::with_capacity(lists.iter().map(Vec::len).sum());
    let mut rests: Vec<_> = lists.into_iter().map(Vec::into_iter).collect();
    let head = |rest: &IntoIter<ProcessLog>, place| Some(Reverse((rest.as_slice().first()?.first, place)));
    let mut heads: BinaryHeap<_> =
        rests.iter().zip(0..).filter_map(|(rest, place)| head(rest, place)).collect();
    while let Some(Reverse((_, place))) = heads.pop() {
        // A host's processes are in one list, and often start together.
        let rest = &mut rests[place];
        let is_next = |process: &&ProcessLog| heads.peek().is_none_or(|other| process.first <= other.0.0);
        let count = rest.as_slice().iter().take_while(is_next).count();
        all.extend(rest.by_ref().take(count));
        heads.extend(head(rest, place));
    }
    all
}

impl InputLog {
    /// Undoes the order in which the shards added their prints.
    fn sort_prints(&mut self, texts: &Texts) {
        // The lines of one record of an export share a number.
        self.prints
            .sort_by(|a, b| a.lines.cmp(&b.lines).then_with(|| texts.get(a.text).cmp(texts.get(b.text))));
        let mut seen = FxHashSet::default();
        self.prints.retain(|print| seen.insert(print.text));
    }
}
