//! Why a topology could not be read, or was read only in part.

use std::fmt;

use crate::types::Evidence;

/// Text that gives no topology at all.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The wanted root element is nowhere in the text.
    #[error("no <{0}> element found")]
    NoRoot(&'static str),
    /// Graph XML was given where topology XML is needed.
    #[error("this is graph XML (NCCL_GRAPH_DUMP_FILE), not topology XML (NCCL_TOPO_DUMP_FILE)")]
    GraphXml,
    /// The text is past a limit that lies well above any real machine.
    #[error("more than {most} {what}")]
    TooLarge {
        /// The limit.
        most: usize,
        /// What was counted.
        what: &'static str,
    },
    /// The text is so damaged that any reading of it might be the wrong machine.
    #[error("{0}")]
    Damaged(Damage),
}

/// Where an input stops making sense, and why.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The line at which it shows.
    pub at: Evidence,
    /// What is wrong there, as a clause: "the file ends inside `<cpu>`".
    pub reason: String,
}

impl Damage {
    pub(super) fn new(at: Evidence, reason: impl Into<String>) -> Self {
        Self { at, reason: reason.into() }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.at.line, self.reason)
    }
}

pub(super) fn within(count: usize, most: usize, what: &'static str) -> Result<(), ReadError> {
    if count > most { Err(ReadError::TooLarge { most, what }) } else { Ok(()) }
}
