//! One file a rule: model in, findings out, with its explanation beside it. Rules do no I/O and never see
//! each other's findings. A rule names those that it explains, and what several need is in `support`.

mod advice;
mod affinity;
mod bandwidth;
mod context;
mod costs;
mod culprits;
mod failure;
mod host;
mod hosts;
mod settings;
mod signatures;
mod site;
mod support;
mod topology;
mod transport;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use context::{LARGE_JOB, Questions, RunContext};
pub use costs::usual_cost;
pub use signatures::findings as by_signatures;
pub use site::Expectations;
pub use support::calls::first_divergence;
pub use topology::{CheckedFile, check_file};

use crate::finding::{Confidence, Depth, Finding, Owner, Severity};

/// What rule files use.
mod prelude {
    pub use super::culprits::Culprits;
    pub use super::{Needs, Outcome, Rule, RunContext};
    pub use crate::finding::Confidence::{Certain, Likely, Possible};
    pub(crate) use crate::finding::{Depth, Finding, Owner, Retry};
    pub use crate::grammar::{Field, Launcher, MessageKind, Network, Remedy, Vendor};
    pub use crate::model::{CommRank, Event};
    pub use crate::types::words::{counted, shell_word};
}

#[derive(Debug)]
pub struct Rule {
    /// Stable: scripts and configuration files name it.
    pub name: &'static str,
    /// What it finds, in a few words.
    pub title: &'static str,
    /// For `explain` and the rule reference: paragraphs on when it fires, what looks alike, and the remedy.
    pub explanation: &'static str,
    /// A finding may name another.
    pub owner: Owner,
    /// The rules whose findings it accounts for in the same place.
    pub explains: &'static [&'static Rule],
    pub needs: Needs,
    pub check: fn(&RunContext<'_>) -> Outcome,
}

/// How much of the input a rule's findings rest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// Only the lines that they cite.
    Lines,
    /// Unless they are certain, that some line was not printed.
    Silence,
    /// All of it: they compare hosts, or judge a file that may be half written.
    AllInput,
}

#[derive(Debug)]
pub enum Outcome {
    /// The rule had its evidence. No findings means that this aspect is sound.
    Judged(Vec<Finding>),
    /// The question does not arise for these inputs.
    Idle,
    /// The question arises, and this would answer it.
    Needs(&'static str),
}

impl Outcome {
    /// For a rule that had its evidence.
    fn judged(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self::Judged(findings.into_iter().collect())
    }

    /// For a rule that only recognizes a message, whose absence proves nothing about health.
    fn if_found(findings: impl IntoIterator<Item = Finding>) -> Self {
        let findings: Vec<_> = findings.into_iter().collect();
        if findings.is_empty() { Self::Idle } else { Self::Judged(findings) }
    }
}

impl Rule {
    fn note(&self, confidence: Confidence, summary: impl Into<String>) -> Finding {
        Finding::new(self.name, self.owner, Severity::Note, confidence, summary)
    }

    fn warning(&self, confidence: Confidence, summary: impl Into<String>) -> Finding {
        Finding::new(self.name, self.owner, Severity::Warning, confidence, summary)
    }

    /// An error makes the verdict `failed`.
    fn error(&self, depth: Depth, confidence: Confidence, summary: impl Into<String>) -> Finding {
        Finding { depth, ..Finding::new(self.name, self.owner, Severity::Error, confidence, summary) }
    }
}

/// The rules by subject, those that are data among them.
pub fn families() -> &'static [(&'static str, Vec<&'static Rule>)] {
    static FAMILIES: LazyLock<Vec<(&str, Vec<&Rule>)>> = LazyLock::new(|| {
        let of_data = signatures::built_in_rules();
        let with_data = |&(subject, rules): &(&'static str, &[&'static Rule])| {
            let own = of_data.iter().filter(|(family, _)| *family == subject).map(|&(_, rule)| rule);
            let mut rules: Vec<_> = rules.iter().copied().chain(own).collect();
            rules.sort_by_key(|rule| rule.name);
            (subject, rules)
        };
        CODED.iter().map(with_data).collect()
    });
    &FAMILIES
}

static CODED: &[(&str, &[&Rule])] = &[
    ("Failures", failure::RULES),
    ("Transports", transport::RULES),
    ("CPU affinity", affinity::RULES),
    ("Settings", settings::RULES),
    ("Topology", topology::RULES),
    ("Host evidence", host::RULES),
    ("Benchmarks", bandwidth::RULES),
    ("Site expectations", site::RULES),
];

/// The rules that have a check of their own.
pub fn coded() -> impl Iterator<Item = &'static Rule> {
    CODED.iter().flat_map(|(_, rules)| rules.iter().copied())
}

pub fn all() -> impl Iterator<Item = &'static Rule> {
    families().iter().flat_map(|(_, rules)| rules.iter().copied())
}

pub fn named(name: &str) -> Option<&'static Rule> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Rule>> =
        LazyLock::new(|| all().map(|rule| (rule.name, rule)).collect());
    BY_NAME.get(name).copied()
}

/// A rule that is data, and a rule whose findings it accounts for. Its signatures may stand for different causes,
/// so this holds only for those that have the effect's owner.
const EXPLAINED_BY_SIGNATURES: &[(&str, &str)] = &[("algorithm-forced-unavailable", "collnet-fallback")];

/// Whether `cause` is declared to account for `effect`, where both are in one place.
pub fn explains(cause: &Finding, effect: &Finding) -> bool {
    let by_rule =
        named(cause.rule).is_some_and(|rule| rule.explains.iter().any(|other| other.name == effect.rule));
    let by_signature =
        cause.owner == effect.owner && EXPLAINED_BY_SIGNATURES.contains(&(cause.rule, effect.rule));
    by_rule || by_signature
}

/// Whether a finding goes by a line that was not printed.
pub fn rests_on_silence(finding: &Finding) -> bool {
    let by_rule = || named(finding.rule).is_some_and(|rule| rule.needs == Needs::Silence);
    finding.confidence < Confidence::Certain && (finding.depth == Depth::Silence || by_rule())
}

/// Whether lines that are yet to come could take a finding back.
pub fn may_be_taken_back(finding: &Finding) -> bool {
    let compares = || named(finding.rule).is_some_and(|rule| rule.needs == Needs::AllInput);
    finding.confidence == Confidence::Possible
        || finding.depth == Depth::Silence
        || rests_on_silence(finding)
        || (finding.severity != Severity::Error && compares())
}
