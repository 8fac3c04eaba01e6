//! Names the alarming lines that are no cause for alarm.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::finding::{Finding, Severity};
use crate::grammar::Sign;
use crate::model::{Event, Level};
use crate::report::Harmless;
use crate::rules::Case;

/// One entry for each reason, those with warnings first.
pub fn list(case: &Case<'_>, findings: &[Finding]) -> Vec<Harmless> {
    let loud = findings.iter().filter(|finding| finding.severity > Severity::Note);
    let cited: FxHashSet<_> =
        loud.flat_map(|finding| &finding.evidence).map(|line| (&*line.file, line.line)).collect();
    let is_cited = |event: &Event| {
        cited.contains(&(&*case.job.inputs[event.at().input as usize].path, event.at().line.into()))
    };
    let uses_tcp = !case.links().with(|links| links.tcp).is_empty();
    let mut groups = BTreeMap::<&str, (&Event, u64)>::new();
    for sign in case.job.signs(case.run) {
        let may_matter = matches!(sign, Sign::PluginBroken | Sign::VerbsMissing | Sign::NoIbDevice)
            && (uses_tcp || !case.came_up());
        let first = case.seen(sign).next().and_then(|event| reason(case, event));
        if may_matter
            || (first.is_none() && !sign.is_nccl_error())
            || (sign != Sign::Harmless && case.seen(sign).any(is_cited))
        {
            continue;
        }
        for (event, why) in case.seen(sign).filter_map(|event| Some((event, reason(case, event)?))) {
            let (shown, count) = groups.entry(why).or_insert((event, 0));
            *count += u64::from(event.count);
            if is_warning(event) && !is_warning(shown) {
                *shown = event;
            }
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (event, _))| (Reverse(is_warning(event)), event.at()));
    let entry = |(why, (event, count)): (&str, (&Event, u64))| Harmless {
        message: case.words(event).to_owned(),
        why: why.to_owned(),
        count,
        evidence: case.quote(event),
    };
    groups.into_iter().map(entry).collect()
}

fn is_warning(event: &Event) -> bool {
    matches!(event.level(), Some(Level::Warn | Level::Attn))
}

fn reason<'a>(case: &Case<'_>, event: &'a Event) -> Option<&'a str> {
    match event.sign {
        sign if sign.is_nccl_error() && event.overcome => Some("a later init of the same process succeeded"),
        sign if (sign.is_echo() || sign == Sign::Unwind) && case.failure.is_some() => None,
        Sign::PeerClosed => Some("ranks close their connections as a job ends"),
        Sign::Unwind => Some("such traces also follow probes and ordinary teardown"),
        sign if sign.is_nccl_error() && case.failure.is_none() => Some("the job went on"),
        _ => event.harmless(),
    }
}
