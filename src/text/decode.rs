//! Turns a file's bytes into text: UTF-8, or UTF-16 as Windows tools write it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The text, without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    utf16_encoding(bytes).unwrap_or(UTF_8).decode(bytes).0
}

/// A piece of a text that is already UTF-8. [`String::from_utf8_lossy`] takes several times as long over valid text.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

/// Told by the byte-order mark or, without one, by ASCII that alternates with zero bytes.
pub fn utf16_encoding(head: &[u8]) -> Option<&'static Encoding> {
    let alternates = |zero: usize| {
        head.len() >= 16 && head.chunks_exact(2).take(8).all(|pair| pair[zero] == 0 && pair[1 - zero] != 0)
    };
    match head {
        [0xff, 0xfe, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] => Some(UTF_16BE),
        _ if alternates(1) => Some(UTF_16LE),
        _ if alternates(0) => Some(UTF_16BE),
        _ => None,
    }
}
