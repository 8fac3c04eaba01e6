//! The JSON that `-J` writes: on one line as nccl-tests leaves it, or laid out, and perhaps cut short.
//!
//! Its `env` is the whole environment of the job, with any tokens. It is dropped before anything reads the text.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use nom::Offset;
use regex::Regex;
use regex::bytes::Regex as BytesRegex;

use super::{Benchmark, BenchmarkRank, BenchmarkRow, Operator, Root, Timing, bus_and_address, type_size};
use crate::job_tools::JobOutput;
use crate::reader::json::pairs;
use crate::reader::{Cited, Reader, Row};
use crate::types::words::clip;
use crate::types::{Evidence, HostName, InputKind, Rank};

pub const MARKERS: &[&str] = &["_perf\"", "_perf_mpi\"", "\"nccl_version\""];
/// Laid out, the environment and the lists of times take a line for each value.
pub const REACH: u64 = 20_000;
const QUOTED_BYTES: usize = 200;
/// No host has more GPUs for one process to drive.
const MOST_GPUS_A_PROCESS: u32 = 64;

/// The start of the document up to its `env` array, whose end may be missing.
const ENVIRONMENT: &str = r#"(?sx-u) ( "start_time" \s*: \s* "[^"]*" \s*, \s* "args" \s*: \s* \[ (?: "(?:[^"\\]|\\.)*" | [\s,] )* \]
    \s*, \s* "env" \s*: \s* \[ ) ( (?: "(?:[^"\\]|\\.)*"? | [^"\]] )* )"#;

fn environment() -> &'static BytesRegex {
    static PATTERN: LazyLock<BytesRegex> =
        LazyLock::new(|| BytesRegex::new(ENVIRONMENT).expect("a test compiles the pattern"));
    &PATTERN
}

/// `head` is the start of an input.
pub fn is_benchmark_json(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(b"{") && environment().is_match(head)
}

/// Empties the `env` array, and keeps its line feeds.
pub fn without_environment(text: &[u8]) -> Cow<'_, [u8]> {
    static KEY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"env\""));
    if KEY.find(text).is_none() {
        return text.into();
    }
    environment().replace_all(text, |found: &regex::bytes::Captures<'_>| {
        found[1].iter().chain(found[2].iter().filter(|&&byte| byte == b'\n')).copied().collect::<Vec<_>>()
    })
}

/// The object that the latest keys belong to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Head,
    Config,
    OutOfPlace,
    InPlace,
    OutOfBounds,
    Average,
    End,
}

#[derive(Default)]
pub struct JsonReader {
    section: Section,
    name: Option<String>,
    /// The table's place among the output's.
    table: Option<usize>,
    /// `devices` lists only the first of each process's GPUs.
    gpus_a_process: u32,
    rank: Option<Cited<BenchmarkRank>>,
    row: Option<Cited<BenchmarkRow>>,
    timing: Timing,
}

impl Reader<JobOutput> for JsonReader {
    fn take(&mut self, row: &Row, out: &mut JobOutput) -> bool {
        static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?:"args": *\[ *|^)"[^"]*?([a-z_]+_perf[a-z_]*)""#)
                .expect("a test compiles the pattern")
        });
        let mut taken = false;
        if let Some(found) = PROGRAM.captures(row.text)
            && (self.table.is_none() || row.has("\"args\""))
        {
            *self = Self { name: Some(found[1].to_owned()), ..Self::default() };
            taken = true;
        }
        for (key, value) in pairs(row.text) {
            let quote = || {
                let piece = clip(&row.text[row.text.offset(key) - 1..], QUOTED_BYTES);
                Evidence { text: piece.to_owned(), ..row.quote() }
            };
            if key == "nccl_version" && value.len() == 5 && value.parse::<u32>().is_ok() {
                *self = Self { name: self.name.take(), section: Section::Config, ..Self::default() };
                taken = true;
            } else if key == "nthreads" && self.section == Section::Config {
                self.table = Some(out.benchmarks.len());
                self.gpus_a_process = value.parse().unwrap_or(1);
                out.benchmarks.push(Benchmark { name: self.name.take(), ..Benchmark::new(quote(), None) });
                taken = out.took(InputKind::NcclTests, true);
            } else if let Some(table) = self.table.map(|place| &mut out.benchmarks[place]) {
                taken |= self.pair(table, key, value, &quote).is_some();
            }
        }
        taken
    }

    fn wants_more(&self) -> bool {
        self.section != Section::End
    }
}

impl JsonReader {
    /// Returns nothing for a pair that changes nothing.
    fn pair(
        &mut self,
        table: &mut Benchmark,
        key: &str,
        value: &str,
        quote: &dyn Fn() -> Evidence,
    ) -> Option<()> {
        let number = || value.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        match (self.section, key) {
            (Section::Config, "ngpus") => {
                self.gpus_a_process = self.gpus_a_process.saturating_mul(value.parse().ok()?)
            }
            (Section::Config, "maximum_bytes") => table.largest_planned = Some(value.parse().ok()?),
            (Section::OutOfBounds, "count") => {
                table.out_of_bounds = Some(Cited { value: value.parse().ok()?, evidence: quote() })
            }
            (Section::Average, "bandwidth") => {
                table.average_bus_bandwidth = Some(Cited { value: number()?, evidence: quote() })
            }
            (Section::Average, "okay") => {
                table.is_under_own_minimum = value == "false";
                self.section = Section::End;
            }
            (_, "size") => {
                let row = BenchmarkRow { bytes: value.parse().ok()?, ..BenchmarkRow::default() };
                self.row = Some(Cited { value: row, evidence: quote() });
            }
            (_, "out_of_place") => self.section = Section::OutOfPlace,
            (_, "in_place") => self.section = Section::InPlace,
            (_, "out_of_bounds") => self.section = Section::OutOfBounds,
            // Releases before February 2026 misspell it.
            (_, "average_bus_bandwidth" | "average_bus_bandwidith") => self.section = Section::Average,
            (_, "time" | "cpu_time") => self.timing.microseconds = number()?,
            (_, "alg_bw") => self.timing.algorithm_bandwidth = number()?,
            (_, "bus_bw") => self.timing.bus_bandwidth = number()?,
            (_, "nwrong") => self.add_timing(table, number().map(|count| count as u64))?,
            (_, "count" | "type" | "redop" | "root") => {
                describe_row(&mut self.row.as_mut()?.value, key, value)?
            }
            (Section::Config, _) => self.describe_rank(table, key, value, quote)?,
            _ => return None,
        }
        Some(())
    }

    /// The count of wrong values is a timing's last key, so one that is cut short is left out.
    fn add_timing(&mut self, table: &mut Benchmark, wrong: Option<u64>) -> Option<()> {
        let timing = Timing { wrong, ..self.timing };
        match self.row.take() {
            Some(mut row) => {
                row.value.out_of_place = timing;
                table.rows.push(row);
            }
            None if self.section == Section::InPlace => table.rows.last_mut()?.value.in_place = Some(timing),
            None => return None,
        }
        Some(())
    }

    fn describe_rank(
        &mut self,
        table: &mut Benchmark,
        key: &str,
        value: &str,
        quote: &dyn Fn() -> Evidence,
    ) -> Option<()> {
        if key == "rank" {
            let rank = BenchmarkRank {
                rank: Rank(value.parse().ok().filter(|&rank| rank < Rank::LIMIT)?),
                group: 0,
                host: "".into(),
                pid: 0,
                device: 0,
                bus: None,
                address: None,
                gpu: String::new(),
            };
            self.rank = Some(Cited { value: rank, evidence: quote() });
            return Some(());
        }
        let rank = &mut self.rank.as_mut()?.value;
        match key {
            "group" => rank.group = value.parse().ok()?,
            "pid" => rank.pid = value.parse().ok()?,
            "hostname" => rank.host = HostName::short(value),
            "device" => rank.device = value.parse().ok()?,
            "device_hex" => (rank.bus, rank.address) = bus_and_address(value),
            "device_info" => {
                rank.gpu = value.to_owned();
                let first = self.rank.take()?;
                let later =
                    (1..self.gpus_a_process.min(MOST_GPUS_A_PROCESS)).map(|offset| later_gpu(&first, offset));
                table.ranks.extend([first.clone()].into_iter().chain(later));
            }
            _ => return None,
        }
        Some(())
    }
}

fn later_gpu(first: &Cited<BenchmarkRank>, offset: u32) -> Cited<BenchmarkRank> {
    let rank = BenchmarkRank {
        rank: Rank(first.value.rank.0 + offset),
        device: first.value.device.saturating_add(offset),
        bus: None,
        address: None,
        ..first.value.clone()
    };
    Cited { value: rank, evidence: first.evidence.clone() }
}

/// The count comes before the type, which turns it into bytes.
fn describe_row(row: &mut BenchmarkRow, key: &str, value: &str) -> Option<()> {
    match key {
        "count" => row.counted_bytes = value.parse().ok()?,
        "type" => row.counted_bytes = row.counted_bytes.checked_mul(type_size(value)?)?,
        "redop" => row.operator = Operator::named(value)?,
        _ => row.root = if value == "-1" { Root::None } else { Root::Rank },
    }
    Some(())
}
