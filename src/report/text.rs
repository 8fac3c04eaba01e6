//! The report for a terminal.

use anstyle::Style;

use super::page::{Page, TextOptions, severity_style, verdict_style};
use super::sections::{Heading, Section, fields};
use super::{Report, Verdict};
use crate::finding::{Confidence, Finding, Severity};
use crate::text::leading_clauses;

/// Of a finding that gets one line.
const LONGEST_SECONDARY: usize = 100;

/// With colour codes, for the caller to strip where they are unwanted.
pub fn text(report: &Report, options: TextOptions) -> String {
    let mut page = Page::new(options);
    let verdict = report.verdict.to_string().to_uppercase();
    page.unwrapped(&verdict, verdict_style(report.verdict), &report.answer());
    let setting = report.setting();
    if !setting.is_empty() {
        page.labelled(verdict.len() + 2, &" ".repeat(verdict.len()), Style::new(), &setting);
    }
    report.sections().iter().for_each(|section| page.section(report, section));
    if report.is_only_harmless() {
        for entry in &report.harmless {
            page.blank_line();
            page.unwrapped("harmless", verdict_style(Verdict::Healthy), "");
            page.evidence(&entry.evidence);
            entry.fields().iter().for_each(|(label, text)| page.field(label, text));
        }
    }
    page.blank_line();
    page.footer(report);
    page.finish()
}

/// One finding, as the report has it.
pub fn finding_text(finding: &Finding, options: TextOptions) -> String {
    let mut page = Page::new(options);
    page.finding(finding, &finding.summary);
    page.finish()
}

pub(super) fn tag(finding: &Finding) -> String {
    format!("{}[{}]", finding.severity, finding.rule)
}

impl Page {
    fn section(&mut self, report: &Report, section: &Section<'_>) {
        if let Some(Heading { label, verdict, words }) = &section.heading {
            self.blank_line();
            match verdict {
                Some(verdict) => {
                    let label = format!("{label}: {}", verdict.to_string().to_uppercase());
                    self.labelled(0, &label, verdict_style(*verdict), words);
                }
                None => self.labelled(0, label, Style::new().bold(), words),
            }
        }
        let (secondary, main): (Vec<&Finding>, Vec<_>) = section
            .findings
            .iter()
            .partition(|finding| section.is_secondary(finding) && !self.options.verbose);
        for (index, finding) in main.into_iter().enumerate() {
            let stands_above =
                index == 0 && section.heading.is_none() && report.answer().ends_with(&finding.summary);
            self.finding(finding, if stands_above { "" } else { &finding.summary });
        }
        if !secondary.is_empty() {
            self.blank_line();
        }
        for finding in secondary {
            let line =
                finding.evidence.first().map_or(String::new(), |line| format!(" ({})", report.place(line)));
            let words = leading_clauses(&finding.summary, LONGEST_SECONDARY) + &line;
            self.unwrapped(&tag(finding), severity_style(finding.severity), &words);
        }
    }

    fn finding(&mut self, finding: &Finding, summary: &str) {
        let is_brief = finding.severity == Severity::Note && !self.options.verbose;
        let mut fields = fields(finding);
        if is_brief {
            fields.retain(|(label, _)| matches!(*label, "fix" | ""));
        }
        let is_told = finding.confidence == Confidence::Certain
            || summary.contains("likely")
            || fields.iter().any(|(label, _)| *label == "likely");
        let heading =
            if is_told { summary.to_owned() } else { format!("{summary} ({})", finding.confidence) };
        self.blank_line();
        self.labelled(0, &tag(finding), severity_style(finding.severity), heading.trim_start());
        let most_lines = if is_brief { 1 } else { usize::MAX };
        for line in finding.evidence.iter().take(most_lines) {
            self.evidence(line);
        }
        for (label, text) in &fields {
            match *label {
                "fix" => self.fix(&finding.fix),
                "" => {}
                _ => self.field(label, text),
            }
        }
    }

    fn footer(&mut self, report: &Report) {
        let mut lines = report.footnotes();
        if self.options.verbose {
            lines.extend(report.small_print());
        } else {
            lines.extend(
                report.small_print_in_brief().map(|words| ("also", format!("{words} (-v lists them)"))),
            );
        }
        self.footnotes(&lines);
        let unread = report.lines.damaged_examples.iter().chain(&report.lines.unrecognised_examples);
        unread.for_each(|line| self.evidence(line));
    }
}
