//! Tells whether a process died before any trouble showed, without going through all trouble for each death.

use rustc_hash::FxHashMap;

use super::symptoms::is_lost_peer;
use crate::model::Event;
use crate::types::Rank;

#[derive(Debug, Default)]
pub struct EarliestTroubles<'a> {
    of_all: Vec<&'a Event>,
    /// By the rank that lost its peer.
    lost_peers: FxHashMap<Rank, Vec<&'a Event>>,
    others: Vec<&'a Event>,
}

impl<'a> EarliestTroubles<'a> {
    pub fn among(troubles: &[&'a Event]) -> Self {
        let mut in_order = troubles.to_vec();
        in_order.sort_by_key(|line| line.at());
        let mut earliest = Self::default();
        for line in in_order {
            let alike = match line.rank {
                Some(rank) if is_lost_peer(line) => earliest.lost_peers.entry(rank).or_default(),
                _ => &mut earliest.others,
            };
            for lines in [alike, &mut earliest.of_all] {
                if !lines.last().is_some_and(|kept| is_no_earlier(line, kept)) {
                    lines.push(line);
                }
            }
        }
        earliest
    }

    /// Another rank may miss the process before its death is reported.
    pub fn all_follow(&self, death: &Event) -> bool {
        let follow = |lines: &Vec<&Event>| lines.iter().all(|line| line.precedes(death) == Some(false));
        match death.rank {
            Some(rank) => follow(&self.others) && self.lost_peers.get(&rank).is_none_or(follow),
            None => follow(&self.of_all),
        }
    }
}

/// Whether `line` follows whatever `kept`, which stands above it, is known to follow.
fn is_no_earlier(line: &Event, kept: &Event) -> bool {
    line.at().input() == kept.at().input()
        && kept.time.is_none_or(|kept| line.time.is_some_and(|time| time.seconds_after(kept) >= 0))
}
