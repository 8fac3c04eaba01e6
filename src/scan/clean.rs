//! Removes what a terminal would not show.

use memchr::memchr2;

const ESCAPE: u8 = 0x1b;

/// Drops escape sequences and turns zero bytes into carriage returns, in place, and returns the new length.
///
/// Zero bytes fill the holes that processes leave when they overwrite one debug file.
pub fn clean(text: &mut [u8]) -> usize {
    let Some(mut read) = memchr2(ESCAPE, 0, text) else { return text.len() };
    let mut written = read;
    while read < text.len() {
        match text[read] {
            0 => text[read] = b'\r',
            _ => read += escape_length(&text[read..]),
        }
        let plain = memchr2(ESCAPE, 0, &text[read..]).unwrap_or(text.len() - read);
        text.copy_within(read..read + plain, written);
        read += plain;
        written += plain;
    }
    written
}

/// Never reaches past the end of the line.
fn escape_length(text: &[u8]) -> usize {
    match text {
        [_, b'[', rest @ ..] => {
            let parameters = rest.iter().take_while(|byte| (0x20..0x40).contains(*byte)).count();
            2 + parameters + usize::from(rest.get(parameters).is_some_and(|byte| (0x40..0x7f).contains(byte)))
        }
        [_, b'(', b'A'..=b'Z', ..] => 3,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn colours_go_and_lines_stay() {
        let mut text = b"\x1b[1;34ma\x1b[0m\0b\x1b[\nc\x1b".to_vec();
        let length = super::clean(&mut text);
        assert_eq!(&text[..length], b"a\rb\nc");
    }
}
