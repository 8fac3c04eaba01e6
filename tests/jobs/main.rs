//! `ncclscope jobs`, through the binary, on composed clusters.

mod accounting;
mod browser;
#[path = "../pictures/chromium.rs"]
mod chromium;
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod formats;
mod grouping;
mod hosts;
mod inputs;

const WEEK: &str = "samples/composed/week.tar.gz";
