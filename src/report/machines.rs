//! What host evidence states about each machine.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::Job;

/// What host evidence states about one machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct MachineFacts {}

impl MachineFacts {
    pub(crate) fn all(_job: &Job) -> Vec<Self> {
        Vec::new()
    }
}

/// Lines for the foot of a report, each with a label of at most 11 characters.
pub fn lines(_machines: &[MachineFacts]) -> Vec<(&'static str, String)> {
    Vec::new()
}
