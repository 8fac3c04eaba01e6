//! Reads pipes on threads of their own, since a quiet pipe must not hold up snapshots or Ctrl-C.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::source::{Source, Start};
use super::{Intake, TICK};
use crate::input::Unreadable;
use crate::types::HostName;

/// What a pipe holds on Linux.
pub const CHUNK_BYTES: usize = 64 << 10;
/// The job goes on writing while a snapshot is judged, up to 64 MiB.
pub const CHUNKS_QUEUED: usize = 1024;

type Chunk = io::Result<Vec<u8>>;

pub fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_char_device())
}

/// The next bytes that `reader` has, or nothing at its end.
pub fn read_chunk(reader: &mut impl Read, buffer: &mut [u8]) -> Option<Chunk> {
    loop {
        match reader.read(buffer) {
            Ok(0) => return None,
            Ok(read) => return Some(Ok(buffer[..read].to_vec())),
            Err(error) if can_retry(&error) => {}
            Err(error) => return Some(Err(error)),
        }
    }
}

/// Another program may have made a shared pipe or terminal non-blocking; then this waits a moment.
pub fn can_retry(error: &io::Error) -> bool {
    if error.kind() == io::ErrorKind::WouldBlock {
        thread::sleep(Duration::from_millis(2));
    }
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

struct Pipe {
    source: Source,
    chunks: Receiver<Chunk>,
}

#[derive(Default)]
pub struct Pipes {
    open: Vec<Pipe>,
    were_any: bool,
}

impl Pipes {
    /// No path means standard input.
    pub fn open(&mut self, path: Option<PathBuf>, host: Option<HostName>) {
        let name = path.as_ref().map_or("-".into(), |path| path.to_string_lossy().into_owned());
        if self.open.iter().all(|pipe| pipe.source.name != name) {
            self.open.push(Pipe { source: Source::new(name, host), chunks: listen(path, thread::current()) });
            self.were_any = true;
        }
    }

    pub fn have_ended(&self) -> bool {
        self.were_any && self.open.is_empty()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.open.iter().map(|pipe| &pipe.source)
    }

    /// Takes what arrives for one tick.
    pub fn receive(&mut self, intake: &mut Intake<'_>, stop: &AtomicBool) {
        let until = Instant::now() + TICK;
        while !self.have_ended()
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            if !self.take_turns(intake, stop) {
                thread::park_timeout(left);
            }
        }
    }

    /// Takes what has already arrived, and no more.
    pub fn close(mut self, intake: &mut Intake<'_>, stop: &AtomicBool) {
        for _ in 0..CHUNKS_QUEUED {
            if !self.take_turns(intake, stop) {
                break;
            }
        }
        self.open.into_iter().for_each(|pipe| pipe.source.close(intake, &mut io::empty()));
    }

    /// Takes a chunk from each pipe, and says whether any had one.
    fn take_turns(&mut self, intake: &mut Intake<'_>, stop: &AtomicBool) -> bool {
        let mut any = false;
        for mut pipe in std::mem::take(&mut self.open) {
            let chunk = pipe.chunks.try_recv();
            any |= !matches!(chunk, Err(TryRecvError::Empty));
            let goes_on = match chunk {
                Ok(chunk) => pipe.take(chunk, intake),
                Err(reason) => reason == TryRecvError::Empty,
            };
            if goes_on {
                self.open.push(pipe);
            } else {
                pipe.source.close(intake, &mut Rest { chunks: pipe.chunks, chunk: Cursor::default(), stop });
            }
        }
        any
    }
}

impl Pipe {
    /// Says whether more can be taken chunk by chunk.
    fn take(&mut self, chunk: Chunk, intake: &mut Intake<'_>) -> bool {
        intake.has_grown = true;
        let goes_on = chunk.and_then(|bytes| {
            if self.source.is_open() {
                return self.source.pump(intake, &mut bytes.as_slice()).map(|()| true);
            }
            match self.source.hold(&bytes) {
                Start::Unclear => Ok(true),
                Start::Text(_) => self.source.open(intake).map(|()| true),
                Start::Packed => Ok(false),
            }
        });
        goes_on.unwrap_or_else(|error| {
            intake.unreadable.push(Unreadable::new(&self.source.name, error));
            false
        })
    }
}

fn listen(path: Option<PathBuf>, listener: Thread) -> Receiver<Chunk> {
    let (sender, chunks) = mpsc::sync_channel(CHUNKS_QUEUED);
    thread::spawn(move || {
        let send = |chunk: Chunk| {
            let goes_on = chunk.is_ok();
            let is_taken = sender.send(chunk).is_ok();
            listener.unpark();
            goes_on && is_taken
        };
        let mut reader: Box<dyn Read> = match path.map(File::open).transpose() {
            Ok(Some(file)) => Box::new(file),
            Ok(None) => Box::new(io::stdin()),
            Err(error) => {
                send(Err(error));
                return;
            }
        };
        let mut buffer = vec![0; CHUNK_BYTES];
        while read_chunk(&mut reader, &mut buffer).is_some_and(&send) {}
        drop(sender);
        listener.unpark();
    });
    chunks
}

/// The rest of a pipe, which ends early on Ctrl-C.
struct Rest<'a> {
    chunks: Receiver<Chunk>,
    chunk: Cursor<Vec<u8>>,
    stop: &'a AtomicBool,
}

impl Read for Rest<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.stop.load(Ordering::Relaxed)
        {
            match self.chunks.recv_timeout(TICK) {
                Ok(chunk) => self.chunk = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.chunk.read(buffer)
    }
}
