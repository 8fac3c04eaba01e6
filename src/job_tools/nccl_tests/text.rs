//! The text that nccl-tests prints. Pastes lose any part of it, so every line is recognized by itself.

use std::sync::LazyLock;

use regex::Regex;

use super::rows::{self, Piece};
use super::{Benchmark, BenchmarkRank, BenchmarkRow, PLANNED_HOSTS, bus_and_address};
use crate::job_tools::JobOutput;
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, after, leading, leading_decimal, number_after, word_after};
use crate::types::{HostName, InputKind, Rank};

#[rustfmt::skip]
pub const MARKERS: &[&str] = &[
    PLANNED_HOSTS, "Collective test ", "nThread ", " Pid ", "Reducing maxBytes", "busbw", "out-of-place",
    "Avg bus bandwidth", "Out of bounds values", ": Test CUDA failure", ": Test NCCL failure",
    " float ", "\tfloat\t", " half ", " bfloat16 ", " double ", " int8 ", " uint8 ", " int32 ", " int64 ",
    // A paste from a web page keeps its columns with no-break spaces.
    "nThread\u{a0}", "Pid\u{a0}", "\u{a0}Pid ", "\u{a0}float",
];
const FAILURES: &[&str] = &[": Test CUDA failure", ": Test NCCL failure"];
/// So many lines of NCCL's may stand between the parts of a row. Only a table without a footer waits that long.
pub const REACH: u64 = 100_000;
/// How many runs may write to one file at the same time.
const MOST_AT_ONCE: usize = 4096;

/// `#  Rank  0 Group  0 Pid 6287 on node01 device  0 [0x18] NVIDIA H200`
const RANK_LINE: &str = r"(?x-u) \bRank \s+ (?<rank>\d+) \s+ (?:Group \s+ (?<group>\d+) \s+)? Pid \s+ (?<pid>\d+)
    \s+ on \s+ (?<host>[[:graph:]]+) \s+ device \s+ (?<device>\d+) (?: \s* \[ (?<bus>[[:xdigit:]x:.]*) \] )?";
/// The task or host that mpirun, srun, pdsh or kubectl puts first.
const LABEL: &str = r"(?-u)^\s*(?:\[(\d+,\d+)\]<std|([\w.-]+):\s|\[(pod/[\w./-]+)\])";
/// A line that a report of ncclscope quotes, as `  job.log:62  text`.
const QUOTATION: &str = r"^  [^\s:]*[A-Za-z][^\s:]*:[0-9]+  [^ ]";

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a test compiles the pattern")
}

/// A line that is not a row.
enum Comment<'a> {
    Planned(Vec<HostName>),
    Starting(&'a str),
    Options { largest: Option<u64> },
    Rank(BenchmarkRank),
    Reduced { largest: u64 },
    Heading { per_iteration: bool },
    OutOfBounds(u64),
    Average { bandwidth: f64, has_failed: bool },
    Concluded(&'a str),
}

/// Which table a line belongs to is found from the tables themselves, so this holds only a row's unfinished parts.
#[derive(Default)]
pub struct TableReader {
    is_in_table: bool,
    per_iteration: bool,
    /// A row that lacks all its timings so far.
    started: Option<BenchmarkRow>,
    /// The table whose last row may yet get its in-place columns.
    half_done: Option<usize>,
}

impl Reader<JobOutput> for TableReader {
    fn take(&mut self, row: &Row, out: &mut JobOutput) -> bool {
        let taken = if is_quotation(row) {
            false
        } else if let Some(comment) = comment(row.text) {
            self.comment(row, comment, &mut out.benchmarks)
        } else if row.has_any(FAILURES) {
            // The grammar reads the failure. Here it ends the table, and shows what the input is.
            std::mem::take(self).is_in_table || !out.kinds.contains(&InputKind::NcclTests)
        } else {
            return self.take_unmarked(row, out);
        };
        out.took(InputKind::NcclTests, taken)
    }

    /// Every comment has a marker.
    fn take_unmarked(&mut self, row: &Row, out: &mut JobOutput) -> bool {
        let piece = rows::piece(row.text, self.per_iteration);
        let taken =
            piece.is_some_and(|piece| !is_quotation(row) && self.piece(row, piece, &mut out.benchmarks));
        out.took(InputKind::NcclTests, taken)
    }

    fn wants_more(&self) -> bool {
        self.is_in_table
    }
}

impl TableReader {
    fn comment(&mut self, row: &Row, comment: Comment<'_>, tables: &mut Vec<Benchmark>) -> bool {
        let has_results = |table: &Benchmark| !table.rows.is_empty() || table.has_footer();
        let has_begun = |table: &Benchmark| has_results(table) || !table.ranks.is_empty();
        let label = label(row.whole());
        let is_other_task =
            |table: &Benchmark| table.label.as_deref() != label && table.planned_hosts.is_empty();
        match comment {
            Comment::Planned(hosts) => table_for(row, tables, |_| true).planned_hosts = hosts,
            Comment::Starting(name) => {
                let is_over = |table: &Benchmark| {
                    has_begun(table)
                        || is_other_task(table)
                        || table.name.as_ref().is_some_and(|own| own != name)
                };
                table_for(row, tables, is_over).name = Some(name.to_owned());
            }
            Comment::Options { largest } => {
                let is_over = |table: &Benchmark| has_begun(table) || is_other_task(table);
                table_for(row, tables, is_over).largest_planned = largest;
            }
            Comment::Rank(rank) => {
                let is_over = |table: &Benchmark| {
                    has_results(table) || (rank.rank == Rank(0) && has_begun(table) && is_other_task(table))
                };
                table_for(row, tables, is_over).ranks.push(row.cite(rank));
            }
            Comment::Reduced { largest } => {
                table_for(row, tables, has_results).largest_planned = Some(largest)
            }
            Comment::Heading { per_iteration } => {
                let is_over = |table: &Benchmark| has_results(table) && !table.is_separate_runs();
                table_for(row, tables, is_over);
                *self = Self { is_in_table: true, per_iteration, ..Self::default() };
                return true;
            }
            Comment::OutOfBounds(count) => {
                let known = &mut table_for(row, tables, |_| false).out_of_bounds;
                if known.as_ref().is_none_or(|known| known.value < count) {
                    *known = Some(row.cite(count));
                }
            }
            Comment::Average { bandwidth, has_failed } => {
                let table = table_for(row, tables, |_| false);
                table.average_bus_bandwidth = Some(row.cite(bandwidth));
                table.is_under_own_minimum = has_failed;
            }
            Comment::Concluded(name) => {
                let Some(place) = current(label, tables) else { return false };
                tables[place].name.get_or_insert_with(|| name.to_owned());
            }
        }
        *self = Self::default();
        true
    }

    fn piece(&mut self, row: &Row, Piece { start, timings }: Piece, tables: &mut Vec<Benchmark>) -> bool {
        let is_new = start.is_some();
        let Some(started) = start.or_else(|| self.started.clone()) else {
            return self.in_place_columns(&timings, tables);
        };
        let Some(&out_of_place) = timings.first() else {
            if self.is_in_table {
                self.started = Some(started);
                self.half_done = None;
            }
            return self.is_in_table;
        };
        let is_certain =
            is_new && (self.is_in_table || tables.last().is_some_and(|table| !table.has_footer()));
        if !is_certain && !rows::adds_up(started.bytes, &out_of_place) {
            return false;
        }
        let in_place = timings.get(1).copied();
        let is_over = |table: &Benchmark| table.has_footer() && !table.is_separate_runs();
        let place = place_for(row, tables, is_over);
        tables[place].rows.push(row.cite(BenchmarkRow { out_of_place, in_place, ..started }));
        self.is_in_table = true;
        self.started = None;
        self.half_done = in_place.is_none().then_some(place);
        true
    }

    fn in_place_columns(&mut self, timings: &[super::Timing], tables: &mut [Benchmark]) -> bool {
        let last = self.half_done.and_then(|place| tables[place].rows.last_mut());
        match (last, timings) {
            (Some(Cited { value: row, .. }), [timing]) if rows::adds_up(row.bytes, timing) => {
                row.in_place = Some(*timing);
                self.half_done = None;
                true
            }
            _ => false,
        }
    }
}

/// The place of the latest table with this label, or else of the latest of all.
fn current(label: Option<&str>, tables: &[Benchmark]) -> Option<usize> {
    let mut recent = tables.iter().enumerate().rev().take(MOST_AT_ONCE);
    let own = recent.find(|(_, table)| table.label.as_deref() == label);
    own.map(|(place, _)| place).or(tables.len().checked_sub(1))
}

/// The current table, or a new one if this line cannot belong to it.
fn place_for(row: &Row, tables: &mut Vec<Benchmark>, is_over: impl Fn(&Benchmark) -> bool) -> usize {
    let label = label(row.whole());
    current(label, tables).filter(|&place| !is_over(&tables[place])).unwrap_or_else(|| {
        tables.push(Benchmark::new(row.quote(), label));
        tables.len() - 1
    })
}

fn table_for<'a>(
    row: &Row,
    tables: &'a mut Vec<Benchmark>,
    is_over: impl Fn(&Benchmark) -> bool,
) -> &'a mut Benchmark {
    let place = place_for(row, tables, is_over);
    &mut tables[place]
}

fn is_quotation(row: &Row) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compiled(QUOTATION));
    row.whole().starts_with("  ") && PATTERN.is_match(row.whole())
}

fn label(line: &str) -> Option<&str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compiled(LABEL));
    PATTERN.captures(line)?.iter().skip(1).flatten().next().map(|found| found.as_str())
}

/// Markdown swallows the `#` that starts these lines, so it is not asked for.
fn comment(text: &str) -> Option<Comment<'_>> {
    let has_all = |words: &[&str]| words.iter().all(|word| text.contains(word));
    let value_of = |name| after(text, name)?.strip_prefix(':');
    if let Some(hosts) = after(text, PLANNED_HOSTS) {
        let is_name =
            |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let hosts: Vec<_> = hosts.split([' ', ',']).take_while(is_name).map(HostName::short).collect();
        (!hosts.is_empty()).then_some(Comment::Planned(hosts))
    } else if let Some(name) = word_after(text, "Collective test starting:") {
        Some(Comment::Starting(name))
    } else if let Some(name) = word_after(text, "Collective test concluded:") {
        Some(Comment::Concluded(name))
    } else if number_after::<u32>(text, "nThread ").is_some() && text.contains(" nGpus ") {
        Some(Comment::Options { largest: number_after(text, " maxBytes ") })
    } else if text.contains(" Pid ") {
        rank_line(text).map(Comment::Rank)
    } else if let Some(largest) = number_after(text, "Reducing maxBytes to ") {
        Some(Comment::Reduced { largest })
    } else if has_all(&["size ", " count ", " algbw ", " busbw"])
        || has_all(&["#", " out-of-place ", " in-place"])
    {
        Some(Comment::Heading { per_iteration: text.contains("i_min") || text.contains("per-iteration") })
    } else if let Some(count) = value_of("Out of bounds values").and_then(leading) {
        Some(Comment::OutOfBounds(count))
    } else {
        let rest = value_of("Avg bus bandwidth")?;
        let has_failed = rest.split_whitespace().nth(1) == Some("FAILED");
        Some(Comment::Average { bandwidth: leading_decimal(rest)?, has_failed })
    }
}

fn rank_line(text: &str) -> Option<BenchmarkRank> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compiled(RANK_LINE));
    let found = PATTERN.captures(text)?;
    let number = |name| found.name(name)?.as_str().parse::<u32>().ok();
    let (bus, address) = bus_and_address(found.name("bus").map_or("", |bus| bus.as_str()));
    Some(BenchmarkRank {
        rank: Rank(number("rank").filter(|&rank| rank < Rank::LIMIT)?),
        group: number("group").unwrap_or(0),
        host: HostName::short(&found["host"]),
        pid: number("pid")?,
        device: number("device")?,
        bus,
        address,
        gpu: text[found.get(0)?.end()..].trim().to_owned(),
    })
}
