//! Ranks wait for each other in a cycle.

use super::hang::{Stall, at_line};
use crate::model::progress::Cycle;
use crate::rules::prelude::*;
use crate::types::Rank;
use crate::types::recording::{Entry, Recorder};

pub static RULE: Rule = Rule {
    name: "collective-deadlock",
    title: "Ranks wait for each other in a cycle",
    explanation: "\
Each rank of a cycle waits in an operation that the next has not entered, because that one waits too. Either ranks
call two groups' collectives in opposite orders, or sends and receives do not pair up: both ends receive first, or both
send more than NCCL buffers.

In a cycle of collectives the smaller side is blamed, or else the ranks that left their usual order. In one with sends
and receives, all of its ranks are. Ranks that only wait on the cycle are not. It needs flight-recorder dumps, or
`ncclras` output or COLL lines in which the counts of two communicators cross.",
    owner: Owner::Application,
    explains: &[],
    needs: Needs::Lines,
    check,
};

/// Of a longer cycle, so many ranks are spelled out.
const RANKS_SHOWN: usize = 6;
const IN_ONE_ORDER: &str =
    "make every rank call these groups' collectives in the same order; look for a branch on rank or on data";
const IN_PAIRS: &str = "give every receive its send, in an order that lets one end go first; or post both \
                        in one batch_isend_irecv";

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(Stall::of(context).and_then(|stall| Some(deadlock(&stall, stall.hang.cycle.as_ref()?))))
}

fn deadlock(stall: &Stall<'_>, cycle: &Cycle) -> Finding {
    let Stall { progress, hang, .. } = *stall;
    // The rank's own entry, since ranks may come to one collective from different lines.
    let entry = |&(rank, wait): &(Rank, usize)| -> (Rank, &Entry) {
        let wait = &hang.waits[wait];
        let example = progress.entry(wait.example);
        let own = &progress.ranks[&rank];
        let is_it = |entry: &&Entry| own.groups[entry.group] == wait.group && entry.parts == example.parts;
        own.recording.pending().find(is_it).map_or((wait.example.0, example), |entry| (rank, entry))
    };
    let entries: Vec<_> = cycle.path.iter().map(entry).collect();
    let has_transfers = entries.iter().any(|(_, entry)| entry.number().is_none());
    let next = cycle.path.iter().cycle().skip(1);
    let step = |rank: Rank, owner: Rank, entry: &Entry, next: Rank| {
        let names_peer = entry.number().is_none() && entry.parts.len() == 1;
        let whom = if names_peer { String::new() } else { format!(" for rank {next}") };
        format!(
            "rank {rank} waits{whom} in {}{}",
            progress.entry_name(owner, entry),
            at_line(&entry.operation)
        )
    };
    let shown = cycle.path.iter().zip(&entries).zip(next).take(RANKS_SHOWN);
    let mut steps: Vec<_> =
        shown.map(|((&(rank, _), &(owner, entry)), &(next, _))| step(rank, owner, entry, next)).collect();
    if entries.len() > RANKS_SHOWN {
        steps.push(format!("and so on through {} more", entries.len() - RANKS_SHOWN));
    }
    let is_one_sided = !has_transfers && !cycle.odd.is_empty();
    let culprits = stall.culprits(if is_one_sided { &cycle.odd } else { &cycle.ranks });
    let summary = match &entries[..] {
        [(own, first), .., (other, second)] if is_one_sided => format!(
            "{culprits} went into {}{}, and others into {}{}, so each side waits for the other",
            progress.group_name(progress.ranks[own].groups[first.group]),
            at_line(&first.operation),
            progress.group_name(progress.ranks[other].groups[second.group]),
            at_line(&second.operation)
        ),
        _ => format!("{culprits} wait for each other in a cycle"),
    };
    // Without timing, a later operation may have been entered too, so that the cycle is none.
    let is_sure = progress.recorder == Recorder::Flight
        && progress.absent().next().is_none()
        && !hang.has_guessed_cycle();
    let confidence = if is_sure { stall.confidence() } else { stall.confidence().min(Likely) };
    let mut finding = RULE
        .error(Depth::Mismatch, confidence, summary)
        .detail(steps.join("; "))
        .kind(if has_transfers { "transfers" } else { "collectives" })
        .fix(if has_transfers { IN_PAIRS } else { IN_ONE_ORDER });
    if has_transfers && !cycle.odd.is_empty() {
        finding = finding.also(&format!("{} left the order of earlier steps", stall.culprits(&cycle.odd)));
    }
    if hang.has_guessed_cycle() {
        finding = finding
            .alternative(
                "a send completed and its data never arrived: the dumps reach back too little to pair every \
                 transfer",
            )
            .confirm(
                "rerun with TORCH_NCCL_ENABLE_TIMING=1 and a larger TORCH_NCCL_TRACE_BUFFER_SIZE, and \
                 without TORCH_INCLUDE_ONLY_ACTIVE",
            );
    }
    let lines = entries.iter().take(4).map(|&(rank, entry)| progress.cite_entry(rank, entry));
    stall.with_context(finding.cite(lines)).blame(culprits)
}
