//! A host differs from the others.

mod from_tools;
mod from_topology;
mod gather;
mod machine;

use std::collections::{BTreeMap, BTreeSet};

use self::machine::{Machine, Trait, Weight};
use super::prelude::*;
use crate::rules::support::majority::odd_ones;
use crate::types::host_list;

pub static RULE: Rule = Rule {
    name: "host-differs",
    title: "A host differs from the others",
    explanation: "\
Given several hosts' dumps, matrices or `collect` archives, or the dump of an NVLink domain, this groups the hosts
that are alike and names the others. It compares GPUs, NVLinks, C2C, PCIe width and speed, NICs and their speed,
GPUDirect RDMA and the NUMA layout among hosts with the same GPUs. Among all hosts it compares drivers, active RDMA
ports, nvidia-peermem, IOMMU mode, memlock limit, kernels, CPUs and NCCL variables.

The minority is the odd one out, but for links to NVSwitches the best host is the norm. A host with fewer or
slower links or ports than the norm is to be drained. A single device that falls short of its own host's others is
left to `nvlink-missing` and `pcie-link-degraded`.

Kernels, CPU models and hardware that is better than the others' are a note. With no majority, as between two
hosts, poorer hardware is only a suspicion and the rest a note. A dump names no host: give it as `--host NAME=FILE`, or it goes by its path.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

const REPAIR: &str = "drain it, and reset or reseat the parts named; then compare it again";
const ALIGN: &str = "bring it in line with the others, or leave it out of the job";
const LEAVE_OUT: &[Remedy<'_>] = &[
    Remedy::under(Launcher::Slurm, "sbatch --exclude=HOSTS").only_if_in_use(),
    Remedy::under(Launcher::Kubernetes, "kubectl cordon HOST").only_if_in_use(),
];

fn check(context: &RunContext<'_>) -> Outcome {
    let machines = gather::machines(context);
    let columns = columns(&machines);
    let differences: Vec<_> = columns.iter().flat_map(|column| compare(column, &machines)).collect();
    let odd: BTreeSet<_> =
        differences.iter().flat_map(|difference| &difference.odd).map(|(host, _)| *host).collect();
    let alike: Vec<_> =
        (0..machines.len()).filter(|host| !odd.contains(host)).map(|host| &machines[host]).collect();

    let mut by_hosts = BTreeMap::<Vec<usize>, Vec<Difference<'_>>>::new();
    for mut difference in differences {
        difference.odd.retain(|&(host, _)| machines[host].is_own);
        by_hosts.entry(difference.odd.iter().map(|&(host, _)| host).collect()).or_default().push(difference);
    }
    by_hosts.retain(|hosts, differences| {
        !hosts.is_empty() && differences.iter().any(|difference| !difference.is_reported)
    });
    let findings = by_hosts.into_iter().map(|(hosts, differences)| {
        let hosts: Vec<_> = hosts.into_iter().map(|host| &machines[host]).collect();
        finding(context, &hosts, differences, &alike)
    });
    let compared_hardware =
        columns.iter().any(|column| column.len() > 1 && column[0].1.weight == Weight::Hardware);
    if compared_hardware { Outcome::judged(findings) } else { Outcome::if_found(findings) }
}

/// A host, by its position, and its value of a trait.
type Cell<'a> = (usize, &'a Trait);

/// For each trait, the hosts that can be compared on it. Those whose GPUs are unknown go with the commonest.
fn columns(machines: &[Machine]) -> Vec<Vec<Cell<'_>>> {
    let mut counts = BTreeMap::<_, usize>::new();
    machines
        .iter()
        .flat_map(|machine| &machine.model)
        .for_each(|model| *counts.entry(model).or_default() += 1);
    let commonest = counts.into_iter().max_by_key(|&(_, count)| count).map(|(model, _)| model);
    let mut columns = Vec::new();
    let mut positions = BTreeMap::new();
    for (host, machine) in machines.iter().enumerate() {
        for own in &machine.traits {
            let kind = if own.is_of_kind { machine.model.as_ref().or(commonest) } else { None };
            let position = *positions.entry((&own.name, &own.scope, kind)).or_insert(columns.len());
            if position == columns.len() {
                columns.push(Vec::new());
            }
            columns[position].push((host, own));
        }
    }
    columns
}

/// One trait on which some hosts differ from the norm in the same way.
struct Difference<'a> {
    odd: Vec<Cell<'a>>,
    norm: &'a Trait,
    weight: Weight,
    /// Whether as many hosts are odd as are like the norm.
    is_open: bool,
    /// Whether another rule reports it from that host's evidence alone.
    is_reported: bool,
}

fn compare<'a>(column: &[Cell<'a>], machines: &[Machine]) -> Vec<Difference<'a>> {
    let Some(split) = odd_ones(column.iter().map(|&(_, own)| (&own.value, own))) else { return Vec::new() };
    let best = column
        .iter()
        .map(|&(_, own)| own)
        .max_by(|a, b| a.merit.total_cmp(&b.merit))
        .unwrap_or(split.example);
    let is_fixed = best.is_fixed_by_model && best.doubt.is_none();
    let norm =
        if (is_fixed || split.tied) && best.merit > split.example.merit { best } else { split.example };
    let is_open = split.tied && !is_fixed;
    let mut differences = BTreeMap::<_, Vec<_>>::new();
    for &(host, own) in column.iter().filter(|(_, own)| own.value != norm.value) {
        let weight = match own.weight {
            Weight::Hardware if own.merit >= norm.merit => Weight::Note,
            Weight::Hardware if machines[host].name.is_some() => Weight::Hardware,
            _ if is_open => Weight::Note,
            // The one dump with more GPUs may be the only whole one.
            Weight::Setup if own.doubt.is_some() && own.merit > norm.merit => Weight::Note,
            weight => weight,
        };
        let is_reported =
            own.merit < norm.merit && own.merit_beside.is_some_and(|beside| beside >= norm.merit);
        differences.entry((weight, is_reported)).or_default().push((host, own));
    }
    differences
        .into_iter()
        .map(|((weight, is_reported), odd)| Difference { odd, norm, weight, is_open, is_reported })
        .collect()
}

impl Difference<'_> {
    fn words(&self) -> String {
        let values: BTreeSet<_> = self.odd.iter().map(|(_, own)| &own.value).collect();
        format!("{} {} (elsewhere {})", self.norm.name, some_of(values), self.norm.value)
    }

    fn doubt(&self) -> Option<&'static str> {
        self.odd.iter().find_map(|(_, own)| own.doubt)
    }
}

/// `gpu[01-04]`, the files of those without a name, or a count if that is long.
fn labels(machines: &[&Machine]) -> String {
    let named = Some(host_list(machines.iter().filter_map(|machine| machine.name.as_ref())))
        .filter(|list| !list.is_empty());
    let unnamed =
        machines.iter().filter(|machine| machine.name.is_none()).map(|machine| machine.label.clone());
    let list = some_of(named.into_iter().chain(unnamed));
    if list.len() <= 120 || machines.len() == 1 { list } else { counted(machines.len(), "host") }
}

fn finding(
    context: &RunContext<'_>,
    hosts: &[&Machine],
    mut differences: Vec<Difference<'_>>,
    alike: &[&Machine],
) -> Finding {
    differences.sort_by_key(|difference| {
        (std::cmp::Reverse(difference.weight), difference.is_open, difference.doubt().is_some())
    });
    let verb = if hosts.len() == 1 { "differs" } else { "differ" };
    let summary = format!(
        "{} {verb} from the other hosts: {}",
        labels(hosts),
        some_of(differences.iter().map(Difference::words))
    );
    let first = &differences[0];
    let confidence = match first.doubt() {
        _ if first.is_open => Possible,
        Some(_) => Likely,
        None => Certain,
    };
    let mut finding = match first.weight {
        Weight::Note => RULE.note(Certain, summary),
        Weight::Setup => {
            let remedies = [&[Remedy::new(ALIGN)], LEAVE_OUT].concat();
            RULE.warning(confidence, summary).fix(context.advise(&remedies))
        }
        Weight::Hardware => {
            let confirm = match hosts[0].is_amd {
                true => "`amd-smi xgmi`, `ibstat` and `sudo lspci -vv`, there and on a good host",
                false => {
                    "`ncclscope collect` there and on a good host, and `ncclscope analyze` on both archives"
                }
            };
            RULE.warning(confidence, summary).owner(Owner::Host).confirm(confirm).fix(REPAIR)
        }
    };
    finding.alternatives.extend(first.doubt().map(str::to_owned));
    if alike.len() > 1 {
        finding = finding.detail(format!("{} are alike in all that they show", labels(alike)));
    }
    let lines = differences.iter().flat_map(|difference| [&difference.odd[0].1.line, &difference.norm.line]);
    finding.cite(lines.cloned()).blame_hosts(hosts.iter().filter_map(|machine| machine.name.clone()))
}
