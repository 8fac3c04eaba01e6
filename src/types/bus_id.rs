//! PCI addresses.

use std::fmt;
use std::str::FromStr;

use super::{ParseError, serde_as_text};

/// A PCI address, packed as NCCL packs it: `0000:1b:00.0` is `0x1b000`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub struct BusId(u64);

impl BusId {
    /// From the number that NCCL prints after `busId`.
    pub const fn from_packed(packed: u64) -> Self {
        Self(packed)
    }

    pub const fn packed(self) -> u64 {
        self.0
    }
}

impl FromStr for BusId {
    type Err = ParseError;

    /// Reads sysfs's `0000:1b:00.0`, nvidia-smi's `00000000:1B:00.0` and lspci's `1b:00.0`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let field = |digits: &str, most: u64| u64::from_str_radix(digits, 16).ok().filter(|&n| n <= most);
        let parse = || {
            let (address, function) = text.trim().rsplit_once('.')?;
            let (rest, device) = address.rsplit_once(':')?;
            let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
            Some(
                field(domain, u32::MAX.into())? << 20
                    | field(bus, 0xff)? << 12
                    | field(device, 0xff)? << 4
                    | field(function, 0xf)?,
            )
        };
        parse().map(Self).ok_or_else(|| ParseError::new(text, "a PCI bus id such as 0000:1b:00.0"))
    }
}

impl fmt::Display for BusId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.0;
        f.pad(&format!("{:04x}:{:02x}:{:02x}.{:x}", id >> 20, id >> 12 & 0xff, id >> 4 & 0xff, id & 0xf))
    }
}

serde_as_text!(BusId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_one_address() {
        for text in ["0000:1b:00.0", "00000000:1B:00.0", "1b:00.0"] {
            assert_eq!(text.parse(), Ok(BusId::from_packed(0x1b000)));
        }
        assert_eq!(BusId::from_packed(0x100000).to_string(), "0001:00:00.0");
        assert!("fffffff:ffff:ff".parse::<BusId>().is_err());
    }
}
