//! The `bandwidth` view: nccl-tests' curves against their band or, for many runs, a map of hosts by hosts.

mod curves;
mod heat_map;

use std::cmp::Reverse;

use anyhow::ensure;

pub use curves::add as add_curves;

use super::font::many;
use super::sheet::Picture;
use crate::bandwidth::{Comparison, Table};
use crate::finding::Severity;
use crate::report::Report;

const NO_TABLES: &str = "the inputs have no table of nccl-tests; give the output of a run such as \
                         `all_gather_perf -b 256M -e 8G -f 2`";
/// Fewer runs read better as curves.
const MANY_RUNS: usize = 7;
const MOST_MAPS: usize = 3;

/// The tables of a report's runs.
pub fn tables(report: &Report) -> Vec<&Table> {
    report.runs.iter().flat_map(|run| report.survey.tables_of(run.number - 1)).collect()
}

pub fn draw(report: &Report) -> anyhow::Result<Picture> {
    let tables = tables(report);
    ensure!(!tables.is_empty(), NO_TABLES);
    let is_own = |rule| matches!(rule, "slow-host" | "bandwidth-low");
    let faults =
        report.findings.iter().filter(|finding| is_own(finding.rule) && finding.severity > Severity::Note);
    let mut picture = Picture {
        title: "Bandwidth against message size".into(),
        faults: faults.map(|finding| (finding.rule, finding.summary.clone())).collect(),
        ..Picture::default()
    };
    let is_many =
        |comparison: &&Comparison| tables.len() >= MANY_RUNS && comparison.trials.len() >= MANY_RUNS;
    let mut comparisons: Vec<_> = report.survey.comparisons.iter().filter(is_many).collect();
    if comparisons.is_empty() {
        picture.subtitle = format!("{} of nccl-tests", many(tables.len(), "table"));
        add_curves(&mut picture, &tables)?;
        return Ok(picture);
    }
    let bad_runs = |comparison: &Comparison| comparison.trials.iter().filter(|trial| trial.is_bad).count();
    comparisons.sort_by_key(|comparison| Reverse((bad_runs(comparison), comparison.kind.shape)));
    picture.title = "Bandwidth between hosts".into();
    picture.subtitle = "Each cell is the best run that had both hosts".into();
    comparisons
        .iter()
        .take(MOST_MAPS)
        .for_each(|comparison| heat_map::add(&mut picture, comparison, &report.survey.charges));
    let drawn: usize = comparisons.iter().take(MOST_MAPS).map(|comparison| comparison.trials.len()).sum();
    if drawn < tables.len() {
        picture.notes.push(format!("Not drawn: {} of other tests.", many(tables.len() - drawn, "table")));
    }
    Ok(picture)
}
