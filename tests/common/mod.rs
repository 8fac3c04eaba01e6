//! Runs the binary and the library, and makes their inputs, for every test crate.

#![allow(dead_code, reason = "each test crate uses its own part")]

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitStatus;

use assert_cmd::Command;
use assert_cmd::cargo::cargo_bin_cmd;
use ncclscope::{Analysis, Input, Report, Severity};
use serde_json::Value;
use tempfile::TempDir;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    /// Standard output as it was written.
    pub bytes: Vec<u8>,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self::new(output.status, output.stdout, String::from_utf8_lossy(&output.stderr).into_owned())
    }

    pub fn new(status: ExitStatus, bytes: Vec<u8>, stderr: String) -> Self {
        let stdout = String::from_utf8_lossy(&bytes).into_owned();
        Self { status: status.code().expect(&stderr), stdout, bytes, stderr }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.stderr))
    }

    #[track_caller]
    pub fn assert_refused(&self, reason: &str) {
        assert!(self.status == 2 && self.stderr.contains(reason), "{}: {}", self.status, self.stderr);
    }
}

/// A command line whose words hold no spaces.
pub fn command(line: &str) -> Command {
    let mut command = cargo_bin_cmd!("ncclscope");
    command.args(line.split(' '));
    command
}

pub fn run(line: &str) -> Run {
    Run::of(&mut command(line))
}

pub fn run_on(line: &str, input: impl AsRef<[u8]>) -> Run {
    Run::of(command(line).write_stdin(input.as_ref()))
}

/// A sample's text, decompressed if its name says so.
pub fn text_of(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let mut file = fs::File::open(path).unwrap();
    let mut text = String::new();
    if path.extension().is_some_and(|extension| extension == "gz") {
        flate2::read::GzDecoder::new(file).read_to_string(&mut text)
    } else {
        file.read_to_string(&mut text)
    }
    .unwrap();
    text
}

/// One field of each object in an array, as text.
pub fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[field].to_string().replace('"', "")).collect()
}

/// The command line that judges a rule's sample, or a copy of it, at `path`.
pub fn sample_command(rule: &str, path: &Path) -> String {
    let config = path.join("ncclscope.toml");
    let path = path.display();
    match rule {
        "topo-file-mismatch" => format!("check {path}/topo.xml --against {path}/dump.xml"),
        "topo-file-multi-host" | "topo-file-stale" => format!("check {path}"),
        _ if config.exists() => format!("analyze {path} --config {}", config.display()),
        _ => format!("analyze {path}"),
    }
}

pub fn analyze(log: impl Into<Vec<u8>>) -> Report {
    Analysis::new().input(Input::bytes("job.log", log)).run().unwrap()
}

pub fn analyze_files(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Report {
    let mut analysis = Analysis::new();
    for (name, content) in files {
        analysis = analysis.input(Input::bytes(name.as_ref(), content.as_ref()));
    }
    analysis.run().unwrap()
}

/// The verdict, then each finding above a note with the hosts and ranks that it blames.
pub fn gist(report: &Report) -> String {
    let mut gist = report.verdict.to_string();
    for finding in report.findings.iter().filter(|finding| finding.severity > Severity::Note) {
        gist += &format!("; {}", finding.rule);
        gist.extend(finding.hosts.iter().map(|host| format!(" {host}")));
        gist.extend(finding.ranks.iter().map(|rank| format!(" {rank}")));
    }
    gist
}

/// The words of wrapped text or of a report, one space apart.
pub fn unwrapped(text: &impl ToString) -> String {
    text.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A temporary folder that holds these files, whose names may have folders.
pub fn folder_of(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// `diff --format json` of two texts.
pub fn diff(good: &str, bad: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, good).unwrap();
    run_on(&format!("diff --format json {} -", file.path().display()), bad)
}

#[track_caller]
pub fn assert_picture_is_current(command: &str, path: &str) {
    assert!(run(command).stdout == text_of(path), "run: cargo run -- {command} -o {path}");
}

pub struct Schema {
    schemas: boon::Schemas,
    index: boon::SchemaIndex,
}

impl Schema {
    pub fn printed_by(command: &str) -> Self {
        let mut compiler = boon::Compiler::new();
        let mut schemas = boon::Schemas::new();
        compiler.add_resource("urn:schema", run(command).json()).unwrap();
        let index = compiler.compile("urn:schema", &mut schemas).unwrap();
        Self { schemas, index }
    }

    pub fn validate(&self, value: &Value) -> Result<(), String> {
        self.schemas.validate(value, self.index).map_err(|error| format!("{error:#}"))
    }
}

/// The line of PyTorch's watchdog when an all-reduce times out.
pub fn watchdog_timeout(rank: u32, number: u32, elements: u32) -> String {
    format!(
        "[rank{rank}]:[E ProcessGroupNCCL.cpp:689] [Rank {rank}] Watchdog caught collective operation timeout: \
         WorkNCCL(SeqNum={number}, OpType=ALLREDUCE, NumelIn={elements}, NumelOut={elements}, \
         Timeout(ms)=600000) ran for 600052 milliseconds before timing out.\n"
    )
}
