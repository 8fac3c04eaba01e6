//! The store of quoted text.

use std::borrow::Cow;
use std::num::NonZeroU32;

use hashbrown::HashTable;
use wide::u8x16;

use crate::scan::fingerprint;
use crate::text::lossy;

/// Texts are kept in chunks, so that the store grows without copying and several threads can write to it.
const CHUNK_BYTES: usize = 32 << 10;
/// A whole text starts with twice its length, in so many bytes. A variant starts with an odd byte.
const HEADER_BYTES: usize = size_of::<u32>();
/// That byte, and the id of the text that it varies.
const VARIANT_HEADER_BYTES: usize = 1 + size_of::<TextId>();
/// A place in a variant fits a byte.
const LONGEST_VARIANT: usize = 255;
/// Reading a variant goes through all before it, so after so many a text is stored whole again.
const LONGEST_CHAIN: u8 = 32;
const MOST_CHANGES: usize = LONGEST_VARIANT / 4;
const LANES: usize = 16;

/// An entry's chunk, above its place in that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TextId(NonZeroU32);

impl TextId {
    pub const EMPTY: Self = Self(NonZeroU32::MIN);
}

#[derive(Debug, Clone)]
pub struct Texts {
    /// An entry is a whole text, or a variant of an earlier entry: pairs of a place and the byte there.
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
    /// For each length, the latest text that may have variants.
    latest: Vec<Option<Latest>>,
}

#[derive(Debug, Clone)]
struct Latest {
    id: TextId,
    text: Box<[u8]>,
    /// How many variants lead from a whole text to it.
    steps: u8,
}

enum Entry<'t> {
    Whole(&'t [u8]),
    Variant(TextId, &'t [[u8; 2]]),
}

impl TextWriter {
    pub fn add(&mut self, bytes: &[u8], reserve: impl FnOnce() -> usize) -> TextId {
        let text = lossy(bytes);
        push(&mut self.chunks, header(text.as_bytes()), text.as_bytes(), reserve)
    }

    /// Stores a message that every rank prints with numbers of its own, as the bytes in which it differs from the
    /// last of its length.
    pub fn add_variant(&mut self, bytes: &[u8], reserve: impl FnOnce() -> usize) -> TextId {
        if !(LANES..=LONGEST_VARIANT).contains(&bytes.len()) {
            return self.add(bytes, reserve);
        }
        if self.latest.is_empty() {
            self.latest.resize(LONGEST_VARIANT + 1, None);
        }
        let latest = self.latest[bytes.len()].get_or_insert_with(|| Latest {
            id: TextId::EMPTY,
            text: bytes.into(),
            steps: LONGEST_CHAIN,
        });
        let mut entry = [0; VARIANT_HEADER_BYTES + 2 * MOST_CHANGES];
        let (lead, changes) = entry.split_at_mut(VARIANT_HEADER_BYTES);
        let count = (latest.steps < LONGEST_CHAIN)
            .then(|| catch_up(&mut latest.text, bytes, changes.as_chunks_mut().0))
            .flatten();
        (latest.id, latest.steps) = match count.filter(|&count| count <= bytes.len() / 4) {
            Some(0) => return latest.id,
            Some(count) => {
                lead[0] = 2 * count as u8 + 1;
                lead[1..].copy_from_slice(&latest.id.0.get().to_le_bytes());
                let entry = &entry[..VARIANT_HEADER_BYTES + 2 * count];
                (push(&mut self.chunks, [], entry, reserve), latest.steps + 1)
            }
            None => {
                latest.text.copy_from_slice(bytes);
                (push(&mut self.chunks, header(bytes), bytes, reserve), 0)
            }
        };
        latest.id
    }
}

impl Texts {
    /// A text from [`Texts::add`] or [`Texts::intern`].
    pub fn get(&self, id: TextId) -> &str {
        // It is checked on the way out, since far more is stored than is ever read.
        str::from_utf8(self.whole(id)).unwrap_or_default()
    }

    /// The same unchecked, which is enough to compare it.
    #[inline]
    pub fn get_bytes(&self, id: TextId) -> &[u8] {
        self.whole(id)
    }

    /// Any text, also one from [`TextWriter::add_variant`].
    pub fn quoted(&self, id: TextId) -> Cow<'_, str> {
        match self.bytes(id) {
            Cow::Borrowed(bytes) => lossy(bytes),
            Cow::Owned(bytes) => lossy(&bytes).into_owned().into(),
        }
    }

    fn bytes(&self, id: TextId) -> Cow<'_, [u8]> {
        match self.entry(id) {
            Entry::Whole(bytes) => bytes.into(),
            Entry::Variant(earlier, changes) => {
                let mut bytes = self.bytes(earlier).into_owned();
                changes.iter().for_each(|&[place, byte]| bytes[usize::from(place)] = byte);
                bytes.into()
            }
        }
    }

    #[inline]
    fn whole(&self, id: TextId) -> &[u8] {
        let entry = self.entry(id);
        debug_assert!(matches!(entry, Entry::Whole(_)), "a step's message is read with `quoted`");
        if let Entry::Whole(bytes) = entry { bytes } else { b"" }
    }

    #[inline]
    fn entry(&self, TextId(id): TextId) -> Entry<'_> {
        match self.chunks[id.get() as usize / CHUNK_BYTES][id.get() as usize % CHUNK_BYTES..] {
            [odd, a, b, c, d, ref rest @ ..] if odd % 2 == 1 => Entry::Variant(
                NonZeroU32::new(u32::from_le_bytes([a, b, c, d])).map_or(TextId::EMPTY, TextId),
                &rest.as_chunks().0[..usize::from(odd / 2)],
            ),
            [a, b, c, d, ref rest @ ..] => {
                Entry::Whole(&rest[..u32::from_le_bytes([a, b, c, d]) as usize / 2])
            }
            _ => Entry::Whole(b""),
        }
    }

    /// Stores text that is unlikely to come again.
    pub fn add(&mut self, bytes: &[u8]) -> TextId {
        let text = lossy(bytes);
        let bytes = text.as_bytes();
        if !has_room(&self.chunks[self.open], HEADER_BYTES + bytes.len()) {
            self.open = self.reserve();
            self.chunks[self.open].reserve_exact(CHUNK_BYTES);
        }
        append(&mut self.chunks[self.open], self.open, header(bytes), bytes)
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
        let same = |id| self.whole(id) == bytes || self.get(id) == String::from_utf8_lossy(bytes);
        if let Some(&(_, id)) = self.interned.find(hash, |&(other, id)| other == hash && same(id)) {
            return id;
        }
        let id = self.add(bytes);
        self.interned.insert_unique(hash, (hash, id), |&(hash, _)| hash);
        id
    }
}

fn header(whole: &[u8]) -> [u8; HEADER_BYTES] {
    (2 * whole.len() as u32).to_le_bytes()
}

fn has_room(chunk: &[u8], bytes: usize) -> bool {
    chunk.len() + bytes <= CHUNK_BYTES
}

#[inline]
fn push<const N: usize>(
    chunks: &mut Vec<(usize, Vec<u8>)>,
    header: [u8; N],
    bytes: &[u8],
    reserve: impl FnOnce() -> usize,
) -> TextId {
    if chunks.last().is_none_or(|(_, chunk)| !has_room(chunk, N + bytes.len())) {
        chunks.push((reserve(), Vec::with_capacity(CHUNK_BYTES)));
    }
    chunks.last_mut().map_or(TextId::EMPTY, |(number, chunk)| append(chunk, *number, header, bytes))
}

/// Beyond 4 GiB, texts are empty.
#[inline]
fn append<const N: usize>(chunk: &mut Vec<u8>, number: usize, header: [u8; N], bytes: &[u8]) -> TextId {
    let id = u32::try_from(number * CHUNK_BYTES + chunk.len()).ok().and_then(NonZeroU32::new);
    let Some(id) = id else { return TextId::EMPTY };
    if bytes.len() > u32::MAX as usize / 2 {
        return TextId::EMPTY;
    }
    chunk.extend_from_slice(&header);
    chunk.extend_from_slice(bytes);
    TextId(id)
}

/// Makes `earlier` equal to `text`, lists the changes, and returns how many they are, unless the list is too short.
/// Both have the same length, of at least [`LANES`] bytes.
#[inline(always)]
fn catch_up(earlier: &mut [u8], text: &[u8], list: &mut [[u8; 2]]) -> Option<usize> {
    let mut count = 0;
    let mut compare = |start: usize, earlier: &mut [u8; LANES], text: &[u8; LANES]| {
        let mut unlike = !u8x16::new(*earlier).cmp_eq(u8x16::new(*text)).move_mask() as u16;
        *earlier = *text;
        while unlike != 0 {
            let lane = unlike.trailing_zeros() as usize % LANES;
            unlike &= unlike - 1;
            *list.get_mut(count)? = [(start + lane) as u8, text[lane]];
            count += 1;
        }
        Some(())
    };
    for (number, (earlier, text)) in earlier.as_chunks_mut().0.iter_mut().zip(text.as_chunks().0).enumerate()
    {
        compare(number * LANES, earlier, text)?;
    }
    // Where the last lanes overlap those before them, the texts are equal by now.
    compare(text.len() - LANES, earlier.last_chunk_mut()?, text.last_chunk()?)?;
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_comes_back_as_it_went_in() {
        let line = |rank: u32| format!("comm {:#x} rank {rank} nRanks 40000 nNodes 5000", rank * 0x3100);
        let odd =
            ["", "x", "caf\u{e9}", "\u{e9}", "the host's name is caf\u{e9}", "the host's name is caf\u{e8}"]
                .map(String::from)
                .into_iter()
                .chain(["y".repeat(2 * CHUNK_BYTES)]);
        let lines: Vec<_> = (0..20_000).map(line).chain(odd).chain((20_000..40_000).map(line)).collect();
        let mut texts = Texts::default();
        let mut writer = TextWriter::default();
        let ids: Vec<_> =
            lines.iter().map(|line| writer.add_variant(line.as_bytes(), || texts.reserve())).collect();
        texts.adopt(writer);
        assert!(ids.iter().filter(|&&id| matches!(texts.entry(id), Entry::Variant(..))).count() > 38_000);
        assert!(ids.iter().zip(&lines).all(|(&id, line)| texts.quoted(id) == *line));
    }
}
