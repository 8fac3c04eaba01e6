//! `render`, and the HTML and Markdown reports, through the binary.

mod browser;
mod chromium;
#[path = "../common/mod.rs"]
mod common;
mod logs;
mod machines;
mod reports;
mod svg;
mod views;

use common::run_on;
use svg::Svg;

const NO_GDR: &str = "samples/simulated/jobs/one-host-no-gdr.log.gz";
const HEALTHY: &str = "samples/simulated/jobs/healthy-h100-2x8.log.gz";

/// What `render` with these arguments draws.
fn draw(arguments: &str, input: &str) -> Svg {
    let done = run_on(&format!("render {arguments}"), input);
    assert_eq!(done.status, 0, "{arguments}: {}", done.stderr);
    Svg::parse(done.stdout)
}
