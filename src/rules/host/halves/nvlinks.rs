//! Inactive NVLinks, from `nvidia-smi nvlink -s`.

use crate::host::{self, GpuLinks};
use crate::rules::host::prelude::*;

/// Links that `nvidia-smi nvlink -s` shows inactive, where the GPU is built to have them.
pub fn inactive_links(host: &Readings, rule: &Rule) -> Option<Finding> {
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
    let finding = Finding::new(rule.name, Warning, if best(first) > 0 { Certain } else { Likely }, summary)
        .confirm("nvidia-smi nvlink -e; dmesg | grep -i xid")
        .fix("reset the GPUs and restart Fabric Manager, or reboot; if the links stay down, drain the host");
    Some(finding.cite(short.iter().flat_map(|gpu| gpu.inactive().take(1)).take(4).cloned()))
}
