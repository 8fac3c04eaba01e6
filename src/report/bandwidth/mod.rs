//! What `bandwidth` prints, as text, JSON or CSV.

mod expected;
mod rows;
mod text;

use std::path::PathBuf;

pub use expected::expected_text;

use super::{Report, Verdict};
use crate::bandwidth::{Charge, ChargeKind, Table, Unfinished};
use crate::finding::{Finding, Severity};

/// The rules that judge a benchmark's own result.
const OWN_RULES: [&str; 2] = ["bandwidth-low", "slow-host"];
const RESULT_RULES: [&str; 2] = ["benchmark-wrong-results", "benchmark-single-rank"];

/// The benchmarks of a report's runs.
pub struct Measurements<'a> {
    report: &'a Report,
    tables: Vec<&'a Table>,
    unfinished: Vec<&'a Unfinished>,
    charges: Vec<&'a Charge>,
}

impl<'a> Measurements<'a> {
    /// The tables come in the order of `paths`, which are the inputs as they were given.
    pub fn new(report: &'a Report, paths: &[PathBuf]) -> Self {
        let survey = &report.survey;
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let given = |file: &str| {
            let holds = |path: &str| {
                file.strip_prefix(path.trim_end_matches('/'))
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            paths.iter().position(|path| holds(path))
        };
        let mut tables: Vec<_> =
            report.runs.iter().flat_map(|run| survey.tables_of(run.number - 1)).collect();
        tables.sort_by_cached_key(|table| {
            (given(&table.start.file), table.start.file.clone(), table.start.line)
        });
        let unfinished = survey.unfinished.iter().filter(|test| run_of(report, test.run).is_some()).collect();
        let is_of_these_runs =
            |charge: &&Charge| report.runs.iter().any(|run| !charge.trials_of(run.number - 1).is_empty());
        Self { report, tables, unfinished, charges: survey.charges.iter().filter(is_of_these_runs).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.unfinished.is_empty()
    }

    /// Whether a result is above a note. The other findings about a run only explain its result.
    pub fn has_fault(&self) -> bool {
        let is_own =
            |finding: &Finding| OWN_RULES.contains(&finding.rule) || RESULT_RULES.contains(&finding.rule);
        self.report.findings.iter().any(|finding| finding.severity > Severity::Note && is_own(finding))
            || self.tables.iter().any(|table| table.is_low_by_its_log())
            || self.failed().next().is_some()
    }

    /// The tests that an error ended, and those that show no row at all.
    fn failed(&self) -> impl Iterator<Item = &'a Unfinished> {
        let has_failed = |test: &&Unfinished| {
            !test.has_rows || run_of(self.report, test.run).is_some_and(|run| run.verdict == Verdict::Failed)
        };
        self.unfinished.iter().copied().filter(has_failed)
    }

    /// What other rules found in a run, above a note.
    fn findings_of(&self, run: usize) -> impl Iterator<Item = &'a Finding> + use<'a> {
        let report = self.report;
        let own = run_of(report, run)
            .into_iter()
            .flat_map(|run| &run.findings)
            .map(|&index| &report.findings[index]);
        own.filter(|finding| finding.severity > Severity::Note && !OWN_RULES.contains(&finding.rule))
    }

    fn charges_of(&self, kind: ChargeKind) -> impl Iterator<Item = &'a Charge> {
        self.charges.iter().copied().filter(move |charge| charge.kind == kind)
    }
}

/// `run` is an index into the model's runs.
fn run_of(report: &Report, run: usize) -> Option<&super::RunReport> {
    report.runs.binary_search_by_key(&(run + 1), |own| own.number).ok().map(|place| &report.runs[place])
}
