//! What is normal at a site: `ncclscope.toml`, and the flags that override it.

mod adjustment;
mod file;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

pub(crate) use adjustment::Adjustment;

use crate::rules::Expectations;
use crate::types::words::{clip, closest};

pub(crate) const FILE_NAME: &str = "ncclscope.toml";
const LARGEST_FILE: u64 = 1 << 20;

/// A site's settings: rules that are ignored or re-graded, and what every job should have.
///
/// ```
/// let config: ncclscope::Config = "format = 1\n[expect]\ngdr = true".parse()?;
/// let analysis = ncclscope::Analysis::new().config(config);
///
/// let misspelt = "format = 1\n[expect]\ngdrr = true".parse::<ncclscope::Config>();
/// assert!(misspelt.unwrap_err().to_string().contains("did you mean `gdr`?"));
/// # Ok::<(), ncclscope::ConfigError>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// For each host, the first that fits applies.
    pub(crate) adjustments: Vec<Adjustment>,
    pub(crate) expectations: Expectations,
}

/// Settings that cannot be read or make no sense. The message says where and why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl Config {
    /// Reads a file in the format of `ncclscope.toml`.
    ///
    /// # Errors
    ///
    /// Refuses an unknown key or rule, a newer format, and a file over 1 MiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(ConfigError(format!("{} is over 1 MiB, too large for settings", path.display())));
        }
        let text = crate::text::decode(&bytes);
        text.parse().map_err(|error| ConfigError(format!("{}: {error}", path.display())))
    }

    /// Puts `adjustments` before those there are, the ones for some hosts first.
    pub(crate) fn override_with(&mut self, adjustments: impl Iterator<Item = Adjustment>) {
        let mut first: Vec<_> = adjustments.collect();
        first.sort_by_key(|adjustment| adjustment.hosts.is_none());
        self.adjustments.splice(0..0, first);
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        file::parse(text)
    }
}

/// `otherwise` is the hint for a word that is like none of `known`.
fn unknown<'a>(
    noun: &str,
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> ConfigError {
    let word = clip(word, 80);
    let hint = closest(word, known).map_or(otherwise.to_owned(), |meant| format!("did you mean `{meant}`?"));
    ConfigError(format!("there is no {noun} `{word}`; {hint}"))
}

fn not_one_of(noun: &str, word: &str, known: &[&str]) -> ConfigError {
    unknown(noun, word, known.iter().copied(), &format!("use one of {}", known.join(", ")))
}
