//! Rebuilds the trees of a communicator from what each rank says about its neighbours.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Channels, HostId};
use crate::render::diagram::{Block, Diagram, Hop, Route, Wire};
use crate::render::stroke::Stroke;
use crate::render::subject::Subject;
use crate::types::Rank;

/// The tree of some channels.
#[derive(Debug)]
pub struct Tree {
    pub channels: Channels,
    /// Each rank with its parent, sorted. A root has none, and nor has a rank whose parent is not in the log.
    parents: Vec<(Rank, Option<Rank>)>,
}

/// The distinct trees, in the order of their first channels.
pub fn trees(subject: &Subject<'_>) -> Vec<Tree> {
    let mut known = Channels::default();
    subject.members().flat_map(|member| &member.trees).for_each(|place| known.add(place.channels));
    let mut trees = Vec::<Tree>::new();
    for channel in known.iter() {
        let parents = parents(subject, channel);
        match trees.iter_mut().find(|tree| tree.parents == parents) {
            Some(tree) => tree.channels.add(Channels::one(channel)),
            None => trees.push(Tree { channels: Channels::one(channel), parents }),
        }
    }
    trees
}

fn parents(subject: &Subject<'_>, channel: u32) -> Vec<(Rank, Option<Rank>)> {
    let mut parents = FxHashMap::default();
    for member in subject.members() {
        if let Some(place) = member.trees.iter().find(|place| place.channels.contains(channel)) {
            parents.insert(member.rank, place.parent());
            for child in place.children() {
                parents.entry(child).or_default().get_or_insert(member.rank);
            }
            if let Some(parent) = place.parent() {
                parents.entry(parent).or_default();
            }
        }
    }
    let mut parents: Vec<_> = parents.into_iter().collect();
    parents.sort_unstable();
    parents
}

impl Tree {
    pub fn ranks(&self) -> usize {
        self.parents.len()
    }

    fn host_links(&self, subject: &Subject<'_>) -> BTreeSet<(Option<HostId>, Option<HostId>)> {
        let host = |rank| subject.host_of(rank);
        let links = self.parents.iter().filter_map(|&(rank, parent)| Some((host(rank), host(parent?))));
        links.filter(|(child, parent)| child != parent).collect()
    }

    /// The other half of this double binary tree: it joins the hosts differently, and is otherwise most alike.
    pub fn twin<'t>(&self, subject: &Subject<'_>, trees: &'t [Self]) -> Option<&'t Self> {
        let own = self.host_links(subject);
        let shared = |other: &Self| {
            other.parents.iter().filter(|link| self.parents.binary_search(link).is_ok()).count()
        };
        trees
            .iter()
            .filter(|other| other.host_links(subject) != own)
            .min_by_key(|other| std::cmp::Reverse(shared(other)))
    }

    /// Parents come before their children, and a block's first slot is its top. Hops point to the root.
    pub fn diagram(&self, subject: &Subject<'_>) -> Diagram {
        let mut children = BTreeMap::<Rank, Vec<Rank>>::new();
        for &(rank, parent) in &self.parents {
            if let Some(parent) = parent {
                children.entry(parent).or_default().push(rank);
            }
        }
        let diagram = Diagram { channels: self.channels, ..Diagram::default() };
        let mut builder = Builder { subject, children, seen: FxHashSet::default(), diagram };
        let roots = self.parents.iter().filter(|(_, parent)| parent.is_none());
        // Lines from two communicators can make a loop, which no root leads to.
        roots.chain(&self.parents).for_each(|&(rank, _)| builder.grow(rank));
        builder.diagram
    }
}

/// The rank above a block's top, with its block and its slot there.
type Above = Option<(Rank, usize, usize)>;

struct Builder<'s, 'a> {
    subject: &'s Subject<'a>,
    children: BTreeMap<Rank, Vec<Rank>>,
    seen: FxHashSet<Rank>,
    diagram: Diagram,
}

impl Builder<'_, '_> {
    fn grow(&mut self, root: Rank) {
        let mut tops = VecDeque::<(Rank, Above)>::new();
        tops.extend(self.seen.insert(root).then_some((root, None)));
        while let Some((top, above)) = tops.pop_front() {
            if let Some((parent, to, to_slot)) = above {
                let wire = Wire { from: self.diagram.blocks.len(), to, route: self.route(top, parent) };
                self.diagram.hops.push(Hop { wire, from_slot: 0, to_slot });
            }
            let block = self.block(top, &mut tops);
            self.diagram.blocks.push(block);
        }
    }

    /// The ranks of one host that hang from `top`. Their children on other hosts join `tops`.
    fn block(&mut self, top: Rank, tops: &mut VecDeque<(Rank, Above)>) -> Block {
        let subject = self.subject;
        let host = |rank| subject.host_of(rank);
        let mut block = Block::default();
        let mut work = vec![(top, None)];
        while let Some((rank, above)) = work.pop() {
            let slot = block.add_slot(subject.slot(rank));
            if let Some((parent, to)) = above {
                block.wires.push(Wire { from: slot, to, route: self.route(rank, parent) });
            }
            for &child in
                self.children.get(&rank).into_iter().flatten().filter(|&&child| self.seen.insert(child))
            {
                match host(child) == host(top) {
                    true => work.push((child, Some((rank, slot)))),
                    false => tops.push_back((child, Some((rank, self.diagram.blocks.len(), slot)))),
                }
            }
        }
        block
    }

    /// A link within a host is logged by its sender only, so the way down may be all that is known.
    fn route(&self, child: Rank, parent: Rank) -> Route {
        let up = self.subject.route(child, parent, self.diagram.channels);
        if up.stroke != Stroke::Unlogged {
            return up;
        }
        let mut down = self.subject.route(parent, child, self.diagram.channels);
        down.nics.reverse();
        down
    }
}
