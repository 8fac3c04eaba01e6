//! A virtual machine hides the PCIe switches.

use crate::rules::prelude::*;
use crate::rules::support::gdr::{Reason, lack};
use crate::topo::{Topology, TopologySource};

pub static RULE: Rule = Rule {
    name: "topology-flat-virtual",
    title: "A virtual machine hides the PCIe switches",
    explanation: "\
A virtual machine shows its GPUs and NICs on one flat bus, so NCCL thinks that every NIC is far from every GPU
and goes without GPUDirect RDMA. A topology file restores the real layout: the provider's, or one that
`ncclscope trim DUMP --pair auto` writes.

Distant pairs on bare metal log `GPU Direct RDMA Disabled ... (distance)` too; it matters when no pair is close.
Bare metal can be flat as well, so a topology alone needs a sign of a virtual machine: a NIC with no link width,
or NVSwitch GPUs with no NUMA node. Beside a job that loses nothing by it, that is a note.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let topologies = context.model.topologies_of(context.run);
    let flat = topologies
        .into_iter()
        .find_map(|one| Some((one.host, one.topology, one.topology.flat_virtual_sign()?)));
    let by_log = lack(context, Reason::Distance).map(|lack| {
        let summary =
            format!("NCCL sees no NIC near any GPU on {}, so RDMA goes through host memory", lack.culprits);
        RULE.warning(Likely, summary).cite(lack.evidence).blame(lack.culprits)
    });
    let by_topology = flat.map(|(host, topology, _)| {
        let summary =
            "every GPU and NIC hangs right below a CPU, as in a virtual machine that hides its PCIe switches";
        // With a job at hand, its links say whether anything is lost.
        let finding = if context.run.processes.is_empty() {
            RULE.warning(Likely, summary)
        } else {
            RULE.note(Likely, summary)
        };
        finding
            .detail("NCCL then takes every NIC for far, and goes without GPUDirect RDMA")
            .cite(topology.gpus.first().map(|gpu| gpu.slot.line.clone()))
            .blame_hosts(host.cloned())
    });
    Outcome::if_found(by_log.or(by_topology).map(|finding| {
        let finding = finding
            .cite(flat.map(|(.., sign)| sign.clone()))
            .alternative("on bare metal, the NICs really are on other PCIe roots")
            .confirm(context.by_vendor(CONFIRM, CONFIRM_AMD));
        let dump =
            flat.map(|(_, topology, _)| topology).filter(|topology| topology.origin == TopologySource::Dump);
        let fix = fix(context, &finding, dump);
        context.or_topology_file(finding.fix(fix), "does not fit this machine")
    }))
}

const CONFIRM: &str = "`nvidia-smi topo -m` shows no PIX or PXB between a GPU and a NIC";
const CONFIRM_AMD: &str = "`lspci -t` shows no switch above both a GPU and a NIC";

fn fix(context: &RunContext<'_>, finding: &Finding, dump: Option<&Topology>) -> String {
    let has_file = context.topology_file(finding).is_some();
    let write = match dump.map(|dump| &*dump.line.file).filter(|file| *file != "-" && !has_file) {
        Some(file) => format!("`ncclscope trim {} --pair auto -o new-topo.xml`", shell_word(file)),
        None => "`ncclscope trim dump.xml --pair auto -o new-topo.xml`, after a run with NCCL_TOPO_DUMP_FILE=dump.xml \
                 and no topology file"
            .to_owned(),
    };
    let in_vm = match has_file {
        true => format!(
            "in a virtual machine, replace the file with the provider's for this type, or with one from {write}"
        ),
        false => {
            format!("in a virtual machine, set NCCL_TOPO_FILE to the provider's file, or to one from {write}")
        }
    };
    // A dump is taken for flat only if it shows a sign of a virtual machine.
    let may_be_bare =
        dump.is_none() && !matches!(context.value_of("NCCL_NET_GDR_LEVEL"), Some("PHB" | "SYS"));
    let on_bare_metal =
        may_be_bare.then_some(Remedy::new("on bare metal, measure with NCCL_NET_GDR_LEVEL=PHB"));
    let on_efa = (context.circumstances().network == Some(Network::Efa) && !has_file)
        .then_some(Remedy::new("on EC2, update aws-ofi-nccl, which brings each instance type's file"));
    context
        .advise(&[Some(Remedy::new(&in_vm)), on_efa, on_bare_metal].into_iter().flatten().collect::<Vec<_>>())
}
