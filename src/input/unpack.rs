//! Opens compressed streams and archives, in memory only, and decodes text to UTF-8.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Consumer, PlainFile, Stream, Unreadable};
use crate::text::utf16_encoding;

/// How much of an input is looked at to tell what it is.
pub const HEAD_BYTES: usize = 32 << 10;
/// A `.tar.gz` of gzipped logs is three deep.
const DEEPEST_NESTING: usize = 6;
/// An input may expand to this much, plus `MOST_EXPANSION` times its own size.
const FREE_EXPANSION: u64 = 1 << 30;
const MOST_EXPANSION: u64 = 500;
/// A zip's index is at its end, so one that is not a file of its own is held in memory.
const LARGEST_STREAMED_ZIP: u64 = 256 << 20;
pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

enum Packing {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Zip,
    Tar,
}

impl Packing {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Some(Self::Bzip2),
            _ if head.starts_with(ZIP_MAGIC) => Some(Self::Zip),
            _ => matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")).then_some(Self::Tar),
        }
    }
}

/// Whether an input that starts like this can be read as it is, and so piece by piece.
pub fn is_plain_text(head: &[u8]) -> bool {
    Packing::of(head).is_none() && utf16_encoding(head).is_none()
}

pub struct Unpacker<'a, 'c> {
    progress: Arc<AtomicU64>,
    /// The value of `progress` when the outermost stream was opened.
    opened_at: u64,
    expanded: Rc<Cell<u64>>,
    consume: &'a mut Consumer<'c>,
    pub problems: Vec<Unreadable>,
}

impl<'a, 'c> Unpacker<'a, 'c> {
    pub fn new(progress: Arc<AtomicU64>, consume: &'a mut Consumer<'c>) -> Self {
        Self { progress, opened_at: 0, expanded: Rc::default(), consume, problems: Vec::new() }
    }

    pub fn file(&mut self, path: &Path) {
        self.attempt(&path.to_string_lossy(), |this, name| {
            let mut file = this.outermost(Arc::new(File::open(path)?));
            let head = read_head(&mut file)?;
            if head.starts_with(ZIP_MAGIC) && file.rewind().is_ok() {
                this.zip(name, file, 0)
            } else if let Some(size) = regular_size(&file.inner)
                && is_plain_text(&head)
            {
                let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
                let counted = head.len() as u64;
                let plain = PlainFile {
                    file: file.inner.clone(),
                    text: counted - text.len() as u64..size,
                    counted,
                    progress: this.progress.clone(),
                };
                (this.consume)(Stream { name, head: text, reader: &mut text.chain(file), file: Some(plain) })
            } else {
                this.by_content(name, &head, &mut file, 0)
            }
        });
    }

    pub fn stream(&mut self, name: &str, reader: &mut dyn Read) {
        let mut reader = self.outermost(reader);
        self.attempt(name, |this, name| this.open(name, &mut reader, 0));
    }

    fn outermost<R>(&mut self, inner: R) -> Counted<R> {
        self.opened_at = self.progress.load(Ordering::Relaxed);
        self.expanded.set(0);
        Counted { inner, progress: self.progress.clone() }
    }

    fn attempt(&mut self, name: &str, work: impl FnOnce(&mut Self, &str) -> io::Result<()>) {
        if let Err(error) = work(self, name) {
            self.problems.push(Unreadable::new(name, error));
        }
    }

    fn open(&mut self, name: &str, reader: &mut dyn Read, depth: usize) -> io::Result<()> {
        if depth > DEEPEST_NESTING {
            return Err(io::Error::other(format!("archives are nested more than {DEEPEST_NESTING} deep")));
        }
        let mut head = Vec::with_capacity(HEAD_BYTES);
        match reader.take(HEAD_BYTES as u64).read_to_end(&mut head) {
            Ok(_) => self.by_content(name, &head, reader, depth),
            // What was decompressed before the stream broke is still evidence.
            Err(error) => self.by_content(name, &head, &mut Broken(error.to_string()), depth).and(Err(error)),
        }
    }

    fn by_content(&mut self, name: &str, head: &[u8], rest: &mut dyn Read, depth: usize) -> io::Result<()> {
        let mut whole = head.chain(rest);
        match Packing::of(head) {
            Some(Packing::Gzip) => self.expand(name, "gzip", flate2::read::MultiGzDecoder::new(whole), depth),
            Some(Packing::Zstd) => self.expand(name, "zstd", zstd::Decoder::new(whole)?, depth),
            Some(Packing::Xz) => Err(unsupported("xz", "xzcat")),
            Some(Packing::Bzip2) => Err(unsupported("bzip2", "bzcat")),
            Some(Packing::Zip) => {
                let mut bytes = Vec::new();
                if whole.take(LARGEST_STREAMED_ZIP).read_to_end(&mut bytes)? as u64 == LARGEST_STREAMED_ZIP {
                    return Err(io::Error::other("a zip over 256 MiB must be given as a file of its own"));
                }
                self.zip(name, Cursor::new(bytes), depth)
            }
            Some(Packing::Tar) => self.tar(name, &mut whole, depth),
            None => self.text(name, head, whole.into_inner().1),
        }
    }

    fn expand(&mut self, name: &str, format: &'static str, inner: impl Read, depth: usize) -> io::Result<()> {
        let progress = self.progress.clone();
        let expanded = self.expanded.clone();
        self.open(
            name,
            &mut Expanding { inner, format, progress, opened_at: self.opened_at, expanded },
            depth + 1,
        )
    }

    fn tar(&mut self, name: &str, reader: &mut dyn Read, depth: usize) -> io::Result<()> {
        let mut archive = tar::Archive::new(reader);
        for entry in archive.entries()? {
            let mut entry = entry?;
            let member = member_name(name, &String::from_utf8_lossy(&entry.path_bytes()));
            if entry.header().entry_type().is_file()
                && let Some(member) = member
            {
                self.attempt(&member, |this, member| this.open(member, &mut entry, depth + 1));
            }
        }
        // A compressed stream's checksum comes after the archive's last member.
        io::copy(archive.into_inner(), &mut io::sink()).map(drop)
    }

    fn zip(&mut self, name: &str, reader: impl Read + Seek, depth: usize) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(reader)?;
        for index in 0..archive.len() {
            self.attempt(name, |this, name| {
                let entry = archive.by_index(index)?;
                let member = member_name(name, &String::from_utf8_lossy(entry.name_raw()));
                if entry.is_file()
                    && let Some(member) = member
                {
                    this.attempt(&member, |this, member| this.expand(member, "zip", entry, depth));
                }
                Ok(())
            });
        }
        Ok(())
    }

    fn text(&mut self, name: &str, head: &[u8], rest: &mut dyn Read) -> io::Result<()> {
        let Some(encoding) = utf16_encoding(head) else {
            let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head);
            return (self.consume)(Stream { name, head, reader: &mut head.chain(rest), file: None });
        };
        let mut decoded =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(head.chain(rest));
        let head = read_head(&mut decoded)?;
        (self.consume)(Stream { name, head: &head, reader: &mut head.as_slice().chain(decoded), file: None })
    }
}

fn regular_size(file: &File) -> Option<u64> {
    file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len())
}

fn read_head(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    reader.take(HEAD_BYTES as u64).read_to_end(&mut head).map(|_| head)
}

/// `archive/member`, or nothing for the resource forks that macOS adds to archives.
fn member_name(archive: &str, member: &str) -> Option<String> {
    let is_fork = member.rsplit('/').next().is_some_and(|file| file.starts_with("._"));
    (!is_fork).then(|| format!("{archive}/{}", member.trim_start_matches("./")))
}

fn unsupported(format: &str, tool: &str) -> io::Error {
    io::Error::other(format!("{format} is not supported; pipe the file through `{tool}`"))
}

/// The rest of a stream that has failed, which must not pass for its end.
struct Broken(String);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(self.0.clone()))
    }
}

struct Counted<R> {
    inner: R,
    progress: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&read| _ = self.progress.fetch_add(read as u64, Ordering::Relaxed))
    }
}

impl<R: Seek> Seek for Counted<R> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}

/// A decompressor that names its format in errors and stops a decompression bomb.
struct Expanding<R> {
    inner: R,
    format: &'static str,
    progress: Arc<AtomicU64>,
    opened_at: u64,
    expanded: Rc<Cell<u64>>,
}

impl<R: Read> Read for Expanding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let packed = self.progress.load(Ordering::Relaxed) - self.opened_at;
        if self.expanded.get() > FREE_EXPANSION + packed * MOST_EXPANSION {
            return Err(io::Error::other(format!(
                "expands past 1 GiB at over {MOST_EXPANSION} times its size; if it really is a log, pipe it \
                 in decompressed"
            )));
        }
        let broken = |error: io::Error| {
            io::Error::new(error.kind(), format!("broken {} stream: {error}", self.format))
        };
        let read = self.inner.read(buffer).map_err(broken)?;
        self.expanded.set(self.expanded.get() + read as u64);
        Ok(read)
    }
}
