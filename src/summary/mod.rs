//! Folds events in order, per process, into observations. Knows nothing about rules.
//!
//! Memory follows processes, communicators and peers, never bytes: repeats become counts, channels become
//! bit masks, and only lines that may be cited are kept, since standard input cannot be read twice.

mod asides;
mod calls;
mod fold;
mod merge;
mod other_text;
mod prints;
mod process;
mod record;
mod texts;

pub use calls::{CallLog, LoggedCall};
pub use fold::{Fold, OpenInput};
pub use merge::Merger;
pub use record::*;
pub use texts::{Position, Quote, TextId, Texts};

/// All that was observed in some inputs.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub texts: Texts,
    pub facts: Vec<Fact>,
    /// A [`Position`] names its input by an index into this list.
    pub recordings: Vec<Recording>,
}

impl Summary {
    pub fn fact(&self, id: FactId) -> &Fact {
        &self.facts[id.0 as usize]
    }

    /// Puts the inputs in the order of their names and drops any that was given twice, so that the order in
    /// which they came changes nothing.
    pub fn settle(&mut self) {
        let identity = |recording: &Recording| {
            let first = recording.processes.first().map(|process| (process.host.clone(), process.pid));
            (recording.name.clone(), recording.assigned_host.clone(), first, recording.bytes, recording.lines)
        };
        if self.recordings.is_sorted_by(|a, b| a.name < b.name) {
            return;
        }
        self.recordings.sort_by_cached_key(identity);
        self.recordings.dedup_by(|a, b| identity(a) == identity(b) && a.document == b.document);
        for (index, recording) in self.recordings.iter_mut().enumerate() {
            recording.renumber(index as u32);
        }
    }
}
