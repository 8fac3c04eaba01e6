//! Finds the hosts in the inputs: in topology files, or else GRAPH prints, or else nvidia-smi's matrices.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;

use crate::model::{CommRank, Model};
use crate::render::marks::{Mark, Marks};
use crate::render::subject::Subject;
use crate::topo::{Gpu, Topology, TopologySource};
use crate::types::HostName;

const NO_TOPOLOGY: &str = "the inputs describe no machine; give a file from NCCL_TOPO_DUMP_FILE, a log made with \
    NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH, or the output of `nvidia-smi topo -m`";

/// One host of a topology.
pub struct Source<'a> {
    pub topology: &'a Topology,
    pub host: usize,
    pub name: Option<HostName>,
    /// The findings of its GPUs, by their index in the topology.
    pub gpu_marks: BTreeMap<usize, Mark>,
}

impl<'a> Source<'a> {
    fn all(topology: &'a Topology) -> Vec<Self> {
        (0..topology.hosts.len())
            .map(|host| Self { topology, host, name: None, gpu_marks: BTreeMap::new() })
            .collect()
    }

    /// Notes that a rank ran on one of its GPUs.
    fn occupy(&mut self, model: &Model, marks: &Marks<'_>, member: &CommRank, gpu: &Gpu) {
        self.name = Some(model[model.host_of(member)].name.clone());
        self.gpu_marks
            .insert(gpu.index, model.world_rank(member).map(|rank| marks.of_rank(rank)).unwrap_or_default());
    }
}

/// Never empty.
pub fn find<'a>(
    model: &'a Model,
    subject: Option<&Subject<'a>>,
    marks: &Marks<'_>,
) -> anyhow::Result<Vec<Source<'a>>> {
    let described = |from_matrix: bool| {
        let chosen = model
            .topology_files()
            .filter(|own| (own.topology.origin == TopologySource::Matrix) == from_matrix);
        let each = chosen.flat_map(|file| {
            let mut sources = of_file(file.host, file.topology, marks);
            for (member, gpu) in subject.iter().flat_map(|subject| model.occupants(subject.run, file)) {
                sources[gpu.slot.host].occupy(model, marks, member, gpu);
            }
            sources
        });
        Some(each.collect::<Vec<_>>()).filter(|sources| !sources.is_empty())
    };
    let printed = || subject.map(prints).filter(|sources| !sources.is_empty());
    let matrices = described(true);
    if let Some(mut sources) = described(false).or_else(printed) {
        // A named host of which there is only a matrix is drawn beside the named hosts that tell more.
        let names: Option<BTreeSet<_>> = sources.iter().map(|source| source.name.clone()).collect();
        if let Some(mut names) = names {
            let is_new = |source: &Source<'_>| source.name.clone().is_some_and(|name| names.insert(name));
            sources.extend(matrices.into_iter().flatten().filter(is_new));
        }
        return Ok(sources);
    } else if let Some(sources) = matrices {
        return Ok(sources);
    }
    match model.documents.first_error() {
        Some((file, error)) => bail!("{file}: {error}"),
        None => bail!(NO_TOPOLOGY),
    }
}

/// A file's ranks mean something only to the findings that cite it.
fn of_file<'a>(name: Option<&HostName>, topology: &'a Topology, marks: &Marks<'_>) -> Vec<Source<'a>> {
    let mut sources = Source::all(topology);
    if let [only] = &mut sources[..] {
        only.name = name.cloned();
    }
    for gpu in &topology.gpus {
        let mark = marks.of_rank_in_file(gpu.rank_or_position(), &topology.line.file);
        sources[gpu.slot.host].gpu_marks.insert(gpu.index, mark);
    }
    sources
}

/// One rank's print speaks for its host, or for its whole NVLink domain.
fn prints<'a>(subject: &Subject<'a>) -> Vec<Source<'a>> {
    let model = subject.model;
    let mut by_host = BTreeMap::new();
    for member in subject.members() {
        if let Some((print, topology)) =
            member.print().and_then(|print| Some((print, model.topology_of(print)?)))
        {
            by_host.entry(model.host_of(member)).or_insert((print, topology));
        }
    }
    let any_domain = by_host.values().find(|(_, topology)| topology.hosts.len() > 1);
    let mut sources = BTreeMap::new();
    for member in subject.members() {
        let host = model.host_of(member);
        let Some(&(print, topology)) = by_host.get(&host).or(any_domain) else { continue };
        // Hosts that are built alike may print the same text, and are still several.
        let key = (print, (topology.hosts.len() == 1).then_some(host));
        let own = sources.entry(key).or_insert_with(|| Source::all(topology));
        match (model.gpu_in_print(member, print), &mut own[..]) {
            (Some(gpu), own) => own[gpu.slot.host].occupy(model, &subject.marks, member, gpu),
            (None, [only]) => only.name = Some(model[host].name.clone()),
            (None, _) => {}
        }
    }
    sources.into_values().flatten().collect()
}
