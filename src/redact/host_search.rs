//! Finds the names of hosts: those of the job, and those that only launchers, peers or domains give away.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Document;
use super::editor::{Hit, hits, pattern};
use crate::model::Model;
use crate::types::{HostName, expand_hosts};

/// What stands here is a host, whatever it looks like.
static SURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"srun:\ error:\ ([\w.-]+):\ task | (?:JOB|STEP)\ [\w.+]+\ ON\ ([\w.-]+) | Node\ failure\ on\ ([\w.-]+)
        | slurmstepd-([\w.-]+): | PID\ \d+\ on\ node\ ([\w.-]+) | Pid\ +\d+\ on\ +([\w.-]+)\ +device
        | Data\ for\ node:\ ([\w.-]+) | Local\ host:\ +([\w.-]+) | remote\ peer\ ([\w.-]+)<\d
        | (?:addr|remote)=\[([\w.-]+)\]: | \ host\ +:\ ([\w.-]+) | Hostname\ *:\ ([\w.-]+)
        | net\ bw:\ \S+\ rank\ \d+\ \(([\w.-]+)\) | RPC\ timeout\ from\ ([\w.-]+)
        | \b(?:MASTER_ADDR|HOSTNAME|SLURMD_NODENAME)=([\w.-]+) | \w@([\w.-]+)(?::[~/]|\ [^\s\]]+\][$\#])",
    )
});

/// What stands here is a host, or a list of hosts, if it looks like one.
static PROBABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?: (?i: (?:\b|_) (?: host(?:s|name|names|list)? | node_?(?:name|list) | firstnode | rdzv.endpoint
                               | master(?:.addr(?:ess)?)? | head.node ) ) \\?["']? (?:\ *[=:]\ *|\ ) \[? \\?["']?
              | \ -[Hw]\  | \bon\ node\  | \bnodes\  | \b(?:tcp|ssh|c10d|etcd):// | \[pod/ | The\ node\ ' | runs\ nccl-tests\ on\ 
            ) ( (?: [A-Za-z0-9.-] | _[A-Za-z] | \[[\d,-]+\] | (?::\d+)?,\b )+ )
        | \[ ([\w.-]+) : \ * \d+ \ * (?::\d+:\ *\d+)? \]
        | ([\w.-]+) (?: :\ rank\ \d+\ (?:died|exited) | :\ Test\ (?:NCCL|CUDA|HIP)\  | \ pid\ \d+:\ Test | \ kernel:\  | <\d+> )
        | :\d\d(?:[.+][\d:+]+)?\ ([\w.-]+)\ [\w-]+\[\d+\]:
        | ^ ([A-Za-z][\w.-]*) :\ [\w-]+:\d+:\d+\ \[
        | \b\d{5,}\. ([A-Za-z][\w-]*) | \b (ip-\d+-\d+-\d+-\d+)"#,
    )
});

pub static DOTTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[A-Za-z0-9][\w-]* (?:\.[A-Za-z0-9][A-Za-z0-9-]*)+"));
pub static LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z][\w-]* (?:\[\d[\d,-]*\][\w-]*)+"));
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z][A-Za-z0-9-]*\d"));

/// Endings that no file name or Python module is likely to have.
const TOP_LEVEL: &[&str] = &[
    "ai",
    "at",
    "au",
    "be",
    "br",
    "ca",
    "ch",
    "cloud",
    "cluster",
    "cn",
    "com",
    "corp",
    "cz",
    "de",
    "dk",
    "edu",
    "es",
    "eu",
    "fi",
    "fr",
    "gov",
    "hk",
    "il",
    "internal",
    "io",
    "it",
    "jp",
    "kr",
    "lan",
    "local",
    "localdomain",
    "mil",
    "net",
    "nl",
    "no",
    "nz",
    "org",
    "ru",
    "sa",
    "se",
    "sg",
    "svc",
    "tw",
    "uk",
    "us",
];
/// Messages point to these for help.
const PUBLIC_DOMAINS: &[&str] = &[
    "nvidia.com",
    "pytorch.org",
    "github.com",
    "github.io",
    "huggingface.co",
    "readthedocs.io",
    "ray.io",
    "vllm.ai",
];
/// With a number these are devices, ranks, versions and interfaces, whatever the hosts are called.
const NEVER_FAMILIES: &[&str] = &["rank", "default", "cuda", "eth", "ib", "sm", "python", "x"];

#[derive(Debug, Default)]
pub struct Found {
    pub hosts: BTreeSet<HostName>,
    /// What follows a host's first dot.
    pub domains: BTreeSet<String>,
}

pub fn find(documents: &[Document], model: &Model, given: &[String]) -> Found {
    let mut found = Found::default();
    found.hosts.extend(model.hosts.iter().map(|host| host.name.clone()));
    given.iter().for_each(|list| found.add_list(list, |_| true));
    let texts = || documents.iter().flat_map(|document| [document.name.as_bytes(), &document.text]);
    for text in texts() {
        hits(&SURE, text).for_each(|hit| found.add(hit.text));
        // After the `%` of an IPv6 address comes an interface.
        let probable = hits(&PROBABLE, text).filter(|hit| !hit.before.ends_with(b"%")).map(|hit| hit.text);
        probable
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(|list| found.add_list(list, looks_like_a_host));
        hits(&DOTTED, text).filter(|hit| is_qualified(hit.text)).for_each(|hit| found.add(hit.text));
    }
    let stems: BTreeSet<_> =
        found.hosts.iter().filter_map(|host| stem(host.as_str())).map(str::to_owned).collect();
    texts().for_each(|text| found.add_relatives(text, &stems));
    found.hosts.retain(|host| !matches!(host.as_str(), "" | "localhost"));
    found
}

impl Found {
    fn add(&mut self, name: &str) {
        let name = name.trim_end_matches('.');
        let (host, domain) = name.split_once('.').unwrap_or((name, ""));
        if host.contains(|c: char| c.is_ascii_alphabetic()) {
            self.hosts.insert(host.into());
        }
        // A pod is named after its address, with dashes.
        if host.contains(|c: char| !c.is_ascii_digit()) && !domain.is_empty() {
            self.domains.insert(domain.to_owned());
        }
    }

    /// `a,b`, `a:8,b:8` or `gpu[01-04]`.
    fn add_list(&mut self, list: &str, accepts: fn(&str) -> bool) {
        if list.contains('[') {
            let hosts = expand_hosts(list).unwrap_or_default();
            return self.hosts.extend(hosts.into_iter().filter(|host| accepts(host.as_str())));
        }
        list.split([',', ':']).filter(|name| accepts(name)).for_each(|name| self.add(name));
    }

    /// Beside `gpu01`, `gpu07` and `gpu[08-09]` are hosts too.
    fn add_relatives(&mut self, text: &[u8], stems: &BTreeSet<String>) {
        let is_relative = |name: &str| {
            stem(name)
                .is_some_and(|stem| stems.contains(stem) && (stem.len() > 4 || name.len() > stem.len() + 1))
        };
        // `slurm-node07` ends in a relative.
        for hit in hits(&NUMBERED, text)
            .filter(|hit| !is_numa_node(hit) && !self.hosts.contains(&hit.text.into()))
            .collect::<Vec<_>>()
        {
            let starts = [0].into_iter().chain(hit.text.match_indices('-').map(|(dash, _)| dash + 1));
            self.hosts.extend(
                starts.map(|start| &hit.text[start..]).find(|name| is_relative(name)).map(HostName::from),
            );
        }
        // A log may repeat a long list on every line.
        let lists: BTreeSet<_> = hits(&LIST, text).map(|hit| hit.text).collect();
        let may_be_hosts = |list: &&str| {
            let start = list.split(|c: char| c == '[' || c.is_ascii_digit()).next().unwrap_or(list);
            stems.range(start.to_owned()..).next().is_some_and(|stem| stem.starts_with(start))
        };
        for hosts in lists.into_iter().filter(may_be_hosts).filter_map(|list| expand_hosts(list).ok()) {
            if hosts
                .iter()
                .any(|host| is_relative(host.as_str()) || (hosts.len() > 1 && self.hosts.contains(host)))
            {
                self.hosts.extend(hosts);
            }
        }
    }
}

fn stem(name: &str) -> Option<&str> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (!stem.is_empty() && stem.len() < name.len() && !NEVER_FAMILIES.contains(&stem)).then_some(stem)
}

/// lscpu and sysfs have a `node0` on every host.
pub fn is_numa_node(hit: &Hit<'_>) -> bool {
    hit.text.starts_with("node") && (hit.before.ends_with(b"NUMA ") || hit.before.ends_with(b"/node/"))
}

fn looks_like_a_host(name: &str) -> bool {
    let host = name.split('.').next().unwrap_or(name);
    let is_source_file =
        name.rsplit_once('.').is_some_and(|(_, ending)| super::people::is_file_ending(ending));
    let is_numbered =
        host.contains(|c: char| c.is_ascii_digit()) && stem(host).is_some_and(|stem| stem != "mlx5_");
    let is_compound = host.contains('-') || (host.len() > 7 && host.contains(|c: char| c.is_ascii_digit()));
    let is_named = host.starts_with(|c: char| c.is_ascii_alphanumeric()) && !host.starts_with("x86");
    (is_named && (is_numbered || is_compound) && !is_source_file) || is_qualified(name)
}

fn is_qualified(name: &str) -> bool {
    let labels: Vec<_> = name.split('.').collect();
    let [host, _, .., top] = labels[..] else { return false };
    // `model.ff.net` and `torch.distributed.local` are code.
    let is_ambiguous = matches!(top, "net" | "local" | "io" | "at" | "it" | "no" | "cluster" | "internal");
    let is_plain_word = !host.contains(|c: char| c.is_ascii_digit() || c == '-');
    let is_public = PUBLIC_DOMAINS.iter().any(|domain| name.ends_with(domain)) && is_plain_word;
    TOP_LEVEL.contains(&top)
        && !is_public
        && !(is_ambiguous && is_plain_word && !name.ends_with(".cluster.local"))
}
