//! The environment variables that NCCL reads, release by release.

use std::sync::LazyLock;

use crate::types::Version;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Variable {
    pub name: &'static str,
    pub first: Version,
    /// The last release that reads it, if it has been retired.
    pub last: Option<Version>,
    pub default: &'static str,
    /// The rest of its row: cells such as `18 until 2.23.4`, the oldest first.
    earlier: &'static str,
}

impl Variable {
    /// The newest release's, if the release is unknown.
    pub fn default_in(&self, release: Option<Version>) -> &'static str {
        let held = self.earlier.split('\t').find_map(|cell| {
            let (value, end) = cell.split_once(" until ")?;
            (release? < end.parse().ok()?).then_some(value)
        });
        held.unwrap_or(self.default)
    }
}

pub fn variables() -> &'static [Variable] {
    static ALL: LazyLock<Vec<Variable>> =
        LazyLock::new(|| include_str!("../../grammars/settings.tsv").lines().filter_map(parse_row).collect());
    &ALL
}

pub fn variable(name: &str) -> Option<&'static Variable> {
    variables().iter().find(|variable| variable.name == name)
}

fn parse_row(row: &'static str) -> Option<Variable> {
    let mut cells = row.splitn(5, '\t');
    let name = cells.next()?;
    let first = cells.next()?.parse().ok()?;
    Some(Variable {
        name,
        first,
        last: cells.next()?.parse().ok(),
        default: cells.next()?,
        earlier: cells.next().unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read() {
        assert_eq!(variables().len(), include_str!("../../grammars/settings.tsv").lines().count() - 2);
        assert_eq!(variable("NCCL_LL_THRESHOLD").unwrap().last, Some(Version::new(2, 4, 8)));
        assert_eq!(variable("NCCL_IB_TIMEOUT").unwrap().last, None);
    }

    #[test]
    fn a_default_is_its_releases() {
        let timeout = |minor, patch| {
            variable("NCCL_IB_TIMEOUT").unwrap().default_in(Some(Version::new(2, minor, patch)))
        };
        assert_eq!([timeout(12, 12), timeout(18, 5), timeout(23, 4)], ["14", "18", "20"]);
    }
}
