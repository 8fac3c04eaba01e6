//! Puts the judgements of a model's runs together into one report.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    CommunicatorFacts, InputFacts, JobFacts, LineFacts, MachineFacts, Report, RunReport, SCHEMA_VERSION,
    Verdict,
};
use crate::finding::Finding;
use crate::grammar::MessageKind;
use crate::input::Unreadable;
use crate::model::{Ending, Model, Run};
use crate::triage::Judgement;

pub(crate) struct Judged<'a> {
    /// Nothing for the evidence that belongs to no job, where there is a job as well.
    pub number: Option<usize>,
    pub run: &'a Run,
    pub judgement: Judgement,
}

impl Report {
    /// `judged` is in the order of the runs.
    pub(crate) fn assemble(
        model: &Model,
        job: JobFacts,
        mut judged: Vec<Judged<'_>>,
        unreadable: &[Unreadable],
        list_unread: bool,
    ) -> Self {
        let runs: Vec<_> = judged.iter().filter(|one| one.number.is_some()).map(|one| one.run).collect();
        let ending = judged.iter().rfind(|one| one.number.is_some()).map(|last| last.judgement.ending);
        // A sound host says nothing about a job that is in the inputs too.
        let verdict = |one: &Judged<'_>| {
            Some(one.judgement.verdict).filter(|&verdict| one.number.is_some() || verdict > Verdict::Healthy)
        };
        // The worst run goes first, so that its root cause leads the findings. Of failed runs, that is the last.
        judged.sort_by_key(|one| {
            let failed_run = if one.judgement.verdict == Verdict::Failed { one.number } else { None };
            (Reverse(verdict(one)), Reverse(failed_run))
        });
        let worst = &judged[0].judgement;
        let mut report = Self {
            schema_version: SCHEMA_VERSION,
            verdict: worst.verdict,
            root_cause: worst.root_cause(),
            ending: ending.unwrap_or_default(),
            drain: sorted(judged.iter().flat_map(|one| &one.judgement.drain)),
            retry: worst.retry,
            fingerprint: worst.fingerprint.clone(),
            inputs: InputFacts::all(model),
            unreadable: unreadable.to_vec(),
            job,
            lines: LineFacts::new(model, list_unread),
            communicators: runs
                .iter()
                .flat_map(|run| &run.communicators)
                .map(|&id| CommunicatorFacts::new(&model[id]))
                .collect(),
            survey: Default::default(),
            lacks_a_stream: false,
            machines: MachineFacts::all(model),
            runs: Vec::with_capacity(runs.len()),
            findings: Vec::new(),
            culprits: sorted(judged.iter().flat_map(|one| &one.judgement.culprits)),
            adjusted: distinct(judged.iter().flat_map(|one| &one.judgement.adjusted)),
            harmless: Vec::new(),
            checked: sorted(judged.iter().flat_map(|one| &one.judgement.checked)),
            unchecked: distinct(judged.iter().flat_map(|one| &one.judgement.unchecked)),
        };
        // A finding about a machine is the same in every run on it.
        let mut findings: Vec<&Finding> =
            distinct(judged.iter().flat_map(|one| &one.judgement.findings).collect::<Vec<_>>().iter());
        findings.sort_by_key(|finding| Reverse(finding.severity));
        // A site's signature may find its line in a file of no known kind.
        let cited: FxHashSet<_> =
            findings.iter().flat_map(|finding| &finding.evidence).map(|line| &*line.file).collect();
        for input in
            report.inputs.iter_mut().filter(|input| input.kinds.is_empty() && cited.contains(&*input.path))
        {
            input.note = None;
        }
        let places: FxHashMap<_, _> = findings.iter().copied().zip(0..).collect();
        for one in &judged {
            let own = one.judgement.findings.iter().map(|finding| places[finding]).collect();
            report.runs.extend(one.number.map(|number| RunReport::new(model, number, one, own)));
            for entry in &one.judgement.harmless {
                match report.harmless.iter_mut().find(|known| known.why == entry.why) {
                    Some(known) => known.count += entry.count,
                    None => report.harmless.push(entry.clone()),
                }
            }
        }
        report.checked.retain(|&rule| findings.iter().all(|finding| finding.rule != rule));
        report.findings = findings.into_iter().cloned().collect();
        report.runs.sort_by_key(|run| run.number);
        report
    }
}

impl RunReport {
    fn new(
        model: &Model,
        number: usize,
        Judged { run, judgement, .. }: &Judged<'_>,
        findings: Vec<usize>,
    ) -> Self {
        let line = model.ending_line(run);
        let quote = match line {
            Some(line) => Some(line.quote()),
            None if run.ending == Ending::Completed => model.last_destroy(run),
            None => None,
        };
        let by_finding = || match judgement.ending {
            Ending::Failed => judgement.findings.first()?.evidence.first().cloned(),
            _ => None,
        };
        // A traceback has no time of its own, and the launcher's report follows at once.
        let time = line.and_then(|line| line.time).or_else(|| {
            let mut exits = MessageKind::EXITS.iter().flat_map(|&kind| model.seen(run, kind));
            if run.ending == Ending::Failed { exits.find_map(|exit| exit.time) } else { None }
        });
        Self {
            number,
            verdict: judgement.verdict,
            root_cause: judgement.root_cause(),
            ending: judgement.ending,
            drain: judgement.drain.clone(),
            retry: judgement.retry,
            fingerprint: judgement.fingerprint.clone(),
            ending_evidence: quote.map(|quote| model.evidence(quote)).or_else(by_finding),
            ended_at: time.map(|time| time.to_string()),
            doubt: judgement.doubt.clone(),
            job_id: run.job.as_ref().map(ToString::to_string),
            inputs: run.inputs.iter().map(|&input| model.inputs[input as usize].path.to_string()).collect(),
            hosts: run.hosts.iter().map(|&host| model[host].name.clone()).collect(),
            processes: run.processes.len(),
            findings,
        }
    }
}

fn sorted<'a, T: Ord + Clone + 'a>(items: impl Iterator<Item = &'a T>) -> Vec<T> {
    items.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

/// In the order of their first appearance.
fn distinct<'a, T: Hash + Eq + Clone + 'a>(items: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut seen = FxHashSet::default();
    items.filter(|&item| seen.insert(item)).cloned().collect()
}
