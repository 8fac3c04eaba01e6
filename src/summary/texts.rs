//! The store of quoted text.

use std::borrow::Cow;
use std::num::NonZeroU32;

use hashbrown::HashTable;

use crate::scan::fingerprint;
use crate::types::words::lossy;

/// Texts are kept in chunks, so that the store grows without copying and several threads can write to it.
const CHUNK_BYTES: usize = 32 << 10;
/// Each entry starts with twice its length, plus one if it is a variant.
const HEADER_BYTES: usize = size_of::<u32>();
/// A place in a variant fits a byte.
const LONGEST_VARIANT: usize = 255;
/// Lines drift away from their pattern as the ranks rise, so a new one is taken after so many differences.
const MOST_DIFFERENCES: usize = 256;

/// An entry's chunk, above its place in that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TextId(NonZeroU32);

impl TextId {
    pub const EMPTY: Self = Self(NonZeroU32::MIN);
}

/// A place in an input. Positions sort by input, then in reading order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub struct Position {
    pub input: u32,
    /// Bytes of cleaned text before it, which also orders messages that share a line.
    pub offset: u64,
    pub line: u32,
}

impl Position {
    pub(super) fn after(self, lines: u32, bytes: u32) -> Self {
        Self { line: self.line.saturating_add(lines), offset: self.offset + u64::from(bytes), ..self }
    }
}

/// A line that may be cited, in two parts so that each is stored once for many lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quote {
    pub at: Position,
    pub prefix: TextId,
    pub message: TextId,
}

#[derive(Debug, Clone)]
pub struct Texts {
    /// An entry is UTF-8, or else a variant: the id of such an entry, then pairs of a place and the byte there.
    chunks: Vec<Vec<u8>>,
    interned: HashTable<(u64, TextId)>,
    /// The chunk that is being filled.
    open: usize,
}

impl Default for Texts {
    fn default() -> Self {
        // The empty text stands at 1.
        Self { chunks: vec![vec![0; 1 + HEADER_BYTES]], interned: HashTable::new(), open: 0 }
    }
}

/// Adds texts on another thread. They can be read once [`Texts::adopt`] has taken it.
#[derive(Debug, Clone, Default)]
pub struct TextWriter {
    /// Each with the number that [`Texts::reserve`] gave it.
    chunks: Vec<(usize, Vec<u8>)>,
    /// For each length, the text that others of that length are compared with.
    patterns: Vec<Option<Pattern>>,
}

#[derive(Debug, Clone)]
struct Pattern {
    id: TextId,
    text: Box<[u8]>,
    /// In how many places its variants have differed from it.
    differences: usize,
}

impl TextWriter {
    pub fn add(&mut self, bytes: &[u8], reserve: impl FnOnce() -> usize) -> TextId {
        self.push(false, lossy(bytes).as_bytes(), reserve)
    }

    /// Stores a message that every rank prints with numbers of its own, as the bytes in which it differs.
    pub fn add_variant(&mut self, bytes: &[u8], reserve: impl FnOnce() -> usize) -> TextId {
        if bytes.len() > LONGEST_VARIANT || !bytes.is_ascii() {
            return self.add(bytes, reserve);
        }
        self.patterns.resize(LONGEST_VARIANT + 1, None);
        if let Some(pattern) = &mut self.patterns[bytes.len()]
            && pattern.differences < MOST_DIFFERENCES
        {
            let mut variant = [0; HEADER_BYTES + LONGEST_VARIANT / 2];
            variant[..HEADER_BYTES].copy_from_slice(&pattern.id.0.get().to_le_bytes());
            let room = &mut variant[HEADER_BYTES..HEADER_BYTES + bytes.len() / 2];
            if let Some(count) = differences(&pattern.text, bytes, room.as_chunks_mut().0) {
                pattern.differences += count;
                return self.push(true, &variant[..HEADER_BYTES + 2 * count], reserve);
            }
        }
        let id = self.push(false, bytes, reserve);
        self.patterns[bytes.len()] = Some(Pattern { id, text: bytes.into(), differences: 0 });
        id
    }

    fn push(&mut self, is_variant: bool, bytes: &[u8], reserve: impl FnOnce() -> usize) -> TextId {
        if self.chunks.last().is_none_or(|(_, chunk)| !has_room(chunk, bytes)) {
            self.chunks.push((reserve(), Vec::with_capacity(CHUNK_BYTES)));
        }
        self.chunks
            .last_mut()
            .map_or(TextId::EMPTY, |(number, chunk)| append(chunk, *number, is_variant, bytes))
    }
}

impl Texts {
    /// A text from [`Texts::add`] or [`Texts::intern`].
    pub fn get(&self, id: TextId) -> &str {
        let (is_variant, bytes) = self.entry(id);
        debug_assert!(!is_variant, "a step's message is read with `quoted`");
        // It is checked on the way out, since far more is stored than is ever read.
        str::from_utf8(bytes).unwrap_or_default()
    }

    /// Any text, also one from [`TextWriter::add_variant`].
    pub fn quoted(&self, id: TextId) -> Cow<'_, str> {
        let (true, [a, b, c, d, changes @ ..]) = self.entry(id) else { return self.get(id).into() };
        let pattern = NonZeroU32::new(u32::from_le_bytes([*a, *b, *c, *d])).map_or(TextId::EMPTY, TextId);
        let mut text = self.entry(pattern).1.to_vec();
        for &[place, byte] in changes.as_chunks().0 {
            text[usize::from(place)] = byte;
        }
        String::from_utf8(text).unwrap_or_default().into()
    }

    /// Whether it is a variant, and its bytes.
    #[inline]
    fn entry(&self, TextId(id): TextId) -> (bool, &[u8]) {
        let rest = &self.chunks[id.get() as usize / CHUNK_BYTES][id.get() as usize % CHUNK_BYTES..];
        let Some((&header, rest)) = rest.split_first_chunk() else { return (false, b"") };
        let header = u32::from_le_bytes(header) as usize;
        (header % 2 == 1, &rest[..header / 2])
    }

    /// Stores text that is unlikely to come again.
    pub fn add(&mut self, bytes: &[u8]) -> TextId {
        let text = lossy(bytes);
        let bytes = text.as_bytes();
        if !has_room(&self.chunks[self.open], bytes) {
            self.open = self.reserve();
            self.chunks[self.open].reserve_exact(CHUNK_BYTES);
        }
        append(&mut self.chunks[self.open], self.open, false, bytes)
    }

    /// The number of a new chunk.
    pub fn reserve(&mut self) -> usize {
        self.chunks.push(Vec::new());
        self.chunks.len() - 1
    }

    pub fn adopt(&mut self, writer: TextWriter) {
        writer.chunks.into_iter().for_each(|(number, chunk)| self.chunks[number] = chunk);
    }

    /// Stores text once: equal texts get equal ids.
    pub fn intern(&mut self, bytes: &[u8]) -> TextId {
        if bytes.is_empty() {
            return TextId::EMPTY;
        }
        let hash = fingerprint(bytes);
        let same = |id| self.entry(id).1 == bytes || self.get(id) == String::from_utf8_lossy(bytes);
        if let Some(&(_, id)) = self.interned.find(hash, |&(other, id)| other == hash && same(id)) {
            return id;
        }
        let id = self.add(bytes);
        self.interned.insert_unique(hash, (hash, id), |&(hash, _)| hash);
        id
    }
}

fn has_room(chunk: &[u8], bytes: &[u8]) -> bool {
    chunk.len() + HEADER_BYTES + bytes.len() <= CHUNK_BYTES
}

/// Beyond 4 GiB, texts are empty.
#[inline]
fn append(chunk: &mut Vec<u8>, number: usize, is_variant: bool, bytes: &[u8]) -> TextId {
    let id = u32::try_from(number * CHUNK_BYTES + chunk.len()).ok().and_then(NonZeroU32::new);
    let Some((id, doubled)) = id.zip(u32::try_from(2 * bytes.len()).ok()) else { return TextId::EMPTY };
    chunk.extend_from_slice(&(doubled + u32::from(is_variant)).to_le_bytes());
    chunk.extend_from_slice(bytes);
    TextId(id)
}

/// Lists where `text` differs from `pattern` of the same length, and returns in how many places, if the list has
/// room for them.
#[inline]
fn differences(pattern: &[u8], text: &[u8], list: &mut [[u8; 2]]) -> Option<usize> {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    // One bit for each unlike byte. ASCII leaves the top bits free for the carry.
    let unlike = |a: &[u8; 8], b: &[u8; 8]| {
        (((u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b)) + LOW_BITS) & !LOW_BITS)
            .wrapping_mul(0x0002_0408_1020_4081)
            >> 56
    };
    let mut bits = [0; 4];
    let words = pattern.as_chunks().0.iter().zip(text.as_chunks().0);
    words.enumerate().for_each(|(word, (a, b))| bits[word / 8 % 4] |= unlike(a, b) << (word % 8 * 8));
    let word = text.len() / 8;
    let rest = text.len() % 8;
    bits[word / 8 % 4] |= unlike(pattern.last_chunk()?, text.last_chunk()?) >> (8 - rest) << (word % 8 * 8);
    let mut count = 0;
    for (start, mut bits) in (0..).step_by(64).zip(bits) {
        while bits != 0 {
            let place = start + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            *list.get_mut(count)? = [place as u8, text[place]];
            count += 1;
        }
    }
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_comes_back_as_it_went_in() {
        let line = |rank: u32| format!("comm {:#x} rank {rank} nRanks 40000 nNodes 5000", rank * 0x3100);
        let odd = ["", "x", "caf\u{e9}", "\u{e9}"]
            .map(String::from)
            .into_iter()
            .chain(["y".repeat(2 * CHUNK_BYTES)]);
        let lines: Vec<_> = (0..20_000).map(line).chain(odd).chain((20_000..40_000).map(line)).collect();
        let mut texts = Texts::default();
        let mut writer = TextWriter::default();
        let ids: Vec<_> =
            lines.iter().map(|line| writer.add_variant(line.as_bytes(), || texts.reserve())).collect();
        texts.adopt(writer);
        assert!(ids.iter().filter(|&&id| texts.entry(id).0).count() > 38_000);
        assert!(ids.iter().zip(&lines).all(|(&id, line)| texts.quoted(id) == *line));
    }
}
