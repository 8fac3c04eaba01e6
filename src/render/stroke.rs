//! How each kind of link is drawn. No colour here is red, and only the unknown is dotted.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Colour(pub u32);

impl std::fmt::Display for Colour {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "#{:06x}", self.0)
    }
}

/// These read on both the light and the dark sheet.
impl Colour {
    pub const GREEN: Self = Self(0x17966b);
    pub const TEAL: Self = Self(0x1497ad);
    pub const BLUE: Self = Self(0x3577e6);
    pub const NAVY: Self = Self(0x5559b8);
    pub const PURPLE: Self = Self(0xa05be0);
    pub const GOLD: Self = Self(0xb98a00);
    pub const OLIVE: Self = Self(0x789a22);
    pub const BROWN: Self = Self(0x8f7a62);
    pub const GREY: Self = Self(0x7d8b9e);
}

/// Of the transports, later ones are slower. A line that stands for several links shows the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stroke {
    /// Neither end's place in the ring is known, so it has no arrow.
    Gap,
    Unlogged,
    /// From graph XML, which names no transports.
    Planned,
    P2p,
    Mnnvl,
    Shm,
    Gdr,
    Staged,
    Tcp,
}

impl Stroke {
    pub fn colour(self) -> Colour {
        match self {
            Self::Gap | Self::Unlogged | Self::Planned => Colour::GREY,
            Self::P2p => Colour::GREEN,
            Self::Mnnvl => Colour::TEAL,
            Self::Shm => Colour::GOLD,
            Self::Gdr => Colour::BLUE,
            Self::Staged => Colour::PURPLE,
            Self::Tcp => Colour::BROWN,
        }
    }

    /// Width and dashes, which tell the kinds apart without colour.
    pub fn attributes(self) -> &'static str {
        match self {
            Self::Gap | Self::Unlogged => {
                r#"stroke-width="2" stroke-dasharray=".1 4" stroke-linecap="round""#
            }
            Self::Planned | Self::P2p => r#"stroke-width="2""#,
            Self::Mnnvl => r#"stroke-width="4""#,
            Self::Shm => r#"stroke-width="2" stroke-dasharray="5 2""#,
            Self::Gdr => r#"stroke-width="3""#,
            Self::Staged => r#"stroke-width="3" stroke-dasharray="9 4""#,
            Self::Tcp => r#"stroke-width="2" stroke-dasharray="14 3 4 3""#,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Gap => "order not in this log",
            Self::Unlogged => "transport not in this log",
            Self::Planned => "planned order; the file names no transport",
            Self::P2p => "P2P",
            Self::Mnnvl => "P2P over multi-node NVLink",
            Self::Shm => "shared memory",
            Self::Gdr => "network with GPUDirect RDMA",
            Self::Staged => "network through host memory",
            Self::Tcp => "TCP sockets",
        }
    }

    /// For a cell of a matrix.
    pub fn code(self) -> &'static str {
        match self {
            Self::Gap | Self::Unlogged | Self::Planned => "?",
            Self::P2p => "P2P",
            Self::Mnnvl => "MNN",
            Self::Shm => "SHM",
            Self::Gdr => "GDR",
            Self::Staged => "NET",
            Self::Tcp => "TCP",
        }
    }
}
