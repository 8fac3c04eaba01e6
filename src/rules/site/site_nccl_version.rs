//! The job runs another NCCL release than the site expects.

use std::collections::BTreeSet;

use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "site-nccl-version",
    title: "NCCL is not the release that the site expects",
    explanation: "\
`nccl_version` is set under `[expect]`, as one release (`2.28.9`), a series (`2.28`) or a minimum (`>=2.27.5`),
and the job runs another. PyTorch's wheels bring their own NCCL, which wins over the system's.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const NEEDS: &str = "the line that says `NCCL version`: run with NCCL_DEBUG=INFO, and keep rank 0's output";

fn check(context: &RunContext<'_>) -> Outcome {
    let Some(expected) = context.questions.site.nccl_version else { return Outcome::Idle };
    if context.run.processes.is_empty() {
        return Outcome::Idle;
    }
    if context.run.version.is_none() {
        return Outcome::Needs(NEEDS);
    }
    let is_other = |version: Option<_>| version.is_some_and(|version| !expected.contains(version));
    let lines: Vec<_> = context.seen(MessageKind::Version).filter(|line| is_other(line.version())).collect();
    Outcome::if_found((!lines.is_empty()).then(|| {
        let versions: BTreeSet<_> = lines.iter().filter_map(|line| line.version()).collect();
        let versions = versions.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
        let hosts =
            context.processes().filter(|process| is_other(process.version)).map(|process| process.host);
        let culprits = Culprits::of_hosts(context, hosts);
        RULE.warning(Certain, format!("NCCL is {versions} on {culprits}; this site expects {expected}"))
            .confirm("`grep libnccl /proc/PID/maps` shows which library a rank loaded")
            .fix("install the expected release in the job's environment, or preload it with LD_PRELOAD")
            .cite(context.quotes(lines))
            .blame(culprits)
    }))
}
