//! A variable's name is misspelt or retired.

use std::collections::BTreeMap;

use crate::grammar::settings::{variable, variables};
use crate::rules::prelude::*;
use crate::types::Version;
use crate::types::words::closest;

pub static RULE: Rule = Rule {
    name: "setting-unknown",
    title: "A variable's name is misspelt or retired",
    explanation: "\
The log echoes the environment, and it holds a name that is close to one of NCCL's but not one, or a name that
this release does not read. NCCL ignores both without a word.

Other `NCCL_*` names are left alone, since plugins, PyTorch and images have their own.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Silence,
    check,
};

/// A name this long may have two letters wrong; in a shorter one, that makes another name.
const LONG_NAME: usize = 15;

fn check(context: &RunContext<'_>) -> Outcome {
    let echoed =
        context.seen(MessageKind::EnvironmentEcho).filter_map(|line| Some((line.setting()?.0, line)));
    let mut names: BTreeMap<_, _> = echoed.filter(|(name, _)| name.starts_with("NCCL_")).rev().collect();
    if !names.is_empty() {
        context
            .seen(MessageKind::Setting)
            .filter_map(Event::setting)
            .for_each(|(read, _)| _ = names.remove(read));
    }
    Outcome::if_found(
        names
            .into_iter()
            .filter_map(|(name, line)| Some(judge(name, context.run.version)?.cite([context.quote(line)]))),
    )
}

fn judge(name: &str, version: Option<Version>) -> Option<Finding> {
    let Some(known) = variable(name) else {
        let meant = closest(name, variables().iter().map(|known| known.name)).filter(|meant| {
            strsim::damerau_levenshtein(name, meant) <= 1 + usize::from(name.len() >= LONG_NAME)
        })?;
        return Some(RULE.note(Likely, format!("NCCL reads no variable {name}; did you mean {meant}?")).fix(
            format!(
                "it has no effect now: remove it, or rename it if you want what `ncclscope explain {meant}` \
                 describes"
            ),
        ));
    };
    let version = version?;
    let first = known.first;
    let (why, upgrade) = match known.last {
        Some(last) if version > last => (format!("the last release to read it was {last}"), String::new()),
        None if version < first => {
            (format!("it was added in {first}"), format!(", or upgrade to NCCL {first} or later"))
        }
        _ if version < first => (format!("it was added in {first}"), String::new()),
        _ => return None,
    };
    Some(
        RULE.note(Certain, format!("NCCL {version} does not read {name}: {why}"))
            .fix(format!("remove {name}{upgrade}")),
    )
}
