//! Rules on topology files, and on links that are worse than the machine allows.

mod topo_file_invalid;
mod topology_flat_virtual;

pub const RULES: &[super::Rule] = &[topo_file_invalid::RULE, topology_flat_virtual::RULE];
