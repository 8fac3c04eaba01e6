//! `ncclscope place`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;

use super::machine::{self, Release};
use super::output::Output;
use crate::topo::place::{self, Launcher, Request};
use crate::topo::{Prediction, Settings};
use crate::types::CpuSet;

/// Choose GPUs, NICs and cores for a job's ranks
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  ncclscope place topo.xml
  ncclscope place topo.xml --gpus 4 --among 2-7
  ncclscope place topo.xml --format slurm -- python train.py")]
pub struct Args {
    /// Topology XML; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Choose the best N GPUs [default: all that are free]
    #[arg(long, value_name = "N")]
    gpus: Option<NonZeroUsize>,
    /// The GPUs that are free, as nvidia-smi numbers them: 0,2,4-7
    #[arg(long, value_name = "LIST", value_parser = gpu_list)]
    among: Option<CpuSet>,
    /// Place on this host of an NVLink domain, counted from 0
    #[arg(long, value_name = "N")]
    host: Option<usize>,
    #[command(flatten)]
    release: Release,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    output: Output,
    /// What the script runs [default: the script's own arguments]
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Slurm,
    Numactl,
    Mpirun,
}

/// Lists of GPUs are written as lists of CPUs are.
fn gpu_list(text: &str) -> Result<CpuSet, &'static str> {
    text.parse().ok().filter(|list: &CpuSet| !list.is_empty()).ok_or("write a list of GPUs such as 0,2,4-7")
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    args.output.spare([&args.file])?;
    let topology = machine::read_topology(&args.file)?;
    let request = Request {
        host: machine::host_number(&topology, args.host)?,
        count: args.gpus.map(NonZeroUsize::get),
        among: args.among.map(|list| list.iter().collect()),
        partitions: None,
    };
    let prediction = Prediction::new(&topology, Settings::new(args.release.or(None)?));
    let placement = place::place(&prediction, &request).with_context(|| args.file.display().to_string())?;
    let script = |launcher| args.output.write(placement.to_script(launcher, &args.command));
    match args.format {
        Format::Text => args.output.write(placement.to_text())?,
        Format::Json => args.output.write_json(&placement)?,
        Format::Slurm => script(Launcher::Slurm)?,
        Format::Numactl => script(Launcher::Numactl)?,
        Format::Mpirun => script(Launcher::Mpirun)?,
    }
    Ok(0)
}
