//! Applies a site's decisions to ignore or re-grade findings.

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::Adjustment;
use crate::finding::{Finding, Severity};
use crate::rules::RunContext;
use crate::types::{HostName, host_list};

/// A finding that the site's settings silenced or re-graded.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Adjusted {
    /// The rule's name.
    pub rule: &'static str,
    /// The severity that the rule gave it.
    pub from: Severity,
    /// Its severity now; none if it was silenced.
    pub to: Option<Severity>,
    /// The site's reason.
    pub reason: String,
    /// What the finding said.
    pub summary: String,
    /// The hosts that it blamed.
    pub hosts: Vec<HostName>,
}

#[derive(Debug, Default)]
pub struct Applied {
    /// Errors by their rule's own judgement, in their old order.
    pub failures: Vec<Finding>,
    /// The rest, among them those that only the site calls errors. No failure explains those.
    pub others: Vec<Finding>,
    pub adjusted: Vec<Adjusted>,
}

pub fn apply(context: &RunContext<'_>, adjustments: &[Adjustment], findings: Vec<Finding>) -> Applied {
    let mut applied = Applied::default();
    for finding in findings {
        let rule = finding.rule;
        let mut rest = Some(finding);
        for adjustment in adjustments.iter().filter(|adjustment| adjustment.rule == rule) {
            let Some(finding) = rest else { break };
            let (covered, uncovered) = split(context, adjustment, finding);
            if let Some(covered) = covered {
                applied.adjust(covered, adjustment);
            }
            rest = uncovered;
        }
        if let Some(rest) = rest {
            applied.keep(rest);
        }
    }
    applied
}

impl Applied {
    fn keep(&mut self, finding: Finding) {
        if finding.severity == Severity::Error {
            self.failures.push(finding);
        } else {
            self.others.push(finding);
        }
    }

    fn adjust(&mut self, finding: Finding, adjustment: &Adjustment) {
        if adjustment.severity == Some(finding.severity) {
            return self.keep(finding);
        }
        self.adjusted.push(Adjusted {
            rule: finding.rule,
            from: finding.severity,
            to: adjustment.severity,
            reason: adjustment.reason.clone(),
            summary: finding.summary.clone(),
            hosts: finding.hosts.clone(),
        });
        self.others.extend(adjustment.severity.map(|severity| Finding { severity, ..finding }));
    }
}

/// The part of a finding that an adjustment covers, and the rest. One that blames no host is about all of the run's.
fn split(
    context: &RunContext<'_>,
    adjustment: &Adjustment,
    finding: Finding,
) -> (Option<Finding>, Option<Finding>) {
    let Some(listed) = &adjustment.hosts else { return (Some(finding), None) };
    let (inside, outside): (Vec<_>, Vec<_>) =
        finding.hosts.iter().cloned().partition(|host| listed.contains(host));
    let run = &context.run.hosts;
    let covers_run = || !run.is_empty() && run.iter().all(|&host| listed.contains(&context.model[host].name));
    match (inside.is_empty(), outside.is_empty()) {
        (true, true) if covers_run() => (Some(finding), None),
        (true, _) => (None, Some(finding)),
        (false, true) => (Some(finding), None),
        (false, false) => {
            (Some(narrowed(context, finding.clone(), inside)), Some(narrowed(context, finding, outside)))
        }
    }
}

fn narrowed(context: &RunContext<'_>, mut finding: Finding, hosts: Vec<HostName>) -> Finding {
    const MARK: &str = " (this entry: ";
    let host_of =
        |rank| context.world_member(rank).map(|member| &context.model[context.model.host_of(member)].name);
    finding.ranks.retain(|&rank| host_of(rank).is_none_or(|host| hosts.binary_search(host).is_ok()));
    let whole = finding.summary.split(MARK).next().unwrap_or_default();
    Finding { summary: format!("{whole}{MARK}{})", host_list(&hosts)), hosts, ..finding }
}
