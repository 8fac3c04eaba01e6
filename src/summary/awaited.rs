//! Finds the line that another one announces, although other processes' lines may stand between them.

use std::sync::LazyLock;

use regex::{Regex, bytes};

use super::MessageId;
use super::pasted::message_in;
use crate::grammar::Grammar;
use crate::scan::Label;

/// How many lines later it may come.
const WITHIN: u32 = 12;
/// An exception's message goes on at once, or after a blank line.
const REST_WITHIN: u32 = 2;
const MOST_AWAITED: usize = 64;
/// What other processes print around their own `Last error:`.
const NO_MESSAGES: [&str; 9] =
    ["Exception raised", "frame #", "Traceback", "Last error", "  ", "[", "(", "terminate called", "torch."];

static IN_GRAPH_STACK: LazyLock<bytes::Regex> = LazyLock::new(|| {
    bytes::Regex::new(
        r"(?-u)^(?:  (?:\(0\) [\w ]+: +(.+))?|Detected at node|Node: '|<stack traces|\d+ root error)",
    )
    .expect("a test compiles the pattern")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// PyTorch repeats NCCL's last WARN on the line after `Last error:`, even when NCCL logs nothing.
    NcclMessage,
    /// The line that ends a traceback, whatever the exception is called.
    Exception,
    /// The next line of an exception whose first says too little.
    RestOf { id: MessageId, has_words: bool },
    /// The next line of TensorFlow's error of a graph, which says why only after the stacks of its nodes.
    GraphError(MessageId),
}

#[derive(Debug, Clone)]
struct Wait {
    wanted: Wanted,
    label: Label,
    /// What a launcher and a logger put before the announcing line.
    lead: Vec<u8>,
    line: u32,
    /// The source that Python prints below a frame, if that is an `assert`.
    assertion: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Awaited(Vec<Wait>);

impl Awaited {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn expect(&mut self, wanted: Wanted, label: &Label, lead: &[u8], line: u32) {
        self.give_up(wanted, label);
        if self.0.len() < MOST_AWAITED {
            self.0.push(Wait { wanted, label: label.clone(), lead: lead.to_vec(), line, assertion: None });
        }
    }

    pub fn give_up(&mut self, wanted: Wanted, label: &Label) {
        self.0.retain(|wait| (wait.wanted, &wait.label) != (wanted, label));
    }

    /// Whether the line is the source that Python prints below the speaker's latest frame.
    pub fn is_source(&self, label: &Label, line: &[u8], number: u32) -> bool {
        self.0.iter().filter(|wait| wait.wanted == Wanted::Exception && wait.label == *label).any(|wait| {
            // Without a lead, a later line may be another process's.
            (number == wait.line + 1 || label.world_rank.is_some())
                && after_lead(line, &wait.lead).is_some_and(|own| own.starts_with(b"    "))
        })
    }

    /// The `assert` in the speaker's latest frame.
    pub fn assertion(&self, label: &Label) -> Option<&str> {
        self.0.iter().filter(|wait| wait.label == *label).find_map(|wait| wait.assertion.as_deref())
    }

    /// If this line is awaited, returns as what, from whom, and its own text.
    pub fn offer<'t>(
        &mut self,
        grammar: &Grammar,
        line: &'t [u8],
        number: u32,
    ) -> Option<(Wanted, Label, &'t [u8])> {
        self.0.retain(|wait| number <= wait.line + WITHIN);
        if line.is_empty() {
            return None;
        }
        let label = Label::read(line, line);
        let (place, own) = self.0.iter_mut().enumerate().find_map(|(place, wait)| {
            let is_theirs = wait.label == label || (wait.lead.is_empty() && label.world_rank.is_none());
            if !is_theirs {
                return None;
            }
            let own = after_lead(line, &wait.lead)?.trim_ascii_end();
            let text = own.trim_ascii_start();
            let found = match wait.wanted {
                // The message may be empty, so one that nothing knows counts only in its very place.
                Wanted::NcclMessage => message_in(grammar, text, true)
                    .or((number == wait.line + 1 && may_be_message(own)).then_some(text)),
                Wanted::Exception if text.starts_with(b"assert ") => {
                    wait.assertion = Some(String::from_utf8_lossy(text).into_owned());
                    None
                }
                Wanted::Exception => exception_name(own).map(|_| text),
                Wanted::RestOf { has_words, .. } => {
                    (number <= wait.line + REST_WITHIN && may_be_rest(text, has_words)).then_some(text)
                }
                Wanted::GraphError(_) => {
                    (IN_GRAPH_STACK.is_match(own) || may_be_rest(text, true)).then_some(own)
                }
            };
            Some((place, found?))
        })?;
        let wait = self.0.remove(place);
        Some((wait.wanted, wait.label, own))
    }
}

/// The rest of a line that starts like `lead`, whose times may differ.
fn after_lead<'t>(line: &'t [u8], lead: &[u8]) -> Option<&'t [u8]> {
    let (start, rest) = line.split_at_checked(lead.len())?;
    start.iter().zip(lead).all(|(a, b)| a == b || (a.is_ascii_digit() && b.is_ascii_digit())).then_some(rest)
}

fn may_be_message(text: &[u8]) -> bool {
    let is_result_name = text.starts_with(b"nccl")
        && text
            .split(|&byte| byte == b':')
            .next()
            .is_some_and(|word| word.ends_with(b"Error") || word.starts_with(b"ncclInvalid"));
    let is_other = NO_MESSAGES.iter().any(|start| text.starts_with(start.as_bytes()));
    text.contains(&b' ') && !text.ends_with(b"?") && !is_result_name && !is_other
}

/// Whether an exception's message so far only announces what is wrong.
pub(super) fn is_unfinished(message: &str) -> bool {
    static END: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?::|validation errors? for [^ ]+(?: [^ ]+)?) *$").expect("a test compiles the pattern")
    });
    END.is_match(message)
}

/// What went wrong, if this line of a graph's error says so: by itself, or as the first of several root errors.
pub(super) fn graph_reason(line: &[u8]) -> Option<&[u8]> {
    IN_GRAPH_STACK.captures(line).map_or(Some(line), |found| Some(found.get(1)?.as_bytes()))
}

/// Only an exception that `has_words` of its own can announce another.
fn may_be_rest(text: &[u8], has_words: bool) -> bool {
    let is_other = NO_MESSAGES
        .iter()
        .chain(&["File \"", "During handling", "The above"])
        .any(|start| text.starts_with(start.as_bytes()));
    // Another process may print the same exception between the two lines.
    let is_same_again = exception_name(text).is_some_and(|name| name.ends_with("Error"))
        && (!has_words || is_unfinished(&String::from_utf8_lossy(text)));
    text.iter().any(u8::is_ascii_alphabetic) && !is_other && !is_same_again
}

/// `Empty` of `queue.Empty`, or `BadZip` of `BadZip: truncated`. A mere `Error` keeps its module.
pub(super) fn exception_name(text: &[u8]) -> Option<&str> {
    let path = str::from_utf8(text.split(|&byte| byte == b':').next()?).ok()?;
    let name = path.rsplit('.').next()?;
    let is_class =
        name.starts_with(|c: char| c.is_ascii_uppercase()) && name.contains(|c: char| c.is_ascii_lowercase());
    let is_path = path.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
    let is_qualified = path.contains('.') || name.chars().skip(1).any(|c| c.is_ascii_uppercase());
    // Such as `socket.gaierror` and `re.error`.
    let is_old_style = path.contains('.') && (name.ends_with("error") || name == "timeout");
    let is_exception = (is_class || is_old_style) && is_path && is_qualified && !name.ends_with("Warning");
    is_exception.then_some(if name.eq_ignore_ascii_case("error") { path } else { name })
}
