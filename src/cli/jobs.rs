//! `ncclscope jobs`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::bail;
use clap::ValueEnum;
use regex::Regex;

use super::analyze::host_line;
use super::inputs::Inputs;
use super::output::Output;
use super::{CANNOT_WORK, complain, progress};
use crate::finding::Owner;
use crate::jobs::{self, Filter, Options, output};
use crate::report::Verdict;
use crate::rules;
use crate::types::words::closest;
use crate::types::{HostName, ParseError, Time, expand_hosts};

/// With the hosts and the causes above them, these fill about one screen.
const ROWS_ON_A_TERMINAL: usize = 20;
const MOST_COMPLAINTS: usize = 20;

/// Say which of many jobs failed, whose fault it was, and which hosts to drain
///
/// Files are grouped by the job id in their own or their folder's name, and each job is judged as `analyze`
/// would judge it alone. The output of `sacct --parsable2` among the inputs adds hosts, times and endings.
#[derive(Debug, clap::Args)]
#[command(mut_arg("run", |run| run.hide(true)))]
#[command(mut_arg("threads", |threads| threads.help("How many jobs are judged at once [default: the cores, at most 8]")))]
#[command(after_help = "\
Exit status: 0 no host to drain, 1 a host to drain, 2 bad usage or an input that is missing or broken.

Examples:
  ncclscope jobs logs/ --since 7d
  sacct -a -D -P -S now-7days -o JobID,JobName,User,State,ExitCode,Start,End,NodeList,AllocTRES |
    ncclscope jobs logs/ - --format html -o week.html")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Take the job's id from each path that this matches: its first group, or else the whole match
    #[arg(long, value_name = "REGEX")]
    group_by: Option<Regex>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The most jobs that the text lists, or 0 for all jobs and causes [default: 20 on a terminal, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print only the hosts to drain: as a Slurm host list, or with --format csv one row each
    #[arg(long)]
    drain: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    site: super::site::Flags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which jobs to list (the hosts are always judged by all)")]
struct Filters {
    /// failed, degraded, inconclusive or healthy; several may be joined by commas
    #[arg(long, value_delimiter = ',', value_parser = parse_verdict)]
    verdict: Vec<Verdict>,
    /// host, fabric, setup, application or unknown; several may be joined by commas
    #[arg(long, value_delimiter = ',', value_parser = parse_owner)]
    owner: Vec<Owner>,
    /// Those with an error or a warning of this rule; several may be joined by commas
    #[arg(long, value_delimiter = ',')]
    rule: Vec<String>,
    /// Those that ran on any host of a Slurm host list
    #[arg(long, value_name = "HOSTS", value_parser = expand_hosts)]
    host: Vec<std::vec::Vec<HostName>>,
    /// Those that ended at or after a date, a time, or a while ago: 2026-03-02, 2026-03-02T08:00, 7d, 12h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// Those that started before it
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Prometheus,
    Html,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    if args.drain && !matches!(args.format, Format::Text | Format::Csv) {
        bail!("--drain prints text or csv; the other formats always hold the hosts to drain");
    }
    let is_terminal = args.output.is_terminal();
    let mut paths = args.inputs.paths;
    if paths.is_empty() && io::stdin().is_terminal() {
        bail!("no input: name a folder of job outputs, as in `ncclscope jobs logs/`");
    } else if paths.is_empty() {
        paths.push(PathBuf::from("-"));
    }
    let analysis = args.inputs.reading.analysis()?.config(args.site.config()?);
    if !analysis.reports_all_runs() {
        bail!("a job's attempts stay together; give --run to `analyze`");
    }
    let options = Options {
        group_by: args.group_by,
        filter: args.filters.into_filter(analysis.grammar.is_some())?,
        keeps_findings: args.format == Format::Html,
    };
    let report =
        progress::while_reading(&paths, &analysis.progress, || jobs::survey(&paths, &analysis, &options))?;

    let output = &args.output;
    match args.format {
        Format::Csv if args.drain => output.write(output::drain_csv(&report)?)?,
        _ if args.drain => output.write(host_line(&report.hosts_to_drain()))?,
        Format::Text if report.has_no_jobs() && report.is_incomplete => {}
        Format::Text => {
            let limit = args.limit.or(is_terminal.then_some(ROWS_ON_A_TERMINAL)).filter(|&limit| limit > 0);
            output.write_styled(&output::text(&report, output.width(), limit.unwrap_or(usize::MAX)))?;
        }
        Format::Json => output.write_json(&report)?,
        Format::Csv => output.write(output::jobs_csv(&report)?)?,
        Format::Prometheus => output.write(output::prometheus(&report))?,
        Format::Html => output.write(output::html(&report)?)?,
    }
    // The text and the page say these themselves.
    if args.drain || !matches!(args.format, Format::Text | Format::Html) {
        report.lacking_streams().iter().for_each(|words| complain(words));
    }
    if report.has_no_jobs() && !report.is_incomplete {
        complain("the inputs hold no job's output");
    }
    for problem in report.unreadable.iter().take(MOST_COMPLAINTS) {
        complain(&format!("cannot read {problem}"));
    }
    if report.unreadable.len() > MOST_COMPLAINTS {
        complain(&format!("and {} more, which the JSON lists", report.unreadable.len() - MOST_COMPLAINTS));
    }
    Ok(if report.is_incomplete { CANNOT_WORK } else { u8::from(!report.hosts_to_drain().is_empty()) })
}

impl Filters {
    /// A site's grammar may bring rules of its own.
    fn into_filter(self, has_own_grammar: bool) -> anyhow::Result<Filter> {
        if let Some(unknown) = self.rule.iter().find(|name| !has_own_grammar && rules::named(name).is_none())
        {
            match closest(unknown, rules::all().map(|rule| rule.name)) {
                Some(rule) => bail!("there is no rule `{unknown}`; did you mean `{rule}`?"),
                None => bail!("there is no rule `{unknown}`; `ncclscope explain` lists them"),
            }
        }
        Ok(Filter {
            verdicts: self.verdict,
            owners: self.owner,
            rules: self.rule,
            hosts: self.host.into_iter().flatten().collect(),
            since: self.since,
            until: self.until,
            now: Time::local(jiff::Timestamp::now()),
        })
    }
}

fn parse_verdict(text: &str) -> Result<Verdict, ParseError> {
    let found = jobs::VERDICTS.into_iter().find(|verdict| verdict.to_string() == text);
    found.ok_or_else(|| ParseError::new(text, "failed, degraded, inconclusive or healthy"))
}

fn parse_owner(text: &str) -> Result<Owner, ParseError> {
    let found = serde_json::from_value(text.into());
    found.map_err(|_| ParseError::new(text, "host, fabric, setup, application or unknown"))
}

fn parse_time(text: &str) -> Result<Time, ParseError> {
    let ago = || {
        let span: jiff::Span = text.parse().ok()?;
        Time::of(jiff::ZonedDateTime::now().checked_sub(span.abs()).ok()?.datetime())
    };
    let time = text.parse().ok().and_then(Time::of).or_else(ago);
    time.ok_or_else(|| ParseError::new(text, "a time such as 2026-03-02, 2026-03-02T08:00, 7d or 12h"))
}
