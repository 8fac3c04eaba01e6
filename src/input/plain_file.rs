//! Reads the blocks of a plain file in any order, so that each thread can read the block that it scans.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::{memchr2, memrchr2};

use super::blocks::{Block, LONGEST_LINE};

/// So much is read at a time in search of a line's end.
const USUAL_LINE: usize = 1024;

/// A regular file that is neither packed nor in another encoding.
#[derive(Debug, Clone)]
pub struct PlainFile {
    pub(super) file: Arc<File>,
    /// From after a byte-order mark to the end that it had when it was opened.
    pub(super) text: Range<u64>,
    /// How many bytes `progress` has counted already.
    pub(super) counted: u64,
    pub(super) progress: Arc<AtomicU64>,
}

impl PlainFile {
    pub fn parts(&self, size: usize) -> impl ExactSizeIterator<Item = Range<u64>> + use<> {
        let (Range { start, end }, size) = (self.text.clone(), size.clamp(1, LONGEST_LINE) as u64);
        let count = end.saturating_sub(start).div_ceil(size) as usize;
        (0..count)
            .map(move |index| start + index as u64 * size)
            .map(move |first| first..end.min(first + size))
    }

    /// Fills `block` with the lines that follow a line ending in `part`, and in the first part with the first line.
    /// That takes one read, from where a page starts (benchmark: `collectives`).
    pub fn fill(&self, part: Range<u64>, block: &mut Block) -> io::Result<()> {
        block.clear();
        self.progress.fetch_add(part.end.saturating_sub(part.start.max(self.counted)), Ordering::Relaxed);
        self.append(part.start..self.text.end.min(part.end + USUAL_LINE as u64), block)?;
        let mut own = (part.end - part.start) as usize;
        if part.start > self.text.start {
            let Some(end) = memchr2(b'\n', b'\r', &block.bytes()[..own]) else {
                block.clear();
                return Ok(());
            };
            block.skip(end + 1);
            own -= end + 1;
        }
        let length = memchr2(b'\n', b'\r', &block.bytes()[own..]).map(|rest| own + rest + 1);
        if let Some(length) = length.filter(|&length| length <= LONGEST_LINE) {
            block.shorten(|_| length);
            return Ok(());
        }
        block.shorten(|_| own);
        let whole_lines = memrchr2(b'\n', b'\r', block.bytes()).map_or(0, |last| last + 1);
        let last_start = part.end - (own - whole_lines) as u64;
        let last_end = self.line_end(part.end..self.text.end)?;
        let mut rest = part.end..self.text.end.min(last_end + 1);
        if last_end - last_start > LONGEST_LINE as u64 {
            block.shorten(|_| whole_lines);
            block.skipped_lines = 1;
            rest.start = last_end;
        }
        self.append(rest, block)
    }

    /// Where the first line that ends within `range` does so, or else the end of `range`.
    fn line_end(&self, range: Range<u64>) -> io::Result<u64> {
        let mut window = [0; USUAL_LINE];
        let mut at = range.start;
        while at < range.end {
            let wanted = window.len().min((range.end - at) as usize);
            self.read(&mut window[..wanted], at)?;
            if let Some(end) = memchr2(b'\n', b'\r', &window[..wanted]) {
                return Ok(at + end as u64);
            }
            at += wanted as u64;
        }
        Ok(range.end)
    }

    fn append(&self, range: Range<u64>, block: &mut Block) -> io::Result<()> {
        block.append((range.end - range.start) as usize, |room| self.read(room, range.start))
    }

    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, at).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the file was truncated while it was read"),
            _ => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn read(text: &[u8], size: usize) -> (Vec<u8>, u64) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text).unwrap();
        let file =
            PlainFile { file: file.into(), text: 0..text.len() as u64, counted: 0, progress: Arc::default() };
        let mut all = Vec::new();
        let mut skipped = 0;
        let mut block = Block::default();
        for part in file.parts(size) {
            assert!(
                block.bytes().is_empty()
                    || all.len() == text.len()
                    || matches!(all.last(), Some(b'\n' | b'\r'))
            );
            file.fill(part, &mut block).unwrap();
            all.extend_from_slice(block.bytes());
            skipped += block.skipped_lines;
        }
        (all, skipped)
    }

    #[test]
    fn blocks_hold_whole_lines_and_every_byte_once() {
        for text in [&b"one\r\n\ntwo and more\rthree\nno ending"[..], b"\n\nx\n"] {
            for size in 1..40 {
                assert_eq!(read(text, size), (text.to_vec(), 0));
            }
        }
    }

    #[test]
    fn an_overlong_line_is_counted_and_keeps_its_number() {
        let text = [&b"a\n"[..], &vec![b'x'; LONGEST_LINE + 1], b"\nb\n"].concat();
        assert_eq!(read(&text, 1 << 20), (b"a\n\nb\n".to_vec(), 1));
    }
}
