//! How far each rank has got in each group, whichever recorder says so.
//!
//! Dumps, watchdogs' lines, COLL lines, RAS and Inspector all become [`Recording`]s. Each recorder names groups and
//! numbers operations in its own way, so each gives a [`Progress`] of its own, and the same questions are put to all.

mod calls;
mod cycles;
mod differences;
mod entering;
mod joining;
mod pace;
mod quotes;
mod ras;
mod sets;
mod sources;
mod waits;
mod watchdogs;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

pub use cycles::Cycle;
pub use differences::{Basis, Difference, Side};
pub use entering::Wait;
pub use pace::Lateness;
pub use waits::Hang;

use crate::types::recording::{GroupRecord, Lane, Party, Recorder, Recording};
use crate::types::{Evidence, HostName, Rank};

/// An excerpt of a large job, or one garbled rank, must not cost a graph of all ranks. Where more than this many and
/// most of the job are unseen, nobody is suspected, and it makes no difference how many more there are.
const MOST_ASSUMED_MEMBERS: u32 = 256;

/// Whether a job still moved when it was recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Running,
    Unknown,
    /// A wait timed out or failed, or two looks show the same.
    Stopped,
}

#[derive(Debug)]
pub struct Progress {
    pub recorder: Recorder,
    pub motion: Motion,
    /// The job's ranks, as far as is known.
    pub size: u32,
    /// Otherwise ranks are numbered only to tell them apart.
    pub has_job_ranks: bool,
    /// The default group lists only some of the ranks that are unseen.
    pub omits_unseen: bool,
    pub groups: Vec<Group>,
    pub ranks: BTreeMap<Rank, RankProgress>,
    /// The ranks whose dumps are of no use.
    pub unusable: BTreeMap<Rank, Unusable>,
    hosts: FxHashMap<Rank, HostName>,
    hang: OnceLock<Option<Hang>>,
    difference: OnceLock<Option<Difference>>,
}

#[derive(Debug, Clone)]
pub struct Unusable {
    pub file: Arc<str>,
    pub why: String,
}

#[derive(Debug, Clone)]
pub struct RankProgress {
    pub file: Arc<str>,
    host: Option<HostName>,
    pub recording: Arc<Recording>,
    /// For each of the recording's groups, its index in [`Progress::groups`].
    pub groups: Vec<usize>,
    /// A log's lines: those of its entries by record, and those of its groups by their place in the recording.
    entry_lines: FxHashMap<u64, Evidence>,
    group_lines: FxHashMap<usize, Evidence>,
}

#[derive(Debug)]
pub struct Group {
    pub name: Arc<str>,
    pub description: Arc<str>,
    /// Where no recording lists them, those that are seen in it.
    pub members: Arc<[Rank]>,
    /// Each member that is seen in it, with the group's place in its recording.
    records: BTreeMap<Rank, usize>,
    /// One number means one collective on all members.
    is_aligned: bool,
    has_transfers: bool,
}

/// The last operation of a lane that was enqueued, and the last that completed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Standing {
    pub enqueued: u64,
    pub completed: u64,
}

impl RankProgress {
    fn new(file: Arc<str>, host: Option<HostName>, recording: Arc<Recording>) -> Self {
        Self {
            file,
            host,
            recording,
            groups: Vec::new(),
            entry_lines: FxHashMap::default(),
            group_lines: FxHashMap::default(),
        }
    }
}

impl Progress {
    /// `size` is the least that the job can be.
    fn new(recorder: Recorder, motion: Motion, size: u32, mut ranks: BTreeMap<Rank, RankProgress>) -> Self {
        let mut groups = gather_groups(recorder, &mut ranks);
        let named = groups.iter().flat_map(|group| group.members.iter()).chain(ranks.keys());
        let size = named.map(|rank| rank.0 + 1).max().unwrap_or(0).max(size);
        let assumed = size.min(MOST_ASSUMED_MEMBERS + 2 * ranks.len() as u32);
        let is_assumed = |group: &Group| group.is_default() && group.members.is_empty();
        let omits_unseen = assumed < size && groups.iter().any(is_assumed);
        for group in &mut groups {
            let records = || group.records.iter().map(|(rank, &place)| &ranks[rank].recording.groups[place]);
            let mut places: Vec<_> = records().filter_map(|record| Some(record.place?.0)).collect();
            places.sort_unstable();
            // Old releases number groups in each process, so that one name may stand for several.
            let is_one_group = group.is_default() || places.windows(2).all(|pair| pair[0] != pair[1]);
            let is_counted_alike = records().all(|own| !own.has_drift) || records().all(|own| own.is_whole);
            group.is_aligned = is_one_group && is_counted_alike && !group.name.is_empty();
            group.has_transfers = records().flat_map(|own| &own.lanes).any(|lane| lane.party != Party::Group);
            if group.members.is_empty() {
                group.members = match group.is_default() {
                    true => {
                        (0..assumed).map(Rank).chain(ranks.range(Rank(assumed)..).map(|own| *own.0)).collect()
                    }
                    false => group.records.keys().copied().collect(),
                };
            }
        }
        Self {
            recorder,
            motion,
            size,
            has_job_ranks: true,
            omits_unseen,
            groups,
            ranks,
            unusable: BTreeMap::new(),
            hosts: FxHashMap::default(),
            hang: OnceLock::new(),
            difference: OnceLock::new(),
        }
    }

    /// Who waits for whom. Nothing if nobody waits, or the job still moved.
    pub fn hang(&self) -> Option<&Hang> {
        self.hang.get_or_init(|| if self.motion == Motion::Running { None } else { Hang::of(self) }).as_ref()
    }

    /// The first operation on which ranks disagree.
    pub fn difference(&self) -> Option<&Difference> {
        self.difference.get_or_init(|| differences::first(self)).as_ref()
    }

    /// The ranks that have no recording of this recorder's own.
    pub fn absent(&self) -> impl Iterator<Item = Rank> {
        let is_absent =
            |rank: &Rank| self.ranks.get(rank).is_none_or(|own| own.recording.recorder != self.recorder);
        (0..self.size).map(Rank).filter(is_absent)
    }

    /// How many those are.
    pub fn absent_count(&self) -> usize {
        let present = self.ranks.values().filter(|own| own.recording.recorder == self.recorder).count();
        self.size as usize - present
    }

    /// Whether it shows collectives that completed, on enough ranks to speak for the job.
    pub fn shows_work(&self) -> bool {
        let recordings = || self.ranks.values().map(|own| &own.recording);
        let has_completed = |group: &GroupRecord| match &group.lanes[..] {
            [] => group.stated.is_some_and(|count| count > 0),
            lanes => lanes.iter().any(|lane| lane.completed > 0),
        };
        let absent = self.absent_count();
        let may_wait_for_absent = absent > 0 && recordings().any(|own| own.pending().next().is_some());
        matches!(self.recorder, Recorder::Flight | Recorder::Inspector)
            && absent * 2 < self.size as usize
            && !may_wait_for_absent
            && recordings().flat_map(|own| &own.groups).any(has_completed)
    }

    pub fn host(&self, rank: Rank) -> Option<&HostName> {
        self.ranks.get(&rank).and_then(|own| own.host.as_ref()).or(self.hosts.get(&rank))
    }

    pub fn record(&self, rank: Rank, group: usize) -> Option<&GroupRecord> {
        let place = *self.groups[group].records.get(&rank)?;
        Some(&self.ranks[&rank].recording.groups[place])
    }

    pub fn lane(&self, rank: Rank, group: usize, party: Party) -> Option<&Lane> {
        self.record(rank, group)?.lane(party)
    }

    /// Nothing if it is unknown.
    pub fn standing(&self, rank: Rank, group: usize, party: Party) -> Option<Standing> {
        if let Some(lane) = self.lane(rank, group, party) {
            return Some(Standing { enqueued: lane.enqueued, completed: lane.completed });
        } else if self.ranks.get(&rank)?.recording.is_partial {
            return None;
        }
        // Nothing of the lane is pending, and its entries have left the ring or were left out.
        let is_trusted = party == Party::Group && !self.groups[group].has_transfers;
        let stated =
            self.record(rank, group).filter(|own| is_trusted && !own.is_whole).and_then(|own| own.stated);
        Some(stated.map_or(Standing::default(), |count| Standing { enqueued: count, completed: count }))
    }
}

/// Groups are one if they have one name and one list of members. A record without members joins the group of its
/// name that has its rank.
fn gather_groups(recorder: Recorder, ranks: &mut BTreeMap<Rank, RankProgress>) -> Vec<Group> {
    let numbers_kinds_apart = matches!(recorder, Recorder::Ras | Recorder::Inspector);
    let mut groups = Vec::<Group>::new();
    let mut by_name = FxHashMap::<(Arc<str>, Option<Arc<str>>), Vec<usize>>::default();
    for own in ranks.values_mut() {
        own.groups = vec![0; own.recording.groups.len()];
    }
    for lists_members in [true, false] {
        for (&rank, own) in ranks.iter_mut() {
            let records = own.recording.groups.iter().enumerate();
            for (place, record) in records.filter(|(_, record)| record.members.is_empty() != lists_members) {
                let kind = numbers_kinds_apart.then(|| record.description.clone());
                let namesakes = by_name.entry((record.name.clone(), kind)).or_default();
                let is_it = |&index: &usize| match &groups[index].members {
                    members if lists_members => {
                        Arc::ptr_eq(members, &record.members) || *members == record.members
                    }
                    members => members.is_empty() || members.contains(&rank),
                };
                let index = namesakes.iter().copied().rfind(is_it).unwrap_or_else(|| {
                    namesakes.push(groups.len());
                    groups.push(Group {
                        name: record.name.clone(),
                        description: Arc::default(),
                        members: record.members.clone(),
                        records: BTreeMap::new(),
                        is_aligned: true,
                        has_transfers: false,
                    });
                    groups.len() - 1
                });
                let group = &mut groups[index];
                if group.description.is_empty() {
                    group.description = record.description.clone();
                }
                group.records.insert(rank, place);
                own.groups[place] = index;
            }
        }
    }
    groups
}

impl Group {
    pub fn is_default(&self) -> bool {
        &*self.name == GroupRecord::DEFAULT
    }

    /// The members that are seen in it.
    pub fn seen(&self) -> impl ExactSizeIterator<Item = Rank> + Clone {
        self.records.keys().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_garbled_rank_is_a_member_and_brings_no_millions_with_it() {
        let groups = vec![GroupRecord { name: GroupRecord::DEFAULT.into(), ..GroupRecord::default() }];
        let own =
            RankProgress::new("job.log".into(), None, Recording { groups, ..Recording::default() }.into());
        let members = |last: u32| {
            let ranks = [Rank(0), Rank(last)].map(|rank| (rank, own.clone())).into();
            Progress::new(Recorder::Watchdog, Motion::Stopped, 0, ranks).groups[0].members.clone()
        };
        assert_eq!(members(127).len(), 128);
        let garbled = members(4_000_000);
        assert!(garbled.len() < 300);
        assert_eq!(garbled.last(), Some(&Rank(4_000_000)));
    }
}
