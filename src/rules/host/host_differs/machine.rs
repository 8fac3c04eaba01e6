//! A host as a list of traits, whatever they were read from.

use std::collections::BTreeSet;

use crate::topo::Item;
use crate::types::{Evidence, HostName};

/// What it means to differ from the other hosts in a trait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    Note,
    /// The host is set up otherwise.
    Setup,
    /// If the host has less than the others, something there is broken.
    Hardware,
}

#[derive(Debug, Clone)]
pub(super) struct Trait {
    pub name: String,
    /// Traits of one name compare only within one scope, such as a kind of source.
    pub scope: String,
    /// Whether it compares only among hosts with the same model of GPU.
    pub is_of_kind: bool,
    pub weight: Weight,
    /// Equal on hosts that are alike.
    pub value: String,
    /// Of its poorest device. Higher is better.
    pub merit: f32,
    /// Of the best device in the same source, if another rule holds the host's devices against that one.
    pub merit_beside: Option<f32>,
    /// Of its best device.
    pub best: f32,
    /// Whether the model of GPU fixes it, so that the best host is the norm however few are like it.
    pub is_fixed_by_model: bool,
    /// Another reason why a host could differ in it.
    pub doubt: Option<&'static str>,
    pub line: Evidence,
}

impl Trait {
    pub fn stated(name: &str, weight: Weight, value: String, line: Evidence) -> Self {
        Self {
            name: name.to_owned(),
            scope: String::new(),
            is_of_kind: false,
            weight,
            value,
            merit: 0.0,
            merit_beside: None,
            best: 0.0,
            is_fixed_by_model: false,
            doubt: None,
            line,
        }
    }

    /// The values that occur among a host's devices, however many have each.
    pub fn of_devices(name: &str, weight: Weight, items: &[Item<'_>]) -> Option<Self> {
        let worst = Item::worst(items)?;
        let values: BTreeSet<_> = items.iter().map(|item| item.value.as_str()).collect();
        let own = Self::stated(name, weight, Vec::from_iter(values).join(" and "), worst.line.clone());
        let best = items.iter().map(|item| item.merit).fold(worst.merit, f32::max);
        Some(Self { merit: worst.merit, best, ..own.of_kind() })
    }

    /// How many of a host's devices have each value.
    pub fn tallied(name: &str, weight: Weight, items: &[Item<'_>]) -> Option<Self> {
        let merit = items.iter().map(|item| item.merit).sum();
        Some(Self { value: Item::tally(items), merit, ..Self::of_devices(name, weight, items)? })
    }

    pub fn of_kind(self) -> Self {
        Self { is_of_kind: true, ..self }
    }

    pub fn within(self, scope: impl ToString) -> Self {
        Self { scope: scope.to_string(), ..self }
    }

    /// Says whether another rule reports the devices that fall short of the host's own best.
    pub fn reported_if(self, is_reported: bool) -> Self {
        Self { merit_beside: is_reported.then_some(self.best), ..self }
    }
}

#[derive(Debug)]
pub(super) struct Machine {
    pub name: Option<HostName>,
    /// Its name, or else its file's.
    pub label: String,
    /// Whether it belongs to the run that is judged.
    pub is_own: bool,
    /// Of its GPUs.
    pub model: Option<String>,
    pub is_amd: bool,
    pub traits: Vec<Trait>,
}

impl Machine {
    pub fn new(name: Option<&HostName>, label: String, is_own: bool) -> Self {
        Self { name: name.cloned(), label, is_own, model: None, is_amd: false, traits: Vec::new() }
    }

    /// The first source to state a trait holds.
    pub fn add(&mut self, new: Option<Trait>) {
        let new = new.filter(|new| self.traits.iter().all(|own| own.name != new.name));
        self.traits.extend(new);
    }
}
