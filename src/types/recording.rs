//! How far one rank has got in each of its groups, and how it got there.
//!
//! Its size does not follow the entries that were recorded: ranks that made the same calls share one
//! [`History`], and of everything else only so much is kept.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{HostName, Operation, Rank, Version};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recorder {
    /// A dump of PyTorch's flight recorder.
    #[default]
    Flight,
    /// PyTorch's watchdogs, in a log.
    Watchdog,
    /// NCCL's COLL lines.
    Calls,
    Ras,
    Inspector,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recording {
    pub recorder: Recorder,
    /// In the whole job.
    pub rank: Option<Rank>,
    pub process: Option<(HostName, u32)>,
    pub nccl: Option<Version>,
    /// Why nothing else is known.
    pub damage: Option<String>,
    /// When its first and its last operation were enqueued, in milliseconds since 1970 by its host's clock.
    pub times: Option<(u64, u64)>,
    /// It was still enqueuing operations when it was written.
    pub is_moving: bool,
    /// Its recorder writes only when its own rank fails, so a rank that is merely late leaves none.
    pub is_unprompted: bool,
    /// It may wait in operations that are not here, and a group that is absent says nothing.
    pub is_partial: bool,
    /// Microseconds spent in operations, and the microseconds in which they fell.
    pub waited: (u64, u64),
    pub groups: Vec<GroupRecord>,
    /// The oldest pending operations of each group and the last completed ones, oldest first.
    pub entries: Vec<Entry>,
    /// Where nothing is pending: what followed its last operations the time before.
    pub upcoming: Vec<Operation>,
}

/// One rank's view of a process group or a communicator.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupRecord {
    pub name: Arc<str>,
    /// What the program calls it. NCCL numbers each kind of collective apart, so for its tools this is the kind.
    pub description: Arc<str>,
    /// The job's ranks, in the group's order. Empty if they are unknown.
    pub members: Arc<[Rank]>,
    /// The rank's place in the group and the group's size, where `members` does not tell.
    pub place: Option<(Rank, u32)>,
    /// Sorted by party.
    pub lanes: Vec<Lane>,
    /// The recorder's own count of what was enqueued, which sends and receives overwrite with theirs.
    pub stated: Option<u64>,
    /// The last collective whose completion proves that all members entered it.
    pub synchronized: u64,
    /// It has every operation since the first, so its sends and receives can be paired by counting.
    pub is_whole: bool,
    /// Sends and receives used up collectives' numbers, as before PyTorch 2.6.
    pub has_drift: bool,
    /// It tells a running operation from a queued one.
    pub is_timed: bool,
    /// Of the latest completed collectives, in order.
    pub spans: Vec<Span>,
    /// Of the latest all-to-alls, in order.
    pub exchanges: Vec<Exchange>,
}

/// Whom an operation is with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    Group,
    To(Rank),
    From(Rank),
}

/// A rank's operations with one party. They complete in order, and are numbered from 1.
#[derive(Debug, Clone, PartialEq)]
pub struct Lane {
    pub party: Party,
    pub enqueued: u64,
    pub completed: u64,
    /// What the numbers and the records in `history` count from.
    pub origin: (u64, u64),
    pub history: Arc<History>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct History {
    pub operations: Vec<Operation>,
    /// In the order of their numbers.
    pub steps: Vec<HistoryStep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HistoryStep {
    pub number: u32,
    pub record: u32,
    /// An index into [`History::operations`].
    pub operation: u32,
}

/// An operation in its place.
#[derive(Debug, Clone, Copy)]
pub struct Numbered<'a> {
    pub number: u64,
    pub record: u64,
    pub operation: &'a Operation,
}

/// How long a rank spent in one collective.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub number: u64,
    pub micros: u32,
    /// Milliseconds after some moment, on the rank's own clock; the top bit is [`Span::is_queued`].
    at: u32,
}

/// The elements that a rank put into an all-to-all, and those that it expected from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exchange {
    pub number: u64,
    pub sent: u64,
    pub expected: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Scheduled,
    Started,
    Completed,
}

/// One launch: a collective, a send, a receive, or a batch of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// Where its recorder has it.
    pub record: u64,
    /// An index into [`Recording::groups`].
    pub group: usize,
    /// Its number in each lane that it is in.
    pub parts: SmallVec<[(Party, u64); 1]>,
    pub operation: Operation,
    pub state: State,
    /// How long it is known to have been pending while its group completed nothing; its whole time if it timed out.
    pub pending_ms: Option<u64>,
    pub timeout_ms: Option<u64>,
    /// How long the rank had enqueued nothing before it.
    pub idle_ms: u64,
    /// Whether it has followed the rank's previous operation before. Unknown if that one is new too.
    pub is_usual: Option<bool>,
}

impl Span {
    /// How many are kept for each group.
    pub const KEPT: usize = 1024;
    const QUEUED: u32 = 1 << 31;

    pub fn new(number: u64, micros: u64, at_ms: u64, is_queued: bool) -> Self {
        let at = at_ms.min(u64::from(Self::QUEUED - 1)) as u32;
        let micros = micros.try_into().unwrap_or(u32::MAX);
        Self { number, micros, at: if is_queued { at | Self::QUEUED } else { at } }
    }

    pub fn at_ms(self) -> u32 {
        self.at & !Self::QUEUED
    }

    /// It was enqueued while earlier work still ran, so it may hold some of that work's time.
    pub fn is_queued(self) -> bool {
        self.at & Self::QUEUED != 0
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Started => "started",
            Self::Completed => "completed",
        }
    }
}

impl Entry {
    /// A collective of which nothing more is known.
    pub fn collective(record: u64, group: usize, number: u64, operation: Operation, state: State) -> Self {
        Self {
            record,
            group,
            parts: [(Party::Group, number)].into(),
            operation,
            state,
            pending_ms: None,
            timeout_ms: None,
            idle_ms: 0,
            is_usual: None,
        }
    }

    /// Its number among its group's collectives.
    pub fn number(&self) -> Option<u64> {
        self.parts.iter().find(|(party, _)| *party == Party::Group).map(|&(_, number)| number)
    }

    pub fn has_timed_out(&self) -> bool {
        self.pending_ms.zip(self.timeout_ms).is_some_and(|(pending, timeout)| pending >= timeout)
    }
}

impl Recording {
    pub fn pending(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries.iter().filter(|entry| entry.state != State::Completed)
    }
}

impl GroupRecord {
    /// PyTorch's name for the group of all ranks.
    pub const DEFAULT: &str = "0";

    pub fn lane(&self, party: Party) -> Option<&Lane> {
        self.lanes.binary_search_by_key(&party, |lane| lane.party).ok().map(|place| &self.lanes[place])
    }
}

impl Lane {
    pub fn new(party: Party, enqueued: u64, completed: u64) -> Self {
        Self { party, enqueued, completed, origin: (0, 0), history: Arc::default() }
    }

    /// Takes each operation's number, record and key, and leaves out those whose number or record falls back.
    pub fn with_history<K: Copy + Eq + std::hash::Hash>(
        self,
        steps: impl IntoIterator<Item = (u64, u64, K)>,
        mut describe: impl FnMut(K) -> Operation,
    ) -> Self {
        let mut history = History::default();
        let mut places = FxHashMap::default();
        let mut origin = None;
        for (number, record, key) in steps {
            let (first_number, first_record) = *origin.get_or_insert((number, record));
            let offset = |value: u64, first| u32::try_from(value.checked_sub(first)?).ok();
            let Some((number, record)) = offset(number, first_number).zip(offset(record, first_record))
            else {
                continue;
            };
            if history.steps.last().is_some_and(|last| last.number >= number) {
                continue;
            }
            let operation = *places.entry(key).or_insert_with(|| {
                history.operations.push(describe(key));
                history.operations.len() as u32 - 1
            });
            history.steps.push(HistoryStep { number, record, operation });
        }
        history.steps.shrink_to_fit();
        Self { origin: origin.unwrap_or_default(), history: Arc::new(history), ..self }
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = Numbered<'_>> + Clone {
        self.history.steps.iter().map(|step| self.numbered(step))
    }

    pub fn get(&self, number: u64) -> Option<Numbered<'_>> {
        let offset = u32::try_from(number.checked_sub(self.origin.0)?).ok()?;
        let steps = &self.history.steps;
        let in_place = steps.get(offset as usize).filter(|step| step.number == offset);
        let searched = || Some(&steps[steps.binary_search_by_key(&offset, |step| step.number).ok()?]);
        in_place.or_else(searched).map(|step| self.numbered(step))
    }

    fn numbered(&self, step: &HistoryStep) -> Numbered<'_> {
        Numbered {
            number: self.origin.0.saturating_add(step.number.into()),
            record: self.origin.1.saturating_add(step.record.into()),
            operation: &self.history.operations[step.operation as usize],
        }
    }
}

/// Holds one copy of what many ranks have alike.
#[derive(Debug, Clone, Default)]
pub struct Sharing {
    histories: FxHashSet<Arc<History>>,
    members: FxHashSet<Arc<[Rank]>>,
}

impl Sharing {
    pub fn share(&mut self, mut recording: Recording) -> Arc<Recording> {
        fn intern<T: Eq + std::hash::Hash + ?Sized>(known: &mut FxHashSet<Arc<T>>, value: &mut Arc<T>) {
            match known.get(value) {
                Some(first) => *value = first.clone(),
                None => _ = known.insert(value.clone()),
            }
        }
        for group in &mut recording.groups {
            intern(&mut self.members, &mut group.members);
            group.lanes.iter_mut().for_each(|lane| intern(&mut self.histories, &mut lane.history));
        }
        Arc::new(recording)
    }
}
