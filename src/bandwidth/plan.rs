//! A Slurm script that runs pairs of hosts side by side, and then judges them.

use askama::Template;

use super::lack::test_options;
use super::stated::Stated;
use crate::job_tools::PLANNED_HOSTS;
use crate::types::words::shell_word;
use crate::types::{HostName, host_list};

/// A pair that hangs is stopped after so many minutes.
const MINUTES_A_RUN: usize = 5;

#[derive(Debug)]
pub struct Plan<'a> {
    /// Two or more, all different.
    pub hosts: &'a [HostName],
    pub rounds: usize,
    /// For each host.
    pub gpus: u32,
    /// The nccl-tests program.
    pub program: &'a str,
    /// This program.
    pub judge: &'a str,
    pub stated: &'a Stated,
}

#[derive(Template)]
#[template(path = "plan.sh", escape = "none")]
struct Script {
    host_list: String,
    host_count: usize,
    minutes: usize,
    minutes_a_run: usize,
    gpus: u32,
    program: String,
    options: String,
    judge: String,
    flags: String,
    marker: &'static str,
    /// The pairs that run at the same time, as words for the shell.
    batches: Vec<Vec<[String; 2]>>,
}

impl Plan<'_> {
    pub fn script(&self) -> askama::Result<String> {
        let words = |pair: [usize; 2]| pair.map(|host| shell_word(self.hosts[host].as_str()));
        let batches = batches(self.hosts.len(), self.rounds);
        let flags =
            self.stated.flags().into_iter().map(|(flag, value)| format!(" {flag} {}", shell_word(&value)));
        let script = Script {
            host_list: host_list(self.hosts),
            host_count: self.hosts.len(),
            minutes: (batches.len() + 1) * (MINUTES_A_RUN + 1),
            minutes_a_run: MINUTES_A_RUN,
            gpus: self.gpus,
            program: shell_word(self.program),
            options: test_options(2 * self.gpus),
            judge: shell_word(self.judge),
            flags: flags.collect(),
            marker: PLANNED_HOSTS,
            batches: batches.into_iter().map(|pairs| pairs.into_iter().map(words).collect()).collect(),
        };
        Ok(script.render()? + "\n")
    }
}

/// Rounds in which each host meets a new partner, by the circle method. The first pairs neighbours, which tend to
/// share a switch, and later ones reach across the list. Of an odd number of hosts, one sits out each round; those
/// meet each other at the end.
fn batches(hosts: usize, rounds: usize) -> Vec<Vec<[usize; 2]>> {
    let slots = hosts.next_multiple_of(2);
    let circle = slots - 1;
    let rounds = rounds.min(circle);
    let host_at = |slot: usize| if slot < slots / 2 { 2 * slot } else { 2 * (slots - 1 - slot) + 1 };
    let round = |number: usize| {
        let shift = number.max(number * circle / (2 * rounds));
        let turned = move |slot: usize| host_at(if slot == 0 { 0 } else { 1 + (slot - 1 + shift) % circle });
        let pairs = (0..slots / 2).map(|slot| [turned(slot), turned(slots - 1 - slot)]);
        pairs.map(|[a, b]| [a.min(b), a.max(b)]).collect::<Vec<_>>()
    };
    let mut batches: Vec<_> = (0..rounds).map(round).collect();
    let idle: Vec<_> = batches
        .iter_mut()
        .flat_map(|pairs| pairs.extract_if(.., |pair| pair[1] == hosts))
        .map(|pair| pair[0])
        .collect();
    let late = idle.chunks_exact(2).map(|two| [two[0].min(two[1]), two[0].max(two[1])]);
    let late: Vec<_> = late.filter(|pair| !batches.iter().flatten().any(|met| met == pair)).collect();
    batches.push(late);
    batches.retain(|pairs| !pairs.is_empty());
    batches.iter_mut().for_each(|pairs| pairs.sort_unstable());
    batches
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::batches;

    #[test]
    fn no_host_runs_twice_at_once_and_each_meets_new_partners() {
        for (hosts, rounds) in (2..40).flat_map(|hosts| [1, 4, 7, 99].map(|rounds| (hosts, rounds))) {
            let batches = batches(hosts, rounds);
            for pairs in &batches {
                assert_eq!(pairs.iter().flatten().collect::<BTreeSet<_>>().len(), 2 * pairs.len());
            }
            let pairs: Vec<_> = batches.iter().flatten().collect();
            assert_eq!(pairs.iter().collect::<BTreeSet<_>>().len(), pairs.len(), "{hosts} hosts");
            for host in 0..hosts {
                let runs = pairs.iter().filter(|pair| pair.contains(&host)).count();
                assert!(runs >= rounds.min(hosts - 1) - hosts % 2, "{hosts} hosts, {rounds} rounds");
            }
        }
    }

    #[test]
    fn neighbours_meet_first_and_far_hosts_later() {
        let batches = batches(32, 4);
        assert!(batches[0].iter().all(|[a, b]| a % 2 == 0 && *b == a + 1));
        assert!(batches[2].iter().filter(|[a, b]| b - a >= 8).count() >= 8, "{:?}", batches[2]);
    }
}
