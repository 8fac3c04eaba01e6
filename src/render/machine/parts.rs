//! Describes one host as nested boxes and a list of fast links, without what tells equal hosts apart.

use super::sources::Source;
use crate::render::font::shorten;
use crate::render::marks::{Mark, Marks};
use crate::topo::view::gpu_name;
use crate::topo::{Cpu, Gpu, Link, Part, Slot, Topology};

/// Switches below this depth are drawn as one with the switch above them.
const DEEPEST: usize = 5;
const NARROW_LINK: &str = "pcie-link-degraded";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Numa,
    Switch,
    Gpu,
    Nic,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Nest {
    pub kind: Kind,
    pub name: String,
    pub facts: Vec<String>,
    pub mark: Mark,
    pub children: Vec<Nest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Far {
    Switches,
    /// By its position among the host's GPUs.
    Gpu(usize),
    Numa(Option<u32>),
    OtherHost,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FastLink {
    pub gpu: usize,
    pub far: Far,
    pub is_c2c: bool,
    /// 0 where the source gives only GB/s.
    pub count: u32,
    pub bandwidth: f32,
}

impl FastLink {
    /// `×18`, or `370 GB/s`.
    pub fn amount(&self) -> String {
        if self.count > 0 { format!("×{}", self.count) } else { format!("{:.0} GB/s", self.bandwidth) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    pub numa_nodes: Vec<Nest>,
    /// In the order of their numbers.
    pub gpus: Vec<(String, Mark)>,
    pub fast_links: Vec<FastLink>,
    /// `NVLink` or `XGMI`.
    pub fabric: &'static str,
}

pub fn numa_name(numa: Option<u32>) -> String {
    numa.map_or("NUMA node unknown".to_owned(), |numa| format!("NUMA {numa}"))
}

pub struct Describer<'a> {
    topology: &'a Topology,
    source: &'a Source<'a>,
    marks: &'a Marks<'a>,
    /// The finding names ranks, but the narrow link may be a NIC's.
    narrow: Vec<Part>,
}

impl<'a> Describer<'a> {
    pub fn new(source: &'a Source<'a>, marks: &'a Marks<'a>) -> Self {
        let topology = source.topology;
        Self {
            topology,
            source,
            marks,
            narrow: topology.narrow_links().iter().map(|link| link.part).collect(),
        }
    }

    pub fn gpus(&self) -> Vec<&'a Gpu> {
        let mut gpus: Vec<_> = self.topology.gpus_on(self.source.host).collect();
        gpus.sort_by_cached_key(|gpu| self.topology.device_number(gpu));
        gpus
    }

    pub fn mark(&self, part: Part) -> Mark {
        let mut mark = match part {
            Part::Gpu(gpu) => {
                self.source.gpu_marks.get(&gpu).cloned().unwrap_or_default().without(NARROW_LINK)
            }
            _ => Mark::default(),
        };
        if self.narrow.contains(&part) {
            mark.add(&self.marks.of_rule(NARROW_LINK));
        }
        mark
    }

    pub fn machine(&self) -> Machine {
        let mut cpus: Vec<_> = self.topology.cpus.iter().filter(|cpu| cpu.host == self.source.host).collect();
        cpus.sort_by_key(|cpu| cpu.numa);
        let gpus = self.gpus();
        let named =
            |gpu: &&Gpu| (gpu_name(self.topology, gpu), self.mark(Part::Gpu(gpu.index)).without(NARROW_LINK));
        Machine {
            numa_nodes: cpus.into_iter().map(|cpu| self.numa_node(cpu)).collect(),
            gpus: gpus.iter().map(named).collect(),
            fast_links: self.fast_links(&gpus),
            fabric: self.topology.fabric(),
        }
    }

    fn numa_node(&self, cpu: &Cpu) -> Nest {
        let cores = (!cpu.cores.is_empty()).then(|| shorten(&format!("cores {}", cpu.cores), 30));
        let children = self.nests(self.topology.children(cpu.node), 0);
        Nest {
            kind: Kind::Numa,
            name: numa_name(cpu.numa),
            facts: cores.into_iter().collect(),
            mark: Mark::default(),
            children,
        }
    }

    /// In bus order, GPUs first.
    fn nests(&self, mut parts: Vec<Part>, depth: usize) -> Vec<Nest> {
        while let Some(index) =
            parts.iter().position(|part| depth >= DEEPEST && matches!(part, Part::Switch(_)))
        {
            let switch = self.topology.slot(parts.swap_remove(index));
            parts.extend(switch.into_iter().flat_map(|slot| self.topology.children(slot.node)));
        }
        let mut slots: Vec<_> =
            parts.into_iter().filter_map(|part| Some((part, self.topology.slot(part)?))).collect();
        slots.sort_by_key(|(part, slot)| {
            (!matches!(part, Part::Gpu(_)), matches!(part, Part::Nic(_)), slot.bus)
        });
        slots.into_iter().map(|(part, slot)| self.nest(part, slot, depth)).collect()
    }

    fn nest(&self, part: Part, slot: &Slot, depth: usize) -> Nest {
        let children = self.nests(self.topology.children(slot.node), depth + 1);
        let (kind, name, mut facts) = match part {
            Part::Gpu(index) => {
                let gpu = &self.topology.gpus[index];
                let no_gdr = (gpu.gdr == Some(false)).then(|| "no GDR".to_owned());
                (Kind::Gpu, gpu_name(self.topology, gpu), gpu.model().into_iter().chain(no_gdr).collect())
            }
            Part::Nic(index) => self.nic(index),
            _ if children.is_empty() => (Kind::Switch, "PCI device".to_owned(), Vec::new()),
            _ => (Kind::Switch, "PCIe switch".to_owned(), Vec::new()),
        };
        let bus = slot.bus.map(|bus| format!("bus {}", bus.to_string().trim_start_matches("0000:")));
        let link = match slot.link.stated {
            Some(_) if kind != Kind::Switch => format!("PCIe {}", slot.link),
            _ => slot.link.to_string(),
        };
        match part {
            Part::Nic(index) if self.topology.nics[index].is_virtual => facts.push("virtual".to_owned()),
            _ if children.is_empty() => facts.extend(bus.into_iter().chain([link])),
            _ => facts.push(link),
        }
        facts.retain(|fact| !fact.is_empty());
        Nest { kind, name, facts, mark: self.mark(part), children }
    }

    fn nic(&self, index: usize) -> (Kind, String, Vec<String>) {
        let ports: Vec<_> = self.topology.nets.iter().filter(|net| net.nic == index).collect();
        let names: Vec<_> = ports.iter().map(|net| net.label()).collect();
        let mut speeds: Vec<_> =
            ports.iter().filter_map(|net| Some(format!("{} Gb/s", net.bandwidth? * 8.0))).collect();
        speeds.dedup();
        let no_gdr = ports.iter().any(|net| net.gdr == Some(false)).then(|| "no GDR".to_owned());
        let name = if names.is_empty() { "NIC".to_owned() } else { shorten(&names.join(" "), 26) };
        (Kind::Nic, name, [shorten(&speeds.join(", "), 26)].into_iter().chain(no_gdr).collect())
    }

    /// Parallel links are added up, and a link between two of these GPUs is listed once.
    fn fast_links(&self, gpus: &[&Gpu]) -> Vec<FastLink> {
        let mut links = Vec::<FastLink>::new();
        for (gpu, (link, far)) in (0..gpus.len())
            .flat_map(|at| self.topology.fast_links(gpus[at]).into_iter().map(move |link| (at, link)))
        {
            let far = match far {
                Part::Gpu(peer) => {
                    gpus.iter().position(|own| own.index == peer).map_or(Far::OtherHost, Far::Gpu)
                }
                Part::Cpu(cpu) => Far::Numa(self.topology.cpus[cpu].numa),
                _ => Far::Switches,
            };
            let (is_c2c, count, bandwidth) = match link {
                Link::Nvlink { count, bandwidth } => (false, count, bandwidth.unwrap_or(0.0)),
                Link::C2c(bandwidth) => (true, 0, bandwidth),
                _ => continue,
            };
            if let Far::Gpu(peer) = far
                && (peer == gpu || links.iter().any(|own| own.gpu == peer && own.far == Far::Gpu(gpu)))
            {
                continue;
            }
            match links.iter_mut().find(|own| (own.gpu, own.far, own.is_c2c) == (gpu, far, is_c2c)) {
                Some(own) => {
                    own.count = own.count.saturating_add(count);
                    own.bandwidth += bandwidth;
                }
                None => links.push(FastLink { gpu, far, is_c2c, count, bandwidth }),
            }
        }
        links.sort_by_key(|link| (link.gpu, link.far));
        links
    }
}

impl Nest {
    pub fn all_marks(&self) -> Mark {
        let mut mark = self.mark.clone();
        self.children.iter().for_each(|child| mark.add(&child.all_marks()));
        mark
    }
}
