//! Adds a line that describes a communicator to its process's steps.

use super::init::{Init, InitLine, InitPart};
use super::process::ProcessFold;
use super::store::quotable;
use super::{StepKind, TextId};
use crate::scan::{Channels, Event, Hit, Lifecycle, Lists, Stage};

impl ProcessFold<'_, '_> {
    #[inline(never)]
    pub fn add_step(&mut self, hit: &Hit, lists: &Lists) {
        let message = quotable(hit.message().of(self.text));
        match hit.event {
            Event::Routine | Event::Occurrence { .. } | Event::Link(_) | Event::Call { .. } => {}
            Event::Connected { rings } => self.connected(hit.thread, rings),
            Event::TopologyRow => self.prints.row((self.process, hit.thread), self.at.line, message),
            Event::TopologyHeader => {
                let step = self.push(hit, TextId::EMPTY, StepKind::Topology(TextId::EMPTY));
                self.prints.open((self.process, hit.thread), step, self.at.line, message);
            }
            Event::Lifecycle(index) => self.lifecycle(hit, &lists.lifecycles[index], message),
            Event::Layout { comm, rank, nranks, layout } => {
                let message = self.writer.add_variant(message);
                let fits = |start: &Lifecycle| (comm, rank, nranks) == (start.comm, start.rank, start.nranks);
                match self.init_for(InitPart::Layout, hit, message, fits) {
                    Some((init, line)) => init.layout = Some((layout, line)),
                    None => _ = self.push(hit, message, StepKind::Layout { comm, rank, nranks, layout }),
                }
            }
            Event::Trees(rank, places) => {
                let places = places.of(&lists.tree_places).into();
                let message = self.writer.intern(b"Trees");
                match self.init_for(InitPart::Trees, hit, message, |start| start.rank == rank) {
                    Some((init, line)) => init.trees = Some((places, line)),
                    None => _ = self.push(hit, message, StepKind::Trees(rank, places)),
                }
            }
            Event::Channels(counts) => {
                let message = self.writer.intern(message);
                match self.init_for(InitPart::Channels, hit, message, |_| true) {
                    Some((init, line)) => init.channels = Some((counts, line)),
                    None => _ = self.push(hit, message, StepKind::Channels(counts)),
                }
            }
            Event::Timings(rank, index) => {
                let timings = lists.timings[index];
                match self.init_for(InitPart::Timings, hit, TextId::EMPTY, |start| start.rank == rank) {
                    Some((init, line)) => init.timings = Some((timings, line)),
                    None => _ = self.push(hit, TextId::EMPTY, StepKind::Timings(rank, timings)),
                }
            }
            Event::RingList { channel, ranks } => {
                let ranks = ranks.of(&lists.ranks);
                let is_merged = self.log.merge(self.state, hit.thread, channel, |what| match what {
                    StepKind::RingList { channels, ranks: known } if **known == *ranks => Some(channels),
                    _ => None,
                });
                if !is_merged {
                    let message = self.writer.intern(message);
                    self.push(
                        hit,
                        message,
                        StepKind::RingList { channels: Channels::one(channel), ranks: ranks.into() },
                    );
                }
            }
            Event::RingPlace(rank, place) => {
                let is_merged =
                    self.log.merge(self.state, hit.thread, place.channels.end().saturating_sub(1), |what| {
                        match what {
                            StepKind::RingPlace(_, known)
                                if (known.previous, known.next) == (place.previous, place.next) =>
                            {
                                Some(&mut known.channels)
                            }
                            _ => None,
                        }
                    });
                if !is_merged {
                    self.push(hit, TextId::EMPTY, StepKind::RingPlace(rank, place));
                }
            }
        }
    }

    #[inline(always)]
    fn lifecycle(&mut self, hit: &Hit, lifecycle: &Lifecycle, message: &[u8]) {
        self.state.phase_start = self.log.steps.len() as u32;
        if matches!(lifecycle.stage, Stage::Start | Stage::Complete) {
            self.forget_calls(lifecycle.comm);
        }
        let message = self.writer.add_variant(message);
        let fits = |start: &Lifecycle| *lifecycle == Lifecycle { stage: Stage::Complete, ..*start };
        if lifecycle.stage == Stage::Complete
            && let Some((init, line)) = self.init_for(InitPart::Complete, hit, message, fits)
        {
            init.complete = Some(line);
        } else {
            self.push(hit, message, StepKind::Lifecycle(*lifecycle));
        }
    }

    /// See [`Step::init_for`].
    #[inline(always)]
    fn init_for(
        &mut self,
        part: InitPart,
        hit: &Hit,
        message: TextId,
        fits: impl FnOnce(&Lifecycle) -> bool,
    ) -> Option<(&mut Init, InitLine)> {
        let quote = self.begin_step(hit, message);
        let (last, earlier) = self.log.steps.split_last_mut()?;
        let is_open = (last.quote.prefix, last.thread, last.device) == (quote.prefix, hit.thread, hit.device)
            && !earlier.last().is_some_and(|earlier| last.doubles(earlier));
        if is_open { last.init_for(part, quote, fits) } else { None }
    }
}
