//! `analyze`, `show` and `explain` on logs, and the docs' commands.

#[path = "../common/mod.rs"]
mod common;

mod advice;
mod attribution;
mod bad_input;
mod causes;
mod docs;
mod endings;
mod explain;
mod forms;
mod gaps;
mod job;
mod layout;
mod model;
mod rules;
mod snapshots;

use common::{analyze, analyze_files, gist};

fn rule_sample(name: &str) -> String {
    common::text_of(format!("samples/composed/rules/{name}.log"))
}
