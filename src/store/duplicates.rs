//! Tells one file that was summarized twice from two files with one path on different nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::summary::{Document, InputLog, Message, ProcessLog, Quote};
use crate::types::HostName;
use crate::types::recording::Recorder;

/// A file, and the node that summarized it.
type Placed = (InputLog, Option<HostName>);

/// Copies sort next to each other, but for files that start alike and go on differently.
const COPIES_WITHIN: usize = 16;

/// Sorts by path and drops copies. Nodes that share a file system summarize the same file, perhaps while it
/// grows, so the longest copy stands for all. Equal texts must have equal ids.
pub fn distinct(mut files: Vec<Placed>, messages: &[Message]) -> Vec<Placed> {
    files.sort_by_cached_key(|(file, node)| {
        let first = file.processes.first().map(|process| (process.host.clone(), process.pid));
        (file.name.clone(), first, Reverse(file.bytes), node.clone())
    });
    let mut kept = Vec::<Placed>::with_capacity(files.len());
    for (file, node) in files {
        if !kept.iter().rev().take(COPIES_WITHIN).any(|(longer, _)| is_start_of(&file, longer, messages)) {
            kept.push((file, node));
        }
    }
    kept
}

fn is_dump(file: &InputLog) -> bool {
    matches!(&file.recordings[..], [only] if only.recorder == Recorder::Flight)
}

pub fn count_dumps(files: &[Placed]) -> usize {
    files.iter().filter(|(file, _)| is_dump(file)).count()
}

/// A dump names no host. Where several nodes each summarized some, each one's rank ran on that node.
pub fn place_dumps(files: &mut [Placed]) {
    let dumps = files.iter_mut().filter(|(file, _)| is_dump(file) && file.assigned_host.is_none());
    let dumps: Vec<_> = dumps.filter_map(|(file, node)| Some((file, node.as_ref()?))).collect();
    // `jobs` summarizes each member of an archive under the member's own name.
    let is_own_name = |(file, node): &(&mut InputLog, &HostName)| {
        file.name.rsplit('/').next().is_some_and(|name| name.starts_with(node.as_str()))
    };
    if dumps.windows(2).any(|pair| pair[0].1 != pair[1].1) && !dumps.iter().any(is_own_name) {
        for (file, node) in dumps {
            Arc::make_mut(&mut file.recordings[0]).process.get_or_insert((node.clone(), 0));
        }
    }
}

/// `files` are sorted by path.
pub fn qualify(files: &mut [InputLog], nodes: &[Option<HostName>]) {
    let mut nodes = nodes.iter();
    for namesakes in files.chunk_by_mut(|a, b| a.name == b.name) {
        let is_alone = namesakes.len() == 1;
        let mut times = FxHashMap::<_, u32>::default();
        for (file, node) in namesakes.iter_mut().zip(nodes.by_ref()) {
            if is_alone {
                continue;
            }
            let Some(node) = node.as_ref() else { continue };
            let time = times.entry(node).and_modify(|time| *time += 1).or_insert(1);
            let ordinal = if *time > 1 { format!("#{time}") } else { String::new() };
            file.name = format!("{node}:{}{ordinal}", file.name).into();
            if let Some(document) = &mut file.document {
                document.text_mut().file = file.name.clone();
            }
        }
    }
}

fn is_start_of(short: &InputLog, long: &InputLog, messages: &[Message]) -> bool {
    if short.name != long.name || short.assigned_host != long.assigned_host || short.bytes > long.bytes {
        return false;
    }
    // Dumps of one size may be different jobs'. An Inspector's log only grows.
    if !short.recordings.is_empty() || !long.recordings.is_empty() {
        let process = |file: &InputLog| file.recordings.first()?.process.clone();
        return short.recordings == long.recordings
            || (process(short).is_some() && process(short) == process(long));
    }
    // The last line of a growing file may be cut anywhere.
    let has_grown = short.bytes < long.bytes;
    let last_line = if has_grown { quotes(short, messages).map(|quote| quote.at.line).max() } else { None };
    let agree = |ours: &mut dyn Iterator<Item = Quote>, theirs: &mut dyn Iterator<Item = Quote>| {
        let said = |quote: Quote| (quote.at.offset(), quote.prefix, quote.message);
        ours.filter(|quote| Some(quote.at.line) != last_line)
            .all(|quote| theirs.next().map(said) == Some(said(quote)))
    };
    let same_process = |(ours, theirs): (&ProcessLog, &ProcessLog)| {
        (&ours.host, ours.pid) == (&theirs.host, theirs.pid)
            && agree(&mut occurrences(ours, messages), &mut occurrences(theirs, messages))
            && agree(&mut steps(ours), &mut steps(theirs))
    };
    let can_grow = !short.processes.is_empty() || short.foreign.len() > 1;
    (short.bytes == long.bytes || can_grow)
        && short.processes.len() <= long.processes.len()
        && short.processes.iter().zip(&long.processes).all(same_process)
        && agree(&mut foreign(short, messages), &mut foreign(long, messages))
        && (short.bytes < long.bytes || lines(short) == lines(long))
}

fn quotes(file: &InputLog, messages: &[Message]) -> impl Iterator<Item = Quote> {
    file.processes
        .iter()
        .flat_map(|process| occurrences(process, messages).chain(steps(process)))
        .chain(foreign(file, messages))
}

fn occurrences(process: &ProcessLog, messages: &[Message]) -> impl Iterator<Item = Quote> {
    process.occurrences.iter().map(|occurrence| occurrence.quote(messages))
}

fn steps(process: &ProcessLog) -> impl Iterator<Item = Quote> {
    process.single_steps().map(|step| step.quote)
}

fn foreign(file: &InputLog, messages: &[Message]) -> impl Iterator<Item = Quote> {
    file.foreign.iter().map(|foreign_line| foreign_line.occurrence.quote(messages))
}

fn lines(file: &InputLog) -> (u64, Option<&Document>) {
    (file.lines.nccl, file.document.as_ref())
}
