//! One job's row.

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::Attempt;
use super::grouping::Group;
use super::span::Span;
use crate::finding::{Finding, Owner, Retry, Severity};
use crate::input::Unreadable;
use crate::model::{Ending, Model};
use crate::report::{Report, Verdict};
use crate::types::{Evidence, HostName, JobId, Time};

/// A job, with all its attempts.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Job {
    /// The scheduler's id, or else the stem of its files' names.
    pub id: JobId,
    /// Its name, from `sacct`.
    pub name: Option<String>,
    /// Its user, from `sacct`.
    pub user: Option<String>,
    /// Its output; none for a job that only `sacct` lists.
    pub files: Vec<String>,
    /// The hosts of all its attempts, sorted.
    pub hosts: Vec<HostName>,
    /// What `analyze` says of its files, or `failed` where only `sacct` shows a failure.
    pub verdict: Verdict,
    /// How its last attempt ended.
    pub ending: Ending,
    /// The rule that says why, if the verdict is `failed`.
    pub root_cause: Option<&'static str>,
    /// Who must act on the root cause, or on a degraded job's first warning.
    pub owner: Option<Owner>,
    /// If the verdict is `failed`, whether it should work without the `drain` hosts.
    pub retry: Option<Retry>,
    /// If the verdict is `failed`, a name that failures of one kind share.
    pub fingerprint: Option<String>,
    /// The root cause, the first warning, or why the verdict is `inconclusive`, in one sentence.
    pub summary: Option<String>,
    /// The line that shows it.
    pub evidence: Option<Evidence>,
    /// The rules of its errors and warnings, the gravest first.
    pub rules: Vec<&'static str>,
    /// The hosts that this job alone would have drained.
    pub drain: Vec<HostName>,
    /// How many times it was started, as far as the inputs show.
    #[serde(serialize_with = "count")]
    #[schemars(with = "usize")]
    pub attempts: Vec<Attempt>,
    /// From `sacct`, or else the first time in its output: `2025-03-14 09:12:44`, or without the year.
    #[schemars(with = "Option<String>")]
    pub start: Option<Time>,
    /// From `sacct`, or else the last time in its output.
    #[schemars(with = "Option<String>")]
    pub end: Option<Time>,
    /// From `sacct`, or else the ranks of its largest communicator.
    pub gpus: Option<u32>,
    /// `gpus` times the time that it ran.
    pub gpu_hours: Option<f64>,
    /// Its files that could not be read to their end.
    pub unreadable: Vec<Unreadable>,
    /// Otherwise its files turned out to be something else.
    #[serde(skip)]
    pub is_job: bool,
    #[serde(skip)]
    pub pieces: usize,
    /// The id that the scheduler's lines in its output give.
    #[serde(skip)]
    pub stated_id: Option<JobId>,
    /// Equal for the jobs that run one program, as far as names tell.
    #[serde(skip)]
    pub program: Option<String>,
    #[serde(skip)]
    pub partition: Option<String>,
    /// When its files were last written.
    #[serde(skip)]
    pub modified: Option<Time>,
    /// Kept only for the page that shows them.
    #[serde(skip)]
    pub findings: Option<Vec<Finding>>,
}

fn count<S: serde::Serializer>(attempts: &[Attempt], serializer: S) -> Result<S::Ok, S::Error> {
    attempts.len().serialize(serializer)
}

pub fn gpu_hours(gpus: Option<u32>, seconds: Option<u64>) -> Option<f64> {
    Some((f64::from(gpus?) * seconds? as f64 / 36.0).round() / 100.0)
}

impl Job {
    /// A job of which nothing has been read.
    pub fn unseen(id: JobId) -> Self {
        Self {
            id,
            name: None,
            user: None,
            files: Vec::new(),
            hosts: Vec::new(),
            verdict: Verdict::Inconclusive,
            ending: Ending::Unknown,
            root_cause: None,
            owner: None,
            retry: None,
            fingerprint: None,
            summary: Some("its output is not among the inputs".into()),
            evidence: None,
            rules: Vec::new(),
            drain: Vec::new(),
            attempts: Vec::new(),
            start: None,
            end: None,
            gpus: None,
            gpu_hours: None,
            unreadable: Vec::new(),
            is_job: true,
            pieces: 0,
            stated_id: None,
            program: None,
            partition: None,
            modified: None,
            findings: None,
        }
    }

    /// `stamps` are the first and the last time in its files.
    pub fn new(
        group: &Group<'_>,
        model: &Model,
        report: Report,
        stamps: Option<Span>,
        keeps_findings: bool,
    ) -> Self {
        let of_runs = model.runs.iter().filter_map(|run| run.times).map(|(start, end)| Span { start, end });
        let span = Span::joined(of_runs.chain(stamps));
        let attempts = Attempt::all(model, &report, span);
        let loud = || report.findings.iter().filter(|finding| finding.severity > Severity::Note);
        let of_root = loud().find(|finding| Some(finding.rule) == report.root_cause);
        let lead = of_root.or(loud().next());
        let doubt = match report.runs.last() {
            Some(run) if report.verdict == Verdict::Inconclusive => run.doubt.as_ref(),
            _ => None,
        };
        let summary = match (lead, report.unreadable.first(), doubt) {
            (Some(finding), ..) => Some(finding.summary.clone()),
            (None, Some(problem), _) => Some(format!("cannot read {problem}")),
            (None, None, Some(_)) if model.inputs.iter().all(|input| input.bytes == 0) => {
                Some("its output is empty".into())
            }
            (None, None, doubt) => doubt.map(|doubt| doubt.reason.clone()),
        };
        let evidence = lead.and_then(|finding| finding.evidence.first());
        let mut files: Vec<_> = report.inputs.iter().map(|input| input.path.clone()).collect();
        files.extend(report.unreadable.iter().map(|problem| problem.path.clone()));
        let gpus = report.job.largest_communicator;
        let is_job =
            group.is_named_as_job || model.runs.iter().any(|run| run.is_job) || !report.drain.is_empty();
        Self {
            files: sorted(files),
            hosts: sorted(attempts.iter().flat_map(|attempt| attempt.hosts.iter().cloned()).collect()),
            verdict: report.verdict,
            ending: report.ending,
            root_cause: report.root_cause,
            owner: lead.map(|finding| finding.owner),
            retry: report.retry,
            summary,
            evidence: evidence.or(doubt.and_then(|doubt| doubt.evidence.as_ref())).cloned(),
            rules: distinct(lead.into_iter().chain(loud()).map(|finding| finding.rule)),
            attempts,
            start: span.map(|span| span.start),
            end: span.map(|span| span.end),
            gpus,
            gpu_hours: gpu_hours(gpus, span.map(Span::seconds).filter(|&seconds| seconds > 0)),
            is_job,
            pieces: group.files.len(),
            stated_id: model.runs.iter().find_map(|run| run.job.clone()),
            program: group.program.clone(),
            modified: Span::over(group.files.iter().filter_map(|piece| piece.modified)).map(|span| span.end),
            fingerprint: report.fingerprint,
            drain: report.drain,
            unreadable: report.unreadable,
            findings: keeps_findings.then_some(report.findings),
            ..Self::unseen(group.id.clone())
        }
    }

    /// The root cause, or a degraded job's first warning.
    pub fn cause(&self) -> Option<&'static str> {
        self.root_cause.or(self.rules.first().copied())
    }

    /// What its failure cost. Where a later attempt completed, that is only the attempts that failed.
    pub fn lost_gpu_hours(&self) -> Option<f64> {
        if self.ending != Ending::Completed || self.attempts.len() < 2 {
            return self.gpu_hours;
        }
        let failed = self.attempts.iter().filter(|attempt| attempt.has_failed());
        gpu_hours(self.gpus, failed.filter_map(|attempt| attempt.seconds).reduce(u64::saturating_add))
    }
}

pub fn distinct(rules: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    let mut seen = FxHashSet::default();
    rules.filter(|rule| seen.insert(*rule)).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items.shrink_to_fit();
    items
}
