//! NVLink SHARP is available and goes unused.

use crate::model::{GpuSlot, Quote};
use crate::rules::prelude::*;
use crate::topo::{Part, TopologySource};

pub static RULE: Rule = Rule {
    name: "nvls-unused",
    title: "NVLink SHARP is available and goes unused",
    explanation: "\
Every GPU reports NVLS multicast support, each host has at least three of them in the largest communicator, and
no communicator has NVLS channels. NVLS lets the NVSwitches do an all-reduce's sums, which is markedly faster.

Turning it off with `NCCL_NVLS_ENABLE=0` is a note. Hosts with unequal numbers of ranks cannot use it, and are
not judged; nor is a job whose topology shows no NVSwitch, or a GPU that has lost its NVLinks.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Silence,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let by_choice: Vec<_> = context
        .setting("NCCL_NVLS_ENABLE")
        .filter(|(value, _)| *value == "0")
        .map(|(_, event)| event)
        .collect();
    if !by_choice.is_empty() && !context.is_amd() {
        let note = RULE
            .note(Certain, "NCCL_NVLS_ENABLE=0 keeps NVSwitches from adding up all-reduces (NVLink SHARP)")
            .fix("on Hopper or later with NVSwitches, measure without the setting");
        return Outcome::judged([note.cite(context.quotes(by_choice).into_iter().take(1))]);
    }
    let Some(available) = context.seen(MessageKind::NvlsAvailable).next() else { return Outcome::Idle };
    let has_file = has_topology_file(context);
    let rerun = context.more_subsystems(&["GRAPH", "NVLS"]);
    let rerun = rerun.map_or(String::new(), |setting| format!(", or rerun with {setting}"));
    let unused = unused(context);
    if unused.is_some() && is_ruled_out(context) {
        return Outcome::judged(None);
    }
    Outcome::judged(unused.map(|channels| {
        RULE.warning(Possible, "the GPUs support NVLink SHARP, but NCCL set up no NVLS channels")
            .alternative("a GPU has lost its NVLinks")
            .alternative(if has_file {
                "NCCL_TOPO_FILE hides the NVSwitches"
            } else {
                "no NVSwitches join the GPUs"
            })
            .confirm(format!("`nvidia-smi nvlink -s` on the host{rerun}"))
            .fix(context.advise_where(&[
                (has_file, Remedy::new("run once without NCCL_TOPO_FILE")),
                (true, Remedy::new("or have the NVLinks checked and Fabric Manager restarted")),
            ]))
            .cite([context.quote(available), context.model.evidence(channels)])
    }))
}

/// The line that counts no NVLS channels, if all else says that there should be some.
fn unused(context: &RunContext<'_>) -> Option<Quote> {
    if context.members().any(|member| member.channels.is_some_and(|(counts, _)| counts.nvls > Some(0))) {
        return None;
    }
    let mut members = context.model.members_of(context.world()?);
    let first = members.next()?;
    let ((layout, _), (counts, quote)) = first.layout.zip(first.channels)?;
    let is_alike = |member: &CommRank| {
        member.layout.is_some_and(|(own, _)| own.local_ranks == layout.local_ranks)
            && context.model.said(&context.model[member.process], MessageKind::NvlsAvailable).next().is_some()
    };
    (counts.nvls == Some(0) && layout.local_ranks >= 3 && members.all(is_alike)).then_some(quote)
}

fn has_topology_file(context: &RunContext<'_>) -> bool {
    context.setting("NCCL_TOPO_FILE").any(|(path, _)| !path.is_empty())
}

/// Whether a topology shows a GPU of the job that reaches no NVSwitch. One that a file hides is still worth a word.
fn is_ruled_out(context: &RunContext<'_>) -> bool {
    let has_file = has_topology_file(context);
    let mut gpu_slots = context.workers().flat_map(|member| context.model.slots(context.run, member));
    gpu_slots.any(|GpuSlot { topology, gpu, .. }| {
        let is_switched = topology.fast_links(gpu).iter().any(|(_, far)| *far == Part::NvSwitch);
        let is_known =
            topology.origin != TopologySource::Skeleton && (topology.nvswitch.is_some() || !has_file);
        is_known && (!is_switched || gpu.nvlinks == Some(0))
    })
}
