//! What the lines that describe a communicator say.

use std::fmt;

use nonmax::{NonMaxU8, NonMaxU32};
use serde::Serialize;

use crate::types::{BusId, Rank, Transport};

/// A GPU's number on its host: CUDA's, which follows `CUDA_VISIBLE_DEVICES`, or NVML's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Device(NonMaxU8);

impl Serialize for Device {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.index().serialize(serializer)
    }
}

impl Device {
    pub fn new(index: u32) -> Option<Self> {
        NonMaxU8::new(index.try_into().ok()?).map(Self)
    }

    pub fn index(self) -> u32 {
        self.0.get().into()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A thread's id. Linux's have at most 22 bits, and every step has one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ThreadId([u8; 3]);

impl ThreadId {
    #[inline(always)]
    pub fn new(id: u32) -> Self {
        let [a, b, c, _] = id.to_le_bytes();
        Self([a, b, c])
    }

    pub fn get(self) -> u32 {
        let [a, b, c] = self.0;
        u32::from_le_bytes([a, b, c, 0])
    }
}

/// A communicator's address in one process. It is reused after the communicator is destroyed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub struct Pointer(pub u64);

impl Pointer {
    /// What no communicator has.
    pub const NIL: Self = Self(0);
}

/// What NCCL prints as `commId`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub struct CommHash(pub u64);

/// A set of channels. NCCL has at most 64, and RCCL 128; higher numbers are not tracked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub struct Channels([u64; 2]);

impl Channels {
    pub const LIMIT: u32 = 128;

    #[inline]
    pub fn one(channel: u32) -> Self {
        Self([0, 1].map(|half| u64::from(channel / u64::BITS == half) << (channel % u64::BITS)))
    }

    pub fn from_bits(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64])
    }

    pub fn bits(self) -> u128 {
        let [low, high] = self.0;
        u128::from(low) | u128::from(high) << 64
    }

    pub fn add(&mut self, more: Self) {
        *self = Self::from_bits(self.bits() | more.bits());
    }

    /// Says whether it is new. One that is not tracked always is.
    #[inline]
    pub fn insert(&mut self, channel: u32) -> bool {
        if channel >= Self::LIMIT {
            return true;
        }
        let half = (channel / u64::BITS) as usize;
        let bit = 1 << (channel % u64::BITS);
        let is_new = self.0[half] & bit == 0;
        self.0[half] |= bit;
        is_new
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.bits() & other.bits() != 0
    }

    pub fn contains(self, channel: u32) -> bool {
        self.overlaps(Self::one(channel))
    }

    /// One more than the highest channel.
    pub fn end(self) -> u32 {
        Self::LIMIT - self.bits().leading_zeros()
    }

    pub fn iter(self) -> impl Iterator<Item = u32> {
        (0..self.end()).filter(move |&channel| self.contains(channel))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Start,
    Complete,
    /// The line was cut before it said which of the two it is.
    StartOrComplete,
    Destroy,
    Abort,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lifecycle {
    pub stage: Stage,
    pub comm: Pointer,
    pub rank: Rank,
    pub nranks: u32,
    pub device: Option<Device>,
    pub nvml: Option<Device>,
    pub bus: Option<BusId>,
    pub origin: CommOrigin,
}

/// What ties a rank's view of a communicator to the other ranks' views.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommOrigin {
    Unstated,
    Id(CommHash),
    /// From 2.23.4 to 2.30.7 a split has no id. `count` is 0 where it is not printed.
    Split {
        parent: Pointer,
        count: u32,
        color: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Groups joined by P2P or SHM, which need not be hosts.
    pub nodes: u32,
    pub local_ranks: u32,
    pub mnnvl: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ChannelCounts {
    pub collective: u16,
    pub nvls: Option<u16>,
}

/// Seconds spent in each phase of an init, in the order of [`Timings::PHASES`].
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Timings {
    pub total: f32,
    pub phases: [f32; 8],
}

impl Timings {
    pub const PHASES: [&str; 8] =
        ["kernels", "alloc", "bootstrap", "allgathers", "topo", "graphs", "connections", "rest"];
}

/// A rank's place in the tree of some channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TreePlace {
    pub channels: Channels,
    /// The parent, then three children; `u32::MAX` is none.
    pub neighbours: [u32; 4],
}

impl TreePlace {
    pub fn parent(&self) -> Option<Rank> {
        Some(Rank(self.neighbours[0])).filter(|rank| rank.0 != u32::MAX)
    }

    pub fn children(&self) -> impl Iterator<Item = Rank> {
        self.neighbours[1..].iter().filter(|&&rank| rank != u32::MAX).map(|&rank| Rank(rank))
    }
}

/// A rank's place in the ring of some channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RingPlace {
    pub channels: Channels,
    pub previous: Rank,
    pub next: Rank,
}

/// Which end of a link logged it. Only NET and CollNet links are logged by the receiver too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    Sender,
    Receiver,
}

/// One `via` line, but for its channel and its network.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Connection {
    pub own: Rank,
    pub peer: Rank,
    pub end: End,
    /// What stands in brackets after the peer: a device number or the low bits of a bus id, read as hexadecimal.
    pub peer_tag: Option<NonMaxU32>,
    /// Made for send and receive calls, not for a ring or a tree.
    pub point_to_point: bool,
    pub transport: Transport,
    /// The rank that relays the data: over PXN, or over NVLink for `P2P/indirect`.
    pub relay: Option<NonMaxU32>,
    pub gdr: bool,
}

impl Connection {
    pub fn relay(&self) -> Option<Rank> {
        self.relay.map(|rank| Rank(rank.get()))
    }
}

/// A collective or point-to-point call, as far as ranks must agree on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub struct Call {
    pub kind: CallKind,
    pub count: u64,
    pub datatype: u8,
    pub reduction: u8,
    pub root: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKind(u8);

impl CallKind {
    const NAMES: [&str; 14] = [
        "AllReduce",
        "AllGather",
        "ReduceScatter",
        "Broadcast",
        "Reduce",
        "AlltoAll",
        "AllToAll",
        "Gather",
        "Scatter",
        "Send",
        "Recv",
        "AllToAllv",
        "AlltoAllv",
        "Other",
    ];
    const COLLECTIVES: u8 = 9;
    pub const COUNT: usize = Self::NAMES.len();

    pub fn named(name: &[u8]) -> Self {
        Self(Self::NAMES.iter().position(|known| known.as_bytes() == name).unwrap_or(Self::COUNT - 1) as u8)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Every rank makes this call, with the same arguments.
    pub fn is_collective(self) -> bool {
        self.0 < Self::COLLECTIVES
    }
}
