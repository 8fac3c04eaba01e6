//! Chooses the communicator and the source for a view.

use std::cmp::Reverse;

use anyhow::{Context, bail, ensure};

use super::marks::Marks;
use super::sheet::Picture;
use super::subject::Subject;
use super::{bandwidth, dot, machine, matrix, ring, timing, tree, waits};
use crate::model::{CommRank, Communicator, Model};
use crate::report::Report;

const NO_RINGS: &str = "the inputs have no communicator and no graph XML; run the job with NCCL_DEBUG=INFO \
                        and keep its output from the start, or set NCCL_GRAPH_DUMP_FILE";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// For a hang: who waits for whom, across all groups
    Waits,
    /// Ranks in their hosts, in the order in which data passes them
    Ring,
    /// Both trees of the double binary tree
    Tree,
    /// A host's NUMA nodes, PCIe switches, GPUs, NICs and NVLinks
    Topo,
    /// Transports between ranks, or path types in a topology
    Matrix,
    /// Init phases for each rank, and nccl-tests' bandwidth
    Timing,
    /// nccl-tests' curves against the expected band or, for many runs, hosts by hosts
    Bandwidth,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Svg,
    Dot,
}

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub view: View,
    pub comm: Option<&'a str>,
    pub channel: Option<u32>,
}

/// Fails with what to collect if there is nothing to draw.
pub fn render(
    model: &Model,
    report: &Report,
    request: Request<'_>,
    format: Format,
) -> anyhow::Result<String> {
    let has_channels = !matches!(request.view, View::Waits | View::Topo | View::Bandwidth | View::Timing);
    ensure!(has_channels || request.channel.is_none(), "--channel is for ring, tree and matrix");
    ensure!(
        request.view != View::Waits || request.comm.is_none(),
        "waits are drawn across all communicators"
    );
    let named = |name| {
        model.communicator_named(name).with_context(|| {
            format!("no single communicator is called `{name}`; `ncclscope show comms` lists them")
        })
    };
    let comm =
        request.comm.map(named).transpose()?.or_else(|| default_communicator(model, report, request.view));
    let subject = comm.map(|comm| Subject::new(model, report, comm));
    let picture = picture(model, report, subject.as_ref(), request)?;
    Ok(match format {
        Format::Svg => picture.svg(),
        Format::Dot => dot::graph(&picture),
    })
}

/// The largest that has lines for the view. Of equals, that of the worst run, then the run's world.
pub fn default_communicator<'a>(model: &'a Model, report: &Report, view: View) -> Option<&'a Communicator> {
    let has_lines = |member: &CommRank| match view {
        View::Waits | View::Bandwidth => false,
        View::Ring => {
            !member.links.is_empty() || !member.ring_lists().is_empty() || !member.ring_places().is_empty()
        }
        View::Tree => !member.trees.is_empty(),
        View::Topo => member.print().is_some(),
        View::Matrix => !member.links.is_empty(),
        View::Timing => member.timings.is_some(),
    };
    let all = report.runs.iter().flat_map(|facts| {
        let run = &model.runs[facts.number - 1];
        run.communicators.iter().map(move |&id| (&model[id], facts.verdict, run.world == Some(id)))
    });
    let merit = |&(comm, verdict, is_world): &(&Communicator, _, bool)| {
        let is_drawable = model.members_of(comm).any(has_lines);
        Reverse((is_drawable && comm.size() > 1, comm.size(), is_drawable, verdict, is_world, comm.logged()))
    };
    all.min_by_key(merit).map(|(comm, ..)| comm)
}

pub fn picture<'a>(
    model: &'a Model,
    report: &Report,
    subject: Option<&Subject<'a>>,
    request: Request<'_>,
) -> anyhow::Result<Picture> {
    let of_machines = Marks::new(report, report.runs.first().map_or(1, |run| run.number));
    let marks = subject.map_or(&of_machines, |subject| &subject.marks);
    let channel = request.channel;
    let picture = match (request.view, subject) {
        (View::Waits, _) => return waits::draw(model, report),
        (View::Ring, Some(subject)) => ring::of_log(subject, channel)?,
        (View::Ring, None) => match model.documents.graphs.iter().min_by_key(|(_, file)| file.is_err()) {
            Some((name, Ok(file))) => ring::of_file(name, file, channel)?,
            Some((name, Err(error))) => bail!("{name}: {error}"),
            None => bail!(NO_RINGS),
        },
        (View::Tree, _) => tree::of_log(subject.context(tree::NO_TREES)?, channel)?,
        (View::Topo, _) => machine::draw(&machine::find(model, subject, marks)?, marks)?,
        (View::Matrix, Some(subject)) if subject.graph.edge_count() > 0 => matrix::of_log(subject, channel)?,
        (View::Matrix, _) => match machine::find(model, subject, marks) {
            Err(_) if model.documents.xml().next().is_none() => bail!(matrix::NO_LINKS),
            _ if channel.is_some() => bail!("--channel needs a log with `via` lines"),
            sources => matrix::of_topology(&sources?, marks)?,
        },
        (View::Timing, _) => timing::draw(subject, &bandwidth::tables(report))?,
        (View::Bandwidth, _) => return bandwidth::draw(report),
    };
    Ok(picture.with_faults(marks))
}
