//! A setting keeps GPUs from talking directly.

use crate::rules::prelude::*;
use crate::rules::support::switches::{disables_p2p, limits_p2p};
use crate::types::Transport;

pub const RULE: Rule = Rule {
    name: "p2p-disabled-by-env",
    title: "A setting keeps GPUs from talking directly",
    explanation: "\
`NCCL_P2P_DISABLE=1`, or `NCCL_P2P_LEVEL=LOC`, as releases before 2.23 report it, turns off NVLink and PCIe peer
access, and GPUs of one host talk through host memory or the network. With NVLink that costs most of the
bandwidth; without, it costs little.

A level above `LOC` is a note unless a topology shows that it forbids pairs that could do better. The setting is
often a workaround for a hang: see `acs-iommu` before removing it.",
    check,
};

fn check(case: &Case<'_>) -> Outcome {
    let slowed = |event: &Event| {
        let links = case.links().on(event.host?);
        links.shm.or(links.net_within)
    };
    let (off, limited): (Vec<_>, Vec<_>) = case
        .seen(Sign::Setting)
        .filter(|event| limits_p2p(event) && slowed(event).is_some())
        .partition(|event| disables_p2p(event));
    let is_off = !off.is_empty();
    let events = if is_off { off } else { limited };
    Outcome::if_found(events.first().and_then(|&first| {
        let ((name, value), link) = first.setting().zip(slowed(first))?;
        let culprits = Culprits::of_events(case, events.iter().copied()).hosts_only();
        let route = if link.1.transport == Transport::Shm { "host memory" } else { "the network" };
        let finding = if is_off && !case.has(Sign::P2pDenied) {
            RULE.warning(Certain, format!("{name}={value} sends data between GPUs through {route} on {culprits}"))
        } else {
            RULE.note(Possible, format!("{name}={value} may be why data between GPUs goes through {route} on {culprits}"))
        };
        let finding = finding.confirm("run once without it: links should say `via P2P`").fix("unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL; if the job then hangs, see `ncclscope explain acs-iommu`");
        Some(finding.cite([case.quote(first), case.quote_link(link)]).blame(culprits))
    }))
}
