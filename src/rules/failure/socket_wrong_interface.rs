//! NCCL picked an interface that other hosts cannot reach.

use super::firewall_blocks_ports;
use crate::rules::prelude::*;
use crate::rules::support::addresses::{AddressBook, peer_address};

pub static RULE: Rule = Rule {
    name: "socket-wrong-interface",
    title: "NCCL picked an interface that other hosts cannot reach",
    explanation: "\
NCCL found no interface, or tries to connect to an address that means something only inside one host: loopback,
link-local, Docker's 172.17 network, a bridge, or an address that two hosts both announce. Without
`NCCL_SOCKET_IFNAME` it prefers `ib*`, then any other interface that is up, and takes `docker*` and `lo` last.

Such an address is fine within one host, and in a job that works.",
    owner: Owner::Setup,
    explains: &[&firewall_blocks_ports::RULE],
    needs: Needs::Lines,
    check,
};

const FIX: &[Remedy] = &[Remedy::under(Launcher::Docker, "--network=host")];
const PRIVATE: [&str; 5] = ["docker", "lo", "br-", "veth", "virbr"];

/// A list of exclusions that the job already has is extended, by the interface that NCCL picked too.
fn fix(context: &RunContext<'_>) -> String {
    let book = AddressBook::new(context);
    let picked = context.seen(MessageKind::Bootstrap).filter_map(|line| line.interfaces().first());
    let mut private = picked.filter(|own| own.address.is_some_and(|address| book.is_host_private(address)));
    let picked = private.next().map(|interface| &*interface.name);
    let excluding = |present: &str| {
        let mut names: Vec<_> = present.split(',').filter(|name| !name.is_empty()).collect();
        // A container's eth0 has Docker's address, and is all that it has.
        for name in PRIVATE.into_iter().chain(picked.filter(|&name| name != "eth0")) {
            if !names.iter().any(|known| name.starts_with(known)) {
                names.push(name);
            }
        }
        let value = format!("^{}", names.join(","));
        format!(
            "name an interface that all hosts reach in NCCL_SOCKET_IFNAME, or exclude the private ones: \
             NCCL_SOCKET_IFNAME={}",
            shell_word(&value)
        )
    };
    let choice = match context.value_of("NCCL_SOCKET_IFNAME") {
        None => excluding(""),
        Some(value) if value.starts_with('^') && !value.starts_with("^=") => excluding(&value[1..]),
        Some(value) => format!(
            "change NCCL_SOCKET_IFNAME from {} to an interface that all hosts reach",
            shell_word(value)
        ),
    };
    let is_virtual_bridge = picked.is_some_and(|name| name.starts_with("virbr"));
    let newer = Remedy::new("NCCL 2.28.3 and later pass over virbr0 by themselves").before(28);
    let remedies = [Remedy::new(&choice)]
        .into_iter()
        .chain(is_virtual_bridge.then_some(newer))
        .chain(FIX.iter().copied());
    context.advise(&remedies.collect::<Vec<_>>())
}

fn check(context: &RunContext<'_>) -> Outcome {
    let unreachable = || {
        let finding = private_target(context).or_else(|| hang(context))?;
        Some(
            finding
                .confirm("`ip -br address` on each host, and ping the logged address from another")
                .fix(fix(context)),
        )
    };
    Outcome::if_found(none_found(context).or_else(unreachable))
}

fn none_found(context: &RunContext<'_>) -> Option<Finding> {
    let errors = context.errors(&[MessageKind::NoInterface]);
    let setting = errors
        .first()?
        .process
        .and_then(|process| context.model.setting(&context.model[process], "NCCL_SOCKET_IFNAME"));
    let culprits = Culprits::of_events(context, errors.iter().copied()).hosts_only();
    let summary = match setting {
        Some((value, _)) => format!("NCCL_SOCKET_IFNAME={value} matches no interface{}", culprits.on_hosts()),
        None => format!("NCCL found no usable network interface{}", culprits.on_hosts()),
    };
    Some(
        RULE.error(Depth::Setup, Certain, summary)
            .kind("none")
            .fix(
                "unset NCCL_SOCKET_IFNAME, or set it to a name that `ip -br address` lists where the job \
                 runs",
            )
            .cite(context.quotes(errors))
            .cite(setting.map(|(_, line)| context.quote(line)))
            .blame(culprits),
    )
}

fn private_target(context: &RunContext<'_>) -> Option<Finding> {
    context.failure?;
    let book = AddressBook::new(context);
    let is_spread = context.run.hosts.len() > 1
        || context.world().is_none_or(|world| world.logged() < world.size() as usize);
    let mut attempts = context.errors(&[MessageKind::ConnectFailed]);
    if !context.came_up() {
        attempts.extend(context.seen(MessageKind::ConnectRetry));
    }
    let (line, address) = attempts.into_iter().find_map(|line| {
        let address = peer_address(line).filter(|&address| is_spread && book.is_host_private(address))?;
        // A refusal from a local address that once worked is a peer that has gone.
        let has_worked = address.is_loopback()
            && (context.members().any(CommRank::passed_bootstrap)
                || context.model.came_up_before(context.run));
        (!has_worked).then_some((line, address))
    })?;
    let announced = book.get(address);
    let interface = announced.map_or(String::new(), |known| format!(" ({})", known.interface.name));
    let finding = RULE.error(
        Depth::Network,
        Likely,
        format!("ranks try to reach each other at {address}{interface}, which is private to each host"),
    );
    let lines = announced.map_or(&[][..], |known| &known.lines);
    Some(
        finding
            .cite([context.quote(line)])
            .cite(context.quotes(lines.iter().copied()))
            .blame(Culprits::of_events(context, lines.iter().copied()).hosts_only()),
    )
}

/// Nothing came up, no rank is missing, and two hosts announce one address.
fn hang(context: &RunContext<'_>) -> Option<Finding> {
    if context.came_up()
        || context.members().any(CommRank::passed_bootstrap)
        || context.world().is_some_and(|world| world.logged() < world.size() as usize)
    {
        return None;
    }
    let book = AddressBook::new(context);
    let mut announced =
        context.seen(MessageKind::Bootstrap).filter_map(|line| line.interfaces().first()?.address);
    let (address, shared) = announced
        .find_map(|address| Some((address, book.get(address).filter(|known| known.lines.len() > 1)?)))?;
    let summary = format!(
        "several hosts announce the same address, {address} ({}), and no communicator came up",
        shared.interface.name
    );
    let finding = match context.failure {
        Some(_) => RULE.error(Depth::Symptom, Likely, summary),
        None if address.is_loopback() => return None,
        None => RULE.error(Depth::Silence, Likely, summary).alternative("the job is still starting"),
    };
    Some(
        finding
            .cite(context.quotes(shared.lines.iter().copied()))
            .blame(Culprits::of_events(context, shared.lines.iter().copied()).hosts_only()),
    )
}
