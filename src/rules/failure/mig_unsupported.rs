//! Ranks run on MIG slices of one GPU.

use crate::rules::hosts::*;
use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "mig-unsupported",
    title: "Ranks run on MIG slices of one GPU",
    explanation: "\
NCCL reports `Duplicate GPU detected`, and device names or UUIDs show MIG. Slices of one GPU share its bus id,
and NCCL does not support them in one communicator.

MIG mode in `nvidia-smi -q` is a warning by itself, unless the job is known to use other GPUs.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let has_evidence = |host: &Readings| host.smi.gpus.iter().any(|gpu| gpu.mig_enabled.is_some());
    judged_if(
        context,
        has_evidence,
        with_other_hosts(context, Vec::from_iter(in_log(context)), |host| on_host(context, host)),
    )
}

fn in_log(context: &RunContext<'_>) -> Option<Finding> {
    let errors = context.errors(&[MessageKind::DuplicateGpu]);
    if errors.is_empty() {
        return None;
    }
    let device = context.seen(MessageKind::MigDevice).next()?;
    let culprits = Culprits::of_events(context, errors.iter().copied()).hosts_only();
    let proof = readings_of(context, &culprits).find_map(|host| on_host(context, host));
    let summary = format!("ranks{} use MIG slices of one GPU, which NCCL cannot join", culprits.on_hosts());
    let finding = RULE
        .error(Depth::Setup, if proof.is_some() { Certain } else { Likely }, summary)
        .fix("give each rank a whole GPU: `nvidia-smi -mig 0`, or ask the scheduler for unpartitioned GPUs")
        .cite(context.quotes(errors))
        .cite([context.quote(device)]);
    let finding = match proof {
        Some(proof) => finding.detail(proof.summary).cite(proof.evidence),
        None => finding.confirm("`nvidia-smi -L` where the job runs"),
    };
    Some(finding.blame(culprits))
}

fn on_host(context: &RunContext<'_>, host: &Readings) -> Option<Finding> {
    let has_mig = host.smi.gpus.iter().any(|gpu| stating(&gpu.mig_enabled, true).is_some());
    if !has_mig && host.smi.mig_device.is_none() {
        return None;
    }
    let used = Usage::of(context, host);
    let gpus = host.smi.gpus.iter().enumerate().filter(|(_, gpu)| used.may_use(gpu.id()));
    let sliced: Vec<_> =
        gpus.filter_map(|(index, gpu)| Some((index as u32, stating(&gpu.mig_enabled, true)?))).collect();
    let (summary, evidence) = match sliced.first() {
        Some(&(_, line)) => (format!("MIG is on for {}", gpu_list(sliced.iter().map(|gpu| gpu.0))), line),
        None if host.smi.gpus.is_empty() => ("MIG devices exist".to_owned(), host.smi.mig_device.as_ref()?),
        None => return None,
    };
    let finding = RULE
        .warning(Certain, summary)
        .detail("MIG devices have no NVLink or peer-to-peer, and NCCL does not support them");
    Some(finding.fix("give each rank a whole GPU: sudo nvidia-smi -mig 0").cite([evidence.clone()]))
}
