//! `ncclscope topo`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::machine::{self, Format, Machine};
use super::output::Output;
use crate::bandwidth::{Expected, expected_on};
use crate::model::HostView;
use crate::report::expected_text;
use crate::topo::overlay::{Dump, Effects};
use crate::topo::{Gpu, Prediction, SettingError, Settings, Topology, view};
use crate::types::words::closest;
use crate::types::{Rank, rank_list};

/// Show a machine, and what NCCL will do on it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  ncclscope topo topo.xml
  ncclscope topo topo.xml --nccl 2.21.5 --set NCCL_P2P_LEVEL=PXB
  ncclscope topo dump.xml --with topo.xml
  ncclscope topo job.log --rank 3
  nvidia-smi topo -m | ncclscope topo")]
pub struct Args {
    #[command(flatten)]
    machine: Machine,
    /// Predict as if this variable were set; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<String>,
    /// Show the machine of a dump as NCCL will see it under this NCCL_TOPO_FILE
    #[arg(long, value_name = "TOPO_FILE")]
    with: Option<PathBuf>,
    /// Predict for a job that also has ranks on other hosts
    #[arg(long)]
    multi_node: bool,
    /// Show only this rank's GPU, cores and nearest NICs
    #[arg(long, value_name = "N", conflicts_with = "host")]
    rank: Option<u32>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    output: Output,
}

#[derive(serde::Serialize)]
struct Document {
    #[serde(flatten)]
    report: view::Report,
    expected_busbw: Vec<Expected>,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    args.machine.with(args.rank.map(Rank), |view, settings| show(&args, view, settings))
}

fn show(args: &Args, view: &HostView<'_>, mut settings: Settings) -> anyhow::Result<()> {
    let host = view.host;
    settings.spans_hosts |= args.multi_node;
    args.settings.iter().try_for_each(|assignment| set(&mut settings, assignment))?;
    let (changed, effects) = args.with.as_ref().map(|file| under(view, file, &settings)).transpose()?.unzip();
    let topology = changed.as_ref().unwrap_or(&view.topology);
    let find = |rank| {
        let known = rank_list(topology.gpus.iter().map(|gpu| gpu.rank_or_position()));
        topology
            .gpu_of_rank(Rank(rank))
            .with_context(|| format!("there is no rank {rank}; the ranks are [{known}]"))
    };
    let only = args.rank.map(find).transpose()?;
    let host_shown = only.map_or(host, |gpu| gpu.slot.host);
    let fused = topology.fused(&settings);
    let as_used = Prediction::new(fused.as_ref().unwrap_or(topology), settings.clone());
    let expected_busbw = expected_on(topology, host_shown, view.readings);
    if let Format::Json = args.format {
        let is_wanted = |gpu: &Gpu| {
            only.is_none_or(|only| only.index == gpu.index)
                && (args.machine.host.is_none() || gpu.slot.host == host)
        };
        let report = view::Report::new(&Prediction::new(topology, settings), is_wanted)
            .with_fused(fused.as_ref().map(|_| view::Report::new(&as_used, is_wanted)))
            .with_effects(effects);
        return args.output.write_json(&Document { report, expected_busbw });
    }
    let title = view.name.map(|name| view::paragraph(name.as_str())).unwrap_or_default();
    let body = only.map_or_else(
        || view::machine(&as_used, host) + &expected_text(&expected_busbw),
        |gpu| view::one_gpu(&as_used, gpu),
    );
    let changes = effects.map(|effects| format!("\n{}", effects.to_text(host_shown)));
    args.output.write(title + &body + &changes.unwrap_or_default())
}

fn under(view: &HostView<'_>, file: &Path, settings: &Settings) -> anyhow::Result<(Topology, Effects)> {
    let dump = Dump::of(&view.topology).with_context(|| format!("--with: {}", view.topology.line.file))?;
    let name = file.to_string_lossy();
    let overlay =
        dump.under(&name, &machine::read_bytes(file)?, settings.version).context(name.to_string())?;
    let effects = overlay.effects(settings);
    Ok((overlay.after, effects))
}

/// A value that NCCL would ignore is part of the answer. A name that we do not know is bad usage.
fn set(settings: &mut Settings, assignment: &str) -> anyhow::Result<()> {
    let (name, value) =
        assignment.split_once('=').with_context(|| format!("--set {assignment}: write NAME=VALUE"))?;
    match settings.set(name, value) {
        Ok(()) => {}
        Err(SettingError::Unknown) => {
            let names = Settings::VARIABLES.map(|(name, _)| name);
            match closest(name, names) {
                Some(meant) => bail!("--set does not know {name}; did you mean {meant}?"),
                None => bail!("--set does not know {name}; it takes\n  {}", names.join("\n  ")),
            }
        }
        Err(ignored) => {
            super::complain(view::paragraph(&format!("{assignment} changes nothing: {ignored}")).trim_end())
        }
    }
    Ok(())
}
