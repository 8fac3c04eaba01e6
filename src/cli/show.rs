//! `ncclscope show`.

use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;

use super::complain;
use super::inputs::{Inputs, status_after};
use super::output::Output;
use crate::model::{HostId, Model};
use crate::show::{Scope, View};
use crate::types::words::closest;
use crate::types::{HostName, Rank};

/// List a job's ranks, communicators, links, rings, trees, settings or calls
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Text leaves out a few columns to fit a terminal; JSON and CSV have them all.

Examples:
  ncclscope show ranks job.log               which GPU, NIC and cores each rank uses
  ncclscope show links job.log --rank 5")]
pub struct Args {
    #[arg(value_enum)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
    /// Only these hosts
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    host: Vec<String>,
    /// Only these ranks, of --comm or else of the largest communicator
    #[arg(long, value_name = "N", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Only this communicator: its number in `show comms`, its id, or the start of its id
    #[arg(long, value_name = "ID")]
    comm: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let analysis = args.inputs.analysis()?;
    let loaded = args.inputs.load(&analysis)?;
    let model = &loaded.model;
    let status = status_after(&loaded.unreadable, 0);
    let has_calls = args.view == View::Ops && model.runs.iter().any(|run| run.is_recorded());
    if model.processes.is_empty() && !has_calls {
        bail!("the inputs hold no NCCL lines; this needs {}", args.view.needs());
    }
    let comm = |name: &str| {
        model.communicator_named(name).with_context(|| {
            format!("`{name}` does not name one communicator; `ncclscope show comms` lists them")
        })
    };
    let scope = Scope {
        model,
        runs: analysis.chosen(model)?.into_iter().map(|(_, run)| run).collect(),
        hosts: args.host.iter().map(|name| host(model, name)).collect::<Result<_, _>>()?,
        ranks: args.rank.iter().copied().map(Rank).collect(),
        comm: args.comm.as_deref().map(comm).transpose()?,
    };
    let table = args.view.table(&scope);
    if table.is_empty() {
        let is_filtered = !scope.hosts.is_empty() || !scope.ranks.is_empty() || scope.comm.is_some();
        complain(&if is_filtered {
            "nothing matches the filters".into()
        } else {
            format!("nothing to show; this needs {}", args.view.needs())
        });
    }
    if args.view == View::Ranks && !table.is_empty() && scope.has_partial_ranks() {
        complain(
            "no communicator in the log has every process, so these ranks are a part's, not the job's; --comm picks another",
        );
    }
    match args.format {
        Format::Text if table.is_empty() => {}
        Format::Text => args.output.write(table.text())?,
        Format::Json => args.output.write_json(&table)?,
        Format::Csv => args.output.write(table.csv()?)?,
    }
    Ok(status)
}

fn host(model: &Model, name: &str) -> anyhow::Result<HostId> {
    model.host_named(&HostName::short(name)).ok_or_else(|| {
        match closest(name, model.hosts.iter().map(|host| host.name.as_str())) {
            Some(meant) => anyhow!("the log has no host `{name}`; did you mean `{meant}`?"),
            None => anyhow!("the log has no host `{name}`"),
        }
    })
}
