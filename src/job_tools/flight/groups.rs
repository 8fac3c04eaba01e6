//! A dump's process groups, from its configuration, its statuses and its entries.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::LONGEST_TEXT;
use super::tree::{Tree, Value};
use crate::types::recording::GroupRecord;
use crate::types::words::clip;
use crate::types::{Rank, rank_list};

const MOST_GROUPS: usize = 1 << 16;

#[derive(Debug, Default)]
pub struct Group {
    pub name: Arc<str>,
    pub description: Arc<str>,
    pub members: Arc<[Rank]>,
    /// The rank's own number for it.
    id: Option<u64>,
    pub status: Option<Status>,
}

#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub enqueued: u64,
    pub completed: u64,
    pub is_timed: bool,
}

pub struct Groups<'t> {
    tree: &'t Tree,
    pub all: Vec<Group>,
    by_name: FxHashMap<u32, usize>,
    by_id: FxHashMap<u64, usize>,
}

impl<'t> Groups<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        Self { tree, all: Vec::new(), by_name: FxHashMap::default(), by_id: FxHashMap::default() }
    }

    pub fn read_config(&mut self, config: Value) -> Result<(), String> {
        let tree = self.tree;
        let mut listed = 0;
        let mut namesakes = FxHashMap::<String, usize>::default();
        for (key, value) in tree.pairs(config) {
            let ranks = if let Value::Dict(_) = value { tree.get(value, "ranks") } else { value };
            listed += tree.text(ranks).map_or(0, |text| text.len()) + tree.list(ranks).len();
            let members = if listed < 1 << 26 { members(tree, ranks) } else { None };
            let members = members.ok_or("a group's ranks are unreadable")?;
            let place = self.all.len();
            match (key, value) {
                (Value::Text(name), Value::Dict(_)) => {
                    self.by_name.insert(name, place);
                    self.add_group(self.clipped(key), self.description(tree.get(value, "desc")), members)?;
                }
                // PyTorch 2.3 has only each rank's own number, so a group is known by its ranks.
                _ => {
                    let id = tree.number(key).ok_or("a group has no name")?;
                    let ranks =
                        format!("of ranks {}", clip(&rank_list(members.iter().copied()), LONGEST_TEXT));
                    let name =
                        match *namesakes.entry(ranks.clone()).and_modify(|seen| *seen += 1).or_insert(1) {
                            _ if id == 0 => GroupRecord::DEFAULT.to_owned(),
                            1 => ranks,
                            nth => format!("{ranks} (number {nth})"),
                        };
                    self.by_id.insert(id, place);
                    self.add_group(name.into(), "".into(), members)?;
                }
            }
        }
        Ok(())
    }

    fn add_group(
        &mut self,
        name: Arc<str>,
        description: Arc<str>,
        members: Arc<[Rank]>,
    ) -> Result<usize, String> {
        if self.all.len() == MOST_GROUPS {
            return Err(format!("it has more than {MOST_GROUPS} groups"));
        }
        self.all.push(Group { name, description, members, ..Group::default() });
        Ok(self.all.len() - 1)
    }

    fn clipped(&self, text: Value) -> Arc<str> {
        self.tree.text(text).map_or("", |text| clip(text, LONGEST_TEXT)).into()
    }

    fn description(&self, text: Value) -> Arc<str> {
        Some(self.clipped(text)).filter(|text| &**text != "undefined").unwrap_or_default()
    }

    pub fn of_entry(&mut self, id: Option<u64>, names: Value) -> Result<usize, String> {
        let place = match *self.tree.list(names) {
            [name @ Value::Text(number), description] => {
                let place = match self.by_name.get(&number) {
                    Some(&place) => place,
                    None => self.add_group(self.clipped(name), "".into(), Arc::default())?,
                };
                // A group that was split off has its description in the entries alone.
                if self.all[place].id.is_none() {
                    self.by_name.insert(number, place);
                    let own = self.description(description);
                    if !own.is_empty() {
                        self.all[place].description = own;
                    }
                }
                place
            }
            _ => {
                let id = id.ok_or("an entry names no group")?;
                let place = match self.by_id.get(&id) {
                    Some(&place) => place,
                    None => self.add_group(id.to_string().into(), "".into(), Arc::default())?,
                };
                self.by_id.insert(id, place);
                place
            }
        };
        self.all[place].id = id;
        Ok(place)
    }

    /// A status has only the rank's own number for its group. Where no entry ties that to a name, both count up
    /// in the order in which the groups were made.
    pub fn read_statuses(&mut self, statuses: Value) {
        let tree = self.tree;
        let groups = &mut self.all;
        let status = |value| {
            let count = |key| tree.number(tree.get(value, key));
            Status {
                enqueued: count("last_enqueued_collective").unwrap_or(0),
                completed: count("last_completed_collective").unwrap_or(0),
                is_timed: count("last_started_collective").is_some_and(|started| started > 0),
            }
        };
        let mut by_id: BTreeMap<_, _> =
            tree.pairs(statuses).filter_map(|(id, value)| Some((tree.number(id)?, status(value)))).collect();
        let mut unmatched = Vec::new();
        for (place, group) in groups.iter_mut().enumerate() {
            match group.id.or((&*group.name == GroupRecord::DEFAULT).then_some(0)) {
                Some(id) => group.status = by_id.remove(&id),
                None => unmatched.push((group.name.parse::<u64>().ok(), place)),
            }
        }
        unmatched.sort_unstable();
        let has_order = unmatched.len() == 1 || unmatched.iter().all(|(number, _)| number.is_some());
        if has_order && unmatched.len() == by_id.len() {
            for ((_, place), status) in unmatched.into_iter().zip(by_id.into_values()) {
                groups[place].status = Some(status);
            }
        }
    }
}

/// `[1, 3, 5]`, as text or as a list.
fn members(tree: &Tree, ranks: Value) -> Option<Arc<[Rank]>> {
    let rank = |number: u64| (number < Rank::LIMIT.into()).then_some(Rank(number as u32));
    match tree.text(ranks).map(|text| text.trim_matches(['[', ']', ' '])) {
        Some("") => Some(Arc::default()),
        Some(list) => list.split([',']).map(|number| rank(number.trim_ascii().parse().ok()?)).collect(),
        None => tree.list(ranks).iter().map(|&number| rank(tree.number(number)?)).collect(),
    }
}
