//! Questions about a machine's own state: which devices fall short of others of their model.

use super::model::{Gpu, Link, Net, Part, Slot, Topology, TopologySource};
use crate::types::Evidence;

/// A GPU with less NVLink than another of its model.
#[derive(Debug, Clone, Copy)]
pub struct NvlinkShortfall<'a> {
    pub gpu: &'a Gpu,
    /// The best of its model.
    pub peer: &'a Gpu,
    /// The two GPUs' links, or their GB/s where the source has no counts.
    pub amounts: (f32, f32),
}

/// A GPU or NIC with a narrower or slower PCIe link than another of its model.
#[derive(Debug, Clone, Copy)]
pub struct NarrowLink<'a> {
    pub part: Part,
    pub slot: &'a Slot,
    /// The best of its model.
    pub peer: &'a Slot,
}

impl Topology {
    pub fn nvlink_shortfalls(&self) -> Vec<NvlinkShortfall<'_>> {
        // The last GPU of a file that was cut short may have lost its links to the cut.
        let whole = &self.gpus[..self.gpus.len().saturating_sub(usize::from(self.damage.is_some()))];
        let amounts: Vec<_> = whole.iter().filter_map(|gpu| Some((gpu, self.nvlink_amount(gpu)?))).collect();
        if self.is_rccl && whole.iter().any(|gpu| self.twin(gpu).is_some()) {
            return self.dual_die_shortfalls(&amounts);
        }
        let model = |gpu: &Gpu| (gpu.slot.ids.map(|ids| ids.model()), gpu.sm);
        let shortfall = |&(gpu, amount): &(_, f32)| {
            let same_model = amounts.iter().filter(|(other, _)| model(other) == model(gpu));
            let &(peer, best) = same_model.min_by(|a, b| b.1.total_cmp(&a.1))?;
            (amount < best).then_some(NvlinkShortfall { gpu, peer, amounts: (amount, best) })
        };
        let found: Vec<_> = amounts.iter().filter_map(shortfall).collect();
        // Bridges join cards in pairs, so of an odd number one is left over.
        let is_odd_one_out = match found[..] {
            [NvlinkShortfall { gpu, peer, amounts: (0.0, _) }] => {
                let same_model = amounts.iter().filter(|(other, _)| model(other) == model(gpu)).count();
                self.nvswitch.is_none() && self.fast_links(peer).len() == 1 && same_model % 2 == 1
            }
            _ => false,
        };
        if is_odd_one_out { Vec::new() } else { found }
    }

    /// The other die of an MI250, which four XGMI links join to this one. No two cards are joined by more than two.
    fn twin(&self, gpu: &Gpu) -> Option<&Gpu> {
        let is_dual_die =
            gpu.slot.ids.is_none_or(|ids| ids.product().is_some_and(|name| name.starts_with("MI250")));
        self.fast_links(gpu).into_iter().find_map(|link| match link {
            (Link::Nvlink { count: 3.., .. }, Part::Gpu(twin)) if is_dual_die => Some(&self.gpus[twin]),
            _ => None,
        })
    }

    /// A board may give a card's two dies unequal links, but it wires every card alike. So each die is held against
    /// its counterpart on the best card.
    fn dual_die_shortfalls<'a>(&'a self, amounts: &[(&'a Gpu, f32)]) -> Vec<NvlinkShortfall<'a>> {
        let twin = |gpu: &Gpu| {
            let twin = self.twin(gpu)?;
            amounts.iter().copied().find(|(other, _)| other.index == twin.index)
        };
        let cards = amounts.iter().filter_map(|&die| Some([die, twin(die.0)?]));
        let cards = cards.filter(|[richer, poorer]| richer.1 >= poorer.1);
        let Some([richer, poorer]) = cards.max_by(|a, b| (a[0].1 + a[1].1).total_cmp(&(b[0].1 + b[1].1)))
        else {
            return Vec::new();
        };
        // Of two dies with as many links, the one that reaches fewer GPUs has lost one.
        let should_be_richer = |(gpu, amount): (&Gpu, f32), (other, theirs): (&Gpu, f32)| {
            let order = |gpu: &Gpu| (self.fast_links(gpu).len(), gpu.index);
            amount > theirs || amount == theirs && order(gpu) < order(other)
        };
        let shortfall = |&(gpu, amount): &(&'a Gpu, f32)| {
            let is_richer = twin(gpu).is_some_and(|other| should_be_richer((gpu, amount), other));
            let (peer, expected) = if is_richer { richer } else { poorer };
            (amount < expected).then_some(NvlinkShortfall { gpu, peer, amounts: (amount, expected) })
        };
        amounts.iter().filter_map(shortfall).collect()
    }

    /// A GPU's NVLinks, or their GB/s where the source has no counts.
    pub(super) fn nvlink_amount(&self, gpu: &Gpu) -> Option<f32> {
        if self.origin != TopologySource::Print {
            return gpu.nvlinks.map(|count| count as f32);
        }
        // A print omits links to GPUs outside the communicator, so only those to the NVSwitches compare.
        let to_switch = self.fast_links(gpu).into_iter().filter_map(|link| match link {
            (Link::Nvlink { bandwidth, .. }, Part::NvSwitch) => bandwidth,
            _ => None,
        });
        Some(to_switch.fold(0.0, |total, bandwidth| total + bandwidth))
    }

    /// Switches do not count, nor does a GPU's generation where that may be an idle GPU's.
    pub fn narrow_links(&self) -> Vec<NarrowLink<'_>> {
        let mut gpus = Vec::new();
        for gpu in self.gpus.iter().filter(|gpu| !self.has_c2c(gpu)) {
            gpus.push((Part::Gpu(gpu.index), &gpu.slot, (gpu.slot.ids.map(|ids| ids.model()), gpu.sm)));
        }
        // One chip is sold on cards of several widths and port speeds, so those are part of a NIC's model.
        let mut nics = Vec::new();
        for net in self.nets.iter().filter(|net| !self.nics[net.nic].is_virtual) {
            let slot = self.slot_of(net);
            let is_limited = slot.link.bandwidth().zip(net.bandwidth).is_none_or(|(link, port)| link < port);
            nics.push((Part::Nic(net.nic), slot, (slot.ids, net.bandwidth), is_limited));
        }
        nics.dedup_by_key(|nic| nic.0);
        let mut found = Vec::new();
        for (part, slot, model) in &gpus {
            let peers = gpus.iter().filter(|other| other.2 == *model).map(|other| other.1);
            // Width holds when a GPU idles, so it is compared first.
            let wider =
                peers.clone().find(|peer| slot.link.width.is_some() && peer.link.width > slot.link.width);
            let better = if is_not_idle(slot) { wider.or_else(|| best_above(slot, peers)) } else { wider };
            found.extend(better.map(|peer| NarrowLink { part: *part, slot, peer }));
        }
        for (part, slot, model, _) in nics.iter().filter(|nic| nic.3) {
            let peers = nics.iter().filter(|other| other.2 == *model).map(|other| other.1);
            found.extend(best_above(slot, peers).map(|peer| NarrowLink { part: *part, slot, peer }));
        }
        found
    }

    pub(super) fn has_c2c(&self, gpu: &Gpu) -> bool {
        self.fast_links(gpu).iter().any(|link| matches!(link, (_, Part::Cpu(_))))
    }

    /// The line that gives away a virtual machine that hides its PCIe switches: GPUs and RDMA NICs all hang
    /// right below the CPUs. Bare metal can be flat too, so it takes a NIC with no link width, or NVSwitch
    /// GPUs with no NUMA node.
    pub fn flat_virtual_sign(&self) -> Option<&Evidence> {
        const RDMA_BANDWIDTH: f32 = 12.5;
        let is_at_root = |slot: &Slot| matches!(self.graph[slot.parent], Part::Cpu(_));
        let is_rdma = |net: &&Net| net.gdr != Some(false) && net.bandwidth >= Some(RDMA_BANDWIDTH);
        let nics =
            self.nets.iter().filter(is_rdma).map(|net| &self.nics[net.nic]).filter(|nic| !nic.is_virtual);
        let nics: Vec<_> = nics.map(|nic| &nic.slot).collect();
        let gpus_are_flat = self.gpus.iter().all(|gpu| is_at_root(&gpu.slot) && !self.has_c2c(gpu));
        if nics.is_empty() || !gpus_are_flat || !nics.iter().all(|slot| is_at_root(slot)) {
            return None;
        }
        let cpu = self.cpu_of(self.gpus.first()?);
        let widthless =
            nics.iter().find(|slot| self.origin == TopologySource::Dump && slot.link.width.is_none());
        widthless
            .map(|slot| &slot.line)
            .or((cpu.numa.is_none() && self.nvswitch.is_some()).then_some(&cpu.line))
    }
}

/// The widest of `peers`, if it is wider than `slot`.
fn best_above<'a>(slot: &Slot, peers: impl Iterator<Item = &'a Slot>) -> Option<&'a Slot> {
    let own = slot.link.bandwidth()?;
    let rated = peers.filter_map(|peer| Some((peer, peer.link.bandwidth()?)));
    let (peer, best) = rated.min_by(|a, b| b.1.total_cmp(&a.1))?;
    (own < best).then_some(peer)
}

/// From 2.30.7 NCCL records a GPU's current generation, and an idle GPU drops to 1 or 2.
pub(super) fn is_not_idle(slot: &Slot) -> bool {
    match (slot.link.generation, slot.link.stated) {
        (Some(generation), _) => generation > 2,
        // Only prints from 2.30.3 on give a GPU's ids. Generation 1 at x16 is 3 GB/s.
        (_, bandwidth) => slot.ids.is_none() || bandwidth != Some(3.0),
    }
}
