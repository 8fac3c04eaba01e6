//! The network plugin that the fabric needs did not load.

use crate::rules::prelude::*;
use crate::rules::site::{site_gdr, site_network, site_nic_count};
use crate::rules::support::sockets::{Reason, fallback};

pub static RULE: Rule = Rule {
    name: "net-plugin-not-loaded",
    title: "The network plugin that the fabric needs did not load",
    explanation: "\
EFA and Slingshot need a plugin (aws-ofi-nccl). It was found and failed to load or start, or it is absent on a
host with Slingshot's `hsn*` interfaces or whose peers use it, and links between hosts use sockets.

`No plugin found` is routine everywhere else: InfiniBand, RoCE and sockets are built in.",
    owner: Owner::Setup,
    explains: &[&site_network::RULE, &site_gdr::RULE, &site_nic_count::RULE],
    needs: Needs::Lines,
    check,
};

const PASS_DEVICES: &[Remedy] = &[
    Remedy::new("install the EFA driver, and pass /dev/infiniband into any container").on(Network::Efa),
    Remedy::new("use the site's libfabric, and pass /dev/cxi* into any container").on(Network::Slingshot),
    Remedy::under(Launcher::Kubernetes, "on EKS, request vpc.amazonaws.com/efa in the pod's limits")
        .only_if_in_use(),
];

fn check(context: &RunContext<'_>) -> Outcome {
    let reasons = [
        (Reason::PluginBroken, "the network plugin failed to load"),
        (Reason::PluginAbsent, "the network plugin was not found"),
    ];
    Outcome::if_found(reasons.into_iter().filter_map(|(reason, what)| {
        let tcp = fallback(context, reason)?;
        let summary = format!("{what} on {}, so data between hosts goes over TCP", tcp.culprits);
        let (confirm, fix) = advice(context, reason);
        Some(RULE.warning(Likely, summary).confirm(confirm).fix(fix).cite(tcp.evidence).blame(tcp.culprits))
    }))
}

/// How to confirm it and what to do, by how far the plugin got.
fn advice(context: &RunContext<'_>, reason: Reason) -> (String, String) {
    let plugin = context.by_vendor("aws-ofi-nccl", "aws-ofi-rccl");
    let library = context.by_vendor("libnccl-net.so", "librccl-net.so");
    let complaint = context.seen(MessageKind::PluginBroken).next().map_or("", |line| context.words(line));
    let by_ldd = format!("`ldd` on {library}, where the job runs");
    if reason == Reason::PluginAbsent {
        let confirm = format!("look for {library} in the folders of LD_LIBRARY_PATH, where the job runs");
        (
            confirm,
            format!(
                "install {plugin} or load its module, and add the folder of {library} to LD_LIBRARY_PATH"
            ),
        )
    } else if complaint.contains("cannot open shared object") {
        (
            by_ldd,
            "install the library that the quoted line names, or add its folder to LD_LIBRARY_PATH".into(),
        )
    } else if complaint.starts_with("NET/OFI") {
        let confirm = match context.circumstances().network {
            Some(Network::Efa) => "`fi_info -p efa` where the job runs",
            Some(Network::Slingshot) => "`fi_info -p cxi` where the job runs",
            _ => {
                "`fi_info -l` where the job runs; if the hosts have neither EFA nor Slingshot, TCP is all there is"
            }
        };
        let remedies = context.advise(PASS_DEVICES);
        let fallback = || format!("install an {plugin} that matches the host's libfabric");
        (confirm.into(), if remedies.is_empty() { fallback() } else { remedies })
    } else {
        (
            by_ldd,
            "install a plugin that was built against the libfabric and the C library that the job loads"
                .into(),
        )
    }
}
