//! Connections between hosts are blocked.

use crate::rules::prelude::*;
use crate::rules::support::addresses::{AddressBook, peer_address, peer_name};

pub static RULE: Rule = Rule {
    name: "firewall-blocks-ports",
    title: "Connections between hosts are blocked",
    explanation: "\
Connecting to a proper address fails with `No route to host`, a timeout or an abort, although the launcher's own
rendezvous worked. NCCL listens on ephemeral ports, which firewalls and security groups often close.

This is always a suspicion: an interface that is not routed between the hosts looks the same. `Connection
refused` means that the peer has gone, and does not count.",
    owner: Owner::Fabric,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const BLOCKED: &[&str] = &[
    "No route to host",
    "timed out",
    "timeouts",
    "Software caused connection abort",
    "Network is unreachable",
];

const FIX: &str =
    "open the ephemeral ports between the hosts, or narrow net.ipv4.ip_local_port_range and open that range";

fn check(context: &RunContext<'_>) -> Outcome {
    let mut errors = context.errors(&[MessageKind::ConnectFailed]);
    if context.failure.is_some() && !context.came_up() {
        errors.extend(context.seen(MessageKind::ConnectRetry));
    }
    errors.retain(|line| line.mentions(Field::Reason, BLOCKED));
    if errors.is_empty() {
        return Outcome::Idle;
    }
    let book = AddressBook::new(context);
    errors.retain(|line| peer_address(line).is_none_or(|address| !book.is_host_private(address)));
    let Some(&first) = errors.first() else { return Outcome::Idle };
    let from = Culprits::of_events(context, errors.iter().copied()).hosts_only();
    let target = book.peer_host(context, first);
    let to = target.map(|host| context.name(host)).or(peer_name(first)).unwrap_or("a peer");
    let is_one_target = errors.iter().all(|line| book.peer_host(context, line) == target);
    let blamed = if is_one_target { target } else { None };
    let address = shell_word(peer_name(first).unwrap_or("ADDRESS"));
    let summary = format!("{from} cannot connect to {to}; a firewall may be closing NCCL's ports");
    let finding = RULE
        .error(Depth::Network, Possible, summary)
        .alternative("the interface that NCCL picked is not routed between the hosts")
        .confirm(format!("`nc -l 50000` on that host, then `nc -vz {address} 50000` from the other"))
        .fix(FIX)
        .cite(context.quotes(errors.iter().copied()))
        .blame(Culprits::of_hosts(context, blamed));
    Outcome::judged([finding])
}
