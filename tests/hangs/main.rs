//! Hangs and slow ranks, from flight-recorder dumps, watchdogs, COLL lines, RAS and Inspector.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod dumps;
mod grid;
mod hooked;
mod lines;
mod planted;
mod recorder;

use common::{analyze_files, gist, unwrapped};

type Files = Vec<(String, Vec<u8>)>;
