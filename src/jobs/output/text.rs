//! The jobs for a terminal: what to do, then the causes, then one row a job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};

use super::super::JobsReport;
use super::super::causes::Cause;
use super::super::job::Job;
use super::super::suspects::Suspect;
use super::{MOST_REPEATS, word};
use crate::report::{Page, TextOptions, verdict_style};
use crate::text::styled_table;
use crate::types::words::{clip, counted, printable};
use crate::types::{JobId, host_list};

const LABEL_WIDTH: usize = 9;
const MOST_CAUSES: usize = 8;
const RARER_RULES_NAMED: usize = 3;
const EXAMPLE_INDENT: &str = "        ";
const NARROWEST_LAST_COLUMN: usize = 24;
const LONGEST_ID: usize = 40;

/// `limit` is the most rows of jobs. With colour codes, for the caller to strip where they are unwanted.
pub fn text(report: &JobsReport, width: usize, limit: usize) -> String {
    let options = TextOptions { width, ..TextOptions::default() };
    let mut page = Page::new(options);
    page.labelled(6, "JOBS", Style::new().bold(), &report.headline());
    if let Some(period) = report.period() {
        page.labelled(6, "    ", Style::new(), &period);
    }
    if !report.unread_streams.is_empty() {
        page.labelled(
            6,
            "    ",
            AnsiColor::Yellow.on_default(),
            "some jobs' other streams were not given; see the note below",
        );
    }
    page.blank_line();
    hosts(&mut page, report);

    let mut footer = Page::new(options);
    let mut notes = report.caveats();
    let most_causes = if limit == usize::MAX { usize::MAX } else { MOST_CAUSES };
    let (shown, rarer) = report.causes.split_at(most_causes.min(report.causes.len()));
    if !rarer.is_empty() {
        notes.push(format!("{} not shown: {}", counted(rarer.len(), "rarer cause"), by_rule(rarer)));
    }
    if report.jobs.len() > limit {
        notes.push(format!("{} not shown; --limit 0 lists all", counted(report.jobs.len() - limit, "job")));
    }
    notes.iter().for_each(|note| footer.labelled(6, "note", Style::new().dimmed(), note));
    let parts = [page.finish(), causes(shown, width), jobs(report, width, limit), footer.finish()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn hosts(page: &mut Page, report: &JobsReport) {
    let line = |page: &mut Page, label: &str, colour: AnsiColor, text: &str| {
        page.labelled(LABEL_WIDTH + 2, &format!("{label:LABEL_WIDTH$}"), colour.on_default().bold(), text);
    };
    if report.drain.is_empty() {
        line(page, "drain", AnsiColor::Green, "no host");
    }
    for entry in &report.drain {
        let text = format!("{}: {} {}: {}", entry.host, entry.rule, entry.history(), entry.summary);
        line(page, "drain", AnsiColor::Red, &text);
        entry.evidence.iter().for_each(|evidence| page.evidence(evidence));
    }
    for Suspect { host, or, summary, confirm, .. } in report.suspects.iter().chain(&report.suspect_groups) {
        let who = if or.is_empty() {
            host.to_string()
        } else {
            format!("one of {}", host_list(or.iter().chain([host])))
        };
        line(page, "suspect", AnsiColor::Yellow, &format!("{who}: {summary}"));
        page.field("confirm", confirm);
    }
    for repeat in report.repeats.iter().take(MOST_REPEATS) {
        line(page, "repeats", AnsiColor::Cyan, &repeat.words());
    }
    for entry in &report.recovered {
        line(page, "recovered", AnsiColor::Green, &format!("{}: {}", entry.host, entry.history()));
    }
}

/// Under each cause stands its latest failure, which tells one rule's kinds apart.
fn causes(causes: &[Cause], width: usize) -> String {
    let row = |cause: &Cause| {
        ([cause.jobs.len().to_string(), cause.cost(), word(cause.owner), cause.rule.into()], Style::new())
    };
    let mut lines =
        table(["FAILED", "GPU-HOURS", "OWNER", "CAUSE"], causes.iter().map(row).collect(), usize::MAX)
            .into_iter();
    let header = lines.next().unwrap_or_default();
    let dim = Style::new().dimmed();
    let with_example = |(line, cause): (String, &Cause)| {
        let latest =
            cause.jobs.last().map(|id| format!("{}: {}", short(id), cause.summary)).unwrap_or_default();
        format!(
            "{line}{EXAMPLE_INDENT}{dim}{}{dim:#}\n",
            cut(&printable(&latest), width - EXAMPLE_INDENT.len())
        )
    };
    header + &lines.zip(causes).map(with_example).collect::<String>()
}

/// Many causes of one rule, such as exceptions, can together outweigh any that is shown.
fn by_rule(causes: &[Cause]) -> String {
    let mut jobs = BTreeMap::<&str, usize>::new();
    for cause in causes {
        *jobs.entry(cause.rule).or_default() += cause.jobs.len();
    }
    let mut rules: Vec<_> = jobs.into_iter().collect();
    rules.sort_by_key(|&(_, jobs)| Reverse(jobs));
    let named = rules
        .iter()
        .take(RARER_RULES_NAMED)
        .map(|&(rule, jobs)| format!("{rule} in {}", counted(jobs, "job")));
    let others = if rules.len() > RARER_RULES_NAMED { ", and others" } else { "" };
    format!("{}{others}; --limit 0 lists all", named.collect::<Vec<_>>().join(", "))
}

/// A file's stem may be of any length, and either end may tell it from others.
fn short(id: &JobId) -> String {
    let id: Vec<_> = id.to_string().chars().collect();
    if id.len() <= LONGEST_ID {
        return id.iter().collect();
    }
    let kept = (LONGEST_ID - 3) / 2;
    id[..kept].iter().chain(&['.'; 3]).chain(&id[id.len() - kept..]).collect()
}

fn cut(text: &str, most: usize) -> String {
    if text.len() > most { format!("{}...", clip(text, most - 3)) } else { text.to_owned() }
}

fn jobs(report: &JobsReport, width: usize, limit: usize) -> String {
    let row = |job: &Job| {
        let cause = job.cause().unwrap_or_default();
        let cause = if cause.is_empty() && !job.unreadable.is_empty() { "(unreadable)" } else { cause };
        let hosts = host_list(&job.hosts);
        let cells = [
            short(&job.id),
            word(job.verdict),
            word(job.ending),
            cause.into(),
            word(job.owner),
            word(job.retry),
            hosts,
        ];
        (cells, verdict_style(job.verdict))
    };
    let rows = report.jobs.iter().take(limit).map(row).collect();
    table(["JOB", "VERDICT", "ENDING", "CAUSE", "OWNER", "RETRY", "HOSTS"], rows, width).concat()
}

/// A row's style is for its second cell. The last column is cut to fit, and empty columns are left out.
fn table<const N: usize>(header: [&str; N], rows: Vec<([String; N], Style)>, width: usize) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let widest =
        |column: usize| rows.iter().map(|(cells, _)| cells[column].chars().count()).max().unwrap_or(0);
    let columns = (0..N).filter(|&column| widest(column) > 0);
    let columns: Vec<_> = columns.map(|column| (column, widest(column).max(header[column].len()))).collect();
    let used: usize = columns.iter().filter(|(column, _)| column + 1 < N).map(|(_, width)| width + 2).sum();
    let room = width.saturating_sub(used).max(NARROWEST_LAST_COLUMN);
    let line = |cells: [&str; N], style: Style| {
        let cell = |&(column, _): &(usize, usize)| {
            let text = if cells[column].is_empty() { "-".into() } else { printable(cells[column]) };
            match column {
                _ if column + 1 == N => cut(&text, room),
                1 => format!("{style}{text}{style:#}"),
                _ => text.into_owned(),
            }
        };
        columns.iter().map(cell).collect::<Vec<_>>()
    };
    let body = rows.iter().map(|(cells, style)| line(cells.each_ref().map(String::as_str), *style));
    let text = styled_table(&[line(header, Style::new())].into_iter().chain(body).collect::<Vec<_>>());
    let (heading, body) = text.split_once('\n').unwrap_or_default();
    let dim = Style::new().dimmed();
    [format!("{dim}{heading}{dim:#}\n")]
        .into_iter()
        .chain(body.split_inclusive('\n').map(str::to_owned))
        .collect()
}
