//! Turns a rank's cores into NUMA nodes, sockets and sibling threads, from lscpu or numactl.

use std::collections::BTreeSet;

use crate::host::CpuLayout;
use crate::rules::prelude::*;
use crate::types::words::number_ranges;
use crate::types::{CpuSet, Evidence};

impl Finding {
    /// Says where the first of `members` runs, if its host's layout is known.
    pub(super) fn with_cores_of(self, context: &RunContext<'_>, members: &[&CommRank]) -> Self {
        match context.readings().next().and_then(|_| layout(context, members)) {
            Some((words, evidence)) => self.also(&words).cite(evidence),
            None => self,
        }
    }
}

fn layout(context: &RunContext<'_>, members: &[&CommRank]) -> Option<(String, Option<Evidence>)> {
    members.iter().find_map(|member| {
        let rank = context.model.world_rank(member)?;
        // A job's hosts are nearly always built alike, so a paste that names none will do.
        let unnamed = || context.model.unnamed_in(context.run).next();
        let cpus =
            &context.model.readings_on(context.run, context.model.host_of(member)).or_else(unnamed)?.cpus;
        let (affinity, _) = context.model.affinity(member)?;
        let cores = if affinity.chosen.is_empty() { affinity.allowed.as_ref()? } else { &affinity.chosen };
        let near = match &affinity.near {
            Some(near) if affinity.chosen.is_empty() => place(cpus, near),
            _ => None,
        };
        let near = near.map_or(String::new(), |near| format!(", and its GPU is on {near}"));
        let words = format!(
            "rank {rank} runs on {}{}{near}",
            physical(cpus, cores).unwrap_or_default(),
            place(cpus, cores)?
        );
        Some((words, cpus.node_of(cores.iter().next()?).map(|(_, line)| line.clone())))
    })
}

/// `NUMA node 1 (socket 0)`
fn place(cpus: &CpuLayout, cores: &CpuSet) -> Option<String> {
    let list = |noun: &str, numbers: BTreeSet<u32>| {
        format!("{noun}{} {}", if numbers.len() > 1 { "s" } else { "" }, number_ranges(numbers))
    };
    let nodes: BTreeSet<_> = cores.iter().map(|cpu| Some(cpus.node_of(cpu)?.0)).collect::<Option<_>>()?;
    let sockets = cores.iter().map(|cpu| cpus.socket_of(cpu)).collect::<Option<_>>();
    let sockets = sockets.map_or(String::new(), |sockets| format!(" ({})", list("socket", sockets)));
    (!nodes.is_empty()).then(|| list("NUMA node", nodes) + &sockets)
}

/// `2 threads of 1 physical core in `, if a few CPUs are fewer cores than they seem.
fn physical(cpus: &CpuLayout, cores: &CpuSet) -> Option<String> {
    const FEW: usize = 16;
    let siblings: BTreeSet<_> =
        cores.iter().take(FEW).map(|cpu| cpus.siblings_of(cpu)).collect::<Option<_>>()?;
    let words =
        format!("{} of {} in ", counted(cores.len(), "thread"), counted(siblings.len(), "physical core"));
    (cores.len() <= FEW && siblings.len() < cores.len()).then_some(words)
}
