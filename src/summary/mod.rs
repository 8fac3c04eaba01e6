//! Folds events in order, per process, into observations. Knows nothing about rules.
//!
//! Memory follows processes, communicators and peers, never bytes: repeats become counts, channels become
//! bit masks, and only lines that may be cited are kept, since standard input cannot be read twice.

mod aftermath;
mod awaited;
mod calls;
mod fold;
mod foreign;
mod index_by_hash;
mod init;
mod links;
mod merge;
mod pasted;
mod peer_links;
mod position;
mod prints;
mod process;
mod record;
mod shard;
mod steps;
mod store;
mod texts;
mod tracebacks;

pub use calls::{CallLog, LoggedCall};
pub use fold::{Fold, OpenInput};
pub use init::Init;
pub use merge::Merger;
pub use peer_links::PeerLinks;
pub use position::{Offset, Position, Quote};
pub use record::*;
pub use texts::{TextId, Texts};

/// All that was observed in some inputs.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub texts: Texts,
    pub messages: Vec<Message>,
    /// A [`Position`] names its input by an index into this list.
    pub input_logs: Vec<InputLog>,
}

impl Summary {
    pub fn message(&self, id: MessageId) -> &Message {
        &self.messages[id.0 as usize]
    }

    /// Puts the inputs in the order of their names and drops any that was given twice, so that the order in
    /// which they came changes nothing.
    pub fn settle(&mut self) {
        let identity = |input_log: &InputLog| {
            let first = input_log.processes.first().map(|process| (process.host.clone(), process.pid));
            (input_log.name.clone(), input_log.assigned_host.clone(), first, input_log.bytes, input_log.lines)
        };
        if self.input_logs.is_sorted_by(|a, b| a.name < b.name) {
            return;
        }
        self.input_logs.sort_by_cached_key(identity);
        self.input_logs.dedup_by(|a, b| identity(a) == identity(b) && a.document == b.document);
        for (index, input_log) in self.input_logs.iter_mut().enumerate() {
            input_log.renumber(index as u32);
        }
    }
}
