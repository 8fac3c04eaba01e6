//! Settings that switch transports off.

use crate::model::Event;

/// Releases before 2.23 log `NCCL_P2P_DISABLE=1` as the level `LOC`.
pub fn disables_p2p(line: &Event) -> bool {
    matches!(line.setting(), Some(("NCCL_P2P_DISABLE", "1") | ("NCCL_P2P_LEVEL", "LOC" | "0")))
}

/// Whether a setting forbids P2P that NCCL would use by default.
pub fn limits_p2p(line: &Event) -> bool {
    disables_p2p(line) || matches!(line.setting(), Some(("NCCL_P2P_LEVEL", "NVL" | "NVB" | "PIX" | "1")))
}

pub fn disables_shm(line: &Event) -> bool {
    matches!(line.setting(), Some(("NCCL_SHM_DISABLE", "1")))
}
