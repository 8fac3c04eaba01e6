//! A host has fewer NICs than its peers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::finding::Severity;
use crate::model::HostId;
use crate::rules::LARGE_JOB;
use crate::rules::prelude::*;
use crate::rules::site::site_nic_count;
use crate::rules::support::majority::odd_ones;
use crate::types::Rank;
use crate::types::parts::in_parts;

pub static RULE: Rule = Rule {
    name: "nic-missing",
    title: "A host has fewer NICs than its peers",
    explanation: "\
A host lists fewer RDMA devices than most hosts of the job. NCCL leaves out a port that is down, and the whole
job then runs at that host's pace. From 2.30 NCCL says so itself, as `Detected mixed local Net device counts`.

A cluster of unlike hosts looks the same. The rule is silent when no data crosses hosts over RDMA.",
    owner: Owner::Host,
    explains: &[&site_nic_count::RULE],
    needs: Needs::AllInput,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    if let Some(refusal) = context.errors(&[MessageKind::NetCountsDiffer]).first() {
        let finding = as_nccl_says(context)
            .unwrap_or_else(|| finding(context, "the hosts have unequal numbers of NICs".into()));
        let switch = match context.words(refusal).contains("CollNet") {
            true => "NCCL_IGNORE_COLLNET_MISMATCH",
            false => "NCCL_IGNORE_NET_MISMATCH",
        };
        let fix = format!("{}\nor set {switch}=1, to run at that host's pace", finding.fix);
        let finding = Finding { severity: Severity::Error, confidence: Certain, ..finding }
            .also(&format!("NCCL refuses to start then, since {switch} is 0"))
            .fix(fix);
        return Outcome::judged([finding.cite([context.quote(refusal)])]);
    }
    if context.run.hosts.len() < 2 || (!context.links().has_rdma() && context.failure.is_none()) {
        return Outcome::if_found(as_nccl_says(context));
    }
    let hosts = nics_by_host(context);
    let Some(split) = odd_ones(hosts.values().map(|host| (host.0.len(), host))) else {
        return Outcome::judged(as_nccl_says(context));
    };
    let short: Vec<_> = split.odd.iter().filter(|(count, _)| *count < split.usual).collect();
    Outcome::judged(short.first().map(|(count, (names, first))| {
        let lacking: Vec<_> = split.example.0.iter().copied().filter(|name| !names.contains(name)).collect();
        let culprits = Culprits::of_events(context, short.iter().map(|(_, (_, event))| *event)).hosts_only();
        let which = if lacking.len() == split.usual - count {
            format!("; {} {} missing", lacking.join(", "), if lacking.len() == 1 { "is" } else { "are" })
        } else {
            String::new()
        };
        let nics = counted(*count, "NIC");
        let summary = format!("NCCL finds {nics} on {culprits} and {} on other hosts{which}", split.usual);
        let finding = match (filter(context, first), filter(context, split.example.1), &lacking[..]) {
            (Some((own, line)), usual, _) if usual.is_none_or(|(usual, _)| usual != own) => RULE
                .warning(Likely, summary)
                .owner(Owner::Setup)
                .detail(format!("NCCL_IB_HCA is {own} there, unlike on the other hosts"))
                .fix("give NCCL_IB_HCA a value that selects as many NICs on every host")
                .cite([context.quote(line)]),
            // Data Direct's twin of a device is no device of its own.
            (.., [only]) if !which.is_empty() => {
                let device = shell_word(only.trim_end_matches("_dma"));
                finding(context, summary)
                    .confirm(format!("`ibstat {device}` there: its port should be Active"))
            }
            _ => finding(context, summary),
        };
        finding.cite([context.quote(first), context.quote(split.example.1)]).blame(culprits)
    }))
}

/// The sorted names of each host's NICs, and the first line that lists any.
fn nics_by_host<'a>(context: &RunContext<'a>) -> BTreeMap<HostId, (Vec<&'a str>, &'a Event)> {
    let add = |names: &mut Vec<&'a str>, more: &mut dyn Iterator<Item = &'a str>| {
        names.extend(more);
        names.sort_unstable();
        names.dedup();
    };
    let of_part = |lists: &[&'a Event]| {
        // A list that lacks its last part, the out-of-band interface, was cut short.
        let is_whole = |list: &&Event| !list.nics().is_empty() && !list.interfaces().is_empty();
        let mut whole: Vec<_> = lists.iter().copied().filter(is_whole).collect();
        whole.dedup_by_key(|list| (list.host, list.quote().message));
        let names_in = |list: &'a Event| {
            let mut names = Vec::with_capacity(list.nics().len());
            add(&mut names, &mut list.nics().iter().flat_map(|nic| nic.name.split('+')));
            Some((list.host?, names, list))
        };
        whole.into_iter().filter_map(names_in).collect::<Vec<_>>()
    };
    let lists: Vec<_> = context.seen(MessageKind::IbDevices).collect();
    let mut hosts = BTreeMap::new();
    for (host, names, list) in in_parts(&lists, LARGE_JOB, of_part).into_iter().flatten() {
        match hosts.entry(host) {
            Entry::Vacant(place) => _ = place.insert((names, list)),
            Entry::Occupied(mut known) => add(&mut known.get_mut().0, &mut names.into_iter()),
        }
    }
    hosts
}

/// The `NCCL_IB_HCA` of the process that printed a list of NICs.
fn filter<'a>(context: &RunContext<'a>, list: &Event) -> Option<(&'a str, &'a Event)> {
    context.model.setting(&context.model[list.process?], "NCCL_IB_HCA")
}

fn as_nccl_says(context: &RunContext<'_>) -> Option<Finding> {
    let first = context.seen(MessageKind::NetDeviceCount).next()?;
    if context.failure.is_none() && !context.links().has_rdma() {
        return None;
    }
    let culprits = Culprits::of_ranks(
        context,
        context
            .seen(MessageKind::NetDeviceCount)
            .filter_map(|event| event.number(Field::Rank))
            .map(|rank| Rank(rank as u32)),
    )
    .hosts_only();
    let count = first.number(Field::Count)?;
    let most = first.number(Field::Size)?;
    Some(
        finding(
            context,
            format!("NCCL finds {} on {culprits} and {most} on other hosts", counted(count as usize, "NIC")),
        )
        .cite([context.quote(first)])
        .blame(culprits),
    )
}

fn finding(context: &RunContext<'_>, summary: String) -> Finding {
    let listing = context.device_listing();
    RULE.warning(Likely, summary)
        .confirm(format!("{listing} on that host: look for a device that is missing or down"))
        .fix("repair the port, or leave the host out of the job")
}
