//! One line as the readers see it, and the small parsers that they share.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use crate::types::{Evidence, Line};

/// A value and the line that states it.
#[derive(Debug, Clone, PartialEq)]
pub struct Cited<T> {
    pub value: T,
    pub evidence: Evidence,
}

/// The line of a fact that has the wanted value.
pub fn stating<T: PartialEq>(fact: &Option<Cited<T>>, wanted: T) -> Option<&Evidence> {
    fact.as_ref().filter(|fact| fact.value == wanted).map(|fact| &fact.evidence)
}

pub struct Row<'a> {
    file: &'a Arc<str>,
    line: &'a Line,
    /// The line without a launcher's prefix.
    pub indented: &'a str,
    /// The same, trimmed.
    pub text: &'a str,
}

impl<'a> Row<'a> {
    /// `content` is the line's text, with any no-break spaces made plain.
    pub fn new(file: &'a Arc<str>, line: &'a Line, content: &'a str) -> Self {
        let indented = without_prefix(content);
        Self { file, line, indented, text: indented.trim().trim_matches('`') }
    }

    pub fn number(&self) -> u64 {
        self.line.number
    }

    /// The line with its prefix.
    pub fn whole(&self) -> &'a str {
        &self.line.text
    }

    pub fn quote(&self) -> Evidence {
        Evidence::new(self.file, self.line.number, &self.line.text)
    }

    pub fn cite<T>(&self, value: T) -> Cited<T> {
        Cited { value, evidence: self.quote() }
    }

    pub fn has(&self, phrase: &str) -> bool {
        self.text.contains(phrase)
    }

    pub fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.has(phrase))
    }
}

/// Pastes from web pages hold no-break spaces.
pub fn plain_spaces(text: &str) -> Cow<'_, str> {
    if text.contains("\u{a0}") { text.replace('\u{a0}', " ").into() } else { text.into() }
}

/// Drops mpirun's `[1,0]<stdout>:`, srun's ` 0: ` and Markdown's `> `.
fn without_prefix(line: &str) -> &str {
    let start = line.trim_start();
    let tagged = || start.strip_prefix('[')?.split_once("]<std")?.1.split_once(">:").map(|(_, rest)| rest);
    let labelled = || {
        let rest = start.trim_start_matches(|c: char| c.is_ascii_digit());
        if rest.len() < start.len() { rest.strip_prefix(": ") } else { None }
    };
    tagged().or_else(labelled).or_else(|| start.strip_prefix("> ")).unwrap_or(line)
}

/// `key : value`, both trimmed. Some locales print a full-width colon.
pub fn key_value(text: &str) -> Option<(&str, &str)> {
    text.split_once([':', '：']).map(|(key, value)| (key.trim(), value.trim()))
}

pub fn after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    // `contains` is vectorized, where `split_once` first builds a table.
    if !text.contains(phrase) {
        return None;
    }
    text.split_once(phrase).map(|(_, rest)| rest.trim_start())
}

pub fn word_after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    after(text, phrase)?.split_whitespace().next()
}

/// The whole number that `text` starts with.
pub fn leading<T: FromStr>(text: &str) -> Option<T> {
    text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The decimal number that `text` starts with.
pub fn leading_decimal(text: &str) -> Option<f64> {
    let digits = text.trim_start().split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    digits.parse().ok().filter(|number: &f64| number.is_finite())
}

pub fn number_after<T: FromStr>(text: &str, phrase: &str) -> Option<T> {
    leading(after(text, phrase)?)
}

/// Stores `value` if there is one, and says whether there was.
pub fn set<T>(slot: &mut Option<T>, value: Option<T>) -> bool {
    let found = value.is_some();
    if found {
        *slot = value;
    }
    found
}

/// Adds an event, unless it repeats one or many of its kind are there: logs repeat them by the million.
pub fn note_event<T: PartialEq>(events: &mut Vec<Cited<T>>, row: &Row, event: T) -> bool {
    const MOST_OF_A_KIND: usize = 64;
    let kind = std::mem::discriminant(&event);
    let alike = events.iter().filter(|seen| std::mem::discriminant(&seen.value) == kind).count();
    let wanted = alike < MOST_OF_A_KIND && events.iter().all(|seen| seen.value != event);
    if wanted {
        events.push(row.cite(event));
    }
    wanted
}
