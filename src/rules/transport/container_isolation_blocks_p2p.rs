//! Containers split one machine into several.

use rustc_hash::{FxHashMap, FxHashSet};

use super::nvls_unused;
use crate::model::{End, HostId};
use crate::rules::prelude::*;
use crate::rules::support::detours::detours;
use crate::rules::support::links::LoggedLink;
use crate::rules::support::switches::{disables_shm, limits_p2p};
use crate::rules::topology::transport_unexpected;
use crate::types::Transport;

pub static RULE: Rule = Rule {
    name: "container-isolation-blocks-p2p",
    title: "Containers split one machine into several",
    explanation: "\
NCCL uses NVLink, PCIe or shared memory only between ranks that share a host identity and `/dev/shm`. Ranks in
separate containers do not, so they talk over the network although no P2P or SHM variable is set.

NCCL also chooses the network within a PCIe host on purpose, when GPUDirect RDMA beats the path between sockets.
So the rule wants a second sign: sockets or RDMA through host memory, NVLink on the host, or two GPUs with the
same number. Pods with their own names look like separate machines; if each has one GPU and no two share a bus
id, that is a note, but not under Slurm or PBS.",
    owner: Owner::Setup,
    explains: &[&nvls_unused::RULE, &transport_unexpected::RULE],
    needs: Needs::Silence,
    check,
};

const FIX: &[Remedy] = &[
    Remedy::new("run one container for each machine, with all its GPUs"),
    Remedy::under(Launcher::Docker, "or give each container every GPU, and `--ipc=host --uts=host`"),
    Remedy::under(Launcher::Kubernetes, "or give each pod every GPU, with hostIPC and hostNetwork"),
    Remedy::under(Launcher::Slurm, "or let a host's tasks share one container, as --container-name does")
        .only_if_in_use(),
];

fn check(context: &RunContext<'_>) -> Outcome {
    let is_switched_off =
        context.seen(MessageKind::Setting).any(|event| limits_p2p(event) || disables_shm(event));
    let mut split = if is_switched_off { Vec::new() } else { context.links().with(|links| links.net_within) };
    if !split.is_empty() {
        let ambiguous_hosts = context.ambiguous_hosts();
        split.retain(|(host, _)| !ambiguous_hosts.contains(host));
    }
    let unintended = hosts_that_would_not_choose_net(context, &split);
    split.retain(|(host, (member, link))| {
        let counts_as_several = member.layout.is_none_or(|(layout, _)| layout.nodes > 1);
        // Without its init, nothing says in which communicator a link's rank numbers count.
        context.model[member.comm].nranks.is_some()
            && counts_as_several
            && (unintended.contains(host)
                || (!link.gdr && link.end == End::Receiver)
                || context.model.is_tcp(member, link))
    });
    let Some(&(_, link)) = split.first() else { return Outcome::if_found(pod_per_gpu(context)) };
    let culprits = Culprits::of_hosts(context, split.iter().map(|&(host, _)| host));
    let finding = RULE
        .warning(
            Likely,
            format!(
                "ranks on {culprits} talk over the network because NCCL takes them for separate machines"
            ),
        )
        .detail("they share a host name, but not /dev/shm or NCCL's host identity")
        .confirm("`stat -c %d /dev/shm` in each container gives one number if they share it");
    let finding = match context.value_of("NCCL_HOSTID") {
        Some(_) => finding.fix("give the ranks of one machine the same NCCL_HOSTID, or unset it"),
        None => finding.fix(context.advise(FIX)),
    };
    let layout = link.0.layout.map(|(_, quote)| context.model.evidence(quote));
    Outcome::judged([finding.cite([context.quote_link(link)]).cite(layout).blame(culprits)])
}

/// Hosts with NVLink between the two GPUs or with NVSwitches, with their own `NCCL_HOSTID`, or with two GPUs of one number.
fn hosts_that_would_not_choose_net(
    context: &RunContext<'_>,
    split: &[(HostId, LoggedLink<'_>)],
) -> FxHashSet<HostId> {
    if split.is_empty() {
        return FxHashSet::default();
    }
    let mut buses = FxHashMap::default();
    let renumbered = context.workers().filter(|member| {
        let number = member.nvml.or(member.device).zip(member.bus);
        number.is_some_and(|(number, bus)| {
            *buses.entry((context.model.host_of(member), number)).or_insert(bus) != bus
        })
    });
    let stated = context
        .seen(MessageKind::NvlsAvailable)
        .chain(context.setting("NCCL_HOSTID").map(|(_, event)| event))
        .filter_map(|event| event.host);
    let on_nvlink = detours(context).into_iter().flatten().filter(|detour| {
        let is_net = detour.logged.1.transport == Transport::Net;
        is_net && detour.expected.transport == Transport::P2p && detour.expected.is_certain
    });
    let members = renumbered.chain(on_nvlink.map(|detour| detour.logged.0));
    members.map(|member| context.model.host_of(member)).chain(stated).collect()
}

fn pod_per_gpu(context: &RunContext<'_>) -> Option<Finding> {
    let (_, link) = *context.links().with(|links| links.tcp.or(links.rdma())).first()?;
    let hosts = context.run.hosts.len();
    if hosts < 2 || context.workers().take(hosts + 1).count() != hosts {
        return None;
    }
    let buses: FxHashSet<_> = context.workers().filter_map(|member| member.bus).collect();
    // A batch scheduler's hosts are machines.
    let is_scheduled =
        || [Launcher::Slurm, Launcher::Pbs].iter().any(|one| context.circumstances().launchers.contains(one));
    (buses.len() == hosts && !is_scheduled()).then(|| {
        RULE.note(
            Possible,
            format!(
                "each of {} has one GPU, and no two share a bus id: they may be pods on one machine",
                counted(hosts, "host")
            ),
        )
        .fix("if `kubectl get pods -o wide` shows them on one node, run one pod there with all its GPUs")
        .cite([context.quote_link(link)])
    })
}
