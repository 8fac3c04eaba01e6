//! Rules that say why a run failed or hung.

mod acs_iommu;
mod collective_deadlock;
mod collective_mismatch;
mod collective_timeout;
mod cuda_out_of_memory;
mod dump_advice;
mod fabric_manager_down;
mod firewall_blocks_ports;
mod gpu_kernel_stuck;
mod gpu_xid;
mod hang;
mod host_out_of_memory;
mod ib_peer_unreachable;
mod ib_port_down;
mod job_stopped;
mod mig_unsupported;
mod mnnvl_imex_missing;
mod nccl_error;
mod nccl_version_mismatch;
mod net_transport_differs_between_hosts;
mod node_failed;
mod nvls_bind_failed;
mod peer_gone;
mod rank_application_error;
mod rank_died;
mod rank_never_joined;
mod rank_slow;
mod rank_straggler;
mod roce_gid_wrong;
mod socket_wrong_interface;
mod stray_connection;

pub static RULES: &[&super::Rule] = &[
    &nccl_version_mismatch::RULE,
    &net_transport_differs_between_hosts::RULE,
    &mig_unsupported::RULE,
    &fabric_manager_down::RULE,
    &mnnvl_imex_missing::RULE,
    &nvls_bind_failed::RULE,
    &cuda_out_of_memory::RULE,
    &host_out_of_memory::RULE,
    &gpu_xid::RULE,
    &ib_port_down::RULE,
    &collective_mismatch::RULE,
    &collective_deadlock::RULE,
    &rank_application_error::RULE,
    &rank_died::RULE,
    &socket_wrong_interface::RULE,
    &firewall_blocks_ports::RULE,
    &roce_gid_wrong::RULE,
    &ib_peer_unreachable::RULE,
    &acs_iommu::RULE,
    &rank_never_joined::RULE,
    &rank_straggler::RULE,
    &gpu_kernel_stuck::RULE,
    &rank_slow::RULE,
    &nccl_error::RULE,
    &job_stopped::RULE,
    &node_failed::RULE,
    &peer_gone::RULE,
    &stray_connection::RULE,
    &collective_timeout::RULE,
];
