//! Groups the members whose lines state their communicator's id. A large job has little else, so all threads help.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{PROCESSES_AT_ONCE, instance_name};
use crate::model::attribution::JobKey;
use crate::model::chunked_vec::ChunkedVec;
use crate::model::{CommRank, CommRankId, Communicator, Position, Process};
use crate::scan::CommOrigin;
use crate::types::Rank;
use crate::types::parts::in_parts;

/// The id, the size and the job.
type Key = (u64, Option<u32>, JobKey);

/// The members that state one key, in order.
struct Claim {
    first: Position,
    members: Vec<(Rank, CommRankId)>,
}

#[derive(Default)]
struct Sorted {
    claims: FxHashMap<Key, Claim>,
    others: Vec<usize>,
}

/// The communicators in the order of their first members, and the members that state no id.
pub(super) fn group(
    processes: &[Process],
    members: &ChunkedVec<CommRank>,
) -> (Vec<Communicator>, Vec<usize>) {
    let parts = in_parts(processes, PROCESSES_AT_ONCE, |part| Sorted::of(part, members));
    let Sorted { claims, others } = parts.into_iter().reduce(Sorted::followed_by).unwrap_or_default();
    let claims = Vec::from_iter(claims).into_par_iter().with_min_len(PROCESSES_AT_ONCE / 8);
    let mut comms: Vec<_> = claims.flat_map_iter(|(key, claim)| instances(key, claim, members)).collect();
    comms.sort_by_cached_key(|&(first_member, _)| first_member);
    (comms.into_iter().map(|(_, comm)| comm).collect(), others)
}

impl Sorted {
    fn of(processes: &[Process], members: &ChunkedVec<CommRank>) -> Self {
        let mut sorted = Self::default();
        for process in processes {
            for (index, member) in process.members.clone().zip(members.group(&process.members)) {
                let CommOrigin::Id(id) = member.origin else {
                    sorted.others.push(index as usize);
                    continue;
                };
                let claim = sorted.claims.entry((id.0, member.nranks, process.job));
                let claim = claim.or_insert_with(|| Claim { first: member.quote.at, members: Vec::new() });
                claim.first = claim.first.min(member.quote.at);
                claim.members.push((member.rank, CommRankId::new(index as usize)));
            }
        }
        sorted
    }

    fn followed_by(mut self, mut later: Self) -> Self {
        self.others.append(&mut later.others);
        for (key, mut claim) in later.claims {
            match self.claims.get_mut(&key) {
                Some(known) => {
                    known.first = known.first.min(claim.first);
                    known.members.append(&mut claim.members);
                }
                None => _ = self.claims.insert(key, claim),
            }
        }
        self
    }
}

/// An id may be used again: the second member of each rank is in the second instance. Each comes with its first member.
fn instances(
    (id, nranks, _): Key,
    mut claim: Claim,
    members: &ChunkedVec<CommRank>,
) -> Vec<(Option<CommRankId>, Communicator)> {
    let communicator = |(instance, Claim { first, members }): (usize, Claim)| {
        let name = instance_name(format!("{id:#x}"), instance);
        let first_member = members.iter().map(|&(_, member)| member).min();
        (first_member, Communicator { name, nranks, parent: None, ambiguous: false, first, members })
    };
    claim.members.sort_unstable();
    if claim.members.is_sorted_by(|a, b| a.0 < b.0) {
        return vec![communicator((0, claim))];
    }
    let mut claims = Vec::<Claim>::new();
    for of_rank in claim.members.chunk_by(|a, b| a.0 == b.0) {
        for (instance, &(rank, member)) in of_rank.iter().enumerate() {
            let first = members[member.index()].quote.at;
            claims.extend((instance == claims.len()).then(|| Claim { first, members: Vec::new() }));
            claims[instance].first = claims[instance].first.min(first);
            claims[instance].members.push((rank, member));
        }
    }
    claims.into_iter().enumerate().map(communicator).collect()
}
