//! Holds the text that NCCL did not print until the input ends, in case it is XML or a host tool's output.

use std::sync::Arc;

use memchr::{memchr, memchr_iter, memrchr2};

use super::{Document, ProcessLog};
use crate::scan::Gap;
use crate::types::{InputKind, Line, Text};
use crate::{host, topo};

/// How much of a job's own output is searched for host evidence and benchmark tables.
const KEPT_OF_A_LOG: usize = 4 << 20;
/// How much is kept of XML, or of an input that starts as host evidence. cuFile's log stops at 32 MB.
const KEPT_OF_A_DOCUMENT: usize = 64 << 20;

#[derive(Debug, Clone, Default)]
pub(super) struct OtherText {
    xml: Option<InputKind>,
    bytes: Vec<u8>,
    /// The line number at which each piece starts, and its end in `bytes`.
    pieces: Vec<(u32, usize)>,
    limit: usize,
    full: bool,
}

impl OtherText {
    pub fn new(head: &[u8]) -> Self {
        let is_markup = memchr_iter(b'<', head)
            .any(|at| [&b"<system"[..], b"<graph", b"<cpu"].iter().any(|tag| head[at..].starts_with(tag)));
        let xml = is_markup.then(|| topo::sniff(&String::from_utf8_lossy(head))).flatten();
        Self { xml, limit: if xml.is_some() { KEPT_OF_A_DOCUMENT } else { KEPT_OF_A_LOG }, ..Self::default() }
    }

    /// `processes` are those seen so far.
    pub fn add(&mut self, gaps: &[Gap], first_line: u32, block: &[u8], processes: &[ProcessLog]) {
        for gap in gaps {
            if self.full {
                return;
            }
            let text = gap.text.of(block);
            self.bytes.extend_from_slice(text);
            if self.bytes.len() > self.limit && self.limit == KEPT_OF_A_LOG {
                let no_job_yet =
                    processes.first().is_none_or(|process| process.first.offset > KEPT_OF_A_LOG as u64);
                if no_job_yet && host::has_markers(&self.bytes[..KEPT_OF_A_LOG]) {
                    self.limit = KEPT_OF_A_DOCUMENT;
                }
            }
            if self.bytes.len() > self.limit {
                self.full = true;
                self.bytes
                    .truncate(memrchr2(b'\n', b'\r', &self.bytes[..self.limit]).map_or(0, |end| end + 1));
            }
            self.pieces.push((first_line.saturating_add(gap.line), self.bytes.len()));
        }
    }

    pub fn into_document(self, file: &Arc<str>) -> Option<Document> {
        match self.xml {
            Some(InputKind::NcclGraph) => Some(Document::Graph(self.text(file))),
            Some(_) => Some(Document::Topology(self.text(file))),
            None if self.bytes.is_empty() || !host::has_markers(&self.bytes) => None,
            None => Some(host::relevant(self.text(file)))
                .filter(|text| !text.lines.is_empty())
                .map(Document::Host),
        }
    }

    /// Blank lines are left out, since a block may end before or after one.
    fn text(&self, file: &Arc<str>) -> Text {
        let (mut lines, mut start) = (Vec::new(), 0);
        for &(first_line, end) in &self.pieces {
            let end = end.clamp(start, self.bytes.len());
            let mut rest = &self.bytes[start..end];
            let mut number = u64::from(first_line);
            while !rest.is_empty() {
                let (line, after) = rest.split_at(memchr(b'\n', rest).map_or(rest.len(), |end| end + 1));
                let parts = line
                    .split(|byte| matches!(byte, b'\n' | b'\r'))
                    .filter(|part| !part.trim_ascii().is_empty());
                lines.extend(
                    parts.map(|part| Line { number, text: String::from_utf8_lossy(part).into_owned() }),
                );
                (rest, number) = (after, number + 1);
            }
            start = end;
        }
        Text { file: file.clone(), lines }
    }
}
