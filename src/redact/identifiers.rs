//! Replaces UUIDs, GUIDs, MAC addresses, host hashes and serial numbers with counters of the same shape.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::editor::{Editor, pattern};
use super::ledger::{Kind, Ledger};

static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    let source = r#"(?i) ( H{8}-H{4}-H{4}-H{4}-H{12} | \bH{2}(?::H{2}){5,19}\b )
        | fabric\ UUID\ (H+\.H+)
        | (?: [gu]uid s? (?:\ for\ dev\[\d+\])? | gid | host_?hash | serial(?:[\ _]number)? | pdi | subnet_?prefix
              | unique_id | machine.id | boot.id )
          \\?["']? [\ \t]* [=:>]? [\ \t]* \\?["']? (?:0x)? ( H{4}(?::H{4}){3} | H{8,} ) \b
        | GID\ \d+\ \( (H+/H+) \)
        | NET/[\w-]+\ \( (?:\d+/)? (H{8,}) /
        | \benx (H{12}) \b"#;
    pattern(&source.replace('H', "[0-9a-f]"))
});

pub fn replace(editor: &mut Editor, ledger: &mut Ledger) {
    editor.replace(&IDENTIFIER, |hit| {
        let digits: String = hit.text.chars().filter(char::is_ascii_hexdigit).collect();
        let value = digits.trim_start_matches('0').to_ascii_lowercase();
        // Zero means none: a host outside any NVLink fabric has such a UUID.
        if value.is_empty() {
            return None;
        }
        let alias = ledger.alias(Kind::Identifier, &value, |number| number.to_string());
        let mut from_the_end = alias.chars().rev();
        let digit = |c: char| if c.is_ascii_hexdigit() { from_the_end.next().unwrap_or('0') } else { c };
        let reversed: Vec<_> = hit.text.chars().rev().map(digit).collect();
        Some(reversed.into_iter().rev().collect())
    });
}
