//! A message as its program's source spells it, such as `Invalid rank requested : %d/%d`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern::Pattern;

const VERBS: &str = "NET/IB: ";

static CONVERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%[-#0-9.]*(?:ll|l|z|h)?[a-zA-Z]").expect("a test compiles the pattern"));

#[derive(Debug)]
pub struct Format {
    pattern: Pattern,
    /// A literal that every matching message holds.
    pub needle: String,
    /// How many of its characters are literal. The longer of two formats that match knows the message better.
    pub weight: usize,
}

impl Format {
    pub fn new(source: &str) -> Self {
        let mut pattern = String::new();
        if source.starts_with(|first: char| first.is_ascii_alphanumeric()) {
            pattern += r"\b";
        }
        let mut literals = Vec::new();
        let mut end = 0;
        // Releases 2.29 and 2.30 name the function here, in messages that later ones print without it.
        if source.starts_with(VERBS) {
            literals.push(VERBS);
            pattern += &literal(VERBS);
            pattern += r"(?:nccl\w+: )?";
            end = VERBS.len();
        }
        for conversion in CONVERSION.find_iter(source) {
            literals.push(&source[end..conversion.start()]);
            pattern += &literal(&source[end..conversion.start()]);
            end = conversion.end();
            // People mask numbers and addresses, so any word will do for one. A leading string is a function's name.
            pattern += match conversion.as_str() {
                "%s" if conversion.start() == 0 => r"[\w./:]+",
                "%s" | "%m" if end == source.len() => ".*",
                "%s" | "%m" => ".*?",
                _ => r"\S+",
            };
        }
        literals.push(&source[end..]);
        pattern += &literal(&source[end..]);
        let pieces = literals.iter().flat_map(|literal| literal.split(':')).map(str::trim);
        Self {
            pattern: Pattern::new(&pattern),
            needle: pieces.max_by_key(|piece| piece.len()).unwrap_or_default().to_owned(),
            weight: literals.iter().map(|literal| literal.len()).sum(),
        }
    }

    /// The first place in `text` that has this format.
    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        Some(self.pattern.regex()?.find(text)?.range())
    }
}

/// Releases differ in the spaces around a colon, and a message whose last value is empty loses the one before it.
fn literal(text: &str) -> String {
    let pieces: Vec<_> = text.split(':').collect();
    let trimmed = pieces.iter().enumerate().map(|(place, &piece)| {
        let piece = if place > 0 { piece.trim_start() } else { piece };
        regex::escape(if place + 1 < pieces.len() { piece.trim_end() } else { piece })
    });
    trimmed.collect::<Vec<_>>().join(" *: *")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'t>(format: &str, text: &'t str) -> Option<&'t str> {
        Format::new(format).find(text.as_bytes()).map(|range| &text[range])
    }

    #[test]
    fn a_number_ends_the_message_and_a_string_does_not() {
        assert_eq!(found("rank %d of %#lx", "see rank 3 of 0x1f, please"), Some("rank 3 of 0x1f,"));
        assert_eq!(found("failed : %s", "it failed: no such file"), Some("failed: no such file"));
    }

    #[test]
    fn a_format_starts_at_a_word() {
        assert_eq!(found("rank %d", "crank 3"), None);
        assert_eq!(found("%s : bad root", "in AllReduce : bad root"), Some("AllReduce : bad root"));
    }
}
