//! Decides which operations each rank has entered, and so who is missing from each.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Progress, RankProgress};
use crate::types::Rank;
use crate::types::recording::{GroupRecord, Party, State};

/// An operation in which ranks wait.
#[derive(Debug)]
pub struct Wait {
    pub group: usize,
    pub waiters: Vec<Rank>,
    /// A waiter and its entry: one with a line of the user's program, if any has.
    pub example: (Rank, usize),
    /// Those who have not entered it.
    pub awaited: Vec<Rank>,
    /// Those of whom that is not known.
    pub unknown: Vec<Rank>,
    /// Its other ends are taken to be the first that are pending, for lack of a common count.
    pub is_guessed: bool,
}

/// The places, among their entries, of the operations that the ranks have entered.
pub type Entered = BTreeMap<Rank, Vec<usize>>;

/// How a send finds its receive once a ring has wrapped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pairing {
    /// The first that are pending on both sides belong together. That is wrong for a send that was buffered.
    Pending,
    /// Both sides count from the last collective that they shared. That is wrong for a transfer that spans it.
    SinceCollective,
}

/// The CPU runs ahead, so a rank is in its oldest pending operation, unless timing tells more. A watchdog reports
/// operations in no order, so all of those count.
pub fn entered(progress: &Progress, trusts_timing: bool) -> Entered {
    let of_rank = |own: &RankProgress| {
        let recording = &own.recording;
        let oldest = recording.entries.iter().position(|entry| entry.state != State::Completed);
        let is_entered = |&place: &usize| match &recording.entries[place] {
            entry if entry.state == State::Completed => false,
            entry if trusts_timing && recording.groups[entry.group].is_timed => entry.state == State::Started,
            _ => recording.is_partial || Some(place) == oldest,
        };
        (0..recording.entries.len()).filter(is_entered).collect()
    };
    progress.ranks.iter().map(|(&rank, own)| (rank, of_rank(own))).collect()
}

pub fn waits(progress: &Progress, entered: &Entered, pairing: Pairing) -> Vec<Wait> {
    let mut waits = Vec::<Wait>::new();
    let mut collectives = FxHashMap::default();
    for (&rank, places) in entered {
        for &place in places {
            let entry = progress.entry((rank, place));
            let group = progress.ranks[&rank].groups[entry.group];
            let base = if progress.groups[group].is_aligned {
                0
            } else {
                completed(progress, rank, group, Party::Group)
            };
            let shared =
                |number: u64| *collectives.entry((group, number.saturating_sub(base))).or_insert(waits.len());
            let index = entry.number().map_or(waits.len(), shared);
            if index == waits.len() {
                waits.push(wait(progress, entered, (rank, place), pairing));
            }
            let wait = &mut waits[index];
            wait.waiters.push(rank);
            if progress.entry(wait.example).operation.source.is_none() && entry.operation.source.is_some() {
                wait.example = (rank, place);
            }
        }
    }
    waits
}

fn completed(progress: &Progress, rank: Rank, group: usize, party: Party) -> u64 {
    progress.standing(rank, group, party).unwrap_or_default().completed
}

fn wait(progress: &Progress, entered: &Entered, example: (Rank, usize), pairing: Pairing) -> Wait {
    let rank = example.0;
    let entry = progress.entry(example);
    let group = progress.ranks[&rank].groups[entry.group];
    let mut wait = Wait {
        group,
        waiters: Vec::new(),
        example,
        awaited: Vec::new(),
        unknown: Vec::new(),
        is_guessed: false,
    };
    let is_whole = |rank| progress.record(rank, group).is_none_or(|record| record.is_whole);
    for &(party, number) in &entry.parts {
        let (peers, theirs) = match &party {
            Party::Group => (&*progress.groups[group].members, Party::Group),
            Party::To(peer) => (std::slice::from_ref(peer), Party::From(rank)),
            Party::From(peer) => (std::slice::from_ref(peer), Party::To(rank)),
        };
        let ahead = number.saturating_sub(completed(progress, rank, group, party));
        for &peer in peers.iter().filter(|&&peer| peer != rank) {
            let counted = match party {
                Party::Group => progress.groups[group].is_aligned.then_some(number),
                _ if is_whole(rank) && is_whole(peer) => Some(number),
                _ if pairing == Pairing::Pending => None,
                _ => since_collective(progress, group, [(rank, party), (peer, theirs)], number),
            };
            let is_partial = progress.ranks.get(&peer).is_some_and(|own| own.recording.is_partial);
            let is_comparable = counted.is_some() || !is_partial;
            let standing = if is_comparable { progress.standing(peer, group, theirs) } else { None };
            let Some(standing) = standing else {
                wait.unknown.push(peer);
                continue;
            };
            wait.is_guessed |= counted.is_none();
            let number = counted.unwrap_or(standing.completed.saturating_add(ahead));
            let is_it = |&place: &usize| {
                let entry = progress.entry((peer, place));
                progress.ranks[&peer].groups[entry.group] == group && entry.parts.contains(&(theirs, number))
            };
            let has_entered = number <= standing.completed || is_partial || entered[&peer].iter().any(is_it);
            if number > standing.enqueued || !has_entered {
                wait.awaited.push(peer);
            }
        }
    }
    for ranks in [&mut wait.awaited, &mut wait.unknown] {
        ranks.sort_unstable();
        ranks.dedup();
    }
    wait
}

/// The number that the second end gives to the first end's transfer `number`.
fn since_collective(progress: &Progress, group: usize, ends: [(Rank, Party); 2], number: u64) -> Option<u64> {
    let last_shared = |&shared: &usize| {
        let [ours, theirs] = ends.map(|(rank, _)| progress.record(rank, shared));
        let last = ours?.synchronized.min(theirs?.synchronized);
        let record = |own: &GroupRecord| Some(own.lane(Party::Group)?.get(last)?.record);
        progress.groups[shared].is_aligned.then_some([record(ours?)?, record(theirs?)?])
    };
    let records = progress.ranks[&ends[0].0].groups.iter().filter_map(last_shared).max()?;
    let [ours, theirs] = [0, 1].map(|end| {
        let (rank, party) = ends[end];
        let steps = progress.lane(rank, group, party).into_iter().flat_map(|lane| lane.steps());
        steps.take_while(|step| step.record < records[end]).count() as u64
    });
    (number > ours).then(|| theirs.saturating_add(number - ours))
}
