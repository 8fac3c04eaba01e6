//! Words that the rules for errors share, whether the cause is data or code.

use crate::grammar::RemedyEntry;
use crate::rules::RunContext;
use crate::rules::culprits::Culprits;

/// The remedies of a grammar entry that fit the job, one a line.
pub fn remedies(context: &RunContext<'_>, entries: &[RemedyEntry]) -> String {
    let fitting =
        entries.iter().filter(|entry| entry.if_set.as_deref().is_none_or(|setting| context.is_set(setting)));
    context.advise(&fitting.map(RemedyEntry::remedy).collect::<Vec<_>>())
}

/// A grammar entry's `confirm`, or its `confirm_amd` on AMD's GPUs.
pub fn confirmation<'t>(
    context: &RunContext<'_>,
    usual: &'t Option<String>,
    for_amd: &'t Option<String>,
) -> Option<&'t str> {
    let usual = usual.as_deref()?;
    Some(context.by_vendor(usual, for_amd.as_deref().unwrap_or(usual)))
}

/// Whether all ranks failed alike, if the log tells how many there are.
pub fn how_many_failed(context: &RunContext<'_>, failed: &Culprits) -> Option<String> {
    let all = context.world()?.nranks.filter(|&size| size > 1)? as usize;
    match failed.rank_count() {
        0 => None,
        count if count >= all => Some(format!("all {all} ranks failed alike")),
        count => Some(format!("{count} of {all} ranks failed so")),
    }
}
