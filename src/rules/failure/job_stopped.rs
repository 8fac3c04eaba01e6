//! A signal or the scheduler ended the job from outside.

use crate::model::Ending;
use crate::rules::prelude::*;
use crate::types::Signal;

pub static RULE: Rule = Rule {
    name: "job-stopped",
    title: "A signal or the scheduler ended the job from outside",
    explanation: "\
The scheduler cancelled the job, or SIGINT, SIGTERM or SIGHUP reached its launcher or its ranks, with no error
before that. No rank is at fault, so it is a note, and the errors that the stop leaves behind are not counted.

Two kinds of stop are errors. Nobody means to send SIGHUP: it comes when a terminal closes, and torchrun passes it on
even under `nohup`. And if timeouts follow, some ranks outlived the stop and held their GPUs until the watchdog fired.

It is also the cause where a Ray worker's node was shut down, Kubernetes evicted the pod for lack of storage, PBS
killed the job for using too many cores, or only PyTorch's loader workers report SIGHUP.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let is_stopped = matches!(context.run.ending, Ending::Cancelled | Ending::TimeLimit | Ending::Preempted);
    let line = context
        .model
        .ending_line(context.run)
        .filter(|line| is_stopped && line.kind != MessageKind::Shutdown);
    Outcome::if_found(line.map(|line| stopped(context, line).retry(Retry::Yes).cite([context.quote(line)])))
}

fn stopped(context: &RunContext<'_>, line: &Event) -> Finding {
    let signal = if line.kind == MessageKind::Interrupted { line.signal() } else { None };
    let how = match (context.run.ending, signal) {
        (Ending::TimeLimit, _) => "the job reached its time limit".to_owned(),
        (Ending::Preempted, _) => "the scheduler preempted the job".to_owned(),
        (_, Some(Signal::INTERRUPT)) => "the job was interrupted (SIGINT, as from Ctrl-C)".to_owned(),
        (_, Some(signal)) => format!("the job was stopped by {signal}"),
        (_, None) => "the job was cancelled".to_owned(),
    };
    let timeouts = context.all_errors(&[MessageKind::Timeout, MessageKind::HeartbeatLost]);
    if signal == Some(Signal::HANGUP) {
        RULE.error(Depth::Process, Certain, how + ", which a terminal sends when it closes")
            .owner(Owner::Setup)
            .kind("hangup")
            .fix("start it under tmux, setsid or a scheduler; nohup does not shield torchrun's workers")
    } else if timeouts.is_empty() {
        RULE.note(Certain, how)
    } else {
        RULE.error(Depth::Process, Likely, how + ", and the ranks that outlived it timed out").fix(
            "stop every rank, not only the launcher: signal its whole process group, or use the scheduler",
        )
    }
}
