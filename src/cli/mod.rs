//! Flags and exit statuses. One file a command; none of them judges or parses anything.

mod analyze;
mod bandwidth;
mod buffer_size;
mod check;
mod collect;
mod destination;
mod diff;
mod documents;
mod explain;
mod follow;
mod inputs;
mod jobs;
mod machine;
mod mistakes;
mod output;
mod place;
mod progress;
mod redact;
mod render;
mod show;
mod site;
mod summarize;
mod topo;
mod trim;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::types::words::printable;

/// Bad usage, or an input that cannot be read.
const CANNOT_WORK: u8 = 2;

/// Tells whether an NCCL job is healthy and, if not, why, where and what to do.
#[derive(Debug, Parser)]
#[command(name = "ncclscope", version, max_term_width = 100)]
#[command(after_help = "Example:\n  zcat job.log.gz | ncclscope analyze")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Analyze(analyze::Args),
    Jobs(jobs::Args),
    Bandwidth(bandwidth::Args),
    Show(show::Args),
    Render(render::Args),
    Topo(topo::Args),
    Trim(trim::Args),
    Check(check::Args),
    Place(place::Args),
    Diff(diff::Args),
    Collect(collect::Args),
    Summarize(summarize::Args),
    Redact(redact::Args),
    Explain(explain::Args),
    Schema(documents::Schema),
    Completions(documents::Completions),
    Man(documents::Man),
}

/// Runs the `ncclscope` command with this process's arguments and returns its exit status.
pub fn run_command_line() -> ExitCode {
    if let Some(status) = follow::tee_if_asked() {
        return ExitCode::from(status);
    }
    match parse().and_then(run) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            complain(&format!("{error:#}"));
            ExitCode::from(CANNOT_WORK)
        }
    }
}

fn parse() -> anyhow::Result<Command> {
    let mut root = Cli::command();
    let matches = root
        .try_get_matches_from_mut(std::env::args_os())
        .unwrap_or_else(|error| mistakes::with_tip(error).exit());
    if let Some((name, own)) = matches.subcommand()
        && let Some(command) = root.find_subcommand(name)
    {
        destination::check(command, own)?;
    }
    Ok(Cli::from_arg_matches(&matches)?.command)
}

fn run(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Analyze(args) => analyze::run(args),
        Command::Jobs(args) => jobs::run(args),
        Command::Bandwidth(args) => bandwidth::run(args),
        Command::Show(args) => show::run(args),
        Command::Render(args) => render::run(args),
        Command::Topo(args) => topo::run(args),
        Command::Trim(args) => trim::run(args),
        Command::Check(args) => check::run(args),
        Command::Place(args) => place::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Collect(args) => collect::run(args),
        Command::Summarize(args) => summarize::run(args),
        Command::Redact(args) => redact::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Schema(args) => args.run(),
        Command::Completions(args) => args.run(Cli::command()),
        Command::Man(args) => args.run(Cli::command()),
    }
}

/// Writes to standard error, which may be closed.
fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "ncclscope: {}", lines.join("\n"));
}
