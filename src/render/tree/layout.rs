//! Lays a tree of blocks out from its root downwards.

use crate::render::blocks::{Entry, Placed, link};
use crate::render::diagram::{Diagram, Hop};
use crate::render::figure::{Anchor, Figure};
use crate::render::font::Font;

const GAP: i32 = 12;

/// Each block's hop to its parent.
pub fn hops_up(tree: &Diagram) -> Vec<Option<&Hop>> {
    let mut up = vec![None; tree.blocks.len()];
    tree.hops.iter().for_each(|hop| up[hop.wire.from] = Some(hop));
    up
}

pub fn depths(tree: &Diagram) -> Vec<usize> {
    let mut depths = Vec::<usize>::new();
    hops_up(tree).iter().for_each(|hop| depths.push(hop.map_or(0, |hop| depths[hop.wire.to] + 1)));
    depths
}

/// The left and right ends of a subtree on each of its levels.
type Outline = Vec<(i32, i32)>;

/// Pushes subtrees together until they touch. Returns where each goes, and the outline of all.
fn pack(outlines: impl Iterator<Item = Outline>) -> (Vec<i32>, Outline) {
    let mut offsets = Vec::new();
    let mut all = Outline::new();
    for outline in outlines {
        let offset = all.iter().zip(&outline).map(|(own, next)| own.1 + GAP - next.0).max().unwrap_or(0);
        for (level, (left, right)) in outline.into_iter().enumerate() {
            match all.get_mut(level) {
                Some(own) => own.1 = right + offset,
                None => all.push((left + offset, right + offset)),
            }
        }
        offsets.push(offset);
    }
    (offsets, all)
}

/// Each block's left edge, and the width of all. Parents are centred above their children.
fn columns(placed: &[Placed<'_>], up: &[Option<&Hop>]) -> (Vec<i32>, i32) {
    let below = |parent: Option<usize>| {
        (0..up.len()).filter(move |&index| up[index].map(|hop| hop.wire.to) == parent)
    };
    let mut outlines = vec![Outline::new(); up.len()];
    let mut lefts = vec![0; up.len()];
    for index in (0..up.len()).rev() {
        let width = placed[index].area.width;
        let children = below(Some(index)).collect::<Vec<_>>();
        let label = up[index].map_or(0, |hop| Font::SMALL.width(&hop.wire.route.nic_label()) + 6);
        let (offsets, lower) = pack(children.iter().map(|&child| std::mem::take(&mut outlines[child])));
        let end =
            children.last().zip(offsets.last()).map_or(0, |(&last, offset)| offset + placed[last].area.width);
        let shift = (width - end) / 2;
        children.iter().zip(offsets).for_each(|(&child, offset)| lefts[child] = offset + shift);
        let stack = if placed[index].block.is_fold() { 6 } else { 0 };
        outlines[index] = vec![(0, (width + stack).max(placed[index].port(0).centre().0 + label))];
        outlines[index].extend(lower.into_iter().map(|(left, right)| (left + shift, right + shift)));
    }
    let (offsets, all) = pack(below(None).map(|root| std::mem::take(&mut outlines[root])));
    let (start, end) = all.iter().fold((0, 0), |(start, end), level| (level.0.min(start), level.1.max(end)));
    below(None).zip(offsets).for_each(|(root, offset)| lefts[root] = offset - start);
    (0..up.len()).for_each(|index| lefts[index] += up[index].map_or(0, |hop| lefts[hop.wire.to]));
    (lefts, end - start)
}

pub fn draw(tree: &Diagram) -> Figure {
    let up = hops_up(tree);
    let depths = depths(tree);
    let mut placed: Vec<_> = tree.blocks.iter().map(|block| Placed::new(block, Entry::Top)).collect();
    let (lefts, width) = columns(&placed, &up);
    let is_labelled = tree.hops.iter().any(|hop| !hop.wire.route.nic_label().is_empty());
    let drop = if is_labelled { 44 } else { 32 };
    let step = placed.iter().map(|one| one.area.height).max().unwrap_or(0) + drop;
    for (index, one) in placed.iter_mut().enumerate() {
        *one = one.at((lefts[index], depths[index] as i32 * step));
    }
    let mut figure = Figure::new(width, placed.iter().map(|one| one.area.bottom()).max().unwrap_or(0));
    placed.iter().for_each(|one| one.draw(&mut figure));
    for hop in &tree.hops {
        let child = &placed[hop.wire.from];
        let parent = &placed[hop.wire.to];
        let from = child.port(0);
        let to = parent.port(hop.to_slot);
        let x = from.centre().0;
        let mut target = to.centre().0;
        let mut lane = child.area.y - drop + 17;
        if (to.x + 6..to.right() - 6).contains(&x) {
            target = x;
        } else if parent.block.open {
            // Siblings on one side of a chip would otherwise share a lane.
            let is_first = tree
                .hops
                .iter()
                .find(|other| other.wire.to == hop.wire.to)
                .is_some_and(|first| first.wire.from == hop.wire.from);
            (target, lane) = if is_first { (target - 6, lane + 2) } else { (target + 6, lane - 4) };
        } else {
            target += (x - target).signum() * 9;
        }
        let points = [(x, from.y), (x, lane), (target, lane), (target, to.bottom())];
        link(&mut figure, &tree.hop_tooltip(hop), hop.wire.route.stroke, &points);
        let rise = if child.block.is_fold() { 9 } else { 5 };
        figure.text(Font::SMALL, Anchor::Start, (x + 6, child.area.y - rise), &hop.wire.route.nic_label());
    }
    figure
}
