//! Picks the remedies that fit a job: its launchers, GPUs, network, release and settings.

use std::collections::BTreeSet;

use super::RunContext;
use crate::grammar::{Field, Launcher, MessageKind, Network, Remedy, Vendor};
use crate::model::{Event, Model, Run};
use crate::types::words::shell_word;

/// Words in a launcher's label or in its own lines.
const TRACES: &[(Launcher, &[&str])] = &[
    (Launcher::Slurm, &["srun:", "srun ", "slurmstepd", "CANCELLED AT"]),
    (Launcher::Pbs, &["PBS:"]),
    (Launcher::Mpirun, &["mpirun", "prterun", "]<stdout>:"]),
    (
        Launcher::Torchrun,
        &[
            "(exitcode: ",
            "exitcode  :",
            "torch/distributed/run",
            "OMP_NUM_THREADS",
            "[default",
            "death signal",
        ],
    ),
    (Launcher::Deepspeed, &["launch.py:", "runner.py:"]),
    (Launcher::Ray, &["(Ray", ", ip=", "ray.exceptions", "ray::"]),
    (Launcher::Vllm, &["vLLM", "vllm", "Vllm", "EngineCore", "(Worker_"]),
    (Launcher::Sglang, &["sglang", "sigquit", "SIGQUIT received"]),
    (Launcher::Kubernetes, &["[pod/", "OOMKilled", ".svc"]),
];
/// Words that only AMD's software prints. NCCL has no counterpart of RCCL's warnings on the kernel's command line.
const AMD_WORDS: &[&str] = &[
    "RCCL",
    "librccl",
    "+hip",
    "HIP ",
    "hipError",
    "hipIpc",
    "HSA_STATUS",
    "ROCm error",
    "Missing \"iommu=pt\"",
    "Missing \"amd_iommu=on\"",
];
/// Everyday lines that may hold those, where the banner is cut off or was not printed.
const MAY_SHOW_AMD: [MessageKind; 3] =
    [MessageKind::PluginNotFound, MessageKind::Harmless, MessageKind::Setting];
/// How many lines of each kind are looked at for such words.
const LINES_WEIGHED: usize = 8;

/// What the log shows of how a job is run. What it does not show is absent.
#[derive(Debug, Default)]
pub struct Circumstances {
    pub launchers: BTreeSet<Launcher>,
    pub vendor: Option<Vendor>,
    pub network: Option<Network>,
}

impl Circumstances {
    pub fn new(context: &RunContext<'_>) -> Self {
        let model = context.model;
        let events = weighed_events(model, context.run);
        let texts = texts(model, context.run, &events);
        let all = texts.join("\n");
        let mentions = |words: &[&str]| mentions(&all, words);

        let mut launchers = launchers_of(model, context.run, &texts);
        if launchers.is_empty() {
            launchers = launchers_in_same_file(context);
        }
        // Docker names a container's host after its id.
        let is_container = |name: &str| name.len() == 12 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if context.run.hosts.first().is_some_and(|&host| is_container(context.name(host))) {
            launchers.insert(Launcher::Docker);
        }

        let is_rccl = |event: &&Event| {
            ["rccl", "hipify"].iter().any(|word| model.text(event.location()).contains(word))
        };
        let is_amd = mentions(AMD_WORDS)
            || everyday_lines_show_amd(context)
            || events.iter().any(is_rccl)
            || model.topologies_of(context.run).iter().take(1).any(|described| described.topology.is_rccl);
        let is_nvidia = mentions(&["+cuda", "CUDA error", "Cuda failure", "CUDA out of memory"]);
        let vendor = if is_amd { Some(Vendor::Amd) } else { is_nvidia.then_some(Vendor::Nvidia) };
        Self { launchers, vendor, network: network(context, &mentions) }
    }
}

fn everyday_lines_show_amd(context: &RunContext<'_>) -> bool {
    let lines = MAY_SHOW_AMD.into_iter().flat_map(|kind| context.seen(kind).take(LINES_WEIGHED));
    let texts: Vec<_> = lines.map(|line| context.model.text(line.quote().message)).collect();
    mentions(&texts.join("\n"), AMD_WORDS)
}

fn weighed_events<'a>(model: &'a Model, run: &'a Run) -> Vec<&'a Event> {
    let kinds = model.kinds(run).filter(|&kind| !kind.is_everyday() || kind == MessageKind::Version);
    kinds.flat_map(|kind| model.seen(run, kind).take(LINES_WEIGHED)).collect()
}

/// Their messages, and the labels that launchers put before them.
fn texts<'a>(model: &'a Model, run: &Run, events: &[&Event]) -> Vec<&'a str> {
    let label = run.processes.first().and_then(|&id| model[id].launcher);
    let texts = events.iter().flat_map(|event| [Some(event.quote().message), event.label]).flatten();
    texts.chain(label).map(|id| model.text(id)).collect()
}

fn mentions(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

fn launchers_of(model: &Model, run: &Run, texts: &[&str]) -> BTreeSet<Launcher> {
    let all = texts.join("\n");
    let mut launchers: BTreeSet<_> =
        TRACES.iter().filter(|(_, words)| mentions(&all, words)).map(|&(launcher, _)| launcher).collect();
    let is_slurms = |&input: &u32| model.inputs[input as usize].path.contains("slurm-");
    let is_task = |text: &&str| text.strip_suffix(':').is_some_and(|task| task.parse::<u32>().is_ok());
    if run.inputs.iter().any(is_slurms) || texts.iter().any(is_task) {
        launchers.insert(Launcher::Slurm);
    }
    launchers
}

/// A launcher mostly speaks when a run fails or is stopped, so the last run of a file tells for those before it.
fn launchers_in_same_file(context: &RunContext<'_>) -> BTreeSet<Launcher> {
    let model = context.model;
    let shares_file = |run: &&Run| context.run.inputs.first().is_some_and(|input| run.inputs.contains(input));
    let Some(last) = model.runs.iter().rfind(shares_file) else { return BTreeSet::new() };
    launchers_of(model, last, &texts(model, last, &weighed_events(model, last)))
}

fn network(context: &RunContext<'_>, mentions: &dyn Fn(&[&str]) -> bool) -> Option<Network> {
    let provides = |name| {
        context
            .seen(MessageKind::OfiProvider)
            .take(LINES_WEIGHED)
            .any(|line| line.mentions(Field::Name, &[name]))
    };
    let interfaces = context.seen(MessageKind::Bootstrap).take(1).flat_map(Event::interfaces);
    if provides("cxi") || interfaces.into_iter().any(|interface| interface.name.starts_with("hsn")) {
        Some(Network::Slingshot)
    } else if provides("efa") || mentions(&["by EFA", "PlatformAWS"]) {
        Some(Network::Efa)
    } else {
        let has_nics = context.seen(MessageKind::IbDevices).any(|line| !line.nics().is_empty());
        let is_chosen = |line: &Event| line.text(Field::Network).is_some_and(|name| name.starts_with("IB"));
        let has_nics = has_nics || context.seen(MessageKind::Network).take(LINES_WEIGHED).any(is_chosen);
        (has_nics || mentions(&["ibv_", "NET/IB: Got", "NET/IB : Got"])).then_some(Network::Verbs)
    }
}

impl RunContext<'_> {
    /// The remedies that apply, one a line. Where the log does not tell which launcher's or which network's does,
    /// each is given under its name. GPUs are NVIDIA's unless the log shows otherwise.
    pub fn advise(&self, remedies: &[Remedy<'_>]) -> String {
        let known = self.circumstances();
        let mut fitting: Vec<_> = remedies
            .iter()
            .filter(|remedy| {
                remedy.vendor.is_none_or(|vendor| vendor == known.vendor.unwrap_or(Vendor::Nvidia))
                    && remedy.network.zip(known.network).is_none_or(|(its, ours)| its == ours)
                    && self.run.version.is_none_or(|version| remedy.nccl.contains(version))
                    && !remedy.sets.is_some_and(|setting| self.is_set(setting))
            })
            .collect();
        let is_in_use = |launcher: Launcher| known.launchers.contains(&launcher);
        let knows_launcher = fitting.iter().filter_map(|remedy| remedy.launcher).any(is_in_use);
        fitting.retain(|remedy| {
            remedy.launcher.is_none_or(is_in_use) || !(knows_launcher || remedy.only_if_in_use)
        });
        let line = |remedy: &&Remedy<'_>| {
            let network =
                if known.network.is_none() { remedy.network.map(|its| its.to_string()) } else { None };
            let name = remedy.launcher.map(|its| its.to_string()).or(network);
            match (name, remedy.text.strip_prefix("or ")) {
                (Some(name), Some(choice)) => format!("or with {name}: {choice}"),
                (Some(name), None) => format!("{name}: {}", remedy.text),
                (None, _) => remedy.text.to_owned(),
            }
        };
        let lines = fitting.iter().map(line).collect::<Vec<_>>().join("\n");
        // The first choice may have been left out.
        lines.strip_prefix("or ").unwrap_or(&lines).to_owned()
    }

    /// As [`Self::advise`], of those remedies whose condition holds.
    pub fn advise_where(&self, remedies: &[(bool, Remedy<'_>)]) -> String {
        let holding = remedies.iter().filter(|(holds, _)| *holds).map(|&(_, remedy)| remedy);
        self.advise(&holding.collect::<Vec<_>>())
    }

    /// The `NCCL_DEBUG_SUBSYS=...` that adds `wanted` to what the job logs now. Nothing if it has them all.
    pub fn more_subsystems(&self, wanted: &[&str]) -> Option<String> {
        let present = self.value_of("NCCL_DEBUG_SUBSYS").unwrap_or("INIT,ENV").to_uppercase();
        let (is_inverted, list) = present.strip_prefix('^').map_or((false, &*present), |list| (true, list));
        let mut names: Vec<_> = list.split(',').filter(|name| !name.is_empty()).collect();
        let is_logged = |name: &&str| (names.contains(name) || names.contains(&"ALL")) != is_inverted;
        let lacking: Vec<_> = wanted.iter().copied().filter(|name| !is_logged(name)).collect();
        if lacking.is_empty() {
            return None;
        }
        let value = if is_inverted {
            names.retain(|name| !lacking.contains(name));
            if names.is_empty() { "ALL".to_owned() } else { format!("^{}", names.join(",")) }
        } else {
            [names, lacking].concat().join(",")
        };
        Some(format!("NCCL_DEBUG_SUBSYS={}", shell_word(&value)))
    }

    /// The command that lists the devices of the job's network.
    pub fn device_listing(&self) -> &'static str {
        match self.circumstances().network {
            Some(Network::Efa) => "`fi_info -p efa`",
            Some(Network::Slingshot) => "`fi_info -p cxi`",
            Some(Network::Verbs) | None => "`ibv_devinfo`",
        }
    }

    pub fn is_amd(&self) -> bool {
        self.circumstances().vendor == Some(Vendor::Amd)
    }

    /// `for_nvidia`, unless the job runs on AMD's GPUs.
    pub fn by_vendor<'t>(&self, for_nvidia: &'t str, for_amd: &'t str) -> &'t str {
        if self.is_amd() { for_amd } else { for_nvidia }
    }

    /// Whether the job is known to have `setting`, which is `NAME=VALUE`.
    pub fn is_set(&self, setting: &str) -> bool {
        setting.split_once('=').is_some_and(|(name, value)| self.value_of(name) == Some(value))
    }

    /// A variable's value, as NCCL logged it or the job's script echoed it.
    pub fn value_of(&self, name: &str) -> Option<&str> {
        let lines = self.seen(MessageKind::Setting).chain(self.seen(MessageKind::EnvironmentEcho).rev());
        lines.filter_map(Event::setting).find(|(own, _)| *own == name).map(|(_, value)| value)
    }
}
