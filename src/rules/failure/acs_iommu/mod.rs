//! ACS or the IOMMU breaks direct PCIe transfers.

mod on_host;

use crate::host::{Iommu, PciClass};
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::rules::support::codes::completion;
use crate::rules::support::symptoms::nccl_errors;
use crate::rules::support::waiters::Waiters;
use on_host::{between_ranks, is_virtual, on_host};

pub static RULE: Rule = Rule {
    name: "acs-iommu",
    title: "ACS or the IOMMU breaks direct PCIe transfers",
    explanation: "\
PCIe Access Control Services and a translating IOMMU send device-to-device traffic through the CPU, where it is
slowed or dropped. NCCL does not look at either, so the fault appears with `via P2P` or `GDRDMA`: every rank of
one host hangs in the first collective with no warning, or a NIC reports a local protection error (status 4,
vendor code 81).

From a log alone this is always a suspicion; a bad driver looks the same. In a virtual machine both are
required, and the remedy is ATS.

Host evidence settles it. `sudo lspci -vvv` shows redirection on a switch port between two GPUs, or between a GPU
and a NIC; root ports, and ports that lead only to NVSwitches, do not count. The kernel's log shows an IOMMU that
translates or has blocked a transfer; a translated default domain with no IOMMU in use does not count. Where
nothing tells bare metal from a VM, the finding says so.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const FIX: &str = "on bare metal, turn off ACS in the BIOS or with setpci, and boot with iommu=pt
in a virtual machine, enable ATS on the NICs";

/// What the log shows that ACS or the IOMMU could cause.
struct Symptom {
    depth: Depth,
    words: String,
    detail: Option<String>,
    alternative: &'static str,
    /// The setting that avoids the direct path.
    test: &'static str,
    evidence: Vec<Evidence>,
    culprits: Culprits,
}

fn check(context: &RunContext<'_>) -> Outcome {
    let symptom = protection_error(context).or_else(|| first_collective_hangs(context));
    let from_log = symptom.map(|symptom| weigh(context, symptom));
    let findings = with_other_hosts(context, Vec::from_iter(from_log), on_host);
    let has_gpus = |host: &Readings| host.pci.of_class(PciClass::Gpu).next().is_some();
    let is_hidden = |host: &Readings| host.pci.access_denied.is_some() && !is_virtual(host) && has_gpus(host);
    if findings.is_empty() && context.readings().any(is_hidden) {
        return Outcome::Needs("`sudo lspci -vvv`: without root, ACS is hidden");
    }
    judged_if(context, |host| host.pci.shows_acs() || host.iommu().is_some(), findings)
}

/// The symptom, as sure as its hosts' evidence makes it.
fn weigh(context: &RunContext<'_>, symptom: Symptom) -> Finding {
    let hosts: Vec<_> = readings_of(context, &symptom.culprits).collect();
    let fault = hosts.iter().find_map(|host| between_ranks(context, host).or_else(|| on_host(host)));
    let in_vm = hosts.iter().filter(|host| is_virtual(host)).find_map(|host| host.platform());
    let sound = hosts
        .iter()
        .filter(|host| host.pci.shows_acs())
        .find_map(|host| host.iommu())
        .filter(|iommu| iommu.value != Iommu::Translating);
    let error = |confidence, verdict: &str| {
        let finding = RULE.error(symptom.depth, confidence, format!("{}; {verdict}", symptom.words));
        Finding { detail: symptom.detail.clone(), ..finding }
            .alternative(symptom.alternative)
            .cite(symptom.evidence.clone())
    };
    let suspected = "ACS or the IOMMU may be in the way";
    let confirm = format!("the job passes with {}", symptom.test);
    let finding = match (fault, in_vm, sound) {
        // A setting that is certainly there is still only the likely cause.
        (Some(fault), ..) => {
            let finding = error(if fault.severity == Note { Possible } else { Likely }, suspected);
            let finding = fault.alternatives.iter().fold(finding, Finding::alternative);
            finding.also(&fault.summary).confirm(confirm).fix(fault.fix).cite(fault.evidence)
        }
        (None, Some(platform), _) => error(Possible, suspected)
            .also("this is a VM, where ACS and the IOMMU are required")
            .fix("enable ATS on the NICs, or ask the provider; NCCL_P2P_DISABLE=1 gets past a P2P hang")
            .cite([platform.evidence]),
        (None, None, Some(iommu)) => error(Possible, "ACS and the IOMMU look sound")
            .also(
                "no PCIe switch redirects the GPUs' traffic and the IOMMU does not translate, so another \
                 cause is likelier",
            )
            .fix("try another driver; NCCL_P2P_DISABLE=1 NCCL_NET_GDR_LEVEL=LOC gets past it meanwhile")
            .cite([iommu.evidence]),
        (None, None, None) => error(Possible, suspected)
            .confirm(format!("{confirm}, and `sudo lspci -vvv | grep ACSCtl` shows SrcValid+"))
            .fix(FIX),
    };
    finding.blame(symptom.culprits)
}

fn protection_error(context: &RunContext<'_>) -> Option<Symptom> {
    let mut errors = context.errors(&[MessageKind::CompletionError]);
    errors.retain(|line| line.number(Field::Status) == Some(4));
    let first = *errors.first()?;
    let links = context.links().on(first.host?);
    if links.rdma().is_some() && links.with_gdr().is_none() {
        return None;
    }
    let culprits = Culprits::of_events(context, errors.iter().copied()).hosts_only();
    Some(Symptom {
        depth: Depth::Resource,
        words: format!("a NIC on {culprits} could not reach GPU memory"),
        detail: completion(first),
        alternative: "the module for GPUDirect RDMA does not match the driver",
        test: "NCCL_NET_GDR_LEVEL=LOC",
        evidence: context
            .quotes(errors)
            .into_iter()
            .chain(links.with_gdr().map(|link| context.quote_link(link)))
            .collect(),
        culprits,
    })
}

fn first_collective_hangs(context: &RunContext<'_>) -> Option<Symptom> {
    let waiters = Waiters::new(context);
    let first = *waiters.reports.first()?;
    if !waiters.in_first_collective() {
        return None;
    }
    let (host, link) = context.p2p_over_pcie()?;
    let all_waited = waiters.by_rank.len() == context.world()?.size() as usize;
    (all_waited && nccl_errors(context).is_empty()).then(|| Symptom {
        depth: Depth::Silence,
        words: format!("every rank hangs in the first collective over P2P on {}", context.name(host)),
        detail: None,
        alternative: "a driver that claims P2P on GPUs that lack it",
        test: "NCCL_P2P_DISABLE=1",
        evidence: vec![context.quote(first), context.quote_link(link)],
        culprits: Culprits::of_hosts(context, [host]),
    })
}
