//! A side as named properties with values, and how two such profiles differ.

use std::collections::{BTreeMap, BTreeSet};

use super::{Aspect, Difference, Value};
use crate::finding::Severity;
use crate::types::words::counted;
use crate::types::{Evidence, HostName, host_list};

/// A sentence lists no more values, and no longer a list of hosts.
const MOST_VALUES: usize = 4;
const LONGEST_HOST_LIST: usize = 40;
const UNSET: &str = "unset";

/// When a change is more than a note.
#[derive(Debug, Clone, Copy)]
pub enum Matters {
    Never,
    Always,
    /// When the least or the greatest merit falls.
    IfWorse,
    /// The merit is a measurement, which varies by itself. This grades the good one against the bad one.
    Measured(fn(f64, f64) -> Option<Severity>),
}

/// What one line says about one property.
#[derive(Debug)]
pub struct Observation<'a> {
    pub value: String,
    /// Higher is better.
    pub merit: f64,
    pub host: Option<&'a HostName>,
}

#[derive(Debug)]
struct Holders {
    merit: f64,
    hosts: BTreeSet<HostName>,
    evidence: Option<Evidence>,
}

#[derive(Debug)]
pub struct Property {
    matters: Matters,
    values: BTreeMap<String, Holders>,
}

#[derive(Debug, Default)]
pub struct Profile {
    properties: BTreeMap<(Aspect, String), Property>,
}

impl Property {
    /// Only the first line with each value is quoted.
    pub fn add(&mut self, seen: Observation<'_>, evidence: impl FnOnce() -> Evidence) {
        let first = || Holders { merit: seen.merit, hosts: BTreeSet::new(), evidence: Some(evidence()) };
        self.values.entry(seen.value).or_insert_with(first).hosts.extend(seen.host.cloned());
    }

    /// The least and the greatest.
    fn merits(&self) -> (f64, f64) {
        let all = || self.values.values().map(|holders| holders.merit);
        (all().fold(f64::INFINITY, f64::min), all().fold(f64::NEG_INFINITY, f64::max))
    }

    fn grade(&self, after: &Self) -> Option<Severity> {
        let good = self.merits();
        let bad = after.merits();
        match self.matters {
            _ if self.values.keys().eq(after.values.keys()) => None,
            Matters::Measured(grade) => grade(good.0, bad.0),
            Matters::Always => Some(Severity::Warning),
            Matters::IfWorse if bad.0 < good.0 || bad.1 < good.1 => Some(Severity::Warning),
            Matters::IfWorse | Matters::Never => Some(Severity::Note),
        }
    }

    /// The values that `other` lacks come first.
    fn values_beside(&self, other: &Self) -> Vec<Value> {
        let value = |(value, holders): (&String, &Holders)| Value {
            value: value.clone(),
            hosts: holders.hosts.iter().cloned().collect(),
            evidence: holders.evidence.clone(),
        };
        let mut values: Vec<_> = self.values.iter().map(value).collect();
        values.sort_by_key(|own| other.values.contains_key(&own.value));
        values
    }

    fn absent(value: &str, matters: Matters) -> Self {
        let nobody = Holders { merit: 0.0, hosts: BTreeSet::new(), evidence: None };
        Self { matters, values: [(value.to_owned(), nobody)].into() }
    }
}

impl Profile {
    /// Call it only with a value to add: a property without one would count as stated.
    pub fn property(&mut self, aspect: Aspect, name: &str, matters: Matters) -> &mut Property {
        let empty = || Property { matters, values: BTreeMap::new() };
        self.properties.entry((aspect, name.to_owned())).or_insert_with(empty)
    }

    /// The aspects with a property that both state, and the other aspects that either states.
    pub fn overlap(&self, other: &Self) -> (BTreeSet<Aspect>, BTreeSet<Aspect>) {
        let in_both = self.properties.keys().filter(|key| other.properties.contains_key(key));
        let shared: BTreeSet<_> = in_both.map(|key| key.0).collect();
        let all = self.properties.keys().chain(other.properties.keys()).map(|key| key.0);
        let rest = all.filter(|aspect| !shared.contains(aspect)).collect();
        (shared, rest)
    }

    pub fn changes(&self, after: &Self) -> Vec<Difference> {
        let keys: BTreeSet<_> = self.properties.keys().chain(after.properties.keys()).collect();
        let change = |key: &(Aspect, String)| match (self.properties.get(key), after.properties.get(key)) {
            (Some(good), Some(bad)) => difference(key, good, bad),
            (Some(good), None) if key.0 == Aspect::Settings => {
                after.lacks_setting(good, |good, none| difference(key, good, none))
            }
            (None, Some(bad)) if key.0 == Aspect::Settings => {
                self.lacks_setting(bad, |bad, none| difference(key, none, bad))
            }
            _ => None,
        };
        keys.into_iter().filter_map(change).collect()
    }

    /// NCCL logs a variable when it reads it, and only if ENV is among the subsystems. So absence means unset
    /// only in a log that shows other variables and got as far as its links.
    fn lacks_setting(
        &self,
        other: &Property,
        compare: impl Fn(&Property, &Property) -> Option<Difference>,
    ) -> Option<Difference> {
        let states = |aspect| self.properties.keys().any(|key| key.0 == aspect);
        if states(Aspect::Settings) && states(Aspect::Transports) {
            return compare(other, &Property::absent(UNSET, other.matters));
        }
        let change = compare(other, &Property::absent("not logged", other.matters))?;
        states(Aspect::Size).then_some(Difference { severity: Severity::Note, ..change })
    }
}

fn difference((aspect, name): &(Aspect, String), before: &Property, after: &Property) -> Option<Difference> {
    let severity = before.grade(after)?;
    let good = before.values_beside(after);
    let bad = after.values_beside(before);
    let summary = format!("{name}: was {}, is {}", listed(&good), listed(&bad));
    Some(Difference { aspect: *aspect, name: name.clone(), severity, summary, good, bad, fix: None })
}

/// `on`, or `off (gpu02) and on (gpu01)`.
fn listed(values: &[Value]) -> String {
    let is_uniform = values.iter().all(|value| value.hosts == values[0].hosts);
    let one = |value: &Value| match host_list(&value.hosts) {
        hosts if is_uniform || hosts.is_empty() => value.value.clone(),
        hosts if hosts.len() > LONGEST_HOST_LIST => {
            format!("{} ({})", value.value, counted(value.hosts.len(), "host"))
        }
        hosts => format!("{} ({hosts})", value.value),
    };
    let more = (values.len() > MOST_VALUES).then(|| format!("{} more", values.len() - MOST_VALUES));
    values.iter().take(MOST_VALUES).map(one).chain(more).collect::<Vec<_>>().join(" and ")
}
