//! What was replaced with what.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::types::words::counted;

const SHOWN_OF_A_KIND: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Host,
    Domain,
    Address,
    Identifier,
    Path,
    User,
    Secret,
}

#[derive(Debug, Default)]
pub struct Ledger(BTreeMap<Kind, FxHashMap<String, (usize, String)>>);

impl Ledger {
    /// The alias of `original`. A new one is made from its number among its kind, from 1.
    pub(super) fn alias(&mut self, kind: Kind, original: &str, make: impl FnOnce(usize) -> String) -> String {
        let known = self.0.entry(kind).or_default();
        if let Some((_, alias)) = known.get(original) {
            return alias.clone();
        }
        let number = known.len() + 1;
        let alias = make(number);
        known.insert(original.to_owned(), (number, alias.clone()));
        alias
    }

    /// A count of each kind, and the first or `all` of its values. Secrets are only counted.
    pub fn lines(&self, all: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for (&kind, known) in &self.0 {
            lines.push(format!("replaced {}", counted(known.len(), kind.noun())));
            if kind == Kind::Secret {
                continue;
            }
            let mut pairs: Vec<_> = known.iter().collect();
            pairs.sort_by_key(|(_, (number, _))| number);
            let shown = if all { pairs.len() } else { SHOWN_OF_A_KIND };
            lines.extend(
                pairs.iter().take(shown).map(|(original, (_, alias))| format!("  {original} -> {alias}")),
            );
            if pairs.len() > shown {
                lines.push(format!("  and {} more; --verbose lists them", pairs.len() - shown));
            }
        }
        if lines.is_empty() { vec!["found nothing to replace".into()] } else { lines }
    }
}

impl Kind {
    fn noun(self) -> &'static str {
        match self {
            Self::Host => "host name",
            Self::Domain => "domain",
            Self::Address => "address",
            Self::Identifier => "hardware id",
            Self::Path => "folder",
            Self::User => "user name",
            Self::Secret => "secret",
        }
    }
}
