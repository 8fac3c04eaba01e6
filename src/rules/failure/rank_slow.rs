//! One rank arrives late at collective after collective.

use super::hang::{at_line, culprits};
use crate::finding::{Cost, Impact};
use crate::model::progress::{Lateness, Progress};
use crate::rules::prelude::*;
use crate::types::recording::{Party, Recorder};

pub static RULE: Rule = Rule {
    name: "rank-slow",
    title: "One rank is late step after step",
    explanation: "\
At one collective of the step, the others wait for the same rank in at least two of three steps, for at least 20 ms
and a tenth of the step. It takes 8 steps to tell. A pause now and then, as for a checkpoint, does not count. Neither does
a rank that is late because it waited elsewhere, as the stages of a pipeline do.

Ranks leave a collective together, so the late one spends the least time in it, and no clocks are compared.
Flight-recorder dumps with `TORCH_NCCL_ENABLE_TIMING=1` and Inspector's records give that time. Dumps without timing
give it to within the watchdog's 100 ms, and miss a slow GPU. COLL lines with timestamps give only the time of each
call; there the first collective sets the hosts' clocks against each other.

A warning of the straggler detection in NVIDIA's Resiliency Extension is passed on as possible.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::AllInput,
    check,
};

const EFFECT: &str = "every step takes as long as the slowest rank's";
const FIX: &str = "\
if the rank stays slow on another host, even out its work: its data, its logging, its share of the model
if the host stays slow with another rank, check its GPU's clocks, its CPU load and its storage";

fn check(context: &RunContext<'_>) -> Outcome {
    let all = context.model.progress(context.run);
    let is_broken = |progress: &Progress| progress.difference().is_some() || progress.hang().is_some();
    if context.failure.is_some() || all.iter().any(is_broken) || !all.iter().any(Progress::has_pace) {
        return Outcome::Idle;
    }
    // Calls' times are the weakest evidence, and count only where there is no other.
    let has_better = all.iter().any(|progress| progress.recorder != Recorder::Calls && progress.has_pace());
    let mut telling = all.iter().filter(|progress| progress.recorder != Recorder::Calls || !has_better);
    Outcome::judged(telling.find_map(|progress| slow(progress, &progress.lateness())))
}

fn slow(progress: &Progress, found: &[Lateness]) -> Option<Finding> {
    let &Lateness { rank, group, micros, step_micros, count: (late, steps), span, waiter } = found.first()?;
    let operation = progress.lane(rank, group, Party::Group)?.get(span.number)?.operation;
    let ranks: Vec<_> = found.iter().map(|late| late.rank).collect();
    let culprits = culprits(progress, &ranks);
    let summary = format!(
        "{} {} about {} ms late at the {}{}{}, in {late} of {steps} steps",
        culprits.as_actor(),
        if ranks.len() == 1 { "is" } else { "are" },
        micros / 1000,
        operation.title(),
        progress.of_group(group),
        at_line(operation)
    );
    let share = step_micros.map_or(String::new(), |step| {
        format!("{}% of a step of {} ms, and ", micros * 100 / step, step / 1000)
    });
    let seconds = (micros * late as u64) as f64 / 1e6;
    let is_timed = progress.record(rank, group)?.is_timed;
    let finding = RULE
        .warning(if is_timed { Certain } else { Likely }, summary)
        .detail(format!("the others lose {share}{seconds:.1} s in the steps that are recorded"))
        .fix(FIX)
        .cite(
            [(rank, span), waiter]
                .into_iter()
                .filter_map(|(rank, span)| progress.cite_span(rank, group, span)),
        );
    let finding = match progress.recorder {
        _ if is_timed => finding,
        Recorder::Calls => finding.alternative("the others' CPUs merely run further ahead of their GPUs"),
        _ => finding
            .confirm("rerun with TORCH_NCCL_ENABLE_TIMING=1, which measures each collective on the GPU"),
    };
    let impact =
        if step_micros.is_some_and(|step| micros * 2 >= step) { Impact::Large } else { Impact::Moderate };
    Some(Finding { cost: Some(Cost { impact, effect: EFFECT }), ..finding.blame(culprits) })
}
