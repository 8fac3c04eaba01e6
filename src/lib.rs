//! Tells whether an NCCL job is healthy and, if not, why, where and what to do.

#![allow(dead_code, unused_imports)]

mod cli;
mod collect;
mod finding;
mod grammar;
mod ingest;
mod input;
mod model;
mod scan;
mod summary;
mod host;
mod topo;
mod types;

pub use cli::run_command_line;
