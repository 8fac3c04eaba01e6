//! Many jobs at once: each judged alone, then what only their sum shows.
//!
//! Of a finished job only its row is kept, so memory follows the largest jobs.

mod accounting;
mod attempt;
mod causes;
mod drain;
mod filter;
mod grouping;
mod job;
mod odds;
pub mod output;
mod pieces;
mod repeats;
mod span;
mod stems;
mod summarized;
mod suspects;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use regex::Regex;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

pub use filter::Filter;

use crate::analysis::Analysis;
use crate::input::{self, Unreadable};
use crate::report::Verdict;
use crate::types::HostName;
use accounting::Accounting;
use causes::Cause;
use drain::{Drain, Recovered};
use grouping::Group;
use job::Job;
use pieces::Pieces;
use repeats::Repeat;
use span::Span;
use suspects::Suspect;

const SCHEMA_VERSION: u32 = 1;

/// What `ncclscope jobs` found.
#[derive(Debug, Serialize, JsonSchema)]
pub struct JobsReport {
    /// Rises only if a field changes its meaning.
    schema_version: u32,
    /// The jobs that pass the filters: the worst verdict first, then the latest.
    jobs: Vec<Job>,
    /// How many jobs the inputs hold. `drain`, `recovered` and the suspects rest on all of them.
    total_jobs: usize,
    /// The failures among `jobs`, by fingerprint, the most frequent first.
    causes: Vec<Cause>,
    /// Hosts whose own fault is the latest word on them.
    drain: Vec<Drain>,
    /// Hosts that had a fault, and that a later job shows to be sound.
    recovered: Vec<Recovered>,
    /// Hosts that take part in more unexplained failures than chance allows.
    suspects: Vec<Suspect>,
    /// The same for hosts that ran together too often to be told apart. `host` is the likeliest of each group.
    suspect_groups: Vec<Suspect>,
    /// Unexplained failures of one program on one set of hosts, which make no suspect.
    repeats: Vec<Repeat>,
    /// Files that could not be read to their end.
    pub unreadable: Vec<Unreadable>,
    /// Streams of these jobs that lie beside the named files, and were not given. They may hold the errors.
    unread_streams: Vec<String>,
    /// How many files belong to no job.
    passed_over: usize,
    /// Whether `sacct` output was among the inputs.
    has_accounting: bool,
    /// An input that was named is missing or broken, or no job could be read.
    #[serde(skip)]
    pub is_incomplete: bool,
    /// The times of all the jobs, where a filter of time was given.
    #[serde(skip)]
    unfiltered_span: Option<Span>,
    /// How many of `jobs` passed a filter of time by when their files were last written.
    #[serde(skip)]
    undated: usize,
}

#[derive(Debug)]
pub struct Options {
    /// Its first group, or else its match, in a file's path is the job's id.
    pub group_by: Option<Regex>,
    pub filter: Filter,
    /// Keeps each job's findings, for the page that shows them.
    pub keeps_findings: bool,
}

/// `analysis` has no inputs of its own, and says how each job is judged.
pub fn survey(paths: &[PathBuf], analysis: &Analysis, options: &Options) -> anyhow::Result<JobsReport> {
    let pool = analysis.pool()?;
    let mut pieces = Pieces::find(paths, analysis, &pool, options.group_by.as_ref())?;
    let mut accounting = Accounting::new(std::mem::take(&mut pieces.sacct));
    let groups = grouping::group(&pieces.files, &accounting, options.group_by.as_ref());
    let judge = |group: &Group<'_>| {
        let (loaded, span) = pieces.load(&group.files, analysis, &pool);
        let mut report = analysis.report(&loaded)?;
        summarized::name_summaries(&mut report, &loaded.model, &group.files);
        Ok(Job::new(group, &loaded.model, report, span, options.keeps_findings))
    };
    let mut jobs: Vec<Job> =
        pool.install(|| groups.par_iter().with_max_len(1).map(judge).collect::<anyhow::Result<_>>())?;

    let mut unreadable = pieces.problems.clone();
    unreadable.extend(jobs.iter().flat_map(|job| job.unreadable.iter().cloned()));
    unreadable.sort();
    unreadable.dedup();
    jobs.retain(|job| job.is_job);
    let passed_over = pieces.files.len() - jobs.iter().map(|job| job.pieces).sum::<usize>();
    let has_accounting = !accounting.is_empty();
    accounting.add_to(&mut jobs);
    let has_read_any =
        jobs.iter().any(|job| job.unreadable.is_empty() || job.verdict > Verdict::Inconclusive);

    let is_named = |problem: &Unreadable| paths.iter().any(|path| *path.as_os_str() == *problem.path);

    span::sort_by_time(&mut jobs);
    let (drain, recovered) = drain::decide(&jobs);
    let (suspects, suspect_groups) = suspects::find(&jobs, &drain);
    let repeats = repeats::find(&jobs);
    let total_jobs = jobs.len();
    let is_timed = options.filter.since.or(options.filter.until).is_some();
    let unfiltered_span = if is_timed { Span::of_jobs(&jobs) } else { None };
    jobs.retain(|job| options.filter.passes(job));
    let undated = if is_timed { jobs.iter().filter(|job| job.end.is_none()).count() } else { 0 };
    let causes = causes::count(&jobs);
    jobs.reverse();
    jobs.sort_by_key(|job| listing_order(job.verdict));
    Ok(JobsReport {
        schema_version: SCHEMA_VERSION,
        jobs,
        total_jobs,
        causes,
        drain,
        recovered,
        suspects,
        suspect_groups,
        repeats,
        is_incomplete: pieces.problems.iter().any(is_named) || (!has_read_any && !unreadable.is_empty()),
        unreadable,
        unread_streams: unread_streams(paths, &pieces),
        passed_over,
        has_accounting,
        unfiltered_span,
        undated,
    })
}

fn unread_streams(named: &[PathBuf], pieces: &Pieces) -> Vec<String> {
    let read: FxHashSet<_> = pieces.files.iter().map(|piece| Path::new(&piece.path)).collect();
    let twins = named.iter().filter_map(|path| input::unread_twin(path, |twin| read.contains(twin)));
    job::sorted(twins.map(|twin| twin.to_string_lossy().into_owned()).collect())
}

pub const VERDICTS: [Verdict; 4] =
    [Verdict::Failed, Verdict::Degraded, Verdict::Inconclusive, Verdict::Healthy];

fn listing_order(verdict: Verdict) -> Option<usize> {
    VERDICTS.iter().position(|&own| own == verdict)
}

impl JobsReport {
    pub fn hosts_to_drain(&self) -> Vec<HostName> {
        self.drain.iter().map(|entry| entry.host.clone()).collect()
    }

    pub fn has_no_jobs(&self) -> bool {
        self.total_jobs == 0
    }

    fn hosts(&self) -> BTreeSet<&HostName> {
        self.jobs.iter().flat_map(|job| &job.hosts).collect()
    }
}
