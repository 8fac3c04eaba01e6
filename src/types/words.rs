//! Small helpers for writing about things.

use std::borrow::Cow;

/// `1 rank`, `2 ranks`, `2 processes`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// Writes numbers as sorted ranges: `0-3,8`.
pub fn number_ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let mut numbers: Vec<_> = numbers.into_iter().collect();
    numbers.sort_unstable();
    numbers.dedup();
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

/// `512 bytes`, `252 MiB`, `1.5 GiB`. Close sizes stay apart: 262143 MiB is not rounded to 256 GiB.
pub fn bytes(size: u64) -> String {
    match size {
        _ if size >= 1 << 30 && size.is_multiple_of(1 << 29) => {
            format!("{} GiB", size as f64 / f64::from(1 << 30))
        }
        _ if size >= 1 << 20 => format!("{} MiB", (size as f64 / f64::from(1 << 20) * 10.0).round() / 10.0),
        _ if size >= 1 << 10 && size.is_multiple_of(1 << 10) => format!("{} KiB", size >> 10),
        _ => counted(size as usize, "byte"),
    }
}

/// The longest start of `text` that fits in `most` bytes.
pub fn clip(text: &str, most: usize) -> &str {
    let end = (0..=most.min(text.len())).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    &text[..end]
}

/// Makes text from an input safe for a terminal, XML or HTML: a tab becomes a space, and every
/// other control or direction-changing character becomes U+FFFD.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if text.contains(unsafe_char) {
        text.replace('\t', " ").replace(unsafe_char, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// Quotes text from an input as one word of a POSIX shell command.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./:,=+@%".contains(&b)) {
        text.to_owned()
    } else {
        format!("'{}'", printable(text).replace('\'', r"'\''"))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let furthest = (word.len() / 3).max(2);
    // Characters that the word lacks each cost an edit, and are quick to count.
    let may_be_close = |candidate: &&str| {
        candidate.len().abs_diff(word.len()) <= furthest
            && candidate.chars().filter(|&c| !word.contains(c)).count() <= furthest
    };
    let distances = candidates
        .into_iter()
        .filter(may_be_close)
        .map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate));
    distances.min().filter(|&(distance, _)| distance <= furthest).map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_text_stays_text() {
        assert_eq!(printable("a\tb\x1b[2J"), "a b\u{fffd}[2J");
        assert_eq!(shell_word("mlx5_0"), "mlx5_0");
        assert_eq!(shell_word("$(x)'"), r"'$(x)'\'''");
    }

    #[test]
    fn numbers_fold_into_ranges() {
        assert_eq!(number_ranges([8, 0, 1, 2, 3, 3]), "0-3,8");
    }

    #[test]
    fn only_near_words_are_suggested() {
        assert_eq!(closest("gdr-of", ["gdr-off", "nic-missing"]), Some("gdr-off"));
        assert_eq!(closest("banana", ["gdr-off", "nic-missing"]), None);
    }
}
