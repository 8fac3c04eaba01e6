//! Turns the ranks that `ncclras` names into the job's ranks and hosts.

use super::addresses::AddressBook;
use crate::job_tools::{RasCommunicator, RasRank, RasReport};
use crate::rules::prelude::*;
use crate::types::{HostName, Rank, rank_list};

/// A rank that leads in one collective and lags in another, which no mere delay can cause. Of the two
/// sides, it is on the smaller.
pub fn crossed(communicator: &RasCommunicator) -> Option<(&RasRank, &str, &str)> {
    let kinds = || communicator.mismatches().take(16);
    let pairs = kinds().flat_map(|a| kinds().filter(move |b| a.0 != b.0).map(move |b| (a, b)));
    let found = pairs.filter_map(|((more, leading), (fewer, lagging))| {
        let ahead = leading.values().next_back()?;
        let behind = lagging.values().next()?;
        let behind: std::collections::BTreeSet<_> = behind.ranks.iter().map(|rank| rank.rank).collect();
        Some((ahead.size, (ahead.ranks.iter().find(|rank| behind.contains(&rank.rank))?, more, fewer)))
    });
    found.min_by_key(|&(size, _)| size).map(|(_, found)| found)
}

/// Whether a communicator's ranks are the ones that findings use.
pub fn is_world(context: &RunContext<'_>, report: &RasReport, communicator: &RasCommunicator) -> bool {
    let largest = context.world().and_then(|world| world.nranks).or(report.largest());
    communicator.size.map_or(report.communicators.len() == 1, |size| Some(size) == largest)
}

pub fn blame(
    context: &RunContext<'_>,
    report: &RasReport,
    communicator: &RasCommunicator,
    ranks: &[RasRank],
    finding: Finding,
) -> Finding {
    let finding = finding.cite(ranks.iter().take(1).map(|rank| rank.evidence.clone()));
    match is_world(context, report, communicator) {
        true => finding.blame(Culprits::of_ranks(context, ranks.iter().map(|rank| rank.rank))),
        false => finding.blame_hosts(ranks.first().and_then(|rank| host_at(context, rank.node.as_ref()?))),
    }
}

pub fn ranks_in_words(ranks: &[RasRank]) -> String {
    let numbers: Vec<Rank> = ranks.iter().map(|rank| rank.rank).collect();
    match rank_list(numbers) {
        list if list.len() > 60 => counted(ranks.len(), "rank"),
        list => format!("rank{} {list}", if ranks.len() > 1 { "s" } else { "" }),
    }
}

/// The one host of the job that has an address, or the name that RAS gives in its place.
pub fn host_at(context: &RunContext<'_>, node: &str) -> Option<HostName> {
    let Ok(address) = node.parse() else { return Some(HostName::short(node)) };
    match AddressBook::new(context).get(address)?.lines[..] {
        [line] => Some(context.model[line.host?].name.clone()),
        _ => None,
    }
}
