//! Remembers the latest results of some work.

use rustc_hash::FxHashMap;

/// Ranks print in step, so a text that comes again does so soon.
const MOST_KEPT: usize = 1024;

/// Values by a 64-bit hash.
#[derive(Debug, Clone)]
pub struct Recent<T>(FxHashMap<u64, T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Clone> Recent<T> {
    #[inline]
    pub fn get_or(&mut self, hash: u64, look_up: impl FnOnce() -> T) -> T {
        if let Some(known) = self.0.get(&hash) {
            return known.clone();
        } else if self.0.len() == MOST_KEPT {
            self.0.clear();
        }
        self.0.entry(hash).or_insert(look_up()).clone()
    }
}
