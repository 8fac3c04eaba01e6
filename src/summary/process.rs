//! Adds one message to the record of the process that printed it.

use rustc_hash::FxHashMap;

use super::prints::OpenPrints;
use super::store::{NcclMessage, Writer};
use super::{CallLog, Occurrence, Offset, Position, ProcessLog, Quote, Step, StepKind, TextId};
use crate::grammar::MessageKind;
use crate::scan::{Channels, Device, Event, Hit, Level, Lists, Pointer, Scanned, ThreadId, fingerprint};
use crate::types::{Time, TimeOfDay};

/// How many of a process's latest steps a line may be merged into. A ring or a tree has few peers, and send
/// and receive calls connect peer by peer, so looking further finds nothing.
pub(super) const MERGE_WINDOW: usize = 48;
const MOST_STEPS: usize = 1 << 22;

/// A block, and where it starts.
pub(super) struct PlacedBlock<'a> {
    pub scanned: &'a Scanned,
    pub start: Position,
}

#[derive(Debug, Clone, Default)]
pub(super) struct ProcessState {
    /// The last prefix without a location, after what tells it from another: thread, device, level and length.
    prefix: Option<(ThreadId, Option<Device>, Level, u16, TextId)>,
    /// Steps before this index belong to an earlier init or connection phase.
    pub phase_start: u32,
    /// The communicator last called, and the step that gathers its calls.
    pub last_call: Option<(Pointer, u32)>,
    pub whole_peer_links: u8,
}

pub(super) struct ProcessFold<'a, 'w> {
    pub writer: &'a mut Writer<'w>,
    pub call_steps: &'a mut FxHashMap<(u32, Pointer), u32>,
    pub prints: &'a mut OpenPrints,
    pub log: &'a mut ProcessLog,
    pub state: &'a mut ProcessState,
    pub process: u32,
    pub at: Position,
    pub text: &'a [u8],
}

impl ProcessFold<'_, '_> {
    /// The hit is one that [`ProcessLog::absorb`] left. For a line of trouble, returns the index of its occurrence.
    #[inline(always)]
    pub fn add(&mut self, hit: &Hit, lists: &Lists) -> Option<usize> {
        match hit.event {
            Event::Occurrence { kind, form, cut, fingerprint } => {
                let index = self.occurrence(hit, kind, form.map(|form| (form, cut)), fingerprint);
                return kind.is_trouble().then_some(index);
            }
            Event::Link(ref line) => self.link(hit, line, lists),
            Event::Call { comm, nranks, .. } => {
                self.turn_to(hit, comm, nranks);
                self.log.add_call(self.state, hit, self.at.line, self.text);
            }
            _ => self.add_step(hit, lists),
        }
        None
    }

    #[inline(never)]
    fn occurrence(
        &mut self,
        hit: &Hit,
        kind: MessageKind,
        form: Option<(u32, bool)>,
        of_message: u64,
    ) -> usize {
        let location = hit.location().of(self.text);
        let hash = if location.is_empty() { of_message } else { of_message ^ fingerprint(location) };
        let fingerprint = hash as u32;
        let occurrences = &mut self.log.occurrences;
        // What comes again is more often late than from the process's start.
        let of_kind = || occurrences.iter().enumerate().rev().filter(|(_, known)| known.kind == kind);
        let mut variants = 0;
        let same = of_kind().find(|(_, known)| {
            variants += 1;
            (known.fingerprint, known.device) == (fingerprint, hit.device)
        });
        if let Some((index, _)) =
            same.or_else(|| (variants >= kind.variants_kept()).then(|| of_kind().next())?)
        {
            occurrences[index].repeat_at(self.at);
            return index;
        }
        let level = hit.extent.level;
        let said =
            NcclMessage { kind, level: Some(level), form, text: hit.message().of(self.text), location };
        let message_id = self.writer.message(hash, &said);
        let prefix = self.prefix(hit);
        let occurrences = &mut self.log.occurrences;
        grow(occurrences, 12);
        occurrences.push(Occurrence {
            message_id,
            kind,
            device: hit.device,
            count: 1,
            at: self.at,
            prefix,
            last_offset: Offset::new(self.at.offset()),
            time: if level == Level::Warn { Time::find(hit.lead(self.text)) } else { None },
            work_after: 0,
            fingerprint,
        });
        occurrences.len() - 1
    }

    /// Finds the step that gathers the calls on `comm`.
    #[inline(never)]
    fn turn_to(&mut self, hit: &Hit, comm: Pointer, nranks: u32) {
        let step = self.call_steps.get(&(self.process, comm)).copied().unwrap_or_else(|| {
            let step =
                self.push(hit, TextId::EMPTY, StepKind::Calls(Box::new(CallLog::new(comm, nranks)))) as u32;
            self.call_steps.insert((self.process, comm), step);
            step
        });
        self.state.last_call = Some((comm, step));
    }

    /// The pointer now names a new communicator.
    pub fn forget_calls(&mut self, comm: Pointer) {
        if self.state.last_call.take().is_some() || !self.call_steps.is_empty() {
            self.call_steps.remove(&(self.process, comm));
        }
    }

    /// Returns the step's index.
    #[inline(never)]
    pub fn push(&mut self, hit: &Hit, message: TextId, what: StepKind) -> usize {
        let quote = self.begin_step(hit, message);
        self.log.add_step(Step { quote, thread: hit.thread, device: hit.device, what })
    }

    /// Any step ends the thread's `=== System` print.
    #[inline(always)]
    pub fn begin_step(&mut self, hit: &Hit, message: TextId) -> Quote {
        self.prints.close((self.process, hit.thread), self.writer, self.log);
        Quote { at: self.at, prefix: self.prefix(hit), message }
    }

    #[inline(always)]
    fn prefix(&mut self, hit: &Hit) -> TextId {
        let span = hit.prefix();
        let location = hit.location();
        let level = hit.extent.level;
        let is_plain = location.start == location.end;
        let length = (span.end - span.start) as u16;
        let prefix = match self.state.prefix {
            Some((thread, device, known_level, known_length, id))
                if is_plain
                    && (thread, device, known_level, known_length)
                        == (hit.thread, hit.device, level, length) =>
            {
                id
            }
            _ => self.writer.add(span.of(self.text)),
        };
        if is_plain {
            self.state.prefix = Some((hit.thread, hit.device, level, length, prefix));
        }
        prefix
    }
}

impl ProcessLog {
    /// Adds a hit if that takes no more than a change to a step, and says whether it does. Most lines are such.
    #[inline(always)]
    pub(super) fn absorb(&mut self, state: &ProcessState, hit: &Hit, block: &PlacedBlock<'_>) -> bool {
        match hit.event {
            Event::Link(ref line) => self.merge_link(state, hit.thread, line, &block.scanned.lists),
            Event::Routine => true,
            Event::Call { .. } => self.add_call(
                state,
                hit,
                block.start.line.saturating_add(hit.line),
                block.scanned.block.bytes(),
            ),
            _ => false,
        }
    }

    /// Adds `channel` to the latest step of this thread and phase that `same` picks. A step that already
    /// has the channel is another communicator's.
    #[inline(always)]
    pub(super) fn merge(
        &mut self,
        state: &ProcessState,
        thread: ThreadId,
        channel: u32,
        same: impl Fn(&mut StepKind) -> Option<&mut Channels>,
    ) -> bool {
        let start = self.steps.len().saturating_sub(MERGE_WINDOW).max(state.phase_start as usize);
        for step in self.steps[start..].iter_mut().rev() {
            if let Some(channels) = same(&mut step.what)
                && step.thread == thread
            {
                return channels.insert(channel);
            }
        }
        false
    }

    /// Adds a hit if it is a call on the communicator last called, and says whether it is.
    #[inline(always)]
    fn add_call(&mut self, state: &ProcessState, hit: &Hit, line: u32, text: &[u8]) -> bool {
        let Event::Call { comm, ref call, .. } = hit.event else { return false };
        let Some((_, step)) = state.last_call.filter(|&(last, _)| last == comm) else { return false };
        if let Some(Step { what: StepKind::Calls(log), .. }) = self.steps.get_mut(step as usize) {
            let time =
                if hit.extent.follows_blank { TimeOfDay::ending(&text[..hit.start as usize]) } else { None };
            log.add(call, line, time);
        }
        true
    }

    /// Returns its index, which is beyond the list if that is full.
    #[inline(always)]
    pub(super) fn add_step(&mut self, step: Step) -> usize {
        let index = self.steps.len();
        if index < MOST_STEPS {
            grow(&mut self.steps, 3);
            self.steps.push(step);
        }
        index
    }
}

/// Makes room for one more. Every process has these lists, so spare room and outgrown copies both weigh: a list
/// starts at what one communicator needs, and grows by that or by halves.
#[inline(always)]
fn grow<T>(list: &mut Vec<T>, for_one: usize) {
    if list.len() == list.capacity() {
        list.reserve_exact(for_one.max(list.len() / 2));
    }
}
