//! One growing file, and how far it has been read.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::Intake;
use super::source::{Source, Start};
use crate::input::HEAD_BYTES;
use crate::scan::fingerprint;
use crate::types::HostName;

/// Enough to notice that a file was truncated and has grown back past the same size.
const TAIL_BYTES: u64 = 128;
/// How much more of a file is read after Ctrl-C.
const BYTES_AFTER_STOP: u64 = 4 << 20;

#[derive(Debug)]
pub struct Followed {
    /// Its latest path.
    pub path: PathBuf,
    /// The path that it had when it was first read whole.
    pub read_as: Option<PathBuf>,
    pub host: Option<HostName>,
    /// Kept for some files, so that their last lines can be read after they are renamed or removed.
    pub handle: Option<File>,
    pub state: State,
    /// Its size and time of change at the last look.
    pub stamp: (u64, i64, i64),
    offset: u64,
    tail: Vec<u8>,
}

#[derive(Debug)]
pub enum State {
    Growing(Box<Source>),
    /// To be read whole once it has stopped changing; it last did at this time.
    Packed(Instant),
    /// Packed, and read or passed over since it last changed.
    Settled,
    /// A rotated copy of a text that was read.
    Copy,
    Done,
}

impl Followed {
    pub fn new(path: PathBuf, name: String, host: Option<HostName>) -> Self {
        let state = State::Growing(Box::new(Source::new(name, host.clone())));
        Self {
            path,
            read_as: None,
            host,
            handle: None,
            state,
            stamp: (u64::MAX, 0, 0),
            offset: 0,
            tail: Vec::new(),
        }
    }

    /// Whether what was read, or the start of a copy, is no longer there.
    pub fn was_truncated(&self, file: &File) -> bool {
        matches!(self.state, State::Growing(_) | State::Copy)
            && tail_at(file, self.offset).is_none_or(|tail| tail != self.tail)
    }

    /// Reads what the file has gained. `is_new` gets a hash of the text's start, and says that it is no copy.
    pub fn read(
        &mut self,
        file: &File,
        intake: &mut Intake<'_>,
        stop: &AtomicBool,
        is_new: impl FnOnce(u64) -> bool,
    ) -> io::Result<()> {
        let State::Growing(source) = &mut self.state else { return Ok(()) };
        let end = file.metadata()?.len();
        let end_after_stop = self.offset + BYTES_AFTER_STOP;
        let mut appended = Appended { file, at: self.offset, end, end_after_stop, stop };
        if !source.is_open() {
            let mut head = Vec::new();
            appended.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
            match source.hold(&head) {
                Start::Unclear => {}
                Start::Text(start) if is_new(fingerprint(start)) => source.open(intake)?,
                Start::Text(_) => {
                    self.state = State::Copy;
                    self.offset = appended.at;
                    self.tail = tail_at(file, appended.at).unwrap_or_default();
                }
                Start::Packed => self.state = State::Packed(Instant::now()),
            }
        }
        let State::Growing(source) = &mut self.state else { return Ok(()) };
        let outcome = source.pump(intake, &mut appended);
        intake.has_grown |= appended.at > self.offset;
        self.offset = appended.at;
        self.tail = tail_at(file, appended.at).unwrap_or_default();
        outcome
    }

    pub fn close(&mut self, intake: &mut Intake<'_>) {
        if let State::Growing(source) = std::mem::replace(&mut self.state, State::Done) {
            source.close(intake, &mut io::empty());
        }
    }
}

fn tail_at(file: &File, end: u64) -> Option<Vec<u8>> {
    let mut tail = vec![0; end.min(TAIL_BYTES) as usize];
    file.read_exact_at(&mut tail, end - end.min(TAIL_BYTES)).ok().map(|()| tail)
}

/// A file up to the size that it had, so that a fast writer cannot keep the reader for ever.
struct Appended<'a> {
    file: &'a File,
    at: u64,
    end: u64,
    /// The end after Ctrl-C.
    end_after_stop: u64,
    stop: &'a AtomicBool,
}

impl Read for Appended<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end =
            if self.stop.load(Ordering::Relaxed) { self.end.min(self.end_after_stop) } else { self.end };
        let wanted = end.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        self.file.read_at(&mut buffer[..wanted], self.at).inspect(|&read| self.at += read as u64)
    }
}
