//! Lets the allocator have huge pages only once the job is large.
//!
//! They make a large job a fifth faster (benchmark: `most ranks`), but cost any job 20 MiB (benchmark: `collectives`).

use std::time::Duration;
use std::{fs, thread};

use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

const LARGE_KIB: u64 = 32 << 10;
const PAUSE: Duration = Duration::from_millis(5);
/// A job that takes longer to become large waits for its input, not for memory.
const LOOKS: usize = 200;

/// Where the system refuses any of this, only time or memory is lost.
pub fn defer() {
    if transparent_huge_pages_are_disabled() == Ok(false) && disable_transparent_huge_pages(true).is_ok() {
        _ = thread::Builder::new().spawn(|| {
            let is_large = |_| {
                thread::sleep(PAUSE);
                allocated_kib().is_none_or(|kib| kib > LARGE_KIB)
            };
            if (0..LOOKS).any(is_large) {
                _ = disable_transparent_huge_pages(false);
            }
        });
    }
}

fn allocated_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()
}
