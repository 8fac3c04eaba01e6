//! Says where PyTorch puts its flight-recorder dumps, for a timeout that comes without them.

use crate::rules::prelude::*;
use crate::types::recording::Recorder;

const TURN_ON: &str = "TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1";
const SINCE_2_9: &str = "~/.cache/torch/comm_lib_trace_rank_N";
const IN_2_8: &str = "~/.cache/torch/nccl_trace_rank_N";
const EARLY: &str = "/tmp/nccl_trace_rank_N";

/// Whether the watchdog's lines are those of the NCCL backend that PyTorch has from 2.15.
pub fn is_since_2_15(context: &RunContext<'_>) -> bool {
    is_reported_with(context, "[TC]")
}

fn is_reported_with(context: &RunContext<'_>, words: &str) -> bool {
    let mut reports =
        [MessageKind::Timeout, MessageKind::AsyncError].into_iter().flat_map(|kind| context.seen(kind));
    reports.any(|line| context.model.text(line.quote().message).contains(words))
}

/// Nothing if the dumps are among the inputs, or the timeout is not PyTorch's.
///
/// A log does not name PyTorch's release. Its watchdog's words tell some, and the NCCL in its wheels the others.
pub fn how_to_get_dumps(context: &RunContext<'_>) -> Option<String> {
    let is_since_2_15 = is_since_2_15(context);
    if !(is_since_2_15 || is_reported_with(context, "WorkNCCL(") || context.has(MessageKind::HeartbeatLost))
        || context.progress(Recorder::Flight).is_some()
    {
        return None;
    }
    let dumps = || context.seen(MessageKind::RecorderDump);
    if let Some(path) = dumps().find_map(|line| line.text(Field::Path)) {
        let prefix = path.trim_end_matches(|last: char| last.is_ascii_digit());
        return Some(format!(
            "analyze this log with the flight-recorder dumps that PyTorch wrote on each host, {prefix}N"
        ));
    }
    if is_since_2_15 {
        return Some(format!(
            "analyze this log with the flight-recorder dumps of the ranks that timed out, by default {SINCE_2_9}"
        ));
    }
    let version = context.run.version;
    let is_since_2_10 = dumps().any(|line| line.text(Field::State).is_some());
    let place = match version {
        _ if is_since_2_10 => SINCE_2_9.to_owned(),
        Some(nccl) if nccl.since(27, 5) => SINCE_2_9.to_owned(),
        Some(nccl) if nccl.since(27, 0) => IN_2_8.to_owned(),
        Some(nccl) if nccl.since(22, 0) => format!("{IN_2_8} or {EARLY}"),
        Some(_) => EARLY.to_owned(),
        None => format!("{SINCE_2_9} from PyTorch 2.9, {IN_2_8} in 2.8, and {EARLY} in early releases"),
    };
    // The stack of a failed collective comes from the recorder.
    let has_recorded =
        context.has(MessageKind::CollectiveStack) || version.is_some_and(|nccl| nccl.since(28, 0));
    let is_off_by_default = version.is_some_and(|nccl| !nccl.since(28, 0));
    Some(if has_recorded && dumps().next().is_some() {
        format!("analyze this log with each host's flight-recorder dumps, by default {place}")
    } else if is_off_by_default && dumps().next().is_none() {
        format!(
            "rerun with {TURN_ON}, and analyze the log with each host's flight-recorder dumps, by default {place}"
        )
    } else {
        format!(
            "analyze this log with each host's flight-recorder dumps, by default {place}; before PyTorch \
             2.11 they need {TURN_ON}"
        )
    })
}
