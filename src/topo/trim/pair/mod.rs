//! Writes the switches that a virtual machine hides: each GPU and its NICs under a made-up one.

mod auto;
mod list;
mod write;

pub use list::PairList;

use super::Trimmed;
use crate::host::TopoMatrix;
use crate::topo::model::{Gpu, Net, Topology};
use crate::topo::overlay::{Dump, Effects, Overlay, OverlayError};
use crate::topo::predict::Prediction;
use crate::topo::settings::Settings;
use crate::topo::view::gpu_name;
use crate::types::{BusId, Version};

/// Which NICs go with which GPUs.
#[derive(Debug, Clone)]
pub enum Pairing<'a> {
    /// By the bare-metal host's matrix if there is one, and otherwise by a guess.
    Auto(Option<&'a TopoMatrix>),
    Listed(&'a PairList),
}

#[derive(Debug)]
pub struct Paired {
    pub xml: String,
    pub effects: Effects,
    /// Where the pairing comes from, how to verify it, and what to mind. One paragraph each.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum PairError {
    #[error("there is no GPU {name}; the dump has GPUs {known}")]
    UnknownGpu { name: String, known: String },
    #[error("there is no NIC {name}; the dump has {known}")]
    UnknownNic { name: String, known: String },
    #[error("{nic} is paired twice; GPUs that share a NIC go in one pair, as in 0+1={nic}")]
    PairedTwice { nic: String },
    #[error(
        "{ports} share the bus id {bus} in the dump, so a file that goes by bus ids cannot part them. Instead:\n  \
         add --by-name, which places them by name and holds on every host that names its NICs alike\n  {otherwise}"
    )]
    SharedBusId { ports: String, bus: BusId, otherwise: &'static str },
    #[error("{0} is no PCI device, so it has no bus id; add --by-name to place it by its name")]
    NoBusId(String),
    #[error("the dump has no NIC on the PCI bus; see that the job finds its RDMA devices, and dump again")]
    NoNics,
    #[error("every GPU has a NIC near it already; trim the dump without --pair")]
    NothingToPair,
    #[error("{0}; name the pairs instead, as in --pair 0=mlx5_0,1=mlx5_1")]
    CannotTell(String),
    #[error(transparent)]
    Unusable(#[from] OverlayError),
}

const SEPARATE_ADAPTERS: &str = "or dump again with NCCL_IB_MERGE_VFS=0, and keep that set for the job: by default NCCL \
    drops the device number from a NIC's bus id\n  or give each NIC a PCI bus of its own in the VM";
const ONE_ADAPTER: &str =
    "or, since they are ports of one adapter, give it whole to all its GPUs, as in 0+1=NIC";
const NO_SIGN_OF_A_VM: &str = "Use the file only in a virtual machine. On bare metal the dump shows the true \
    switches, and made-up ones send GPUDirect RDMA and P2P through the CPU, which can be slow or hang.";
const VERIFY: &str = "To verify it, compare `nvidia-smi topo -m` on the bare-metal host, or run `ib_write_bw -d NIC \
    --use_cuda=GPU` between two VMs: a GPU's own NIC reaches the port's speed, and a wrong one falls short.";
const VERIFY_AMD: &str = "To verify it, compare `lspci -t` on the bare-metal host, or run `ib_write_bw -d NIC \
    --use_rocm=GPU` between two VMs: a GPU's own NIC reaches the port's speed, and a wrong one falls short.";

/// What goes under one made-up switch.
#[derive(Debug, Clone, Default)]
struct Group<'a> {
    gpus: Vec<&'a Gpu>,
    ports: Vec<&'a Net>,
}

/// Adds made-up switches to `trimmed`, which was made from `dump`. With `by_name`, ports that no bus id tells apart
/// are placed by their names.
pub fn pair(
    dump: &Dump,
    trimmed: &Trimmed,
    pairing: Pairing<'_>,
    by_name: bool,
) -> Result<Paired, PairError> {
    let topology = &dump.topology;
    let host = trimmed.host;
    let (mut groups, mut notes) = match pairing {
        Pairing::Listed(list) => (list.resolve(topology, host)?, Vec::new()),
        Pairing::Auto(matrix) => {
            let (groups, basis) = auto::groups(topology, host, matrix)?;
            (groups, vec![format!("{basis} {}", if topology.is_rccl { VERIFY_AMD } else { VERIFY })])
        }
    };
    let named = place_by_name(topology, &mut groups, by_name)?;
    let written = write::file(topology, &trimmed.xml, &groups, &named)
        .map_err(|error| OverlayError::Dump(error.into()))?;
    let overlay = dump.under("topo.xml", written.xml.as_bytes(), Version::NEWEST)?;
    let settings = Settings::new(Version::NEWEST);
    notes.extend(topology.flat_virtual_sign().is_none().then(|| NO_SIGN_OF_A_VM.to_owned()));
    notes.extend(written.notes);
    notes.extend(shortcomings(&overlay, &groups, &settings));
    Ok(Paired { xml: written.xml, effects: overlay.effects(&settings), notes })
}

/// A bus id moves all its ports. So the other ports of an adapter join its group, and the ports that must not move
/// together are returned, by their index, or refused.
fn place_by_name<'a>(
    topology: &'a Topology,
    groups: &mut [Group<'a>],
    by_name: bool,
) -> Result<Vec<usize>, PairError> {
    let paired: Vec<_> = groups.iter().flat_map(|group| &group.ports).map(|port| port.index).collect();
    let mut named = Vec::new();
    for group in groups {
        for port in group.ports.clone() {
            let is_here = |net: &Net| group.ports.iter().any(|own| own.index == net.index);
            let on_bus: Vec<_> = topology.nets.iter().filter(|net| net.nic == port.nic).collect();
            let may_join =
                |net: &Net| !paired.contains(&net.index) && net.guid.is_some() && net.guid == port.guid;
            let refusal = match topology.slot_of(port).bus {
                None => PairError::NoBusId(port.label()),
                Some(_) if on_bus.iter().all(|net| is_here(net) || may_join(net)) => {
                    let others: Vec<_> = on_bus.into_iter().filter(|net| !is_here(net)).collect();
                    group.ports.extend(others);
                    continue;
                }
                Some(bus) => {
                    let is_one_adapter = on_bus.iter().all(|net| net.guid.is_some() && net.guid == port.guid);
                    let otherwise = if is_one_adapter { ONE_ADAPTER } else { SEPARATE_ADAPTERS };
                    PairError::SharedBusId { ports: port_list(on_bus), bus, otherwise }
                }
            };
            if !by_name || port.name.is_none() {
                return Err(refusal);
            }
            named.push(port.index);
        }
    }
    Ok(named)
}

fn port_list<'a>(ports: impl IntoIterator<Item = &'a Net>) -> String {
    ports.into_iter().map(Net::label).collect::<Vec<_>>().join(", ")
}

/// Where the file will not do what its pairs promise.
fn shortcomings(overlay: &Overlay<'_>, groups: &[Group<'_>], settings: &Settings) -> Vec<String> {
    let before = &overlay.dump.topology;
    let after = &overlay.after;
    let prediction = Prediction::new(after, settings.clone());
    let names = |gpus: Vec<&Gpu>| gpus.iter().map(|gpu| gpu_name(before, gpu)).collect::<Vec<_>>().join(", ");
    let paired = || groups.iter().flat_map(|group| group.gpus.iter().map(move |&gpu| (gpu, group)));
    let prefers_another = |&(gpu, group): &(&Gpu, &Group<'_>)| {
        let nearest =
            gpu.rank.and_then(|rank| after.gpu_of_rank(rank)).map(|gpu| prediction.nearest_nets(gpu));
        !nearest.into_iter().flatten().any(|net| group.ports.iter().any(|own| own.dev == net.dev))
    };
    let is_unable = |(gpu, group): &(&Gpu, &Group<'_>)| {
        gpu.gdr == Some(false) || group.ports.iter().all(|port| port.gdr == Some(false))
    };
    let driver = if before.is_rccl { "DMA-BUF or amdgpu's peer memory" } else { "DMA-BUF or nvidia-peermem" };
    let is_unpaired =
        |gpu: &&Gpu| paired().all(|(other, _)| other.index != gpu.index) && !auto::has_near_nic(before, gpu);
    let host = groups.first().and_then(|group| group.gpus.first()).map_or(0, |gpu| gpu.slot.host);
    let notes = [
        (
            names(paired().filter(prefers_another).map(|(gpu, _)| gpu).collect()),
            "NCCL goes by bandwidth before distance, and will pick a faster NIC than the paired one."
                .to_owned(),
        ),
        (
            names(paired().filter(is_unable).map(|(gpu, _)| gpu).collect()),
            format!(
                "the dump says that the GPU or its NIC cannot do GPUDirect RDMA, which no switch mends. It \
                 needs {driver}."
            ),
        ),
        (
            names(before.devices_on(host).into_iter().filter(is_unpaired).collect()),
            "no NIC is paired.".to_owned(),
        ),
    ];
    notes
        .into_iter()
        .filter(|(gpus, _)| !gpus.is_empty())
        .map(|(gpus, note)| format!("{gpus}: {note}"))
        .collect()
}
