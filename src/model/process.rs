//! A process, and what it said about itself.

use std::ops::Range;

use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::attribution::JobKey;
use super::{Affinity, Calls, CommRank, Device, Event, HostId, Link, Model, Nic, Position};
use crate::grammar::{Field, MessageKind};
use crate::summary::TextId;
use crate::types::{Rank, Time, Transport, Version};

#[derive(Debug)]
pub struct Process {
    pub host: HostId,
    pub pid: u32,
    pub first: Position,
    /// Its own, or else the one that its run shares.
    pub version: Option<Version>,
    pub calls: ThinVec<Calls>,
    /// An index into [`Model::runs`].
    pub run: usize,
    pub(super) job: JobKey,
    pub(super) time: Option<Time>,
    /// Its last step, or else the last new thing it said.
    pub(super) last: Position,
    /// What a launcher puts before its lines.
    pub launcher: Option<TextId>,
    pub(super) members: Range<u32>,
    pub(super) events: Range<u32>,
    /// Those of its events, which are far larger to look at.
    pub(super) kinds: SmallVec<[MessageKind; 16]>,
    /// Its events have this rank until the run's largest communicator is known.
    pub(super) likely_rank: Option<Rank>,
    pub(super) has_late_line: bool,
    pub routes: Routes,
    pub(super) world_ranks: SmallVec<[(Option<Device>, Rank); 1]>,
}

/// What some links run over.
#[derive(Debug, Clone, Copy, Default)]
pub struct Routes {
    /// A bit for each transport.
    transports: u8,
    /// Whether any has GPUDirect RDMA.
    pub gdr: bool,
}

impl Routes {
    pub(super) fn of(members: &[CommRank]) -> Self {
        let links = members.iter().flat_map(|member| &member.links);
        links
            .map(|link| Self { transports: 1 << link.transport as u8, gdr: link.gdr })
            .fold(Self::default(), Self::and)
    }

    pub fn and(self, other: Self) -> Self {
        Self { transports: self.transports | other.transports, gdr: self.gdr | other.gdr }
    }

    pub fn has(self, transport: Transport) -> bool {
        self.transports >> transport as u8 & 1 == 1
    }
}

impl Process {
    /// Its ranks in the run's largest communicator: one for each GPU that it drives.
    pub fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.world_ranks.iter().map(|&(_, rank)| rank)
    }

    pub fn world_rank(&self, device: Option<Device>) -> Option<Rank> {
        match self.world_ranks[..] {
            [(_, only)] => Some(only),
            ref several => {
                several.iter().find(|(own, _)| device.is_some() && *own == device).map(|&(_, rank)| rank)
            }
        }
    }
}

impl Model {
    pub fn said<'a>(
        &'a self,
        process: &'a Process,
        kind: MessageKind,
    ) -> impl Iterator<Item = &'a Event> + Clone {
        let events = self.events_of(process).iter().zip(&process.kinds);
        events.filter(move |(_, own)| **own == kind).map(|(event, _)| event)
    }

    /// The value that a process logged for a variable, and the line.
    pub fn setting<'a>(&'a self, process: &'a Process, name: &str) -> Option<(&'a str, &'a Event)> {
        self.said(process, MessageKind::Setting)
            .find_map(|event| Some((event.setting().filter(|(own, _)| *own == name)?.1, event)))
    }

    /// The RDMA devices that a process found.
    pub fn nics<'a>(&'a self, process: &'a Process) -> &'a [Nic] {
        self.said(process, MessageKind::IbDevices)
            .map(Event::nics)
            .find(|nics| !nics.is_empty())
            .unwrap_or_default()
    }

    /// The name of the NIC or interface that a NET link uses.
    pub fn nic_name<'a>(&'a self, member: &CommRank, link: &Link) -> Option<&'a str> {
        let process = &self[member.process];
        let index = link.nic?;
        if self.text(link.name) == "Socket" {
            let interfaces = self.said(process, MessageKind::SocketDevices).next()?.interfaces();
            return interfaces.get(usize::from(index)).map(|interface| interface.name.as_str());
        }
        let fused = || {
            self.said(process, MessageKind::VirtualNic)
                .find(|event| event.number(Field::Device) == Some(index.into()))?
                .text(Field::Nic)
        };
        if !matches!(link.transport, Transport::Net | Transport::CollNet) {
            return None;
        }
        let listed = self.nics(process).iter().find(|nic| nic.index == index);
        listed.map(|nic| nic.name.as_str()).or_else(fused)
    }

    /// [`Model::nic_name`], or else the network and the device's number: `Libfabric/3`.
    pub fn nic_label(&self, member: &CommRank, link: &Link) -> Option<String> {
        let by_number = || Some(format!("{}/{}", self.text(link.name), link.nic?));
        self.nic_name(member, link).map(str::to_owned).or_else(by_number)
    }

    /// Whether a NET link is plain TCP, through NCCL's own sockets or libfabric's.
    pub fn is_tcp(&self, member: &CommRank, link: &Link) -> bool {
        let name = self.texts.get_bytes(link.name);
        let over_libfabric = || {
            let mut providers = self.said(&self[member.process], MessageKind::OfiProvider);
            providers.any(|event| matches!(event.text(Field::Name), Some("tcp" | "sockets")))
        };
        link.transport == Transport::Net
            && (name == b"Socket" || (name.ends_with(b"Libfabric") && over_libfabric()))
    }

    /// The latest affinity that a member's process logged for the member's GPU.
    pub fn affinity<'a>(&'a self, member: &CommRank) -> Option<(&'a Affinity, &'a Event)> {
        let process = &self[member.process];
        let own = self
            .said(process, MessageKind::Affinity)
            .filter(|event| member.device.is_none() || event.device == member.device);
        own.filter_map(|event| Some((event.affinity(process.version)?, event))).last()
    }
}
