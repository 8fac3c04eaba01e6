//! The lines of one init, where a thread printed them in the usual order with no other step between. Kept as one
//! step, they take half the room, and are replayed at one go (benchmark: `ranks`).

use super::{Position, Quote, Step, StepKind, TextId};
use crate::scan::{ChannelCounts, Layout, Lifecycle, Stage, Timings, TreePlace};

#[derive(Debug, Clone)]
pub struct Init {
    pub start: Lifecycle,
    pub layout: Option<(Layout, InitLine)>,
    pub trees: Option<(Box<[TreePlace]>, InitLine)>,
    pub channels: Option<(ChannelCounts, InitLine)>,
    complete: Option<InitLine>,
    pub timings: Option<(Timings, InitLine)>,
}

/// A line with the prefix of the init's `START`, and how far it stands from that.
#[derive(Debug, Clone, Copy)]
pub struct InitLine {
    lines: u32,
    bytes: u32,
    message: TextId,
}

impl InitLine {
    pub fn quote(self, start: Quote) -> Quote {
        Quote { at: start.at.after(self.lines, self.bytes), message: self.message, ..start }
    }
}

impl Step {
    /// Makes `later` part of this init, or gives it back.
    #[inline(always)]
    pub(super) fn absorb(&mut self, later: Self) -> Option<Self> {
        let start = match &self.what {
            StepKind::Lifecycle(line) if line.stage == Stage::Start => line,
            StepKind::Init(init) => &init.start,
            _ => return Some(later),
        };
        let (order, fits) = match later.what {
            StepKind::Layout { comm, rank, nranks, .. } => {
                (0, (comm, rank, nranks) == (start.comm, start.rank, start.nranks))
            }
            StepKind::Trees(rank, _) => (1, rank == start.rank),
            StepKind::Channels(_) => (2, true),
            StepKind::Lifecycle(line) => (3, line == Lifecycle { stage: Stage::Complete, ..*start }),
            StepKind::Timings(rank, _) => (4, rank == start.rank),
            _ => return Some(later),
        };
        let bytes = u32::try_from(later.quote.at.offset - self.quote.at.offset);
        let has_same_prefix =
            (later.quote.prefix, later.thread, later.device) == (self.quote.prefix, self.thread, self.device);
        let (Ok(bytes), true) = (bytes, fits && has_same_prefix) else { return Some(later) };
        if let StepKind::Lifecycle(start) = self.what {
            let init =
                Init { start, layout: None, trees: None, channels: None, complete: None, timings: None };
            self.what = StepKind::Init(Box::new(init));
        }
        let StepKind::Init(init) = &mut self.what else { return Some(later) };
        if init.lines()[order..].iter().any(Option::is_some) {
            return Some(later);
        }
        let line =
            InitLine { lines: later.quote.at.line - self.quote.at.line, bytes, message: later.quote.message };
        match later.what {
            StepKind::Layout { layout, .. } => init.layout = Some((layout, line)),
            StepKind::Trees(_, places) => init.trees = Some((places, line)),
            StepKind::Channels(counts) => init.channels = Some((counts, line)),
            StepKind::Timings(_, timings) => init.timings = Some((timings, line)),
            _ => init.complete = Some(line),
        }
        None
    }
}

impl Init {
    #[inline(always)]
    fn lines(&self) -> [Option<InitLine>; 5] {
        [
            self.layout.map(|(_, line)| line),
            self.trees.as_ref().map(|&(_, line)| line),
            self.channels.map(|(_, line)| line),
            self.complete,
            self.timings.map(|(_, line)| line),
        ]
    }

    pub(super) fn last_position(&self, start: Quote) -> Position {
        self.lines().into_iter().flatten().last().map_or(start, |line| line.quote(start)).at
    }

    pub fn completion(&self) -> Option<(Lifecycle, InitLine)> {
        Some((Lifecycle { stage: Stage::Complete, ..self.start }, self.complete?))
    }

    /// One step for each line, as `step`'s thread logged them.
    pub fn steps(&self, &Step { quote, thread, device, .. }: &Step) -> impl Iterator<Item = Step> + use<> {
        let Lifecycle { comm, rank, nranks, .. } = self.start;
        let later = [
            self.layout.map(|(layout, line)| (StepKind::Layout { comm, rank, nranks, layout }, line)),
            self.trees.clone().map(|(places, line)| (StepKind::Trees(rank, places), line)),
            self.channels.map(|(counts, line)| (StepKind::Channels(counts), line)),
            self.completion().map(|(complete, line)| (StepKind::Lifecycle(complete), line)),
            self.timings.map(|(timings, line)| (StepKind::Timings(rank, timings), line)),
        ];
        let later = later.into_iter().flatten().map(move |(what, line)| (what, line.quote(quote)));
        let all = [(StepKind::Lifecycle(self.start), quote)].into_iter().chain(later);
        all.map(move |(what, quote)| Step { quote, thread, device, what })
    }
}
