//! An NVSwitch reported an error.

use super::prelude::*;
use crate::host::{FabricEvent, KernelEvent};

pub static RULE: Rule = Rule {
    name: "nvswitch-error",
    title: "An NVSwitch reported an error",
    explanation: "\
The kernel's log holds an SXid, or Fabric Manager's log an NVSwitch error. A fatal one takes links out of service
until the GPUs and switches are reset, and is a warning; the log may be older than the job. A non-fatal one often
follows a job that was killed in mid-transfer, and is a note. SXid 22013 is harmless.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(each_host(context, on_host))
}

/// Fabric Manager's guide says that these can be ignored.
const HARMLESS: &[u32] = &[22013];
const RESET: &str = "drain the host; stop Fabric Manager, reset the GPUs with `sudo nvidia-smi -r` and \
                     start it again, or reboot";

fn on_host(host: &Readings) -> Option<Finding> {
    let in_kernel = host.kernel.events.iter().filter_map(|event| match event.value {
        KernelEvent::SwitchXid { code, fatal } => Some((code, fatal, &event.evidence)),
        _ => None,
    });
    let in_service = host.fabric_manager.switch_errors.iter().filter_map(|event| match event.value {
        FabricEvent::SwitchError { code, fatal } => Some((code, fatal, &event.evidence)),
        _ => None,
    });
    let is_harmless = |code: Option<u32>| code.is_some_and(|code| HARMLESS.contains(&code));
    let (code, fatal, line) =
        in_kernel.chain(in_service).min_by_key(|&(code, fatal, _)| (!fatal, is_harmless(code)))?;
    let number = code.map_or(String::new(), |code| format!(" (SXid {code})"));
    let finding = if fatal {
        RULE.warning(Certain, format!("an NVSwitch reported a fatal error{number}")).fix(RESET)
    } else if is_harmless(code) {
        RULE.note(Certain, format!("the NVSwitch's error{number} is harmless, and needs no action"))
    } else {
        RULE.note(Certain, format!("an NVSwitch reported a non-fatal error{number}"))
            .fix("nothing, unless it recurs often; a job that is killed in mid-transfer causes such errors")
    };
    Some(finding.cite([line.clone()]))
}
