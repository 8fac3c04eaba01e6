//! The labelled lines at the foot of a report: what to do next, what was checked, and what was passed over.

use std::collections::{BTreeMap, BTreeSet};

use super::{Harmless, Report, Verdict, machines};
use crate::finding::{Confidence, Owner, Retry, Severity};
use crate::rules;
use crate::types::words::counted;
use crate::types::{InputKind, Transport, host_list};

/// More inputs with one note than this are counted.
const INPUTS_NAMED: usize = 3;
/// Fewer runs in files of their own may be one job's attempts.
const MANY_JOBS: usize = 8;

pub type Footnote = (&'static str, String);

impl Report {
    /// The lines that every reader needs.
    pub(crate) fn footnotes(&self) -> Vec<Footnote> {
        let mut lines = Vec::new();
        if self.verdict == Verdict::Healthy {
            lines.extend(self.links().map(|words| ("links", words)));
            lines.extend(self.checks().map(|words| ("checked", words)));
        }
        lines.extend(self.next_step().map(|words| ("next", words)));
        lines.extend(self.many_jobs().map(|words| ("input", words)));
        lines.extend(self.input_notes().into_iter().map(|words| ("input", words)));
        lines.extend(self.adjustments());
        if !self.is_about_a_job() {
            lines.extend(machines::facts(&self.machines));
        }
        lines.extend(machines::not_collected(&self.machines));
        lines
    }

    /// The same, and the unreadable inputs, for a document that is read apart from standard error.
    pub(crate) fn footnotes_with_unreadable(&self) -> Vec<Footnote> {
        let mut lines = self.footnotes();
        lines.extend(self.unreadable.iter().map(|problem| ("not read", problem.to_string())));
        lines
    }

    /// The lines that are folded away unless they are asked for.
    pub(crate) fn small_print(&self) -> Vec<Footnote> {
        let mut lines = Vec::new();
        if self.is_about_a_job() {
            lines.extend(machines::facts(&self.machines));
        }
        let harmless: &[Harmless] = if self.is_only_harmless() { &[] } else { &self.harmless };
        for entry in harmless {
            let times =
                if entry.count > 1 { format!(" and {} more", entry.count - 1) } else { String::new() };
            let place = self.place(&entry.evidence);
            lines.push(("harmless", format!("\"{}\" ({place}{times}): {}", entry.message, entry.why)));
        }
        let mut by_need = BTreeMap::<_, Vec<_>>::new();
        self.unchecked.iter().for_each(|entry| by_need.entry(entry.needs).or_default().push(entry.rule));
        lines.extend(
            by_need.iter().map(|(needs, rules)| ("skipped", format!("{}: needs {needs}", rules.join(", ")))),
        );
        lines.extend(self.unread_lines().map(|words| ("lines", words)));
        lines
    }

    /// What the small print holds, in one line: `2 harmless messages, 1 skipped check`.
    pub(crate) fn small_print_in_brief(&self) -> Option<String> {
        if self.is_only_harmless() {
            return None;
        }
        let unread = self.lines.damaged + self.lines.unrecognised + self.lines.skipped;
        let host_facts = if self.is_about_a_job() { machines::facts(&self.machines).len() } else { 0 };
        let counts = [
            (self.harmless.len(), "harmless message"),
            (self.unchecked.len(), "skipped check"),
            (unread as usize, "unread line"),
            (host_facts, "host detail"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|&(count, noun)| counted(count, noun));
        Some(counts.collect::<Vec<_>>().join(", ")).filter(|words| !words.is_empty())
    }

    fn unread_lines(&self) -> Option<String> {
        let lines = &self.lines;
        let counts = [
            (lines.damaged, "damaged"),
            (lines.unrecognised, "unrecognised"),
            (lines.skipped, "too long to read"),
        ];
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        let counts: Vec<_> = counts.collect();
        let is_listed = !lines.damaged_examples.is_empty() || !lines.unrecognised_examples.is_empty();
        let can_be_listed = lines.damaged + lines.unrecognised > 0 && !is_listed;
        let hint = if can_be_listed { "; --list-unread shows them" } else { "" };
        (!counts.is_empty()).then(|| format!("{} from NCCL; {}{hint}", lines.nccl, counts.join(", ")))
    }

    /// How data travels, in plain words and NCCL's.
    fn links(&self) -> Option<String> {
        let describe = |transport: &Transport| match transport {
            Transport::P2p => "GPU to GPU (P2P)",
            Transport::Shm => "through host memory (SHM)",
            Transport::Net if self.job.gdr => "over the network with GPUDirect RDMA (NET)",
            Transport::Net => "over the network (NET)",
            Transport::CollNet => "summed in the switches (COLLNET)",
        };
        let mut transports = self.job.transports.clone();
        transports.sort();
        (!transports.is_empty()).then(|| transports.iter().map(describe).collect::<Vec<_>>().join(", "))
    }

    fn checks(&self) -> Option<String> {
        let has_checked =
            |(_, rules): &&(_, Vec<&rules::Rule>)| rules.iter().any(|rule| self.checked.contains(&rule.name));
        let subjects = rules::families()
            .iter()
            .skip(1)
            .filter(has_checked)
            .map(|(subject, _)| subject.to_lowercase().replace("cpu", "CPU"));
        let init = (!self.communicators.is_empty())
            .then(|| format!("the start of {}", counted(self.communicators.len(), "communicator")));
        let has_log = self.job.processes > 0 || self.has_kind(InputKind::NcclLog);
        let calls = [
            ("collective-mismatch", "that the ranks make the same calls"),
            ("rank-slow", "that none is steadily late"),
        ];
        let calls = calls.into_iter().filter(|(rule, _)| self.checked.contains(rule)).map(|(_, words)| words);
        let errors = has_log.then_some("errors").into_iter().chain(calls).map(str::to_owned);
        let subjects: Vec<_> = init.into_iter().chain(errors).chain(subjects).collect();
        if subjects.is_empty() {
            (!self.checked.is_empty()).then(|| format!("for signs of {}", self.checked.join(", ")))
        } else {
            Some(subjects.join(", "))
        }
    }

    fn next_step(&self) -> Option<String> {
        if self.verdict == Verdict::Inconclusive {
            return Some(self.runs.last()?.doubt.as_ref()?.collect.clone());
        }
        let has_drain = !self.drain.is_empty();
        let drain =
            if has_drain { format!("drain {}", host_list(&self.drain)) } else { "no host to drain".into() };
        // Advice on a retry comes too late where one has been made.
        let is_open = self.runs.last().is_some_and(|last| last.verdict == Verdict::Failed);
        let retry = if is_open { self.retry } else { None };
        let Some(retry) = retry else {
            return has_drain.then(|| format!("{drain}: something is broken there"));
        };
        let cause = self.findings.first()?;
        let owner = cause.owner;
        let fault = match owner {
            Owner::Host => "a host is at fault",
            Owner::Fabric => "the network is at fault",
            Owner::Setup => "the set-up is at fault",
            Owner::Application => "the program is at fault",
            Owner::Unknown => "the log does not say who is at fault",
        };
        let hedge = match cause.confidence {
            Confidence::Likely if owner != Owner::Unknown => "most likely ",
            Confidence::Possible if owner != Owner::Unknown => "possibly ",
            _ => "",
        };
        let fault = format!("{hedge}{fault}");
        Some(match retry {
            Retry::Yes if self.drain.len() > 1 => format!("{drain}; a retry without them should work"),
            Retry::Yes if has_drain => format!("{drain}; a retry without it should work"),
            Retry::Yes if owner == Owner::Host => {
                format!("{fault}, and the log does not name it; a retry elsewhere should work")
            }
            Retry::Yes => format!("a retry should work; {drain}"),
            Retry::No => format!("{fault}, so a retry would fail again; {drain}"),
            Retry::Unknown => format!("{fault}; {drain}"),
        })
    }

    /// Labelled lines that count what the site's settings changed, one for each rule and reason.
    fn adjustments(&self) -> Vec<Footnote> {
        let mut counts = BTreeMap::<_, usize>::new();
        for entry in &self.adjusted {
            *counts.entry((entry.to, entry.rule, entry.from, &entry.reason)).or_default() += 1;
        }
        let line = |((to, rule, from, reason), count): ((Option<Severity>, _, Severity, _), _)| {
            let what = format!("{} of {rule}", counted(count, &from.to_string()));
            match to {
                None => ("silenced", format!("{what}: {reason}")),
                Some(to) => ("re-graded", format!("{what}, to {to}: {reason}")),
            }
        };
        counts.into_iter().map(line).collect()
    }

    /// `analyze` drains every host that any run blames, while `jobs` knows which of them have recovered.
    fn many_jobs(&self) -> Option<String> {
        let first_inputs: BTreeSet<_> = self.runs.iter().filter_map(|run| run.inputs.first()).collect();
        let is_of_jobs = first_inputs.len() >= MANY_JOBS && self.survey.tables.is_empty();
        is_of_jobs.then(|| {
            "these look like many jobs; `ncclscope jobs` lists them, and drains no host that has recovered".into()
        })
    }

    fn input_notes(&self) -> Vec<String> {
        let mut by_note = BTreeMap::<&str, Vec<&str>>::new();
        for input in &self.inputs {
            by_note
                .entry(input.note.as_deref().unwrap_or_default())
                .or_default()
                .push(if input.path == "-" { "stdin" } else { &input.path });
        }
        by_note.remove("");
        if self.inputs.len() == 1 {
            // The answer has said so.
            by_note.remove(super::facts::NOTHING_KNOWN);
        }
        let line = |(note, paths): (&str, Vec<&str>)| match paths.len() {
            ..=INPUTS_NAMED => format!("{}: {note}", paths.join(", ")),
            count => format!("{} and {} more: {note}", paths[0], count - 1),
        };
        by_note.into_iter().map(line).collect()
    }
}
