//! Hosts chose different networks.

use std::collections::BTreeMap;

use crate::model::HostId;
use crate::rules::prelude::*;
use crate::rules::support::sockets::reason;
use crate::rules::transport::{
    ib_device_not_visible, ib_disabled_by_env, ib_verbs_library_missing, net_plugin_not_loaded,
    net_socket_between_hosts,
};

pub static RULE: Rule = Rule {
    name: "net-transport-differs-between-hosts",
    title: "Hosts chose different networks",
    explanation: "\
Some hosts use RDMA and others fell back to sockets, and the two cannot connect. Newer releases fail with `wrong
type 4 != 3` (3 is sockets, 4 is InfiniBand); older ones hang. The host that fell back is at fault, whichever
one warns.

It is harmless if no data has to cross between them.",
    owner: Owner::Host,
    explains: &[
        &net_socket_between_hosts::RULE,
        &ib_device_not_visible::RULE,
        &ib_verbs_library_missing::RULE,
        &ib_disabled_by_env::RULE,
        &net_plugin_not_loaded::RULE,
    ],
    needs: Needs::AllInput,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let mut networks = BTreeMap::<HostId, Vec<&Event>>::new();
    let is_socket = |line: &Event| line.text(Field::Network).is_some_and(|name| "Socket".starts_with(name));
    if context.seen(MessageKind::Network).any(is_socket) {
        for line in context.seen(MessageKind::Network) {
            if let Some(host) = line.host {
                networks.entry(host).or_default().push(line);
            }
        }
    }
    let (fell_back, others): (Vec<_>, Vec<_>) =
        networks.values().partition(|lines| lines.iter().all(|line| is_socket(line)));
    // From 2.30.7 it is an INFO line, and the job hangs. 3 is sockets, and 4 is verbs.
    let is_between_networks = |line: &&Event| {
        matches!((line.number(Field::From), line.number(Field::To)), (Some(3), Some(4)) | (Some(4), Some(3)))
    };
    let refusals: Vec<_> = match context.failure {
        Some(_) => context.seen(MessageKind::WrongSocketType).filter(is_between_networks).collect(),
        None => Vec::new(),
    };
    let Some((odd, usual)) = fell_back.first().zip(others.first()) else {
        return Outcome::if_found(refusals.first().map(|first| {
            let summary = "one host uses sockets and another RDMA, and they cannot connect";
            advise(context, RULE.error(Depth::Setup, Likely, summary))
                .detail("NCCL_DEBUG=INFO from every host would show which fell back")
                .cite([context.quote(first)])
        }));
    };
    let usual = usual.iter().find(|line| !is_socket(line)).unwrap_or(&usual[0]);
    let culprits = Culprits::of_events(context, fell_back.iter().map(|lines| lines[0])).hosts_only();
    let summary = format!(
        "{culprits} fell back to sockets, while other hosts use {}",
        usual.text(Field::Network).unwrap_or_default()
    );
    let hung = context.members().any(|member| member.complete.is_none()) || context.links().crosses_hosts();
    let finding = match (context.failure.is_some(), hung) {
        (true, _) => RULE.error(Depth::Setup, Certain, summary),
        (false, true) => {
            RULE.error(Depth::Setup, Likely, summary).detail("such hosts cannot connect, so the job hangs")
        }
        (false, false) => RULE.warning(Likely, summary),
    };
    let why =
        odd[0].process.map_or(Vec::new(), |process| reason(context, &context.model[process], Some(usual)).1);
    // Where the others use a plugin, its absence is the reason.
    let plugin = odd[0]
        .process
        .and_then(|id| context.model.said(&context.model[id], MessageKind::PluginNotFound).next());
    let plugin = if usual.mentions(Field::Network, &["Libfabric", "OFI"]) { plugin } else { None };
    let lines = [odd[0], usual].into_iter().chain(plugin).chain(why).chain(refusals.first().copied());
    Outcome::judged([advise(context, finding).cite(lines.map(|line| context.quote(line))).blame(culprits)])
}

const FIX: &[Remedy] = &[
    Remedy::new(
        "repair that host's RDMA devices or libraries, or leave it out; NCCL_NET=IB makes such a host fail \
         at once",
    )
    .on(Network::Verbs),
    Remedy::new(
        "install the aws-ofi-nccl plugin and the EFA devices there as on the others, or leave that host out",
    )
    .on(Network::Efa),
    Remedy::new(
        "make the aws-ofi-nccl plugin and libfabric load there as on the others, or leave that host out",
    )
    .on(Network::Slingshot),
];

fn advise(context: &RunContext<'_>, finding: Finding) -> Finding {
    let tool = if matches!(context.circumstances().network, Some(Network::Efa | Network::Slingshot)) {
        "fi_info"
    } else {
        "ibv_devinfo"
    };
    finding
        .confirm(format!("`{tool}` where the job runs, on that host and on a good one"))
        .fix(context.advise(FIX))
}
