//! Runs the rules, finds the causes among their findings, and picks the verdict.
//! Knows nothing about how a rule works.

mod action;
mod adjusting;
mod causes;
mod harmless;
mod harmless_alone;
mod verdict;

use std::cmp::Reverse;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

pub use adjusting::Adjusted;
pub use harmless::Harmless;
pub use verdict::{Doubt, Verdict};

use crate::config::Adjustment;
use crate::finding::{Confidence, Finding, Impact, Retry, Severity};
use crate::model::Ending;
use crate::rules::{self, Outcome, Rule, RunContext};
use crate::types::HostName;

/// A rule that lacked its evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Unchecked {
    /// The rule's name.
    pub rule: &'static str,
    /// What to collect.
    pub needs: &'static str,
}

/// What the rules make of one run.
#[derive(Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    pub doubt: Option<Doubt>,
    pub ending: Ending,
    /// The causes of a failure first, the best of them leading; then by severity and cost.
    pub findings: Vec<Finding>,
    pub culprits: Vec<HostName>,
    pub drain: Vec<HostName>,
    pub retry: Option<Retry>,
    pub fingerprint: Option<String>,
    pub adjusted: Vec<Adjusted>,
    /// The rules that had their evidence and found nothing.
    pub checked: Vec<&'static str>,
    pub unchecked: Vec<Unchecked>,
    pub harmless: Vec<Harmless>,
}

impl Judgement {
    pub fn root_cause(&self) -> Option<&'static str> {
        self.findings
            .first()
            .filter(|finding| finding.severity == Severity::Error)
            .map(|finding| finding.rule)
    }
}

fn outcomes(context: &RunContext<'_>) -> Vec<(&'static Rule, Outcome)> {
    let rules: Vec<_> = rules::coded().collect();
    let apply = |rule: &'static Rule| (rule, (rule.check)(context));
    if context.run.processes.len() < rules::LARGE_JOB {
        rules.into_iter().map(apply).collect()
    } else {
        context.prepare();
        rules.into_par_iter().with_max_len(1).map(apply).collect()
    }
}

pub fn judge(context: &RunContext<'_>, adjustments: &[Adjustment]) -> Judgement {
    let outcomes = outcomes(context);
    let mut findings = rules::by_signatures(context);
    let mut checked = Vec::new();
    let mut unchecked = Vec::new();
    let mut any_judged = false;
    for (rule, outcome) in outcomes {
        match outcome {
            Outcome::Judged(found) => {
                any_judged = true;
                if found.is_empty() {
                    checked.push(rule.name);
                }
                findings.extend(found.into_iter().map(|finding| context.offer_topology_file(finding)));
            }
            Outcome::Needs(needs) => unchecked.push(Unchecked { rule: rule.name, needs }),
            Outcome::Idle => {}
        }
    }
    if context.run.gap.is_some() {
        withdraw_silence(context, &mut findings, &mut unchecked);
    }
    findings.iter_mut().for_each(|finding| cap_if_assumed(context, finding));
    findings.sort_by_key(|finding| (Reverse(finding.severity), finding.depth, Reverse(finding.confidence)));
    let mut harmless = harmless::list(context, &findings);

    // What an ignored cause explains stays hidden, but the error after an ignored error takes its place.
    let adjusting::Applied { failures, mut others, adjusted } =
        adjusting::apply(context, adjustments, causes::without_explained(findings));
    others.iter_mut().for_each(set_cost);
    others.sort_by_key(|finding| Reverse(urgency(finding)));
    let mut findings = causes::roots(context, failures);
    findings.extend(others);
    let errors = &findings[..findings.partition_point(|finding| finding.severity == Severity::Error)];

    let is_silenced = adjusted.iter().any(|entry| entry.from == Severity::Error);
    let (verdict, doubt) = match verdict::decide(context, &findings, any_judged) {
        (Verdict::Inconclusive, _) if is_silenced && context.came_up() => (Verdict::Healthy, None),
        (Verdict::Inconclusive, Some(doubt)) if findings.is_empty() => {
            (Verdict::Inconclusive, Some(harmless_alone::explain(context, &mut harmless, doubt)))
        }
        decided => decided,
    };
    let has_firm_cause =
        errors.first().is_some_and(|cause| cause.confidence > Confidence::Possible) && context.run.is_job;
    Judgement {
        verdict,
        doubt,
        ending: if context.run.ending == Ending::Unknown && has_firm_cause {
            Ending::Failed
        } else {
            context.run.ending
        },
        culprits: action::culprits(context, &findings),
        drain: action::drain(&findings),
        retry: errors.first().map(|_| action::retry(errors)),
        fingerprint: errors.first().map(action::fingerprint),
        findings,
        adjusted,
        checked,
        unchecked,
        harmless,
    }
}

fn set_cost(finding: &mut Finding) {
    let is_warning = finding.severity == Severity::Warning;
    finding.cost = if is_warning { finding.cost.or_else(|| rules::usual_cost(finding.rule)) } else { None };
}

/// A suspicion is likely to cost less than anything that is established.
fn urgency(finding: &Finding) -> (Severity, bool, Option<Impact>) {
    (finding.severity, finding.confidence > Confidence::Possible, finding.cost.map(|cost| cost.impact))
}

/// Where lines are lost or out of order, one that is absent proves nothing.
fn withdraw_silence(context: &RunContext<'_>, findings: &mut Vec<Finding>, unchecked: &mut Vec<Unchecked>) {
    let is_error = |finding: &Finding| finding.severity == Severity::Error;
    let has_firmer_error =
        findings.iter().any(|finding| is_error(finding) && !rules::rests_on_silence(finding));
    // A run that is known to have failed keeps its only explanation, as a suspicion.
    let keeps_errors = context.failure.is_some() && !has_firmer_error;
    for finding in findings.iter_mut().filter(|finding| is_error(finding) && rules::rests_on_silence(finding))
    {
        finding.confidence = Confidence::Possible;
    }
    for finding in findings
        .extract_if(.., |finding| rules::rests_on_silence(finding) && !(keeps_errors && is_error(finding)))
    {
        unchecked.push(Unchecked {
            rule: finding.rule,
            needs: "the whole log, in the order in which it was printed",
        });
    }
}

/// A line from an input that is only assumed to be this run's cannot convict one of the run's hosts.
fn cap_if_assumed(context: &RunContext<'_>, finding: &mut Finding) {
    let mut assumed =
        context.run.assumed_inputs.iter().map(|&input| &context.model.inputs[input as usize].path);
    let cited = finding.evidence.first().map(|line| &line.file);
    if !finding.hosts.is_empty()
        && finding.confidence > Confidence::Possible
        && assumed.any(|path| Some(path) == cited)
    {
        finding.confidence = Confidence::Possible;
        finding.alternatives.push(
            "that file is another job's: nothing but being given with this log ties it to these hosts".into(),
        );
    }
}
