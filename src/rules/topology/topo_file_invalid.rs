//! NCCL cannot use a topology or graph file.

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    name: "topo-file-invalid",
    title: "NCCL cannot use a topology or graph file",
    explanation: "\
`NCCL_TOPO_FILE` or `NCCL_GRAPH_FILE` names a file that NCCL's strict parser refuses, or that lacks an
attribute. A file that cannot be opened is only a warning: NCCL goes on without it, and says so in an INFO line.
A plugin or `/etc/nccl.conf` often sets the variable without the user knowing.

A file that loads is no fault by itself, and an empty path means that none was meant.",
    check,
};

fn check(case: &Case<'_>) -> Outcome {
    Outcome::if_found(refused(case).into_iter().chain(missing(case)))
}

fn refused(case: &Case<'_>) -> Option<Finding> {
    let errors = case.errors(&[Sign::XmlInvalid]);
    let first = *errors.first()?;
    let setting = case
        .setting("NCCL_TOPO_FILE")
        .chain(case.setting("NCCL_GRAPH_FILE"))
        .find(|(path, _)| !path.is_empty());
    let path = setting.map_or("FILE", |(path, _)| path);
    let finding = RULE
        .error(
            Depth::Setup,
            Certain,
            format!(
                "NCCL refused {}: {}",
                setting.map_or("its topology file", |(path, _)| path),
                case.words(first)
            ),
        )
        .confirm(format!("`ncclscope check {}` gives the line and the remedy", shell_word(path)))
        .fix("correct the file, make a new one with `ncclscope trim`, or run without it");
    Some(
        finding
            .cite([case.quote(first)])
            .cite(setting.map(|(_, line)| case.quote(line)))
            .blame(Culprits::of_events(case, errors).hosts_only()),
    )
}

fn missing(case: &Case<'_>) -> Option<Finding> {
    let lines: Vec<_> = case.seen(Sign::TopoFileMissing).collect();
    let path = lines.first()?.text(Field::Path)?;
    let culprits = Culprits::of_events(case, lines.iter().copied()).hosts_only();
    let finding = RULE
        .warning(Certain, format!("{path} cannot be opened on {culprits}, so NCCL runs without it"))
        .confirm(format!("`ls -l {}` where the job runs", shell_word(path)))
        .fix("put the file at that path on every host and in every container, or unset the variable");
    Some(finding.cite(case.quotes(lines)).blame(culprits))
}
