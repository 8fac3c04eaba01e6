//! A peer refused or closed a connection, and its own log is not among the inputs.

use super::collective_timeout;
use crate::rules::prelude::*;
use crate::rules::support::addresses::{AddressBook, peer_address, peer_name};
use crate::rules::support::symptoms::lost_peers;
use crate::types::HostName;

pub static RULE: Rule = Rule {
    name: "peer-gone",
    title: "A peer refused or closed a connection, and its log is not here",
    explanation: "\
The inputs hold only the side that was cut off: `Connection closed by remote peer`, `Connection refused` from the
bootstrap root, or a reset from Gloo or PyTorch's store. Some other process ended first, and only its own output says
why. The finding names that peer, never the rank that reports it.

A refusal means that the address was reached and nothing listens there, so it is no sign of a firewall. Where the
peer's log is at hand and shows its end, the rule is `rank-died` or whatever ended it.",
    owner: Owner::Unknown,
    explains: &[&collective_timeout::RULE],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let lines = lost_peers(context);
    let Some(&first) = lines.first() else { return Outcome::Idle };
    // Ranks that time out close their connections.
    let mut timeouts = context.all_errors(&[MessageKind::Timeout, MessageKind::HeartbeatLost]);
    let of_servers = context.signatures().lines_of(context, collective_timeout::RULE.name);
    timeouts.extend(of_servers.into_iter().filter(|timeout| timeout.precedes(first) == Some(true)));
    if timeouts.iter().any(|timeout| lines.iter().all(|line| line.precedes(timeout) != Some(true))) {
        return Outcome::Idle;
    }
    let host = AddressBook::new(context).peer_host(context, first);
    let is_local = peer_address(first).is_some_and(|address| address.is_loopback())
        || peer_name(first) == Some("localhost");
    let peer = match host.map(|host| context.name(host)).or(peer_name(first)) {
        _ if is_local || (host.is_some() && host == first.host) => {
            "another process of the same host".to_owned()
        }
        Some(name) if peer_address(first).is_none() => format!("a peer on {}", HostName::short(name)),
        Some(name) => format!("a peer on {name}"),
        None => "a peer".to_owned(),
    };
    let reporters = Culprits::of_events(context, lines.iter().copied()).as_actor();
    let summary = if first.kind == MessageKind::ConnectFailed {
        format!("{peer} refused connections from {reporters}: it had exited, or never got to listen")
    } else {
        format!("{peer} went away, and {reporters} lost the connection")
    };
    let finding = RULE
        .error(Depth::Symptom, Likely, summary)
        .detail("this is an echo: the peer failed first, and these lines do not say why")
        .fix("analyze the output of every host together, with standard error; the peer's first error is the cause")
        .cite(context.quotes(lines.iter().copied().filter(|line| line.kind == first.kind)));
    Outcome::judged([finding])
}
