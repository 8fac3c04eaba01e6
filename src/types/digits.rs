//! Reads numbers whose place and length are already known, eight digits at a time.
//!
//! A byte loop made these a third of the benchmark's `collectives`.

use std::ops::Range;

/// The one to eight bytes of `span`, at the top of a word that is zero below them.
#[inline(always)]
pub fn word(text: &[u8], span: Range<usize>) -> u64 {
    match text.get(..span.end).and_then(<[u8]>::last_chunk) {
        Some(bytes) => {
            u64::from_le_bytes(*bytes)
                & u64::MAX.wrapping_shl((span.start.wrapping_sub(span.end) << 3) as u32)
        }
        None => short_word(&text[span]),
    }
}

#[cold]
fn short_word(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56)
}

/// `span` holds 1 to 19 decimal digits.
#[inline(always)]
pub fn decimal(text: &[u8], span: Range<usize>) -> u64 {
    if span.len() > 8 {
        return long_decimal(&text[span]);
    }
    let digits = word(text, span) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff
}

#[inline(never)]
fn long_decimal(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value: u64, digit| value.wrapping_mul(10).wrapping_add((digit & 0xf).into()))
}

/// `span` holds 1 to 16 lower-case hexadecimal digits.
#[inline(always)]
pub fn hexadecimal(text: &[u8], span: Range<usize>) -> u64 {
    let eight = |span: Range<usize>| {
        let word = word(text, span).swap_bytes();
        // Digits have bit 6 clear, and a to f have it set.
        let nibbles = (word & 0x0f0f_0f0f_0f0f_0f0f) + 9 * (word >> 6 & 0x0101_0101_0101_0101);
        let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
        let halves = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
        (halves | halves >> 16) & 0xffff_ffff
    };
    if span.len() > 8 {
        eight(span.start..span.end - 8) << 32 | eight(span.end - 8..span.end)
    } else {
        eight(span)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_number_is_read_wherever_it_stands(bits: u64, shift in 1..64u32, lead in "[0-9a-z ]{0,12}") {
            let value = bits >> shift;
            let (ten, sixteen) = (format!("{lead}{value}"), format!("{lead}{value:x}"));
            prop_assert_eq!(decimal(ten.as_bytes(), lead.len()..ten.len()), value);
            prop_assert_eq!(hexadecimal(sixteen.as_bytes(), lead.len()..sixteen.len()), value);
        }
    }
}
