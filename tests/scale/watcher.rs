//! Drives the program while it runs. It waits for what the program prints, never for the clock.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::{PROGRAM, Run};

/// Only so that a broken program fails its test instead of hanging it.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

pub struct Watcher {
    child: Child,
    lines: Receiver<String>,
    stderr: String,
}

impl Watcher {
    pub fn start(folder: impl AsRef<Path>, line: &str) -> Self {
        let mut command = Command::new(PROGRAM);
        command.current_dir(folder).args(line.split(' '));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, stderr: String::new() }
    }

    pub fn write(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn await_text(&mut self, text: &str) {
        while !self.stderr.contains(text) {
            let line = self.lines.recv_timeout(GIVE_UP_AFTER);
            self.stderr += &(line.unwrap_or_else(|_| panic!("no `{text}` in: {}", self.stderr)) + "\n");
        }
    }

    /// Makes sure that a snapshot has seen all that was written, by adding a finding of its own.
    pub fn catch_up(&mut self, log: &str) {
        self.write(&bad_setting(log));
        self.await_text("[setting-invalid]");
    }

    pub fn close_output(&mut self) {
        drop(self.child.stdout.take());
    }

    pub fn press_ctrl_c(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    pub fn interrupt(self) -> Run {
        self.press_ctrl_c();
        self.output()
    }

    pub fn end_input(mut self) -> Run {
        drop(self.child.stdin.take());
        self.output()
    }

    fn output(mut self) -> Run {
        let mut stdout = Vec::new();
        self.child.stdout.take().into_iter().for_each(|mut pipe| _ = pipe.read_to_end(&mut stdout).unwrap());
        let status = self.child.wait().unwrap();
        Run::new(status, stdout, self.lines.iter().fold(self.stderr.clone(), |all, line| all + &line + "\n"))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// A line of the log's first process that earns a warning at once.
pub fn bad_setting(log: &str) -> String {
    let prefix = log.lines().find_map(|line| line.split_once(" NCCL INFO ")).unwrap().0;
    format!("{prefix} NCCL INFO Invalid value many for NCCL_NSOCKS_PERTHREAD, using default -2.\n")
}
