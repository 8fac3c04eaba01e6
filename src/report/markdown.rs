//! The report for a bug tracker.

use super::sections::{Heading, fields};
use super::{Report, place};
use crate::finding::{Confidence, Finding};
use crate::types::Evidence;
use crate::types::words::printable;

pub fn markdown(report: &Report) -> String {
    let mut text = format!("## {}: {}\n", report.verdict.to_string().to_uppercase(), prose(&report.answer()));
    let setting = report.setting();
    if !setting.is_empty() {
        text += &format!("\n{}\n", prose(&setting));
    }
    for section in report.sections() {
        text.extend(section.heading.iter().map(heading));
        let (secondary, main): (Vec<_>, Vec<_>) =
            section.findings.iter().partition(|one| section.is_secondary(one));
        text.extend(main.into_iter().map(finding));
        if !secondary.is_empty() {
            text += "\n### Other findings\n\n";
        }
        for Finding { severity, rule, summary, .. } in secondary {
            text += &format!("- {severity} `{rule}`: {}\n", prose(summary));
        }
    }
    if report.is_only_harmless() {
        for entry in &report.harmless {
            text += &format!("\n### harmless\n{}\n{}", quotation(&[&entry.evidence]), list(&entry.fields()));
        }
    }
    let footnotes = report.footnotes_with_unreadable();
    if !footnotes.is_empty() {
        text += &format!("\n---\n\n{}", list(&footnotes));
    }
    if let Some(brief) = report.small_print_in_brief() {
        text += &format!(
            "\n<details><summary>{brief}</summary>\n\n{}\n</details>\n",
            list(&report.small_print())
        );
    }
    let unread: Vec<_> =
        report.lines.damaged_examples.iter().chain(&report.lines.unrecognised_examples).collect();
    text + &quotation(&unread) + &format!("\nFrom ncclscope {}.\n", env!("CARGO_PKG_VERSION"))
}

fn heading(Heading { label, verdict, words }: &Heading) -> String {
    let verdict = verdict.map_or(String::new(), |verdict| format!(": {verdict}"));
    format!("\n**{label}{verdict}** {}\n", prose(words))
}

fn finding(finding: &Finding) -> String {
    let Finding { severity, rule, confidence, summary, evidence, .. } = finding;
    let quoted = quotation(&evidence.iter().collect::<Vec<_>>());
    let how_sure =
        if *confidence == Confidence::Certain { String::new() } else { format!(" ({confidence})") };
    format!("\n### {severity} `{rule}`\n\n{}{how_sure}\n{quoted}\n{}", prose(summary), list(&fields(finding)))
}

fn list(items: &[(&str, String)]) -> String {
    let item = |(label, text): &(&str, String)| match label.is_empty() {
        true => format!("  - {}\n", prose(text)),
        false => format!("- **{label}:** {}\n", prose(text)),
    };
    items.iter().map(item).collect()
}

/// Lines in a fence that none of them can close.
pub fn quotation(lines: &[&Evidence]) -> String {
    let body: String = lines
        .iter()
        .map(|line| format!("{}\n", printable(&format!("{}  {}", place(line), line.text))))
        .collect();
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if lines.is_empty() { body } else { format!("\n{fence}text\n{body}{fence}\n") }
}

/// Text for the middle of a line. Code spans stay, since all in them is text; other markup is escaped.
pub fn prose(text: &str) -> String {
    let text = printable(text);
    let pieces: Vec<_> = text.split('`').collect();
    if pieces.len() % 2 == 0 || text.contains("``") {
        return escaped(&text);
    }
    let piece =
        |(index, piece): (usize, &&str)| if index % 2 == 1 { format!("`{piece}`") } else { escaped(piece) };
    pieces.iter().enumerate().map(piece).collect()
}

fn escaped(text: &str) -> String {
    let mut out = String::new();
    for (at, c) in text.char_indices() {
        let is_word = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
        let in_word = || is_word(text[..at].chars().next_back()) && is_word(text[at + 1..].chars().next());
        if r"\`*[]<>&#|~$@".contains(c) || (c == '_' && !in_word()) || text[at..].starts_with("://") {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_code_is_kept() {
        assert_eq!(
            prose("set NCCL_IB_HCA on <b>[a](b) _x_; run `a <b>`"),
            r"set NCCL_IB_HCA on \<b\>\[a\](b) \_x\_; run `a <b>`"
        );
        assert_eq!(prose("a`<i>"), r"a\`\<i\>");
        assert_eq!(prose("``<i>`a`"), r"\`\`\<i\>\`a\`");
    }

    #[test]
    fn a_line_cannot_close_its_fence() {
        let line = Evidence::new(&"-".into(), 3, "````\x1b");
        assert_eq!(quotation(&[&line]), "\n`````text\nstdin:3  ````\u{fffd}\n`````\n");
    }
}
