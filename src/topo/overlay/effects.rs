//! A file's changes, and what to mind about them, as text and as JSON.

use serde::Serialize;

use super::{Change, Changed, Direction, Overlay};
use crate::text::table;
use crate::topo::model::{Cpu, Net};
use crate::topo::settings::Settings;
use crate::topo::trim::is_surely_made_up;
use crate::topo::view::paragraph;
use crate::types::words::number_ranges;

const SHARED_GUIDS: &str = "The file fixes NIC GUIDs. All hosts that load it then claim the same NICs, which can \
    halve the bandwidth that NCCL plans for between NVLink domains.";
const NODE_TWICE: &str = "NCCL will see a NUMA node twice, since ranks complete its <cpu> differently. Paths to \
    its NICs are then uncertain. Give each <cpu> all its attributes, or remove every <nic>.";
const DUMPED_UNDER_A_FILE: &str =
    "The dump holds made-up switches, so it was made under a topology file. It may not show the hardware.";

#[derive(Debug, Clone, Serialize)]
pub struct Effects {
    pub file: String,
    pub changes: Vec<Change>,
    pub notes: Vec<&'static str>,
}

impl Overlay<'_> {
    pub fn effects(&self, settings: &Settings) -> Effects {
        let is_fixed = |net: &Net| {
            self.file
                .descendants()
                .any(|own| own.get("guid").is_some() && own.get("name") == net.name.as_deref())
        };
        let cpus = &self.after.cpus;
        let is_twice = |(position, cpu): (usize, &Cpu)| {
            cpus[..position].iter().any(|other| (other.host, other.numa) == (cpu.host, cpu.numa))
        };
        let notes = [
            cpus.iter().enumerate().any(is_twice).then_some(NODE_TWICE),
            self.after.nets.iter().any(is_fixed).then_some(SHARED_GUIDS),
            self.dump.root.descendants().any(is_surely_made_up).then_some(DUMPED_UNDER_A_FILE),
        ];
        Effects {
            file: self.file.line.file.to_string(),
            changes: self.changes(settings),
            notes: notes.into_iter().flatten().collect(),
        }
    }
}

impl Effects {
    /// One host's changes. Devices that change alike share a row.
    pub fn to_text(&self, host: usize) -> String {
        let mut rows: Vec<(&Change, Vec<&str>)> = Vec::new();
        for change in self.changes.iter().filter(|change| change.host == host) {
            let is_alike = |(first, _): &&mut (&Change, _)| {
                (&first.label, &first.before, &first.after) == (&change.label, &change.before, &change.after)
                    && gpu_number(&first.device).is_some() == gpu_number(&change.device).is_some()
            };
            match rows.iter_mut().find(is_alike) {
                Some((_, devices)) => devices.push(&change.device),
                None => rows.push((change, vec![&change.device])),
            }
        }
        rows.sort_by_key(|(change, _)| change.what);
        let row = |(change, devices): &(&Change, Vec<&str>)| {
            let warning = match (change.direction, change.what) {
                (Direction::Worse, _) => "worse",
                (Direction::Better, Changed::Nvlinks | Changed::C2c | Changed::Gdr | Changed::PortSpeed) => {
                    "untrue"
                }
                _ => "",
            };
            [
                device_list(devices),
                change.label.clone(),
                format!("{} -> {}", change.before, change.after),
                warning.into(),
            ]
        };
        let mut text = if rows.is_empty() {
            paragraph("The file changes no path, link, speed or core of this host.")
        } else {
            "The file changes\n".to_owned() + &table(&rows.iter().map(row).collect::<Vec<_>>())
        };
        let others = self.changes.iter().map(|change| change.host).filter(|&other| other != host);
        let others = number_ranges(others.map(|other| other as u32));
        if !others.is_empty() {
            text += &paragraph(&format!(
                "It changes host {others} of the domain; `topo --with FILE --host N` shows how."
            ));
        }
        self.notes.iter().fold(text, |text, note| text + &paragraph(note))
    }
}

fn gpu_number(device: &str) -> Option<u32> {
    device.strip_prefix("GPU")?.parse().ok()
}

/// `GPU0-3`, `mlx5_0, mlx5_1`, or `mlx5_0 and 3 more`.
fn device_list(devices: &[&str]) -> String {
    match devices.iter().map(|device| gpu_number(device)).collect::<Option<Vec<_>>>() {
        Some(numbers) => format!("GPU{}", number_ranges(numbers)),
        None if devices.len() <= 2 => devices.join(", "),
        None => format!("{} and {} more", devices[0], devices.len() - 1),
    }
}
