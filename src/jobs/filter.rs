//! Chooses the jobs to list.

use rustc_hash::FxHashSet;

use super::job::Job;
use crate::finding::Owner;
use crate::report::Verdict;
use crate::types::{HostName, Time};

/// A log's zone may be ahead of this machine's.
const DAY_SECONDS: i64 = 86_400;
const HALF_YEAR_SECONDS: i64 = 182 * DAY_SECONDS;

/// A job passes if it fits every part that is not empty.
#[derive(Debug, Default)]
pub struct Filter {
    pub verdicts: Vec<Verdict>,
    pub owners: Vec<Owner>,
    pub rules: Vec<String>,
    pub hosts: FxHashSet<HostName>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub now: Option<Time>,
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
            && self.since.zip(end).is_none_or(|(since, end)| self.dated(end, since).seconds_after(since) >= 0)
            && self
                .until
                .zip(start)
                .is_none_or(|(until, start)| self.dated(start, until).seconds_after(until) < 0)
    }

    /// A time without a year gets the one that brings it nearest to `bound`, unless that puts it in the future.
    fn dated(&self, time: Time, bound: Time) -> Time {
        let nearest = time.dated_as(bound);
        let is_future = self.now.is_some_and(|now| nearest.seconds_after(now) > DAY_SECONDS);
        match self.now.and_then(|now| now.plus(-HALF_YEAR_SECONDS)) {
            Some(half_a_year_ago) if is_future => time.dated_as(half_a_year_ago),
            _ => nearest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_a_year_is_never_in_the_future() {
        let time = |text: &str| format!("{text} 12:00:00").parse::<Time>().ok();
        let filter = Filter { since: time("2026-12-26"), now: time("2027-01-02"), ..Filter::default() };
        let passes = |day| filter.passes(&Job { end: time(day), ..Job::unseen("7".into()) });
        assert_eq!(
            ["12-20", "12-28", "01-02", "01-20", "05-17"].map(passes),
            [false, true, true, false, false]
        );
    }
}
