//! Turns a ring, as far as it is known, into blocks in the order of its data.

use rustc_hash::FxHashSet;

use crate::model::{Channels, Ring};
use crate::render::diagram::{Block, Diagram, GpuSlot, Hop, MOST_IN_A_ROW, MOST_RANKS, Route, Wire};
use crate::render::stroke::Stroke;
use crate::render::subject::Subject;
use crate::topo::{Channel, GraphFile};
use crate::types::Rank;

/// A slot, and the way on to the next one.
type Step = (GpuSlot, Route);

pub fn of_log(subject: &Subject<'_>, ring: &Ring) -> Diagram {
    let mut stretches: Vec<&[Rank]> = ring.stretches.iter().map(Vec::as_slice).collect();
    let closing = if ring.whole { Some(0) } else { closing_stretch(subject, ring) };
    let last = closing.map(|index| stretches.remove(index));
    let placed: FxHashSet<_> = ring.stretches.iter().flatten().copied().collect();
    let mut steps = Vec::new();
    stretches.iter().for_each(|stretch| follow(&mut steps, subject, ring.channels, stretch, None));

    let size = subject.comm.size() as usize;
    let is_loose = |rank: &Rank| !placed.contains(rank);
    let mut loose: Vec<_> = subject.members().map(|member| member.rank).filter(is_loose).collect();
    match size <= MOST_RANKS {
        true => loose.extend(subject.comm.missing_ranks().filter(is_loose)),
        false => loose.extend(subject.blamed_absentees().filter(is_loose).take(MOST_IN_A_ROW)),
    }
    loose.sort_unstable();
    steps.extend(loose.iter().map(|&rank| (subject.slot(rank), Route::new(Stroke::Gap))));
    let unlisted = size.saturating_sub(placed.len() + loose.len());
    if unlisted > 0 {
        steps.push((GpuSlot::default(), Route::new(Stroke::Gap)));
    }
    if let Some(stretch) = last {
        follow(&mut steps, subject, ring.channels, stretch, Some(ring.stretches[0][0]));
    }
    diagram(ring.channels, steps, unlisted)
}

fn follow(
    steps: &mut Vec<Step>,
    subject: &Subject<'_>,
    channels: Channels,
    stretch: &[Rank],
    then: Option<Rank>,
) {
    for (index, &rank) in stretch.iter().enumerate() {
        let next = stretch.get(index + 1).copied().or(then);
        let route = next.map_or(Route::new(Stroke::Gap), |next| subject.route(rank, next, channels));
        steps.push((subject.slot(rank), route));
    }
}

/// The stretch that ends just before rank 0, where the model cuts a ring open.
fn closing_stretch(subject: &Subject<'_>, ring: &Ring) -> Option<usize> {
    if ring.stretches.first()?[0] != Rank(0) {
        return None;
    }
    let zero = subject.model.member(subject.comm, Rank(0))?;
    let sends_to_zero = |rank: Rank| {
        let mut trees = zero.trees.iter().filter(|place| place.channels.overlaps(ring.channels));
        let in_tree =
            trees.any(|place| place.parent() == Some(rank) || place.children().any(|child| child == rank));
        zero.ring_places()
            .iter()
            .any(|place| place.channels.overlaps(ring.channels) && place.previous == rank)
            || (!in_tree && subject.edges(rank, Rank(0), ring.channels).next().is_some())
    };
    (1..ring.stretches.len()).find(|&index| match ring.stretches[index][..] {
        [_] => true,
        [.., last] => sends_to_zero(last),
        [] => false,
    })
}

/// The distinct rings of a graph file.
pub fn of_file(file: &GraphFile) -> Vec<Diagram> {
    let mut distinct = Vec::<(Channels, &Channel)>::new();
    for (number, channel) in
        (0..Channels::LIMIT).zip(file.rings()).filter(|(_, channel)| !channel.gpus.is_empty())
    {
        match distinct.iter_mut().find(|(_, known)| *known == channel) {
            Some((channels, _)) => channels.add(Channels::one(number)),
            None => distinct.push((Channels::one(number), channel)),
        }
    }
    distinct.into_iter().map(|(channels, channel)| diagram(channels, planned_steps(channel), 0)).collect()
}

fn planned_steps(channel: &Channel) -> Vec<Step> {
    let is_one_host = channel.gpus.iter().all(|gpu| gpu.host == channel.gpus[0].host);
    let host = |number: usize| if is_one_host { "this host".to_owned() } else { format!("host {number}") };
    let slots = channel.gpus.iter().map(|gpu| GpuSlot {
        rank: gpu.rank,
        host: Some(host(gpu.host).as_str().into()),
        device: Some(gpu.dev),
        ..GpuSlot::default()
    });
    let mut steps: Vec<_> = slots.map(|slot| (slot, Route::new(Stroke::Planned))).collect();
    if let (Some(net_in), Some((_, out))) = (channel.net_in, steps.last_mut()) {
        let mut back = Route::new(Stroke::Planned);
        out.nics[0].extend(channel.net_out.map(|net| format!("NIC{net}")));
        back.nics[1].insert(format!("NIC{net_in}"));
        steps.push((GpuSlot::default(), back));
    }
    steps
}

/// Groups neighbours by host. A slot with no number stands for `unlisted` ranks, or for other hosts.
fn diagram(channels: Channels, mut steps: Vec<Step>, unlisted: usize) -> Diagram {
    let is_real = |slot: &GpuSlot| slot.rank.is_some() || slot.device.is_some();
    let together = |a: &Step, b: &Step| a.0.host == b.0.host && is_real(&a.0) == is_real(&b.0);
    // A ring enters rank 0's host at any rank, so its end may belong to its first block.
    let tail = steps.iter().rev().take_while(|step| together(step, &steps[0])).count();
    steps.rotate_right(tail);
    let runs: Vec<_> = steps.chunk_by(together).collect();
    let mut diagram = Diagram { channels, ..Diagram::default() };
    for (index, run) in runs.iter().enumerate() {
        let mut block = Block { unlisted: if is_real(&run[0].0) { 0 } else { unlisted }, ..Block::default() };
        for (from, (slot, route)) in run.iter().enumerate() {
            if is_real(slot) {
                block.add_slot(slot.clone());
            }
            let route = route.clone();
            if from + 1 < run.len() || runs.len() == 1 {
                block.wires.push(Wire { from, to: (from + 1) % run.len(), route });
            } else {
                let wire = Wire { from: index, to: (index + 1) % runs.len(), route };
                diagram.hops.push(Hop { wire, from_slot: from, to_slot: 0 });
            }
        }
        diagram.blocks.push(block);
    }
    diagram
}
