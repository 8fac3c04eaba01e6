//! Fabric Manager: `systemctl status`, its journal and log, and `fabricmanager.cfg`.

use super::readings::{Format, Readings, take_newer};
use crate::reader::Reader;
use crate::reader::row::{Cited, Row, after, key_value, note_event, number_after, set, word_after};
use crate::types::{Evidence, InputKind};

const MARKERS: &[&str] = &[
    "fabricmanage",
    "abric manager",
    "abric Manager",
    "FABRIC_MODE",
    "FM_STAY_RESIDENT",
    "] [tid ",
    "NVSwitch",
    "NVL5",
    "nvlsm",
];
pub(super) const FORMAT: Format = Format::new::<ServiceReader>(MARKERS, 12);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FabricManager {
    /// What `systemctl status` says of the present: `Started`, `Starting`, `Stopped`, `Failed` or `NotInstalled`.
    pub status: Option<Cited<FabricEvent>>,
    /// The last start, stop or failure in the journal or log, each failure with its cause.
    pub last_event: Option<Cited<FabricEvent>>,
    pub mode: Option<Cited<FabricMode>>,
    pub version: Option<Cited<String>>,
    /// A line that shows that the host has NVSwitches.
    pub switches_seen: Option<Evidence>,
    /// A line that shows a fabric of the fifth generation, which needs the NVLink subnet manager.
    pub needs_nvlsm: Option<Evidence>,
    /// Whether NVLSM runs, or is said to be missing.
    pub nvlsm: Option<Cited<bool>>,
    /// The `SwitchError` events.
    pub switch_errors: Vec<Cited<FabricEvent>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FabricEvent {
    Starting,
    Started,
    Stopped,
    Failed,
    NotInstalled,
    VersionMismatch {
        manager: String,
        driver: String,
    },
    /// It found no NVSwitch, which is right on a host that has none.
    NothingToDo,
    SwitchError {
        code: Option<u32>,
        fatal: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FabricMode {
    /// Bare metal, or full passthrough.
    Whole,
    SharedNvSwitch,
    Vgpu,
}

impl FabricManager {
    pub(super) fn merge(&mut self, other: Self) {
        take_newer!(self, other; status, last_event, mode, version, switches_seen, needs_nvlsm, nvlsm);
        self.switch_errors.extend(other.switch_errors);
    }

    /// The service's state. The status outranks the history below it, which only adds a failure's cause.
    pub fn state(&self) -> Option<&Cited<FabricEvent>> {
        let cause = self.last_event.as_ref().filter(|event| event.value.is_cause());
        match &self.status {
            Some(status) if status.value == FabricEvent::Started => Some(status),
            Some(status) => cause.or(Some(status)),
            None => self.last_event.as_ref(),
        }
    }
}

impl FabricEvent {
    fn is_cause(&self) -> bool {
        matches!(self, Self::VersionMismatch { .. } | Self::NothingToDo)
    }
}

#[derive(Default)]
struct ServiceReader {
    /// Whether the last unit named by `systemctl status` is Fabric Manager, its state still to come.
    awaiting_state: bool,
}

impl Reader<Readings> for ServiceReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        let manager = &mut out.fabric_manager;
        let taken = self.status(row, manager) | setting(row, manager);
        let own = is_own_line(row);
        let taken = taken | (own && (history(row, manager) | hardware(row, manager)));
        out.took(InputKind::FabricManager, taken) || own && out.saw(InputKind::FabricManager)
    }
}

impl ServiceReader {
    fn status(&mut self, row: &Row, manager: &mut FabricManager) -> bool {
        if row.has("fabricmanager.service") && row.has_any(&["could not be found", "not found"]) {
            return set(&mut manager.status, Some(row.cite(FabricEvent::NotInstalled)));
        }
        let unit = row.text.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        if unit.starts_with("nvidia-fabricmanager.service")
            || unit.starts_with("Loaded:") && row.has("fabricmanager")
        {
            self.awaiting_state = true;
            return true;
        }
        let state = key_value(row.text).filter(|&(key, _)| key == "Active" && self.awaiting_state);
        let state = match state.and_then(|(_, state)| state.split_whitespace().next()) {
            Some("active") => FabricEvent::Started,
            Some("activating") if !row.has("auto-restart") => FabricEvent::Starting,
            Some("inactive" | "deactivating") => FabricEvent::Stopped,
            Some(_) => FabricEvent::Failed,
            None => return false,
        };
        self.awaiting_state = false;
        set(&mut manager.status, Some(row.cite(state)))
    }
}

fn setting(row: &Row, manager: &mut FabricManager) -> bool {
    let mode = match row.text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some(("FABRIC_MODE", "0")) => FabricMode::Whole,
        Some(("FABRIC_MODE" | "SHARED_FABRIC_MODE", "1")) => FabricMode::SharedNvSwitch,
        Some(("FABRIC_MODE", "2")) => FabricMode::Vgpu,
        Some(("FM_STAY_RESIDENT_ON_FAILURES", _)) => return true,
        _ => return false,
    };
    set(&mut manager.mode, Some(row.cite(mode)))
}

/// Whether the service, its start script or systemd wrote the line. NCCL's and CUDA's advice names it too.
fn is_own_line(row: &Row) -> bool {
    const OWN: [&str; 10] = [
        "nv-fabricmanager[",
        "fabricmanager-start.sh",
        "nvidia-fabricmanager.service",
        "NVIDIA fabric manager service",
        "Fabric Manager version",
        "fabric manager NVIDIA GPU driver",
        "from NVSwitch driver",
        "Successfully configured all the available",
        "NVL5",
        "/nvlsm",
    ];
    // `[Feb 25 2025 13:59:45] [INFO] [tid 1803]`
    let logged = row.has("] [tid ")
        && row.text.strip_prefix('[').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    logged || row.has_any(&OWN)
}

fn history(row: &Row, manager: &mut FabricManager) -> bool {
    if row.has("NVSwitch") && row.has("fatal error") {
        let fatal = !row.has_any(&["non fatal", "non-fatal"]);
        let code = number_after(row.text, "fatal error");
        return note_event(&mut manager.switch_errors, row, FabricEvent::SwitchError { code, fatal });
    }
    let version =
        after(row.text, "Fabric Manager version").map(|rest| rest.trim_start_matches(['i', 's', ':', ' ']));
    let version = version.and_then(|rest| rest.split_whitespace().next());
    let has_version = set(&mut manager.version, version.map(|version| row.cite(version.to_owned())));
    let Some(event) = event(row) else { return has_version };
    let last = manager.last_event.as_ref().map(|last| &last.value);
    // systemd's account of a failure follows the line that gives the cause.
    let echo = matches!(event, FabricEvent::Failed | FabricEvent::Stopped)
        && last.is_some_and(|last| last.is_cause() || *last == FabricEvent::Failed);
    has_version | (!echo && last != Some(&event) && set(&mut manager.last_event, Some(row.cite(event))))
}

fn event(row: &Row) -> Option<FabricEvent> {
    const FAILURES: [&str; 9] = [
        "failed! Exit code",
        "driver failed with error",
        "NVLink initialization failed",
        "Failed to start",
        "Failed with result",
        "/FAILURE",
        "code=killed",
        "code=dumped",
        "aborting fabric manager",
    ];
    let version = |phrase| word_after(row.text, phrase).map(|word| word.trim_end_matches('.').to_owned());
    Some(if row.has("match with driver version") {
        FabricEvent::VersionMismatch {
            manager: version("interface version")?,
            driver: version("with driver version")?,
        }
    } else if row.has("NV_WARN_NOTHING_TO_DO") {
        FabricEvent::NothingToDo
    } else if row.has_any(&FAILURES) {
        FabricEvent::Failed
    } else if row.has_any(&["Stopped ", "Stopping ", "Deactivated successfully"]) {
        FabricEvent::Stopped
    } else if row.has_any(&["Started ", "Successfully configured all", "successfully setup multicast"])
        && !row.has("Subnet")
    {
        FabricEvent::Started
    } else if row.has_any(&["Starting NVIDIA", "Starting nvidia", "is running with the following"]) {
        FabricEvent::Starting
    } else {
        return None;
    })
}

fn hardware(row: &Row, manager: &mut FabricManager) -> bool {
    let first =
        |slot: &mut Option<Evidence>, shown: bool| shown && slot.is_none() && set(slot, Some(row.quote()));
    let switches = row.has_any(&[
        "configured all the available",
        "multicast group",
        "detected NVSwitch",
        "Detected NVL5",
    ]);
    let nvlsm = row.has("nvlsm").then(|| {
        let missing =
            row.has_any(&["not found", "No such file", "does not exist", "not installed", "failed"]);
        (missing || row.has("nvlsm -")).then(|| row.cite(!missing))
    });
    first(&mut manager.switches_seen, switches)
        | first(&mut manager.needs_nvlsm, row.has("Detected NVL5"))
        | set(&mut manager.nvlsm, nvlsm.flatten())
}
