//! Explains a harmless message in full where it is all that was pasted, since then it is the question.

use super::{Doubt, Harmless};
use crate::grammar::MessageKind;
use crate::model::Ending;
use crate::rules::RunContext;

/// Harmless lines are all that was pasted if they make up one part in so many.
const LEAST_SHARE: u64 = 3;
/// Such lines are long, and so can outweigh a short log. But a paste starts near the line that it is about.
const LATEST_START: u64 = 12;

const COLLECT: &str = "if the job failed, hung or was slow, give its whole output, with standard error";
const OTHER_ERROR: &str =
    "the job was still at work: then it follows another error, which is the one to look for";

/// Words of a message, what it means, and when it does matter. The first entry that fits is used.
const MESSAGES: &[(&[&str], &str, &str)] = &[
    (
        &["TUNER/Plugin", "Tuner:", "PROFILER/Plugin", "ENV/Plugin", "GIN/Plugin", "RMA/Plugin"],
        "NCCL looks for several optional plugins at every start, and works fully without them",
        "you installed that plugin on purpose: then put its folder on LD_LIBRARY_PATH",
    ),
    (
        &["NET/Plugin: Failed to find nccl"],
        "NCCL asks a network plugin for each version of its interface in turn, and for optional parts",
        "no version loads, and a later line says `Using network Socket` on a cluster that needs the plugin",
    ),
    (
        &[
            "No plugin found",
            "NET/Plugin: Could not find",
            "libnccl-net.so: cannot open",
            "librccl-net.so: cannot open",
        ],
        "NCCL looks for a network plugin at every start. InfiniBand, RoCE and TCP are built in, and need none",
        "the hosts are joined by EFA or Slingshot, which need aws-ofi-nccl: without it the job crawls over TCP",
    ),
    (
        &["NET/OFI", "NET/Plugin", "ncclOsDlopen"],
        "a network plugin, or a part of one, did not start, and NCCL goes on without it. One host needs no network",
        "the job spans hosts with EFA or Slingshot, and a later line says `Using network Socket`",
    ),
    (
        &["No device found", "libibverbs", "Failed to initialize NET plugin"],
        "NCCL found no InfiniBand or RoCE, and tries TCP next. One host needs no network",
        "the job spans hosts that have RDMA NICs: then it crawls over TCP. `ibv_devinfo` lists what the job can see",
    ),
    (
        &["NVLS multicast"],
        "NVLS lets NVSwitches add up an all-reduce, and only Hopper or later GPUs on NVSwitches have it",
        "this is such a machine, with three or more GPUs in the job: then check Fabric Manager",
    ),
    (
        &["P2P is disabled between connected"],
        "the driver does not let these GPUs read each other's memory, as on GeForce cards, so data goes \
         through the host's",
        "NVLink joins them; `nvidia-smi topo -m` shows it as NV",
    ),
    (
        &["cuMem host allocations"],
        "NCCL's newer way to share host memory does not work here, so it uses /dev/shm",
        "/dev/shm is small, as in a container, or only some of a host's ranks say this",
    ),
    (
        &[
            "Topology detection",
            "Could not find real path",
            "Could not get speed",
            "Could not get device class",
        ],
        "a file in /sys is missing, as is usual in virtual machines and containers, and NCCL assumes a default",
        "the job is slow: NCCL may have assumed too slow a link, and a topology file from the provider mends that",
    ),
    (
        &["using GPU"],
        "PyTorch was not told which GPU this rank has, and guesses it from the rank",
        "two ranks of one host name the same GPU: then pass device_id to init_process_group",
    ),
    (
        &["NOT been destroyed", "destroy_process_group"],
        "the program exited without destroy_process_group(). PyTorch says so after good and bad runs alike",
        "the job ended too early: then the cause stands above this line",
    ),
    (
        &["should dump"],
        "the process that holds PyTorch's store, usually rank 0 or its launcher, had already gone",
        "the job was still at work: then that process's output has the cause",
    ),
    (
        &["[Service thread]", "[Proxy Service"],
        "NCCL's helper threads say this as a job shuts down",
        OTHER_ERROR,
    ),
    (
        &[" -> "],
        "NCCL prints such a line for each function through which a result passes up, also after probes and at shutdown",
        "a `NCCL WARN` line stands just above: that is then the error, and these lines only trace it",
    ),
];

/// In a whole log, the links that were made tell whether these matter.
const UNDECIDED: [MessageKind; 3] =
    [MessageKind::PluginBroken, MessageKind::VerbsMissing, MessageKind::NoIbDevice];

/// For an inconclusive run with no finding. Gives `doubt` back unless the run is such a paste.
pub fn explain(context: &RunContext<'_>, harmless: &mut Vec<Harmless>, doubt: Doubt) -> Doubt {
    let has_more = context.model.runs.len() > 1 || context.run.gap.is_some() || doubt.evidence.is_some();
    if has_more || context.run.ending != Ending::Unknown || !context.run.communicators.is_empty() {
        return doubt;
    }
    let mut entries = harmless.clone();
    for line in UNDECIDED.iter().filter_map(|&kind| context.seen(kind).next()) {
        let count = context.seen(line.kind).map(|line| u64::from(line.count)).sum();
        let entry = Harmless::new(context, line, line.harmless().unwrap_or_default(), count);
        if entries.iter().all(|known| known.evidence != entry.evidence) {
            entries.push(entry);
        }
    }
    let all_bytes: u64 = context.model.inputs.iter().map(|input| input.bytes).sum();
    let own_bytes: u64 = entries.iter().map(|entry| entry.count * entry.evidence.text.len() as u64).sum();
    let starts_late = entries.iter().all(|entry| entry.evidence.line > LATEST_START);
    if own_bytes * LEAST_SHARE < all_bytes || starts_late {
        return doubt;
    }
    *harmless = entries;
    harmless.sort_by(|a, b| a.evidence.cmp(&b.evidence));
    for entry in harmless.iter_mut() {
        entry.stands_alone = true;
        let known = MESSAGES.iter().find(|(words, ..)| words.iter().any(|word| entry.message.contains(word)));
        if let Some(&(_, meaning, unless)) = known {
            entry.why = meaning.to_owned();
            entry.unless = Some(unless.to_owned());
        }
    }
    let reason = match &harmless[..] {
        [] => return doubt,
        [only] => format!("the message on line {} is harmless by itself", only.evidence.line),
        several => format!("the {} messages below are harmless by themselves", several.len()),
    };
    Doubt { reason, collect: COLLECT.into(), evidence: None }
}
