//! The text of `bandwidth`. The first line is the answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anstyle::Style;

use super::{Measurements, RESULT_RULES};
use crate::bandwidth::{Charge, ChargeKind, Hint, Judgement, Kind, Range, Table, figure, size_name};
use crate::finding::{Finding, Severity};
use crate::report::text::tag;
use crate::report::{Page, TextOptions, Verdict, severity_style, verdict_style};
use crate::text::table as aligned;
use crate::text::{leading_clauses, shortened};
use crate::types::host_list;
use crate::types::words::{counted, printable};

/// More tables than this are summed up by kind, and one of each stands for the others.
const FEW_TABLES: usize = 2;
/// Without `--verbose`.
const MOST_IN_FULL: usize = 4;
const MOST_LINES: usize = 2;
const MOST_COMMANDS: usize = 6;
const LONGEST_ANSWER: usize = 120;
const LONGEST_HOST_LIST: usize = 60;

impl Measurements<'_> {
    /// With colour codes, for the caller to strip where they are unwanted.
    pub fn text(&self, options: TextOptions) -> String {
        let mut page = Page::new(options);
        let (label, verdict, answer) = self.answer();
        page.unwrapped(label, verdict_style(verdict), &leading_clauses(&answer, LONGEST_ANSWER));
        if self.tables.len() > FEW_TABLES {
            page.blank_line();
            self.overview().lines().for_each(|line| page.unwrapped(line, Style::new(), ""));
        }
        self.charges.iter().for_each(|charge| self.charge(&mut page, charge));
        let shown = self.in_full(options.verbose);
        shown.iter().for_each(|table| self.table(&mut page, table));
        self.failures(&mut page);
        page.blank_line();
        self.footer(&mut page, &shown);
        page.finish()
    }

    fn answer(&self) -> (&'static str, Verdict, String) {
        let result = self.report.findings.iter().find(|finding| RESULT_RULES.contains(&finding.rule));
        let has_error = result.is_some_and(|finding| finding.severity == Severity::Error);
        let accounted = self.charges.iter().find(|charge| match charge.kind {
            ChargeKind::Scattered => false,
            ChargeKind::Suspect => !has_error,
            _ => true,
        });
        let with = |judgement| self.tables.iter().copied().filter(move |table| table.judgement == judgement);
        let share = |count: usize| format!("{count} of {}", counted(self.tables.len(), "table"));
        let failed = self.failed().count();
        if let Some(charge) = accounted {
            let label = match charge.kind {
                ChargeKind::Failing => "FAILED",
                ChargeKind::Intermittent | ChargeKind::Suspect => "SUSPECT",
                ChargeKind::Switch => "SPLIT",
                _ => "SLOW",
            };
            let all_are_low = with(Judgement::Low).count() == self.tables.len().max(1);
            let also = if all_are_low { "; every table is low too" } else { "" };
            (label, Verdict::Degraded, format!("{}{also}", charge.summary))
        } else if let Some(finding) = result {
            ("FAILED", Verdict::Failed, finding.summary.clone())
        } else if let Some(first) = with(Judgement::Low).next() {
            let low: Vec<_> = with(Judgement::Low).filter(|table| table.kind() == first.kind()).collect();
            let count = with(Judgement::Low).count();
            let lead = if self.tables.len() > 1 { format!("{}: ", share(count)) } else { String::new() };
            ("LOW", Verdict::Degraded, lead + &Table::answer(&low))
        } else if failed > 0 {
            ("FAILED", Verdict::Failed, format!("{} of nccl-tests did not finish", counted(failed, "run")))
        } else if let [only] = self.tables[..] {
            let (label, verdict) = style_of(only.judgement);
            (label, verdict, Table::answer(&[only]))
        } else if with(Judgement::Unknown).next().is_some() {
            let unknown = share(with(Judgement::Unknown).count());
            (
                "UNKNOWN",
                Verdict::Inconclusive,
                format!("{unknown} cannot be held against the hardware{}", self.agreement()),
            )
        } else {
            let all = counted(self.tables.len(), "table");
            (
                "AS EXPECTED",
                Verdict::Healthy,
                format!("all {all} reach what the hardware should give{}", self.agreement()),
            )
        }
    }

    fn agreement(&self) -> &'static str {
        match (self.report.survey.comparisons.is_empty(), self.charges.is_empty()) {
            (true, _) => "",
            (false, true) => ", and no host is slower than the others",
            (false, false) => ", and the slow runs point at no host",
        }
    }

    fn by_kind(&self) -> Vec<(Kind, Vec<&Table>)> {
        let mut places = BTreeMap::new();
        let mut kinds = Vec::<(Kind, Vec<&Table>)>::new();
        for &table in &self.tables {
            let place = *places.entry(table.kind()).or_insert(kinds.len());
            match kinds.get_mut(place) {
                Some((_, tables)) => tables.push(table),
                None => kinds.push((table.kind(), vec![table])),
            }
        }
        kinds
    }

    fn overview(&self) -> String {
        let has_several_models = self.tables.iter().any(|table| table.gpu != self.tables[0].gpu);
        let row = |(kind, tables): (Kind, Vec<&Table>)| {
            let tally = [Judgement::Low, Judgement::Unknown, Judgement::AsExpected].into_iter().filter_map(
                |judgement| match tables.iter().filter(|table| table.judgement == judgement).count() {
                    0 => None,
                    count if count == tables.len() => Some(judgement.to_string()),
                    count => Some(format!("{count} {judgement}")),
                },
            );
            let expected = tables.iter().find_map(|table| table.expectation());
            [
                kind.name(),
                kind.shape.map_or("-".into(), |shape| format!("{}x{}", shape.hosts, shape.gpus)),
                tables.len().to_string(),
                Range::spanning(tables.iter().map(|table| table.peak()))
                    .map(Range::figures)
                    .unwrap_or_default(),
                expected.map_or("-".into(), |band| band.replace(" GB/s", "")),
                tally.collect::<Vec<_>>().join(", "),
                match &kind.gpu {
                    Some(name) if has_several_models => printable(name).into_owned(),
                    _ => String::new(),
                },
            ]
        };
        let header = [
            "TEST",
            "HOSTSxGPUS",
            "RUNS",
            "PEAK GB/s",
            "EXPECTED",
            "JUDGEMENT",
            if has_several_models { "GPU" } else { "" },
        ]
        .map(String::from);
        aligned(&[header].into_iter().chain(self.by_kind().into_iter().map(row)).collect::<Vec<_>>())
    }

    /// Of many tables: one for each way in which those that no charge accounts for are low, undecided or collapse.
    fn in_full(&self, verbose: bool) -> Vec<&Table> {
        if verbose || self.tables.len() <= FEW_TABLES {
            return self.tables.clone();
        }
        let mut telling = BTreeMap::new();
        for &table in &self.tables {
            let is_open = table.judgement != Judgement::AsExpected || table.collapse().is_some();
            if is_open && !self.charges.iter().any(|charge| charge.accounts_for(table)) {
                let kind = (table.judgement == Judgement::Low).then(|| table.kind());
                telling
                    .entry((Reverse(table.judgement), table.lack.map(|lack| lack.needs()), kind))
                    .or_insert(table);
            }
        }
        telling.into_values().take(MOST_IN_FULL).collect()
    }

    fn charge(&self, page: &mut Page, charge: &Charge) {
        let verdict = match charge.kind {
            ChargeKind::Failing => Verdict::Failed,
            ChargeKind::Slow | ChargeKind::Switch | ChargeKind::Intermittent => Verdict::Degraded,
            ChargeKind::Suspect | ChargeKind::Scattered => Verdict::Inconclusive,
        };
        let verbose = page.options.verbose;
        let most = |few| if verbose { usize::MAX } else { few };
        page.blank_line();
        page.labelled(0, charge.kind.name(), verdict_style(verdict), &charge.summary);
        charge.trials.iter().take(most(MOST_LINES)).for_each(|trial| page.evidence(&trial.line));
        charge.unnamed_hosts().iter().for_each(|hosts| page.field("hosts", hosts));
        let of_runs = charge.trials.iter().flat_map(|trial| self.report.survey.tables_of(trial.run));
        let reason =
            of_runs.filter(|table| charge.accounts_for(table)).find_map(|table| table.reasons.first());
        remarks(page, "why", reason);
        let runs = &charge.next_runs[..charge.next_runs.len().min(most(MOST_COMMANDS))];
        for alike in runs.chunk_by(|a, b| a.why == b.why) {
            page.field("next", &format!("run {}", alike[0].why));
            alike.iter().for_each(|run| command(page, &run.command));
        }
        if runs.len() < charge.next_runs.len() {
            page.field("", &format!("and {} more (-v lists them)", charge.next_runs.len() - runs.len()));
        }
    }

    fn table(&self, page: &mut Page, table: &Table) {
        let hosts = match host_list(&table.hosts) {
            list if list.len() > LONGEST_HOST_LIST => None,
            list => Some(list).filter(|list| !list.is_empty()),
        };
        let gpu = table.gpu.as_ref().map(|name| shortened(name, LONGEST_HOST_LIST));
        let about: Vec<_> = [Some(table.kind().to_string()), hosts, gpu].into_iter().flatten().collect();
        let peak = table.curve.peak();
        page.blank_line();
        page.labelled(
            0,
            &table.judgement.to_string(),
            verdict_style(style_of(table.judgement).1),
            &about.join("; "),
        );
        page.evidence(&peak.line);
        page.field("peak", &format!("{} GB/s at {}", figure(peak.bandwidth), size_name(peak.bytes)));
        match (table.expectation(), &table.band) {
            (Some(band), Some(own)) if table.minimum.is_none() => {
                page.field("expect", &format!("{band}; the limit is {}", own.link))
            }
            (Some(minimum), _) => page.field("expect", &format!("{minimum}, as stated")),
            (None, _) => {}
        }
        remarks(page, "why", &table.reasons);
        if table.judgement != Judgement::AsExpected {
            let findings =
                self.findings_of(table.run).filter(|finding| !RESULT_RULES.contains(&finding.rule));
            findings.for_each(|finding| finding_in_brief(page, finding));
        }
        remarks(page, "note", &table.notes);
        for (index, text) in table.assumptions.iter().enumerate() {
            page.field(if index == 0 { "assumes" } else { "" }, text);
        }
        if page.options.verbose {
            table.sources.iter().for_each(|source| page.field("source", source));
        }
        if let Some((lack, settling)) = table.lack.zip(table.settling_command()) {
            page.field("needs", lack.needs());
            command(page, &settling);
        }
    }

    /// What is wrong with a run's result, and why a run that no charge covers did not finish.
    fn failures(&self, page: &mut Page) {
        let is_charged = |run| self.charges.iter().any(|charge| !charge.trials_of(run).is_empty());
        for test in self.failed().filter(|test| !is_charged(test.run)).take(MOST_IN_FULL) {
            page.blank_line();
            page.labelled(
                0,
                "unfinished",
                verdict_style(Verdict::Failed),
                &format!("a run on {}", host_list(&test.hosts)),
            );
            page.evidence(&test.start);
            self.findings_of(test.run).take(1).for_each(|finding| finding_in_brief(page, finding));
        }
        for rule in RESULT_RULES {
            let findings: Vec<_> =
                self.report.findings.iter().filter(|finding| finding.rule == rule).collect();
            let Some((first, others)) = findings.split_first() else { continue };
            page.blank_line();
            page.labelled(0, &tag(first), severity_style(first.severity), &first.summary);
            first.evidence.iter().take(MOST_LINES).for_each(|line| page.evidence(line));
            page.fix(&first.fix);
            if !others.is_empty() {
                let more = counted(others.len(), "more run");
                if page.options.verbose {
                    page.field("also", &format!("in {more}"));
                    others
                        .iter()
                        .flat_map(|other| other.evidence.first())
                        .for_each(|line| page.evidence(line));
                } else {
                    page.field("also", &format!("in {more} (-v lists them)"));
                }
            }
        }
    }

    /// The tables that are not shown in full still state their assumptions and warnings.
    fn footer(&self, page: &mut Page, shown: &[&Table]) {
        if shown.len() == self.tables.len() {
            return;
        }
        let mut said: Vec<_> = shown
            .iter()
            .flat_map(|table| table.assumptions.iter().chain(table.notes.iter().map(|note| &note.text)))
            .collect();
        let mut lines = Vec::new();
        for table in &self.tables {
            let general =
                table.notes.iter().filter(|note| note.evidence.is_none()).map(|note| ("note", &note.text));
            for (label, text) in table.assumptions.iter().map(|text| ("assumes", text)).chain(general) {
                if !said.contains(&text) {
                    said.push(text);
                    lines.push((label, text.clone()));
                }
            }
        }
        lines.sort_by_key(|&(label, _)| label);
        let noun = if shown.is_empty() { "table" } else { "more table" };
        let rest = counted(self.tables.len() - shown.len(), noun);
        lines.push(("also", format!("{rest} (-v shows each)")));
        page.footnotes(&lines);
    }
}

fn style_of(judgement: Judgement) -> (&'static str, Verdict) {
    match judgement {
        Judgement::AsExpected => ("AS EXPECTED", Verdict::Healthy),
        Judgement::Unknown => ("UNKNOWN", Verdict::Inconclusive),
        Judgement::Low => ("LOW", Verdict::Degraded),
    }
}

fn remarks<'a>(page: &mut Page, label: &str, remarks: impl IntoIterator<Item = &'a Hint>) {
    for remark in remarks {
        page.field(if label == "why" && remark.is_guess { "hint" } else { label }, &remark.text);
        remark.evidence.iter().for_each(|line| page.evidence(line));
    }
}

fn finding_in_brief(page: &mut Page, finding: &Finding) {
    page.field("finding", &format!("{}: {}", finding.rule, finding.summary));
    if page.options.verbose || finding.fix.lines().count() <= MOST_LINES {
        page.fix(&finding.fix);
    }
}

/// On one line, so that it can be copied.
fn command(page: &mut Page, text: &str) {
    page.unwrapped(&" ".repeat(9), Style::new(), text);
}
