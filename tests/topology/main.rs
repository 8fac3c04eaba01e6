//! `topo`, `trim`, `check` and `place`, through the binary.

mod check;
mod generated;
mod joined;
mod place;
mod topo;
mod trim;

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.stderr))
    }
}

/// Runs a command line, whose words hold no spaces, on `input`.
fn run(line: &str, input: impl AsRef<[u8]>) -> Run {
    let output =
        cargo_bin_cmd!("ncclscope").args(line.split(' ')).write_stdin(input.as_ref()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("samples/simulated/topo/{name}.xml")).unwrap()
}

fn skeleton() -> String {
    std::fs::read_to_string("samples/composed/topo/vm-skeleton.xml").unwrap()
}

/// One field of each object in an array, as text.
fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[field].to_string().replace('"', "")).collect()
}
