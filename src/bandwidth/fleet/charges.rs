//! Gathers the accusations of all tests into one charge of each kind, with the runs that would decide it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::accuse::{Accused, MOST_SUSPECTS_A_RUN, accuse};
use super::{Attempts, Comparison, Trial};
use crate::bandwidth::lack::test_command;
use crate::bandwidth::{Collective, Range, Table, figure};
use crate::types::words::{counted, shell_word};
use crate::types::{HostName, host_list};

/// A sentence lists no more hosts, and a charge asks for no more runs.
const LONGEST_HOST_LIST: usize = 80;
const MOST_RUNS: usize = 256;

/// The gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChargeKind {
    Failing,
    Slow,
    /// Hosts that run well among themselves, and badly with all others.
    Switch,
    Intermittent,
    Suspect,
    /// Bad runs that point at no host.
    Scattered,
}

impl ChargeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Slow => "slow",
            Self::Switch => "switch",
            Self::Intermittent => "intermittent",
            Self::Suspect => "suspect",
            Self::Scattered => "scattered",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Charge {
    pub kind: ChargeKind,
    /// Sorted.
    pub hosts: Vec<HostName>,
    pub summary: String,
    /// The bad runs, in the order of the model's.
    pub trials: Vec<Trial>,
    pub next_runs: Vec<NextRun>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NextRun {
    pub hosts: Vec<HostName>,
    pub why: &'static str,
    pub command: String,
}

/// The test in which hosts were accused, and those that it cleared.
#[derive(Clone)]
struct Test<'a> {
    collective: Collective,
    gpus: u32,
    reference: Option<f64>,
    cleared: Vec<&'a HostName>,
}

/// The accusations of one kind. Each switch has its own.
#[derive(Default)]
struct DraftCharge<'a> {
    hosts: BTreeMap<&'a HostName, usize>,
    /// Each with the place of its test.
    trials: Vec<(&'a Trial, usize)>,
}

pub fn bring(comparisons: &[Comparison], attempts: &Attempts) -> Vec<Charge> {
    let measured = comparisons.iter().map(|one| {
        let gpus = one.kind.shape.map(|shape| shape.gpus);
        (&one.trials, one.kind.collective, gpus, Some(one.reference))
    });
    let attempted = attempts.iter().map(|(&(_, gpus), trials)| (trials, None, gpus, None));
    let mut tests = Vec::new();
    let mut drafts = BTreeMap::<(ChargeKind, Vec<&HostName>), DraftCharge<'_>>::new();
    for (place, (trials, collective, gpus, reference)) in measured.chain(attempted).enumerate() {
        let found = accuse(trials);
        let named = if reference.is_some() { ChargeKind::Slow } else { ChargeKind::Failing };
        let scattered = Accused { hosts: Vec::new(), trials: found.scattered };
        let kinds = [
            (named, found.named),
            (ChargeKind::Intermittent, found.intermittent),
            (ChargeKind::Suspect, found.suspects),
            (ChargeKind::Scattered, scattered),
        ];
        let parts = found.parts.into_iter().map(|part| (ChargeKind::Switch, part));
        for (kind, accused) in
            kinds.into_iter().chain(parts).filter(|(_, accused)| !accused.trials.is_empty())
        {
            let part = if kind == ChargeKind::Switch { accused.hosts.clone() } else { Vec::new() };
            let draft = drafts.entry((kind, part)).or_default();
            for host in accused.hosts {
                draft.hosts.entry(host).or_insert(place);
            }
            draft.trials.extend(accused.trials.into_iter().map(|trial| (trial, place)));
        }
        let collective = collective.unwrap_or(Collective::AllGather);
        tests.push(Test { collective, gpus: gpus.unwrap_or(8), reference, cleared: found.cleared });
    }
    // A host is charged once, with the gravest that any test finds.
    let mut charged = BTreeSet::new();
    let charge = |((kind, _), mut draft): ((ChargeKind, _), DraftCharge<'_>)| {
        if kind != ChargeKind::Switch {
            draft.hosts.retain(|&host, _| !charged.contains(host));
        }
        charged.extend(draft.hosts.keys().map(|&host| host.clone()));
        (kind == ChargeKind::Scattered || !draft.hosts.is_empty()).then(|| draft.charge(kind, &tests))
    };
    drafts.into_iter().filter_map(charge).collect()
}

impl DraftCharge<'_> {
    fn charge(mut self, kind: ChargeKind, tests: &[Test<'_>]) -> Charge {
        self.trials.sort_by_key(|&(trial, _)| (trial.run, &trial.line));
        self.trials.dedup_by_key(|&mut (trial, _)| &trial.line);
        let mut next_runs = self.next_runs(kind, tests);
        next_runs.truncate(MOST_RUNS);
        Charge {
            kind,
            hosts: self.hosts.keys().map(|&host| host.clone()).collect(),
            summary: self.summary(kind, tests),
            trials: self.trials.iter().map(|&(trial, _)| trial.clone()).collect(),
            next_runs,
        }
    }

    fn summary(&self, kind: ChargeKind, tests: &[Test<'_>]) -> String {
        let is_one = self.hosts.len() == 1;
        let list = host_list(self.hosts.keys().copied());
        let hosts = if list.len() > LONGEST_HOST_LIST { counted(self.hosts.len(), "host") } else { list };
        let (is, has, it) = if is_one { ("is", "has", "it") } else { ("are", "have", "them") };
        let runs = self.bad_runs(tests);
        match kind {
            ChargeKind::Failing => format!("no run finishes with {hosts}: {runs}"),
            ChargeKind::Slow => format!("{hosts} {is} slow in every run: {runs}"),
            ChargeKind::Switch => format!(
                "{hosts} run well together and badly with the others, as under a switch with poor uplinks: {runs}"
            ),
            ChargeKind::Intermittent => {
                format!("{hosts} {has} good runs, and more bad ones than chance would give {it}: {runs}")
            }
            ChargeKind::Suspect => {
                format!("{hosts} {has} no good run, and too few bad ones to blame {it}: {runs}")
            }
            ChargeKind::Scattered => format!("some runs are bad, and point at no host: {runs}"),
        }
    }

    /// `4 runs reach 58 to 61% of the usual 368 GB/s, and 1 run fails`.
    fn bad_runs(&self, tests: &[Test<'_>]) -> String {
        let slow: Vec<_> =
            self.trials.iter().filter_map(|&(trial, test)| trial.peak.zip(tests[test].reference)).collect();
        let shares = Range::spanning(slow.iter().map(|(peak, reference)| (100.0 * peak / reference).round()));
        let usual = match Range::spanning(slow.iter().map(|&(_, reference)| reference)) {
            Some(Range { worst, best }) if worst == best => format!("the usual {} GB/s", figure(best)),
            _ => "what is usual".into(),
        };
        let runs = |count: usize, one, many| {
            format!("{} {}", counted(count, "run"), if count == 1 { one } else { many })
        };
        let slowed = shares.map(|shares| {
            format!("{} {}% of {usual}", runs(slow.len(), "reaches", "reach"), shares.figures())
        });
        let failed = Some(self.trials.len() - slow.len())
            .filter(|&count| count > 0)
            .map(|count| runs(count, "fails", "fail"));
        slowed.into_iter().chain(failed).collect::<Vec<_>>().join(", and ")
    }

    fn next_runs(&self, kind: ChargeKind, tests: &[Test<'_>]) -> Vec<NextRun> {
        let hosts = || self.hosts.iter().map(|(&host, &test)| (host, &tests[test]));
        let with_cleared = |index: usize, host, test: &Test<'_>, why, prefix| {
            let size = self
                .trials
                .iter()
                .find(|(trial, _)| trial.hosts.contains(host))
                .map_or(2, |(trial, _)| trial.hosts.len());
            let partners = test.cleared.iter().copied().cycle().skip(index * (size - 1));
            let partners = partners.take((size - 1).min(test.cleared.len()));
            NextRun::new(partners.chain([host]), test, why, prefix)
        };
        match kind {
            ChargeKind::Slow => {
                let alone = hosts().filter(|(_, test)| test.gpus > 1 && self.trials[0].0.hosts.len() > 1);
                let alone = alone.map(|(host, test)| {
                    NextRun::new([host], test, "alone: slow means its NVLinks or GPUs, good its NICs", "")
                });
                self.untried_pairs(tests).into_iter().chain(alone).collect()
            }
            ChargeKind::Failing => {
                let why = "with a good host, for its log";
                hosts()
                    .enumerate()
                    .map(|(index, (host, test))| with_cleared(index, host, test, why, "NCCL_DEBUG=INFO "))
                    .collect()
            }
            ChargeKind::Suspect => {
                let twice = hosts().flat_map(|own| [own, own]).enumerate().take(MOST_RUNS);
                let why = "with a good host: one good run clears it, and two bad ones name it";
                twice.map(|(index, (host, test))| with_cleared(index, host, test, why, "")).collect()
            }
            ChargeKind::Switch | ChargeKind::Intermittent | ChargeKind::Scattered => {
                let mut seen = BTreeSet::new();
                let distinct = self.trials.iter().filter(|(trial, _)| seen.insert(&trial.hosts));
                let why = "again, with nothing else on the network";
                let next = |&(trial, test): &(&Trial, usize)| {
                    if trial.hosts.len() > MOST_SUSPECTS_A_RUN {
                        NextRun::in_pairs(&trial.hosts, &tests[test])
                    } else {
                        NextRun::new(&trial.hosts, &tests[test], why, "")
                    }
                };
                let mut runs: Vec<_> = distinct.map(next).collect();
                runs.sort_by_key(|run| run.why != why);
                runs
            }
        }
    }

    /// Slow hosts that never ran with each other may share a slow switch. Those next in name most likely do.
    fn untried_pairs(&self, tests: &[Test<'_>]) -> Vec<NextRun> {
        let hosts: Vec<_> = self.hosts.iter().collect();
        let have_met =
            |a, b| self.trials.iter().any(|(trial, _)| trial.hosts.contains(a) && trial.hosts.contains(b));
        let pairs = hosts
            .windows(2)
            .filter(|pair| self.trials[0].0.hosts.len() > 1 && !have_met(*pair[0].0, *pair[1].0));
        let why = "with each other: a good run means that their switch is slow, and not they";
        pairs.map(|pair| NextRun::new([*pair[0].0, *pair[1].0], &tests[*pair[0].1], why, "")).collect()
    }
}

impl NextRun {
    /// `prefix` sets variables for the command.
    fn new<'a>(
        hosts: impl IntoIterator<Item = &'a HostName>,
        test: &Test<'_>,
        why: &'static str,
        prefix: &str,
    ) -> Self {
        let mut hosts: Vec<_> = hosts.into_iter().cloned().collect();
        hosts.sort();
        let names = hosts.iter().map(HostName::as_str).collect::<Vec<_>>().join(",");
        let list = shell_word(&if hosts.len() > 2 { host_list(&hosts) } else { names });
        let gpus = test.gpus;
        let program = test_command(test.collective, gpus * hosts.len() as u32);
        let command =
            format!("{prefix}srun --exclusive --nodelist={list} --ntasks-per-node={gpus} {program}");
        Self { hosts, why, command }
    }

    fn in_pairs(hosts: &[HostName], test: &Test<'_>) -> Self {
        let list = shell_word(&host_list(hosts));
        let command = format!("ncclscope bandwidth --plan {list} --gpus {} | sbatch", test.gpus);
        Self {
            hosts: hosts.to_vec(),
            why: "these hosts in pairs, since a run of so many points at none",
            command,
        }
    }
}

impl Charge {
    /// Its hosts, if they are too many for its summary to name.
    pub fn unnamed_hosts(&self) -> Option<String> {
        Some(host_list(&self.hosts)).filter(|list| list.len() > LONGEST_HOST_LIST)
    }

    /// Whether it says who makes that table slow.
    pub fn accounts_for(&self, table: &Table) -> bool {
        let line = &table.curve.peak().line;
        self.kind != ChargeKind::Scattered
            && self.trials_of(table.run).iter().any(|trial| trial.line == *line)
    }

    /// `run` is an index into the model's runs.
    pub fn trials_of(&self, run: usize) -> &[Trial] {
        let start = self.trials.partition_point(|trial| trial.run < run);
        &self.trials[start..self.trials.partition_point(|trial| trial.run <= run)]
    }
}
