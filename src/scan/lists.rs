//! Reads the lists inside ring, tree and timing lines.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till};
use nom::character::complete::{alpha1, char, digit1, space0, u32};
use nom::combinator::{iterator, opt, value};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};
use smallvec::SmallVec;

use super::{Channels, Timings, TreePlace};
use crate::types::Rank;

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

/// The ranks of a ring listing, without a last number that `...` may have cut. A listing starts at rank 0.
pub fn ring(list: &[u8]) -> Option<Box<[Rank]>> {
    let mut numbers = iterator(list, preceded(space0::<_, ()>, u32));
    let mut ranks: Vec<_> = numbers.by_ref().map(Rank).collect();
    match numbers.finish().ok()?.0 {
        b"" => {}
        b"..." => drop(ranks.pop()),
        rest if rest.trim_ascii() == b"..." => {}
        _ => return None,
    }
    (ranks.first() == Some(&Rank(0))).then(|| ranks.into())
}

/// The logging rank and its place in each channel's tree, as far as the line is whole.
pub fn trees(mut list: &[u8]) -> Option<(Rank, Box<[TreePlace]>)> {
    let (mut own, mut places) = (None, SmallVec::<[TreePlace; 16]>::new());
    // NCCL cuts the line at 1,023 bytes, perhaps inside the last number.
    let whole = list.len() < 900;
    // Most channels repeat the one before, which then needs no parsing.
    let mut previous: Option<(&[u8], usize)> = None;
    while let Ok((body, channel)) = delimited(char::<_, ()>('['), u32, tag("] ")).parse(list) {
        let repeated = previous
            .and_then(|(text, index)| Some((body.strip_prefix(text)?, index)))
            .filter(|(rest, _)| rest.first() == Some(&b' '));
        let (rest, index) = match repeated {
            Some(known) => known,
            None => {
                let Ok((rest, (rank, neighbours))) = alt((children_first, parent_first)).parse(body) else {
                    break;
                };
                if *own.get_or_insert(rank) != rank || rest.first().map_or(!whole, |&next| next != b' ') {
                    break;
                }
                let index =
                    places.iter().position(|place| place.neighbours == neighbours).unwrap_or(places.len());
                places.extend(
                    (index == places.len())
                        .then_some(TreePlace { channels: Channels::default(), neighbours }),
                );
                previous = Some((&body[..body.len() - rest.len()], index));
                (rest, index)
            }
        };
        places[index].channels.add(Channels::one(channel));
        list = rest.trim_ascii_start();
    }
    Some((Rank(own.filter(|&rank| rank < Rank::LIMIT)?), places.as_slice().into()))
}

/// From 2.5.6. Up to 2.7.8 the same follows in reverse, after a bar.
fn children_first(input: &[u8]) -> Parsed<'_, (u32, [u32; 4])> {
    let (input, ([a, b, c], _, rank, _, parent)) =
        (children, tag("->"), u32, tag("->"), neighbour).parse(input)?;
    let (input, _) = opt((char('|'), take_till(|byte| byte == b' '))).parse(input)?;
    Ok((input, (rank, [parent, a, b, c])))
}

/// In 2.4.
fn parent_first(input: &[u8]) -> Parsed<'_, (u32, [u32; 4])> {
    let (input, (parent, _, rank, _, [a, b, c])) =
        (neighbour, tag("->"), u32, tag("->"), children).parse(input)?;
    Ok((input, (rank, [parent, a, b, c])))
}

fn children(input: &[u8]) -> Parsed<'_, [u32; 3]> {
    (neighbour, char('/'), neighbour, char('/'), neighbour).map(|(a, _, b, _, c)| [a, b, c]).parse(input)
}

fn neighbour(input: &[u8]) -> Parsed<'_, u32> {
    alt((value(u32::MAX, tag("-1")), u32)).parse(input)
}

/// `total 2.60 (kernels 0.56, ..., rest 0.01)`.
pub fn timings(list: &[u8]) -> Option<Timings> {
    let (list, total) = delimited(tag("total "), seconds, tag(" (")).parse(list).ok()?;
    let mut timings = Timings { total, ..Timings::default() };
    let mut phases = iterator(list, terminated((alpha1, char(' '), seconds), alt((tag(", "), tag(")")))));
    for (name, _, spent) in phases.by_ref() {
        if let Some(index) = Timings::PHASES.iter().position(|phase| phase.as_bytes() == name) {
            timings.phases[index] = spent;
        }
    }
    phases.finish().ok()?.0.is_empty().then_some(timings)
}

fn seconds(input: &[u8]) -> Parsed<'_, f32> {
    let (input, (whole, _, fraction)) = (u32, char('.'), digit1).parse(input)?;
    let fraction = fraction.iter().rev().fold(0.0, |sum, digit| (sum + f32::from(digit - b'0')) / 10.0);
    Ok((input, whole as f32 + fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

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
