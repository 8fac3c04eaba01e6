//! The `topo` view: each kind of host once, with a count.

mod boxes;
mod fabric;
mod graph;
mod parts;
mod sources;

pub use parts::Describer;
pub use sources::{Source, find};

use super::WIDEST;
use super::blocks::class;
use super::figure::{Figure, Rect};
use super::font::{Font, many, shorten};
use super::marks::{Mark, Marks};
use super::sheet::Picture;
use crate::topo::Origin;
use crate::types::words::number_ranges;
use crate::types::{HostName, host_list};
use parts::{Machine, Nest};

const PADDING: i32 = 14;
/// No further kind of host is drawn once the picture is this tall.
const TALL: i32 = 1100;
const MOST_DEVICES: usize = 200;

/// Hosts that look the same.
struct Kind {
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
    let hosts: usize = kinds.iter().map(Kind::count).sum();
    kinds.sort_by_key(|kind| (!kind.mark.is_faulty(), std::cmp::Reverse(kind.count())));
    let topology = &sources[0].topology;
    let mut picture = Picture { subtitle: subtitle(sources), ..Picture::default() };
    picture.title = match (hosts, kinds.len()) {
        (1, _) => format!(
            "A host with {} and {}",
            many(topology.gpus.len(), "GPU"),
            many(topology.nics.len(), "NIC")
        ),
        (_, 1) => format!("{hosts} identical hosts with {} each", many(kinds[0].machine.gpus.len(), "GPU")),
        (_, kinds) => format!("{hosts} hosts of {kinds} kinds"),
    };
    let mut left_out = 0;
    for (number, kind) in kinds.iter().enumerate() {
        let devices: usize = kind.machine.numa_nodes.iter().map(size).sum();
        anyhow::ensure!(
            devices <= MOST_DEVICES,
            "a host has {devices} devices, and a picture holds {MOST_DEVICES}; `ncclscope topo` lists them"
        );
        if picture.figure.height > TALL {
            left_out += kind.count();
            continue;
        }
        let name = kind.name(hosts, sources.len());
        picture.figure.put_below(20, kind.figure(&name));
        picture.dot += &graph::host(&format!("h{number}"), &name, &kind.mark, &kind.machine);
    }
    picture
        .notes
        .extend((left_out > 0).then(|| format!("Not drawn: {} of other kinds.", many(left_out, "host"))));
    picture.notes.extend(
        topology
            .damage
            .iter()
            .map(|damage| format!("Read only in part, so devices may be missing: {damage}.")),
    );
    Ok(picture)
}

fn size(nest: &Nest) -> usize {
    1 + nest.children.iter().map(size).sum::<usize>()
}

pub fn subtitle(sources: &[Source<'_>]) -> String {
    let topology = &sources[0].topology;
    let file = shorten(&topology.line.file, 60).replace(' ', "\u{a0}");
    let file = if file == "-" { "standard input".to_owned() } else { file };
    let more = if sources.iter().any(|other| other.topology.line.file != topology.line.file) {
        " and others"
    } else {
        ""
    };
    match topology.origin {
        Origin::Dump => format!("From {file}{more}"),
        Origin::Skeleton => format!("From {file}{more}, which holds the PCI tree and no NVLinks"),
        Origin::Print => {
            format!("As printed in {file}{more}: one communicator's GPUs, numbered in bus order")
        }
        Origin::Matrix => {
            format!("Inferred from the nvidia-smi matrix in {file}{more}, which gives no speeds")
        }
    }
}

fn kinds(sources: &[Source<'_>], marks: &Marks<'_>) -> Vec<Kind> {
    let mut kinds = Vec::<Kind>::new();
    for Source { topology, names } in sources {
        let describer = Describer::new(topology, marks);
        for (host, name) in names.iter().enumerate() {
            let machine = describer.machine(host);
            let mut mark = name.as_ref().map(|name| marks.of_host(name)).unwrap_or_default();
            machine.numa_nodes.iter().for_each(|numa| mark.add(&numa.all_marks()));
            let index = kinds
                .iter()
                .position(|kind| kind.machine == machine && kind.mark == mark)
                .unwrap_or_else(|| {
                    let (file, domain) =
                        (topology.line.file.to_string(), (names.len() > 1).then_some(topology.gpus.len()));
                    kinds.push(Kind { machine, mark, names: Vec::new(), numbers: Vec::new(), file, domain });
                    kinds.len() - 1
                });
            match name {
                Some(name) => kinds[index].names.push(name.clone()),
                None => kinds[index].numbers.push(host as u32),
            }
        }
    }
    kinds
}

impl Kind {
    fn count(&self) -> usize {
        self.names.len() + self.numbers.len()
    }

    fn name(&self, all_hosts: usize, sources: usize) -> String {
        let noun = if self.numbers.len() == 1 { "host" } else { "hosts" };
        let unnamed = match self.domain {
            _ if self.numbers.is_empty() => None,
            Some(_) if sources == 1 => {
                Some(format!("{noun} {}", number_ranges(self.numbers.iter().copied())))
            }
            _ if all_hosts == 1 => Some("host".to_owned()),
            _ => Some(format!("{noun} as in {}", self.file)),
        };
        let named = Some(host_list(&self.names)).filter(|list| !list.is_empty());
        let name = shorten(&named.into_iter().chain(unnamed).collect::<Vec<_>>().join(", "), 70);
        if self.count() > 1 { format!("{} × identical: {name}", self.count()) } else { name }
    }

    fn figure(&self, name: &str) -> Figure {
        let (width, is_faulty) = (WIDEST - 2 * PADDING, self.mark.is_faulty());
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
        fabric::draw(&self.machine, &switches).into_iter().for_each(|fabric| content.put_below(16, fabric));
        let area = Rect::new((0, 0), (content.width + 2 * PADDING, content.height + 2 * PADDING - 4));
        let mut figure = Figure::new(area.width, area.height);
        figure.group(name, &self.mark, |figure| {
            figure.rect(&format!("{} wide", class("box", &self.mark, false)), area, 9);
        });
        figure.put((PADDING, PADDING - 4), content);
        figure
    }
}
