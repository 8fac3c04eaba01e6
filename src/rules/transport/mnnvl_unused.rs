//! Hosts of one NVLink domain talk over the network.

use std::collections::BTreeMap;

use super::nvls_unused;
use crate::rules::prelude::*;
use crate::rules::support::fabric::fabrics;

pub static RULE: Rule = Rule {
    name: "mnnvl-unused",
    title: "Hosts of one NVLink domain talk over the network",
    explanation: "\
Several hosts report the same NVLink fabric UUID and clique, so NVLink joins their GPUs, yet a communicator that
spans them says `MNNVL 0`. Their traffic takes the network, at a fraction of the bandwidth. Usually
`NCCL_MNNVL_ENABLE=0` or `NCCL_CUMEM_ENABLE=0` is set, often to get around a missing IMEX channel.

A UUID of zero is normal on single-host NVSwitch machines.",
    owner: Owner::Setup,
    explains: &[&nvls_unused::RULE],
    needs: Needs::Silence,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let fabrics = fabrics(context);
    if fabrics.is_empty() {
        return Outcome::Idle;
    }
    let without = context.communicators().find_map(|comm| {
        let (layout, quote) = context.model.members_of(comm).find_map(|member| member.layout)?;
        if layout.mnnvl {
            return None;
        }
        let hosts = context.model.hosts_of(comm);
        let mut cliques = BTreeMap::<_, Vec<_>>::new();
        hosts
            .iter()
            .filter_map(|host| fabrics.get(host))
            .for_each(|fabric| cliques.entry((fabric.uuid, fabric.clique)).or_default().push(fabric.line));
        let sharing: Vec<_> = cliques.into_values().filter(|lines| lines.len() > 1).flatten().collect();
        (!sharing.is_empty()).then_some((sharing, quote))
    });
    Outcome::judged(without.map(|(lines, layout)| {
        let culprits = Culprits::of_events(context, lines.iter().copied()).hosts_only();
        let switches = ["NCCL_MNNVL_ENABLE", "NCCL_CUMEM_ENABLE"].into_iter();
        let switches: Vec<_> = switches.filter(|name| context.value_of(name) == Some("0")).collect();
        let settings = switches.iter().flat_map(|name| context.setting(name).take(1));
        let summary = format!("data between {culprits} takes the network, although NVLink joins their GPUs");
        with_advice(RULE.warning(Certain, summary), &switches)
            .cite(settings.map(|(_, line)| context.quote(line)))
            .cite([context.model.evidence(layout)])
            .cite(context.quotes(lines))
            .blame(culprits)
    }))
}

fn with_advice(finding: Finding, switches: &[&str]) -> Finding {
    const CHANNEL: &str =
        "`ls /dev/nvidia-caps-imex-channels` where the job runs, and `nvidia-imex-ctl -N` on the host";
    match switches {
        [] => finding
            .alternative("the job has no IMEX channel, through which hosts share GPU memory")
            .alternative("NCCL_MNNVL_ENABLE or NCCL_CUMEM_ENABLE is 0, and its line is not in this log")
            .confirm(CHANNEL)
            .fix("start nvidia-imex on every host, and give the job an IMEX channel"),
        [first, ..] => {
            finding.detail(format!("{first}=0 turns off NVLink between hosts (MNNVL)")).fix(format!(
                "unset {}; if the job then fails, see `ncclscope explain mnnvl-imex-missing`",
                switches.join(" and ")
            ))
        }
    }
}
