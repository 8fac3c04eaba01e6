//! Turns one NCCL message into an event.

use memchr::memmem;

use super::frequent::{CallFields, LinkFields};
use super::prefix::Level;
use super::{
    ChannelCounts, Channels, CommHash, CommOrigin, Device, Event, Layout, Lifecycle, Lists, Pointer,
    RingPlace, Span, Stage, lists,
};
use crate::grammar::{Captures, Field, Grammar, Meaning, MessageKind, Numbers, Structure, Warning};
use crate::types::digits::Window;
use crate::types::{BusId, Rank};

/// Drops what follows a message without being part of it: blanks, a carriage return that syslog spelt
/// out, Ray's note that it hid the same line from other processes, and an export's column of times.
pub fn trim_end(message: &[u8]) -> &[u8] {
    let message = message.trim_ascii_end();
    match message {
        [rest @ .., b'#', b'0', b'1', b'5'] => rest,
        [.., b'r', b']'] | [.., b'.', b')'] => {
            memmem::find(message, b" [repeated ").map_or(message, |end| &message[..end])
        }
        [.., b'0'..=b'9' | b'Z'] => {
            let is_time = |byte: &u8| byte.is_ascii_digit() || b"-:.TZ+".contains(byte);
            let length = message.iter().rev().take_while(|byte| is_time(byte)).count();
            match message[..message.len() - length].strip_suffix(b"\t") {
                Some(own) if length >= 10 => own,
                _ => message,
            }
        }
        _ => message,
    }
}

/// How a message becomes an event. It holds places, not values, so it fits any line of the same shape.
#[derive(Debug)]
#[repr(u8)]
pub enum Reading {
    Routine,
    Unrecognised,
    Occurrence { kind: MessageKind, form: Option<u32>, cut: bool, is_known: bool },
    Link(LinkFields),
    Call(CallFields),
    Other { kind: Structure, salvaged: bool, fields: Box<(Captures, Numbers)> },
}

impl Reading {
    /// Nothing if the message is too damaged to have an event. `captures` are those of `form`.
    pub fn new(
        grammar: &Grammar,
        message: &[u8],
        form: Option<usize>,
        captures: &Captures,
        level: Level,
        cut: bool,
    ) -> Option<Self> {
        Some(match form.map(|index| grammar.lines.form(index)).map(|form| (form.meaning, form.salvage)) {
            Some((Meaning::MessageKind(kind), _)) => {
                Self::Occurrence { kind, form: form.map(|form| form as u32), cut, is_known: true }
            }
            _ if matches!(level, Level::Warn | Level::Attn) => {
                let listed = grammar.catalogue.warning(message);
                let kind = listed.map_or(MessageKind::UnknownWarning, Warning::kind);
                Self::Occurrence { kind, form: None, cut, is_known: listed.is_some() }
            }
            Some((Meaning::Structure(Structure::Routine), _)) => Self::Routine,
            Some((Meaning::Structure(Structure::Link), _)) => Self::Link(LinkFields::new(captures, message)?),
            Some((Meaning::Structure(Structure::Operation), _)) => {
                Self::Call(CallFields::new(captures, message)?)
            }
            Some((Meaning::Structure(kind), salvaged)) => Self::Other {
                kind,
                salvaged,
                fields: Box::new((captures.clone(), captures.numbers(message))),
            },
            None if cut || grammar.lines.is_broken_structure(message) => return None,
            None => Self::Unrecognised,
        })
    }
}

/// A message, and where its template found the fields.
pub struct Reader<'a> {
    pub captures: &'a Captures,
    pub numbers: &'a Numbers,
    pub message: &'a [u8],
    /// From the message's start.
    pub window: &'a Window,
}

impl Reader<'_> {
    /// The lines that come once for each communicator.
    #[inline(never)]
    pub fn read(&self, kind: Structure, salvaged: bool, out: &mut Lists, event: &mut Event) -> Option<()> {
        *event = match kind {
            Structure::Routine | Structure::Link | Structure::Operation => Event::Routine,
            Structure::Lifecycle => self.lifecycle(salvaged, out)?,
            Structure::Layout => {
                let (rank, nranks) = self.position()?;
                let layout = Layout {
                    nodes: self.number(Field::Nodes)?,
                    local_ranks: self.number(Field::LocalRanks)?,
                    mnnvl: self.number::<u8>(Field::Mnnvl)? != 0,
                };
                Event::Layout { comm: self.pointer(Field::Comm)?, rank, nranks, layout }
            }
            Structure::Channels => Event::Channels(ChannelCounts {
                collective: self.number(Field::Channels)?,
                nvls: self.number(Field::NvlsChannels),
            }),
            Structure::Timings => {
                out.timings.push(lists::timings(self.bytes(Field::List)?)?);
                Event::Timings(self.rank(Field::Rank)?, out.timings.len() - 1)
            }
            Structure::RingList => {
                let start = out.ranks.len();
                lists::ring(self.bytes(Field::List)?, &mut out.ranks)?;
                Event::RingList {
                    channel: self.number(Field::Channel)?,
                    ranks: Span::new(start..out.ranks.len()),
                }
            }
            Structure::RingNeighbours => {
                let channels = Channels::one(self.number(Field::Channel)?);
                let place =
                    RingPlace { channels, previous: self.rank(Field::From)?, next: self.rank(Field::To)? };
                Event::RingPlace(self.rank(Field::Rank)?, place)
            }
            Structure::Trees => {
                let start = out.tree_places.len();
                let rank = lists::trees(self.bytes(Field::List)?, &mut out.tree_places)?;
                Event::Trees(rank, Span::new(start..out.tree_places.len()))
            }
            Structure::RingsConnected => Event::Connected { rings: true },
            Structure::OthersConnected => Event::Connected { rings: false },
            Structure::TopologyHeader => Event::TopologyHeader,
            Structure::TopologyRow => Event::TopologyRow,
        };
        Some(())
    }

    fn lifecycle(&self, salvaged: bool, out: &mut Lists) -> Option<Event> {
        let stage = match self.bytes(Field::Stage).unwrap_or_default() {
            b"Init START" => Stage::Start,
            b"Init COMPLETE" | b"COMPLETE" => Stage::Complete,
            b"Destroy COMPLETE" => Stage::Destroy,
            b"Abort COMPLETE" | b"Abort START" => Stage::Abort,
            b"Destroy START" | b"Finalize START" | b"Finalize COMPLETE" => return Some(Event::Routine),
            stage if stage.starts_with(b"Revoke ") => return Some(Event::Routine),
            // The line went wrong after the fields that say whose it is.
            _ if salvaged || self.bytes(Field::Nvml).is_some() => Stage::StartOrComplete,
            _ => return None,
        };
        let whole = stage != Stage::StartOrComplete;
        let origin = match (self.number(Field::Id), self.pointer(Field::Parent)) {
            (Some(id), _) if whole => CommOrigin::Id(CommHash(id)),
            (_, Some(parent)) if whole => CommOrigin::Split {
                parent,
                count: self.number(Field::Count).unwrap_or(0),
                color: self.number::<u64>(Field::Color)? as u32,
            },
            _ => CommOrigin::Unstated,
        };
        let (rank, nranks) = self.position()?;
        out.lifecycles.push(Lifecycle {
            stage,
            comm: self.pointer(Field::Comm)?,
            rank,
            nranks,
            device: self.number(Field::Device).and_then(Device::new),
            nvml: self.number(Field::Nvml).and_then(Device::new),
            bus: if whole { self.number(Field::Bus).map(BusId::from_packed) } else { None },
            origin,
        });
        Some(Event::Lifecycle(out.lifecycles.len() - 1))
    }

    #[inline(always)]
    fn position(&self) -> Option<(Rank, u32)> {
        Some((self.rank(Field::Rank)?, self.nranks()?)).filter(|(rank, nranks)| rank.0 < *nranks)
    }

    #[inline(always)]
    fn nranks(&self) -> Option<u32> {
        self.number(Field::Nranks).filter(|nranks| (1..=Rank::LIMIT).contains(nranks))
    }

    #[inline(always)]
    fn rank(&self, field: Field) -> Option<Rank> {
        self.number(field).filter(|&rank| rank < Rank::LIMIT).map(Rank)
    }

    #[inline(always)]
    fn pointer(&self, field: Field) -> Option<Pointer> {
        self.number(field).map(Pointer)
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(&self, field: Field) -> Option<T> {
        self.numbers.get(field, self.window)
    }

    #[inline(always)]
    fn bytes(&self, field: Field) -> Option<&[u8]> {
        self.captures.bytes(field, self.message)
    }
}
