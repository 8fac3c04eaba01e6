//! A rank uses only far NICs although its GPU has a near one.

use std::collections::BTreeMap;

use crate::model::{End, GpuSlot, HostId, Link};
use crate::rules::prelude::*;
use crate::rules::support::detours::Predictions;
use crate::rules::support::links::LoggedLink;
use crate::topo::{Net, PathType, Settings, TopologySource};
use crate::types::{Transport, Version};

pub static RULE: Rule = Rule {
    name: "nic-far-from-gpu",
    title: "A rank uses only far NICs although its GPU has a near one",
    explanation: "\
Every RDMA link of a rank goes through a CPU to reach its NIC, while the NIC next to its GPU carries none of the
host's traffic. The usual causes are an `NCCL_IB_HCA` that leaves the near NIC out, and a wrong topology or graph
file. It takes a topology: the log's own print, a dump that fits the host, or `nvidia-smi topo -m`.

A link through PXN is judged from the GPU that relays it. NCCL's own search gives some channels a farther NIC, so
one far link is no fault, and on a host without NVSwitches a NIC on the same NUMA node is only a note.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const NEEDS: &str =
    "a topology: rerun with NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH, or add the dump (NCCL_TOPO_DUMP_FILE)";

/// A NIC that a GPU drives, and the first link that shows it.
#[derive(Clone, Copy)]
struct Use<'a> {
    driver: &'a CommRank,
    logged: LoggedLink<'a>,
}

struct Far<'a> {
    used: Use<'a>,
    gpu_slot: GpuSlot<'a>,
    nets: [(&'a Net, PathType); 2],
    is_left_out: bool,
}

fn check(context: &RunContext<'_>) -> Outcome {
    if !context.links().has_rdma() {
        return Outcome::Idle;
    }
    if !context.model.has_topology(context.run) {
        return Outcome::Needs(NEEDS);
    }
    let mut predictions = Predictions::default();
    let mut far = Vec::new();
    for on_host in uses(context).values() {
        for own in on_host.chunk_by(|a, b| gpu_key(a.driver) == gpu_key(b.driver)) {
            let mut gpu_slots = context.model.slots(context.run, own[0].driver);
            far.extend(
                gpu_slots.find_map(|gpu_slot| judge(context, &mut predictions, gpu_slot, own, on_host)),
            );
        }
    }
    let is_serious = |far: &Far<'_>| {
        far.is_left_out || far.nets[0].1 == PathType::Sys || far.gpu_slot.topology.nvswitch.is_some()
    };
    let any_serious = far.iter().any(is_serious);
    far.retain(|far| is_serious(far) == any_serious);
    Outcome::judged(far.first().map(|first| {
        let culprits = Culprits::of_members(context, far.iter().map(|far| far.used.driver));
        let [(used, distance), (near, near_distance)] = first.nets;
        let summary = format!(
            "{culprits}: the NIC in use is far from the GPU; the first uses {} ({distance}) and has {} \
             ({near_distance})",
            used.label(),
            near.label()
        );
        let settings = ["NCCL_IB_HCA", "NCCL_TOPO_FILE", "NCCL_GRAPH_FILE"];
        let setting = settings
            .iter()
            .find_map(|name| context.model.setting(&context.model[first.used.driver.process], name));
        let fix = fix(context, first);
        let finding = if any_serious { RULE.warning(Likely, summary) } else { RULE.note(Possible, summary) }
            .alternative("the near NIC is kept for storage, or is on another network")
            .confirm(context.by_vendor(
                "`nvidia-smi topo -m` and `ibstat` on that host",
                "`lspci -t` and `ibstat` on that host",
            ))
            .fix(fix)
            .cite([context.quote_link(first.used.logged)])
            .cite(setting.map(|(_, line)| context.quote(line)))
            .cite([first.gpu_slot.gpu.slot.line.clone(), near.line.clone(), used.line.clone()])
            .blame(culprits);
        context.or_topology_file(finding, "misplaces the GPU or the NIC")
    }))
}

/// Names only the variables that the log shows.
fn fix(context: &RunContext<'_>, far: &Far<'_>) -> String {
    let process = &context.model[far.used.driver.process];
    let is_set = |name| context.model.setting(process, name).is_some_and(|(value, _)| !value.is_empty());
    let near = far.nets[1].0.label();
    let files = ["NCCL_TOPO_FILE", "NCCL_GRAPH_FILE"].into_iter().filter(|name| is_set(name));
    let mut remedies: Vec<_> =
        files.map(|name| format!("run without {name}, or correct that file")).collect();
    if far.is_left_out {
        remedies.insert(0, format!("let NCCL_IB_HCA name every GPU's own NIC, {near} among them"));
    } else if remedies.is_empty() {
        remedies.push(format!(
            "see that {near} is as fast as the other NICs, since NCCL goes by bandwidth before distance"
        ));
    }
    remedies.join("\n")
}

fn gpu_key(member: &CommRank) -> impl Ord + use<> {
    (member.process, member.device.map(|device| device.index()))
}

/// For each host, the distinct pairs of GPU and NIC in its RDMA links, sorted by GPU. Receives come first.
fn uses<'a>(context: &RunContext<'a>) -> BTreeMap<HostId, Vec<Use<'a>>> {
    let model = context.model;
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for member in context.members() {
        let is_rdma = |link: &&Link| {
            link.transport == Transport::Net && link.nic.is_some() && !model.is_tcp(member, link)
        };
        let driven = member.links.iter().filter(is_rdma).filter_map(|link| {
            let driver =
                link.relay().map_or(Some(member), |relay| model.member(&model[member.comm], relay))?;
            (!link.ambiguous || link.relay().is_none()).then_some(Use { driver, logged: (member, link) })
        });
        hosts.entry(model.host_of(member)).or_default().extend(driven);
    }
    for uses in hosts.values_mut() {
        uses.sort_by_key(|used| (gpu_key(used.driver), used.logged.1.nic, used.logged.1.end == End::Sender));
        uses.dedup_by_key(|used| (gpu_key(used.driver), used.logged.1.nic));
    }
    hosts
}

/// The port that a link uses: by number in the rank's own print, and by name anywhere else.
fn port<'a>(
    context: &RunContext<'a>,
    gpu_slot: GpuSlot<'a>,
    (member, link): LoggedLink<'a>,
) -> Option<&'a Net> {
    let mut nets = gpu_slot.topology.nets_on(gpu_slot.gpu.slot.host);
    if gpu_slot.topology.origin == TopologySource::Print {
        return nets.find(|net| Some(net.dev) == link.nic.map(u32::from));
    }
    // A fused device is named after all of its ports.
    let name = context.model.nic_name(member, link)?.split('+').next();
    nets.find(|net| net.name.as_deref() == name)
}

fn judge<'a>(
    context: &RunContext<'a>,
    predictions: &mut Predictions<'a>,
    gpu_slot: GpuSlot<'a>,
    own: &[Use<'a>],
    on_host: &[Use<'a>],
) -> Option<Far<'a>> {
    let process = &context.model[own[0].driver.process];
    let prediction = predictions.get(gpu_slot, Settings::new(process.version.unwrap_or(Version::NEWEST)));
    let distance =
        |net: &Net| prediction.to_net(gpu_slot.gpu, net).map_or(PathType::Dis, |route| route.path.kind);
    let used = own.iter().map(|used| port(context, gpu_slot, used.logged)).collect::<Option<Vec<_>>>()?;
    let best_used = used.iter().map(|net| distance(net)).min()?;
    // A ring's last GPU sends through the NIC that its first received by, so sends alone prove nothing.
    let receive = own.iter().position(|used| used.logged.1.end == End::Receiver)?;
    if !matches!(best_used, PathType::Phb | PathType::Sys) {
        return None;
    }
    let is_real = |net: &&Net| !gpu_slot.topology.nics[net.nic].is_virtual && net.gdr != Some(false);
    let nearer: Vec<_> = prediction
        .nearest_nets(gpu_slot.gpu)
        .into_iter()
        .filter(is_real)
        .filter(|net| distance(net) < best_used)
        .collect();
    let is_in_use = |net: &&Net| {
        on_host
            .iter()
            .any(|used| port(context, gpu_slot, used.logged).is_some_and(|other| other.nic == net.nic))
    };
    if nearer.iter().any(is_in_use) {
        return None;
    }
    let near = *nearer.first()?;
    // A NIC that NCCL did not find, and that nothing left out, is down: that is `nic-missing`.
    let was_found = gpu_slot.topology.origin == TopologySource::Print
        || context.model.nics(process).iter().any(|nic| Some(&nic.name) == near.name.as_ref());
    let is_left_out = !was_found && context.model.setting(process, "NCCL_IB_HCA").is_some();
    let nets = [used[receive], near].map(|net| (net, distance(net)));
    (was_found || is_left_out).then_some(Far { used: own[receive], gpu_slot, nets, is_left_out })
}
