//! Hosts that take part in too many unexplained failures: which jobs count, and the result in words.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::{Attempt, Outcome};
use super::drain::Drain;
use super::job::{Job, sorted};
use super::odds::{self, Standout, Trial};
use crate::types::words::{counted, shell_word};
use crate::types::{HostName, JobId, host_list};

/// A host that no log blames, and whose jobs fail too often.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Suspect {
    /// Its name.
    pub host: HostName,
    /// In a group, the other hosts that could be the cause instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub or: Vec<HostName>,
    /// How many of its jobs failed with no known cause.
    pub failed: usize,
    /// How many of the jobs whose output was read ran on it.
    pub ran: usize,
    /// `failed`, for the jobs without it.
    pub failed_elsewhere: usize,
    /// `ran`, for the jobs without it.
    pub ran_elsewhere: usize,
    /// The chance that some host of so many would look this bad if no host mattered.
    pub chance: f64,
    /// The jobs that `failed` counts, the latest last.
    pub jobs: Vec<JobId>,
    /// The counts and the odds in words.
    pub summary: String,
    /// The test that would settle it.
    pub confirm: String,
}

fn is_unexplained(attempt: &Attempt) -> bool {
    attempt.outcome == Outcome::Unexplained
}

/// The suspects, and the groups whose hosts cannot be told apart. A host to drain needs no suspicion.
pub fn find(jobs: &[Job], drain: &[Drain]) -> (Vec<Suspect>, Vec<Suspect>) {
    // A failure whose output nobody read is not unexplained.
    let jobs: Vec<_> = jobs.iter().filter(|job| !job.files.is_empty() && job.unreadable.is_empty()).collect();
    let hosts: Vec<_> = jobs.iter().flat_map(|job| &job.hosts).collect::<BTreeSet<_>>().into_iter().collect();
    let is_drained = |&host: &usize| drain.iter().any(|entry| entry.host == *hosts[host]);
    let mut standouts = odds::standouts(&trials(&jobs, &hosts));
    standouts.retain(|one| !is_drained(&one.host) && !one.rivals.iter().any(is_drained));
    let in_doubt =
        standouts.iter().flat_map(|one| one.rivals.iter().chain([&one.host])).map(|&host| hosts[host]);
    let in_doubt: FxHashSet<_> = in_doubt.chain(drain.iter().map(|entry| &entry.host)).collect();
    let sound = soundest(&jobs, &in_doubt);
    standouts.iter().map(|one| describe(one, &jobs, &hosts, sound)).partition(|suspect| suspect.or.is_empty())
}

fn trials(jobs: &[&Job], hosts: &[&HostName]) -> Vec<Trial> {
    let numbers: FxHashMap<_, _> = hosts.iter().copied().zip(0..).collect();
    let mut failures = FxHashSet::default();
    let mut trials = Vec::new();
    for job in jobs {
        // A job that names its hosts only when it fails would make all of them look bad.
        let attempts =
            || job.attempts.iter().filter(|attempt| attempt.lists_hosts && !attempt.hosts.is_empty());
        for own in attempts().map(|attempt| &attempt.hosts).collect::<BTreeSet<_>>() {
            let failed = attempts().any(|attempt| attempt.hosts == *own && is_unexplained(attempt));
            // A broken program fails again wherever it is resubmitted, so once is all that it says about those hosts.
            if !failed || failures.insert((&job.program, own)) {
                let hosts = sorted(own.iter().filter_map(|host| numbers.get(host).copied()).collect());
                trials.push((*job, Trial { hosts, stratum: 0, failed }));
            }
        }
    }

    // A program that failed more than once is compared only with itself. The others are pooled, by partition.
    let mut of_program = FxHashMap::<_, usize>::default();
    failures.iter().for_each(|(program, _)| *of_program.entry(*program).or_default() += 1);
    let mut strata = FxHashMap::default();
    let stratified = trials.into_iter().map(|(job, trial)| {
        let fails_repeatedly = of_program.get(&job.program).is_some_and(|&count| count > 1);
        let program = if fails_repeatedly { job.program.as_ref() } else { None };
        let next = strata.len();
        Trial { stratum: *strata.entry((program, &job.partition)).or_insert(next), ..trial }
    });
    stratified.collect()
}

/// The host with the best record, to test a suspect against.
fn soundest<'j>(jobs: &[&'j Job], in_doubt: &FxHashSet<&HostName>) -> Option<&'j HostName> {
    let mut records = FxHashMap::<_, (isize, usize)>::default();
    for attempt in jobs.iter().flat_map(|job| &job.attempts) {
        for host in attempt.hosts.iter().filter(|host| !in_doubt.contains(host)) {
            let (failures, sound) = records.entry(host).or_default();
            *failures -= isize::from(is_unexplained(attempt));
            *sound += usize::from(!attempt.has_failed());
        }
    }
    records.into_iter().max_by_key(|&(host, record)| (record, host)).map(|(host, _)| host)
}

fn describe(standout: &Standout, jobs: &[&Job], hosts: &[&HostName], sound: Option<&HostName>) -> Suspect {
    let host = hosts[standout.host];
    let or = sorted(standout.rivals.iter().map(|&rival| hosts[rival].clone()).collect());
    let (own, others): (Vec<&Job>, Vec<&Job>) = jobs
        .iter()
        .filter(|job| !job.hosts.is_empty())
        .partition(|job| job.hosts.binary_search(host).is_ok());
    let failed_there =
        |job: &&&Job| job.attempts.iter().any(|own| is_unexplained(own) && own.hosts.contains(host));
    let failed: Vec<_> = own.iter().filter(failed_there).map(|job| job.id.clone()).collect();
    let failed_elsewhere = others.iter().filter(|job| job.attempts.iter().any(is_unexplained)).count();
    let mut summary = format!(
        "{} of its {} failed with no known cause, against {failed_elsewhere} of {} without it. Chance alone makes \
         one of {} look this bad {}",
        failed.len(),
        counted(own.len(), "job"),
        others.len(),
        counted(hosts.len(), "host"),
        how_often(standout.chance),
    );
    if !or.is_empty() {
        summary += &format!(". It shared too many of them with {} to be told apart", host_list(&or));
    }
    let pair = [host.as_str(), sound.map_or("SOUND_HOST", HostName::as_str)].join(",");
    let confirm = format!(
        "run `srun -w {} all_reduce_perf -b 1G -e 1G -n 100000` with a task for each GPU, and `dcgmi diag -r 3` on {}",
        shell_word(&pair),
        if or.is_empty() { "it" } else { "it; then the same for the others" },
    );
    Suspect {
        host: host.clone(),
        or,
        failed: failed.len(),
        ran: own.len(),
        failed_elsewhere,
        ran_elsewhere: others.len(),
        chance: standout.chance,
        jobs: failed,
        summary,
        confirm,
    }
}

/// Rounded against the suspicion.
fn how_often(chance: f64) -> String {
    let steps = [(1e6, "a million"), (1e5, "100,000"), (1e4, "10,000"), (1e3, "1,000")];
    let times = steps.into_iter().find(|(times, _)| chance * times < 1.0).map_or("500", |(_, words)| words);
    format!("less than once in {times} times")
}
