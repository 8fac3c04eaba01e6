//! libibverbs is missing, so RDMA hardware goes unused.

use crate::rules::prelude::*;
use crate::rules::site::{site_gdr, site_network, site_nic_count};
use crate::rules::support::sockets::{Reason, fallback};

pub static RULE: Rule = Rule {
    name: "ib-verbs-library-missing",
    title: "libibverbs is missing, so RDMA hardware goes unused",
    explanation: "\
NCCL could not load `libibverbs.so`, links between hosts use sockets, and something shows that RDMA hardware
exists: an `ib*` interface, an `NCCL_IB_*` setting, or another host that uses it.

Without that sign, or on one host, the message is harmless.",
    owner: Owner::Setup,
    explains: &[&site_network::RULE, &site_gdr::RULE, &site_nic_count::RULE],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(fallback(context, Reason::VerbsMissing).map(|tcp| {
        RULE.warning(
            Likely,
            format!("libibverbs is missing on {}, so data between hosts goes over TCP", tcp.culprits),
        )
        .confirm("`ldconfig -p | grep libibverbs` where the job runs")
        .fix("install rdma-core in the image (Debian and Ubuntu: libibverbs1 and ibverbs-providers)")
        .cite(tcp.evidence)
        .blame(tcp.culprits)
    }))
}
