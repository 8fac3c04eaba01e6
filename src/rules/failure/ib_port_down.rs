//! An RDMA port went down.

use crate::host::{IbPort, PortState};
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::rules::support::rdma::unreachable;

pub static RULE: Rule = Rule {
    name: "ib-port-down",
    title: "An RDMA port went down",
    explanation: "\
A NIC reported `port error` or a fatal event. Transfers through it then run out of retries (status 12), on this
host and on its peers. The host with the event is at fault; the peers only name it.

If the job went on, the port came back in time or carried nothing, and it is a warning or a note.

A port that ibstat, ibstatus or ibv_devinfo shows down is a note, since most hosts have spare ones. It is a warning
if the job's links use it, if it has a link but no subnet manager, or if several ports are all down.

A NIC whose firmware stopped answering, by the kernel's log, is a warning. A port whose speed changed is a note.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::Lines,
    check,
};

/// Each takes a pass over all the links.
const EVENTS_WEIGHED: usize = 32;

fn check(context: &RunContext<'_>) -> Outcome {
    let findings = with_other_hosts(context, Vec::from_iter(in_log(context)), |host| on_host(context, host));
    judged_if(context, |host| !host.ib_ports.is_empty(), findings)
}

fn in_log(context: &RunContext<'_>) -> Option<Finding> {
    let events: Vec<_> = context.seen(MessageKind::PortError).collect();
    let in_use = events.iter().take(EVENTS_WEIGHED).find(|event| is_in_use(context, event));
    let first = in_use.or(events.first())?;
    let culprits = Culprits::of_events(context, events.iter().copied()).hosts_only();
    let port = first.text(Field::Nic).map_or("an RDMA port".into(), |nic| format!("RDMA port {nic}"));
    let summary = format!("{port} went down{}", culprits.on_hosts());
    let still_down = readings_of(context, &culprits).find_map(|host| on_host(context, host));
    let finding = match context.failure {
        Some(_) if !unreachable(context).is_empty() => RULE.error(Depth::Resource, Certain, summary),
        _ if in_use.is_none() => RULE.note(Certain, summary + "; no logged link uses it"),
        Some(_) => RULE.error(Depth::Network, Likely, summary),
        None => RULE.warning(Certain, summary),
    };
    let finding = finding
        .fix("drain the host, and check the cable, the transceiver and the switch port")
        .cite(context.quotes(events.iter().copied()));
    let finding = match still_down {
        Some(ports) => finding.detail(ports.summary).cite(ports.evidence),
        None => finding.confirm(
            "`ibstat` on that host, and `link_downed` under /sys/class/infiniband/*/ports/*/counters",
        ),
    };
    Some(finding.blame(culprits))
}

/// Unless the line names a device that none of its host's links use.
fn is_in_use(context: &RunContext<'_>, event: &Event) -> bool {
    let Some(device) = event.text(Field::Nic).and_then(|nic| nic.split(':').next()) else { return true };
    let members = || context.members().filter(|member| Some(context.model.host_of(member)) == event.host);
    let mut names = members().flat_map(|member| {
        member
            .links
            .iter()
            .filter(|link| link.nic.is_some())
            .map(move |link| context.model.nic_name(member, link))
    });
    members().all(|member| member.links.is_empty())
        || names.any(|name| name.is_none_or(|name| name.split(['+', ':']).any(|part| part == device)))
}

fn on_host(context: &RunContext<'_>, host: &Readings) -> Option<Finding> {
    let down: Vec<_> = host.ib_ports.iter().filter(|port| port.is_active() == Some(false)).collect();
    if down.is_empty() {
        return None;
    }
    let used = Usage::of(context, host);
    let in_use: Vec<_> =
        down.iter().copied().filter(|port| used.nics.contains(port.device.as_str())).collect();
    // A spare port is disabled or has no cable. One with a link but no subnet manager was meant to work.
    let unconfigured: Vec<_> =
        down.iter().copied().filter(|port| stating(&port.state, PortState::Initializing).is_some()).collect();
    let (ports, severity, confidence) = if !in_use.is_empty() {
        (in_use, Warning, Certain)
    } else if !unconfigured.is_empty() {
        (unconfigured, Warning, Likely)
    } else if down.len() == host.ib_ports.len() && down.len() > 1 && used.nics.is_empty() {
        (down, Warning, Possible)
    } else {
        (down, Note, Possible)
    };
    let name = |port: &&IbPort| {
        let name =
            if port.port == 1 { port.device.clone() } else { format!("{}:{}", port.device, port.port) };
        port.physical_state.as_ref().map_or(name.clone(), |state| format!("{name} ({})", state.value))
    };
    let fix = match stating(&ports.first()?.state, PortState::Initializing) {
        Some(_) => "the link is up but unconfigured: check that a subnet manager runs (sminfo)",
        None => "check the cable and the switch port; leave spare ports out with NCCL_IB_HCA",
    };
    let summary = format!(
        "{} of {} not active: {}",
        ports.len(),
        counted(host.ib_ports.len(), "RDMA port"),
        some_of(ports.iter().map(name))
    );
    let finding = Finding::new(RULE.name, RULE.owner, severity, confidence, summary).fix(fix);
    let finding =
        finding.cite(ports.iter().take(2).flat_map(|port| lines(&port.state).chain([port.evidence.clone()])));
    Some(if confidence == Possible {
        finding.alternative("the port is a spare, which NCCL passes over")
    } else {
        finding
    })
}
