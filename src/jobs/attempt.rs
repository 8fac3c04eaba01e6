//! What one start of a job says about its hosts.

use std::collections::{BTreeMap, BTreeSet};

use super::job::sorted;
use super::span::Span;
use crate::finding::{Confidence, Finding, Owner, Severity};
use crate::model::{Ending, Model, Run};
use crate::report::{Report, Verdict};
use crate::types::{Evidence, HostName, Transport};

/// Faults that break nothing, so that only the rule's own evidence can show that they are gone.
pub const SLOWDOWNS: [&str; 4] = ["bandwidth-low", "nvlink-missing", "pcie-link-degraded", "slow-host"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing shows that it failed.
    Sound,
    /// The program, the set-up or a named host is at fault.
    Explained,
    /// It failed, and a host that nothing names may be why.
    Unexplained,
}

#[derive(Debug, Clone)]
pub struct Attempt {
    /// Sorted.
    pub hosts: Vec<HostName>,
    /// Its hosts would be known even if it had not failed: from `sacct`, NCCL's start-up or nccl-tests.
    pub lists_hosts: bool,
    pub span: Option<Span>,
    /// How long it ran, if that is known of this attempt alone.
    pub seconds: Option<u64>,
    pub outcome: Outcome,
    pub ending: Ending,
    pub faults: Vec<Fault>,
    /// Sorted by host. A host that a finding blames has none.
    pub uses: Vec<Use>,
    /// Those of [`SLOWDOWNS`] that had their evidence.
    pub checked: Vec<&'static str>,
}

/// Something broken on a host.
#[derive(Debug, Clone)]
pub struct Fault {
    pub host: HostName,
    pub rule: &'static str,
    pub summary: String,
    pub fix: String,
    pub evidence: Option<Evidence>,
    /// How many of the host's GPUs the job used; 0 if that is unknown.
    pub gpus: u32,
}

/// What of a host was seen to work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Use {
    pub host: HostName,
    /// Those in a communicator that came up.
    pub gpus: u32,
    pub rdma: bool,
    pub gdr: bool,
}

impl Outcome {
    pub fn of_failure(cause: &Finding) -> Self {
        match cause.owner {
            Owner::Application | Owner::Setup => Self::Explained,
            _ if cause.rule == "job-stopped" || Fault::all_in(cause).next().is_some() => Self::Explained,
            _ => Self::Unexplained,
        }
    }
}

impl Fault {
    pub fn all_in(finding: &Finding) -> impl Iterator<Item = Self> {
        let drains = finding.owner == Owner::Host
            && finding.severity > Severity::Note
            && finding.confidence > Confidence::Possible;
        finding.hosts.iter().filter(move |_| drains).map(|host| {
            let own = finding.evidence.iter().find(|line| line.text.contains(host.as_str()));
            Self {
                host: host.clone(),
                rule: finding.rule,
                summary: finding.summary.clone(),
                fix: finding.fix.clone(),
                evidence: own.or(finding.evidence.first()).cloned(),
                gpus: 0,
            }
        })
    }
}

impl Attempt {
    pub fn unseen() -> Self {
        Self {
            hosts: Vec::new(),
            lists_hosts: false,
            span: None,
            seconds: None,
            outcome: Outcome::Sound,
            ending: Ending::Unknown,
            faults: Vec::new(),
            uses: Vec::new(),
            checked: Vec::new(),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.outcome != Outcome::Sound
    }

    /// One for each run. `whole` is when the job ran.
    pub fn all(model: &Model, report: &Report, whole: Option<Span>) -> Vec<Self> {
        let is_in_a_run = |index: &usize| report.runs.iter().any(|run| run.findings.contains(index));
        let of_no_run: Vec<_> = (0..report.findings.len()).filter(|index| !is_in_a_run(index)).collect();
        let was_judged = |rule: &&str| {
            report.checked.contains(rule) || report.findings.iter().any(|own| own.rule == *rule)
        };
        let attempts = model.numbered_runs().iter().zip(&report.runs).map(|(run, judged)| {
            let is_last = judged.number == report.runs.len();
            let shared = if is_last { &of_no_run[..] } else { &[] };
            let indices = judged.findings.iter().chain(shared);
            let findings: Vec<_> = indices.map(|&index| &report.findings[index]).collect();
            let cause = findings.iter().find(|own| Some(own.rule) == judged.root_cause);
            let mut faults: Vec<_> = findings.iter().flat_map(|finding| Fault::all_in(finding)).collect();
            faults.retain(|fault| report.drain.binary_search(&fault.host).is_ok());
            let (mut uses, gpus) = uses(model, run);
            faults.iter_mut().for_each(|fault| fault.gpus = gpus.get(&fault.host).copied().unwrap_or(0));
            let blamed: BTreeSet<_> = findings
                .iter()
                .filter(|finding| finding.severity > Severity::Note)
                .filter(|finding| finding.owner == Owner::Host || SLOWDOWNS.contains(&finding.rule))
                .flat_map(|finding| &finding.hosts)
                .collect();
            uses.retain(|used| judged.verdict != Verdict::Failed && !blamed.contains(&used.host));

            let own_span = if report.runs.len() == 1 {
                whole
            } else {
                run.times.map(|(start, end)| Span { start, end })
            };
            let hosts = run.all_hosts.iter().map(|&host| model[host].name.clone());
            Self {
                hosts: sorted(hosts.chain(faults.iter().map(|fault| fault.host.clone())).collect()),
                lists_hosts: !run.communicators.is_empty() || !run.benchmarks.is_empty(),
                span: own_span.or(whole),
                seconds: own_span.map(Span::seconds),
                outcome: cause.map_or(Outcome::Sound, |cause| Outcome::of_failure(cause)),
                ending: judged.ending,
                faults,
                uses,
                checked: SLOWDOWNS.into_iter().filter(was_judged).collect(),
            }
        });
        attempts.collect()
    }
}

/// What worked on each host, and how many GPUs the run set out to use there.
fn uses(model: &Model, run: &Run) -> (Vec<Use>, BTreeMap<HostName, u32>) {
    let mut hosts = BTreeMap::new();
    for process in run.processes.iter().map(|&id| &model[id]) {
        let host = &model[process.host].name;
        let (used, tried, came_up) = hosts.entry(host).or_insert_with(|| {
            (Use { host: host.clone(), gpus: 0, rdma: false, gdr: false }, BTreeSet::new(), BTreeSet::new())
        });
        for member in model.members_in(process) {
            // Without a bus id, CUDA's number alone is 0 in every process that sees one GPU.
            let gpu = member.bus.ok_or((process.pid, member.device.map(|device| device.index())));
            tried.insert(gpu);
            came_up.extend(member.complete.map(|_| gpu));
            let is_rdma = |link: &&_| !model.is_tcp(member, link);
            for link in member.links.iter().filter(|link| link.transport == Transport::Net).filter(is_rdma) {
                used.rdma = true;
                used.gdr |= link.gdr;
            }
        }
    }
    let tried = hosts.iter().map(|(&host, (_, tried, _))| (host.clone(), tried.len() as u32)).collect();
    let uses = hosts.into_values().map(|(used, _, came_up)| Use { gpus: came_up.len() as u32, ..used });
    (uses.filter(|used| used.gpus > 0).collect(), tried)
}
