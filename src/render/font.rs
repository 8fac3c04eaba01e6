//! Fonts, and the width of text without a font library.

use crate::types::words::{counted, printable};

/// Helvetica's advances for the characters from space to `~`, in hundredths of the font size.
const ADVANCES: [u8; 95] = [
    28, 28, 36, 56, 56, 89, 67, 19, 33, 33, 39, 58, 28, 33, 28, 28, 56, 56, 56, 56, 56, 56, 56, 56, 56, 56,
    28, 28, 58, 58, 58, 56, 102, 67, 67, 72, 72, 67, 61, 78, 72, 28, 50, 67, 56, 83, 72, 78, 67, 78, 72, 67,
    61, 72, 67, 94, 67, 67, 61, 28, 28, 28, 47, 56, 33, 56, 56, 50, 56, 56, 28, 56, 56, 22, 22, 50, 22, 83,
    56, 56, 56, 56, 33, 50, 28, 56, 50, 72, 50, 50, 50, 33, 26, 33, 58,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Font {
    pub size: i32,
    pub bold: bool,
    /// A class of `picture.css`, or nothing for the ink colour.
    pub class: &'static str,
}

impl Font {
    pub const TITLE: Self = Self { size: 21, bold: true, class: "" };
    pub const HEADING: Self = Self { size: 14, bold: true, class: "" };
    pub const BODY: Self = Self { size: 13, bold: false, class: "" };
    pub const NAME: Self = Self { size: 13, bold: true, class: "" };
    pub const SMALL: Self = Self { size: 11, bold: false, class: "muted" };
    pub const TINY: Self = Self { size: 9, bold: false, class: "muted" };

    pub const fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    /// Red, if the text names something with a finding.
    pub fn alarmed(self, is_faulty: bool) -> Self {
        if is_faulty { self.class("alarm") } else { self }
    }

    /// Errs on the wide side, since the viewer may pick another font.
    pub fn width(self, text: &str) -> i32 {
        let advance =
            |c: char| ADVANCES.get((c as usize).wrapping_sub(32)).map_or(100, |&own| i64::from(own));
        let hundredths: i64 = text.chars().map(advance).sum();
        let allowance = if self.bold { 113 } else { 104 };
        (hundredths * i64::from(self.size) * allowance / 10_000).min(1 << 20) as i32 + 1
    }

    /// Breaks text into lines of at most `width`. A longer word loses its middle.
    pub fn wrap(self, text: &str, width: i32) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        for word in text.split_whitespace().map(|word| shorten(word, (width / self.size) as usize)) {
            match lines.last_mut() {
                Some(line) if self.width(line) + self.width(&word) + self.size / 3 <= width => {
                    *line += &format!(" {word}");
                }
                _ => lines.push(word),
            }
        }
        lines
    }
}

/// At most `most` characters. The middle goes, because names differ at their ends.
pub fn shorten(text: &str, most: usize) -> String {
    let characters: Vec<_> = printable(text).chars().collect();
    if characters.len() <= most {
        return characters.into_iter().collect();
    }
    let head = most / 2;
    let tail = &characters[characters.len() - most.saturating_sub(head + 1)..];
    characters[..head].iter().chain(&['…']).chain(tail).collect()
}

/// `16,384`.
pub fn grouped(count: usize) -> String {
    let digits = count.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// `16,384 ranks`.
pub fn many(count: usize, noun: &str) -> String {
    counted(count, noun).replacen(&count.to_string(), &grouped(count), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_both_ends() {
        assert_eq!(shorten("trainer-worker-0017", 11), "train…-0017");
        assert_eq!(shorten("gpu01", 11), "gpu01");
    }

    #[test]
    fn thousands_are_grouped() {
        assert_eq!([many(16384, "rank"), many(1, "host")], ["16,384 ranks", "1 host"]);
    }

    #[test]
    fn wrapped_lines_fit() {
        let lines = Font::BODY.wrap(&format!("some words {} and more of them", "W".repeat(90)), 120);
        assert!(lines.len() > 2 && lines.iter().all(|line| Font::BODY.width(line) <= 120), "{lines:?}");
    }
}
