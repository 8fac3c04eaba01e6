//! The `matrix` view: transports between ranks, or path types between a host's devices.

mod grid;

use std::collections::BTreeSet;

use anyhow::ensure;

use super::diagram::GpuSlot;
use super::dot::{looks, quote};
use super::font::{many, shorten};
use super::machine::{self, Describer, Source};
use super::marks::{Mark, Marks};
use super::sheet::Picture;
use super::stroke::Colour;
use super::subject::Subject;
use crate::topo::view::gpu_name;
use crate::topo::{Part, PathType, Prediction, Settings};
use crate::types::{Rank, Version, host_list};
use grid::{Cell, Grid, Lane};

/// Up to this many ranks have a row each.
const MOST_ROWS: usize = 72;
/// Rows of several hosts. A host with a finding cuts its row in three.
const BINS: usize = 64;
const MOST_CUTS: usize = 6;

pub const NO_LINKS: &str = "the inputs have no `via` lines and no topology; run the job with NCCL_DEBUG=INFO until its \
    first collective, or give a file from NCCL_TOPO_DUMP_FILE";

pub fn of_log(subject: &Subject<'_>, channel: Option<u32>) -> anyhow::Result<Picture> {
    let each_rank = subject.comm.size() as usize <= MOST_ROWS;
    let (starts, lanes): (Vec<_>, Vec<_>) =
        if each_rank { rank_lanes(subject) } else { host_lanes(subject) }.into_iter().unzip();
    let mut grid = Grid { rows: lanes.clone(), columns: lanes, ..Grid::default() };
    let lane = |rank: Rank| starts.partition_point(|&start| start <= rank.0).saturating_sub(1);
    let size = subject.comm.size();
    for (from, to, edges) in subject.graph.all_edges().filter(|(from, to, _)| from.0 < size && to.0 < size) {
        for edge in edges.iter().filter(|edge| channel.is_none_or(|channel| edge.channels.contains(channel)))
        {
            let stroke = subject.stroke(edge);
            let cell = Cell {
                order: stroke as usize,
                colour: stroke.colour(),
                code: stroke.code(),
                meaning: stroke.meaning(),
            };
            let own = grid.cells.entry((lane(from), lane(to))).or_insert(cell);
            *own = cell.max(*own);
        }
    }
    let on_channel = channel.map(|channel| format!(" on channel {channel}")).unwrap_or_default();
    ensure!(!grid.cells.is_empty(), "communicator {} has no `via` lines{on_channel}", subject.comm.name);
    let mut notes = vec!["Rows send and columns receive. An empty cell has no link in this log.".to_owned()];
    notes.extend(
        (!each_rank).then(|| "A cell stands for many ranks and shows their slowest transport.".to_owned()),
    );
    let title = format!("Transports between {}{on_channel}", subject.size());
    Ok(Picture {
        title,
        subtitle: subject.subtitle(),
        figure: grid.draw()?,
        dot: dot(&grid),
        notes,
        faults: Vec::new(),
    })
}

fn host_label(slot: &GpuSlot) -> String {
    let most = if slot.rank == Some(Rank(0)) { 64 } else { 32 };
    slot.host.as_ref().map_or("not in this log".to_owned(), |host| shorten(host.as_str(), most))
}

/// Each with its first rank.
fn rank_lanes(subject: &Subject<'_>) -> Vec<(u32, Lane)> {
    let slots: Vec<_> = (0..subject.comm.size()).map(|rank| subject.slot(Rank(rank))).collect();
    let lanes = slots.chunk_by(|a, b| a.host == b.host).flat_map(|slots| {
        slots.iter().map(|slot| Lane {
            name: slot.name(),
            tick: slot.number(),
            group: host_label(&slots[0]),
            mark: Mark::all([&slot.mark, &slot.host_mark]),
            is_absent: slot.host.is_none(),
        })
    });
    (0..).zip(lanes).collect()
}

/// Rows of about equally many ranks that end where hosts do.
fn host_lanes(subject: &Subject<'_>) -> Vec<(u32, Lane)> {
    let slots: Vec<_> = subject.members().map(|member| (member.rank.0, subject.slot(member.rank))).collect();
    let size = subject.comm.size();
    let runs: Vec<_> = slots.chunk_by(|a, b| a.1.host == b.1.host && a.0 + 1 == b.0).collect();
    let widest = runs.iter().map(|run| run.len() as u32).max().unwrap_or(1);
    let step = size.div_ceil(BINS as u32).next_multiple_of(if widest > size / 4 { 1 } else { widest });
    let mut starts: BTreeSet<_> = (0..size).step_by(step as usize).collect();
    for run in runs.iter().filter(|run| run[0].1.host_mark.stands_out).take(MOST_CUTS) {
        starts.extend([run[0].0, run[run.len() - 1].0 + 1].into_iter().filter(|&rank| rank < size));
    }
    let ends = starts.iter().copied().skip(1).chain([size]);
    let lane = |(start, end): (u32, u32)| {
        let own =
            &slots[slots.partition_point(|slot| slot.0 < start)..slots.partition_point(|slot| slot.0 < end)];
        let hosts: BTreeSet<_> = own.iter().filter_map(|(_, slot)| slot.host.as_ref()).collect();
        let group = match host_list(hosts.iter().copied()) {
            _ if hosts.len() < 2 => {
                own.first().map_or_else(|| host_label(&GpuSlot::default()), |(_, slot)| host_label(slot))
            }
            list if list.len() > 32 => format!("ranks {start}-{}", end - 1),
            list => list,
        };
        let mark = Mark::all(own.iter().flat_map(|(_, slot)| [&slot.mark, &slot.host_mark]));
        (
            start,
            Lane {
                name: format!("ranks {start}-{}", end - 1),
                tick: start.to_string(),
                group,
                mark,
                is_absent: own.is_empty(),
            },
        )
    };
    starts.iter().copied().zip(ends).map(lane).collect()
}

pub fn of_topology(sources: &[Source<'_>], marks: &Marks<'_>) -> anyhow::Result<Picture> {
    let topology = sources[0].topology;
    let describer = Describer::new(&sources[0], marks);
    let prediction = Prediction::new(topology, Settings::new(Version::NEWEST));
    let gpus = describer.gpus();
    let mut nets: Vec<_> = topology.nets_on(sources[0].host).collect();
    nets.sort_by_key(|net| net.dev);
    ensure!(
        !gpus.is_empty(),
        "{} names no GPU, so there are no paths; NCCL_TOPO_DUMP_FILE writes one that does",
        topology.line.file
    );
    let lane = |name: String, part| {
        let tick = shorten(&name, 16);
        Lane { group: tick.clone(), tick, name, mark: describer.mark(part), is_absent: false }
    };
    let of_gpus = || gpus.iter().map(|gpu| lane(gpu_name(topology, gpu), Part::Gpu(gpu.index)));
    let columns = of_gpus().chain(nets.iter().map(|net| lane(net.label(), Part::Nic(net.nic)))).collect();
    let rows = of_gpus().map(|lane| Lane { tick: String::new(), ..lane }).collect();
    let mut grid = Grid { rows, columns, ..Grid::default() };
    for (row, from) in gpus.iter().enumerate() {
        let to_gpus = gpus.iter().map(|to| (to.index != from.index).then(|| prediction.path(from, to).kind));
        let to_nets = nets.iter().map(|net| Some(prediction.to_net(from, net)?.path.kind));
        let kinds = to_gpus.chain(to_nets).enumerate();
        grid.cells.extend(kinds.filter_map(|(column, kind)| Some(((row, column), path_cell(kind?)))));
    }
    let mut notes = vec![
        "The best path that the hardware offers; `ncclscope topo` adds what NCCL does with it.".to_owned(),
    ];
    notes.extend((sources.len() > 1).then(|| "Only the first host is drawn.".to_owned()));
    let title = format!("Paths between {} and {}", many(gpus.len(), "GPU"), many(nets.len(), "network port"));
    Ok(Picture {
        title,
        subtitle: machine::subtitle(sources),
        figure: grid.draw()?,
        dot: dot(&grid),
        notes,
        faults: Vec::new(),
    })
}

fn path_cell(kind: PathType) -> Cell {
    let colour = match kind {
        PathType::Nvl => Colour::GREEN,
        PathType::Nvb => Colour::OLIVE,
        PathType::C2c | PathType::P2c => Colour::TEAL,
        PathType::Pix => Colour::BLUE,
        PathType::Pxb | PathType::Pxn => Colour::NAVY,
        PathType::Phb => Colour::GOLD,
        PathType::Sys => Colour::BROWN,
        PathType::Loc | PathType::Dis => Colour::GREY,
    };
    Cell { order: kind as usize, colour, code: kind.name(), meaning: kind.meaning() }
}

/// The rows are the first columns, so a cell is an edge between two columns.
fn dot(grid: &Grid) -> String {
    let node = |(index, lane): (usize, &Lane)| {
        let label = if lane.name == lane.group {
            lane.name.clone()
        } else {
            format!("{}\n{}", lane.name, lane.group)
        };
        format!("n{index} [{}]\n", looks(&label, &label, &lane.mark, lane.is_absent))
    };
    let edge = |((from, to), cell): (&(usize, usize), &Cell)| {
        format!(
            "n{from} -> n{to} [label={} color=\"{}\" tooltip={}]\n",
            quote(cell.code),
            cell.colour,
            quote(cell.meaning)
        )
    };
    grid.columns.iter().enumerate().map(node).chain(grid.cells.iter().map(edge)).collect()
}
