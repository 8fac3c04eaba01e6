//! A list made of groups that were allocated apart, so that adding one copies no items.

use std::ops::{Index, IndexMut, Range};

use rayon::prelude::*;

const GROUPS_AT_ONCE: usize = 2048;

/// Items are added in groups, and a group stays in one piece.
#[derive(Debug)]
pub struct ChunkedVec<T> {
    /// Each group, with the index of its first item.
    groups: Vec<(u32, Box<[T]>)>,
    group_of: Vec<u32>,
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        Self { groups: Vec::new(), group_of: Vec::new() }
    }
}

impl<T> ChunkedVec<T> {
    pub fn len(&self) -> usize {
        self.group_of.len()
    }

    /// Returns the group's indices.
    pub fn add_group(&mut self, group: impl Into<Box<[T]>>) -> Range<u32> {
        let first = self.len() as u32;
        let group: Box<[T]> = group.into();
        self.group_of.extend(std::iter::repeat_n(self.groups.len() as u32, group.len()));
        self.groups.push((first, group));
        first..self.len() as u32
    }

    pub fn reserve(&mut self, groups: usize, items: usize) {
        self.groups.reserve_exact(groups);
        self.group_of.reserve_exact(items);
    }

    /// On the current pool. `change` gets each item with its index.
    pub fn change_all(&mut self, change: impl Fn(usize, &mut T) + Sync)
    where
        T: Send,
    {
        self.groups.par_iter_mut().with_min_len(GROUPS_AT_ONCE).for_each(|(first, group)| {
            (*first as usize..).zip(group).for_each(|(index, item)| change(index, item));
        });
    }

    /// `indices` are those that [`ChunkedVec::add_group`] returned.
    pub fn group(&self, indices: &Range<u32>) -> &[T] {
        if indices.is_empty() { &[] } else { &self.groups[self.group_of[indices.start as usize] as usize].1 }
    }
}

impl<T> Index<usize> for ChunkedVec<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        let (first, group) = &self.groups[self.group_of[index] as usize];
        &group[index - *first as usize]
    }
}

impl<T> IndexMut<usize> for ChunkedVec<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        let (first, group) = &mut self.groups[self.group_of[index] as usize];
        &mut group[index - *first as usize]
    }
}
