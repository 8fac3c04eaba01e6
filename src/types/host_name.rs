//! Host names, and lists of them as Slurm writes them.

use std::cmp::Ordering;
use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A host's name. Names sort as people count: `gpu2` comes before `gpu10`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct HostName(Arc<str>);

impl HostName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name cut at its first dot, as NCCL prints it. An address, as a host file may give, stays whole.
    pub(crate) fn short(name: &str) -> Self {
        if name.parse::<Ipv4Addr>().is_ok() {
            return name.into();
        }
        name.split('.').next().unwrap_or(name).into()
    }

    /// The text before a trailing number, and that number's digits.
    fn stem_and_digits(&self) -> (&str, &str) {
        let digits = self.0.bytes().rev().take_while(u8::is_ascii_digit).count();
        self.0.split_at(self.0.len() - digits)
    }
}

impl From<&str> for HostName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl Ord for HostName {
    fn cmp(&self, other: &Self) -> Ordering {
        let ((a, m), (b, n)) = (self.stem_and_digits(), other.stem_and_digits());
        (a, m.len(), m).cmp(&(b, n.len(), n))
    }
}

impl PartialOrd for HostName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Writes hosts as a Slurm host list: `gpu[001-064,070],login1`.
pub fn host_list<'a>(hosts: impl IntoIterator<Item = &'a HostName>) -> String {
    let mut hosts: Vec<_> = hosts.into_iter().collect();
    hosts.sort();
    hosts.dedup();
    let parts: Vec<_> = hosts.iter().map(|host| host.stem_and_digits()).collect();
    let numbered = |digits: &str| digits.parse::<u32>().ok();
    let same_family =
        |a: &(&str, &str), b: &(&str, &str)| a.0 == b.0 && numbered(a.1).and(numbered(b.1)).is_some();
    let follows = |a: &(&str, &str), b: &(&str, &str)| {
        numbered(a.1).is_some_and(|n| format!("{:01$}", u64::from(n) + 1, a.1.len()) == b.1)
    };
    let family = |members: &[(&str, &str)]| {
        let (stem, digits) = members[0];
        if members.len() == 1 {
            return format!("{stem}{digits}");
        }
        let range = |run: &[(&str, &str)]| match run {
            [first, .., last] => format!("{}-{}", first.1, last.1),
            _ => run[0].1.to_owned(),
        };
        format!("{stem}[{}]", members.chunk_by(follows).map(range).collect::<Vec<_>>().join(","))
    };
    parts.chunk_by(same_family).map(family).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(names: &str) -> String {
        host_list(&names.split(' ').map(HostName::from).collect::<Vec<_>>())
    }

    #[test]
    fn neighbours_fold_into_ranges() {
        assert_eq!(list("gpu003 gpu001 gpu002 gpu070 login"), "gpu[001-003,070],login");
        assert_eq!(list("n10 n9 n8"), "n[8-10]");
        assert_eq!(list("n1 n02"), "n[1,02]");
        assert_eq!(list("node node1"), "node,node1");
    }
}
