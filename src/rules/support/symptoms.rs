//! Decides whether a run failed. A WARN is not a failure, a failure need not WARN, and teardown noise is neither.

use crate::grammar::{Field, Sign};
use crate::model::{Event, Job, Process, Run};
use crate::rules::Case;

/// Messages that a job prints only as it fails.
const FATAL: &[Sign] = &[
    Sign::Timeout,
    Sign::AsyncError,
    Sign::HeartbeatLost,
    Sign::NcclException,
    Sign::StoreTimeout,
    Sign::FingerprintMismatch,
    Sign::HostOutOfMemory,
    Sign::NodeFailed,
];
/// Errors that NCCL also raises while it probes for a feature or shuts down.
const SURVIVABLE: &[Sign] =
    &[Sign::CudaFailure, Sign::MemoryLockFailed, Sign::OtherError, Sign::ShmAttachFailed];

/// A line that shows that the run failed.
pub fn failure<'a>(job: &'a Job, run: &'a Run) -> Option<&'a Event> {
    let seen = |sign| job.seen(run, sign).filter(|event| !event.overcome);
    let cancelled = seen(Sign::Cancelled).next();
    let finished = job.seen(run, Sign::Finished).next_back();
    let by_itself = |event: &&Event| cancelled.is_none() || !is_from_outside(event);
    let uncaught = |event: &&Event| {
        event.tagged || event.text(Field::Host).is_some() || job.text(event.quote.message).contains("what():")
    };
    let stuck = || {
        cancelled.filter(|_| {
            run.communicators
                .iter()
                .any(|&id| job.members_of(&job[id]).all(|member| member.started && member.complete.is_none()))
        })
    };
    let nccl_signs = job
        .signs(run)
        .filter(|sign| sign.is_nccl_error() || matches!(sign, Sign::UnknownWarning | Sign::PeerClosed));
    let nccl_errors = nccl_signs
        .flat_map(seen)
        .filter(|event| event.is_raised() && finished.is_none() && ended_its_process(job, event));
    let fatal = FATAL.iter().copied().flat_map(seen);
    let exceptions = [Sign::CudaException, Sign::TorchOutOfMemory, Sign::Exception]
        .into_iter()
        .flat_map(seen)
        .filter(uncaught);
    let exits = [Sign::Signalled, Sign::Exited].into_iter().flat_map(seen).filter(by_itself);
    fatal.chain(nccl_errors).chain(exceptions).chain(exits).next().or_else(stuck)
}

/// What a scheduler's or a user's cancellation leaves behind.
pub fn is_from_outside(event: &Event) -> bool {
    event.sign == Sign::Exited || matches!(super::codes::signal(event), Some(1 | 2 | 9 | 15))
}

fn ended_its_process(job: &Job, event: &Event) -> bool {
    let Some(process) = event.process.map(|id| &job[id]) else { return event.sign.is_nccl_error() };
    let members = job.members_in(process);
    let tearing_down = !members.is_empty()
        && members.iter().all(|member| member.end.is_some_and(|(_, end)| end < event.at()));
    let in_init =
        members.is_empty() || members.iter().any(|member| member.complete.is_none() && member.end.is_none());
    match event.sign {
        _ if tearing_down || event.mentions(Field::Reason, &["shutting down"]) => false,
        Sign::UnknownWarning => in_init && unwinds(job, process, event, &[]) && !went_on(job, process, event),
        Sign::PeerClosed => {
            (in_init && !members.is_empty())
                || unwinds(job, process, event, &["Progress Thread", "Proxy Thread"])
        }
        sign if SURVIVABLE.contains(&sign) => !went_on(job, process, event),
        _ => true,
    }
}

/// Whether an error unwinds after the event, through one of `threads` if any are given.
fn unwinds(job: &Job, process: &Process, event: &Event, threads: &[&str]) -> bool {
    job.said(process, Sign::Unwind).any(|frame| {
        frame.last() > event.at() && (threads.is_empty() || frame.mentions(Field::Reason, threads))
    })
}

/// Whether the process made a connection or destroyed a communicator in good order afterwards.
fn went_on(job: &Job, process: &Process, event: &Event) -> bool {
    job.members_in(process).iter().any(|member| {
        let destroyed = member
            .end
            .is_some_and(|(stage, end)| stage == crate::model::Stage::Destroy && end > event.last());
        destroyed || member.links.last().is_some_and(|link| link.quote.at > event.last())
    })
}

/// NCCL's own errors that may have ended the run, echoes left out, the earliest first.
pub fn nccl_errors<'a>(case: &Case<'a>) -> Vec<&'a Event> {
    let signs: Vec<_> = case.job.signs(case.run).filter(|sign| sign.is_nccl_error()).collect();
    let mut errors = case.errors(&signs);
    errors.retain(|event| !is_flush(event));
    errors
}

/// Completion status 5 flushes a queue after its first real error.
pub fn is_flush(event: &Event) -> bool {
    event.sign == Sign::CompletionError && event.number(Field::Status) == Some(5)
}

/// CUDA's errors, from NCCL or from the application, that have this code or any of these words.
pub fn cuda_errors<'a>(case: &Case<'a>, code: u64, words: &[&str]) -> Vec<&'a Event> {
    let mut errors = case.errors(&[Sign::CudaFailure, Sign::CudaException]);
    errors.retain(|event| event.number(Field::Code) == Some(code) || event.mentions(Field::Reason, words));
    errors
}

/// Whether an error arose in a source file with this name, or was passed up through one.
pub fn passed_through(case: &Case<'_>, event: &Event, file: &str) -> bool {
    let mut frames =
        event.process.into_iter().flat_map(|process| case.job.said(&case.job[process], Sign::Unwind));
    arose_in(case, event, file)
        || frames.any(|frame| frame.last() > event.at() && frame.mentions(Field::Path, &[file]))
}

/// Whether an error arose in one of NCCL's source files with this name.
pub fn arose_in(case: &Case<'_>, event: &Event, file: &str) -> bool {
    case.job.text(event.location()).contains(file)
}
