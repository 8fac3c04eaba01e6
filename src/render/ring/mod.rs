//! The `ring` view: chooses how much of which rings to draw.

mod compact;
mod walk;

use anyhow::{Context, ensure};

use super::diagram::{Diagram, MOST_HOSTS, MOST_RANKS, channel_names};
use super::figure::Figure;
use super::font::{many, shorten};
use super::sheet::Picture;
use super::subject::Subject;
use super::{WIDEST, dot, track};
use crate::model::{Channels, Ring};
use crate::topo::GraphFile;

const MOST_STRIPS: usize = 12;
const MOST_OPEN_HOSTS: usize = 16;

pub fn of_log(subject: &Subject<'_>, channel: Option<u32>) -> anyhow::Result<Picture> {
    let mut rings = subject.model.rings(subject.comm);
    let mut notes = Vec::new();
    if rings.is_empty() && channel.is_none() {
        rings.push(Ring { channels: Channels::default(), stretches: Vec::new(), whole: false });
        notes.push(
            "This log has no ring. NCCL_DEBUG=INFO prints one on rank 0 once all ranks have met.".to_owned(),
        );
    }
    if let Some(channel) = channel {
        let ring = with_channel(rings, |ring| ring.channels, channel)?;
        rings = vec![Ring { channels: Channels::one(channel), ..ring }];
    }
    // The best known ring is the one drawn large.
    rings.sort_by_key(|ring| {
        std::cmp::Reverse(ring.stretches.iter().map(|stretch| stretch.len() - 1).sum::<usize>())
    });
    let mut picture =
        draw(rings.iter().map(|ring| walk::of_log(subject, ring)).collect(), subject.comm.logged());
    picture.notes.extend(notes);
    Ok(Picture { title: format!("Ring of {}", subject.size()), subtitle: subject.subtitle(), ..picture })
}

pub fn of_file(name: &str, file: &GraphFile, channel: Option<u32>) -> anyhow::Result<Picture> {
    let mut rings = walk::of_file(file);
    ensure!(!rings.is_empty(), "{name} holds no ring; NCCL_GRAPH_DUMP_FILE writes a file that does");
    if let Some(channel) = channel {
        rings = vec![Diagram {
            channels: Channels::one(channel),
            ..with_channel(rings, |ring| ring.channels, channel)?
        }];
    }
    let gpus = rings[0].blocks.iter().map(|block| block.slots.len()).sum();
    let mut picture = draw(rings, gpus);
    picture.notes.extend(file.damage.iter().map(|damage| format!("Read only in part: {damage}.")));
    let subtitle = format!("As NCCL's search planned it in {}", shorten(name, 60));
    Ok(Picture { title: format!("Ring through {}", many(gpus, "GPU")), subtitle, ..picture })
}

fn with_channel<T>(rings: Vec<T>, channels: impl Fn(&T) -> Channels, wanted: u32) -> anyhow::Result<T> {
    let known = match all_channels(rings.iter().map(&channels)) {
        none if none == Channels::default() => "none".to_owned(),
        known => channel_names(known),
    };
    let ring = rings.into_iter().find(|ring| channels(ring).contains(wanted));
    ring.with_context(|| format!("there is no ring on channel {wanted}; the inputs have {known}"))
}

fn all_channels(each: impl Iterator<Item = Channels>) -> Channels {
    Channels::from_bits(each.fold(0, |all, channels| all | channels.bits()))
}

/// `rings` is not empty. `logged` is how many of their ranks have lines.
fn draw(mut rings: Vec<Diagram>, logged: usize) -> Picture {
    let each_rank = logged <= MOST_RANKS && rings[0].blocks.len() <= MOST_OPEN_HOSTS;
    let mut picture = Picture::default();
    if each_rank {
        rings.iter_mut().for_each(open_all);
    } else {
        let merged = merge_by_hosts(&mut rings);
        if merged && !rings[0].outstanding().is_empty() {
            picture.notes.push(
                "These channels pass the hosts in one order. An opened host shows the first of them."
                    .to_owned(),
            );
        }
        rings[0] = fold(&rings[0]);
    }
    let first = &rings[0];
    let others = &rings[1..];
    picture.figure = match &first.blocks[..] {
        [only] if only.open => compact::circle(only),
        _ => track::draw(first),
    };
    if first.channels != Channels::default() {
        picture.figure = picture.figure.headed(&format!("On {}", channel_names(first.channels)));
    }
    let strips =
        (each_rank && !others.is_empty()).then(|| compact::strips(&others[..others.len().min(MOST_STRIPS)]));
    let mut drawn = 1;
    if let Some(strips) = strips.filter(|strips| strips.width <= WIDEST) {
        drawn += others.len().min(MOST_STRIPS);
        let parts = [picture.figure, strips.headed("The other rings")];
        picture.figure = Figure::flow(parts, 1000, (40, 24));
    }
    if drawn < rings.len() {
        let channels = channel_names(all_channels(rings[drawn..].iter().map(|ring| ring.channels)));
        picture.notes.push(format!(
            "Not drawn: {channels}, in another order or less fully logged. --channel N draws one."
        ));
    }
    picture.dot = dot::diagrams(&rings[..drawn]);
    picture
}

fn open_all(ring: &mut Diagram) {
    let is_small = ring.blocks.iter().map(|block| block.slots.len()).sum::<usize>() <= MOST_RANKS;
    let is_circle = is_small && ring.blocks.len() == 1;
    for block in &mut ring.blocks {
        block.open =
            is_circle || (block.can_open() && (is_small || !block.is_absent() || block.mark.stands_out));
    }
}

/// Makes one of the first ring and all that pass the hosts in its order. Says whether there were any.
fn merge_by_hosts(rings: &mut Vec<Diagram>) -> bool {
    let mut merged = false;
    for other in rings.split_off(1) {
        let first = &mut rings[0];
        if first.blocks.iter().map(|block| &block.hosts).eq(other.blocks.iter().map(|block| &block.hosts)) {
            first.channels.add(other.channels);
            first
                .hops
                .iter_mut()
                .zip(&other.hops)
                .for_each(|(own, more)| own.wire.route.add(&more.wire.route));
            merged = true;
        } else {
            rings.push(other);
        }
    }
    merged
}

/// Opens the hosts that findings single out and, if there are too many hosts, folds those between them.
fn fold(ring: &Diagram) -> Diagram {
    let outstanding = ring.outstanding();
    let mut ring = ring.clone();
    outstanding.iter().for_each(|&index| ring.blocks[index].open = ring.blocks[index].can_open());
    if ring.blocks.len() <= MOST_HOSTS {
        return ring;
    }
    let is_kept =
        |index: usize| index == 0 || outstanding.contains(&index) || ring.blocks[index].has_rank_zero();
    let groups = |keeps_kinds_apart: bool| {
        let kind = |index: usize| (ring.blocks[index].is_absent(), ring.blocks[index].mark.rules());
        let mut groups = vec![0];
        for index in 1..ring.blocks.len() {
            let is_new =
                is_kept(index) || is_kept(index - 1) || (keeps_kinds_apart && kind(index) != kind(index - 1));
            groups.push(groups[index - 1] + usize::from(is_new));
        }
        groups
    };
    let fine = Some(groups(true)).filter(|groups| groups[groups.len() - 1] < MOST_HOSTS);
    ring.folded(&fine.unwrap_or_else(|| groups(false)))
}
