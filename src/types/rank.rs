//! Ranks.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::number_ranges;

/// A position in a communicator, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Rank(pub u32);

impl Rank {
    /// The size of the largest communicator accepted.
    pub(crate) const LIMIT: u32 = 1 << 22;

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Writes ranks as ranges: `0-3,8`.
pub fn rank_list(ranks: impl IntoIterator<Item = Rank>) -> String {
    number_ranges(ranks.into_iter().map(|rank| rank.0))
}
