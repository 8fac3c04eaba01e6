//! Rules on what a site expects of every job. They catch a cluster whose hosts are all wrong alike.

mod expectations;
mod site_gdr;
mod site_gpu_count;
mod site_nccl_version;
mod site_network;
mod site_nic_count;

pub use expectations::Expectations;

pub const RULES: &[super::Rule] = &[
    site_network::RULE,
    site_gdr::RULE,
    site_nic_count::RULE,
    site_gpu_count::RULE,
    site_nccl_version::RULE,
];
