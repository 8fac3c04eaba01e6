//! What the user says about the hardware, in flags or in the site's settings.

use std::fmt;
use std::str::FromStr;

use super::collective::Collective;
use super::hardware::GpuModel;
use crate::types::{ParseError, serde_as_text};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stated {
    /// Outranks the log, since a NIC that the log lacks is a fault.
    pub nics: Option<Nics>,
    /// Counts only where the inputs name no known model.
    pub gpu: Option<GpuName>,
    pub pcie: Option<Pcie>,
    pub minimum: Option<Minimum>,
    /// Counts only where a table fits several.
    pub collective: Option<Collective>,
}

/// A host's NICs: `8x400`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Nics {
    pub count: u32,
    /// Of each, in Gb/s.
    pub gigabits: f64,
}

/// A PCIe link: `4x16`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pcie {
    generation: u8,
    lanes: u16,
}

/// The name of a model in the catalogue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GpuName(pub String);

/// The lowest peak to accept, in GB/s: `350`, or `all_gather=350,alltoall=80`.
#[derive(Debug, Clone, PartialEq)]
pub struct Minimum(Vec<(Option<Collective>, f64)>);

impl Nics {
    /// Of ports with these Gb/s, those of one speed that carry the most. The others serve storage or management.
    pub fn among(speeds: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut speeds: Vec<_> = speeds.into_iter().filter(|speed| *speed >= 1.0).collect();
        speeds.sort_by(f64::total_cmp);
        let classes = speeds
            .chunk_by(|a, b| a == b)
            .map(|class| Self { count: class.len() as u32, gigabits: class[0] });
        classes.max_by(|a, b| a.total().total_cmp(&b.total()))
    }

    /// GB/s of all.
    pub fn total(self) -> f64 {
        f64::from(self.count) * self.rate()
    }

    pub fn describe(self) -> String {
        format!("{} x {} Gb/s", self.count, self.gigabits)
    }

    /// GB/s of each.
    pub fn rate(self) -> f64 {
        self.gigabits / 8.0
    }
}

impl FromStr for Nics {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let lower = text.to_lowercase();
            let (count, rate) = lower.split_once(['x', '×'])?;
            let rate =
                ["gb/s", "gbps", "gb", "g"].iter().find_map(|unit| rate.strip_suffix(unit)).unwrap_or(rate);
            let count = count.trim().parse().ok().filter(|count| (1..=128).contains(count))?;
            let rate: f64 = rate.trim().parse().ok().filter(|rate| (1.0..=6400.0).contains(rate))?;
            // People write `100GB/s` and `400GB/s` for gigabits far more often than for bytes.
            let is_in_bytes = text.ends_with("GB/s") && rate < 100.0;
            Some(Self { count, gigabits: if is_in_bytes { rate * 8.0 } else { rate } })
        };
        parse().ok_or_else(|| ParseError::new(text, "a host's NICs as COUNTxGb/s, such as 8x400"))
    }
}

impl fmt::Display for Nics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.count, self.gigabits)
    }
}

serde_as_text!(Nics);

impl Pcie {
    /// GB/s of one lane of the third generation.
    const GEN3_LANE: f64 = 8.0 * 128.0 / 130.0 / 8.0;

    pub fn new(generation: u8, lanes: u16) -> Option<Self> {
        ((1..=7).contains(&generation) && lanes.is_power_of_two() && lanes <= 32)
            .then_some(Self { generation, lanes })
    }

    pub fn with_lanes(self, lanes: u16) -> Option<Self> {
        Self::new(self.generation, lanes)
    }

    /// GB/s.
    pub fn rate(self) -> f64 {
        Self::GEN3_LANE * 2f64.powi(i32::from(self.generation) - 3) * f64::from(self.lanes)
    }
}

impl FromStr for Pcie {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let lower = text.to_lowercase();
            let bare = lower.trim_start_matches("gen");
            let (generation, lanes) = bare.split_once('x').unwrap_or((bare, "16"));
            Self::new(generation.trim().trim_end_matches(".0").parse().ok()?, lanes.trim().parse().ok()?)
        };
        parse().ok_or_else(|| ParseError::new(text, "a PCIe link as GENERATIONxLANES, such as 4x16"))
    }
}

impl fmt::Display for Pcie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gen{} x{}", self.generation, self.lanes)
    }
}

impl FromStr for GpuName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let boards = || GpuModel::boards().collect::<Vec<_>>().join(", ");
        let unknown =
            || format!("that GPU is not known; name one of {}, or give a card's link with --pcie", boards());
        GpuModel::named(text).map(|_| Self(text.to_owned())).ok_or_else(unknown)
    }
}

impl Minimum {
    /// A figure for this collective outranks one for all.
    pub fn of(&self, collective: Option<Collective>) -> Option<f64> {
        let find = |wanted| self.0.iter().find(|(own, _)| *own == wanted).map(|&(_, figure)| figure);
        find(collective).or_else(|| find(None))
    }
}

impl FromStr for Minimum {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let entry = |entry: &str| {
            let (collective, figure) = match entry.split_once('=') {
                Some((name, figure)) => (Some(name.trim().parse().ok()?), figure),
                None => (None, entry),
            };
            let figure =
                figure.trim().parse().ok().filter(|figure: &f64| figure.is_finite() && *figure > 0.0)?;
            Some((collective, figure))
        };
        let entries = text.split(',').map(entry).collect::<Option<_>>();
        entries.map(Self).ok_or_else(|| ParseError::new(text, "GB/s, as 350 or all_gather=350,alltoall=80"))
    }
}

impl fmt::Display for Minimum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |(collective, figure): &(Option<Collective>, f64)| match collective {
            Some(collective) => format!("{collective}={figure}"),
            None => figure.to_string(),
        };
        f.write_str(&self.0.iter().map(entry).collect::<Vec<_>>().join(","))
    }
}

impl Stated {
    /// The flags of `bandwidth` that say the same.
    pub fn flags(&self) -> Vec<(&'static str, String)> {
        let flags = [
            ("--nics", self.nics.map(|nics| nics.to_string())),
            ("--gpu", self.gpu.as_ref().map(|gpu| gpu.0.clone())),
            ("--pcie", self.pcie.map(|pcie| format!("{}x{}", pcie.generation, pcie.lanes))),
            ("--min", self.minimum.as_ref().map(Minimum::to_string)),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).collect()
    }
}
