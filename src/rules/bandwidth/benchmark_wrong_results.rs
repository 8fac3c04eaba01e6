//! nccl-tests got wrong results.

use crate::host::{Iommu, Readings};
use crate::job_tools::Benchmark;
use crate::rules::prelude::*;
use crate::types::Evidence;

pub static RULE: Rule = Rule {
    name: "benchmark-wrong-results",
    title: "nccl-tests got wrong results",
    explanation: "\
A `#wrong` column or the count of out-of-bounds values is not zero: a collective returned other data than it
should. Usual causes are peer-to-peer through a translating IOMMU, a network plugin or its settings, and a faulty
GPU, NVLink or NIC. `N/A` means that nothing was checked.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const TRY_THE_NETWORK: &str = "try one host alone: if that is right, suspect the network plugin and its \
                               settings, and try NCCL_PROTO=Simple";

fn check(context: &RunContext<'_>) -> Outcome {
    let runs = || context.run.benchmarks.iter();
    let wrong: Vec<_> = runs().flat_map(wrong_lines).take(3).cloned().collect();
    let finding = (!wrong.is_empty()).then(|| {
        RULE.error(Depth::UnknownError, Certain, "nccl-tests found wrong values in a collective's result")
            .confirm_if(narrow_down(context))
            .fix(remedies(context))
            .cite(wrong)
    });
    if runs().any(|run| run.out_of_bounds.is_some()) {
        Outcome::judged(finding)
    } else {
        Outcome::if_found(finding)
    }
}

fn narrow_down(context: &RunContext<'_>) -> Option<String> {
    let untried = [("NCCL_P2P_DISABLE", "1"), ("NCCL_NET_GDR_LEVEL", "LOC")]
        .into_iter()
        .filter(|&(name, value)| context.value_of(name) != Some(value));
    let settings: Vec<_> = untried.map(|(name, value)| format!("{name}={value}")).collect();
    (!settings.is_empty())
        .then(|| format!("rerun with {}, to find the path that corrupts", settings.join(", then with ")))
}

fn remedies(context: &RunContext<'_>) -> String {
    let modes: Vec<_> = context.readings().filter_map(Readings::iommu).map(|mode| mode.value).collect();
    let may_translate = modes.is_empty() || modes.contains(&Iommu::Translating);
    let crosses_hosts = context.run.all_hosts.len() > 1;
    context.advise_where(&[
        (crosses_hosts, Remedy::new(TRY_THE_NETWORK)),
        (may_translate, Remedy::new("on bare metal, boot with iommu=pt")),
        (true, Remedy::for_vendor(Vendor::Nvidia, "or drain the hosts and run `dcgmi diag -r 3`")),
        (true, Remedy::for_vendor(Vendor::Amd, "or drain the hosts and run the ROCm Validation Suite")),
    ])
}

fn wrong_lines(run: &Benchmark) -> impl Iterator<Item = &Evidence> {
    let rows = run
        .rows
        .iter()
        .filter(|row| row.value.timings().any(|timing| timing.wrong.is_some_and(|count| count > 0)));
    let total = run.out_of_bounds.iter().filter(|total| total.value > 0);
    rows.map(|row| &row.evidence).chain(total.map(|total| &total.evidence))
}
