//! The top of a report: the answer, and the job that it is about.

use super::{Report, RunReport, Verdict};
use crate::bandwidth::{Judgement, Table};
use crate::finding::{Confidence, Finding, Severity};
use crate::model::Ending;
use crate::text::leading_clauses;
use crate::types::words::counted;
use crate::types::{Evidence, InputKind};

/// The answer is never wrapped, so that `head -1` gives all of it. A longer one is cut.
const LONGEST_ANSWER: usize = 120;

impl Report {
    /// The finding that decides the verdict.
    pub(crate) fn leading(&self) -> Option<&Finding> {
        self.findings.first().filter(|finding| finding.severity > Severity::Note)
    }

    /// What follows the verdict on the first line.
    pub(crate) fn answer(&self) -> String {
        if let Some(finding) = self.leading() {
            let hedge = if finding.confidence == Confidence::Possible { "possibly: " } else { "" };
            return format!("{hedge}{}", leading_clauses(&finding.summary, LONGEST_ANSWER));
        }
        let doubt = self.runs.last().and_then(|run| run.doubt.as_ref());
        if let (Verdict::Inconclusive, Some(doubt)) = (self.verdict, doubt) {
            let line =
                doubt.evidence.as_ref().map_or(String::new(), |line| format!(" ({})", self.place(line)));
            return format!("{}{line}", doubt.reason);
        }
        if !self.is_about_a_job()
            && let Some(answer) = self.sound_tables()
        {
            return answer;
        }
        let answer = match self.ending {
            _ if self.verdict == Verdict::Inconclusive => "there is nothing to judge",
            _ if !self.is_about_a_job() => "this evidence shows no fault",
            Ending::Completed => "the job completed, and no fault was found",
            Ending::Unknown | Ending::Failed => "no fault was found so far",
            Ending::Cancelled => "no fault was found before the job was stopped",
            Ending::TimeLimit => "no fault was found before the job hit its time limit",
            Ending::Preempted => "no fault was found before the job was preempted",
        };
        if self.lacks_a_stream {
            format!("{answer}, but the job's other stream was not read")
        } else {
            answer.to_owned()
        }
    }

    /// What nccl-tests measured, if some of that is as expected.
    fn sound_tables(&self) -> Option<String> {
        let tables = &self.survey.tables;
        let sound: Vec<_> = tables.iter().filter(|table| table.judgement == Judgement::AsExpected).collect();
        match (sound.len(), tables.len()) {
            (0, _) => None,
            (1, 1) => Some(Table::answer(&sound)),
            (some, all) => {
                Some(format!("the bandwidth is as expected in {some} of {all} tables, and no fault shows"))
            }
        }
    }

    /// The second line: `16 ranks on 2 hosts, NCCL 2.28.9; completed at 03-14 09:12:44 (line 210)`.
    pub(crate) fn setting(&self) -> String {
        let ending = match &self.runs[..] {
            _ if self.is_only_harmless() => return String::new(),
            [only] if self.is_about_a_job() => self.ending_of(only),
            [_] | [] => self.evidence_kinds(),
            runs => Some(tally(runs)),
        };
        let job: Vec<_> = self.size().into_iter().chain(self.releases()).collect();
        let job = (!job.is_empty()).then(|| job.join(", "));
        job.into_iter().chain(ending).collect::<Vec<_>>().join("; ")
    }

    /// The job in one line: `16 ranks on 2 hosts, NCCL 2.28.9, via NET P2P GDR`.
    pub(crate) fn headline(&self) -> String {
        let job = &self.job;
        let runs = (self.runs.len() > 1).then(|| counted(self.runs.len(), "run"));
        let size = self.size().unwrap_or_else(|| counted(self.inputs.len(), "input"));
        let transports: Vec<_> =
            job.transports.iter().map(ToString::to_string).chain(job.gdr.then(|| "GDR".into())).collect();
        let transports = (!transports.is_empty()).then(|| format!("via {}", transports.join(" ")));
        [runs, Some(size), self.releases(), transports].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn is_about_a_job(&self) -> bool {
        self.job.processes > 0 || self.job.largest_communicator.is_some() || self.has_kind(InputKind::NcclLog)
    }

    pub(crate) fn has_kind(&self, kind: InputKind) -> bool {
        self.inputs.iter().any(|input| input.kinds.contains(&kind))
    }

    /// Whether flight-recorder dumps or Inspector's records are among the inputs.
    pub(crate) fn is_recorded(&self) -> bool {
        self.has_kind(InputKind::FlightRecorder) || self.has_kind(InputKind::NcclInspector)
    }

    /// Whether the input is a paste in which only harmless messages were recognized.
    pub(crate) fn is_only_harmless(&self) -> bool {
        self.verdict == Verdict::Inconclusive && self.harmless.iter().any(|entry| entry.stands_alone)
    }

    /// `line 12`, or `job.log:12` where there are several inputs.
    pub(crate) fn place(&self, line: &Evidence) -> String {
        if self.inputs.len() == 1 { format!("line {}", line.line) } else { super::place(line) }
    }

    /// `completed at 03-14 09:12:44 (line 210)`. A bare `failed` would only repeat the verdict.
    pub(super) fn ending_of(&self, run: &RunReport) -> Option<String> {
        let how = match run.ending {
            Ending::Failed if run.ended_at.is_none() && run.verdict == Verdict::Failed => return None,
            Ending::Unknown if !self.has_kind(InputKind::NcclLog) && self.is_recorded() => return None,
            Ending::Unknown => return Some("the log shows no end".into()),
            // The answer has said how.
            _ if self.verdict == Verdict::Healthy && self.runs.len() == 1 => "ended",
            Ending::Completed if self.answer().starts_with("the job completed") && self.runs.len() == 1 => {
                "ended"
            }
            Ending::Completed => "completed",
            Ending::Failed => "failed",
            Ending::Cancelled => "stopped from outside",
            Ending::TimeLimit => "hit its time limit",
            Ending::Preempted => "preempted",
        };
        let when = run.ended_at.as_ref().map_or(String::new(), |time| format!(" at {time}"));
        // The cause's own lines show a failure.
        let line = match &run.ending_evidence {
            Some(line) if run.ending != Ending::Failed => format!(" ({})", self.place(line)),
            _ => String::new(),
        };
        Some(format!("{how}{when}{line}"))
    }

    fn size(&self) -> Option<String> {
        let job = &self.job;
        let hosts = counted(job.hosts.len(), "host");
        let processes = counted(job.processes, "process");
        let is_whole = |ranks: usize| self.communicators.iter().any(|comm| comm.ranks_seen == ranks);
        Some(match job.largest_communicator.map(|ranks| ranks as usize) {
            ranks if job.processes == 0 => counted(ranks?, "rank"),
            // A log may show only a small communicator of a larger job, or several jobs.
            Some(ranks) if ranks < job.hosts.len() => format!("{processes} on {hosts}"),
            Some(ranks) if ranks == job.processes || is_whole(ranks) => {
                format!("{} on {hosts}", counted(ranks, "rank"))
            }
            Some(ranks) => format!("{} (the log has {processes} on {hosts})", counted(ranks, "rank")),
            None => format!("{processes} on {hosts}"),
        })
    }

    fn releases(&self) -> Option<String> {
        let versions = &self.job.nccl_versions;
        (!versions.is_empty()).then(|| format!("NCCL {}", versions.join(" and ")))
    }

    /// The kinds of input that were read, where there is no job and no fault.
    fn evidence_kinds(&self) -> Option<String> {
        let name = |kind| Some(serde_json::to_value(kind).ok()?.as_str()?.to_owned());
        let mut kinds: Vec<_> = self.inputs.iter().flat_map(|input| &input.kinds).filter_map(name).collect();
        kinds.sort();
        kinds.dedup();
        (self.leading().is_none() && !kinds.is_empty()).then(|| format!("read as {}", kinds.join(", ")))
    }
}

/// `12 runs, of which 5 failed; this is run 6's cause`
fn tally(runs: &[RunReport]) -> String {
    let all = counted(runs.len(), "run");
    let failed: Vec<_> = runs.iter().filter(|run| run.verdict == Verdict::Failed).collect();
    match failed[..] {
        [] => all,
        [only] => format!("{all}, of which run {} failed", only.number),
        [.., last] if failed.len() == runs.len() => {
            format!("{all}, all failed; this is run {}'s cause", last.number)
        }
        [.., last] => format!("{all}, of which {} failed; this is run {}'s cause", failed.len(), last.number),
    }
}
