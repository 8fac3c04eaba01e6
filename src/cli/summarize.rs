//! `ncclscope summarize`.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::inputs::{Inputs, status_after};
use super::output::Output;
use super::progress;
use crate::{collect, store};

/// Shrink logs where they lie, to a small file that other commands read as they read the logs
///
/// A summary holds observations and the lines that may be cited, and no findings. Summarize each node's
/// files on that node, then give all the summaries to one `analyze`.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  mkdir nodes && srun --ntasks-per-node=1 ncclscope summarize /tmp/nccl -o nodes\n  \
                        ncclscope analyze nodes"
)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The summary, or a folder for NODE.ncclsum [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// What to call this node where files of several nodes have one path [default: the host's name]
    #[arg(long, value_name = "NODE")]
    name: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let node = collect::host_name(args.name.as_deref())?;
    let file_name = format!("{node}.{}", store::EXTENSION);
    let output = Output::for_binary(args.output.unwrap_or_else(|| "-".into()), &file_name, "a summary")?;
    // Where -o names a folder, `destination::check` has not seen this file.
    output.refuse_if_input(&args.inputs.paths)?;
    let analysis = args.inputs.analysis()?;
    if !analysis.reports_all_runs() {
        bail!("a summary holds every run; give --run to the command that reads it");
    }
    let pool = analysis.pool()?;
    let (gathered, unreadable) =
        progress::while_reading(&args.inputs.paths, &analysis.progress, || analysis.gather(&pool));
    if gathered.is_empty() && unreadable.is_empty() {
        bail!("there is no file to summarize");
    }
    // Even with nothing read, the summary tells the node's trouble to whoever analyzes it.
    output.write(store::encode(&gathered, &unreadable, &node).context("cannot build the summary")?)?;
    Ok(status_after(&unreadable, 0))
}
