//! `diff`, `redact`, site settings and what scripts rely on, through the binary.

mod automation;
mod config;
mod diff;
mod redact;

use std::io::Read;
use std::path::Path;

use assert_cmd::Command;
use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;

const HEALTHY: &str = "samples/simulated/jobs/healthy-h100-2x8.log.gz";
const NO_GDR: &str = "samples/simulated/jobs/one-host-no-gdr.log.gz";
const IB_DISABLED: &str = "samples/simulated/jobs/ib-disable.log.gz";
const CRASH: &str = "samples/composed/site/crash.log";

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.stderr))
    }

    #[track_caller]
    fn assert_refused(&self, reason: &str) {
        assert!(self.status == 2 && self.stderr.contains(reason), "{}: {}", self.status, self.stderr);
    }
}

/// A command line whose words hold no spaces.
fn command(line: &str) -> Command {
    let mut command = cargo_bin_cmd!("ncclscope");
    command.args(line.split(' '));
    command
}

fn run(line: &str) -> Run {
    Run::of(&mut command(line))
}

fn run_on(line: &str, input: impl AsRef<[u8]>) -> Run {
    Run::of(command(line).write_stdin(input.as_ref()))
}

fn unpacked(path: impl AsRef<Path>) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

/// One field of each object in an array, as text.
fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[field].to_string().replace('"', "")).collect()
}
