//! Divides each NUMA node's cores among the ranks on it.

use crate::types::CpuSet;

/// Gives each of `near` a part of itself that no other has. It is empty if there are too few cores.
/// `known` lists the threads of each core, if the host said.
pub(super) fn share(near: &[&CpuSet], known: &[CpuSet]) -> Vec<CpuSet> {
    let mut shares = vec![CpuSet::default(); near.len()];
    let mut cpumaps = near.to_vec();
    // Hand-written files overlap their cpumaps; the smallest chooses first.
    cpumaps.sort_by_key(|cpumap| (cpumap.len(), *cpumap));
    cpumaps.dedup();
    let mut taken = CpuSet::default();
    for cpumap in cpumaps {
        let sharers: Vec<_> = (0..near.len()).filter(|&rank| near[rank] == cpumap).collect();
        let left: CpuSet = cpumap.iter().filter(|&cpu| !taken.contains(cpu)).collect();
        let cores = physical_cores(&left, known, sharers.len());
        let each = cores.len() / sharers.len();
        for (position, &rank) in sharers.iter().enumerate() {
            shares[rank] = cores[position * each..][..each].iter().flatten().copied().collect();
        }
        taken = taken.union(cpumap);
    }
    shares
}

/// Linux numbers all first threads and then all second ones, so a cpumap such as `0-55,112-167`
/// repeats itself at a distance. One unbroken range tells nothing.
pub(super) fn shows_siblings(cpumap: &CpuSet) -> bool {
    let cpus: Vec<_> = cpumap.iter().collect();
    let (firsts, seconds) = cpus.split_at(cpus.len() / 2);
    let is_unbroken = cpus.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    !is_unbroken
        && firsts.len() == seconds.len()
        && firsts.iter().zip(seconds).all(|(a, b)| b - a == seconds[0] - firsts[0])
}

/// The threads of each core, or each thread alone if that is unknown or cores are fewer than `wanted`.
fn physical_cores(cpumap: &CpuSet, known: &[CpuSet], wanted: usize) -> Vec<Vec<u32>> {
    let stated: Vec<_> =
        known.iter().filter(|core| core.is_subset(cpumap)).map(|core| core.iter().collect()).collect();
    if stated.len() >= wanted {
        return stated;
    }
    let cpus: Vec<_> = cpumap.iter().collect();
    let (firsts, seconds) = cpus.split_at(cpus.len() / 2);
    if shows_siblings(cpumap) && firsts.len() >= wanted {
        firsts.iter().zip(seconds).map(|(&first, &second)| vec![first, second]).collect()
    } else {
        cpus.iter().map(|&cpu| vec![cpu]).collect()
    }
}
