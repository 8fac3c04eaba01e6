//! Rules on what host tools report.

mod bar1_exhausted;
mod bar1_small;
mod cufile_compat_mode;
mod cufile_peermem_missing;
mod cufile_register_failed;
mod fabric_partition_mismatch;
mod gpu_driver_unusable;
mod host_differs;
mod nvswitch_error;
mod p2p_unsupported;
mod topology_views_differ;

/// What the files of this folder use.
mod prelude {
    pub use crate::finding::Confidence;
    pub use crate::rules::hosts::*;
    pub use crate::rules::prelude::*;
    pub use crate::rules::support::gdr::gb10;
    pub use crate::types::InputKind;
    pub use crate::types::words::bytes;

    pub const BAR1_REMEDIES: &str =
        "register smaller buffers, or none: cuFile then uses its own bounce buffers
or stage the data in host memory
or enlarge BAR1: turn on Resizable BAR and Above 4G Decoding in the firmware";
}

pub static RULES: &[&super::Rule] = &[
    &fabric_partition_mismatch::RULE,
    &gpu_driver_unusable::RULE,
    &nvswitch_error::RULE,
    &p2p_unsupported::RULE,
    &host_differs::RULE,
    &topology_views_differ::RULE,
    &cufile_compat_mode::RULE,
    &cufile_peermem_missing::RULE,
    &cufile_register_failed::RULE,
    &bar1_exhausted::RULE,
    &bar1_small::RULE,
];
