//! Finds the files among the inputs, and reads those of one job.
//!
//! A file on disk is only glanced at until its job's turn. An archive or a pipe cannot be read twice, so each of
//! its members is summarized into a temporary file at once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use rayon::ThreadPool;
use rayon::prelude::*;
use regex::Regex;

use super::accounting::{self, SacctReader};
use super::span::{Clock, Span};
use super::stems;
use super::summarized::{Summarized, inside};
use crate::analysis::{Analysis, Loaded};
use crate::ingest::{Ingest, is_own_report};
use crate::input::{self, Input, Stream, Unreadable};
use crate::job_tools::SacctRow;
use crate::model::Model;
use crate::reader::Cited;
use crate::store::{self, Gathered, LoadedSummaries};
use crate::summary::{Document, InputLog};
use crate::types::{HostName, JobId, Time};

/// A file, or a member of an archive or a summary.
#[derive(Debug)]
pub struct Piece {
    pub path: String,
    /// How many bytes of `path` all the inputs have in common. A number there tells no job from another.
    pub shared: usize,
    /// It was named as an input, or lies right in a folder that was.
    pub is_at_top: bool,
    /// It is of one rank, process or host of its job.
    pub is_partial: bool,
    pub modified: Option<Time>,
    /// Its files, if it is a summary or a part of one.
    pub summarized: Vec<Summarized>,
    content: Content,
}

#[derive(Debug)]
enum Content {
    OnDisk(PathBuf),
    Spooled { bytes: Range<u64>, span: Option<Span>, problems: Vec<Unreadable> },
    Unreadable(Unreadable),
}

#[derive(Debug, Default)]
pub struct Pieces {
    pub files: Vec<Piece>,
    pub sacct: Vec<Cited<SacctRow>>,
    /// Those that may have cost any number of jobs.
    pub problems: Vec<Unreadable>,
    spool: Spool,
}

#[derive(Debug, Default)]
struct Spool {
    file: OnceLock<io::Result<File>>,
    length: AtomicU64,
}

impl Spool {
    fn file(&self) -> io::Result<&File> {
        self.file
            .get_or_init(tempfile::tempfile)
            .as_ref()
            .map_err(|error| io::Error::other(error.to_string()))
    }

    fn write(&self, summary: &Gathered, node: &HostName) -> io::Result<Range<u64>> {
        let bytes = store::encode(summary, &[], node)?;
        let start = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let written = self.file().and_then(|file| file.write_all_at(&bytes, start));
        written
            .map_err(|error| io::Error::other(format!("cannot write to the temporary folder: {error}")))?;
        Ok(start..start + bytes.len() as u64)
    }

    fn read(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file()?.read_exact_at(&mut bytes, range.start).map(|()| bytes)
    }
}

impl Pieces {
    pub fn find(
        paths: &[PathBuf],
        analysis: &Analysis,
        pool: &ThreadPool,
        group_by: Option<&Regex>,
    ) -> anyhow::Result<Self> {
        let mut pieces = Self::default();
        let mut files = Vec::new();
        for path in paths {
            match path.metadata() {
                Err(error) if path != Path::new("-") => pieces.problems.push(unreadable(path, error)),
                _ => files.extend(input::files_in(path)),
            }
        }
        files.sort();
        files.dedup();
        let finder = Finder { analysis, pool, group_by, spool: &pieces.spool };
        let found: Vec<_> = pool.install(|| files.into_par_iter().map(|file| finder.look_at(file)).collect());
        // The files that were only glanced at will be read from their start.
        analysis.progress.store(found.iter().map(|one| one.bytes_done).sum(), Ordering::Relaxed);
        for one in found {
            pieces.files.extend(one.files);
            pieces.sacct.extend(one.sacct);
            pieces.problems.extend(one.problems);
        }
        if pieces.spool.file.get().is_some() {
            pieces.spool.file().context("cannot create a temporary file for the archives' summaries")?;
        }
        stems::place_in_inputs(&mut pieces.files, paths);
        Ok(pieces)
    }

    /// What `analyze` would load from these files, and the times that they show.
    pub fn load(&self, files: &[&Piece], analysis: &Analysis, pool: &ThreadPool) -> (Loaded, Option<Span>) {
        let mut ingest = analysis.ingest(pool);
        let mut unreadable = Vec::new();
        let mut spans = Vec::new();
        for piece in files {
            match &piece.content {
                Content::OnDisk(path) => {
                    let problems =
                        input::read(&Input::Path(path.clone()), &analysis.progress, &mut |stream| {
                            let (span, problems) = read_timed(&mut ingest, stream);
                            spans.extend(span);
                            unreadable.extend(problems);
                            Ok(())
                        });
                    unreadable.extend(problems);
                }
                Content::Spooled { bytes, span, problems } => {
                    spans.extend(*span);
                    unreadable.extend_from_slice(problems);
                    unreadable.extend(match self.spool.read(bytes) {
                        Ok(summary) => ingest.read_stream(&piece.path, &mut summary.as_slice(), None),
                        Err(error) => vec![Unreadable::new(&piece.path, error)],
                    });
                }
                Content::Unreadable(problem) => unreadable.push(problem.clone()),
            }
        }
        (Loaded::new(Model::build(ingest.finish().into_summary()), unreadable), Span::joined(spans))
    }
}

fn unreadable(path: &Path, error: io::Error) -> Unreadable {
    Unreadable::new(&path.to_string_lossy(), error)
}

fn read_timed(ingest: &mut Ingest<'_>, stream: Stream<'_>) -> (Option<Span>, Vec<Unreadable>) {
    let is_log = !store::is_summary(stream.head);
    let mut clock = Clock::new(stream.head, stream.reader);
    let problems = ingest.read_stream(stream.name, &mut clock, None);
    let span = if is_log { clock.span() } else { None };
    (span, problems)
}

struct Finder<'a> {
    analysis: &'a Analysis,
    pool: &'a ThreadPool,
    group_by: Option<&'a Regex>,
    spool: &'a Spool,
}

/// What one file on disk, or standard input, turned out to hold.
#[derive(Default)]
struct Found {
    files: Vec<Piece>,
    sacct: Vec<Cited<SacctRow>>,
    problems: Vec<Unreadable>,
    bytes_done: u64,
}

impl Found {
    fn add(&mut self, path: &str, is_partial: bool, content: Content) {
        self.add_summarized(path, is_partial, content, Vec::new());
    }

    fn add_summarized(
        &mut self,
        path: &str,
        is_partial: bool,
        content: Content,
        summarized: Vec<Summarized>,
    ) {
        let path = path.to_owned();
        self.files.push(Piece {
            path,
            shared: 0,
            is_at_top: false,
            is_partial,
            modified: None,
            summarized,
            content,
        });
    }
}

impl Finder<'_> {
    fn look_at(&self, file: Result<PathBuf, Unreadable>) -> Found {
        let mut found = Found::default();
        let path = match file {
            Ok(path) => path,
            Err(problem) => {
                found.add(&problem.path.clone(), false, Content::Unreadable(problem));
                return found;
            }
        };
        let own_name = path.to_string_lossy();
        let on_disk = path.metadata().ok().filter(|file| file.is_file() && own_name != "-");
        let mut is_archive = false;
        let mut is_accounting = false;
        let problems = input::read(&Input::path(&path), &self.analysis.progress, &mut |stream| {
            is_archive |= stream.name != own_name;
            if is_own_report(stream.head) {
                Ok(())
            } else if !is_named_as_job(stream.name) && accounting::is_sacct(stream.head)? {
                is_accounting = true;
                read_sacct(stream, &mut found)
            } else if on_disk.is_some() && !is_archive && !store::is_summary(stream.head) {
                let is_partial = stems::is_partial(stream.name, stream.head);
                found.add(stream.name, is_partial, Content::OnDisk(path.clone()));
                Ok(())
            } else {
                self.summarize(stream, &mut found)
            }
        });
        for problem in problems {
            let is_known = found.files.iter().any(|piece| piece.path == problem.path);
            if problem.path == own_name && (is_archive || is_accounting) {
                found.problems.push(problem);
            } else if !is_known {
                found.add(&problem.path.clone(), false, Content::Unreadable(problem));
            }
        }
        let is_glance = found.files.iter().any(|piece| matches!(piece.content, Content::OnDisk(_)));
        if !is_glance {
            found.bytes_done = on_disk.as_ref().map_or(0, |file| file.len());
        }
        let modified = on_disk.and_then(|file| Time::local(file.modified().ok()?.try_into().ok()?));
        found.files.iter_mut().for_each(|piece| piece.modified = modified);
        found
    }

    fn summarize(&self, stream: Stream<'_>, found: &mut Found) -> io::Result<()> {
        let name = stream.name;
        let is_summary = store::is_summary(stream.head);
        let is_partial = stems::is_partial(name, stream.head);
        let mut ingest = self.analysis.ingest(self.pool);
        let (span, mut problems) = read_timed(&mut ingest, stream);
        let gathered = ingest.finish();
        let node = HostName::from(stems::stem(name));
        let bytes = self.spool.write(&gathered, &node)?;
        if !is_summary {
            found.add(name, is_partial, Content::Spooled { bytes, span, problems });
            return Ok(());
        }

        for problem in problems.iter_mut().filter(|problem| problem.path != name) {
            problem.path = inside(name, &problem.path);
        }
        let summarized: Vec<_> =
            gathered.summarized_files().map(|(file, node)| Summarized::new(name, file, node)).collect();
        let mut summary = gathered.into_summary();
        let mut logs = std::mem::take(&mut summary.input_logs);
        let count = logs.len();
        logs.retain(|log| !take_sacct(name, log, found));
        if logs.len() == count && !self.holds_several_jobs(name, &logs) {
            let mut hosts =
                logs.iter().flat_map(|log| &log.processes).map(|process| &process.host).peekable();
            let is_partial =
                hosts.peek().is_some() && hosts.all(|host| stems::is_named_after(name, host.as_str()));
            found.add_summarized(name, is_partial, Content::Spooled { bytes, span, problems }, summarized);
            return Ok(());
        }
        for log in logs {
            let path = inside(name, &log.name);
            let summarized = vec![Summarized::new(name, &log, &node)];
            let is_partial = log.processes.first().is_some_and(|own| stems::ends_in_pid(&path, own.pid));
            summary.input_logs = vec![log];
            let alone = LoadedSummaries::default().join(summary);
            let bytes = self.spool.write(&alone, &node)?;
            let content = Content::Spooled { bytes, span: None, problems: Vec::new() };
            found.add_summarized(&path, is_partial, content, summarized);
            summary = alone.into_summary();
        }
        for problem in problems {
            found.add(&problem.path.clone(), false, Content::Unreadable(problem));
        }
        Ok(())
    }

    /// A summary is one job's, unless its own name gives no id and those of its files do.
    fn holds_several_jobs(&self, name: &str, logs: &[InputLog]) -> bool {
        let file_name = stems::file_name(name);
        match self.group_by {
            Some(pattern) if pattern.is_match(name) => false,
            Some(pattern) if logs.iter().any(|log| pattern.is_match(&log.name)) => true,
            _ => {
                let mut ids = logs.iter().filter_map(|log| stems::id_anywhere(&log.name));
                match JobId::in_name(file_name, &|_| false) {
                    Some(_) => ids.next().is_some_and(|first| ids.any(|id| id != first)),
                    None => ids.next().is_some(),
                }
            }
        }
    }
}

/// A job may start its output with a table of sacct's.
fn is_named_as_job(path: &str) -> bool {
    let name = stems::file_name(path);
    JobId::in_path(name).is_some() && !name.contains("acct")
}

fn read_sacct(stream: Stream<'_>, found: &mut Found) -> io::Result<()> {
    let mut reader = SacctReader::new(Arc::from(stream.name), &mut found.sacct);
    for (number, line) in (1..).zip(BufReader::new(stream.reader as &mut dyn Read).split(b'\n')) {
        reader.line(number, &String::from_utf8_lossy(&line?));
    }
    reader.finish()
}

/// Whether a summary's file is sacct's output, whose rows are then in `found`.
fn take_sacct(summary: &str, log: &InputLog, found: &mut Found) -> bool {
    let Some(Document::Host(text)) = log.document.as_ref() else { return false };
    if is_named_as_job(&log.name) {
        return false;
    }
    let is_table = |line: &crate::types::Line| {
        line.number <= accounting::HEADER_WITHIN as u64
            && accounting::is_sacct(line.text.as_bytes()).unwrap_or(false)
    };
    if !text.lines.first().is_some_and(is_table) {
        return false;
    }
    let mut reader = SacctReader::new(Arc::from(inside(summary, &text.file)), &mut found.sacct);
    text.lines.iter().for_each(|line| reader.line(line.number, &line.text));
    true
}
