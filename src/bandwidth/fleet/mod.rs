//! Compares runs over different hosts, to find the hosts that make them slow or fail.
//!
//! A run is as fast as its slowest host. So one good run clears all its hosts, and a bad run only accuses.

mod accuse;
mod charges;

use std::collections::{BTreeMap, BTreeSet};

pub use charges::{Charge, ChargeKind, NextRun};

use super::Kind;
use crate::types::{Evidence, HostName};

/// A run is slow under this share of the reference. Healthy pairs spread by 12%.
const SLOW: f64 = 0.85;
/// With fewer sets of hosts, nothing shows which figure is the normal one.
const FEWEST_SETS: usize = 3;

/// One run of one test.
#[derive(Debug, Clone, PartialEq)]
pub struct Trial {
    /// An index into the model's runs.
    pub run: usize,
    /// Sorted.
    pub hosts: Vec<HostName>,
    /// Its fastest row, or its first line if it failed.
    pub line: Evidence,
    pub peak: Option<f64>,
    /// It is slow, or it failed.
    pub is_bad: bool,
}

pub(super) struct Outcome {
    pub trial: Trial,
    /// For each host, unless the run died before it said.
    pub gpus: Option<u32>,
    /// What it measured, and its largest size.
    pub test: Option<(Kind, u64)>,
}

/// The runs of one test with the same GPUs and sizes, on different hosts.
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub kind: Kind,
    /// GB/s: the ninetieth percentile of the peaks.
    pub reference: f64,
    pub trials: Vec<Trial>,
    /// The runs on as many hosts and GPUs that failed.
    pub failed: Vec<Trial>,
}

pub(super) fn examine(outcomes: Vec<Outcome>) -> (Vec<Comparison>, Vec<Charge>) {
    let attempts = attempts_by_size(&outcomes);
    let mut by_test = BTreeMap::<_, Vec<_>>::new();
    for Outcome { trial, test, .. } in outcomes {
        if let Some(test) = test {
            by_test.entry(test).or_default().push(trial);
        }
    }
    let comparisons: Vec<_> = by_test
        .into_iter()
        .filter_map(|((kind, _), trials)| Comparison::new(kind, trials, &attempts))
        .collect();
    let charges = charges::bring(&comparisons, &attempts);
    (comparisons, charges)
}

/// The runs with a number of hosts and of GPUs on each. The bad ones are those that failed.
type Attempts = BTreeMap<(usize, Option<u32>), Vec<Trial>>;

/// A run that does not state its GPUs counts among all with as many hosts.
fn attempts_by_size(outcomes: &[Outcome]) -> Attempts {
    let mut attempts = Attempts::new();
    let (stated, unstated): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.gpus.is_some());
    for Outcome { trial, gpus, .. } in stated {
        attempts.entry((trial.hosts.len(), *gpus)).or_default().push(trial.clone());
    }
    for Outcome { trial, .. } in unstated {
        let hosts = trial.hosts.len();
        if !attempts.keys().any(|&(own, _)| own == hosts) {
            attempts.insert((hosts, None), Vec::new());
        }
        attempts
            .range_mut((hosts, None)..(hosts + 1, None))
            .for_each(|(_, trials)| trials.push(trial.clone()));
    }
    for trials in attempts.values_mut() {
        // The tests of one file share their fate, so they count once: as failed, if one did.
        trials.sort_by(|a, b| (&a.line.file, &a.hosts, b.is_bad).cmp(&(&b.line.file, &b.hosts, a.is_bad)));
        trials.dedup_by(|later, first| {
            first.is_bad && (&later.line.file, &later.hosts) == (&first.line.file, &first.hosts)
        });
    }
    attempts.retain(|_, trials| has_enough_sets(trials));
    attempts
}

fn has_enough_sets(trials: &[Trial]) -> bool {
    trials.iter().map(|trial| &trial.hosts).collect::<BTreeSet<_>>().len() >= FEWEST_SETS
}

impl Comparison {
    fn new(kind: Kind, mut trials: Vec<Trial>, attempts: &Attempts) -> Option<Self> {
        if !has_enough_sets(&trials) {
            return None;
        }
        let shape = kind.shape?;
        let mut peaks: Vec<_> = trials.iter().filter_map(|trial| trial.peak).collect();
        peaks.sort_by(f64::total_cmp);
        let reference = peaks[(peaks.len() * 9).div_ceil(10) - 1];
        trials.iter_mut().for_each(|trial| trial.is_bad = trial.peak < Some(SLOW * reference));
        let alike = attempts.get(&(shape.hosts as usize, Some(shape.gpus))).into_iter().flatten();
        Some(Self { kind, reference, trials, failed: alike.filter(|trial| trial.is_bad).cloned().collect() })
    }

    /// Sorted.
    pub fn hosts(&self) -> Vec<&HostName> {
        let all = self.trials.iter().chain(&self.failed).flat_map(|trial| &trial.hosts);
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }
}
