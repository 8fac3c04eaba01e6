//! nccl-tests measured less than the hardware should give.

use crate::bandwidth::{Judgement, Limit, Table, figure, size_name};
use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "bandwidth-low",
    title: "A measured bandwidth is below what the hardware should give",
    explanation: "\
The highest bus bandwidth in a table of nccl-tests is under the floor of the poorest hardware that fits the inputs,
at sizes large enough to show it. It also fires under the site's `min_busbw`, where nccl-tests fails its own check
against NCCL_TESTS_MIN_BW, and where an all_reduce is far under an all_gather on the same GPUs. A bandwidth that
collapses at the largest size is a note. So is one that is low only on assumed NICs, where the log shows that NCCL was
kept from them: the rule for that cause gives the warning.

The default log does not state the NICs' speed, so a slow run between hosts is often not checked until `nics` is set
under `[expect]`. `ncclscope bandwidth` shows the band, the link that limits it and every assumption.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::AllInput,
    check,
};

const ALONE: &str =
    "run the test on each host alone and with one GPU a host, to tell the GPUs' links from the NICs";
const ON_ONE_HOST: &str = "run the test on pairs of the host's GPUs, to find the slow link";
const FIX_NETWORK: &str =
    "check each port's rate with `ibstat` and `ib_write_bw`, and that ACS and the IOMMU are off
rerun with NCCL_DEBUG=INFO, which shows the NICs in use and whether they have GPUDirect RDMA";
const FIX_LINKS: &str = "check `nvidia-smi nvlink -s`, and that Fabric Manager runs
rerun with NCCL_DEBUG=INFO, which shows whether the GPUs use P2P";
const FIX_XGMI: &str = "check `amd-smi xgmi`, and that the IOMMU is in pass-through mode
rerun with NCCL_DEBUG=INFO, which shows whether the GPUs use P2P";
const FIX_PCIE: &str = "check each link's width with `lspci -vv`, and that ACS and the IOMMU are off
rerun with NCCL_DEBUG=INFO, which shows whether the GPUs use P2P";
const FIX_UNKNOWN: &str =
    "rerun up to 8 GiB with NCCL_DEBUG=INFO, and give `ncclscope bandwidth` the whole output";
const FIX_LOGGED: &str = "mend what the log shows, and run the test again";

fn check(context: &RunContext<'_>) -> Outcome {
    let Some((survey, run)) = context.survey else { return Outcome::Idle };
    let tables = survey.tables_of(run);
    let mut findings: Vec<_> = survey.low_with(run).map(|alike| low(&alike)).collect();
    let undecided = tables.iter().find_map(|table| table.lack);
    if findings.is_empty()
        && let Some(lack) = undecided
    {
        return Outcome::Needs(lack.needs());
    }
    findings
        .extend(tables.iter().filter(|table| table.judgement == Judgement::AsExpected).filter_map(collapse));
    // A table that a slow host accounts for is that rule's to report.
    let is_sound = !tables.is_empty() && tables.iter().all(|table| table.judgement == Judgement::AsExpected);
    if is_sound { Outcome::judged(findings) } else { Outcome::if_found(findings) }
}

/// One finding for all low tables of one kind, which is the same in each of their runs.
fn low(tables: &[&Table]) -> Finding {
    let first = tables[0];
    let is_stated = first.minimum.is_some() || first.own_failure.is_some();
    let runs =
        if tables.len() > 1 { format!(", in {}", counted(tables.len(), "run")) } else { String::new() };
    let summary = Table::answer(tables) + &runs;
    let mut finding = if tables.iter().all(|table| table.is_low_by_its_log()) {
        RULE.note(Likely, summary)
    } else {
        RULE.warning(if is_stated { Certain } else { Likely }, summary)
    };
    let band = if is_stated { None } else { first.band.as_ref() };
    let limit = band.map(|band| format!("the limit is {}", band.link));
    let assumed =
        band.into_iter().flat_map(|_| &first.assumptions).map(|text| format!("assuming that {text}"));
    for words in first.reasons.iter().map(|reason| reason.text.clone()).chain(limit).chain(assumed) {
        finding = finding.also(&words);
    }
    let crosses_hosts = first.hosts.len() > 1;
    // A table that fails only its own check may stop at any size, and lack any of its ranks.
    let shows_links = first.goes_far_enough() && first.ranks != Some(1);
    let is_in_log = first
        .reasons
        .iter()
        .any(|reason| reason.evidence.as_ref().is_some_and(|line| line.text.contains("NCCL INFO")));
    let fix = match first.band.as_ref().map(|band| band.limit) {
        _ if is_in_log => FIX_LOGGED,
        _ if !shows_links => FIX_UNKNOWN,
        _ if crosses_hosts => FIX_NETWORK,
        Some(Limit::Xgmi) => FIX_XGMI,
        Some(Limit::Nvlink) => FIX_LINKS,
        Some(_) => FIX_PCIE,
        None => FIX_UNKNOWN,
    };
    if first.shape.is_some() && shows_links {
        finding = finding.confirm(if crosses_hosts { ALONE } else { ON_ONE_HOST });
    }
    finding
        .fix(fix)
        .cite(first.own_failure.clone())
        .cite(tables.iter().take(2).map(|table| table.curve.peak().line.clone()))
        .cite(first.reasons.iter().filter_map(|reason| reason.evidence.clone()))
}

fn collapse(table: &Table) -> Option<Finding> {
    let point = table.collapse()?;
    let summary = format!(
        "{} collapses from {} to {} GB/s at {}",
        table.kind().name(),
        figure(table.peak()),
        figure(point.bandwidth),
        size_name(point.bytes)
    );
    let finding = RULE
        .note(Certain, summary)
        .fix("run the test again with nothing else on these hosts, to see whether it recurs");
    Some(finding.cite([point.line.clone(), table.curve.peak().line.clone()]))
}
