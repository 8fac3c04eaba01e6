//! The result of an analysis, and its text, Markdown and HTML forms. Makes no judgements.
//!
//! These types are the JSON format: fields may be added, and none renamed or removed.

mod facts;
mod machines;
mod markdown;
mod page;
mod text;

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

pub use facts::{CommunicatorFacts, InputFacts, JobFacts, LineFacts};
pub use machines::{GpuFacts, MachineFacts};
pub(crate) use markdown::{fields, footnotes, markdown, prose, quotation};
pub(crate) use page::{Page, TextOptions, place, severity_style, verdict_style};
pub(crate) use text::{finding_text, text};

use crate::finding::{Finding, Severity};
use crate::input::Unreadable;
use crate::types::{Evidence, HostName};

pub(crate) const SCHEMA_VERSION: u32 = 1;

/// Whether a job is healthy. Later variants are worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Too little evidence to check anything.
    Inconclusive,
    /// Something was checked, and nothing is above a note.
    Healthy,
    /// At least one warning, and no sign that the job failed.
    Degraded,
    /// The job failed or hung.
    Failed,
}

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
    /// The root cause first, then by severity.
    pub findings: Vec<Finding>,
    /// The hosts at fault, sorted, without suspicions and without faults that every host of a run shares.
    pub culprits: Vec<HostName>,
    /// The findings that the site's settings silenced or re-graded.
    pub adjusted: Vec<Adjusted>,
    /// Alarming lines that do not matter.
    pub harmless: Vec<Harmless>,
    /// Rules that lacked their evidence.
    pub unchecked: Vec<Unchecked>,
}

/// The processes joined by communicators or by one launcher.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunReport {
    /// Counts from 1; `--run` takes it.
    pub number: usize,
    /// This run's own verdict.
    pub verdict: Verdict,
    /// The rule that says why, if the verdict is `failed`.
    pub root_cause: Option<&'static str>,
    /// Its hosts, sorted.
    pub hosts: Vec<HostName>,
    /// How many processes it has.
    pub processes: usize,
    /// Indices into the report's `findings`.
    pub findings: Vec<usize>,
}

/// A finding that the site's settings silenced or re-graded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Adjusted {
    /// The rule's name.
    pub rule: &'static str,
    /// The severity that the rule gave it.
    pub from: Severity,
    /// Its severity now; none if it was silenced.
    pub to: Option<Severity>,
    /// The site's reason.
    pub reason: String,
    /// What the finding said.
    pub summary: String,
    /// The hosts that it blamed.
    pub hosts: Vec<HostName>,
}

/// Lines that look alarming for one harmless reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Harmless {
    /// The words of one of them.
    pub message: String,
    /// Why they do not matter.
    pub why: String,
    /// How many there are.
    pub count: u64,
    /// Where that one stands.
    pub evidence: Evidence,
}

/// A rule that lacked its evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Unchecked {
    /// The rule's name.
    pub rule: &'static str,
    /// What to collect.
    pub needs: &'static str,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Inconclusive => "inconclusive",
            Self::Healthy => "healthy",
            Self::Degraded => "degraded",
            Self::Failed => "failed",
        })
    }
}

/// The text report, without colour.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&text(self, TextOptions::default())).fmt(f)
    }
}
