//! `gdscheck -p`. At level INFO, `cufile.log` holds the same block.

use std::collections::BTreeMap;

use super::cufile_log;
use super::readings::{Format, MOST_DEVICES, Readings, take_newer};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, key_value, leading, number_after, set};
use crate::types::InputKind;

const MARKERS: &[&str] = &[
    "GDS release version",
    "DRIVER CONFIGURATION:",
    "NVMe   ",
    "NVMe P2PDMA",
    "NVMeOF",
    "Userspace RDMA",
    "Mellanox PeerDirect",
    "_compat_mode",
    "bar size (MiB)",
    "Platform verification",
];
pub(super) const FORMAT: Format = Format::new::<CheckReader>(MARKERS, 40);

const DRIVERS: [&str; 13] = [
    "NVMe",
    "NVMe P2PDMA",
    "NVMeOF",
    "SCSI",
    "ScaleFlux CSD",
    "NVMesh",
    "DDN EXAScaler",
    "IBM Spectrum Scale",
    "NFS",
    "BeeGFS",
    "ScaTeFS",
    "WekaFS",
    "Userspace RDMA",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct GdsCheck {
    /// For each kind of storage, whether it has a direct path.
    pub drivers: BTreeMap<&'static str, Cited<bool>>,
    /// Whether nvidia-peermem is loaded.
    pub peer_direct: Option<Cited<bool>>,
    /// Whether an IOMMU is on. gdscheck does not tell passthrough from translation.
    pub iommu: Option<Cited<bool>>,
    pub gpus: BTreeMap<u32, Cited<GdsGpu>>,
    /// Whether the platform passed. If not, no driver's direct path can be used.
    pub verified: Option<Cited<bool>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct GdsGpu {
    pub name: String,
    pub bar1_total: u64,
}

impl GdsCheck {
    pub(super) fn merge(&mut self, other: Self) {
        take_newer!(self, other; peer_direct, iommu, verified);
        self.drivers.extend(other.drivers);
        self.gpus.extend(other.gpus);
    }

    /// Whether the list of drivers is there from its first entry to its last.
    pub fn lists_every_driver(&self) -> bool {
        ["NVMe", "NFS", "Userspace RDMA"].iter().all(|name| self.drivers.contains_key(name))
    }
}

#[derive(Default)]
struct CheckReader;

impl Reader<Readings> for CheckReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        let logged = cufile_log::message(row.text);
        let text = logged.unwrap_or(row.text);
        let taken =
            gpu(text, row, &mut out.gds) || field(text, row, out) || verification(text, row, &mut out.gds);
        out.took(if logged.is_some() { InputKind::CufileLog } else { InputKind::Gdscheck }, taken)
    }
}

fn gpu(text: &str, row: &Row, gds: &mut GdsCheck) -> bool {
    let read = || {
        let (index, rest) = text.strip_prefix("GPU index ")?.split_once(' ')?;
        let index = leading::<u32>(index).filter(|&index| (index as usize) < MOST_DEVICES)?;
        let bar1_total = number_after::<u64>(rest, "bar size (MiB):")?.checked_mul(1 << 20)?;
        Some((index, GdsGpu { name: rest.split(" bar:").next()?.to_owned(), bar1_total }))
    };
    let Some((index, gpu)) = read() else { return false };
    gds.gpus.insert(index, row.cite(gpu));
    true
}

fn verification(text: &str, row: &Row, gds: &mut GdsCheck) -> bool {
    let outcome = text.strip_prefix("Platform verification");
    let failed = outcome.map(|outcome| outcome.contains("failed") || outcome.contains("error"));
    set(&mut gds.verified, failed.map(|failed| row.cite(!failed)))
}

fn field(text: &str, row: &Row, out: &mut Readings) -> bool {
    let Some((key, value)) = key_value(text) else { return false };
    if let Some(name) = DRIVERS.into_iter().find(|&name| name == key) {
        // Newer releases list the modes instead: `p2pdma, nvfs, compat`.
        let direct = value.starts_with("Supported")
            || ["nvfs", "p2pdma", "dmabuf", "peermem", "c2c"].iter().any(|mode| value.contains(mode));
        let known = direct || value.starts_with("Unsupported") || value.starts_with("compat");
        if known {
            out.gds.drivers.insert(name, row.cite(direct));
        }
        return known;
    }
    match key {
        "GDS release version" | "DRIVER CONFIGURATION" => true,
        "--Mellanox PeerDirect" => set(&mut out.gds.peer_direct, Some(row.cite(value == "Enabled"))),
        "IOMMU" => set(&mut out.gds.iommu, Some(row.cite(!value.eq_ignore_ascii_case("disabled")))),
        _ => key.strip_prefix("properties.").is_some_and(|key| out.cufile_config.set(key, value, row)),
    }
}
