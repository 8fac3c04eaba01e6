//! Builds a topology from the `=== System` print of a GRAPH log, NCCL 2.5 to 2.32 and RCCL.
//!
//! A print loses lines and indentation on its way through launchers and pastes, so the tree is
//! checked against itself and against the path rows that follow it.

use petgraph::algo::dijkstra;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeFiltered;
use rustc_hash::FxHashMap;

use super::error::{Damage, ReadError, within};
use super::model::{Card, Link, Part, Switch, Topology, TopologySource};
use super::path::LOCAL_BANDWIDTH;
use super::pci::{PciIds, PcieLink};
use super::print_lines::{Cell, Entry, Name, parse_row};
use super::xml::MOST_DEPTH;
use crate::types::{BusId, Evidence, Rank, Text};

const MOST_LINES: usize = 50_000;

impl Topology {
    /// Reads one print: the message part of each line with its whitespace, from the header through
    /// the row of `=`, then any path rows. One that stops early has [`Topology::damage`] set.
    pub fn from_print(text: &Text) -> Result<Self, ReadError> {
        within(text.lines.len(), MOST_LINES, "lines in one topology print")?;
        let mut lines =
            text.lines.iter().skip_while(|line| !line.text.trim_start().starts_with("=== System"));
        let header = lines.next().ok_or(ReadError::NoRoot("=== System"))?;
        let mut builder = Builder {
            topology: Self::empty(TopologySource::Print, text.quote(header)),
            hosts: FxHashMap::default(),
            nodes: FxHashMap::default(),
            above: Vec::new(),
            references: Vec::new(),
        };
        let mut last = header;
        let mut is_whole = false;
        for line in lines.by_ref().filter(|line| !line.text.trim().is_empty()) {
            is_whole = line.text.trim_start().starts_with("=====");
            if is_whole {
                break;
            }
            builder.add(&line.text, text.quote(line)).map_err(|why| damaged(text.quote(line), why))?;
            last = line;
        }
        builder.topology.check_size()?;
        builder.resolve(is_whole)?;
        if is_whole {
            builder.check_tree()?;
            lines.try_for_each(|row| {
                builder.read_row(&row.text).map_err(|why| damaged(text.quote(row), why))
            })?;
        } else {
            builder.topology.damage = Some(Damage::new(text.quote(last), "the topology print stops here"));
        }
        Ok(builder.topology)
    }
}

fn damaged(at: Evidence, why: &str) -> ReadError {
    ReadError::Damaged(Damage::new(at, format!("the topology print is damaged: {why}")))
}

/// A link that names its far end, which may come later in the print.
struct Reference<'a> {
    from: NodeIndex,
    to: Name<'a>,
    link: Link,
    line: Evidence,
}

struct Builder<'a> {
    topology: Topology,
    hosts: FxHashMap<u64, usize>,
    nodes: FxHashMap<Name<'a>, NodeIndex>,
    /// The nodes that a next line can hang under, each with the column where its name starts.
    above: Vec<(usize, NodeIndex)>,
    references: Vec<Reference<'a>>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, text: &'a str, line: Evidence) -> Result<(), &'static str> {
        let entry = Entry::parse(text).ok_or("this line is not part of a tree")?;
        let Some((column, link, bandwidth)) = entry.link else { return self.add_cpu(&entry, line) };
        let depth = self.above.iter().position(|&(start, _)| start == column);
        self.above.truncate(depth.ok_or("this line's indentation matches no line above it")? + 1);
        let from = self.above[self.above.len() - 1].1;
        let link = match (self.topology.graph[from], link, entry.name.kind) {
            (Part::Cpu(_) | Part::Switch(_), "PCI", _) => {
                return self.add_device(from, &entry, bandwidth, line);
            }
            (Part::Nic(nic), "NET", "NET") => {
                // The link is rounded to one decimal; the last extra is not.
                let exact =
                    entry.extra(entry.extras.len().max(3) - 1).filter(|bw: &f32| (0.0..1e6).contains(bw));
                let net = self.topology.add_net(nic, entry.name.id as u32, exact.or(Some(bandwidth)), line);
                self.nodes.insert(entry.name, net.node);
                return Ok(());
            }
            (Part::Gpu(_), "LOC", "GPU") => {
                self.nodes.insert(entry.name, from);
                return Ok(());
            }
            // Other views of a port, the halves of one GPU, and links that the GPU lists too.
            (Part::Nic(_), "NET", _)
            | (Part::Gpu(_), "LOC", _)
            | (Part::Cpu(_), "C2C" | "NVL", "GPU" | "DEV" | "CXB") => return Ok(()),
            (Part::Gpu(_), "C2C", _) => Link::C2c(bandwidth),
            (Part::Gpu(index), "NVL" | "XGMI", _) => {
                self.topology.is_rccl |= link == "XGMI";
                let gpu = &mut self.topology.gpus[index];
                if gpu.nvlink_line == gpu.slot.line {
                    gpu.nvlink_line = line.clone();
                }
                Link::Nvlink { count: 0, bandwidth: Some(bandwidth) }
            }
            (Part::Cpu(_), "SYS" | "QPI", "CPU") => Link::Sys(Some(bandwidth)),
            (Part::Switch(_), "LOC", "PCI") => Link::Bridge,
            _ => {
                return Err(
                    "this link cannot start at the device above it, so indentation or a line was lost",
                );
            }
        };
        self.references.push(Reference { from, to: entry.name, link, line });
        Ok(())
    }

    fn add_cpu(&mut self, entry: &Entry<'a>, line: Evidence) -> Result<(), &'static str> {
        if entry.name.kind != "CPU" || self.nodes.contains_key(&entry.name) {
            return Err("the tree's next root is not a new CPU");
        }
        let count = self.hosts.len();
        let host = *self.hosts.entry(entry.name.host).or_insert(count);
        self.topology.hosts.resize(self.hosts.len(), None);
        let node = self.topology.add_cpu(host, entry.name.id.try_into().ok(), entry.maker(), line).node;
        self.nodes.insert(entry.name, node);
        self.above = vec![(entry.column, node)];
        Ok(())
    }

    fn add_device(
        &mut self,
        parent: NodeIndex,
        entry: &Entry<'a>,
        bandwidth: f32,
        line: Evidence,
    ) -> Result<(), &'static str> {
        let Name { kind, id, .. } = entry.name;
        if self.above.len() == MOST_DEPTH {
            return Err("the tree is deeper than any machine's");
        }
        if matches!(kind, "GPU" | "DEV") && self.nodes.contains_key(&entry.name) {
            return Err("this GPU is listed twice");
        }
        let ids = match entry.extras.first() {
            Some(ids) if kind != "GPU" => u64::from_str_radix(ids, 16).ok(),
            _ => None,
        };
        let is_virtual = kind == "NIC" && bandwidth >= LOCAL_BANDWIDTH;
        // 2.5 numbers its NICs from 0 instead of by address.
        let has_address = !is_virtual && (kind != "NIC" || id >= 0x10);
        let card = Card {
            bus: has_address.then_some(BusId::from_packed(id)),
            ids: ids.map(PciIds).filter(|ids| !matches!(ids.vendor(), 0 | 0xffff)),
            link: PcieLink::rated(bandwidth),
            line,
        };
        let node = match kind {
            "PCI" => self.topology.add_switch(parent, card),
            "GPU" | "DEV" => {
                let gpu = self.topology.add_gpu(parent, card);
                gpu.rank = if kind == "GPU" { entry.extra(0).map(Rank) } else { None };
                gpu.slot.node
            }
            "NIC" => {
                let nic = self.topology.add_nic(parent, card, is_virtual);
                self.topology.nics[nic].slot.node
            }
            _ => return Err("this is no kind of PCI device that NCCL prints"),
        };
        self.nodes.insert(entry.name, node);
        self.above.push((entry.column, node));
        Ok(())
    }

    fn resolve(&mut self, is_whole: bool) -> Result<(), ReadError> {
        let topology = &mut self.topology;
        for Reference { from, to, link, line } in &self.references {
            let own_cpu = topology.slot(topology.graph[*from]).map(|slot| topology.cpus[slot.cpu].node);
            match (to.kind, self.nodes.get(to), own_cpu) {
                ("NVS", ..) => {
                    let nvswitch = topology.get_or_add_nvswitch();
                    topology.join(*from, nvswitch, *link);
                }
                ("CPU" | "CXB", _, Some(cpu)) => topology.join(*from, cpu, *link),
                (_, Some(far), _) if far == from => {}
                (_, Some(&far), _) => {
                    topology.graph.add_edge(*from, far, *link);
                }
                _ if is_whole => {
                    return Err(damaged(line.clone(), "the device named here is not in the tree"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_tree(&self) -> Result<(), ReadError> {
        let Topology { graph, gpus, switches, line, .. } = &self.topology;
        if gpus.is_empty() {
            return Err(damaged(line.clone(), "it holds no GPU"));
        }
        // NCCL drops switches with nothing below them before it prints, but not when it later drops a GPU.
        let is_bare = |switch: &Switch| self.topology.children(switch.slot.node).is_empty();
        if let Some(first) = switches.first()
            && switches.iter().all(is_bare)
        {
            return Err(damaged(
                first.slot.line.clone(),
                "nothing hangs under any switch, so indentation was lost",
            ));
        }
        let one_way = self.references.iter().find(|reference| {
            let far = self.nodes.get(&reference.to).filter(|&&far| far != reference.from);
            far.is_some_and(|&far| !graph.contains_edge(far, reference.from))
                && reference.link != Link::Bridge
        });
        one_way.map_or(Ok(()), |reference| Err(damaged(reference.line.clone(), "this link has no way back")))
    }

    /// Checks a path row against the tree, and learns from it which ports have GPUDirect RDMA.
    fn read_row(&mut self, row: &'a str) -> Result<(), &'static str> {
        const MISSING: &str = "this row names a device that is not in the tree";
        let Some((source, cells)) = parse_row(row) else { return Ok(()) };
        let from = *self.nodes.get(&source).ok_or(MISSING)?;
        let graph = &self.topology.graph;
        let wires = EdgeFiltered::from_fn(graph, |edge| matches!(edge.weight(), Link::Pci(_) | Link::Net(_)));
        let distances =
            if source.kind == "NET" { dijkstra(&wires, from, None, |_| 1u32) } else { Default::default() };
        let has_nvlink = graph.edges(from).any(|edge| matches!(edge.weight(), Link::Nvlink { .. }));
        for Cell { name, hops, kind } in cells {
            if source.kind == "GPU" && kind == "NVL" && !has_nvlink {
                return Err("this GPU has an NVLink path, but no NVLink in the tree");
            }
            if !matches!(name.kind, "GPU" | "NET" | "CPU") {
                continue;
            }
            let to = *self.nodes.get(&name).ok_or(MISSING)?;
            let topology = &mut self.topology;
            match (topology.graph[from], topology.graph[to]) {
                // No setting reroutes a path between two ports.
                (Part::Net(_), Part::Net(_))
                    if distances.get(&to).is_some_and(|&distance| hops > distance) =>
                {
                    return Err("two ports lie further apart in this row than in the tree");
                }
                // Devices under one switch go through the CPU only for want of GPUDirect RDMA.
                (Part::Gpu(gpu), Part::Net(net)) if matches!(kind, "PIX" | "PXB" | "PHB") => {
                    let slots = [&topology.gpus[gpu].slot, &topology.nics[topology.nets[net].nic].slot];
                    if topology.top(slots[0]).node == topology.top(slots[1]).node {
                        let gdr = &mut topology.nets[net].gdr;
                        *gdr = Some(*gdr == Some(true) || kind != "PHB");
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
