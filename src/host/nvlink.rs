//! `nvidia-smi nvlink -s`.

use std::collections::BTreeMap;

use super::readings::{Format, MOST_DEVICES, Readings};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, key_value, leading_decimal};
use crate::types::{Evidence, InputKind};

pub(super) const FORMAT: Format = Format::new::<LinkReader>(&["(UUID: ", "Link 0: ", "links are in"], 6);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct GpuLinks {
    /// nvidia-smi's index and the model, unless the paste starts below that line.
    pub gpu: Option<Cited<(u32, String)>>,
    /// GB/s of each link, or `None` where it is inactive.
    pub links: BTreeMap<u8, Cited<Option<f64>>>,
    /// The line that says that every link is inactive.
    pub all_inactive: Option<Evidence>,
}

impl GpuLinks {
    pub fn active(&self) -> usize {
        self.links.values().filter(|link| link.value.is_some()).count()
    }

    /// The lines that show inactive links.
    pub fn inactive(&self) -> impl Iterator<Item = &Evidence> {
        let links = self.links.values().filter(|link| link.value.is_none());
        links.map(|link| &link.evidence).chain(&self.all_inactive)
    }

    pub fn model(&self) -> Option<&str> {
        self.gpu.as_ref().map(|gpu| gpu.value.1.as_str())
    }

    pub fn index(&self) -> Option<u32> {
        self.gpu.as_ref().map(|gpu| gpu.value.0)
    }
}

#[derive(Default)]
struct LinkReader {
    /// A GPU's line counts only once a link follows: `nvidia-smi -L` prints the same.
    heading: Option<Cited<(u32, String)>>,
    open: Option<usize>,
}

impl Reader<Readings> for LinkReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        if row.text.to_ascii_lowercase().contains("all links are inactive") {
            let Some(gpu) = self.gpu(out) else { return false };
            gpu.all_inactive = Some(row.quote());
            return true;
        }
        let Some((key, value)) = key_value(row.text) else { return false };
        if let Some(index) = key.strip_prefix("GPU ").and_then(|index| index.parse().ok())
            && let Some((model, _)) = value.split_once("(UUID")
        {
            *self = Self { heading: Some(row.cite((index, model.trim().to_owned()))), open: None };
            return true;
        }
        let Some(link) = key.strip_prefix("Link ").and_then(|link| link.parse().ok()) else { return false };
        let speed = if value.ends_with("GB/s") { leading_decimal(value) } else { None };
        if speed.is_none() && !value.to_ascii_lowercase().contains("inactive") {
            return false;
        }
        let Some(gpu) = self.gpu(out) else { return false };
        gpu.links.insert(link, row.cite(speed));
        true
    }
}

impl LinkReader {
    fn gpu<'a>(&mut self, out: &'a mut Readings) -> Option<&'a mut GpuLinks> {
        if self.open.is_none() {
            if out.nvlinks.len() >= MOST_DEVICES {
                return None;
            }
            let gpu = GpuLinks { gpu: self.heading.take(), ..GpuLinks::default() };
            out.nvlinks.retain(|earlier| earlier.index() != gpu.index());
            self.open = Some(out.nvlinks.len());
            out.nvlinks.push(gpu);
            out.saw(InputKind::NvidiaSmiNvlink);
        }
        out.nvlinks.get_mut(self.open?)
    }
}
