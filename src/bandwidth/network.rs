//! What a host's NICs can carry for the GPUs of a run.

use super::Range;
use super::cuts::Selection;
use super::hardware::GpuModel;
use super::machine::Sources;
use super::stated::{Nics, Pcie};
use crate::host::Readings;

/// Gb/s of the NICs that are made, in ascending order.
pub const NIC_SPEEDS: [f64; 9] = [10.0, 25.0, 40.0, 50.0, 56.0, 100.0, 200.0, 400.0, 800.0];

#[derive(Debug, Clone)]
pub struct Network {
    /// GB/s of the NICs that these GPUs can use.
    pub total: Range,
    /// Those NICs, on the best host.
    pub nics: Nics,
    /// Otherwise they are the reference system's.
    pub is_known: bool,
    /// PCIe carries less than they could.
    pub is_cut_by_pcie: bool,
    pub source: Option<&'static str>,
}

/// Each host's NICs, and how that is known.
struct Inventory {
    hosts: Vec<Nics>,
    origin: String,
    /// How many GPUs share them.
    host_gpus: Option<u32>,
    /// Nothing shows that two ports are not on one card.
    may_share_a_card: bool,
    source: Option<&'static str>,
}

impl Network {
    /// Nothing for a card with unknown NICs, which has no reference system.
    pub fn of(sources: &Sources<'_>, gpu: &GpuModel, assumptions: &mut Vec<String>) -> Option<Self> {
        let gpus = sources.shape.gpus;
        let Some(inventory) = inventory(sources) else {
            let Some(gigabits) = gpu.nic else {
                assumptions.push("the NICs, which are unknown, are no slower than PCIe".into());
                return None;
            };
            assumptions.push(format!(
                "each GPU has a {gigabits} Gb/s NIC, as in the reference system; the inputs do not say"
            ));
            let nics = Nics { count: gpus, gigabits };
            let total = Range::new(0.0, nics.total());
            return Some(Self { total, nics, is_known: false, is_cut_by_pcie: false, source: None });
        };
        let shares: Vec<_> =
            inventory.hosts.iter().map(|&nics| share(nics, &inventory, sources, gpu)).collect();
        let nics = shares.iter().map(|(_, best)| *best).max_by(|a, b| a.total().total_cmp(&b.total()))?;
        let fewest = shares.iter().map(|(worst, _)| worst.total()).reduce(f64::min)?;

        let one_link = sources.stated.pcie.or(gpu.pcie()).map_or(f64::INFINITY, Pcie::rate);
        let by_topology = sources.topologies.iter().filter(|one| one.topology.narrow_links().is_empty());
        let by_topology = by_topology.filter(|one| {
            one.nics().is_some() && sources.stated.nics.is_none() && sources.logged.tcp.is_none()
        });
        let over_pcie = by_topology.map(|one| one.network_cut(gpu)).reduce(f64::max).filter(|&cut| cut > 0.0);
        let best = nics.total().min(one_link * f64::from(gpus)).min(over_pcie.unwrap_or(f64::INFINITY));
        let is_one_card = inventory.may_share_a_card && nics.count <= 2;
        let worst = fewest.min(best).min(if is_one_card { one_link } else { f64::INFINITY });

        let widest = inventory.hosts.iter().max_by(|a, b| a.total().total_cmp(&b.total()))?;
        let part = if nics.count < widest.count {
            format!(", and these GPUs can use {}", nics.count)
        } else {
            String::new()
        };
        let subject =
            if inventory.hosts.iter().all(|own| own == widest) { "each host" } else { "the best host" };
        assumptions.push(format!("{subject} has {} ({}){part}", widest.describe(), inventory.origin));
        Some(Self {
            total: Range::new(worst, best),
            nics,
            is_known: true,
            is_cut_by_pcie: best < nics.total(),
            source: inventory.source,
        })
    }

    /// GB/s that one GPU can send to one other.
    pub fn for_one_gpu(&self, gpus: u32) -> Range {
        let best = self.total.best / f64::from(self.nics.count.min(gpus));
        Range::new(self.total.worst.min(best), best)
    }
}

/// The fewest and the most of a host's NICs that a run's GPUs use. A GPU uses those beside it, which it may share.
fn share(nics: Nics, inventory: &Inventory, sources: &Sources<'_>, gpu: &GpuModel) -> (Nics, Nics) {
    let gpus = sources.shape.gpus;
    let usual = inventory.host_gpus.unwrap_or(gpu.usual_count()).max(gpus);
    let most = nics.count.min(gpus * (nics.count / usual).max(1));
    // A run with four GPUs a host or more is taken to have them all.
    let sharing = if inventory.host_gpus.is_none() && gpus >= 4 { gpus } else { usual };
    let fewest = (gpus * nics.count).div_ceil(sharing).min(most);
    (Nics { count: fewest, ..nics }, Nics { count: most, ..nics })
}

fn inventory(sources: &Sources<'_>) -> Option<Inventory> {
    let logged = sources.logged;
    let host_gpus = logged
        .platform
        .map(|platform| platform.gpus)
        .or_else(|| sources.topologies.iter().find_map(Selection::host_gpus));
    let found = |hosts: Vec<Nics>, origin: &str, may_share_a_card| {
        let origin = origin.to_owned();
        (!hosts.is_empty()).then_some(Inventory { hosts, origin, host_gpus, may_share_a_card, source: None })
    };
    let by_platform = || {
        let platform = logged.platform?;
        Some(Inventory { source: platform.source(), ..found(vec![platform.nics], &platform.name, false)? })
    };
    // The devices in the topology of a run over TCP are its sockets' interfaces.
    let by_topology = || {
        if logged.tcp.is_some() {
            return None;
        }
        found(sources.topologies.iter().filter_map(Selection::nics).collect(), "from the topology", false)
    };
    let by_log = || found(logged.nics.iter().map(|nics| nics.value).collect(), "from the log", true);
    let by_provider = || {
        let provider = logged.provider?;
        let (fewest, most) = logged.nics_in_use?;
        let hosts = [fewest, most].map(|count| Nics { count, gigabits: provider.nic });
        Some(Inventory { source: provider.source(), ..found(hosts.into(), &provider.network, false)? })
    };
    let by_ports = || {
        let hosts = sources.readings.iter().filter_map(|readings| active_ports(readings, sources));
        found(hosts.collect(), "from ibstat", true)
    };
    found(sources.stated.nics.into_iter().collect(), "as stated", false)
        .or_else(by_platform)
        .or_else(by_topology)
        .or_else(by_log)
        .or_else(by_provider)
        .or_else(by_ports)
}

/// Of those that NCCL lists, if it lists any.
fn active_ports(readings: &Readings, sources: &Sources<'_>) -> Option<Nics> {
    let listed = &sources.logged.nic_names;
    let ports = readings.ib_ports.iter().filter(|port| port.is_active() == Some(true));
    let ports = ports.filter(|port| listed.is_empty() || listed.contains(&port.device));
    Nics::among(ports.filter_map(|port| Some(port.rate.as_ref()?.value)))
}
