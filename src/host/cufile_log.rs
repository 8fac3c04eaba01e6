//! `cufile.log`, and cuObject's complaint in an application's output.

use super::readings::{Format, Readings};
use crate::reader::Reader;
use crate::reader::row::{Row, after, note_event, number_after};
use crate::types::InputKind;

const MARKERS: &[&str] = &[
    "cufio",
    " [pid=",
    "cuMemObjGetDescriptor",
    "cuFileBufRegister",
    "Inc-bar-usage",
    "nvidia-fs MAP",
    "nvidia_peermem",
    "running in compatible mode",
    "register with RDMA",
];
pub(super) const FORMAT: Format = Format::new::<LogReader>(MARKERS, 0);

/// Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CufileEvent {
    /// The whole process goes through host memory.
    ProcessCompat,
    /// The same, because a setting asks for it.
    CompatForced,
    /// One file goes through host memory.
    FileCompat,
    /// The nvidia-fs module is absent.
    DriverMissing,
    /// For that reason cuFile did not start.
    DriverOpenFailed,
    /// The file's storage does not support GPUDirect Storage, in the words given.
    StorageUnsupported(&'static str),
    /// The file lies on a device-mapper volume.
    DeviceMapper,
    PeermemLoaded,
    PeermemMissing,
    DmaBufEnabled,
    NoBar1,
    BarExhausted {
        size: Option<u64>,
        remaining: Option<u64>,
    },
    Registered {
        size: Option<u64>,
    },
    /// Why a registration is about to fail.
    RegisterObstacle(&'static str),
    /// The size of a buffer that could not be registered.
    RegisterSize(u64),
    RegisterFailed,
    /// The buffer was registered before, so nothing is lost.
    RegisteredTwice,
    /// cuObject could not get an RDMA descriptor for a buffer.
    DescriptorFailed,
}

/// The first entry with a phrase that the line holds decides.
const PHRASES: &[(&[&str], CufileEvent)] = &[
    (&["forcing cufile into compatible mode"], CufileEvent::CompatForced),
    (&["running in compatible mode", "operating on compatible mode"], CufileEvent::ProcessCompat),
    (&["posix read/write with compat mode"], CufileEvent::FileCompat),
    (&["failed to open /proc/driver/nvidia-fs"], CufileEvent::DriverMissing),
    (&["nvidia-fs.ko driver not loaded"], CufileEvent::DriverOpenFailed),
    (
        &["Driver not registered with nvidia-fs"],
        CufileEvent::StorageUnsupported("the storage driver is not registered with nvidia-fs"),
    ),
    (
        &["Unsupported block device: /dev/dm-", "Unsupported block device: /dev/mapper/"],
        CufileEvent::DeviceMapper,
    ),
    (
        &["Unsupported block device"],
        CufileEvent::StorageUnsupported("it lies on an unsupported block device"),
    ),
    (
        &["error getting volume attributes"],
        CufileEvent::StorageUnsupported("cuFile cannot identify the file's volume"),
    ),
    (
        &["mount option not found", "mount options not specified"],
        CufileEvent::StorageUnsupported("the file system lacks a mount option that cuFile needs"),
    ),
    (&["nvidia_peermem.ko is not loaded", "without nvidia_peermem"], CufileEvent::PeermemMissing),
    (&["nvidia_peermem is enabled", "using nvidia_peermem"], CufileEvent::PeermemLoaded),
    (&["DMABuf is enabled"], CufileEvent::DmaBufEnabled),
    (&["due to no bar1 memory"], CufileEvent::NoBar1),
    (&["already registered"], CufileEvent::RegisteredTwice),
    (
        &["nvidia-fs MAP ioctl failed"],
        CufileEvent::RegisterObstacle("nvidia-fs could not map the GPU memory"),
    ),
    (
        &["no devices found in configuration"],
        CufileEvent::RegisterObstacle("cufile.json names no RDMA device"),
    ),
    (
        &["failed to get DMABuf fd"],
        CufileEvent::RegisterObstacle("the GPU memory could not be exported as a DMA-BUF"),
    ),
    (&["cuFileBufRegister error", "failed to register with RDMA"], CufileEvent::RegisterFailed),
    (&["cuFileBufRegister done"], CufileEvent::Registered { size: None }),
];

#[derive(Default)]
struct LogReader;

impl Reader<Readings> for LogReader {
    fn take(&mut self, row: &Row, out: &mut Readings) -> bool {
        match event(row) {
            Some(event) => note_event(&mut out.cufile_log, row, event) | out.saw(InputKind::CufileLog),
            None => message(row.text).is_some() && out.saw(InputKind::CufileLog),
        }
    }
}

/// What follows `LEVEL module:line` in a line of the log, with or without its timestamp.
pub(super) fn message(text: &str) -> Option<&str> {
    let stamped = after(text, " [pid=").and_then(|rest| after(rest, "]"));
    let (level, rest) = stamped.unwrap_or(text).split_once(' ')?;
    let (place, message) = rest.trim_start().split_once(' ')?;
    let (module, line) = place.split_once(':')?;
    let known = ["ERROR", "WARN", "NOTICE", "INFO", "DEBUG", "TRACE"].contains(&level)
        && (module == "0" || module.starts_with("cu"))
        && line.parse::<u32>().is_ok();
    known.then_some(message.trim())
}

fn event(row: &Row) -> Option<CufileEvent> {
    if row.has_any(&["Inc-bar-usage failed", "Inc-bar-usage-cache failed", "exceeds permitted bar size"]) {
        let size = number_after(row.text, ": size");
        let remaining = number_after(row.text, "remaining bytes");
        return Some(CufileEvent::BarExhausted { size, remaining });
    }
    if row.has("register with RDMA success") {
        return Some(CufileEvent::Registered { size: number_after(row.text, "mr_size:") });
    }
    if let Some(size) = number_after(row.text, "error allocating nvfs handle, size:") {
        return Some(CufileEvent::RegisterSize(size));
    }
    if let Some(rest) = after(row.text, "cuMemObjGetDescriptor") {
        return number_after::<u32>(rest, "rc=")
            .filter(|&code| code != 0)
            .map(|_| CufileEvent::DescriptorFailed);
    }
    PHRASES.iter().find(|(phrases, _)| row.has_any(phrases)).map(|(_, event)| event.clone())
}
