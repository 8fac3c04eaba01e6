//! NVLink SHARP could not bind its memory.

use crate::rules::prelude::*;
use crate::rules::support::symptoms::arose_in_nvls;
use crate::rules::transport::nvls_unused;

pub static RULE: Rule = Rule {
    name: "nvls-bind-failed",
    title: "NVLink SHARP could not bind its memory",
    explanation: "\
The NVSwitches refused a multicast binding, usually because Fabric Manager was restarted without resetting the
GPUs. Before 2.27 the only sign is a CUDA failure located in `transport/nvls.cc`. In 2.27 and 2.28 NCCL may go
on without NVLS, which is a slowdown only.",
    owner: Owner::Host,
    explains: &[&nvls_unused::RULE],
    needs: Needs::Lines,
    check,
};

/// Only the first is for a job that went on.
const FIX: &[Remedy] = &[
    Remedy::new(
        "stop Fabric Manager, reset the GPUs with `nvidia-smi -r` and start it again, or reboot the host",
    ),
    Remedy::new("NCCL_NVLS_ENABLE=0 gets past it, with slower all-reduces").sets("NCCL_NVLS_ENABLE=0"),
    Remedy::new("2.27.3 to 2.28.9 went on without NVLS here, so the fault may be older than the upgrade")
        .since(29),
];

fn check(context: &RunContext<'_>) -> Outcome {
    let mut errors = context.errors(&[MessageKind::NvlsBindFailed, MessageKind::CudaFailure]);
    errors.retain(|event| {
        event.kind == MessageKind::NvlsBindFailed
            || (arose_in_nvls(context, event) && !event.mentions(Field::Reason, &["out of memory"]))
    });
    let survived: Vec<_> = context
        .seen(MessageKind::NvlsFallback)
        .chain(context.seen(MessageKind::NvlsBindFailed).filter(|line| !line.is_raised()))
        .collect();
    let lines = if errors.is_empty() { &survived } else { &errors };
    Outcome::if_found(lines.first().map(|first| {
        let culprits = Culprits::of_events(context, lines.iter().copied()).hosts_only();
        let summary = format!("NVLink SHARP could not bind its multicast memory{}", culprits.on_hosts());
        let finding = match first.kind {
            _ if errors.is_empty() => RULE.warning(Certain, summary + ", so the job goes without it"),
            MessageKind::CudaFailure => RULE.error(Depth::Resource, Likely, summary),
            _ => RULE.error(Depth::Resource, Certain, summary),
        };
        // What several hosts lack alike is the set-up of all.
        let is_everywhere = context.run.hosts.len() > 1 && culprits.hosts().len() == context.run.hosts.len();
        let wanted = if errors.is_empty() { 1 } else { FIX.len() };
        finding
            .owner(if is_everywhere { Owner::Setup } else { Owner::Host })
            .confirm(
                "Fabric Manager's log on that host, /var/log/fabricmanager.log, names the multicast request",
            )
            .fix(context.advise(&FIX[..wanted]))
            .cite(context.quotes(lines.iter().copied()))
            .blame(culprits)
    }))
}
