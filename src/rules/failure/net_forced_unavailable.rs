//! The network that was asked for did not start.

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    name: "net-forced-unavailable",
    title: "The network that was asked for did not start",
    explanation: "\
`Failed to initialize any NET plugin`, or `network X not found`. Sockets always start if they are allowed, so
this usually means that `NCCL_NET`, which NCCL does not log, names a network that did not: InfiniBand with no
device, or a plugin that is missing.",
    check,
};

fn check(case: &Case<'_>) -> Outcome {
    let errors = case.errors(&[Sign::NoNetwork]);
    if errors.is_empty() {
        return Outcome::Idle;
    }
    let culprits = Culprits::of_events(case, errors.iter().copied()).hosts_only();
    let why = [Sign::PluginBroken, Sign::VerbsMissing, Sign::NoIbDevice]
        .into_iter()
        .find_map(|sign| case.seen(sign).next());
    let finding = RULE
        .error(
            Depth::Setup,
            Likely,
            format!("no network started on {culprits}; NCCL_NET probably names one that is not there"),
        )
        .confirm("`env | grep NCCL_NET` where the job runs; look in /etc/nccl.conf too")
        .fix("unset NCCL_NET, or make that network's devices and plugin available");
    Outcome::judged([finding
        .cite(case.quotes(errors))
        .cite(why.map(|line| case.quote(line)))
        .blame(culprits)])
}
