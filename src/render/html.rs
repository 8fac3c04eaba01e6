//! The report as one HTML file that loads nothing else.

use std::collections::BTreeSet;

use askama::Template;
use clap::ValueEnum;
use serde::Serialize;

use super::marks::Marks;
use super::subject::Subject;
use super::timing;
use super::views::{Request, View, default_communicator, picture};
use crate::finding::{Finding, Severity};
use crate::model::{CommRank, Model, Process};
use crate::report::{Report, Verdict};
use crate::types::words::printable;
use crate::types::{Evidence, Rank, host_list};

pub const STYLE: &str = include_str!("../../templates/report.css");
const SCRIPT: &str = include_str!("../../templates/report.js");

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    /// Each view's name, and its SVG or else what to collect for it.
    pictures: Vec<(String, Result<String, String>)>,
    footnotes: Vec<(&'static str, String)>,
    /// The rank table as JSON, which is smaller than its markup; empty if there are no processes.
    rows: String,
}

/// A row of the rank table: run, rank, host, pid, GPU, bus id, NICs, transports, cores, init seconds, findings.
#[derive(Serialize)]
struct Row(
    usize,
    Option<Rank>,
    String,
    u32,
    Option<u32>,
    String,
    String,
    String,
    String,
    Option<f32>,
    Vec<usize>,
);

pub fn html(model: &Model, report: &Report) -> anyhow::Result<String> {
    let rows = rows(model, report);
    // `<` is escaped so that no text can end the script element that holds it.
    let rows =
        if rows.is_empty() { String::new() } else { serde_json::to_string(&rows)?.replace('<', r"\u003c") };
    let footnotes = report.footnotes_with_unreadable();
    Ok(Page { report, pictures: pictures(model, report), footnotes, rows }.render()? + "\n")
}

fn pictures(model: &Model, report: &Report) -> Vec<(String, Result<String, String>)> {
    let mut subject: Option<Subject<'_>> = None;
    let draw = |&view: &View| {
        let comm = default_communicator(model, report, view);
        if comm.map(|comm| &comm.name) != subject.as_ref().map(|subject| &subject.comm.name) {
            subject = comm.map(|comm| Subject::new(model, report, comm));
        }
        let drawn = match view {
            // The curves have a picture of their own here.
            View::Timing => timing::draw(subject.as_ref(), &[]),
            _ => picture(model, report, subject.as_ref(), Request { view, comm: None, channel: None }),
        };
        // The findings stand right above the pictures.
        let svg = drawn.map(|picture| super::sheet::Picture { faults: Vec::new(), ..picture }.svg());
        (format!("{view:?}"), svg.map_err(|reason| reason.to_string()))
    };
    // A job that is no benchmark lacks nothing for that picture.
    let is_wanted = |view: &&View| **view != View::Bandwidth || !report.survey.tables.is_empty();
    View::value_variants().iter().filter(is_wanted).map(draw).collect()
}

/// One for each rank of each run's largest communicator, and one for each process outside it.
fn rows(model: &Model, report: &Report) -> Vec<Row> {
    let mut rows = Vec::new();
    for number in report.runs.iter().map(|run| run.number) {
        let run = &model.runs[number - 1];
        let marks = Marks::new(report, number);
        let members = run.world.into_iter().flat_map(|world| model.members_of(&model[world]));
        let ranked = members.map(|member| (&model[member.process], Some(member)));
        let others = run
            .processes
            .iter()
            .map(|&id| (&model[id], None))
            .filter(|(own, _)| own.ranks().next().is_none());
        rows.extend(ranked.chain(others).map(|(process, member)| row(model, &marks, process, member)));
    }
    rows
}

fn row(model: &Model, marks: &Marks<'_>, process: &Process, member: Option<&CommRank>) -> Row {
    let links = || member.into_iter().flat_map(|member| member.links.iter().map(move |link| (member, link)));
    let nics: BTreeSet<_> = links().filter_map(|(member, link)| model.nic_label(member, link)).collect();
    let transports: BTreeSet<_> =
        links().map(|(member, link)| (link.transport, link.gdr, model.is_tcp(member, link))).collect();
    let transports = transports.iter().map(|&(transport, gdr, tcp)| match (gdr, tcp) {
        (true, _) => format!("{transport}/GDR"),
        (false, true) => format!("{transport}/TCP"),
        (false, false) => transport.to_string(),
    });
    let cores =
        member.and_then(|member| model.affinity(member)).map(|(affinity, _)| affinity.chosen.to_string());
    let host = &model[process.host].name;
    let rank = member.map(|member| member.rank);
    Row(
        process.run + 1,
        rank,
        plain(host.as_str()),
        process.pid,
        member.and_then(|member| member.nvml.or(member.device)).map(|device| device.index()),
        member.and_then(|member| member.bus).map(|bus| bus.to_string()).unwrap_or_default(),
        plain(host_list(&nics.iter().map(|nic| nic.as_str().into()).collect::<Vec<_>>())),
        transports.collect::<Vec<_>>().join(" "),
        cores.unwrap_or_default(),
        member.and_then(|member| member.timings).map(|timings| timings.total),
        marks.of_row(host, rank).indices().collect(),
    )
}

/// The template escapes markup, and this what is left: control characters.
pub fn plain(text: impl AsRef<str>) -> String {
    printable(text.as_ref()).into_owned()
}

/// Text in pieces, each with whether it stood between backticks.
pub fn spans(text: impl AsRef<str>) -> Vec<(bool, String)> {
    let text = plain(text);
    match text.matches('`').count() % 2 {
        0 => text.split('`').enumerate().map(|(index, piece)| (index % 2 == 1, piece.to_owned())).collect(),
        _ => vec![(false, text)],
    }
}

pub fn place(line: &Evidence) -> String {
    plain(crate::report::place(line))
}

impl Page<'_> {
    fn has_pictures(&self) -> bool {
        self.pictures.iter().any(|(_, picture)| picture.is_ok())
    }

    fn lacks_pictures(&self) -> bool {
        self.pictures.iter().any(|(_, picture)| picture.is_err())
    }

    /// Whether it is a warning or a note on runs that all failed of something else.
    fn is_secondary(&self, index: &usize, finding: &Finding) -> bool {
        let mut runs = self.report.runs.iter().filter(|run| run.findings.contains(index));
        self.report.verdict == Verdict::Failed
            && finding.severity < Severity::Error
            && runs.all(|run| run.verdict == Verdict::Failed)
    }

    /// `run 2`, where there are several.
    fn runs_of(&self, index: &usize) -> String {
        let runs =
            self.report.runs.iter().filter(|run| self.report.runs.len() > 1 && run.findings.contains(index));
        let numbers = crate::types::words::number_ranges(runs.map(|run| run.number as u32));
        if numbers.is_empty() { numbers } else { format!("run {numbers}") }
    }
}
