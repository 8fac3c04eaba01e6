//! Follows torchrun's reports of failed ranks. A rank that is reported twice, as two processes, was launched twice,
//! unless both failed at once: several torchruns on one host each have their own rank 0.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::grammar::{Field, MessageKind};
use crate::model::Event;
use crate::types::Time;

#[derive(Default)]
pub(super) struct Reports<'a> {
    /// The process of each host and rank.
    ranks: FxHashMap<(&'a str, u64), u64>,
    pids: FxHashSet<u64>,
    /// When each process failed, which a line before the report says.
    times: FxHashMap<u64, Time>,
    is_open: bool,
    /// The place of the first item after the last report that has ended.
    end: Option<usize>,
}

impl<'a> Reports<'a> {
    /// `line` is nothing for an item that is no line.
    pub fn note(&mut self, place: usize, line: Option<&'a Event>) {
        self.times.extend(line.and_then(|line| line.number(Field::Pid).zip(line.time)));
        if let Some((rank, pid)) = line.and_then(entry) {
            self.ranks.insert(rank, pid);
            self.pids.insert(pid);
            self.is_open = true;
        } else if self.is_open && !line.is_some_and(|line| self.continues(line)) {
            self.is_open = false;
            self.end = Some(place);
        }
    }

    /// Where the later launch begins, if `line` shows one.
    pub fn relaunch(&self, line: &Event) -> Option<usize> {
        let (rank, pid) = entry(line)?;
        let earlier = self.ranks.get(&rank).filter(|&&earlier| earlier != pid)?;
        let times = self.times.get(&pid).zip(self.times.get(earlier));
        let at_once = times.is_some_and(|(own, other)| own.seconds_after(*other).abs() <= 1);
        if at_once { None } else { self.end }
    }

    /// A report holds its processes' signals and tracebacks, and an outer launcher's own exit follows it.
    fn continues(&self, line: &Event) -> bool {
        line.number(Field::Pid)
            .map_or(MessageKind::EXITS.contains(&line.kind), |pid| self.pids.contains(&pid))
    }
}

/// Whether `later` reports a rank that the end of `earlier` reports as another process.
pub(super) fn report_again(earlier: &[Event], later: &[Event]) -> bool {
    let ranks: FxHashMap<_, _> = earlier.iter().rev().take(256).filter_map(entry).collect();
    later.iter().filter_map(entry).any(|(rank, pid)| ranks.get(&rank).is_some_and(|&own| own != pid))
}

fn entry(line: &Event) -> Option<((&str, u64), u64)> {
    if !MessageKind::EXITS.contains(&line.kind) {
        return None;
    }
    Some(((line.text(Field::Host)?, line.number(Field::Rank)?), line.number(Field::Pid)?))
}
