//! Which findings a report shows, under which run, and with which labelled lines. All its forms share this.

use std::collections::BTreeMap;

use super::{Report, RunReport, Verdict};
use crate::finding::{Confidence, Finding, Severity};
use crate::model::Ending;
use crate::types::host_list;
use crate::types::words::{counted, number_ranges};

/// Longer lists of hosts or runs are counted.
const LONGEST_LIST: usize = 60;

/// The findings of one run, or of the evidence that belongs to none.
pub struct Section<'a> {
    /// There is none where the inputs hold one run.
    pub heading: Option<Heading>,
    pub findings: Vec<&'a Finding>,
    /// Then only errors are shown in full, so that nothing distracts from the cause.
    pub has_failed: bool,
}

pub struct Heading {
    pub label: String,
    pub verdict: Option<Verdict>,
    pub words: String,
}

impl Section<'_> {
    pub fn is_secondary(&self, finding: &Finding) -> bool {
        self.has_failed && finding.severity < Severity::Error
    }
}

impl Report {
    /// Runs that went alike are shown once, by the last of them.
    pub(super) fn sections(&self) -> Vec<Section<'_>> {
        let has_failed = self.verdict == Verdict::Failed;
        if self.runs.len() < 2 {
            return vec![Section { heading: None, findings: self.findings.iter().collect(), has_failed }];
        }
        let mut is_shown = vec![false; self.findings.len()];
        let mut sections = Vec::new();
        for group in self.alike_runs() {
            let Some((last, earlier)) = group.split_last() else { continue };
            let new = last.findings.iter().filter(|&&index| !std::mem::replace(&mut is_shown[index], true));
            // A job that was restarted and now runs has warnings that still matter.
            let is_current =
                last.verdict != Verdict::Failed && last.number == self.runs[self.runs.len() - 1].number;
            sections.push(Section {
                heading: Some(self.heading(last, earlier)),
                findings: new.map(|&index| &self.findings[index]).collect(),
                has_failed: has_failed && !is_current,
            });
        }
        self.runs.iter().flat_map(|run| &run.findings).for_each(|&index| is_shown[index] = true);
        let others = self.findings.iter().zip(is_shown).filter(|(_, is_shown)| !is_shown);
        let findings: Vec<_> = others.map(|(finding, _)| finding).collect();
        if !findings.is_empty() {
            let words = "evidence from other hosts".into();
            let heading = Heading { label: "outside these runs".into(), verdict: None, words };
            sections.push(Section { heading: Some(heading), findings, has_failed });
        }
        sections
    }

    fn alike_runs(&self) -> Vec<Vec<&RunReport>> {
        let mut alike = BTreeMap::<_, Vec<&RunReport>>::new();
        for run in &self.runs {
            let findings = run.findings.iter().map(|&index| &self.findings[index]);
            let loud = findings.filter(|finding| finding.severity > Severity::Note);
            let blame: Vec<_> = loud.map(|finding| (finding.rule, &finding.hosts)).collect();
            alike.entry((run.verdict, run.ending, &run.fingerprint, blame)).or_default().push(run);
        }
        let mut groups: Vec<_> = alike.into_values().collect();
        groups.sort_by_key(|group| group.last().map(|run| run.number));
        groups
    }

    fn heading(&self, run: &RunReport, earlier: &[&RunReport]) -> Heading {
        let hosts = host_list(&run.hosts);
        let hosts = if hosts.len() > LONGEST_LIST { counted(run.hosts.len(), "host") } else { hosts };
        let size = (run.processes > 0).then(|| format!("{} on {hosts}", counted(run.processes, "process")));
        let job = run.job_id.as_ref().map(|id| format!("job {id}"));
        let numbers = number_ranges(earlier.iter().map(|run| run.number as u32));
        let alike = match earlier.len() {
            0 => None,
            1 => Some(format!("run {numbers} went the same way")),
            count if numbers.len() > LONGEST_LIST / 2 => {
                Some(format!("{count} earlier runs went the same way"))
            }
            _ => Some(format!("runs {numbers} went the same way")),
        };
        let ending = match run.verdict {
            Verdict::Failed if run.ending == Ending::Failed => {
                run.ended_at.as_ref().map(|time| format!("at {time}"))
            }
            _ => self.ending_of(run),
        };
        let parts: Vec<_> = [job, size, ending, alike].into_iter().flatten().collect();
        Heading { label: format!("run {}", run.number), verdict: Some(run.verdict), words: parts.join("; ") }
    }
}

/// What follows a finding's evidence, each with its label. An empty label continues the one above.
pub fn fields(finding: &Finding) -> Vec<(&'static str, String)> {
    let reason = if finding.confidence == Confidence::Likely { "likely" } else { "detail" };
    let mut fields = Vec::new();
    fields.extend(finding.cost.iter().map(|cost| ("cost", cost.effect.to_owned())));
    fields.extend(finding.detail.iter().map(|detail| (reason, detail.clone())));
    fields.extend(listed("maybe", "or", finding.alternatives.iter().cloned()));
    fields.extend(finding.confirm.iter().map(|how| ("confirm", how.clone())));
    fields.extend(listed("fix", "", finding.fix.lines().map(str::to_owned)));
    for effect in &finding.consequences {
        let line = &effect.evidence;
        let is_in_same_file = finding.evidence.iter().all(|cited| cited.file == line.file);
        let place = if is_in_same_file { format!("line {}", line.line) } else { super::place(line) };
        fields.push(("then", format!("{} ({place})", effect.summary)));
    }
    fields
}

fn listed(
    first: &'static str,
    later: &'static str,
    items: impl Iterator<Item = String>,
) -> impl Iterator<Item = (&'static str, String)> {
    std::iter::once(first).chain(std::iter::repeat(later)).zip(items)
}
