//! Picks XML and tools' output out of the text that NCCL did not print, as it streams by.

use memchr::{memchr_iter, memchr2, memrchr2};

use crate::scan::Scanned;
use crate::summary::{Document, InputLog, PassedOver};
use crate::text::lossy;
use crate::types::{InputKind, Line, Text};
use crate::{host, input, job_tools, topo};

/// How much is kept of one input. cuFile's log stops at 32 MB.
const MOST_BYTES: usize = 64 << 20;

/// A line that some reader may want holds one of these.
pub fn markers() -> Vec<&'static str> {
    host::markers().chain(job_tools::markers()).collect()
}

/// It needs no other block, so it is done on the pool.
pub fn mark_prompts(scanned: &mut Scanned) {
    for gap in &scanned.gaps {
        let places = host::prompts(gap.text.of(scanned.block.bytes()));
        scanned.markers.extend(places.map(|at| gap.text.start + at as u32));
    }
    scanned.markers.sort();
}

/// A table that breaks off has no footer. It is given up after so many lines of other programs' output.
const PATIENCE: u32 = 2000;

pub struct Sieve {
    xml: Option<InputKind>,
    kept: Text,
    bytes: usize,
    /// The number of the line at which the next block starts.
    next_line: u32,
    /// Up to this line, XML's reader or a host tool's wants every line.
    wanted_until: u64,
    /// The same for the readers of a job's tools, which say when they are done.
    jobs_until: u64,
    /// Lines between NCCL's that were offered since one was last kept.
    refused: u32,
    hosts: host::Dispatcher,
    jobs: job_tools::Dispatcher,
}

/// Readers cannot be copied, but the lines that they took bring new ones to the same state.
impl Clone for Sieve {
    fn clone(&self) -> Self {
        let mut hosts = host::Dispatcher::default();
        let mut jobs = job_tools::Dispatcher::default();
        let lines = if self.xml.is_none() { &self.kept.lines[..] } else { &[] };
        for line in lines {
            hosts.offer(&self.kept.file, line);
            jobs.offer(&self.kept.file, line, true);
        }
        Self { kept: self.kept.clone(), hosts, jobs, ..*self }
    }
}

impl Sieve {
    /// `head` is the start of the input, which tells XML from other text.
    pub fn new(name: &str, head: &[u8]) -> Self {
        let opens_xml =
            |at: usize| [&b"<system"[..], b"<graph", b"<cpu"].iter().any(|tag| head[at..].starts_with(tag));
        let xml = memchr_iter(b'<', head)
            .any(opens_xml)
            .then(|| topo::sniff(&String::from_utf8_lossy(head)))
            .flatten();
        let wanted_until = if xml.is_some() { u64::MAX } else { 0 };
        Self {
            xml,
            kept: Text::new(name, ""),
            bytes: 0,
            next_line: 1,
            wanted_until,
            jobs_until: 0,
            refused: 0,
            hosts: host::Dispatcher::default(),
            jobs: job_tools::Dispatcher::default(),
        }
    }

    pub fn add(&mut self, scanned: &Scanned) {
        let first_line = self.next_line;
        self.next_line = first_line.saturating_add(scanned.line_feeds);
        let mut markers = &scanned.markers[..];
        let block = scanned.block.bytes();
        let mut after_gap = 0;
        let mut reached = u64::from(first_line);
        for gap in &scanned.gaps {
            let end = gap.text.end as usize;
            let mut at = gap.text.start as usize;
            let mut number = u64::from(first_line) + u64::from(gap.line);
            if reached <= self.jobs_until {
                self.offer_leads(&block[after_gap.min(at)..at], number);
            }
            while at < end && self.bytes <= MOST_BYTES {
                markers = &markers[markers.iter().take_while(|&&marker| (marker as usize) < at).count()..];
                if number > self.wanted_until.max(self.jobs_until) {
                    let Some(marker) =
                        markers.first().map(|&marker| marker as usize).filter(|&marker| marker < end)
                    else {
                        break;
                    };
                    let start = memrchr2(b'\n', b'\r', &block[at..marker]).map_or(at, |last| at + last + 1);
                    number += memchr_iter(b'\n', &block[at..start]).count() as u64;
                    at = start;
                }
                let stop = memchr2(b'\n', b'\r', &block[at..end]).map_or(end, |length| at + length);
                self.refused =
                    self.refused.saturating_add(u32::from(!block[at..stop].trim_ascii().is_empty()));
                let is_marked = markers.first().is_some_and(|&marker| (marker as usize) < stop);
                self.offer(number, &block[at..stop], is_marked);
                number += u64::from(block.get(stop) == Some(&b'\n'));
                at = stop + 1;
            }
            after_gap = end;
            reached = number;
        }
        if reached <= self.jobs_until {
            self.offer_leads(&block[after_gap..], u64::from(first_line) + u64::from(scanned.line_feeds));
        }
    }

    /// Offers what stands before NCCL's message on each of its lines: nccl-tests prints a row in parts, and
    /// NCCL's line may follow any of them. `next` is the number of the line at the end of `text`.
    fn offer_leads(&mut self, text: &[u8], next: u64) {
        let first = next - memchr_iter(b'\n', text).count() as u64;
        for (number, line) in (first..).zip(input::lines(text)) {
            if number > self.jobs_until || self.bytes > MOST_BYTES {
                return;
            }
            if let Some(lead) = job_tools::part_before_message(line) {
                self.offer(number, lead, true);
            }
        }
    }

    /// Blank lines are left out, since a block may end before or after one.
    fn offer(&mut self, number: u64, text: &[u8], may_be_marked: bool) {
        if text.trim_ascii().is_empty() {
            return;
        }
        let line = Line { number, text: lossy(&job_tools::without_environment(text)).into_owned() };
        // Readers make no-break spaces plain, which may bring a marker out.
        if self.xml.is_some() || self.is_taken(&line, may_be_marked || !text.is_ascii()) {
            self.bytes += text.len();
            self.kept.lines.push(line);
        }
    }

    fn is_taken(&mut self, line: &Line, may_be_marked: bool) -> bool {
        let is_for_hosts = may_be_marked || line.number <= self.wanted_until;
        let reach = if is_for_hosts { self.hosts.offer(&self.kept.file, line) } else { None };
        let is_taken = self.jobs.offer(&self.kept.file, line, may_be_marked).or(reach).is_some();
        if let Some(reach) = reach {
            self.wanted_until = self.wanted_until.max(line.number.saturating_add(reach));
        }
        if is_taken {
            self.refused = 0;
        }
        self.jobs_until = if self.refused < PATIENCE { self.jobs.wanted_until() } else { 0 };
        is_taken
    }

    pub fn finish(self, log: &mut InputLog) {
        if self.bytes > MOST_BYTES {
            log.passed_over = Some(PassedOver::DocumentTail);
        }
        log.document = match self.xml {
            Some(InputKind::NcclGraph) => Some(Document::Graph(self.kept)),
            Some(_) => Some(Document::Topology(self.kept)),
            None if self.kept.lines.is_empty() => None,
            None => Some(Document::Host(self.kept)),
        };
    }
}
