//! Which host ran what when, in a fixed number of columns.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::super::JobsReport;
use super::super::attempt::{Attempt, Outcome};
use super::super::job::Job;
use super::to_the_minute;
use crate::types::words::{counted, printable};
use crate::types::{HostName, Time};

const MOST_COLUMNS: usize = 120;

/// What a cell shows. A later one hides the earlier ones. The page knows them by their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Idle,
    Ran,
    Explained,
    Unexplained,
    Fault,
}

#[derive(Debug, Serialize)]
pub struct Grid {
    /// When each column starts, or its first job.
    columns: Vec<String>,
    /// The hosts that need attention come first.
    rows: Vec<Row>,
    #[serde(skip)]
    pub caption: String,
}

#[derive(Debug, Serialize)]
struct Row {
    host: String,
    state: &'static str,
    /// One digit a column.
    marks: String,
}

type Placed<'a> = (&'a Attempt, RangeInclusive<usize>);

impl Grid {
    /// Nothing if no job's hosts are known.
    pub fn new(report: &JobsReport) -> Option<Self> {
        let jobs: Vec<_> = report.jobs.iter().filter(|job| !job.hosts.is_empty()).collect();
        let (columns, placed, caption) = by_time(report, &jobs).or_else(|| by_id(&jobs))?;
        let mut hosts = BTreeMap::<&HostName, (Vec<Mark>, usize)>::new();
        for (attempt, range) in placed {
            for host in &attempt.hosts {
                let (marks, unexplained) =
                    hosts.entry(host).or_insert_with(|| (vec![Mark::Idle; columns.len()], 0));
                let mark = match attempt.outcome {
                    _ if attempt.faults.iter().any(|fault| fault.host == *host) => Mark::Fault,
                    Outcome::Unexplained => Mark::Unexplained,
                    Outcome::Explained => Mark::Explained,
                    Outcome::Sound => Mark::Ran,
                };
                *unexplained += usize::from(mark == Mark::Unexplained);
                // A failure is marked where it ended the job, so that a long job does not look like many.
                let last = *range.end();
                marks[range.clone()].iter_mut().for_each(|own| *own = Mark::Ran.max(*own));
                marks[last] = mark.max(marks[last]);
            }
        }
        let mut rows: Vec<_> =
            hosts.into_iter().map(|(host, row)| (state(report, host), host, row)).collect();
        rows.sort_by_key(|((order, _), _, (_, unexplained))| (*order, Reverse(*unexplained)));
        let rows = rows.into_iter().map(|((_, state), host, (marks, _))| Row {
            host: printable(host.as_str()).into(),
            state,
            marks: marks.into_iter().map(|mark| char::from(b'0' + mark as u8)).collect(),
        });
        Some(Self { columns, rows: rows.collect(), caption })
    }
}

fn state(report: &JobsReport, host: &HostName) -> (u8, &'static str) {
    let mut suspects = report.suspects.iter().chain(&report.suspect_groups);
    if report.drain.iter().any(|entry| entry.host == *host) {
        (0, "drain")
    } else if suspects.any(|suspect| suspect.host == *host || suspect.or.contains(host)) {
        (1, "suspect")
    } else if report.recovered.iter().any(|entry| entry.host == *host) {
        (2, "recovered")
    } else {
        (3, "")
    }
}

/// Nothing unless most jobs have times.
fn by_time<'a>(report: &JobsReport, jobs: &[&'a Job]) -> Option<(Vec<String>, Vec<Placed<'a>>, String)> {
    let untimed = jobs.iter().filter(|job| job.end.is_none()).count();
    if untimed * 2 >= jobs.len() {
        return None;
    }
    let whole = report.span()?;
    let step = whole.seconds() as i64 / MOST_COLUMNS as i64 + 1;
    let column =
        |time: Time| (time.seconds_after(whole.start) / step).clamp(0, MOST_COLUMNS as i64 - 1) as usize;
    let label = |index: usize| whole.start.plus(index as i64 * step).map(to_the_minute);
    let attempts = jobs.iter().flat_map(|job| &job.attempts);
    let placed = attempts.filter_map(|attempt| {
        let (start, end) = attempt.span.map(|span| (column(span.start), column(span.end)))?;
        Some((attempt, start.min(end)..=end))
    });
    let caption = if untimed > 0 {
        format!("Leaves out {} with no times.", counted(untimed, "job"))
    } else {
        String::new()
    };
    Some((
        (0..MOST_COLUMNS).map(|index| label(index).unwrap_or_default()).collect(),
        placed.collect(),
        caption,
    ))
}

fn by_id<'a>(jobs: &[&'a Job]) -> Option<(Vec<String>, Vec<Placed<'a>>, String)> {
    let mut jobs = jobs.to_vec();
    jobs.sort_by_key(|job| &job.id);
    let columns = || jobs.chunks(jobs.len().div_ceil(MOST_COLUMNS).max(1));
    let labels: Vec<_> = columns().map(|jobs| format!("job {}", printable(jobs[0].id.as_str()))).collect();
    let placed = columns().enumerate().flat_map(|(column, jobs)| {
        jobs.iter().flat_map(|&job| &job.attempts).map(move |attempt| (attempt, column..=column))
    });
    let caption = "Few jobs have times, so the columns go by job id.".into();
    (!labels.is_empty()).then(|| (labels, placed.collect(), caption))
}
