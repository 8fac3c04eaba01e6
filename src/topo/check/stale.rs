//! Values in a topology file that NCCL trusts, though they may be another host's.

use super::{Flaw, Problem, trim_command};
use crate::finding::{Confidence, Severity};
use crate::topo::trim::may_be_made_up;
use crate::topo::xml::Element;
use crate::types::Version;

/// An element, the attributes of it that NCCL trusts, and the harm. The worst come first.
const TRUSTED: [(&str, &[&str], &str); 9] = [
    ("net", &["guid"], "all hosts claim the same NICs, which can halve the bandwidth that NCCL plans for"),
    ("nvlink", &["count"], "NCCL stops detecting NVLinks, so dead ones go unseen"),
    ("xgmi", &["count"], "RCCL stops detecting XGMI links, so dead ones go unseen"),
    ("c2c", &["count"], "NCCL stops detecting the C2C link"),
    ("net", &["gdr"], "GPUDirect RDMA is on or off whatever the host supports"),
    ("gpu", &["gdr"], "GPUDirect RDMA is on or off whatever the host supports"),
    (
        "net",
        &["speed", "port", "latency", "maxconn", "coll", "gin", "rma"],
        "a slower or faster port goes unseen",
    ),
    ("gpu", &["dev"], "device numbers are wrong where a container sees only some GPUs"),
    ("gpu", &["sm"], "links between GPUs are rated for that generation on any GPU"),
];

pub(super) fn values(system: &Element, version: Version) -> Option<Problem> {
    let first_with = |name: Option<&str>, keys: &[&'static str]| {
        let mut named = system.descendants().filter(|element| name.is_none_or(|name| element.name == name));
        named.find_map(|element| Some((element, *keys.iter().find(|key| element.get(key).is_some())?)))
    };
    let keep = (None, &["keep"][..], "GPUs that no rank uses become phantom ranks, and rings do not close");
    let hash =
        (Some("cpu"), &["host_hash"][..], "before 2.27.3 it is not rewritten, and MNNVL start-up fails");
    let candidates = [keep]
        .into_iter()
        .chain((version.since(21, 5) && !version.since(27, 3)).then_some(hash))
        .chain(TRUSTED.map(|(name, keys, harm)| (Some(name), keys, harm)));
    let found: Vec<_> =
        candidates.filter_map(|(name, keys, harm)| Some((first_with(name, keys)?, harm))).collect();
    if found.is_empty() {
        return mild_values(system);
    }
    let harms = found.iter().map(|((element, key), harm)| format!("<{} {key}>: {harm}.", element.name));
    let summary = "the file holds one host's values, which NCCL will trust on every host";
    let problem = Problem::new(Flaw::Stale, Severity::Warning, Confidence::Certain, summary)
        .detail(harms.collect::<Vec<_>>().join("\n"))
        .cite(found.iter().map(|((element, _), _)| element.line.clone()))
        .fix(trim_command(system));
    Some(problem)
}

/// What vendors put into their files on purpose, and what does harm only on a host that differs.
fn mild_values(system: &Element) -> Option<Problem> {
    let is_fixed_link =
        |pci: &&Element| pci.get("link_width").or(pci.get("link_speed")).is_some() && !may_be_made_up(pci);
    let (element, summary) = match system.descendants().find(|element| element.name == "net") {
        Some(net) => {
            (net, "the file places NICs by name, which is wrong on a host that names them differently")
        }
        None => (
            system.descendants().find(is_fixed_link)?,
            "the file fixes the PCIe links of real devices, so NCCL will not see one that is narrow",
        ),
    };
    let problem = Problem::new(Flaw::Stale, Severity::Note, Confidence::Certain, summary)
        .cite([element.line.clone()])
        .fix(format!(
            "nothing in a VM, which hides the true values; on bare metal: {}",
            trim_command(system)
        ));
    Some(problem)
}
