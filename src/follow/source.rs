//! One growing text, fed piece by piece.

use std::io::{self, Read};

use memchr::{memchr, memmem, memrchr};

use super::Intake;
use crate::ingest::{Feed, Ingest};
use crate::input::{self, HEAD_BYTES, Unreadable};
use crate::store;
use crate::types::HostName;

/// An input's start tells how its lines are wrapped, so it is held back until there is enough of it.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    host: Option<HostName>,
    head: Vec<u8>,
    feed: Option<Feed>,
}

/// What the start of an input has shown so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start<'a> {
    Unclear,
    /// With the text up to the end of its first NCCL line, which tells it from any other log.
    Text(&'a [u8]),
    /// It can be read only as a whole: it is compressed, an archive, UTF-16, a summary or a recording.
    Packed,
}

impl<'a> Start<'a> {
    pub fn of(head: &'a [u8]) -> Self {
        let first_nccl_line =
            memmem::find(head, b" NCCL ").and_then(|at| Some(at + memchr(b'\n', &head[at..])?));
        match first_nccl_line {
            _ if !input::is_plain_text(head)
                || store::is_summary(head)
                || crate::ingest::is_recording("", head) =>
            {
                Self::Packed
            }
            Some(end) => Self::Text(&head[..end]),
            None if head.len() >= HEAD_BYTES => Self::Text(&head[..HEAD_BYTES]),
            None => Self::Unclear,
        }
    }
}

impl Source {
    pub fn new(name: String, host: Option<HostName>) -> Self {
        Self { name, host, head: Vec::new(), feed: None }
    }

    pub fn is_open(&self) -> bool {
        self.feed.is_some()
    }

    /// Adds to the start of a source that is not yet open.
    pub fn hold(&mut self, bytes: &[u8]) -> Start<'_> {
        self.head.extend_from_slice(bytes);
        Start::of(&self.head)
    }

    pub fn open(&mut self, intake: &mut Intake<'_>) -> io::Result<()> {
        let head = std::mem::take(&mut self.head);
        let mut text = head.strip_prefix(input::BYTE_ORDER_MARK).unwrap_or(&head);
        self.feed =
            Some(intake.ingest.open(&self.name, &text[..text.len().min(HEAD_BYTES)], self.host.clone()));
        self.pump(intake, &mut text)
    }

    pub fn pump(&mut self, intake: &mut Intake<'_>, reader: &mut dyn Read) -> io::Result<()> {
        self.feed.as_mut().map_or(Ok(()), |feed| intake.ingest.pump(feed, reader))
    }

    /// Lets a snapshot see the whole lines that are held back.
    pub fn preview(&self, fork: &mut Ingest<'_>) {
        if let Some(end) = memrchr(b'\n', &self.head)
            && Start::of(&self.head) == Start::Unclear
        {
            fork.read_stream(&self.name, &mut &self.head[..=end], self.host.as_ref());
        }
    }

    /// Ends the source. If it was never opened, what is held back is read with `rest` as any input is.
    pub fn close(self, intake: &mut Intake<'_>, rest: &mut dyn Read) {
        intake.has_grown = true;
        let problems: Vec<Unreadable> = match self.feed {
            Some(feed) => return intake.ingest.close(feed),
            None => intake.ingest.read_stream(&self.name, &mut self.head.chain(rest), self.host.as_ref()),
        };
        intake.unreadable.extend(problems);
    }
}
