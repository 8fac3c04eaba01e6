//! A host's traits, as its dump or its matrix shows them.

use super::machine::{Machine, Trait, Weight};
use crate::topo::{Inventory, Item, Part, Prediction, Property, Topology, TopologySource};

const SOME_GPUS: &str = "the job that made the dump used only some of the GPUs";
const SOME_NICS: &str = "NCCL_IB_HCA was set otherwise on that host";
const OTHER_MODEL: &str = "the host has another model of GPU, which a matrix does not tell";

/// What a topology's hosts share: its paths, and the faults that other rules find within it.
pub(super) struct Source<'a> {
    prediction: Prediction<'a>,
    short_of_links: Vec<usize>,
    narrow_gpus: Vec<usize>,
    narrow_nics: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(prediction: Prediction<'a>) -> Self {
        let topology = prediction.topology;
        let (gpus, nics): (Vec<_>, Vec<_>) =
            topology.narrow_links().into_iter().partition(|narrow| matches!(narrow.part, Part::Gpu(_)));
        Self {
            short_of_links: topology.nvlink_shortfalls().iter().map(|short| short.gpu.slot.host).collect(),
            narrow_gpus: gpus.iter().map(|narrow| narrow.slot.host).collect(),
            narrow_nics: nics.iter().map(|narrow| narrow.slot.host).collect(),
            prediction,
        }
    }

    fn items(&self, host: usize, property: Property) -> Vec<Item<'a>> {
        Inventory { prediction: &self.prediction, host }.items(property)
    }

    /// A trait of a host's GPUs, on which another rule has judged `reported_hosts` by this topology alone.
    fn of_gpus(
        &self,
        host: usize,
        name: &str,
        property: Property,
        reported_hosts: &[usize],
    ) -> Option<Trait> {
        let own = Trait::of_devices(name, Weight::Hardware, &self.items(host, property))?;
        let best = || {
            let all = (0..self.prediction.topology.hosts.len()).flat_map(|host| self.items(host, property));
            all.map(|item| item.merit).fold(own.merit, f32::max)
        };
        Some(Trait { merit_beside: reported_hosts.contains(&host).then(best), ..own })
    }

    /// `counts_gpus` says whether a dump with fewer GPUs than others is worth a word.
    pub fn describe(&self, machine: &mut Machine, host: usize, counts_gpus: bool) {
        let topology = self.prediction.topology;
        let is_dump = topology.origin == TopologySource::Dump;
        let items = |property| self.items(host, property);
        let gpus = items(Property::GpuModel);
        let Some(first) = gpus.first() else { return };
        machine.is_amd |= topology.is_rccl;
        if is_dump {
            // Files that name no host may be of any machines.
            let weight = if machine.name.is_some() { Weight::Setup } else { Weight::Note };
            let model =
                Trait::of_devices("GPU model", weight, &gpus).map(|own| Trait { is_of_kind: false, ..own });
            machine.model = model.as_ref().map(|model| model.value.clone());
            machine.add(model);
        }
        if counts_gpus || !is_dump {
            let count = Trait::stated("GPUs", Weight::Setup, gpus.len().to_string(), first.line.clone());
            let doubt = is_dump.then_some(SOME_GPUS);
            machine.add(Some(Trait { merit: gpus.len() as f32, doubt, ..count.of_kind().within("count") }));
        }

        let name = if topology.is_rccl { "XGMI links per GPU" } else { "NVLinks per GPU" };
        machine.add(self.of_gpus(host, name, Property::Nvlinks, &self.short_of_links).map(|links| Trait {
            // Cards are bridged or not as their owner likes.
            is_fixed_by_model: topology.nvswitch.is_some(),
            doubt: machine.model.is_none().then_some(OTHER_MODEL),
            ..links
        }));
        // The board decides how many of a CPU's C2C links each GPU gets, so the model of GPU does not fix them.
        machine.add(self.of_gpus(host, "C2C", Property::C2c, &[]));
        machine.add(self.of_gpus(host, "PCIe width of GPUs", Property::GpuWidth, &self.narrow_gpus));
        machine.add(self.of_gpus(
            host,
            "PCIe generation of GPUs",
            Property::GpuGeneration,
            &self.narrow_gpus,
        ));

        let layout = Trait::tallied("NUMA nodes of GPUs", Weight::Setup, &items(Property::GpuNuma));
        machine.add(layout.map(|layout| layout.within(gpus.len())));
        let distance =
            Trait::of_devices("paths to the nearest NIC", Weight::Setup, &items(Property::NearestNic));
        machine.add(distance.map(|distance| distance.within(format!("{} {is_dump}", gpus.len()))));
        if is_dump {
            machine.add(Trait::of_devices("cores per NUMA node", Weight::Note, &items(Property::Cores)));
            machine.add(Trait::of_devices(
                "GPUDirect RDMA of GPUs",
                Weight::Hardware,
                &items(Property::GpuGdr),
            ));
            self.ports(machine, host);
        } else {
            let count = topology.nets_on(host).count();
            let nics = Trait::stated("NICs", Weight::Setup, count.to_string(), first.line.clone());
            machine.add(Some(Trait { merit: count as f32, ..nics.of_kind() }));
        }
    }

    fn ports(&self, machine: &mut Machine, host: usize) {
        let topology = self.prediction.topology;
        let items = |property| self.items(host, property);
        let none = || {
            Trait::stated("network ports", Weight::Hardware, "none".into(), topology.line.clone()).of_kind()
        };
        let ports = Trait::tallied("network ports", Weight::Hardware, &items(Property::PortSpeed))
            .unwrap_or_else(none);
        machine.add(Some(Trait { doubt: Some(SOME_NICS), ..ports }));
        machine.add(Trait::of_devices(
            "GPUDirect RDMA of ports",
            Weight::Hardware,
            &items(Property::PortGdr),
        ));
        let weight = if limits_a_port(topology, host) { Weight::Hardware } else { Weight::Note };
        let links = Trait::of_devices("PCIe links of NICs", weight, &items(Property::NicLink));
        machine.add(links.map(|links| Trait {
            merit_beside: self.narrow_nics.contains(&host).then_some(f32::MAX),
            ..links
        }));
    }
}

fn limits_a_port(topology: &Topology, host: usize) -> bool {
    topology.nets_on(host).any(|net| {
        topology.slot_of(net).link.bandwidth().zip(net.bandwidth).is_some_and(|(link, port)| link < port)
    })
}
