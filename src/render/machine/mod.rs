//! The `topo` view: each kind of host once, with a count.

mod boxes;
mod fabric;
mod graph;
mod parts;
mod sources;

pub use parts::Describer;
pub use sources::{Source, find};

use anyhow::ensure;

use super::WIDEST;
use super::blocks::class;
use super::figure::{Figure, Rect};
use super::font::{Font, many, shorten};
use super::marks::{Mark, Marks};
use super::sheet::Picture;
use crate::topo::TopologySource;
use crate::types::words::number_ranges;
use crate::types::{HostName, host_list};
use parts::{Machine, Nest};

const PADDING: i32 = 14;
/// No further kind of host is drawn once the picture is this tall.
const TALL: i32 = 1100;
const MOST_DEVICES: usize = 200;

/// Hosts that look the same.
struct HostKind {
    machine: Machine,
    mark: Mark,
    names: Vec<HostName>,
    /// The places in their topology of those with no name.
    numbers: Vec<u32>,
    file: String,
    /// The GPUs of its NVLink domain, if that spans hosts.
    domain: Option<usize>,
}

pub fn draw(sources: &[Source<'_>], marks: &Marks<'_>) -> anyhow::Result<Picture> {
    let mut kinds = kinds(sources, marks);
    kinds.sort_by_key(|kind| (!kind.mark.is_faulty(), std::cmp::Reverse(kind.count())));
    let mut picture =
        Picture { title: title(sources, &kinds), subtitle: subtitle(sources), ..Picture::default() };
    let mut figures = Vec::new();
    let mut room = WIDEST * TALL;
    for (number, kind) in kinds.iter().enumerate() {
        let devices: usize = kind.machine.numa_nodes.iter().map(size).sum();
        ensure!(
            devices <= MOST_DEVICES,
            "a host has {devices} devices, and a picture holds {MOST_DEVICES}; `ncclscope topo` lists them"
        );
        let name = kind.name(sources);
        let figure = kind.figure(&name);
        room -= figure.height * if figure.width > WIDEST / 2 { WIDEST } else { WIDEST / 2 };
        figures.push(figure);
        picture.dot += &graph::host(&format!("h{number}"), &name, &kind.mark, &kind.machine);
        if room < 0 {
            break;
        }
    }
    let left_out: usize = kinds[figures.len()..].iter().map(HostKind::count).sum();
    picture.figure = Figure::flow(figures, WIDEST, (16, 16));
    picture
        .notes
        .extend((left_out > 0).then(|| format!("Not drawn: {} of other kinds.", many(left_out, "host"))));
    let damage = sources.iter().find_map(|source| source.topology.damage.as_ref());
    picture
        .notes
        .extend(damage.map(|damage| format!("Read only in part, so devices may be missing: {damage}.")));
    Ok(picture)
}

fn title(sources: &[Source<'_>], kinds: &[HostKind]) -> String {
    let gpus = many(kinds[0].machine.gpus.len(), "GPU");
    match (sources, kinds.len()) {
        ([only], _) => format!("A host with {gpus} and {}", many(only.topology.nics.len(), "NIC")),
        (_, 1) => format!("{} with {gpus} each", many(sources.len(), "identical host")),
        (_, kinds) => format!("{} of {kinds} kinds", many(sources.len(), "host")),
    }
}

fn size(nest: &Nest) -> usize {
    1 + nest.children.iter().map(size).sum::<usize>()
}

pub fn subtitle(sources: &[Source<'_>]) -> String {
    let topology = &sources[0].topology;
    let file = shorten(topology.line.file.rsplit('/').next().unwrap_or_default(), 60);
    let file = if file == "-" { "standard input".to_owned() } else { file };
    let more = if sources.iter().any(|other| other.topology.line.file != topology.line.file) {
        " and others"
    } else {
        ""
    };
    match topology.origin {
        TopologySource::Dump => format!("From {file}{more}"),
        TopologySource::Skeleton => format!("From {file}{more}, which holds the PCI tree and no NVLinks"),
        TopologySource::Print => {
            format!("As printed in {file}{more}: one communicator's GPUs, numbered in bus order")
        }
        TopologySource::Matrix => {
            format!("Inferred from the nvidia-smi matrix in {file}{more}, which gives no speeds")
        }
    }
}

fn kinds(sources: &[Source<'_>], marks: &Marks<'_>) -> Vec<HostKind> {
    let mut kinds = Vec::<HostKind>::new();
    for source in sources {
        let Source { topology, host, name, .. } = source;
        let machine = Describer::new(source, marks).machine();
        let mut mark = match name {
            Some(name) => marks.of_host(name),
            None if topology.hosts.len() == 1 && sources.len() > 1 => marks.of_file(&topology.line.file),
            None => Mark::default(),
        };
        machine.numa_nodes.iter().for_each(|numa| mark.add(&numa.all_marks()));
        let domain = (topology.hosts.len() > 1).then_some(topology.gpus.len());
        let known = kinds
            .iter()
            .position(|kind| (&kind.mark, kind.domain, &kind.machine) == (&mark, domain, &machine));
        let index = known.unwrap_or_else(|| {
            let file = topology.line.file.to_string();
            kinds.push(HostKind { machine, mark, names: Vec::new(), numbers: Vec::new(), file, domain });
            kinds.len() - 1
        });
        match name {
            Some(name) => kinds[index].names.push(name.clone()),
            None => kinds[index].numbers.push(*host as u32),
        }
    }
    kinds
}

impl HostKind {
    fn count(&self) -> usize {
        self.names.len() + self.numbers.len()
    }

    fn name(&self, sources: &[Source<'_>]) -> String {
        let noun = if self.numbers.len() == 1 { "host" } else { "hosts" };
        let unnamed = match self.domain {
            _ if self.numbers.is_empty() => None,
            Some(_) if sources.len() == sources[0].topology.hosts.len() => {
                Some(format!("{noun} {}", number_ranges(self.numbers.iter().copied())))
            }
            _ if sources.len() == 1 => Some("host".to_owned()),
            _ => Some(format!("{noun} as in {}", self.file)),
        };
        let named = Some(host_list(&self.names)).filter(|list| !list.is_empty());
        let name = shorten(&named.into_iter().chain(unnamed).collect::<Vec<_>>().join(", "), 70);
        if self.count() > 1 { format!("{name}: {}", many(self.count(), "identical host")) } else { name }
    }

    fn figure(&self, name: &str) -> Figure {
        let width = WIDEST - 2 * PADDING;
        let is_faulty = self.mark.is_faulty();
        let mut content = Figure::default();
        if is_faulty {
            content.sign((0, 2));
        }
        content
            .put((if is_faulty { 22 } else { 0 }, 0), Figure::label(Font::HEADING.alarmed(is_faulty), name));
        content.put_below(
            10,
            Figure::flow(
                self.machine.numa_nodes.iter().map(|numa| boxes::draw(numa, width)),
                width,
                (10, 10),
            ),
        );
        let switches = self
            .domain
            .map_or("NVSwitch".to_owned(), |gpus| format!("NVSwitches of a domain of {gpus} GPUs"));
        if let Some(links) = fabric::draw(&self.machine, &switches) {
            content.put_below(16, links);
        }
        let area = Rect::new((0, 0), (content.width + 2 * PADDING, content.height + 2 * PADDING - 4));
        let mut figure = Figure::new(area.width, area.height);
        figure.group(name, &self.mark, |figure| {
            figure.rect(&format!("{} wide", class("box", &self.mark, false)), area, 9);
        });
        figure.put((PADDING, PADDING - 4), content);
        figure
    }
}
