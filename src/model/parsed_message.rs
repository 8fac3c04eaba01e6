//! The typed content of a distinct message, parsed once however many processes print it.

use std::net::IpAddr;

use nom::bytes::complete::{tag, take_till1, take_until};
use nom::character::complete::{char, u8};
use nom::sequence::delimited;
use nom::{IResult, Parser};

use crate::grammar::{Field, MessageKind};
use crate::summary::Message;
use crate::types::{CpuSet, Version};

#[derive(Debug, Clone)]
pub struct ParsedMessage {
    pub message: Message,
    pub(super) content: Content,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    Plain,
    Version(Version),
    Nics {
        nics: Vec<Nic>,
        interfaces: Vec<Interface>,
    },
    /// Up to 2.27 the same digits may be a mask or a list; the version decides.
    Affinity {
        as_list: Option<Box<Affinity>>,
        as_mask: Option<Box<Affinity>>,
    },
    Setting {
        name: String,
        value: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkLayer {
    InfiniBand,
    Roce,
}

/// An RDMA device, or several ports that NCCL bonded into one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Nic {
    pub index: u8,
    pub name: String,
    pub layer: Option<LinkLayer>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    pub address: Option<IpAddr>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Affinity {
    /// Where NCCL puts its threads. Empty means that it leaves them where they are.
    pub chosen: CpuSet,
    /// The cores of the GPU's NUMA node, from 2.28. Empty means that the node is unknown.
    pub near: Option<CpuSet>,
    /// The cores that the process inherited, from 2.28.
    pub allowed: Option<CpuSet>,
}

impl ParsedMessage {
    pub(super) fn new(message: Message) -> Self {
        let text = |field| message.fields.text(field).unwrap_or_default();
        let content = match message.kind {
            MessageKind::Version => match text(Field::Version).parse::<Version>() {
                Ok(version) if version.patch != u16::MAX => Content::Version(version),
                _ => Content::Plain,
            },
            MessageKind::Bootstrap | MessageKind::SocketDevices => {
                Content::Nics { nics: Vec::new(), interfaces: interfaces(text(Field::List)) }
            }
            MessageKind::IbDevices => {
                let (list, out_of_band) =
                    text(Field::List).split_once("OOB ").unwrap_or((text(Field::List), ""));
                Content::Nics { nics: nics(list), interfaces: interfaces(out_of_band) }
            }
            MessageKind::Affinity => affinity(&message),
            MessageKind::Setting | MessageKind::EnvironmentEcho => setting(&message),
            _ => Content::Plain,
        };
        Self { message, content }
    }
}

fn setting(message: &Message) -> Content {
    let name = message.fields.text(Field::Name).unwrap_or_default();
    let value = message.fields.text(Field::Value).unwrap_or_default();
    // The `NCCL_{name} set to` template leaves the prefix out.
    let is_whole = message.kind == MessageKind::EnvironmentEcho || name.contains("CCL_");
    let integer = value.strip_suffix('.').filter(|digits| digits.parse::<i64>().is_ok());
    Content::Setting {
        name: if is_whole { name.to_owned() } else { format!("NCCL_{name}") },
        value: integer.unwrap_or(value).to_owned(),
    }
}

fn affinity(message: &Message) -> Content {
    let chosen = message.fields.text(Field::Chosen).unwrap_or_default();
    let near = message.fields.parse(Field::Near);
    let allowed = message.fields.parse(Field::Allowed);
    // A mask is whole bytes, then groups of eight digits; anything else was cut or is a list.
    let mut groups = chosen.split(',');
    let is_mask = near.is_none()
        && groups.next().is_some_and(|first| first.len() % 2 == 0)
        && groups.all(|group| group.len() == 8);
    let mask = if is_mask { CpuSet::from_mask(chosen).ok() } else { None };
    let as_mask = mask.map(|chosen| Affinity { chosen, near: None, allowed: None });
    let says_something = !chosen.is_empty() || near.is_some();
    let list = if says_something { chosen.parse().ok() } else { None };
    let as_list = list.map(|chosen| Affinity { chosen, near, allowed });
    Content::Affinity { as_list: as_list.map(Box::new), as_mask: as_mask.map(Box::new) }
}

/// `[0]eth0:10.0.0.7<0> [1]hsn0:chn:10.1.0.7<0> [2]eth1:fe80::1%eth1<0>`
fn interfaces(list: &str) -> Vec<Interface> {
    let interface = |entry: &str| {
        let entry = entry.split_once(']').map_or(entry, |(_, rest)| rest);
        // A web page may have taken the port, `<0>`, for a tag.
        let has_port = entry.contains('<');
        let entry = entry.split(['<', '%']).next()?;
        let address = entry.match_indices(':').find_map(|(colon, _)| entry[colon + 1..].parse().ok());
        let name = entry.split(':').next()?.to_owned();
        (has_port || address.is_some()).then_some(Interface { name, address })
    };
    list.split_whitespace().filter_map(interface).collect()
}

/// `[0]mlx5_0:1/IB [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE} [RO];`
fn nics(mut list: &str) -> Vec<Nic> {
    let mut nics = Vec::new();
    while let Ok((rest, (index, ports))) = nic_entry(list.trim_start()) {
        let mut nic = Nic { index, name: String::new(), layer: None };
        for (place, port) in ports.split(',').enumerate() {
            // The ports of a bond have indices of their own.
            let port = port.rsplit(' ').next().unwrap_or(port);
            let mut parts = port.split([':', '/']);
            nic.name.push_str(if place > 0 { "+" } else { "" });
            nic.name.extend(parts.next());
            nic.name.extend(
                parts.next().filter(|&number| number != "1").into_iter().flat_map(|number| [":", number]),
            );
            if place == 0 {
                nic.layer = match port.split('/').nth(1) {
                    Some("IB") => Some(LinkLayer::InfiniBand),
                    Some("RoCE") => Some(LinkLayer::Roce),
                    _ => None,
                };
            }
        }
        nics.push(nic);
        list = rest;
    }
    nics
}

fn nic_entry(input: &str) -> IResult<&str, (u8, &str), ()> {
    let bonded = delimited(tag("={"), take_until("}"), char('}'));
    (delimited(char('['), u8, char(']')), bonded.or(take_till1(|c| c == ' '))).parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_and_bonded_nics_are_named() {
        let read = nics("[0]mlx5_0:2/IB/SHARP [1]={[1] a:1/RoCE, [2] b:1/RoCE} [RO]; ");
        let summary: Vec<_> = read.iter().map(|nic| (nic.index, nic.name.as_str(), nic.layer)).collect();
        assert_eq!(
            summary,
            [(0, "mlx5_0:2", Some(LinkLayer::InfiniBand)), (1, "a+b", Some(LinkLayer::Roce))]
        );
    }

    #[test]
    fn addresses_follow_aliases_and_may_be_ipv6() {
        let read = interfaces("[0]hsn0:chn:10.1.0.7<0> [1]eth1:fe80::1%eth1<0>");
        let summary: Vec<_> =
            read.iter().map(|one| format!("{} {}", one.name, one.address.unwrap())).collect();
        assert_eq!(summary, ["hsn0 10.1.0.7", "eth1 fe80::1"]);
    }
}
