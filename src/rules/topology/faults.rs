//! Ties the faults that topologies show to the hosts and ranks that have them.

use std::collections::BTreeSet;

use crate::finding::Confidence;
use crate::rules::hosts::{Readings, readings_of};
use crate::rules::prelude::*;
use crate::topo::{Gpu, Topology};
use crate::types::{Evidence, HostName, Rank, host_list, rank_list};

/// A device that falls short of another of its model.
pub(super) struct Fault<'a> {
    /// The topology's host that has it.
    pub host: usize,
    /// The device, if it is a GPU.
    pub gpu: Option<&'a Gpu>,
    /// "GPU 0000:1b:00.0 has 12 NVLinks, and others of its model 18".
    pub words: String,
    /// The device's line, and its peer's.
    pub lines: [Evidence; 2],
    /// `Possible` if the two may be of different models, which makes it a note.
    pub confidence: Confidence,
}

/// One finding for all the faults that `find` sees in the run's topologies.
pub(super) fn report<'a>(
    context: &RunContext<'a>,
    rule: &Rule,
    find: impl Fn(&'a Topology) -> Vec<Fault<'a>>,
    on_host: impl Fn(&Readings) -> Option<Finding>,
) -> Option<Finding> {
    let mut all: Vec<_> = context
        .model
        .topologies_of(context.run)
        .into_iter()
        .map(|described| (described, find(described.topology)))
        .collect();
    let is_loud = all.iter().flat_map(|(.., found)| found).any(|fault| fault.confidence > Possible);
    all.iter_mut().for_each(|(.., found)| found.retain(|fault| !is_loud || fault.confidence > Possible));
    let mut faults = Vec::new();
    let mut blame = Blame::default();
    for (described, found) in all {
        if found.is_empty() {
            continue;
        }
        let occupants = context.model.occupants(context.run, described);
        for fault in &found {
            blame.hosts.extend(described.host.cloned());
            blame.listed.extend(fault.gpu.and_then(|gpu| gpu.rank));
            for (member, gpu) in occupants.iter().filter(|(_, gpu)| gpu.slot.host == fault.host) {
                blame.hosts.insert(context.model[context.model.host_of(member)].name.clone());
                let is_its_gpu = fault.gpu.is_some_and(|faulty| faulty.index == gpu.index);
                if is_its_gpu {
                    blame.ranks.extend(context.model.world_rank(member));
                }
            }
        }
        faults.push(found);
    }
    let first = faults.first()?.first()?;
    let fullest = faults.iter().map(Vec::len).max()?;
    let ranks = if blame.ranks.is_empty() { blame.listed } else { blame.ranks };
    let more = match fullest.max(ranks.len()) - 1 {
        0 => String::new(),
        more => format!(" ({} like it)", counted(more, "more device")),
    };
    let summary = format!("{}{}{more}", subject(&ranks, &blame.hosts), first.words);
    let finding =
        if is_loud { rule.warning(first.confidence, summary) } else { rule.note(Possible, summary) };
    let others = faults[0].iter().skip(1).take(2).map(|fault| fault.lines[0].clone());
    let finding = finding.cite(first.lines.clone()).cite(others);
    let culprits =
        Culprits::of_hosts(context, blame.hosts.iter().filter_map(|name| context.host_named(name)));
    // One fault that a host's own tools show as well is one finding.
    let finding = match readings_of(context, &culprits).find_map(on_host) {
        Some(seen) => {
            let severity = finding.severity.max(seen.severity);
            let confidence = finding.confidence.max(seen.confidence);
            Finding { severity, confidence, ..finding }.detail(seen.summary).cite(seen.evidence)
        }
        None => finding,
    };
    Some(finding.blame_hosts(blame.hosts).blame_ranks(ranks))
}

#[derive(Default)]
struct Blame {
    hosts: BTreeSet<HostName>,
    ranks: BTreeSet<Rank>,
    /// The topologies' own numbers, for when no log ties them to the job's.
    listed: BTreeSet<Rank>,
}

/// `rank 5 on gpu01: `, or as much of it as is known.
fn subject(ranks: &BTreeSet<Rank>, hosts: &BTreeSet<HostName>) -> String {
    const MOST_NAMED: usize = 8;
    let ranks = match ranks.len() {
        0 => None,
        1 => Some(format!("rank {}", rank_list(ranks.iter().copied()))),
        2..=MOST_NAMED => Some(format!("ranks {}", rank_list(ranks.iter().copied()))),
        count => Some(counted(count, "rank")),
    };
    let hosts = match hosts.len() {
        0 => None,
        1..=MOST_NAMED => Some(host_list(hosts)),
        count => Some(counted(count, "host")),
    };
    let parts: Vec<_> = ranks.into_iter().chain(hosts).collect();
    if parts.is_empty() { String::new() } else { parts.join(" on ") + ": " }
}

/// `GPU 0000:1b:00.0`, or `GPU 3` where the source has no addresses.
pub(super) fn gpu_name(topology: &Topology, gpu: &Gpu) -> String {
    match gpu.slot.bus {
        Some(bus) => format!("GPU {bus}"),
        None => format!("GPU {}", topology.device_number(gpu)),
    }
}
