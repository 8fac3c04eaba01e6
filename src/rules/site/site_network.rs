//! The job uses another network than the site expects.

use super::expectations::needs_a_network;
use super::site_gdr;
use crate::model::LinkLayer;
use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "site-network",
    title: "The network is not the one that the site expects",
    explanation: "\
`network` is set under `[expect]`, and a job on several hosts uses another. The name is looked for, in any case,
in NCCL's `Using network` line, so `IB` also accepts the plugin `IBext_v8`. `InfiniBand` and `RoCE` are compared
with the link layer of every RDMA device, and a name such as `efa` or `cxi` with libfabric's provider.",
    owner: Owner::Setup,
    explains: &[&site_gdr::RULE],
    needs: Needs::Lines,
    check,
};

const NEEDS: &str = "the line that says `Using network`: run with NCCL_DEBUG=INFO";

fn check(context: &RunContext<'_>) -> Outcome {
    let Some(expected) = context.questions.site.network.as_deref() else { return Outcome::Idle };
    if !needs_a_network(context) {
        return Outcome::Idle;
    }
    if !context.has(MessageKind::Network) {
        return Outcome::Needs(NEEDS);
    }
    let wanted = expected.to_lowercase();
    let others: Vec<_> =
        context.seen(MessageKind::Network).filter_map(|line| other_network(context, line, &wanted)).collect();
    Outcome::if_found(others.first().map(|(name, _)| {
        let lines = || others.iter().map(|&(_, line)| line);
        let culprits = Culprits::of_events(context, lines()).hosts_only();
        RULE.warning(Certain, format!("the network is {name} on {culprits}; this site expects {expected}"))
            .fix("check NCCL_NET, NCCL_NET_PLUGIN and NCCL_IB_HCA, and that the job can see the devices and the plugin")
            .cite(context.quotes(lines()))
            .blame(culprits)
    }))
}

/// What a process uses instead of `wanted`, and the line that says so.
fn other_network<'a>(
    context: &RunContext<'a>,
    line: &'a Event,
    wanted: &str,
) -> Option<(&'a str, &'a Event)> {
    let model = context.model;
    let name = line.text(Field::Network)?;
    let process = &model[line.process?];
    let lowered = name.to_lowercase();
    if lowered.split(' ').any(|word| word.starts_with(wanted)) || lowered == wanted {
        return None;
    }
    let (layer, other) = match wanted {
        "infiniband" if lowered.starts_with("ib") => (LinkLayer::Roce, "RoCE"),
        "roce" if lowered.starts_with("ib") => (LinkLayer::InfiniBand, "InfiniBand"),
        _ if lowered.ends_with("libfabric") && !["ib", "infiniband", "roce", "socket"].contains(&wanted) => {
            let line = model.said(process, MessageKind::OfiProvider).next()?;
            let provider = line.text(Field::Name)?;
            return (!provider.eq_ignore_ascii_case(wanted)).then_some((provider, line));
        }
        _ => return Some((name, line)),
    };
    let has_other = |line: &&Event| line.nics().iter().any(|nic| nic.layer == Some(layer));
    model.said(process, MessageKind::IbDevices).find(has_other).map(|line| (other, line))
}
