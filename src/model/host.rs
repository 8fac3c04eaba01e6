//! A machine, with all the evidence that is known to be from it.

use super::{HostId, Model, Run};
use crate::host::Readings;
use crate::types::HostName;

#[derive(Debug)]
pub struct Host {
    pub name: HostName,
    /// What host tools said there.
    pub readings: Option<Box<Readings>>,
    /// Its dumps and matrices, as indices into [`super::Documents::topologies`].
    pub(super) topologies: Vec<usize>,
}

impl Model {
    /// What host tools said anywhere: first in the pastes that name no host.
    pub fn all_readings(&self) -> impl Iterator<Item = &Readings> + Clone {
        let unnamed = self.documents.unnamed.iter().map(|unnamed| &unnamed.readings);
        unnamed.chain(self.hosts.iter().filter_map(|host| host.readings.as_deref()))
    }

    /// What host tools said on a run's hosts, and in the pastes that go with it.
    pub fn readings_in<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Readings> + Clone {
        self.unnamed_in(run)
            .chain(run.evidence_hosts.iter().filter_map(|&host| self[host].readings.as_deref()))
    }

    pub fn unnamed_in<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Readings> + Clone {
        run.unnamed.iter().map(|&index| &self.documents.unnamed[index].readings)
    }

    /// A paste that names no host is from a run's only one.
    pub fn readings_on<'a>(&'a self, run: &'a Run, host: HostId) -> Option<&'a Readings> {
        let unnamed = || if run.hosts == [host] { self.unnamed_in(run).next() } else { None };
        self[host].readings.as_deref().or_else(unnamed)
    }
}
