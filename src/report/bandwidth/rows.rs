//! The JSON and CSV of `bandwidth`. Fields may be added, and none renamed or removed.

use serde::Serialize;

use super::Measurements;
use crate::bandwidth::{ChargeKind, Collective, Hint, Judgement, Limit, NextRun, Table};
use crate::text::csv_cell;
use crate::types::{Evidence, HostName, host_list};

const SCHEMA_VERSION: u32 = 1;
const COLUMNS: [&str; 12] = [
    "file",
    "line",
    "collective",
    "ranks",
    "hosts",
    "gpu",
    "peak_busbw",
    "peak_size",
    "expected_from",
    "expected_to",
    "limit",
    "judgement",
];

#[derive(Serialize)]
pub struct Document<'a> {
    schema_version: u32,
    tables: Vec<Row<'a>>,
    unfinished: Vec<Stopped<'a>>,
    slow_hosts: Vec<&'a HostName>,
    failing_hosts: Vec<&'a HostName>,
    intermittent_hosts: Vec<&'a HostName>,
    suspects: Vec<&'a HostName>,
    slow_switches: Vec<&'a [HostName]>,
    scattered: Vec<&'a Evidence>,
    next_runs: Vec<&'a NextRun>,
}

#[derive(Serialize)]
struct Row<'a> {
    file: &'a str,
    line: u64,
    collective: Option<Collective>,
    ranks: Option<u32>,
    hosts: &'a [HostName],
    gpu: Option<&'a str>,
    peak_busbw: f64,
    peak_size: u64,
    judgement: Judgement,
    expected: Option<Expected<'a>>,
    collapse: Option<Collapse>,
    reasons: &'a [Hint],
    findings: Vec<&'static str>,
    notes: &'a [Hint],
    assumptions: &'a [String],
    sources: &'a [&'static str],
    settle: Option<Settle>,
    evidence: &'a Evidence,
}

#[derive(Serialize)]
struct Expected<'a> {
    from: f64,
    to: Option<f64>,
    limit: Option<Limit>,
    link: Option<&'a str>,
}

#[derive(Serialize)]
struct Collapse {
    size: u64,
    busbw: f64,
}

#[derive(Serialize)]
struct Settle {
    needs: &'static str,
    command: String,
}

#[derive(Serialize)]
struct Stopped<'a> {
    file: &'a str,
    line: u64,
    hosts: &'a [HostName],
}

impl<'a> Measurements<'a> {
    pub fn document(&self) -> Document<'a> {
        let hosts = |kind| self.charges_of(kind).flat_map(|charge| &charge.hosts).collect();
        let stopped = self.unfinished.iter().map(|test| Stopped {
            file: &test.start.file,
            line: test.start.line,
            hosts: &test.hosts,
        });
        Document {
            schema_version: SCHEMA_VERSION,
            tables: self.tables.iter().map(|table| self.row(table)).collect(),
            unfinished: stopped.collect(),
            slow_hosts: hosts(ChargeKind::Slow),
            failing_hosts: hosts(ChargeKind::Failing),
            intermittent_hosts: hosts(ChargeKind::Intermittent),
            suspects: hosts(ChargeKind::Suspect),
            slow_switches: self.charges_of(ChargeKind::Switch).map(|charge| &charge.hosts[..]).collect(),
            scattered: self
                .charges_of(ChargeKind::Scattered)
                .flat_map(|charge| &charge.trials)
                .map(|trial| &trial.line)
                .collect(),
            next_runs: self.charges.iter().flat_map(|charge| &charge.next_runs).collect(),
        }
    }

    pub fn csv(&self) -> csv::Result<Vec<u8>> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        writer.write_record(COLUMNS)?;
        for row in self.tables.iter().map(|table| self.row(table)) {
            let expected = row.expected.as_ref();
            writer.serialize((
                csv_cell(row.file),
                row.line,
                row.collective,
                row.ranks,
                csv_cell(&host_list(row.hosts)),
                row.gpu.map(csv_cell),
                row.peak_busbw,
                row.peak_size,
                expected.map(|own| own.from),
                expected.and_then(|own| own.to),
                expected.and_then(|own| own.limit),
                row.judgement,
            ))?;
        }
        writer.into_inner().map_err(|error| error.into_error().into())
    }

    fn row(&self, table: &'a Table) -> Row<'a> {
        let peak = table.curve.peak();
        let rounded = |rate: f64| (rate * 100.0).round() / 100.0;
        let band = table.band.as_ref();
        let expected = table.floor().map(|from| Expected {
            from: rounded(from),
            to: band.map(|band| rounded(band.top)),
            limit: band.map(|band| band.limit),
            link: band.map(|band| band.link.as_str()),
        });
        Row {
            file: &table.start.file,
            line: table.start.line,
            collective: table.collective,
            ranks: table.ranks,
            hosts: &table.hosts,
            gpu: table.gpu.as_deref(),
            peak_busbw: peak.bandwidth,
            peak_size: peak.bytes,
            judgement: table.judgement,
            expected,
            collapse: table.collapse().map(|point| Collapse { size: point.bytes, busbw: point.bandwidth }),
            reasons: &table.reasons,
            findings: self.findings_of(table.run).map(|finding| finding.rule).collect(),
            notes: &table.notes,
            assumptions: &table.assumptions,
            sources: &table.sources,
            settle: table
                .lack
                .zip(table.settling_command())
                .map(|(lack, command)| Settle { needs: lack.needs(), command }),
            evidence: &peak.line,
        }
    }
}
