//! The stored form of a recording, which format 2 adds, and the way there and back.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::step_kind::{Checked, count};
use crate::types::recording::{self as live, History, HistoryStep, Party, Recorder, Span};
use crate::types::{self, Rank};

/// Of the groups of one recording, and of the distinct groups of one summary.
const MOST_MEMBERS: u64 = 4 * Rank::LIMIT as u64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Recording {
    source: Source,
    rank: Option<u32>,
    /// The host and the process id.
    process: Option<(String, u32)>,
    nccl: Option<String>,
    damage: Option<String>,
    /// Milliseconds since 1970, of the first and the last operation.
    times: Option<(u64, u64)>,
    moving: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unprompted: bool,
    /// Microseconds in operations, and in all.
    waited: (u64, u64),
    groups: Vec<Group>,
    entries: Vec<Entry>,
    upcoming: Vec<Operation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Source {
    FlightRecorder,
    NcclInspector,
}

#[derive(Debug, Serialize, Deserialize)]
struct Group {
    name: String,
    description: String,
    /// Runs of ranks: the first, the distance between them, and how many.
    members: Vec<(u32, u32, u32)>,
    /// The rank in the group, and the group's size.
    place: Option<(u32, u32)>,
    lanes: Vec<Lane>,
    stated: Option<u64>,
    synchronized: u64,
    whole: bool,
    drift: bool,
    timed: bool,
    /// The number less the one before, microseconds, milliseconds less those before, and whether it was queued.
    spans: Vec<(u64, u32, i64, bool)>,
    /// The number, and the elements sent and expected.
    exchanges: Vec<(u64, u64, u64)>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum With {
    Group,
    To(u32),
    From(u32),
}

#[derive(Debug, Serialize, Deserialize)]
struct Lane {
    with: With,
    enqueued: u64,
    completed: u64,
    /// The first step's number and record.
    origin: (u64, u64),
    operations: Vec<Operation>,
    /// The number and the record, each less the one before, and an index into `operations`.
    steps: Vec<(u32, i64, u32)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Operation {
    name: String,
    size: Option<u64>,
    shape: Option<String>,
    dtype: Option<String>,
    /// The file, the line and the function, innermost first.
    frames: Vec<(String, u32, String)>,
    backward: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    Scheduled,
    Started,
    Completed,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    record: u64,
    group: usize,
    parts: Vec<(With, u64)>,
    operation: Operation,
    state: State,
    pending_ms: Option<u64>,
    timeout_ms: Option<u64>,
    idle_ms: u64,
    usual: Option<bool>,
}

pub fn store(own: &live::Recording) -> Recording {
    let entry = |entry: &live::Entry| Entry {
        record: entry.record,
        group: entry.group,
        parts: entry.parts.iter().map(|&(party, number)| (store_party(party), number)).collect(),
        operation: store_operation(&entry.operation),
        state: match entry.state {
            live::State::Scheduled => State::Scheduled,
            live::State::Started => State::Started,
            live::State::Completed => State::Completed,
        },
        pending_ms: entry.pending_ms,
        timeout_ms: entry.timeout_ms,
        idle_ms: entry.idle_ms,
        usual: entry.is_usual,
    };
    Recording {
        source: if own.recorder == Recorder::Inspector {
            Source::NcclInspector
        } else {
            Source::FlightRecorder
        },
        rank: own.rank.map(|rank| rank.0),
        process: own.process.as_ref().map(|(host, pid)| (host.to_string(), *pid)),
        nccl: own.nccl.map(|version| version.to_string()),
        damage: own.damage.clone(),
        times: own.times,
        moving: own.is_moving,
        unprompted: own.is_unprompted,
        waited: own.waited,
        groups: own.groups.iter().map(store_group).collect(),
        entries: own.entries.iter().map(entry).collect(),
        upcoming: own.upcoming.iter().map(store_operation).collect(),
    }
}

fn store_group(group: &live::GroupRecord) -> Group {
    let mut members = Vec::<(u32, u32, u32)>::new();
    for &Rank(rank) in group.members.iter() {
        match members.last_mut() {
            Some((first, stride, count @ 1)) if rank > *first => (*stride, *count) = (rank - *first, 2),
            Some((first, stride, count)) if *count > 1 && rank == *first + *stride * *count => *count += 1,
            _ => members.push((rank, 1, 1)),
        }
    }
    let before = [Span::new(0, 0, 0, false)].into_iter().chain(group.spans.iter().copied());
    let span = |(span, before): (&Span, Span)| {
        (
            span.number - before.number,
            span.micros,
            i64::from(span.at_ms()) - i64::from(before.at_ms()),
            span.is_queued(),
        )
    };
    Group {
        name: group.name.to_string(),
        description: group.description.to_string(),
        members,
        place: group.place.map(|(rank, size)| (rank.0, size)),
        lanes: group.lanes.iter().map(store_lane).collect(),
        stated: group.stated,
        synchronized: group.synchronized,
        whole: group.is_whole,
        drift: group.has_drift,
        timed: group.is_timed,
        spans: group.spans.iter().zip(before).map(span).collect(),
        exchanges: group.exchanges.iter().map(|own| (own.number, own.sent, own.expected)).collect(),
    }
}

fn store_lane(lane: &live::Lane) -> Lane {
    let steps = &lane.history.steps;
    let before = [&HistoryStep { number: 0, record: 0, operation: 0 }].into_iter().chain(steps);
    let step = |(step, before): (&HistoryStep, &HistoryStep)| {
        (step.number - before.number, i64::from(step.record) - i64::from(before.record), step.operation)
    };
    Lane {
        with: store_party(lane.party),
        enqueued: lane.enqueued,
        completed: lane.completed,
        origin: lane.origin,
        operations: lane.history.operations.iter().map(store_operation).collect(),
        steps: steps.iter().zip(before).map(step).collect(),
    }
}

fn store_party(party: Party) -> With {
    match party {
        Party::Group => With::Group,
        Party::To(peer) => With::To(peer.0),
        Party::From(peer) => With::From(peer.0),
    }
}

fn store_operation(own: &types::Operation) -> Operation {
    let frames = own.source.iter().chain(&own.caller);
    Operation {
        name: own.name.to_string(),
        size: own.size,
        shape: own.shape.as_deref().map(Into::into),
        dtype: own.dtype.as_deref().map(Into::into),
        frames: frames
            .map(|frame| (frame.file.to_string(), frame.line, frame.function.to_string()))
            .collect(),
        backward: own.in_backward,
    }
}

/// The distinct lists of members in a summary. Each is held once, and a few bytes may stand for millions of ranks.
#[derive(Debug, Default)]
pub struct MemberLists {
    known: FxHashSet<Vec<(u32, u32, u32)>>,
    members: u64,
}

impl MemberLists {
    pub fn admit(&mut self, recording: &Recording) -> Checked<()> {
        for group in &recording.groups {
            if !self.known.contains(&group.members) {
                self.known.insert(group.members.clone());
                self.members += group.size();
            }
        }
        if self.members > MOST_MEMBERS {
            return Err("the recordings' groups are too large");
        }
        Ok(())
    }
}

impl Group {
    fn size(&self) -> u64 {
        self.members.iter().map(|&(_, _, count)| u64::from(count)).sum()
    }
}

pub fn load(stored: Recording) -> Checked<live::Recording> {
    let groups = stored.groups.len();
    let entry = |entry: Entry| {
        Ok(live::Entry {
            record: entry.record,
            group: Some(entry.group)
                .filter(|&group| group < groups)
                .ok_or("an entry's group is not there")?,
            parts: entry
                .parts
                .into_iter()
                .map(|(with, number)| Ok((load_party(with)?, number)))
                .collect::<Checked<_>>()?,
            operation: load_operation(entry.operation),
            state: match entry.state {
                State::Scheduled => live::State::Scheduled,
                State::Started => live::State::Started,
                State::Completed => live::State::Completed,
            },
            pending_ms: entry.pending_ms,
            timeout_ms: entry.timeout_ms,
            idle_ms: entry.idle_ms,
            is_usual: entry.usual,
        })
    };
    let listed: u64 = stored.groups.iter().map(Group::size).sum();
    if listed > MOST_MEMBERS {
        return Err("its groups are too large");
    }
    let is_inspector = stored.source == Source::NcclInspector;
    Ok(live::Recording {
        recorder: if is_inspector { Recorder::Inspector } else { Recorder::Flight },
        rank: stored.rank.map(rank).transpose()?,
        process: stored
            .process
            .map(|(host, pid)| super::decode::host(&host).map(|host| (host, pid)))
            .transpose()?,
        nccl: stored.nccl.and_then(|version| version.parse().ok()),
        damage: stored.damage,
        times: stored.times,
        is_moving: stored.moving,
        is_unprompted: stored.unprompted,
        is_partial: is_inspector,
        waited: stored.waited,
        groups: stored.groups.into_iter().map(load_group).collect::<Checked<_>>()?,
        entries: stored.entries.into_iter().map(entry).collect::<Checked<_>>()?,
        upcoming: stored.upcoming.into_iter().map(load_operation).collect(),
    })
}

fn load_group(group: Group) -> Checked<live::GroupRecord> {
    let run = |&(first, stride, count): &(u32, u32, u32)| {
        (0..count).map(move |nth| rank(first.saturating_add(stride.saturating_mul(nth))))
    };
    let mut spans = Vec::<Span>::with_capacity(group.spans.len());
    for (number, micros, millis, is_queued) in group.spans {
        let before = spans.last().map_or((0, 0), |span| (span.number, span.at_ms()));
        let at = u64::from(before.1).checked_add_signed(millis).ok_or("a time is out of range")?;
        spans.push(Span::new(before.0.saturating_add(number), micros.into(), at, is_queued));
    }
    let lanes: Vec<_> = group.lanes.into_iter().map(load_lane).collect::<Checked<_>>()?;
    if !lanes.is_sorted_by(|a, b| a.party < b.party) {
        return Err("a group's lanes are out of order");
    }
    Ok(live::GroupRecord {
        name: group.name.into(),
        description: group.description.into(),
        members: group.members.iter().flat_map(run).collect::<Checked<_>>()?,
        place: group
            .place
            .map(|(own, size)| rank(size.saturating_sub(1)).and(rank(own)).map(|own| (own, size)))
            .transpose()?,
        lanes,
        stated: group.stated,
        synchronized: group.synchronized,
        is_whole: group.whole,
        has_drift: group.drift,
        is_timed: group.timed,
        spans,
        exchanges: group
            .exchanges
            .into_iter()
            .map(|(number, sent, expected)| live::Exchange { number, sent, expected })
            .collect(),
    })
}

fn load_lane(lane: Lane) -> Checked<live::Lane> {
    let mut steps = Vec::<HistoryStep>::with_capacity(lane.steps.len());
    for (number, record, operation) in lane.steps {
        let before = steps.last().map_or((0, 0), |step| (step.number, step.record));
        let record = u64::from(before.1).checked_add_signed(record).and_then(|record| record.try_into().ok());
        let is_sound = (operation as usize) < lane.operations.len() && (number > 0 || steps.is_empty());
        let place = if is_sound { before.0.checked_add(number).zip(record) } else { None };
        let (number, record) = place.ok_or("a history is out of order")?;
        steps.push(HistoryStep { number, record, operation });
    }
    let operations = lane.operations.into_iter().map(load_operation).collect();
    Ok(live::Lane {
        party: load_party(lane.with)?,
        enqueued: lane.enqueued,
        completed: lane.completed,
        origin: (lane.origin.0, count(lane.origin.1)?),
        history: Arc::new(History { operations, steps }),
    })
}

fn load_party(with: With) -> Checked<Party> {
    Ok(match with {
        With::Group => Party::Group,
        With::To(peer) => Party::To(rank(peer)?),
        With::From(peer) => Party::From(rank(peer)?),
    })
}

fn load_operation(stored: Operation) -> types::Operation {
    let line = |(file, line, function): (String, u32, String)| types::SourceLine {
        file: file.into(),
        line,
        function: function.into(),
    };
    let mut frames = stored.frames.into_iter().map(line);
    types::Operation {
        size: stored.size,
        shape: stored.shape.map(Into::into),
        dtype: stored.dtype.map(Into::into),
        source: frames.next(),
        caller: frames.next(),
        in_backward: stored.backward,
        ..types::Operation::named(&stored.name)
    }
}

fn rank(number: u32) -> Checked<Rank> {
    (number < Rank::LIMIT).then_some(Rank(number)).ok_or("a rank is out of range")
}
