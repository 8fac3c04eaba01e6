//! An RDMA peer does not answer.

use std::collections::BTreeSet;

use crate::model::{LinkLayer, Nic};
use crate::rules::prelude::*;
use crate::rules::support::addresses::{AddressBook, common_host, peer_name};
use crate::rules::support::codes::completion;
use crate::rules::support::rdma::{is_late, mixed_layers, nics_behind, unreachable};

pub static RULE: Rule = Rule {
    name: "ib-peer-unreachable",
    title: "An RDMA peer does not answer",
    explanation: "\
A transfer ran out of retries (status 12, vendor code 129), a queue pair could not be pointed at its peer, or
libfabric reports an unresponsive receiver, and no port reported going down. At the first transfer that means
two NICs with no path between them: a stray NIC on another network, InfiniBand mixed with RoCE, routing or MTU.
Late in a run, first check whether the peer died.

A host is blamed only if it is one end of every error and the errors show more than one pair.",
    owner: Owner::Fabric,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let errors = unreachable(context);
    let Some(&first) = errors.first() else { return Outcome::Idle };
    let reporters = Culprits::of_events(context, errors.iter().copied());
    let peer = AddressBook::new(context)
        .peer_host(context, first)
        .map(|host| context.name(host))
        .or(peer_name(first));
    let common = common_host(context, &errors);
    let summary = match common {
        Some(host) => format!("RDMA to and from {} gets no answer", context.name(host)),
        None if reporters.is_empty() => format!("RDMA gets no answer from {}", peer.unwrap_or("a peer")),
        None => format!("RDMA from {reporters} gets no answer from {}", peer.unwrap_or("its peer")),
    };
    let nics = nics_behind(context, first);
    let device = if let [only] = nics[..] {
        format!(" -d {}", shell_word(verbs_names(&only.name).next().unwrap_or_default()))
    } else {
        String::new()
    };
    let own = first.host.map_or("that host", |host| context.name(host));
    let between = format!("between {own} and {}", peer.unwrap_or("its peer"));
    let finding = RULE.error(Depth::Network, Likely, summary).cite(context.quotes(errors.iter().copied()));
    let finding = match (first.kind, mixed_layers(context)) {
        (MessageKind::FabricError, _) => finding
            .alternative("the peer had exited")
            .confirm(format!("`fi_pingpong` {between}"))
            .fix(context.advise(THROUGH_LIBFABRIC)),
        (_, Some((rarer, list))) => {
            let strays: Vec<_> = list
                .nics()
                .iter()
                .filter(|nic| nic.layer == Some(rarer))
                .flat_map(|nic| verbs_names(&nic.name))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
            let on_strays = errors
                .iter()
                .copied()
                .filter(|line| nics_behind(context, line).iter().all(|nic| nic.layer == Some(rarer)));
            finding
                .detail(format!(
                    "the job uses InfiniBand and RoCE ports together; the odd ones are {}",
                    strays.join(", ")
                ))
                .confirm(format!("`ib_write_bw{device}` {between}"))
                .owner(Owner::Setup)
                .fix(format!(
                    "NCCL_IB_HCA={}",
                    shell_word(&without(context.value_of("NCCL_IB_HCA"), &strays, list.nics()))
                ))
                .cite([context.quote(list)])
                .blame(Culprits::of_events(context, on_strays))
        }
        _ => finding
            .detail(completion(first).unwrap_or_else(|| context.words(first).to_owned()))
            .alternative(if is_late(context) {
                "the job had been running, so the peer may have died or its link flapped"
            } else {
                "the peer had exited"
            })
            .confirm(format!("`ib_write_bw{device}` {between}"))
            .fix(no_path(context, first, &nics)),
    };
    Outcome::judged([finding.blame(Culprits::of_hosts(context, common))])
}

const THROUGH_LIBFABRIC: &[Remedy] = &[
    Remedy::new(
        "let the security group allow all traffic to and from itself, and keep the hosts in one subnet",
    )
    .on(Network::Efa),
    Remedy::new("check both NICs with `cxi_stat`, and that the step has one VNI on all its hosts")
        .on(Network::Slingshot),
    Remedy::new("repair the route between those NICs").on(Network::Verbs),
];

fn no_path(context: &RunContext<'_>, line: &Event, nics: &[&Nic]) -> String {
    let message = context.model.text(line.quote().message);
    if line.kind == MessageKind::LinkLayerMismatch {
        return "list NICs of one kind only, InfiniBand or RoCE, in NCCL_IB_HCA; `ibstat` shows each port's"
            .into();
    }
    let is_infiniband = line.text(Field::Gid) == Some("N/A")
        || (!nics.is_empty() && nics.iter().all(|nic| nic.layer == Some(LinkLayer::InfiniBand)));
    if is_infiniband {
        return "check that both ports are active in one subnet and partition, or leave stray NICs out with \
                NCCL_IB_HCA"
            .into();
    }
    let on_roce = if message.contains("fe80:") {
        "their GIDs are link-local, which RoCE cannot route: give the ports IP addresses"
    } else {
        "on RoCE, check with `show_gids` that the GID in use is of version 2 and has the port's address"
    };
    format!("repair routing or MTU between those NICs, or leave stray NICs out with NCCL_IB_HCA\n{on_roce}")
}

/// The names that `NCCL_IB_HCA` matches: NCCL fuses ports with `+`, and adds `_dma` for Data Direct, only later.
fn verbs_names(name: &str) -> impl Iterator<Item = &str> {
    name.split('+').map(|port| port.strip_suffix("_dma").unwrap_or(port))
}

/// A value of `NCCL_IB_HCA` that leaves out `strays`, and all that the present one does.
fn without(present: Option<&str>, strays: &[&str], nics: &[Nic]) -> String {
    let kept: BTreeSet<_> =
        nics.iter().flat_map(|nic| verbs_names(&nic.name)).filter(|name| !strays.contains(name)).collect();
    // Without `=`, a name also stands for the longer ones that it begins.
    let begins_another = kept.iter().any(|name| strays.iter().any(|stray| name.starts_with(stray)));
    match present.filter(|value| !value.is_empty()) {
        None => format!("^={}", strays.join(",")),
        Some(excluded) if excluded.starts_with("^=") || (excluded.starts_with('^') && !begins_another) => {
            format!("{excluded},{}", strays.join(","))
        }
        Some(_) => format!("={}", Vec::from_iter(kept).join(",")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaving_a_nic_out_spares_those_whose_names_it_begins() {
        let nics =
            ["mlx5_1", "mlx5_2", "mlx5_10"].map(|name| Nic { index: 0, name: name.into(), layer: None });
        assert_eq!(without(Some("^mlx5_0"), &["mlx5_2"], &nics), "^mlx5_0,mlx5_2");
        assert_eq!(without(Some("^mlx5_0"), &["mlx5_1"], &nics), "=mlx5_10,mlx5_2");
    }
}
