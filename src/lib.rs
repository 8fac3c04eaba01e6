//! Tells whether an NCCL job is healthy and, if not, why, where and what to do.

#![allow(dead_code, unused_imports)]

mod analysis;
mod cli;
mod collect;
mod config;
mod diff;
mod finding;
mod follow;
mod grammar;
mod host;
mod ingest;
mod input;
mod model;
mod redact;
mod render;
mod report;
mod rules;
mod scan;
mod show;
#[cfg(feature = "stage-timings")]
mod stages;
mod store;
mod summary;
mod topo;
mod triage;
mod types;

pub use analysis::{Analysis, AnalysisError, Runs};
pub use cli::run_command_line;
pub use config::{Config, ConfigError};
pub use finding::{Confidence, Consequence, Finding, Severity};
pub use input::{Input, Unreadable};
pub use report::{
    Adjusted, CommunicatorFacts, GpuFacts, Harmless, InputFacts, JobFacts, LineFacts, MachineFacts, Report,
    RunReport, Unchecked, Verdict,
};
#[cfg(feature = "stage-timings")]
#[doc(hidden)]
pub use stages::stage_timings;
pub use topo::{Damage, HostChoice, HostSummary, ReadError, TrimError, TrimMode, TrimOptions, Trimmed, trim};
pub use types::{Evidence, HostName, InputKind, Rank, Transport};
