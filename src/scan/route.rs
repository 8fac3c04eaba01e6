//! Reads what follows `via`.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::{alphanumeric1, char, hex_digit1, u8, u32};
use nom::combinator::{all_consuming, map_opt, opt, recognize, value};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Offset, Parser};
use nonmax::NonMaxU32;

use super::{Pointer, Span};
use crate::types::Transport;

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub transport: Transport,
    /// Where the text has the network's name, or the mechanism: `IB`, `CUMEM/read`, `direct/direct`.
    pub name: Span,
    pub nic: Option<u8>,
    pub relay: Option<NonMaxU32>,
    pub gdr: bool,
    /// Pooled buffers, which only send and receive calls use.
    pub shared: bool,
    /// RCCL says which communicator the link belongs to.
    pub comm: Option<Pointer>,
}

impl Route {
    /// Nothing unless all of `text` is a route, since a spliced line must not lose its `/GDRDMA`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (_, ((route, name), comm)) =
            all_consuming((alt((p2p, network, shm)), opt(rccl_tail))).parse(text).ok()?;
        let start = text.offset(name);
        Some(Self { comm, name: Span::new(start..start + name.len()), ..route })
    }

    fn new(transport: Transport) -> Self {
        Self {
            transport,
            name: Span::default(),
            nic: None,
            relay: None,
            gdr: false,
            shared: false,
            comm: None,
        }
    }
}

fn p2p(input: &[u8]) -> Parsed<'_, (Route, &[u8])> {
    let (input, _) = tag("P2P/")(input)?;
    let mechanism = alt((
        tag("CUMEM"),
        tag("IPC"),
        tag("MNNVL"),
        tag("direct pointer"),
        tag("common device"),
        tag("indirect"),
    ));
    let (input, name) = recognize((mechanism, opt(tag("/read")), opt(tag("/CE")))).parse(input)?;
    let (input, relay) =
        opt(delimited(char('/'), u32, (char('['), hex_digit1, char(']'), opt(tag("/read"))))).parse(input)?;
    Ok((input, (Route { relay: relay.and_then(NonMaxU32::new), ..Route::new(Transport::P2p) }, name)))
}

fn shm(input: &[u8]) -> Parsed<'_, (Route, &[u8])> {
    let side = || alt((tag("direct"), tag("CE")));
    let modern = preceded(tag("SHM/"), recognize((side(), opt((char('/'), side())))));
    let old = recognize(tag("direct")).and(tag(" shared memory")).map(|(name, _)| name);
    alt((modern, old)).map(|name| (Route::new(Transport::Shm), name)).parse(input)
}

fn network(input: &[u8]) -> Parsed<'_, (Route, &[u8])> {
    let (input, transport) =
        alt((value(Transport::Net, tag("NET/")), value(Transport::CollNet, tag("COLLNET/")))).parse(input)?;
    let name = take_while1(|byte: u8| byte.is_ascii_alphanumeric() || b" _-.+".contains(&byte));
    let (input, (name, _, nic)) = (name, char('/'), u8).parse(input)?;
    let (input, relay) = opt(delimited(char('('), u32, char(')'))).parse(input)?;
    let (input, gdr) = opt((tag("/GDRDMA"), opt(tag("(PCI)")))).parse(input)?;
    let (input, shared) = opt(tag("/Shared")).parse(input)?;
    let (input, _) = opt((tag("/flush="), alphanumeric1)).parse(input)?;
    let relay = relay.and_then(NonMaxU32::new);
    let gdr = gdr.is_some();
    let shared = shared.is_some();
    Ok((input, (Route { nic: Some(nic), relay, gdr, shared, ..Route::new(transport) }, name)))
}

fn rccl_tail(input: &[u8]) -> Parsed<'_, Pointer> {
    let address = map_opt(hex_digit1, |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
    delimited(tag(" comm 0x"), address, (tag(" nRanks "), u32)).map(Pointer).parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_route_has_its_nic_relay_and_gdr() {
        let route = Route::parse(b"NET/AWS Libfabric/3(11)/GDRDMA(PCI)/Shared/flush=None").unwrap();
        assert_eq!((route.name, route.nic, route.relay), (Span::new(4..17), Some(3), NonMaxU32::new(11)));
        assert!(route.gdr && route.shared);
    }

    #[test]
    fn old_and_rccl_spellings_are_read() {
        assert_eq!(Route::parse(b"direct shared memory").unwrap().transport, Transport::Shm);
        assert_eq!(Route::parse(b"P2P/indirect/8[170]").unwrap().relay, NonMaxU32::new(8));
        assert_eq!(Route::parse(b"P2P/IPC comm 0x6d nRanks 08").unwrap().comm, Some(Pointer(0x6d)));
    }

    #[test]
    fn a_spliced_route_is_no_route() {
        assert_eq!(Route::parse(b"NET/IB/6/GDloading data"), None);
        assert_eq!(Route::parse(b"P2P/I[rank6]:"), None);
    }
}
