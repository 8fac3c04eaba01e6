//! How data travels between two ranks.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of NCCL's transports, in the order in which NCCL tries them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Transport {
    /// GPU to GPU, over NVLink or PCIe.
    P2p,
    /// Through host memory.
    Shm,
    /// Over a network.
    Net,
    /// Reduced inside the network's switches.
    CollNet,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::P2p => "P2P",
            Self::Shm => "SHM",
            Self::Net => "NET",
            Self::CollNet => "COLLNET",
        })
    }
}
