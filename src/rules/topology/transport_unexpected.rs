//! A link uses a worse transport than the topology allows.

use crate::rules::prelude::*;
use crate::rules::support::detours::{Detour, detours, route};
use crate::topo::PathType;
use crate::types::Transport;

pub static RULE: Rule = Rule {
    name: "transport-unexpected",
    title: "A link uses a worse transport than the topology allows",
    explanation: "\
Two GPUs of one host talk through host memory or the network, although their topology and the logged settings
allow P2P, and no other rule says why. It takes a topology: the log's own print, a dump that fits the host, or
`nvidia-smi topo -m`.

Between GPUs joined by NVLink that is a warning. Over PCIe it is a note, since the driver may deny peer access,
as it does on GeForce cards and in many virtual machines. NCCL also chooses the network on purpose when it rates
the NICs above the link between sockets, which is predicted and never raised.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Silence,
    check,
};

const CONFIRM_NVLINK: &str = "`nvidia-smi topo -p2p r` and `nvidia-smi nvlink -s` where the job runs";
const CONFIRM_XGMI: &str = "`rocm-smi --showtopo` where the job runs";
const REMEDIES: &[Remedy<'_>] = &[
    Remedy::new(
        "unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, in /etc/nccl.conf too, and show every GPU to every rank",
    ),
    Remedy::under(Launcher::Slurm, "ask for --gpus-per-node, not --gpus-per-task or --gpu-bind")
        .only_if_in_use(),
    Remedy::under(Launcher::Kubernetes, "run one pod with all of a host's GPUs").only_if_in_use(),
];
const PEER_ACCESS: &[Remedy<'_>] = &[
    Remedy::for_vendor(
        Vendor::Nvidia,
        "nothing on GeForce cards; otherwise see whether a VM or the driver turns peer access off",
    ),
    Remedy::for_vendor(Vendor::Amd, "turn on large BAR in the firmware, and set HSA_FORCE_FINE_GRAIN_PCIE=1")
        .sets("HSA_FORCE_FINE_GRAIN_PCIE=1"),
];

fn check(context: &RunContext<'_>) -> Outcome {
    let Some(detours) = detours(context) else { return Outcome::Idle };
    // Ranks that NCCL counts as several nodes are the matter of `container-isolation-blocks-p2p`.
    let is_unexplained = |detour: &&Detour<'_>| {
        let (member, link) = detour.logged;
        let is_one_node = member.layout.is_some_and(|(layout, _)| layout.nodes == 1);
        detour.expected.transport == Transport::P2p && (link.transport == Transport::Shm || is_one_node)
    };
    let (on_nvlink, on_pcie): (Vec<_>, Vec<_>) =
        detours.iter().filter(is_unexplained).partition(|detour| detour.expected.path.kind == PathType::Nvl);
    let joined = context.by_vendor("NVLink joins them", "XGMI joins them");
    let lost_nvlink = describe(context, &on_nvlink, joined).map(|(summary, first, culprits)| {
        let finding = RULE
            .warning(Likely, summary)
            .detail("no logged setting accounts for it")
            .alternative("NCCL_P2P_DISABLE or NCCL_P2P_LEVEL is set, and its line is not in this log")
            .alternative("the job sees another machine than this topology shows, as in a VM")
            .confirm(context.by_vendor(CONFIRM_NVLINK, CONFIRM_XGMI))
            .fix(context.advise(REMEDIES))
            .cite(first.evidence(context))
            .blame(culprits);
        context.or_topology_file(finding, "hides the links")
    });
    let denied = context.seen(MessageKind::P2pDenied).next();
    let lost_pcie =
        describe(context, &on_pcie, "their distance allows P2P").map(|(summary, first, culprits)| {
            let (confidence, why) = match denied {
                Some(_) => (Certain, "; the driver denies peer access"),
                None => (Possible, ""),
            };
            RULE.note(confidence, summary + why)
                .confirm(context.by_vendor("`nvidia-smi topo -p2p r`", "`rocm-smi --showtopoaccess`"))
                .fix(context.advise(PEER_ACCESS))
                .cite(denied.map(|line| context.quote(line)))
                .cite(first.evidence(context))
                .blame(culprits)
        });
    Outcome::judged(lost_nvlink.or(lost_pcie))
}

fn describe<'d, 'a>(
    context: &RunContext<'a>,
    detours: &[&'d Detour<'a>],
    although: &str,
) -> Option<(String, &'d Detour<'a>, Culprits)> {
    let first = *detours.first()?;
    let culprits = Culprits::of_members(context, detours.iter().map(|detour| detour.logged.0)).hosts_only();
    let route = route(first.logged);
    Some((format!("GPUs on {culprits} talk through {route}, although {although}"), first, culprits))
}
