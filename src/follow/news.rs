//! Decides which findings of a snapshot to tell now. Every healthy start looks like a missing rank, so those
//! that rest on absence wait.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::finding::{Finding, Severity};
use crate::report::{Report, place};
use crate::rules::may_be_taken_back;

#[derive(Debug)]
pub enum News<'a> {
    Finding(&'a Finding),
    Notice(String),
}

#[derive(Debug)]
pub struct Announcer {
    stall: Option<Duration>,
    /// The summaries of the findings told. More ranks joining a finding is no news, but a further finding is.
    told: BTreeMap<(&'static str, Severity), Vec<String>>,
    latest: Vec<Finding>,
    nccl_lines: u64,
    /// When NCCL's lines or the findings last changed, unless the stall since then has been told.
    quiet_since: Option<Instant>,
    has_told_failure: bool,
}

impl Announcer {
    pub fn new(stall: Option<Duration>) -> Self {
        Self {
            stall,
            told: BTreeMap::new(),
            latest: Vec::new(),
            nccl_lines: 0,
            quiet_since: None,
            has_told_failure: false,
        }
    }

    pub fn review(&mut self, report: Report, tell: &mut dyn FnMut(News<'_>)) {
        let summaries =
            |findings: &[Finding]| findings.iter().map(|one| one.summary.clone()).collect::<Vec<_>>();
        if report.lines.nccl != self.nccl_lines || summaries(&report.findings) != summaries(&self.latest) {
            self.quiet_since = Some(Instant::now());
        }
        self.nccl_lines = report.lines.nccl;
        self.latest = report.findings;
        for index in self.untold(|finding| !may_be_taken_back(finding)) {
            tell(News::Finding(&self.latest[index]));
        }
        self.has_told_failure |= self.told.keys().any(|&(_, severity)| severity == Severity::Error);
        let symptom = self.latest.iter().find_map(|finding| finding.consequences.first());
        if !self.has_told_failure
            && let Some(symptom) = symptom
        {
            self.has_told_failure = true;
            let place = place(&symptom.evidence);
            tell(News::Notice(format!(
                "{} ({place}); naming the cause waits for the end of input or --stall",
                symptom.summary
            )));
        }
    }

    pub fn check_stall(&mut self, tell: &mut dyn FnMut(News<'_>)) {
        let Some(stall) = self.stall else { return };
        if self.quiet_since.take_if(|since| since.elapsed() >= stall).is_none() {
            return;
        }
        let untold = self.untold(|_| true);
        if !untold.is_empty() {
            tell(News::Notice(format!("nothing new from NCCL for {} s", stall.as_secs_f64())));
        }
        untold.into_iter().for_each(|index| tell(News::Finding(&self.latest[index])));
    }

    /// The indices in `latest` of the ripe findings that are new. Marks them as told.
    fn untold(&mut self, is_ripe: impl Fn(&Finding) -> bool) -> Vec<usize> {
        let kind = |finding: &Finding| (finding.rule, finding.severity);
        let mut indices = Vec::new();
        for (index, finding) in self.latest.iter().enumerate().filter(|(_, finding)| is_ripe(finding)) {
            let alike =
                self.latest.iter().filter(|other| kind(other) == kind(finding) && is_ripe(other)).count();
            let told = self.told.entry(kind(finding)).or_default();
            if told.len() < alike && !told.contains(&finding.summary) {
                told.push(finding.summary.clone());
                indices.push(index);
            }
        }
        indices
    }
}
