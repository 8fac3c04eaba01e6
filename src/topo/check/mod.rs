//! Whether an NCCL release loads a file as `NCCL_TOPO_FILE`, and whether that is safe on every host.

mod against;
mod gaps;
mod problem;
mod stale;

pub use problem::{Flaw, Problem};

use super::from_xml::hosts_of;
use super::model::Topology;
use super::overlay::Dump;
use super::strict::{self, Loaded, ParseProblem};
use super::xml::{self, Element};
use crate::finding::{Confidence, Severity};
use crate::types::{Evidence, Text, Version};

#[derive(Debug)]
pub struct Checked {
    /// Whether that release's XML parser accepts the file.
    pub loads: bool,
    /// `NCCL`, or `RCCL` for a file of AMD's GPUs.
    pub library: &'static str,
    /// The worst first.
    pub problems: Vec<Problem>,
}

/// With a `machine`, also whether the file fits it.
pub fn check(file: &str, bytes: &[u8], version: Version, machine: Option<&Dump>) -> Checked {
    let text = Text::new(file, &crate::text::decode(bytes));
    let problem = |found: &ParseProblem, severity, lead: &str| {
        Problem::new(Flaw::Invalid, severity, Confidence::Certain, format!("{lead}{}", found.what))
            .cite([quote(&text, bytes, found.offset)])
            .fix(found.remedy)
    };
    let document = xml::read(&text, "system").ok();
    let has_amd_gpus =
        || document.iter().flat_map(|read| Topology::from_system(&read.root)).any(|own| own.is_rccl);
    let is_rccl = machine.map_or_else(has_amd_gpus, |dump| dump.topology.is_rccl);
    let library = if is_rccl { "RCCL" } else { "NCCL" };
    let loaded = strict::load(bytes, version, is_rccl);
    let mut problems = Vec::new();
    match &loaded {
        Err(refusal) => {
            problems.push(problem(
                refusal,
                Severity::Error,
                &format!("{library} {version} refuses the file: "),
            ));
        }
        Ok(Loaded { elements: 0, .. }) => problems.push(no_system(&text, bytes)),
        Ok(Loaded { elements, misread, skipped }) => {
            problems.extend(misread.iter().map(|found| problem(found, Severity::Warning, "")));
            problems.extend(skipped.iter().map(|found| problem(found, Severity::Note, "")));
            problems.extend(document.iter().flat_map(|read| gaps::no_room(&read.root, *elements, version)));
        }
    }
    if let Some(document) = document {
        problems.extend(several_hosts(&document.root).or_else(|| stale::values(&document.root, version)));
        problems.extend(gaps::find(&document.root));
    }
    if let Some(dump) = machine
        && problems.iter().all(|problem| problem.severity < Severity::Error)
    {
        problems.extend(against::problems(dump, file, bytes, version));
    }
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
    Checked { loads: loaded.is_ok(), library, problems }
}

/// The line that holds a byte, or the part of a very long line from that byte on.
fn quote(text: &Text, bytes: &[u8], offset: usize) -> Evidence {
    let index = memchr::memchr_iter(b'\n', &bytes[..offset]).count();
    let line = text.lines.get(index).map_or("", |line| &line.text);
    let column = offset - memchr::memrchr(b'\n', &bytes[..offset]).map_or(0, |newline| newline + 1);
    let piece = if line.len() > 600 { line.get(column..).unwrap_or(line) } else { line };
    Evidence::new(&text.file, index as u64 + 1, piece)
}

fn no_system(text: &Text, bytes: &[u8]) -> Problem {
    let first = bytes.iter().position(|byte| !byte.is_ascii_whitespace()).unwrap_or(0);
    let summary = "the file has no <system> element, so NCCL goes on as if there were no file";
    Problem::new(Flaw::Invalid, Severity::Warning, Confidence::Certain, summary)
        .cite([quote(text, bytes, first)])
        .fix("give topology XML, as NCCL_TOPO_DUMP_FILE writes it; graph XML belongs in NCCL_GRAPH_FILE")
}

fn several_hosts(system: &Element) -> Option<Problem> {
    let hosts = hosts_of(system);
    let summary = format!("the file describes {} hosts, and NCCL_TOPO_FILE must describe one", hosts.len());
    let problem = Problem::new(Flaw::MultiHost, Severity::Warning, Confidence::Certain, summary)
        .detail(
            "Every host takes the first host's values, its NIC GUIDs too. NCCL then counts all hosts' NICs \
             as the same ones and plans for less bandwidth.",
        )
        .cite(hosts.iter().take(2).map(|cpus| cpus[0].line.clone()))
        .fix(trim_command(system));
    (hosts.len() > 1).then_some(problem)
}

fn trim_command(system: &Element) -> String {
    format!("`ncclscope trim {} -o trimmed.xml`", crate::types::words::shell_word(&system.line.file))
}
