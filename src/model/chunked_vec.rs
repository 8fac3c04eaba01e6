//! A list that is stored in small pieces.
//!
//! The model is built while the summary's many small lists are freed. One huge `Vec` could not use that
//! memory, and would add a fifth to the peak (benchmark: `ranks`).

use std::ops::{Index, IndexMut, Range};

const CHUNK_BYTES: usize = 8 << 10;

/// Items are added in groups, and a group stays in one piece.
#[derive(Debug)]
pub struct ChunkedVec<T> {
    /// Each chunk, with the index of its first item.
    chunks: Vec<(u32, Vec<T>)>,
    chunk_of: Vec<u32>,
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        Self { chunks: Vec::new(), chunk_of: Vec::new() }
    }
}

impl<T> ChunkedVec<T> {
    pub fn len(&self) -> usize {
        self.chunk_of.len()
    }

    /// Returns the group's indices.
    pub fn add_group(&mut self, group: impl ExactSizeIterator<Item = T>) -> Range<u32> {
        let (first, count) = (self.len(), group.len());
        if self.chunks.last().is_none_or(|(_, chunk)| chunk.len() + count > chunk.capacity()) {
            self.chunks.push((first as u32, Vec::with_capacity(count.max(CHUNK_BYTES / size_of::<T>()))));
        }
        let last = self.chunks.len() - 1;
        self.chunks[last].1.extend(group);
        self.chunk_of.resize(first + count, last as u32);
        first as u32..self.len() as u32
    }

    /// Returns by how much the indices of `other` have risen.
    pub fn append(&mut self, other: Self) -> u32 {
        let (items, chunks) = (self.len() as u32, self.chunks.len() as u32);
        self.chunks.extend(other.chunks.into_iter().map(|(first, chunk)| (first + items, chunk)));
        self.chunk_of.extend(other.chunk_of.into_iter().map(|chunk| chunk + chunks));
        items
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|(_, chunk)| chunk)
    }

    /// `indices` are those that [`ChunkedVec::add_group`] returned.
    pub fn group(&self, indices: &Range<u32>) -> &[T] {
        if indices.is_empty() {
            return &[];
        }
        let (first, chunk) = &self.chunks[self.chunk_of[indices.start as usize] as usize];
        &chunk[(indices.start - first) as usize..(indices.end - first) as usize]
    }
}

impl<T> Index<usize> for ChunkedVec<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        let (first, chunk) = &self.chunks[self.chunk_of[index] as usize];
        &chunk[index - *first as usize]
    }
}

impl<T> IndexMut<usize> for ChunkedVec<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        let (first, chunk) = &mut self.chunks[self.chunk_of[index] as usize];
        &mut chunk[index - *first as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_of_any_size_stay_whole() {
        let mut chunks = ChunkedVec::default();
        let groups = [0..700u32, 700..700, 700..2100, 2100..9000, 9000..9001]
            .map(|items| (chunks.add_group(items.clone()), items));
        for (indices, items) in groups {
            assert!(chunks.group(&indices).iter().copied().eq(items));
        }
        assert_eq!((chunks.len(), chunks[2100]), (9001, 2100));
    }
}
