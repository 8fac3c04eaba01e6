//! Which processes belong together by their communicators.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::model::{CommId, Model, ProcessId};

/// The sets of processes that communicators join.
pub(super) struct Families {
    /// For each process, the first process of its family.
    roots: Vec<usize>,
    /// For each family, its largest communicator.
    worlds: FxHashMap<usize, CommId>,
}

impl Families {
    pub fn new(model: &Model) -> Self {
        let mut joined = UnionFind::new(model.processes.len());
        let mut parts = model.processes.len();
        for comm in &model.communicators {
            // A large job's first communicator joins them all.
            if parts == 1 {
                break;
            }
            let mut processes = comm.members.iter().map(|(_, id)| model.homes[id.index()].process.index());
            let first = processes.next().unwrap_or_default();
            parts -= processes.filter(|&other| joined.union(first, other)).count();
        }
        let roots = joined.into_labeling();
        let mut communicators = FxHashMap::<usize, Vec<CommId>>::default();
        for (index, comm) in model.communicators.iter().enumerate() {
            if let Some((_, member)) = comm.members.first() {
                communicators
                    .entry(roots[model.homes[member.index()].process.index()])
                    .or_default()
                    .push(CommId::new(index));
            }
        }
        let worlds =
            communicators.into_iter().filter_map(|(root, all)| Some((root, model.largest(all)?))).collect();
        Self { roots, worlds }
    }

    /// A family is named by its largest communicator. A process without any has none.
    pub fn of(&self, process: ProcessId) -> Option<CommId> {
        self.worlds.get(&self.roots[process.index()]).copied()
    }
}

/// Whether the ranks of one communicator are among those that another of its size lacks.
pub(super) fn fills_gaps(model: &Model, a: CommId, b: CommId) -> bool {
    let a = &model[a];
    let b = &model[b];
    !a.is_whole()
        && b.nranks.is_none_or(|size| size == a.size())
        && b.members.iter().all(|&(rank, _)| a.member(rank).is_none())
}
