//! Ranks timed out, and nothing singles out a cause.

use rustc_hash::FxHashSet;

use super::dump_advice::{how_to_get_dumps, is_since_2_15};
use super::hang::{Stall, at_line};
use crate::model::progress::{Progress, Wait};
use crate::rules::prelude::*;
use crate::types::OpKind;
use crate::types::recording::{Party, Recorder};

pub static RULE: Rule = Rule {
    name: "collective-timeout",
    title: "Ranks timed out, and nothing singles out a cause",
    explanation: "\
A watchdog fired, or the job was stopped while every rank was in its init, and no rank is missing, behind or
different. The ranks that report a timeout are those that waited, so nobody is blamed, and a bare timeout says
nothing about the network. The same holds where ft_launcher kills ranks that missed their heartbeats.
SGLang's failed health check is a warning, and a wait among vLLM's workers or XLA's threads a note, if no work follows.

Flight-recorder dumps narrow it to the operation at which the waits end, and say what would decide: timing, or the
dumps that are missing. Without dumps, the finding says where PyTorch puts them.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const RAS: Remedy = Remedy::for_vendor(
    Vendor::Nvidia,
    "while it hangs, `ncclras` (NCCL 2.24 and later) names the ranks that lag",
)
.since(24);
const TIMING: &str = "rerun with TORCH_NCCL_ENABLE_TIMING=1: the dumps then tell a GPU that never started \
                      it from a stuck network";
const NCCL_TESTS: &str = "run nccl-tests on the same hosts: if it passes, the cause is in the application";
const SLINGSHOT: &str = "on Slingshot, try FI_MR_CACHE_MONITOR=userfaultfd FI_CXI_DISABLE_HOST_REGISTER=1 \
                         FI_CXI_RDZV_PROTO=alt_read";
/// So many collectives before the one that hangs may be its cause.
const LOOKED_BACK: u64 = 4;

fn check(context: &RunContext<'_>) -> Outcome {
    let dumps = Stall::of(context).filter(|stall| stall.progress.recorder == Recorder::Flight);
    let undecided = dumps.and_then(|stall| all_entered(context, &stall).or_else(|| too_few_dumps(&stall)));
    Outcome::if_found(undecided.or_else(|| timed_out(context)).or_else(|| stuck_in_init(context)))
}

fn all_entered(context: &RunContext<'_>, stall: &Stall<'_>) -> Option<Finding> {
    let Stall { progress, hang, .. } = *stall;
    let Some(wait) = hang.stalled.first().map(|&index| &hang.waits[index]) else {
        return none_started(stall);
    };
    let operation = &progress.entry(wait.example).operation;
    let is_timed =
        wait.waiters.iter().all(|&rank| progress.record(rank, wait.group).is_some_and(|own| own.is_timed));
    let how = if is_timed { "started" } else { "enqueued" };
    let summary = format!(
        "{}{} does not complete on {}, although all who take part have {how} it",
        progress.wait_name(wait),
        at_line(operation),
        stall.culprits(&wait.waiters)
    );
    let mut finding = RULE
        .error(Depth::Symptom, stall.confidence(), summary)
        .detail("no rank is behind, and no recorded call differs");
    if let Some(doubt) = unrecorded_arguments(progress, wait) {
        finding = finding.alternative(doubt);
    }
    if !is_timed {
        finding = finding.alternative("one GPU is stuck in an earlier kernel, and never started it");
    }
    finding = finding.alternative("a link that carries no data: NVLink, PCIe or the network");
    // From PyTorch 2.15, even timing records no start.
    let finding = match is_timed || !stall.late_ranks_dump() {
        true => finding
            .confirm(NCCL_TESTS)
            .fix("rerun with NCCL_DEBUG=INFO, and give the log and `ncclscope collect` from those hosts"),
        false => finding.fix(context.advise(&[Remedy::new(TIMING)])),
    };
    Some(stall.with_context(finding.cite([stall.cite_wait(wait)])))
}

/// A call whose roots or splits differ may complete, and leave the next ones to hang.
fn unrecorded_arguments(progress: &Progress, wait: &Wait) -> Option<String> {
    let number = progress.entry(wait.example).number()?;
    let lane = progress.lane(wait.example.0, wait.group, Party::Group)?;
    let mut recent =
        (number.saturating_sub(LOOKED_BACK)..=number).rev().filter_map(|number| lane.get(number));
    recent.find_map(|step| {
        let what = match step.operation.kind {
            OpKind::Broadcast | OpKind::Reduce | OpKind::Gather | OpKind::Scatter => "roots",
            OpKind::AllToAll => "splits",
            _ => return None,
        };
        let call = format!("{}{}", step.operation.title(), at_line(step.operation));
        Some(format!(
            "the ranks passed different {what} to the {call}; dumps lack them, and \
             NCCL_DEBUG_SUBSYS=INIT,COLL logs them"
        ))
    })
}

/// Every GPU is stuck in something that is not recorded.
fn none_started(stall: &Stall<'_>) -> Option<Finding> {
    if !stall.hang.waits.is_empty() {
        return None;
    }
    let progress = stall.progress;
    let mut pending =
        progress.ranks.iter().filter_map(|(&rank, own)| Some((rank, own.recording.pending().next()?)));
    let (rank, entry) = pending.next()?;
    let summary =
        format!("no GPU has started {}{}", progress.entry_name(rank, entry), at_line(&entry.operation));
    let finding = RULE
        .error(Depth::Symptom, stall.confidence(), summary)
        .detail("they are all in an earlier kernel, perhaps another library's collective")
        .fix("rerun with CUDA_LAUNCH_BLOCKING=1, so that `py-spy dump --pid PID` shows the kernel that does not end");
    Some(stall.with_context(finding.cite([progress.cite_entry(rank, entry)])))
}

fn too_few_dumps(stall: &Stall<'_>) -> Option<Finding> {
    if stall.suspects().is_some() {
        return None;
    }
    let first = *stall.hang.suspects.first()?;
    let wait = stall.wait_for_suspect(first)?;
    let what = stall.progress.wait_name(wait);
    let summary = format!("{} in {what}, and too few dumps are here to say for whom", stall.who_waits(wait));
    let finding = RULE
        .error(Depth::Symptom, stall.confidence(), summary)
        .fix("gather the dumps from every host, and analyze them together")
        .alternative("the launcher ended the other ranks before they had dumped");
    Some(stall.with_context(finding.cite([stall.cite_wait(wait)])))
}

fn timed_out(context: &RunContext<'_>) -> Option<Finding> {
    let errors = context.errors(MessageKind::WATCHDOG);
    let first = *errors.iter().find(|line| line.kind == MessageKind::Timeout).or(errors.first())?;
    let waiting = Culprits::of_events(context, errors.iter().copied()).as_actor();
    let awaited = |line: &Event| Some(format!("{} ({})", line.text(Field::Sequence)?, line.text(Field::Op)?));
    let summary = match awaited(first) {
        Some(own) => {
            let is_in_it = |line: &&Event| awaited(line).as_ref() == Some(&own);
            let in_it: FxHashSet<_> = errors.iter().copied().filter(is_in_it).map(|line| line.rank).collect();
            let is_elsewhere =
                |line: &&Event| awaited(line).is_some() && line.tagged && !in_it.contains(&line.rank);
            match errors.iter().filter(|line| line.kind == first.kind).any(is_elsewhere) {
                true => format!("{waiting} gave up waiting in different collectives, the first in {own}"),
                false => format!("{waiting} gave up waiting in collective {own}"),
            }
        }
        None if context.words(first).contains("watchdog got stuck") => {
            format!("the watchdog of {waiting} itself hung, in a call to CUDA or NCCL or on the GIL")
        }
        None => format!("{waiting} gave up waiting in a collective"),
    };
    // An asynchronous error only passes on what NCCL said, which another rule reads.
    let depth = if first.kind == MessageKind::AsyncError { Depth::Exit } else { Depth::Symptom };
    let finding = RULE
        .error(depth, Certain, summary)
        .alternative("a rank was slow, stuck or in another collective")
        .alternative("a link that carries no data: a GPU, NVLink, PCIe or the network")
        .cite([context.quote(first)]);
    let finding = if context.run.benchmarks.is_empty() {
        let dumps = how_to_get_dumps(context);
        let stacks = "while it hangs, `py-spy dump --pid PID` on each rank shows which one is elsewhere";
        finding
            .confirm(NCCL_TESTS)
            .fix(context.advise(&[Remedy::new(dumps.as_deref().unwrap_or(stacks)), RAS]))
    } else {
        finding.fix(
            "run it on halves of the hosts, and then with NCCL_P2P_DISABLE=1, to find the link that carries \
             no data",
        )
    };
    Some(or_slingshot(context, if is_since_2_15(context) { or_pcie(context, finding) } else { finding }))
}

/// From PyTorch 2.15 a timeout does not say whether it was the first collective's, as `acs-iommu` needs.
fn or_pcie(context: &RunContext<'_>, finding: Finding) -> Finding {
    let Some((_, link)) = context.p2p_over_pcie() else { return finding };
    let fix = format!("{}\nif no step ever completed, try NCCL_P2P_DISABLE=1", finding.fix);
    finding
        .alternative("ACS or the IOMMU blocks P2P over PCIe, if this was the job's first collective")
        .fix(fix)
        .cite([context.quote_link(link)])
}

/// The log does not show libfabric's variables, so this stays a guess.
fn or_slingshot(context: &RunContext<'_>, finding: Finding) -> Finding {
    let links = context.links();
    let may_carry_data = context.run.hosts.len() > 1 && (links.has_rdma() || !links.crosses_hosts());
    let is_cxi = |line: &&Event| line.text(Field::Name) == Some("cxi");
    let provider = if may_carry_data { context.seen(MessageKind::OfiProvider).find(is_cxi) } else { None };
    match provider {
        Some(line) => {
            let fix = format!("{}\n{SLINGSHOT}", finding.fix);
            finding
                .alternative("libfabric's defaults, with which NCCL can hang on Slingshot")
                .fix(fix)
                .cite([context.quote(line)])
        }
        None => finding,
    }
}

fn stuck_in_init(context: &RunContext<'_>) -> Option<Finding> {
    let stop = context.failure.filter(|line| MessageKind::STOPS.contains(&line.kind))?;
    let member = context.members().find(|member| member.started && member.complete.is_none())?;
    let finding = RULE
        .error(Depth::Exit, Likely, "the job made no progress in its init until it was stopped")
        .kind("init")
        .fix("while it hangs, `py-spy dump --pid PID` on a rank of each host shows which one the others wait for");
    Some(finding.cite([context.quote(stop), context.model.evidence(member.quote)]))
}
