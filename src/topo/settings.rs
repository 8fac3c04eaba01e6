//! The release and the variables that change NCCL's choice of paths.

use super::fusion::MergeLevel;
use super::path::PathType;
use super::xml::c_integer;
use crate::types::Version;

/// `NCCL_CROSS_NIC`: whether a ring may leave a host by another NIC than it entered by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CrossNic {
    Never,
    Always,
    IfFaster,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("it has no effect on paths or transports")]
    Unknown,
    #[error("NCCL ignores this value without a word; it takes {0}")]
    Ignored(String),
    #[error("NCCL reads it only from {0} on")]
    TooNew(Version),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Settings {
    pub version: Version,
    /// Whether the communicator has ranks outside the topology. Up to 2.28.3 one that has none forgets its NICs.
    pub spans_hosts: bool,
    /// How many of the topology's GPUs are in the communicator, if not all. AMD hosts allow a pair more.
    pub gpus_in_use: Option<usize>,
    pub cross_nic: CrossNic,
    pub(super) p2p_disabled: bool,
    pub(super) p2p_level: Option<PathType>,
    pub(super) shm_disabled: bool,
    pub(super) nvb_disabled: bool,
    pub(super) mnnvl_disabled: bool,
    pub(super) intra_net_disabled: bool,
    pub(super) gdr_level: Option<PathType>,
    pub(super) gdr_read: Option<bool>,
    pub(super) gdr_c2c: bool,
    pub(super) pxn_disabled: bool,
    pub(super) pxn_c2c: bool,
    pub(super) gdr_mlopart: bool,
    pub(super) splits_mlopart: bool,
    pub(super) merges_nics: bool,
    pub(super) merge_level: MergeLevel,
    /// `NCCL_NET_FORCE_MERGE`: the ports of each fused device.
    pub(super) forced_merges: Vec<Vec<String>>,
}

impl Settings {
    /// The variables that [`Settings::set`] takes, each with the first release that reads it.
    pub const VARIABLES: [(&str, Version); 17] = [
        ("NCCL_P2P_DISABLE", Version::new(2, 3, 5)),
        ("NCCL_P2P_LEVEL", Version::new(2, 3, 5)),
        ("NCCL_SHM_DISABLE", Version::new(2, 3, 5)),
        ("NCCL_NVB_DISABLE", Version::new(2, 9, 9)),
        ("NCCL_MNNVL_ENABLE", Version::new(2, 21, 5)),
        ("NCCL_NET_DISABLE_INTRA", Version::new(2, 14, 3)),
        ("NCCL_NET_GDR_LEVEL", Version::new(2, 3, 5)),
        ("NCCL_NET_GDR_READ", Version::new(2, 3, 5)),
        ("NCCL_NET_GDR_C2C", Version::new(2, 26, 2)),
        ("NCCL_NET_GDR_MLOPART", Version::new(2, 30, 7)),
        ("NCCL_TOPO_SPLIT_MLOPART", Version::new(2, 30, 7)),
        ("NCCL_IB_MERGE_NICS", Version::new(2, 20, 3)),
        ("NCCL_NET_MERGE_LEVEL", Version::new(2, 24, 3)),
        ("NCCL_NET_FORCE_MERGE", Version::new(2, 24, 3)),
        ("NCCL_PXN_DISABLE", Version::new(2, 12, 7)),
        ("NCCL_PXN_C2C", Version::new(2, 27, 3)),
        ("NCCL_CROSS_NIC", Version::new(2, 5, 6)),
    ];

    /// A release's defaults, for a communicator of exactly the topology's GPUs.
    pub fn new(version: Version) -> Self {
        Self {
            version,
            spans_hosts: false,
            gpus_in_use: None,
            cross_nic: CrossNic::IfFaster,
            p2p_disabled: false,
            p2p_level: None,
            shm_disabled: false,
            nvb_disabled: !version.since(8, 3),
            mnnvl_disabled: false,
            intra_net_disabled: !version.since(14, 3),
            gdr_level: None,
            gdr_read: None,
            gdr_c2c: version.since(27, 3),
            pxn_disabled: !version.since(12, 7),
            pxn_c2c: version.since(28, 3),
            gdr_mlopart: !version.since(30, 7),
            splits_mlopart: version.since(30, 7),
            merges_nics: version.since(20, 3),
            merge_level: MergeLevel::Port,
            forced_merges: Vec::new(),
        }
    }

    /// Sets a variable as NCCL would read it. An error means that nothing changed, as in NCCL.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        let &(_, first) =
            Self::VARIABLES.iter().find(|(known, _)| *known == name).ok_or(SettingError::Unknown)?;
        if self.version < first {
            return Err(SettingError::TooNew(first));
        }
        let number = || c_integer(value).ok_or_else(|| SettingError::Ignored("a number".to_owned()));
        match name {
            "NCCL_P2P_LEVEL" => self.p2p_level = Some(self.level(value)?),
            "NCCL_NET_GDR_LEVEL" => self.gdr_level = Some(self.level(value)?),
            "NCCL_P2P_DISABLE" => self.p2p_disabled = number()? == 1,
            "NCCL_SHM_DISABLE" => self.shm_disabled = number()? == 1,
            "NCCL_NVB_DISABLE" => self.nvb_disabled = number()? != 0,
            "NCCL_MNNVL_ENABLE" => self.mnnvl_disabled = number()? == 0,
            "NCCL_NET_DISABLE_INTRA" => self.intra_net_disabled = number()? == 1,
            "NCCL_NET_GDR_READ" => self.gdr_read = Some(number()?).filter(|&n| n >= 0).map(|n| n > 0),
            "NCCL_NET_GDR_C2C" => self.gdr_c2c = number()? != 0,
            "NCCL_NET_GDR_MLOPART" => self.gdr_mlopart = number()? != 0,
            "NCCL_TOPO_SPLIT_MLOPART" => self.splits_mlopart = number()? != 0,
            "NCCL_IB_MERGE_NICS" => self.merges_nics = number()? != 0,
            "NCCL_NET_MERGE_LEVEL" => self.merge_level = MergeLevel::named(value),
            "NCCL_NET_FORCE_MERGE" => {
                let device = |port: &str| port.split(':').next().unwrap_or(port).to_owned();
                self.forced_merges =
                    value.split(';').map(|ports| ports.split(',').map(device).collect()).collect();
            }
            "NCCL_PXN_DISABLE" => self.pxn_disabled = number()? == 1,
            "NCCL_PXN_C2C" => self.pxn_c2c = number()? != 0,
            _ => {
                self.cross_nic = match number()? {
                    0 => CrossNic::Never,
                    1 => CrossNic::Always,
                    _ => CrossNic::IfFaster,
                }
            }
        }
        Ok(())
    }

    /// The same, as if neither `NCCL_P2P_DISABLE` nor `NCCL_P2P_LEVEL` were set.
    pub fn with_default_p2p(self) -> Self {
        Self { p2p_disabled: false, p2p_level: None, ..self }
    }

    /// Reads a level: a path type that this release knows, or a number on the scale of NCCL 2.4.
    fn level(&self, value: &str) -> Result<PathType, SettingError> {
        use PathType::*;
        let known = PathType::ALL.into_iter().filter(|kind| match kind {
            Nvb => self.version.since(8, 3),
            Pxn => self.version.since(12, 7),
            C2c => self.version.since(26, 2),
            P2c => self.version.since(27, 3),
            _ => *kind != Dis,
        });
        let number = if value.starts_with(|c: char| c.is_ascii_digit()) { c_integer(value) } else { None };
        let numbered = number.map(|number| [Loc, Pix, Pxb, Phb, Sys][number.clamp(0, 4) as usize]);
        known.clone().find(|kind| kind.name() == value).or(numbered).ok_or_else(|| {
            SettingError::Ignored(format!(
                "{} or 0 to 4",
                known.map(PathType::name).collect::<Vec<_>>().join(", ")
            ))
        })
    }
}
