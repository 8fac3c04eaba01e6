//! NCCL releases.

use std::fmt;
use std::str::FromStr;

use super::{ParseError, serde_as_text};

/// An NCCL or RCCL release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    /// The newest release whose behaviour is known. Newer ones are read as this one.
    pub const NEWEST: Self = Self::new(2, 32, 3);

    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { major, minor, patch }
    }

    /// Whether this is release 2.`minor`.`patch` or later.
    pub fn since(self, minor: u16, patch: u16) -> bool {
        self >= Self::new(2, minor, patch)
    }
}

impl FromStr for Version {
    type Err = ParseError;

    /// Reads `2.28.9`, `v2.28.9-1` and `2.28.9+cuda13.0`. A bare `2.28` is the last release of
    /// that series, since features arrive with its first patch number, which is never 0.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bare = text.trim().trim_start_matches('v');
        let numbers = bare.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        let mut parts = numbers.split('.').map(|part| part.parse().ok());
        match (parts.next().flatten(), parts.next().flatten(), parts.next()) {
            (Some(major), Some(minor), None) => Ok(Self::new(major, minor, u16::MAX)),
            (Some(major), Some(minor), Some(Some(patch))) => Ok(Self::new(major, minor, patch)),
            _ => Err(ParseError::new(text, "an NCCL version such as 2.28.9")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.patch {
            u16::MAX => f.pad(&format!("{}.{}", self.major, self.minor)),
            patch => f.pad(&format!("{}.{}.{patch}", self.major, self.minor)),
        }
    }
}

serde_as_text!(Version);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_are_ignored() {
        for text in ["2.12.12", "v2.12.12-1", "2.12.12+cuda11.8", "2.12.12.MSCCL.0.7.4"] {
            assert_eq!(text.parse(), Ok(Version::new(2, 12, 12)));
        }
        assert!("new".parse::<Version>().is_err());
    }

    #[test]
    fn a_series_has_all_its_features() {
        let series: Version = "2.27".parse().unwrap();
        assert!(series.since(27, 5) && !series.since(28, 0));
        assert_eq!(series.to_string(), "2.27");
    }
}
