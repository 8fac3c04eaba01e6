//! GPUDirect Storage goes through host memory.

use super::prelude::*;
use crate::host::CufileEvent;

pub static RULE: Rule = Rule {
    name: "cufile-compat-mode",
    title: "GPUDirect Storage goes through host memory",
    explanation: "\
cuFile falls back to POSIX reads and writes through host memory: for the whole process when nvidia-fs is not
loaded or a setting forces it, and for one file when its storage has no direct path. The finding says which, and
why. It also fires when `gdscheck -p` lists no supported driver.

`use_compat_mode : true` only permits the fallback, and does not count. Success is logged at level DEBUG, so a
quiet log proves nothing. A GB10 (DGX Spark) has no direct path by design, and gets only a note.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let has_evidence =
        |host: &Readings| !host.gds.drivers.is_empty() || host.largest_registration().is_some();
    judged_if(context, has_evidence, each_host(context, on_host))
}

fn on_host(host: &Readings) -> Option<Finding> {
    let causes = [cannot_start, whole_process, device_mapper, one_file, no_driver];
    let finding = causes.iter().find_map(|cause| cause(host))?;
    let Some(gpu) = gb10(host) else { return Some(finding) };
    let by_design = match cannot_start(host) {
        Some(_) => RULE
            .warning(
                Certain,
                "cuFile did not start: a GB10 has no direct path, and the fallback is forbidden",
            )
            .fix("set allow_compat_mode to true in cufile.json"),
        None => RULE.note(Certain, "cuFile goes through host memory, which a GB10 shares by design"),
    };
    Some(by_design.cite(finding.evidence.into_iter().take(1)).cite([gpu]))
}

const LOAD_DRIVER: &str = "install nvidia-gds, and load its module with `sudo modprobe nvidia-fs`";
const IF_UNLOADED: &str = "\
most often nvidia-fs is not loaded: install nvidia-gds, and run `sudo modprobe nvidia-fs`
if `lsmod | grep nvidia_fs` shows it, set logging.level to INFO in cufile.json, and cuFile logs the reason";
const FIND_REASON: &str = "set logging.level to INFO in cufile.json, and cuFile logs the reason";
const USE_SUPPORTED_STORAGE: &str =
    "keep the file on storage that `gdscheck -p` lists as Supported, and open it with O_DIRECT";

fn warning(confidence: Confidence, summary: impl Into<String>) -> Finding {
    RULE.warning(confidence, summary).confirm("`gdscheck -p`")
}

fn cannot_start(host: &Readings) -> Option<Finding> {
    if host.logged(&CufileEvent::ProcessCompat).is_some() {
        return None;
    }
    let line = host.logged(&CufileEvent::DriverOpenFailed)?;
    let finding = warning(
        Certain,
        "cuFile did not start: nvidia-fs is not loaded, and it did not fall back to host memory",
    );
    Some(
        finding
            .fix(format!("{LOAD_DRIVER}\nor set allow_compat_mode to true in cufile.json"))
            .cite([line.clone()])
            .cite(stating(&host.cufile_config.allow_compat_mode, false).cloned()),
    )
}

fn whole_process(host: &Readings) -> Option<Finding> {
    let forced =
        host.logged(&CufileEvent::CompatForced).or(stating(&host.cufile_config.force_compat_mode, true));
    let line = host.logged(&CufileEvent::ProcessCompat).or(host.logged(&CufileEvent::NoBar1)).or(forced)?;
    let unloaded = host.logged(&CufileEvent::DriverMissing).or(stating(&host.facts.nvidia_fs, false));
    let (why, fix, reason) = match (forced, host.logged(&CufileEvent::NoBar1), unloaded) {
        (Some(_), ..) => (
            ", because a setting forces it",
            "unset CUFILE_FORCE_COMPAT_MODE, and force_compat_mode in cufile.json",
            forced,
        ),
        (_, reason @ Some(_), _) => (", because no BAR1 is left", BAR1_REMEDIES, reason),
        (.., Some(_)) => (", because nvidia-fs is not loaded", LOAD_DRIVER, unloaded),
        _ if stating(&host.facts.nvidia_fs, true).is_some() => ("", FIND_REASON, None),
        _ => ("", IF_UNLOADED, None),
    };
    Some(
        warning(Certain, format!("all of the process's cuFile I/O goes through host memory{why}"))
            .fix(fix)
            .cite([line.clone()])
            .cite(reason.cloned()),
    )
}

/// cuFile also complains of mount options then, which are not the reason.
fn device_mapper(host: &Readings) -> Option<Finding> {
    let line = host.logged(&CufileEvent::DeviceMapper)?;
    let summary = "cuFile has no direct path to a file on a device-mapper volume, such as LVM or encryption";
    let finding = RULE
        .warning(Certain, summary)
        .confirm("`lsblk` shows what lies under the file system")
        .fix("keep the file on an ext4 or XFS file system that lies directly on an NVMe drive or partition");
    Some(finding.cite([line.clone()]).cite(host.logged(&CufileEvent::FileCompat).cloned()))
}

fn one_file(host: &Readings) -> Option<Finding> {
    let obstacle = host.cufile_log.iter().find_map(|event| match event.value {
        CufileEvent::StorageUnsupported(why) => Some((why, event.evidence.clone())),
        _ => None,
    });
    let finding = match (host.logged(&CufileEvent::FileCompat), &obstacle) {
        (Some(line), Some((why, _))) => {
            warning(Certain, format!("cuFile sends a file through host memory: {why}")).cite([line.clone()])
        }
        (Some(line), None) => {
            warning(Certain, "cuFile sends a file through host memory").cite([line.clone()])
        }
        (None, Some((why, _))) => warning(Likely, format!("cuFile has no direct path to a file: {why}")),
        (None, None) => return None,
    };
    Some(finding.fix(USE_SUPPORTED_STORAGE).cite(obstacle.map(|(_, line)| line)))
}

/// `collect` runs gdscheck wherever it is installed, which does not show that anyone uses cuFile.
fn no_driver(host: &Readings) -> Option<Finding> {
    let none = host.gds.lists_every_driver() && host.gds.drivers.values().all(|driver| !driver.value);
    let unasked = !host.probes.is_empty() && !host.has(InputKind::CufileLog);
    let finding = warning(
        Certain,
        "no storage driver supports GPUDirect Storage, so cuFile can only go through host memory",
    );
    let finding = Finding { severity: if unasked { Note } else { Warning }, confirm: None, ..finding };
    if !none {
        return None;
    }
    let line = host.gds.drivers.get("NVMe")?;
    Some(
        finding
            .fix(format!(
                "{LOAD_DRIVER}\nuse a storage driver built for it, such as DOCA-OFED's NVMe and NFS"
            ))
            .cite([line.evidence.clone()]),
    )
}
