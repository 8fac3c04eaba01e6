//! A GPU has fewer NVLinks than others of its model.

use super::faults::{self, Fault, gpu_name};
use crate::host::{self, GpuLinks};
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::rules::transport::nvls_unused;
use crate::topo::{NvlinkShortfall, Topology, TopologySource};

pub static RULE: Rule = Rule {
    name: "nvlink-missing",
    title: "A GPU has fewer NVLinks than others of its model",
    explanation: "\
A topology or `nvidia-smi` shows a GPU with fewer working NVLinks than its peers. NCCL plans every channel for the
weakest GPU and prints no warning, so one dead link slows the whole job, and a GPU with none can cut 32 channels
to 2.

Cards that come in bridged pairs leave one over when their number is odd, which is no fault. A log shows links to
NVSwitches only, since it leaves out those to GPUs outside the communicator.

On AMD's GPUs it counts XGMI links. A board may give the two dies of an MI250 unequal links, so each die is compared
with its counterpart on the other cards. A host whose GPUs all fall short alike is found by `host-differs`.",
    owner: Owner::Host,
    explains: &[&nvls_unused::RULE],
    needs: Needs::AllInput,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let found =
        faults::report(context, &RULE, shortfalls, inactive_links).map(|finding| advised(context, finding));
    let has_nvlinks = |topology: &Topology| {
        topology.nvswitch.is_some() || topology.gpus.iter().any(|gpu| gpu.nvlinks > Some(0))
    };
    let topologies = context.model.topologies_of(context.run);
    let was_compared = topologies.iter().any(|one| one.topology.gpus.len() > 1 && has_nvlinks(one.topology));
    let findings = with_other_hosts(context, Vec::from_iter(found), inactive_links);
    if was_compared {
        Outcome::judged(findings)
    } else {
        judged_if(context, |host| !host.nvlinks.is_empty(), findings)
    }
}

const THROUGH_SWITCHES: &str = "drain the host, reset its GPUs and restart Fabric Manager; if the links \
                                stay down, reseat or replace the part";
const IN_A_RACK: &str = "drain the tray and reset its GPUs; if the links stay down, reseat the tray and \
                         check the rack's NVLink switch trays";
const DIRECT: &str =
    "drain the host and reset its GPUs; if the links stay down, reseat the GPU or its NVLink bridge";
const XGMI: &str = "drain the host and power-cycle it; if the links stay down, reseat or replace the module";

fn advised(context: &RunContext<'_>, finding: Finding) -> Finding {
    let topologies = context.model.topologies_of(context.run);
    let faulty =
        topologies.iter().map(|one| one.topology).find(|topology| !topology.nvlink_shortfalls().is_empty());
    let is_amd = faulty.is_some_and(|topology| topology.is_rccl);
    // A tray of a rack runs no Fabric Manager of its own.
    let is_tray = |topology: &Topology| topology.gpus.iter().any(|gpu| topology.c2c_bandwidth(gpu) > 0.0);
    let fix = match faulty {
        _ if is_amd => XGMI,
        Some(topology) if topology.nvswitch.is_none() => DIRECT,
        Some(topology) if is_tray(topology) => IN_A_RACK,
        _ => THROUGH_SWITCHES,
    };
    let confirm = match is_amd {
        true => "`amd-smi xgmi` or `rocm-smi --showtopo` on that host, and `dmesg` for amdgpu's XGMI errors",
        false => "`nvidia-smi nvlink -s` on that host, and `dmesg` for Xid 74 or SXid",
    };
    let finding = finding.confirm(confirm).fix(fix);
    if context.run.processes.is_empty()
        && faulty.is_some_and(|topology| topology.origin == TopologySource::Dump)
    {
        return finding.alternative("the dump was made under an NCCL_TOPO_FILE that holds stale links");
    }
    context.or_topology_file(finding, "holds stale links")
}

fn shortfalls(topology: &Topology) -> Vec<Fault<'_>> {
    let fault = |NvlinkShortfall { gpu, peer, amounts: (own, best) }| {
        let noun = if topology.is_rccl { "XGMI link" } else { "NVLink" };
        let amount = match topology.origin {
            _ if own == 0.0 => format!("no {noun}"),
            TopologySource::Print => format!("{own} GB/s of {}", topology.fabric()),
            _ => counted(own as usize, noun),
        };
        let unit = if topology.origin == TopologySource::Print { " GB/s" } else { "" };
        Fault {
            host: gpu.slot.host,
            gpu: Some(gpu),
            words: format!(
                "{} has {amount}, and others of its model have {best}{unit}",
                gpu_name(topology, gpu)
            ),
            lines: [gpu.nvlink_line.clone(), peer.nvlink_line.clone()],
            confidence: if topology.nvswitch.is_some() { Certain } else { Likely },
        }
    };
    topology.nvlink_shortfalls().into_iter().map(fault).collect()
}

/// Links that `nvidia-smi nvlink -s` shows inactive, where the GPU is built to have them.
fn inactive_links(host: &Readings) -> Option<Finding> {
    let best = |gpu: &GpuLinks| {
        host.nvlinks
            .iter()
            .filter(|other| other.model() == gpu.model())
            .map(GpuLinks::active)
            .max()
            .unwrap_or(0)
    };
    // A card's links are all down until someone fits a bridge.
    let is_module = |gpu: &GpuLinks| {
        gpu.model().is_some_and(|model| {
            !host::is_card_model(model)
                && ["SXM", "HBM3", "H200", "B200", "B300"].iter().any(|name| model.contains(name))
        })
    };
    let sliced = host.smi.mig_device.is_some()
        || host.smi.gpus.iter().any(|gpu| stating(&gpu.mig_enabled, true).is_some());
    let is_short = |gpu: &&GpuLinks| match gpu.active() {
        0 => is_module(gpu) && !sliced && host.nvlinks.len() > 1,
        active => active < best(gpu),
    };
    let short: Vec<_> =
        host.nvlinks.iter().filter(|gpu| gpu.inactive().next().is_some()).filter(is_short).collect();
    let first = short.first()?;
    let gpus = gpu_list(short.iter().filter_map(|gpu| gpu.index()));
    let summary = match (&short[..], best(first)) {
        ([only], best @ 1..) => format!("{gpus} has {} of {best} NVLinks active", only.active()),
        _ => format!("NVLinks are inactive on {gpus}"),
    };
    let finding = RULE
        .warning(if best(first) > 0 { Certain } else { Likely }, summary)
        .confirm("nvidia-smi nvlink -e; dmesg | grep -i xid")
        .fix("reset the GPUs and restart Fabric Manager, or reboot; if the links stay down, drain the host");
    Some(finding.cite(short.iter().flat_map(|gpu| gpu.inactive().take(1)).take(4).cloned()))
}
