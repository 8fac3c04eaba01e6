//! Decides what became of an error: it stands, the job overcame it, or it belongs to the teardown.

use super::{Ending, Judge, MUCH_WORK, ending_by};
use crate::grammar::{Field, Handling, MessageKind};
use crate::model::{Event, Fate, Process, Quote};
use crate::types::Signal;

/// A launcher reports a failure within so many lines of its traceback.
const REPORTED_WITHIN_LINES: u32 = 2000;

impl Judge<'_> {
    pub(super) fn fate(&self, event: &Event) -> Fate {
        if self.was_overcome(event) {
            Fate::Overcome
        } else if self.is_teardown(event) {
            Fate::Teardown
        } else {
            Fate::Stands
        }
    }

    fn was_overcome(&self, event: &Event) -> bool {
        let model = self.model;
        let is_later = |done: Quote| follows(done, event);
        let retried = |process: &Process| {
            model.members_in(process).iter().rev().take(64).filter_map(|member| member.complete).any(is_later)
        };
        if MessageKind::EXITS.contains(&event.kind) || MessageKind::WATCHDOG.contains(&event.kind) {
            return false;
        } else if !event.kind.is_exception() && event.kind != MessageKind::FatalError {
            let has_worked =
                event.work_after >= MUCH_WORK && self.exit.is_none() && !model.unwinds_to_the_top(event);
            return event.is_raised() && (has_worked || event.process.is_some_and(|id| retried(&model[id])));
        } else if event.tagged {
            return false;
        }
        // NCCL's lines may come out of a buffer after the traceback, so they count only against one that was caught.
        let came_up_later = || match event.process {
            Some(id) => retried(&model[id]),
            None => self.world_came_up_after(event),
        };
        let is_reported = self.exit.is_some_and(|exit| {
            let is_near = exit.at().input() != event.at().input()
                || exit.at().line.abs_diff(event.at().line) <= REPORTED_WITHIN_LINES;
            is_near && exit.signal().is_none_or(|signal| signal == Signal::ABORT)
        });
        match event.handling() {
            Some(Handling::Ignored) => true,
            Some(Handling::Uncaught) if event.text(Field::State).is_some() && self.finished_after(event) => {
                true
            }
            // A server's front end goes on answering for a while after its engine has died.
            Some(Handling::Uncaught) if event.text(Field::Op).is_some() => false,
            _ if event.is_uncaught() || event.kind == MessageKind::FatalError => {
                (event.work_after >= MUCH_WORK && !is_reported) || self.script_went_on(event)
            }
            None if event.kind != MessageKind::Exception => event.work_after >= MUCH_WORK && !is_reported,
            _ => event.work_after >= if self.exit.is_some() { 3 } else { 1 } || came_up_later(),
        }
    }

    /// Whether work and then an orderly end follow it.
    pub(super) fn finished_after(&self, event: &Event) -> bool {
        event.work_after > 0
            && self.exit.is_none()
            && self.finish.is_some_and(|(_, finish)| event.precedes(finish) == Some(true))
    }

    pub(super) fn world_came_up_after(&self, event: &Event) -> bool {
        let model = self.model;
        let complete = self.run.world.and_then(|world| model.members_of(&model[world]).next()?.complete);
        complete.is_some_and(|done| follows(done, event))
    }

    /// PMIx reports any task that leaves without MPI_Finalize: also one whose work is done, or whose time is up.
    /// vLLM's client reports its engine's end at its own exit too; where the engine died early, it raises an error.
    pub(super) fn left_at_the_end(&self, event: &Event) -> bool {
        let is_done = || self.finish.is_some_and(|(_, finish)| finish.precedes(event) != Some(false));
        let is_ended = |(_, stop): (_, &Event)| {
            ending_by(stop) != Ending::Cancelled
                && stop.at().line.abs_diff(event.at().line) < Event::NEAR_LINES
        };
        event.kind == MessageKind::Exited
            && ((event.text(Field::Status).is_some() && (is_done() || self.stop.is_some_and(is_ended)))
                || (event.text(Field::State).is_some() && !self.has_other_error()))
    }

    fn has_other_error(&self) -> bool {
        let kinds = self.model.kinds(self.run);
        let mut errors = kinds
            .filter(|kind| kind.is_exception() || MessageKind::EXITS.contains(kind))
            .flat_map(|kind| self.model.seen(self.run, kind));
        errors.any(|error| error.text(Field::State).is_none() && error.handling() != Some(Handling::Ignored))
    }

    fn is_teardown(&self, event: &Event) -> bool {
        let kind = event.kind;
        // Whatever came before, these say that a job hung or was killed.
        if matches!(
            kind,
            MessageKind::Timeout
                | MessageKind::HeartbeatLost
                | MessageKind::HostOutOfMemory
                | MessageKind::NodeFailed
        ) {
            return false;
        }
        // CUDA says so once the process has begun to exit.
        if event.mentions(Field::Reason, &["driver shutting down"]) || self.left_at_the_end(event) {
            return true;
        }
        // A stop reaches the loaders' workers before the scheduler's line reaches the log.
        let is_stopped_soon = self.stop.is_some_and(|(_, stop)| {
            stop.at().input() == event.at().input()
                && stop.at().line.abs_diff(event.at().line) < Event::NEAR_LINES
        });
        if is_stopped_soon && self.model.text(event.quote().message).contains("killed by signal: Terminated")
        {
            return true;
        }
        let is_left_by_a_stop = match kind {
            MessageKind::Signalled => event.signal().is_some_and(Signal::is_sent),
            MessageKind::Exited | MessageKind::PeerClosed | MessageKind::Wrapper => true,
            _ => false,
        };
        let after_stop = self.stop.is_some_and(|(_, stop)| stop.precedes(event).unwrap_or(is_left_by_a_stop));
        let is_nccls = !kind.is_exception() && !MessageKind::EXITS.contains(&kind);
        let after_finish = self.finish.is_some_and(|(_, finish)| finish.precedes(event).unwrap_or(is_nccls));
        after_stop || (after_finish && self.exit.is_none())
    }
}

fn follows(line: Quote, event: &Event) -> bool {
    line.at.input() == event.at().input() && line.at.offset() > event.last().offset()
}
