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
    let mut cells = row.split('\t');
    let (name, first) = (cells.next()?, cells.next()?.parse().ok()?);
    Some(Variable { name, first, last: cells.next()?.parse().ok(), default: cells.next()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read() {
        assert_eq!(variables().len(), include_str!("../../grammars/settings.tsv").lines().count() - 1);
        assert_eq!(variable("NCCL_LL_THRESHOLD").unwrap().last, Some(Version::new(2, 4, 8)));
        assert_eq!(variable("NCCL_IB_TIMEOUT").unwrap().last, None);
    }
}
