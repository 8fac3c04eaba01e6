//! A virtual machine hides the PCIe switches.

use crate::rules::prelude::*;
use crate::rules::support::gdr::{Reason, lack};

pub const RULE: Rule = Rule {
    name: "topology-flat-virtual",
    title: "A virtual machine hides the PCIe switches",
    explanation: "\
A virtual machine shows its GPUs and NICs on one flat bus, so NCCL thinks that every NIC is far from every GPU
and goes without GPUDirect RDMA. Providers publish a topology file that restores the real layout.

Distant pairs on bare metal log `GPU Direct RDMA Disabled ... (distance)` too; it matters when no pair is close.",
    check,
};

fn check(case: &Case<'_>) -> Outcome {
    Outcome::if_found(lack(case, Reason::Distance).map(|lack| {
        RULE.warning(Likely, format!("NCCL sees no NIC near any GPU on {}, so RDMA goes through host memory", lack.culprits))
            .alternative("on bare metal, the NICs really are on other PCIe roots")
            .confirm("`nvidia-smi topo -m` shows no PIX or PXB between a GPU and a NIC")
            .fix("in a virtual machine, set NCCL_TOPO_FILE to the provider's file\non bare metal, measure with NCCL_NET_GDR_LEVEL=PHB")
            .cite(lack.evidence)
            .blame(lack.culprits)
    }))
}
