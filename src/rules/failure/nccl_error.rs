//! NCCL failed with a message that has no rule of its own. The catalogue says what it means.

use rustc_hash::FxHashSet;

use crate::grammar::{self, Warning};
use crate::model::Fate;
use crate::rules::prelude::*;
use crate::rules::support::codes::{completion, cuda_error, nccl_result};
use crate::rules::support::ras;
use crate::rules::support::symptoms::{is_lost_peer, masked, nccl_errors};
use crate::rules::support::wording::{confirmation, remedies};
use crate::types::words::clip;

pub static RULE: Rule = Rule {
    name: "nccl-error",
    title: "NCCL failed with a message that has no rule of its own",
    explanation: "\
The job failed in NCCL. The finding gives the first error, not its echoes: closed connections, flushed queues and
failed proxy calls all follow something else. Its meaning, owner and remedy come from a catalogue of NCCL's warnings,
in which the errno or the CUDA code decides where one message has several causes.

The message counts wherever it stands: in NCCL's own line, after PyTorch's `Last error:`, inside an exception, or
alone in a paste. In a job that shows no sign of failing, such a warning is a note.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    if context.failure.is_none() {
        return Outcome::if_found(from_ras(context).or_else(|| survived(context)));
    }
    let mut own = nccl_errors(context);
    own.retain(|line| !is_lost_peer(line));
    let mut unknown = context.errors(&[MessageKind::UnknownWarning]);
    let was_raised = context.all_errors(&[MessageKind::NcclException]).iter().any(|line| !is_lost_peer(line));
    unknown.retain(|line| is_fatal(context, line, was_raised));
    let mut echoes = context.errors(&[MessageKind::CompletionError, MessageKind::NcclException]);
    echoes.retain(|line| !is_lost_peer(line));
    echoes.sort_by_key(|line| line.kind == MessageKind::NcclException);
    own.extend(unknown);
    // A warning that NCCL may have got past says less than one that is known to be fatal.
    let is_sure = |line: &Event| line.kind.is_nccl_error() || line.is_listed_as(grammar::Outcome::Fatal);
    own.sort_by_key(|line| (!is_sure(line), line.level().is_none(), line.at()));
    let candidates = [(Depth::UnknownError, own), (Depth::Symptom, echoes)];
    let first = candidates.into_iter().find(|(_, errors)| !errors.is_empty());
    Outcome::if_found(first.map(|(depth, errors)| describe(context, depth, &errors)))
}

/// NCCL also warns of things that it gets past. One that it does not is passed up, or is the last before the exception.
fn is_fatal(context: &RunContext<'_>, line: &Event, was_raised: bool) -> bool {
    let model = context.model;
    let is_last = || {
        let said = line.process.map_or(&[][..], |id| model.events_of(&model[id]));
        let is_superseded = said.iter().any(|other| {
            other.at() > line.last() && (other.kind == MessageKind::Unwind || other.kind.is_trouble())
        });
        !is_superseded && model.is_last_word(line)
    };
    if line.is_listed_as(grammar::Outcome::Survived) {
        return false;
    }
    (line.is_listed_as(grammar::Outcome::Fatal) && model.is_last_word(line))
        || line.level().is_none()
        || model.unwinds_to_the_top(line)
        || context.failure.is_some_and(|failure| failure.at() == line.at())
        || (was_raised && is_last())
}

/// The log's own account of an error is fuller, so this speaks only where there is none.
fn from_ras(context: &RunContext<'_>) -> Option<Finding> {
    let report = context.run.ras.last()?;
    let (communicator, line) =
        report.communicators.iter().find_map(|comm| Some((comm, comm.error.as_ref()?)))?;
    let finding = RULE
        .error(
            Depth::UnknownError,
            Certain,
            format!("ncclras shows an error in communicator {:#x}", communicator.hash),
        )
        .fix("rerun with NCCL_DEBUG=INFO, and give the job's output")
        .cite([line.clone()]);
    Some(ras::blame(context, report, communicator, &communicator.failed, finding))
}

const RERUN: &str = "rerun with NCCL_DEBUG=INFO and keep every rank's output";
const UNLISTED: &str =
    "search NCCL's issue tracker for the message; `ncclscope redact` prepares this log for a report";

fn describe(context: &RunContext<'_>, depth: Depth, errors: &[&Event]) -> Finding {
    let first = errors[0];
    let is_alike = |line: &&Event| (line.kind, line.location()) == (first.kind, first.location());
    let alike: Vec<_> = errors.iter().copied().filter(is_alike).collect();
    let reporters = Culprits::of_events(context, alike.iter().copied());
    let words = match first.kind {
        MessageKind::NcclException => first.text(Field::Reason).unwrap_or("an error"),
        _ => context.words(first),
    };
    let listed = if depth == Depth::Symptom { None } else { listed(context, first) };
    let place = if reporters.is_empty() { String::new() } else { format!(" on {reporters}") };
    let what = listed.map_or(words, |warning| &warning.meaning);
    let confidence = if depth == Depth::Symptom { Possible } else { Certain };
    let mut finding = RULE
        .error(depth, confidence, format!("NCCL failed{place}: {what}"))
        .kind(masked(words))
        .cite(context.quotes(alike.iter().copied()));
    if listed.is_some() {
        finding = finding.also(&format!("NCCL says: {words}"));
    }
    finding = facts(context, first, &alike).iter().fold(finding, |finding, fact| finding.also(fact));
    match (listed, first.kind) {
        (Some(warning), _) => advise(context, finding, warning).blame(reporters),
        (None, MessageKind::NcclException) => without_message(context, finding, words),
        _ if depth == Depth::Symptom => {
            finding.fix("this follows a failure elsewhere; analyze the output of every host together")
        }
        _ => finding
            .confirm("run nccl-tests on the same hosts, to tell the cluster from the application")
            .fix(UNLISTED)
            .blame(reporters),
    }
}

fn listed<'a>(context: &RunContext<'a>, line: &Event) -> Option<&'a Warning> {
    let message = context.model.text(line.quote().message);
    if line.kind.is_exception() { None } else { context.grammar.catalogue.warning(message.as_bytes()) }
}

fn advise(context: &RunContext<'_>, mut finding: Finding, warning: &Warning) -> Finding {
    finding.confirm = confirmation(context, &warning.confirm, &warning.confirm_amd).map(str::to_owned);
    finding.retry = warning.retry;
    finding.owner(warning.owner.unwrap_or(Owner::Unknown)).fix(remedies(context, &warning.remedy))
}

/// Where it arose, what its codes mean, and how often it came.
fn facts(context: &RunContext<'_>, first: &Event, alike: &[&Event]) -> Vec<String> {
    let model = context.model;
    let location = model.text(first.location());
    let place = (!location.is_empty()).then(|| format!("it arose at {}", clip(location, 120)));
    let has_only_code = first.kind == MessageKind::CudaFailure && first.text(Field::Reason).is_none();
    let cuda = if has_only_code { first.number(Field::Code).and_then(cuda_error) } else { None };
    let frames = first.process.into_iter().flat_map(|id| model.said(&model[id], MessageKind::Unwind));
    let result = frames
        .filter(|frame| frame.last() > first.at() && listed(context, first).is_none())
        .find_map(|frame| nccl_result(frame.number(Field::Code)?));
    let count: u64 = alike.iter().map(|line| u64::from(line.count)).sum();
    let times = (count > 1).then(|| format!("seen {count} times"));
    [place, completion(first), cuda.map(str::to_owned), result.map(str::to_owned), times]
        .into_iter()
        .flatten()
        .collect()
}

/// What each of NCCL's results most often means, for a log that holds nothing else.
const USUAL_CAUSES: &[(&[&str], &str)] = &[
    (
        &["cuda error", "CUDA function"],
        "GPU memory is used up, an earlier kernel crashed, or the driver is too old",
    ),
    (
        &["system error", "System call"],
        "/dev/shm is too small, or NCCL chose an interface that the hosts cannot reach",
    ),
    (&["invalid usage"], "two ranks use one GPU"),
    (
        &["internal error", "Internal check"],
        "NCCL_SOCKET_IFNAME names no interface, or the hosts run different releases",
    ),
];

fn without_message(context: &RunContext<'_>, finding: Finding, result: &str) -> Finding {
    let usual = USUAL_CAUSES.iter().find(|(words, _)| words.iter().any(|word| result.contains(word)));
    let finding = usual.into_iter().fold(finding, |finding, (_, cause)| finding.alternative(*cause));
    let mut last_warnings = context.seen(MessageKind::UnknownWarning).filter(|line| line.level().is_none());
    if let Some((line, warning)) = last_warnings.find_map(|line| Some((line, listed(context, line)?))) {
        let detail = format!("its last warning is one that it gets past: {}", warning.meaning);
        let fix = format!("{RERUN}\n{}", remedies(context, &warning.remedy));
        return finding.also(&detail).fix(fix).cite([context.quote(line)]);
    }
    if context.run.processes.is_empty() {
        finding.fix(format!("{RERUN}: NCCL's own message is not in this log"))
    } else {
        finding
            .fix("give the output of every rank, with standard error: these lines hold no warning of NCCL's")
    }
}

fn survived(context: &RunContext<'_>) -> Option<Finding> {
    let first = context.seen(MessageKind::UnknownWarning).find(|line| line.fate != Fate::Teardown)?;
    let summary = format!("NCCL warned, and nothing shows that the job failed: {}", context.words(first));
    let mut finding = RULE.note(Certain, summary);
    if let Some(warning) = listed(context, first) {
        finding = advise(context, finding.detail(&warning.meaning), warning);
    }
    let mut places = FxHashSet::default();
    let distinct = context.seen(MessageKind::UnknownWarning).filter(|line| places.insert(line.location()));
    Some(finding.cite([first].into_iter().chain(distinct.take(3)).map(|line| context.quote(line))))
}
