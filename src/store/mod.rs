//! The file that `summarize` writes: observations, never findings.
//!
//! It is one zstd frame of JSON lines, so the readers of compressed logs open it and guard it too.

mod decode;
mod duplicates;
mod encode;
mod format;
mod recording;
mod step_kind;
mod summaries;
#[cfg(test)]
mod tests;

pub use encode::encode;
pub use summaries::{Gathered, LoadedSummaries};

/// What summaries are called by default. Content decides; the name only exposes one whose start is lost.
pub const EXTENSION: &str = "ncclsum";

/// Whether decompressed content starts as a summary of any format does.
pub fn is_summary(head: &[u8]) -> bool {
    head.starts_with(format::MAGIC)
}

pub fn is_named_as_summary(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension == EXTENSION)
}
