//! Ranks the sets of GPUs that a job could get.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::topo::model::{Gpu, TopologySource};
use crate::topo::path::{Path, PathType};
use crate::topo::predict::Prediction;
use crate::topo::view::gigabytes;

/// All sets are tried up to this many; 10 of 20 GPUs make 184,756.
const MOST_SETS: usize = 200_000;
const MOST_CHOICES: usize = 5;

/// The first of the GPU sets that are equally good.
#[derive(Debug, Clone, Serialize)]
pub struct Choice {
    pub gpus: Vec<u32>,
    pub worst_link: PathType,
    pub worst_bw: Option<f64>,
    pub numa_nodes: usize,
    /// How many of its GPUs can have a nearest NIC to themselves.
    pub nics: usize,
    /// How many of the sets tried are just as good, this one included.
    pub equal_sets: usize,
}

pub(super) struct Ranking {
    pub choices: Vec<Choice>,
    pub notes: Vec<String>,
}

/// Smaller is better, field by field. Bandwidths are in MB/s.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    worst_link: (PathType, Reverse<u64>),
    /// The number of pairs at each path type, worst type first.
    pairs_by_type: [u32; PathType::ALL.len()],
    total_bandwidth: Reverse<u64>,
    numa_nodes: usize,
    nics: Reverse<usize>,
}

/// What scoring needs to know, by position among the free GPUs.
struct Facts {
    paths: Vec<Vec<Path>>,
    numa: Vec<(Option<u32>, usize)>,
    nics: Vec<Vec<usize>>,
}

pub(super) fn rank(
    prediction: &Prediction<'_>,
    free: &[&Gpu],
    wanted: usize,
    partitions: Option<&[Vec<u32>]>,
) -> Ranking {
    let topology = prediction.topology;
    let numbers: Vec<_> = free.iter().map(|gpu| topology.device_number(gpu)).collect();
    let facts = Facts::gather(prediction, free);
    let mut notes = Vec::new();
    let sets = match partitions {
        Some(partitions) => {
            notes.push("Only Fabric Manager's partitions are offered.".to_owned());
            let positions =
                |gpus: &Vec<u32>| gpus.iter().map(|gpu| numbers.binary_search(gpu).ok()).collect();
            partitions.iter().filter(|gpus| gpus.len() == wanted).filter_map(positions).collect()
        }
        None => all_sets(free.len(), wanted).unwrap_or_else(|| {
            notes.push("There are too many sets to try them all, so one was grown from each GPU.".to_owned());
            (0..free.len()).map(|seed| facts.grow(seed, wanted)).collect()
        }),
    };
    let mut classes = BTreeMap::new();
    for set in &sets {
        classes.entry(facts.score(set)).or_insert((set, 0)).1 += 1;
    }
    let links = |score: &Score| (score.worst_link, score.pairs_by_type, score.total_bandwidth);
    let are_equal = classes.keys().next().map(links) == classes.keys().next_back().map(links);
    if are_equal && wanted > 1 && sets.len() > 1 && topology.origin != TopologySource::Skeleton {
        let why = if topology.nvswitch.is_some() { " through the NVSwitches" } else { "" };
        notes.insert(
            0,
            format!(
                "All {} sets are linked equally well{why}, so only NUMA nodes and NICs matter.",
                sets.len()
            ),
        );
    }
    let choice = |(score, (set, equal_sets)): (Score, (&Vec<usize>, usize))| Choice {
        gpus: (0..numbers.len())
            .filter(|position| set.contains(position))
            .map(|position| numbers[position])
            .collect(),
        worst_link: score.worst_link.0,
        worst_bw: if wanted > 1 { gigabytes(topology, score.worst_link.1.0 as f32 / 1000.0) } else { None },
        numa_nodes: score.numa_nodes,
        nics: score.nics.0,
        equal_sets,
    };
    Ranking { choices: classes.into_iter().take(MOST_CHOICES).map(choice).collect(), notes }
}

/// Every ascending list of `wanted` positions below `size`, unless there are too many.
fn all_sets(size: usize, wanted: usize) -> Option<Vec<Vec<usize>>> {
    (0..wanted.min(size - wanted))
        .try_fold(1, |sets, k| Some(sets * (size - k) / (k + 1)).filter(|&sets| sets <= MOST_SETS))?;
    let mut sets = vec![Vec::new()];
    for taken in 0..wanted {
        let longer = |set: &Vec<usize>| {
            let next = set.last().map_or(0, |last| last + 1)..=size - (wanted - taken);
            next.map(|position| [set.as_slice(), &[position]].concat()).collect::<Vec<_>>()
        };
        sets = sets.iter().flat_map(longer).collect();
    }
    Some(sets)
}

impl Facts {
    fn gather(prediction: &Prediction<'_>, gpus: &[&Gpu]) -> Self {
        let numa = |gpu: &&Gpu| match prediction.topology.cpu_of(gpu).numa {
            Some(numa) => (Some(numa), 0),
            None => (None, gpu.slot.cpu),
        };
        Self {
            paths: gpus
                .iter()
                .map(|from| gpus.iter().map(|to| prediction.path(from, to)).collect())
                .collect(),
            numa: gpus.iter().map(numa).collect(),
            nics: gpus
                .iter()
                .map(|gpu| prediction.nearest_nets(gpu).iter().map(|net| net.index).collect())
                .collect(),
        }
    }

    fn link(&self, a: usize, b: usize) -> (PathType, Reverse<u64>) {
        (self.paths[a][b].kind, Reverse((self.paths[a][b].bandwidth * 1000.0).round() as u64))
    }

    fn score(&self, set: &[usize]) -> Score {
        let mut worst_link = self.link(set[0], set[0]);
        let mut total = 0;
        let mut pairs_by_type = [0; PathType::ALL.len()];
        let mut numa = Vec::new();
        let mut nics = Vec::new();
        for (position, &gpu) in set.iter().enumerate() {
            for link in set[..position].iter().map(|&other| self.link(gpu, other)) {
                worst_link = worst_link.max(link);
                pairs_by_type[PathType::Dis as usize - link.0 as usize] += 1;
                total += link.1.0;
            }
            numa.extend(Some(self.numa[gpu]).filter(|node| !numa.contains(node)));
            nics.extend(self.nics[gpu].iter().copied().find(|nic| !nics.contains(nic)));
        }
        Score {
            worst_link,
            pairs_by_type,
            total_bandwidth: Reverse(total),
            numa_nodes: numa.len(),
            nics: Reverse(nics.len()),
        }
    }

    /// Adds, again and again, the GPU whose worst link to the set is best.
    fn grow(&self, seed: usize, wanted: usize) -> Vec<usize> {
        let mut set = vec![seed];
        while set.len() < wanted {
            let distance = |&gpu: &usize| {
                (set.iter().map(|&other| self.link(gpu, other)).max(), self.numa[gpu] != self.numa[seed])
            };
            set.extend((0..self.paths.len()).filter(|gpu| !set.contains(gpu)).min_by_key(distance));
        }
        set.sort_unstable();
        set
    }
}
