//! The matrices of path types, and what NCCL does over each kind of path.

use super::{WIDTH, gigabytes, paragraph};
use crate::text::table;
use crate::topo::model::{Gpu, Net, Topology};
use crate::topo::net_routes::NetRoute;
use crate::topo::path::{Path, PathType};
use crate::topo::predict::{GpuRoute, Prediction};
use crate::types::words::counted;
use crate::types::{Transport, rank_list};

fn sorted_gpus<'a>(prediction: &Prediction<'a>, host: usize) -> Vec<&'a Gpu> {
    let mut gpus: Vec<_> = prediction.topology.gpus_on(host).collect();
    gpus.sort_by_cached_key(|gpu| prediction.topology.device_number(gpu));
    gpus
}

/// `3`, or `3.1` for an MLOPart partition.
fn number(topology: &Topology, gpu: &Gpu) -> String {
    let partition = gpu.partition.map(|partition| format!(".{partition}"));
    format!("{}{}", topology.device_number(gpu), partition.unwrap_or_default())
}

pub(super) fn between_gpus(prediction: &Prediction<'_>, host: usize) -> String {
    let topology = prediction.topology;
    let gpus = sorted_gpus(prediction, host);
    if gpus.is_empty() || topology.gpus.len() == 1 {
        return String::new();
    }
    let names: Vec<_> = gpus.iter().map(|gpu| format!("GPU{}", number(topology, gpu))).collect();
    let cell = |row: usize, column: usize| {
        if row == column {
            "X".to_owned()
        } else {
            name(prediction, prediction.path(gpus[row], gpus[column]).kind).to_owned()
        }
    };
    let mut classes = Classes::default();
    for (position, from) in gpus.iter().enumerate() {
        let mut add = |to: &Gpu, pair: String| {
            let route = prediction.between(from, to);
            let scope = if to.slot.host == host { "" } else { " to other hosts" };
            classes.add(
                route.path,
                vec![
                    format!("{}{scope}", name(prediction, route.path.kind)),
                    speed(prediction, route.path),
                    transport(route),
                ],
                pair,
            );
        };
        for to in &gpus[position + 1..] {
            add(to, format!("{}-{}", number(topology, from), number(topology, to)));
        }
        topology.gpus.iter().filter(|to| to.slot.host != host).for_each(|to| add(to, String::new()));
    }
    format!("Between GPUs (P2P up to {})\n", prediction.p2p_level())
        + &matrix(&names, &names, cell)
        + "\n"
        + &classes.table(&["path", "GB/s", "transport"])
}

pub(super) fn to_nets(prediction: &Prediction<'_>, host: usize) -> String {
    let topology = prediction.topology;
    let gpus = sorted_gpus(prediction, host);
    let nets = topology.ports_on(host);
    if gpus.is_empty() || nets.is_empty() {
        return String::new();
    }
    let mut classes = Classes::default();
    for (gpu, net) in gpus.iter().flat_map(|gpu| nets.iter().map(move |net| (gpu, net))) {
        let Some(route) = prediction.to_net(gpu, net) else { continue };
        let cells = vec![
            route.path.kind.to_string(),
            route.routed.kind.to_string(),
            speed(prediction, route.routed),
            gdr(route).to_owned(),
        ];
        classes.add(
            Path { kind: route.path.kind, ..route.routed },
            cells,
            format!("{}:{}", number(topology, gpu), net.dev),
        );
    }
    let cell = |row: usize, column: usize| {
        let route = prediction.to_net(gpus[row], nets[column]);
        route.map_or_else(String::new, |route| {
            format!("{}{}", route.routed.kind, if route.gdr { "*" } else { "" })
        })
    };
    let rows: Vec<_> = gpus.iter().map(|gpu| format!("GPU{}", number(topology, gpu))).collect();
    let columns: Vec<_> = nets.iter().map(|net| format!("NIC{}", net.dev)).collect();
    format!("From GPU to NIC, as {} routes it (* with GPUDirect RDMA)\n", topology.library())
        + &matrix(&rows, &columns, cell)
        + "\n"
        + &classes.table(&["path", "routed", "GB/s", "GDR"])
}

/// Explains the path types that occur, and how they differ from those of the GPU maker's tool.
pub(super) fn legend(prediction: &Prediction<'_>, host: usize) -> String {
    let topology = prediction.topology;
    let mut kinds = Vec::new();
    for from in topology.gpus_on(host) {
        kinds.extend(
            topology.gpus.iter().filter(|to| to.index != from.index).map(|to| prediction.path(from, to).kind),
        );
        let routes = topology.nets_on(host).filter_map(|net| prediction.to_net(from, net));
        kinds.extend(
            routes
                .flat_map(|route| [route.path.kind, route.routed.kind])
                .filter(|&kind| kind != PathType::Dis),
        );
    }
    let row = |kind: PathType| if topology.is_rccl { amd_legend(kind) } else { nvidia_legend(kind) };
    let row = |kind: PathType| row(kind).map(str::to_owned);
    let tool = if topology.is_rccl { "in rocm-smi --showtopotype" } else { "in nvidia-smi topo -m" };
    let heading = ["", "meaning", tool].map(str::to_owned);
    let rows: Vec<_> = [heading]
        .into_iter()
        .chain(PathType::ALL.into_iter().filter(|kind| kinds.contains(kind)).map(row))
        .collect();
    let is_uncertain = |from| topology.gpus_on(host).any(|to| !prediction.between(from, to).is_certain);
    let tool = if topology.is_rccl { "rocm-smi --showtopoaccess" } else { "nvidia-smi topo -p2p r" };
    let doubt =
        format!("P2P over PCIe also needs the driver's consent, which no topology records: see {tool}.");
    match (rows.len(), topology.gpus_on(host).any(is_uncertain)) {
        (1, _) => String::new(),
        (_, false) => table(&rows),
        (_, true) => table(&rows) + "\n" + &paragraph(&doubt),
    }
}

fn nvidia_legend(kind: PathType) -> [&'static str; 3] {
    let in_nvidia_smi = match kind {
        PathType::Nvl => "NV1 to NV18",
        PathType::Pix => "PIX; PXB if Broadcom",
        PathType::Pxb => "PXB",
        PathType::Phb => "PHB or NODE",
        PathType::Sys => "SYS",
        _ => "not shown",
    };
    [kind.name(), kind.meaning(), in_nvidia_smi]
}

fn amd_legend(kind: PathType) -> [&'static str; 3] {
    let (meaning, in_rocm_smi) = match kind {
        PathType::Nvl => ("a direct Infinity Fabric link", "XGMI"),
        PathType::Nvb => ("XGMI, relayed by one other GPU", "XGMI"),
        PathType::Pxn => ("XGMI to the NIC's own GPU, then PCIe", "not shown"),
        PathType::Pix | PathType::Pxb | PathType::Phb | PathType::Sys => (kind.meaning(), "PCIE"),
        _ => (kind.meaning(), "not shown"),
    };
    [kind.name_for(true), meaning, in_rocm_smi]
}

/// A line for each of a GPU's nearest NICs.
pub(super) fn nearest_nets(prediction: &Prediction<'_>, gpu: &Gpu) -> Vec<String> {
    let line = |net: &Net| {
        let route = prediction.to_net(gpu, net)?;
        Some(format!("{}  {}  GDR: {}", net.label(), rated(prediction, route.distance()), gdr(route)))
    };
    let lines: Vec<_> = prediction.nearest_nets(gpu).into_iter().filter_map(line).collect();
    if lines.is_empty() { vec!["none listed".to_owned()] } else { lines }
}

/// A line for each way in which a GPU reaches other ranks.
pub(super) fn peers(prediction: &Prediction<'_>, gpu: &Gpu) -> Vec<String> {
    let others = prediction.topology.gpus.iter().filter(|peer| peer.index != gpu.index);
    let mut routes: Vec<_> =
        others.map(|peer| (prediction.between(gpu, peer), peer.rank_or_position())).collect();
    routes.sort_by(|(a, _), (b, _)| better(a.path, b.path).then(a.transport.cmp(&b.transport)));
    let line = |alike: &[(GpuRoute, _)]| {
        let route = alike[0].0;
        format!(
            "{}  {}  {}",
            rank_list(alike.iter().map(|peer| peer.1)),
            rated(prediction, route.path),
            transport(route)
        )
    };
    routes
        .chunk_by(|(a, _), (b, _)| better(a.path, b.path).is_eq() && a.transport == b.transport)
        .map(line)
        .collect()
}

fn better(a: Path, b: Path) -> std::cmp::Ordering {
    a.kind.cmp(&b.kind).then(b.bandwidth.total_cmp(&a.bandwidth))
}

fn speed(prediction: &Prediction<'_>, path: Path) -> String {
    gigabytes(prediction.topology, path.bandwidth).map_or("-".to_owned(), |speed| format!("{speed:.1}"))
}

fn rated(prediction: &Prediction<'_>, path: Path) -> String {
    match gigabytes(prediction.topology, path.bandwidth) {
        Some(speed) => format!("{} {speed:.1} GB/s", name(prediction, path.kind)),
        None => name(prediction, path.kind).to_owned(),
    }
}

fn name(prediction: &Prediction<'_>, kind: PathType) -> &'static str {
    kind.name_for(prediction.topology.is_rccl)
}

fn transport(route: GpuRoute) -> String {
    match route.transport {
        Transport::P2p if !route.is_certain => "P2P if allowed".to_owned(),
        Transport::Net if route.net_faster => "NET, rated faster".to_owned(),
        transport => transport.to_string(),
    }
}

fn gdr(route: NetRoute) -> &'static str {
    match (route.gdr, route.gdr_send) {
        (true, true) => "yes",
        (true, false) => "receive only",
        _ => "no",
    }
}

/// A grid, cut into blocks of as many columns as fit the terminal.
fn matrix(rows: &[String], columns: &[String], cell: impl Fn(usize, usize) -> String) -> String {
    let widest = |names: &[String]| names.iter().map(String::len).max().unwrap_or(0) + 2;
    let fitting = (WIDTH + 2 - widest(rows)) / widest(columns);
    let blocks = columns.len().div_ceil(fitting);
    let numbers: Vec<_> = (0..columns.len()).collect();
    let block = |numbers: &[usize]| {
        let line = |name: &str, cell: &dyn Fn(usize) -> String| {
            [name.to_owned()]
                .into_iter()
                .chain(numbers.iter().map(|&column| cell(column)))
                .collect::<Vec<_>>()
        };
        let body = rows.iter().enumerate().map(|(row, name)| line(name, &|column| cell(row, column)));
        table(&[line("", &|column| columns[column].clone())].into_iter().chain(body).collect::<Vec<_>>())
    };
    numbers.chunks(columns.len().div_ceil(blocks)).map(block).collect::<Vec<_>>().join("\n")
}

/// Pairs of devices, grouped by what is predicted for them.
#[derive(Default)]
struct Classes(Vec<(Path, Vec<String>, Vec<String>)>);

impl Classes {
    fn add(&mut self, path: Path, cells: Vec<String>, pair: String) {
        match self.0.iter_mut().find(|class| class.1 == cells) {
            Some(class) => class.2.push(pair),
            None => self.0.push((path, cells, vec![pair])),
        }
    }

    fn table(mut self, heading: &[&str]) -> String {
        const MOST_NAMED: usize = 8;
        self.0.sort_by(|a, b| better(a.0, b.0));
        let row = |(_, mut cells, pairs): (Path, Vec<String>, Vec<String>)| {
            let is_named = pairs.len() <= MOST_NAMED && !pairs[0].is_empty();
            cells.push(if is_named { pairs.join(" ") } else { counted(pairs.len(), "pair") });
            cells
        };
        let heading = heading.iter().chain(&["pairs"]).map(|&word| word.to_owned()).collect();
        table(&[heading].into_iter().chain(self.0.into_iter().map(row)).collect::<Vec<_>>())
    }
}
