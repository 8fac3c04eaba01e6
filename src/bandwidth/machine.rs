//! The links of a run's hosts, from the best that the inputs and the user say.

use super::cuts::{FastCut, Selection};
use super::hardware::{GpuModel, Wiring};
use super::layout::Shape;
use super::logged::Logged;
use super::network::Network;
use super::stated::{Pcie, Stated};
use super::{Range, figure};
use crate::host::{PciClass, Readings};

/// Rings cannot use every one of the direct links among some of a host's GPUs.
const DIRECT_LINKS_IN_USE: f64 = 0.75;
/// No host has more GPUs on its own links, so more ranks are those of hosts that share a name, or of partitions.
const MOST_GPUS: u32 = 16;

/// All that is known about the hosts of one table.
pub struct Sources<'a> {
    pub shape: Shape,
    pub gpu_names: &'a [String],
    pub topologies: Vec<Selection<'a>>,
    pub readings: Vec<&'a Readings>,
    pub logged: &'a Logged,
    pub stated: &'a Stated,
}

#[derive(Debug, Clone)]
pub struct Machine {
    pub gpu: GpuModel,
    pub local: Local,
    pub network: Option<Network>,
    pub assumptions: Vec<String>,
    /// Where the figures come from.
    pub sources: Vec<&'static str>,
}

/// What joins the GPUs of a host, in GB/s for each GPU.
#[derive(Debug, Clone, Copy)]
pub enum Local {
    /// NVLink or xGMI: to all the other GPUs together, and to one of them.
    Fast {
        all: Range,
        pair: Range,
        is_from_topology: bool,
    },
    Pcie {
        link: Range,
        is_known: bool,
    },
}

impl Machine {
    /// Nothing if the GPU is unknown.
    pub fn of(sources: &Sources<'_>) -> Option<Self> {
        let mut assumptions = Vec::new();
        let gpu = gpu_model(sources, &mut assumptions)?;
        let local =
            fast_links(sources, &gpu, &mut assumptions).or_else(|| pcie(sources, &gpu, &mut assumptions))?;
        let network =
            if sources.shape.hosts > 1 { Network::of(sources, &gpu, &mut assumptions) } else { None };
        let cited = [gpu.source(), network.as_ref().and_then(|network| network.source)];
        Some(Self { gpu, local, network, assumptions, sources: cited.into_iter().flatten().collect() })
    }
}

fn gpu_model(sources: &Sources<'_>, assumptions: &mut Vec<String>) -> Option<GpuModel> {
    let mut models = sources.gpu_names.iter().map(|name| GpuModel::named(name));
    let first = models.next().flatten();
    if !models.all(|other| other == first) {
        return None;
    }
    let stated = sources.stated.gpu.as_ref().and_then(|name| GpuModel::named(&name.0));
    if let Some(model) = first {
        if let Some(other) = stated.filter(|&other| other != model) {
            assumptions.push(format!(
                "the GPUs are {}, as the rank lines say, and not {}",
                model.model, other.model
            ));
        }
        return Some(model.clone());
    }
    if let Some(model) = stated {
        assumptions.push(format!("the GPUs are {}, as stated", model.model));
        return Some(model.clone());
    }
    let in_topologies =
        sources.topologies.iter().filter_map(|selection| GpuModel::named(&selection.gpus[0].model()?));
    let in_readings = sources.readings.iter().flat_map(|readings| {
        let queried = readings.smi.gpus.iter().filter_map(|gpu| Some(gpu.name.as_ref()?.value.as_str()));
        queried.chain(readings.nvlinks.iter().filter_map(|gpu| gpu.model()))
    });
    let shown = in_topologies.chain(in_readings.filter_map(GpuModel::named)).next();
    let has_links =
        sources.stated.pcie.is_some() || sources.topologies.iter().any(|one| one.gpus[0].sm.is_some());
    shown.cloned().or_else(|| has_links.then(|| GpuModel { model: "this GPU".into(), ..GpuModel::default() }))
}

fn fast_links(sources: &Sources<'_>, gpu: &GpuModel, assumptions: &mut Vec<String>) -> Option<Local> {
    let count = sources.shape.gpus;
    // A GPU that lacks links is a fault, and no reason to expect less. RCCL's ratings are not the links' rates.
    let sound = sources.topologies.iter().filter(|one| {
        one.topology.nvlink_shortfalls().is_empty() && !(one.topology.is_rccl && gpu.wiring == Wiring::Mesh)
    });
    if let Some(cut) = sound.clone().find_map(|selection| selection.fast_cut(gpu)) {
        return Some(of_cut(cut, gpu, count));
    }
    let shows_no_links =
        count > 1 && sound.clone().any(|one| one.topology.origin != crate::topo::TopologySource::Skeleton);
    let full = gpu.link;
    let share = |parts: u32| full * f64::from(count.clamp(2, parts + 1) - 1) / f64::from(parts);
    let (all, pair) = match gpu.wiring {
        Wiring::Pcie => return None,
        Wiring::Cube | Wiring::Irregular if shows_no_links => return None,
        Wiring::Switch | Wiring::Rack => {
            (Range::new(share(3), full), Range::new(if count > 4 { full } else { full / 3.0 }, full))
        }
        Wiring::Quad => (Range::exact(share(3)), Range::exact(full / 3.0)),
        Wiring::Mesh if count.is_power_of_two() => (Range::exact(share(7)), Range::exact(full / 7.0)),
        Wiring::Mesh => (Range::new(share(7) / 2.0, share(7)), Range::exact(full / 7.0)),
        Wiring::Cube => (Range::new(if count < 8 { 0.0 } else { full }, full), Range::new(0.0, full / 6.0)),
        Wiring::Irregular => (Range::new(0.0, full / 7.0 * 2.0), Range::new(0.0, full / 7.0)),
    };
    if count > 1 {
        assumptions.push(format!(
            "each {} has {} GB/s of {} in each direction",
            gpu.model,
            figure(full),
            gpu.link_name()
        ));
    }
    let all = if count > MOST_GPUS { Range::new(0.0, all.best) } else { all };
    Some(Local::Fast { all, pair, is_from_topology: false })
}

fn of_cut(cut: FastCut, gpu: &GpuModel, count: u32) -> Local {
    // NCCL rates Hopper's links a little higher than others of the same rate.
    let within_model = |rate: f64| if gpu.link > 0.0 { rate.min(gpu.link) } else { rate };
    let best = within_model(cut.narrowest);
    // Two or three GPUs do not fill the links to a switch.
    let in_use = if cut.is_switched { f64::from(count.min(4) - 1) / 3.0 } else { DIRECT_LINKS_IN_USE };
    let pair = match within_model(cut.pair) {
        0.0 => Range::new(0.0, one_of(gpu, best)),
        pair => Range::new(pair * in_use, pair),
    };
    Local::Fast { all: Range::new(best * in_use, best), pair, is_from_topology: true }
}

/// GB/s of one link.
fn one_of(gpu: &GpuModel, all: f64) -> f64 {
    if gpu.links > 0 { gpu.link / f64::from(gpu.links) } else { all }
}

fn pcie(sources: &Sources<'_>, gpu: &GpuModel, assumptions: &mut Vec<String>) -> Option<Local> {
    if let Some(stated) = sources.stated.pcie {
        assumptions.push(format!("the GPUs talk over PCIe {stated}, as stated"));
        return Some(Local::Pcie { link: Range::exact(stated.rate()), is_known: true });
    }
    let in_topologies = sources.topologies.iter().filter_map(|selection| selection.pcie_rates(gpu)).flatten();
    let in_readings = sources.readings.iter().flat_map(|readings| pcie_links(readings, gpu)).map(Pcie::rate);
    if let Some(link) = Range::spanning(in_topologies).or_else(|| Range::spanning(in_readings)) {
        return Some(Local::Pcie { link, is_known: true });
    }
    let own = gpu.pcie()?;
    assumptions.push(format!("the GPUs talk over PCIe {own}, the most that this card has"));
    Some(Local::Pcie { link: Range::exact(own.rate()), is_known: false })
}

/// An idle GPU lowers its speed and keeps its width, so the speed is the highest that it can do.
fn pcie_links(readings: &Readings, gpu: &GpuModel) -> Vec<Pcie> {
    let by_lspci = readings.pci.of_class(PciClass::Gpu).filter_map(|device| {
        let gigatransfers = device.max_link.as_ref()?.value.gigatransfers?;
        let generation = ((gigatransfers / 8.0).log2().round() + 3.0) as u8;
        Pcie::new(generation, device.link.as_ref()?.value.width.try_into().ok()?)
    });
    let by_smi = readings
        .smi
        .gpus
        .iter()
        .filter_map(|own| gpu.pcie()?.with_lanes(own.width.as_ref()?.value.try_into().ok()?));
    by_lspci.chain(by_smi).collect()
}
