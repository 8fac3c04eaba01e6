//! The kernel offers no GPUDirect RDMA.

use crate::finding::Confidence;
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::rules::site::site_gdr;
use crate::rules::support::gdr::{DRIVER_REMEDIES, Lack, Reason, gb10, lack};

pub static RULE: Rule = Rule {
    name: "gdr-driver-missing",
    title: "The kernel offers no GPUDirect RDMA",
    explanation: "\
A NIC reaches GPU memory through a kernel module, such as `nvidia-peermem`, or through DMA-BUF. With neither, NCCL logs `GPU
Direct RDMA Disabled for HCA` (with the NET subsystem on) and copies through host memory. A host that alone
lacks `GDRDMA` on its links and does not log `DMA-BUF is available` is suspected of the same.

Socket devices always print `Disabled`, which is harmless. A message that gives a distance is about the PCIe
layout, not the driver.

From `collect`, it fires when a host has an active RDMA port, no nvidia-peermem, and a driver or kernel without
DMA-BUF.",
    owner: Owner::Setup,
    explains: &[&site_gdr::RULE],
    needs: Needs::Silence,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let reasons = [
        (Reason::NicUnable, Certain, "NCCL finds that the NICs cannot reach GPU memory"),
        (Reason::OddHost, Likely, "the job's other hosts use it, and this one logs no DMA-BUF support"),
    ];
    let from_log = reasons.into_iter().filter_map(|(reason, confidence, why)| {
        Some(in_log(context, lack(context, reason)?, confidence, why))
    });
    let findings = with_other_hosts(context, from_log.collect(), |host| on_host(context, host));
    judged_if(context, |host| host.peermem().is_some() && !host.ib_ports.is_empty(), findings)
}

fn in_log(context: &RunContext<'_>, lack: Lack, confidence: Confidence, why: &str) -> Finding {
    let summary = format!(
        "GPUDirect RDMA is unavailable on {}, so network data takes a detour through host memory",
        lack.culprits
    );
    let warning = |confidence| {
        RULE.warning(confidence, &summary).owner(lack.owner).detail(why).cite(lack.evidence.clone())
    };
    let peermem = readings_of(context, &lack.culprits).find_map(Readings::peermem);
    let peermem = if may_use_peermem(context) { peermem } else { None };
    let finding = match peermem {
        // Where the log shows that DMA-BUF did not help, the missing module is proof enough.
        Some(Cited { value: false, evidence }) => {
            warning(Certain).also("nvidia-peermem is not loaded").fix(remedies(context)).cite([evidence])
        }
        Some(Cited { value: true, evidence }) => {
            warning(if confidence == Certain { Likely } else { Possible })
                .also("yet nvidia-peermem is loaded there")
                .alternative(
                    "the module was loaded after the job, or the container hides /sys/kernel/mm/memory_peers",
                )
                .fix("reload nvidia-peermem after the RDMA drivers, and look for its errors in `dmesg`")
                .cite([evidence])
        }
        None => warning(confidence).confirm(how_to_confirm(context)).fix(remedies(context)),
    };
    finding.blame(lack.culprits)
}

fn may_use_peermem(context: &RunContext<'_>) -> bool {
    !context.is_amd() && context.circumstances().network.is_none_or(|network| network == Network::Verbs)
}

fn how_to_confirm(context: &RunContext<'_>) -> &'static str {
    match context.circumstances().network {
        Some(Network::Efa) => "`fi_info -p efa -c FI_HMEM` on the host finds a provider only if it works",
        Some(Network::Slingshot) => {
            "`fi_info -p cxi -c FI_HMEM` on the host finds a provider only if it works"
        }
        _ if context.is_amd() => "`ls /sys/kernel/mm/memory_peers/amdkfd` on the host",
        _ => "`lsmod | grep peermem` on the host",
    }
}

pub(super) fn remedies(context: &RunContext<'_>) -> String {
    if context.value_of("NCCL_DMABUF_ENABLE") == Some("0") && !context.is_amd() {
        let first = "unset NCCL_DMABUF_ENABLE, whose value 0 forbids DMA-BUF, one of the two ways";
        return format!("{first}\n{}", context.advise(DRIVER_REMEDIES));
    }
    let remedies = context.advise(DRIVER_REMEDIES);
    if remedies.is_empty() { "use a network plugin that was built for these GPUs".into() } else { remedies }
}

fn on_host(context: &RunContext<'_>, host: &Readings) -> Option<Finding> {
    let has_driver = host.facts.driver.is_some() || host.facts.open_driver.is_some();
    if !may_use_peermem(context) || gb10(host).is_some() || (!has_driver && !host.probes.is_empty()) {
        return None;
    }
    let peermem = host.peermem().filter(|loaded| !loaded.value)?;
    let dma_buf = host.dma_buf().filter(|works| !works.value)?;
    // EFA and Slingshot reach GPU memory through drivers of their own.
    let port =
        host.ib_ports.iter().find(|port| port.is_active() == Some(true) && port.link_layer.is_some())?;
    let finding = RULE.warning(
        Likely,
        "GPUDirect RDMA has no driver: nvidia-peermem is not loaded, and DMA-BUF is not available",
    );
    let for_verbs = DRIVER_REMEDIES.iter().filter(|remedy| remedy.network == Some(Network::Verbs));
    let remedies: Vec<_> = for_verbs.map(|&remedy| Remedy { network: None, ..remedy }).collect();
    Some(finding.fix(context.advise(&remedies)).cite([
        peermem.evidence,
        dma_buf.evidence,
        port.evidence.clone(),
    ]))
}
