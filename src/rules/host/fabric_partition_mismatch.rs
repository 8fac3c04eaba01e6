//! The GPUs in use are no Fabric Manager partition.

use std::collections::BTreeSet;

use super::prelude::*;
use crate::host::{Gpu, Partition};
use crate::types::words::number_ranges;

pub static RULE: Rule = Rule {
    name: "fabric-partition-mismatch",
    title: "The GPUs in use are no Fabric Manager partition",
    explanation: "\
In shared-NVSwitch mode, NVLink works only within an active partition, and `fmpm -l` lists the sets of GPUs that
can be one. The rule fires when the GPUs in use are neither a partition nor within an active one. They are the
job's, or else those of CUDA_VISIBLE_DEVICES, or else all that nvidia-smi shows.

Partitions list module ids, which are not nvidia-smi's indexes, so the rule needs `nvidia-smi -q` as well.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let lacks_modules = |host: &Readings| {
        !host.partitions.is_empty() && host.smi.gpus.iter().all(|gpu| gpu.module_id.is_none())
    };
    match each_host(context, |host| on_host(context, host)) {
        findings if findings.is_empty() && context.readings().any(lacks_modules) => {
            Outcome::Needs("`nvidia-smi -q` from the same host, which gives each GPU's module id")
        }
        findings => judged_if(context, |host| !host.partitions.is_empty(), findings),
    }
}

fn on_host(context: &RunContext<'_>, host: &Readings) -> Option<Finding> {
    if host.partitions.is_empty() {
        return None;
    }
    let gpus = gpus_in_use(context, host)?;
    let modules =
        gpus.iter().map(|gpu| Some(gpu.module_id.as_ref()?.value)).collect::<Option<BTreeSet<_>>>()?;
    let holds = |partition: &Partition| modules.iter().all(|module| partition.modules.contains(module));
    let serves = |partition: &Partition| {
        holds(partition) && (partition.active || partition.modules.len() == modules.len())
    };
    if modules.len() < 2 || host.partitions.iter().any(serves) {
        return None;
    }
    let nearest = host
        .partitions
        .iter()
        .min_by_key(|partition| (partition.modules.len().abs_diff(modules.len()), !holds(partition)))?;
    let same_size =
        host.partitions.iter().filter(|partition| partition.modules.len() == nearest.modules.len());
    let offers = some_of(
        same_size.map(|partition| format!("{{{}}}", number_ranges(partition.modules.iter().copied()))),
    );
    let summary = format!(
        "the GPUs in use are modules {}, which is no partition, so NVLink does not join them",
        number_ranges(modules)
    );
    let finding = RULE.warning(Likely, summary).fix(format!("use the modules of one partition: {offers}"));
    Some(
        finding
            .cite(gpus.iter().take(3).flat_map(|gpu| lines(&gpu.module_id)))
            .cite([nearest.evidence.clone()]),
    )
}

fn gpus_in_use<'a>(context: &RunContext<'_>, host: &'a Readings) -> Option<Vec<&'a Gpu>> {
    let used = Usage::of(context, host);
    let gpus = &host.smi.gpus;
    if !used.gpus.is_empty() {
        return used.gpus.keys().map(|&bus| gpus.iter().find(|gpu| gpu.id() == Some(bus))).collect();
    }
    let named = |name: &str| match name.parse::<usize>() {
        Ok(index) => gpus.get(index),
        Err(_) => gpus.iter().find(|gpu| gpu.uuid.as_ref().is_some_and(|uuid| uuid.value.starts_with(name))),
    };
    match host.facts.variables.get("CUDA_VISIBLE_DEVICES") {
        Some(visible) => visible.value.split(',').map(str::trim).map(named).collect(),
        None => Some(gpus.iter().collect()),
    }
}
