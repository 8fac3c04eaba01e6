//! `lscpu`: the summary, `-e` and `-p`.

use super::cpus::{CpuLayout, CpuRow};
use super::readings::{Format, MOST_DEVICES, Readings};
use crate::reader::Reader;
use crate::reader::row::{Row, key_value, leading, set};
use crate::types::InputKind;

const MARKERS: &[&str] = &[
    "CPU(s)",
    "Thread(s) per",
    "Socket(s):",
    "Model name:",
    "Hypervisor vendor",
    "NUMA 节点",
    "NUMA ノード",
    "CPU NODE",
    "CPU SOCKET",
    "CPU CORE",
    "CPU,Core",
    "CPU,Node",
    "CPU,Socket",
];
pub(super) const FORMAT: Format = Format::new::<LscpuReader>(MARKERS, 40);

/// Linux's own limit.
const MOST_CPUS: u32 = 8192;

#[derive(Default)]
struct LscpuReader {
    /// The table's column names in lower case, and the line of its last row.
    table: Option<(Vec<String>, u64)>,
}

impl Reader<Readings> for LscpuReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        let taken = self.header(row) || self.table_row(row, &mut out.cpus) || summary(row, &mut out.cpus);
        out.took(InputKind::Lscpu, taken)
    }
}

fn fields(text: &str) -> Vec<&str> {
    let spaced = text.contains(char::is_whitespace);
    if spaced { text.split_whitespace().collect() } else { text.split(',').collect() }
}

impl LscpuReader {
    fn header(&mut self, row: &Row) -> bool {
        let text = row.text.trim_start_matches(['#', ' ']);
        if !text.contains("CPU") {
            return false;
        }
        let names: Vec<_> = fields(text).into_iter().map(str::to_lowercase).collect();
        let known =
            names.iter().take(3).filter(|name| ["cpu", "node", "socket", "core"].contains(&name.as_str()));
        let is_header = known.count() == names.len().clamp(2, 3) && names.iter().any(|name| name == "cpu");
        set(&mut self.table, is_header.then(|| (names, row.number())))
    }

    fn table_row(&mut self, row: &Row, cpus: &mut CpuLayout) -> bool {
        let Some((names, last)) = self.table.as_mut() else { return false };
        // Line numbers fall in an export that was read from its end.
        if row.number().checked_sub(*last).is_none_or(|gap| gap > 3) {
            return false;
        }
        let values = fields(row.text);
        let column = |wanted: &str| values.get(names.iter().position(|name| name == wanted)?)?.parse().ok();
        let cpu = column("cpu").filter(|&cpu| cpu < MOST_CPUS && values.len() == names.len());
        let Some(cpu) = cpu else { return false };
        let place = CpuRow { node: column("node"), socket: column("socket"), core: column("core") };
        cpus.rows.insert(cpu, row.cite(place));
        *last = row.number();
        true
    }
}

fn summary(row: &Row, cpus: &mut CpuLayout) -> bool {
    let Some((key, value)) = key_value(row.text) else { return false };
    let count = || value.parse().ok().map(|count| row.cite(count));
    match key {
        // Training scripts print a "Model name" too.
        "Model name" if row.has(":   ") => set(&mut cpus.model, Some(row.cite(value.to_owned()))),
        "CPU(s)" => count().is_some(),
        "Socket(s)" => set(&mut cpus.sockets, count()),
        "Thread(s) per core" => set(&mut cpus.threads_per_core, count()),
        "Hypervisor vendor" => set(&mut cpus.hypervisor, Some(row.cite(true))),
        "Flags" if cpus.hypervisor.is_none() && value.starts_with("fpu ") => {
            let has = |flag: &str| value.split_whitespace().any(|word| word == flag);
            // `hypervisor` comes just before `lahf_lm`; a line cut or wrapped earlier shows nothing.
            set(
                &mut cpus.hypervisor,
                (has("hypervisor") || has("lahf_lm")).then(|| row.cite(has("hypervisor"))),
            )
        }
        _ if key.contains("NUMA") && key.contains("CPU") => {
            let node = leading::<u32>(key.trim_start_matches(|c: char| !c.is_ascii_digit()));
            let node = node.filter(|&node| (node as usize) < MOST_DEVICES);
            let (Some(node), Ok(list)) = (node, value.parse()) else { return false };
            cpus.nodes.insert(node, row.cite(list));
            true
        }
        _ => false,
    }
}
