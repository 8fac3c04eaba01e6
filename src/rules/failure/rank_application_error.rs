//! The application failed on some ranks.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::grammar::{Handling, KnownException};
use crate::model::Fate;
use crate::rules::prelude::*;
use crate::rules::support::complaints::last_complaint;
use crate::rules::support::symptoms::masked;
use crate::rules::support::wording::{earlier_command, how_many_failed, with_advice};
use crate::types::Signal;
use crate::types::words::clip;

pub static RULE: Rule = Rule {
    name: "rank-application-error",
    title: "The application failed on some ranks",
    explanation: "\
A rank raised an exception of its own, or hit a CUDA error outside NCCL. The others then wait for it until their
watchdog fires, or see its connections close, and those are the messages that stand last in the log.

Exceptions that only report another process's failure do not count, nor do those on a rank that had an NCCL
error or a timeout first. A traceback after which the job works on was handled. Nor does a command count that
failed in the job's script before srun or mpirun started the tasks, where their labels show that. Of a chain of exceptions
the finding gives the last one that is the program's own and the first that led to it, with the innermost line
outside installed packages. Well-known exceptions, a launcher's refusal to start the job, and failures of MPI, UCX,
NVSHMEM and Mooncake get advice of their own. Where a launcher reports an exit and no exception stands before it, the error
line just above is the likely cause.

The fault is not NCCL's.",
    owner: Owner::Application,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const OWN: &[MessageKind] = &[MessageKind::Exception, MessageKind::CudaException, MessageKind::FatalError];
const DEATHS: &[MessageKind] = &[
    MessageKind::Signalled,
    MessageKind::NodeFailed,
    MessageKind::HostOutOfMemory,
    MessageKind::TorchOutOfMemory,
];
/// What Python raises on a socket whose other end has died.
const CUT_OFF: &[&str] = &["ConnectionResetError", "ConnectionRefusedError"];
/// Exceptions that a file system or a network may raise once and never again.
const TRANSIENT: &[&str] =
    &["Stale file", "Input/output error", "Timeout", "timed out", "Connection", "HTTP", "temporarily"];
/// How TensorFlow starts the message of an exception that it raises in place of one from a traced function.
const REWRAPPED: &[&str] = &["in user code:", "in converted code:"];
/// What libraries raise in place of the exception that says what went wrong. The first two are PyTorch's pipelines'.
/// Triton's `CompilationError` is one too.
const STAND_INS: &[&str] =
    &["args: (", "Failed to run stage backward", "An error occurred while generating the dataset"];

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(failed(context).or_else(|| complained(context)).or_else(|| after_the_end(context)))
}

/// Whether nothing caught it.
fn is_fatal(line: &Event) -> bool {
    line.is_uncaught() || (line.kind != MessageKind::Exception && line.handling() != Some(Handling::Chained))
}

fn failed(context: &RunContext<'_>) -> Option<Finding> {
    let failure = context.failure?;
    let errors = own_errors(context);
    let is_near = |line: &&&Event| {
        line.at().input() != failure.at().input()
            || line.last() > failure.at()
            || line.at().line.abs_diff(failure.at().line) < Event::NEAR_LINES
    };
    let first_with = |wanted: &dyn Fn(&Event) -> bool| {
        let mut fitting = errors.iter().filter(|line| wanted(line));
        fitting.clone().find(is_near).or(fitting.next_back()).copied()
    };
    let first = errors
        .iter()
        .copied()
        .find(|line| is_fatal(line))
        .or_else(|| first_with(&|line| line.handling() == Some(Handling::Logged)))
        .or_else(|| first_with(&|line| line.handling().is_some()))
        .or_else(|| errors.iter().find(is_near).copied())?;
    let name = name_of(first);
    let is_alike = |line: &&Event| {
        line.kind == first.kind && name_of(line) == name && (is_fatal(line) || !is_fatal(first))
    };
    let alike: Vec<_> = errors.iter().copied().filter(is_alike).collect();
    // Ranks that print at once tear each other's lines.
    let tornness = |line: &&Event| match line.text(Field::Reason) {
        _ if line.text(Field::Name) != name => 2,
        Some("") => 1,
        Some(reason) if !reason.starts_with(':') => 0,
        _ => 2,
    };
    let shown = [first].into_iter().chain(alike.iter().copied()).min_by_key(tornness).unwrap_or(first);

    let is_anonymous = first.rank.is_none() && first.host.is_none();
    let exit = if is_anonymous { own_exit(context, &errors) } else { None };
    let culprits = Culprits::of_events(context, alike.iter().copied().chain(exit));
    let mut origin = first_in_chain(context, shown);
    let is_stand_in = name == Some("CompilationError")
        || STAND_INS.iter().any(|start| shown.text(Field::Reason).is_some_and(|own| own.starts_with(start)));
    let inner = wrapped_by_tensorflow(context, shown)
        .or_else(|| origin.take_if(|origin| is_stand_in && OWN.contains(&origin.kind)));
    let reason = inner.unwrap_or(shown).text(Field::Reason).unwrap_or_default();
    let reason = clip(said_once(reason.trim_start_matches(": ")), 240);
    let kind = inner.unwrap_or(first).kind;
    let what = match (kind, inner.and_then(name_of).or(name)) {
        (MessageKind::CudaException, _) => format!("hit a GPU error: {reason}"),
        (_, Some(name)) if reason.is_empty() => format!("raised {name}"),
        (_, Some(name)) => format!("raised {name}: {reason}"),
        (_, None) => format!("gave up: {reason}"),
    };
    let (depth, confidence) =
        if is_fatal(first) { (Depth::Process, Certain) } else { (Depth::Silence, Likely) };
    let mut finding = RULE.error(depth, confidence, format!("{} {what}", culprits.as_actor()));
    if let Some(origin) = origin {
        finding = finding.also(&format!("it arose from {}", context.words(origin)));
    }
    let known = advice(context, inner.unwrap_or(shown)).or_else(|| advice(context, origin?));
    finding = known
        .iter()
        .fold(finding, |finding, known| finding.also(&known.meaning))
        .also("the fault is not NCCL's");
    if let Some(words) = how_many_failed(context, &culprits) {
        finding = finding.also(&words);
    }
    if let Some(other) = errors
        .iter()
        .find(|line| is_fatal(line) && line.rank != first.rank && !is_alike(line))
        .and_then(|line| name_of(line))
    {
        finding = finding.also(&format!("others raised {other}"));
    }
    if let Some(words) = earlier_command(context, first) {
        finding = finding.also(&words);
    }
    let may_be_transient =
        kind == MessageKind::CudaException || TRANSIENT.iter().any(|words| what.contains(words));
    finding = finding.retry(if may_be_transient { Retry::Unknown } else { Retry::No }).kind(masked(&what));
    let innermost = inner
        .filter(|line| line.text(Field::Path).is_some() || kind == MessageKind::CudaException)
        .unwrap_or(shown);
    finding = match known {
        Some(known) => with_advice(context, finding, known),
        None => finding.fix(usual_fix(context, innermost)),
    };
    let cited = inner.into_iter().chain([shown]).chain(origin).map(|line| context.quote(line));
    Some(finding.cite(cited).cite(context.quotes(alike)).cite(context.quotes(exit)).blame(culprits))
}

/// The report of the only rank that exited with a status, if the only exception stands just before it. Hydra, loggers
/// and PyTorch before 2.2 print a traceback without `[rankN]`.
fn own_exit<'a>(context: &RunContext<'a>, errors: &[&Event]) -> Option<&'a Event> {
    let mut ending = errors.iter().filter(|line| line.handling() != Some(Handling::Chained));
    let error = ending.next().filter(|line| line.count == 1 && ending.next().is_none())?;
    let exits = context.errors(&[MessageKind::Exited]);
    let mut of_processes = exits.iter().copied().filter(|line| line.number(Field::Pid).is_some());
    let exit = of_processes.next().filter(|exit| exit.rank.is_some())?;
    let is_just_before = (error.at().input(), error.label) == (exit.at().input(), exit.label)
        && (error.at().line..error.at().line + Event::NEAR_LINES).contains(&exit.at().line);
    let is_only = of_processes.all(|other| other.rank == exit.rank)
        && exits.iter().all(|other| other.host.is_none() || other.host == exit.host);
    (is_just_before && is_only).then_some(exit)
}

/// The exception that ends the message of `ValueError: in user code:`, after frames of its own.
fn wrapped_by_tensorflow<'a>(context: &RunContext<'a>, outer: &Event) -> Option<&'a Event> {
    if !outer.mentions(Field::Reason, REWRAPPED) {
        return None;
    }
    let is_inside = |line: &&Event| {
        (line.at().input(), line.label, line.rank) == (outer.at().input(), outer.label, outer.rank)
            && line.at() > outer.at()
            && line.at().line.abs_diff(outer.at().line) < Event::NEAR_LINES
            && !line.mentions(Field::Reason, REWRAPPED)
    };
    let inner = context.seen(MessageKind::Exception).filter(is_inside).min_by_key(|line| line.at())?;
    // TensorFlow keeps the type, unless it cannot construct one.
    (name_of(inner) == name_of(outer) || name_of(outer) == Some("StagingError")).then_some(inner)
}

/// The reason may hold more lines than the one that is quoted.
fn advice<'a>(context: &RunContext<'a>, line: &Event) -> Option<&'a KnownException> {
    let catalogue = &context.grammar.catalogue;
    catalogue
        .exception(context.model.text(line.quote().message))
        .or_else(|| catalogue.exception(line.text(Field::Reason)?))
}

/// With no error of any known kind, an exit is put down to what a wrapper passes on or to the last error line before it.
fn complained(context: &RunContext<'_>) -> Option<Finding> {
    let failure =
        context.failure.filter(|line| matches!(line.kind, MessageKind::Exited | MessageKind::Wrapper))?;
    let is_telling = |&kind: &MessageKind| {
        (kind.is_trouble() && kind != MessageKind::Wrapper)
            || (MessageKind::EXITS.contains(&kind) && kind != MessageKind::Exited)
    };
    let telling: Vec<_> = context.model.kinds(context.run).filter(is_telling).collect();
    // A launcher ends the other ranks with SIGTERM.
    let is_cleared_up = |line: &&Event| line.signal() == Some(Signal::TERMINATE) && line.at() > failure.at();
    if !context.all_errors(&telling).iter().all(is_cleared_up) {
        return None;
    }
    let wrappers = context.errors(&[MessageKind::Wrapper]).into_iter();
    let only_announces = |line: &&Event| line.text(Field::Status).is_some();
    let passed_on = wrappers.filter(|line| line.text(Field::Reason).is_some()).min_by_key(only_announces);
    let line = passed_on.or_else(|| last_complaint(context, failure))?;
    let culprits = Culprits::of_events(context, [line]);
    let reason = clip(line.text(Field::Reason)?, 240);
    let finding = RULE
        .error(Depth::Symptom, Likely, format!("{} exited after this error: {reason}", culprits.as_actor()))
        .kind(masked(reason))
        .cite([context.quote(line), context.quote(failure)])
        .blame(culprits);
    Some(match advice(context, line) {
        Some(known) => with_advice(context, finding.also(&known.meaning), known),
        None => finding.fix("fix what that line complains of"),
    })
}

const IN_A_PACKAGE: &str = "no line of its traceback is your own: check the flags and the model against \
                            this release, or try another release";

const FIND_THE_KERNEL: &[Remedy] = &[
    Remedy::for_vendor(Vendor::Nvidia, "find the kernel at fault with CUDA_LAUNCH_BLOCKING=1")
        .sets("CUDA_LAUNCH_BLOCKING=1"),
    Remedy::for_vendor(
        Vendor::Nvidia,
        "compute-sanitizer shows the bad access; if it follows one GPU, check that host's dmesg for an Xid",
    ),
    Remedy::for_vendor(
        Vendor::Amd,
        "find the kernel at fault with HIP_LAUNCH_BLOCKING=1; if it follows one GPU, check that host's dmesg",
    ),
];

fn usual_fix(context: &RunContext<'_>, line: &Event) -> String {
    match (line.kind, line.text(Field::Path)) {
        (MessageKind::CudaException, _) => context.advise(FIND_THE_KERNEL),
        (_, Some(place)) => format!("fix that error; the innermost line of your own code is {place}"),
        _ if line.text(Field::Op).is_some() => IN_A_PACKAGE.to_owned(),
        _ if line.handling().is_some() => {
            "fix that error; its traceback stands above the cited line".to_owned()
        }
        _ => "fix what that line complains of".to_owned(),
    }
}

/// The first of the chain of exceptions that ends in `line`, if it says something else.
fn first_in_chain<'a>(context: &RunContext<'a>, line: &Event) -> Option<&'a Event> {
    let mut before = context.all_errors(MessageKind::EXCEPTIONS);
    before.retain(|other| {
        (other.at().input(), other.label, other.rank) == (line.at().input(), line.label, line.rank)
            && other.at() < line.at()
            && line.at().line - other.at().line < Event::NEAR_LINES
    });
    let chain = before.into_iter().rev().take_while(|other| other.handling() == Some(Handling::Chained));
    let origin = chain.filter(|other| other.kind != MessageKind::Wrapper).last()?;
    let reason = origin.text(Field::Reason)?;
    (!line.mentions(Field::Reason, &[reason])).then_some(origin)
}

/// Those that no error of NCCL's and no timeout came before, on the same rank or, where that is unknown, on any.
/// A connection that broke after a death is none either.
fn own_errors<'a>(context: &RunContext<'a>) -> Vec<&'a Event> {
    let mut errors = context.errors(OWN);
    if errors.is_empty() {
        return errors;
    }
    let kinds = [
        MessageKind::NCCL_ERRORS,
        &[MessageKind::Timeout, MessageKind::AsyncError, MessageKind::NcclException],
    ]
    .concat();
    let mut troubles = context.all_errors(&kinds);
    troubles.sort_by_key(|line| line.at());
    let mut first_trouble = FxHashMap::default();
    for &line in &troubles {
        first_trouble.entry(line.rank).or_insert(line);
    }
    // A timeout that is raised ends a traceback, and so is an exception too.
    let timeouts: FxHashSet<_> = context.seen(MessageKind::Timeout).map(line_of).collect();
    errors.retain(|line| !timeouts.contains(&line_of(line)));
    let deaths = context.errors(DEATHS);
    errors.retain(|line| {
        let follows = |death: &&Event| death.precedes(line) == Some(true);
        !(line.mentions(Field::Name, CUT_OFF) && deaths.first().is_some_and(follows))
    });
    errors.retain(|line| {
        let trouble = if line.rank.is_some() { first_trouble.get(&line.rank) } else { troubles.first() };
        trouble.is_none_or(|trouble| trouble.at() > line.at())
    });
    errors
}

fn line_of(event: &Event) -> (u32, u32) {
    (event.at().input(), event.at().line)
}

/// `KeyError` of `KeyErrorKeyError`, which two ranks printed at once.
fn name_of(line: &Event) -> Option<&str> {
    let name = line.text(Field::Name)?;
    let first = &name[..name.find("Error").map_or(name.len(), |start| start + "Error".len())];
    Some(if name.len() > first.len() && name.ends_with("Error") { first } else { name })
}

/// One copy of a message that several ranks printed at once.
fn said_once(reason: &str) -> &str {
    let first_of =
        |copies| reason.get(..reason.len() / copies).filter(|first| first.repeat(copies) == reason);
    (2..=8).rev().filter_map(first_of).find(|first| first.contains(' ')).unwrap_or(reason)
}

/// An exception that nothing caught, once the work was done.
fn after_the_end(context: &RunContext<'_>) -> Option<Finding> {
    let line = context
        .seen(MessageKind::Exception)
        .find(|line| line.fate == Fate::Teardown && line.is_uncaught())?;
    let culprits = Culprits::of_events(context, [line]);
    let summary = format!("as the job ended, {} raised {}", culprits.as_actor(), context.words(line));
    let is_stopped = MessageKind::STOPS.iter().any(|&kind| context.has(kind));
    let finding = if is_stopped { RULE.note(Certain, summary) } else { RULE.warning(Certain, summary) };
    Some(
        finding
            .fix("check that what the job does last, such as saving, was done")
            .cite([context.quote(line)])
            .blame(culprits),
    )
}
