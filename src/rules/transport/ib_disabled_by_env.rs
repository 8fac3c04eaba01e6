//! NCCL_IB_DISABLE puts traffic between hosts on TCP.

use crate::rules::prelude::*;
use crate::rules::site::{site_gdr, site_network, site_nic_count};
use crate::rules::support::sockets::{Reason, fallback};

pub static RULE: Rule = Rule {
    name: "ib-disabled-by-env",
    title: "NCCL_IB_DISABLE puts traffic between hosts on TCP",
    explanation: "\
`NCCL_IB_DISABLE` is set and links between hosts use sockets. It is often left over from debugging, in a job
script, a container image or `/etc/nccl.conf`.

The value 0 is harmless, and so is any value on one host or with a plugin that uses InfiniBand regardless.",
    owner: Owner::Setup,
    explains: &[&site_network::RULE, &site_gdr::RULE, &site_nic_count::RULE],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(fallback(context, Reason::IbDisabled).map(|tcp| {
        RULE.warning(
            Certain,
            format!(
                "NCCL_IB_DISABLE turns RDMA off on {}, so data between hosts goes over TCP",
                tcp.culprits
            ),
        )
        .confirm("run once without it: links should say `via NET/IB`")
        .fix("unset NCCL_IB_DISABLE; look in the job script, the image, ~/.nccl.conf and /etc/nccl.conf")
        .cite(tcp.evidence)
        .blame(tcp.culprits)
    }))
}
