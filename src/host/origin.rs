//! Which host a piece of text is from: `collect` headers, shell prompts and journal lines.

use std::fmt;

use memchr::{memchr, memchr2, memrchr2};

use crate::reader::row::{Row, after, leading, word_after};
use crate::types::HostName;
use crate::types::words::printable;

/// The version of the archives that `collect` writes, and the newest that can be read.
pub const COLLECT_FORMAT: u32 = 1;

pub(super) const HEADER: &str = "# ncclscope collect format ";

/// `clush -b` and `dshbak` put it around the names of hosts.
pub(super) const RULE: &str = "---------------";

/// How one of `collect`'s commands or files turned out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Missing,
    Refused,
    Failed,
    TimedOut,
}

impl Outcome {
    const ALL: [Self; 5] = [Self::Ok, Self::Missing, Self::Refused, Self::Failed, Self::TimedOut];
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Missing => "missing",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::TimedOut => "timed-out",
        })
    }
}

/// One thing that `collect` tried.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Probe {
    pub command: String,
    pub outcome: Outcome,
}

impl Probe {
    /// The first line of an archive member.
    pub fn header(&self, host: &HostName) -> String {
        let command = printable(&self.command);
        format!("{HEADER}{COLLECT_FORMAT} host={host} status={} command={command}", self.outcome)
    }
}

pub(super) enum Section {
    Collected { format: u32, host: Option<HostName>, probe: Probe },
    Prompt(Option<HostName>),
}

impl Section {
    pub fn host(&self) -> Option<&HostName> {
        match self {
            Self::Collected { host, .. } | Self::Prompt(host) => host.as_ref(),
        }
    }
}

/// Reads a line that starts one command's output.
pub(super) fn section(row: &Row) -> Option<Section> {
    match row.text.strip_prefix(HEADER) {
        Some(header) => collected(header),
        None => prompt(row.text),
    }
}

fn collected(header: &str) -> Option<Section> {
    let status = word_after(header, " status=").unwrap_or_default();
    let outcome = Outcome::ALL.into_iter().find(|outcome| outcome.to_string() == status);
    let command = after(header, " command=").unwrap_or_default().to_owned();
    Some(Section::Collected {
        format: leading(header)?,
        host: word_after(header, " host=").map(HostName::short),
        probe: Probe { command, outcome: outcome.unwrap_or(Outcome::Failed) },
    })
}

/// `user@host:~$ command` and `[user@host dir]# command`, perhaps after `(venv) `.
fn prompt(text: &str) -> Option<Section> {
    const REMOTE: [&str; 12] = [
        "ssh", "srun", "mpirun", "mpiexec", "pdsh", "clush", "kubectl", "oc", "docker", "ansible", "cat",
        "less",
    ];
    let text = text.strip_prefix('(').and_then(|rest| after(rest, ") ")).unwrap_or(text);
    let rest = text.strip_prefix('[').unwrap_or(text).trim_start_matches(is_name_char).strip_prefix('@')?;
    let (host, rest) = rest.split_at(rest.find(|c| !is_name_char(c))?);
    let (folder, command) = rest.split_once(['$', '#'])?;
    let plausible = !host.is_empty()
        && (folder.starts_with(':') && !folder.trim_end().contains(' ') || folder.ends_with(']'))
        && (command.is_empty() || command.starts_with(' '));
    // `cat` may show a file from anywhere, unless the file is the system's own.
    let system_file =
        ["/proc/", "/etc/", "/var/log/", "/usr/share/"].iter().any(|path| command.contains(path));
    let mut programs = command.split_whitespace().filter(|&word| word != "sudo");
    let remote =
        programs.any(|word| REMOTE.contains(&word) && !(system_file && matches!(word, "cat" | "less")));
    plausible.then(|| Section::Prompt(if remote { None } else { named(host) }))
}

pub(super) fn is_rule(text: &str) -> bool {
    matches!(text.strip_prefix(RULE), Some("" | "-"))
}

/// `gpu[01-04] (4)`, the line after a rule. The list stands for each of its hosts.
pub(super) fn heading(text: &str) -> Option<Section> {
    let list = text.split_once(" (").map_or(text, |(list, _)| list);
    let is_list = list.split([',', '[', ']']).all(|part| part.chars().all(is_host_char));
    (is_list && is_numbered_name(list)).then(|| Section::Prompt(Some(list.into())))
}

/// `gpu01: text`, as pdsh and clush write it. Only a name with a digit can be told from a tool's own `key: value`.
pub(super) fn host_prefix(line: &str) -> Option<(HostName, &str)> {
    let (name, rest) = line.split_at(line.find(|c| !is_host_char(c))?);
    let rest = rest.strip_prefix(": ")?;
    is_numbered_name(name).then(|| (HostName::short(name), rest))
}

fn is_numbered_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase()) && name.contains(|c: char| c.is_ascii_digit())
}

fn is_host_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.')
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn named(host: &str) -> Option<HostName> {
    let address = host.split('.').all(|part| part.parse::<u8>().is_ok());
    Some(HostName::short(host)).filter(|name| !address && !matches!(name.as_str(), "localhost" | ""))
}

/// The host of `Sep 21 09:59:59 HOST kernel: ...`, or of the same with an ISO 8601 time.
pub(super) fn journal_host(text: &str) -> Option<HostName> {
    let mut words = text.split_whitespace();
    let first = words.next()?;
    let is_time =
        |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.matches(':').count() >= 2;
    let stamped = is_time(first) && first.contains('T')
        || first.chars().all(char::is_alphabetic)
            && words.next()?.parse::<u8>().is_ok()
            && is_time(words.next()?);
    let host = words.next()?;
    let program = words.next()?;
    let is_program = program == "kernel:" || program.ends_with("]:");
    if stamped && is_program && host.chars().all(is_name_char) { named(host) } else { None }
}

/// A place in each line of `text` that may be a prompt. An `@` alone is no marker, since metrics such as `Acc@1` have it.
pub fn prompts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let at = from + memchr(b'@', &text[from..])?;
            let sign = at + memchr2(b'$', b'#', &text[at..])?;
            let ending = memrchr2(b'\n', b'\r', &text[at..sign]);
            from = ending.map_or(sign, |ending| at + ending);
            if ending.is_none() {
                return Some(at);
            }
        }
    })
}
