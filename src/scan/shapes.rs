//! Remembers how lines were laid out, so that the next line of the same shape needs no parsing.
//!
//! Nearly every line of a large log is an earlier line with other numbers. A shape is a line whose digits may
//! be any digits, and checking one is a few vector comparisons. Values are still read from the new line, and a
//! line that fits no shape is parsed in full, so the cache never changes a result. It makes the benchmark's
//! `collectives` about twice as fast.

use std::ops::Range;

use super::prefix::{Mark, Prefix};
use crate::grammar::Captures;

const LANES: usize = 32;
const LONGEST: usize = 640;
/// Shapes kept for each length.
const WAYS: usize = 8;

/// What `LANES` bytes may be: each within one of two ranges, given by their first byte and their reach.
#[derive(Debug, Clone, Copy)]
#[repr(align(16))]
struct Chunk {
    first: [[u8; LANES]; 2],
    reach: [[u8; LANES]; 2],
}

impl Chunk {
    /// Written without branches, so that the compiler vectorizes it on any processor.
    #[inline(always)]
    fn admits(&self, bytes: &[u8; LANES]) -> bool {
        let mut excess = [0; LANES];
        for (lane, excess) in excess.iter_mut().enumerate() {
            let beyond = |range: usize| {
                bytes[lane].wrapping_sub(self.first[range][lane]).saturating_sub(self.reach[range][lane])
            };
            *excess = beyond(0).min(beyond(1));
        }
        excess == [0; LANES]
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
    /// The line says nothing, whatever its numbers.
    pub is_routine: bool,
    pub captures: Captures,
}

#[derive(Debug, Default)]
pub struct Shapes {
    #[expect(clippy::vec_box, reason = "shapes are large, and are swapped on the hot path")]
    by_length: Vec<Vec<Box<Shape>>>,
}

impl Shapes {
    #[inline(never)]
    pub fn find(&mut self, line: &[u8]) -> Option<&Shape> {
        let ways = self.by_length.get_mut(line.len())?;
        let way = ways.iter().position(|shape| shape.admits(line))?;
        // Shapes in use drift to the front, and `learn` replaces the last.
        if way > 0 {
            ways.swap(way, way - 1);
        }
        Some(&ways[way.saturating_sub(1)])
    }

    pub fn learn(&mut self, line: &[u8], mut shape: Shape) {
        let Shape { prefix, message, captures, .. } = &shape;
        if !(LANES..LONGEST).contains(&line.len()) {
            return;
        }
        let (mut first, mut reach) = ([[0; LONGEST]; 2], [[0; LONGEST]; 2]);
        for (at, &byte) in line.iter().enumerate() {
            (first[0][at], reach[0][at]) = if byte.is_ascii_digit() { (b'0', 9) } else { (byte, 0) };
            first[1][at] = byte;
        }
        let mut widen = |range: Range<usize>, letters: u8| {
            for at in range.filter(|&at| line[at].is_ascii_digit() || line[at].wrapping_sub(b'a') < letters) {
                (first[0][at], reach[0][at], first[1][at], reach[1][at]) = (b'0', 9, b'a', letters - 1);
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
        ways.truncate(WAYS - 1);
        let lanes = |ranges: &[[u8; LONGEST]; 2], start: usize| {
            ranges.each_ref().map(|bytes| std::array::from_fn(|lane| bytes[start + lane]))
        };
        shape.chunks.extend(
            starts(line.len())
                .map(|start| Chunk { first: lanes(&first, start), reach: lanes(&reach, start) }),
        );
        ways.push(Box::new(shape));
    }
}

impl Shape {
    /// [`Shapes::learn`] completes it with its line.
    pub fn new(
        prefix: Prefix,
        mark: Mark,
        message: Range<usize>,
        form: usize,
        is_routine: bool,
        captures: &Captures,
    ) -> Self {
        Self { chunks: Vec::new(), prefix, mark, message, form, is_routine, captures: captures.clone() }
    }

    #[inline(always)]
    fn admits(&self, line: &[u8]) -> bool {
        let mut rest = line;
        for chunk in &self.chunks {
            let Some((before, bytes)) = rest.split_last_chunk().or_else(|| Some((rest, line.first_chunk()?)))
            else {
                return false;
            };
            if !chunk.admits(bytes) {
                return false;
            }
            rest = before;
        }
        true
    }
}

fn starts(length: usize) -> impl Iterator<Item = usize> {
    (1..=length.div_ceil(LANES)).map(move |count| length.saturating_sub(count * LANES))
}
