//! What to do about a run: which hosts to leave out or drain, and whether to retry.

use std::collections::{BTreeMap, BTreeSet};

use crate::finding::{Confidence, Finding, Owner, Retry, Severity};
use crate::model::HostId;
use crate::rules::RunContext;
use crate::types::HostName;

fn is_firm(finding: &&Finding) -> bool {
    finding.severity > Severity::Note && finding.confidence > Confidence::Possible
}

/// The hosts with something broken.
pub fn drain(findings: &[Finding]) -> Vec<HostName> {
    let broken = findings.iter().filter(is_firm).filter(|finding| finding.owner == Owner::Host);
    broken.flat_map(|finding| finding.hosts.iter().cloned()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Leaves out suspicions, and faults that no host is seen to be free of, which no other choice of hosts would cure.
pub fn culprits(context: &RunContext<'_>, findings: &[Finding]) -> Vec<HostName> {
    let mut blamed = BTreeMap::<_, BTreeSet<&HostName>>::new();
    for finding in findings.iter().filter(is_firm).filter(|finding| !finding.hosts.is_empty()) {
        blamed.entry((finding.rule, finding.severity, finding.owner)).or_default().extend(&finding.hosts);
    }
    if blamed.is_empty() {
        return Vec::new();
    }
    let name = |&host: &HostId| &context.model[host].name;
    let everyone: Vec<_> = match &context.run.hosts[..] {
        [] => context.readings().filter_map(|readings| readings.host.as_ref()).collect(),
        hosts => hosts.iter().map(name).collect(),
    };
    let connected: Vec<_> = connected_hosts(context).iter().map(name).collect();
    let is_shared = |severity, owner, hosts: &BTreeSet<_>| {
        let is_slowdown = severity == Severity::Warning && owner != Owner::Host && !connected.is_empty();
        let witnesses = if is_slowdown { &connected } else { &everyone };
        !witnesses.is_empty() && witnesses.iter().all(|host| hosts.contains(host))
    };
    let own = blamed.into_iter().filter(|((_, severity, owner), hosts)| !is_shared(*severity, *owner, hosts));
    own.flat_map(|(_, hosts)| hosts).cloned().collect()
}

/// The hosts whose lines go as far as their first connections. A fault may not show yet in the others'.
fn connected_hosts(context: &RunContext<'_>) -> Vec<HostId> {
    let links = context.links();
    let crosses = links.crosses_hosts();
    let has_links = |host: &HostId| {
        links.hosts.get(host).is_some_and(|own| {
            !crosses || own.tcp.or(own.rdma_received.direct).or(own.rdma_received.staged).is_some()
        })
    };
    context.run.hosts.iter().copied().filter(has_links).collect()
}

/// `causes` are a failed run's errors, the root cause first.
pub fn retry(causes: &[Finding]) -> Retry {
    let of = |cause: &Finding| {
        cause.retry.unwrap_or(match cause.owner {
            Owner::Host if cause.confidence > Confidence::Possible => Retry::Yes,
            Owner::Setup | Owner::Application => Retry::No,
            _ => Retry::Unknown,
        })
    };
    match causes.first().map(of) {
        Some(Retry::No) => Retry::No,
        Some(_) if causes.iter().all(|cause| of(cause) == Retry::Yes) => Retry::Yes,
        _ => Retry::Unknown,
    }
}

/// The rule's name and, where it has several kinds of failure, a checksum of this one's.
pub fn fingerprint(cause: &Finding) -> String {
    if cause.kind.is_empty() {
        return cause.rule.to_owned();
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(cause.kind.as_bytes());
    format!("{}:{:08x}", cause.rule, checksum.sum())
}
