//! Remembers how lines were laid out, so that the next line of the same shape needs no parsing.
//!
//! Nearly every line of a large log is an earlier line with other numbers. A shape is a line whose digits may
//! be any digits, and checking one is a few vector comparisons. Values are still read from the new line, and a
//! line that fits no shape is parsed in full, so the cache never changes a result. The benchmark is `collectives`.

use std::ops::Range;

use super::scanner::Plan;
use crate::grammar::Captures;

const LANES: usize = 32;
pub const LONGEST: usize = 1024;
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

/// One whole, undamaged line. Its samples rule most other lines out without a look at the rest.
#[derive(Debug)]
struct Way {
    /// The start of the message, which stands at `message`, and the end of the line.
    samples: [Sample; 2],
    message: usize,
    shape: Box<Shape>,
}

#[derive(Debug)]
struct Shape {
    /// The last admits anything beyond the line's end.
    chunks: Vec<Chunk>,
    plan: Plan,
}

#[derive(Debug)]
pub struct Shapes {
    by_length: Box<[Vec<Way>; LONGEST]>,
    /// For each length, the other length that last followed it.
    successors: Box<[u16; LONGEST]>,
}

impl Default for Shapes {
    fn default() -> Self {
        Self { by_length: Box::new([const { Vec::new() }; LONGEST]), successors: Box::new([0; LONGEST]) }
    }
}

impl Shapes {
    #[inline(always)]
    pub fn after(&self, length: usize) -> Option<usize> {
        self.successors.get(length).map(|&next| next.into())
    }

    #[inline(always)]
    pub fn note_succession(&mut self, length: usize, next: usize) {
        if length != next {
            self.successors[length % LONGEST] = next as u16;
        }
    }

    /// The line is the first `length` bytes of `padded`, which has at least [`LONGEST`].
    #[inline(always)]
    pub fn find(&mut self, padded: &[u8], length: usize) -> Option<&Plan> {
        let ways = self.by_length.get_mut(length)?;
        let line = padded.first_chunk()?;
        let mut place = 0;
        while !ways.get(place)?.admits(line, length) {
            place += 1;
        }
        // Shapes in use move to the front, and `learn` drops the last.
        if place > 3 {
            ways[..=place].rotate_right(1);
            place = 0;
        }
        Some(&ways[place].shape.plan)
    }

    pub fn learn(&mut self, line: &[u8], plan: Plan, captures: &Captures) {
        if !(LANES..LONGEST).contains(&line.len()) {
            return;
        }
        let mut chunks: Vec<_> = line.chunks(LANES).map(Chunk::like).collect();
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
        let ways = &mut self.by_length[line.len()];
        ways.truncate(WAYS - 1);
        ways.insert(0, Way { samples, message, shape: Box::new(Shape { chunks, plan }) });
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
    fn admits(&self, line: &[u8; LONGEST], length: usize) -> bool {
        let differences = |at: usize, Sample { bits, mask }: Sample| {
            line[at.min(LONGEST - 8)..]
                .first_chunk()
                .map_or(0, |&bytes| u64::from_le_bytes(bytes) & mask ^ bits)
        };
        if differences(self.message, self.samples[0]) | differences(length - 8, self.samples[1]) != 0 {
            return false;
        }
        // Written without branches, so that the compiler vectorizes it on any processor.
        let mut excess = [0; LANES];
        for (chunk, bytes) in self.shape.chunks.iter().zip(line.as_chunks::<LANES>().0) {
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
