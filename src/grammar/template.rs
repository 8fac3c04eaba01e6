//! Literal templates, such as `Using network {network}`.
//!
//! | Piece | Matches |
//! |---|---|
//! | `{name}` | a [`Field`], by its shape |
//! | `{#}`, `{word}` | a number or id, or a word, that nobody needs |
//! | `{..}` | anything up to the next literal, or the rest of the line |
//! | `{ }` | any number of spaces |
//! | `{?…}` | what is inside, or nothing |
//! | `{{`, `}}` | a brace |

use std::sync::OnceLock;

use memchr::memmem::Finder;

use super::captures::Captures;
use super::field::{Field, Shape};

#[derive(Debug, Clone)]
enum Part {
    Literal(Literal),
    Capture(Field, Shape),
    SkipNumber,
    SkipWord,
    SkipSpaces,
    SkipText,
    /// The next so many parts may be absent.
    Optional(usize),
}

#[derive(Debug, Clone)]
struct Literal {
    bytes: Box<[u8]>,
    start: Start,
    /// Only one that follows free text is searched for.
    search: OnceLock<Box<Finder<'static>>>,
}

/// Up to 16 leading bytes, compared in one step instead of a call to `memcmp`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Start {
    bits: u128,
    mask: u128,
}

impl Start {
    fn of(bytes: &[u8]) -> Self {
        Self { bits: Self::window(bytes), mask: Self::window(&[0xff; 16][..bytes.len().min(16)]) }
    }

    /// The first 16 bytes of `text`, padded with zeros.
    pub fn window(text: &[u8]) -> u128 {
        match text.first_chunk() {
            Some(bytes) => u128::from_le_bytes(*bytes),
            None => text.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)),
        }
    }

    pub fn opens(self, window: u128) -> bool {
        window & self.mask == self.bits
    }
}

#[derive(Debug, Clone)]
pub struct Template {
    parts: Vec<Part>,
    /// It ends in a literal or `{..}`, so no field can touch a cut.
    closed: bool,
}

impl Template {
    pub fn parse(mut source: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut open_groups = Vec::new();
        let mut literal = String::new();
        let mut last_group_end = 0;
        let flush = |literal: &mut String, parts: &mut Vec<Part>| {
            if !literal.is_empty() {
                parts.push(Part::literal(&std::mem::take(literal)));
            }
        };
        while let Some(next) = source.chars().next() {
            if source.starts_with("{{") || (source.starts_with("}}") && open_groups.is_empty()) {
                literal.push(next);
                source = &source[2..];
            } else if let Some(rest) = source.strip_prefix("{?") {
                flush(&mut literal, &mut parts);
                open_groups.push(parts.len());
                parts.push(Part::Optional(0));
                source = rest;
            } else if let Some(rest) = source.strip_prefix('{') {
                flush(&mut literal, &mut parts);
                let (name, rest) = rest.split_once('}').ok_or("a `{` is never closed")?;
                parts.push(Part::named(name)?);
                source = rest;
            } else if let Some(rest) = source.strip_prefix('}') {
                flush(&mut literal, &mut parts);
                let group = open_groups.pop().ok_or("a `}` closes nothing; write `}}` for a brace")?;
                parts[group] = Part::Optional(parts.len() - group - 1);
                last_group_end = parts.len();
                source = rest;
            } else {
                literal.push(next);
                source = &source[next.len_utf8()..];
            }
        }
        flush(&mut literal, &mut parts);
        let closed =
            parts.len() > last_group_end && matches!(parts.last(), Some(Part::Literal(_) | Part::SkipText));
        if open_groups.is_empty() { Ok(Self { parts, closed }) } else { Err("a `{?` is never closed".into()) }
    }

    /// Matches any line that starts with `literal`.
    pub fn starting(literal: &str) -> Self {
        Self { parts: vec![Part::literal(literal), Part::SkipText], closed: true }
    }

    /// The text that every matching line starts with.
    pub fn leading_literal(&self) -> &[u8] {
        match self.parts.first() {
            Some(Part::Literal(literal)) => &literal.bytes,
            _ => &[],
        }
    }

    /// Whether a literal holds a whole number, as `Pattern 4,` does and `P2P` does not.
    pub fn has_literal_number(&self) -> bool {
        let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
        self.parts.iter().any(|part| match part {
            Part::Literal(literal) => {
                literal.bytes.split(|byte| !byte.is_ascii_alphanumeric()).any(is_number)
            }
            _ => false,
        })
    }

    pub fn start(&self) -> Start {
        Start::of(self.leading_literal())
    }

    /// Whether `message[..len]` matches. The bytes after `len` are only looked at to save bounds checks.
    ///
    /// Other text follows a line that is `cut`, so there the template must end in a literal or `{..}`:
    /// a field that touches the cut may hold anything.
    pub fn matches(&self, message: &[u8], len: usize, cut: bool, captures: &mut Captures) -> bool {
        captures.rewind(Default::default());
        run(&self.parts, message, len, 0, captures)
            .is_some_and(|end| if cut { self.closed } else { end == len })
    }
}

impl Part {
    fn literal(text: &str) -> Self {
        Self::Literal(Literal {
            bytes: text.as_bytes().into(),
            start: Start::of(text.as_bytes()),
            search: OnceLock::new(),
        })
    }

    fn named(name: &str) -> Result<Self, String> {
        Ok(match name {
            "#" => Self::SkipNumber,
            "word" => Self::SkipWord,
            " " => Self::SkipSpaces,
            ".." => Self::SkipText,
            _ => name
                .parse()
                .map(|field| Self::Capture(field, field.shape()))
                .map_err(|error| error.to_string())?,
        })
    }
}

/// Matches `parts` from `at`, and returns where they end.
fn run(parts: &[Part], padded: &[u8], len: usize, mut at: usize, captures: &mut Captures) -> Option<usize> {
    let message = &padded[..len];
    let mut index = 0;
    while let Some(part) = parts.get(index) {
        index += 1;
        let rest = &message[at..];
        at += match part {
            Part::Literal(Literal { bytes, start, .. }) => {
                let same = bytes.len() <= rest.len()
                    && start.opens(Start::window(&padded[at..]))
                    && (bytes.len() <= 16 || rest.starts_with(bytes));
                same.then_some(bytes.len())?
            }
            &Part::Capture(field, shape) => {
                let length = match shape {
                    Shape::Decimal => decimal(rest)?,
                    Shape::Hex => hex(rest)?,
                    Shape::Word => nonempty(span(rest, WORD))?,
                    Shape::Cpus => span(rest, CPUS),
                    Shape::Text => text(rest, parts.get(index))?,
                };
                captures.set(field, at..at + length);
                length
            }
            Part::SkipNumber if rest.starts_with(b"(nil)") => 5,
            Part::SkipNumber => {
                nonempty(span(rest, NUMBER)).inspect(|length| captures.skip(at..at + length))?
            }
            Part::SkipWord => nonempty(span(rest, WORD))?,
            Part::SkipSpaces => rest.iter().take_while(|&&byte| byte == b' ').count(),
            Part::SkipText => text(rest, parts.get(index))?,
            &Part::Optional(length) => {
                let before = captures.progress();
                let end = run(&parts[index..index + length], padded, len, at, captures);
                index += length;
                if end.is_none() {
                    captures.rewind(before);
                }
                end.map_or(0, |end| end - at)
            }
        };
    }
    Some(at)
}

const WORD: u8 = 1;
const NUMBER: u8 = 2;
const CPUS: u8 = 4;
const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut index = 0;
    while index < 256 {
        let byte = index as u8;
        let word = byte.is_ascii_alphanumeric() || byte == b'_';
        let number = byte.is_ascii_hexdigit() || matches!(byte, b'x' | b'-' | b'.');
        let cpus = matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b',' | b'-');
        classes[index] = (word as u8 * WORD) | (number as u8 * NUMBER) | (cpus as u8 * CPUS);
        index += 1;
    }
    classes
};

fn span(text: &[u8], class: u8) -> usize {
    text.iter().position(|&byte| CLASSES[usize::from(byte)] & class == 0).unwrap_or(text.len())
}

fn nonempty(length: usize) -> Option<usize> {
    (length > 0).then_some(length)
}

fn text(rest: &[u8], next: Option<&Part>) -> Option<usize> {
    match next {
        Some(Part::Literal(literal)) => {
            literal.search.get_or_init(|| Box::new(Finder::new(&literal.bytes).into_owned())).find(rest)
        }
        _ => Some(rest.len()),
    }
}

fn decimal(text: &[u8]) -> Option<usize> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let digits = text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    (1..=19).contains(&digits).then_some(sign + digits)
}

fn hex(text: &[u8]) -> Option<usize> {
    let first = if text.starts_with(b"0x") { 2 } else { 0 };
    match text[first..].iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')).count() {
        digits @ 1..=16 => Some(first + digits),
        _ => text.starts_with(b"(nil)").then_some(5),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(template: &str, message: &str, cut: bool) -> Option<String> {
        let template = Template::parse(template).unwrap();
        let message = message.as_bytes();
        let mut captures = Captures::default();
        template.matches(message, message.len(), cut, &mut captures).then(|| {
            captures
                .to_fields(message)
                .iter()
                .map(|(field, text)| format!("{field}={text}"))
                .collect::<Vec<_>>()
                .join(" ")
        })
    }

    #[test]
    fn optional_parts_capture_only_when_whole() {
        let template = "Channel {channel}{?/{connector}} :";
        assert_eq!(fields(template, "Channel 03/1 :", false).unwrap(), "channel=03 connector=1");
        assert_eq!(fields(template, "Channel 03 :", false).unwrap(), "channel=03");
        assert_eq!(fields("a{? {rank}x} {count}", "a 5", false).unwrap(), "count=5");
    }

    #[test]
    fn trailing_text_is_no_match() {
        assert_eq!(fields("rank {rank}", "rank 1step 5", false), None);
    }

    #[test]
    fn a_field_that_touches_a_cut_is_not_trusted() {
        assert_eq!(fields("rank {rank}", "rank 1", true), None);
        assert_eq!(fields("rank {rank}{? done}", "rank 1", true), None);
        assert_eq!(fields("rank {rank} done", "rank 1 donenode01", true).unwrap(), "rank=1");
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(Template::parse("{rnak}").unwrap_err(), "`rnak` is not the name of a field");
        assert!(Template::parse("a {rank").is_err());
    }
}
