//! A list that is stored in small pieces.
//!
//! The model is built while the summary's many small lists are freed. One huge `Vec` could not use that
//! memory, and would add a fifth to the peak (benchmark: `ranks`).

use std::ops::{Index, IndexMut, Range};

const SHELF_BYTES: usize = 8 << 10;

/// Items are added in groups, and a group stays in one piece.
#[derive(Debug)]
pub struct Shelves<T> {
    /// Each shelf, with the index of its first item.
    shelves: Vec<(u32, Vec<T>)>,
    shelf_of: Vec<u32>,
}

impl<T> Default for Shelves<T> {
    fn default() -> Self {
        Self { shelves: Vec::new(), shelf_of: Vec::new() }
    }
}

impl<T> Shelves<T> {
    pub fn len(&self) -> usize {
        self.shelf_of.len()
    }

    /// Returns the group's indices.
    pub fn add_group(&mut self, group: impl ExactSizeIterator<Item = T>) -> Range<u32> {
        let (first, count) = (self.len(), group.len());
        if self.shelves.last().is_none_or(|(_, shelf)| shelf.len() + count > shelf.capacity()) {
            self.shelves.push((first as u32, Vec::with_capacity(count.max(SHELF_BYTES / size_of::<T>()))));
        }
        let last = self.shelves.len() - 1;
        self.shelves[last].1.extend(group);
        self.shelf_of.resize(first + count, last as u32);
        first as u32..self.len() as u32
    }

    /// `indices` are those that [`Shelves::add_group`] returned.
    pub fn group(&self, indices: &Range<u32>) -> &[T] {
        if indices.is_empty() {
            return &[];
        }
        let (first, shelf) = &self.shelves[self.shelf_of[indices.start as usize] as usize];
        &shelf[(indices.start - first) as usize..(indices.end - first) as usize]
    }
}

impl<T> Index<usize> for Shelves<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        let (first, shelf) = &self.shelves[self.shelf_of[index] as usize];
        &shelf[index - *first as usize]
    }
}

impl<T> IndexMut<usize> for Shelves<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        let (first, shelf) = &mut self.shelves[self.shelf_of[index] as usize];
        &mut shelf[index - *first as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_of_any_size_stay_whole() {
        let mut shelves = Shelves::default();
        let groups = [0..700u32, 700..700, 700..2100, 2100..9000, 9000..9001]
            .map(|items| (shelves.add_group(items.clone()), items));
        for (indices, items) in groups {
            assert!(shelves.group(&indices).iter().copied().eq(items));
        }
        assert_eq!((shelves.len(), shelves[2100]), (9001, 2100));
    }
}
