//! `ncclscope render`.

use super::complain;
use super::inputs::{HostInput, Inputs, parse_host_input, status_after};
use super::output::Output;
use crate::render::{Format, Request, View, render};

/// Draw a job's rings, trees, machines, transports, timings, waits or bandwidth
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Red marks a finding, and dots mark what is not in the log. With nothing to draw, it says what to
collect and exits with status 2.

Examples:
  ncclscope render ring job.log -o ring.svg
  ncclscope render topo topo.xml --format dot | dot -Tpdf > host.pdf")]
pub struct Args {
    /// What to draw
    #[arg(value_enum)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
    /// Also read FILE, as evidence from the host NAME; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_host_input)]
    host: Vec<HostInput>,
    /// The communicator: its id, the start of that, or its number in `show comms` [default: the largest]
    #[arg(long, value_name = "ID")]
    comm: Option<String>,
    /// Draw this channel's ring, trees or links only
    #[arg(long, value_name = "N")]
    channel: Option<u32>,
    /// SVG needs no other program; DOT is for Graphviz
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hardware: super::bandwidth::Hardware,
    #[command(flatten)]
    site: super::site::Flags,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let analysis = args
        .inputs
        .analysis_with_hosts(&args.host, &args.output)?
        .config(args.hardware.over(args.site.config()?));
    let loaded = args.inputs.load(&analysis)?;
    let report = analysis.report(&loaded)?;
    let status = status_after(&report.unreadable, 0);
    if report.inputs.is_empty() && status != 0 {
        return Ok(status);
    }
    let request = Request { view: args.view, comm: args.comm.as_deref(), channel: args.channel };
    args.output.write(render(&loaded.model, &report, request, args.format)?)?;
    if args.output.is_terminal() {
        complain("that is a picture's source; save it with -o FILE, and open an SVG file in a browser");
    }
    Ok(status)
}
