//! nvidia-smi and NCCL see different machines.

use super::prelude::*;
use crate::host::{MatrixDevice, SmiLink, TopoMatrix};
use crate::topo::{Gpu, PathType, Prediction, Settings, Topology, TopologySource};
use crate::types::Version;

pub static RULE: Rule = Rule {
    name: "topology-views-differ",
    title: "nvidia-smi and NCCL see different machines",
    explanation: "\
NCCL's topology dump and `nvidia-smi topo -m` disagree on the GPUs, their NVLinks, the cores next to them or the
NICs that share their PCIe switches. Then the container or VM hides part of the machine, NCCL_TOPO_FILE describes
another one, or the two files are from different hosts.

A dump with fewer GPUs, and a list of cores that a cpuset or nvidia-smi cut short, are no disagreement.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let with_matrix: Vec<_> = context.readings().filter(|host| !host.topo_matrices.is_empty()).collect();
    let mut findings = Vec::new();
    let mut compared = false;
    for file in context.run.topologies.iter().map(|&index| &context.model.documents.topologies[index]) {
        let is_whole_dump = |dump: &&Topology| {
            dump.origin == TopologySource::Dump && dump.hosts.len() == 1 && dump.damage.is_none()
        };
        let Some(dump) = file.topology.as_ref().ok().filter(is_whole_dump) else { continue };
        let is_own = |host: &&&Readings| match (&host.host, &file.host) {
            (Some(a), Some(b)) => a == b,
            _ => with_matrix.len() == 1,
        };
        let Some(host) = with_matrix.iter().find(is_own) else { continue };
        compared = true;
        let found = host.topo_matrices.last().and_then(|matrix| disagreement(dump, matrix));
        let found = found.map(|finding| finding.blame_hosts(host.host.clone().or(file.host.clone())));
        findings.extend(found.map(|finding| advised(context, finding)));
    }
    findings.dedup_by(|a, b| (&a.summary, &a.hosts) == (&b.summary, &b.hosts));
    judged_if(context, |_| compared, findings)
}

fn advised(context: &RunContext<'_>, finding: Finding) -> Finding {
    const HIDDEN: &str =
        "give a container the host's /sys, and a VM a topology file (`ncclscope trim DUMP --pair auto`)";
    // Only a job's log tells whether a file was loaded.
    let may_have_file = context.run.processes.is_empty() || context.topology_file(&finding).is_some();
    let file = if may_have_file { "unset NCCL_TOPO_FILE, or make that file anew on this host\n" } else { "" };
    context.or_topology_file(finding.fix(format!("{file}{HIDDEN}")), "describes another machine")
}

/// A GPU in the dump, with its row and that row's place in the matrix.
type Pair<'a> = (&'a Gpu, (usize, &'a MatrixDevice));
type Disagreement = (String, [Evidence; 2]);

fn disagreement(dump: &Topology, matrix: &TopoMatrix) -> Option<Finding> {
    let rows: Vec<_> = matrix.gpus().collect();
    let row_of = |gpu: &Gpu| rows.iter().copied().find(|(_, row)| row.gpu == Some(dump.device_number(gpu)));
    // A paste may lack its last rows, but its first row still has a cell for each of them.
    let is_cut = rows.first()?.1.links.len() > matrix.devices.len();
    let (words, evidence) = if dump.gpus.len() > rows.len() && !is_cut {
        let words = format!("NCCL has {}, and nvidia-smi {}", counted(dump.gpus.len(), "GPU"), rows.len());
        (words, [dump.gpus.last()?.slot.line.clone(), rows.last()?.1.evidence.clone()])
    } else if dump.gpus.len() == rows.len() {
        let pairs: Vec<_> = dump.gpus.iter().filter_map(|gpu| Some((gpu, row_of(gpu)?))).collect();
        let prediction = Prediction::new(dump, Settings::new(Version::NEWEST));
        nvlinks(&prediction, matrix, &pairs)
            .or_else(|| pairs.iter().find_map(|&(gpu, (_, row))| cores(dump, gpu, row)))
            .or_else(|| nics(dump, &prediction, matrix, &pairs))?
    } else {
        // A container that was given some of the GPUs numbers them anew, so any row may be the one.
        let mut against_all = dump
            .gpus
            .iter()
            .filter_map(|gpu| rows.iter().map(|(_, row)| cores(dump, gpu, row)).collect::<Option<Vec<_>>>());
        if is_cut {
            return None;
        }
        against_all.next()?.into_iter().next()?
    };
    let finding = RULE
        .warning(Certain, format!("NCCL and nvidia-smi see different machines: {words}"))
        .alternative("the two files are from different hosts");
    Some(finding.cite(evidence))
}

fn nvlinks(prediction: &Prediction<'_>, matrix: &TopoMatrix, pairs: &[Pair<'_>]) -> Option<Disagreement> {
    let both =
        pairs.iter().flat_map(|a| pairs.iter().map(move |b| (a, b))).filter(|(a, b)| a.0.index != b.0.index);
    both.into_iter().find_map(|(&(from, (row, device)), &(to, (column, other)))| {
        let cell = matrix.link(row, column)?;
        let path = prediction.path(from, to).kind;
        let agree = match cell {
            SmiLink::NvLink(count) => {
                path == PathType::Nvl && from.nvlinks.is_none_or(|links| links >= count.into())
            }
            _ => path != PathType::Nvl,
        };
        let links = match from.nvlinks {
            Some(links) if path == PathType::Nvl => format!(" with {}", counted(links as usize, "link")),
            _ => String::new(),
        };
        let words = || {
            format!("{} to {} is {cell} for nvidia-smi, and {path}{links} for NCCL", device.name, other.name)
        };
        (!agree).then(|| (words(), [from.nvlink_line.clone(), device.evidence.clone()]))
    })
}

fn cores(dump: &Topology, gpu: &Gpu, row: &MatrixDevice) -> Option<Disagreement> {
    let node = dump.cpu_of(gpu);
    let listed = row.cpus.as_ref()?;
    let agree = listed.is_subset(&node.cores) || node.cores.is_subset(listed);
    let words =
        || format!("{} is next to cores {listed} for nvidia-smi, and {} for NCCL", row.name, node.cores);
    (!agree).then(|| (words(), [node.line.clone(), row.evidence.clone()]))
}

fn nics(
    dump: &Topology,
    prediction: &Prediction<'_>,
    matrix: &TopoMatrix,
    pairs: &[Pair<'_>],
) -> Option<Disagreement> {
    pairs.iter().find_map(|&(gpu, (row, device))| {
        matrix.nics().find_map(|(column, nic)| {
            let cell = matrix.link(row, column).filter(|cell| matches!(cell, SmiLink::Pix | SmiLink::Pxb))?;
            let net = dump.nets.iter().find(|net| net.name.as_ref() == Some(&nic.name))?;
            let path = prediction.to_net(gpu, net)?.path.kind;
            let words =
                || format!("{} to {} is {cell} for nvidia-smi, and {path} for NCCL", device.name, nic.name);
            (path >= PathType::Phb).then(|| (words(), [net.line.clone(), device.evidence.clone()]))
        })
    })
}
