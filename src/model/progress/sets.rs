//! Sorts recordings into jobs. A dump names no job, and a later job overwrites only the ranks that dump.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::model::Model;
use crate::types::recording::{GroupRecord, Party, Recorder, Recording};
use crate::types::{JobId, Rank};

/// A job starts no sooner than this after another's last operation.
const RESTART_MS: u64 = 5_000;
/// Hosts' clocks are taken to differ by less, unless most dumps say otherwise.
const CLOCKS_MS: u64 = 120_000;
const LEFT_OVER: &str = "an earlier job left it, and it was set aside";

/// The recordings of one job, by their places in [`Model::recordings`].
#[derive(Debug)]
pub(super) struct Set {
    pub recorder: Recorder,
    pub job: Option<JobId>,
    pub places: Vec<usize>,
}

/// A set that is still being gathered, with the times of its ranks' first and last operations.
struct Pool {
    set: Set,
    times: FxHashMap<Rank, (u64, u64)>,
    ended: Option<u64>,
}

impl Pool {
    /// The pickle and the JSON of one process start or end at the same moment.
    fn has_room_for(&self, dump: &Recording) -> bool {
        let taken = dump.rank.and_then(|rank| self.times.get(&rank));
        taken.zip(dump.times).is_none_or(|(a, b)| a.0 == b.0 || a.1 == b.1)
    }
}

impl Model {
    pub(super) fn recording(&self, place: usize) -> &Recording {
        &self.recordings[place].1
    }

    pub(super) fn path_of(&self, place: usize) -> &str {
        &self.inputs[self.recordings[place].0 as usize].path
    }

    /// Inspector's processes are one job if communicators join them.
    pub(super) fn inspector_sets(&self) -> Vec<Set> {
        let places =
            (0..self.recordings.len()).filter(|&place| self.recording(place).recorder == Recorder::Inspector);
        let mut joined = UnionFind::new(self.recordings.len());
        let mut firsts = FxHashMap::default();
        for place in places.clone() {
            for group in &self.recording(place).groups {
                joined.union(*firsts.entry(&group.name).or_insert(place), place);
            }
        }
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        places.for_each(|place| sets.entry(joined.find(place)).or_default().push(place));
        sets.into_values().map(|places| Set { recorder: Recorder::Inspector, job: None, places }).collect()
    }

    /// Also returns the dumps that are set aside, each with the reason.
    pub(super) fn dump_sets(&self) -> (Vec<Set>, Vec<(usize, &'static str)>) {
        let mut aside = Vec::new();
        let mut drop_earlier = |places: &mut Vec<usize>| {
            let earlier = self.earlier_dumps(places);
            places.retain(|place| !earlier.contains(place));
            aside.extend(earlier.into_iter().map(|place| (place, LEFT_OVER)));
        };
        // On a node's own disk, an earlier job's dumps may have the ranks that now run on another node.
        let mut folders = self.dump_folders();
        folders.iter_mut().for_each(&mut drop_earlier);
        let mut sets = self.pooled(folders);
        for set in &mut sets {
            drop_earlier(&mut set.places);
            let merit = |&place: &usize| {
                let own = self.recording(place);
                let has_frames = own.entries.iter().any(|entry| entry.operation.source.is_some());
                (own.rank, Reverse((own.damage.is_none(), own.times.map(|times| times.1), has_frames)))
            };
            set.places.sort_by_cached_key(merit);
            set.places.dedup_by_key(|place| self.recording(*place).rank);
        }
        (sets, aside)
    }

    /// One path on several nodes is one folder.
    fn dump_folders(&self) -> Vec<Vec<usize>> {
        let mut folders = BTreeMap::<&str, Vec<usize>>::new();
        for (place, (_, own)) in self.recordings.iter().enumerate() {
            if own.recorder == Recorder::Flight && own.rank.is_some() {
                let path = self.path_of(place);
                let on_node = own.process.as_ref().and_then(|(node, _)| path.strip_prefix(node.as_str()));
                let path = on_node.and_then(|rest| rest.strip_prefix(':')).unwrap_or(path);
                folders
                    .entry(path.rsplit_once('/').map_or("", |(folder, _)| folder))
                    .or_default()
                    .push(place);
            }
        }
        folders.into_values().collect()
    }

    /// Each node may have a folder of its own, so folders are one job until a rank comes twice.
    fn pooled(&self, folders: Vec<Vec<usize>>) -> Vec<Set> {
        let mut pools = Vec::<Pool>::new();
        for places in folders {
            let job = JobId::in_path(self.path_of(places[0]));
            let dumps = || places.iter().map(|&place| self.recording(place));
            let ended = dumps().filter_map(|own| Some(own.times?.1)).max();
            let is_far = |pool: &Pool| pool.ended.zip(ended).is_some_and(|(a, b)| a.abs_diff(b) > CLOCKS_MS);
            let has_room = |pool: &Pool| pool.set.job == job && dumps().all(|own| pool.has_room_for(own));
            // Neighbouring folders belong together, unless an earlier job's time fits better.
            let last = pools.len().checked_sub(1).filter(|&last| has_room(&pools[last]));
            let near = pools.iter().rposition(|pool| !is_far(pool) && has_room(pool));
            let index = near.or(last).unwrap_or(pools.len());
            if index == pools.len() {
                let set = Set { recorder: Recorder::Flight, job, places: Vec::new() };
                pools.push(Pool { set, times: FxHashMap::default(), ended });
            }
            let pool = &mut pools[index];
            pool.times.extend(dumps().filter_map(|own| own.rank.zip(own.times)));
            pool.ended = pool.ended.max(ended);
            pool.set.places.extend(&places);
        }
        pools.into_iter().map(|pool| pool.set).collect()
    }

    /// Those that ended before the latest began, unless a wrong clock explains that better.
    fn earlier_dumps(&self, places: &[usize]) -> BTreeSet<usize> {
        let mut timed: Vec<_> =
            places.iter().filter_map(|&place| Some((self.recording(place).times?, place))).collect();
        timed.sort_by_key(|&((_, last), place)| (Reverse(last), place));
        let Some(&((mut began, ended), _)) = timed.first() else { return BTreeSet::new() };
        let overlaps = |&&((first, last), _): &&((u64, u64), usize)| {
            let does = last.saturating_add(RESTART_MS) >= began;
            if does {
                began = began.min(first);
            }
            does
        };
        let (latest, older) = timed.split_at(timed.iter().take_while(overlaps).count());

        let mut groups = FxHashMap::default();
        for &(_, place) in latest {
            groups.extend(self.recording(place).groups.iter().map(|group| (&*group.name, group)));
        }
        let ranks: BTreeSet<_> = latest.iter().map(|&(_, place)| self.recording(place).rank).collect();
        let is_at_odds = |place: usize| {
            let own = self.recording(place);
            ranks.contains(&own.rank)
                || own
                    .groups
                    .iter()
                    .any(|group| groups.get(&*group.name).is_some_and(|other| contradict(group, other)))
        };
        let is_long_ago = |&&((_, last), place): &&((u64, u64), usize)| {
            let timeout = self.recording(place).entries.iter().filter_map(|entry| entry.timeout_ms).max();
            ended - last > CLOCKS_MS.saturating_add(timeout.unwrap_or(0))
        };
        let mut earlier: BTreeSet<_> = if older.iter().any(|&(_, place)| is_at_odds(place)) {
            older.iter().map(|&(_, place)| place).collect()
        } else if older.len() > latest.len() {
            BTreeSet::new()
        } else {
            older.iter().filter(is_long_ago).map(|&(_, place)| place).collect()
        };
        // A dump without entries has no times.
        let untimed = places.iter().copied().filter(|&place| self.recording(place).times.is_none());
        earlier.extend(untimed.filter(|&place| self.recording(place).damage.is_none() && is_at_odds(place)));
        earlier
    }
}

/// Whether two records of groups with one name cannot be from one moment of one job.
fn contradict(a: &GroupRecord, b: &GroupRecord) -> bool {
    let is_listed = !a.members.is_empty() && !b.members.is_empty();
    if is_listed && a.members != b.members {
        // Groups that one call splits off may share a name, but no rank.
        return a.members.iter().take(8).any(|rank| b.members.contains(rank));
    }
    let Some((ours, theirs)) = a.lane(Party::Group).zip(b.lane(Party::Group)) else { return false };
    let common = ours.enqueued.min(theirs.enqueued);
    let differ = ours
        .get(common)
        .zip(theirs.get(common))
        .is_some_and(|(x, y)| x.operation.terms() != y.operation.terms());
    differ || a.synchronized > theirs.enqueued || b.synchronized > ours.enqueued
}
