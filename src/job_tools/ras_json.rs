//! `ncclras -f json`.

use super::JobOutput;
use super::ras::{RasCommunicator, RasGroup, RasProcess, RasRank, RasReport};
use crate::reader::json;
use crate::reader::row::{Row, set};
use crate::reader::{Format, Reader};
use crate::types::{InputKind, Rank};

pub(super) const FORMAT: Format<JobOutput> = Format::new::<JsonReader>(&["\"communicators_count\""], 40);

/// `ncclInProgress`, which is no error.
const IN_PROGRESS: &str = "7";

#[derive(Default)]
struct JsonReader {
    open: bool,
    in_missing_ranks: bool,
    in_counts: bool,
    rank: Option<RasRank>,
}

impl Reader<JobOutput> for JsonReader {
    fn take(&mut self, row: &Row, out: &mut JobOutput) -> bool {
        let mut taken = false;
        for (key, value) in json::pairs(row.text) {
            if key == "communicators_count" {
                out.ras.push(RasReport::default());
                *self = Self { open: true, ..Self::default() };
                taken = true;
            } else if self.open
                && let Some(report) = out.ras.last_mut()
            {
                taken |= self.pair(key, value, row, report).is_some();
            }
        }
        out.took(InputKind::NcclRas, taken)
    }
}

impl JsonReader {
    /// Returns `None` if the pair changed nothing.
    fn pair(&mut self, key: &str, value: &str, row: &Row, report: &mut RasReport) -> Option<()> {
        if key == "hash" {
            let hash = u64::from_str_radix(value.trim_start_matches("0x"), 16).ok()?;
            report.communicators.push(RasCommunicator::new(hash, None, row.quote()));
            *self = Self { open: true, ..Self::default() };
            return Some(());
        }
        let communicator = report.communicators.last_mut()?;
        match key {
            "size" => communicator.size = Some(value.parse().ok()?),
            "rank" => {
                let rank = Rank(value.parse().ok().filter(|&rank| rank < Rank::LIMIT)?);
                self.rank = Some(RasRank { rank, pid: None, node: None, evidence: row.quote() });
                self.in_counts = false;
            }
            "host" => self.rank.as_mut()?.node = Some(value.to_owned()),
            "pid" => set(&mut self.rank.as_mut()?.pid, value.parse().ok()).then_some(())?,
            "init_state" | "async_error" if value != "0" && value != IN_PROGRESS => {
                communicator.failed.push(self.rank.clone()?);
                communicator.error.get_or_insert_with(|| row.quote());
            }
            "collective_counts" => self.in_counts = true,
            "missing_ranks" => {
                self.in_missing_ranks = true;
                self.in_counts = false;
            }
            "ras" => *self = Self::default(),
            "unresponsive" if self.in_missing_ranks => communicator.missing.push(self.rank.clone()?),
            "considered_dead" => {
                let RasRank { pid, node, .. } = self.rank.clone()?;
                report.lost.push(RasProcess {
                    pid: pid?,
                    node: node?,
                    dead: value == "true",
                    evidence: row.quote(),
                });
            }
            collective if self.in_counts => {
                let count = value.parse().ok()?;
                let rank = self.rank.clone()?;
                let groups = communicator.counts.entry(collective.to_owned()).or_default();
                let group = groups.entry(count).or_insert_with(|| RasGroup {
                    size: 0,
                    ranks: Vec::new(),
                    evidence: row.quote(),
                });
                group.size += 1;
                group.ranks.push(rank);
            }
            _ => return None,
        }
        Some(())
    }
}
