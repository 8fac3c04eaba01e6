//! Hosts of one NVLink domain are in different cliques.

use std::collections::BTreeMap;

use crate::rules::prelude::*;
use crate::rules::support::fabric::fabrics;
use crate::rules::support::majority::odd_ones;

pub static RULE: Rule = Rule {
    name: "mnnvl-clique-split",
    title: "Hosts of one NVLink domain are in different cliques",
    explanation: "\
Hosts report the same NVLink fabric UUID but different clique ids. NCCL uses NVLink only within a clique, so
traffic between them takes the network. The fabric's manager puts a tray in a clique of its own when it was
partitioned off, or rejoined after a fault.

Different UUIDs are different domains, which is normal. Cliques set with `NCCL_MNNVL_CLIQUE_ID`, or joined with
`NCCL_MNNVL_CROSS_CLIQUE`, are not judged.",
    owner: Owner::Fabric,
    explains: &[],
    needs: Needs::AllInput,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let is_intended = ["NCCL_MNNVL_CLIQUE_ID", "NCCL_MNNVL_CROSS_CLIQUE"]
        .into_iter()
        .flat_map(|name| context.setting(name))
        .next()
        .is_some();
    if is_intended {
        return Outcome::Idle;
    }
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for fabric in fabrics(context).into_values() {
        domains.entry(fabric.uuid).or_default().push((fabric.clique, fabric.line));
    }
    let splits: Vec<_> = domains.into_values().filter_map(odd_ones).collect();
    Outcome::if_found(splits.first().map(|first| {
        let odd = || splits.iter().flat_map(|split| &split.odd).map(|&(_, line)| line);
        let culprits = Culprits::of_events(context, odd()).hosts_only();
        let summary = format!(
            "NVLink is partitioned between {culprits} and the other hosts, so data takes the network"
        );
        let finding = RULE
            .warning(Likely, summary)
            .detail("they are in one NVLink domain, but in different cliques")
            .confirm("compare CliqueId in `nvidia-smi -q` on those hosts")
            .fix("put the hosts in one NVLink partition, or schedule the job within one clique")
            .cite(context.quotes(odd()))
            .cite([context.quote(first.example)]);
        if splits.iter().any(|split| split.tied) { finding } else { finding.blame(culprits) }
    }))
}
