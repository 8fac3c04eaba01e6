//! Runs the causes that are data. A line that a signature claims is hidden from the other failure rules.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::hosts::readings_of;
use super::prelude::*;
use super::support::wording::{confirmation, how_many_failed, remedies};
use crate::finding::Severity;
use crate::grammar::{Blame, Condition, Grammar, Handling, LowLimit, Signature};
use crate::host::{Limit, Readings};
use crate::model::Fate;
use crate::summary::TextId;
use crate::types::Evidence;
use crate::types::words::{bytes, clip};

/// Below this, a limit cannot hold NCCL's buffers for a host's worth of ranks.
const SMALL_LIMIT: u64 = 1 << 30;

/// The rules that the built-in signatures introduce, each with its family.
pub(super) fn built_in_rules() -> Vec<(&'static str, &'static Rule)> {
    let grammar: &'static Grammar = Box::leak(Box::new(Grammar::built_in()));
    let rule = |signature: &'static Signature| {
        let rule = Rule {
            name: signature.rule.0,
            title: signature.title.as_deref()?,
            explanation: signature.explanation.as_deref().unwrap_or_default().trim(),
            owner: signature.owner,
            explains: &[],
            needs: Needs::Lines,
            check: |_| Outcome::Idle,
        };
        Some((signature.family.as_deref().unwrap_or("Failures"), &*Box::leak(Box::new(rule))))
    };
    grammar.signatures.all.iter().filter_map(rule).collect()
}

/// Which lines of a run each signature matched.
#[derive(Debug, Default)]
pub(super) struct Matches<'a> {
    /// By the signature's place: its lines, and the other lines that it asks for.
    found: BTreeMap<usize, (Vec<&'a Event>, Vec<&'a Event>)>,
    /// By text, so that a framework's repetition of a warning is claimed with it.
    claimed: FxHashSet<TextId>,
}

impl<'a> Matches<'a> {
    pub fn new(context: &RunContext<'a>) -> Self {
        let signatures = &context.grammar.signatures;
        let mut matches = Self::default();
        let mut candidates = FxHashMap::<(TextId, MessageKind), Vec<usize>>::default();
        let mut companions = FxHashMap::<usize, Option<Vec<&Event>>>::default();
        let is_wanted =
            |kind| is_looked_at(kind) || signatures.all.iter().any(|one| one.line.events.contains(&kind));
        let kinds = context.model.kinds(context.run).filter(|&kind| is_wanted(kind));
        // Every rank of a healthy job prints some harmless lines.
        let may_fit = |event: &&Event| {
            let text = event.quote().message;
            let is_for_it = |signature: &Signature| has_kind(&signature.line, event.kind);
            let matching = || signatures.matching(context.model.text(text), is_for_it);
            !candidates.entry((text, event.kind)).or_insert_with(matching).is_empty()
                || event.level().is_none()
        };
        let mut events: Vec<_> = kinds.flat_map(|kind| context.seen(kind)).filter(may_fit).collect();
        // NCCL's own line has a location, which its repetition lacks.
        events.sort_by_key(|event| (event.level().is_none(), event.at()));
        let mut chosen = FxHashMap::<TextId, usize>::default();
        let mut leads = BTreeMap::<usize, &Event>::new();
        for event in events {
            let text = event.quote().message;
            let places = &candidates[&(text, event.kind)];
            let mut fits = |&place: &usize| {
                let signature = &signatures.all[place];
                counts(context, signature, event)
                    && holds(context, &signature.line, event)
                    && companions.entry(place).or_insert_with(|| companions_of(context, signature)).is_some()
            };
            for place in places.iter().copied().filter(|&place| signatures.all[place].lead) {
                if fits(&place) {
                    leads.entry(place).or_insert(event);
                }
            }
            let is_repetition =
                event.level().is_none() && chosen.contains_key(&text) && !event.kind.is_exception();
            let place = if is_repetition {
                chosen.get(&text).copied()
            } else {
                places.iter().copied().find(|place| !signatures.all[*place].lead && fits(place))
            };
            let Some(place) = place else { continue };
            chosen.insert(text, place);
            let others = || companions[&place].clone().unwrap_or_default();
            matches.found.entry(place).or_insert_with(|| (Vec::new(), others())).0.push(event);
            if signatures.all[place].severity() == Severity::Error {
                matches.claimed.insert(text);
            }
        }
        // A cause that the log shows leaves no use for a guess.
        if matches.claimed.is_empty() {
            let with_others =
                |(place, line)| (place, (vec![line], companions[&place].clone().unwrap_or_default()));
            matches.found.extend(leads.into_iter().map(with_others));
        }
        matches
    }

    /// The lines that the signatures of one rule took.
    pub fn lines_of(&self, context: &RunContext<'_>, rule: &str) -> Vec<&'a Event> {
        let own =
            self.found.iter().filter(|&(&place, _)| context.grammar.signatures.all[place].rule.0 == rule);
        own.flat_map(|(_, (lines, _))| lines).copied().collect()
    }

    pub fn claims(&self, event: &Event) -> bool {
        self.claimed.contains(&event.quote().message)
    }
}

fn is_looked_at(kind: MessageKind) -> bool {
    kind.is_trouble() || matches!(kind, MessageKind::Notable | MessageKind::Echo)
}

/// An error's signature wants a failed job, unless its line is fatal by itself, and a line that was not got past.
fn counts(context: &RunContext<'_>, signature: &Signature, event: &Event) -> bool {
    if signature.lead {
        // A timeout or a signal that follows an error needs no other explanation.
        let is_first =
            |failure: &Event| failure.kind == event.kind || event.kind == MessageKind::NcclException;
        return event.kind == MessageKind::Notable || context.failure.is_some_and(is_first);
    }
    let was_caught_long_before = context.failure.is_some_and(|failure| {
        event.handling() == Some(Handling::Logged)
            && event.count == 1
            && event.at().input() == failure.at().input()
            && event.at().line + Event::NEAR_LINES < failure.at().line
            && failure.is_uncaught()
    });
    let is_named = signature.line.events.contains(&event.kind) && !event.kind.is_trouble();
    signature.severity() < Severity::Error
        || ((context.failure.is_some() || signature.fatal)
            && event.fate == Fate::Stands
            && !was_caught_long_before
            && (event.is_raised() || is_named))
}

/// Whether a condition is about lines of this kind.
fn has_kind(condition: &Condition, kind: MessageKind) -> bool {
    if condition.events.is_empty() { is_looked_at(kind) } else { condition.events.contains(&kind) }
}

fn holds(context: &RunContext<'_>, condition: &Condition, event: &Event) -> bool {
    let model = context.model;
    let location = model.text(event.location());
    let frames = || event.process.into_iter().flat_map(|id| model.said(&model[id], MessageKind::Unwind));
    let paths =
        || frames().filter(|frame| frame.last() > event.at()).filter_map(|frame| frame.text(Field::Path));
    has_kind(condition, event.kind)
        && condition
            .message
            .as_ref()
            .is_none_or(|message| message.is_match(model.text(event.quote().message)))
        && condition.location.as_ref().is_none_or(|wanted| wanted.is_match(location))
        && condition
            .trace
            .as_ref()
            .is_none_or(|wanted| wanted.is_match(location) || paths().any(|path| wanted.is_match(path)))
}

/// A line for each `with`, if all that the signature asks of the run holds.
fn companions_of<'a>(context: &RunContext<'a>, signature: &Signature) -> Option<Vec<&'a Event>> {
    let find = |condition: &Condition| {
        let kinds = context.model.kinds(context.run).filter(|&kind| has_kind(condition, kind));
        kinds.flat_map(|kind| context.seen(kind)).find(|event| holds(context, condition, event))
    };
    let fits = (!signature.nccl.is_bounded()
        || context.run.version.is_some_and(|version| signature.nccl.contains(version)))
        && context.world().map_or(0, |world| world.size()) >= signature.min_ranks
        && context.run.all_hosts.len() >= signature.min_hosts
        && signature.came_up.is_none_or(|wanted| wanted == context.came_up())
        && signature.without.iter().all(|condition| find(condition).is_none());
    if fits { signature.with.iter().map(find).collect() } else { None }
}

/// One finding for each rule and severity, worded by the first signature that matched.
pub fn findings<'s>(context: &RunContext<'s>) -> Vec<Finding> {
    let mut by_rule = Vec::<(&Signature, Vec<&Event>, &[&Event])>::new();
    for (&place, (lines, companions)) in &context.signatures().found {
        let signature = &context.grammar.signatures.all[place];
        let kind = |one: &'s Signature| {
            (one.rule, one.severity(), one.depth, one.owner, one.lead.then_some(&one.summary))
        };
        match by_rule.iter_mut().find(|(first, ..)| kind(first) == kind(signature)) {
            Some((_, known, _)) => known.extend(lines),
            None => by_rule.push((signature, lines.clone(), companions)),
        }
    }
    by_rule
        .into_iter()
        .map(|(signature, lines, companions)| finding(context, signature, &lines, companions))
        .collect()
}

fn finding(
    context: &RunContext<'_>,
    signature: &Signature,
    lines: &[&Event],
    companions: &[&Event],
) -> Finding {
    let speakers = Culprits::of_events(context, lines.iter().copied());
    let values = values(context, signature, lines[0], companions, &speakers);
    let prose = |text: &str| fill(text, &values, str::to_owned);
    let command = |text: &str| fill(text, &values, shell_word);
    let confidence = signature.confidence.unwrap_or(if signature.lead { Possible } else { Certain });
    let mut finding = Finding::new(
        signature.rule.0,
        signature.owner,
        signature.severity(),
        confidence,
        prose(&signature.summary),
    );
    finding.depth = signature.depth.unwrap_or(Depth::Setup);
    finding.retry = signature.retry;
    finding.detail = signature.detail.as_deref().map(prose).filter(|detail| !detail.is_empty());
    finding.alternatives = signature.alternatives.iter().map(|cause| prose(cause)).collect();
    finding.confirm = confirmation(context, &signature.confirm, &signature.confirm_amd).map(command);
    if signature.blame == Blame::Ranks
        && let Some(words) = how_many_failed(context, &speakers)
    {
        finding = finding.also(&words);
    }
    let finding = finding
        .fix(command(&remedies(context, &signature.remedy)))
        .kind(&signature.summary)
        .cite(context.quotes(lines.iter().copied()))
        .cite(companions.iter().map(|line| context.quote(line)));
    let proof = signature
        .proved_by
        .and_then(|limit| readings_of(context, &speakers).find_map(|host| low_limit(host, limit)));
    let finding = match proof {
        Some((words, line)) => {
            Finding { confidence: Certain, confirm: None, ..finding }.also(&words).cite([line.clone()])
        }
        None => finding,
    };
    match signature.blame {
        Blame::Hosts => finding.blame(speakers.hosts_only()),
        Blame::Ranks => finding.blame(speakers),
        Blame::Nobody => finding,
    }
}

/// By themselves these raise nothing: the shell that ran `collect` may have had other limits than the job.
fn low_limit(host: &Readings, limit: LowLimit) -> Option<(String, &Evidence)> {
    match limit {
        LowLimit::Memlock => {
            let memlock = host.facts.memlock.as_ref()?;
            let Limit::Bytes(size @ ..SMALL_LIMIT) = memlock.value else { return None };
            Some((format!("memlock is limited to {}", bytes(size)), &memlock.evidence))
        }
        LowLimit::Shm => {
            let size = host.facts.shm_bytes.as_ref().filter(|size| size.value < SMALL_LIMIT)?;
            Some((format!("/dev/shm holds {}", bytes(size.value)), &size.evidence))
        }
    }
}

type Values = FxHashMap<String, String>;

fn values(
    context: &RunContext<'_>,
    signature: &Signature,
    first: &Event,
    companions: &[&Event],
    speakers: &Culprits,
) -> Values {
    let mut values = Values::default();
    values.insert("who".into(), speakers.as_actor());
    values.insert("message".into(), context.words(first).to_owned());
    let hosts = Some(speakers.clone().hosts_only()).filter(|hosts| !hosts.is_empty());
    values.extend(hosts.map(|hosts| ("hosts".into(), hosts.to_string())));
    values.extend(context.run.version.map(|version| ("nccl".into(), version.to_string())));
    let conditions = std::iter::once(&signature.line).chain(&signature.with);
    for (condition, event) in conditions.zip([first].iter().chain(companions)) {
        let Some(regex) = condition.message.as_ref().and_then(|message| message.regex()) else { continue };
        let Some(found) = regex.captures(context.model.text(event.quote().message)) else { continue };
        let named = |name: &str| Some((name.to_owned(), clip(found.name(name)?.as_str(), 200).to_owned()));
        values.extend(regex.capture_names().flatten().filter_map(named));
    }
    values
}

/// Replaces each `{name}`, and leaves out each `{? ...}` that holds a name without a value.
fn fill(text: &str, values: &Values, write: fn(&str) -> String) -> String {
    // The text so far of each group that is open, and whether it has all its values.
    let mut groups = vec![(String::new(), true)];
    let mut rest = text;
    while let Some(at) = rest.find(['{', '}']) {
        let last = groups.len() - 1;
        groups[last].0 += &rest[..at];
        let after = &rest[at + 1..];
        let name = after
            .split_once('}')
            .filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
        rest = match (&rest[at..=at], after.strip_prefix('?'), name) {
            ("{", Some(inside), _) => {
                groups.push((String::new(), true));
                inside
            }
            ("{", None, Some((name, after))) => {
                groups[last].0 += &values.get(name).map(|value| write(value)).unwrap_or_default();
                groups[last].1 &= values.contains_key(name);
                after
            }
            ("}", ..) if last > 0 => {
                let whole = groups.pop().filter(|(_, is_whole)| *is_whole);
                groups[last - 1].0.extend(whole.map(|(text, _)| text));
                after
            }
            (brace, ..) => {
                groups[last].0 += brace;
                after
            }
        };
    }
    groups.into_iter().map(|(text, _)| text).collect::<String>() + rest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Analysis, Input};

    #[test]
    fn an_optional_part_needs_all_its_values() {
        let values = Values::from_iter([("port".into(), "a b".into())]);
        assert_eq!(fill("x{? on {hosts}}{? at {port}} ${HOME}", &values, shell_word), "x at 'a b' ${HOME}");
    }

    #[test]
    fn each_sample_gets_its_signatures_finding() {
        let mut missed = Vec::new();
        for signature in &Grammar::built_in().signatures.all {
            assert!(crate::rules::named(signature.rule.0).is_some(), "{} has no title", signature.rule.0);
            for sample in &signature.samples {
                let report = Analysis::new().input(Input::bytes("job.log", sample.as_str())).run().unwrap();
                let own = report.findings.iter().position(|finding| finding.kind == signature.summary);
                let is_error = signature.severity() == Severity::Error;
                if !own.is_some_and(|place| place == 0 || !is_error) {
                    missed.push(format!("{}:\n{sample}\n{report}", signature.rule.0));
                }
            }
        }
        assert!(missed.is_empty(), "{}", missed.join("\n"));
    }
}
