//! `topo`, `trim`, `check` and `place`, through the binary.

mod check;
#[path = "../common/mod.rs"]
mod common;
mod generated;
mod joined;
mod place;
mod topo;
mod trim;

use common::{column, run_on};

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("samples/simulated/topo/{name}.xml")).unwrap()
}

fn skeleton() -> String {
    std::fs::read_to_string("samples/composed/topo/vm-skeleton.xml").unwrap()
}
