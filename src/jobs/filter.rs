//! Chooses the jobs to list.

use rustc_hash::FxHashSet;

use super::job::Job;
use crate::finding::Owner;
use crate::report::Verdict;
use crate::types::{HostName, Time};

/// A job passes if it fits every part that is not empty.
#[derive(Debug, Default)]
pub struct Filter {
    pub verdicts: Vec<Verdict>,
    pub owners: Vec<Owner>,
    pub rules: Vec<String>,
    pub hosts: FxHashSet<HostName>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Filter {
    pub(super) fn passes(&self, job: &Job) -> bool {
        // A job whose output has no times ended when its files were last written.
        let start = job.start.or(job.modified);
        let end = job.end.or(job.modified);
        let has_rule = |rule: &String| job.rules.contains(&rule.as_str());
        (self.verdicts.is_empty() || self.verdicts.contains(&job.verdict))
            && (self.owners.is_empty() || job.owner.is_some_and(|owner| self.owners.contains(&owner)))
            && (self.rules.is_empty() || self.rules.iter().any(has_rule))
            && (self.hosts.is_empty() || job.hosts.iter().any(|host| self.hosts.contains(host)))
            && self.since.zip(end).is_none_or(|(since, end)| end.seconds_after(since) >= 0)
            && self.until.zip(start).is_none_or(|(until, start)| start.seconds_after(until) < 0)
    }
}
