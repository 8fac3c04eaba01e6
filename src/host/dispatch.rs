//! Offers each line to the readers that may want it, keeping one set of readers for each host.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::origin::{self, COLLECT_FORMAT, Section};
use super::readings::{Format, Readings};
use super::{
    cufile_config, cufile_log, fabric_manager, facts, gdscheck, ib_ports, kernel, lscpu, lspci, numactl,
    nvlink, partitions, smi_query, smi_topo,
};
use crate::reader::row::plain_spaces;
use crate::reader::{Formats, Marked, Readers, Row};
use crate::types::{HostName, InputKind, Line, expand_hosts};

static FORMATS: [Format; 14] = [
    cufile_config::FORMAT,
    cufile_log::FORMAT,
    fabric_manager::FORMAT,
    facts::FORMAT,
    gdscheck::FORMAT,
    ib_ports::FORMAT,
    kernel::FORMAT,
    lscpu::FORMAT,
    lspci::FORMAT,
    numactl::FORMAT,
    nvlink::FORMAT,
    partitions::FORMAT,
    smi_query::FORMAT,
    smi_topo::FORMAT,
];
static SEARCH: LazyLock<Formats<Readings>> = LazyLock::new(|| Formats::new(&FORMATS));

/// Evidence from further hosts in one input is skipped.
const MOST_HOSTS: usize = 16_384;

/// A line that starts a tool's output, or says whose output follows, holds one of these, unless it is a prompt.
pub fn markers() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().flat_map(|format| format.markers).copied().chain([origin::RULE])
}

#[derive(Default)]
struct Host {
    readers: Readers<Readings>,
    readings: Readings,
}

#[derive(Default)]
pub struct Dispatcher {
    /// By name, or by the host list of a `clush -b` heading.
    hosts: BTreeMap<Option<HostName>, Host>,
    /// The host that the last prompt, heading or `collect` header named.
    current: Option<HostName>,
    /// Whether a prompt ran its command on some other, unnamed host.
    went_elsewhere: bool,
    /// Whether the lines belong to a member of an archive too new to read.
    skipping: bool,
    /// The line of the latest rule that may open a heading of `clush -b` or `dshbak`.
    rule_at: Option<u64>,
}

impl Dispatcher {
    /// If the line made a difference, returns how many more lines are wanted even without a marker.
    pub fn offer(&mut self, file: &Arc<str>, line: &Line) -> Option<u64> {
        let content = plain_spaces(&line.text);
        let row = Row::new(file, line, &content);
        if origin::is_rule(row.text) {
            self.rule_at = Some(line.number);
            return Some(1);
        }
        let follows_rule = self.rule_at == line.number.checked_sub(1);
        let heading = if follows_rule { origin::heading(row.text) } else { None };
        let opened =
            heading.or_else(|| origin::section(&row)).map(|section| self.open_section(section, &row));
        if self.skipping {
            return opened.map(|()| 0);
        }
        if let Some((name, rest)) = origin::host_prefix(&content) {
            let row = Row::new(file, line, rest);
            if let Some(reach) = self.offer_to(Some(name), &row, SEARCH.marked(row.text)) {
                return Some(reach);
            }
        }
        let marked = SEARCH.marked(row.text);
        let name = self.current.clone().or_else(|| marked.any().then(|| origin::journal_host(row.text))?);
        self.offer_to(name, &row, marked).or(opened.map(|()| 0))
    }

    fn offer_to(&mut self, name: Option<HostName>, row: &Row, marked: Marked) -> Option<u64> {
        if let Some(host) = self.hosts.get_mut(&name) {
            return host.readers.offer(&SEARCH, row, marked, &mut host.readings);
        }
        if !marked.any() || self.hosts.len() >= MOST_HOSTS {
            return None;
        }
        let mut host = Host::default();
        let reach = host.readers.offer(&SEARCH, row, marked, &mut host.readings)?;
        self.hosts.insert(name, host);
        Some(reach)
    }

    fn open_section(&mut self, section: Section, row: &Row) {
        self.current = section.host().cloned();
        self.went_elsewhere |= self.current.is_none();
        self.skipping = matches!(section, Section::Collected { format, .. } if format > COLLECT_FORMAT);
        if self.hosts.len() >= MOST_HOSTS && !self.hosts.contains_key(&self.current) {
            return;
        }
        let host = self.hosts.entry(self.current.clone()).or_default();
        host.readers = Readers::default();
        if let Section::Collected { format, probe, .. } = section {
            host.readings.saw(InputKind::HostFacts);
            if self.skipping {
                host.readings.newer_format = Some(row.cite(format));
            } else {
                host.readings.probes.push(row.cite(probe));
            }
        }
    }

    pub(super) fn finish(self) -> Vec<Readings> {
        let mut parts = Vec::new();
        for (name, host) in self.hosts.into_iter().filter(|(_, host)| !host.readings.is_empty()) {
            let Some(list) = name else {
                parts.push(host.readings);
                continue;
            };
            let names = expand_hosts(list.as_str()).unwrap_or_else(|_| vec![list]);
            let names = names.into_iter().take(MOST_HOSTS.saturating_sub(parts.len()));
            parts.extend(names.map(|name| Readings { host: Some(name), ..host.readings.clone() }));
        }
        // `systemctl status` names its host only in the journal lines at its end.
        if matches!(&parts[..], [unnamed, _] if unnamed.host.is_none()) && !self.went_elsewhere {
            let named = parts.remove(1);
            parts[0].merge(named);
        }
        parts
    }
}
