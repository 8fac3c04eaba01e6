//! A [`JobsReport`] as text, CSV, Prometheus metrics and a page. Makes no judgements.

mod csv;
mod grid;
mod html;
mod prometheus;
mod text;

use serde::Serialize;

pub use csv::{drain_csv, jobs_csv};
pub use html::html;
pub use prometheus::prometheus;
pub use text::text;

use super::causes::Cause;
use super::drain::{Drain, Recovered};
use super::repeats::Repeat;
use super::span::Span;
use super::{JobsReport, VERDICTS};
use crate::report::Verdict;
use crate::types::words::counted;
use crate::types::{Time, host_list};

const MOST_REPEATS: usize = 3;

/// A value as JSON spells it, or nothing for null.
fn word(value: impl Serialize) -> String {
    match serde_json::json!(value) {
        serde_json::Value::String(text) => text,
        serde_json::Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A time without its seconds.
fn to_the_minute(time: Time) -> String {
    let text = time.to_string();
    text[..text.len() - ":00".len()].to_owned()
}

/// Whole numbers, but for the smallest.
fn hours(gpu_hours: f64) -> String {
    format!("{gpu_hours:.*}", usize::from(gpu_hours < 10.0))
}

impl JobsReport {
    fn count(&self, verdict: Verdict) -> usize {
        self.jobs.iter().filter(|job| job.verdict == verdict).count()
    }

    /// `400 jobs on 64 hosts: 95 failed, 12 degraded, 293 healthy`
    fn headline(&self) -> String {
        let mut headline = counted(self.total_jobs, "job");
        if self.jobs.len() < self.total_jobs {
            headline = format!("{} of {headline}", self.jobs.len());
        }
        if let hosts @ 1.. = self.hosts().len() {
            headline += &format!(" on {}", counted(hosts, "host"));
        }
        let counts = VERDICTS.into_iter().filter(|&verdict| self.count(verdict) > 0);
        let counts: Vec<_> = counts.map(|verdict| format!("{} {verdict}", self.count(verdict))).collect();
        if counts.is_empty() { headline } else { format!("{headline}: {}", counts.join(", ")) }
    }

    fn period(&self) -> Option<String> {
        let words = |span: Span| format!("{} to {}", to_the_minute(span.start), to_the_minute(span.end));
        if self.jobs.is_empty() {
            return self
                .unfiltered_span
                .map(|span| format!("the jobs in the inputs ran from {}", words(span)));
        }
        self.span().map(words)
    }

    fn span(&self) -> Option<Span> {
        Span::of_jobs(&self.jobs)
    }

    /// Without these, a job that failed can look healthy.
    pub fn lacking_streams(&self) -> Option<String> {
        let first = self.unread_streams.first()?;
        let files = counted(self.unread_streams.len(), "file");
        Some(format!(
            "failures may be missed without {files} of these jobs, such as {first}; give the folder"
        ))
    }

    /// What the inputs lack, and what was left out.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let unplaced =
            self.jobs.iter().filter(|job| !job.attempts.iter().any(|attempt| attempt.lists_hosts)).count();
        if unplaced > 0 {
            let remedy = if self.has_accounting { "sacct's NodeList" } else { "`sacct --parsable2` output" };
            let jobs = counted(unplaced, "job");
            caveats.push(format!(
                "the search for suspects leaves out {jobs} whose hosts are unknown; {remedy} gives them"
            ));
        }
        let unseen = self.jobs.iter().filter(|job| job.files.is_empty()).count();
        if unseen > 0 {
            let jobs = counted(unseen, "job");
            caveats.push(format!("only sacct tells of {jobs}; causes and suspects need the output too"));
        }
        if self.undated > 0 {
            let jobs = counted(self.undated, "job");
            caveats.push(format!("the output of {jobs} has no times, so the date of the files counts"));
        }
        caveats.extend(self.lacking_streams());
        if !self.unreadable.is_empty() {
            caveats.push(format!("{} could not be read", counted(self.unreadable.len(), "file")));
        }
        if self.passed_over > 0 {
            caveats.push(format!("passed over {} of no job", counted(self.passed_over, "file")));
        }
        caveats
    }
}

impl Drain {
    /// `in job 4242`, or `in 7 jobs, the latest 4242`.
    fn history(&self) -> String {
        let latest = self.jobs.last().map(ToString::to_string).unwrap_or_default();
        let jobs = match self.jobs.len() {
            1 => format!("in job {latest}"),
            count => format!("in {count} jobs, the latest {latest}"),
        };
        if self.cleared_before > 0 { jobs + "; it had seemed to recover before" } else { jobs }
    }
}

impl Recovered {
    fn history(&self) -> String {
        let latest = self.jobs.last().map(ToString::to_string).unwrap_or_default();
        format!("{} up to job {latest}; sound in job {}", self.rule, self.cleared_by)
    }
}

impl Repeat {
    fn words(&self) -> String {
        let hosts = host_list(&self.hosts);
        let count = self.jobs.len();
        match &self.name {
            Some(name) => {
                format!("{hosts}: `{name}` failed there {count} times, which counts once against them")
            }
            None => {
                format!("{hosts}: {count} jobs failed there, and count once, since they may be one program")
            }
        }
    }
}

impl Cause {
    /// With a `+` where some jobs are not counted.
    fn cost(&self) -> String {
        let more = if self.untimed > 0 { "+" } else { "" };
        self.gpu_hours.map(|sum| hours(sum) + more).unwrap_or_default()
    }
}
