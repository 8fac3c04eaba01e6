//! Replaces host names, also where a splice glued them to other text or cut them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;
use rustc_hash::FxHashMap;

use super::editor::{Edit, Editor, HIDDEN, Hit, hits, pattern};
use super::host_search::{DOTTED, Found, LIST, is_numa_node};
use super::ledger::{Kind, Ledger};
use crate::model::Model;
use crate::types::{HostName, expand_hosts, host_list};

static PREFIX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([\w-]+:\d+) (?: :\d+\ \[-?\d+\]\  | :\d+\ NCCL\  | \ NCCL\ DIAG )"));

/// Stands for a piece of a name.
const PIECE: &str = "cut";
const SHORTEST_PIECE: usize = 8;
const LONGEST_NAME: usize = 255;

/// A host may have one of these names, but so has much else: they are replaced only where a host must stand.
const EVERYDAY_WORDS: &[&str] = &[
    "api", "app", "cpu", "cuda", "default", "dev", "docker", "docs", "gpu", "host", "linux", "local", "main",
    "master", "nccl", "net", "node", "none", "nvidia", "python", "rank", "root", "server", "test", "torch",
    "train", "unknown", "user", "worker", "www",
];

pub struct Hosts {
    /// All are equally long, so that none is the tail of another, and they sort as the names do.
    aliases: FxHashMap<String, String>,
    domains: BTreeSet<String>,
    /// The names of the hosts that have a process with each id.
    by_pid: FxHashMap<u32, Vec<HostName>>,
    names: BTreeSet<String>,
    by_lower_case: FxHashMap<String, String>,
    /// Finds names, their pieces, and domains.
    searcher: Option<AhoCorasick>,
}

impl Hosts {
    pub fn new(Found { hosts, domains }: Found, model: &Model) -> Self {
        let is_taken = |stem: &&str| hosts.iter().any(|host| host.as_str().starts_with(stem));
        let stem = ["host", "anon"].into_iter().find(|stem| !is_taken(stem)).unwrap_or("redacted");
        let width = hosts.len().to_string().len().max(2);
        let aliases = hosts.iter().zip(1..).map(|(host, n)| (host.to_string(), format!("{stem}{n:0width$}")));
        let names: BTreeSet<_> = hosts.iter().map(HostName::to_string).collect();
        let mut by_pid = FxHashMap::<_, Vec<_>>::default();
        for process in model.processes.iter() {
            by_pid.entry(process.pid).or_default().push(model[process.host].name.clone());
        }
        let sought = names.iter().flat_map(|name| pieces(name).chain([name.as_str()]));
        let sought: BTreeSet<_> =
            sought.chain(domains.iter().filter(|name| name.contains('.')).map(String::as_str)).collect();
        let searcher = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .match_kind(MatchKind::LeftmostLongest)
            .build(sought)
            .ok();
        let by_lower_case = names.iter().map(|name| (name.to_ascii_lowercase(), name.clone())).collect();
        Self { aliases: aliases.collect(), domains, by_pid, names, by_lower_case, searcher }
    }

    fn alias(&self, name: &str, ledger: &mut Ledger) -> Option<String> {
        self.aliases.get(name).map(|alias| ledger.alias(Kind::Host, name, |_| alias.clone()))
    }

    pub fn replace_in_prefixes(&self, editor: &mut Editor, ledger: &mut Ledger) {
        let edits = hits(&PREFIX, editor.text()).filter_map(|hit| self.in_prefix(&hit, ledger)).collect();
        editor.apply(edits);
    }

    /// A name that extends a host's, or is its tail, does so in the copy too, so that it is repaired alike.
    fn in_prefix(&self, hit: &Hit<'_>, ledger: &mut Ledger) -> Option<Edit> {
        let (printed, pid) = hit.text.rsplit_once(':')?;
        let start = hit.before.len();
        let end = start + printed.len();
        if let Some(alias) = self.alias(printed, ledger) {
            return Some((start..end, alias));
        }
        let with_pid = pid.parse().ok().and_then(|pid| self.by_pid.get(&pid)).into_iter().flatten();
        if let Some(whole) = with_pid.map(HostName::as_str).find(|host| host.ends_with(printed)) {
            return Some((start..end, self.alias(whole, ledger)?[1..].to_owned()));
        }
        let mut starts = printed.len().saturating_sub(LONGEST_NAME)..printed.len();
        if let Some(at) = starts.find(|&at| self.aliases.contains_key(&printed[at..])) {
            let cut = self.cut_name_at_end(&printed[..at]);
            let alias = self.alias(&printed[at..], ledger)?;
            return Some((start + at - cut..end, if cut > 0 { format!("{PIECE}{alias}") } else { alias }));
        }
        let is_nccl = hit.after.iter().take(24).any(|&byte| byte == b'N');
        if !is_nccl {
            return None;
        }
        let whole = self.names.iter().find(|host| host.ends_with(printed))?;
        Some((start..end, self.alias(whole, ledger)?[1..].to_owned()))
    }

    /// How many bytes at the end of `text` are the start of a name, but not a whole one.
    fn cut_name_at_end(&self, text: &str) -> usize {
        let starts_a_name = |piece: &&str| {
            self.names
                .range(piece.to_string()..)
                .next()
                .is_some_and(|name| name.starts_with(piece) && name != piece)
        };
        let pieces =
            (text.len().saturating_sub(LONGEST_NAME)..text.len().saturating_sub(3)).map(|at| &text[at..]);
        pieces.into_iter().find(starts_a_name).map_or(0, str::len)
    }

    pub fn replace(&self, editor: &mut Editor, ledger: &mut Ledger) {
        let mut lists = FxHashMap::default();
        editor.replace(&LIST, |hit| {
            lists.entry(hit.text.to_owned()).or_insert_with(|| self.list(hit.text, ledger)).clone()
        });
        editor.replace(&DOTTED, |hit| {
            let (host, domain) =
                hit.text.split_once('.').filter(|(_, domain)| self.domains.contains(*domain))?;
            Some(format!("{}.{}", self.alias(host, ledger)?, domain_alias(domain, ledger)))
        });
        let found = self.searcher.iter().flat_map(|searcher| searcher.find_iter(editor.text()));
        let found = found.filter_map(|found| Hit::at(editor.text(), found.range()));
        let edits = found.filter_map(|hit| Some((hit.range(), self.anywhere(&hit, ledger)?))).collect();
        editor.apply(edits);
    }

    fn list(&self, list: &str, ledger: &mut Ledger) -> Option<String> {
        let (start, _) = list.split_once('[')?;
        self.names.range(start.to_owned()..).next().filter(|name| name.starts_with(start))?;
        let hosts = expand_hosts(list).ok()?;
        // `gpu[1]` is an index.
        let is_index = hosts.len() == 1 && list.len() == start.len() + 3;
        if is_index || !hosts.iter().all(|host| self.aliases.contains_key(host.as_str())) {
            return None;
        }
        let aliases =
            hosts.iter().filter_map(|host| Some(self.alias(host.as_str(), ledger)?.as_str().into()));
        Some(host_list(&aliases.collect::<Vec<_>>()))
    }

    fn anywhere(&self, hit: &Hit<'_>, ledger: &mut Ledger) -> Option<String> {
        let in_another_case = || self.by_lower_case.get(&hit.text.to_ascii_lowercase());
        let name = self.names.get(hit.text).or_else(in_another_case).map_or(hit.text, String::as_str);
        if name != hit.text && !name.contains(|c: char| c.is_ascii_digit()) && name.len() < 5 {
            return None;
        } else if !self.aliases.contains_key(name) {
            return Some(if name.contains('.') { domain_alias(name, ledger) } else { PIECE.into() });
        }
        let has_letter = name.contains(|c: char| c.is_ascii_alphabetic());
        let has_digit = name.contains(|c: char| c.is_ascii_digit());
        let is_host = if !has_letter && name.len() < SHORTEST_PIECE {
            false
        } else if name.len() > 2 && starts_a_cut_prefix(hit) {
            true
        } else if (!has_digit && name.len() < 3)
            || EVERYDAY_WORDS.contains(&name.to_ascii_lowercase().as_str())
        {
            hit.is_word() && stands_for_a_host(hit)
        } else {
            (hit.is_word() || name.len() >= if has_digit { 5 } else { 10 }) && !is_numa_node(hit)
        };
        if is_host { self.alias(name, ledger) } else { None }
    }
}

fn domain_alias(domain: &str, ledger: &mut Ledger) -> String {
    ledger.alias(Kind::Domain, domain, |number| format!("site{number}.example"))
}

/// A process id follows, or the next line's host where the id was to come.
fn starts_a_cut_prefix(hit: &Hit<'_>) -> bool {
    matches!(hit.after, [HIDDEN, ..] | [b':', HIDDEN, ..] | [b':', b'0'..=b'9', b'0'..=b'9' | HIDDEN, ..])
}

fn stands_for_a_host(hit: &Hit<'_>) -> bool {
    const BEFORE: &[&str] =
        &["@", "error: ", " ON ", "on node ", "peer ", "=[", "ADDR=", "NAME=", "host=", "  : "];
    const AFTER: &[&str] = &["<", ": rank ", ": Test ", " pid ", " kernel: ", " device "];
    let has_pid = matches!(hit.after, [b':', b'0'..=b'9', ..]) && hit.before.ends_with(b"[");
    has_pid
        || BEFORE.iter().any(|text| hit.before.ends_with(text.as_bytes()))
        || AFTER.iter().any(|text| hit.after.starts_with(text.as_bytes()))
}

/// The starts and the tails of a name that are long enough to be nothing else.
fn pieces(name: &str) -> impl Iterator<Item = &str> {
    let lengths = SHORTEST_PIECE.max(name.len() / 2)..name.len().min(LONGEST_NAME);
    let both =
        lengths.flat_map(move |length| [name.get(..length), name.get(name.len() - length..)]).flatten();
    // A container's name is hexadecimal, as pointers are.
    both.filter(|piece| {
        piece.bytes().any(|b| b.is_ascii_digit())
            && !piece.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-')
    })
}
