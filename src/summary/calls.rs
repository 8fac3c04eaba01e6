//! A bounded record of one rank's calls on one communicator.

use crate::scan::{Call, CallKind, Pointer};
use crate::types::TimeOfDay;

/// A mismatch stops a job within a few calls, so it lies among the first or the last.
const FIRST_KEPT: usize = 8;
const LAST_KEPT: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LoggedCall {
    pub call: Call,
    /// How many collectives came before it. NCCL's own opCount counts launches, not calls.
    pub index: u64,
    /// A hash of those.
    pub history: u32,
    pub line: u32,
    pub time: Option<TimeOfDay>,
}

#[derive(Debug, Clone)]
// What every call changes shares a cache line (benchmark: `collectives`).
#[repr(C, align(64))]
pub struct CallLog {
    /// The first collectives, then the last ones as a ring buffer.
    pub kept: Vec<LoggedCall>,
    pub collectives: u64,
    pub history: u32,
    pub nranks: u32,
    /// Calls of each [`CallKind`].
    pub totals: [u64; CallKind::COUNT],
    pub comm: Pointer,
}

impl CallLog {
    pub fn new(comm: Pointer, nranks: u32) -> Self {
        Self { comm, nranks, totals: [0; CallKind::COUNT], collectives: 0, history: 0, kept: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, call: &Call, line: u32, time: Option<TimeOfDay>) {
        self.totals[call.kind.index()] += 1;
        if !call.kind.is_collective() {
            return;
        }
        let slot = Self::slot(self.collectives);
        if slot >= self.kept.len() {
            self.keep_more(call);
        }
        // Field by field: a copy of fields that were only just stored would wait for every store before them.
        if let Some(logged) = self.kept.get_mut(slot) {
            logged.call = *call;
            logged.index = self.collectives;
            logged.history = self.history;
            logged.line = line;
            logged.time = time;
        }
        self.collectives += 1;
        self.history = extended(self.history, *call);
    }

    #[inline(never)]
    fn keep_more(&mut self, &call: &Call) {
        if self.kept.len() == FIRST_KEPT {
            self.kept.reserve_exact(LAST_KEPT);
        }
        self.kept.push(LoggedCall { call, index: 0, history: 0, line: 0, time: None });
    }

    /// The collective with this index, if it is among those kept.
    pub fn get(&self, index: u64) -> Option<&LoggedCall> {
        self.kept.get(Self::slot(index)).filter(|logged| logged.index == index)
    }

    pub fn last(&self) -> Option<&LoggedCall> {
        self.get(self.collectives.checked_sub(1)?)
    }

    fn slot(index: u64) -> usize {
        index
            .checked_sub(FIRST_KEPT as u64)
            .map_or(index as usize, |later| FIRST_KEPT + (later % LAST_KEPT as u64) as usize)
    }
}

/// Summaries store this hash, and those of different releases are compared, so it must never change.
fn extended(history: u32, call: Call) -> u32 {
    let mix = |state: u64, word: u64| {
        let product = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 32
    };
    let arguments = call.kind.index() as u64
        | u64::from(call.datatype) << 8
        | u64::from(call.reduction) << 16
        | u64::from(call.root) << 32;
    mix(mix(u64::from(history) << 32 | 1, call.count), arguments) as u32
}
