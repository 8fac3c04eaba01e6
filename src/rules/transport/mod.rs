//! Rules on the links that a job made. They judge links that were used, not banner lines.

mod collnet_fallback;
mod container_isolation_blocks_p2p;
mod gdr_driver_missing;
mod gdr_off;
pub(super) mod ib_device_not_visible;
pub(super) mod ib_disabled_by_env;
pub(super) mod ib_verbs_library_missing;
mod mnnvl_clique_split;
mod mnnvl_unused;
pub(super) mod net_plugin_not_loaded;
pub(super) mod net_socket_between_hosts;
mod nic_missing;
pub(super) mod nvls_unused;
mod p2p_disabled_by_env;
mod shm_disabled_by_env;

pub static RULES: &[&super::Rule] = &[
    &net_socket_between_hosts::RULE,
    &ib_disabled_by_env::RULE,
    &ib_verbs_library_missing::RULE,
    &ib_device_not_visible::RULE,
    &net_plugin_not_loaded::RULE,
    &gdr_off::RULE,
    &gdr_driver_missing::RULE,
    &p2p_disabled_by_env::RULE,
    &shm_disabled_by_env::RULE,
    &container_isolation_blocks_p2p::RULE,
    &nic_missing::RULE,
    &nvls_unused::RULE,
    &mnnvl_unused::RULE,
    &mnnvl_clique_split::RULE,
    &collnet_fallback::RULE,
];
