//! A setting keeps GPUs from talking directly.

use super::{mnnvl_unused, nvls_unused};
use crate::rules::prelude::*;
use crate::rules::support::detours::{Detour, detours, route};
use crate::rules::support::links::LoggedLink;
use crate::rules::support::switches::{disables_p2p, limits_p2p};
use crate::rules::topology::transport_unexpected;
use crate::types::Transport;

pub static RULE: Rule = Rule {
    name: "p2p-disabled-by-env",
    title: "A setting keeps GPUs from talking directly",
    explanation: "\
`NCCL_P2P_DISABLE=1`, or `NCCL_P2P_LEVEL=LOC`, as releases before 2.23 report it, turns off NVLink and PCIe peer
access, and GPUs of one host talk through host memory or the network. With NVLink that costs most of the
bandwidth; without, it costs little.

A level above `LOC` is a note unless a topology shows that it forbids pairs that could do better. The setting is
often a workaround for a hang: see `acs-iommu` before removing it.",
    owner: Owner::Setup,
    explains: &[&nvls_unused::RULE, &mnnvl_unused::RULE, &transport_unexpected::RULE],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let is_slowed = |event: &&Event| slowed(context, event).is_some();
    let is_about_p2p =
        |event: &&Event| matches!(event.setting(), Some(("NCCL_P2P_DISABLE" | "NCCL_P2P_LEVEL", _)));
    let lines: Vec<_> = context.seen(MessageKind::Setting).filter(is_about_p2p).filter(is_slowed).collect();
    if lines.is_empty() {
        return Outcome::Idle;
    }
    let finding = if lines.iter().any(|line| disables_p2p(line)) {
        without_topology(context, lines.into_iter().filter(|line| disables_p2p(line)).collect())
    } else if let Some(detours) = detours(context) {
        too_tight(context, &detours)
    } else {
        without_topology(context, lines.into_iter().filter(|line| limits_p2p(line)).collect())
    };
    Outcome::if_found(finding.map(|finding| {
        let fix =
            format!("unset {}; if the job then hangs, see `ncclscope explain acs-iommu`", switches(context));
        finding.confirm("run once without it: links should say `via P2P`").fix(fix)
    }))
}

/// The variables that are set, or may be.
fn switches(context: &RunContext<'_>) -> &'static str {
    let is_ambiguous = context.run.version.is_none_or(|version| !version.since(23, 0));
    match (context.value_of("NCCL_P2P_DISABLE"), context.value_of("NCCL_P2P_LEVEL")) {
        (Some("1"), None) => "NCCL_P2P_DISABLE",
        (Some("1"), Some(_)) => "NCCL_P2P_DISABLE and NCCL_P2P_LEVEL",
        (_, Some("LOC")) if is_ambiguous => {
            "NCCL_P2P_DISABLE or NCCL_P2P_LEVEL, which this release logs alike"
        }
        _ => "NCCL_P2P_LEVEL",
    }
}

/// A link within the host of `line` that is not P2P.
fn slowed<'a>(context: &RunContext<'a>, line: &Event) -> Option<LoggedLink<'a>> {
    let links = context.links().on(line.host?);
    links.shm.or(links.net_within)
}

fn without_topology(context: &RunContext<'_>, lines: Vec<&Event>) -> Option<Finding> {
    let first = *lines.first()?;
    let ((name, value), link) = first.setting().zip(slowed(context, first))?;
    let culprits = Culprits::of_events(context, lines).hosts_only();
    let route = route(link);
    let finding = if disables_p2p(first) && !context.has(MessageKind::P2pDenied) {
        RULE.warning(Certain, format!("{name}={value} sends data between GPUs through {route} on {culprits}"))
    } else {
        RULE.note(
            Possible,
            format!("{name}={value} may be why data between GPUs goes through {route} on {culprits}"),
        )
    };
    Some(finding.cite([context.quote(first), context.quote_link(link)]).blame(culprits))
}

/// A level that forbids pairs which NCCL would otherwise join by P2P.
fn too_tight(context: &RunContext<'_>, detours: &[Detour<'_>]) -> Option<Finding> {
    let is_forbidden = |detour: &&Detour<'_>| {
        let may_be_denied = !detour.unrestricted.is_certain && context.has(MessageKind::P2pDenied);
        detour.unrestricted.transport == Transport::P2p && !detour.expected.p2p && !may_be_denied
    };
    let forbidden: Vec<_> = detours.iter().filter(is_forbidden).collect();
    let first = *forbidden.iter().min_by_key(|detour| detour.unrestricted.path.kind)?;
    let (level, line) = context
        .model
        .setting(&context.model[first.logged.0.process], "NCCL_P2P_LEVEL")
        .or(context.setting("NCCL_P2P_LEVEL").next())?;
    let culprits = Culprits::of_members(context, forbidden.iter().map(|detour| detour.logged.0)).hosts_only();
    let summary = format!(
        "NCCL_P2P_LEVEL={level} sends data between GPUs that are only {} apart through {} on {culprits}",
        first.unrestricted.path.kind,
        route(first.logged)
    );
    let finding = if first.unrestricted.is_certain {
        RULE.warning(Certain, summary)
    } else {
        RULE.warning(Likely, summary).detail("by default they would use P2P, if the driver allows it")
    };
    Some(finding.cite([context.quote(line)]).cite(first.evidence(context)).blame(culprits))
}
