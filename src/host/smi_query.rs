//! `nvidia-smi -q`, as text or XML, whole or in part; and the MIG lines of `nvidia-smi -L`.

use super::readings::{Format, MOST_DEVICES, Readings, take_newer};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, key_value, leading, set};
use crate::types::{BusId, Evidence, InputKind};

const MARKERS: &[&str] = &[
    "NVSMI LOG",
    "<nvidia_smi_log",
    "<gpu id=",
    "GPU 0000",
    "BAR1 Memory",
    "FB Memory Usage",
    "<bar1_memory",
    "MIG Mode",
    "GPU Link Info",
    "Link Width",
    "Fabric",
    "<fabric>",
    "UUID: MIG-",
];
pub(super) const FORMAT: Format = Format::new::<QueryReader>(MARKERS, 1000);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SmiQuery {
    pub driver_version: Option<Cited<String>>,
    pub gpus: Vec<Gpu>,
    /// A MIG device that `nvidia-smi -L` lists.
    pub mig_device: Option<Evidence>,
}

/// One GPU. A fragment may give any of these without the others. Sizes are in bytes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gpu {
    pub bus_id: Option<Cited<BusId>>,
    pub name: Option<Cited<String>>,
    pub architecture: Option<Cited<String>>,
    pub uuid: Option<Cited<String>>,
    /// The slot on the baseboard, by which Fabric Manager's partitions know the GPU.
    pub module_id: Option<Cited<u32>>,
    pub mig_enabled: Option<Cited<bool>>,
    /// `None`, `Pass-Through`, `VGPU` or `Host VGPU`.
    pub virtualization: Option<Cited<String>>,
    pub max_width: Option<Cited<u32>>,
    pub width: Option<Cited<u32>>,
    pub memory: Option<Cited<u64>>,
    pub bar1_total: Option<Cited<u64>>,
    pub bar1_free: Option<Cited<u64>>,
    pub fabric: Fabric,
}

/// A GPU's registration with the NVLink fabric. `N/A` is read as absent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fabric {
    pub state: Option<Cited<String>>,
    pub status: Option<Cited<String>>,
    pub clique: Option<Cited<u32>>,
    /// Absent where it is all zeros, as on a host outside any multi-node NVLink domain.
    pub cluster: Option<Cited<String>>,
}

pub fn is_card_model(name: &str) -> bool {
    ["PCIe", "PCIE", " NVL", "RTX", "GeForce", "Quadro", " L4", " L20", " T4", " A40", " A30"]
        .iter()
        .any(|model| name.contains(model))
}

impl Fabric {
    /// The line that shows that registration has not succeeded.
    pub fn problem(&self) -> Option<&Cited<String>> {
        let other_than =
            |good: &'static str| move |fact: &&Cited<String>| !fact.value.eq_ignore_ascii_case(good);
        let status = self.status.as_ref().filter(other_than("Success")).filter(other_than("NVML_SUCCESS"));
        self.state.as_ref().filter(other_than("Completed")).or(status)
    }
}

impl SmiQuery {
    pub(super) fn merge(&mut self, other: Self) {
        take_newer!(self, other; driver_version, mig_device);
        // A fragment names no bus ids; with as many GPUs as the other, it lists them in the same order.
        let paired = self.gpus.len() == other.gpus.len();
        for (index, gpu) in other.gpus.into_iter().enumerate() {
            let by_order = (paired && gpu.id().and(self.gpus[index].id()).is_none()).then_some(index);
            match gpu.id().and_then(|id| self.position(id)).or(by_order) {
                Some(known) => self.gpus[known].merge(gpu),
                None if self.gpus.len() < MOST_DEVICES => self.gpus.push(gpu),
                None => {}
            }
        }
    }

    fn position(&self, bus_id: BusId) -> Option<usize> {
        self.gpus.iter().position(|gpu| gpu.id() == Some(bus_id))
    }
}

impl Gpu {
    pub fn id(&self) -> Option<BusId> {
        self.bus_id.as_ref().map(|fact| fact.value)
    }

    /// Whether its NVSwitches are in other trays of a rack, whose own service manages them.
    pub fn is_in_rack(&self) -> bool {
        self.fabric.cluster.is_some() || self.is_named(&["GB200", "GB300", "GH200"])
    }

    /// Whether the model is a plug-in card, which no NVSwitch serves.
    pub fn is_card(&self) -> bool {
        self.name.as_ref().is_some_and(|name| is_card_model(&name.value))
    }

    pub fn is_blackwell(&self) -> bool {
        self.architecture.as_ref().is_some_and(|name| name.value == "Blackwell")
    }

    fn is_named(&self, models: &[&str]) -> bool {
        self.name.as_ref().is_some_and(|name| models.iter().any(|model| name.value.contains(model)))
    }

    fn merge(&mut self, other: Self) {
        take_newer!(self, other; bus_id, name, architecture, uuid, module_id, mig_enabled, virtualization);
        take_newer!(self, other; max_width, width, memory, bar1_total, bar1_free);
        if other.fabric.state.is_some() {
            self.fabric = other.fabric;
        }
    }
}

/// The headings whose keys are read. Keys such as `Total` and `Current` stand under many others.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Section {
    Mig,
    Width,
    Memory,
    Bar1,
    Fabric,
}

#[derive(Default)]
struct QueryReader {
    section: Option<Section>,
    /// The GPU being filled, as a place in the list.
    gpu: Option<usize>,
    /// Whether that GPU had a heading of its own.
    headed: bool,
    /// MIG devices have memory sections that are not the GPU's.
    in_mig_device: bool,
}

impl Reader<Readings> for QueryReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        if row.has_any(&["NVSMI LOG", "<nvidia_smi_log"]) {
            *self = Self::default();
            out.saw(InputKind::NvidiaSmiQuery);
            self.xml(row, out);
            return true;
        }
        if row.text.starts_with('<') {
            return self.xml(row, out);
        }
        if row.text.starts_with("MIG ") && row.has("UUID: MIG-") {
            let first = out.smi.mig_device.is_none() && set(&mut out.smi.mig_device, Some(row.quote()));
            return out.took(InputKind::NvidiaSmiQuery, first);
        }
        if let Some(bus_id) = row.text.strip_prefix("GPU ").and_then(|id| id.parse().ok()) {
            return self.open_gpu(row.cite(bus_id), out);
        }
        match key_value(row.text) {
            Some((key, value)) => self.field(key, value, row, out),
            None => !row.text.is_empty() && self.heading(row.text),
        }
    }
}

impl QueryReader {
    /// Tags are scanned, not parsed, because pastes of this XML are seldom whole.
    fn xml(&mut self, row: &Row, out: &mut Readings) -> bool {
        let mut taken = false;
        for (tag, content) in row.text.split('<').filter_map(|element| element.split_once('>')) {
            let bus_id = tag.strip_prefix("gpu id=").and_then(|id| id.trim_matches('"').parse().ok());
            taken |= match (bus_id, content.trim()) {
                (Some(bus_id), _) => self.open_gpu(row.cite(bus_id), out),
                _ if tag.starts_with('/') => false,
                (None, "") => self.heading(tag),
                (None, value) => self.field(tag, value, row, out),
            };
        }
        taken
    }

    fn open_gpu(&mut self, bus_id: Cited<BusId>, out: &mut Readings) -> bool {
        let place = out.smi.position(bus_id.value).unwrap_or(out.smi.gpus.len());
        if place >= MOST_DEVICES {
            return false;
        }
        if place == out.smi.gpus.len() {
            out.smi.gpus.push(Gpu { bus_id: Some(bus_id), ..Gpu::default() });
        }
        *self = Self { gpu: Some(place), headed: true, ..Self::default() };
        true
    }

    fn heading(&mut self, name: &str) -> bool {
        let before = (self.section, self.in_mig_device);
        self.in_mig_device |= matches!(name, "MIG Device" | "mig_device");
        self.section = match name {
            "MIG Mode" | "mig_mode" => Some(Section::Mig),
            "Link Width" | "link_widths" => Some(Section::Width),
            "FB Memory Usage" | "fb_memory_usage" if !self.in_mig_device => Some(Section::Memory),
            "BAR1 Memory Usage" | "bar1_memory_usage" if !self.in_mig_device => Some(Section::Bar1),
            "Fabric" | "fabric" => Some(Section::Fabric),
            _ => None,
        };
        // In a fragment, this heading is what wakes the reader.
        before != (self.section, self.in_mig_device) || name == "GPU Link Info" && self.gpu.is_none()
    }

    fn field(&mut self, key: &str, value: &str, row: &Row, out: &mut Readings) -> bool {
        let text = || Some(value.to_owned()).filter(|value| !value.is_empty() && !value.contains("N/A"));
        let size = || if value.ends_with("MiB") { leading::<u64>(value)?.checked_mul(1 << 20) } else { None };
        let mut store = Store { reader: self, row, out };
        let taken = match (store.reader.section, key) {
            (_, "Accounting Mode" | "accounting_mode") => return std::mem::take(&mut self.in_mig_device),
            (_, "Driver Version" | "driver_version" | "KMD Version" | "kmd_version") => {
                let version = text().filter(|version| leading::<u32>(version).is_some());
                set(&mut store.out.smi.driver_version, version.map(|version| row.cite(version)))
            }
            (_, "Product Name" | "product_name") => store.put(|gpu| &mut gpu.name, text()),
            (_, "Product Architecture" | "product_architecture") => {
                store.put(|gpu| &mut gpu.architecture, text())
            }
            (_, "GPU UUID" | "uuid") => {
                store.put(|gpu| &mut gpu.uuid, text().filter(|id| id.starts_with("GPU-")))
            }
            (_, "Module ID" | "Module Id" | "GPU Module Id" | "module_id" | "gpu_module_id") => {
                store.put(|gpu| &mut gpu.module_id, leading(value))
            }
            (_, "Virtualization Mode" | "Virtualization mode" | "virtualization_mode") => {
                store.put(|gpu| &mut gpu.virtualization, text())
            }
            (Some(Section::Mig), "Current" | "current_mig") => {
                store.put(|gpu| &mut gpu.mig_enabled, text().map(|mode| mode == "Enabled"))
            }
            (Some(Section::Width), "Max" | "max_link_width") => {
                store.put(|gpu| &mut gpu.max_width, leading(value))
            }
            (Some(Section::Width), "Current" | "current_link_width") => {
                store.put(|gpu| &mut gpu.width, leading(value))
            }
            (Some(Section::Memory), "Total" | "total") => store.put(|gpu| &mut gpu.memory, size()),
            (Some(Section::Bar1), "Total" | "total") => store.put(|gpu| &mut gpu.bar1_total, size()),
            (Some(Section::Bar1), "Free" | "free") => store.put(|gpu| &mut gpu.bar1_free, size()),
            (Some(Section::Fabric), "State" | "state") => {
                store.put(|gpu| &mut gpu.fabric.state, text().filter(|state| state != "Not Supported"))
                    || value == "N/A" && store.out.saw(InputKind::NvidiaSmiQuery)
            }
            (Some(Section::Fabric), "Status" | "status") => store.put(|gpu| &mut gpu.fabric.status, text()),
            (Some(Section::Fabric), "CliqueId" | "cliqueId") => {
                store.put(|gpu| &mut gpu.fabric.clique, leading(value))
            }
            (Some(Section::Fabric), "ClusterUUID" | "clusterUuid") => store.put(
                |gpu| &mut gpu.fabric.cluster,
                text().filter(|id| id.contains(|c| c != '0' && c != '-')),
            ),
            _ => false,
        };
        out.took(InputKind::NvidiaSmiQuery, taken)
    }
}

struct Store<'a> {
    reader: &'a mut QueryReader,
    row: &'a Row<'a>,
    out: &'a mut Readings,
}

impl Store<'_> {
    /// In a fragment without GPU headings, a field that comes again belongs to the next GPU.
    fn put<T>(&mut self, field: fn(&mut Gpu) -> &mut Option<Cited<T>>, value: Option<T>) -> bool {
        let Some(value) = value else { return false };
        let gpus = &mut self.out.smi.gpus;
        let current =
            self.reader.gpu.filter(|&place| self.reader.headed || field(&mut gpus[place]).is_none());
        let place =
            current.or_else(|| gpus.iter_mut().position(|gpu| field(gpu).is_none())).unwrap_or(gpus.len());
        if place >= MOST_DEVICES {
            return false;
        }
        if place == gpus.len() {
            gpus.push(Gpu::default());
        }
        *field(&mut gpus[place]) = Some(self.row.cite(value));
        self.reader.gpu = Some(place);
        true
    }
}
