//! Maps the peers that errors name back to hosts.

use std::net::IpAddr;

use rustc_hash::FxHashMap;

use crate::grammar::{Field, MessageKind};
use crate::model::{Event, HostId, Interface};
use crate::rules::RunContext;
use crate::types::HostName;

const VIRTUAL_INTERFACES: &[&str] = &[
    "docker",
    "br-",
    "veth",
    "virbr",
    "cali",
    "flannel",
    "cni",
    "tunl",
    "lxc",
    "podman",
    "kube-",
    "nodelocal",
];

/// Who announced an address.
#[derive(Debug)]
pub struct Announced<'a> {
    pub interface: &'a Interface,
    /// One line from each host, at most two: an address that two hosts have belongs to neither.
    pub lines: Vec<&'a Event>,
}

#[derive(Debug)]
pub struct AddressBook<'a>(FxHashMap<IpAddr, Announced<'a>>);

impl<'a> AddressBook<'a> {
    pub fn new(context: &RunContext<'a>) -> Self {
        let mut book = FxHashMap::<IpAddr, Announced<'a>>::default();
        for event in [MessageKind::Bootstrap, MessageKind::SocketDevices, MessageKind::IbDevices]
            .into_iter()
            .flat_map(|kind| context.seen(kind))
        {
            for (interface, address) in
                event.interfaces().iter().filter_map(|interface| Some((interface, interface.address?)))
            {
                let lines =
                    &mut book.entry(address).or_insert(Announced { interface, lines: Vec::new() }).lines;
                if lines.len() < 2 && lines.iter().all(|known| known.host != event.host) {
                    lines.push(event);
                }
            }
        }
        Self(book)
    }

    pub fn get(&self, address: IpAddr) -> Option<&Announced<'a>> {
        self.0.get(&address)
    }

    /// The host that an error names as its peer, by address or by name.
    pub fn peer_host(&self, context: &RunContext<'_>, event: &Event) -> Option<HostId> {
        match peer_address(event) {
            Some(address) => self.get(address).filter(|known| known.lines.len() == 1)?.lines[0].host,
            None => context.host_named(&HostName::short(peer_name(event)?)),
        }
    }

    /// Whether an address means something only inside one host.
    pub fn is_host_private(&self, address: IpAddr) -> bool {
        let by_range = match address {
            IpAddr::V4(v4) => {
                v4.is_loopback()
                    || v4.is_link_local()
                    || matches!(v4.octets(), [172, 17, ..] | [192, 168, 122, 1])
            }
            IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local(),
        };
        let is_virtual = |name: &str| VIRTUAL_INTERFACES.iter().any(|start| name.starts_with(start));
        by_range
            || self
                .get(address)
                .is_some_and(|known| known.lines.len() > 1 || is_virtual(&known.interface.name))
    }
}

/// `10.0.0.7` of `10.0.0.7<43547>`.
pub fn peer_name(event: &Event) -> Option<&str> {
    event.text(Field::Peer)?.split(['<', '%']).next().filter(|name| !name.is_empty())
}

pub fn peer_address(event: &Event) -> Option<IpAddr> {
    peer_name(event)?.parse().ok()
}

/// The one host that is an end of every error, where the errors show at least two pairs.
pub fn common_host(context: &RunContext<'_>, errors: &[&Event]) -> Option<HostId> {
    let book = AddressBook::new(context);
    let pairs: Vec<_> =
        errors.iter().filter_map(|event| Some([event.host?, book.peer_host(context, event)?])).collect();
    let mut common = pairs.first()?.iter().filter(|host| pairs.iter().all(|pair| pair.contains(host)));
    let host = *common.next()?;
    common.next().is_none().then_some(host)
}
