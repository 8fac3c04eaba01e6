//! RDMA links go through host memory.

use super::gdr_driver_missing;
use crate::model::End;
use crate::rules::prelude::*;
use crate::rules::site::site_gdr;
use crate::rules::support::gdr::{Lack, Reason, gpu_unable, lack};

pub static RULE: Rule = Rule {
    name: "gdr-off",
    title: "RDMA links go through host memory",
    explanation: "\
No RDMA link of a host says `GDRDMA`, so its data is copied through host memory on the way to the NIC, and no
other rule says why. GeForce cards and hosts whose NICs hang off another PCIe root than their GPUs cannot do
better. A GB10 (DGX Spark) has no GPUDirect RDMA by design, and gets only a note.

A host that has GPUDirect RDMA on some links only, or for receiving only, gets a note: NCCL decides per GPU, NIC
and direction, and on PCIe hosts that is often right.",
    owner: Owner::Setup,
    explains: &[&site_gdr::RULE],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    if !context.links().has_rdma() {
        return Outcome::Idle;
    }
    let by_setting = lack(context, Reason::Setting).map(|lack| {
        RULE.warning(Certain, format!("NCCL_NET_GDR_LEVEL turns GPUDirect RDMA off on {}", lack.culprits))
            .fix(
                "unset NCCL_NET_GDR_LEVEL; if the job then fails or hangs, see `ncclscope explain acs-iommu`",
            )
            .cite(lack.evidence)
            .blame(lack.culprits)
    });
    let by_design = lack(context, Reason::ByDesign).map(|lack| {
        let summary = format!("there is no GPUDirect RDMA on {}: GB10 GPUs lack it by design", lack.culprits);
        RULE.note(Likely, summary)
            .detail("it shares the host's memory, so there is nothing to install or to mend")
            .cite(gpu_unable(context).map(|line| context.quote(line)))
            .cite(lack.evidence)
    });
    let unexplained = lack(context, Reason::Unknown).map(|lack| unexplained(context, lack));
    Outcome::judged([by_setting, by_design, unexplained, partial(context)].into_iter().flatten())
}

/// Offers only the causes that the log leaves open.
fn unexplained(context: &RunContext<'_>, lack: Lack) -> Finding {
    let summary = format!(
        "network data on {} takes a detour through host memory, without GPUDirect RDMA",
        lack.culprits
    );
    let first_there = |kind| {
        let is_there = context.is_on(lack.culprits.hosts());
        context.seen(kind).find(|line| is_there(line))
    };
    let has_driver = first_there(MessageKind::DmaBuf).or_else(|| first_there(MessageKind::GdrNicEnabled));
    let refused = first_there(MessageKind::GdrUnsupported);
    let finding = RULE.warning(Certain, summary).owner(lack.owner).cite(lack.evidence.clone());
    let finding = match (refused, gpu_unable(context)) {
        (Some(_), _) => finding
            .detail("the network plugin finds that it cannot reach GPU memory")
            .fix(gdr_driver_missing::remedies(context)),
        (None, Some(line)) => finding
            .detail("the driver says that a GPU of this job does not support it, as for GeForce cards")
            .confirm("`nvidia-smi -L` names the GPUs")
            .fix("with data-centre GPUs, update the driver; with others, nothing can be done")
            .cite([context.quote(line)]),
        (None, None) => open_causes(context, finding, has_driver),
    };
    finding.blame(lack.culprits)
}

fn open_causes(context: &RunContext<'_>, mut finding: Finding, has_driver: Option<&Event>) -> Finding {
    let level = context.value_of("NCCL_NET_GDR_LEVEL");
    let wider = match level {
        Some("SYS" | "4" | "5") => None,
        Some("PHB" | "3") => Some("SYS"),
        _ => Some("PHB"),
    };
    let mut remedies = Vec::new();
    match has_driver {
        Some(line) => finding = finding.detail("the driver for it is there").cite([context.quote(line)]),
        None => {
            finding = finding.alternative("the kernel lacks the driver that lets a NIC reach GPU memory");
            let install = gdr_driver_missing::remedies(context);
            // Where the network is unknown, each remedy starts with a network's name.
            let is_named = context.circumstances().network.is_none();
            remedies.push(if is_named { install } else { format!("if the driver is lacking, {install}") });
        }
    }
    if let Some(wider) = wider {
        finding =
            finding.alternative("no NIC is near enough to a GPU: by default they must share a PCIe switch");
        remedies.push(format!("if the NICs are far from the GPUs, measure with NCCL_NET_GDR_LEVEL={wider}"));
    }
    if remedies.is_empty() {
        remedies.push("check that the GPU model has GPUDirect RDMA; if not, nothing can be done".into());
    }
    let layout = context.by_vendor("`nvidia-smi topo -m`", "`lspci -tv`");
    let confirm = match context.more_subsystems(&["NET", "GRAPH"]) {
        Some(setting) => format!("rerun with {setting}, which prints the reason"),
        None => format!("{layout} shows how far each NIC is from each GPU"),
    };
    finding.alternative("the GPU model lacks the feature").confirm(confirm).fix(remedies.join("\n"))
}

fn partial(context: &RunContext<'_>) -> Option<Finding> {
    let hosts = context.links().with(|links| match links.with_gdr() {
        Some(_) => links.rdma_received.staged.or(links.rdma_sent.staged),
        None if links.rdma_received.staged.is_none() => links.rdma_sent.staged,
        None => None,
    });
    let (_, link) = *hosts.first()?;
    let sends_only = hosts.iter().all(|(_, (_, link))| link.end == End::Sender);
    let culprits = Culprits::of_hosts(context, hosts.iter().map(|&(host, _)| host));
    let finding = RULE
        .note(
            Certain,
            format!(
                "{} on {culprits} go without GPUDirect RDMA",
                if sends_only { "sends" } else { "some RDMA links" }
            ),
        )
        .fix(if sends_only {
            match context.value_of("NCCL_NET_GDR_READ") {
                Some("0") => "NCCL_NET_GDR_READ=0 asks for that; measure without it",
                Some(_) => "",
                None => {
                    "NCCL chooses that where it is usually faster; to check, measure with NCCL_NET_GDR_READ=1"
                }
            }
        } else {
            "give each GPU the NIC on its own PCIe switch; `ncclscope show ranks` lists those in use"
        });
    Some(finding.cite([context.quote_link(link)]).blame(culprits))
}
