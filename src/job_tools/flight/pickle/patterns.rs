//! Reads an entry that is an earlier entry with other numbers, without interpreting it.
//!
//! A training step makes the same few calls again and again. Such an entry shares the earlier one's dict, and keeps
//! only its own numbers, which makes reading full buffers twice as fast.

use std::ops::Range;

use super::number;
use crate::job_tools::flight::tree::{Tree, Value};

/// An entry stands inside the `MARK`s of the dump's dict and of its list.
pub const MARKS_AROUND_AN_ENTRY: usize = 2;
const MOST_PATTERNS: usize = 128;
const LANES: usize = 16;
const LONGEST_ENTRY: usize = 4096;
/// A dump whose entries hardly repeat is not worth the comparing.
const MOST_MISSES_AHEAD: usize = 256;

/// An opcode with an argument that differs from entry to entry. Offsets count from the entry's start.
#[derive(Debug)]
struct Slot<T> {
    opcode: usize,
    end: usize,
    meaning: T,
}

/// What the interpreter notes while it reads an entry.
#[derive(Debug)]
pub struct Trace {
    /// Of the entry in the pickle.
    pub start: usize,
    pub dict: u32,
    /// Of the stack with the dict on it.
    height: usize,
    /// The first free place of the memo.
    first_place: usize,
    /// Each with its height on the stack.
    numbers: Vec<Slot<usize>>,
    remembered: Vec<Slot<Value>>,
}

impl Trace {
    pub fn new(start: usize, dict: u32, height: usize, first_place: usize) -> Self {
        Self { start, dict, height, first_place, numbers: Vec::new(), remembered: Vec::new() }
    }

    /// Whether giving `container` the stack from `height` up completes the entry.
    pub fn ends_here(&self, container: u32, height: usize, marks: usize) -> bool {
        (container, height, marks) == (self.dict, self.height, MARKS_AROUND_AN_ENTRY)
    }

    /// The numbers from `height` up have gone into a list, where they are part of the pattern. Says whether that
    /// happened inside the entry.
    pub fn truncate(&mut self, height: usize, marks: usize) -> bool {
        self.numbers.truncate(self.numbers.partition_point(|slot| slot.meaning < height));
        height >= self.height && marks > MARKS_AROUND_AN_ENTRY
    }

    pub fn note_number(&mut self, bytes: Range<usize>, height: usize) {
        self.numbers.push(Slot {
            opcode: bytes.start - self.start,
            end: bytes.end - self.start,
            meaning: height,
        });
    }

    /// Says whether the entry can still be a pattern.
    pub fn note_remembered(&mut self, bytes: Range<usize>, place: usize, value: Value) -> bool {
        self.remembered.push(Slot {
            opcode: bytes.start - self.start,
            end: bytes.end - self.start,
            meaning: value,
        });
        place + 1 == self.first_place + self.remembered.len()
            && matches!(value, Value::Text(_) | Value::List(_) | Value::Dict(_))
    }
}

#[derive(Debug)]
struct Pattern {
    bytes: Vec<u8>,
    /// The bits of those that must agree.
    mask: Vec<u8>,
    /// Its dict, and the containers inside that.
    containers: Range<u32>,
    /// Its number among the tree's originals.
    original: u32,
    numbers: Vec<Slot<usize>>,
    remembered: Vec<Slot<Value>>,
    /// The pattern that followed it last.
    next: usize,
}

impl Pattern {
    fn admits(&self, rest: &[u8], first_place: usize) -> bool {
        let Some(entry) = rest.get(..self.bytes.len()) else { return false };
        // Written without branches, so that the compiler vectorizes it.
        let differs = |((new, old), mask): ((&[u8; LANES], &[u8; LANES]), &[u8; LANES])| {
            (0..LANES).fold(0, |bits, lane| bits | (new[lane] ^ old[lane]) & mask[lane]) != 0
        };
        let mut chunks =
            entry.as_chunks().0.iter().zip(self.bytes.as_chunks().0).zip(self.mask.as_chunks().0);
        let last = entry.last_chunk().zip(self.bytes.last_chunk()).zip(self.mask.last_chunk());
        let is_next = |(slot, place): (&Slot<Value>, usize)| match entry[slot.opcode + 1..slot.end] {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]) as usize == place,
            [only] => usize::from(only) == place,
            _ => true,
        };
        !chunks.any(differs)
            && !last.is_some_and(differs)
            && self.remembered.iter().zip(first_place..).all(is_next)
    }
}

#[derive(Debug, Default)]
pub struct Patterns {
    /// In the order of their containers.
    all: Vec<Pattern>,
    last: usize,
    hits: usize,
    misses: usize,
}

impl Patterns {
    pub fn are_worthwhile(&self) -> bool {
        self.misses < self.hits + MOST_MISSES_AHEAD
    }

    /// For when a place of the memo gets another value, which changes what the same bytes mean.
    pub fn give_up(&mut self) {
        self.misses = usize::MAX;
    }

    /// Whether entries may share this container, so that a change to it would change them all.
    pub fn is_shared(&self, container: u32) -> bool {
        let place = self.all.partition_point(|pattern| pattern.containers.end <= container);
        self.all.get(place).is_some_and(|pattern| pattern.containers.contains(&container))
    }

    /// The dict with which `rest` starts and its length in bytes, if a pattern fits it.
    pub fn read(&mut self, rest: &[u8], tree: &mut Tree, memo: &mut Vec<Value>) -> Option<(Value, usize)> {
        let expected = self.all.get(self.last).map(|last| last.next);
        let mut candidates = expected.into_iter().chain((0..self.all.len()).rev());
        let Some(index) = candidates.find(|&index| self.all[index].admits(rest, memo.len())) else {
            self.misses += 1;
            return None;
        };
        self.all[self.last].next = index;
        self.last = index;
        self.hits += 1;

        let pattern = &self.all[index];
        let numbers = pattern.numbers.iter().map(|slot| number(&rest[slot.opcode..slot.end]));
        let dict = tree.add_copy(pattern.original, numbers);
        let earlier = Value::Dict(pattern.containers.start);
        let own = |slot: &Slot<Value>| if slot.meaning == earlier { Value::Dict(dict) } else { slot.meaning };
        memo.extend(pattern.remembered.iter().map(own));
        Some((Value::Dict(dict), pattern.bytes.len()))
    }

    pub fn learn(&mut self, entry: &[u8], trace: Trace, tree: &mut Tree) {
        if self.all.len() == MOST_PATTERNS || !(LANES..LONGEST_ENTRY).contains(&entry.len()) {
            return;
        }
        let Trace { dict, height, numbers, remembered, .. } = trace;
        let mut mask = vec![0xff; entry.len()];
        for slot in &numbers {
            // A long integer's first argument is its length.
            let argument = slot.opcode + if entry[slot.opcode] == super::LONG1 { 2 } else { 1 };
            mask[argument..slot.end].fill(0);
        }
        remembered.iter().for_each(|slot| mask[slot.opcode + 1..slot.end].fill(0));
        let index = self.all.len();
        self.all.push(Pattern {
            bytes: entry.to_vec(),
            mask,
            containers: dict..tree.containers(),
            original: tree.add_original(dict, numbers.iter().map(|slot| slot.meaning - height)),
            numbers,
            remembered,
            next: index,
        });
        self.all[self.last].next = index;
        self.last = index;
    }
}
