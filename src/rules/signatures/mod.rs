//! Runs the causes that are data.

mod findings;
mod matches;

pub use findings::findings;
pub(super) use matches::Matches;

use super::prelude::*;
use crate::grammar::{Grammar, Signature};

/// The rules that the built-in signatures introduce, each with its family.
pub(super) fn built_in_rules() -> Vec<(&'static str, &'static Rule)> {
    let grammar: &'static Grammar = Box::leak(Box::new(Grammar::built_in()));
    let rule = |signature: &'static Signature| {
        let rule = Rule {
            name: signature.rule.0,
            title: signature.title.as_deref()?,
            explanation: signature.explanation.as_deref().unwrap_or_default().trim(),
            owner: signature.owner,
            explains: &[],
            needs: Needs::Lines,
            check: |_| Outcome::Idle,
        };
        Some((signature.family.as_deref().unwrap_or("Failures"), &*Box::leak(Box::new(rule))))
    };
    grammar.signatures.all.iter().filter_map(rule).collect()
}
