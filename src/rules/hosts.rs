//! What rules on host tools' output share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

pub use crate::finding::Severity::{Note, Warning};
pub use crate::host::Readings;
pub use crate::reader::{Cited, stating};
pub use crate::types::Evidence;

use super::prelude::*;
use crate::types::words::number_ranges;
use crate::types::{BusId, host_list};

/// The GPUs and NICs that the run uses on a host. Empty means unknown.
#[derive(Default)]
pub struct Usage<'a> {
    pub gpus: BTreeMap<BusId, &'a CommRank>,
    pub nics: BTreeSet<&'a str>,
}

impl<'a> Usage<'a> {
    pub fn of(context: &RunContext<'a>, host: &Readings) -> Self {
        let model = context.model;
        let mut usage = Self::default();
        let id = match (&host.host, &context.run.hosts[..]) {
            (Some(name), _) => context.host_named(name),
            (None, [only]) => Some(*only),
            (None, _) => None,
        };
        for member in context
            .processes()
            .filter(|process| Some(process.host) == id)
            .flat_map(|process| model.members_in(process))
        {
            if let Some(bus) = member.bus {
                usage.gpus.entry(bus).or_insert(member);
            }
            let names = member.links.iter().filter_map(|link| model.nic_name(member, link));
            usage
                .nics
                .extend(names.flat_map(|name| name.split('+')).filter_map(|port| port.split(':').next()));
        }
        usage
    }

    pub fn may_use(&self, gpu: Option<BusId>) -> bool {
        self.gpus.is_empty() || gpu.is_none_or(|gpu| self.gpus.contains_key(&gpu))
    }
}

/// The evidence from those hosts. Where no host is known, any paste that goes with the run may be theirs.
pub fn readings_of<'a>(context: &RunContext<'a>, culprits: &Culprits) -> impl Iterator<Item = &'a Readings> {
    let hosts = culprits.hosts().iter().filter_map(|name| context.host_named(name));
    let own = hosts.filter_map(|host| context.model.readings_on(context.run, host));
    let of_all = culprits.hosts().is_empty().then(|| context.readings());
    own.chain(of_all.into_iter().flatten())
}

/// Hosts with the same fault share one finding.
pub fn each_host(context: &RunContext<'_>, check: impl Fn(&Readings) -> Option<Finding>) -> Vec<Finding> {
    let mut alike = BTreeMap::<_, Finding>::new();
    for host in context.readings() {
        let Some(finding) = check(host) else { continue };
        let key = (finding.severity, finding.confidence, finding.summary.clone(), host.host.is_some());
        alike.entry(key).or_insert(finding).hosts.extend(host.host.clone());
    }
    let place = |finding: Finding| {
        let hosts = host_list(&finding.hosts);
        let summary = match hosts.len() {
            0 => return finding,
            1..=60 => format!("{hosts}: {}", finding.summary),
            _ => format!("{}: {}", counted(finding.hosts.len(), "host"), finding.summary),
        };
        Finding { summary, ..finding }
    };
    alike.into_values().map(place).collect()
}

/// The log's findings, which have weighed their own hosts' evidence, and then what `check` finds on the other hosts.
pub fn with_other_hosts(
    context: &RunContext<'_>,
    mut from_log: Vec<Finding>,
    check: impl Fn(&Readings) -> Option<Finding>,
) -> Vec<Finding> {
    let is_covered = |host: &Readings| {
        from_log.iter().any(|finding| match &host.host {
            _ if finding.hosts.is_empty() => true,
            Some(name) => finding.hosts.contains(name),
            None => context.run.hosts.len() == 1,
        })
    };
    let others = each_host(context, |host| if is_covered(host) { None } else { check(host) });
    from_log.extend(others);
    from_log
}

/// No findings count as a clean bill only if some host has the evidence in question.
pub fn judged_if(
    context: &RunContext<'_>,
    has_evidence: impl Fn(&Readings) -> bool,
    findings: Vec<Finding>,
) -> Outcome {
    if context.readings().any(has_evidence) { Outcome::judged(findings) } else { Outcome::if_found(findings) }
}

/// The line of a fact, if it is known.
pub fn lines<T>(fact: &Option<Cited<T>>) -> impl Iterator<Item = Evidence> {
    fact.iter().map(|fact| fact.evidence.clone())
}

/// `GPU 3`, `GPUs 0-2,5`, or `a GPU` if there are no numbers.
pub fn gpu_list(indexes: impl IntoIterator<Item = u32>) -> String {
    match number_ranges(indexes) {
        list if list.is_empty() => "a GPU".into(),
        list if list.contains(['-', ',']) => format!("GPUs {list}"),
        list => format!("GPU {list}"),
    }
}

/// The first few, and a count of the rest.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 4;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
