//! `nvidia-smi topo -m` and `nvidia-smi topo -p2p`.

use std::fmt;

use super::readings::{Format, MOST_DEVICES, Readings};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, key_value, leading};
use crate::types::{CpuSet, Evidence, InputKind};

// The reach spans the legend, which stands between the rows and the NICs' names.
pub(super) const FORMAT: Format = Format::new::<GridReader>(&["GPU0"], 30);

/// For one host in one input.
const MOST_MATRICES: usize = 64;

/// A cell of `topo -m`, from the nearest to the farthest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SmiLink {
    Itself,
    /// A bonded set of this many NVLinks.
    NvLink(u8),
    C2c,
    Pix,
    Pxb,
    Phb,
    /// Between host bridges of one NUMA node. NCCL counts this as `PHB`.
    Node,
    Sys,
}

/// A cell of `topo -p2p`. The output does not say which capability was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum P2pStatus {
    Itself,
    Ok,
    ChipsetUnsupported,
    GpuUnsupported,
    TopologyUnsupported,
    Unsupported,
    DisabledByRegkey,
    Unknown,
}

const LINKS: [(&str, SmiLink); 8] = [
    ("X", SmiLink::Itself),
    ("C2C", SmiLink::C2c),
    ("PIX", SmiLink::Pix),
    ("PXB", SmiLink::Pxb),
    ("PHB", SmiLink::Phb),
    ("NODE", SmiLink::Node),
    ("SYS", SmiLink::Sys),
    ("SOC", SmiLink::Sys),
];

const STATUSES: [(&str, P2pStatus); 8] = [
    ("X", P2pStatus::Itself),
    ("OK", P2pStatus::Ok),
    ("CNS", P2pStatus::ChipsetUnsupported),
    ("GNS", P2pStatus::GpuUnsupported),
    ("TNS", P2pStatus::TopologyUnsupported),
    ("NS", P2pStatus::Unsupported),
    ("DR", P2pStatus::DisabledByRegkey),
    ("U", P2pStatus::Unknown),
];

impl fmt::Display for SmiLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NvLink(count) => f.pad(&format!("NV{count}")),
            _ => f.pad(LINKS.iter().find(|(_, link)| link == self).map_or("", |(name, _)| name)),
        }
    }
}

/// A row of `topo -m`.
#[derive(Debug, Clone, PartialEq)]
pub struct MatrixDevice {
    /// `GPU3`, or a NIC's name from the legend (`mlx5_0`), or else its label (`NIC0`).
    pub name: String,
    /// nvidia-smi's index, for a GPU.
    pub gpu: Option<u32>,
    /// One for each column. A paste may have lost the last ones.
    pub links: Vec<SmiLink>,
    pub cpus: Option<CpuSet>,
    /// nvidia-smi cuts a list such as `0,2,4,6,8,10` short, so more CPUs may be near.
    pub cpus_cut_short: bool,
    pub numa_node: Option<u32>,
    pub evidence: Evidence,
}

/// `nvidia-smi topo -m`: GPUs first, then NICs. It has at least one row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TopoMatrix {
    pub devices: Vec<MatrixDevice>,
}

impl TopoMatrix {
    /// The link between two rows, by their places in `devices`.
    pub fn link(&self, from: usize, to: usize) -> Option<SmiLink> {
        let cell = |row: usize, other: usize| {
            let column = self.devices.get(other)?.links.iter().position(|&link| link == SmiLink::Itself);
            self.devices.get(row)?.links.get(column.unwrap_or(other)).copied()
        };
        cell(from, to).or_else(|| cell(to, from))
    }

    /// The GPUs' rows, each with its place in `devices`.
    pub fn gpus(&self) -> impl Iterator<Item = (usize, &MatrixDevice)> {
        self.devices.iter().enumerate().filter(|(_, device)| device.gpu.is_some())
    }

    pub fn nics(&self) -> impl Iterator<Item = (usize, &MatrixDevice)> {
        self.devices.iter().enumerate().filter(|(_, device)| device.gpu.is_none())
    }
}

/// `nvidia-smi topo -p2p`: for each GPU index, its row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct P2pMatrix {
    pub rows: Vec<(u32, Cited<Vec<P2pStatus>>)>,
}

#[derive(Default)]
struct GridReader {
    /// How many affinity columns the header has.
    affinity_columns: Option<usize>,
    /// The line of the open `topo -m` matrix's last row.
    last_row: Option<u64>,
}

impl Reader<Readings> for GridReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        let text = row.text.replace('|', " ");
        let text = text.trim();
        if text.contains("GPU0") && text.contains("CPU Affinity") {
            let columns = ["CPU Affinity", "NUMA Affinity", "GPU NUMA ID"];
            self.affinity_columns = Some(columns.iter().filter(|name| text.contains(*name)).count());
            return true;
        }
        let (label, cells) = split_label(text);
        let gpu = label.strip_prefix("GPU").and_then(|index| index.parse().ok());
        gpu.is_some_and(|gpu| p2p_row(gpu, cells, row, out))
            || self.wrapped_row(text, row, out)
            || self.topo_row(label, gpu, cells, row, out)
            || self.nic_name(text, out)
    }
}

impl GridReader {
    fn topo_row(
        &mut self,
        label: &str,
        gpu: Option<u32>,
        cells: &str,
        row: &Row,
        out: &mut Readings,
    ) -> bool {
        let (links, rest) = lex_links(cells);
        if links.is_empty() || !is_affinity(rest) || gpu.is_none() && self.last_row.is_none() {
            return false;
        }
        let open = if self.last_row.is_some() { out.topo_matrices.last() } else { None };
        match open {
            Some(matrix) if matrix.devices.len() >= MOST_DEVICES => return false,
            Some(matrix) if matrix.devices.iter().all(|device| device.name != label) => {}
            _ if gpu.is_some() && links[0] == SmiLink::Itself && out.topo_matrices.len() < MOST_MATRICES => {
                out.topo_matrices.push(TopoMatrix::default())
            }
            _ => return false,
        }
        let name = label.to_owned();
        let evidence = row.quote();
        let mut device =
            MatrixDevice { name, gpu, links, cpus: None, cpus_cut_short: false, numa_node: None, evidence };
        self.read_affinity(rest, &mut device);
        if let Some(matrix) = out.topo_matrices.last_mut() {
            matrix.devices.push(device);
        }
        self.last_row = Some(row.number());
        out.took(InputKind::NvidiaSmiTopo, true)
    }

    /// The rest of a row that a narrow terminal broke.
    fn wrapped_row(&mut self, text: &str, row: &Row, out: &mut Readings) -> bool {
        let (links, rest) = lex_links(text);
        let follows = self.last_row.is_some_and(|last| last + 1 == row.number());
        let device = out.topo_matrices.last_mut().and_then(|matrix| matrix.devices.last_mut());
        let Some(device) = device.filter(|device| follows && device.cpus.is_none()) else { return false };
        if text.is_empty() || !is_affinity(rest) || links.is_empty() && !rest.contains(char::is_numeric) {
            return false;
        }
        device.links.extend(links);
        self.read_affinity(rest, device);
        self.last_row = Some(row.number());
        true
    }

    fn read_affinity(&self, text: &str, device: &mut MatrixDevice) {
        // With its tabs dropped, `0-31,64-95` and `0` have become `0-31,64-950`.
        if !text.contains(char::is_whitespace) && text.contains("N/A") {
            return;
        }
        let mut fields: Vec<_> = text.split_whitespace().collect();
        let short = self.affinity_columns.is_some_and(|columns| fields.len() < columns);
        if short && fields.first().is_some_and(|first| first.parse::<u32>().is_ok()) {
            fields.insert(0, "N/A");
        }
        let list = fields.first().copied().unwrap_or_default();
        device.cpus = list.parse().ok().filter(|cpus: &CpuSet| !cpus.is_empty());
        device.cpus_cut_short = list.contains(',') && !list.contains('-');
        // Grace lists its GPU memory nodes after the CPU's: `0,2-17`.
        device.numa_node = fields.get(1).and_then(|nodes| nodes.split(',').next()?.parse().ok());
    }

    fn nic_name(&self, text: &str, out: &mut Readings) -> bool {
        let legend = key_value(text).filter(|(label, name)| label.starts_with("NIC") && !name.is_empty());
        let (Some((label, name)), Some(_)) = (legend, self.last_row) else { return false };
        let mut devices = out.topo_matrices.last_mut().into_iter().flat_map(|matrix| &mut matrix.devices);
        let Some(device) = devices.find(|device| device.name == label) else { return false };
        device.name = name.to_owned();
        true
    }
}

fn p2p_row(gpu: u32, cells: &str, row: &Row, out: &mut Readings) -> bool {
    let status = |cell: &str| STATUSES.iter().find(|(name, _)| *name == cell).map(|&(_, status)| status);
    let Some(cells) = cells.split_whitespace().map(status).collect::<Option<Vec<_>>>() else { return false };
    if cells.len() < 2 || !cells.contains(&P2pStatus::Itself) {
        return false;
    }
    let continues = |matrix: &P2pMatrix| matrix.rows.last().is_some_and(|&(last, _)| last < gpu);
    let matrices = out.p2p_matrices.len();
    match out.p2p_matrices.last_mut().filter(|matrix| continues(matrix)) {
        Some(matrix) => matrix.rows.push((gpu, row.cite(cells))),
        None if matrices >= MOST_MATRICES => return false,
        None => out.p2p_matrices.push(P2pMatrix { rows: vec![(gpu, row.cite(cells))] }),
    }
    out.took(InputKind::NvidiaSmiP2p, true)
}

/// Splits a row after its label, which a paste may have fused with the first cell.
fn split_label(text: &str) -> (&str, &str) {
    let numbered = text.strip_prefix("GPU").or_else(|| text.strip_prefix("NIC"));
    let rest = match numbered {
        Some(rest) => rest.trim_start_matches(|c: char| c.is_ascii_digit()),
        None => text.trim_start_matches(|c: char| !c.is_whitespace()),
    };
    text.split_at(text.len() - rest.len())
}

/// The cells that `text` starts with, and what follows them.
fn lex_links(mut text: &str) -> (Vec<SmiLink>, &str) {
    let mut links = Vec::new();
    while let Some((link, rest)) = lex_link(text.trim_start()) {
        links.push(link);
        text = rest;
    }
    (links, text)
}

fn lex_link(text: &str) -> Option<(SmiLink, &str)> {
    if let Some(rest) = text.strip_prefix("NV") {
        let digits = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        return Some((SmiLink::NvLink(leading(&rest[..digits])?), &rest[digits..]));
    }
    LINKS.iter().find_map(|&(name, link)| Some((link, text.strip_prefix(name)?)))
}

fn is_affinity(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "-,N/A.".contains(c))
}
