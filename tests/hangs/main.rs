//! Hangs and slow ranks, from flight-recorder dumps, watchdogs, COLL lines, RAS and Inspector.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod dumps;
mod grid;
mod hooked;
mod lines;
mod planted;
mod recorder;

use ncclscope::{Analysis, Input, Report, Severity};

type Files = Vec<(String, Vec<u8>)>;

fn analyze(files: &[(String, Vec<u8>)]) -> Report {
    let with_file = |analysis: Analysis, (name, bytes): &(String, Vec<u8>)| {
        analysis.input(Input::bytes(name, bytes.clone()))
    };
    files.iter().fold(Analysis::new(), with_file).run().unwrap()
}

/// The verdict, then each finding above a note with the ranks that it blames.
fn gist(report: &Report) -> String {
    let loud = report.findings.iter().filter(|finding| finding.severity > Severity::Note);
    let findings = loud.map(|finding| {
        let ranks: String = finding.ranks.iter().map(|rank| format!(" {rank}")).collect();
        format!("; {}{ranks}", finding.rule)
    });
    format!("{}{}", report.verdict, findings.collect::<String>())
}

/// The text report on one line.
fn words(report: &Report) -> String {
    report.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}
