//! One pass over all links, keeping the first of each kind on each host.

use std::collections::BTreeMap;

use crate::grammar::MessageKind;
use crate::model::{CommRank, End, HostId, Link, Model, ProcessId};
use crate::rules::{LARGE_JOB, RunContext};
use crate::types::parts::in_parts;
use crate::types::{Evidence, Transport};

pub type LoggedLink<'a> = (&'a CommRank, &'a Link);

/// With GPUDirect RDMA, and without.
#[derive(Debug, Clone, Copy, Default)]
pub struct ByGdr<'a> {
    pub direct: Option<LoggedLink<'a>>,
    pub staged: Option<LoggedLink<'a>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct HostLinks<'a> {
    pub p2p: Option<LoggedLink<'a>>,
    pub shm: Option<LoggedLink<'a>>,
    /// NET between two ranks of this host.
    pub net_within: Option<LoggedLink<'a>>,
    /// The rest lead to other hosts, or to ranks that are not in the log.
    pub tcp: Option<LoggedLink<'a>>,
    pub rdma_sent: ByGdr<'a>,
    pub rdma_received: ByGdr<'a>,
    pub collnet: Option<LoggedLink<'a>>,
}

#[derive(Debug)]
pub struct LinkSurvey<'a> {
    /// Hosts that logged no link are left out.
    pub hosts: BTreeMap<HostId, HostLinks<'a>>,
}

impl<'a> LinkSurvey<'a> {
    /// A large job's is made on the current pool.
    pub fn new(context: &RunContext<'a>) -> Self {
        let parts = in_parts(&context.run.processes, LARGE_JOB, |part| Self::of(context.model, part).hosts);
        let mut hosts = BTreeMap::<HostId, HostLinks<'a>>::new();
        for (host, later) in parts.into_iter().flatten() {
            hosts.entry(host).and_modify(|first| first.fill_from(later)).or_insert(later);
        }
        Self { hosts }
    }

    fn of(model: &'a Model, processes: &[ProcessId]) -> Self {
        let mut hosts = BTreeMap::<HostId, HostLinks<'a>>::new();
        for process in processes.iter().map(|&id| &model[id]) {
            let mut links = model
                .members_in(process)
                .iter()
                .flat_map(|member| member.links.iter().map(move |link| (member, link)))
                .peekable();
            if links.peek().is_none() {
                continue;
            }
            let own = hosts.entry(process.host).or_default();
            for (member, link) in links {
                let slot = match link.transport {
                    Transport::P2p => &mut own.p2p,
                    Transport::Shm => &mut own.shm,
                    Transport::CollNet => &mut own.collnet,
                    Transport::Net if model.peer_host(member, link) == Some(process.host) => {
                        &mut own.net_within
                    }
                    Transport::Net if model.is_tcp(member, link) => &mut own.tcp,
                    Transport::Net => {
                        let way =
                            if link.end == End::Sender { &mut own.rdma_sent } else { &mut own.rdma_received };
                        if link.gdr { &mut way.direct } else { &mut way.staged }
                    }
                };
                slot.get_or_insert((member, link));
            }
        }
        Self { hosts }
    }

    /// The hosts that have a kind of link, each with its first.
    pub fn with(
        &self,
        kind: impl Fn(&HostLinks<'a>) -> Option<LoggedLink<'a>>,
    ) -> Vec<(HostId, LoggedLink<'a>)> {
        self.hosts.iter().filter_map(|(&host, links)| Some((host, kind(links)?))).collect()
    }

    pub fn on(&self, host: HostId) -> HostLinks<'a> {
        self.hosts.get(&host).copied().unwrap_or_default()
    }

    /// Whether any link between hosts uses RDMA.
    pub fn has_rdma(&self) -> bool {
        self.hosts.values().any(|links| links.rdma().is_some())
    }

    pub fn crosses_hosts(&self) -> bool {
        self.hosts.values().any(|links| links.tcp.or(links.rdma()).is_some())
    }
}

impl<'a> HostLinks<'a> {
    fn fill_from(&mut self, later: Self) {
        let either = |own: ByGdr<'a>, later: ByGdr<'a>| ByGdr {
            direct: own.direct.or(later.direct),
            staged: own.staged.or(later.staged),
        };
        *self = Self {
            p2p: self.p2p.or(later.p2p),
            shm: self.shm.or(later.shm),
            net_within: self.net_within.or(later.net_within),
            tcp: self.tcp.or(later.tcp),
            rdma_sent: either(self.rdma_sent, later.rdma_sent),
            rdma_received: either(self.rdma_received, later.rdma_received),
            collnet: self.collnet.or(later.collnet),
        };
    }

    /// Any RDMA link to another host.
    pub fn rdma(&self) -> Option<LoggedLink<'a>> {
        self.with_gdr().or(self.rdma_received.staged).or(self.rdma_sent.staged)
    }

    pub fn with_gdr(&self) -> Option<LoggedLink<'a>> {
        self.rdma_received.direct.or(self.rdma_sent.direct)
    }
}

impl RunContext<'_> {
    /// A P2P link of a job that stays within its hosts and shows no sign of NVLink.
    pub fn p2p_over_pcie(&self) -> Option<(HostId, LoggedLink<'_>)> {
        let (host, link) = *self.links().with(|links| links.p2p).first()?;
        let has_nvlink =
            self.has(MessageKind::NvlsAvailable) || self.model.text(link.1.name).contains("read");
        (!has_nvlink && !self.links().crosses_hosts()).then_some((host, link))
    }

    pub fn quote_link(&self, (_, link): LoggedLink<'_>) -> Evidence {
        self.model.evidence(link.quote)
    }
}

pub const NEEDS_LINKS: &str = "the lines that say `via`: run with NCCL_DEBUG=INFO, with INIT in \
                               NCCL_DEBUG_SUBSYS if that is set, past the first collective";
