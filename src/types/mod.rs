//! The vocabulary that every other module shares. Knows nothing about any of them.

mod bus_id;
mod cpu_set;
pub mod digits;
mod host_name;
mod host_range;
mod job_id;
mod kind;
pub(crate) mod needles;
mod operation;
pub(crate) mod parts;
mod rank;
pub(crate) mod recent;
pub mod recording;
mod signal;
mod source;
mod stamp;
mod time;
mod time_of_day;
mod transport;
mod version;
pub mod words;

pub use bus_id::BusId;
pub use cpu_set::CpuSet;
pub use host_name::{HostName, host_list};
pub use host_range::expand_hosts;
pub use job_id::{IdInName, JobId};
pub use kind::InputKind;
pub use operation::{Author, OpKind, Operation, SourceLine};
pub use rank::{Rank, rank_list};
pub use signal::Signal;
pub use source::{Evidence, Line, Text};
pub use time::Time;
pub use time_of_day::TimeOfDay;
pub use transport::Transport;
pub use version::Version;

/// Text that is not a value of the wanted type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: words::printable(words::clip(text, 60)).into_owned(), expected }
    }
}

/// Serializes a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
