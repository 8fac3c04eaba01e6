//! Flags and exit statuses. One file a command; none of them judges or parses anything.

mod check;
mod collect;
mod machine;
mod output;
mod place;
mod topo;
mod trim;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Topo(topo::Args),
    Trim(trim::Args),
    Check(check::Args),
    Place(place::Args),
    Collect(collect::Args),
}

/// Runs the `ncclscope` command with this process's arguments and returns its exit status.
pub fn run_command_line() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            complain(&format!("{error:#}"));
            ExitCode::from(CANNOT_WORK)
        }
    }
}

fn run(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Topo(args) => topo::run(args),
        Command::Trim(args) => trim::run(args),
        Command::Check(args) => check::run(args),
        Command::Place(args) => place::run(args),
        Command::Collect(args) => collect::run(args),
    }
}

/// Writes to standard error, which may be closed.
fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "ncclscope: {}", lines.join("\n"));
}
