//! Gives a dying process's last word the host that the launcher reports for the only process that died.

use crate::grammar::MessageKind;
use crate::model::{Event, Model};
use crate::types::Signal;

/// The C and C++ runtimes print `Assertion` or `what():` and abort, and a program that gets a CUDA error prints it
/// and exits. If one process did so, the launcher's report is about it.
pub(super) fn place(model: &Model, events: &mut [Event]) -> Option<()> {
    let aborts = |event: &Event| {
        let text = || model.text(event.quote().message);
        event.kind.is_trouble()
            && ["what():", ": Assertion `", ": Assertion '"].iter().any(|words| text().contains(words))
    };
    let is_last_word = |event: &&Event| {
        MessageKind::WATCHDOG.contains(&event.kind)
            || aborts(event)
            || (event.kind == MessageKind::CudaException
                && (event.handling().is_none() || event.is_uncaught()))
    };
    let word = events.iter().find(is_last_word).filter(|word| word.host.is_none() && word.rank.is_none())?;
    // Another exception may be that of the process whose exit is reported.
    let is_rival = |event: &Event| {
        event.kind.is_exception() && event.kind != MessageKind::Wrapper && event.at() != word.at()
    };
    let may_exit = word.kind == MessageKind::CudaException && !aborts(word) && !events.iter().any(is_rival);
    let mut ends = events.iter().filter(|event| {
        let has_exited = event.kind == MessageKind::Exited && event.signal().is_none();
        event.host.is_some() && (event.signal() == Some(Signal::ABORT) || (may_exit && has_exited))
    });
    let end = ends.next()?;
    let at = word.at();
    let host = end.host;
    let is_only = events.iter().filter(is_last_word).all(|other| other.at() == at && other.count == 1)
        && ends.all(|other| other.host == host);
    let is_just_before =
        at.input() == end.at().input() && (at.line..at.line + Event::NEAR_LINES).contains(&end.at().line);
    (is_only && is_just_before).then(|| {
        events.iter_mut().filter(|event| event.at() == at).for_each(|event| event.host = host);
    })
}
