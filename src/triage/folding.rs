//! One cause is one finding: what follows from it is folded under it.

use crate::finding::{Consequence, Finding, Severity};

/// A rule, and the rules whose findings it accounts for on the same hosts.
const EXPLAINS: &[(&str, &[&str])] = &[
    ("p2p-disabled-by-env", &["nvls-unused", "mnnvl-unused", "transport-unexpected"]),
    ("shm-disabled-by-env", &["transport-unexpected"]),
    ("container-isolation-blocks-p2p", &["nvls-unused", "transport-unexpected"]),
    ("mnnvl-unused", &["nvls-unused"]),
    ("nvls-bind-failed", &["nvls-unused"]),
    ("nvlink-missing", &["nvls-unused"]),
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

/// `findings` are sorted, the root cause first. Every other error is taken to follow from it.
pub fn fold(findings: Vec<Finding>) -> Vec<Finding> {
    let mut kept = Vec::<Finding>::new();
    let explained: Vec<_> =
        findings.iter().map(|effect| findings.iter().any(|cause| explains(cause, effect))).collect();
    for (finding, is_explained) in findings.into_iter().zip(explained) {
        match kept.first_mut() {
            Some(root) if finding.severity == Severity::Error => follow(root, finding),
            _ if is_explained => {}
            _ => kept.push(finding),
        }
    }
    kept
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
