//! Walks a block, message by message.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr2, memmem, memrchr2};
use multiversion::multiversion;

use super::between::is_own_quotation;
use super::cache::Scratch;
use super::hit::Extent;
use super::message::{Reader, Reading, trim_end};
use super::prefix::{Ids, Mark, Prefix};
use super::shapes::{LONGEST, Line, Shapes};
use super::{Event, Hit, Level, Scanned, ThreadId, Unread, fingerprint};
use crate::grammar::{Captures, Grammar};
use crate::input::Block;
use crate::types::digits::Window;

/// Text next to an NCCL message is searched for other programs' messages only if it could hold one.
const SHORTEST_GLUED_TEXT: usize = 48;
const SHORTEST_SPLICED_MESSAGE: usize = 200;
const SHORTEST_SUFFIX: usize = 8;

static NCCL: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new("NCCL "));

pub(super) struct Scanner<'a> {
    pub text: &'a [u8],
    /// The same, with room for a [`Line`] after any place in it.
    padded: &'a [u8],
    pub grammar: &'a Grammar,
    pub scratch: &'a mut Scratch,
    pub out: &'a mut Scanned,
    captures: Captures,
}

/// One message of a line. Offsets count from the start of the line.
struct Message {
    prefix: Prefix,
    mark: Mark,
    end: usize,
    /// Another message follows on the same line.
    cut: bool,
}

/// How to read a message, and any other of its shape. Offsets count from the start of the line.
#[derive(Debug)]
pub(super) struct Plan {
    pub host: Range<usize>,
    ids: Option<Ids>,
    extent: Extent,
    /// Without blanks around it.
    pub message: Range<usize>,
    reading: Reading,
}

impl Plan {
    pub fn is_routine(&self) -> bool {
        matches!(self.reading, Reading::Routine)
    }

    /// Whether its message is never read.
    pub fn is_trace(&self) -> bool {
        matches!(self.extent.level, Level::Trace | Level::Call)
    }
}

/// Reads lines from `at` on while their shapes are known, and returns the first that needs more.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn known_lines(scanner: &mut Scanner<'_>, shapes: &mut Shapes, mut at: usize) -> Range<usize> {
    let text = scanner.text;
    let padded = scanner.padded;
    let line_at = |at: usize| -> &Line { padded[at..].first_chunk().expect("the text is padded") };
    let mut last = None;
    while at < text.len() {
        let length = memchr2(b'\n', b'\r', &text[at..]).unwrap_or(text.len() - at);
        if length == 0 {
            scanner.out.line_feeds += u32::from(text[at] == b'\n');
            at += 1;
            continue;
        }
        let mut line = line_at(at);
        let Some(mut id) = shapes.find(line, length) else { return at..at + length };
        last.inspect(|&last| shapes.note_succession(last, id));
        let mut shape = shapes.get(id);
        loop {
            let Plan { host, message, .. } = &shape.plan;
            let window = |at: usize| line[at % LONGEST..].first_chunk().expect("a line has room for it");
            if !scanner.add(at, &shape.plan, window(host.start), window(message.start)) {
                return at..at + shape.length;
            }
            let ending = line[shape.length % LONGEST];
            at += shape.length + 1;
            if at > text.len() {
                return at..at;
            }
            scanner.out.line_feeds += u32::from(ending == b'\n');
            line = line_at(at);
            // Ranks print in step, so a line is often like the last, or like the one that followed that before.
            if !shape.is_line(line) {
                last = Some(id);
                id = shape.successor;
                shape = shapes.get(id);
                if !shape.is_line(line) {
                    break;
                }
            }
            if at + shape.length >= text.len() {
                break;
            }
        }
    }
    at..at
}

impl<'a> Scanner<'a> {
    pub fn new(
        block: &'a mut Block,
        grammar: &'a Grammar,
        scratch: &'a mut Scratch,
        out: &'a mut Scanned,
    ) -> Self {
        let length = block.bytes().len();
        let padded = block.padded(size_of::<Line>());
        Self { text: &padded[..length], padded, grammar, scratch, out, captures: Captures::default() }
    }

    /// Reads the lines before the first whose shape is not known, and returns where that starts.
    pub fn read_known_lines(&mut self, shapes: &mut Shapes) -> usize {
        known_lines(self, shapes, 0).start.min(self.text.len())
    }

    pub fn run(&mut self, shapes: &mut Shapes, from: usize) {
        let text = self.text;
        let mut line = known_lines(self, shapes, from);
        while line.start < text.len() {
            let Some(mark) = Mark::find(&NCCL, text, line.start) else {
                return self.gap(line.start..text.len());
            };
            let Range { start, mut end } = line;
            if mark.at < end {
                self.new_line(line, shapes);
            } else {
                end = memrchr2(b'\n', b'\r', &text[end..mark.at]).map_or(end, |last| end + last) + 1;
                self.gap(start..end);
            }
            line = known_lines(self, shapes, end);
        }
    }

    /// Adds a hit, if the values of the line at `line_start` make sense. The windows start at its host and its message.
    #[inline(always)]
    fn add(&mut self, line_start: usize, plan: &Plan, prefix: &Window, window: &Window) -> bool {
        let start = line_start + plan.host.start;
        let message = || &self.text[line_start + plan.message.start..line_start + plan.message.end];
        let Scanned { hits, nameless, lists, line_feeds, .. } = &mut *self.out;
        let (hits, process, thread, device) = match &plan.ids {
            Some(ids) => {
                let (host, process) = ids.host_and_process(prefix);
                let shard = (((host >> 32) * hits.len() as u64) >> 32) as usize;
                (&mut *hits[shard], process, ids.thread(prefix), ids.device(prefix))
            }
            None => (nameless, 0, ThreadId::default(), None),
        };
        let index = hits.len();
        let line = *line_feeds;
        let extent = plan.extent;
        hits.push(Hit { process, line, thread, device, start: start as u32, extent, event: Event::Routine });
        let event = &mut hits[index].event;
        let is_read = match plan.reading {
            Reading::Routine | Reading::Unrecognised => Some(()),
            Reading::Link(ref fields) => fields.read(window, &mut self.scratch.routes, lists, event),
            Reading::Call(ref fields) => fields.read(window, event),
            Reading::Occurrence { kind, form, cut, .. } => {
                *event = Event::Occurrence { kind, form, cut, fingerprint: fingerprint(message()) };
                Some(())
            }
            Reading::Other { kind, salvaged, ref fields } => {
                let reader = Reader { captures: &fields.0, numbers: &fields.1, message: message(), window };
                reader.read(kind, salvaged, lists, event)
            }
        };
        if is_read.is_none() {
            hits.pop();
        }
        is_read.is_some()
    }

    #[inline(never)]
    fn new_line(&mut self, range: Range<usize>, shapes: &mut Shapes) {
        let line = &self.text[range.clone()];
        let Some(mut mark) = Mark::find(&NCCL, line, 0) else { return };
        if is_own_quotation(line) {
            return;
        }
        let mut prefix = Prefix::read(line, 0, mark);
        let mut is_plain = prefix.start <= SHORTEST_GLUED_TEXT
            || !self.search_foreign(range.start..range.start + prefix.start, range.start);
        while let Some(spliced) = Mark::find(&NCCL, line, mark.message) {
            // The second host's name may have swallowed the end of the first message.
            let second = Prefix::read(line, mark.message, spliced);
            self.message(range.start, Message { prefix, mark, end: second.host_end, cut: true });
            (mark, prefix, is_plain) = (spliced, second, false);
        }
        let whole = self.message(range.start, Message { prefix, mark, end: line.len(), cut: false });
        if is_plain && let Some(plan) = whole {
            shapes.learn(line, plan, &self.captures);
        }
    }

    /// Returns the message's plan if it is known, whole, and all there is to find.
    fn message(
        &mut self,
        line_start: usize,
        Message { prefix, mark, end: raw_end, cut }: Message,
    ) -> Option<Plan> {
        let line = &self.text[line_start..];
        let end = mark.message + trim_end(&line[mark.message..raw_end]).len();
        let message = line[mark.message..end].trim_ascii_start();
        let start = end - message.len();
        let mut plan = Plan {
            host: prefix.start..prefix.host_end,
            ids: prefix.ids(),
            extent: Extent::new(line, &prefix, mark, end),
            message: start..end,
            reading: Reading::Routine,
        };
        if plan.is_trace() {
            self.add_slowly(line_start, &plan);
            self.captures = Captures::default();
            return (!cut).then_some(plan);
        }
        let form = self.grammar.lines.find(&line[start..], message.len(), cut, &mut self.captures);
        let reading = Reading::new(self.grammar, message, form, &self.captures, mark.level, cut);
        let is_read = reading.is_some_and(|reading| {
            plan.reading = reading;
            self.add_slowly(line_start, &plan)
        });
        if !is_read {
            plan.reading = Reading::Routine;
            self.add_slowly(line_start, &plan);
        }
        let damaged = cut
            || !is_read
            || plan.ids.is_none()
            || form.is_some_and(|form| self.grammar.lines.form(form).salvage);
        let is_unknown =
            matches!(plan.reading, Reading::Unrecognised | Reading::Occurrence { is_known: false, .. });
        if damaged || is_unknown {
            let start = (line_start + prefix.start) as u32;
            let line = self.out.line_feeds;
            let extent = plan.extent;
            let hit = Hit {
                process: 0,
                line,
                thread: ThreadId::default(),
                device: None,
                start,
                extent,
                event: Event::Routine,
            };
            self.out.unread.push(Unread { hit, damaged });
        }
        let may_hold_more = match plan.reading {
            Reading::Unrecognised => true,
            Reading::Routine | Reading::Occurrence { .. } => raw_end - start > SHORTEST_SPLICED_MESSAGE,
            _ => false,
        };
        let holds_more = (damaged || may_hold_more || raw_end - end > SHORTEST_SUFFIX)
            && self.search_foreign(line_start + start..line_start + raw_end, line_start);
        // The catalogue goes by a warning's numbers too.
        let is_by_template =
            form.is_some() && !matches!(plan.reading, Reading::Occurrence { form: None, .. });
        let fits_any_digits = is_by_template && !self.grammar.lines.depends_on_digits(message);
        (fits_any_digits && !damaged && !holds_more).then_some(plan)
    }

    /// Keeps one copy of [`Self::add`] for the lines that are parsed in full.
    #[inline(never)]
    fn add_slowly(&mut self, line_start: usize, plan: &Plan) -> bool {
        let padded = self.padded;
        let window = |at: usize| padded[line_start + at..].first_chunk().expect("the text is padded");
        self.add(line_start, plan, window(plan.host.start), window(plan.message.start))
    }
}
