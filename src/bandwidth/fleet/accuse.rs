//! Finds which hosts account for the bad runs among some, and how surely.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;

use super::Trial;
use crate::types::HostName;

/// The highest chance that flaky runs alone would name some host, or call some host intermittent.
const CHANCE_OF_A_NAME: f64 = 0.05;
const CHANCE_OF_INTERMITTENT: f64 = 0.01;
const FEWEST_ACROSS_A_SPLIT: usize = 4;
const FEWEST_INTERMITTENT: usize = 3;
/// A bad run with more hosts that have no good run points at none of them.
pub const MOST_SUSPECTS_A_RUN: usize = 16;

/// Some hosts, and the bad runs that they account for.
#[derive(Debug, Default)]
pub struct Accused<'a> {
    pub hosts: Vec<&'a HostName>,
    pub trials: Vec<&'a Trial>,
}

#[derive(Debug, Default)]
pub struct Accusations<'a> {
    /// The hosts with a good run, sorted.
    pub cleared: Vec<&'a HostName>,
    /// Never cleared, and the only such host in enough bad runs.
    pub named: Accused<'a>,
    /// Never cleared, on less evidence.
    pub suspects: Accused<'a>,
    /// Parts that run well among themselves and badly with all others.
    pub parts: Vec<Accused<'a>>,
    /// Cleared, but in too many bad runs.
    pub intermittent: Accused<'a>,
    pub scattered: Vec<&'a Trial>,
}

struct Search<'a> {
    /// Each cleared host, with the part that good runs join it to.
    cleared: BTreeMap<&'a HostName, usize>,
    good: Vec<&'a Trial>,
    /// The bad runs that nothing accounts for yet.
    open: Vec<&'a Trial>,
    host_count: usize,
}

/// For each host, those that it ran in a pair with, and whether any of their runs was good.
struct Partners<'a>(BTreeMap<&'a HostName, BTreeMap<&'a HostName, bool>>);

impl<'a> Partners<'a> {
    fn of(trials: &'a [Trial]) -> Self {
        let mut partners = BTreeMap::<_, BTreeMap<_, bool>>::new();
        for trial in trials {
            if let [a, b] = &trial.hosts[..] {
                for (host, partner) in [(a, b), (b, a)] {
                    *partners.entry(host).or_default().entry(partner).or_default() |= !trial.is_bad;
                }
            }
        }
        Self(partners)
    }

    /// Whether a good pair is the luck of an idle uplink: each of the two runs well with several hosts with which
    /// the other runs badly, and few hosts run well with both.
    fn is_stray(&self, trial: &Trial) -> bool {
        let [a, b] = &trial.hosts[..] else { return false };
        let count = |wanted: [bool; 2]| {
            let both = self.0[a].iter().filter_map(|(host, &with_a)| Some([with_a, *self.0[b].get(host)?]));
            both.filter(|results| *results == wanted).count()
        };
        let [only_a, only_b] = [count([true, false]), count([false, true])];
        only_a.min(only_b) >= 2 && only_a + only_b > 3 * count([true, true])
    }
}

pub fn accuse(trials: &[Trial]) -> Accusations<'_> {
    let mut search = Search::new(trials);
    if search.good.is_empty() {
        return Accusations { scattered: search.open, ..Accusations::default() };
    }
    let in_each_run = search.open.iter().map(|trial| search.uncleared(trial));
    let uncleared: BTreeSet<_> =
        in_each_run.filter(|hosts| hosts.len() <= MOST_SUSPECTS_A_RUN).flatten().collect();
    let parts = search.splits();
    let named = search.named();
    let accusing = search.take(|trial| trial.hosts.iter().any(|host| uncleared.contains(host)));
    let suspects = uncleared.into_iter().filter(|host| named.hosts.binary_search(host).is_err());
    let mut suspects = Accused { hosts: suspects.collect(), trials: accusing };
    if suspects.trials.is_empty() {
        let has_a_suspect =
            |trial: &&Trial| trial.hosts.iter().any(|host| suspects.hosts.binary_search(&host).is_ok());
        suspects.trials = trials.iter().filter(has_a_suspect).collect();
    }
    let intermittent = search.intermittent();
    Accusations {
        cleared: search.cleared.into_keys().collect(),
        named,
        suspects,
        parts,
        intermittent,
        scattered: search.open,
    }
}

impl<'a> Search<'a> {
    fn new(trials: &'a [Trial]) -> Self {
        let (open, good): (Vec<_>, Vec<_>) = trials.iter().partition(|trial| trial.is_bad);
        let hosts: BTreeSet<_> = good.iter().flat_map(|trial| &trial.hosts).collect();
        let mut cleared: BTreeMap<_, _> = hosts.into_iter().zip(0..).collect();
        let mut joined = UnionFind::new(cleared.len());
        let partners = Partners::of(trials);
        for pair in
            good.iter().filter(|trial| !partners.is_stray(trial)).flat_map(|trial| trial.hosts.windows(2))
        {
            joined.union(cleared[&pair[0]], cleared[&pair[1]]);
        }
        cleared.values_mut().for_each(|part| *part = joined.find(*part));
        let host_count = trials.iter().flat_map(|trial| &trial.hosts).collect::<BTreeSet<_>>().len();
        Self { cleared, good, open, host_count }
    }

    fn uncleared(&self, trial: &'a Trial) -> Vec<&'a HostName> {
        trial.hosts.iter().filter(|host| !self.cleared.contains_key(host)).collect()
    }

    fn take(&mut self, is_wanted: impl Fn(&Trial) -> bool) -> Vec<&'a Trial> {
        self.open.extract_if(.., |trial| is_wanted(trial)).collect()
    }

    /// How often a run of cleared hosts is bad, leaving out `others` of them. Once that is seen to happen at all,
    /// the estimate leans high.
    fn flakiness(&self, others: usize) -> f64 {
        let bad = self.open.iter().filter(|trial| self.uncleared(trial).is_empty()).count() - others;
        if bad == 0 { 0.0 } else { (bad + 1) as f64 / (bad + self.good.len() + 1) as f64 }
    }

    fn is_beyond_chance(&self, flakiness: f64, runs: usize) -> bool {
        flakiness.powi(runs as i32) * (self.host_count as f64) < CHANCE_OF_A_NAME
    }

    /// Small parts go first, since the runs that leave them also leave the sound parts at their other ends.
    fn splits(&mut self) -> Vec<Accused<'a>> {
        let mut members = BTreeMap::<usize, Vec<&HostName>>::new();
        self.cleared.iter().for_each(|(&host, &part)| members.entry(part).or_default().push(host));
        let mut parts: Vec<_> = members.into_values().collect();
        parts.sort_by_key(Vec::len);
        parts.pop();
        parts.retain(|part| part.len() > 1 && part.len() * 2 <= self.cleared.len());
        let mut found = Vec::new();
        for hosts in parts {
            let crosses = |trial: &Trial| {
                let inside = trial.hosts.iter().filter(|host| hosts.binary_search(host).is_ok()).count();
                0 < inside && inside < trial.hosts.len()
            };
            let across: Vec<_> =
                self.open.iter().filter(|trial| crosses(trial) && self.uncleared(trial).is_empty()).collect();
            let distinct = across.iter().map(|trial| &trial.hosts).collect::<BTreeSet<_>>().len();
            if distinct >= FEWEST_ACROSS_A_SPLIT
                && self.is_beyond_chance(self.flakiness(across.len()), distinct)
            {
                let trials = self.take(crosses);
                found.push(Accused { hosts, trials });
            }
        }
        found
    }

    fn named(&mut self) -> Accused<'a> {
        let mut accusing = BTreeMap::<&HostName, Vec<&Trial>>::new();
        for &trial in &self.open {
            if let [only] = self.uncleared(trial)[..] {
                accusing.entry(only).or_default().push(trial);
            }
        }
        let flakiness = self.flakiness(0);
        accusing.retain(|_, trials| {
            // A host that runs alone has no partners to change.
            let sets = trials.iter().map(|trial| &trial.hosts).collect::<BTreeSet<_>>().len();
            let runs = if trials[0].hosts.len() == 1 { trials.len() } else { sets };
            runs >= 2 && self.is_beyond_chance(flakiness, runs)
        });
        let trials = self.take(|trial| trial.hosts.iter().any(|host| accusing.contains_key(host)));
        Accused { hosts: accusing.into_keys().collect(), trials }
    }

    fn intermittent(&mut self) -> Accused<'a> {
        let mut found = Accused::default();
        while let Some(host) = self.most_often_bad() {
            found.hosts.push(host);
            found.trials.extend(self.take(|trial| trial.hosts.contains(host)));
            self.good.retain(|trial| !trial.hosts.contains(host));
        }
        found.hosts.sort();
        found
    }

    /// The host whose share of bad runs is the least likely by chance, if it is unlikely enough.
    fn most_often_bad(&self) -> Option<&'a HostName> {
        let mut counts = BTreeMap::<&HostName, (usize, usize)>::new();
        for trial in self.open.iter().chain(&self.good) {
            for host in &trial.hosts {
                let (bad, all) = counts.entry(host).or_default();
                *bad += usize::from(trial.is_bad);
                *all += 1;
            }
        }
        let chance = |(bad, all): (usize, usize)| {
            let others = self.open.len() + self.good.len() - all;
            binomial_tail(bad, all, (self.open.len() - bad + 1) as f64 / (others + 2) as f64)
        };
        let candidates = counts.into_iter().filter(|(_, (bad, _))| *bad >= FEWEST_INTERMITTENT);
        let (host, chance) =
            candidates.map(|(host, own)| (host, chance(own))).min_by(|a, b| a.1.total_cmp(&b.1))?;
        (chance * (self.host_count as f64) < CHANCE_OF_INTERMITTENT).then_some(host)
    }
}

/// The chance of `least` or more of `all`, each with the chance `one`, which is between 0 and 1.
fn binomial_tail(least: usize, all: usize, one: f64) -> f64 {
    let mut logarithm = all as f64 * (1.0 - one).ln();
    let mut tail = 0.0;
    for count in 1..=all {
        logarithm += ((all - count + 1) as f64 / count as f64 * one / (1.0 - one)).ln();
        if count >= least {
            tail += logarithm.exp();
        }
    }
    tail
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tail_is_that_of_a_fair_coin() {
        assert!((super::binomial_tail(3, 4, 0.5) - 5.0 / 16.0).abs() < 1e-12);
    }
}
