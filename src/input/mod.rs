//! Finds, decompresses, decodes and unwraps inputs, and cuts them into blocks. Knows nothing about NCCL
//! beyond its name, which marks the text inside a log service's export.

mod blocks;
mod csv_cells;
mod envelope;
mod json_strings;
pub mod newest_first;
mod pasted;
mod plain_file;
mod unpack;
mod walk;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use blocks::{Block, Cutter, lines, lines_with_ends};
pub use plain_file::PlainFile;
pub use unpack::{BYTE_ORDER_MARK, HEAD_BYTES, is_plain_text};
pub use walk::{files_in, openable, size_on_disk, unread_twin};

/// Something to analyze. Its kind is told from its content.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// This process's standard input.
    Stdin,
    /// A file, a folder or an archive.
    Path(PathBuf),
    /// Content that is already in memory.
    Bytes {
        /// What evidence calls it.
        name: String,
        /// Anything that a file could hold.
        content: Vec<u8>,
    },
}

impl Input {
    /// A file, a folder or an archive; `-` is standard input.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        if path.as_os_str() == "-" { Self::Stdin } else { Self::Path(path) }
    }

    /// Content that is already in memory, under the name that evidence will cite.
    pub fn bytes(name: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        Self::Bytes { name: name.into(), content: content.into() }
    }
}

/// An input that could not be read to its end. What came before the fault is still analyzed.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error, serde::Serialize, schemars::JsonSchema,
)]
#[error("{path}: {reason}")]
#[non_exhaustive]
pub struct Unreadable {
    /// The path as given, or `folder/name` inside a folder or an archive.
    pub path: String,
    /// What went wrong.
    pub reason: String,
}

impl Unreadable {
    pub(crate) fn new(path: &str, reason: impl ToString) -> Self {
        Self { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// One file's content, decompressed and in UTF-8.
pub struct Stream<'a> {
    pub name: &'a str,
    /// The first bytes, for telling what this is. `reader` yields them again.
    pub head: &'a [u8],
    pub reader: &'a mut dyn Read,
    /// Another way to the same bytes, if they lie in a file just as they are.
    pub file: Option<PlainFile>,
}

/// Takes each stream in turn.
pub type Consumer<'a> = dyn FnMut(Stream<'_>) -> io::Result<()> + 'a;

/// Hands every stream inside `input` to `consume`, and returns those that could not be read.
/// `progress` counts bytes as they are on disk.
pub fn read(input: &Input, progress: &Arc<AtomicU64>, consume: &mut Consumer<'_>) -> Vec<Unreadable> {
    let mut unpacker = unpack::Unpacker::new(progress.clone(), consume);
    match input {
        Input::Stdin => unpacker.stream("-", &mut io::stdin().lock()),
        Input::Bytes { name, content } => unpacker.stream(name, &mut content.as_slice()),
        Input::Path(path) => {
            for file in files_in(path) {
                match file {
                    Ok(file) => unpacker.file(&file),
                    Err(problem) => unpacker.problems.push(problem),
                }
            }
        }
    }
    unpacker.problems
}

/// As [`read`], for content that comes from `reader`.
pub fn read_stream(name: &str, reader: &mut dyn Read, consume: &mut Consumer<'_>) -> Vec<Unreadable> {
    let mut unpacker = unpack::Unpacker::new(Arc::default(), consume);
    unpacker.stream(name, reader);
    unpacker.problems
}
