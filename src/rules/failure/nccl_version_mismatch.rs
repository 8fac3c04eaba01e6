//! Hosts run different NCCL releases.

use std::collections::BTreeMap;

use crate::rules::prelude::*;
use crate::rules::site::site_nccl_version;
use crate::rules::support::majority::odd_ones;
use crate::types::{Evidence, Rank, Version};

pub static RULE: Rule = Rule {
    name: "nccl-version-mismatch",
    title: "Hosts run different NCCL releases",
    explanation: "\
Ranks of one job must run one release, since the messages that they exchange at start-up change. From 2.23 NCCL
may say so itself; otherwise the init hangs or fails with nonsense such as address family 0.

Before 2.22 only rank 0 prints its version, so the others' are taken from PyTorch's error text. The host at
fault is the one that differs from most, or from rank 0 in a tie.",
    owner: Owner::Setup,
    explains: &[&site_nccl_version::RULE],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let said = context.errors(&[MessageKind::VersionMismatch]);
    let found = from_banners(context).or_else(|| from_nccl(context, said.first()?));
    Outcome::if_found(found.map(|(summary, culprits, evidence)| {
        let finding = match (context.failure.is_some(), context.came_up() && said.is_empty()) {
            (_, true) => RULE.warning(Certain, summary),
            (true, false) => RULE.error(Depth::Setup, Certain, summary),
            (false, false) if context.members().any(|member| member.started) => {
                RULE.error(Depth::Setup, Likely, summary)
            }
            (false, false) => RULE.warning(Certain, summary),
        };
        let garbled = context.errors(&[MessageKind::BootstrapGarbled]);
        finding
            .confirm("`grep libnccl /proc/PID/maps` for a rank on each host")
            .fix("install one NCCL release everywhere; check the Python environment, LD_LIBRARY_PATH and LD_PRELOAD")
            .cite(evidence)
            .cite(said.iter().chain(&garbled).take(1).map(|line| context.quote(line)))
            .blame(culprits)
    }))
}

fn from_banners(context: &RunContext<'_>) -> Option<(String, Culprits, Vec<Evidence>)> {
    // A process may load two copies of NCCL, so a host is odd only if it shares no release with the rest.
    let mut versions = context.seen(MessageKind::Version).filter_map(Event::version);
    let any = versions.next()?;
    versions.find(|&other| other != any)?;
    let mut lines = BTreeMap::new();
    context
        .seen(MessageKind::Version)
        .rev()
        .for_each(|line| lines.extend(line.version().map(|version| ((line.host, version), line))));
    let of_rank_0 = context
        .seen(MessageKind::Version)
        .find(|line| line.rank == Some(Rank(0)) || (line.host.is_none() && line.text(Field::Cuda).is_some()));
    let preferred = of_rank_0.and_then(Event::version);
    let split =
        odd_ones(lines.iter().map(|(&(_, version), &line)| ((Some(version) == preferred, version), line)))?;
    let usual = split.usual.1;
    let example = split.example;
    let odd: Vec<_> = split
        .odd
        .into_iter()
        .filter(|(_, line)| line.host.is_some() && !lines.contains_key(&(line.host, usual)))
        .collect();
    if example.host.is_none() && context.run.hosts.len() < 2 {
        return None;
    }
    let &((_, version), first) = odd.first()?;
    let culprits = Culprits::of_events(context, odd.iter().map(|&(_, line)| line)).hosts_only();
    Some((
        format!("NCCL is {version} on {culprits} and {usual} on other hosts"),
        if split.tied && preferred.is_none() { Culprits::default() } else { culprits },
        vec![context.quote(first), context.quote(example)],
    ))
}

/// NCCL compares each rank's version, packed as 22304, with its own.
fn from_nccl(context: &RunContext<'_>, line: &Event) -> Option<(String, Culprits, Vec<Evidence>)> {
    let version = |field| {
        line.number(field)
            .map(|code| Version::new((code / 10000) as u16, (code / 100 % 100) as u16, (code % 100) as u16))
    };
    let other = line.text(Field::From)?;
    let own = line.text(Field::To)?;
    let summary = format!(
        "NCCL is {} on rank {other} and {} on rank {own}",
        version(Field::Count)?,
        version(Field::Size)?
    );
    Some((summary, Culprits::default(), vec![context.quote(line)]))
}
