//! Offers each line to the readers that may want it, keeping one set of readers for each host.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::origin::{self, COLLECT_FORMAT, Origin};
use super::readings::{Format, Reader, Readings};
use super::row::Row;
use super::{
    cufile_config, cufile_log, fabric_manager, facts, gdscheck, ib_ports, kernel, lscpu, lspci, nccl_tests,
    numactl, nvlink, partitions, ras_json, ras_text, smi_query, smi_topo,
};
use crate::types::{HostName, InputKind, Line};

const FORMATS: [Format; 17] = [
    cufile_config::FORMAT,
    cufile_log::FORMAT,
    fabric_manager::FORMAT,
    facts::FORMAT,
    gdscheck::FORMAT,
    ib_ports::FORMAT,
    kernel::FORMAT,
    lscpu::FORMAT,
    lspci::FORMAT,
    nccl_tests::FORMAT,
    numactl::FORMAT,
    nvlink::FORMAT,
    partitions::FORMAT,
    ras_json::FORMAT,
    ras_text::FORMAT,
    smi_query::FORMAT,
    smi_topo::FORMAT,
];

/// Evidence from further hosts in one input is skipped.
const MOST_HOSTS: usize = 16_384;

struct Markers {
    automaton: AhoCorasick,
    /// For each marker, its format's place in [`FORMATS`].
    formats: Vec<usize>,
}

static MARKERS: LazyLock<Markers> = LazyLock::new(|| {
    let marked = |(index, format): (usize, &Format)| format.markers.iter().map(move |&text| (index, text));
    let (formats, texts): (Vec<_>, Vec<_>) = FORMATS.iter().enumerate().flat_map(marked).unzip();
    let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(texts);
    Markers { automaton: automaton.expect("a few short literals"), formats }
});

/// Whether `bytes` may hold the output of any host tool.
pub fn has_markers(bytes: &[u8]) -> bool {
    MARKERS.automaton.is_match(bytes)
}

/// A reader that has taken a line, and the last line that it still wants to see.
struct Awake {
    reader: Box<dyn Reader>,
    until: u64,
}

#[derive(Default)]
struct Host {
    readers: [Option<Awake>; FORMATS.len()],
    readings: Readings,
}

impl Host {
    fn offer(&mut self, row: &Row, marked: u32) -> bool {
        let mut taken = false;
        for (index, (slot, format)) in self.readers.iter_mut().zip(&FORMATS).enumerate() {
            if slot.as_ref().is_some_and(|awake| awake.until < row.number()) {
                *slot = None;
            }
            let until = row.number().saturating_add(format.reach);
            if let Some(awake) = slot {
                if awake.reader.take(row, &mut self.readings) {
                    (awake.until, taken) = (until, true);
                }
            } else if marked >> index & 1 == 1 {
                let mut reader = (format.reader)();
                if reader.take(row, &mut self.readings) {
                    (*slot, taken) = (Some(Awake { reader, until }), true);
                }
            }
        }
        taken
    }
}

#[derive(Default)]
pub(super) struct Dispatcher {
    hosts: BTreeMap<Option<HostName>, Host>,
    /// The host that the last prompt or `collect` header named.
    current: Option<HostName>,
    /// Whether a prompt ran its command on some other, unnamed host.
    went_elsewhere: bool,
    /// Whether the lines belong to a member of an archive too new to read.
    skipping: bool,
}

impl Dispatcher {
    /// Returns whether the line made any difference.
    pub fn offer(&mut self, file: &Arc<str>, line: &Line) -> bool {
        let content: Cow<str> = match line.text.is_ascii() {
            true => line.text.as_str().into(),
            false => line.text.replace('\u{a0}', " ").into(),
        };
        let row = Row::new(file, line, &content);
        let opens_section = origin::of_section(&row).map(|origin| self.open_section(origin, &row)).is_some();
        if self.skipping {
            return opens_section;
        }
        let markers = MARKERS.automaton.find_overlapping_iter(row.text);
        let marked = markers.fold(0, |mask, found| mask | 1 << MARKERS.formats[found.pattern()]);
        let name = self.current.clone().or_else(|| (marked != 0).then(|| origin::journal_host(row.text))?);
        let taken = match self.hosts.get_mut(&name) {
            Some(host) => host.offer(&row, marked),
            None => marked != 0 && self.offer_to_new_host(name, &row, marked),
        };
        taken || opens_section
    }

    fn offer_to_new_host(&mut self, name: Option<HostName>, row: &Row, marked: u32) -> bool {
        let mut host = Host::default();
        let taken = self.hosts.len() < MOST_HOSTS && host.offer(row, marked);
        if taken {
            self.hosts.insert(name, host);
        }
        taken
    }

    fn open_section(&mut self, origin: Origin, row: &Row) {
        self.current = origin.host().cloned();
        self.went_elsewhere |= self.current.is_none();
        self.skipping = matches!(origin, Origin::Collected { format, .. } if format > COLLECT_FORMAT);
        if self.hosts.len() >= MOST_HOSTS && !self.hosts.contains_key(&self.current) {
            return;
        }
        let host = self.hosts.entry(self.current.clone()).or_default();
        host.readers = Default::default();
        if let Origin::Collected { format, probe, .. } = origin {
            host.readings.saw(InputKind::HostFacts);
            if self.skipping {
                host.readings.newer_format = Some(row.fact(format));
            } else {
                host.readings.probes.push(row.fact(probe));
            }
        }
    }

    pub fn finish(self) -> Vec<Readings> {
        let named = |(name, host): (_, Host)| Readings { host: name, ..host.readings };
        let mut parts: Vec<_> = self.hosts.into_iter().map(named).filter(|part| !part.is_empty()).collect();
        // `systemctl status` names its host only in the journal lines at its end.
        if matches!(&parts[..], [unnamed, _] if unnamed.host.is_none()) && !self.went_elsewhere {
            let named = parts.remove(1);
            parts[0].merge(named);
        }
        parts
    }
}
