//! A GPU ran out of memory.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use crate::rules::prelude::*;
use crate::rules::support::symptoms::cuda_errors;
use crate::rules::support::wording::how_many_failed;

pub static RULE: Rule = Rule {
    name: "cuda-out-of-memory",
    title: "A GPU ran out of memory",
    explanation: "\
NCCL or the application could not allocate GPU memory. From 2.22 NCCL allocates its buffers at the first use of
each algorithm, so this can come long after `Init COMPLETE`, when the framework's cache has taken everything.

A request for more than an exabyte is garbage from a collective that failed or mismatched, and is not counted.
With no other error it is a possible `collective-mismatch`.",
    owner: Owner::Application,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let in_cuda = cuda_errors(context, 2, &["out of memory", "ErrorMemoryAllocation", "hipErrorOutOfMemory"]);
    // NCCL prints `Failed to CUDA calloc` after any CUDA failure in an allocation.
    let has_other_failure = in_cuda.is_empty() && !context.errors(&[MessageKind::CudaFailure]).is_empty();
    let mut others = context.errors(&[MessageKind::CudaAllocFailed, MessageKind::TorchOutOfMemory]);
    others.retain(|event| {
        !event.mentions(Field::Value, &["more than", "EiB", "PiB"])
            && (event.kind == MessageKind::TorchOutOfMemory || !has_other_failure)
    });
    let errors: Vec<_> = in_cuda.into_iter().chain(others).collect();
    let Some(first) = errors.first() else { return Outcome::Idle };
    let culprits = Culprits::of_events(context, errors.iter().copied());
    let is_nccls = matches!(first.kind, MessageKind::CudaFailure | MessageKind::CudaAllocFailed);
    let memory = errors
        .iter()
        .find(|line| line.kind == MessageKind::TorchOutOfMemory)
        .map(|line| Memory::read(context.model.text(line.quote().message)));
    let memory = memory.unwrap_or_default();
    let asked = memory.asked.map_or(String::new(), |size| format!(", asking for {size}"));
    let purpose = if is_nccls { " for NCCL's buffers" } else { &asked };
    let mut finding = RULE.error(
        Depth::Resource,
        Certain,
        format!("{} ran out of GPU memory{purpose}", culprits.as_actor()),
    );
    finding.detail = memory.words();
    if let Some(words) = how_many_failed(context, &culprits) {
        finding = finding.also(&words);
    }
    let gpu_sharer = gpu_sharer(context, first);
    let fix = if gpu_sharer.is_some() {
        finding = finding.owner(Owner::Setup).also("two processes of this job use the same GPU");
        "give each process its own GPU, by its local rank; if each is rank 0 of 1, they never joined one job"
            .to_owned()
    } else if memory.is_much_held_by_others() {
        // They may be left over from another job, or be this one's.
        finding =
            finding.owner(Owner::Unknown).retry(Retry::Unknown).confirm(context.by_vendor(
                "`nvidia-smi` on that host lists them",
                "`amd-smi process` on that host lists them",
            ));
        "end the other processes on that GPU; if they are this job's ranks, set each rank's device before it \
         touches the GPU"
            .to_owned()
    } else if is_nccls {
        "leave about 1 GiB free for NCCL; a first collective before the model loads makes NCCL allocate early"
            .to_owned()
    } else {
        let is_expandable = context
            .value_of("PYTORCH_CUDA_ALLOC_CONF")
            .is_some_and(|value| value.contains("expandable_segments:True"));
        context.advise(if memory.is_fragmented() && !is_expandable { FRAGMENTED } else { USE_LESS })
    };
    let finding = finding
        .kind(if is_nccls { "nccl" } else { "" })
        .fix(fix)
        .cite(context.quotes(errors.iter().copied()));
    Outcome::judged([finding
        .cite(gpu_sharer.map(|member| context.model.evidence(member.quote)))
        .blame(culprits)])
}

const FRAGMENTED: &[Remedy] = &[Remedy::new(
    "enough memory is reserved but in pieces: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
)];
const USE_LESS: &[Remedy] = &[
    Remedy::new(
        "use less GPU memory: a smaller batch or shorter sequences, or shard the model over more GPUs",
    ),
    Remedy::under(Launcher::Vllm, "lower --gpu-memory-utilization or --max-num-seqs").only_if_in_use(),
    Remedy::under(Launcher::Sglang, "lower --mem-fraction-static or --chunked-prefill-size").only_if_in_use(),
];

/// Another process's rank on the GPU of the one that failed.
fn gpu_sharer<'a>(context: &RunContext<'a>, line: &Event) -> Option<&'a CommRank> {
    let mut users = FxHashMap::default();
    let on_its_host =
        context.members().filter(|member| line.host.is_none_or(|host| host == context.model.host_of(member)));
    on_its_host.filter(|member| member.bus.is_some()).find(|member| {
        let first = *users.entry((context.model.host_of(member), member.bus)).or_insert(*member);
        first.process != member.process && first.comm != member.comm && first.rank == member.rank
    })
}

/// The sizes in PyTorch's message.
#[derive(Default)]
struct Memory<'t> {
    asked: Option<&'t str>,
    total: Option<&'t str>,
    free: Option<&'t str>,
    unallocated: Option<&'t str>,
    /// In GiB, and by how many processes.
    held_by_others: Option<(f64, usize)>,
}

impl<'t> Memory<'t> {
    fn read(message: &'t str) -> Self {
        static SIZES: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?<before>allocate|capaci?ty of|which|Process \d+ has|this process has)? (?<size>[\d.]+ (?:bytes|[KMG]iB))(?<after> total| free| is reserved by PyTorch but)?";
            Regex::new(pattern).expect("a test compiles the pattern")
        });
        let mut memory = Self::default();
        let mut processes = Vec::new();
        for found in SIZES.captures_iter(message) {
            let part = |name| found.name(name).map_or("", |part| part.as_str());
            let size = Some(part("size"));
            match (part("before"), part("after")) {
                ("allocate", _) => memory.asked = size,
                ("capacity of" | "capacty of", _) | (_, " total") => memory.total = size,
                ("which", _) | (_, " free") => memory.free = size,
                (_, " is reserved by PyTorch but") => memory.unallocated = size,
                (before, _) if before.starts_with("Process") => processes.push(gibibytes(part("size"))),
                _ => {}
            }
        }
        // In a container PyTorch does not find its own pid in the list. It is the one nearest to what PyTorch holds.
        if !message.contains("this process has") {
            let own = message.split_once("allocated memory ").map_or(f64::MAX, |(_, rest)| gibibytes(rest));
            processes.sort_by(|a, b| (b - own).abs().total_cmp(&(a - own).abs()));
            processes.pop();
        }
        memory.held_by_others = (!processes.is_empty()).then(|| (processes.iter().sum(), processes.len()));
        memory
    }

    /// Whether other processes are known to hold over a quarter of the GPU.
    fn is_much_held_by_others(&self) -> bool {
        self.held_by_others.zip(self.total).is_some_and(|((gib, _), total)| gib * 4.0 > gibibytes(total))
    }

    fn is_fragmented(&self) -> bool {
        self.asked
            .zip(self.unallocated)
            .is_some_and(|(asked, unallocated)| gibibytes(unallocated) > gibibytes(asked).max(2.0))
    }

    fn words(&self) -> Option<String> {
        let others = self
            .held_by_others
            .map(|(gib, count)| format!(", and {} held {gib:.1} GiB", counted(count, "other process")));
        Some(format!("{} of {} were free{}", self.free?, self.total?, others.unwrap_or_default()))
    }
}

/// Of text that starts like `7.90 GiB`.
fn gibibytes(size: &str) -> f64 {
    let mut words = size.split(' ');
    let number: f64 = words.next().and_then(|number| number.parse().ok()).unwrap_or_default();
    let unit = words.next().unwrap_or_default();
    let units_below = ["GiB", "MiB", "KiB"].iter().position(|known| unit.starts_with(known));
    number / 1024f64.powi(units_below.unwrap_or(3) as i32)
}
