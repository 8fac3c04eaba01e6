//! Links within a host that go through host memory or the network, beside what the topology offers.

use rustc_hash::FxHashMap;

use super::links::LoggedLink;
use crate::model::{CommRank, GpuSlot, TopologyId};
use crate::rules::RunContext;
use crate::topo::{Gpu, GpuRoute, Prediction, Settings, TopologySource};
use crate::types::{Evidence, Transport};

/// One prediction for each topology and set of settings, however many ranks share them.
#[derive(Default)]
pub struct Predictions<'a>(FxHashMap<(TopologyId, Settings), Prediction<'a>>);

impl<'a> Predictions<'a> {
    pub fn get(&mut self, slot: GpuSlot<'a>, settings: Settings) -> &Prediction<'a> {
        let key = (slot.id, settings.clone());
        self.0.entry(key).or_insert_with(|| Prediction::new(slot.topology, settings))
    }
}

/// An SHM or NET link between two GPUs of a host.
pub struct Detour<'a> {
    pub logged: LoggedLink<'a>,
    /// What NCCL should do with the settings that either end logged.
    pub expected: GpuRoute,
    /// What it would do without `NCCL_P2P_DISABLE` and `NCCL_P2P_LEVEL`.
    pub unrestricted: GpuRoute,
    gpus: [&'a Gpu; 2],
}

impl Detour<'_> {
    /// The link, and the two GPUs in the topology.
    pub fn evidence(&self, context: &RunContext<'_>) -> Vec<Evidence> {
        let gpus =
            self.gpus.map(|gpu| if self.unrestricted.is_certain { &gpu.nvlink_line } else { &gpu.slot.line });
        [context.quote_link(self.logged)].into_iter().chain(gpus.into_iter().cloned()).collect()
    }
}

/// What an SHM or NET link goes through, in words.
pub fn route((_, link): LoggedLink<'_>) -> &'static str {
    if link.transport == Transport::Shm { "host memory" } else { "the network" }
}

/// The detours for which a topology is known, or nothing if there is no such link.
pub fn detours<'a>(context: &RunContext<'a>) -> Option<Vec<Detour<'a>>> {
    let model = context.model;
    if context.links().hosts.values().all(|links| links.shm.or(links.net_within).is_none()) {
        return None;
    }
    if !model.has_topology(context.run) {
        return None;
    }
    let mut predictions = Predictions::default();
    let mut found = Vec::new();
    for member in context.members() {
        let links = member
            .links
            .iter()
            .filter(|link| matches!(link.transport, Transport::Shm | Transport::Net) && !link.ambiguous);
        for link in links {
            let Some(peer) =
                model.peer(member, link).filter(|peer| model.host_of(peer) == model.host_of(member))
            else {
                continue;
            };
            let mut judged = Vec::new();
            for (gpu_slot, far) in
                model.slot_pairs(context.run, member, peer).filter(|(gpu_slot, _)| !gpu_slot.topology.is_rccl)
            {
                let settings = settings(context, gpu_slot, [member, peer]);
                let expected = predictions.get(gpu_slot, settings.clone()).between(gpu_slot.gpu, far);
                let unrestricted =
                    predictions.get(gpu_slot, settings.with_default_p2p()).between(gpu_slot.gpu, far);
                judged.push(Detour {
                    logged: (member, link),
                    expected,
                    unrestricted,
                    gpus: [gpu_slot.gpu, far],
                });
                // Another host's dump has the NVLinks that this one lost, and that is `nvlink-missing`.
                if gpu_slot.topology.origin == TopologySource::Print && gpu_slot.topology.nvswitch.is_some() {
                    break;
                }
            }
            // NCCL's own view comes first, and yields only to a topology that shows NVLink.
            let on_nvlink = judged.iter().position(|detour| {
                detour.unrestricted.transport == Transport::P2p && detour.unrestricted.is_certain
            });
            found.extend(judged.into_iter().nth(on_nvlink.unwrap_or(0)));
        }
    }
    Some(found).filter(|found| !found.is_empty())
}

fn settings(context: &RunContext<'_>, gpu_slot: GpuSlot<'_>, ends: [&CommRank; 2]) -> Settings {
    let model = context.model;
    let mut settings = model.settings_of(&ends.map(|member| &model[member.process]), None);
    let size = model[ends[0].comm].size() as usize;
    settings.spans_hosts =
        size > gpu_slot.topology.gpus.len() || ends[0].layout.is_some_and(|(layout, _)| layout.nodes > 1);
    if gpu_slot.topology.origin != TopologySource::Print {
        settings.gpus_in_use = Some(ends[0].layout.map_or(size, |(layout, _)| layout.local_ranks as usize));
    }
    settings
}
