//! Finds the hosts that are in more failed jobs than chance allows. Knows nothing but numbers.
//!
//! If no host matters, each failure of a program is as likely to have hit any of that program's jobs, or a larger
//! job in proportion to its hosts. A host's count is compared with that, under whichever of the two is kinder to it.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

/// How often chance alone may put a host on the list, in a set of jobs where no host matters.
const FALSE_ALARMS: f64 = 0.002;
/// How often a host may seem to stand out from its neighbours, or without one of them, and not do so.
const MIX_UPS: f64 = 0.01;
/// So many of the hosts that share most failures with a suspect are tried in its place.
const MOST_RIVALS: usize = 256;

/// Numbered from 0.
pub type Host = usize;

/// One job on one set of hosts.
#[derive(Debug, Clone)]
pub struct Trial {
    /// Sorted.
    pub hosts: Vec<Host>,
    /// Failures are compared only among the trials that have one value here.
    pub stratum: usize,
    pub failed: bool,
}

#[derive(Debug, PartialEq)]
pub struct Standout {
    pub host: Host,
    /// The hosts without whose jobs it does not stand out. Any of them could be the cause instead.
    pub rivals: Vec<Host>,
    /// The chance that some host of so many would look this bad.
    pub chance: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    jobs: f64,
    hosts: f64,
    failures: usize,
}

fn tally<'t>(trials: impl Iterator<Item = &'t Trial>) -> FxHashMap<usize, Tally> {
    let mut strata = FxHashMap::<_, Tally>::default();
    for trial in trials {
        let tally = strata.entry(trial.stratum).or_default();
        tally.jobs += 1.0;
        tally.hosts += trial.hosts.len() as f64;
        tally.failures += usize::from(trial.failed);
    }
    strata
}

/// The chance that at least as many of the failures in `all` would fall on the jobs in `own`.
fn chance(own: &FxHashMap<usize, Tally>, all: &FxHashMap<usize, Tally>) -> f64 {
    let failures: usize = own.values().map(|tally| tally.failures).sum();
    let draws = own.iter().flat_map(|(stratum, own)| {
        let all = all[stratum];
        std::iter::repeat_n(f64::max(own.jobs / all.jobs, own.hosts / all.hosts), all.failures)
    });
    if failures as f64 <= draws.clone().sum() {
        return 1.0;
    }
    // `exactly[n]` is the chance of n hits so far; the last place takes in all larger counts.
    let mut exactly = vec![0.0; failures + 1];
    exactly[0] = 1.0;
    for hit in draws {
        for count in (0..failures).rev() {
            exactly[count + 1] += exactly[count] * hit;
            exactly[count] *= 1.0 - hit;
        }
    }
    exactly[failures]
}

impl Trial {
    fn has(&self, host: Host) -> bool {
        self.hosts.binary_search(&host).is_ok()
    }
}

/// The chance for `host`, among the trials that `counts` lets in.
fn chance_among(trials: &[&Trial], host: Host, counts: impl Fn(&Trial) -> bool) -> f64 {
    let counted = || trials.iter().copied().filter(|trial| counts(trial));
    chance(&tally(counted().filter(|trial| trial.has(host))), &tally(counted()))
}

/// The worst host is found first and its jobs are set aside, so that those who shared them are judged by their others.
pub fn standouts(trials: &[Trial]) -> Vec<Standout> {
    let all: Vec<_> = trials.iter().collect();
    let compared = trials.iter().flat_map(|trial| &trial.hosts).collect::<FxHashSet<_>>().len() as f64;
    let mut left = all.clone();
    let mut found = Vec::new();
    while let Some(standout) = worst(&left, compared) {
        left.retain(|trial| !trial.has(standout.host));
        found.push(standout);
    }
    // A host between two bad ones can look worse than either, until both are known.
    let mut place = 0;
    while let Some(own) = found.get(place) {
        let is_apart =
            |trial: &Trial| found.iter().all(|other| other.host == own.host || !trial.has(other.host));
        if chance_among(&all, own.host, is_apart) > MIX_UPS {
            found.remove(place);
        } else {
            place += 1;
        }
    }
    found
}

fn worst(trials: &[&Trial], compared: f64) -> Option<Standout> {
    let mut of_host = FxHashMap::<Host, Vec<&Trial>>::default();
    for &trial in trials {
        trial.hosts.iter().for_each(|&host| of_host.entry(host).or_default().push(trial));
    }
    let all = tally(trials.iter().copied());
    let chances =
        of_host.iter().map(|(&host, own)| (chance(&tally(own.iter().copied()), &all) * compared, host));
    let mut unlikely: Vec<_> = chances.filter(|(chance, _)| *chance <= FALSE_ALARMS).collect();
    unlikely.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    unlikely.into_iter().find_map(|(chance, host)| {
        let own = &of_host[&host];
        let rivals = rivals(trials, own, host);
        let is_alone = stands_out_from_neighbours(trials, own, host, &rivals);
        is_alone.then_some(Standout { host, rivals, chance })
    })
}

fn rivals(trials: &[&Trial], own: &[&Trial], host: Host) -> Vec<Host> {
    let mut shared = FxHashMap::<Host, usize>::default();
    for &other in own.iter().filter(|trial| trial.failed).flat_map(|trial| &trial.hosts) {
        *shared.entry(other).or_default() += 1;
    }
    shared.remove(&host);
    let mut others: Vec<_> = shared.into_iter().collect();
    others.sort_by_key(|&(other, failures)| (Reverse(failures), other));
    let others = others.into_iter().take(MOST_RIVALS).map(|(other, _)| other);
    others.filter(|&other| chance_among(trials, host, |trial| !trial.has(other)) > MIX_UPS).collect()
}

/// Where a whole rack or partition fails more often than the rest, no one host of it is to blame.
fn stands_out_from_neighbours(trials: &[&Trial], own: &[&Trial], host: Host, rivals: &[Host]) -> bool {
    let near: FxHashSet<_> = own.iter().flat_map(|trial| &trial.hosts).collect();
    let is_near = |trial: &Trial| trial.hosts.iter().any(|other| near.contains(other));
    near.len() == rivals.len() + 1 || chance_among(trials, host, is_near) * near.len() as f64 <= MIX_UPS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A small generator, so that every run draws the same weeks.
    struct Rng(u64);

    impl Rng {
        fn below(&mut self, limit: usize) -> usize {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (self.0 >> 33) as usize % limit
        }
    }

    /// 400 jobs, each within one rack of `rack` of the 64 hosts. `percent` is a job's chance to fail.
    fn week(seed: u64, rack: usize, percent: impl Fn(&[Host]) -> usize) -> Vec<Trial> {
        let mut rng = Rng(seed);
        let job = |_| {
            let first = rng.below(64 / rack) * rack;
            let size = [2, 2, 2, 3, 4, 4, 8][rng.below(7)];
            let hosts = super::super::job::sorted((0..size).map(|_| first + rng.below(rack)).collect());
            Trial { failed: rng.below(100) < percent(&hosts), stratum: rng.below(4), hosts }
        };
        (0..400).map(job).collect()
    }

    fn named(trials: &[Trial]) -> Vec<Host> {
        let mut hosts: Vec<_> =
            standouts(trials).iter().filter(|one| one.rivals.is_empty()).map(|one| one.host).collect();
        hosts.sort_unstable();
        hosts
    }

    #[test]
    fn the_tail_is_the_binomial_one() {
        let tally = |jobs, failures| FxHashMap::from_iter([(0, Tally { jobs, hosts: jobs, failures })]);
        let three_or_four_of_four = 4.0 * 0.1_f64.powi(3) * 0.9 + 0.1_f64.powi(4);
        assert!((chance(&tally(10.0, 3), &tally(100.0, 4)) - three_or_four_of_four).abs() < 1e-12);
    }

    #[test]
    fn chance_large_jobs_and_a_bad_rack_name_nobody() {
        for seed in 0..100 {
            assert_eq!(named(&week(seed, 64, |_| 10)), [0; 0], "{seed}");
            assert_eq!(named(&week(seed, 64, |hosts| hosts.len() * hosts.len())), [0; 0], "{seed}");
            assert_eq!(named(&week(seed, 16, |hosts| if hosts[0] < 16 { 50 } else { 1 })), [0; 0], "{seed}");
        }
    }

    #[test]
    fn bad_hosts_are_named_and_those_beside_them_are_not() {
        let is_bad = |host: &Host| [5, 40].contains(host);
        let weeks = (0..100)
            .map(|seed| named(&week(seed, 64, |hosts| if hosts.iter().any(is_bad) { 80 } else { 2 })));
        let named = weeks.collect::<Vec<_>>().concat();
        assert!(named.iter().all(is_bad) && named.len() > 170, "{named:?}");
    }

    #[test]
    fn hosts_that_always_run_together_are_not_told_apart() {
        let mut trials = week(1, 64, |hosts| if hosts.contains(&5) { 90 } else { 1 });
        trials.iter_mut().filter(|trial| trial.has(5)).for_each(|trial| trial.hosts.push(64));
        let found = standouts(&trials);
        assert_eq!(found.iter().map(|one| (one.host, &one.rivals[..])).collect::<Vec<_>>(), [(5, &[64][..])]);
    }
}
