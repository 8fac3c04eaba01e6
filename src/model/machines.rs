//! What the inputs say about machines, apart from any job.

use std::sync::Arc;

use crate::host::{self, Readings};
use crate::summary::Document;
use crate::topo::{GraphFile, ReadError, Topology};
use crate::types::{HostName, InputKind};

#[derive(Debug)]
pub struct TopologyFile {
    pub file: Arc<str>,
    /// The host that the user says it is from.
    pub host: Option<HostName>,
    pub topology: Result<Topology, ReadError>,
}

#[derive(Debug, Default)]
pub struct Machines {
    pub topologies: Vec<TopologyFile>,
    pub graphs: Vec<(Arc<str>, Result<GraphFile, ReadError>)>,
    /// One for each named host, and one for all evidence that names none.
    pub hosts: Vec<Readings>,
    /// Inputs in a format that is too new, and why.
    pub refused: Vec<(Arc<str>, String)>,
}

impl Machines {
    /// Reads a document, and returns the kinds that it holds.
    pub(super) fn add(&mut self, document: &Document, assigned: Option<&HostName>) -> Vec<InputKind> {
        match document {
            Document::Topology(text) => {
                self.topologies.push(TopologyFile {
                    file: text.file.clone(),
                    host: assigned.cloned(),
                    topology: Topology::from_xml(text),
                });
                vec![InputKind::NcclTopology]
            }
            Document::Graph(text) => {
                self.graphs.push((text.file.clone(), GraphFile::from_xml(text)));
                vec![InputKind::NcclGraph]
            }
            Document::Host(text) => {
                let mut kinds = Vec::new();
                for mut readings in host::read_each_host(text) {
                    self.refused.extend(readings.refusal().map(|reason| (text.file.clone(), reason)));
                    kinds.extend(readings.kinds());
                    readings.host = assigned.cloned().or(readings.host);
                    match self.hosts.binary_search_by(|known| known.host.cmp(&readings.host)) {
                        Ok(index) => self.hosts[index].merge(readings),
                        Err(index) => self.hosts.insert(index, readings),
                    }
                }
                kinds
            }
        }
    }
}
