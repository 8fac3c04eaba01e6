//! Fuses network ports into the devices that NCCL uses. Dumps from 2.24 on list the ports one by one.

use petgraph::graph::NodeIndex;

use super::model::{Card, Link, Net, Part, Slot, Topology, TopologySource};
use super::settings::Settings;

/// How far apart two ports may be and still be fused: `NCCL_NET_MERGE_LEVEL`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum MergeLevel {
    Loc,
    Port,
    Pix,
    Pxb,
    Phb,
}

impl MergeLevel {
    /// NCCL takes a word that it does not know for `LOC`, and fuses nothing across NUMA nodes.
    pub fn named(word: &str) -> Self {
        match word {
            "PORT" => Self::Port,
            "PIX" => Self::Pix,
            "PXB" | "P2C" | "PXN" => Self::Pxb,
            "PHB" | "SYS" => Self::Phb,
            _ => Self::Loc,
        }
    }
}

impl Topology {
    /// The topology with its ports fused, or nothing if NCCL fuses none.
    pub fn fused(&self, settings: &Settings) -> Option<Self> {
        if self.origin != TopologySource::Dump || !settings.merges_nics {
            return None;
        }
        let hosts: Vec<_> = (0..self.hosts.len()).map(|host| self.port_groups(host, settings)).collect();
        if hosts.iter().flatten().all(|group| group.len() == 1) {
            return None;
        }
        let mut fused = Self { nets: Vec::new(), ..self.clone() };
        // Every node stays, so that no index changes. Those of the old ports are joined to nothing.
        fused.graph = self
            .graph
            .filter_map(|_, &part| Some(part), |_, &link| (!matches!(link, Link::Net(_))).then_some(link));
        for groups in &hosts {
            let mut next_dev =
                groups.iter().flatten().map(|net| net.dev.saturating_add(1)).max().unwrap_or(0);
            for (position, group) in (0..).zip(groups) {
                let dev = if !settings.version.since(24, 3) {
                    position
                } else if group.len() == 1 {
                    group[0].dev
                } else {
                    let dev = next_dev;
                    next_dev = next_dev.saturating_add(1);
                    dev
                };
                fused.add_fused(self, group, dev, settings);
            }
        }
        Some(fused)
    }

    /// A host's ports, by the device that each becomes part of.
    fn port_groups(&self, host: usize, settings: &Settings) -> Vec<Vec<&Net>> {
        let version = settings.version;
        let most = if version.since(30, 3) {
            8
        } else if version.since(24, 3) {
            4
        } else {
            2
        };
        let mut ports: Vec<_> = self.nets_on(host).collect();
        ports.sort_by_key(|net| net.dev);
        // A dump of a release before 2.24 holds the fused devices themselves.
        let can_fuse = |net: &Net| net.is_verbs && !net.label().contains('+');
        let forced = |net: &Net| settings.forced_merges.iter().position(|names| names.contains(&net.label()));
        let belong_together = |a: &Net, b: &Net| match (self.merge_distance(a, b), forced(a), forced(b)) {
            (None, ..) => false,
            (Some(distance), ..) if !version.since(24, 3) => distance == MergeLevel::Port && a.guid == b.guid,
            (Some(distance), None, None) => distance <= settings.merge_level,
            (_, a, b) => a == b,
        };
        let mut groups: Vec<Vec<&Net>> = Vec::new();
        for &port in &ports {
            let has_room = |group: &&mut Vec<&Net>| {
                group.len() < most && can_fuse(group[0]) && can_fuse(port) && belong_together(group[0], port)
            };
            match groups.iter_mut().find(has_room) {
                Some(group) => group.push(port),
                None => groups.push(vec![port]),
            }
        }
        // 2.22 and 2.23 fuse nothing on a host that has cards with one port beside cards with two.
        let is_mixed = groups.iter().any(|group| group.len() != groups[0].len());
        if is_mixed && version.since(22, 3) && !version.since(24, 3) {
            return ports.into_iter().map(|port| vec![port]).collect();
        }
        groups
    }

    fn merge_distance(&self, a: &Net, b: &Net) -> Option<MergeLevel> {
        let a = self.slot_of(a);
        let b = self.slot_of(b);
        let common = self.common_parent(&[a, b])?;
        let card = |slot: &Slot| slot.bus.map(|bus| bus.packed() >> 4);
        Some(match self.graph[common] {
            _ if a.parent == b.parent && card(a) == card(b) => MergeLevel::Port,
            Part::Cpu(_) => MergeLevel::Phb,
            _ if a.parent == b.parent => MergeLevel::Pix,
            _ => MergeLevel::Pxb,
        })
    }

    /// The lowest switch or NUMA node above all of `slots`.
    fn common_parent(&self, slots: &[&Slot]) -> Option<NodeIndex> {
        let is_above_all =
            |&node: &NodeIndex| slots.iter().all(|slot| self.way_up(slot).any(|step| step.parent == node));
        self.way_up(slots[0]).map(|step| step.parent).find(is_above_all)
    }

    fn add_fused(&mut self, unfused: &Self, group: &[&Net], dev: u32, settings: &Settings) {
        let first = group[0];
        let is_one_card = group.len() == 1
            || group.iter().all(|net| unfused.merge_distance(first, net) == Some(MergeLevel::Port));
        let nic = if is_one_card { first.nic } else { self.add_joint_card(unfused, group, settings) };
        let bandwidth = group.iter().map(|net| net.bandwidth).sum();
        let names: Option<Vec<_>> = group.iter().map(|net| net.name.as_deref()).collect();
        let net = self.add_net(nic, dev, bandwidth, first.line.clone());
        net.name = names.map(|names| names.join("+"));
        net.gdr = first.gdr;
        net.guid = first.guid.clone();
        net.is_verbs = first.is_verbs;
    }

    /// NCCL invents a card for the ports of several, right below what they share. From 2.28.3 that card and the
    /// shared switch get the lanes of all the cards together.
    fn add_joint_card(&mut self, unfused: &Self, group: &[&Net], settings: &Settings) -> usize {
        let mut slots: Vec<_> = group.iter().map(|net| unfused.slot_of(net)).collect();
        slots.dedup_by_key(|slot| slot.node);
        let parent = unfused.common_parent(&slots).unwrap_or(slots[0].parent);
        let lanes = unfused.lanes_below(parent, &slots);
        let mut link = slots[0].link;
        if settings.version.since(28, 3) && lanes > 0 {
            link = link.with_width(lanes);
            self.widen_uplink(parent, lanes);
        }
        self.add_nic(parent, Card { bus: None, ids: slots[0].ids, link, line: slots[0].line.clone() }, false)
    }

    /// The lanes by which `cards` reach a switch or NUMA node above them.
    fn lanes_below(&self, node: NodeIndex, cards: &[&Slot]) -> u16 {
        let lanes = |slot: &Slot| {
            let own = slot.link.width.unwrap_or(0);
            if cards.iter().any(|card| card.node == slot.node) {
                return own;
            }
            let below = self.lanes_below(slot.node, cards);
            if own == 0 { below } else { own.min(below) }
        };
        self.children(node)
            .into_iter()
            .filter_map(|part| self.slot(part))
            .map(lanes)
            .fold(0, u16::saturating_add)
    }

    fn widen_uplink(&mut self, node: NodeIndex, lanes: u16) {
        let Part::Switch(index) = self.graph[node] else { return };
        let slot = &mut self.switches[index].slot;
        slot.link = slot.link.with_width(lanes);
        self.graph.update_edge(node, slot.parent, Link::Pci(slot.link));
        self.graph.update_edge(slot.parent, node, Link::Pci(slot.link));
    }
}
