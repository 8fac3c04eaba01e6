//! A lenient reader for NCCL's XML files. It reads as far as it can and keeps each element's line.
//!
//! Values stay as written: NCCL neither escapes nor decodes them, so no entity is ever expanded.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

pub use super::element::{Element, c_integer};
use super::error::{Damage, ReadError, within};
use crate::types::words::clip;
use crate::types::{Evidence, InputKind, Text};

/// A dump of 72 GPUs takes 60 KiB.
pub const MOST_BYTES: usize = 16 << 20;
/// NCCL itself stops at 65,536, in graph files.
const MOST_ELEMENTS: usize = 100_000;
/// Real machines reach 9. Every walk over the tree recurses, and relies on this.
pub const MOST_DEPTH: usize = 64;
const MOST_ATTRIBUTES: usize = 256;

#[derive(Debug)]
pub struct Document {
    pub root: Element,
    /// The first fault met. What comes before it is in `root`.
    pub damage: Option<Damage>,
}

/// Tells topology XML and graph XML by the start of an input.
pub fn sniff(head: &str) -> Option<InputKind> {
    // Room for a declaration, a fence, a prompt and a few words about the paste.
    const MOST_LINES_BEFORE: usize = 8;
    let (start, kind, child) =
        [("system", InputKind::NcclTopology, "<cpu"), ("graphs", InputKind::NcclGraph, "<graph")]
            .into_iter()
            .filter_map(|(root, kind, child)| Some((find_root(head, root)?, kind, child)))
            .min()?;
    let uncommented = |text: &str| {
        let mut pieces = text.split("<!--");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |all, piece| all + piece.split_once("-->").map_or("", |(_, after)| after))
    };
    let before = uncommented(&head[..start]);
    let body = uncommented(&head[start + 1..]);
    let is_log = |text: &str| text.contains(" NCCL INFO ") || text.contains(" NCCL WARN ");
    let lead_in = before.lines().filter(|line| !line.trim().is_empty()).count();
    let own_tag = body.split('>').next().unwrap_or_default();
    let fits = body.contains(child) || own_tag.contains("version") && body.matches('<').count() <= 1;
    (fits && lead_in <= MOST_LINES_BEFORE && !is_log(&before) && !is_log(&body)).then_some(kind)
}

/// Where `<root` first opens outside a comment.
fn find_root(text: &str, root: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let start = from + text[from..].find('<')?;
        let rest = &text[start + 1..];
        let ends_name = |c: char| c.is_whitespace() || c == '>' || c == '/';
        if rest.strip_prefix(root).is_some_and(|after| after.starts_with(ends_name)) {
            return Some(start);
        }
        from = start + 1 + if rest.starts_with("!--") { rest.find("-->")? } else { 0 };
    }
}

/// Reads the first `root` element of `text`, whatever stands around it.
pub fn read(text: &Text, root: &'static str) -> Result<Document, ReadError> {
    within(text.lines.iter().map(|line| line.text.len() + 1).sum(), MOST_BYTES, "bytes of XML")?;
    let source = Source::new(text);
    let Some(start) = find_root(&source.joined, root) else {
        let is_graph = find_root(&source.joined, "graphs").is_some();
        return Err(if is_graph { ReadError::GraphXml } else { ReadError::NoRoot(root) });
    };
    let mut tree = Tree { source: &source, open: Vec::new(), root: None, elements: 0, damage: None };
    let end = tree.read_from(start)?;
    if let Some(second) = find_root(source.joined.get(end..).unwrap_or_default(), root) {
        tree.note(end + second, format!("a second <{root}> starts here; a file holds only one"));
    }
    while !tree.open.is_empty() {
        tree.close();
    }
    match (tree.root, tree.damage) {
        (Some(root), damage) => Ok(Document { root, damage }),
        (None, damage) => Err(damage.map_or(ReadError::NoRoot(root), ReadError::Damaged)),
    }
}

/// The lines as one string, and the way back from an offset to a line.
struct Source<'a> {
    text: &'a Text,
    joined: String,
    starts: Vec<usize>,
}

impl<'a> Source<'a> {
    fn new(text: &'a Text) -> Self {
        let mut joined = String::new();
        let mut starts = Vec::new();
        for line in &text.lines {
            starts.push(joined.len());
            // Web pages and chat programs turn spaces into no-break spaces.
            joined.extend(line.text.chars().map(|c| if c == '\u{a0}' { ' ' } else { c }));
            joined.push('\n');
        }
        Self { text, joined, starts }
    }

    /// Quotes from `offset` to the end of the tag or of the line, since a file may be one long line.
    fn quote(&self, offset: usize) -> Evidence {
        let index = self.starts.partition_point(|&start| start <= offset) - 1;
        let rest = clip(self.joined.get(offset..).unwrap_or_default(), 600);
        let piece = rest.split_inclusive(['>', '\n']).next().unwrap_or_default();
        Evidence::new(&self.text.file, self.text.lines[index].number, piece)
    }
}

struct Tree<'a> {
    source: &'a Source<'a>,
    open: Vec<Element>,
    root: Option<Element>,
    elements: usize,
    damage: Option<Damage>,
}

impl Tree<'_> {
    /// Reads until the root closes or the text breaks, and returns the offset reached.
    fn read_from(&mut self, start: usize) -> Result<usize, ReadError> {
        let joined = &self.source.joined;
        let mut reader = Reader::from_str(&joined[start..]);
        reader.config_mut().check_end_names = false;
        reader.config_mut().allow_dangling_amp = true;
        let mut last_tag = start;
        loop {
            let at = start + reader.buffer_position() as usize;
            let inside = self.open.last().map_or("", |open| clip(&open.name, 40)).to_owned();
            if self.root.is_some() {
                return Ok(at);
            }
            let (place, reason) = match reader.read_event() {
                Ok(Event::Start(tag)) => {
                    last_tag = at;
                    self.start(&tag, at)?;
                    continue;
                }
                Ok(Event::Empty(tag)) => {
                    last_tag = at;
                    self.start(&tag, at)?;
                    self.close();
                    continue;
                }
                Ok(Event::End(tag)) if self.open.last().is_some_and(|open| open.name == tag.name().0) => {
                    last_tag = at;
                    self.close();
                    continue;
                }
                Ok(Event::End(tag)) => (at, format!("</{}> closes <{inside}>", clip(tag.name().0, 40))),
                Ok(Event::Eof) => (last_tag, format!("the file ends inside <{inside}>")),
                Ok(Event::Text(words)) => {
                    if let Some(first) = words.into_inner().find(|c: char| !c.is_whitespace()) {
                        self.note(at + first, format!("text that is not XML stands inside <{inside}>"));
                    }
                    continue;
                }
                Ok(_) => continue,
                Err(_) => (at, "this tag or comment never ends".to_owned()),
            };
            self.note(place, reason);
            return Ok(joined.len());
        }
    }

    fn start(&mut self, tag: &BytesStart<'_>, at: usize) -> Result<(), ReadError> {
        self.elements += 1;
        within(self.elements, MOST_ELEMENTS, "XML elements")?;
        within(self.open.len() + 1, MOST_DEPTH, "levels of nested XML elements")?;
        let mut attributes = Vec::new();
        for attribute in tag.html_attributes().with_checks(false) {
            match attribute {
                Ok(attribute) if !attribute.key.0.contains(['<', '"', '\u{201c}', '\u{201d}']) => {
                    if attribute.value.starts_with(['\u{201c}', '\u{201d}']) {
                        self.note(at, "a value stands in typographic quotes; use \"");
                    }
                    attributes.push((attribute.key.0.to_owned(), attribute.value.into_owned()));
                }
                _ => {
                    self.note(at, "this tag is cut short or its quotes do not pair up");
                    break;
                }
            }
            within(attributes.len(), MOST_ATTRIBUTES, "attributes in one XML element")?;
        }
        let name = tag.name().0.to_owned();
        let line = self.source.quote(at);
        self.open.push(Element { name, attributes, children: Vec::new(), line });
        Ok(())
    }

    fn close(&mut self) {
        let closed = self.open.pop();
        match self.open.last_mut() {
            Some(parent) => parent.children.extend(closed),
            None => self.root = closed,
        }
    }

    fn note(&mut self, at: usize, reason: impl Into<String>) {
        if self.damage.is_none() {
            self.damage = Some(Damage::new(self.source.quote(at), reason));
        }
    }
}
