//! A buffer does not fit BAR1.

use super::prelude::*;
use crate::host::{CufileEvent, Fit};

pub static RULE: Rule = Rule {
    name: "bar1-exhausted",
    title: "A buffer does not fit BAR1",
    explanation: "\
A NIC or a drive reaches GPU memory through the GPU's BAR1 window, so BAR1 caps what can be registered at once.
The rule fires when cuFile says that a registration exceeded it, or when a size from the log or from
`--buffer-size` is too large for the figures that nvidia-smi or gdscheck gives.

Above free BAR1 a buffer cannot be registered. Above three quarters of the total it may fail: with 252 of 256 MiB
free, one report saw 192 MiB register and 224 MiB fail. A `--buffer-size` that fits is answered with a note.",
    owner: Owner::Application,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let size = context.questions.buffer_size;
    match each_host(context, |host| {
        on_host(host, size).or_else(|| over_budget(host, size?)).or_else(|| fits(host, size?))
    }) {
        findings if findings.is_empty() && size.is_some() => {
            Outcome::Needs("BAR1's size for --buffer-size: `nvidia-smi -q -d MEMORY`")
        }
        findings => Outcome::if_found(findings),
    }
}

fn fits(host: &Readings, size: u64) -> Option<Finding> {
    let (_, bar1) = host.bar1_fit(size).filter(|(fit, _)| *fit == Fit::Fits)?;
    let summary =
        format!("a buffer of {} fits BAR1, where GPU {} has {}", bytes(size), bar1.gpu, bar1.amounts());
    Some(RULE.note(Likely, summary).cite([bar1.evidence.clone()]))
}

fn on_host(host: &Readings, buffer: Option<u64>) -> Option<Finding> {
    let finding = refused(host).or_else(|| too_large(host, buffer))?;
    let worked = host
        .largest_registration()
        .map(|size| (format!("a registration of {} worked", bytes(size.value)), size.evidence));
    let finding = match worked {
        Some((detail, line)) => finding.detail(detail).cite([line]),
        None => finding,
    };
    Some(finding.fix(BAR1_REMEDIES))
}

/// cuFile itself says that BAR1 was the reason.
fn refused(host: &Readings) -> Option<Finding> {
    let refusal = host.bar1_refusal()?;
    let summary = match refusal.value {
        CufileEvent::BarExhausted { size: Some(size), remaining: Some(left) } => {
            format!(
                "cuFile could not register {}: only {} of its BAR1 budget was left",
                bytes(size),
                bytes(left)
            )
        }
        _ => "cuFile could not register a buffer, because BAR1 was too small for it".to_owned(),
    };
    let finding = RULE.warning(Certain, summary).cite([refusal.evidence.clone()]);
    Some(finding.cite(host.bar1().into_iter().take(1).map(|bar1| bar1.evidence.clone())))
}

/// A size, from a failure in the log or from `--buffer-size`, against what the GPU has.
fn too_large(host: &Readings, buffer: Option<u64>) -> Option<Finding> {
    let failure = host.registration_failure().filter(|failure| failure.obstacle.is_none());
    let size = failure.as_ref().and_then(|failure| failure.size).or(buffer)?;
    let (fit, bar1) = host.bar1_fit(size)?;
    let (confidence, verdict) = match (fit, &failure) {
        (Fit::Fits, _) => return None,
        (Fit::TooLarge, _) => (Certain, "cannot be registered"),
        (Fit::Tight, Some(_)) => (Likely, "failed to register, and is over three quarters of BAR1"),
        (Fit::Tight, None) => (Possible, "may fail to register, being over three quarters of BAR1"),
    };
    let summary = format!("a buffer of {} {verdict}: GPU {} has {}", bytes(size), bar1.gpu, bar1.amounts());
    Some(
        RULE.warning(confidence, summary)
            .cite(failure.map(|failure| failure.evidence.clone()))
            .cite([bar1.evidence.clone()]),
    )
}

/// cuFile keeps a budget of its own within BAR1.
fn over_budget(host: &Readings, size: u64) -> Option<Finding> {
    let budget = host.cufile_config.most_pinned.as_ref().filter(|budget| budget.value < size)?;
    let summary = format!(
        "a buffer of {} cannot be registered: cuFile allows each GPU {}",
        bytes(size),
        bytes(budget.value)
    );
    let finding = RULE
        .warning(Certain, summary)
        .fix("raise max_device_pinned_mem_size_kb in cufile.json, or register smaller buffers");
    Some(finding.cite([budget.evidence.clone()]))
}
