//! Cuts a stream into blocks of whole lines.

use std::io::{self, Read};

use memchr::{memchr2, memrchr2};

use super::envelope::Envelope;

/// Longer lines are skipped and counted.
pub const LONGEST_LINE: usize = 16 << 20;

/// Whole lines. A line feed ends a line of the input; a carriage return ends a line that shares its
/// number with the next, as a progress bar's does.
#[derive(Debug, Default)]
pub struct Block {
    /// Stays initialized beyond `len`, so that a recycled block costs no zeroing.
    buffer: Vec<u8>,
    /// What stands before it is the end of another block's last line.
    start: usize,
    len: usize,
    /// Lines over [`LONGEST_LINE`] that were left out before or within this block.
    pub skipped_lines: u64,
}

impl Block {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { buffer: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.len]
    }

    /// The text, and `more` bytes of no meaning after it.
    pub fn padded(&mut self, more: usize) -> &[u8] {
        self.room_for(more);
        &self.buffer[self.start..self.len + more]
    }

    /// Lets `rewrite` shorten the text in place; it returns the new length.
    pub fn shorten(&mut self, rewrite: impl FnOnce(&mut [u8]) -> usize) {
        self.len = self.start + rewrite(&mut self.buffer[self.start..self.len]);
    }

    /// Takes all that `reader` has, lines or not. After an error it holds what came before.
    pub fn read_all(&mut self, reader: &mut dyn Read) -> io::Result<()> {
        self.clear();
        loop {
            match reader.read(self.room_for((self.buffer.len() - self.len).max(64 << 10))) {
                Ok(0) => return Ok(()),
                Ok(read) => self.len += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.start = 0;
        self.len = 0;
        self.skipped_lines = 0;
    }

    pub(super) fn skip(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Adds `more` bytes, if `read` can supply them.
    pub(super) fn append(
        &mut self,
        more: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        read(self.room_for(more)).map(|()| self.len += more)
    }

    fn room_for(&mut self, more: usize) -> &mut [u8] {
        if self.buffer.len() < self.len + more {
            self.buffer.resize(self.len + more, 0);
        }
        &mut self.buffer[self.len..self.len + more]
    }

    fn set(&mut self, bytes: &[u8]) {
        self.start = 0;
        self.len = 0;
        self.room_for(bytes.len()).copy_from_slice(bytes);
        self.len = bytes.len();
    }
}

/// The state of one stream between blocks.
#[derive(Debug)]
pub struct Cutter {
    envelope: Envelope,
    block_size: usize,
    unfinished_line: Vec<u8>,
    in_overlong_line: bool,
}

impl Cutter {
    /// `head` is the start of the stream, which shows how its lines are wrapped.
    pub fn new(head: &[u8], block_size: usize) -> Self {
        let block_size = block_size.clamp(1, LONGEST_LINE);
        Self {
            envelope: Envelope::detect(head),
            block_size,
            unfinished_line: Vec::new(),
            in_overlong_line: false,
        }
    }

    /// Whether lines are taken as they stand, so that any block can be read without those before it.
    pub fn is_plain(&self) -> bool {
        self.envelope.is_plain()
    }

    /// Fills `block` with the next whole lines, and says whether `reader` may have more. After an
    /// error the block holds the lines that came before it.
    pub fn fill(&mut self, reader: &mut dyn Read, block: &mut Block) -> io::Result<bool> {
        block.set(&self.unfinished_line);
        block.skipped_lines = 0;
        let mut whole_lines = 0;
        let outcome = loop {
            let old_len = block.len;
            match reader.read(block.room_for(self.block_size)) {
                Ok(0) => break Ok(false),
                Ok(read) => block.len += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => break Err(error),
            }
            let fresh = self.drop_overlong_line(block, whole_lines, old_len);
            // An envelope is stripped line by line, and a line feed may be yet to follow a last carriage return.
            let text = &block.bytes()[fresh..];
            let text = if self.is_plain() { text } else { text.strip_suffix(b"\r").unwrap_or(text) };
            if let Some(end) = memrchr2(b'\n', b'\r', text) {
                whole_lines = fresh + end + 1;
            }
            if whole_lines > 0 && block.len >= self.block_size / 2 {
                break Ok(true);
            }
        };
        self.unfinished_line.clear();
        self.unfinished_line.extend_from_slice(&block.bytes()[whole_lines..]);
        block.len = whole_lines;
        self.strip_envelope(block, false);
        outcome
    }

    /// Fills `block` with what is left at the end of the stream: a last line with no line ending.
    pub fn finish(&mut self, block: &mut Block) {
        block.set(&std::mem::take(&mut self.unfinished_line));
        block.skipped_lines = 0;
        self.strip_envelope(block, true);
    }

    /// Removes the line that starts at `line_start` if the bytes from `fresh` on make it too long.
    /// Returns where the fresh bytes then start.
    fn drop_overlong_line(&mut self, block: &mut Block, line_start: usize, fresh: usize) -> usize {
        let end = memchr2(b'\n', b'\r', &block.bytes()[fresh..]).map(|end| fresh + end);
        let stop = end.unwrap_or(block.len);
        if !self.in_overlong_line && stop - line_start <= LONGEST_LINE {
            return fresh;
        }
        block.skipped_lines += u64::from(!self.in_overlong_line);
        self.in_overlong_line = end.is_none();
        block.buffer.copy_within(stop..block.len, line_start);
        block.len -= stop - line_start;
        line_start
    }

    fn strip_envelope(&mut self, block: &mut Block, last: bool) {
        if let Some(text) = self.envelope.strip(block.bytes(), last) {
            block.set(&text);
        }
    }
}

/// The lines of `text`, each with its line feed.
pub fn lines_with_ends(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line;
        (line, text) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
        (!line.is_empty()).then_some(line)
    })
}

/// The pieces of `text` between line feeds.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(mut text: &[u8], block_size: usize) -> (Vec<u8>, u64) {
        let mut cutter = Cutter::new(&text[..text.len().min(4096)], block_size);
        let mut block = Block::default();
        let mut all = Vec::new();
        let mut skipped = 0;
        let mut more = true;
        while more {
            more = cutter.fill(&mut text, &mut block).unwrap();
            assert!(matches!(block.bytes().last(), None | Some(b'\n' | b'\r')));
            all.extend(block.bytes());
            skipped += block.skipped_lines;
        }
        cutter.finish(&mut block);
        all.extend(block.bytes());
        (all, skipped)
    }

    #[test]
    fn blocks_end_at_line_ends_and_lose_nothing() {
        let text = b"one\ntwo\rthree and more\r\nlast";
        for size in 1..40 {
            assert_eq!(cut(text, size), (text.to_vec(), 0));
        }
    }

    #[test]
    fn an_overlong_line_is_skipped_but_keeps_its_number() {
        let text = [&b"a\n"[..], &vec![b'x'; LONGEST_LINE + 1], b"\nb\n"].concat();
        assert_eq!(cut(&text, 1 << 20), (b"a\n\nb\n".to_vec(), 1));
    }
}
