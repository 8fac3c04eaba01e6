//! Cites a file that came from a summary as `SUMMARY/PATH`, as the members of an archive are cited.
//!
//! This happens after the job is judged, since the paths as they were summarized decide which files are one run.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pieces::Piece;
use crate::model::Model;
use crate::report::Report;
use crate::summary::InputLog;
use crate::types::{Evidence, HostName};

/// A file in a summary, with what tells it from others of its path.
#[derive(Debug)]
pub struct Summarized {
    summary: String,
    path: Arc<str>,
    node: HostName,
    bytes: u64,
}

impl Summarized {
    pub fn new(summary: &str, file: &InputLog, node: &HostName) -> Self {
        Self { summary: summary.to_owned(), path: file.name.clone(), node: node.clone(), bytes: file.bytes }
    }
}

pub fn inside(summary: &str, path: &str) -> String {
    format!("{summary}/{}", path.trim_start_matches('/'))
}

/// Renames the files in all that a job's row and its findings take from `report`.
pub fn name_summaries(report: &mut Report, model: &Model, pieces: &[&Piece]) {
    let paths = full_paths(model, pieces);
    let rename = |evidence: &mut Evidence| {
        if let Some(path) = paths.get(&*evidence.file) {
            evidence.file = Arc::from(path.as_str());
        }
    };
    for finding in &mut report.findings {
        for evidence in &mut finding.evidence {
            rename(evidence);
        }
        for consequence in &mut finding.consequences {
            rename(&mut consequence.evidence);
        }
    }
    for run in &mut report.runs {
        if let Some(evidence) = run.doubt.as_mut().and_then(|doubt| doubt.evidence.as_mut()) {
            rename(evidence);
        }
    }
    for input in &mut report.inputs {
        if let Some(path) = paths.get(input.path.as_str()) {
            input.path.clone_from(path);
        }
    }
}

/// By the model's path, which is `NODE:PATH` or `NODE:PATH#2` where different files have one path.
fn full_paths(model: &Model, pieces: &[&Piece]) -> FxHashMap<String, String> {
    let mut summaries = FxHashMap::<(String, u64), &str>::default();
    let mut read_directly = FxHashSet::<&str>::default();
    for piece in pieces {
        if piece.summarized.is_empty() {
            read_directly.insert(piece.path.as_str());
        }
        for file in &piece.summarized {
            for path in [file.path.to_string(), format!("{}:{}", file.node, file.path)] {
                summaries.entry((path, file.bytes)).or_insert(file.summary.as_str());
            }
        }
    }
    let mut paths = FxHashMap::default();
    for input in &model.inputs {
        let path: &str = &input.path;
        let unnumbered = path.rsplit_once('#').map_or(path, |(start, _)| start);
        let summary =
            [path, unnumbered].into_iter().find_map(|name| summaries.get(&(name.to_owned(), input.bytes)));
        if let Some(summary) = summary
            && !read_directly.contains(path)
        {
            paths.insert(path.to_owned(), inside(summary, path));
        }
    }
    paths
}
