//! Reads inputs as plain text: decompressed, in UTF-8, without colour codes, and out of any log service's records,
//! which may cut a name in two and carry a site's labels.

use std::io;
use std::path::Path;

use memchr::memmem;

use crate::input::{self, Block, Cutter, Input, Stream, Unreadable};
use crate::scan::clean;

/// All text is held in memory, in up to three copies.
const MOST_BYTES: usize = 2 << 30;
const BLOCK_SIZE: usize = 1 << 20;

#[derive(Debug)]
pub struct Document {
    /// A relative path that stays below its folder.
    pub name: String,
    pub text: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Documents {
    pub all: Vec<Document>,
    /// What was left out, and why.
    pub omissions: Vec<String>,
    pub unreadable: Vec<Unreadable>,
    bytes: usize,
}

impl Documents {
    pub fn read(&mut self, input: &Input) {
        let root = match input {
            Input::Path(path) if path.is_dir() => path,
            Input::Path(path) => path.parent().unwrap_or(Path::new("")),
            _ => Path::new(""),
        };
        let unreadable = input::read(input, &Default::default(), &mut |stream| self.add(root, stream));
        self.unreadable.extend(unreadable);
    }

    fn add(&mut self, root: &Path, Stream { name, head, reader, .. }: Stream<'_>) -> io::Result<()> {
        if crate::store::is_summary(head) {
            return Err(io::Error::other(
                "a summary cannot be redacted; redact its logs, and summarize the copies",
            ));
        }
        if crate::job_tools::flight::is_dump(name, head) {
            return Err(io::Error::other(
                "a flight-recorder dump cannot be redacted, and holds the program's paths and function names; \
                 leave it out, and redact the report of `ncclscope analyze` in its place",
            ));
        }
        if is_binary(head) {
            self.omissions.push(format!("{name}, which is not text"));
            return Ok(());
        }
        let mut cutter = Cutter::new(head, BLOCK_SIZE);
        let mut block = Block::default();
        let mut text = Vec::new();
        while cutter.fill(reader, &mut block)? {
            self.take(name, &mut block, &mut text)?;
        }
        self.take(name, &mut block, &mut text)?;
        cutter.finish(&mut block);
        self.take(name, &mut block, &mut text)?;
        let text = crate::job_tools::without_environment(&text).into_owned();
        let relative = Path::new(name).strip_prefix(root).map_or(name.into(), Path::to_string_lossy);
        self.all.push(Document { name: plain_name(&relative), text });
        Ok(())
    }

    fn take(&mut self, name: &str, block: &mut Block, text: &mut Vec<u8>) -> io::Result<()> {
        block.shorten(clean);
        self.bytes += block.bytes().len();
        if self.bytes > MOST_BYTES {
            return Err(io::Error::other("redact takes up to 2 GiB of text; give it the part that matters"));
        }
        if block.skipped_lines > 0 {
            self.omissions.push(format!("a line of {name} that is too long to read"));
        }
        text.extend(block.bytes());
        Ok(())
    }
}

/// A debug file that processes overwrote has zero bytes too.
fn is_binary(head: &[u8]) -> bool {
    let odd = head.iter().filter(|byte| matches!(byte, 0..=6 | 14..=26)).count();
    odd * 50 > head.len() && memmem::find(head, b"NCCL ").is_none()
}

fn plain_name(path: &str) -> String {
    let unpacked = |part| {
        let endings = [".gz", ".zst", ".tgz", ".zip", ".tar"];
        endings.iter().fold(part, |part: &str, ending| part.strip_suffix(ending).unwrap_or(part))
    };
    let parts: Vec<_> =
        path.split('/').map(unpacked).filter(|part| !matches!(*part, "" | "." | "..")).collect();
    if path == "-" || parts.is_empty() { "stdin".into() } else { parts.join("/").replace('\0', "") }
}
