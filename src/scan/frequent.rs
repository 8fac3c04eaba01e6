//! Reads links and calls, of which large logs mostly consist.
//!
//! Each writes its event in place, field by field. Copying an event just after its fields were stored stalls the
//! processor for a third of a line's time (benchmarks: `collectives`, `all-to-all`).

use nonmax::{NonMaxU16, NonMaxU32};

use super::route::Route;
use super::{Call, CallKind, Connection, End, Event, LinkLine, Lists, Pointer};
use crate::grammar::{Captures, Field};
use crate::types::Rank;
use crate::types::digits::{Digits, Name, Window};

/// Where a `via` line has its values.
#[derive(Debug)]
pub struct LinkFields {
    channel: Digits,
    connector: Option<Digits>,
    end: End,
    own: Digits,
    peer: Digits,
    peer_tag: Option<Digits>,
    route: Name,
    end_of_route: u16,
}

/// Recent routes. A job has few, and each is on thousands of lines.
#[derive(Debug)]
pub struct Routes(Box<[KnownRoute; ROUTE_SLOTS]>);

const ROUTE_SLOTS: usize = 512;

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct KnownRoute {
    /// Of its text.
    hash: u64,
    /// A link with all that the route tells. Its name's place counts from the route's.
    link: LinkLine,
    comm: Pointer,
}

impl Default for Routes {
    fn default() -> Self {
        Self(Box::new([KnownRoute { hash: 0, link: LinkLine::BLANK, comm: Pointer::NIL }; ROUTE_SLOTS]))
    }
}

impl KnownRoute {
    #[inline(never)]
    fn new(hash: u64, text: &[u8]) -> Option<Self> {
        let Route { transport, name, nic, relay, gdr, shared, comm } = Route::parse(text)?;
        let link = LinkLine {
            connection: Connection {
                transport,
                relay,
                gdr,
                point_to_point: shared,
                ..LinkLine::BLANK.connection
            },
            nic,
            name_start: name.start as u16,
            name_length: (name.end - name.start).try_into().ok()?,
            route: hash as u32,
            ..LinkLine::BLANK
        };
        Some(Self { hash, link, comm: comm.unwrap_or(Pointer::NIL) })
    }
}

impl LinkFields {
    pub fn new(captures: &Captures, message: &[u8]) -> Option<Self> {
        let digits = |field| captures.digits(field, message);
        let from = digits(Field::From)?;
        // A CollNet link has one rank, and the switches for its peer.
        let to = if captures.span(Field::To).is_some() { digits(Field::To)? } else { from };
        let (end, own, peer, tag) = match captures.bytes(Field::Direction, message) {
            Some(b"receive") => (End::Receiver, to, from, Field::FromDevice),
            Some(b"send") | None => (End::Sender, from, to, Field::ToDevice),
            Some(_) => return None,
        };
        let route = captures.span(Field::Route).filter(|route| Digits::at(route.clone()).is_some())?;
        Some(Self {
            channel: digits(Field::Channel)?,
            connector: digits(Field::Connector),
            end,
            own,
            peer,
            peer_tag: digits(tag),
            end_of_route: route.end as u16,
            route: Name::at(route),
        })
    }

    #[inline(always)]
    pub fn read(
        &self,
        message: &Window,
        routes: &mut Routes,
        lists: &mut Lists,
        out: &mut Event,
    ) -> Option<()> {
        let hash = self.route.hash(0, message);
        let route = &mut routes.0[hash as usize % ROUTE_SLOTS];
        if route.hash != hash {
            *route =
                KnownRoute::new(hash, message.get(self.route.start().into()..self.end_of_route.into())?)?;
        }
        *out = Event::Link(route.link);
        let Event::Link(line) = out else { return None };
        let connection = &mut line.connection;
        connection.own = rank(self.own.decimal(message))?;
        connection.peer = rank(self.peer.decimal(message))?;
        connection.end = self.end;
        if let Some(tag) = &self.peer_tag {
            connection.peer_tag = NonMaxU32::new(tag.hexadecimal(message) as u32);
        }
        if matches!(&self.connector, Some(index) if index.small_decimal(message) > 0) {
            connection.point_to_point = true;
        }
        line.channel = u16::try_from(self.channel.decimal(message)).ok()?.min(u8::MAX.into()) as u8;
        line.name_start += self.route.start();
        if route.comm != Pointer::NIL {
            line.comm = lists.comms.len().try_into().ok().and_then(NonMaxU16::new);
            lists.comms.push(route.comm);
        }
        Some(())
    }
}

/// Where the line of a collective or point-to-point call has its values.
#[derive(Debug)]
pub struct CallFields {
    kind: CallKind,
    count: Digits,
    datatype: Digits,
    reduction: Option<Digits>,
    root: Option<Digits>,
    comm: Digits,
    nranks: Digits,
}

impl CallFields {
    pub fn new(captures: &Captures, message: &[u8]) -> Option<Self> {
        let digits = |field| captures.digits(field, message);
        Some(Self {
            kind: CallKind::named(captures.bytes(Field::Op, message)?),
            count: digits(Field::Count)?,
            datatype: digits(Field::Datatype)?,
            reduction: digits(Field::Reduction),
            root: digits(Field::Root),
            comm: digits(Field::Comm)?,
            nranks: digits(Field::Nranks)?,
        })
    }

    #[inline(always)]
    pub fn read(&self, message: &Window, out: &mut Event) -> Option<()> {
        let call = Call {
            kind: self.kind,
            count: self.count.decimal(message),
            datatype: self.datatype.small_decimal(message).try_into().ok()?,
            reduction: decimal_or_max(&self.reduction, message).min(u8::MAX.into()) as u8,
            root: decimal_or_max(&self.root, message).min(u32::MAX.into()) as u32,
        };
        let nranks = rank(self.nranks.decimal(message).wrapping_sub(1))?.0 + 1;
        *out = Event::Call { comm: Pointer(self.comm.hexadecimal(message)), nranks, call };
        Some(())
    }
}

#[inline(always)]
fn decimal_or_max(digits: &Option<Digits>, message: &Window) -> u64 {
    match digits {
        Some(digits) => digits.small_decimal(message),
        None => u64::MAX,
    }
}

#[inline(always)]
fn rank(number: u64) -> Option<Rank> {
    (number < Rank::LIMIT.into()).then_some(Rank(number as u32))
}
