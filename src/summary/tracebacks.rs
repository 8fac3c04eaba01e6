//! Follows each speaker's traceback to the exception at its end, which learns from it how it was met and where.

use rustc_hash::FxHashMap;

use super::MessageId;
use crate::grammar::{Field, Fields, Handling};
use crate::scan::Label;

/// A traceback's lines, or an announcement and its traceback, stand no further apart.
const WITHIN: u32 = 200;
/// The functions that stand first only in the traceback of an exception that nothing caught.
const TOPS: [&str; 4] = ["<module>", "_run_module_as_main", "_bootstrap", "<cell line"];
/// What the paths of Python's own and of installed packages hold.
const INSTALLED: &[&str] = &[
    "site-packages/",
    "dist-packages/",
    "/lib/python",
    "<frozen",
    "<string>",
    "/python/sglang/",
    "/vllm/vllm/",
    "/aiter/aiter/",
];
/// A frame's line of source and its carets stand between it and the exception.
const FRAME_LINES: u32 = 4;

#[derive(Debug, Clone, Default)]
struct State {
    /// Its latest line.
    line: u32,
    /// Tracebacks begun and not ended. Processes without labels share one state.
    open: u32,
    awaits_first_frame: bool,
    /// The line of its latest frame, which shows a traceback whose start was cut off.
    last_frame: Option<u32>,
    /// No exception has followed that frame.
    is_unfinished: bool,
    /// What an announcement or a first frame said.
    handling: Option<Handling>,
    /// Whom an announcement named, and the innermost frame of the user's own code.
    fields: Fields,
    /// The latest exception, as it was kept.
    previous: Option<(MessageId, Handling)>,
    /// The rank, the process and the part of a server that the latest exception ended, which a chained one ends too.
    ended: Fields,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Tracebacks(FxHashMap<Label, State>);

impl Tracebacks {
    fn state(&mut self, label: &Label, line: u32) -> &mut State {
        let state = self.0.entry(label.clone()).or_default();
        if line > state.line + WITHIN {
            *state = State::default();
        }
        state.line = line;
        state
    }

    pub fn announce(&mut self, label: &Label, line: u32, handling: Handling, fields: Fields) {
        let state = self.state(label, line);
        state.handling = Some(handling);
        state.fields = fields;
    }

    pub fn begin(&mut self, label: &Label, line: u32) {
        let state = self.state(label, line);
        state.open += 1;
        state.awaits_first_frame = true;
    }

    /// Says whether the frame is part of a traceback, and not of a warning or a dump of threads.
    pub fn frame(&mut self, label: &Label, line: u32, frame: &Fields) -> bool {
        let state = self.state(label, line);
        let function = frame.text(Field::Value).unwrap_or_default();
        if std::mem::take(&mut state.awaits_first_frame) && TOPS.iter().any(|top| function.starts_with(top)) {
            state.handling.get_or_insert(Handling::Uncaught);
        }
        if let Some((path, number)) = frame.text(Field::Path).zip(frame.text(Field::Count))
            && !is_installed(path)
        {
            state.fields.set(Field::Path, &format!("{path}:{number}"));
        }
        state.last_frame = Some(line);
        state.is_unfinished = true;
        state.open > 0
    }

    /// The previous exception led to another, which takes over how it was met. Returns the previous one,
    /// unless it was ignored, which it stays.
    pub fn chain(&mut self, label: &Label, line: u32) -> Option<MessageId> {
        let state = self.state(label, line);
        let (previous, handling) = state.previous.take()?;
        state.handling = Some(handling).filter(|&handling| handling != Handling::Logged);
        state.fields.fill_from(&std::mem::take(&mut state.ended));
        (handling != Handling::Ignored).then_some(previous)
    }

    /// Adds to an exception's fields what its traceback says.
    pub fn end(&mut self, label: &Label, line: u32, fields: &mut Fields) {
        let state = self.state(label, line);
        let has_traceback =
            state.open > 0 || state.last_frame.is_some_and(|frame| line <= frame + FRAME_LINES);
        if let Some(handling) = state.handling.or(has_traceback.then_some(Handling::Logged)) {
            fields.set(Field::Stage, handling.name());
        }
        fields.fill_from(&state.fields);
        state.open = state.open.saturating_sub(1);
        state.is_unfinished = false;
        if state.open == 0 {
            *state = State { line, ..State::default() };
        }
        state.ended = fields
            .iter()
            .filter(|(field, _)| matches!(field, Field::Op | Field::GroupRank | Field::Pid))
            .collect();
    }

    /// The last frame, if the input ends at `line` before the exception of a traceback that nothing caught.
    pub fn cut_off_at(&self, line: u32) -> Option<u32> {
        let is_cut = |state: &&State| {
            state.is_unfinished && state.open > 0 && state.handling == Some(Handling::Uncaught)
        };
        let frames = self.0.values().filter(is_cut).filter_map(|state| state.last_frame);
        frames.max().filter(|&frame| line < frame + FRAME_LINES)
    }

    pub fn remember(&mut self, label: &Label, line: u32, exception: MessageId, handling: Handling) {
        self.state(label, line).previous = Some((exception, handling));
    }
}

/// Whether it is a package's file, or a command that a package installed.
fn is_installed(path: &str) -> bool {
    INSTALLED.iter().any(|part| path.contains(part)) || (path.contains("/bin/") && !path.ends_with(".py"))
}
