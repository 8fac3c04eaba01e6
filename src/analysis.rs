//! The library's way in: inputs in, report out.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustc_hash::FxHashSet;

use crate::bandwidth::Survey;
use crate::config::{Adjustment, Config};
use crate::grammar::Grammar;
use crate::ingest::{BLOCK_SIZE, Ingest};
use crate::input::{self, Input, Unreadable};
use crate::model::{Model, Run};
use crate::report::{JobFacts, Judged, Report};
use crate::rules::{self, Questions, RunContext};
use crate::store::Gathered;
use crate::triage;
use crate::types::HostName;
use crate::types::words::counted;

/// The default, since a login node is shared.
const MOST_THREADS: usize = 8;
/// Fewer are judged faster than threads start.
const MANY_RUNS: usize = 64;

/// Why there is no report at all. An input that cannot be read is no such reason; see [`Report::unreadable`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AnalysisError {
    /// The system refused to start threads.
    #[error("cannot start threads: {0}")]
    Threads(String),
    /// The run that was asked for is not in the inputs.
    #[error("there is no run {wanted}: the inputs hold {}", counted(*.runs, "run"))]
    NoSuchRun {
        /// The number that was asked for.
        wanted: usize,
        /// How many runs there are.
        runs: usize,
    },
}

/// Which of the runs in the inputs to report on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Runs {
    /// Every run.
    #[default]
    All,
    /// The run with this number, counted from 1.
    Number(usize),
    /// The one that starts last.
    Last,
}

/// An analysis to be run: its inputs and its options.
#[derive(Debug, Clone, Default)]
pub struct Analysis {
    inputs: Vec<(Input, Option<HostName>)>,
    runs: Runs,
    threads: Option<NonZeroUsize>,
    list_unread: bool,
    adjustments: Vec<Adjustment>,
    pub(crate) questions: Questions,
    pub(crate) grammar: Option<Arc<Grammar>>,
    pub(crate) block_size: Option<usize>,
    /// Bytes read from disk so far.
    pub(crate) progress: Arc<AtomicU64>,
}

/// A job, and the inputs that could not be read for it.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub model: Model,
    pub unreadable: Vec<Unreadable>,
}

impl Analysis {
    /// An analysis with no inputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input. All inputs are analyzed together.
    #[must_use]
    pub fn input(mut self, input: Input) -> Self {
        self.inputs.push((input, None));
        self
    }

    /// Adds an input that does not itself say which host it is from, such as a paste of `nvidia-smi -q`.
    #[must_use]
    pub fn host_input(mut self, host: &str, input: Input) -> Self {
        self.inputs.push((input, Some(HostName::short(host))));
        self
    }

    /// Limits the report to one of the runs in the inputs.
    #[must_use]
    pub fn runs(mut self, runs: Runs) -> Self {
        self.runs = runs;
        self
    }

    /// Sets how many threads work. It never changes the report.
    #[must_use]
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Makes the report quote the first damaged and unrecognised lines.
    #[must_use]
    pub fn list_unread(mut self, list: bool) -> Self {
        self.list_unread = list;
        self
    }

    /// Applies a site's settings. The library never looks for `ncclscope.toml` by itself.
    #[must_use]
    pub fn config(mut self, config: Config) -> Self {
        self.adjustments = config.adjustments;
        self.questions.site = config.expectations;
        self
    }

    /// Reads the inputs and judges them.
    ///
    /// # Errors
    ///
    /// Fails if the run that was asked for does not exist, or threads cannot start. An input that cannot be
    /// read is listed in [`Report::unreadable`].
    pub fn run(&self) -> Result<Report, AnalysisError> {
        self.report(&self.load()?)
    }

    pub(crate) fn pool(&self) -> Result<ThreadPool, AnalysisError> {
        let available =
            || std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_THREADS);
        let pool = ThreadPoolBuilder::new()
            .num_threads(self.threads.map_or_else(available, NonZeroUsize::get))
            .build();
        pool.map_err(|error| AnalysisError::Threads(error.to_string()))
    }

    pub(crate) fn ingest<'p>(&self, pool: &'p ThreadPool) -> Ingest<'p> {
        Ingest::new(
            self.grammar.clone().unwrap_or_else(Grammar::built_in),
            pool,
            self.block_size.unwrap_or(BLOCK_SIZE),
        )
    }

    pub(crate) fn inputs(&self) -> &[(Input, Option<HostName>)] {
        &self.inputs
    }

    pub(crate) fn reports_all_runs(&self) -> bool {
        self.runs == Runs::All
    }

    pub(crate) fn gather(&self, pool: &ThreadPool) -> (Gathered, Vec<Unreadable>) {
        let mut ingest = self.ingest(pool);
        let unreadable = self
            .inputs
            .iter()
            .flat_map(|(input, host)| ingest.read(input, host.as_ref(), &self.progress))
            .collect();
        (ingest.finish(), unreadable)
    }

    pub(crate) fn load(&self) -> Result<Loaded, AnalysisError> {
        let pool = self.pool()?;
        let (gathered, unreadable) = self.gather(&pool);
        Ok(Loaded::new(pool.install(|| Model::build(gathered.into_summary())), unreadable))
    }

    /// The runs to report on, with their numbers.
    pub(crate) fn chosen<'j>(&self, model: &'j Model) -> Result<Vec<(usize, &'j Run)>, AnalysisError> {
        let all = (1..).zip(model.numbered_runs());
        let runs = model.numbered_runs().len();
        match self.runs {
            Runs::All => Ok(all.collect()),
            Runs::Last => Ok(all.skip(runs - 1).collect()),
            Runs::Number(wanted) if (1..=runs).contains(&wanted) => {
                Ok(all.skip(wanted - 1).take(1).collect())
            }
            Runs::Number(wanted) => Err(AnalysisError::NoSuchRun { wanted, runs }),
        }
    }

    pub(crate) fn report(&self, loaded: &Loaded) -> Result<Report, AnalysisError> {
        if is_large(&loaded.model) && rayon::current_thread_index().is_none() {
            self.pool()?.install(|| self.judge(loaded))
        } else {
            self.judge(loaded)
        }
    }

    fn judge(&self, Loaded { model, unreadable }: &Loaded) -> Result<Report, AnalysisError> {
        let grammar = self.grammar.clone().unwrap_or_else(Grammar::built_in);
        let mut runs: Vec<_> =
            self.chosen(model)?.into_iter().map(|(number, run)| (Some(number), run)).collect();
        runs.extend(model.leftovers().map(|run| (None, run)));
        let survey = Survey::new(model, &self.questions.site.hardware);
        let judge = |&(number, run): &(Option<usize>, _)| {
            let mut context = RunContext::new(model, run, &self.questions, &grammar);
            context.survey = number.map(|number| (&survey, number - 1));
            (number, triage::judge(&context, &self.adjustments))
        };
        let facts = || {
            let numbered: Vec<_> =
                runs.iter().filter(|(number, _)| number.is_some()).map(|&(_, run)| run).collect();
            JobFacts::new(model, &numbered)
        };
        let (judgements, job): (Vec<_>, _) = if is_large(model) {
            rayon::join(|| runs.par_iter().with_max_len(1).map(judge).collect(), facts)
        } else {
            (runs.iter().map(judge).collect(), facts())
        };
        let judged = runs.iter().zip(judgements).map(|(&(_, run), (number, judgement))| Judged {
            number,
            run,
            judgement,
        });
        let mut report = Report::assemble(model, job, judged.collect(), unreadable, self.list_unread);
        report.survey = survey;
        self.note_twins(&mut report);
        Ok(report)
    }

    /// Says so where a job's other stream lies beside the one that was given.
    fn note_twins(&self, report: &mut Report) {
        let given: Vec<_> = self
            .inputs
            .iter()
            .filter_map(|(input, _)| if let Input::Path(path) = input { Some(path) } else { None })
            .collect();
        let read: FxHashSet<_> = report.inputs.iter().map(|input| PathBuf::from(&input.path)).collect();
        for path in given {
            let Some(twin) = input::unread_twin(path, |twin| read.contains(twin)) else {
                continue;
            };
            let place =
                report.inputs.binary_search_by(|input| input.path.as_str().cmp(&path.to_string_lossy()));
            if let Ok(place) = place {
                report.lacks_a_stream = true;
                report.inputs[place].note =
                    Some(format!("the job's other stream, {}, lies beside it; give both", twin.display()));
            }
        }
    }
}

fn is_large(model: &Model) -> bool {
    model.runs.len() >= MANY_RUNS || model.processes.len() >= rules::LARGE_JOB
}

impl Loaded {
    pub(crate) fn new(model: Model, mut unreadable: Vec<Unreadable>) -> Self {
        unreadable.extend(model.documents.refused.iter().map(|(path, reason)| Unreadable::new(path, reason)));
        unreadable.sort();
        unreadable.dedup();
        Self { model, unreadable }
    }
}
