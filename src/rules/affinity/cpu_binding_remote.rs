//! A rank's cores are all away from its GPU.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{GpuSlot, HostId};
use crate::rules::prelude::*;
use crate::topo::TopologySource;

pub static RULE: Rule = Rule {
    name: "cpu-binding-remote",
    title: "A rank's cores are all away from its GPU",
    explanation: "\
None of the cores that a rank may use is on its GPU's NUMA node, so its launches, copies and network progress
all cross the link between sockets. Launchers do this when they hand out cores in rank order and the GPUs are
wired in another.

From 2.28 NCCL says `Affinity for GPU N is empty`; if it also shows no GPU affinity, the NUMA layout is unknown
and nothing is wrong. Earlier releases only leave out the `Setting affinity` line. That counts when other ranks
of the host print it, or a topology shows that the GPU's NUMA node is known.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Silence,
    check,
};

const FIX: &[Remedy] = &[
    Remedy::under(
        Launcher::Slurm,
        "`--cpu-bind=none`, or `--gres-flags=enforce-binding` with `--cpus-per-task=N`",
    ),
    Remedy::under(Launcher::Mpirun, "`--bind-to none`, or the script from `ncclscope place --format mpirun`"),
    Remedy::under(
        Launcher::Kubernetes,
        "ask for whole hosts, or use the Topology Manager's single-numa-node policy",
    ),
    Remedy::under(Launcher::Docker, "drop --cpuset-cpus, or give it cores next to the GPUs").only_if_in_use(),
    Remedy::under(Launcher::Pbs, "ask for whole hosts, and pass `--cpu-bind none` to mpiexec")
        .only_if_in_use(),
    Remedy::new("if a script binds the ranks, take their cores from `ncclscope place --format numactl`"),
];

fn summary(culprits: &Culprits) -> String {
    format!("the CPU cores are far from the GPU for {culprits}")
}

fn check(context: &RunContext<'_>) -> Outcome {
    let mut stated = Vec::new();
    let mut silent = Vec::new();
    let mut witnesses = FxHashMap::default();
    for (member, logged) in context.affinities() {
        match logged {
            Some((affinity, line)) if affinity.chosen.is_empty() => {
                stated.extend(
                    affinity.near.as_ref().filter(|near| !near.is_empty()).map(|_| (member, affinity, line)),
                );
            }
            Some((_, line)) => _ = witnesses.entry(context.model.host_of(member)).or_insert(line),
            None if would_have_printed(context, member) => silent.push(member),
            None => {}
        }
    }
    let by_omission = omitted(context, &silent, &witnesses);
    if stated.is_empty() && witnesses.is_empty() && by_omission.is_none() {
        let needs = "a topology dump (NCCL_TOPO_DUMP_FILE): no rank logged an affinity, which means wrong \
                     cores or an unknown NUMA layout";
        return if silent.is_empty() { Outcome::Idle } else { Outcome::Needs(needs) };
    }
    let by_statement = stated.first().map(|&(member, affinity, _)| {
        let culprits = Culprits::of_members(context, stated.iter().map(|&(member, ..)| member));
        let allowed = affinity
            .allowed
            .as_ref()
            .map_or(String::new(), |cores| format!(", and its process may use only {cores}"));
        RULE.warning(Certain, summary(&culprits))
            .detail(format!(
                "{} is next to cores {}{allowed}",
                gpu_of(context, member),
                affinity.near.clone().unwrap_or_default()
            ))
            .cite(context.quotes(stated.iter().map(|&(.., line)| line)))
            .with_cores_of(context, &stated.iter().map(|&(member, ..)| member).collect::<Vec<_>>())
            .blame(culprits)
    });
    let findings = by_statement.into_iter().chain(by_omission);
    let confirm = context.by_vendor(
        "`taskset -cp PID` for a rank, beside CPU Affinity in `nvidia-smi topo -m`",
        "`taskset -cp PID` for a rank, beside its GPU's node in `rocm-smi --showtoponuma`",
    );
    Outcome::judged(findings.map(|finding| finding.confirm(confirm).fix(context.advise(FIX))))
}

fn gpu_of(context: &RunContext<'_>, member: &CommRank) -> String {
    context.model.world_rank(member).map_or("one such GPU".into(), |rank| format!("rank {rank}'s GPU"))
}

/// An old release, with the whole of an init in the log.
fn would_have_printed(context: &RunContext<'_>, member: &CommRank) -> bool {
    let process = &context.model[member.process];
    let saw_start = member.started
        || context
            .model
            .said(process, MessageKind::Bootstrap)
            .chain(context.model.said(process, MessageKind::Network))
            .next()
            .is_some();
    let is_old = process.version.is_none_or(|version| version.since(4, 2) && !version.since(28, 0));
    let lost_line =
        context.model.said(process, MessageKind::Affinity).any(|line| line.device == member.device);
    is_old
        && saw_start
        && !lost_line
        && (member.complete.is_some() || !member.trees.is_empty())
        && !context.has(MessageKind::LinesDropped)
}

fn omitted<'a>(
    context: &RunContext<'a>,
    silent: &[&'a CommRank],
    witnesses: &FxHashMap<HostId, &Event>,
) -> Option<Finding> {
    if silent.is_empty() {
        return None;
    }
    let host_of = |member| context.model.host_of(member);
    let mut on_bus = BTreeMap::<_, usize>::new();
    // For each host: its silent ranks, and all its ranks.
    let mut on_host = BTreeMap::<_, (usize, usize)>::new();
    for &member in silent {
        *on_bus.entry(member.bus).or_default() += 1;
        on_host.entry(host_of(member)).or_default().0 += 1;
    }
    context.workers().for_each(|member| on_host.entry(host_of(member)).or_default().1 += 1);
    // A line may be lost without a trace, so one that is missing proves little; a pattern does.
    let is_pattern = |member| {
        let (silent, all) = on_host[&host_of(member)];
        let is_on_most_hosts = on_bus[&member.bus] > 1 && on_bus[&member.bus] * 2 > on_host.len();
        is_on_most_hosts
            || (silent * 4 >= all && !context.may_lack_lines())
            || (silent > 1 && silent * 2 >= all)
    };
    let is_remote = |member: &&'a CommRank| {
        let is_known = witnesses.contains_key(&host_of(member)) || known_node(context, member).is_some();
        let inits = context
            .model
            .members_in(&context.model[member.process])
            .iter()
            .filter(|own| own.device == member.device && own.complete.is_some());
        is_known && (is_pattern(member) || inits.count() > 1)
    };
    let remote: Vec<_> = silent.iter().copied().filter(is_remote).collect();
    let first = *remote.first()?;
    let culprits = Culprits::of_members(context, remote.iter().copied());
    let gpu_slot = known_node(context, first);
    let cpu = gpu_slot.map(|gpu_slot| gpu_slot.topology.cpu_of(gpu_slot.gpu));
    let known = match cpu {
        Some(cpu) if !cpu.cores.is_empty() => {
            format!("{} is next to cores {}", gpu_of(context, first), cpu.cores)
        }
        Some(_) => "NCCL knows their GPUs' NUMA nodes".to_owned(),
        None => "other ranks of their hosts do".to_owned(),
    };
    // Only a dump shows the very cpumap that NCCL had.
    let is_certain = gpu_slot.is_some_and(|gpu_slot| gpu_slot.topology.origin == TopologySource::Dump)
        && !context.may_lack_lines();
    let confidence = match remote.len() {
        _ if is_certain => Certain,
        1 if on_host.len() > 1 => Possible,
        _ => Likely,
    };
    let finding = RULE
        .warning(confidence, summary(&culprits))
        .detail(format!(
            "these ranks log no `Setting affinity` line, although {known}; NCCL leaves it out when no \
             allowed core is near the GPU"
        ))
        .cite([context.model.evidence(first.complete.unwrap_or(first.quote))])
        .cite(cpu.map(|cpu| cpu.line.clone()))
        .cite(witnesses.get(&context.model.host_of(first)).map(|line| context.quote(line)));
    Some(finding.with_cores_of(context, &remote).blame(culprits))
}

/// A topology that puts a member's GPU on a NUMA node, unless NCCL's own print or dump says that it knew none.
fn known_node<'a>(context: &RunContext<'a>, member: &'a CommRank) -> Option<GpuSlot<'a>> {
    let is_known = |gpu_slot: &GpuSlot<'_>| {
        let cpu = gpu_slot.topology.cpu_of(gpu_slot.gpu);
        if gpu_slot.topology.origin == TopologySource::Print {
            cpu.numa.is_some()
        } else {
            !cpu.cores.is_empty()
        }
    };
    let is_nccls = |gpu_slot: &GpuSlot<'_>| {
        matches!(gpu_slot.topology.origin, TopologySource::Print | TopologySource::Dump)
    };
    let is_denied =
        context.model.slots(context.run, member).any(|gpu_slot| is_nccls(&gpu_slot) && !is_known(&gpu_slot));
    context
        .model
        .slots(context.run, member)
        .filter(|gpu_slot| !is_denied && is_known(gpu_slot))
        .min_by_key(|gpu_slot| gpu_slot.topology.origin != TopologySource::Dump)
}
