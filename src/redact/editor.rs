//! Text under edit. What one pass replaced is hidden from the later ones.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

/// Stands for replaced text. Inputs have no such bytes left, and no pattern may match one.
pub const HIDDEN: u8 = 0;

pub struct Editor {
    text: Vec<u8>,
    edits: Vec<Edit>,
}

pub type Edit = (Range<usize>, String);

/// A pattern's last group that took part, or else the whole match, with what surrounds it.
pub struct Hit<'t> {
    pub before: &'t [u8],
    pub text: &'t str,
    pub after: &'t [u8],
}

impl Editor {
    pub fn new(text: &[u8]) -> Self {
        Self { text: text.to_vec(), edits: Vec::new() }
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// `edits` may not overlap.
    pub fn apply(&mut self, edits: Vec<Edit>) {
        edits.iter().for_each(|(range, _)| self.text[range.clone()].fill(HIDDEN));
        self.edits.extend(edits);
    }

    pub fn replace(&mut self, pattern: &Regex, mut replacement: impl FnMut(&Hit<'_>) -> Option<String>) {
        let edits =
            hits(pattern, &self.text).filter_map(|hit| Some((hit.range(), replacement(&hit)?))).collect();
        self.apply(edits);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.edits.sort_unstable_by_key(|(range, _)| range.start);
        let mut edited = Vec::with_capacity(self.text.len());
        let mut done = 0;
        for (range, replacement) in self.edits {
            edited.extend(&self.text[done.min(range.start)..range.start]);
            edited.extend(replacement.bytes());
            done = done.max(range.end);
        }
        edited.extend(&self.text[done..]);
        edited
    }
}

impl<'t> Hit<'t> {
    pub fn at(text: &'t [u8], range: Range<usize>) -> Option<Self> {
        let before = &text[..range.start];
        let after = &text[range.end..];
        Some(Self { before, text: str::from_utf8(&text[range]).ok()?, after })
    }

    pub fn range(&self) -> Range<usize> {
        self.before.len()..self.before.len() + self.text.len()
    }

    /// No letter or digit touches it.
    pub fn is_word(&self) -> bool {
        !self.before.last().into_iter().chain(self.after.first()).any(u8::is_ascii_alphanumeric)
    }
}

pub fn hits<'t>(pattern: &Regex, text: &'t [u8]) -> impl Iterator<Item = Hit<'t>> {
    pattern.captures_iter(text).filter_map(|groups| Hit::at(text, groups.iter().flatten().last()?.range()))
}

/// Compiles a fixed pattern over ASCII, in which `^` and `$` are a line's ends and white space is insignificant.
pub fn pattern(source: &str) -> Regex {
    let mut builder = RegexBuilder::new(source);
    builder
        .unicode(false)
        .multi_line(true)
        .crlf(true)
        .ignore_whitespace(true)
        .build()
        .expect("a fixed pattern")
}
