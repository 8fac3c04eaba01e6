//! `numactl -H`.

use super::readings::{Format, MOST_DEVICES, Readings};
use crate::reader::Reader;
use crate::reader::row::{Row, key_value};
use crate::types::{CpuSet, InputKind};

pub(super) const FORMAT: Format = Format::new::<NumactlReader>(&[" cpus:"], 1);

#[derive(Default)]
struct NumactlReader {
    /// The node of the previous line, whose list a paste may have wrapped.
    node: Option<u32>,
}

impl Reader<Readings> for NumactlReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        if let Some((key, list)) = key_value(row.text) {
            let node =
                key.strip_prefix("node ").and_then(|rest| rest.strip_suffix(" cpus")?.parse::<u32>().ok());
            let node = node.filter(|&node| (node as usize) < MOST_DEVICES);
            let Some((node, cpus)) = node.zip(cpu_list(list)) else { return false };
            out.cpus.nodes.insert(node, row.cite(cpus));
            self.node = Some(node);
            return out.took(InputKind::Numactl, true);
        }
        let more = cpu_list(row.text).filter(|cpus| !cpus.is_empty());
        let known = self.node.and_then(|node| out.cpus.nodes.get_mut(&node));
        let (Some(known), Some(more)) = (known, more) else { return false };
        known.value = known.value.union(&more);
        true
    }
}

fn cpu_list(text: &str) -> Option<CpuSet> {
    text.split_whitespace().collect::<Vec<_>>().join(",").parse().ok()
}
