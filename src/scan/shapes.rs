//! Remembers how lines were laid out, so that the next line of the same shape needs no parsing.
//!
//! Nearly every line of a large log is an earlier line with other numbers. A shape is a line whose digits may
//! be any digits, and checking one is a few vector comparisons. Values are still read from the new line, and a
//! line that fits no shape is parsed in full, so the cache never changes a result. The benchmark is `collectives`.

use std::ops::Range;

use super::scanner::Plan;
use crate::grammar::Captures;
use crate::types::digits::WINDOW;

const LANES: usize = 32;
pub const LONGEST: usize = 1024;
/// The text from a line's start on, with room for a window at any place in the line.
pub type Line = [u8; LONGEST + WINDOW];
/// Shapes kept for each length.
const WAYS: usize = 24;

/// What `LANES` bytes may be: each within one of two ranges, given by their first byte and their reach.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
struct Chunk {
    first: [[u8; LANES]; 2],
    reach: [[u8; LANES]; 2],
}

/// Eight bytes of a line, and the bits in them that all lines of its shape have.
#[derive(Debug, Clone, Copy)]
struct Sample {
    bits: u64,
    mask: u64,
}

/// A shape among those of its length. Its samples rule most other lines out without a look at the rest.
#[derive(Debug)]
struct Way {
    /// The start of the message, which stands at `message`, and the end of the line.
    samples: [Sample; 2],
    message: u32,
    shape: ShapeId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ShapeId(u32);

/// One whole, undamaged line.
#[derive(Debug)]
pub struct Shape {
    pub length: usize,
    /// The last admits anything beyond the line's end.
    chunks: Vec<Chunk>,
    /// The other shape that last followed it.
    pub successor: ShapeId,
    pub plan: Plan,
}

#[derive(Debug)]
pub struct Shapes {
    all: Vec<Shape>,
    by_length: Box<[Vec<Way>; LONGEST]>,
}

impl Default for Shapes {
    fn default() -> Self {
        Self { all: Vec::new(), by_length: Box::new([const { Vec::new() }; LONGEST]) }
    }
}

impl Shapes {
    #[inline(always)]
    pub fn get(&self, ShapeId(index): ShapeId) -> &Shape {
        &self.all[index as usize]
    }

    #[inline(always)]
    pub fn note_succession(&mut self, ShapeId(index): ShapeId, next: ShapeId) {
        self.all[index as usize].successor = next;
    }

    /// The line is the first `length` bytes.
    #[inline(always)]
    pub fn find(&mut self, line: &Line, length: usize) -> Option<ShapeId> {
        let ways = self.by_length.get_mut(length)?;
        let mut place = 0;
        while !(ways.get(place)?.may_admit(line, length)
            && self.all[ways[place].shape.0 as usize].admits(line))
        {
            place += 1;
        }
        let found = ways[place].shape;
        // Shapes in use move to the front, and `learn` drops the last.
        if place > 3 {
            ways[..=place].rotate_right(1);
        }
        Some(found)
    }

    pub fn learn(&mut self, line: &[u8], plan: Plan, captures: &Captures) {
        if !(LANES..LONGEST).contains(&line.len()) {
            return;
        }
        let ways = &mut self.by_length[line.len()];
        let dropped = ways.drain(ways.len().min(WAYS - 1)..).next().map(|way| way.shape);
        let mut chunks =
            dropped.map_or_else(Vec::new, |id| std::mem::take(&mut self.all[id.0 as usize].chunks));
        chunks.clear();
        chunks.reserve_exact(line.len().div_ceil(LANES));
        chunks.extend(line.chunks(LANES).map(Chunk::like));
        let mut widen = |range: Range<usize>, letters: u8| {
            for at in range.filter(|&at| line[at].is_ascii_digit() || line[at].wrapping_sub(b'a') < letters) {
                let (Chunk { first, reach }, lane) = (&mut chunks[at / LANES], at % LANES);
                (first[0][lane], reach[0][lane]) = (b'0', 9);
                (first[1][lane], reach[1][lane]) = (b'a', letters - 1);
            }
        };
        // A host's leading digits may be a clock's, so the shape is free only after its first other character.
        let Plan { host, message, .. } = &plan;
        widen(
            host.clone().find(|&at| !line[at].is_ascii_digit()).map_or(host.end, |at| at + 1)..host.end,
            26,
        );
        if plan.is_trace() {
            widen(message.clone(), 26);
        }
        // A line that says nothing may have any address in it, also where its template has only skipped text.
        let routine_text = if plan.is_routine() { &line[..message.end] } else { &[] };
        for at in
            memchr::memchr_iter(b'x', routine_text).filter(|&at| at > message.start && line[at - 1] == b'0')
        {
            widen(
                at + 1..at + 1 + line[at + 1..].iter().take_while(|byte| byte.is_ascii_hexdigit()).count(),
                6,
            );
        }
        for span in captures.hexadecimal_spans() {
            let span = message.start + span.start..message.start + span.end;
            match &line[span.clone()] {
                [b'0', b'x', ..] => widen(span.start + 2..span.end, 6),
                _ => widen(span, 6),
            }
        }
        // The zero of `0x` is not a digit of the number.
        for at in captures.hexadecimal_spans().map(|span| message.start + span.start) {
            if line[at..].starts_with(b"0x") {
                chunks[at / LANES].reach[0][at % LANES] = 0;
            }
        }
        let fixed_bits = |at: usize| match chunks[at / LANES].reach.map(|reach| reach[at % LANES]) {
            [0, 0] => 0xff,
            [_, 0] => 0xf0,
            _ => 0xa0,
        };
        let sample = |at: usize| {
            let mask = u64::from_le_bytes(std::array::from_fn(|place| fixed_bits(at + place)));
            Sample { bits: u64::from_le_bytes(std::array::from_fn(|place| line[at + place])) & mask, mask }
        };
        let message = message.start.min(line.len() - 8);
        let samples = [message, line.len() - 8].map(sample);
        let id = dropped.unwrap_or(ShapeId(self.all.len() as u32));
        ways.insert(0, Way { samples, message: message as u32, shape: id });
        let shape = Shape { length: line.len(), chunks, successor: id, plan };
        match self.all.get_mut(id.0 as usize) {
            Some(place) => *place = shape,
            None => self.all.push(shape),
        }
    }
}

impl Chunk {
    /// Admits these bytes with any digits in place of theirs, and anything after them.
    fn like(bytes: &[u8]) -> Self {
        let mut chunk = Self { first: [[0; LANES]; 2], reach: [[0; LANES]; 2] };
        let (Self { first: [first, own], reach: [reach, _] }, length) = (&mut chunk, bytes.len());
        own[..length].copy_from_slice(bytes);
        for lane in 0..LANES {
            (first[lane], reach[lane]) = if own[lane].is_ascii_digit() { (b'0', 9) } else { (own[lane], 0) };
        }
        reach[length..].fill(u8::MAX);
        chunk
    }
}

impl Way {
    #[inline(always)]
    fn may_admit(&self, line: &Line, length: usize) -> bool {
        let differences = |at: usize, Sample { bits, mask }: Sample| {
            line[at % LONGEST..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes) & mask ^ bits)
        };
        differences(self.message as usize, self.samples[0]) | differences(length - 8, self.samples[1]) == 0
    }
}

impl Shape {
    /// Whether `line` has this shape, and a line feed after it. No shape admits a line ending.
    #[inline(always)]
    pub fn is_line(&self, line: &Line) -> bool {
        line[self.length % LONGEST] == b'\n' && self.admits(line)
    }

    #[inline(always)]
    fn admits(&self, line: &Line) -> bool {
        // Written without branches, so that the compiler vectorizes it on any processor.
        let mut excess = [0; LANES];
        for (chunk, bytes) in self.chunks.iter().zip(line.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                let first =
                    bytes[lane].wrapping_sub(chunk.first[0][lane]).saturating_sub(chunk.reach[0][lane]);
                let second =
                    bytes[lane].wrapping_sub(chunk.first[1][lane]).saturating_sub(chunk.reach[1][lane]);
                excess[lane] |= first.min(second);
            }
        }
        excess.iter().fold(0, |any, lane| any | lane) == 0
    }
}
