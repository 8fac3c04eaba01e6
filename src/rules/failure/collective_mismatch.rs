//! Ranks disagree on a collective.

use std::collections::BTreeMap;

use super::hang::{Stall, at_line, culprits, place_of};
use crate::finding::{Cost, Impact};
use crate::model::Call;
use crate::model::progress::{Basis, Difference, Progress, Side};
use crate::rules::prelude::*;
use crate::rules::support::calls::{Divergence, first_divergence};
use crate::rules::support::majority::odd_ones;
use crate::rules::support::ras;
use crate::types::Rank;
use crate::types::recording::{Party, Recorder};

pub static RULE: Rule = Rule {
    name: "collective-mismatch",
    title: "Ranks disagree on a collective",
    explanation: "\
Ranks of one group made different calls, or the same call with different sizes or types. The first difference
counts, since such a call often completes and the hang comes later. If none comes, it is a warning: the job's results
are wrong from there on.

The calls are compared in flight-recorder dumps, COLL lines, Inspector's records, watchdogs' reports and the
fingerprints of `TORCH_DISTRIBUTED_DEBUG=DETAIL`. The culprits are the ranks that differ from most. Between equal
sides, they are those that did something new. NCCL's `message truncated` and `collective mismatch error` are signs
too, though different `NCCL_ALGO` or `NCCL_PROTO` between ranks gives the same warning.

Sizes differ by design in gather, scatter, uneven all-gathers and batches, and are not compared. Of an all-to-all,
only the totals of inputs and outputs must agree. Sends are compared with their receives in dumps that have not
wrapped.",
    owner: Owner::Application,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const CONFIRM: &str = "rerun with TORCH_DISTRIBUTED_DEBUG=DETAIL, or with NCCL_DEBUG_SUBSYS=INIT,ENV,COLL";
const FIX: &str = "make every rank issue the same collectives in the same order with the same shapes; look \
                   for a branch on rank or on data";
const SILENT_COST: Cost =
    Cost { impact: Impact::Failure, effect: "the results from that call on are wrong, and the job may hang" };

fn check(context: &RunContext<'_>) -> Outcome {
    let from = |recorder| from_progress(context, context.progress(recorder)?);
    let shown = from(Recorder::Flight).or_else(|| from_fingerprints(context));
    let inferred = || {
        // Dumps know each group's members, which the other recorders have to guess.
        let has_dumps =
            context.progress(Recorder::Flight).is_some_and(|dumps| dumps.absent().next().is_none());
        from_calls(context)
            .or_else(|| if has_dumps { None } else { from(Recorder::Watchdog) })
            .or_else(|| from(Recorder::Inspector))
            .or_else(|| from_errors(context))
            .or_else(|| from_ras(context))
            .or_else(|| from_extra_call(&Stall::of(context)?))
            .map(|finding| finding.confirm(CONFIRM))
    };
    let finding = shown
        .or_else(inferred)
        .map(|finding| if finding.fix.is_empty() { finding.fix(FIX) } else { finding });
    let has_compared = context.model.progress(context.run).iter().any(Progress::shows_work);
    if has_compared { Outcome::judged(finding) } else { Outcome::if_found(finding) }
}

fn from_progress(context: &RunContext<'_>, progress: &Progress) -> Option<Finding> {
    let difference = progress.difference()?;
    let Difference { group, number, ref sides, basis } = *difference;
    let cite = |side: &Side| {
        Some(progress.cite_step(side.ranks[0], group, side.party, difference.step(progress, side)?))
    };
    let operation = |side: &Side| Some(difference.step(progress, side)?.operation);
    let place = match sides[0].party {
        Party::Group => format!("at collective {number}{}", progress.of_group(group)),
        _ => format!("at their transfer {number}{}", progress.of_group(group)),
    };
    let call = |side: &Side| Some(format!("{}{}", operation(side)?, at_line(operation(side)?)));
    let summary = match (basis, &sides[..]) {
        (Basis::Totals { sent, expected }, _) => {
            format!(
                "{place}, an {}, the ranks send {sent} elements in all and expect {expected}",
                call(&sides[0])?
            )
        }
        (_, [usual, odd, ..]) => {
            let [odd_ranks, usual_ranks] = [odd, usual].map(|side| culprits(progress, &side.ranks));
            let others = if usual.ranks.len() > 1 {
                counted(usual.ranks.len(), "other rank")
            } else {
                usual_ranks.to_string()
            };
            // One line for both is said once, so that the difference fits the report's first line.
            let odd_call = if at_line(operation(odd)?) == at_line(operation(usual)?) {
                operation(odd)?.to_string()
            } else {
                call(odd)?
            };
            format!("{place}, {odd_ranks} called {odd_call}, but {others} {}", call(usual)?)
        }
        _ => return None,
    };
    let confidence = if basis == Basis::Habit { Likely } else { Certain };
    let has_failed = context.failure.is_some()
        || progress.ranks.values().any(|own| own.recording.pending().next().is_some());
    let mut finding = match has_failed {
        true => RULE.error(Depth::Mismatch, confidence, summary),
        false => Finding { cost: Some(SILENT_COST), ..RULE.warning(confidence, summary) },
    };
    let is_pending = |side: &Side, rank: Rank| {
        progress.standing(rank, group, side.party).is_some_and(|own| own.completed < number)
    };
    let stuck: Vec<_> = sides
        .iter()
        .flat_map(|side| side.ranks.iter().copied().filter(move |&rank| is_pending(side, rank)))
        .collect();
    if stuck.is_empty() {
        finding = finding.also("it completed all the same, so what followed worked on wrong data");
    }
    if sides.len() > 2 {
        finding = finding.also(&format!("the ranks made {} different calls there", sides.len()));
    }
    finding = match basis {
        Basis::Majority => finding,
        Basis::Habit => finding
            .also(
                "the sides are equally large, and the first did not do what it had done at this point before",
            )
            .alternative("the other side should have changed its call too"),
        Basis::Tie => finding.also("the sides are equally large, so neither is blamed"),
        Basis::Totals { .. } => {
            let waiting =
                (!stuck.is_empty()).then(|| format!("; it is pending on {}", culprits(progress, &stuck)));
            finding
                .also(&format!(
                    "the splits are not recorded, so nobody is blamed{}",
                    waiting.unwrap_or_default()
                ))
                .fix(
                    "make each rank's output splits equal what its peers send it: exchange the counts \
                     first, with an all-to-all of their own",
                )
        }
    };
    let odd: Vec<_> = if matches!(basis, Basis::Majority | Basis::Habit) {
        difference.odd_ranks().collect()
    } else {
        Vec::new()
    };
    let lines = sides.iter().skip(1).take(2).chain(&sides[..1]).filter_map(cite);
    Some(finding.cite(lines).blame(culprits(progress, &odd)))
}

/// A few ranks wait in a call that is new to them, and that all the others, who have nothing pending, did not make.
fn from_extra_call(stall: &Stall<'_>) -> Option<Finding> {
    let Stall { progress, hang, .. } = *stall;
    let [wait] = &hang.waits[..] else { return None };
    let entry = progress.entry(wait.example);
    if wait.awaited != hang.idle || wait.awaited.len() <= wait.waiters.len() || entry.is_usual != Some(false)
    {
        return None;
    }
    let callers = stall.culprits(&wait.waiters);
    let summary = format!("only {callers} called {}{}", progress.wait_name(wait), place_of(&entry.operation));
    let finding = RULE
        .error(Depth::Mismatch, stall.confidence().min(Likely), summary)
        .detail(format!("the other {} have nothing pending", counted(wait.awaited.len(), "rank")))
        .alternative("all of those are held up before that call")
        .cite([stall.cite_wait(wait)])
        .cite(progress.cite_standing(wait.awaited[0], wait.group));
    Some(finding.blame(callers))
}

/// Each rank names its own call, and that of the lowest rank that differs from it. So those below that one agree.
fn from_fingerprints(context: &RunContext<'_>) -> Option<Finding> {
    const MOST_RANKS: u64 = 1 << 16;
    let lines = context.errors(&[MessageKind::FingerprintMismatch]);
    let mut calls = BTreeMap::<u64, (&str, &Event)>::new();
    let mut reporters = BTreeMap::new();
    for &line in &lines {
        let (Some(own), Some(other)) = (line.number(Field::GroupRank), line.number(Field::To)) else {
            continue;
        };
        let (Some(own_call), Some(other_call)) = (line.text(Field::Reason), line.text(Field::Value)) else {
            continue;
        };
        if calls.is_empty() || other < own {
            (calls.len() as u64..other.min(MOST_RANKS))
                .for_each(|rank| _ = calls.entry(rank).or_insert((own_call, line)));
        }
        calls.insert(own, (own_call, line));
        calls.entry(other).or_insert((other_call, line));
        reporters.insert(own, line);
    }
    let split = odd_ones(calls.into_iter().map(|(rank, (call, line))| (call, (rank, line))))?;
    // A message counts ranks within its group, and `[rankN]` within the job.
    let is_world = reporters.iter().all(|(&rank, line)| line.rank.is_none_or(|own| u64::from(own.0) == rank));
    let odd = || split.odd.iter().map(|(_, (rank, _))| rank);
    let culprits = match odd().map(|rank| reporters.get(rank).copied()).collect::<Option<Vec<_>>>() {
        Some(lines) => Culprits::of_events(context, lines),
        None if is_world => Culprits::of_ranks(context, odd().map(|&rank| Rank(rank as u32))),
        None => Culprits::default(),
    };
    let (odd_call, (odd_rank, odd_line)) = split.odd[0];
    let who = if culprits.rank_count() == 0 {
        format!("rank {odd_rank} of the group")
    } else {
        culprits.to_string()
    };
    let others = if split.tied { format!("rank {}", split.example.0) } else { "the others".to_owned() };
    let [(odd_number, odd_call), (number, call)] = [odd_call, split.usual].map(fingerprint_in_words);
    let summary = match (odd_number, number) {
        (Some(odd_number), Some(number)) if odd_number != number => {
            format!(
                "{who} called {odd_call} as collective {odd_number}, but {others} {call} as collective {number}"
            )
        }
        (Some(number), _) => format!("at collective {number}, {who} called {odd_call}, but {others} {call}"),
        (None, _) => format!("{who} called {odd_call}, but {others} {call}"),
    };
    let finding = RULE
        .error(Depth::Mismatch, Certain, summary)
        .cite([odd_line, split.example.1].map(|line| context.quote(line)));
    Some(if split.tied { finding } else { finding.blame(culprits) })
}

/// `9` and `ALLREDUCE of Float [48]`, from `SequenceNumber=9, OpType=ALLREDUCE, TensorShape=[48], ...`.
fn fingerprint_in_words(call: &str) -> (Option<&str>, String) {
    let after = |key: &str, end: &str| call.split_once(key).and_then(|(_, rest)| rest.split(end).next());
    let Some(op) = after("OpType=", ",") else { return (None, call.to_owned()) };
    let tensors = after("TensorDtypes=", ",").zip(after("TensorShape=", ", Tensor"));
    let tensors = tensors.map_or(String::new(), |(dtype, shape)| format!(" of {dtype} {shape}"));
    let number = after("SequenceNumber=", ",").and_then(|rest| rest.split("Op").next());
    (number, format!("{op}{tensors}"))
}

/// A lost line shifts a rank's calls against the others', so a damaged log counts only if the job failed.
fn from_calls(context: &RunContext<'_>) -> Option<Finding> {
    if context.has(MessageKind::Finished)
        || context.has(MessageKind::LinesDropped)
        || (context.failure.is_none() && context.may_lack_lines())
    {
        return None;
    }
    let Divergence { index, split, .. } = first_divergence(context.model, context.run)?;
    let (odd_call, (odd_log, odd_line)) = split.odd[0];
    let members = split.odd.iter().filter_map(|(_, (calls, _))| calls.member).map(|id| &context.model[id]);
    let culprits = Culprits::of_members(context, members);
    let describe = |call: Call| {
        format!(
            "{} of {} elements (type {}, root {})",
            call.kind.name(),
            { call.count },
            call.datatype,
            call.root
        )
    };
    let summary = format!(
        "at collective {}, {culprits} called {} and other ranks {}",
        index + 1,
        describe(odd_call),
        describe(split.usual)
    );
    let finding =
        RULE.error(Depth::Mismatch, if context.may_lack_lines() { Likely } else { Certain }, summary);
    let finding = finding.cite([
        context.model.call_evidence(odd_log, odd_line),
        context.model.call_evidence(split.example.0, split.example.1),
    ]);
    Some(if split.tied { finding } else { finding.blame(culprits) })
}

fn from_errors(context: &RunContext<'_>) -> Option<Finding> {
    let errors = context.errors(&[MessageKind::SizeMismatch, MessageKind::FingerprintMismatch]);
    let first = *errors.first()?;
    let reporter = Culprits::of_events(context, [first]);
    let summary = match first.number(Field::Count).zip(first.number(Field::Size)) {
        Some((got, wanted)) => {
            format!("ranks disagree on a collective: {reporter} was sent {got} bytes and expected {wanted}")
        }
        None => format!("ranks disagree on a collective, as {reporter} found"),
    };
    Some(
        RULE.error(Depth::Mismatch, Likely, summary)
            .alternative("NCCL_ALGO or NCCL_PROTO differs between ranks")
            .cite(context.quotes(errors)),
    )
}

fn from_ras(context: &RunContext<'_>) -> Option<Finding> {
    let report = context.run.ras.last()?;
    let (communicator, (rank, more, fewer)) =
        report.communicators.iter().find_map(|comm| Some((comm, ras::crossed(comm)?)))?;
    let hash = communicator.hash;
    let summary = format!(
        "ncclras shows a rank of communicator {hash:#x} with more {more} calls than others, and fewer {fewer}"
    );
    Some(ras::blame(
        context,
        report,
        communicator,
        std::slice::from_ref(rank),
        RULE.error(Depth::Mismatch, Likely, summary),
    ))
}
