//! Words the findings of the signatures that fit.

use rustc_hash::FxHashMap;

use crate::grammar::{Blame, LowLimit, Signature};
use crate::host::{Limit, Readings};
use crate::rules::hosts::readings_of;
use crate::rules::prelude::*;
use crate::rules::support::wording::{confirmation, how_many_failed, remedies};
use crate::types::Evidence;
use crate::types::words::{bytes, clip};

/// Below this, a limit cannot hold NCCL's buffers for a host's worth of ranks.
const SMALL_LIMIT: u64 = 1 << 30;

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
    use crate::finding::Severity;
    use crate::grammar::Grammar;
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
