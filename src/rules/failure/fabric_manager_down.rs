//! Fabric Manager is not running.

use crate::host::{FabricEvent, FabricMode, Platform};
use crate::rules::hosts::*;
use crate::rules::prelude::*;
use crate::rules::support::symptoms::{arose_in_nvls, cuda_errors};

pub static RULE: Rule = Rule {
    name: "fabric-manager-down",
    title: "Fabric Manager is not running",
    explanation: "\
On a machine with NVSwitches, CUDA does not start until Fabric Manager has set up the switches. Every process
fails with error 802, `system not yet initialized`, often before any NCCL line. The service also stops when its
version differs from the driver's.

The same code from NCCL's `nvls.cc` is `nvls-bind-failed`.

From the host, it is a warning: the service has failed, is stopped or has another version than the driver; a GPU's
Fabric section is not `Completed` and `Success`; or NVLSM is missing on Blackwell. Hosts known to have no NVSwitch,
trays of an NVLink rack, and `In Progress` in shared-NVSwitch mode do not count.",
    owner: Owner::Host,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let has_evidence = |host: &Readings| {
        host.fabric_manager.state().is_some() || host.smi.gpus.iter().any(|gpu| gpu.fabric.state.is_some())
    };
    judged_if(context, has_evidence, with_other_hosts(context, Vec::from_iter(in_log(context)), on_host))
}

fn in_log(context: &RunContext<'_>) -> Option<Finding> {
    let mut errors = cuda_errors(context, 802, &["system not yet initialized"]);
    errors.retain(|event| !arose_in_nvls(context, event));
    errors.first()?;
    let culprits = Culprits::of_events(context, errors.iter().copied()).hosts_only();
    let summary = format!("CUDA cannot start{}: the NVSwitch fabric is not ready", culprits.on_hosts());
    let error = |confidence| {
        RULE.error(Depth::Setup, confidence, &summary).cite(context.quotes(errors.iter().copied()))
    };
    let unproved = |confidence| {
        error(confidence)
            .confirm("`systemctl status nvidia-fabricmanager`, and the Fabric section of `nvidia-smi -q`")
            .fix("start nvidia-fabricmanager in exactly the driver's version")
    };
    let running = readings_of(context, &culprits)
        .filter(|host| is_running(host))
        .find_map(|host| host.fabric_manager.status.as_ref());
    let finding = match (readings_of(context, &culprits).find_map(on_host), running) {
        (Some(fault), _) => {
            error(fault.confidence.max(Likely)).detail(fault.summary).fix(fault.fix).cite(fault.evidence)
        }
        (None, Some(status)) => unproved(Possible)
            .detail("yet Fabric Manager is running there")
            .alternative("the job started before the fabric was ready")
            .cite([status.evidence.clone()]),
        (None, None) => unproved(Likely),
    };
    Some(finding.blame(culprits))
}

const RESTART: &str =
    "sudo systemctl restart nvidia-fabricmanager; `journalctl -u nvidia-fabricmanager` says why it stopped";

fn on_host(host: &Readings) -> Option<Finding> {
    let switches = host.has_nvswitches();
    let service = match &switches {
        Some(switches) if !switches.value => None,
        _ => nvlsm_missing(host)
            .or_else(|| other_version(host))
            .or_else(|| not_running(host, switches.is_some())),
    };
    match (service, fabric_not_ready(host)) {
        (Some(service), Some(fabric)) => Some(
            Finding { confidence: Certain, alternatives: Vec::new(), ..service }
                .cite(fabric.evidence.into_iter().take(1)),
        ),
        (Some(service), None) if switches.is_none() => {
            let finding = Finding { confidence: service.confidence.min(Likely), ..service };
            Some(
                finding
                    .alternative("the host has no NVSwitch, and does not need the service")
                    .confirm("nvidia-smi -q | grep -A2 Fabric"),
            )
        }
        (service, fabric) => service.or(fabric),
    }
}

fn other_version(host: &Readings) -> Option<Finding> {
    let manager = &host.fabric_manager;
    let (own, driver, evidence) = match manager.state() {
        Some(Cited { value: FabricEvent::VersionMismatch { manager, driver }, evidence }) => {
            (manager, driver, vec![evidence.clone()])
        }
        // A log may be older than the last upgrade, and a service that runs has passed its own check.
        _ if is_running(host) => return None,
        _ => {
            let own = manager.version.as_ref()?;
            let driver = host.smi.driver_version.as_ref().or(host.facts.driver.as_ref())?;
            (&own.value, &driver.value, vec![own.evidence.clone(), driver.evidence.clone()])
        }
    };
    let finding = RULE.warning(Certain, format!("Fabric Manager {own} cannot start with driver {driver}"));
    (own != driver).then(|| {
        finding
            .fix(format!("install Fabric Manager {driver}, then restart nvidia-fabricmanager"))
            .cite(evidence)
    })
}

fn is_running(host: &Readings) -> bool {
    let active =
        host.fabric_manager.status.as_ref().is_some_and(|status| status.value == FabricEvent::Started);
    active || stating(&host.facts.fabric_manager_running, true).is_some()
}

fn not_running(host: &Readings, has_switches: bool) -> Option<Finding> {
    let stated = host.fabric_manager.state().and_then(|state| match state.value {
        FabricEvent::Failed => Some(("has failed", &state.evidence)),
        FabricEvent::Stopped => Some(("is stopped", &state.evidence)),
        FabricEvent::NotInstalled if has_switches => Some(("is not installed", &state.evidence)),
        FabricEvent::NothingToDo if has_switches => Some(("cannot see the NVSwitches", &state.evidence)),
        _ => None,
    });
    if is_running(host) {
        return None;
    }
    let absent = if has_switches { stating(&host.facts.fabric_manager_running, false) } else { None };
    let (state, evidence) = stated.or(absent.map(|line| ("is not running", line)))?;
    // A guest's switches may be served from outside it, and the GPU Operator runs the service in a container.
    let never_ran = !matches!(state, "has failed" | "cannot see the NVSwitches");
    let registered =
        host.smi.gpus.iter().any(|gpu| gpu.fabric.state.is_some() && gpu.fabric.problem().is_none());
    let virtualized = host.platform().is_some_and(|platform| platform.value == Platform::Virtual);
    if never_ran && registered && (virtualized || absent.is_none() && state == "is not installed") {
        return None;
    }
    let fix = if state == "is not installed" {
        "install nvidia-fabricmanager in the driver's version, and start it"
    } else {
        RESTART
    };
    Some(RULE.warning(Certain, format!("Fabric Manager {state}")).fix(fix).cite([evidence.clone()]))
}

/// Blackwell baseboards need the NVLink subnet manager beside Fabric Manager.
fn nvlsm_missing(host: &Readings) -> Option<Finding> {
    let manager = &host.fabric_manager;
    let baseboard =
        host.smi.gpus.iter().find(|gpu| gpu.is_blackwell() && !gpu.is_in_rack() && !gpu.is_card());
    let needed = manager.needs_nvlsm.clone().or_else(|| lines(&baseboard?.name).next());
    let idle =
        manager.state().filter(|state| state.value == FabricEvent::NothingToDo).map(|state| &state.evidence);
    let unseen = fabric_not_ready(host).and(stating(&host.facts.nvlsm_running, false));
    let (confidence, evidence) = match stating(&manager.nvlsm, false) {
        Some(missing) if !is_running(host) => (Certain, missing),
        _ if needed.is_some() && stating(&manager.nvlsm, true).is_none() => (Likely, idle.or(unseen)?),
        _ => return None,
    };
    let finding = RULE.warning(
        confidence,
        "the NVLink subnet manager (NVLSM) is not running, and Blackwell's NVSwitches need it",
    );
    Some(
        finding
            .fix("install nvlsm, load ib_umad, then restart nvidia-fabricmanager")
            .cite([evidence.clone()])
            .cite(needed),
    )
}

fn fabric_not_ready(host: &Readings) -> Option<Finding> {
    // In shared mode a GPU waits until its partition is activated.
    let shared = host.fabric_manager.mode.as_ref().is_some_and(|mode| mode.value != FabricMode::Whole);
    let problems = host.smi.gpus.iter().filter_map(|gpu| gpu.fabric.problem());
    let problems: Vec<_> = problems.filter(|problem| !(shared && problem.value == "In Progress")).collect();
    let summary = format!(
        "the NVLink fabric is not ready for {}: {}",
        counted(problems.len(), "GPU"),
        problems.first()?.value
    );
    let fix = match host.smi.gpus.iter().any(|gpu| gpu.is_in_rack()) {
        true => "check the fabric services on the rack's switch trays, then reset these GPUs",
        false => "stop nvidia-fabricmanager, reset the GPUs (sudo nvidia-smi -r), then start it again",
    };
    Some(
        RULE.warning(Certain, summary)
            .fix(fix)
            .cite(problems.iter().take(2).map(|problem| problem.evidence.clone())),
    )
}
