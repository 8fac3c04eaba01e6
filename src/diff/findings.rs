//! The findings that came, went or changed their severity.

use super::{Aspect, Difference, Value};
use crate::finding::{Finding, Severity};
use crate::report::Report;

pub fn changes(good: &Report, bad: &Report) -> Vec<Difference> {
    let lacks = |report: &Report, finding: &Finding| {
        !report.findings.iter().any(|own| own.rule == finding.rule && own.severity >= finding.severity)
    };
    let could_tell = |report: &Report, finding: &Finding| {
        report.unchecked.iter().all(|unchecked| unchecked.rule != finding.rule)
    };
    let came = bad.findings.iter().filter(|finding| lacks(good, finding)).map(|finding| {
        let is_new = finding.severity == Severity::Error || could_tell(good, finding);
        let (severity, how) =
            if is_new { (finding.severity, "new") } else { (Severity::Note, "not checked in GOOD") };
        Difference {
            bad: vec![value(finding)],
            fix: Some(finding.fix.clone()).filter(|fix| !fix.is_empty()),
            ..difference(finding, severity, how)
        }
    });
    let went = good.findings.iter().filter(|finding| lacks(bad, finding) && could_tell(bad, finding)).map(
        |finding| Difference {
            good: vec![value(finding)],
            ..difference(finding, Severity::Note, "only in GOOD")
        },
    );
    came.chain(went).collect()
}

fn difference(finding: &Finding, severity: Severity, how: &str) -> Difference {
    Difference {
        aspect: Aspect::Findings,
        name: finding.rule.to_owned(),
        severity,
        summary: format!("{how}: {}", finding.summary),
        good: Vec::new(),
        bad: Vec::new(),
        fix: None,
    }
}

fn value(finding: &Finding) -> Value {
    Value {
        value: finding.severity.to_string(),
        hosts: finding.hosts.clone(),
        evidence: finding.evidence.first().cloned(),
    }
}
