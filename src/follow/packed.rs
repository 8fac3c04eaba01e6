//! Files that can be read only as a whole, and may be rewritten.
//!
//! What was read cannot be taken back. So a file's later contents are added as a summary, since of summarized
//! files with one path a copy or an earlier part counts only once.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Intake;
use super::file::Followed;
use crate::ingest::Ingest;
use crate::input::{Input, Unreadable};
use crate::store;
use crate::types::HostName;

/// Stands for a summary's node, so that contents that replace others are cited as `rewritten:PATH`.
const NODE: &str = "rewritten";

/// By the path under which each was first read.
#[derive(Default)]
pub struct PackedFiles(BTreeMap<PathBuf, PackedFile>);

struct PackedFile {
    /// Of the latest reading only, since an earlier one may have met the file half written.
    problems: Vec<Unreadable>,
    /// A summary of all readings but the first.
    later: Option<Vec<u8>>,
}

impl PackedFiles {
    pub fn read(&mut self, file: &mut Followed, intake: &mut Intake<'_>) {
        let path = file.read_as.clone().unwrap_or_else(|| file.path.clone());
        file.read_as = Some(path.clone());
        intake.has_grown = true;
        let Some(known) = self.0.get_mut(&path) else {
            let problems = read_as(&path, file, &mut intake.ingest);
            self.0.insert(path, PackedFile { problems, later: None });
            return;
        };
        let mut ingest = intake.analysis.ingest(intake.pool);
        known.problems = known.add_later(&path, &mut ingest);
        known.problems.extend(read_as(&path, file, &mut ingest));
        match store::encode(&ingest.finish(), &[], &HostName::from(NODE)) {
            Ok(summary) => known.later = Some(summary),
            Err(error) => known.problems.push(Unreadable::new(&path.to_string_lossy(), error)),
        }
    }

    /// Lets a snapshot see the later contents.
    pub fn preview(&self, fork: &mut Ingest<'_>) {
        for (path, file) in &self.0 {
            file.add_later(path, fork);
        }
    }

    pub fn close(self, intake: &mut Intake<'_>) {
        for (path, file) in self.0 {
            let problems = file.add_later(&path, &mut intake.ingest);
            intake.unreadable.extend(problems);
            intake.unreadable.extend(file.problems);
        }
    }
}

impl PackedFile {
    fn add_later(&self, path: &Path, ingest: &mut Ingest<'_>) -> Vec<Unreadable> {
        let Some(summary) = &self.later else { return Vec::new() };
        ingest.read_stream(&path.to_string_lossy(), &mut io::Cursor::new(summary), None)
    }
}

/// Reads `file` under `path`, even if it has been renamed since.
fn read_as(path: &Path, file: &Followed, ingest: &mut Ingest<'_>) -> Vec<Unreadable> {
    let host = file.host.as_ref();
    if file.path.as_path() == path {
        return ingest.read(&Input::Path(path.to_owned()), host, &Arc::default());
    }
    let name = path.to_string_lossy();
    match File::open(&file.path) {
        Ok(mut renamed) => ingest.read_stream(&name, &mut renamed, host),
        Err(error) => vec![Unreadable::new(&name, error)],
    }
}
