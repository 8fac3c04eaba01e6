//! A rank never joined the init.

use std::collections::BTreeMap;

use crate::model::{Communicator, HostId};
use crate::rules::prelude::*;
use crate::types::{Rank, rank_list};

pub static RULE: Rule = Rule {
    name: "rank-never-joined",
    title: "A rank never joined the init",
    explanation: "\
Some ranks logged `Init START` for a communicator, the others did not, and none got further; or ranks timed out
waiting for the others in PyTorch's store. The missing ranks crashed or are stuck before their first collective,
or were never started.

Where silence is the only evidence, the job may still be starting. A log collected from only some ranks looks
alike, but those ranks complete their init.",
    owner: Owner::Unknown,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let finding =
        context.communicators().find_map(|comm| stalled(context, comm)).or_else(|| store_timeout(context));
    let advice = |finding: Finding| {
        finding
            .confirm("read the missing rank's own output; if it still runs, `py-spy dump --pid PID`")
            .fix("repair that rank's start-up, and check that the launcher starts as many ranks as WORLD_SIZE says")
    };
    match finding {
        None if !context.came_up() => Outcome::Idle,
        found => Outcome::judged(found.map(advice)),
    }
}

fn stalled(context: &RunContext<'_>, comm: &Communicator) -> Option<Finding> {
    let members = || context.model.members_of(comm);
    if members().any(|member| !member.started || member.passed_bootstrap())
        || comm.logged() == comm.nranks? as usize
    {
        return None;
    }
    let was_retried = members().any(|member| {
        context
            .model
            .members_in(&context.model[member.process])
            .iter()
            .any(|later| later.complete.is_some_and(|done| done.at > member.quote.at))
    });
    let missing = (comm.size() as usize).saturating_sub(comm.logged());
    let cited = members().take(2).map(|member| context.model.evidence(member.quote));
    let has_ended = context.failure.is_some();
    if was_retried {
        return None;
    } else if missing > comm.logged() || context.has(MessageKind::LinesDropped) {
        let summary = format!(
            "only {} of {} ranks are in this log, and they have not finished their init",
            comm.logged(),
            comm.size()
        );
        let finding = if has_ended {
            RULE.error(Depth::Symptom, Possible, summary)
        } else {
            RULE.note(Possible, summary)
        };
        return Some(
            finding.alternative("the job is still starting, or the other ranks log elsewhere").cite(cited),
        );
    }
    let is_world = context.world().is_some_and(|world| world.size() == comm.size());
    let culprits =
        if is_world { Culprits::of_ranks(context, comm.missing_ranks()) } else { Culprits::default() };
    let who = if is_world {
        culprits.to_string()
    } else {
        format!("its ranks {}", rank_list(comm.missing_ranks()))
    };
    let hosts = if is_world { short_hosts(context, comm, missing) } else { Vec::new() };
    // Where several hosts each lack a few ranks, lost lines explain it as well as several faults.
    let finding = RULE.error(
        Depth::Silence,
        if has_ended && hosts.len() < 2 { Likely } else { Possible },
        format!(
            "{} of {} ranks wait in the init of a communicator; {who} never joined",
            comm.logged(),
            comm.size()
        ),
    );
    let finding = if has_ended { finding } else { finding.alternative("the job is still starting") };

    let finding = if hosts.is_empty() {
        finding
    } else {
        finding.detail(format!(
            "{} has fewer ranks than the other hosts",
            Culprits::of_hosts(context, hosts.iter().copied())
        ))
    };
    Some(
        finding
            .cite(cited)
            .cite(context.failure.map(|line| context.quote(line)))
            .blame(culprits)
            .blame(Culprits::of_hosts(context, hosts)),
    )
}

/// The hosts that lack exactly the missing ranks, if all others have equally many.
fn short_hosts(context: &RunContext<'_>, comm: &Communicator, missing: usize) -> Vec<HostId> {
    let mut counts: BTreeMap<_, _> = context.run.hosts.iter().map(|&host| (host, 0)).collect();
    context
        .model
        .members_of(comm)
        .for_each(|member| *counts.entry(context.model.host_of(member)).or_default() += 1);
    let full = counts.values().copied().max().unwrap_or_default();
    counts.retain(|_, count| *count < full);
    if counts.values().map(|count| full - count).sum::<usize>() == missing {
        counts.into_keys().collect()
    } else {
        Vec::new()
    }
}

fn store_timeout(context: &RunContext<'_>) -> Option<Finding> {
    let errors = context.errors(&[MessageKind::StoreTimeout]);
    let first = *errors.first()?;
    let finding = match first.number(Field::Count).zip(first.number(Field::Nranks)) {
        Some((joined, all)) => RULE.error(
            Depth::Silence,
            Certain,
            format!("only {joined} of {all} ranks reached PyTorch's rendezvous"),
        ),
        // The id comes from rank 0 of the group, which is the job's only in its first communicator.
        None if context.came_up() => RULE.error(
            Depth::Silence,
            Likely,
            "the first rank of a new group never sent NCCL's id, so the others gave up",
        ),
        None => RULE
            .error(Depth::Silence, Likely, "rank 0 never sent NCCL's id, so the other ranks gave up")
            .blame(Culprits::of_ranks(context, [Rank(0)])),
    };
    Some(finding.cite(context.quotes(errors)))
}
