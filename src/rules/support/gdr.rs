//! Why a host's RDMA links lack GPUDirect RDMA.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::links::LoggedLink;
use crate::finding::Owner;
use crate::grammar::{Field, MessageKind, Network, Remedy, Vendor};
use crate::host::Readings;
use crate::model::{Event, HostId};
use crate::rules::RunContext;
use crate::rules::culprits::Culprits;
use crate::types::{BusId, Evidence};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// The GPU is a GB10, which shares the host's memory and has none.
    ByDesign,
    /// `NCCL_NET_GDR_LEVEL` forbids it.
    Setting,
    /// NCCL says that the NICs cannot do it.
    NicUnable,
    /// Every GPU is too far from every NIC.
    Distance,
    /// Other hosts have it, and this one does not offer DMA-BUF.
    OddHost,
    Unknown,
}

/// The hosts on which no RDMA link has GPUDirect RDMA, for one reason.
#[derive(Debug, Clone)]
pub struct Lack {
    reason: Reason,
    pub culprits: Culprits,
    /// The host, if its peers have what it lacks.
    pub owner: Owner,
    /// A link without it, the reason, and a link with it on another host.
    pub evidence: Vec<Evidence>,
}

/// How each platform's NICs get to reach GPU memory.
pub const DRIVER_REMEDIES: &[Remedy] = &[
    Remedy::for_vendor(Vendor::Nvidia, "run `sudo modprobe nvidia-peermem` on the host, and at each boot")
        .on(Network::Verbs),
    Remedy::for_vendor(Vendor::Nvidia, "or use the open GPU driver on Linux 5.12 or later, which offers DMA-BUF")
        .on(Network::Verbs)
        .since(13),
    Remedy::for_vendor(
        Vendor::Nvidia,
        "use an instance type with GPUDirect RDMA, and install the EFA software with its efa_nv_peermem module",
    )
    .on(Network::Efa),
    Remedy::for_vendor(Vendor::Nvidia, "use a libfabric and an aws-ofi-nccl that were built with CUDA")
        .on(Network::Slingshot),
    Remedy::for_vendor(Vendor::Amd, "install the amdgpu DKMS driver after the RDMA drivers").on(Network::Verbs),
    Remedy::for_vendor(Vendor::Amd, "or set NCCL_DMABUF_ENABLE=1, on a kernel with DMA-BUF")
        .on(Network::Verbs)
        .sets("NCCL_DMABUF_ENABLE=1"),
    Remedy::for_vendor(Vendor::Amd, "use a libfabric and an aws-ofi-rccl that were built with ROCm")
        .on(Network::Slingshot),
];

/// The line in which NCCL, from 2.29, says that the driver denies GPUDirect RDMA to a GPU of the communicator.
pub fn gpu_unable<'a>(context: &RunContext<'a>) -> Option<&'a Event> {
    context.seen(MessageKind::Notable).find(|line| context.words(line).contains("cuMemGdrSupport 0"))
}

/// The line in which nvidia-smi or gdscheck names a GB10.
pub fn gb10(host: &Readings) -> Option<Evidence> {
    let by_smi = host.smi.gpus.iter().flat_map(|gpu| &gpu.name).map(|name| (&name.value, &name.evidence));
    let by_gdscheck = host.gds.gpus.values().map(|gpu| (&gpu.value.name, &gpu.evidence));
    by_smi.chain(by_gdscheck).find(|(name, _)| name.ends_with("GB10")).map(|(_, line)| line.clone())
}

/// A log does not name its GPUs. A GB10 is its host's only one, has the address 000f:01:00.0, and lies on no NUMA node.
fn is_gb10(context: &RunContext<'_>, host: HostId) -> bool {
    let address = Some(BusId::from_packed(0xf01000));
    if context.workers().next().is_none_or(|first| first.bus != address) {
        return false;
    }
    let mut own = context.affinities().filter(|(member, _)| context.model.host_of(member) == host);
    own.all(|(member, affinity)| {
        let has_no_node = affinity.is_none_or(|(affinity, _)| affinity.chosen.is_empty());
        member.bus == address && (has_no_node || gpu_unable(context).is_some())
    })
}

pub fn lack(context: &RunContext<'_>, wanted: Reason) -> Option<Lack> {
    context.gdr_lacks.get_or_init(|| lacks(context)).iter().find(|lack| lack.reason == wanted).cloned()
}

fn lacks(context: &RunContext<'_>) -> Vec<Lack> {
    let lacking = context.links().with(|links| match links.with_gdr() {
        Some(_) => None,
        None => links.rdma_received.staged,
    });
    if lacking.is_empty() {
        return Vec::new();
    }
    let elsewhere = context.links().hosts.values().find_map(|links| links.with_gdr());
    let hosts: FxHashSet<_> = lacking.iter().map(|&(host, _)| host).collect();
    let seen = |kind| context.seen(kind).filter(|event| event.host.is_some_and(|host| hosts.contains(&host)));
    let first_on_hosts =
        |events: &mut dyn DoubleEndedIterator<Item = &'_ Event>| -> FxHashMap<HostId, Evidence> {
            let mut firsts = FxHashMap::default();
            events.for_each(|event| _ = event.host.map(|host| firsts.entry(host).or_insert(event.quote())));
            lacking
                .iter()
                .filter_map(|(host, _)| Some((*host, context.model.evidence(*firsts.get(host)?))))
                .collect()
        };
    let is_data_network = |event: &&Event| !event.mentions(Field::Network, &["GIN", "RMA_", "Socket"]);
    let forbids = |event: &&Event| matches!(event.setting(), Some(("NCCL_NET_GDR_LEVEL", "LOC" | "0")));
    let forbidden = first_on_hosts(&mut seen(MessageKind::Setting).filter(forbids));
    let unable = first_on_hosts(&mut seen(MessageKind::GdrNicDisabled).filter(is_data_network));
    let too_far = first_on_hosts(&mut seen(MessageKind::GdrPairTooFar));
    let near = first_on_hosts(&mut seen(MessageKind::GdrPairEnabled));
    let dma_buf = first_on_hosts(&mut seen(MessageKind::DmaBuf));
    let unsupported = first_on_hosts(&mut seen(MessageKind::GdrUnsupported));
    let is_flat = LazyCell::new(|| {
        let topologies = context.model.topologies_of(context.run);
        !topologies.is_empty() && topologies.iter().all(|one| one.topology.flat_virtual_sign().is_some())
    });
    let reason = |host: &HostId| match (forbidden.get(host), unable.get(host), too_far.get(host)) {
        _ if is_gb10(context, *host) => (Reason::ByDesign, None),
        (line @ Some(_), ..) => (Reason::Setting, line),
        (_, line @ Some(_), _) => (Reason::NicUnable, line),
        (.., line @ Some(_)) if !near.contains_key(host) => (Reason::Distance, line),
        _ if elsewhere.is_some() && !dma_buf.contains_key(host) => (Reason::OddHost, None),
        _ if !unsupported.contains_key(host) && !near.contains_key(host) && *is_flat => {
            (Reason::Distance, None)
        }
        _ => (Reason::Unknown, unsupported.get(host)),
    };
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    lacking.iter().for_each(|one| by_reason.entry(reason(&one.0).0).or_default().push(one));
    let lack = |(own, lacking): (Reason, Vec<&(HostId, LoggedLink<'_>)>)| {
        let (host, link) = lacking[0];
        let evidence = [context.quote_link(*link)]
            .into_iter()
            .chain(reason(host).1.cloned())
            .chain(elsewhere.map(|link| context.quote_link(link)))
            .collect();
        let owner = if elsewhere.is_some() { Owner::Host } else { Owner::Setup };
        let culprits = Culprits::of_hosts(context, lacking.iter().map(|&&(host, _)| host));
        Lack { reason: own, owner, culprits, evidence }
    };
    by_reason.into_iter().map(lack).collect()
}
