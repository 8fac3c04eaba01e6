//! The error that ended a job is found and explained, wherever it stands. All logs here are composed.

mod blame;
mod catalogue;
#[path = "../common/mod.rs"]
mod common;
mod diagnostics;
mod endings;
mod jobs;
mod pastes;
mod precedence;
mod progress;
mod reading;
mod runs;

use common::analyze;
use ncclscope::Finding;

/// The root cause.
#[track_caller]
fn cause(log: &str) -> Finding {
    let report = analyze(log);
    assert!(report.root_cause.is_some(), "{log}\n{report}");
    report.findings[0].clone()
}

#[track_caller]
fn assert_not_failed(log: &str) {
    let report = analyze(log);
    assert_eq!(report.root_cause, None, "{log}\n{report}");
}

fn warn(message: &str) -> String {
    format!("gpu01:410:455 [0] misc/a.cc:7 NCCL WARN {message}\n")
}

/// An exception that nothing caught.
fn uncaught(exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/srv/train.py\", line 9, in <module>\n    main()\n{exception}\n"
    )
}

fn rules_of(log: &str) -> Vec<String> {
    analyze(log).findings.iter().map(|finding| finding.rule.to_string()).collect()
}
