//! Replaces tokens, passwords and keys, known by their name or by their shape.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::editor::{Editor, Hit, pattern};
use super::ledger::{Kind, Ledger};

/// A name must end in the telling word, since training logs are full of `tokenizer` and `max_tokens`.
/// After any other `key`, such as `--input_key`, the value must look like one too.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?: (?i: token | secret | passw(?:or)?d | passphrase | credentials? | (?:api|access|secret|private|account)[_-]?key(?:_id)? )
        | _KEY | _PASS | _AUTH )";
    let source = r#"NAME \\?["']? (?: \ * [=:] | \ \.{3,}\  ) \ * (?: \\?" ([^"\\\r\n\x00]+) | ' ([^'\r\n\x00]+) | ([^\s"'\\,;&)}\x00]+) )
        | --[\w-]*NAME \ + ([^\s"'\x00-][^\s"'\x00]*)
        | (?i: [_-]key | \blogin (?:\ --\w+)* | secret_access_key | Authorization:\ token ) \\?["']? [\ =:.]+ \\?["']? ([A-Za-z0-9+/]{24,} [\w+/=-]*)
        | \b(?: login | sshpass | mysql ) \b [^\r\n|;&]{0,120}? \ -p\ ? ["']? ([^\s"'\x00-][^\s"'\x00]*)
        | \b(?: curl | wget ) \b [^\r\n|;&]{0,200}? \ (?:-u|--user)[\ =] ["']? [^\s:]+ : ([^\s"'\x00]+)
        | \blogin\ \S+\ password\ (\S+)
        | \b(?:Bearer|Basic)\ ([\w.~+/=-]{16,})
        | ://([^/@\s\x00]+:[^/@\s\x00]+)@
        | [?&](?:sig|Signature|X-Amz-Signature)=([\w%+/=-]+)
        | \b( (?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|nvapi-|wandb_v1_|AIza)[\w-]{20,} | A[KS]IA[A-Z0-9]{16}
              | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+ )"#;
    pattern(&source.replace("NAME", name))
});
static PRIVATE_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"BEGIN\ [A-Z\ ]*PRIVATE\ KEY----- ([^\x00]*?) -----END\ "));

/// The lines of a key whose end is cut off, each perhaps after a launcher's prefix.
static CUT_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"BEGIN\ [A-Z\ ]*PRIVATE\ KEY-----
        ( (?: \r?\n? [^\n\x00]{0,120}? [A-Za-z0-9+/=]{40,} )* (?: \r?\n [A-Za-z0-9+/=]+ (?mR:$) )? )",
    )
});

pub fn replace(editor: &mut Editor, ledger: &mut Ledger) {
    let mut alias = |secret: &str| ledger.alias(Kind::Secret, secret, |number| format!("secret{number}"));
    for key in [&PRIVATE_KEY, &CUT_KEY] {
        editor.replace(key, |hit| {
            (!hit.text.is_empty()).then(|| alias(hit.text) + &"\n".repeat(hit.text.matches('\n').count()))
        });
    }
    editor.replace(&SECRET, |hit| (!is_no_secret(hit)).then(|| alias(hit.text)));
}

/// Flags, placeholders, and the counts and rates of a language model's tokens.
fn is_no_secret(&Hit { before, text: value, .. }: &Hit<'_>) -> bool {
    let longest_count = if before.ends_with(b"token: ") { 12 } else { 5 };
    (value.parse::<f64>().is_ok() && (value.len() <= longest_count || value.contains('.')))
        || value.starts_with(['<', '$', '*', '[', '{'])
        || ["none", "null", "true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
}
