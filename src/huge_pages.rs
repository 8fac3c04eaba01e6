//! Lets the allocator have huge pages only once the job is large.
//!
//! They make a large job a fifth faster (benchmark: `most ranks`), but cost any job 20 MiB (benchmark: `collectives`).

use std::time::Duration;
use std::{fs, thread};

use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

const LARGE_BYTES: usize = 32 << 20;
const PAUSE: Duration = Duration::from_millis(10);
/// A job that takes longer to become large waits for its input, not for memory.
const LOOKS: usize = 100;

/// Where the system refuses any of this, only time or memory is lost.
pub fn defer() {
    if transparent_huge_pages_are_disabled() == Ok(false) && disable_transparent_huge_pages(true).is_ok() {
        _ = thread::Builder::new().spawn(|| {
            let is_large = |_| {
                thread::sleep(PAUSE);
                allocated_bytes().is_none_or(|bytes| bytes > LARGE_BYTES)
            };
            if (0..LOOKS).any(is_large) {
                _ = disable_transparent_huge_pages(false);
            }
        });
    }
}

fn allocated_bytes() -> Option<usize> {
    let sizes = fs::read_to_string("/proc/self/statm").ok()?;
    let pages = |column: usize| sizes.split(' ').nth(column)?.parse::<usize>().ok();
    let (resident, of_files) = (pages(1)?, pages(2)?);
    Some(resident.saturating_sub(of_files) * rustix::param::page_size())
}
