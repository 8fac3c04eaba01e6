//! `ncclras`, as text.

use super::JobOutput;
use super::ras::{RasCommunicator, RasGroup, RasProcess, RasRank, RasReport};
use crate::reader::row::{Row, after, leading, number_after, word_after};
use crate::reader::{Format, Reader};
use crate::types::{InputKind, Rank};

const MARKERS: &[&str] = &[
    "per node  per process",
    "Communicators...",
    "in group  per comm",
    "considered dead (unreachable",
    "Missing communicator data from",
    ") MISMATCH",
    ") INCOMPLETE",
    ") ERROR",
];
pub(super) const FORMAT: Format<JobOutput> = Format::new::<TextReader>(MARKERS, 40);

/// The parts of a report, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Summary,
    Table,
    Problems,
}

/// What the next lines list.
#[derive(Default)]
enum Listing {
    #[default]
    Nothing,
    Groups,
    Processes {
        dead: bool,
    },
    Missing,
    Failed,
    Counts {
        collective: String,
        count: Option<u64>,
    },
}

#[derive(Default)]
struct TextReader {
    /// How far the open report has come.
    stage: Option<Stage>,
    listing: Listing,
}

impl Reader<JobOutput> for TextReader {
    fn take(&mut self, row: &Row, out: &mut JobOutput) -> bool {
        if let Some((stage, listing)) = heading(row) {
            if self.stage.is_none_or(|reached| stage < reached) {
                out.ras.push(RasReport::default());
            }
            *self = Self { stage: Some(stage), listing };
            if let Some(report) = out.ras.last_mut() {
                open_communicator(row, report);
            }
            return out.took(InputKind::NcclRas, true);
        }
        self.stage.is_some() && out.ras.last_mut().is_some_and(|report| self.entry(row, report))
    }
}

fn heading(row: &Row) -> Option<(Stage, Listing)> {
    Some(if row.has("per node  per process") {
        (Stage::Summary, Listing::Nothing)
    } else if row.text.starts_with("Communicators...") || row.text.starts_with('#') && row.has("in group") {
        (Stage::Table, Listing::Groups)
    } else if row.has("considered dead (unreachable") {
        (Stage::Problems, Listing::Processes { dead: true })
    } else if row.text.starts_with("Missing communicator data") && row.has("job process") {
        (Stage::Problems, Listing::Processes { dead: false })
    } else {
        communicator_heading(row.text).map(|_| (Stage::Problems, Listing::Nothing))?
    })
}

/// The group and the hash in `#0-0 (27a079b828ff1a75) MISMATCH`.
fn communicator_heading(text: &str) -> Option<(u32, u64)> {
    let (place, rest) = text.strip_prefix('#')?.split_once(" (")?;
    Some((place.split_once('-')?.0.parse().ok()?, u64::from_str_radix(rest.split_once(')')?.0, 16).ok()?))
}

fn open_communicator(row: &Row, report: &mut RasReport) {
    if let Some((group, hash)) = communicator_heading(row.text) {
        let size = report.group_sizes.get(&group).map(|size| size.value);
        report.communicators.push(RasCommunicator::new(hash, size, row.quote()));
    }
}

impl TextReader {
    fn entry(&mut self, row: &Row, report: &mut RasReport) -> bool {
        match self.listing {
            Listing::Groups => {
                let fields: Vec<_> = row.text.split_whitespace().collect();
                let [group, _, _, _, size, _, _, _, ..] = fields[..] else { return false };
                let sized = group.parse().ok().zip(size.parse().ok());
                sized.map(|(group, size)| report.group_sizes.insert(group, row.cite(size))).is_some()
            }
            Listing::Processes { dead } => {
                let process = row
                    .text
                    .strip_prefix("Process ")
                    .and_then(leading)
                    .zip(word_after(row.text, " on node "));
                let lost = |(pid, node): (_, &str)| RasProcess {
                    pid,
                    node: node.to_owned(),
                    dead,
                    evidence: row.quote(),
                };
                process.map(|process| report.lost.push(lost(process))).is_some()
            }
            _ if self.stage != Some(Stage::Problems) => false,
            _ => report.communicators.last_mut().is_some_and(|communicator| self.problem(row, communicator)),
        }
    }

    fn problem(&mut self, row: &Row, communicator: &mut RasCommunicator) -> bool {
        if row.text.starts_with("Missing communicator data") {
            self.listing = Listing::Missing;
        } else if row.text.starts_with("Initialization error") || row.text.starts_with("Asynchronous error") {
            communicator.error.get_or_insert_with(|| row.quote());
            self.listing = Listing::Failed;
        } else if let Some(what) = after(row.text, "ranks have different ") {
            self.listing = match what.strip_suffix(" operation counts") {
                Some("collective") => Listing::Counts { collective: String::new(), count: None },
                Some(name) => Listing::Counts { collective: name.to_owned(), count: None },
                None => Listing::Nothing,
            };
        } else {
            return self.ranks(row, communicator);
        }
        true
    }

    fn ranks(&mut self, row: &Row, communicator: &mut RasCommunicator) -> bool {
        let ranks = named_ranks(row);
        let taken = !ranks.is_empty();
        match &mut self.listing {
            Listing::Missing => communicator.missing.extend(ranks),
            Listing::Failed => communicator.failed.extend(ranks),
            Listing::Counts { collective, count } => {
                let stated = number_after(row.text, "launched up to operation")
                    .or(row.has("not launched any").then_some(0));
                let at = if taken { stated.or(*count) } else { stated };
                let Some(at) = at else { return false };
                let group = RasGroup {
                    size: leading(row.text).unwrap_or(1),
                    ranks: Vec::new(),
                    evidence: row.quote(),
                };
                communicator
                    .counts
                    .entry(collective.clone())
                    .or_default()
                    .entry(at)
                    .or_insert(group)
                    .ranks
                    .extend(ranks);
                *count = Some(at);
                return true;
            }
            _ => return false,
        }
        taken
    }
}

/// `Rank 3 ... by process 1606 on node 10.0.0.1`, or `The missing ranks: 21,22`.
fn named_ranks(row: &Row) -> Vec<RasRank> {
    let numbers = match row.text.strip_prefix("Rank ") {
        Some(rest) => rest.split(' ').next(),
        None => row.text.strip_prefix("The missing rank").and_then(|rest| after(rest, ":")),
    };
    let pid = number_after(row.text, "by process ");
    let node = word_after(row.text, " on node ");
    let rank =
        |number| RasRank { rank: Rank(number), pid, node: node.map(str::to_owned), evidence: row.quote() };
    let numbers =
        numbers.into_iter().flat_map(|list| list.split([',', ' '])).filter_map(|number| number.parse().ok());
    numbers.filter(|&number| number < Rank::LIMIT).map(rank).collect()
}
