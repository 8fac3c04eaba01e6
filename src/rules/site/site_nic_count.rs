//! A host has fewer NICs than the site expects.

use std::collections::{BTreeMap, BTreeSet};

use super::expectations::needs_a_network;
use crate::model::HostId;
use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "site-nic-count",
    title: "A host has fewer NICs than the site expects",
    explanation: "\
`nics_per_host` is set under `[expect]`, and NCCL finds fewer RDMA or libfabric devices on a host of a job that
spans hosts. Unlike `nic-missing`, it fires when every host lacks the same number. The ports of a bonded device
count one each, and the devices of all of a host's ranks are counted together.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const NEEDS: &str = "the lines that list the network's devices: run with NCCL_DEBUG=INFO";

fn check(context: &RunContext<'_>) -> Outcome {
    let Some(expected) = context.questions.site.nics_per_host else { return Outcome::Idle };
    if !needs_a_network(context) {
        return Outcome::Idle;
    }
    let counts = counts(context);
    if counts.is_empty() {
        return Outcome::Needs(NEEDS);
    }
    let short: Vec<_> = counts.into_values().filter(|&(count, _)| count < expected).collect();
    Outcome::if_found(short.iter().map(|&(count, _)| count).max().map(|most| {
        let lines = || short.iter().map(|&(_, line)| line);
        let culprits = Culprits::of_events(context, lines()).hosts_only();
        let bound = if short.iter().all(|&(count, _)| count == most) { "" } else { "at most " };
        let found = counted(most, "NIC");
        RULE.warning(
            Certain,
            format!("NCCL finds {bound}{found} on {culprits}; this site expects {expected}"),
        )
        .confirm("`ibstat` on such a host: look for a port that is not Active")
        .fix("check NCCL_IB_HCA, the devices that the container is given, and the ports")
        .cite(context.quotes(lines()))
        .blame(culprits)
    }))
}

fn counts<'a>(context: &RunContext<'a>) -> BTreeMap<HostId, (usize, &'a Event)> {
    let mut names = BTreeMap::<HostId, (BTreeSet<&str>, &Event)>::new();
    // A list that lacks its last part, the out-of-band interface, was cut short.
    for line in context.seen(MessageKind::IbDevices).filter(|line| !line.interfaces().is_empty()) {
        let Some(host) = line.host else { continue };
        let ports = line.nics().iter().flat_map(|nic| nic.name.split('+'));
        names.entry(host).or_insert((BTreeSet::new(), line)).0.extend(ports);
    }
    let none = context.seen(MessageKind::NoIbDevice).filter_map(|line| Some((line.host?, (0, line))));
    let listed = names.into_iter().map(|(host, (names, line))| (host, (names.len(), line)));
    let of_libfabric = context
        .seen(MessageKind::OfiProvider)
        .filter_map(|line| Some((line.host?, (line.number(Field::Count)? as usize, line))));
    // For one host, a later source replaces an earlier one.
    let mut counts = BTreeMap::new();
    counts.extend(none.chain(listed).chain(of_libfabric));
    counts
}
