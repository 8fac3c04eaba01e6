//! A host slows or fails every benchmark run that it is in.

use crate::bandwidth::{Charge, ChargeKind};
use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "slow-host",
    title: "One host slows every run that it is in",
    explanation: "\
The inputs hold runs of one test of nccl-tests on three or more different sets of hosts. A run is slow under 85% of
the ninetieth percentile of their peaks. One good run clears all its hosts. A host is named if it has no good run, and
is the only such host in two or more bad runs with different partners, and in more than flaky runs would explain.
Runs that do not finish name a failing host in the same way.

Hosts that run well together and badly with the others are named as under one switch, which is the fabric's to mend.
A host with less evidence against it, or with both good and many bad runs, is only a suspicion and is not drained.
`ncclscope bandwidth` prints the runs that would decide.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::AllInput,
    check,
};

const FIX_SLOW: &str = "drain the host, and compare its `ibstat`, `nvidia-smi nvlink -s` and PCIe links \
                        with a good one's: `ncclscope collect` on both, then `ncclscope diff`";
const FIX_FAILING: &str = "drain the host, and check its ports, cables and addresses; the host that prints \
                           the error is often the survivor";
const FIX_SWITCH: &str =
    "check the uplinks of these hosts' switch, with `ibdiagnet` or the switch's own counters";
const FIX_UNDECIDED: &str = "make the runs that `ncclscope bandwidth` lists, and judge all of them together";

fn check(context: &RunContext<'_>) -> Outcome {
    let Some((survey, run)) = context.survey else { return Outcome::Idle };
    let own = survey.charges.iter().filter(|charge| !charge.trials_of(run).is_empty());
    let findings: Vec<_> = own.map(finding).collect();
    let is_compared = |comparison: &crate::bandwidth::Comparison| {
        comparison.trials.binary_search_by_key(&run, |trial| trial.run).is_ok()
    };
    if survey.comparisons.iter().any(is_compared) {
        Outcome::judged(findings)
    } else {
        Outcome::if_found(findings)
    }
}

/// The same in each run that the charge covers.
fn finding(charge: &Charge) -> Finding {
    let summary = charge.summary.clone();
    let finding = match charge.kind {
        ChargeKind::Failing => RULE.warning(Likely, summary).fix(FIX_FAILING),
        ChargeKind::Slow if charge.hosts.len() > 1 => {
            RULE.warning(Likely, summary).fix(FIX_SLOW).alternative("a switch that they share")
        }
        ChargeKind::Slow => RULE.warning(Likely, summary).fix(FIX_SLOW),
        ChargeKind::Switch => RULE.warning(Likely, summary).owner(Owner::Fabric).fix(FIX_SWITCH),
        ChargeKind::Intermittent | ChargeKind::Suspect => RULE.warning(Possible, summary).fix(FIX_UNDECIDED),
        ChargeKind::Scattered => RULE.note(Possible, summary).owner(Owner::Unknown).fix(FIX_UNDECIDED),
    };
    let finding = match charge.next_runs.first() {
        Some(next) => finding.confirm(format!("run {}: `{}`", next.why, next.command)),
        None => finding,
    };
    let finding = match charge.unnamed_hosts() {
        Some(hosts) => finding.detail(format!("they are {hosts}")),
        None => finding,
    };
    // The hosts under a switch only suffer from it.
    let blamed = if charge.kind == ChargeKind::Switch { &[][..] } else { &charge.hosts };
    finding
        .blame_hosts(blamed.iter().cloned())
        .cite(charge.trials.iter().take(3).map(|trial| trial.line.clone()))
}
