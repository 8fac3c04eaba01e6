//! Host evidence, through the binary.

mod collect;
#[path = "../common/mod.rs"]
mod common;
mod judge;
