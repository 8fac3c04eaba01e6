//! Rules on what host tools report.

pub const RULES: &[super::Rule] = &[];
