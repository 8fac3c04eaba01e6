//! One rank did not reach a collective.

use std::cmp::Reverse;

use super::dump_advice::how_to_get_dumps;
use super::hang::{Stall, at_line, place_of};
use crate::finding::Severity;
use crate::model::progress::Wait;
use crate::rules::prelude::*;
use crate::rules::support::ras::{blame, crossed, is_world, ranks_in_words};
use crate::rules::support::waiters::Waiters;
use crate::types::recording::Recorder;
use crate::types::{OpKind, Operation, Rank};

pub static RULE: Rule = Rule {
    name: "rank-straggler",
    title: "One rank did not reach a collective",
    explanation: "\
Ranks wait, through any number of groups, for a rank that waits for nobody. It is busy elsewhere, often saving a
checkpoint or waiting for data, or it has skipped the call. The first rank to time out is often innocent.

Flight-recorder dumps show the whole chain, and the lines of the program between which the rank is. Without them,
the watchdogs' lines, COLL lines and `ncclras` serve: that rank says nothing, or says that it last launched the
collective before. A rank that is stuck inside the call reports the same number as the others, and is not blamed.
Neither are silent ranks when many are silent, since the launcher may have killed them before their own timeout.

In `ncclras` output, one MISMATCH of operation counts is normal under load, and is a note. It is an error if the
counts are the same in two queries, or the job timed out.

Horovod's report of stalled ranks is a warning, and an error if Horovod then shuts down.",
    owner: Owner::Application,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const PY_SPY: &str = "while it hangs, `py-spy dump --pid PID` on that rank";
const FIX: &str =
    "move that rank's slow work off the critical path, or raise the timeout in init_process_group";
const USUAL_CAUSES: &str = "\
a data loader, a checkpoint, or a branch that skips the call
if that work is meant to take so long, raise the timeout in init_process_group";
const ENTERED: &str = "it entered the collective too, and a GPU or a link is stuck";
const WAITS_CITED: usize = 3;

fn check(context: &RunContext<'_>) -> Outcome {
    let finding = match Stall::of(context) {
        Some(stall) if stall.progress.recorder == Recorder::Flight => {
            from_waits(&stall).or_else(|| unheard(&stall))
        }
        // `ncclras` says it best of a single communicator.
        Some(stall) if stall.progress.recorder != Recorder::Ras || stall.progress.groups.len() > 1 => {
            from_waits(&stall)
        }
        _ if Stall::has_dumps_verdict(context) => None,
        _ => from_silence(context).or_else(|| from_ras(context)),
    };
    Outcome::if_found(finding.map(|finding| match how_to_get_dumps(context) {
        Some(advice) if finding.severity == Severity::Error => {
            finding.confirm(format!("{advice}; or, {PY_SPY}"))
        }
        _ => finding,
    }))
}

fn from_waits(stall: &Stall<'_>) -> Option<Finding> {
    let Stall { progress, hang, .. } = *stall;
    let first = *hang.idle.first()?;
    let waits = waits_for(stall, first);
    let wait = *waits.first()?;
    let (awaited, others): (Vec<_>, Vec<_>) =
        hang.idle.iter().partition(|rank| wait.awaited.binary_search(rank).is_ok());
    let late = stall.culprits(&awaited);
    let summary = match progress.entry(wait.example).number() {
        _ if hang.came_late => {
            format!("{late} reached {} only after the others had timed out in it", progress.wait_name(wait))
        }
        Some(_) => {
            format!("{late} never reached {}, in which {}", progress.wait_name(wait), stall.who_waits(wait))
        }
        None => format!(
            "{late} never posted the other end of a transfer: {} in {}",
            stall.who_waits(wait),
            progress.wait_name(wait)
        ),
    };
    let may_wait_unseen = progress.recorder != Recorder::Flight && progress.groups.len() > 1;
    let confidence = if may_wait_unseen { stall.confidence().min(Likely) } else { stall.confidence() };
    let confirm = if progress.has_job_ranks && progress.host(first).is_none() {
        format!("{PY_SPY}; under torchrun, `grep -lzx RANK={first} /proc/*/environ` on each host finds it")
    } else {
        PY_SPY.to_owned()
    };
    let mut finding =
        RULE.error(Depth::Silence, confidence, summary).retry(Retry::Unknown).confirm(confirm).fix(FIX);

    let [last, last_in_program] = if hang.came_late { [None; 2] } else { progress.last_entries(first) };
    let before = last_in_program.and_then(|entry| entry.operation.source.as_ref());
    if let Some(last) = last {
        let name = progress.entry_name(first, last);
        finding = finding.also(&format!(
            "rank {first} has nothing pending; its last call was {name}{}",
            place_of(&last.operation)
        ));
    }
    let next = progress.ranks[&first].recording.upcoming.iter().find(|next| next.source.is_some());
    if before.is_some()
        && let Some(next) = next
    {
        let caller =
            next.caller.as_ref().map_or(String::new(), |caller| format!(", called from {}", caller.short()));
        finding = finding.also(&format!(
            "in earlier steps it went on to the {}{}{caller}",
            next.title(),
            place_of(next)
        ));
    }
    if let Some(before) = before {
        let next = next.unwrap_or(&progress.entry(wait.example).operation);
        let stretch = match &next.source {
            Some(line) if line == before => format!("between two calls at {}", before.short()),
            Some(line) => {
                format!("between its last call, at {}, and its next, at {}", before.short(), line.short())
            }
            None => format!("after {}", before.short()),
        };
        finding = finding.fix(format!("find what holds rank {first} {stretch}: {USUAL_CAUSES}"));
    }
    if !others.is_empty() {
        finding = finding
            .also(&format!("ranks also wait for {}, with nothing pending either", stall.culprits(&others)));
    }
    if may_wait_unseen {
        finding = finding.alternative("it waits in another group, and had not timed out there yet");
    } else if hang.idle.len() > 1 {
        finding = finding.alternative(
            "some of them wait for another where nothing is recorded: in a group's first call, in Gloo or \
             at the store",
        );
    }
    let waiters = waits.iter().take(WAITS_CITED).map(|wait| stall.cite_wait(wait));
    let finding = finding.cite(progress.cite_standing(first, wait.group)).cite(waiters);
    Some(stall.with_context(finding).blame(stall.culprits(&hang.idle)))
}

/// The waits for a rank, in the order in which it would have come to them.
fn waits_for<'a>(stall: &Stall<'a>, rank: Rank) -> Vec<&'a Wait> {
    let upcoming = &stall.progress.ranks[&rank].recording.upcoming;
    let order = |wait: &Wait| {
        let entry = stall.progress.entry(wait.example);
        let is_it = |own: &Operation| match (own.kind, entry.operation.kind) {
            (OpKind::Send, theirs) => theirs == OpKind::Receive || theirs == OpKind::Batch,
            (OpKind::Receive, theirs) => theirs == OpKind::Send || theirs == OpKind::Batch,
            (ours, theirs) => ours == theirs && own.source == entry.operation.source,
        };
        let place = upcoming.iter().position(is_it).unwrap_or(usize::MAX);
        (place, entry.number().unwrap_or(u64::MAX), Reverse(wait.waiters.len()))
    };
    let mut waits: Vec<_> =
        stall.hang.waits.iter().filter(|wait| wait.awaited.binary_search(&rank).is_ok()).collect();
    waits.sort_by_key(|wait| order(wait));
    waits
}

/// The waits end at ranks that have no dump to go by, and that were alive to write one or to say so, or that
/// nothing asked for one.
fn unheard(stall: &Stall<'_>) -> Option<Finding> {
    let suspects = stall.suspects()?;
    if stall.late_ranks_dump() && suspects.iter().any(|&rank| stall.is_silent(rank)) {
        return None;
    }
    let wait = stall.wait_for_suspect(suspects[0])?;
    let culprits = stall.culprits(suspects);
    let summary = format!(
        "only {culprits} can be missing from {}, in which {}",
        stall.progress.wait_name(wait),
        stall.who_waits(wait)
    );
    let is_only_gap = stall.progress.absent_count() == 1 && stall.progress.ranks.len() > 1;
    let error = |confidence, why: &str| RULE.error(Depth::Silence, confidence, summary).detail(why);
    let finding = match stall.progress.unusable.get(&suspects[0]) {
        Some(dump) => {
            error(Possible, &format!("{} cannot tell: {}", dump.file, dump.why)).alternative(ENTERED)
        }
        None if stall.late_ranks_dump() => {
            error(Possible, "its dump is not among the inputs, and its watchdog reports no timeout")
                .alternative(ENTERED)
        }
        None => error(
            if is_only_gap { Likely } else { Possible },
            "it left no dump, and from PyTorch 2.15 only a rank that times out writes one",
        )
        .alternative("it died without a word, or its dump was not gathered"),
    };
    let finding = finding.retry(Retry::Unknown).confirm(PY_SPY).fix(FIX);
    Some(stall.with_context(finding.cite([stall.cite_wait(wait)])).blame(culprits))
}

/// All ranks time out but one, or one host's.
fn from_silence(context: &RunContext<'_>) -> Option<Finding> {
    let waiters = Waiters::new(context);
    let first = *waiters.reports.iter().find(|line| line.kind == MessageKind::Timeout)?;
    let watchdogs = context.progress(Recorder::Watchdog);
    let silent = waiters.silent(context);
    let in_one_wait = watchdogs.and_then(|own| own.hang()).is_some_and(|hang| hang.waits.len() == 1);
    // Had it been behind in the only wait, its own line would say so.
    let bystander = match watchdogs {
        Some(own) if silent.is_empty() && !in_one_wait => waiters.only_bystander(own.size),
        _ => None,
    };
    let ranks = if silent.is_empty() { vec![bystander?.rank?] } else { silent };
    let culprits = watchdogs.map_or_else(
        || Culprits::of_ranks(context, ranks.iter().copied()),
        |own| super::hang::culprits(own, &ranks),
    );

    let collective =
        first.text(Field::Sequence).map_or("a collective".into(), |number| format!("collective {number}"));
    let calls =
        watchdogs.into_iter().flat_map(|own| own.ranks.values()).flat_map(|own| &own.recording.entries);
    let mut same = calls.filter(|entry| entry.number() == first.number(Field::Sequence));
    let line = same
        .find(|entry| entry.operation.source.is_some())
        .map_or(String::new(), |entry| at_line(&entry.operation));
    let (summary, alternative) = match bystander {
        Some(_) => (
            format!("every rank timed out but {culprits}, which is alive and reports no wait"),
            "it waits too, in a group with a longer timeout",
        ),
        None => (
            format!(
                "{culprits} never reached {collective}{} in which the others timed out{line}",
                first.text(Field::Op).map_or(String::new(), |op| format!(" ({op}),"))
            ),
            "it died without a word, or was killed before its own timeout",
        ),
    };
    let finding = RULE
        .error(Depth::Silence, if waiters.by_rank.len() > 1 { Likely } else { Possible }, summary)
        .alternative(alternative)
        .confirm(PY_SPY)
        .retry(Retry::Unknown)
        .fix(FIX);
    Some(finding.cite(context.quotes(bystander)).cite([context.quote(first)]).blame(culprits))
}

fn from_ras(context: &RunContext<'_>) -> Option<Finding> {
    let (report, earlier) = context.run.ras.split_last()?;
    let mismatches = report
        .communicators
        .iter()
        .filter(|comm| crossed(comm).is_none())
        .flat_map(|comm| comm.mismatches().map(move |found| (comm, found)));
    let (communicator, (collective, groups)) = mismatches.max_by_key(|(comm, _)| comm.size)?;
    let (least, behind) = groups.first_key_value()?;
    let (most, ahead) = groups.last_key_value()?;
    let same = earlier
        .last()
        .into_iter()
        .flat_map(|report| &report.communicators)
        .filter(|comm| comm.hash == communicator.hash);
    let before = same.filter_map(|comm| comm.counts.get(collective)).next();
    let stuck =
        before.filter(|before| before.keys().eq(groups.keys())).and_then(|before| before.values().next());
    let who = match is_world(context, report, communicator) && !behind.ranks.is_empty() {
        true => ranks_in_words(&behind.ranks),
        false => {
            format!("{} of communicator {:#x}", counted(behind.size as usize, "rank"), communicator.hash)
        }
    };
    let what = if collective.is_empty() { "collective" } else { collective };
    let summary = format!("ncclras shows {who} at {what} {least}, and others at {most}");
    let error = |confidence, summary| RULE.error(Depth::Silence, confidence, summary).retry(Retry::Unknown);
    let finding = match stuck {
        Some(_) => error(Likely, summary + ", in two queries running")
            .alternative("the queries were only moments apart"),
        None if context.has(MessageKind::Timeout) => error(Likely, summary),
        None => RULE
            .note(Possible, summary)
            .detail("one mismatch is normal under load")
            .confirm("query again after a minute, and give both outputs"),
    };
    let finding =
        finding.fix("if the counts stay put, see what the ranks behind are doing: py-spy dump --pid PID");
    let finding = finding.cite(
        [&behind.evidence, &ahead.evidence].into_iter().chain(stuck.map(|group| &group.evidence)).cloned(),
    );
    Some(blame(context, report, communicator, &behind.ranks, finding))
}
