//! Compares a good run or machine with a bad one. Process ids, pointers, addresses and host names are never
//! compared, and what only one side logs is unknown, not changed.

mod findings;
mod machine;
mod measurements;
mod page;
mod profile;
mod run;

use std::cmp::Reverse;

use serde::Serialize;

pub use page::{markdown, text};

use self::profile::Profile;
use crate::finding::Severity;
use crate::grammar::Grammar;
use crate::model::{Model, Run};
use crate::report::{Report, Verdict};
use crate::rules::{Questions, RunContext};
use crate::types::{Evidence, HostName};

const SCHEMA_VERSION: u32 = 1;

/// One of the two things to compare.
#[derive(Debug)]
pub struct Side<'a> {
    pub name: String,
    pub model: &'a Model,
    pub run: &'a Run,
    /// On that run alone.
    pub report: Report,
}

/// The JSON format of `diff`: fields may be added, and none renamed or removed.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub schema_version: u32,
    pub good: Outline,
    pub bad: Outline,
    /// The likeliest explanation first.
    pub differences: Vec<Difference>,
    /// What both sides state, and agree on.
    pub same: Vec<Aspect>,
    /// What only one side states.
    pub not_compared: Vec<Aspect>,
}

#[derive(Debug, Serialize)]
pub struct Outline {
    pub name: String,
    pub run: usize,
    /// How many runs its inputs hold.
    pub runs: usize,
    pub verdict: Verdict,
    pub headline: String,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub aspect: Aspect,
    /// A rule, a variable or a property.
    pub name: String,
    pub severity: Severity,
    pub summary: String,
    pub good: Vec<Value>,
    pub bad: Vec<Value>,
    pub fix: Option<String>,
}

/// One value of a property, and who has it.
#[derive(Debug, Clone, Serialize)]
pub struct Value {
    pub value: String,
    pub hosts: Vec<HostName>,
    pub evidence: Option<Evidence>,
}

/// Causes come before what they bring about, which is the order of differences of one severity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    Findings,
    Settings,
    Versions,
    Size,
    Hardware,
    Network,
    Nics,
    Gdr,
    Transports,
    Affinity,
    Channels,
    Algorithms,
    Init,
    Bandwidth,
}

#[derive(Debug, thiserror::Error)]
pub enum DiffError {
    #[error("{0} holds no NCCL log, topology or other evidence")]
    Empty(String),
    #[error("{0} and {1} state nothing in common; give two logs or two topology files")]
    Unlike(String, String),
    #[error("{0} describes no whole machine, so nothing was compared; copy or dump it again")]
    NoMachine(String),
}

pub fn compare(good: &Side<'_>, bad: &Side<'_>) -> Result<Comparison, DiffError> {
    if let Some(empty) = [good, bad].into_iter().find(|side| side.is_empty()) {
        return Err(DiffError::Empty(empty.name.clone()));
    }
    let questions = Questions::default();
    let grammar = Grammar::built_in();
    let contexts = [good, bad].map(|side| RunContext::new(side.model, side.run, &questions, &grammar));
    let source = machine::Source::common(good.model, bad.model);
    let [mut before, mut after] = contexts.each_ref().map(|context| {
        let mut profile = Profile::default();
        run::describe(context, &mut profile);
        machine::describe(context, source, &mut profile);
        measurements::describe(context, &mut profile);
        profile
    });
    measurements::compare_bandwidth([good, bad], [&mut before, &mut after]);
    let (shared, not_compared) = before.overlap(&after);
    if shared.is_empty() && !good.shares_a_kind(bad) {
        return Err(DiffError::Unlike(good.name.clone(), bad.name.clone()));
    }
    let mut differences = findings::changes(&good.report, &bad.report);
    differences.extend(before.changes(&after));
    let has_topology = |side: &Side<'_>| !side.model.documents.topologies.is_empty();
    let is_quiet = differences.iter().all(|difference| difference.severity == Severity::Note);
    if shared.is_empty() && is_quiet && has_topology(good) && has_topology(bad) {
        let states_hardware = before.overlap(&before).0.contains(&Aspect::Hardware);
        return Err(DiffError::NoMachine(if states_hardware { bad } else { good }.name.clone()));
    }
    differences.sort_by_key(|difference| (Reverse(difference.severity), difference.aspect));
    let is_same = |aspect: &Aspect| differences.iter().all(|difference| difference.aspect != *aspect);
    let same = [Aspect::Findings].into_iter().chain(shared).filter(is_same).collect();
    let not_compared = not_compared.into_iter().filter(is_same).collect();
    let good = good.outline();
    let bad = bad.outline();
    Ok(Comparison { schema_version: SCHEMA_VERSION, good, bad, differences, same, not_compared })
}

impl Comparison {
    /// Whether anything is above a note.
    pub fn matters(&self) -> bool {
        self.differences.iter().any(|difference| difference.severity > Severity::Note)
    }
}

impl Side<'_> {
    fn is_empty(&self) -> bool {
        self.report.findings.is_empty() && self.model.inputs.iter().all(|input| input.kinds.is_empty())
    }

    fn shares_a_kind(&self, other: &Self) -> bool {
        let theirs: Vec<_> = other.model.inputs.iter().flat_map(|input| &input.kinds).collect();
        let has_failed = [self, other].iter().any(|side| side.report.verdict == Verdict::Failed);
        has_failed
            || self.model.inputs.iter().flat_map(|input| &input.kinds).any(|kind| theirs.contains(&kind))
    }

    fn outline(&self) -> Outline {
        Outline {
            name: self.name.clone(),
            run: self.report.runs.first().map_or(1, |run| run.number),
            runs: self.model.runs.len(),
            verdict: self.report.verdict,
            headline: self.report.headline(),
        }
    }
}

impl Aspect {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
