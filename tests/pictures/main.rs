//! `render`, and the HTML and Markdown reports, through the binary.

mod browser;
mod chromium;
mod logs;
mod machines;
mod reports;
mod svg;
mod views;

use assert_cmd::cargo::cargo_bin_cmd;

use svg::Svg;

const NO_GDR: &str = "samples/simulated/jobs/one-host-no-gdr.log.gz";
const HEALTHY: &str = "samples/simulated/jobs/healthy-h100-2x8.log.gz";

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Runs a command line, whose words hold no spaces, on `input`.
fn run(line: &str, input: &str) -> Run {
    let output = cargo_bin_cmd!("ncclscope").args(line.split(' ')).write_stdin(input).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap(), stdout, stderr }
}

/// What `render` with these arguments draws.
fn draw(arguments: &str, input: &str) -> Svg {
    let done = run(&format!("render {arguments}"), input);
    assert_eq!(done.status, 0, "{arguments}: {}", done.stderr);
    Svg::parse(done.stdout)
}
