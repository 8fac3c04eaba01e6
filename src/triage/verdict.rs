//! A run's verdict. `healthy` needs grounds, and without them the verdict says what is lacking.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::bandwidth::Table;
use crate::finding::{Finding, Severity};
use crate::grammar::MessageKind;
use crate::model::{Ending, Event, Fate, Gap, Level, Quote};
use crate::rules::RunContext;
use crate::types::Evidence;

/// Whether a job is healthy. Later variants are worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Too little evidence to check anything.
    Inconclusive,
    /// Something was checked, and nothing is above a note.
    Healthy,
    /// At least one warning, and no sign that the job failed.
    Degraded,
    /// The job failed or hung.
    Failed,
}

/// Why a verdict is `inconclusive`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Doubt {
    /// What the evidence lacks.
    pub reason: String,
    /// What would settle it.
    pub collect: String,
    /// A line that shows it.
    pub evidence: Option<Evidence>,
}

const WHOLE_LOG: &str = "give the whole log as the job wrote it; if another program mangles NCCL's lines, \
                         NCCL_DEBUG_FILE keeps them apart";
const THE_REST: &str = "give the rest of the log; if there is none, check whether its disk or quota was full";
const RERUN: &str = "to judge NCCL, run the job with NCCL_DEBUG=INFO and keep its standard output; if \
                     NCCL_DEBUG_FILE is set, give the files that it names";

/// `findings` are sorted, and `any_judged` says that some rule had its evidence.
pub fn decide(context: &RunContext<'_>, findings: &[Finding], any_judged: bool) -> (Verdict, Option<Doubt>) {
    match findings.first().map(|finding| finding.severity) {
        Some(Severity::Error) => (Verdict::Failed, None),
        Some(Severity::Warning) => (Verdict::Degraded, None),
        _ => match doubt(context, any_judged) {
            Some(doubt) => (Verdict::Inconclusive, Some(doubt)),
            None => (Verdict::Healthy, None),
        },
    }
}

fn doubt(context: &RunContext<'_>, any_judged: bool) -> Option<Doubt> {
    let run = context.run;
    let doubt = |reason: &str, collect: &str, evidence| {
        Some(Doubt { reason: reason.into(), collect: collect.into(), evidence })
    };
    if !run.is_job {
        let has_evidence =
            run.inputs.iter().any(|&input| !context.model.inputs[input as usize].kinds.is_empty());
        return match (any_judged, has_evidence) {
            (true, _) => None,
            (false, true) => doubt(
                "this shows no fault, and too little to call anything sound",
                "give it with the job's log, or with the archive that `ncclscope collect` makes on that host",
                None,
            ),
            (false, false) => doubt(
                "no error, NCCL line, topology or host tool's output was found here",
                "give the job's standard output and standard error, best from a run with NCCL_DEBUG=INFO",
                None,
            ),
        };
    }
    // A log that was shortened in the middle still shows a job that came up whole and ended well.
    let is_harmless = |gap: &Gap| {
        matches!(gap, Gap::Truncated(_))
            && run.ending == Ending::Completed
            && context.world().is_some_and(|world| world.is_whole())
    };
    if let Some(gap) = run.gap.filter(|gap| !is_harmless(gap)) {
        let (reason, line) = describe(gap);
        let collect = if matches!(gap, Gap::InTraceback(_)) { THE_REST } else { WHOLE_LOG };
        return doubt(&reason, collect, line.map(|quote| context.model.evidence(quote)));
    }
    if let Some(line) = last_word(context) {
        let collect = "give the job's standard error too, and the output of every host";
        return doubt(
            "an error stands last, and nothing shows whether the job got past it",
            collect,
            Some(context.quote(line)),
        );
    }
    let tables = context.survey.map_or(&[][..], |(survey, place)| survey.tables_of(place));
    if !context.came_up()
        && let Some(undecided) = tables.iter().find_map(undecided)
    {
        return Some(undecided);
    }
    let has_result = !tables.is_empty() || !run.ras.is_empty();
    if context.came_up() || (has_result && any_judged) {
        None
    } else if run.is_recorded() {
        let collect = "give every rank's flight-recorder dump; before PyTorch 2.11 the recorder needs \
                       TORCH_NCCL_TRACE_BUFFER_SIZE=2000";
        doubt("too few ranks' dumps or records show a collective that completed", collect, None)
    } else if run.processes.is_empty() {
        doubt(&format!("{}, but NCCL logged nothing to judge it by", without_error(run.ending)), RERUN, None)
    } else if run.ending == Ending::Unknown && !run.communicators.is_empty() {
        doubt(
            "no communicator has come up, and nothing has failed: the job may still be starting",
            "analyze it again when it has run for a while",
            None,
        )
    } else {
        let reason = format!("{}, but NCCL logged too little to judge it by", without_error(run.ending));
        doubt(&reason, to_see_the_start(context), None)
    }
}

fn without_error(ending: Ending) -> &'static str {
    match ending {
        Ending::Completed => "the job completed",
        Ending::Cancelled | Ending::Preempted => "the job was stopped before any error",
        Ending::TimeLimit => "the job hit its time limit before any error",
        Ending::Failed | Ending::Unknown => "no error was found in the job's output",
    }
}

/// Asks only for what the log shows to be lacking.
fn to_see_the_start(context: &RunContext<'_>) -> &'static str {
    let mut kinds = context.model.kinds(context.run).filter(|&kind| kind != MessageKind::Version);
    let has_info = kinds.any(|kind| context.seen(kind).take(1).any(|line| line.level() == Some(Level::Info)));
    if has_info || !context.run.communicators.is_empty() {
        "give the output from the job's start; if NCCL_DEBUG_SUBSYS is set, add INIT to it"
    } else {
        "run the job with NCCL_DEBUG=INFO, and keep the output from its start"
    }
}

/// A table of nccl-tests shows a healthy job only if its figure can be judged.
fn undecided(table: &Table) -> Option<Doubt> {
    Some(Doubt {
        reason: Table::answer(&[table]),
        collect: format!("{}: `{}`", table.lack?.needs(), table.settling_command()?),
        evidence: Some(table.curve.peak().line.clone()),
    })
}

/// What a gap is, and the line that shows it.
fn describe(gap: Gap) -> (String, Option<Quote>) {
    match gap {
        Gap::Truncated(line) => ("lines were cut out of this log".into(), Some(line)),
        Gap::InTraceback(line) => {
            ("the log ends inside a traceback, before the exception that says what failed".into(), Some(line))
        }
        Gap::OutOfOrder(line) => (
            "the lines are not in the order in which they were printed, as after `sort` or `tac`".into(),
            Some(line),
        ),
        Gap::Missing(line) => {
            ("many ranks lack lines that every init prints, so lines were lost".into(), Some(line))
        }
        Gap::Unreadable { damaged, of } => {
            (format!("{damaged} of NCCL's {of} lines are cut or mangled"), None)
        }
    }
}

/// An error that no rule explains and that nothing follows, in a run that did not end in good order.
fn last_word<'a>(context: &RunContext<'a>) -> Option<&'a Event> {
    let kinds = context
        .model
        .kinds(context.run)
        .filter(|&kind| kind.is_nccl_error() || kind == MessageKind::UnknownWarning);
    let is_last =
        |line: &&Event| line.fate == Fate::Stands && line.is_raised() && context.model.is_last_word(line);
    let unexplained = || kinds.flat_map(|kind| context.seen(kind)).find(is_last);
    context.failure.or_else(|| (context.run.ending != Ending::Completed).then(unexplained)?)
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Inconclusive => "inconclusive",
            Self::Healthy => "healthy",
            Self::Degraded => "degraded",
            Self::Failed => "failed",
        })
    }
}
