//! Which hosts' faults still stand, and which a later job has cleared.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::{Attempt, Fault, SLOWDOWNS, Use};
use super::job::Job;
use crate::model::Ending;
use crate::types::{Evidence, HostName, JobId, Time};

/// A host to take out of service.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Drain {
    /// Its name, as the log or the scheduler gives it.
    pub host: HostName,
    /// The rule of its latest fault that still stands.
    pub rule: &'static str,
    /// The jobs whose word on it still stands, the latest last.
    pub jobs: Vec<JobId>,
    /// What is broken.
    pub summary: String,
    /// What to do. One remedy a line.
    pub fix: String,
    /// The line that shows it.
    pub evidence: Option<Evidence>,
    /// When the latest of those jobs ended.
    #[schemars(with = "Option<String>")]
    pub last_seen: Option<Time>,
    /// How many earlier faults a sound job had cleared. A host that relapses has more than none.
    pub cleared_before: usize,
}

/// A host that had a fault, and that a later job shows to be sound.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Recovered {
    /// Its name.
    pub host: HostName,
    /// The rule of its latest fault.
    pub rule: &'static str,
    /// The jobs that showed its faults, the latest last.
    pub jobs: Vec<JobId>,
    /// The first job after them that shows it to be sound.
    pub cleared_by: JobId,
}

/// One start of a job.
#[derive(Clone, Copy)]
struct JobAttempt<'a> {
    job: &'a Job,
    number: usize,
}

impl<'a> JobAttempt<'a> {
    fn attempt(self) -> &'a Attempt {
        &self.job.attempts[self.number]
    }

    /// By the clock where both have times, and otherwise by their ids. Jobs that overlap prove nothing.
    fn follows(self, other: Self) -> bool {
        if self.job.id == other.job.id {
            return self.number > other.number;
        }
        match (self.attempt().span, other.attempt().span) {
            (Some(own), Some(others)) => own.start.seconds_after(others.end) >= 0,
            _ => self
                .job
                .id
                .numbers()
                .zip(other.job.id.numbers())
                .is_some_and(|(own, others)| own.0 > others.0),
        }
    }

    /// Whether it put the broken part to work. `gpus` is how many the host must be seen to use.
    fn clears(self, fault: &Fault, gpus: u32) -> bool {
        let attempt = self.attempt();
        let used = use_of(attempt, &fault.host);
        let works = |part: fn(&Use) -> bool| used.is_some_and(|used| used.gpus >= gpus && part(used));
        match fault.rule {
            _ if attempt.has_failed() || attempt.faults.iter().any(|own| own.host == fault.host) => false,
            "node-failed" => used.is_some() || attempt.ending != Ending::Unknown,
            "gdr-off" | "gdr-driver-missing" => used.is_some_and(|used| used.gdr),
            "ib-port-down" | "nic-missing" | "net-transport-differs-between-hosts" => works(|used| used.rdma),
            rule if SLOWDOWNS.contains(&rule) => attempt.checked.contains(&rule) && works(|_| true),
            _ => works(|_| true),
        }
    }
}

fn use_of<'a>(attempt: &'a Attempt, host: &HostName) -> Option<&'a Use> {
    attempt.uses.binary_search_by(|used| used.host.cmp(host)).ok().map(|place| &attempt.uses[place])
}

/// `jobs` are in the order of time.
pub fn decide(jobs: &[Job]) -> (Vec<Drain>, Vec<Recovered>) {
    let starts =
        || jobs.iter().flat_map(|job| (0..job.attempts.len()).map(move |number| JobAttempt { job, number }));
    let mut faults = BTreeMap::<&HostName, Vec<_>>::new();
    for start in starts() {
        for fault in &start.attempt().faults {
            faults.entry(&fault.host).or_default().push((start, fault));
        }
    }
    let mut on_host = FxHashMap::<&HostName, Vec<_>>::default();
    for start in starts() {
        let attempt = start.attempt();
        let only_used = attempt
            .uses
            .iter()
            .map(|used| &used.host)
            .filter(|host| attempt.hosts.binary_search(host).is_err());
        for host in attempt.hosts.iter().chain(only_used).filter(|host| faults.contains_key(host)) {
            on_host.entry(host).or_default().push(start);
        }
    }

    let mut drain = Vec::new();
    let mut recovered = Vec::new();
    for (host, faults) in faults {
        let others = on_host.remove(host).unwrap_or_default();
        let most_gpus =
            others.iter().filter_map(|other| use_of(other.attempt(), host)).map(|used| used.gpus).max();
        let cleared_by = |&(start, fault): &(JobAttempt<'_>, &Fault)| {
            let gpus = if fault.gpus > 0 { fault.gpus } else { most_gpus.unwrap_or(0) };
            others.iter().find(|other| other.follows(start) && other.clears(fault, gpus))
        };
        let standing: Vec<_> = faults.iter().filter(|fault| cleared_by(fault).is_none()).copied().collect();
        if let Some(&(latest, _)) = standing.last() {
            // An attempt lists its gravest finding first.
            let of_latest =
                |(own, _): &&(JobAttempt<'_>, _)| own.job.id == latest.job.id && own.number == latest.number;
            drain.extend(standing.iter().find(of_latest).map(|(_, fault)| Drain {
                host: host.clone(),
                rule: fault.rule,
                jobs: ids(&standing),
                summary: fault.summary.clone(),
                fix: fault.fix.clone(),
                evidence: fault.evidence.clone(),
                last_seen: latest.attempt().span.map(|span| span.end),
                cleared_before: faults.len() - standing.len(),
            }));
        } else if let Some(latest) = faults.last() {
            recovered.extend(cleared_by(latest).map(|sound| Recovered {
                host: host.clone(),
                rule: latest.1.rule,
                jobs: ids(&faults),
                cleared_by: sound.job.id.clone(),
            }));
        }
    }
    (drain, recovered)
}

fn ids(faults: &[(JobAttempt<'_>, &Fault)]) -> Vec<JobId> {
    let mut ids: Vec<_> = faults.iter().map(|(start, _)| start.job.id.clone()).collect();
    ids.dedup();
    ids
}
