//! Builds a topology from `nvidia-smi topo -m`, by inferring the tree that gives its distances.

use petgraph::graph::NodeIndex;

use super::error::ReadError;
use super::model::{Card, CpuMaker, Link, Topology, TopologySource};
use super::pci::PcieLink;
use crate::host::{SmiLink, TopoMatrix};

/// No GPU has more NVLinks, so a row that adds up to more goes through NVSwitches.
const MOST_NVLINKS: u32 = 18;

impl Topology {
    pub fn from_matrix(matrix: &TopoMatrix) -> Result<Self, ReadError> {
        let first = matrix.devices.first().ok_or(ReadError::NoRoot("GPU0"))?;
        let mut builder = Builder {
            matrix,
            topology: Self::empty(TopologySource::Matrix, first.evidence.clone()),
            parents: vec![NodeIndex::end(); matrix.devices.len()],
        };
        builder.topology.hosts.push(None);
        // The first row still has a cell for each row that a paste has lost.
        builder.topology.lacks_rows = first.links.len() > matrix.devices.len();
        // NVLink hides the PCIe distance between two GPUs, so the NICs go first and gather their GPUs.
        let rows: Vec<_> = matrix.nics().chain(matrix.gpus()).map(|(row, _)| row).collect();
        let mut nodes = builder.groups(&rows, SmiLink::Node);
        nodes.sort_by_key(|node| node.iter().min().copied());
        nodes.iter().for_each(|node| builder.add_numa_node(node));
        builder.add_devices();
        builder.topology.check_size()?;
        builder.add_nvlinks();
        builder.topology.mesh_cpus();
        Ok(builder.topology)
    }
}

struct Builder<'a> {
    matrix: &'a TopoMatrix,
    topology: Topology,
    /// What each row's device hangs under.
    parents: Vec<NodeIndex>,
}

impl Builder<'_> {
    /// Divides rows into groups whose members are no farther apart than `level`.
    fn groups(&self, rows: &[usize], level: SmiLink) -> Vec<Vec<usize>> {
        let is_near = |a: usize, b: usize| match self.matrix.link(a, b) {
            Some(SmiLink::NvLink(_)) | None if level == SmiLink::Node => {
                let [a, b] = [a, b].map(|row| &self.matrix.devices[row]);
                a.gpu.and(b.gpu).map(|_| (&a.cpus, a.numa_node) == (&b.cpus, b.numa_node))
            }
            Some(SmiLink::NvLink(_)) | None => None,
            Some(SmiLink::C2c) => Some(level == SmiLink::Node),
            Some(link) => Some(link <= level),
        };
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for &row in rows {
            let fits = |group: &&mut Vec<usize>| {
                let mut known = group.iter().filter_map(|&member| is_near(row, member)).peekable();
                known.peek().is_some() && known.all(|is_near| is_near)
            };
            match groups.iter_mut().find(fits) {
                Some(group) => group.push(row),
                None => groups.push(vec![row]),
            }
        }
        groups.sort_by_key(|group| group.iter().min().copied());
        groups
    }

    fn add_numa_node(&mut self, rows: &[usize]) {
        let device = &self.matrix.devices[rows.iter().copied().min().unwrap_or(0)];
        let cpu = self.topology.add_cpu(0, device.numa_node, CpuMaker::Unknown, device.evidence.clone());
        cpu.cores = match &device.cpus {
            Some(cpus) if !device.cpus_cut_short => cpus.clone(),
            _ => Default::default(),
        };
        let cpu = cpu.node;
        for tree in self.groups(rows, SmiLink::Pxb) {
            let leaves = self.groups(&tree, SmiLink::Pix);
            let top = if leaves.len() > 1 { self.topology.add_switch(cpu, self.card(tree[0])) } else { cpu };
            for leaf in leaves {
                let parent =
                    if tree.len() > 1 { self.topology.add_switch(top, self.card(leaf[0])) } else { cpu };
                leaf.into_iter().for_each(|row| self.parents[row] = parent);
            }
        }
    }

    fn add_devices(&mut self) {
        for (row, device) in self.matrix.gpus() {
            self.topology.add_gpu(self.parents[row], self.card(row)).dev = device.gpu;
        }
        for (dev, (row, device)) in (0..).zip(self.matrix.nics()) {
            let nic = self.topology.add_nic(self.parents[row], self.card(row), false);
            let net = self.topology.add_net(nic, dev, None, device.evidence.clone());
            net.name = Some(device.name.clone()).filter(|name| *name != net.label());
        }
    }

    fn add_nvlinks(&mut self) {
        let rows: Vec<_> = self.matrix.gpus().map(|(row, _)| row).collect();
        let count = |from: usize, to: usize| match self.matrix.link(from, to) {
            Some(SmiLink::NvLink(count)) => u32::from(count),
            _ => 0,
        };
        let counts: Vec<Vec<u32>> =
            rows.iter().map(|&from| rows.iter().map(|&to| count(from, to)).collect()).collect();
        let is_switched = counts.iter().any(|row| row.iter().sum::<u32>() > MOST_NVLINKS);
        let topology = &mut self.topology;
        for (gpu, row) in counts.iter().enumerate() {
            let node = topology.gpus[gpu].slot.node;
            if is_switched {
                // A cell shows the poorer of its two GPUs.
                let count = row.iter().copied().max().unwrap_or(0);
                topology.gpus[gpu].nvlinks = Some(count);
                if count > 0 {
                    let nvswitch = topology.get_or_add_nvswitch();
                    topology.join(node, nvswitch, Link::Nvlink { count, bandwidth: None });
                }
            } else {
                for (peer, &count) in row.iter().enumerate().filter(|(_, count)| **count > 0) {
                    topology.graph.add_edge(
                        node,
                        topology.gpus[peer].slot.node,
                        Link::Nvlink { count, bandwidth: None },
                    );
                }
            }
        }
    }

    fn card(&self, row: usize) -> Card {
        Card {
            bus: None,
            ids: None,
            link: PcieLink::default(),
            line: self.matrix.devices[row].evidence.clone(),
        }
    }
}
