//! Finds why a run's log may lack lines that were printed, so that their absence proves nothing.

use super::{CommRank, CommRankId, Event, Model, Process, ProcessId, Quote, Run};
use crate::grammar::MessageKind;
use crate::types::Rank;
use crate::types::parts::in_parts;

/// More than one damaged or lost line in so many is a mangled log, not a spliced one.
const DAMAGED_ONE_IN: u64 = 4;
/// So many processes or members are one thread's work at a time.
const AT_ONCE: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    /// This line says that others were cut out.
    Truncated(Quote),
    /// The input ends after this frame of a traceback.
    InTraceback(Quote),
    /// This line stands after one that its process printed later.
    OutOfOrder(Quote),
    /// This rank finished its init, and lines that it must have printed on the way are not there.
    Missing(Quote),
    Unreadable {
        damaged: u64,
        of: u64,
    },
}

/// Lines of an init that are not there.
#[derive(Clone, Copy)]
struct Lost {
    /// Where the first rank that lacks one finished its init.
    first: Quote,
    count: u64,
    of: u64,
}

impl Model {
    pub(super) fn find_gaps(&self, run: &mut Run) {
        let counts = || run.inputs.iter().map(|&input| self.inputs[input as usize].lines);
        let damaged: u64 = counts().map(|lines| lines.damaged).sum();
        let of: u64 = counts().map(|lines| lines.nccl).sum();

        let unreadable = (damaged * DAMAGED_ONE_IN > of).then_some(Gap::Unreadable { damaged, of });
        let truncated = || {
            // Beside an error, such a traceback is one more rank's, which the launcher ended.
            let shows_failure = |kind: MessageKind| {
                MessageKind::EXITS.contains(&kind)
                    || (kind.is_exception() && self.seen(run, kind).any(|line| line.is_uncaught()))
            };
            let is_alone = || !self.kinds(run).any(shows_failure);
            self.seen(run, MessageKind::Truncated).find_map(|line| match line.handling() {
                None => Some(Gap::Truncated(line.quote())),
                Some(_) => is_alone().then(|| Gap::InTraceback(line.quote())),
            })
        };
        let out_of_order = || self.disorder(run.processes.iter().copied()).map(Gap::OutOfOrder);
        let missing = self.missing_lines(run);
        let many_missing = missing.filter(|lost| lost.count * DAMAGED_ONE_IN > lost.of);
        let gap = unreadable
            .or_else(out_of_order)
            .or_else(truncated)
            .or(many_missing.map(|lost| Gap::Missing(lost.first)));
        run.may_lack_lines = damaged > 0
            || gap.is_some()
            || missing.is_some()
            || run.events.contains_key(&MessageKind::LinesDropped);
        run.gap = gap;
    }

    /// A line that is out of order, if half of these processes have one.
    pub(super) fn disorder(&self, processes: impl ExactSizeIterator<Item = ProcessId>) -> Option<Quote> {
        let count = processes.len();
        let late_in = |part: &[ProcessId]| {
            part.iter().copied().filter(|&id| self[id].has_late_line).collect::<Vec<_>>()
        };
        let mut late = in_parts(&Vec::from_iter(processes), AT_ONCE, late_in).into_iter().flatten();
        let first = late.next()?;
        if (late.count() + 1) * 2 >= count { self.late_line(&self[first]) } else { None }
    }

    pub(super) fn late_line(&self, process: &Process) -> Option<Quote> {
        late_line(self.members_in(process), self.events_of(process))
    }

    /// Every rank of a communicator prints the same kinds of line in its init, so one that lacks some has lost them.
    fn missing_lines(&self, run: &Run) -> Option<Lost> {
        let kinds: [fn(&CommRank) -> bool; 4] = [
            |member| member.started,
            |member| member.layout.is_some(),
            |member| member.channels.is_some(),
            |member| !member.trees.is_empty(),
        ];
        let world = &self[run.world?];
        let count_in = |part: &[(Rank, CommRankId)]| {
            let mut counts = (0, [0; 4]);
            for member in part.iter().map(|&(_, id)| &self[id]).filter(|member| member.complete.is_some()) {
                counts.0 += 1;
                counts.1.iter_mut().zip(kinds).for_each(|(count, has)| *count += u64::from(has(member)));
            }
            counts
        };
        let sum = |a: (u64, [u64; 4]), b: (u64, [u64; 4])| {
            (a.0 + b.0, std::array::from_fn(|kind| a.1[kind] + b.1[kind]))
        };
        let (all, having) = in_parts(&world.members, AT_ONCE, count_in).into_iter().reduce(sum)?;
        let mut finished = self.members_of(world).filter(|member| member.complete.is_some());
        let expected = || having.into_iter().zip(kinds).filter(|&(count, _)| count > 0);
        let count = Some(expected().map(|(count, _)| all - count).sum()).filter(|&count| count > 0)?;
        let first = finished.find(|member| expected().any(|(_, has)| !has(member)))?.complete?;
        Some(Lost { first, count, of: expected().count() as u64 * all })
    }
}

/// A line of a process's start that stands after its first trees or links, as sorting or reversing leaves it.
pub(super) fn late_line(members: &[CommRank], events: &[Event]) -> Option<Quote> {
    let said = |kind| events.iter().filter(move |event| event.kind == kind);
    let late_in_init = |member: &CommRank| {
        [member.complete, member.channels.map(|(_, line)| line), member.links.first().map(|link| link.quote)]
    };
    let done = members.iter().flat_map(late_in_init).flatten().min_by_key(|line| line.at)?;
    // Earlier releases print their banner when the process first is some communicator's rank 0.
    let banner =
        || said(MessageKind::Version).find(|line| line.version().is_some_and(|own| own.since(23, 0)));
    let start = said(MessageKind::Bootstrap).next().or_else(banner)?;
    let network = said(MessageKind::Network).next();
    let mut lines = [start].into_iter().chain(network).map(|event| event.quote());
    lines.find(|line| line.at.input() == done.at.input() && line.at > done.at)
}
