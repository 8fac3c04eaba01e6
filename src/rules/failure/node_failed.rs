//! The scheduler reports that a node failed.

use crate::rules::prelude::*;

pub static RULE: Rule = Rule {
    name: "node-failed",
    title: "The scheduler reports that a node failed",
    explanation: "\
The scheduler, Ray or an MPI launcher lost touch with a node of the job, which crashed, rebooted or dropped off the
network. The other ranks then lose their connections or time out.

`JOB N ON HOST CANCELLED ... DUE TO NODE FAILURE` names the host of the batch script, not the one that failed, so it
blames nobody. srun's `Node failure on HOST` names the right one. A node on which Slurm could not kill the job gets a note.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::Lines,
    check,
};

/// The words of each scheduler other than Slurm, and its command that lists the nodes that are down.
const LISTINGS: [(&str, &str); 3] =
    [("ping RPC", "pbsnodes -l"), ("type=node-failure", "flux resource status"), ("PBS: ", "pbsnodes -l")];

fn check(context: &RunContext<'_>) -> Outcome {
    let mut lines = context.errors(&[MessageKind::NodeFailed]);
    lines.sort_by_key(|line| line.host.is_none());
    Outcome::if_found(lines.first().map(|_| {
        let culprits = Culprits::of_events(context, lines.iter().copied()).hosts_only();
        let node = if culprits.is_empty() { "a node".to_owned() } else { culprits.to_string() };
        let text = context.model.text(lines[0].quote().message);
        let command =
            LISTINGS.iter().find(|(words, _)| text.contains(words)).map_or("sinfo -R", |listing| listing.1);
        RULE.error(Depth::Resource, Certain, format!("the scheduler reports that {node} failed"))
            .confirm(format!("`{command}` gives the node and the reason"))
            .fix("run the job again without that node; `journalctl -k -b -1` there shows why it went down")
            .cite(context.quotes(lines.iter().copied()))
            .blame(culprits)
    }))
}
