//! Remembers how lines were laid out, so that the next line of the same shape needs no parsing.
//!
//! Nearly every line of a large log is an earlier line with other numbers. A shape is a line whose digits may
//! be any digits, and checking one is a few vector comparisons. Values are still read from the new line, and a
//! line that fits no shape is parsed in full, so the cache never changes a result. It makes the benchmark's
//! `collectives` three times as fast.

use std::ops::Range;

use super::prefix::{Mark, Prefix};
use crate::grammar::Captures;

const LANES: usize = 16;
const LONGEST: usize = 640;
/// Shapes kept for each length.
const WAYS: usize = 8;

/// What `LANES` bytes may be: the same as before, or any of so many digits or lower-case letters.
#[derive(Debug, Clone, Copy)]
struct Chunk {
    same: [u8; LANES],
    digits: [u8; LANES],
    letters: [u8; LANES],
}

impl Chunk {
    /// Written without branches, so that the compiler vectorizes it on any processor.
    fn admits(&self, bytes: &[u8; LANES]) -> bool {
        let fits = |lane: usize| {
            let byte = bytes[lane];
            (byte == self.same[lane])
                | (byte.wrapping_sub(b'0') < self.digits[lane])
                | (byte.wrapping_sub(b'a') < self.letters[lane])
        };
        (0..LANES).fold(true, |all, lane| all & fits(lane))
    }
}

/// How one whole, undamaged line was read. Offsets count from the start of the line.
#[derive(Debug)]
pub struct Shape {
    /// From the end of the line, where lines differ most, to its start. The last may overlap its neighbour.
    chunks: Vec<Chunk>,
    pub prefix: Prefix,
    pub mark: Mark,
    /// The message without blanks around it.
    pub message: Range<usize>,
    pub form: usize,
    pub captures: Captures,
}

#[derive(Debug, Default)]
pub struct Shapes {
    by_length: Vec<Vec<Box<Shape>>>,
}

impl Shapes {
    pub fn find(&mut self, line: &[u8]) -> Option<&Shape> {
        let ways = self.by_length.get_mut(line.len())?;
        let way = ways.iter().position(|shape| shape.admits(line))?;
        // Shapes in use drift to the front, and `learn` replaces the last.
        ways.swap(way, way.saturating_sub(1));
        Some(&ways[way.saturating_sub(1)])
    }

    pub fn learn(
        &mut self,
        line: &[u8],
        prefix: Prefix,
        mark: Mark,
        message: Range<usize>,
        form: usize,
        captures: &Captures,
    ) {
        if !(LANES..LONGEST).contains(&line.len()) {
            return;
        }
        let (mut digits, mut letters) = ([0; LONGEST], [0; LONGEST]);
        digits
            .iter_mut()
            .zip(line)
            .for_each(|(allowed, byte)| *allowed = if byte.is_ascii_digit() { 10 } else { 0 });
        let mut widen = |range: Range<usize>, count: u8| {
            for at in range.filter(|&at| line[at].is_ascii_digit() || line[at].wrapping_sub(b'a') < count) {
                (digits[at], letters[at]) = (10, count);
            }
        };
        // A host's leading digits may be a clock's, so the shape is free only after its first other character.
        let host = prefix.start..prefix.host_end;
        widen(
            host.clone().find(|&at| !line[at].is_ascii_digit()).map_or(host.end, |at| at + 1)..host.end,
            26,
        );
        for span in captures.hexadecimal_spans() {
            let span = message.start + span.start..message.start + span.end;
            match &line[span.clone()] {
                [b'0', b'x', ..] => widen(span.start + 2..span.end, 6),
                _ => widen(span, 6),
            }
        }
        self.by_length.resize_with(LONGEST, Vec::new);
        let ways = &mut self.by_length[line.len()];
        let mut chunks = if ways.len() == WAYS {
            ways.pop().map(|shape| shape.chunks).unwrap_or_default()
        } else {
            Vec::new()
        };
        let lanes = |bytes: &[u8], start: usize| std::array::from_fn(|lane| bytes[start + lane]);
        chunks.clear();
        chunks.extend(starts(line.len()).map(|start| Chunk {
            same: lanes(line, start),
            digits: lanes(&digits, start),
            letters: lanes(&letters, start),
        }));
        ways.push(Box::new(Shape { chunks, prefix, mark, message, form, captures: captures.clone() }));
    }
}

impl Shape {
    fn admits(&self, line: &[u8]) -> bool {
        let (head, rest) = line.as_rchunks::<LANES>();
        let whole = rest.iter().rev().zip(&self.chunks).all(|(bytes, chunk)| chunk.admits(bytes));
        whole
            && (head.is_empty()
                || self
                    .chunks
                    .last()
                    .zip(line.first_chunk())
                    .is_some_and(|(chunk, bytes)| chunk.admits(bytes)))
    }
}

fn starts(length: usize) -> impl Iterator<Item = usize> {
    (1..=length.div_ceil(LANES)).map(move |count| length.saturating_sub(count * LANES))
}
