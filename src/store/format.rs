//! Formats 1 and 2, which every later release must read. These types are the format, and nothing else uses them.
//! Their names are stored, so some differ from the live types': a `Fact` is a `Message`, a `Remark` an
//! `Occurrence`, and an `Aside` a `ForeignRecord`.
//!
//! Format 2 only adds [`Record::Recording`], and is written only where there is one.
//!
//! A summary is a [`Header`] line, then one [`Record`] a line, up to `End`. A record refers only to earlier ones.
//! A key that older readers may ignore can be added, with a default. Anything else needs a new format number.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The newest format.
pub const FORMAT: u32 = 2;
/// The format of a summary without recordings.
pub const PLAIN_FORMAT: u32 = 1;
/// How every format starts. The format's number follows.
pub const MAGIC: &[u8] = b"{\"ncclscope_summary\":";

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub ncclscope_summary: u32,
    /// The release.
    pub written_by: String,
}

/// Counts `Text` records from 1; 0 is the empty text.
pub type TextNumber = u32;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record<'a> {
    Text(Cow<'a, str>),
    Fact(Fact<'a>),
    /// What follows belongs to this file, up to the next.
    File(File<'a>),
    /// The remarks and steps that follow belong to this process, up to the next.
    Process(Process<'a>),
    Remark(Remark),
    Step(Step),
    /// A remark that names no process.
    Aside {
        remark: Remark,
        launcher: Option<TextNumber>,
        world_rank: Option<u32>,
    },
    /// A `=== System` print, with the line number of each row.
    Print {
        text: TextNumber,
        lines: Cow<'a, [u32]>,
    },
    /// A line that is damaged, or else unknown.
    Reject {
        quote: Quote,
        damaged: bool,
    },
    /// The file is, or holds, a document, whose lines follow.
    Document(DocumentKind),
    Line(u64, Cow<'a, str>),
    /// A flight-recorder dump, or one process of an Inspector's log.
    Recording(Box<super::recording::Recording>),
    /// An input that could not be read to its end.
    Unreadable {
        path: Cow<'a, str>,
        reason: Cow<'a, str>,
    },
    /// With the number of records before it.
    End(u64),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DocumentKind {
    Topology,
    Graph,
    Host,
}

/// What one distinct message says. The sign and the fields are named as in grammar files.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fact<'a> {
    pub sign: Cow<'a, str>,
    pub level: Option<Level>,
    pub fields: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub message: TextNumber,
    pub location: TextNumber,
    pub harmless: Option<Cow<'a, str>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Info,
    Warn,
    Attn,
    Diag,
    Trace,
    Call,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct File<'a> {
    pub path: Cow<'a, str>,
    /// Where it was summarized.
    pub node: Cow<'a, str>,
    /// The host that the user says it is evidence from.
    pub host: Option<Cow<'a, str>>,
    pub bytes: u64,
    pub nccl_lines: u64,
    pub unrecognised_lines: u64,
    pub damaged_lines: u64,
    pub skipped_lines: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<PassedOver>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PassedOver {
    OwnReport,
    Binary,
    DocumentTail,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Process<'a> {
    pub host: Cow<'a, str>,
    pub pid: u32,
    pub launcher: Option<TextNumber>,
    /// The line and the offset of its first message.
    pub first: (u32, u64),
    /// `2025-03-14 09:12:44`, or without the year.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    pub lines: u64,
}

/// The line, the offset, the prefix and the message.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Quote(pub u32, pub u64, pub TextNumber, pub TextNumber);

#[derive(Debug, Serialize, Deserialize)]
pub struct Remark {
    /// Counts `Fact` records from 0.
    pub fact: u32,
    pub device: Option<u8>,
    pub count: u32,
    pub quote: Quote,
    pub last_offset: u64,
    /// `2025-03-14 09:12:44`, or without the year.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// Lines of work after its last repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_after: Option<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub quote: Quote,
    pub thread: u32,
    pub device: Option<u8>,
    pub what: StepKind,
}

/// A bit mask: channels 0 to 63, and 64 to 127.
pub type Channels = (u64, u64);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Lifecycle(Lifecycle),
    Layout {
        comm: u64,
        rank: u32,
        nranks: u32,
        nodes: u32,
        local_ranks: u32,
        mnnvl: bool,
    },
    Channels {
        collective: u16,
        nvls: Option<u16>,
    },
    /// Seconds. The phases are kernels, alloc, bootstrap, allgathers, topo, graphs, connections and rest.
    Timings {
        rank: u32,
        total: f32,
        phases: [f32; 8],
    },
    RingList {
        channels: Channels,
        ranks: Vec<u32>,
    },
    RingPlace {
        rank: u32,
        channels: Channels,
        previous: u32,
        next: u32,
    },
    /// Each place is the parent, then three children.
    Trees {
        rank: u32,
        places: Vec<(Channels, [Option<u32>; 4])>,
    },
    Link(Link),
    Calls(Calls),
    /// The text of a `Print`.
    Topology(TextNumber),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Lifecycle {
    pub stage: Stage,
    pub comm: u64,
    pub rank: u32,
    pub nranks: u32,
    pub device: Option<u8>,
    pub nvml: Option<u8>,
    pub bus: Option<u64>,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Start,
    Complete,
    StartOrComplete,
    Destroy,
    Abort,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Unstated,
    Id(u64),
    Split { parent: u64, count: u32, color: u32 },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub own: u32,
    pub peer: u32,
    pub end: End,
    pub peer_tag: Option<u32>,
    pub point_to_point: bool,
    pub transport: Transport,
    pub nic: Option<u8>,
    pub relay: Option<u32>,
    pub gdr: bool,
    pub channels: Channels,
    pub name: TextNumber,
    pub purpose: Purpose,
    /// The communicator that the line names or else the process last called; 0 is none.
    pub comm: u64,
    pub comm_is_stated: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Sender,
    Receiver,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    P2p,
    Shm,
    Net,
    CollNet,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    Unstated,
    Ring,
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Calls {
    pub comm: u64,
    pub nranks: u32,
    /// By the name that NCCL prints.
    pub totals: Vec<(Cow<'static, str>, u64)>,
    pub collectives: u64,
    /// A hash of all collectives, as `CallLog::add` computes it.
    pub history: u32,
    pub kept: Vec<Call>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub op: Cow<'static, str>,
    pub count: u64,
    pub datatype: u8,
    pub reduction: u8,
    pub root: u32,
    /// The number of collectives before it, and their hash.
    pub index: u64,
    pub history: u32,
    pub line: u32,
    /// Tenths of a millisecond since midnight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<u32>,
}

/// Converts both ways between a stored enum and the live one with the same variants.
macro_rules! mirror {
    ($stored:ident, $live:ty: $($variant:ident)*) => {
        impl From<$live> for $stored {
            fn from(live: $live) -> Self {
                type Live = $live;
                match live { $(Live::$variant => Self::$variant,)* }
            }
        }

        impl From<$stored> for $live {
            fn from(stored: $stored) -> Self {
                match stored { $($stored::$variant => Self::$variant,)* }
            }
        }
    };
}

mirror!(Level, crate::scan::Level: Info Warn Attn Diag Trace Call);
mirror!(Stage, crate::scan::Stage: Start Complete StartOrComplete Destroy Abort);
mirror!(End, crate::scan::End: Sender Receiver);
mirror!(Transport, crate::types::Transport: P2p Shm Net CollNet);
mirror!(Purpose, crate::summary::Purpose: Unstated Ring Other);
