//! What a summary holds.

use std::sync::Arc;

use super::{CallLog, Init, Offset, PeerLinks, Position, Quote, TextId};
use crate::grammar::{Fields, MessageKind};
use crate::scan::{
    ChannelCounts, Channels, Connection, Device, Layout, Level, Lifecycle, Pointer, RingPlace, Stage,
    ThreadId, Timings, TreePlace,
};
use crate::types::recording::Recording;
use crate::types::{HostName, Rank, Text, Time};

/// The observations of one input.
#[derive(Debug, Clone)]
pub struct InputLog {
    pub name: Arc<str>,
    /// The host that the user says this input is from.
    pub assigned_host: Option<HostName>,
    pub bytes: u64,
    pub lines: LineCounts,
    pub processes: Vec<ProcessLog>,
    pub foreign: Vec<ForeignRecord>,
    /// Each distinct `=== System` print.
    pub prints: Vec<Print>,
    /// The first lines that could not be read.
    pub rejects: Vec<Reject>,
    pub document: Option<Document>,
    /// What a flight recorder or Inspector wrote.
    pub recordings: Vec<Arc<Recording>>,
    /// Why it was not read, or not all of it.
    pub passed_over: Option<PassedOver>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PassedOver {
    /// A report that ncclscope wrote.
    OwnReport,
    Binary,
    /// Its XML or its tools' output is longer than the limit.
    DocumentTail,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineCounts {
    pub nccl: u64,
    pub unrecognised: u64,
    pub damaged: u64,
    /// Longer than the limit, and not read at all.
    pub skipped: u64,
}

/// Text that another module reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Document {
    Topology(Text),
    Graph(Text),
    /// The lines that host tools, nccl-tests and `ncclras` printed.
    Host(Text),
}

#[derive(Debug, Clone)]
pub struct Reject {
    pub quote: Quote,
    /// Otherwise whole, but unknown to the grammar.
    pub damaged: bool,
}

#[derive(Debug, Clone)]
pub struct Print {
    /// The messages, one a line.
    pub text: TextId,
    pub lines: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageId(pub u32);

/// What one distinct message says, however many processes print it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub kind: MessageKind,
    /// Nothing for a message that did not come through NCCL's logger.
    pub level: Option<Level>,
    pub fields: Fields,
    pub message: TextId,
    /// A warning's `file:line`.
    pub location: TextId,
    pub harmless: Option<Arc<str>>,
}

impl Message {
    /// One that did not come through NCCL's logger, before its text is kept.
    pub(super) fn foreign(kind: MessageKind, fields: Fields) -> Self {
        Self { kind, level: None, fields, message: TextId::EMPTY, location: TextId::EMPTY, harmless: None }
    }
}

/// A message as one speaker stated it, with its repeats. It has the size and alignment of the model's event, which
/// can then take its place in memory.
#[derive(Debug, Clone, Copy)]
#[repr(align(8))]
pub struct Occurrence {
    pub message_id: MessageId,
    pub kind: MessageKind,
    pub device: Option<Device>,
    pub count: u32,
    pub at: Position,
    pub prefix: TextId,
    /// Of the last repeat.
    pub last_offset: Offset,
    pub time: Option<Time>,
    /// How many lines of work follow its last repeat, up to a few. Counted only where it could matter.
    pub work_after: u8,
    /// Tells it from the few others of its kind that a process said. Not stored.
    pub fingerprint: u32,
}

/// An occurrence with no process. The model joins it to one.
#[derive(Debug, Clone, Copy)]
pub struct ForeignRecord {
    pub occurrence: Occurrence,
    pub launcher: Option<TextId>,
    pub world_rank: Option<Rank>,
}

#[derive(Debug, Clone)]
// What every line needs comes first.
#[repr(C)]
pub struct ProcessLog {
    pub lines: u64,
    pub steps: Vec<Step>,
    pub occurrences: Vec<Occurrence>,
    pub host: HostName,
    pub pid: u32,
    pub launcher: Option<TextId>,
    pub first: Position,
    /// Of its first line, if a launcher or a log service put one there.
    pub time: Option<Time>,
}

/// Something a thread did for a communicator. Which communicator is for the model to say.
#[derive(Debug, Clone)]
pub struct Step {
    pub quote: Quote,
    pub thread: ThreadId,
    pub device: Option<Device>,
    pub what: StepKind,
}

const _: () = assert!(size_of::<Step>() <= 80, "a large job has millions");

#[derive(Debug, Clone)]
pub enum StepKind {
    Lifecycle(Lifecycle),
    /// Its place is that of its `START`.
    Init(Box<Init>),
    Layout {
        comm: Pointer,
        rank: Rank,
        nranks: u32,
        layout: Layout,
    },
    Channels(ChannelCounts),
    Timings(Rank, Timings),
    RingList {
        channels: Channels,
        ranks: Box<[Rank]>,
    },
    RingPlace(Rank, RingPlace),
    Trees(Rank, Box<[TreePlace]>),
    Link(LinkRecord),
    /// Its place is that of the last of them.
    PeerLinks(Box<PeerLinks>),
    Calls(Box<CallLog>),
    /// The text of a [`Print`] of this input.
    Topology(TextId),
}

/// The `via` lines of one peer and route.
#[derive(Debug, Clone, Copy)]
pub struct LinkRecord {
    pub connection: Connection,
    pub channels: Channels,
    /// The network's name, or the P2P or SHM mechanism.
    pub name: TextId,
    /// An index into the logging process's list of NICs.
    pub nic: Option<u8>,
    pub purpose: Purpose,
    /// The communicator that the line names (RCCL), or else the one that the process last called, or else nil.
    pub hint: Pointer,
    pub hint_is_stated: bool,
}

/// What the next `Connected ...` line said that a link was made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Unstated,
    Ring,
    Other,
}

impl InputLog {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            assigned_host: None,
            bytes: 0,
            lines: LineCounts::default(),
            processes: Vec::new(),
            foreign: Vec::new(),
            prints: Vec::new(),
            rejects: Vec::new(),
            document: None,
            recordings: Vec::new(),
            passed_over: None,
        }
    }

    /// Makes every position name `input`.
    pub fn renumber(&mut self, input: u32) {
        self.change_positions(|at| *at = Position::new(input, at.offset(), at.line));
    }

    /// For an input of `total` lines that was read from its end: makes evidence cite them as they stand in it.
    pub fn number_from_the_end(&mut self, total: u32) {
        let turned = |line: u32| (total + 1).saturating_sub(line).max(1);
        self.processes.iter_mut().for_each(ProcessLog::separate_inits);
        self.change_positions(|at| at.line = turned(at.line));
        for line in self.prints.iter_mut().flat_map(|print| &mut print.lines) {
            *line = turned(*line);
        }
        for line in self.document.iter_mut().flat_map(|document| &mut document.text_mut().lines) {
            line.number = turned(line.number as u32).into();
        }
        for step in self.processes.iter_mut().flat_map(|process| &mut process.steps) {
            if let StepKind::Calls(log) = &mut step.what {
                log.kept.iter_mut().for_each(|call| call.line = turned(call.line));
            }
        }
    }

    fn change_positions(&mut self, change: impl Fn(&mut Position)) {
        for process in &mut self.processes {
            change(&mut process.first);
            process.occurrences.iter_mut().for_each(|occurrence| change(&mut occurrence.at));
            for step in &mut process.steps {
                change(&mut step.quote.at);
                if let StepKind::PeerLinks(links) = &mut step.what {
                    links.change_positions(&change);
                }
            }
        }
        self.foreign.iter_mut().for_each(|record| change(&mut record.occurrence.at));
        self.rejects.iter_mut().for_each(|reject| change(&mut reject.quote.at));
    }
}

impl ProcessLog {
    /// One step for each line, or for the channels of one link.
    pub fn single_steps(&self) -> impl Iterator<Item = Step> {
        self.steps.iter().flat_map(|step| match &step.what {
            StepKind::Init(init) => init.steps(step).collect(),
            StepKind::PeerLinks(links) => links.steps(step).collect(),
            _ => vec![step.clone()],
        })
    }

    /// Gives each line of an init a step of its own, so that steps can be sorted or changed.
    pub fn separate_inits(&mut self) {
        for step in std::mem::take(&mut self.steps) {
            match &step.what {
                StepKind::Init(init) => self.steps.extend(init.steps(&step)),
                _ => self.steps.push(step),
            }
        }
    }

    /// Its last step, or else the last new thing it said, or else its first line.
    pub fn last(&self) -> Position {
        let said = || self.occurrences.last().map(|occurrence| occurrence.at);
        self.steps.last().map(Step::last_position).or_else(said).unwrap_or(self.first)
    }
}

impl Step {
    pub fn last_position(&self) -> Position {
        match &self.what {
            StepKind::Init(init) => init.last_position(self.quote),
            _ => self.quote.at,
        }
    }

    /// Whether it repeats the line just before it, as a second log handler does.
    pub fn doubles(&self, earlier: &Self) -> bool {
        let StepKind::Lifecycle(own) = self.what else { return false };
        let last = match &earlier.what {
            &StepKind::Lifecycle(line) => Some(line),
            StepKind::Init(init) if own.stage == Stage::Complete && init.timings.is_none() => {
                init.completion().map(|(line, _)| line)
            }
            _ => None,
        };
        last == Some(own) && earlier.last_position().line + 1 == self.quote.at.line
    }
}

impl Occurrence {
    /// Its first line. `messages` are its summary's.
    pub fn quote(&self, messages: &[Message]) -> Quote {
        Quote { at: self.at, prefix: self.prefix, message: messages[self.message_id.0 as usize].message }
    }

    pub fn repeat_at(&mut self, at: Position) {
        self.count = self.count.saturating_add(1);
        self.last_offset = Offset::new(at.offset());
        self.work_after = 0;
    }
}
