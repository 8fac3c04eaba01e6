//! Sorts a failed run's errors.

use crate::grammar::{Field, MessageKind};
use crate::model::Event;
use crate::rules::RunContext;

/// NCCL's own errors that may have ended the run, echoes left out, the earliest first.
pub fn nccl_errors<'a>(context: &RunContext<'a>) -> Vec<&'a Event> {
    let mut errors = context.errors(MessageKind::NCCL_ERRORS);
    errors.retain(|event| !is_flush(event));
    errors
}

/// Completion status 5 flushes a queue after its first real error.
fn is_flush(event: &Event) -> bool {
    event.kind == MessageKind::CompletionError && event.number(Field::Status) == Some(5)
}

/// CUDA's errors, from NCCL or from the application, that have this code or any of these words.
pub fn cuda_errors<'a>(context: &RunContext<'a>, code: u64, words: &[&str]) -> Vec<&'a Event> {
    let mut errors = context.errors(&[MessageKind::CudaFailure, MessageKind::CudaException]);
    errors.retain(|event| event.number(Field::Code) == Some(code) || event.mentions(Field::Reason, words));
    errors
}

/// From 2.32 NVLS sets its multicast memory up in files of their own.
pub fn arose_in_nvls(context: &RunContext<'_>, event: &Event) -> bool {
    let location = context.model.text(event.location());
    ["nvls.cc", "multicast.cc", "mc_arena.cc"].iter().any(|file| location.contains(file))
}

/// What a peer's end leaves behind: closed, reset and refused connections, in NCCL, Gloo or PyTorch's store.
pub fn lost_peers<'a>(context: &RunContext<'a>) -> Vec<&'a Event> {
    let kinds = [
        MessageKind::PeerClosed,
        MessageKind::ConnectFailed,
        MessageKind::StoreError,
        MessageKind::NcclException,
    ];
    let mut errors = context.errors(&kinds);
    errors.retain(|event| is_lost_peer(event));
    errors.sort_by_key(|event| (event.kind.is_exception(), event.text(Field::Peer).is_none()));
    errors
}

pub fn is_lost_peer(event: &Event) -> bool {
    match event.kind {
        MessageKind::ConnectFailed => event.mentions(Field::Reason, &["Connection refused", "retries"]),
        MessageKind::NcclException => event.mentions(Field::Reason, &["remote process exit", "REMOTE_ERROR"]),
        MessageKind::StoreError => !event.mentions(Field::Reason, &["server socket", "already in use"]),
        kind => kind == MessageKind::PeerClosed,
    }
}

/// Text without what differs between failures of one kind: numbers, addresses and paths.
pub fn masked(text: &str) -> String {
    let is_particular = |word: &&str| word.contains(|c: char| c.is_ascii_digit() || c == '/');
    text.split_whitespace().filter(|word| !is_particular(word)).take(16).collect::<Vec<_>>().join(" ")
}
