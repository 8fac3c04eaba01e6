//! Lays blocks along a winding track: the shape of a ring of hosts, or of a long chain.

use super::blocks::{Entry, Placed, link};
use super::diagram::{Diagram, Hop};
use super::figure::{Anchor, Figure, Point};
use super::font::Font;

const WIDEST_ROW: i32 = 1120;
const ROW_GAP: i32 = 30;
const LONG_TRACK: usize = 20;
/// Between a turn of the track and the link that closes the ring.
const LANE: i32 = 18;

/// Every hop joins two neighbouring blocks, but for the one that closes a ring.
pub fn draw(diagram: &Diagram) -> Figure {
    let common = common_nics(diagram);
    let labelled = if common.is_none() { &diagram.hops[..] } else { &[] };
    let labels = labelled.iter().flat_map(|hop| hop.wire.route.nic_labels());
    let gap = labels.map(|label| Font::SMALL.width(&label) + 22).fold(44, i32::max);
    let widths: Vec<_> =
        diagram.blocks.iter().map(|block| Placed::new(block, Entry::Left).area.width).collect();
    let rows = rows(&widths, gap);
    let span = rows.iter().map(|row| row_width(&widths[row.clone()], gap)).max().unwrap_or(0);
    let left = gap + if rows.len() > 2 { LANE } else { 0 };
    let mut stops = Vec::new();
    let mut top = 6;
    for (number, row) in rows.into_iter().enumerate() {
        let entry = if number % 2 == 0 { Entry::Left } else { Entry::Right };
        let placed: Vec<_> = diagram.blocks[row].iter().map(|block| Placed::new(block, entry)).collect();
        let placed = spread(placed, entry, (left, top), span);
        top = placed.iter().map(|one| one.area.bottom()).fold(top, i32::max) + ROW_GAP;
        stops.extend(placed.into_iter().map(|placed| Stop { placed, row: number }));
    }
    let track = Track {
        stops,
        names_nics: common.is_none(),
        turns: (left - gap + 2, left + span + gap - 2),
        bottom: top - ROW_GAP / 2,
    };
    let mut figure = Figure::new(left + span + gap, track.bottom - 8);
    track.stops.iter().for_each(|stop| stop.placed.draw(&mut figure));
    diagram.hops.iter().for_each(|hop| track.draw_hop(&mut figure, diagram, hop));
    if let Some(nics) = common {
        figure.put_below(12, Figure::label(Font::BODY, &format!("Every link between hosts uses {nics}.")));
    }
    figure
}

/// On a long track, NICs that all links share are named once.
fn common_nics(diagram: &Diagram) -> Option<String> {
    let mut labels = diagram.hops.iter().flat_map(|hop| hop.wire.route.nic_labels());
    let first = labels.next().filter(|first| !first.is_empty() && diagram.hops.len() > LONG_TRACK)?;
    labels.all(|label| label == first).then_some(first)
}

fn row_width(widths: &[i32], gap: i32) -> i32 {
    widths.iter().map(|width| width + gap).sum::<i32>() - gap
}

/// Rows of about equal width. An even number of them brings the track back to its start.
fn rows(widths: &[i32], gap: i32) -> Vec<std::ops::Range<usize>> {
    let fill = |limit: i32| {
        let mut rows = Vec::<std::ops::Range<usize>>::new();
        for index in 0..widths.len() {
            match rows.last_mut() {
                Some(row) if row_width(&widths[row.start..=index], gap) <= limit => row.end += 1,
                _ => rows.push(index..index + 1),
            }
        }
        rows
    };
    let count = fill(WIDEST_ROW).len().next_multiple_of(2);
    let mut rows =
        (0..=WIDEST_ROW).step_by(10).map(fill).find(|rows| rows.len() <= count).unwrap_or_default();
    // Filling leaves the last rows short, or even unused; each takes blocks from the one before it.
    rows.resize(count.min(widths.len()), widths.len()..widths.len());
    for _ in 0..widths.len() {
        for next in (1..rows.len()).rev() {
            let before = rows[next - 1].clone();
            let after = rows[next].clone();
            let grown = || row_width(&widths[after.start - 1..after.end], gap);
            if before.len() > 1 && (after.is_empty() || grown() < row_width(&widths[before], gap)) {
                rows[next - 1].end -= 1;
                rows[next].start -= 1;
            }
        }
    }
    rows.retain(|row| !row.is_empty());
    rows
}

/// Spreads a row over `span`, with its links on one level.
fn spread(row: Vec<Placed<'_>>, entry: Entry, (left, top): Point, span: i32) -> Vec<Placed<'_>> {
    let spare = span - row.iter().map(|placed| placed.area.width).sum::<i32>();
    let level = top + row.iter().map(Placed::link_level).max().unwrap_or(0);
    let (mut offset, step) =
        if row.len() == 1 { (spare / 2, 0) } else { (0, spare / (row.len() as i32 - 1)) };
    let place = |placed: Placed<'_>, offset: i32| match entry {
        Entry::Right => (left + span - offset - placed.area.width, level - placed.link_level()),
        _ => (left + offset, level - placed.link_level()),
    };
    let mut spread = Vec::new();
    for placed in row {
        spread.push(placed.at(place(placed, offset)));
        offset += placed.area.width + step;
    }
    spread
}

struct Stop<'a> {
    placed: Placed<'a>,
    row: usize,
}

impl Stop<'_> {
    fn level(&self) -> i32 {
        self.placed.area.y + self.placed.link_level()
    }

    /// Whether the side by which the track leaves it, or else the other, is its right.
    fn is_right(&self, leaving: bool) -> bool {
        self.row.is_multiple_of(2) == leaving
    }

    fn port(&self, slot: usize, on_right: bool) -> Point {
        let port = self.placed.port(slot);
        (if on_right { port.right() } else { port.x }, self.level())
    }

    fn label(&self, figure: &mut Figure, on_right: bool, rise: i32, text: &str) {
        let area = self.placed.area;
        let (anchor, x) =
            if on_right { (Anchor::Start, area.right() + 9) } else { (Anchor::End, area.x - 6) };
        figure.text(Font::SMALL, anchor, (x, self.level() - rise), text);
    }
}

struct Track<'a> {
    stops: Vec<Stop<'a>>,
    names_nics: bool,
    /// Where it turns on the left and on the right.
    turns: (i32, i32),
    bottom: i32,
}

impl Track<'_> {
    fn draw_hop(&self, figure: &mut Figure, diagram: &Diagram, hop: &Hop) {
        let from = &self.stops[hop.wire.from];
        let to = &self.stops[hop.wire.to];
        let closes = hop.wire.to == 0
            && hop.wire.from + 1 == self.stops.len()
            && diagram.hops.len() == self.stops.len();
        let forwards = closes || hop.wire.from < hop.wire.to;
        let out_right = from.is_right(forwards);
        let in_right = to.is_right(!forwards);
        let start = from.port(hop.from_slot, out_right);
        let end = to.port(hop.to_slot, in_right);
        let turn = |x: i32| vec![start, (x, start.1), (x, end.1), end];
        let points = match (closes, out_right) {
            (true, false) => turn(2),
            (true, true) => {
                let right = self.turns.1;
                let bottom = self.bottom;
                vec![start, (right, start.1), (right, bottom), (2, bottom), (2, end.1), end]
            }
            _ if from.row == to.row => vec![start, end],
            (false, true) => turn(self.turns.1),
            (false, false) => turn(self.turns.0),
        };
        link(figure, &diagram.hop_tooltip(hop), hop.wire.route.stroke, &points);
        let [sender, receiver] =
            if self.names_nics { hop.wire.route.nic_labels() } else { Default::default() };
        if sender == receiver && from.row == to.row && !closes {
            let (left, right) = if out_right { (from, to) } else { (to, from) };
            let x = (left.placed.area.right() + right.placed.area.x) / 2;
            figure.text(Font::SMALL, Anchor::Middle, (x, start.1 - 8), &sender);
        } else {
            from.label(figure, out_right, 8, &sender);
            to.label(figure, in_right, -17, &receiver);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_hold_every_block_once_and_come_back() {
        for count in 2..70 {
            let rows = rows(&vec![90; count], 60);
            assert!(rows.iter().cloned().flatten().eq(0..count), "{count}: {rows:?}");
            assert!(rows.len().is_multiple_of(2), "{count}: {rows:?}");
        }
    }
}
