//! Reads numbers whose place and length are already known, eight digits at a time.
//!
//! With a byte loop, these take a third of the benchmark's `collectives`.

use std::ops::Range;

/// Numbers start within so many bytes of a window's start.
const REACH: usize = 512;
pub const WINDOW: usize = REACH + 16;

/// The text from some place on. Its fixed size spares every bounds check; what lies beyond a number is ignored.
pub type Window = [u8; WINDOW];

#[inline(always)]
fn word(window: &Window, at: usize) -> u64 {
    window[at % REACH..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

/// Where a number's digits stand in a window.
#[derive(Debug, Clone, Copy)]
pub struct Digits {
    /// Of the last one to eight.
    at: u16,
    /// The bits of a word that those leave empty.
    spare: u8,
    /// How many stand before those.
    more: u8,
}

impl Digits {
    /// Nothing if there are none, or they are out of reach.
    #[inline]
    pub fn at(span: Range<usize>) -> Option<Self> {
        let last = span.len().min(8);
        (last > 0 && span.end <= REACH).then(|| Self {
            at: (span.end - last) as u16,
            spare: (64 - 8 * last) as u8,
            more: (span.len() - last) as u8,
        })
    }

    /// For 1 to 19 decimal digits.
    #[inline(always)]
    pub fn decimal(&self, window: &Window) -> u64 {
        let digits = word(window, self.at.into()).wrapping_shl(self.spare.into());
        if self.spare >= 32 {
            let pairs = ((digits >> 32) as u32 & 0x0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff;
            return (pairs.wrapping_mul(100 << 16 | 1) >> 16).into();
        } else if self.more > 0 {
            let end = usize::from(self.at) + 8;
            return long_decimal(&window[end - 8 - usize::from(self.more)..end]);
        }
        let pairs = (digits & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    }

    /// The same, where one digit is usual.
    #[inline(always)]
    pub fn small_decimal(&self, window: &Window) -> u64 {
        if self.spare == 56 { word(window, self.at.into()) & 0xf } else { self.decimal(window) }
    }

    /// For 1 to 16 lower-case hexadecimal digits.
    #[inline(always)]
    pub fn hexadecimal(&self, window: &Window) -> u64 {
        let digits = word(window, self.at.into());
        if self.spare == 56 {
            return (digits & 0xf) + 9 * (digits >> 6 & 1);
        }
        let last = eight_nibbles(digits.wrapping_shl(self.spare.into()));
        if self.more == 0 {
            return last;
        }
        let first = word(window, (self.at - u16::from(self.more)).into());
        eight_nibbles(first.wrapping_shl(64 - 8 * u32::from(self.more))) << 32 | last
    }
}

#[inline(never)]
fn long_decimal(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value: u64, digit| value.wrapping_mul(10).wrapping_add((digit & 0xf).into()))
}

#[inline(always)]
fn eight_nibbles(word: u64) -> u64 {
    let word = word.swap_bytes();
    // Digits have bit 6 clear, and a to f have it set.
    let nibbles = (word & 0x0f0f_0f0f_0f0f_0f0f) + 9 * (word >> 6 & 0x0101_0101_0101_0101);
    let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let halves = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
    (halves | halves >> 16) & 0xffff_ffff
}

/// Where a name stands in a window, which is told from others by its hash.
#[derive(Debug, Clone, Copy)]
pub struct Name {
    start: u16,
    /// Of the last one to sixteen bytes.
    last: u16,
    /// The bits that those fill.
    mask: [u64; 2],
}

impl Name {
    /// It must be within reach.
    pub fn at(span: Range<usize>) -> Self {
        let last = span.start + span.len().saturating_sub(1) / 16 * 16;
        let mask = u128::MAX.unbounded_shr(8 * (last + 16 - span.end) as u32);
        Self { start: span.start as u16, last: last as u16, mask: [mask as u64, (mask >> 64) as u64] }
    }

    pub fn start(&self) -> u16 {
        self.start
    }

    /// Extends a hash, or 0.
    #[inline(always)]
    pub fn hash(&self, mut hash: u64, window: &Window) -> u64 {
        let mix = |hash: u64, at: u16, mask: [u64; 2]| {
            let bytes = window[usize::from(at) % REACH..].first_chunk().copied().unwrap_or_default();
            let both = u128::from_le_bytes(bytes);
            let low = both as u64 & mask[0] ^ hash ^ 0x243f_6a88_85a3_08d3;
            let product = u128::from(low) * u128::from((both >> 64) as u64 & mask[1] ^ 0x9e37_79b9_7f4a_7c15);
            product as u64 ^ (product >> 64) as u64
        };
        let mut at = self.start;
        while at < self.last {
            hash = mix(hash, at, [u64::MAX; 2]);
            at += 16;
        }
        mix(hash, self.last, self.mask)
    }
}

#[cfg(test)]
pub fn window_of(text: &[u8]) -> Window {
    std::array::from_fn(|at| text.get(at).copied().unwrap_or(b'7'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_number_is_read_wherever_it_stands(bits: u64, shift in 1..64u32, lead in "[0-9a-z ]{0,12}") {
            let value = bits >> shift;
            let ten = format!("{lead}{value}");
            let sixteen = format!("{lead}{value:x}");
            let digits = |text: &str| Digits::at(lead.len()..text.len()).unwrap();
            prop_assert_eq!(digits(&ten).decimal(&window_of(ten.as_bytes())), value);
            prop_assert_eq!(digits(&ten).small_decimal(&window_of(ten.as_bytes())), value);
            prop_assert_eq!(digits(&sixteen).hexadecimal(&window_of(sixteen.as_bytes())), value);
        }

        #[test]
        fn a_names_hash_goes_by_its_bytes_alone(a in "[ab]{1,40}", b in "[ab]{1,40}", lead in "[a-z]{0,12}") {
            let hash = |lead: &str, name: &str| {
                let window = window_of(format!("{lead}{name}{lead}").as_bytes());
                Name::at(lead.len()..lead.len() + name.len()).hash(0, &window)
            };
            prop_assert_eq!(hash("", &a), hash(&lead, &a));
            prop_assert_eq!(hash("", &a) == hash(&lead, &b), a == b);
        }
    }
}
