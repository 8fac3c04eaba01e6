//! Summaries, running jobs, the cluster scripts and the limits, through the binary.

mod all_to_all;
#[path = "../common/mod.rs"]
mod common;
mod follow;
mod kubectl;
mod limits;
mod summaries;
mod tee;
mod watcher;

use std::path::Path;

use common::{Run, column, command, folder_of, gzip, text_of};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ncclscope");

/// Runs a command line, whose words hold no spaces, in `folder`.
fn run_in(folder: impl AsRef<Path>, line: &str, input: impl Into<Vec<u8>>) -> Run {
    Run::of(command(line).current_dir(folder).write_stdin(input))
}

/// The text of a gzipped sample, such as `captured/jobs/mismatch`.
fn sample(name: &str) -> String {
    text_of(format!("samples/{name}.log.gz"))
}

/// The lines of each host of a job in which the second lacks a NIC.
fn two_hosts() -> [String; 2] {
    let text = sample("simulated/jobs/one-host-missing-nic");
    let is_first = |line: &&str| line.starts_with("gpu01:");
    let (first, second): (String, String) = text.split_inclusive('\n').partition(is_first);
    [first, second]
}
