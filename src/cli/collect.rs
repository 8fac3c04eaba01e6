//! `ncclscope collect`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::output::Output;
use crate::collect::{self, Collection, Machine};
use crate::host::Outcome;
use crate::text::wrapped;
use crate::types::words::{printable, shell_word};

/// Gather this host's evidence into an archive for `analyze`
///
/// Runs nvidia-smi, lspci, lscpu, ibstat, dmesg and the like, and records limits and the NCCL_*, CUFILE_*,
/// FI_* and CUDA_VISIBLE_DEVICES variables. It only reads. Run it where the job runs: in its container or
/// allocation. Root is not needed, but ACS is hidden without it.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mkdir hosts && srun --ntasks-per-node=1 ncclscope collect -o hosts\n  \
                        ncclscope analyze job.log hosts")]
pub struct Args {
    /// The archive, a folder for it, or - for standard output [default: ncclscope-HOST.tar.gz]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// The host's name, if the job's log knows it by another
    #[arg(long, value_name = "HOST")]
    name: Option<String>,

    /// How long each command may take
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,

    /// Find /proc, /sys, /etc and the rest under this folder, as in a debug pod
    #[arg(long, value_name = "DIR", default_value = "/")]
    sysroot: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    ensure!(args.sysroot.is_dir(), "--sysroot {} is not a folder", args.sysroot.display());
    let host = collect::host_name(args.name.as_deref())?;
    let name = format!("ncclscope-{host}.tar.gz");
    let path = args.output.unwrap_or_else(|| PathBuf::from(&name));
    let output = Output::for_binary(path, &name, "an archive")?;
    let machine = Machine::new(std::path::absolute(args.sysroot)?, Duration::from_secs(args.timeout));
    let collection = collect::gather(host, machine);
    output.write(collection.archive().context("cannot build the archive")?)?;
    let _ = io::stderr().write_all(account(&collection, &output).as_bytes());
    Ok(0)
}

/// What was gathered and what was not, for standard error.
fn account(collection: &Collection, output: &Output) -> String {
    let mut lines = Vec::new();
    for outcome in [Outcome::Ok, Outcome::Missing, Outcome::Refused, Outcome::Failed, Outcome::TimedOut] {
        let members = collection.members.iter().filter(|member| member.probe.outcome == outcome);
        let names: Vec<_> = members.map(|member| member.name).collect();
        if !names.is_empty() {
            lines.push((outcome.to_string(), names.join(", ")));
        }
    }
    if !collection.as_root {
        lines.push(("note".into(), "without root, lspci hides ACS; rerun with sudo -E to check it".into()));
    }
    let wrap =
        |(label, text): &(String, String)| wrapped(text, 80, &format!("{label:<11}"), &" ".repeat(11)) + "\n";
    let mut account: String = lines.iter().map(wrap).collect();
    if let Some(path) = output.path() {
        let path = path.to_string_lossy();
        account +=
            &format!("wrote      {}\nnext       ncclscope analyze {}\n", printable(&path), shell_word(&path));
    }
    account
}
