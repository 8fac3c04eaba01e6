//! A cause as data: the lines that show it, what it means, and what to do.

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex, OnceLock};

use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::file::ForeignEntry;
use super::meaning::MessageKind;
use super::pattern::required_literals;
use super::remedy::{Launcher, Network, Releases, Remedy, Vendor};
use crate::finding::{Confidence, Depth, Owner, Retry, Severity};
use crate::types::needles::Needles;

/// Compiling so many expressions takes less time than preparing the search for all signatures' words.
const MOST_TRIED_BLINDLY: usize = 2;

/// A regular expression that is compiled at first use, since a healthy job needs none of them.
#[derive(Debug)]
pub struct Expression {
    source: String,
    regex: OnceLock<Option<Regex>>,
}

impl Expression {
    pub fn regex(&self) -> Option<&Regex> {
        self.regex.get_or_init(|| Regex::new(&self.source).ok()).as_ref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    pub(super) fn prove(&self) -> Result<(), String> {
        Regex::new(&self.source).map(drop).map_err(|error| error.to_string())
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|source| Self { source, regex: OnceLock::new() })
    }
}

/// Which lines are meant. Every part that is given must hold.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// Nothing means any warning, error or exception, and any line that `needles` picks up.
    #[serde(default)]
    pub events: Vec<MessageKind>,
    pub message: Option<Expression>,
    /// Matches a warning's `file:line`.
    pub location: Option<Expression>,
    /// Matches that, or a `file:line` through which the error was passed up.
    pub trace: Option<Expression>,
    /// Lines outside NCCL's logger are kept if they hold one of these and match `message`.
    #[serde(default)]
    pub needles: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    #[default]
    Hosts,
    Ranks,
    Nobody,
}

/// A limit that `collect` records, which proves the cause if it is low on a blamed host.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LowLimit {
    Memlock,
    Shm,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemedyEntry {
    text: String,
    launcher: Option<Launcher>,
    #[serde(default)]
    only_if_in_use: bool,
    vendor: Option<Vendor>,
    network: Option<Network>,
    #[serde(default)]
    nccl: Releases,
    sets: Option<String>,
    /// A `NAME=VALUE` that the log must show.
    pub if_set: Option<String>,
}

impl RemedyEntry {
    pub fn remedy(&self) -> Remedy<'_> {
        let Self { launcher, only_if_in_use, vendor, network, nccl, .. } = *self;
        Remedy {
            text: &self.text,
            launcher,
            only_if_in_use,
            vendor,
            network,
            nccl,
            sets: self.sets.as_deref(),
        }
    }
}

/// One `[[signature]]`. The page on grammar files describes the keys.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub rule: RuleName,
    pub title: Option<String>,
    pub explanation: Option<String>,
    pub family: Option<String>,

    pub line: Condition,
    #[serde(default)]
    pub with: Vec<Condition>,
    #[serde(default)]
    pub without: Vec<Condition>,
    #[serde(default)]
    pub nccl: Releases,
    pub came_up: Option<bool>,
    #[serde(default)]
    pub fatal: bool,
    /// The fewest ranks and hosts that the job must have.
    #[serde(default)]
    pub min_ranks: u32,
    #[serde(default)]
    pub min_hosts: usize,
    /// The log shows only the conditions of this cause, so it is a note beside a failure's own finding.
    #[serde(default)]
    pub lead: bool,

    pub severity: Option<Severity>,
    pub confidence: Option<Confidence>,
    pub depth: Option<Depth>,
    pub owner: Owner,
    pub retry: Option<Retry>,
    #[serde(default)]
    pub blame: Blame,
    pub proved_by: Option<LowLimit>,

    pub summary: String,
    pub detail: Option<String>,
    #[serde(default)]
    pub alternatives: Vec<String>,
    pub confirm: Option<String>,
    pub confirm_amd: Option<String>,
    #[serde(default)]
    pub remedy: Vec<RemedyEntry>,
    pub samples: Vec<String>,
}

/// Findings name their rule for the life of the program, so each distinct name is kept once and for good.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RuleName(pub &'static str);

static RULE_NAMES: LazyLock<Mutex<HashSet<&'static str>>> = LazyLock::new(Mutex::default);

impl RuleName {
    /// The name of a rule of any grammar that has been loaded.
    pub fn loaded(name: &str) -> Option<Self> {
        RULE_NAMES.lock().ok()?.get(name).copied().map(Self)
    }
}

impl<'de> Deserialize<'de> for RuleName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            return Err(serde::de::Error::custom("a rule's name has small letters, digits and hyphens"));
        }
        Ok(Self::loaded(&name).unwrap_or_else(|| {
            let name: &str = name.leak();
            RULE_NAMES.lock().iter_mut().for_each(|names| _ = names.insert(name));
            Self(name)
        }))
    }
}

impl Signature {
    pub fn severity(&self) -> Severity {
        self.severity.unwrap_or(if self.lead { Severity::Note } else { Severity::Error })
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        std::iter::once(&self.line).chain(&self.with).chain(&self.without)
    }

    /// The entries that make the scanner keep the lines it looks for.
    pub(super) fn foreign_entries(&self) -> impl Iterator<Item = ForeignEntry> {
        self.conditions().filter(|condition| !condition.needles.is_empty()).map(|condition| ForeignEntry {
            event: MessageKind::Notable,
            needles: condition.needles.clone(),
            patterns: vec![
                condition.message.as_ref().map_or(String::new(), |message| message.source.clone()),
            ],
            except: None,
            harmless: None,
            samples: Vec::new(),
            is_sites: false,
        })
    }

    /// Every expression must compile, and every sample must hold a line that the signature's message matches.
    pub(super) fn prove(&self) -> Result<(), String> {
        let rule = self.rule.0;
        for expression in
            self.conditions().flat_map(|one| [&one.message, &one.location, &one.trace]).flatten()
        {
            expression.prove().map_err(|error| format!("in the signature of {rule}: {error}"))?;
        }
        let is_shown = |sample: &&String| {
            let mut messages = sample.lines().map(without_prefix);
            messages.any(|text| self.line.message.as_ref().is_none_or(|message| message.is_match(text)))
        };
        if self.line.message.is_none() && self.line.events.is_empty() {
            Err(format!("the signature of {rule} needs a message or events"))
        } else if self.conditions().flat_map(|one| &one.needles).any(|needle| needle.len() < 3) {
            Err("a needle needs at least three characters".into())
        } else if self.samples.is_empty() {
            Err(format!("the signature of {rule} has no sample"))
        } else if self.remedy.is_empty() && self.severity() > Severity::Note {
            Err(format!("the signature of {rule} has no remedy"))
        } else {
            let unproved = self.samples.iter().find(|sample| !is_shown(sample));
            unproved.map_or(Ok(()), |sample| {
                Err(format!("the sample `{}` matches nothing in its entry", sample.trim()))
            })
        }
    }
}

fn without_prefix(line: &str) -> &str {
    let after = |mark| Some(line.split_once(mark)?.1);
    after(" NCCL WARN ").or_else(|| after(" NCCL INFO ")).unwrap_or(line)
}

/// In the order in which they are tried.
#[derive(Debug, Default)]
pub struct Signatures {
    pub all: Vec<Signature>,
    search: OnceLock<Search>,
}

/// Finds the few signatures whose expressions are worth compiling for a message.
#[derive(Debug)]
struct Search {
    literals: Needles,
    /// For each literal, its signature's place.
    places: Vec<usize>,
    without_literals: Vec<usize>,
}

impl Search {
    fn new(signatures: &[Signature]) -> Self {
        let mut literals: Vec<Vec<u8>> = Vec::new();
        let mut places = Vec::new();
        let mut without_literals = Vec::new();
        for (place, signature) in signatures.iter().enumerate() {
            match signature.line.message.as_ref().and_then(|message| required_literals(&message.source)) {
                Some(own) => literals.extend(own),
                None => without_literals.push(place),
            }
            places.resize(literals.len(), place);
        }
        let literals =
            Needles::new(literals.iter().map(Vec::as_slice)).expect("a few hundred short literals fit");
        Self { literals, places, without_literals }
    }
}

impl Signatures {
    /// The places of the `wanted` ones whose message matches, or that have none.
    pub fn matching(&self, message: &str, wanted: impl Fn(&Signature) -> bool) -> Vec<usize> {
        let mut places: Vec<_> = (0..self.all.len()).filter(|&place| wanted(&self.all[place])).collect();
        if places.len() > MOST_TRIED_BLINDLY {
            let search = self.search.get_or_init(|| Search::new(&self.all));
            let mut found = Vec::new();
            search.literals.find_all(message.as_bytes(), &mut found);
            let has_literal =
                |place: &usize| found.iter().any(|literal| search.places[literal.needle] == *place);
            places.retain(|place| search.without_literals.contains(place) || has_literal(place));
        }
        places.retain(|&place| self.all[place].line.message.as_ref().is_none_or(|own| own.is_match(message)));
        places
    }
}
