//! Sets of logical CPUs.

use std::fmt;
use std::str::FromStr;

use smallvec::SmallVec;

use super::{ParseError, serde_as_text};

/// A set of logical CPUs, kept as sorted inclusive ranges that neither touch nor overlap.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CpuSet(SmallVec<[(u16, u16); 4]>);

impl CpuSet {
    /// The highest CPU number accepted. Linux itself stops at 8,191.
    pub const MAX_CPU: u32 = u16::MAX as u32;

    fn from_ranges(mut ranges: SmallVec<[(u16, u16); 4]>) -> Self {
        ranges.sort_unstable();
        let mut merged = SmallVec::<[(u16, u16); 4]>::new();
        for (first, last) in ranges {
            match merged.last_mut() {
                Some((_, end)) if first <= end.saturating_add(1) => *end = last.max(*end),
                _ => merged.push((first, last)),
            }
        }
        Self(merged)
    }

    /// Reads a sysfs cpumap: hexadecimal 32-bit groups, the highest first (`0f,ffff0000`).
    pub fn from_mask(text: &str) -> Result<Self, ParseError> {
        let invalid = || ParseError::new(text, "a hexadecimal CPU mask");
        let mut cpus = Vec::new();
        for (index, group) in text.trim().rsplit(',').enumerate() {
            let bits = u32::from_str_radix(group, 16).map_err(|_| invalid())?;
            if index > (Self::MAX_CPU / 32) as usize {
                return Err(invalid());
            }
            cpus.extend((0..32).filter(|bit| bits >> bit & 1 == 1).map(|bit| index as u32 * 32 + bit));
        }
        Ok(cpus.into_iter().collect())
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|&(first, last)| usize::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, cpu: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first.into()..=last.into()).contains(&cpu))
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|&(first, last)| u32::from(first)..=u32::from(last))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let overlaps = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a.0.max(b.0), a.1.min(b.1))));
        Self(overlaps.filter(|(first, last)| first <= last).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::from_ranges(self.0.iter().chain(&other.0).copied().collect())
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.intersection(other) == *self
    }
}

impl FromIterator<u32> for CpuSet {
    /// Numbers above [`CpuSet::MAX_CPU`] are left out.
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self::from_ranges(
            cpus.into_iter().filter_map(|cpu| u16::try_from(cpu).ok()).map(|c| (c, c)).collect(),
        )
    }
}

impl FromStr for CpuSet {
    type Err = ParseError;

    /// Reads a range list such as `0-55,112-167`. Blank text is the empty set.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
        };
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let ranges = parts.map(range).collect::<Option<_>>();
        ranges.map(Self::from_ranges).ok_or_else(|| ParseError::new(text, "a list of CPUs from 0 to 65535"))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |&(a, b): &(u16, u16)| if a == b { a.to_string() } else { format!("{a}-{b}") };
        f.pad(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

serde_as_text!(CpuSet);

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> CpuSet {
        text.parse().unwrap()
    }

    #[test]
    fn a_mask_counts_bits_from_the_right() {
        assert_eq!(CpuSet::from_mask("02"), Ok(set("1")));
        assert_eq!(CpuSet::from_mask("0f,ffff0000,000000ff"), Ok(set("0-7,48-67")));
    }

    #[test]
    fn ranges_are_merged_and_intersected() {
        assert_eq!(set("4-7,0-3,9").to_string(), "0-7,9");
        assert_eq!(set("0-7,16-23").intersection(&set("4-19")), set("4-7,16-19"));
        assert!(set("2,3").is_subset(&set("0-7")));
    }

    #[test]
    fn absurd_numbers_are_refused() {
        assert!("0-4000000000".parse::<CpuSet>().is_err());
        assert!("7-3".parse::<CpuSet>().is_err());
    }
}
