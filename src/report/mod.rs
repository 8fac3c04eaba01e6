//! The result of an analysis, and its text and Markdown forms. Makes no judgements.
//!
//! These types are the JSON format: fields may be added, and none renamed or removed.

mod answer;
mod assemble;
mod bandwidth;
mod facts;
mod machines;
mod markdown;
mod outcome;
mod page;
mod sections;
mod text;

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use assemble::Judged;
pub(crate) use bandwidth::{Measurements, expected_text};
pub use facts::{CommunicatorFacts, InputFacts, JobFacts, LineFacts};
pub use machines::{GpuFacts, MachineFacts};
pub(crate) use markdown::{markdown, prose, quotation};
pub(crate) use page::{Page, TextOptions, place, severity_style, verdict_style};
pub(crate) use sections::fields;
pub(crate) use text::{finding_text, text};

pub use crate::triage::{Adjusted, Doubt, Harmless, Unchecked, Verdict};

use crate::bandwidth::Survey;
use crate::finding::{Finding, Retry};
use crate::input::Unreadable;
use crate::model::Ending;
use crate::types::{Evidence, HostName};

pub(crate) const SCHEMA_VERSION: u32 = 1;

/// Everything that an analysis found.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// Rises only if a field changes its meaning.
    pub schema_version: u32,
    /// The worst of the runs' verdicts.
    pub verdict: Verdict,
    /// The rule that says why, if the verdict is `failed`.
    pub root_cause: Option<&'static str>,
    /// How the last run ended.
    pub ending: Ending,
    /// The hosts to take out of service, sorted: those on which something is at least likely to be broken.
    pub drain: Vec<HostName>,
    /// If the verdict is `failed`, whether the same job should work without the `drain` hosts.
    pub retry: Option<Retry>,
    /// If the verdict is `failed`, a name that failures of one kind share, whatever their hosts, ranks, times and sizes.
    pub fingerprint: Option<String>,
    /// What was read, in the order of the paths.
    pub inputs: Vec<InputFacts>,
    /// Inputs that could not be read to their end.
    pub unreadable: Vec<Unreadable>,
    /// Counts over all runs.
    pub job: JobFacts,
    /// How many lines were read, and how well.
    pub lines: LineFacts,
    /// One entry for each communicator, not for each rank's view of it.
    pub communicators: Vec<CommunicatorFacts>,
    /// What host evidence states about each machine.
    pub machines: Vec<MachineFacts>,
    /// Each run in the inputs, in order.
    pub runs: Vec<RunReport>,
    /// The root cause first, then by severity, and warnings by their cost.
    pub findings: Vec<Finding>,
    /// The hosts at fault, sorted, without suspicions and without faults that every host of a run shares.
    pub culprits: Vec<HostName>,
    /// The findings that the site's settings silenced or re-graded.
    pub adjusted: Vec<Adjusted>,
    /// Alarming lines that do not matter.
    pub harmless: Vec<Harmless>,
    /// Rules that had their evidence and found nothing.
    pub checked: Vec<&'static str>,
    /// Rules that lacked their evidence.
    pub unchecked: Vec<Unchecked>,
    #[serde(skip)]
    pub(crate) survey: Survey,
    /// A job's other stream lies beside an input, and was not read.
    #[serde(skip)]
    pub(crate) lacks_a_stream: bool,
}

/// The processes joined by communicators or by one attempt of a launcher.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunReport {
    /// Counts from 1; `--run` takes it.
    pub number: usize,
    /// This run's own verdict.
    pub verdict: Verdict,
    /// The rule that says why, if the verdict is `failed`.
    pub root_cause: Option<&'static str>,
    /// How it ended.
    pub ending: Ending,
    /// The hosts to take out of service, sorted: those on which something is at least likely to be broken.
    pub drain: Vec<HostName>,
    /// If the verdict is `failed`, whether the same job should work without the `drain` hosts.
    pub retry: Option<Retry>,
    /// If the verdict is `failed`, a name that failures of one kind share, whatever their hosts, ranks, times and sizes.
    pub fingerprint: Option<String>,
    /// The line that shows how it ended.
    pub ending_evidence: Option<Evidence>,
    /// When it ended, as that line gives the time: `2025-03-14 09:12:44`, or without the year.
    pub ended_at: Option<String>,
    /// Why the verdict is `inconclusive`.
    pub doubt: Option<Doubt>,
    /// The scheduler's id of its job, if a file's name or a line gives it.
    pub job_id: Option<String>,
    /// The paths of its inputs.
    pub inputs: Vec<String>,
    /// Its hosts, sorted.
    pub hosts: Vec<HostName>,
    /// How many processes it has.
    pub processes: usize,
    /// Indices into the report's `findings`.
    pub findings: Vec<usize>,
}

/// The text report, without colour.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&text(self, TextOptions::default())).fmt(f)
    }
}
