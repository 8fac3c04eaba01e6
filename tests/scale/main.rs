//! Summaries, running jobs, the cluster scripts and the limits, through the binary.

mod follow;
mod kubectl;
mod limits;
mod summaries;

use std::fs;
use std::io::Read;
use std::path::Path;

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ncclscope");

struct Run {
    status: i32,
    stdout: Vec<u8>,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Self { status: output.status.code().expect(&stderr), stdout: output.stdout, stderr }
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.stderr))
    }
}

/// Runs a command line, whose words hold no spaces, in `folder`.
fn run_in(folder: impl AsRef<Path>, line: &str, input: impl Into<Vec<u8>>) -> Run {
    Run::of(Command::new(PROGRAM).current_dir(folder).args(line.split(' ')).write_stdin(input))
}

/// The text of a gzipped sample, such as `captured/jobs/mismatch`.
fn sample(name: &str) -> String {
    let mut text = String::new();
    let file = fs::File::open(format!("samples/{name}.log.gz")).unwrap();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    text
}

/// The lines of each host of a job in which the second lacks a NIC.
fn two_hosts() -> [String; 2] {
    let text = sample("simulated/jobs/one-host-missing-nic");
    let is_first = |line: &&str| line.starts_with("gpu01:");
    let (first, second): (String, String) = text.split_inclusive('\n').partition(is_first);
    [first, second]
}

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// One text field of each object in an array.
fn column<'v>(rows: &'v Value, field: &str) -> Vec<&'v str> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}
