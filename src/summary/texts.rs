//! The store of quoted text.

use std::num::NonZeroU32;

use hashbrown::HashTable;

use crate::scan::fingerprint;

/// Chunks never move, so the store grows without copying.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TextId(NonZeroU32);

impl TextId {
    pub const EMPTY: Self = Self(NonZeroU32::MIN);
}

/// A place in an input. Positions sort by input, then in reading order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub input: u32,
    /// Bytes of cleaned text before it, which also orders messages that share a line.
    pub offset: u64,
    pub line: u32,
}

/// A line that may be cited, in two parts so that each is stored once for many lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quote {
    pub at: Position,
    pub prefix: TextId,
    pub message: TextId,
}

#[derive(Debug, Clone, Copy)]
struct Extent {
    chunk: u32,
    start: u32,
    end: u32,
}

#[derive(Debug, Clone)]
pub struct Texts {
    /// Always UTF-8. It is checked again on the way out, since far more is stored than is ever read.
    chunks: Vec<Vec<u8>>,
    extents: Vec<Extent>,
    interned: HashTable<(u64, TextId)>,
}

impl Default for Texts {
    fn default() -> Self {
        Self {
            chunks: vec![Vec::new()],
            extents: vec![Extent { chunk: 0, start: 0, end: 0 }],
            interned: HashTable::new(),
        }
    }
}

impl Texts {
    pub fn get(&self, id: TextId) -> &str {
        str::from_utf8(self.bytes(id)).unwrap_or_default()
    }

    fn bytes(&self, id: TextId) -> &[u8] {
        let Extent { chunk, start, end } = self.extents[id.0.get() as usize - 1];
        &self.chunks[chunk as usize][start as usize..end as usize]
    }

    /// Stores text that is unlikely to come again.
    pub fn add(&mut self, bytes: &[u8]) -> TextId {
        let repaired = (!bytes.is_ascii()).then(|| String::from_utf8_lossy(bytes));
        let text = repaired.as_ref().map_or(bytes, |text| text.as_bytes());
        if self.chunks.last().is_none_or(|chunk| chunk.len() + text.len() > chunk.capacity()) {
            self.chunks.push(Vec::with_capacity(CHUNK_BYTES.max(text.len())));
        }
        let index = self.chunks.len() - 1;
        let chunk = &mut self.chunks[index];
        let start = chunk.len() as u32;
        chunk.extend_from_slice(text);
        self.extents.push(Extent { chunk: index as u32, start, end: chunk.len() as u32 });
        TextId(NonZeroU32::MIN.saturating_add(self.extents.len() as u32 - 1))
    }

    /// Stores text once: equal texts get equal ids.
    pub fn intern(&mut self, bytes: &[u8]) -> TextId {
        if bytes.is_empty() {
            return TextId::EMPTY;
        }
        let hash = fingerprint(bytes);
        let same = |id| self.bytes(id) == bytes || self.get(id) == String::from_utf8_lossy(bytes);
        if let Some(&(_, id)) = self.interned.find(hash, |&(other, id)| other == hash && same(id)) {
            return id;
        }
        let id = self.add(bytes);
        self.interned.insert_unique(hash, (hash, id), |&(hash, _)| hash);
        id
    }
}
