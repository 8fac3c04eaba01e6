//! The format of a grammar file.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::catalogue::{KnownException, Warning};
use super::field::Field;
use super::meaning::{Meaning, MessageKind};
use super::signature::Signature;

pub const FORMAT: u32 = 1;

/// Read first and alone, so that a newer format is refused for that reason and not for an unknown key.
#[derive(Debug, Deserialize)]
pub struct Header {
    pub format: Option<u32>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrammarFile {
    pub format: u32,
    #[serde(default)]
    pub line: Vec<LineEntry>,
    #[serde(default)]
    pub aside: Vec<ForeignEntry>,
    #[serde(default)]
    pub signature: Vec<Signature>,
    #[serde(default)]
    pub warning: Vec<Warning>,
    #[serde(default)]
    pub exception: Vec<KnownException>,
}

/// Messages that follow `NCCL INFO`, `NCCL WARN` and the like.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LineEntry {
    pub event: Meaning,
    #[serde(default)]
    pub templates: Vec<String>,
    /// Literal starts of lines that have no fields.
    #[serde(default)]
    pub starts: Vec<String>,
    /// Why the line is no cause for alarm.
    pub harmless: Option<String>,
    /// The templates salvage the start of a line that was cut, which still counts as damaged.
    #[serde(default)]
    pub salvage: bool,
    /// For the reader: the releases that print the line.
    #[serde(rename = "versions")]
    _versions: Option<String>,
    pub samples: Vec<Sample>,
}

/// Lines that something other than NCCL's logger prints.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForeignEntry {
    pub event: MessageKind,
    /// The patterns are tried only on lines that hold one of these literals.
    #[serde(default)]
    pub needles: Vec<String>,
    /// Regular expressions whose named groups are fields.
    pub patterns: Vec<String>,
    /// Lines that match this regular expression are passed over.
    pub except: Option<String>,
    pub harmless: Option<String>,
    pub samples: Vec<Sample>,
    #[serde(skip)]
    pub is_sites: bool,
}

#[derive(Debug, Deserialize)]
pub struct Sample {
    pub text: String,
    /// Values that the line must yield. It may yield more.
    #[serde(flatten)]
    pub fields: BTreeMap<Field, String>,
}
