//! A progress bar on standard error, for work that turns out to be long.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::input::size_on_disk;

const PATIENCE: Duration = Duration::from_millis(400);
const REDRAW: Duration = Duration::from_millis(100);

/// Runs `work`, showing how many of the bytes under `paths` it has read.
pub fn while_reading<T>(paths: &[PathBuf], bytes_read: &AtomicU64, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let is_running = |wait| done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if is_running(PATIENCE) {
                let bar = bar(paths.iter().map(|path| size_on_disk(path)).sum());
                while is_running(REDRAW) {
                    bar.set_position(bytes_read.load(Ordering::Relaxed));
                }
                bar.finish_and_clear();
            }
        });
        let result = work();
        drop(working);
        result
    })
}

/// A pipe has no size.
fn bar(total: u64) -> ProgressBar {
    let template = if total > 0 {
        "reading {wide_bar} {bytes}/{total_bytes}, {eta} left"
    } else {
        "reading: {bytes}, {bytes_per_sec}"
    };
    let bar = ProgressBar::new(total);
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar
}
