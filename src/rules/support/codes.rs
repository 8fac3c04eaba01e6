//! Numbers in error messages, in words.

use crate::grammar::Field;
use crate::model::Event;

/// `enum ibv_wc_status`.
fn verbs_status(status: u64) -> &'static str {
    match status {
        1 => "local length error",
        2 => "local queue pair error",
        4 => "local protection error",
        5 => "flushed after an earlier error",
        6 => "memory window bind error",
        7 => "bad response",
        8 => "local access error",
        9 => "the peer found the request invalid",
        10 => "remote access error",
        11 => "the peer could not complete the operation",
        12 => "retries exhausted",
        13 => "the peer was not ready to receive",
        19 => "fatal error",
        20 => "response timeout",
        _ => "general error",
    }
}

/// Syndromes of NVIDIA's adapters.
fn vendor_code(code: u64) -> Option<&'static str> {
    match code {
        81 => Some("the NIC could not reach the buffer"),
        129 => Some("no acknowledgement came"),
        244 | 245 | 249 => Some("a flush"),
        _ => None,
    }
}

/// `status 12 (retries exhausted), vendor code 129 (no acknowledgement came)`.
pub fn completion(event: &Event) -> Option<String> {
    let status = event.number(Field::Status)?;
    let vendor = event.number(Field::VendorCode)?;
    let vendor_words = vendor_code(vendor).map_or(String::new(), |words| format!(" ({words})"));
    Some(format!("status {status} ({}), vendor code {vendor}{vendor_words}", verbs_status(status)))
}

/// `ncclResult_t`.
pub fn nccl_result(code: u64) -> Option<&'static str> {
    let names = [
        "a CUDA call failed",
        "a system or network library call failed",
        "an internal check failed",
        "an argument was invalid",
        "NCCL was used wrongly",
        "a peer exited or the network failed",
        "the operation is still in progress",
        "the operation timed out",
    ];
    names.get(usize::try_from(code).ok()?.checked_sub(1)?).copied()
}

/// `cudaError_t`, for the codes that NCCL meets.
pub fn cuda_error(code: u64) -> Option<&'static str> {
    Some(match code {
        1 => "invalid argument",
        2 => "out of memory",
        3 => "initialization error",
        34 => "the CUDA driver is a stub library",
        35 => "the driver is older than the runtime",
        46 => "the GPU is busy or unavailable",
        100 => "no GPU is visible",
        101 => "invalid device ordinal",
        209 => "no kernel image for this GPU",
        214 => "uncorrectable ECC error",
        217 => "peer access is not supported",
        220 => "uncorrectable NVLink error",
        401 => "illegal state",
        700 => "illegal memory access",
        719 => "unspecified launch failure",
        800 => "operation not permitted",
        801 => "operation not supported",
        802 => "system not yet initialized",
        803 => "the kernel driver and the CUDA driver differ",
        999 => "unknown error",
        _ => return None,
    })
}
