//! Rules on topology files, and on links that are worse than the machine allows.

mod faults;
mod nic_far_from_gpu;
mod nvlink_missing;
mod pcie_link_degraded;
mod topo_file_invalid;
mod topo_file_multi_host;
mod topo_file_stale;
mod topology_flat_virtual;
mod transport_unexpected;

pub const RULES: &[super::Rule] = &[
    nvlink_missing::RULE,
    pcie_link_degraded::RULE,
    transport_unexpected::RULE,
    nic_far_from_gpu::RULE,
    topology_flat_virtual::RULE,
    topo_file_invalid::RULE,
    topo_file_multi_host::RULE,
    topo_file_stale::RULE,
];
