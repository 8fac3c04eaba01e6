//! Judges the tables of nccl-tests: against the hardware, and against each other. Knows nothing about rules.
//!
//! Unknown hardware is a range, from the poorest that it may be to the best. A peak is `as-expected` if it reaches
//! the floor of the best, and `low` only if it is under the floor of the poorest.

mod band;
mod collective;
mod curve;
mod cuts;
mod expected;
mod fleet;
mod hardware;
mod hints;
mod judge;
mod lack;
mod layout;
mod logged;
mod machine;
mod network;
mod plan;
mod stated;
mod survey;

use std::fmt;

use serde::Serialize;

pub use band::{Band, Limit};
pub use collective::Collective;
pub use curve::{Curve, Point, size_name};
pub use expected::{Expected, expected_on};
pub use fleet::{Charge, ChargeKind, Comparison, NextRun, Trial};
pub use lack::Lack;
pub use layout::Shape;
pub use plan::Plan;
pub use stated::{GpuName, Minimum, Nics, Pcie, Stated};
pub use survey::{Survey, Unfinished};

use crate::types::{Evidence, HostName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judgement {
    AsExpected,
    Unknown,
    Low,
}

/// A table that has rows, and what is made of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// An index into the model's runs.
    pub run: usize,
    /// Its first line.
    pub start: Evidence,
    pub collective: Option<Collective>,
    /// The others that its columns fit.
    pub alternatives: Vec<Collective>,
    pub ranks: Option<u32>,
    pub shape: Option<Shape>,
    pub hosts: Vec<HostName>,
    /// As the rank lines name it.
    pub gpu: Option<String>,
    pub curve: Curve,
    pub band: Option<Band>,
    /// GB/s that the user asks for, in place of the band's floor.
    pub minimum: Option<f64>,
    /// The line in which nccl-tests fails it against `NCCL_TESTS_MIN_BW`.
    pub own_failure: Option<Evidence>,
    pub judgement: Judgement,
    /// Why it is `unknown`.
    pub lack: Option<Lack>,
    pub reasons: Vec<Hint>,
    pub notes: Vec<Hint>,
    pub assumptions: Vec<String>,
    /// Where the hardware's figures come from.
    pub sources: Vec<&'static str>,
}

/// Tables that measure the same thing, so that their figures compare.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub collective: Option<Collective>,
    pub shape: Option<Shape>,
    pub gpu: Option<String>,
}

/// A reason for a low figure, or a note on a table.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Hint {
    pub text: String,
    pub evidence: Option<Evidence>,
    /// It goes by the figure alone.
    #[serde(skip)]
    pub is_guess: bool,
}

/// GB/s on the poorest hardware that fits the inputs, and on the best.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Range {
    pub worst: f64,
    pub best: f64,
}

impl Table {
    /// The highest bus bandwidth of any size and placement, in GB/s.
    pub fn peak(&self) -> f64 {
        self.curve.peak().bandwidth
    }

    pub fn kind(&self) -> Kind {
        Kind { collective: self.collective, shape: self.shape, gpu: self.gpu.clone() }
    }

    /// GB/s that the peak should reach.
    pub fn floor(&self) -> Option<f64> {
        self.minimum.or(self.band.as_ref().map(|band| band.floor.best))
    }

    /// The largest size, if it is far slower than the peak. One rank's figures mean nothing.
    pub fn collapse(&self) -> Option<&Point> {
        if self.ranks == Some(1) { None } else { self.curve.collapse() }
    }

    /// Whether it is low on NICs that are only assumed, because the log shows that NCCL was kept from them.
    pub fn is_low_by_its_log(&self) -> bool {
        let is_stated = self.minimum.is_some() || self.own_failure.is_some();
        let has_assumed_nics = self.band.as_ref().is_some_and(|band| band.lack == Lack::Nics);
        self.judgement == Judgement::Low && has_assumed_nics && !is_stated
    }

    /// The answer for some tables of one kind and one judgement.
    pub fn answer(tables: &[&Self]) -> String {
        let peaks =
            Range::spanning(tables.iter().map(|table| table.peak())).map(Range::figures).unwrap_or_default();
        let Some(first) = tables.first() else { return peaks };
        let reaches = format!("{} reaches {peaks} GB/s", first.kind().name());
        if let Some(lack) = first.lack {
            return format!("{reaches}, {}", lack.doubt());
        }
        match first.expectation() {
            _ if first.own_failure.is_some() => {
                format!("{} fails its own check against NCCL_TESTS_MIN_BW", first.kind().name())
            }
            Some(minimum) if first.minimum.is_some() => format!("{reaches}, where {minimum} is asked for"),
            Some(band) => format!("{reaches}, where the hardware should give {band}"),
            None => format!("{reaches}, far less than other tests on the same GPUs"),
        }
    }

    /// `280 to 400 GB/s`, or `350 GB/s or more` where the user set that.
    pub fn expectation(&self) -> Option<String> {
        let of_band = |band: &Band| format!("{} to {} GB/s", figure(band.floor.best), figure(band.top));
        self.minimum.map(|minimum| format!("{minimum} GB/s or more")).or(self.band.as_ref().map(of_band))
    }

    /// The command that would settle an `unknown`.
    pub fn settling_command(&self) -> Option<String> {
        let gigabits = self.gpu.as_deref().and_then(hardware::GpuModel::named).and_then(|gpu| gpu.nic);
        let example =
            Nics { count: self.shape.map_or(8, |shape| shape.gpus), gigabits: gigabits.unwrap_or(100.0) };
        Some(self.lack?.command(
            crate::input::openable(&self.start.file),
            self.collective,
            self.ranks.unwrap_or(2),
            &example.to_string(),
        ))
    }

    pub fn goes_far_enough(&self) -> bool {
        self.curve.goes_far_enough(self.ranks.unwrap_or(2))
    }
}

impl Kind {
    pub fn name(&self) -> String {
        self.collective.map_or("nccl-tests".into(), |collective| collective.to_string())
    }
}

/// `all_gather on 2 hosts with 8 GPUs each`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        self.shape.map_or(Ok(()), |shape| write!(f, " on {}", shape.describe()))
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::AsExpected => "as-expected",
            Self::Unknown => "unknown",
            Self::Low => "low",
        })
    }
}

impl Hint {
    fn plain(text: String) -> Self {
        Self { text, evidence: None, is_guess: false }
    }

    fn cited(text: String, line: &Evidence) -> Self {
        Self { text, evidence: Some(line.clone()), is_guess: false }
    }

    fn guess(text: String) -> Self {
        Self { is_guess: true, ..Self::plain(text) }
    }
}

impl Range {
    fn new(worst: f64, best: f64) -> Self {
        Self { worst, best }
    }

    fn exact(value: f64) -> Self {
        Self::new(value, value)
    }

    pub fn spanning(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        values.into_iter().map(Self::exact).reduce(|a, b| Self::new(a.worst.min(b.worst), a.best.max(b.best)))
    }

    fn times(self, factor: f64) -> Self {
        Self::new(self.worst * factor, self.best * factor)
    }

    /// `221`, or `218 to 224`.
    pub fn figures(self) -> String {
        let [low, high] = [self.worst, self.best].map(figure);
        if low == high { low } else { format!("{low} to {high}") }
    }
}

/// A bandwidth to three digits: `472`, `36.1`, `3.36`.
pub fn figure(value: f64) -> String {
    let scale = match value {
        100.0.. => 1.0,
        10.0.. => 10.0,
        _ => 100.0,
    };
    ((value * scale).round() / scale).to_string()
}
