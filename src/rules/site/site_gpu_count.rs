//! A job uses fewer GPUs on a host than the site expects.

use std::collections::BTreeMap;

use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "site-gpu-count",
    title: "A job uses fewer GPUs on a host than the site expects",
    explanation: "\
`gpus_per_host` is set under `[expect]`, and the job's largest communicator has fewer ranks on a host: a GPU has
dropped off the bus, or the job did not ask for whole hosts. It is judged only if every rank is in the log. A job
on one host gets a note, since small jobs are common.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const NEEDS: &str = "the lines of every rank";

fn check(context: &RunContext<'_>) -> Outcome {
    let (Some(expected), Some(world)) = (context.questions.site.gpus_per_host, context.world()) else {
        return Outcome::Idle;
    };
    if !world.is_whole() {
        return Outcome::Needs(NEEDS);
    }
    let mut hosts = BTreeMap::new();
    for member in context.model.members_of(world) {
        hosts.entry(context.model.host_of(member)).or_insert((0, member)).0 += 1;
    }
    let grade = if hosts.len() > 1 { Rule::warning } else { Rule::note };
    hosts.retain(|_, (count, _)| *count < expected);
    Outcome::if_found(hosts.values().max_by_key(|(count, _)| *count).map(|&(most, member)| {
        let culprits = Culprits::of_hosts(context, hosts.keys().copied());
        let bound = if hosts.values().all(|&(count, _)| count == most) { "" } else { "at most " };
        let used = counted(most, "GPU");
        grade(
            &RULE,
            Certain,
            format!("the job uses {bound}{used} on {culprits}; this site expects {expected}"),
        )
        .confirm("`nvidia-smi -L` on such a host")
        .fix("check the job's request and CUDA_VISIBLE_DEVICES; drain a host that has lost a GPU")
        .cite([context.model.evidence(member.quote)])
        .blame(culprits)
    }))
}
