//! Finds the commands that failed before the job proper. A batch script goes on after them, unless it has `set -e`.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::failure::LAST_WORDS_BYTES;
use super::{Judge, MUCH_WORK};
use crate::grammar::{Field, MessageKind};
use crate::model::{Event, Position};
use crate::scan::Label;

/// The last words of a command that never ran.
const NEVER_RAN: &[&str] =
    &["command not found", "can't open file", "error while loading shared libraries", "execve()"];

/// One line of each input, found when it is first asked for.
pub(super) type LineByInput = OnceCell<FxHashMap<u32, Position>>;

impl Judge<'_> {
    /// Without this, a log of standard error alone has no lines of work to show that the job went on.
    pub(super) fn script_went_on(&self, event: &Event) -> bool {
        let never_ran = never_ran(event);
        // A rank that only the neighbouring lines suggest is not a command that never ran.
        let is_a_ranks = if never_ran { event.tagged } else { event.rank.is_some() };
        if is_a_ranks || event.label.is_some_and(|label| Label::marks_a_task(self.model.text(label))) {
            return false;
        }
        let tasks_follow = || {
            let first_lines = self.first_task_lines.get_or_init(|| self.find_first_task_lines());
            first_lines.get(&event.at().input()).is_some_and(|&first| first > event.last())
        };
        let is_reported = self.exit.is_some_and(|exit| {
            exit.at().input() != event.at().input() || exit.at().line < event.at().line + Event::NEAR_LINES
        });
        let much_follows = !is_reported && self.bytes_after(event) >= LAST_WORDS_BYTES;
        // Work that follows a banner is counted for the banner, as it may be another attempt's.
        let job_follows = || {
            let last_starts = self.last_starts.get_or_init(|| {
                let starts = self.model.seen(self.run, MessageKind::Started);
                let working = starts.filter(|start| start.work_after >= MUCH_WORK);
                working.map(|start| (start.at().input(), start.at())).collect()
            });
            last_starts.get(&event.at().input()).is_some_and(|&start| {
                let is_the_jobs_exit = never_ran
                    && self.exit.is_some_and(|exit| exit.at().input() == start.input() && exit.at() > start);
                start > event.last() && (!is_reported || is_the_jobs_exit)
            })
        };
        // A command that never ran has no buffer to flush, so what follows is another's. A stray line of work is too
        // little, since the script may only have gone on to its next helper.
        let other_job_ran =
            self.finished_after(event) || (self.exit.is_none() && self.world_came_up_after(event));
        (never_ran && (much_follows || other_job_ran))
            || ((never_ran || event.is_uncaught()) && (tasks_follow() || job_follows()))
    }

    fn find_first_task_lines(&self) -> FxHashMap<u32, Position> {
        let model = self.model;
        let run = self.run;
        let processes = run.processes.iter().map(|&id| (model[id].launcher, model[id].first));
        // The processes' own events come first, and have no label.
        let first_foreign = model.processes.last().map_or(0, |process| process.events.end);
        let foreign = run.events.values().flatten().filter(|&&index| index >= first_foreign);
        let events = foreign.map(|&index| &model.events[index as usize]);
        let mut first_lines = FxHashMap::<u32, Position>::default();
        for (label, at) in processes.chain(events.map(|event| (event.label, event.at()))) {
            if label.is_some_and(|label| Label::marks_a_task(model.text(label))) {
                first_lines.entry(at.input()).and_modify(|first| *first = at.min(*first)).or_insert(at);
            }
        }
        first_lines
    }
}

fn never_ran(event: &Event) -> bool {
    // A running program can lack a module too, and then the exception's name comes first.
    let lacks_its_module =
        event.text(Field::Reason).is_some_and(|reason| reason.starts_with("No module named"));
    event.kind == MessageKind::FatalError && (lacks_its_module || event.mentions(Field::Reason, NEVER_RAN))
}
