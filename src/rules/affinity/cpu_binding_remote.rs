//! A rank's cores are all away from its GPU.

use std::collections::BTreeMap;

use crate::model::HostId;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    name: "cpu-binding-remote",
    title: "A rank's cores are all away from its GPU",
    explanation: "\
None of the cores that a rank may use is on its GPU's NUMA node, so its launches, copies and network progress
all cross the link between sockets. Launchers do this when they hand out cores in rank order and the GPUs are
wired in another.

From 2.28 NCCL says `Affinity for GPU N is empty`; if it also shows no GPU affinity, the NUMA layout is unknown
and nothing is wrong. Earlier releases only leave out the `Setting affinity` line. That counts when other ranks
of the host print it, or a topology shows that the GPU's NUMA node is known.",
    check,
};

const FIX: &str = "Slurm: --cpus-per-task=N with --gres-flags=enforce-binding, or --cpu-bind=none
Open MPI: --bind-to none, or a rankfile from `ncclscope place --format mpirun`
numactl: --cpunodebind and --membind with the GPU's node, from `ncclscope place --format numactl`
Kubernetes: CPU Manager policy static, with Topology Manager policy single-numa-node or restricted";

fn check(case: &Case<'_>) -> Outcome {
    let (mut stated, mut silent, mut witnesses) = (Vec::new(), Vec::new(), BTreeMap::new());
    for member in case.workers() {
        match case.job.affinity(member) {
            Some((affinity, line)) if affinity.chosen.is_empty() => {
                stated.extend(
                    affinity.near.as_ref().filter(|near| !near.is_empty()).map(|_| (member, affinity, line)),
                );
            }
            Some((_, line)) => _ = witnesses.entry(case.job.host_of(member)).or_insert(line),
            None if would_have_printed(case, member) => silent.push(member),
            None => {}
        }
    }
    let by_omission = omitted(case, &silent, &witnesses);
    if stated.is_empty() && witnesses.is_empty() && by_omission.is_none() {
        let needs = "a topology dump (NCCL_TOPO_DUMP_FILE): no rank logged an affinity, which means wrong cores or an unknown NUMA layout";
        return if silent.is_empty() { Outcome::Idle } else { Outcome::Needs(needs) };
    }
    let by_statement = stated.first().map(|&(_, affinity, _)| {
        let culprits = Culprits::of_members(case, stated.iter().map(|&(member, ..)| member));
        let allowed = affinity
            .allowed
            .as_ref()
            .map_or(String::new(), |cores| format!(", and its process may use only {cores}"));
        RULE.warning(Certain, format!("{culprits}: bound to cores away from the GPU"))
            .detail(format!(
                "the first such GPU is next to cores {}{allowed}",
                affinity.near.clone().unwrap_or_default()
            ))
            .cite(case.quotes(stated.iter().map(|&(.., line)| line)))
            .blame(culprits)
    });
    let findings = by_statement.into_iter().chain(by_omission);
    Outcome::judged(findings.map(|finding| {
        finding.confirm("`taskset -cp PID` for a rank, beside CPU Affinity in `nvidia-smi topo -m`").fix(FIX)
    }))
}

/// An old release, with the whole of an init in the log.
fn would_have_printed(case: &Case<'_>, member: &Member) -> bool {
    let process = &case.job[member.process];
    let saw_start = member.started
        || case
            .job
            .said(process, Sign::Bootstrap)
            .chain(case.job.said(process, Sign::Network))
            .next()
            .is_some();
    let is_old = process.version.is_none_or(|version| version.since(4, 2) && !version.since(28, 0));
    let lost_line = case.job.said(process, Sign::Affinity).any(|line| line.device == member.device);
    is_old
        && saw_start
        && !lost_line
        && (member.complete.is_some() || !member.trees.is_empty())
        && !case.has(Sign::LinesDropped)
}

fn omitted(case: &Case<'_>, silent: &[&Member], witnesses: &BTreeMap<HostId, &Event>) -> Option<Finding> {
    let mut alike = BTreeMap::<_, usize>::new();
    silent.iter().for_each(|member| *alike.entry(member.bus).or_default() += 1);
    // Where lines were lost, one missing line proves nothing; a pattern does.
    let is_pattern = |member: &Member| {
        alike[&member.bus] > 1 || silent.len() > 1 || case.job.members_in(&case.job[member.process]).len() > 1
    };
    let is_remote = |member: &&Member| {
        witnesses.contains_key(&case.job.host_of(member)) && (!case.may_lack_lines() || is_pattern(member))
    };
    let remote: Vec<_> = silent.iter().copied().filter(is_remote).collect();
    let first = *remote.first()?;
    let culprits = Culprits::of_members(case, remote);
    let finding = RULE.warning(Likely, format!("{culprits}: bound to cores away from the GPU"))
        .detail("these ranks log no `Setting affinity` line, and other ranks of their hosts do; NCCL leaves it out when no allowed core is near the GPU");
    Some(
        finding
            .cite([
                case.job.evidence(first.complete.unwrap_or(first.quote)),
                case.quote(witnesses[&case.job.host_of(first)]),
            ])
            .blame(culprits),
    )
}
