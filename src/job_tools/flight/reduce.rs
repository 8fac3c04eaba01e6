//! Reduces a dump to what comparing ranks needs.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::dump::{Dump, RawEntry};
use super::groups::Group;
use super::habits::{is_usual, upcoming};
use super::launches::Launch;
use crate::types::recording::{Entry, Exchange, GroupRecord, Lane, Party, Recording, Span, State};
use crate::types::{OpKind, Operation};

/// The watchdog looks for completions this often, in microseconds.
pub const POLL: u64 = 100_000;
/// A rank that enqueued something less than this before its dump was written is at work.
const MOMENT: u64 = 1_000_000;
/// Of each group.
const PENDING_KEPT: usize = 16;
const EXCHANGES_KEPT: usize = 256;
const COMPLETED_KEPT: usize = 4;

type Parts = SmallVec<[(Party, u64); 1]>;

#[derive(Default)]
struct OpenLane {
    /// The number, the record and the call.
    steps: Vec<(u64, u64, usize)>,
    first_pending: Option<u64>,
}

#[derive(Default)]
struct OpenGroup {
    record: GroupRecord,
    collectives: OpenLane,
    transfers: BTreeMap<Party, OpenLane>,
    last_collective: Option<u64>,
    drift: u64,
    pending: usize,
    /// When the watchdog last saw one of its launches complete.
    progressed: u64,
}

/// Times are in microseconds.
#[derive(Default)]
struct Clock {
    first: Option<u64>,
    /// When the latest launch was seen to be complete.
    busy_until: u64,
    waited: u64,
}

pub fn reduce(dump: &Dump) -> Recording {
    let launches = dump.launches();
    let is_unbroken = dump.is_unbroken() && !dump.lacks_completed();
    let mut groups = open_groups(dump, is_unbroken);
    let mut clock = Clock::default();
    let mut entries = Vec::new();
    let written = time_of_writing(dump);
    let last_in_program = launches.iter().rposition(|launch| operation(dump, launch).source.is_some());
    for (place, launch) in launches.iter().enumerate() {
        let group = &mut groups[launch.entry.group];
        // A group's first launch holds the time that its connections take.
        let is_first = group.last_collective.is_none();
        let parts = group.add(dump, launch, is_unbroken);
        if launch.state == State::Completed && launch.entry.is_retired {
            group.add_completed(dump, launch, &parts, (!is_first).then_some(&mut clock));
        }
        let idle_ms =
            launch.entry.created.saturating_sub(launches[place.saturating_sub(1)].entry.created) / 1000;
        let is_kept = match launch.state {
            State::Completed => place + COMPLETED_KEPT >= launches.len() || Some(place) == last_in_program,
            State::Started => group.pending < 4 * PENDING_KEPT,
            State::Scheduled => group.pending < PENDING_KEPT,
        };
        group.pending += usize::from(launch.state != State::Completed);
        if is_kept {
            let pending_ms = pending_ms(launch, group.progressed, written);
            entries.push((place, entry(dump, launch, parts, idle_ms, pending_ms)));
        }
    }
    if let Some((place, oldest)) = entries.iter_mut().find(|(_, entry)| entry.state != State::Completed) {
        oldest.is_usual = is_usual(&launches[..=*place]);
    }

    let created = || dump.entries.iter().map(|entry| entry.created / 1000).filter(|&time| time > 0);
    Recording {
        nccl: dump.nccl,
        times: created().min().zip(created().max()),
        is_moving: written.zip(dump.entries.last()).is_some_and(|(now, last)| now < last.created + MOMENT),
        is_unprompted: dump.is_hooked,
        waited: (clock.waited, clock.busy_until.saturating_sub(clock.first.unwrap_or(u64::MAX))),
        groups: groups.into_iter().map(|group| group.finish(dump)).collect(),
        entries: entries.into_iter().map(|(_, entry)| entry).collect(),
        upcoming: upcoming(&launches).iter().map(|launch| operation(dump, launch).clone()).collect(),
        ..Recording::default()
    }
}

/// A dump has no time of its own. But what the watchdog has not yet retired, the dump itself looks at.
fn time_of_writing(dump: &Dump) -> Option<u64> {
    let unretired = dump.entries.iter().filter(|entry| !entry.is_retired);
    unretired.filter_map(|entry| entry.completed.or(entry.started)).max()
}

fn open_groups(dump: &Dump, is_unbroken: bool) -> Vec<OpenGroup> {
    let is_whole = is_unbroken && dump.entries.first().is_none_or(|first| first.record == 0);
    let is_timed = dump.entries.iter().any(|entry| entry.started.is_some() || entry.state == State::Started)
        || dump.groups.iter().any(|group| group.status.is_some_and(|status| status.is_timed));
    let open = |group: &Group| OpenGroup {
        record: GroupRecord {
            name: group.name.clone(),
            description: group.description.clone(),
            members: group.members.clone(),
            stated: group.status.map(|status| status.enqueued),
            is_whole,
            is_timed,
            ..GroupRecord::default()
        },
        ..OpenGroup::default()
    };
    dump.groups.iter().map(open).collect()
}

impl OpenGroup {
    /// Numbers a launch in each of its lanes.
    fn add(&mut self, dump: &Dump, launch: &Launch<'_>, is_unbroken: bool) -> Parts {
        let entry = launch.entry;
        // The recorder can be reset, which numbers its records from 0 again.
        if self.last_collective.is_none() && entry.collective.max(entry.transfer) > 1 {
            self.record.is_whole = false;
        }
        let previous = self.last_collective.replace(entry.collective).or(self.record.is_whole.then_some(0));
        let own = std::slice::from_ref(&launch.entry);
        let members = if launch.members.is_empty() { own } else { &launch.members };
        let is_pending = launch.state != State::Completed;

        // An end without members is that of a batch which the ring has cut.
        if !dump.kind_of(members[0]).is_transfer() && dump.kind_of(members[0]) != OpKind::Batch {
            let number = entry.collective.saturating_sub(self.drift);
            self.collectives.add(number, entry, is_pending);
            if dump.kind_of(entry) == OpKind::AllToAll {
                let (sent, expected) = entry.exchanged;
                self.record.exchanges.push(Exchange { number, sent, expected });
            }
            return [(Party::Group, number)].into();
        }
        if dump.may_drift && is_unbroken && previous.is_some_and(|previous| previous + 1 == entry.collective)
        {
            self.record.has_drift = true;
            self.drift += u64::from(self.record.is_whole);
        }
        let mut parts = Parts::new();
        for member in members {
            if let Some(party) = self.party(dump, member) {
                let lane = self.transfers.entry(party).or_default();
                let number = lane.steps.len() as u64 + 1;
                lane.add(number, member, is_pending);
                parts.push((party, number));
            }
        }
        parts
    }

    /// An entry names its peer by the rank in the group.
    fn party(&self, dump: &Dump, entry: &RawEntry) -> Option<Party> {
        let (call, peer) = &dump.calls[entry.call];
        let peer = match &*self.record.members {
            [] if &*self.record.name == GroupRecord::DEFAULT => (*peer)?,
            members => *members.get(peer.as_ref()?.index())?,
        };
        match call.kind {
            OpKind::Send => Some(Party::To(peer)),
            OpKind::Receive => Some(Party::From(peer)),
            _ => None,
        }
    }

    fn add_completed(&mut self, dump: &Dump, launch: &Launch<'_>, parts: &Parts, clock: Option<&mut Clock>) {
        let entry = launch.entry;
        let call = &dump.calls[entry.call].0;
        self.progressed = self.progressed.max(entry.completed.unwrap_or(0));
        self.record.is_timed &= entry.started.is_some();
        let number = if let [(Party::Group, number)] = parts[..] { Some(number) } else { None };
        let joins_all = call.kind.synchronizes() && call.size != Some(0);
        if joins_all && let Some(number) = number {
            self.record.synchronized = number;
        }
        let Some((clock, completed)) = clock.zip(entry.completed) else { return };
        let first = *clock.first.get_or_insert(entry.created);
        // It cannot have begun before the one ahead of it ended, which was at most one poll before that was seen.
        let earliest = clock.busy_until.saturating_sub(POLL);
        let micros = entry.duration.unwrap_or(completed.saturating_sub(entry.created.max(earliest)));
        let new_time =
            entry.duration.unwrap_or(completed.saturating_sub(entry.created.max(clock.busy_until)));
        clock.waited += new_time;
        clock.busy_until = clock.busy_until.max(completed);
        if let Some(number) = number
            && (joins_all || call.kind == OpKind::AllToAll)
            && (entry.duration.is_some() || !self.record.is_timed)
            && self.record.spans.last().is_none_or(|last| last.number < number)
        {
            let is_queued = entry.duration.is_none() && entry.created < earliest;
            self.record.spans.push(Span::new(
                number,
                micros,
                entry.created.saturating_sub(first) / 1000,
                is_queued,
            ));
        }
    }

    fn finish(mut self, dump: &Dump) -> GroupRecord {
        let lanes = [(Party::Group, self.collectives)].into_iter().chain(self.transfers);
        self.record.lanes = lanes.filter_map(|(party, lane)| lane.finish(party, dump)).collect();
        self.record.spans = latest(&self.record.spans, Span::KEPT);
        self.record.exchanges = latest(&self.record.exchanges, EXCHANGES_KEPT);
        self.record
    }
}

impl OpenLane {
    fn add(&mut self, number: u64, entry: &RawEntry, is_pending: bool) {
        self.steps.push((number, entry.record, entry.call));
        if is_pending {
            self.first_pending.get_or_insert(number);
        }
    }

    fn finish(self, party: Party, dump: &Dump) -> Option<Lane> {
        let enqueued = self.steps.last()?.0;
        let completed = self.first_pending.map_or(enqueued, |first| first.saturating_sub(1));
        Some(
            Lane::new(party, enqueued, completed).with_history(self.steps, |call| dump.calls[call].0.clone()),
        )
    }
}

fn latest<T: Copy>(all: &[T], most: usize) -> Vec<T> {
    all[all.len().saturating_sub(most)..].to_vec()
}

/// The entry that closes a batch is made by PyTorch, and the members by the program.
fn operation<'d>(dump: &'d Dump, launch: &Launch<'_>) -> &'d Operation {
    &dump.calls[launch.members.first().unwrap_or(&launch.entry).call].0
}

/// A timeout counts from the call. Short of that, the time spent queued behind work that completed is no wait.
fn pending_ms(launch: &Launch<'_>, progressed: u64, written: Option<u64>) -> Option<u64> {
    let raw = launch.entry;
    if launch.state == State::Completed {
        return None;
    } else if raw.is_retired {
        // Early releases retire what has timed out.
        return raw.timeout_ms;
    }
    let written = written?;
    let millis_since = |time: u64| written.saturating_sub(time) / 1000;
    let has_timed_out = raw.timeout_ms.is_some_and(|timeout| millis_since(raw.created) >= timeout);
    Some(millis_since(if has_timed_out { raw.created } else { raw.created.max(progressed) }))
}

fn entry(dump: &Dump, launch: &Launch<'_>, parts: Parts, idle_ms: u64, pending_ms: Option<u64>) -> Entry {
    let raw = launch.entry;
    let first = operation(dump, launch).clone();
    let operation = match launch.members.len() {
        2.. if first.kind.is_transfer() => {
            Operation { source: first.source, caller: first.caller, ..Operation::named("coalesced") }
        }
        _ if first.kind.is_transfer() => first,
        _ => dump.calls[raw.call].0.clone(),
    };
    Entry {
        record: raw.record,
        group: raw.group,
        parts,
        operation,
        state: launch.state,
        pending_ms,
        timeout_ms: raw.timeout_ms,
        idle_ms,
        is_usual: None,
    }
}
