//! Readers of what tools say about a job, not about a machine: nccl-tests, `ncclras`, `sacct`, PyTorch's
//! flight recorder and NCCL's Inspector. Knows nothing about logs.

pub mod flight;
pub mod inspector;
mod nccl_tests;
mod ras;
mod ras_json;
mod ras_text;
mod sacct;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

pub use nccl_tests::{
    Benchmark, BenchmarkRank, BenchmarkRow, Operator, PLANNED_HOSTS, Root, is_benchmark_json,
    part_before_message, without_environment,
};
pub use ras::{RasCommunicator, RasRank, RasReport};
pub use sacct::{Part, SacctColumns, SacctRow, State};

use crate::reader::row::plain_spaces;
use crate::reader::{Format, Formats, Marked, Readers, Row};
use crate::types::{InputKind, Line, Text};

static FORMATS: &[Format<JobOutput>] =
    &[nccl_tests::FORMAT, nccl_tests::JSON_FORMAT, ras_json::FORMAT, ras_text::FORMAT, sacct::FORMAT];
static SEARCH: LazyLock<Formats<JobOutput>> = LazyLock::new(|| Formats::new(FORMATS));

/// What one input holds of such tools' output.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobOutput {
    /// One report for each query.
    pub ras: Vec<RasReport>,
    /// One for each table of nccl-tests.
    pub benchmarks: Vec<Benchmark>,
    pub kinds: BTreeSet<InputKind>,
}

impl JobOutput {
    /// Records `kind` if a line was `taken`, and hands that back.
    fn took(&mut self, kind: InputKind, taken: bool) -> bool {
        if taken {
            self.kinds.insert(kind);
        }
        taken
    }
}

/// Every output that is read here starts with a line that holds one of these.
pub fn markers() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().flat_map(|format| format.markers).copied()
}

#[derive(Default)]
pub struct Dispatcher {
    readers: Readers<JobOutput>,
    output: JobOutput,
}

impl Dispatcher {
    /// If the line made a difference, returns how many more lines are wanted even without a marker.
    pub fn offer(&mut self, file: &Arc<str>, line: &Line, may_be_marked: bool) -> Option<u64> {
        let content = plain_spaces(&line.text);
        let row = Row::new(file, line, &content);
        let marked = if may_be_marked { SEARCH.marked(row.text) } else { Marked::default() };
        self.readers.offer(&SEARCH, &row, marked, &mut self.output)
    }

    /// The last line that some reader wants to see even without a marker.
    pub fn wanted_until(&self) -> u64 {
        self.readers.wanted_until(&SEARCH)
    }
}

pub fn read(text: &Text) -> JobOutput {
    let mut dispatcher = Dispatcher::default();
    for line in &text.lines {
        dispatcher.offer(&text.file, line, true);
    }
    dispatcher.output
}
