//! `diff`, `redact`, site settings and what scripts rely on, through the binary.

mod automation;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod diff;
mod mistakes;
mod output;
mod redact;

use common::{Run, column, command, run, run_on, text_of};

const HEALTHY: &str = "samples/simulated/jobs/healthy-h100-2x8.log.gz";
const NO_GDR: &str = "samples/simulated/jobs/one-host-no-gdr.log.gz";
const IB_DISABLED: &str = "samples/simulated/jobs/ib-disable.log.gz";
const CRASH: &str = "samples/composed/site/crash.log";
