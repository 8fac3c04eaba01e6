//! Rules that say why a run failed or hung.

mod acs_iommu;
mod collective_mismatch;
mod collective_timeout;
mod cuda_driver_too_old;
mod cuda_out_of_memory;
mod cumem_host_alloc_broken;
mod duplicate_gpu;
mod fabric_manager_down;
mod firewall_blocks_ports;
mod gpu_xid;
mod host_out_of_memory;
mod ib_peer_unreachable;
mod ib_port_down;
mod memlock_limit;
mod mig_unsupported;
mod mnnvl_imex_missing;
mod nccl_error;
mod nccl_version_mismatch;
mod net_forced_unavailable;
mod net_transport_differs_between_hosts;
mod nvls_bind_failed;
mod rank_application_error;
mod rank_died;
mod rank_never_joined;
mod rank_straggler;
mod roce_gid_wrong;
mod shm_too_small;
mod socket_wrong_interface;
mod topo_xml_too_many_nodes;

pub const RULES: &[super::Rule] = &[
    nccl_version_mismatch::RULE,
    net_transport_differs_between_hosts::RULE,
    net_forced_unavailable::RULE,
    mig_unsupported::RULE,
    duplicate_gpu::RULE,
    cuda_driver_too_old::RULE,
    fabric_manager_down::RULE,
    mnnvl_imex_missing::RULE,
    nvls_bind_failed::RULE,
    topo_xml_too_many_nodes::RULE,
    shm_too_small::RULE,
    cumem_host_alloc_broken::RULE,
    memlock_limit::RULE,
    cuda_out_of_memory::RULE,
    host_out_of_memory::RULE,
    gpu_xid::RULE,
    ib_port_down::RULE,
    collective_mismatch::RULE,
    rank_application_error::RULE,
    rank_died::RULE,
    socket_wrong_interface::RULE,
    firewall_blocks_ports::RULE,
    roce_gid_wrong::RULE,
    ib_peer_unreachable::RULE,
    acs_iommu::RULE,
    rank_never_joined::RULE,
    rank_straggler::RULE,
    nccl_error::RULE,
    collective_timeout::RULE,
];
