//! The means by which importers fill a topology.

use petgraph::graph::{DiGraph, NodeIndex};

use super::{
    Card, Cpu, CpuMaker, Gpu, Link, MOST_GPUS, MOST_ON_A_HOST, MOST_PARTS, Net, Nic, Part, Slot, Switch,
    Topology, TopologySource,
};
use crate::topo::error::{ReadError, within};
use crate::topo::path::LOCAL_BANDWIDTH;
use crate::types::{CpuSet, Evidence};

impl Topology {
    pub(in crate::topo) fn empty(origin: TopologySource, line: Evidence) -> Self {
        Self {
            origin,
            is_rccl: false,
            hosts: Vec::new(),
            cpus: Vec::new(),
            switches: Vec::new(),
            gpus: Vec::new(),
            nics: Vec::new(),
            nets: Vec::new(),
            graph: DiGraph::new(),
            nvswitch: None,
            damage: None,
            lacks_rows: false,
            xml: None,
            line,
        }
    }

    pub(in crate::topo) fn add_cpu(
        &mut self,
        host: usize,
        numa: Option<u32>,
        maker: CpuMaker,
        line: Evidence,
    ) -> &mut Cpu {
        let index = self.cpus.len();
        let node = self.graph.add_node(Part::Cpu(index));
        self.cpus.push(Cpu { node, host, numa, cores: CpuSet::default(), maker, line });
        &mut self.cpus[index]
    }

    fn plug(&mut self, part: Part, parent: NodeIndex, card: Card) -> Slot {
        let cpu = match self.graph[parent] {
            Part::Cpu(cpu) => cpu,
            above => self.slot(above).map_or(0, |slot| slot.cpu),
        };
        let node = self.graph.add_node(part);
        self.join(node, parent, Link::Pci(card.link));
        let Card { bus, ids, link, line } = card;
        Slot { node, parent, host: self.cpus[cpu].host, cpu, bus, ids, link, line }
    }

    pub(in crate::topo) fn add_switch(&mut self, parent: NodeIndex, card: Card) -> NodeIndex {
        let slot = self.plug(Part::Switch(self.switches.len()), parent, card);
        let node = slot.node;
        self.switches.push(Switch { slot });
        node
    }

    pub(in crate::topo) fn add_gpu(&mut self, parent: NodeIndex, card: Card) -> &mut Gpu {
        let index = self.gpus.len();
        let slot = self.plug(Part::Gpu(index), parent, card);
        let nvlink_line = slot.line.clone();
        self.gpus.push(Gpu {
            index,
            slot,
            rank: None,
            dev: None,
            sm: None,
            gdr: None,
            partition: None,
            nvlinks: None,
            nvlink_line,
        });
        &mut self.gpus[index]
    }

    pub(in crate::topo) fn add_nic(&mut self, parent: NodeIndex, card: Card, is_virtual: bool) -> usize {
        let slot = self.plug(Part::Nic(self.nics.len()), parent, card);
        self.nics.push(Nic { slot, is_virtual });
        self.nics.len() - 1
    }

    pub(in crate::topo) fn add_net(
        &mut self,
        nic: usize,
        dev: u32,
        bandwidth: Option<f32>,
        line: Evidence,
    ) -> &mut Net {
        // NCCL takes a port of unknown speed for 10 Gb/s. A source with no speeds at all should not
        // make the port every path's bottleneck.
        let unknown = if self.origin == TopologySource::Dump { 1.25 } else { LOCAL_BANDWIDTH };
        let index = self.nets.len();
        let Slot { node: card, host, .. } = self.nics[nic].slot;
        let node = self.graph.add_node(Part::Net(index));
        self.join(card, node, Link::Net(bandwidth.unwrap_or(unknown)));
        self.nets.push(Net {
            index,
            node,
            host,
            nic,
            dev,
            name: None,
            bandwidth,
            gdr: None,
            guid: None,
            is_verbs: false,
            line,
        });
        &mut self.nets[index]
    }

    pub(in crate::topo) fn get_or_add_nvswitch(&mut self) -> NodeIndex {
        *self.nvswitch.get_or_insert_with(|| self.graph.add_node(Part::NvSwitch))
    }

    pub(in crate::topo) fn join(&mut self, a: NodeIndex, b: NodeIndex, link: Link) {
        self.graph.add_edge(a, b, link);
        self.graph.add_edge(b, a, link);
    }

    /// Refuses a topology on which path search would take long.
    pub(in crate::topo) fn check_size(&self) -> Result<(), ReadError> {
        within(self.gpus.len(), MOST_GPUS, "GPUs")?;
        within(self.hosts.len(), MOST_GPUS, "hosts")?;
        within(self.graph.node_count(), MOST_PARTS, "devices")?;
        (0..self.hosts.len()).try_for_each(|host| {
            let cpus = self.cpus.iter().filter(|cpu| cpu.host == host);
            within(cpus.count(), MOST_ON_A_HOST, "NUMA nodes on one host")?;
            within(self.gpus_on(host).count(), MOST_ON_A_HOST, "GPUs on one host")?;
            within(self.nets_on(host).count(), MOST_ON_A_HOST, "network ports on one host")
        })
    }

    /// Links each host's NUMA nodes to one another, as NCCL does.
    pub(in crate::topo) fn mesh_cpus(&mut self) {
        for host in 0..self.hosts.len() {
            let nodes: Vec<_> = self.cpus.iter().filter(|cpu| cpu.host == host).map(|cpu| cpu.node).collect();
            for (index, &a) in nodes.iter().enumerate() {
                for &b in &nodes[index + 1..] {
                    self.join(a, b, Link::Sys(None));
                }
            }
        }
    }
}
