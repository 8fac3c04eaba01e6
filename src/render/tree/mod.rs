//! The `tree` view: both trees of a double binary tree, in as much detail as fits.

mod layout;
mod shape;

use anyhow::{Context, bail};

use super::diagram::{Block, Diagram, MOST_HOSTS, MOST_IN_A_ROW, MOST_RANKS, channel_names};
use super::figure::Figure;
use super::font::many;
use super::sheet::Picture;
use super::subject::Subject;
use super::{WIDEST, dot, track};
use crate::model::Channels;

const MOST_LEVELS: usize = 8;
/// A folded tree is there to show its few named hosts.
const MOST_IN_A_FOLDED_TREE: usize = 12;

pub const NO_TREES: &str = "the inputs have no `Trees` lines; run the job with NCCL_DEBUG=INFO and keep \
                            every rank's output from its start";

pub fn of_log(subject: &Subject<'_>, channel: Option<u32>) -> anyhow::Result<Picture> {
    let trees = shape::trees(subject);
    let Some(first) = trees.first() else { bail!(NO_TREES) };
    let known = Channels::from_bits(trees.iter().fold(0, |all, tree| all | tree.channels.bits()));
    let first = channel.map_or(Ok(first), |channel| {
        let tree = trees.iter().find(|tree| tree.channels.contains(channel));
        tree.with_context(|| {
            format!("there is no tree on channel {channel}; the inputs have {}", channel_names(known))
        })
    })?;
    let chosen: Vec<_> = [Some(first), first.twin(subject, &trees)]
        .into_iter()
        .flatten()
        .map(|tree| tree.diagram(subject))
        .collect();

    let by_rank = (subject.comm.logged() <= MOST_RANKS)
        .then(|| chosen.iter().map(with_ranks).collect::<Option<Vec<_>>>());
    let (drawn, within) = match by_rank.flatten() {
        Some(drawn) => (drawn, None),
        None => (chosen.iter().map(with_hosts).collect(), within_hosts(&chosen[0])),
    };
    let names = if chosen.len() == 1 { &["On"][..] } else { &["First tree, on", "Second tree, on"] };
    let (diagrams, figures): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
    let figures = figures.into_iter().zip(names).zip(&diagrams);
    let figures = figures
        .map(|((figure, name), tree)| figure.headed(&format!("{name} {}", channel_names(tree.channels))));
    let mut figure = Figure::flow(figures, WIDEST, (48, 20));
    if let Some(within) = within {
        figure.put_below(24, within);
    }

    let mut notes =
        vec!["Arrows show the reduction towards the root; the result returns the same way.".to_owned()];
    let others = diagrams.iter().fold(known.bits(), |rest, tree| rest & !tree.channels.bits());
    if others != 0 {
        notes.push(format!(
            "Not drawn: {}. --channel N draws one.",
            channel_names(Channels::from_bits(others))
        ));
    }
    let shown: usize = diagrams[0].blocks.iter().map(|block| block.slots.len()).sum();
    for (count, why) in [
        ((subject.comm.size() as usize).saturating_sub(first.ranks()), "no line places in this tree"),
        (first.ranks() - shown, "lie in further fragments of it"),
    ] {
        notes.extend((count > 0).then(|| format!("Not drawn: {} that {why}.", many(count, "rank"))));
    }
    let title =
        format!("{} of {}", if chosen.len() == 1 { "Tree" } else { "Double binary tree" }, subject.size());
    Ok(Picture {
        title,
        subtitle: subject.subtitle(),
        figure,
        dot: dot::diagrams(&diagrams),
        notes,
        faults: Vec::new(),
    })
}

fn fitting(tree: Diagram, most_blocks: usize) -> Option<(Diagram, Figure)> {
    let is_small =
        tree.blocks.len() <= most_blocks && layout::depths(&tree).iter().all(|&depth| depth < MOST_LEVELS);
    let figure = is_small.then(|| layout::draw(&tree)).filter(|figure| figure.width <= WIDEST)?;
    Some((tree, figure))
}

fn with_ranks(tree: &Diagram) -> Option<(Diagram, Figure)> {
    let mut tree = tree.clone();
    tree.blocks.iter_mut().for_each(|block| block.open = block.can_open());
    fitting(tree, MOST_HOSTS)
}

fn with_hosts(tree: &Diagram) -> (Diagram, Figure) {
    let is_chain = tree.hops.len() + 1 == tree.blocks.len()
        && tree.hops.iter().all(|hop| hop.wire.from == hop.wire.to + 1);
    if is_chain && (5..=MOST_HOSTS).contains(&tree.blocks.len()) {
        return (tree.clone(), track::draw(tree));
    }
    let mut named = tree.outstanding();
    named.extend(tree.blocks.iter().position(Block::has_rank_zero));
    let most =
        if tree.blocks.len() <= MOST_HOSTS { MOST_HOSTS } else { MOST_IN_A_FOLDED_TREE + 3 * named.len() };
    let by_levels = (1..=MOST_LEVELS).rev().map(|levels| (levels, &named[..]));
    let by_names = (0..named.len()).rev().map(|count| (1, &named[..count]));
    let found = by_levels.chain(by_names).find_map(|(levels, named)| {
        let groups = groups(tree, levels, named);
        groups.iter().all(|&group| group < most).then(|| fitting(tree.folded(&groups), most))?
    });
    found.unwrap_or_else(|| first_fragments(tree, &named))
}

/// Keeps the top levels and the named blocks, and folds each connected part of the rest.
fn groups(tree: &Diagram, levels: usize, named: &[usize]) -> Vec<usize> {
    let up = layout::hops_up(tree);
    let depths = layout::depths(tree);
    let is_kept = |index: usize| depths[index] < levels || named.contains(&index);
    let mut groups = Vec::new();
    let mut count = 0;
    for (index, hop) in up.iter().enumerate() {
        let joined = hop.map(|hop| hop.wire.to).filter(|&parent| !is_kept(index) && !is_kept(parent));
        groups.push(joined.map_or(count, |parent| groups[parent]));
        count += usize::from(joined.is_none());
    }
    groups
}

/// A log with scattered ranks gives many small trees. Draws a few, the named ones first, each as one block.
fn first_fragments(tree: &Diagram, named: &[usize]) -> (Diagram, Figure) {
    const MOST_FRAGMENTS: usize = 4;
    let groups = groups(tree, 0, &[]);
    let mut fragments: Vec<_> = tree.folded(&groups).blocks.into_iter().enumerate().collect();
    fragments.sort_by_key(|(group, _)| !named.iter().any(|&index| groups[index] == *group));
    let blocks = fragments.into_iter().take(MOST_FRAGMENTS).map(|(_, block)| block).collect();
    let tree = Diagram { channels: tree.channels, blocks, hops: Vec::new() };
    let figure = layout::draw(&tree);
    (tree, figure)
}

/// The chains inside the hosts that findings single out, and inside the first host.
fn within_hosts(tree: &Diagram) -> Option<Figure> {
    let mut chosen = tree.outstanding();
    let first = tree.blocks.iter().position(|block| !block.is_absent() && block.slots.len() <= MOST_IN_A_ROW);
    chosen.extend(first.filter(|first| !chosen.contains(first)));
    let blocks = chosen
        .into_iter()
        .map(|index| &tree.blocks[index])
        .filter(|block| block.can_open() && block.slots.len() > 1);
    let opened = |block: &Block| {
        layout::draw(&Diagram { blocks: vec![Block { open: true, ..block.clone() }], ..Diagram::default() })
    };
    let figure = Figure::flow(blocks.map(opened), WIDEST, (20, 14));
    (figure.width > 0).then(|| figure.headed(&format!("Within hosts, on {}", channel_names(tree.channels))))
}
