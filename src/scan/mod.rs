//! Turns one block of text into events. Needs nothing from any other block.

mod between;
mod clean;
mod label;
mod lists;
mod message;
mod observation;
mod prefix;
mod route;

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr2, memmem, memrchr2};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::grammar::{Captures, Grammar};
use crate::input::Block;

pub use between::{Aside, Gap};
pub use clean::clean;
pub use label::{Label, after_label};
pub use message::Event;
pub use observation::*;
pub use prefix::Level;

use prefix::{Mark, Prefix};

/// A piece of a block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn of(self, block: &[u8]) -> &[u8] {
        &block[self.start as usize..self.end as usize]
    }
}

/// A process as one block knows it.
#[derive(Debug)]
pub struct Speaker {
    pub host: Span,
    pub pid: u32,
    pub lines: u32,
    /// What stands before the host on its first line.
    pub lead: Span,
    /// The line and offset of its first message.
    pub first: (u32, u32),
}

/// An NCCL message that says something.
#[derive(Debug)]
pub struct Hit {
    /// Line feeds before it in the block.
    pub line: u32,
    /// An index into [`Scanned::speakers`], unless the prefix is lost.
    pub speaker: Option<u32>,
    pub thread: u32,
    pub device: Option<Device>,
    pub level: Level,
    /// From the host to the end of `NCCL INFO `. The message follows directly.
    pub prefix: Span,
    /// The `file:line` of a warning.
    pub location: Span,
    pub message: Span,
    pub damaged: bool,
    pub event: Event,
}

/// Everything in one block. Its lists are recycled.
#[derive(Debug, Default)]
pub struct Scanned {
    pub block: Block,
    pub speakers: Vec<Speaker>,
    pub hits: Vec<Hit>,
    pub asides: Vec<Aside>,
    pub gaps: Vec<Gap>,
    pub line_feeds: u32,
    pub nccl_lines: u32,
}

/// Text next to an NCCL message is searched for other programs' messages only if it could hold one.
const SHORTEST_GLUED_TEXT: usize = 48;
const SHORTEST_SPLICED_MESSAGE: usize = 200;

impl Scanned {
    /// Scans `self.block`, replacing the results of any earlier scan.
    pub fn scan(&mut self, grammar: &Grammar) {
        let mut block = std::mem::take(&mut self.block);
        block.shorten(clean);
        self.speakers.clear();
        self.hits.clear();
        self.asides.clear();
        self.gaps.clear();
        (self.line_feeds, self.nccl_lines) = (0, 0);
        let speakers = FxHashMap::with_capacity_and_hasher(block.bytes().len() / 512, FxBuildHasher);
        Scanner { text: block.bytes(), grammar, out: self, speakers, captures: Captures::default() }.run();
        self.block = block;
    }
}

struct Scanner<'a> {
    text: &'a [u8],
    grammar: &'a Grammar,
    out: &'a mut Scanned,
    speakers: FxHashMap<(&'a [u8], u32), u32>,
    captures: Captures,
}

impl Scanner<'_> {
    fn run(&mut self) {
        static NCCL: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new("NCCL "));
        let (text, finder) = (self.text, &*NCCL);
        let mut at = 0;
        let mut next = Mark::find(finder, text, 0);
        while let Some(mut mark) = next {
            let start = memrchr2(b'\n', b'\r', &text[at..mark.at]).map_or(at, |end| at + end + 1);
            if start > at {
                self.gap(at..start);
            }
            let end =
                memchr2(b'\n', b'\r', &text[mark.message..]).map_or(text.len(), |end| mark.message + end);
            let mut prefix = Prefix::read(text, start, mark);
            if prefix.start - start > SHORTEST_GLUED_TEXT {
                self.search_asides(start..prefix.start, start);
            }
            loop {
                next = Mark::find(finder, text, mark.message);
                let Some(spliced) = next.filter(|next| next.at < end) else { break };
                // The second host's name may have swallowed the end of the first message.
                let second = Prefix::read(text, mark.message, spliced);
                self.message(start, &prefix, mark, second.host_end, true);
                (mark, prefix) = (spliced, second);
            }
            self.message(start, &prefix, mark, end, false);
            self.out.line_feeds += u32::from(text.get(end) == Some(&b'\n'));
            at = (end + 1).min(text.len());
        }
        if at < text.len() {
            self.gap(at..text.len());
        }
    }

    fn message(&mut self, line_start: usize, prefix: &Prefix, mark: Mark, raw_end: usize, cut: bool) {
        self.out.nccl_lines += 1;
        let speaker = self.speaker(line_start, prefix);
        if matches!(mark.level, Level::Trace | Level::Call) {
            return;
        }
        let end = mark.message + message::trim_end(&self.text[mark.message..raw_end]).len();
        let (event, damaged) = message::read(self.grammar, self.text, mark, end, cut, &mut self.captures);
        let damaged = damaged || speaker.is_none();
        let may_hold_more = match event {
            Event::Unrecognised => true,
            Event::Routine | Event::Remark { .. } => raw_end - mark.message > SHORTEST_SPLICED_MESSAGE,
            _ => false,
        };
        if damaged || may_hold_more || raw_end - end > 8 {
            self.search_asides(mark.message..raw_end, line_start);
        }
        if damaged || !matches!(event, Event::Routine) {
            self.out.hits.push(Hit {
                line: self.out.line_feeds,
                speaker,
                thread: prefix.thread,
                device: prefix.device,
                level: mark.level,
                prefix: Span::new(prefix.start..mark.message),
                location: prefix.location,
                message: Span::new(mark.message..end),
                damaged,
                event,
            });
        }
    }

    fn speaker(&mut self, line_start: usize, prefix: &Prefix) -> Option<u32> {
        let (pid, host) = (prefix.pid?, prefix.start..prefix.host_end);
        let (speakers, place) = (&mut self.out.speakers, (self.out.line_feeds, prefix.start as u32));
        let index = *self.speakers.entry((&self.text[host.clone()], pid)).or_insert_with(|| {
            let lead = Span::new(line_start..prefix.start);
            speakers.push(Speaker { host: Span::new(host), pid, lines: 0, lead, first: place });
            speakers.len() as u32 - 1
        });
        speakers[index as usize].lines += 1;
        Some(index)
    }
}

/// Tells texts apart without keeping them.
pub fn fingerprint(text: &[u8]) -> u64 {
    FxBuildHasher.hash_one(text)
}
