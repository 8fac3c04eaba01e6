//! Watches a job that is still running: reads what arrives, and reruns the rules on snapshots.

mod file;
mod files;
mod news;
mod packed;
mod pipe;
mod source;
pub mod tee;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use crate::analysis::{Analysis, AnalysisError, Loaded};
use crate::ingest::Ingest;
use crate::input::{Input, Unreadable};
use crate::model::Model;
use files::Files;
use news::Announcer;
use pipe::Pipes;

pub use news::News;

/// The shortest pause between looks at the files, and between snapshots.
const TICK: Duration = Duration::from_millis(100);
/// A snapshot is followed by a pause this many times as long, so that snapshots take a tenth of the time.
const REST_PER_WORK: u32 = 9;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether to judge snapshots at all.
    pub is_live: bool,
    /// How long nothing must change before findings that rest on absence are told.
    pub stall: Option<Duration>,
}

/// What is being read, and what of it could not be.
struct Intake<'p> {
    analysis: &'p Analysis,
    pool: &'p ThreadPool,
    ingest: Ingest<'p>,
    unreadable: Vec<Unreadable>,
    has_grown: bool,
}

/// Reads until every pipe has ended or `stop` is set; with no pipe among the inputs, until `stop` alone.
pub fn follow(
    analysis: &Analysis,
    options: Options,
    stop: &AtomicBool,
    tell: &mut dyn FnMut(News<'_>),
) -> Result<Loaded, AnalysisError> {
    let pool = analysis.pool()?;
    let mut intake = Intake {
        analysis,
        pool: &pool,
        ingest: analysis.ingest(&pool),
        unreadable: Vec::new(),
        has_grown: false,
    };
    let mut pipes = Pipes::default();
    let mut files = Files::default();
    for (input, host) in analysis.inputs() {
        match input {
            Input::Path(path) if !pipe::is_pipe(path) => files.watch(path, host.clone(), tell),
            Input::Path(path) => pipes.open(Some(PathBuf::from(path)), host.clone()),
            Input::Stdin => pipes.open(None, host.clone()),
            other => intake.unreadable.extend(intake.ingest.read(other, host.as_ref(), &analysis.progress)),
        }
    }
    let mut announcer = Announcer::new(options.stall);
    let mut looks = Pace::new();
    let mut snapshots = Pace::new();
    while !stop.load(Ordering::Relaxed) && !pipes.have_ended() {
        looks.when_due(|| files.look(&mut intake, stop, tell));
        pipes.receive(&mut intake, stop);
        if options.is_live && intake.has_grown {
            snapshots.when_due(|| {
                let start = Instant::now();
                let mut fork = intake.ingest.fork();
                pipes.sources().chain(files.sources()).for_each(|source| source.preview(&mut fork));
                files.preview_rewritten(&mut fork);
                // The run that was asked for may be yet to start.
                if let Ok(report) = analysis.report(&load(fork, &pool, Vec::new())) {
                    announcer.review(report, tell);
                }
                intake.has_grown = false;
                start.elapsed()
            });
        }
        // Lines that no snapshot has seen may be the ones that were missing.
        if !intake.has_grown {
            announcer.check_stall(tell);
        }
    }
    pipes.close(&mut intake, stop);
    files.close(&mut intake, stop, tell);
    Ok(load(intake.ingest, &pool, intake.unreadable))
}

fn load(ingest: Ingest<'_>, pool: &ThreadPool, unreadable: Vec<Unreadable>) -> Loaded {
    let summary = ingest.finish().into_summary();
    Loaded::new(pool.install(|| Model::build(summary)), unreadable)
}

/// Keeps repeated work to a small share of the time.
struct Pace {
    due: Instant,
}

impl Pace {
    fn new() -> Self {
        Self { due: Instant::now() }
    }

    /// `work` returns how much of its time it will take again next time.
    fn when_due(&mut self, work: impl FnOnce() -> Duration) {
        if Instant::now() >= self.due {
            let cost = work();
            self.due = Instant::now() + (cost * REST_PER_WORK).max(TICK);
        }
    }
}
