//! What rings and trees are made of, before any layout: ranks, the blocks that hold them, and routes.

use std::collections::BTreeSet;

use super::font::{many, shorten};
use super::marks::Mark;
use super::stroke::Stroke;
use crate::model::Channels;
use crate::types::words::number_ranges;
use crate::types::{BusId, HostName, Rank, host_list, rank_list};

/// Up to this many ranks in the log, each is drawn.
pub const MOST_RANKS: usize = 48;
/// Up to this many hosts, each is drawn.
pub const MOST_HOSTS: usize = 64;
/// The most ranks side by side in one block.
pub const MOST_IN_A_ROW: usize = 16;
/// The most hosts that are opened for their findings.
pub const MOST_OPENED: usize = 6;
const LONGEST_NAME: usize = 26;
/// The longest name that Linux gives a host.
const LONGEST_HOST: usize = 64;
const LONGEST_NICS: usize = 20;

/// One GPU in a communicator.
#[derive(Debug, Clone, Default)]
pub struct GpuSlot {
    /// Graph XML may have none.
    pub rank: Option<Rank>,
    /// `None` if its lines are not in the log.
    pub host: Option<HostName>,
    pub device: Option<u32>,
    pub bus: Option<BusId>,
    pub mark: Mark,
    pub host_mark: Mark,
}

impl GpuSlot {
    pub fn number(&self) -> String {
        self.rank.map(|rank| rank.0).or(self.device).map_or("?".to_owned(), |number| number.to_string())
    }

    pub fn name(&self) -> String {
        match (self.rank, self.device) {
            (Some(rank), _) => format!("rank {rank}"),
            (None, Some(device)) => format!("GPU{device}"),
            (None, None) => "another host".to_owned(),
        }
    }

    pub fn tooltip(&self) -> String {
        let host = self.host.as_ref().map_or("not in this log".to_owned(), |host| format!("on {host}"));
        let device = self.rank.and(self.device).map(|device| format!(", GPU{device}"));
        let bus = self.bus.map(|bus| format!(", bus {bus}"));
        format!("{} {host}{}{}", self.name(), device.unwrap_or_default(), bus.unwrap_or_default())
    }
}

/// How data gets from one place to the next, over one or several channels.
#[derive(Debug, Clone)]
pub struct Route {
    pub stroke: Stroke,
    /// The sender's NICs, then the receiver's.
    pub nics: [BTreeSet<String>; 2],
}

impl Route {
    pub fn new(stroke: Stroke) -> Self {
        Self { stroke, nics: Default::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.stroke = self.stroke.max(other.stroke);
        self.nics.iter_mut().zip(&other.nics).for_each(|(own, more)| own.extend(more.iter().cloned()));
    }

    fn nic_lists(&self) -> [String; 2] {
        // NIC names end in numbers as host names do, so they fold the same way: `mlx5_[0-7]`.
        let list = |nics: &BTreeSet<String>| {
            host_list(&nics.iter().map(|nic| nic.as_str().into()).collect::<Vec<_>>())
        };
        self.nics.each_ref().map(list)
    }

    /// Short labels for the two ends; empty where no NIC is known.
    pub fn nic_labels(&self) -> [String; 2] {
        let lists = self.nic_lists();
        [0, 1].map(|end| match self.nics[end].len() {
            count if count > 1 && lists[end].len() > LONGEST_NICS => many(count, "NIC"),
            _ => shorten(&lists[end], LONGEST_NICS),
        })
    }

    /// Both ends in one label.
    pub fn nic_label(&self) -> String {
        match self.nic_labels() {
            [sender, receiver] if sender == receiver || receiver.is_empty() => sender,
            [sender, receiver] if sender.is_empty() => receiver,
            [sender, receiver] => format!("{sender} → {receiver}"),
        }
    }

    pub fn tooltip(&self, from: &str, to: &str) -> String {
        let ends = self.nic_lists().into_iter().zip(["out by", "in by"]).filter(|(nics, _)| !nics.is_empty());
        let nics: String = ends.map(|(nics, end)| format!("\n{end} {nics}")).collect();
        format!("{from} → {to}: {}{nics}", self.stroke.meaning())
    }
}

/// A link between two slots of a block, or two blocks of a diagram, by their positions.
#[derive(Debug, Clone)]
pub struct Wire {
    pub from: usize,
    pub to: usize,
    pub route: Route,
}

/// Ranks of one host, ranks that are not in the log, or a fold of several such blocks.
#[derive(Debug, Clone, Default)]
pub struct Block {
    pub slots: Vec<GpuSlot>,
    pub wires: Vec<Wire>,
    /// Ranks that are not in the log and have no slot.
    pub unlisted: usize,
    pub hosts: BTreeSet<HostName>,
    pub mark: Mark,
    /// Its slots are drawn.
    pub open: bool,
}

impl Block {
    /// Adds a slot, and returns its position.
    pub fn add_slot(&mut self, slot: GpuSlot) -> usize {
        self.hosts.extend(slot.host.clone());
        self.mark.add(&slot.mark);
        self.mark.add(&slot.host_mark);
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// Folds another block into this one.
    pub fn absorb(&mut self, other: &Self) {
        for slot in &other.slots {
            self.add_slot(slot.clone());
        }
        self.unlisted += other.unlisted;
        self.wires.clear();
        self.open = false;
    }

    pub fn is_absent(&self) -> bool {
        self.hosts.is_empty()
    }

    pub fn is_fold(&self) -> bool {
        self.hosts.len() > 1
    }

    pub fn has_rank_zero(&self) -> bool {
        self.slots.iter().any(|slot| slot.rank == Some(Rank(0)))
    }

    pub fn can_open(&self) -> bool {
        !self.is_fold() && self.unlisted == 0 && (1..=MOST_IN_A_ROW).contains(&self.slots.len())
    }

    fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.slots.iter().filter_map(|slot| slot.rank)
    }

    /// Rank 0's host is spelled out.
    pub fn label(&self) -> String {
        let list = host_list(&self.hosts);
        match self.hosts.len() {
            0 if self.ranks().next().is_none() && self.unlisted == 0 => "other hosts".to_owned(),
            0 => "not in this log".to_owned(),
            1 if self.has_rank_zero() || self.mark.stands_out || self.open => shorten(&list, LONGEST_HOST),
            1 => shorten(&list, LONGEST_NAME),
            count if list.len() > LONGEST_NAME + 6 => many(count, "host"),
            _ => list,
        }
    }

    /// What a closed block says under its label.
    pub fn note(&self) -> String {
        let list = rank_list(self.ranks());
        let count = self.ranks().count() + self.unlisted;
        let faulty = self.slots.iter().filter(|slot| slot.host_mark.is_faulty()).map(|slot| &slot.host);
        match faulty.collect::<BTreeSet<_>>().len() {
            some if some > 0 && some < self.hosts.len() => {
                format!("{} on {some} of {}", self.mark.caption(), self.hosts.len())
            }
            _ if self.mark.is_faulty() => self.mark.caption(),
            _ if self.is_fold() && !self.label().ends_with(" hosts") => many(self.hosts.len(), "host"),
            _ if count == 0 => String::new(),
            _ if count == 1 && self.unlisted == 0 => format!("rank {list}"),
            _ if list.len() <= 11 && self.unlisted == 0 => format!("ranks {list}"),
            _ => many(count, "rank"),
        }
    }

    pub fn tooltip(&self) -> String {
        let hosts = if self.is_absent() { self.label() } else { host_list(&self.hosts) };
        let ranks = self.ranks().next().map(|_| format!("\nranks {}", rank_list(self.ranks())));
        let unlisted =
            (self.unlisted > 0).then(|| format!("\n{} not in this log", many(self.unlisted, "rank")));
        let strokes: BTreeSet<_> = self.wires.iter().map(|wire| wire.route.stroke).collect();
        let strokes: Vec<_> = strokes.into_iter().map(Stroke::meaning).collect();
        let within = (!strokes.is_empty()).then(|| format!("\nwithin: {}", strokes.join(", ")));
        [Some(hosts), ranks, unlisted, within].into_iter().flatten().collect()
    }
}

/// A wire between blocks, and the slots at its ends.
#[derive(Debug, Clone)]
pub struct Hop {
    pub wire: Wire,
    pub from_slot: usize,
    pub to_slot: usize,
}

/// One ring or one tree.
#[derive(Debug, Clone, Default)]
pub struct Diagram {
    pub channels: Channels,
    pub blocks: Vec<Block>,
    pub hops: Vec<Hop>,
}

impl Diagram {
    pub fn hop_tooltip(&self, hop: &Hop) -> String {
        let end = |block: usize, slot: usize| {
            let block = &self.blocks[block];
            match block.slots.get(slot) {
                Some(slot) if block.open => slot.name(),
                _ => block.label(),
            }
        };
        hop.wire.route.tooltip(&end(hop.wire.from, hop.from_slot), &end(hop.wire.to, hop.to_slot))
    }

    /// The blocks that a few findings single out.
    pub fn outstanding(&self) -> Vec<usize> {
        (0..self.blocks.len()).filter(|&index| self.blocks[index].mark.stands_out).take(MOST_OPENED).collect()
    }

    /// Merges the blocks that have the same number in `groups`. Each number is at most one above
    /// all those before it.
    pub fn folded(&self, groups: &[usize]) -> Self {
        let mut blocks = Vec::<Block>::new();
        for (block, &group) in self.blocks.iter().zip(groups) {
            match blocks.get_mut(group) {
                Some(fold) => fold.absorb(block),
                None => blocks.push(block.clone()),
            }
        }
        let regroup = |hop: &Hop| {
            let from = groups[hop.wire.from];
            let to = groups[hop.wire.to];
            (from != to).then(|| Hop { wire: Wire { from, to, route: hop.wire.route.clone() }, ..*hop })
        };
        Self { channels: self.channels, blocks, hops: self.hops.iter().filter_map(regroup).collect() }
    }
}

/// `channel 3`, `channels 0-15`.
pub fn channel_names(channels: Channels) -> String {
    let noun = if channels.bits().count_ones() == 1 { "channel" } else { "channels" };
    format!("{noun} {}", number_ranges(channels.iter()))
}
