//! What each of NCCL's warnings means and what to do about it, and the same for well-known exceptions.
//!
//! A job without an unknown warning needs none of this, so it is parsed at first use.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use serde::Deserialize;

use super::meaning::MessageKind;
use super::printf::Format;
use super::signature::{Expression, RemedyEntry};
use crate::finding::{Owner, Retry};
use crate::types::needles::Needles;

/// A shorter needle would send most lines to a regular expression.
const SHORTEST_NEEDLE: usize = 4;

const BUILT_IN: &[&str] = &[
    include_str!("../../grammars/warnings/usage.toml"),
    include_str!("../../grammars/warnings/settings.toml"),
    include_str!("../../grammars/warnings/networks.toml"),
    include_str!("../../grammars/warnings/google.toml"),
    include_str!("../../grammars/warnings/libfabric.toml"),
    include_str!("../../grammars/warnings/system.toml"),
    include_str!("../../grammars/warnings/gpus.toml"),
    include_str!("../../grammars/warnings/internal.toml"),
    include_str!("../../grammars/exceptions.toml"),
];

/// What NCCL does after a warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The application's call fails.
    Fatal,
    /// A call fails, but often in teardown or where its caller goes on.
    Either,
    /// It goes on, and something is worth mending.
    Survived,
    /// It drops a feature or a network, and tries the next.
    Probe,
    Harmless,
    /// Something else failed first.
    Echo,
}

impl Outcome {
    /// As the field `stage` of a warning that no `[[line]]` knows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fatal => "fatal",
            Self::Either | Self::Echo => "either",
            Self::Survived | Self::Probe | Self::Harmless => "survived",
        }
    }
}

/// One `[[warning]]`. The page on grammar files describes the keys.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Warning {
    /// For the reader: the part of NCCL that it is about.
    #[serde(rename = "family")]
    _family: String,
    pub outcome: Outcome,
    #[serde(default)]
    formats: Vec<String>,
    /// Formats that other programs print too.
    #[serde(default)]
    common: Vec<String>,
    when: Option<Expression>,
    event: Option<MessageKind>,
    pub owner: Option<Owner>,
    pub retry: Option<Retry>,
    pub meaning: String,
    pub confirm: Option<String>,
    pub confirm_amd: Option<String>,
    pub remedy: Vec<RemedyEntry>,
}

impl Warning {
    pub fn kind(&self) -> MessageKind {
        self.event.unwrap_or(match self.outcome {
            Outcome::Harmless => MessageKind::Harmless,
            Outcome::Echo => MessageKind::Echo,
            _ => MessageKind::UnknownWarning,
        })
    }

    pub(super) fn prove(&self) -> Result<(), String> {
        self.when.as_ref().map_or(Ok(()), Expression::prove)?;
        let mut formats = self.formats.iter().chain(&self.common).peekable();
        if formats.peek().is_none() || self.remedy.is_empty() {
            return Err(format!("the warning that means `{}` needs a format and a remedy", self.meaning));
        }
        match formats.find(|format| Format::new(format).needle.len() < SHORTEST_NEEDLE) {
            Some(format) => {
                Err(format!("the format `{format}` needs {SHORTEST_NEEDLE} literal characters in a row"))
            }
            None => Ok(()),
        }
    }
}

/// One `[[exception]]`: advice for the error that ended an application. It never decides which error that was.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownException {
    message: Expression,
    pub owner: Option<Owner>,
    pub retry: Option<Retry>,
    pub meaning: String,
    pub confirm: Option<String>,
    pub confirm_amd: Option<String>,
    pub remedy: Vec<RemedyEntry>,
    samples: Vec<String>,
}

impl KnownException {
    pub(super) fn prove(&self) -> Result<(), String> {
        self.message.prove()?;
        if self.samples.is_empty() || self.remedy.is_empty() {
            return Err(format!("the exception that means `{}` needs a sample and a remedy", self.meaning));
        }
        match self.samples.iter().find(|sample| !self.message.is_match(sample)) {
            Some(sample) => Err(format!("the sample `{sample}` matches nothing in its entry")),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Default)]
pub struct Catalogue {
    /// The text of a site's files, whose entries win.
    site: Vec<String>,
    loaded: OnceLock<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    warnings: Vec<Warning>,
    exceptions: Vec<KnownException>,
    listings: Vec<Listing>,
    /// One for each listing.
    needles: Needles,
}

/// One format of a warning.
#[derive(Debug)]
struct Listing {
    format: Format,
    warning: usize,
    is_common: bool,
    is_built_in: bool,
}

impl Catalogue {
    pub(super) fn extend(&mut self, source: &str) {
        self.site.push(source.to_owned());
    }

    fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| {
            let mut warnings = Vec::new();
            let mut exceptions = Vec::new();
            let mut listings = Vec::new();
            let sources = self.site.iter().map(String::as_str).chain(BUILT_IN.iter().copied());
            for (place, source) in sources.enumerate() {
                let file =
                    super::parse(source).expect("a site's file has been read once, and a test reads ours");
                for warning in file.warning {
                    let own = warning.formats.iter().map(|format| (format, false));
                    let all = own.chain(warning.common.iter().map(|format| (format, true)));
                    listings.extend(all.map(|(format, is_common)| Listing {
                        format: Format::new(format),
                        warning: warnings.len(),
                        is_common,
                        is_built_in: place >= self.site.len(),
                    }));
                    warnings.push(warning);
                }
                exceptions.extend(file.exception);
            }
            let needles = Needles::new(listings.iter().map(|listing| listing.format.needle.as_bytes()))
                .expect("a few thousand short needles fit");
            Loaded { warnings, exceptions, listings, needles }
        })
    }

    /// The entry for a message that is known to be NCCL's.
    pub fn warning(&self, message: &[u8]) -> Option<&Warning> {
        let found = self.best(message.trim_ascii_start(), |_, place| place.start == 0);
        found.map(|(_, warning)| warning)
    }

    /// A message anywhere in other text. One that other programs print too counts only as what NCCL is said to report.
    pub fn search(&self, text: &[u8]) -> Option<(Range<usize>, &Warning)> {
        let is_reported = |before: &[u8]| {
            before.ends_with(b": ") && before.windows(5).any(|word| word.eq_ignore_ascii_case(b"NCCL "))
        };
        self.best(text, |listing, place| !listing.is_common || is_reported(&text[..place.start]))
    }

    fn best(
        &self,
        text: &[u8],
        is_allowed: impl Fn(&Listing, &Range<usize>) -> bool,
    ) -> Option<(Range<usize>, &Warning)> {
        let Loaded { warnings, listings, needles, .. } = self.loaded();
        let mut found = Vec::new();
        needles.find_all(text, &mut found);
        let mut candidates: Vec<_> = found.iter().map(|one| one.needle).collect();
        candidates.sort_unstable();
        candidates.dedup();
        let matches = candidates.into_iter().filter_map(|index| {
            let listing = &listings[index];
            let warning = &warnings[listing.warning];
            let place = listing.format.find(text).filter(|place| is_allowed(listing, place))?;
            let holds = |when: &Expression| when.is_match(&String::from_utf8_lossy(&text[place.start..]));
            warning.when.as_ref().is_none_or(holds).then_some((place, listing, warning))
        });
        // Of those that go by the reason, the first in the files; otherwise the one that knows the most words.
        let best = matches.min_by_key(|(place, listing, warning)| {
            let weight = warning.when.is_none().then_some(Reverse(listing.format.weight));
            (place.start, listing.is_built_in, weight)
        });
        best.map(|(place, _, warning)| (place, warning))
    }

    pub fn exception(&self, line: &str) -> Option<&KnownException> {
        self.loaded().exceptions.iter().find(|known| known.message.is_match(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_entry_is_sound_and_is_not_hidden_by_another() {
        let catalogue = Catalogue::default();
        for warning in &catalogue.loaded().warnings {
            warning.prove().unwrap();
        }
        for known in &catalogue.loaded().exceptions {
            known.prove().unwrap();
            for sample in &known.samples {
                assert_eq!(catalogue.exception(sample).unwrap().meaning, known.meaning, "{sample}");
            }
        }
    }

    #[test]
    fn a_healthy_job_does_not_load_it() {
        let grammar = crate::grammar::Grammar::extended(&[]).unwrap();
        let log = include_str!("../../samples/composed/rules/nccl-error.near-miss.log");
        let info: Vec<_> = log.lines().filter(|line| !line.contains("WARN")).collect();
        let mut analysis = crate::Analysis::new().input(crate::Input::bytes("job.log", info.join("\n")));
        analysis.grammar = Some(grammar.clone());
        assert_eq!(analysis.run().unwrap().verdict, crate::Verdict::Healthy);
        assert!(grammar.catalogue.loaded.get().is_none());
    }
}
