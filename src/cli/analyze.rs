//! `ncclscope analyze`.

use clap::ValueEnum;

use super::inputs::{HostInput, Inputs, parse_host_input, status_after};
use super::output::Output;
use crate::report::{self, TextOptions, Verdict};
use crate::types::{HostName, host_list};

/// Say whether a job is healthy and, if not, why, where and what to do
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Exit status: 0 healthy, 1 degraded, 2 bad usage or unreadable input, 3 failed, 4 inconclusive.

Examples:
  zcat job.log.gz | ncclscope analyze
  ncclscope analyze logs/ topo.xml --host gpu07=lspci.txt
  sbatch --exclude=\"$(ncclscope analyze --drain slurm-4242.out)\" job.sh")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Also read FILE, as evidence from the host NAME; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_host_input)]
    host: Vec<HostInput>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The mildest verdict that gives a status other than 0
    #[arg(long, value_enum, default_value_t, value_name = "VERDICT")]
    fail_on: FailOn,
    /// Show every finding in full, and list harmless messages and skipped checks
    #[arg(short, long)]
    verbose: bool,
    /// Quote the first damaged and unrecognised lines
    #[arg(long)]
    list_unread: bool,
    /// Say whether a GPU buffer of this size, such as 224MiB, fits BAR1
    #[arg(long, value_name = "SIZE", value_parser = super::buffer_size::parse)]
    buffer_size: Option<u64>,
    /// Print only the hosts on which something is broken, as a Slurm host list for `sbatch --exclude`
    #[arg(long, conflicts_with_all = ["format", "culprits"])]
    drain: bool,
    /// Print only the hosts that findings blame, also where the program or the set-up is at fault
    #[arg(long, conflicts_with = "format")]
    culprits: bool,
    #[command(flatten)]
    follow: super::follow::Flags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    site: super::site::Flags,
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum FailOn {
    #[default]
    Degraded,
    Failed,
    Never,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let mut analysis = args
        .inputs
        .analysis_with_hosts(&args.host, &args.output)?
        .list_unread(args.list_unread)
        .config(args.site.config()?);
    analysis.questions.buffer_size = args.buffer_size;
    let loaded = args.follow.load(&args.inputs, &analysis)?;
    let output = args.output;
    let report = analysis.report(&loaded)?;
    // With nothing read at all, a verdict would only distract from the reason.
    let has_nothing = report.inputs.is_empty() && !report.unreadable.is_empty();
    match args.format {
        _ if args.drain => output.write(host_line(&report.drain))?,
        _ if args.culprits => output.write(host_line(&report.culprits))?,
        Format::Text if has_nothing => {}
        Format::Text => output.write_styled(&report::text(
            &report,
            TextOptions { width: output.width(), verbose: args.verbose },
        ))?,
        Format::Json => output.write_json(&report)?,
        Format::Markdown => output.write(report::markdown(&report))?,
        Format::Html => output.write(crate::render::html(&loaded.model, &report)?)?,
    }
    // Freeing a large job piece by piece takes a tenth of the time, and the process is about to end.
    std::mem::forget(loaded);
    Ok(status_after(&report.unreadable, status(report.verdict, args.fail_on)))
}

/// The list goes into shell commands, so a name that no host can have is left out.
pub(super) fn host_line(hosts: &[HostName]) -> String {
    let is_plain = |host: &&HostName| {
        let name = host.as_str();
        !name.starts_with('-')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let list = host_list(hosts.iter().filter(is_plain));
    if list.is_empty() { list } else { list + "\n" }
}

fn status(verdict: Verdict, fail_on: FailOn) -> u8 {
    match (verdict, fail_on) {
        (Verdict::Healthy, _) | (_, FailOn::Never) | (Verdict::Degraded, FailOn::Failed) => 0,
        (Verdict::Degraded, _) => 1,
        (Verdict::Failed, _) => 3,
        (Verdict::Inconclusive, _) => 4,
    }
}
