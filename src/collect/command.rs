//! Runs one command under a time limit.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::Capture;
use super::machine::{MOST_BYTES, Machine};
use crate::host::Outcome;

const REFUSALS: [&str; 5] = [
    "permission denied",
    "not permitted",
    "insufficient permissions",
    "must be run as root",
    "access denied",
];

/// `line` is a program and its arguments, without any shell syntax.
pub(super) fn run(line: &str, machine: &Machine) -> Capture {
    try_run(line, machine).unwrap_or_else(|error| Capture::error(&error))
}

fn try_run(line: &str, machine: &Machine) -> io::Result<Capture> {
    let mut words = line.split(' ');
    let name = words.next().unwrap_or_default();
    let program = machine.find_program(name).ok_or(io::ErrorKind::NotFound)?;
    // Otherwise gdscheck would write to the job's own cufile.log.
    let scratch = tempfile::tempdir().ok();
    let cufile_log =
        scratch.as_ref().map_or("/nonexistent/cufile.log".into(), |folder| folder.path().join("log"));
    let mut child = Command::new(program)
        .args(words)
        .env("LC_ALL", "C")
        .env("CUFILE_LOGFILE_PATH", cufile_log)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let stdout = drain(child.stdout.take());
    let stderr = drain(child.stderr.take());
    let status = wait(&mut child, machine.time_limit)?;
    let text = |stream: Receiver<String>| stream.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
    let stdout = text(stdout);
    let stderr = text(stderr);
    let lower = stderr.to_lowercase();
    let refused = REFUSALS.iter().any(|phrase| lower.contains(phrase));
    let outcome = match status.map(|status| status.code()) {
        None => Outcome::TimedOut,
        Some(Some(0)) => Outcome::Ok,
        // These are answers: the unit is not running, or does not exist.
        Some(Some(3 | 4)) if name == "systemctl" && !refused => Outcome::Ok,
        _ if refused => Outcome::Refused,
        _ => Outcome::Failed,
    };
    let lines = stdout.lines().chain(stderr.lines());
    Ok(Capture { outcome, text: lines.flat_map(|line| [line, "\n"]).collect() })
}

/// Reads on a thread of its own, so that a full pipe never stalls the command.
fn drain(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        // After an error, what came before it is still worth having.
        let _ = stream.map(|stream| stream.take(MOST_BYTES).read_to_end(&mut bytes));
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    receiver
}

/// Past the limit, kills the command and its children without waiting: one stuck in a driver never dies.
fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let deadline = Instant::now() + limit;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(10));
    }
    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    Ok(None)
}
