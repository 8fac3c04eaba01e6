//! Divides work on a list among threads.

use rayon::prelude::*;

/// What `work` makes of each part of `items`, in order. Only a caller on a pool gets that pool's help: for any other,
/// rayon would start a thread for each of the machine's cores.
pub fn in_parts<T: Sync, R: Send>(items: &[T], size: usize, work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    if items.len() > size && rayon::current_thread_index().is_some() {
        items.par_chunks(size).map(&work).collect()
    } else {
        items.chunks(size).map(work).collect()
    }
}
