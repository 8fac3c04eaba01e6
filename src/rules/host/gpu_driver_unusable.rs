//! nvidia-smi failed or hung.

use super::prelude::*;
use crate::host::Outcome as Attempt;

pub static RULE: Rule = Rule {
    name: "gpu-driver-unusable",
    title: "nvidia-smi failed or hung",
    explanation: "\
`collect` found nvidia-smi, and `nvidia-smi -q` failed or did not finish in time. Usually the driver's module and
its libraries differ in version after an upgrade, a GPU has fallen off the bus, or the container was given no GPU.
The archive's `nvidia-smi-query.txt` has its own words. A host without nvidia-smi does not count.

`RmInitAdapter failed` in the kernel's log counts too: the driver could not start that GPU.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(each_host(context, |host| {
        let query = host.probes.iter().rfind(|probe| probe.value.command == "nvidia-smi -q")?;
        let finding = match query.value.outcome {
            Attempt::Failed => RULE.warning(Certain, "nvidia-smi failed, so the GPUs could not be checked"),
            Attempt::TimedOut => RULE
                .warning(Likely, "nvidia-smi hung, so the GPUs could not be checked")
                .alternative("it is only slow without persistence mode; raise collect's --timeout"),
            _ => return None,
        };
        let finding = finding
            .confirm("`nvidia-smi` and `dmesg | grep NVRM` on the host")
            .fix("after a driver upgrade or a GPU fault, reboot; in a container, pass the GPUs in");
        Some(finding.cite([query.evidence.clone()]))
    }))
}
