//! Replaces IP addresses. Those that mean the same on every host stay, since rules judge them by their range.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::FxHashMap;

use super::editor::{Editor, HIDDEN, Hit, pattern};
use super::ledger::{Kind, Ledger};

static V4: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+(?:\.\d+){3,}"));
static DASHED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+(?:-\d+){3,}"));
static V6: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i) (?: \b(?:[23][0-9a-f]{3}|f[cde][0-9a-f]{2}|0000) | ::ffff ) (?::[0-9a-f]{0,4}){2,7}")
});

#[derive(Debug, Default)]
pub struct Addresses {
    /// For each prefix, the number that each of its children was given.
    numbers: FxHashMap<Vec<u8>, FxHashMap<Vec<u8>, u32>>,
}

impl Addresses {
    pub fn replace(&mut self, editor: &mut Editor, ledger: &mut Ledger) {
        let mut note = |original: IpAddr, alias: IpAddr| {
            ledger.alias(Kind::Address, &original.to_string(), |_| alias.to_string())
        };
        editor.replace(&V4, |hit| {
            let address: Ipv4Addr = hit.text.parse().ok()?;
            if is_a_version(hit) {
                return None;
            }
            Some(note(address.into(), self.v4(address)?.into()))
        });
        editor.replace(&DASHED, |hit| {
            let address: Ipv4Addr = hit.text.replace('-', ".").parse().ok()?;
            let is_before_a_domain = hit.after.starts_with(&[b'.', HIDDEN]);
            if !is_before_a_domain && !address.is_private() {
                return None;
            }
            let alias = self.v4(address)?;
            Some(note(address.into(), alias.into()).replace('.', "-"))
        });
        editor.replace(&V6, |hit| {
            // What follows the address may start with a colon.
            let text = if hit.text.ends_with("::") { hit.text } else { hit.text.trim_end_matches(':') };
            let address: Ipv6Addr = text.parse().ok()?;
            let alias = self.v6(address)?;
            let short = note(address.into(), alias.into());
            let in_full = || alias.segments().map(|group| format!("{group:04x}")).join(":");
            Some(if text.len() == 39 { in_full() } else { short } + &hit.text[text.len()..])
        });
    }

    /// From 1, in the order in which the children of `prefix` appear.
    fn number(&mut self, prefix: &[u8], child: &[u8]) -> u32 {
        let children = self.numbers.entry(prefix.to_vec()).or_default();
        let next = children.len() as u32 + 1;
        *children.entry(child.to_vec()).or_insert(next)
    }

    /// Into the reserved 240.0.0.0/4. Addresses that share a /16 or a /24 still do.
    fn v4(&mut self, address: Ipv4Addr) -> Option<Ipv4Addr> {
        let bytes = address.octets();
        if matches!(bytes, [0 | 127 | 224.., ..] | [169, 254, ..] | [172, 17, ..] | [192, 168, 122, 1]) {
            return None;
        }
        let [.., high, low] = self.number(b"4", &bytes[..2]).to_be_bytes();
        let subnet = self.number(&bytes[..2], &bytes[2..3]);
        let host = self.number(&bytes[..3], &bytes[3..]);
        Some(Ipv4Addr::new(240 | high, low, subnet as u8, host as u8))
    }

    /// Into 2001:db8::/32, which is for documentation. A link-local address holds a MAC, and stays link-local.
    fn v6(&mut self, address: Ipv6Addr) -> Option<Ipv6Addr> {
        if let Some(v4) = address.to_ipv4_mapped() {
            return Some(self.v4(v4)?.to_ipv6_mapped());
        }
        let bytes = address.octets();
        let (network, interface) = bytes.split_at(8);
        let is_link_local = address.is_unicast_link_local();
        if network == [0; 8] || (is_link_local && interface == [0; 8]) {
            return None;
        }
        let prefix = if is_link_local {
            0xfe80 << 48
        } else {
            0x2001_0db8 << 32 | u128::from(self.number(b"6", network))
        };
        let scope = if is_link_local { b"l" } else { network };
        Some((prefix << 64 | u128::from(self.number(scope, interface))).into())
    }
}

/// `libcudnn.so.8.9.7.29`, `v1.2.3.4`, `cudnn==9.1.0.70` and `Version: 2.4.0.1`.
fn is_a_version(hit: &Hit<'_>) -> bool {
    let before = hit.before[hit.before.len().saturating_sub(48)..].to_ascii_lowercase();
    let label =
        before.iter().rposition(|byte| !b" :=\"'".contains(byte)).map_or(&[][..], |end| &before[..=end]);
    [&b".so."[..], b" v", b"=="].iter().any(|mark| before.ends_with(mark)) || label.ends_with(b"version")
}
