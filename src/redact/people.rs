//! Replaces user names, mail addresses, and the folders of paths that are not the system's.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;

use super::Document;
use super::editor::{Editor, Hit, hits, pattern};
use super::ledger::{Kind, Ledger};

static USER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"/(?:home|Users|users)/(?:\d+/)? ([A-Za-z][\w.-]*) | (?:\b|_)(?:USER|USERNAME|LOGNAME|ACCOUNT)=["']? ([A-Za-z][\w.-]*)
        | (?: \b(?:UserId|GroupId|Account|user|username)= | \b[ug]id=\d+\( | ^User(?:name)?\ *:\ + | --(?:user(?:name)?|account)[\ =]
            | \blogin\b [^\r\n|;&]{0,120}? \ -u\ + | [Ll]ogged\ in\ as:?\  | wandb\.ai/ | (?i:entity) ["']? (?: \ *[=:]\ * | \ \.{3,}\  ) ["']?
          ) ([A-Za-z][\w.-]*\w)
        | ([A-Za-z][\w.-]*) @[\w.-]+ (?::[~/]|\ [^\s\]]+\][$\#])"#,
    )
});
/// W&B names the team after the user.
static TEAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"logged\ in\ as:\ \S+\ \( ([\w.-]+) \)"));
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?: ^ | [\s"'`=(\[{<>,;:|] | file:// | \ -[A-Z] ) ( ~?/[A-Za-z_.][\w.+@-]* (?: /+ [\w.+@\x80-\xff-]+ )+ )"#,
    )
});
static EMAIL: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w.+-]+ @ (?:[A-Za-z0-9-]+\.)+ [a-z]{2,}\b"));

/// Paths below these are the same at every site, and tell which library or device is meant.
const SYSTEM_FOLDERS: &[&str] =
    &["bin", "dev", "etc", "lib", "lib64", "opt", "proc", "pytorch", "run", "sbin", "sys", "usr", "var"];
const FILE_ENDINGS: &[&str] = &[
    "c", "cc", "conf", "cpp", "cu", "cuh", "err", "go", "h", "hpp", "json", "log", "out", "py", "sh", "so",
    "toml", "txt", "xml", "yaml", "yml",
];
/// Accounts that name nobody, and words that stand where one may.
const GENERIC_USERS: &[&str] = &[
    "admin",
    "app",
    "cuda",
    "data",
    "default",
    "dev",
    "ec2-user",
    "gpu",
    "jovyan",
    "local",
    "nccl",
    "node",
    "nvidia",
    "None",
    "null",
    "authorize",
    "settings",
    "ray",
    "root",
    "runner",
    "test",
    "ubuntu",
    "user",
    "users",
    "worker",
];

pub struct People(Option<AhoCorasick>);

impl People {
    pub fn find(documents: &[Document]) -> Self {
        let names = documents
            .iter()
            .flat_map(|document| hits(&USER, &document.text).chain(hits(&TEAM, &document.text)))
            .map(|hit| hit.text);
        let names: BTreeSet<_> =
            names.filter(|name| name.len() > 2 && !GENERIC_USERS.contains(name)).collect();
        Self(AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(names).ok())
    }

    pub fn replace(&self, editor: &mut Editor, ledger: &mut Ledger) {
        let found = self.0.iter().flat_map(|searcher| searcher.find_iter(editor.text()));
        let words = found.filter_map(|found| Hit::at(editor.text(), found.range())).filter(Hit::is_word);
        let edits = words.map(|hit| (hit.range(), user_alias(hit.text, ledger))).collect();
        editor.apply(edits);
    }
}

fn user_alias(name: &str, ledger: &mut Ledger) -> String {
    ledger.alias(Kind::User, name, |number| format!("person{number}"))
}

pub fn is_file_ending(ending: &str) -> bool {
    FILE_ENDINGS.contains(&ending)
}

pub fn replace_emails(editor: &mut Editor, ledger: &mut Ledger) {
    // `user@host.domain:~` is a prompt, whose host must stay the same as elsewhere.
    editor.replace(&EMAIL, |hit| {
        (!hit.after.starts_with(b":")).then(|| user_alias(hit.text, ledger) + "@site.example")
    });
}

pub fn replace_paths(editor: &mut Editor, ledger: &mut Ledger) {
    let edit = |hit: Hit<'_>| {
        let start = hit.before.len();
        let folder = private_part(hit.text)?;
        Some((
            start..start + folder.len(),
            ledger.alias(Kind::Path, folder, |number| format!("/folder{number}")),
        ))
    };
    let edits = hits(&PATH, editor.text()).filter_map(edit).collect();
    editor.apply(edits);
}

/// All but a Python package's own folders, or but the name of a source, library or settings file.
fn private_part(path: &str) -> Option<&str> {
    let path = path.trim_end_matches('.');
    if path.split('/').nth(1).is_some_and(|top| SYSTEM_FOLDERS.contains(&top)) {
        return None;
    }
    let (folder, name) = path.rsplit_once('/')?;
    let package = ["/site-packages/", "/dist-packages/"].iter().find_map(|mark| path.find(mark));
    let file = name.split('.').skip(1).any(is_file_ending).then_some(folder.len());
    Some(&path[..package.or(file).unwrap_or(path.len())]).filter(|part| !part.is_empty())
}
