//! Reads the inputs that are not logs, and the tools' output inside those that are.

use std::sync::{Arc, OnceLock};

use super::printed::Printed;
use crate::host::{self, Readings};
use crate::job_tools::{self, JobOutput};
use crate::summary::Document;
use crate::topo::{GraphFile, ReadError, Topology, TopologySource};
use crate::types::{HostName, InputKind};

/// Topology XML, or the matrix of `nvidia-smi topo -m`.
#[derive(Debug)]
pub struct TopologyFile {
    pub file: Arc<str>,
    pub host: Option<HostName>,
    pub topology: Result<Topology, ReadError>,
    /// The job's log that holds it, if it names no host.
    pub(super) within: Option<u32>,
}

/// Host tools' output that names no host.
#[derive(Debug)]
pub(super) struct Unnamed {
    pub readings: Readings,
    /// The job's log that holds it.
    pub within: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Documents {
    /// XML, then matrices.
    pub topologies: Vec<TopologyFile>,
    pub graphs: Vec<(Arc<str>, Result<GraphFile, ReadError>)>,
    /// Inputs that are in too new a format or past a limit, and why.
    pub refused: Vec<(Arc<str>, String)>,
    pub(super) unnamed: Vec<Unnamed>,
    pub(super) printed: OnceLock<Printed>,
}

/// What one input's document holds, before it is known whose that is.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub kinds: Vec<InputKind>,
    pub readings: Vec<Readings>,
    pub of_job: JobOutput,
}

impl Documents {
    /// The XML files, whether or not they could be read.
    pub fn xml(&self) -> impl Iterator<Item = &TopologyFile> {
        self.topologies
            .iter()
            .filter(|file| !file.topology.as_ref().is_ok_and(|read| read.origin == TopologySource::Matrix))
    }

    /// The first XML file that could not be read, and why.
    pub fn first_error(&self) -> Option<(&str, &ReadError)> {
        self.topologies.iter().find_map(|file| Some((&*file.file, file.topology.as_ref().err()?)))
    }

    pub(super) fn read(&mut self, document: &Document, assigned: Option<&HostName>) -> Contents {
        match document {
            Document::Topology(text) => {
                let topology = Topology::from_xml(text);
                self.refuse_if_too_large(&text.file, &topology);
                self.topologies.push(TopologyFile {
                    file: text.file.clone(),
                    host: assigned.cloned(),
                    topology,
                    within: None,
                });
                Contents { kinds: vec![InputKind::NcclTopology], ..Contents::default() }
            }
            Document::Graph(text) => {
                let graphs = GraphFile::from_xml(text);
                self.refuse_if_too_large(&text.file, &graphs);
                self.graphs.push((text.file.clone(), graphs));
                Contents { kinds: vec![InputKind::NcclGraph], ..Contents::default() }
            }
            Document::Host(text) => {
                let mut readings = host::read_each_host(text);
                let of_job = job_tools::read(text);
                let mut kinds: Vec<_> = of_job.kinds.iter().copied().collect();
                for one in &mut readings {
                    self.refused.extend(one.refusal().map(|reason| (text.file.clone(), reason)));
                    kinds.extend(one.kinds());
                    one.host = assigned.cloned().or(one.host.take());
                }
                Contents { kinds, readings, of_job }
            }
        }
    }

    pub(super) fn add_matrices(&mut self, readings: &Readings, within: Option<u32>) {
        for topology in readings.topo_matrices.iter().filter_map(|matrix| Topology::from_matrix(matrix).ok())
        {
            let file = topology.line.file.clone();
            self.topologies.push(TopologyFile {
                file,
                host: readings.host.clone(),
                topology: Ok(topology),
                within,
            });
        }
    }

    fn refuse_if_too_large<T>(&mut self, file: &Arc<str>, read: &Result<T, ReadError>) {
        if let Err(error @ ReadError::TooLarge { .. }) = read {
            self.refused.push((file.clone(), error.to_string()));
        }
    }
}
