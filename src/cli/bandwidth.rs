//! `ncclscope bandwidth`.

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;

use super::inputs::{Inputs, status_after};
use super::output::Output;
use crate::bandwidth::{Collective, GpuName, Minimum, Nics, Pcie, Plan, Stated};
use crate::config::Config;
use crate::report::{Measurements, TextOptions};
use crate::types::expand_hosts;

/// Say whether nccl-tests measured what the hardware should give, and which host is slow
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Exit status: 0 nothing is low (a table may be unknown), 1 a result is low or wrong, a run failed or a
host is named or suspected, 2 bad usage, an unreadable input or no table.

Examples:
  ncclscope bandwidth all_gather.txt --nics 8x400
  ncclscope bandwidth runs/
  ncclscope bandwidth --plan 'gpu[01-32]' --nics 8x400 | sbatch")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show every table in full, with its figures' sources, and every next run
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hardware: Hardware,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    site: super::site::Flags,
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

/// The flags that supply what the output of nccl-tests lacks.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Hardware, for tables of nccl-tests")]
pub struct Hardware {
    /// Each host's NICs for NCCL, as their number and the Gb/s of each: 8x400
    #[arg(long, value_name = "COUNTxRATE")]
    nics: Option<Nics>,
    /// The GPUs' model, where the table does not name it: H100, MI300X
    #[arg(long, value_name = "MODEL")]
    gpu: Option<GpuName>,
    /// Each GPU's PCIe link, as its generation and lanes: 4x16
    #[arg(long, value_name = "GENxLANES")]
    pcie: Option<Pcie>,
    /// The lowest peak to accept, in place of the hardware's band: 350, or all_gather=350,alltoall=80
    #[arg(long, value_name = "GB/s")]
    min: Option<Minimum>,
    /// The collective, where a table has no name and its columns fit two
    #[arg(long, value_name = "NAME")]
    collective: Option<Collective>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Planning")]
struct Planning {
    /// Print a Slurm script that runs these hosts in pairs and judges them
    #[arg(long, value_name = "HOSTLIST", conflicts_with_all = ["paths", "format"])]
    plan: Option<String>,
    /// How many partners each host gets
    #[arg(long, value_name = "N", default_value_t = 4, requires = "plan", value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// How many GPUs each host has
    #[arg(long, value_name = "N", default_value_t = 8, requires = "plan", value_parser = clap::value_parser!(u8).range(1..=64))]
    gpus: u8,
    /// The program of nccl-tests, built with MPI=1
    #[arg(long, value_name = "PATH", default_value = "all_gather_perf", requires = "plan")]
    program: PathBuf,
}

impl Hardware {
    /// Puts the flags that were given over the site's settings.
    pub fn over(&self, mut config: Config) -> Config {
        let site = std::mem::take(&mut config.expectations.hardware);
        config.expectations.hardware = Stated {
            nics: self.nics.or(site.nics),
            gpu: self.gpu.clone().or(site.gpu),
            pcie: self.pcie.or(site.pcie),
            minimum: self.min.clone().or(site.minimum),
            collective: self.collective,
        };
        config
    }
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let config = args.hardware.over(args.site.config()?);
    if let Some(hosts) = &args.planning.plan {
        args.output.write(args.planning.script(hosts, &config.expectations.hardware)?)?;
        return Ok(0);
    }
    let analysis = args.inputs.analysis()?.config(config);
    let report = analysis.report(&args.inputs.load(&analysis)?)?;
    let measurements = Measurements::new(&report, &args.inputs.paths);
    let status = status_after(&report.unreadable, measurements.has_fault().into());
    if measurements.is_empty() {
        if report.unreadable.is_empty() {
            bail!(
                "the inputs hold no table of nccl-tests or rccl-tests; `ncclscope analyze` says what they do hold"
            );
        }
        return Ok(status);
    }
    match args.format {
        Format::Text => {
            let options = TextOptions { width: args.output.width(), verbose: args.verbose };
            args.output.write_styled(&measurements.text(options))?;
        }
        Format::Json => args.output.write_json(&measurements.document())?,
        Format::Csv => args.output.write(measurements.csv()?)?,
    }
    Ok(status)
}

impl Planning {
    fn script(&self, list: &str, stated: &Stated) -> anyhow::Result<String> {
        let mut hosts = expand_hosts(list).context("--plan")?;
        let mut seen = HashSet::new();
        hosts.retain(|host| seen.insert(host.clone()));
        ensure!(hosts.len() > 1, "--plan needs two hosts or more, as in 'gpu[01-32]'");
        ensure!(!list.contains('.'), "--plan takes Slurm's names for the hosts, without a domain");
        // A bare name is looked up on the hosts, and a path must hold wherever the script is submitted.
        let is_bare = self.program.parent() == Some(Path::new(""));
        let program = if is_bare { self.program.clone() } else { path::absolute(&self.program)? };
        let judge = std::env::current_exe().unwrap_or_else(|_| "ncclscope".into());
        let plan = Plan {
            hosts: &hosts,
            rounds: self.rounds.into(),
            gpus: self.gpus.into(),
            program: &program.to_string_lossy(),
            judge: &judge.to_string_lossy(),
            stated,
        };
        Ok(plan.script()?)
    }
}
