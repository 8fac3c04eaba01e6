//! What the fuzz targets share.

use std::num::NonZeroUsize;

use ncclscope::{Analysis, Input};

/// Reads `start` and `data` as one input, judges it and writes the report.
pub fn analyze(start: &[u8], data: &[u8]) {
    let analysis = Analysis::new().threads(NonZeroUsize::MIN).list_unread(true);
    let report = analysis.input(Input::bytes("input", [start, data].concat())).run();
    assert!(!report.expect("bad input is no error").to_string().is_empty());
}
