//! `ncclscope place`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use anyhow::{Context, bail};

use super::machine::Machine;
use super::output::Output;
use crate::host::{Partition, Readings};
use crate::model::HostView;
use crate::topo::place::{self, Launcher, Request};
use crate::topo::{Prediction, Settings, Topology};
use crate::types::CpuSet;

/// Choose GPUs, NICs and cores for a job's ranks
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  ncclscope place topo.xml
  nvidia-smi topo -m | ncclscope place --gpus 4 --among 2-7
  ncclscope place topo.xml --format slurm -- python train.py")]
pub struct Args {
    #[command(flatten)]
    machine: Machine,
    /// Choose the best N GPUs [default: all that are free]
    #[arg(long, value_name = "N")]
    gpus: Option<NonZeroUsize>,
    /// The GPUs that are free, as nvidia-smi or rocm-smi numbers them: 0,2,4-7
    #[arg(long, value_name = "LIST", value_parser = gpu_list)]
    among: Option<CpuSet>,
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
    args.machine.with(None, |view, settings| write(&args, view, settings))
}

fn write(args: &Args, view: &HostView<'_>, settings: Settings) -> anyhow::Result<()> {
    let HostView { topology, host, readings, .. } = view;
    let divided = readings.filter(|readings| !readings.partitions.is_empty());
    let request = Request {
        host: *host,
        count: args.gpus.map(NonZeroUsize::get),
        among: args.among.as_ref().map(|list| list.iter().collect()),
        partitions: divided.map(|readings| partitions(readings, topology, *host)).transpose()?,
        cores: readings.map(cores).unwrap_or_default(),
        port_speeds: readings.map(port_speeds).unwrap_or_default(),
    };
    let fused = topology.fused(&settings);
    let topology = fused.as_ref().unwrap_or(topology);
    let prediction = Prediction::new(topology, Settings::new(settings.version));
    let placement = place::place(&prediction, &request).with_context(|| topology.line.file.to_string())?;
    let script = |launcher| args.output.write(placement.to_script(launcher, &args.command));
    match args.format {
        Format::Text => args.output.write(placement.to_text()),
        Format::Json => args.output.write_json(&placement),
        Format::Slurm => script(Launcher::Slurm),
        Format::Numactl => script(Launcher::Numactl),
        Format::Mpirun => script(Launcher::Mpirun),
    }
}

/// Fabric Manager's partitions by GPU number. It names GPUs by module id, which follows no fixed order.
fn partitions(readings: &Readings, topology: &Topology, host: usize) -> anyhow::Result<Vec<Vec<u32>>> {
    let gpus = &readings.smi.gpus;
    if gpus.iter().all(|gpu| gpu.module_id.is_none()) {
        bail!("Fabric Manager's partitions name GPUs by module id; give the output of `nvidia-smi -q` too");
    }
    let number = |&module: &u32| {
        let position =
            gpus.iter().position(|gpu| gpu.module_id.as_ref().is_some_and(|id| id.value == module))?;
        let by_address = gpus[position].bus_id.as_ref().and_then(|bus| topology.gpu_at(host, bus.value));
        Some(by_address.map_or(position as u32, |gpu| topology.device_number(gpu)))
    };
    let numbered = |partition: &Partition| partition.modules.iter().map(number).collect();
    Ok(readings.partitions.iter().filter_map(numbered).collect())
}

/// The threads of each core.
fn cores(readings: &Readings) -> Vec<CpuSet> {
    let layout = &readings.cpus;
    let cpus = layout.nodes.values().flat_map(|node| node.value.iter()).chain(layout.rows.keys().copied());
    let cores: BTreeSet<_> = cpus.filter_map(|cpu| layout.siblings_of(cpu)).collect();
    cores.into_iter().collect()
}

fn port_speeds(readings: &Readings) -> BTreeMap<String, f32> {
    let mut speeds = BTreeMap::new();
    for port in readings.ib_ports.iter().filter(|port| port.is_active() != Some(false)) {
        let gigabits = port.rate.as_ref().map_or(0.0, |rate| rate.value as f32);
        *speeds.entry(port.device.clone()).or_default() += gigabits / 8.0;
    }
    speeds
}
