//! One cause is one finding: what follows from it is folded under it.

use crate::finding::{Consequence, Finding, Severity};

const NO_FAST_NETWORK: &[&str] = &["site-network", "site-gdr", "site-nic-count"];

/// A rule, and the rules whose findings it accounts for on the same hosts.
const EXPLAINS: &[(&str, &[&str])] = &[
    ("p2p-disabled-by-env", &["nvls-unused", "mnnvl-unused", "transport-unexpected"]),
    ("shm-disabled-by-env", &["transport-unexpected"]),
    ("container-isolation-blocks-p2p", &["nvls-unused", "transport-unexpected"]),
    ("mnnvl-unused", &["nvls-unused"]),
    ("nvls-bind-failed", &["nvls-unused"]),
    ("nvlink-missing", &["nvls-unused"]),
    ("gdr-off", &["site-gdr"]),
    ("gdr-driver-missing", &["site-gdr"]),
    ("net-socket-between-hosts", &["site-network", "site-gdr"]),
    ("net-plugin-not-loaded", NO_FAST_NETWORK),
    ("ib-disabled-by-env", NO_FAST_NETWORK),
    ("ib-device-not-visible", NO_FAST_NETWORK),
    ("ib-verbs-library-missing", NO_FAST_NETWORK),
    ("nic-missing", &["site-nic-count"]),
    ("nccl-version-mismatch", &["site-nccl-version"]),
    ("site-network", &["site-gdr"]),
    (
        "net-transport-differs-between-hosts",
        &[
            "net-socket-between-hosts",
            "ib-device-not-visible",
            "ib-verbs-library-missing",
            "ib-disabled-by-env",
            "net-plugin-not-loaded",
        ],
    ),
];

/// Drops the warnings and notes that another finding accounts for.
pub fn without_explained(mut findings: Vec<Finding>) -> Vec<Finding> {
    let is_explained = |effect: &Finding| {
        effect.severity < Severity::Error && findings.iter().any(|cause| explains(cause, effect))
    };
    let mut explained = findings.iter().map(is_explained).collect::<Vec<_>>().into_iter();
    findings.retain(|_| explained.next() == Some(false));
    findings
}

/// The first of the sorted `errors`. Every other is taken to follow from it.
pub fn root_cause(errors: Vec<Finding>) -> Option<Finding> {
    errors.into_iter().reduce(|mut root, effect| {
        follow(&mut root, effect);
        root
    })
}

fn explains(cause: &Finding, effect: &Finding) -> bool {
    let is_listed =
        EXPLAINS.iter().any(|(rule, effects)| *rule == cause.rule && effects.contains(&effect.rule));
    let same_hosts =
        || cause.hosts.is_empty() || effect.hosts.iter().all(|host| cause.hosts.binary_search(host).is_ok());
    is_listed && cause.severity >= effect.severity.max(Severity::Warning) && same_hosts()
}

/// An error that only restates lines already cited adds nothing.
fn follow(root: &mut Finding, effect: Finding) {
    let Some(evidence) = effect.evidence.into_iter().next() else { return };
    let mut cited = root.evidence.iter().chain(root.consequences.iter().map(|known| &known.evidence));
    // Inferences from silence name a culprit, which the root cause has done better.
    let is_guess = effect.depth == crate::finding::Depth::Silence;
    if !is_guess && !cited.any(|known| (&known.file, known.line) == (&evidence.file, evidence.line)) {
        root.consequences.push(Consequence { summary: effect.summary, evidence });
    }
}
