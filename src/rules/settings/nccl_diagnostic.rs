//! NCCL's own diagnostics report a problem.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::grammar::xids::{self, Action};
use crate::model::Level;
use crate::rules::prelude::*;
use crate::types::{HostName, Rank};

pub static RULE: Rule = Rule {
    name: "nccl-diagnostic",
    title: "NCCL's own diagnostics report a problem",
    explanation: "\
With `NCCL_RUN_RAS_DIAGNOSTICS=1` or `NCCL_RUN_DIAGNOSTICS=1`, releases from 2.31 check the hosts at init, and print
`NCCL DIAG` lines. These are passed on: memory errors, inactive or slow NVLinks, an earlier Xid that calls for a reset,
GPUs or drivers that differ, a NIC that is 30% slower than the median, and P2P transfers that arrive wrong. NCCL
compares with the first rank; here the minority is the odd one out.

Links that are inactive on all ranks, as on cards without a bridge, are a note, and so are NICs that differ. A check
that could not run is not reported. From 2.32 NCCL also warns when the NVLink fabric reports degraded bandwidth.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Lines,
    check,
};

/// What follows one of these says where a check found something, and no longer what.
const PLACES: [&str; 6] = [" on rank(s)", " across ", " in comm ", " on host ", " detected ", " srcRank="];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    BrokenGpu,
    WrongTransfer,
    SlowNic,
    RanksDiffer,
    /// Such a host may be built that way.
    Oddity,
}

fn check(context: &RunContext<'_>) -> Outcome {
    // Each communicator repeats the checks.
    let mut reports = BTreeMap::<_, Vec<_>>::new();
    for line in context.seen(MessageKind::Diagnostic).filter(|line| line.level() == Some(Level::Diag)) {
        let Some(problem) = problem(line) else { continue };
        let subject = if problem == Problem::SlowNic { "a slow NIC" } else { subject(context.words(line)) };
        reports.entry((problem, subject)).or_default().push(line);
    }
    let reported = |((problem, subject), lines): (_, Vec<_>)| report(context, problem, subject, &lines);
    Outcome::if_found(reports.into_iter().map(reported).chain(degraded_fabric(context)))
}

fn problem(line: &Event) -> Option<Problem> {
    let has = |field| line.text(field).is_some();
    if let Some(code) = line.number(Field::Code) {
        xids::find(code).filter(|xid| xid.action == Action::Drain).map(|_| Problem::BrokenGpu)
    } else if let Some((own, median)) = line.number(Field::Size).zip(line.number(Field::Count)) {
        (own < median).then_some(Problem::SlowNic)
    } else if has(Field::Rank) {
        Some(Problem::RanksDiffer)
    } else if has(Field::Nic) || (has(Field::Name) && Some(listed(line).1) == line.number(Field::Nranks)) {
        Some(Problem::Oddity)
    } else if has(Field::List) || has(Field::Host) {
        Some(Problem::BrokenGpu)
    } else {
        Some(Problem::WrongTransfer)
    }
}

fn subject(message: &str) -> &str {
    let text = message.split_once("] ").map_or(message, |(_, text)| text);
    &text[..PLACES.iter().filter_map(|place| text.find(place)).min().unwrap_or(text.len())]
}

/// The ranks of `{0,2}` or `{0,2,...} (N=40)`, and how many are meant.
fn listed(line: &Event) -> (Vec<Rank>, u64) {
    let text = line.text(Field::List).unwrap_or_default();
    let (shown, rest) = text.trim_start_matches('{').split_once('}').unwrap_or_default();
    let ranks: Vec<_> = shown.split(',').filter_map(|rank| rank.parse().ok().map(Rank)).collect();
    let count = rest.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(ranks.len() as u64);
    (ranks, count)
}

/// Those of the line's communicator that are at fault, as far as the line shows them.
fn odd_ranks(line: &Event) -> Vec<Rank> {
    let (ranks, count) = listed(line);
    let Some((first, all)) = line.number(Field::Rank).zip(line.number(Field::Nranks)) else { return ranks };
    let others = all.saturating_sub(count);
    if count < others {
        ranks
    } else if count == others {
        Vec::new()
    } else if count == ranks.len() as u64 {
        (0..all as u32).map(Rank).filter(|rank| !ranks.contains(rank)).collect()
    } else {
        vec![Rank(first as u32)]
    }
}

fn culprits(context: &RunContext<'_>, lines: &[&Event]) -> Culprits {
    let named: Vec<_> = lines.iter().filter_map(|line| line.text(Field::Host)).map(HostName::short).collect();
    if !named.is_empty() {
        return Culprits::of_named([], named);
    }
    let by_id: FxHashMap<_, _> = context.communicators().map(|comm| (comm.name.as_str(), comm)).collect();
    let members = lines.iter().flat_map(|line| {
        let comm = line.text(Field::Id).and_then(|id| by_id.get(id).copied());
        odd_ranks(line).into_iter().filter_map(move |rank| context.model.member(comm?, rank))
    });
    Culprits::of_members(context, members)
}

fn report(context: &RunContext<'_>, problem: Problem, subject: &str, lines: &[&Event]) -> Finding {
    let culprits = if problem == Problem::Oddity { Culprits::default() } else { culprits(context, lines) };
    let whom = if culprits.is_empty() { String::new() } else { format!(" for {culprits}") };
    let summary = format!("NCCL's diagnostics report{whom}: {subject}");
    let finding = match problem {
        Problem::BrokenGpu => RULE
            .warning(Certain, summary)
            .owner(Owner::Host)
            .confirm("`nvidia-smi -q` and `dmesg -T | grep -i xid` on that host")
            .fix(Action::Drain.remedy()),
        Problem::WrongTransfer => RULE
            .warning(Certain, summary)
            .confirm("rerun with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=DIAG, which names the GPUs")
            .fix("run `ncclscope collect` on the hosts, to see whether ACS or the IOMMU is on"),
        Problem::SlowNic => RULE
            .warning(Likely, summary)
            .alternative("other traffic shared the NIC during the test")
            .confirm("`ibstat` on that host shows each port's rate")
            .fix("run `ib_write_bw` on that NIC alone; if it is slow again, have its cable and its slot checked"),
        Problem::RanksDiffer => RULE
            .warning(Certain, summary)
            .owner(Owner::Setup)
            .fix("bring the odd hosts in line with the others, or leave them out of the job"),
        Problem::Oddity => RULE.note(Certain, summary).fix("nothing, if the hosts are built that way"),
    };
    let finding = if culprits.is_empty() && problem == Problem::BrokenGpu {
        finding.detail(
            "the line counts the ranks of one communicator; a log with NCCL_DEBUG=INFO gives their hosts",
        )
    } else {
        finding
    };
    finding.cite(context.quotes(lines.iter().copied())).blame(culprits)
}

fn degraded_fabric(context: &RunContext<'_>) -> Option<Finding> {
    let lines = context.seen(MessageKind::NvlinkDegraded);
    let culprits = Culprits::of_events(context, lines.clone());
    context.has(MessageKind::NvlinkDegraded).then(|| {
        RULE.warning(Certain, format!("the NVLink fabric reports degraded bandwidth for {culprits}"))
            .owner(Owner::Host)
            .confirm("`nvidia-smi nvlink -s` on that host")
            .fix("drain the host and have its NVLinks checked")
            .cite(context.quotes(lines))
            .blame(culprits)
    })
}
