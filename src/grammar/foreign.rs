//! Finds what frameworks, launchers and the kernel say between NCCL's lines.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::{memchr2, memrchr2};
use regex::bytes::Captures;
use smallvec::SmallVec;

use super::field::{Field, Fields};
use super::file::ForeignEntry;
use super::meaning::MessageKind;
use super::pattern::Pattern;
use crate::text::lossy;
use crate::types::needles::Needles;

#[derive(Debug)]
pub struct ForeignMatch {
    pub kind: MessageKind,
    pub fields: Fields,
    pub harmless: Option<Arc<str>>,
    /// Where the pattern's match starts in the line.
    pub start: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Work {
    pub lines: u8,
    /// Lines such as `retrying`, which only say that something was handled.
    pub remarks: u8,
}

#[derive(Debug)]
struct Form {
    kind: MessageKind,
    patterns: Vec<Pattern>,
    except: Option<Pattern>,
    harmless: Option<Arc<str>>,
    is_sites: bool,
}

#[derive(Debug)]
pub struct ForeignForms {
    forms: Vec<Form>,
    pub needles: Needles,
    forms_by_needle: Vec<Vec<usize>>,
    /// Lines of work are too many to read, so they are searched for on demand.
    work: Vec<Form>,
    work_needles: AhoCorasick,
}

impl ForeignForms {
    pub fn new(entries: &[ForeignEntry]) -> Result<Self, String> {
        let (work, entries): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.event == MessageKind::Work);
        let mut needles: Vec<&str> =
            entries.iter().flat_map(|entry| &entry.needles).map(String::as_str).collect();
        needles.sort_unstable();
        needles.dedup();
        let mut forms_by_needle = vec![Vec::new(); needles.len()];
        for (index, entry) in entries.iter().enumerate() {
            for place in entry.needles.iter().filter_map(|own| needles.binary_search(&own.as_str()).ok()) {
                forms_by_needle[place].push(index);
            }
        }
        let form = |entry: &&ForeignEntry| Form {
            kind: entry.event,
            patterns: entry.patterns.iter().map(|source| Pattern::new(source)).collect(),
            except: entry.except.as_deref().map(Pattern::new),
            harmless: entry.harmless.as_deref().map(Arc::from),
            is_sites: entry.is_sites,
        };
        Ok(Self {
            forms: entries.iter().map(form).collect(),
            work: work.iter().map(form).collect(),
            work_needles: AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostFirst)
                .build(work.iter().flat_map(|entry| &entry.needles))
                .map_err(|error| error.to_string())?,
            forms_by_needle,
            needles: Needles::new(needles.into_iter().map(str::as_bytes))
                .map_err(|error| error.to_string())?,
        })
    }

    /// Every meaning of one line.
    pub fn read(&self, line: &[u8]) -> Vec<ForeignMatch> {
        let mut found = Vec::new();
        self.needles.find_all(line, &mut found);
        self.read_with(line, found.iter().map(|found| found.needle))
    }

    /// The same, if the line's needles are known.
    pub fn read_with(&self, line: &[u8], needles: impl Iterator<Item = usize>) -> Vec<ForeignMatch> {
        let mut candidates: SmallVec<[_; 16]> =
            needles.flat_map(|needle| &self.forms_by_needle[needle]).collect();
        candidates.sort_unstable();
        candidates.dedup();
        let mut found = Vec::new();
        let mut is_excused = false;
        for form in candidates.into_iter().map(|&index| &self.forms[index]) {
            // A site's entries come first, and what they call harmless is nothing else.
            if !form.is_sites && is_excused {
                break;
            }
            let known = found.len();
            form.read(line, &mut found);
            is_excused |= form.is_sites && form.kind == MessageKind::Harmless && found.len() > known;
        }
        if found.len() < 2 {
            return found;
        }
        // An exception is one thing: the general entries yield to any that knows it better.
        for general in
            [MessageKind::FatalError, MessageKind::Exception, MessageKind::Wrapper, MessageKind::StoreError]
        {
            let knows_better = |other: &ForeignMatch| {
                other.kind != general && (other.kind.is_trouble() || other.kind == MessageKind::Interrupted)
            };
            if found.iter().any(knows_better) {
                found.retain(|one| one.kind != general);
            }
        }
        if found.iter().any(|one| one.kind == MessageKind::Harmless) {
            found.retain(|one| !matches!(one.kind, MessageKind::Signalled | MessageKind::Interrupted));
        }
        // Signatures look at errors anyway, so such a line need not be kept twice.
        if found.iter().any(|one| one.kind.is_trouble()) {
            found.retain(|one| one.kind != MessageKind::Notable);
        }
        found.dedup_by(|later, first| later.kind == first.kind && first.kind != MessageKind::EnvironmentEcho);
        found
    }

    /// The lines of `text` that show the job going on, as far as the `most`th line of work.
    pub fn count_work(&self, text: &[u8], most: u8) -> Work {
        let mut count = Work::default();
        let mut rest = text;
        while count.lines < most
            && let Some(found) = self.work_needles.find(rest).map(|found| found.start())
        {
            let start = memrchr2(b'\n', b'\r', &rest[..found]).map_or(0, |end| end + 1);
            let end = memchr2(b'\n', b'\r', &rest[found..]).map_or(rest.len(), |end| found + end);
            let patterns = self.work.iter().filter_map(|form| form.matching(&rest[start..end]));
            let is_remark =
                |pattern: &Pattern| pattern.fields().iter().any(|&(_, field)| field == Field::Reason);
            match patterns.map(is_remark).min() {
                Some(false) => count.lines += 1,
                Some(true) => count.remarks = count.remarks.saturating_add(1),
                None => {}
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        count
    }
}

impl Form {
    fn is_excepted(&self, line: &[u8]) -> bool {
        self.except
            .as_ref()
            .and_then(|except| except.regex_for(line))
            .is_some_and(|except| except.is_match(line))
    }

    fn matching(&self, line: &[u8]) -> Option<&Pattern> {
        let matches = |pattern: &&Pattern| pattern.regex_for(line).is_some_and(|regex| regex.is_match(line));
        let pattern = self.patterns.iter().find(matches)?;
        if self.is_excepted(line) { None } else { Some(pattern) }
    }

    fn read(&self, line: &[u8], found: &mut Vec<ForeignMatch>) {
        let Some((first, pattern)) = self
            .patterns
            .iter()
            .find_map(|pattern| Some((pattern.regex_for(line)?.captures(line)?, pattern)))
        else {
            return;
        };
        if self.is_excepted(line) {
            return;
        }
        let mut add = |captures: Captures<'_>| {
            let text = |&(group, field): &(usize, Field)| {
                Some((field, lossy(captures.get(group)?.as_bytes().trim_ascii())))
            };
            found.push(ForeignMatch {
                kind: self.kind,
                fields: pattern.fields().iter().filter_map(text).collect(),
                harmless: self.harmless.clone(),
                start: captures.get_match().start(),
            });
        };
        // One line may echo several variables; every other kind is said once.
        match pattern.regex() {
            Some(regex) if self.kind == MessageKind::EnvironmentEcho => {
                regex.captures_iter(line).for_each(add)
            }
            _ => add(first),
        }
    }
}
