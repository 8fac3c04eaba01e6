//! A message, tied to whoever it is about.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::parsed_message::{Content, ParsedMessage};
use super::{Affinity, Device, HostId, Interface, Level, Nic, Position, ProcessId, Quote};
use crate::grammar::{Field, Handling, MessageKind, Outcome};
use crate::summary::{Occurrence, Offset, TextId};
use crate::types::{Rank, Signal, Time, Version};

#[derive(Debug, Clone)]
pub struct Event {
    said: Arc<ParsedMessage>,
    origin: Arc<Origin>,
    pub kind: MessageKind,
    at: Position,
    pub count: u32,
    last_offset: Offset,
    /// How many lines of work follow its last repeat, up to 8.
    pub work_after: u8,
    pub fate: Fate,
}

const _: () = assert!(size_of::<Event>() <= size_of::<Occurrence>(), "it takes the occurrence's place");

/// Where and when an event arose. A process's everyday events share one (benchmark: `most ranks`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    prefix: TextId,
    /// Each of these is unknown unless the log ties the line to exactly one.
    pub process: Option<ProcessId>,
    pub host: Option<HostId>,
    /// In the run's largest communicator.
    pub rank: Option<Rank>,
    pub device: Option<Device>,
    /// PyTorch put `[rankN]` before the line, as it does for an exception that nothing caught.
    pub tagged: bool,
    pub time: Option<Time>,
    /// What a launcher put before it.
    pub label: Option<TextId>,
}

impl Origin {
    /// As far as the line itself tells.
    pub(super) fn of(&Occurrence { prefix, device, time, .. }: &Occurrence) -> Self {
        Self { prefix, process: None, host: None, rank: None, device, tagged: false, time, label: None }
    }
}

impl Deref for Event {
    type Target = Origin;

    fn deref(&self) -> &Origin {
        &self.origin
    }
}

/// It changes no other event's.
impl DerefMut for Event {
    fn deref_mut(&mut self) -> &mut Origin {
        Arc::make_mut(&mut self.origin)
    }
}

/// What became of an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It may be why the run failed.
    Stands,
    /// It was handled, or a retry got past it.
    Overcome,
    /// It came after the work was done or the job was told to end.
    Teardown,
}

impl Event {
    /// An exception that was only printed is no cause of a failure more than so many lines later.
    pub const NEAR_LINES: u32 = 300;

    pub(super) fn new(said: Arc<ParsedMessage>, origin: Arc<Origin>, occurrence: &Occurrence) -> Self {
        let Occurrence { kind, at, count, last_offset, work_after, .. } = *occurrence;
        Self { said, origin, kind, at, count, last_offset, work_after, fate: Fate::Stands }
    }

    pub fn at(&self) -> Position {
        self.at
    }

    /// Its first line.
    pub fn quote(&self) -> Quote {
        Quote { at: self.at, prefix: self.prefix, message: self.said.message.message }
    }

    /// Where its last repeat stands, for comparing with other positions.
    pub fn last(&self) -> Position {
        Position::new(self.at.input(), self.last_offset.get(), self.at.line)
    }

    /// Whether it came first, if the order of one input or the clock tells.
    pub fn precedes(&self, other: &Self) -> Option<bool> {
        if self.at().input() == other.at().input() {
            return Some(self.at() < other.at());
        }
        let seconds = self.time?.seconds_after(other.time?);
        (seconds != 0).then_some(seconds < 0)
    }

    /// How an exception was met, if its traceback tells.
    pub fn handling(&self) -> Option<Handling> {
        Handling::named(self.text(Field::Stage)?)
    }

    /// Whether the catalogue says this of a warning that no `[[line]]` knows.
    pub fn is_listed_as(&self, outcome: Outcome) -> bool {
        self.kind == MessageKind::UnknownWarning && self.text(Field::Stage) == Some(outcome.name())
    }

    /// An exception that nothing caught.
    pub fn is_uncaught(&self) -> bool {
        match self.handling() {
            Some(Handling::Uncaught) => true,
            Some(Handling::Chained) => false,
            _ => self.tagged,
        }
    }

    /// The signal that a launcher's message names, by number or in words.
    pub fn signal(&self) -> Option<Signal> {
        let numbered = self.text(Field::Signal).and_then(|number| number.parse().ok()).map(Signal);
        let by_status = || match self.kind {
            MessageKind::Signalled => Signal::behind_status(self.number(Field::Code)?),
            _ => None,
        };
        numbered.or_else(by_status).or_else(|| Signal::named_in(self.text(Field::Reason)?))
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.said.message.fields.text(field)
    }

    pub fn number(&self, field: Field) -> Option<u64> {
        self.said.message.fields.parse(field)
    }

    /// Whether `field` holds any of `words`.
    pub fn mentions(&self, field: Field, words: &[&str]) -> bool {
        self.text(field).is_some_and(|text| words.iter().any(|word| text.contains(word)))
    }

    /// Nothing if the line did not come through NCCL's logger.
    pub fn level(&self) -> Option<Level> {
        self.said.message.level
    }

    /// Whether NCCL raised it, itself or in PyTorch's `Last error`. A WARN that NCCL suppresses reappears as INFO.
    pub fn is_raised(&self) -> bool {
        matches!(self.level(), None | Some(Level::Warn))
    }

    /// A warning's `file:line` in NCCL's source.
    pub fn location(&self) -> TextId {
        self.said.message.location
    }

    pub fn harmless(&self) -> Option<&str> {
        self.said.message.harmless.as_deref()
    }

    pub fn version(&self) -> Option<Version> {
        if let Content::Version(version) = self.said.content { Some(version) } else { None }
    }

    /// A variable's name and value.
    pub fn setting(&self) -> Option<(&str, &str)> {
        if let Content::Setting { name, value } = &self.said.content { Some((name, value)) } else { None }
    }

    pub fn nics(&self) -> &[Nic] {
        if let Content::Nics { nics, .. } = &self.said.content { nics } else { &[] }
    }

    pub fn interfaces(&self) -> &[Interface] {
        if let Content::Nics { interfaces, .. } = &self.said.content { interfaces } else { &[] }
    }

    /// Without a version, digits that could be either a mask or a list are not guessed at.
    pub fn affinity(&self, version: Option<Version>) -> Option<&Affinity> {
        let Content::Affinity { as_list, as_mask } = &self.said.content else { return None };
        match (as_list.as_deref(), as_mask.as_deref(), version) {
            (Some(list), _, _) if list.near.is_some() => Some(list),
            (list, _, Some(version)) if version.since(27, 0) && list.is_some() => list,
            (_, mask, Some(_)) => mask,
            (Some(_), Some(mask), None) => {
                let text = self.text(Field::Chosen)?;
                (text.starts_with('0') || text.len() > 4).then_some(mask)
            }
            (list, mask, None) => list.or(mask),
        }
    }
}
