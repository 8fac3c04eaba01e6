//! Finds log lines inside JSON strings.
//!
//! Works a line at a time rather than on a parsed document, because exports come as JSON Lines, as one
//! pretty-printed array, behind a prefix, or cut short.

use std::fmt;

use memchr::{memchr, memchr2, memmem};
use serde::de::{Deserializer, Visitor};

use super::envelope::names_a_message;
use super::pasted::has_message;

/// Where structured loggers put a traceback, beside the message.
const TRACEBACKS: [&[u8]; 3] = [b"exc_info", b"exception", b"stack_trace"];

/// A string that is a value, with its quotes, and the key just before it.
struct Value<'a> {
    key: Option<&'a [u8]>,
    quoted: &'a [u8],
}

impl Value<'_> {
    fn is_message(&self) -> bool {
        self.key.is_some_and(names_a_message) || self.is_traceback()
    }

    fn is_traceback(&self) -> bool {
        self.quoted.starts_with(b"\"Traceback (most") && self.key.is_some_and(|key| TRACEBACKS.contains(&key))
    }

    fn mentions_nccl(&self) -> bool {
        has_message(self.quoted)
    }
}

/// Whether this line shows that the input is a JSON export.
pub fn holds_a_log_line(line: &[u8]) -> bool {
    let is_object = line.trim_ascii_start().starts_with(b"{");
    json_part(line).is_some_and(|(_, json)| {
        values(json)
            .any(|value| value.mentions_nccl() || value.is_traceback() || (is_object && value.is_message()))
    })
}

/// The log text in `line`, with carriage returns between its lines.
pub fn messages(line: &[u8]) -> Option<Vec<u8>> {
    let (prefix, json) = json_part(line)?;
    let all: Vec<_> = values(json).collect();
    let chosen: Vec<_> = if all.iter().any(Value::is_message) {
        all.iter().filter(|value| value.is_message()).collect()
    } else if all.iter().any(Value::mentions_nccl)
        || matches!(all[..], [Value { key: None, .. }] if json[0] == b'"')
    {
        all.iter().filter(|value| value.quoted.contains(&b' ')).collect()
    } else {
        return None;
    };
    let mut text = prefix.to_vec();
    append_lines(chosen.into_iter().map(|value| value.quoted), false, &mut text);
    Some(text)
}

/// Appends the strings that can be decoded, with carriage returns for their line feeds and between them.
fn append_lines<'a>(strings: impl Iterator<Item = &'a [u8]>, trims: bool, text: &mut Vec<u8>) {
    let first = text.len();
    for quoted in strings {
        let start = text.len();
        if serde_json::Deserializer::from_slice(quoted).deserialize_bytes(Appender(text)).is_ok() {
            let line_feeds = text[start..].iter().rev().take_while(|&&byte| trims && byte == b'\n').count();
            text.truncate(text.len() - line_feeds);
            text.push(b'\r');
        }
    }
    text.truncate(first.max(text.len().saturating_sub(1)));
    text[first..].iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b'\r' } else { *byte });
}

/// Takes a JSON string's bytes, whether or not they are UTF-8.
struct Appender<'t>(&'t mut Vec<u8>);

impl Visitor<'_> for Appender<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Splits off what a launcher put before the JSON.
fn json_part(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.trim_ascii();
    match line {
        _ if line.starts_with(b"\"")
            && memmem::find(line, b"\",\"").is_some()
            && !line.ends_with(b"}")
            && !line.ends_with(b",") =>
        {
            None
        }
        [b'"', ..] | [b'{', ..] | [b'[', b'{' | b'"' | b'[' | b' ', ..] => Some((&[], line)),
        [.., b'}'] => memmem::find(line, b"{\"").map(|start| line.split_at(start)),
        _ => None,
    }
}

fn values(mut rest: &[u8]) -> impl Iterator<Item = Value<'_>> {
    std::iter::from_fn(move || {
        let mut key = None;
        loop {
            let start = memchr(b'"', rest)?;
            let follows_key = rest[..start].trim_ascii() == b":";
            let mut end = start + 1;
            loop {
                end += memchr2(b'"', b'\\', rest.get(end..)?)?;
                if rest[end] == b'"' {
                    break;
                }
                end += 2;
            }
            let quoted = &rest[start..=end];
            rest = &rest[end + 1..];
            if !rest.trim_ascii_start().starts_with(b":") {
                return Some(Value { key: if follows_key { key } else { None }, quoted });
            }
            key = Some(&quoted[1..quoted.len() - 1]);
        }
    })
}

/// Appends the text on one line of a notebook: an element of a list of lines, or all strings of a notebook on one line.
pub fn append_notebook_output(line: &[u8], text: &mut Vec<u8>) {
    // Most lines are one string, whose end then needs no search.
    let alone = line.trim_ascii_end();
    if let [b'"', inside @ .., b'"'] = alone.strip_suffix(b",").unwrap_or(alone)
        && memchr(b'"', inside).is_none()
    {
        let bare = inside.strip_suffix(b"\\n").unwrap_or(inside);
        if memchr(b'\\', bare).is_none() {
            return text.extend_from_slice(bare);
        }
        return append_lines([&alone[..inside.len() + 2]].into_iter(), true, text);
    }
    let is_text = |value: &Value<'_>| value.key.is_none_or(|key| key == b"text");
    append_lines(values(line).filter(is_text).map(|value| value.quoted), true, text);
}
