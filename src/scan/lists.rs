//! Reads the lists inside ring, tree and timing lines.

use super::{Channels, Timings, TreePlace};
use crate::types::Rank;

/// So many fit 32 bits.
const MOST_DIGITS: usize = 9;
const SCALES: [f32; MOST_DIGITS + 1] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

/// What is still unread of a list. Every rank prints these lists for every communicator, which makes them worth
/// reading without a parser library (benchmark: `ranks`).
#[derive(Clone, Copy)]
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    #[inline(always)]
    fn skip<const N: usize>(&mut self, literal: &[u8; N]) -> Option<()> {
        let (_, rest) = self.0.split_first_chunk().filter(|(start, _)| *start == literal)?;
        self.0 = rest;
        Some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u32> {
        let length = self.0.len();
        let mut value = u32::from(self.digit()?);
        while let Some(digit) = self.digit() {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
        }
        (length - self.0.len() <= MOST_DIGITS).then_some(value)
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<u8> {
        let [digit @ b'0'..=b'9', rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(digit - b'0')
    }

    #[inline(always)]
    fn neighbour(&mut self) -> Option<u32> {
        self.skip(b"-1").map(|()| u32::MAX).or_else(|| self.number())
    }

    /// `[CHANNEL] `
    #[inline(always)]
    fn channel(&mut self) -> Option<u32> {
        let channel;
        (channel, self.0) = match *self.0 {
            [b'[', ones @ b'0'..=b'9', b']', b' ', ref rest @ ..] => (ones - b'0', rest),
            [b'[', tens @ b'0'..=b'9', ones @ b'0'..=b'9', b']', b' ', ref rest @ ..] => {
                ((tens - b'0') * 10 + (ones - b'0'), rest)
            }
            _ => {
                self.skip(b"[")?;
                let channel = self.number()?;
                self.skip(b"] ")?;
                return Some(channel);
            }
        };
        Some(channel.into())
    }

    /// The second and the third child.
    #[inline(always)]
    fn further_children(&mut self) -> Option<[u32; 2]> {
        Some([
            self.skip(b"/").and_then(|()| self.neighbour())?,
            self.skip(b"/").and_then(|()| self.neighbour())?,
        ])
    }

    /// `->RANK->NEIGHBOUR`
    #[inline(always)]
    fn rank_and_next(&mut self) -> Option<[u32; 2]> {
        Some([
            self.skip(b"->").and_then(|()| self.number())?,
            self.skip(b"->").and_then(|()| self.neighbour())?,
        ])
    }

    /// The rank, and its parent and children.
    fn tree(&mut self) -> Option<(u32, [u32; 4])> {
        let first = self.neighbour()?;
        // In 2.4 the parent comes first.
        if self.0.starts_with(b"->") {
            let [rank, a] = self.rank_and_next()?;
            let [b, c] = self.further_children()?;
            return Some((rank, [first, a, b, c]));
        }
        let [b, c] = self.further_children()?;
        let [rank, parent] = self.rank_and_next()?;
        // Up to 2.7.8 the same follows in reverse, after a bar.
        if self.0.starts_with(b"|") {
            self.0 = &self.0[memchr::memchr(b' ', self.0).unwrap_or(self.0.len())..];
        }
        Some((rank, [parent, first, b, c]))
    }

    #[inline(always)]
    fn seconds(&mut self) -> Option<f32> {
        let whole = self.number()?;
        self.skip(b".")?;
        let length = self.0.len();
        let fraction = self.number()?;
        Some(whole as f32 + fraction as f32 / SCALES[length - self.0.len()])
    }

    /// What follows a phase's name.
    #[inline(always)]
    fn phase(&mut self) -> Option<f32> {
        self.skip(b" ")?;
        let spent = self.seconds()?;
        self.skip(b", ").or_else(|| self.skip(b")")).map(|()| spent)
    }
}

/// Adds the ranks of a ring listing, without a last number that `...` may have cut. A listing starts at rank 0.
pub fn ring(list: &[u8], ranks: &mut Vec<Rank>) -> Option<()> {
    let start = ranks.len();
    let mut rest = Rest(list);
    loop {
        let mut next = Rest(rest.0.trim_ascii_start());
        let Some(rank) = next.number() else { break };
        ranks.push(Rank(rank));
        rest = next;
    }
    match rest.0 {
        b"" => {}
        b"..." => ranks.truncate(ranks.len().max(start + 1) - 1),
        rest if rest.trim_ascii() == b"..." => {}
        _ => return None,
    }
    (ranks.get(start) == Some(&Rank(0))).then_some(())
}

/// Adds the logging rank's place in each channel's tree, as far as the line is whole, and returns that rank.
pub fn trees(list: &[u8], places: &mut Vec<TreePlace>) -> Option<Rank> {
    let start = places.len();
    let mut own = None;
    // NCCL cuts the line at 1,023 bytes, perhaps inside the last number.
    let whole = list.len() < 900;
    let mut rest = Rest(list);
    let mut next_channel = rest.channel();
    while let Some(channel) = next_channel {
        let body = rest.0;
        let Some((rank, neighbours)) = rest.tree() else { break };
        if *own.get_or_insert(rank) != rank || rest.skip(b" ").is_none() && !(whole && rest.0.is_empty()) {
            break;
        }
        let body = &body[..body.len() - rest.0.len()];
        let mut channels = Channels::one(channel);
        // Most channels repeat the one before, which then needs no parsing.
        loop {
            if !rest.0.starts_with(b"[") {
                rest.0 = rest.0.trim_ascii_start();
            }
            next_channel = rest.channel();
            match next_channel {
                Some(channel) if rest.0.len() >= body.len() && starts_with(rest.0, body) => {
                    channels.insert(channel);
                    rest.0 = &rest.0[body.len()..];
                }
                _ => break,
            }
        }
        match places[start..].iter_mut().find(|place| place.neighbours == neighbours) {
            Some(known) => known.channels.add(channels),
            None => places.push(TreePlace { channels, neighbours }),
        }
    }
    own.filter(|&rank| rank < Rank::LIMIT).map(Rank)
}

/// Spares a call for the usual lengths. `text` is no shorter than `start`.
#[inline(always)]
fn starts_with(text: &[u8], start: &[u8]) -> bool {
    let text = &text[..start.len()];
    match start.len() {
        4..8 => {
            text.first_chunk::<4>() == start.first_chunk() && text.last_chunk::<4>() == start.last_chunk()
        }
        8..16 => {
            text.first_chunk::<8>() == start.first_chunk() && text.last_chunk::<8>() == start.last_chunk()
        }
        16..=32 => {
            text.first_chunk::<16>() == start.first_chunk() && text.last_chunk::<16>() == start.last_chunk()
        }
        _ => text == start,
    }
}

/// `total 2.60 (kernels 0.56, ..., rest 0.01)`.
pub fn timings(list: &[u8]) -> Option<Timings> {
    let mut rest = Rest(list);
    rest.skip(b"total ")?;
    let mut timings = Timings { total: rest.seconds()?, ..Timings::default() };
    rest.skip(b" (")?;
    // First those in the usual order.
    for (spent, name) in timings.phases.iter_mut().zip(Timings::PHASES) {
        if rest.0.get(name.len()) == Some(&b' ') && starts_with(rest.0, name.as_bytes()) {
            rest.0 = &rest.0[name.len()..];
            *spent = rest.phase()?;
        }
    }
    while !rest.0.is_empty() {
        let name;
        (name, rest.0) = rest.0.split_at(rest.0.iter().position(|byte| !byte.is_ascii_alphabetic())?);
        let spent = rest.phase()?;
        if let Some(index) = Timings::PHASES.iter().position(|phase| phase.as_bytes() == name) {
            timings.phases[index] = spent;
        }
    }
    Some(timings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(list: &[u8]) -> Option<Vec<Rank>> {
        let mut ranks = vec![Rank(9)];
        super::ring(list, &mut ranks).map(|()| ranks.split_off(1))
    }

    fn trees(list: &[u8]) -> Option<(Rank, Vec<TreePlace>)> {
        let mut places = Vec::new();
        Some((super::trees(list, &mut places)?, places))
    }

    #[test]
    fn a_number_cut_by_dots_is_dropped() {
        assert_eq!(*ring(b" 0  7 12").unwrap(), [0, 7, 12].map(Rank));
        assert_eq!(*ring(b" 0  7 1...").unwrap(), [0, 7].map(Rank));
        assert_eq!(*ring(b" 0  7 ...").unwrap(), [0, 7].map(Rank));
        assert_eq!(ring(b"0[0] -> 1[1] via"), None);
    }

    #[test]
    fn all_three_tree_layouts_agree() {
        let expected = trees(b"[0] 9/-1/-1->8->0 [1] 9/-1/-1->8->0").unwrap();
        assert_eq!(
            (expected.0, expected.1[0].parent(), expected.1[0].channels.end()),
            (Rank(8), Some(Rank(0)), 2)
        );
        assert_eq!(trees(b"[0] 0->8->9/-1/-1 [1] 0->8->9/-1/-1").unwrap(), expected);
        assert_eq!(
            trees(b"[0] 9/-1/-1->8->0|0->8->9/-1/-1 [1] 9/-1/-1->8->0|0->8->9/-1/-1 [2] 9/").unwrap(),
            expected
        );
    }

    #[test]
    fn timings_are_read_by_name() {
        let read = timings(b"total 1.50 (kernels 0.25, rest 1.25)").unwrap();
        assert_eq!((read.total, read.phases[0], read.phases[7]), (1.5, 0.25, 1.25));
    }
}
