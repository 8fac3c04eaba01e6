//! Where a fact came from.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::clip;

/// A quoted line of an input.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// The path as given: `-` for standard input, `folder/name` inside a folder or an archive.
    pub file: Arc<str>,
    /// Counts line feeds from 1, after decompression.
    pub line: u64,
    /// That line, or a piece of it.
    pub text: String,
}

impl Evidence {
    const MOST_BYTES: usize = 600;

    pub(crate) fn new(file: &Arc<str>, line: u64, text: &str) -> Self {
        Self { file: file.clone(), line, text: clip(text.trim(), Self::MOST_BYTES).to_owned() }
    }
}

/// A decoded line, without its line ending and colour codes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub number: u64,
    pub text: String,
}

/// Lines of one input. Numbers ascend, but may have gaps where other content stood.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text {
    pub file: Arc<str>,
    pub lines: Vec<Line>,
}

impl Text {
    pub fn new(file: &str, content: &str) -> Self {
        let lines = (1..).zip(content.lines()).map(|(number, text)| Line { number, text: text.to_owned() });
        Self { file: file.into(), lines: lines.collect() }
    }

    pub fn quote(&self, line: &Line) -> Evidence {
        Evidence::new(&self.file, line.number, &line.text)
    }
}
