//! A model of NCCL's own XML parser, which is far stricter than XML and differs between releases.

use crate::types::Version;
use crate::types::words::{clip, printable};

/// The longest name or value that fits NCCL's buffers.
pub(super) const MOST_CHARACTERS: usize = 253;
const MOST_ATTRIBUTES: usize = 16;

/// Something at one byte of the file, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ParseProblem {
    pub offset: usize,
    pub what: String,
    pub remedy: &'static str,
}

#[derive(Debug, Default)]
pub(super) struct Loaded {
    /// Elements kept. None at all is the same as no file.
    pub elements: usize,
    /// The first thing that was accepted but read wrongly.
    pub misread: Option<ParseProblem>,
    /// The first element that was skipped with all it holds.
    pub skipped: Option<ParseProblem>,
}

const REWRITE: &str = "`ncclscope trim` rewrites the file in the spelling that NCCL reads";
const COMPLETE: &str = "copy the whole file again, or close each element in order";

/// The number of slots, shared between the file's elements and those that NCCL then detects.
pub(super) fn element_slots(version: Version) -> usize {
    if version.since(21, 5) { 256 } else { 1024 }
}

/// Reads `bytes` as that release of NCCL or RCCL would, or tells where and why it refuses.
pub(super) fn load(bytes: &[u8], version: Version, is_rccl: bool) -> Result<Loaded, ParseProblem> {
    let mut parser = Parser { bytes, at: 0, tag_start: 0, version, is_rccl, loaded: Loaded::default() };
    parser.document()?;
    Ok(parser.loaded)
}

#[derive(PartialEq)]
enum Form {
    Open,
    Close,
    Single,
}

struct Tag<'a> {
    form: Form,
    name: &'a [u8],
    version: Option<&'a [u8]>,
}

/// A name, its value if it has one, and the byte that ended it.
type Token<'a> = (&'a [u8], Option<&'a [u8]>, u8);

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    tag_start: usize,
    version: Version,
    is_rccl: bool,
    loaded: Loaded,
}

impl<'a> Parser<'a> {
    fn document(&mut self) -> Result<(), ParseProblem> {
        // The known elements that are open, with their number of children.
        let mut open: Vec<(&[u8], usize)> = Vec::new();
        // NCCL keeps no name for a skipped element, so any closing tag ends one.
        let mut skipped_depth = 0usize;
        while let Some(tag) = self.next_tag()? {
            let parent = open.last().map(|&(name, _)| name);
            if skipped_depth > 0 {
                skipped_depth = skipped_depth + usize::from(tag.form == Form::Open)
                    - usize::from(tag.form == Form::Close);
            } else if tag.form == Form::Close {
                if open.pop().is_none_or(|(name, _)| name != tag.name) {
                    let closed = parent.map_or("nothing".to_owned(), |name| format!("<{}>", show(name)));
                    return Err(self.at_tag(format!("</{}> closes {closed}", show(tag.name)), COMPLETE));
                }
            } else if self.knows(parent, tag.name) {
                let siblings =
                    open.last_mut().map_or(0, |(_, children)| std::mem::replace(children, *children + 1));
                self.admit(&tag, siblings)?;
                open.extend((tag.form == Form::Open).then_some((tag.name, 0)));
            } else {
                let what = format!("NCCL skips <{}> here, with all that it holds", show(tag.name));
                let problem = self.at_tag(what, "check the element's spelling and its parent");
                self.loaded.skipped.get_or_insert(problem);
                skipped_depth = usize::from(tag.form == Form::Open);
            }
        }
        match (skipped_depth, open.last(), &self.loaded.skipped) {
            (0, None, _) => Ok(()),
            (1.., None, Some(first)) => Err(ParseProblem {
                what: "NCCL takes this for an element that is never closed".to_owned(),
                remedy: "remove the line, if it is a DOCTYPE; otherwise close the element",
                ..first.clone()
            }),
            (_, last, _) => {
                let name = last.map_or_else(String::new, |(name, _)| show(name));
                Err(self.at_tag(format!("the file ends inside <{name}>"), COMPLETE))
            }
        }
    }

    fn knows(&self, parent: Option<&[u8]>, name: &[u8]) -> bool {
        match (parent, name) {
            (None, b"system") | (Some(b"system"), b"cpu") | (Some(b"nic"), b"net") => true,
            (Some(b"cpu" | b"pci"), b"pci" | b"nic") | (Some(b"pci"), b"gpu") | (Some(b"gpu"), b"nvlink") => {
                true
            }
            (Some(b"gpu"), b"xgmi") => self.is_rccl,
            (Some(b"gpu"), b"c2c") => self.version.since(19, 1),
            (Some(b"pci"), b"pcilink") => self.version.since(22, 3),
            _ => false,
        }
    }

    fn admit(&mut self, tag: &Tag<'_>, siblings: usize) -> Result<(), ParseProblem> {
        let most_children = if self.version.since(29, 7) {
            640
        } else if self.version.since(21, 5) {
            128
        } else {
            32
        };
        if siblings == most_children {
            let what = format!("an element has more than {most_children} children");
            self.overflow(
                what,
                "describe only one host, and only its GPUs and NICs",
                self.version.since(21, 5),
            )?;
        }
        let format = tag.version.and_then(|text| super::xml::c_integer(&String::from_utf8_lossy(text)));
        if tag.name == b"system" && self.is_rccl && format != Some(2) {
            let remedy = "write <system version=\"2\">; version 1 is NCCL's format";
            return Err(self.at_tag("<system> does not have version=\"2\"".to_owned(), remedy));
        } else if tag.name == b"system" && !self.is_rccl && format != Some(1) {
            let remedy = "write <system version=\"1\">; version 2 is RCCL's format";
            return Err(self.at_tag("<system> does not have version=\"1\"".to_owned(), remedy));
        }
        self.loaded.elements += 1;
        if self.loaded.elements == element_slots(self.version) {
            let what = format!("the file has more than {} elements", self.loaded.elements - 1);
            return Err(self.at_tag(what, "`ncclscope trim` cuts it down to one host's PCI tree"));
        }
        Ok(())
    }

    fn next_tag(&mut self) -> Result<Option<Tag<'a>>, ParseProblem> {
        loop {
            self.at += self.bytes[self.at..].iter().take_while(|byte| b" \n\r".contains(byte)).count();
            let Some(&first) = self.bytes.get(self.at) else { return Ok(None) };
            self.tag_start = self.at;
            self.at += 1;
            if first != b'<' {
                return Err(self.stray(first));
            }
            let (name, _, last) = self.token(false)?;
            if name.starts_with(b"!--") {
                let body = self.tag_start + "<!--".len();
                let end = memchr::memmem::find(&self.bytes[body..], b"-->");
                self.at = body
                    + 3
                    + end.ok_or_else(|| self.at_tag("this comment never ends".to_owned(), COMPLETE))?;
            } else if name.is_empty() && last == b'/' {
                let (name, _, last) = self.token(false)?;
                return self.end_tag(last, Tag { form: Form::Close, name, version: None });
            } else {
                return self.attributes(name, last);
            }
        }
    }

    fn attributes(&mut self, name: &'a [u8], mut last: u8) -> Result<Option<Tag<'a>>, ParseProblem> {
        let mut tag = Tag { form: Form::Open, name, version: None };
        let mut count = 0;
        while last == b' ' {
            let (key, value, next) = self.token(true)?;
            last = next;
            count += 1;
            if count > MOST_ATTRIBUTES && !key.is_empty() {
                let what = format!(
                    "NCCL keeps {MOST_ATTRIBUTES} attributes of an element and loses `{}`",
                    show(key)
                );
                self.misread(
                    what,
                    "remove unknown attributes, and extra spaces, each of which counts as one",
                );
            } else if key == b"version" {
                tag.version = tag.version.or(value);
            }
        }
        if last == b'/' {
            tag.form = Form::Single;
            last = self.token(false)?.2;
        }
        self.end_tag(last, tag)
    }

    fn end_tag(&self, last: u8, tag: Tag<'a>) -> Result<Option<Tag<'a>>, ParseProblem> {
        let what = match last {
            b'>' => return Ok(Some(tag)),
            b'?' => {
                return Err(
                    self.at_tag("NCCL does not know the XML declaration".to_owned(), "remove the line")
                );
            }
            b'\n' | b'\r' => "a tag goes on in the next line".to_owned(),
            b'\t' => "a tab stands inside a tag".to_owned(),
            b' ' => "a space stands before the `>`".to_owned(),
            other => format!("`{}` stands where a space or `>` must", show(&[other])),
        };
        Err(self.at_tag(what, REWRITE))
    }

    fn token(&mut self, may_have_value: bool) -> Result<Token<'a>, ParseProblem> {
        let name = self.until(|byte| b"= >/\n\r".contains(&byte))?;
        let last = self.bytes[self.at - 1];
        if name.len() > MOST_CHARACTERS + usize::from(last == b'=') {
            let what =
                format!("a name, or a comment's first word, is longer than {MOST_CHARACTERS} characters");
            return Err(self.at_tag(what, "shorten it, or put a space after `<!--`"));
        }
        match last {
            b'=' if name.starts_with(b"!--") && !may_have_value => {
                Err(self.at_tag("a comment's first word holds `=`".to_owned(), "put a space after `<!--`"))
            }
            b'=' if !may_have_value => {
                Err(self.at_tag("no space follows the element's name".to_owned(), REWRITE))
            }
            b'=' => Ok((name, Some(self.value()?), self.byte()?)),
            _ => Ok((name, None, last)),
        }
    }

    fn value(&mut self) -> Result<&'a [u8], ParseProblem> {
        let opening = self.byte()?;
        if opening != b'"' && opening != b'\'' {
            return Err(
                self.at_tag("no quote follows the `=`".to_owned(), "write name=\"value\", with no spaces")
            );
        }
        let is_fixed = self.version.since(27, 3);
        if opening == b'\'' && !is_fixed {
            let what = "a value is in single quotes, which work only from NCCL 2.27.3".to_owned();
            let problem = self.at_tag(what, "use double quotes");
            // Older releases read on to the next double quote, and rarely recover.
            let value = self.until(|byte| byte == b'"').map_err(|_| problem.clone())?;
            if !self.bytes.get(self.at).is_some_and(|next| b" />".contains(next)) {
                return Err(problem);
            }
            self.loaded.misread.get_or_insert(problem);
            return Ok(value);
        }
        let value = self.until(|byte| byte == opening)?;
        if value.len() > MOST_CHARACTERS {
            let what = format!("a value is longer than {MOST_CHARACTERS} characters");
            self.overflow(
                what,
                "shorten it or leave it out; NCCL detects a missing `affinity` itself",
                is_fixed,
            )?;
        }
        if value.windows(2).any(|pair| pair == b"&#") {
            self.misread("NCCL does not decode `&#...;` in a value".to_owned(), "write the character itself");
        }
        Ok(value)
    }

    /// The bytes up to the first that `ends`, which is consumed too.
    fn until(&mut self, ends: impl Fn(u8) -> bool) -> Result<&'a [u8], ParseProblem> {
        let rest = &self.bytes[self.at..];
        let length = rest.iter().position(|&byte| ends(byte));
        let length =
            length.ok_or_else(|| self.at_tag("the file ends inside this tag".to_owned(), COMPLETE))?;
        self.at += length + 1;
        Ok(&rest[..length])
    }

    fn byte(&mut self) -> Result<u8, ParseProblem> {
        self.until(|_| true)?;
        Ok(self.bytes[self.at - 1])
    }

    fn stray(&self, byte: u8) -> ParseProblem {
        let (what, remedy) = match (byte, self.tag_start) {
            (0xef, 0) => ("the file starts with a byte-order mark", "save it as UTF-8 without a BOM"),
            (0xff | 0xfe, 0) => ("the file is UTF-16", "save it as UTF-8 without a BOM"),
            (0x1f, 0) => ("the file is compressed", "unpack it"),
            (b'\t', _) => ("a tab stands between elements", "indent with spaces"),
            (0, _) => ("a NUL byte stands between elements", "remove it"),
            _ => ("text stands between elements", "remove it, or put it in <!-- a comment -->"),
        };
        self.at_tag(what.to_owned(), remedy)
    }

    /// A limit that newer releases enforce, and past which older ones write over other data.
    fn overflow(
        &mut self,
        what: String,
        remedy: &'static str,
        is_enforced: bool,
    ) -> Result<(), ParseProblem> {
        if is_enforced {
            return Err(self.at_tag(what, remedy));
        }
        self.misread(format!("{what}, which overruns a buffer of this release"), remedy);
        Ok(())
    }

    fn misread(&mut self, what: String, remedy: &'static str) {
        let problem = self.at_tag(what, remedy);
        self.loaded.misread.get_or_insert(problem);
    }

    fn at_tag(&self, what: String, remedy: &'static str) -> ParseProblem {
        ParseProblem { offset: self.tag_start, what, remedy }
    }
}

fn show(name: &[u8]) -> String {
    printable(clip(&String::from_utf8_lossy(&name[..name.len().min(160)]), 40)).into_owned()
}
