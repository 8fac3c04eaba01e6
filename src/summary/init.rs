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
    pub(super) complete: Option<InitLine>,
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

/// The lines that follow `START`, in their order.
#[derive(Debug, Clone, Copy)]
pub(super) enum InitPart {
    Layout,
    Trees,
    Channels,
    Complete,
    Timings,
}

impl Step {
    /// This step as an init, if a line with its prefix can be that `part` of it, and how the init would keep the line.
    #[inline(always)]
    pub(super) fn init_for(
        &mut self,
        part: InitPart,
        Quote { at, message, .. }: Quote,
        fits: impl FnOnce(&Lifecycle) -> bool,
    ) -> Option<(&mut Init, InitLine)> {
        let bytes = u32::try_from(at.offset() - self.quote.at.offset()).ok()?;
        match &self.what {
            StepKind::Lifecycle(start) if start.stage == Stage::Start => {
                if !fits(start) {
                    return None;
                }
                let init = Init {
                    start: *start,
                    layout: None,
                    trees: None,
                    channels: None,
                    complete: None,
                    timings: None,
                };
                self.what = StepKind::Init(Box::new(init));
            }
            StepKind::Init(init) => {
                if !fits(&init.start) || init.has_reached(part) {
                    return None;
                }
            }
            _ => return None,
        }
        let StepKind::Init(init) = &mut self.what else { return None };
        Some((init, InitLine { lines: at.line - self.quote.at.line, bytes, message }))
    }
}

impl Init {
    #[inline(always)]
    fn has_reached(&self, part: InitPart) -> bool {
        self.lines()[part as usize..].iter().any(Option::is_some)
    }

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
