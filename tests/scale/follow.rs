//! `--follow`, `--stall` and `--tee`. The tests wait for what the program prints, never for the clock.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::{PROGRAM, Run, column, folder_of, gzip, run_in, sample, two_hosts};

/// Only so that a broken program fails its test instead of hanging it.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

struct Watcher {
    child: Child,
    lines: Receiver<String>,
    stderr: String,
}

impl Watcher {
    fn start(folder: impl AsRef<Path>, line: &str) -> Self {
        let mut command = Command::new(PROGRAM);
        command.current_dir(folder).args(line.split(' '));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, (sender, lines)) = (BufReader::new(child.stderr.take().unwrap()), mpsc::channel());
        thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, stderr: String::new() }
    }

    fn write(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn await_text(&mut self, text: &str) {
        while !self.stderr.contains(text) {
            let line = self.lines.recv_timeout(GIVE_UP_AFTER);
            self.stderr += &(line.unwrap_or_else(|_| panic!("no `{text}` in: {}", self.stderr)) + "\n");
        }
    }

    /// Makes sure that a snapshot has seen all that was written, by adding a finding of its own.
    fn catch_up(&mut self, log: &str) {
        self.write(&bad_setting(log));
        self.await_text("[setting-invalid]");
    }

    fn interrupt(self) -> Run {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self.output()
    }

    fn end_input(mut self) -> Run {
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
fn bad_setting(log: &str) -> String {
    let prefix = log.lines().find_map(|line| line.split_once(" NCCL INFO ")).unwrap().0;
    format!("{prefix} NCCL INFO Invalid value many for NCCL_NSOCKS_PERTHREAD, using default -2.\n")
}

fn append(path: impl AsRef<Path>, text: &str) {
    File::options().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn nccl_lines(text: &str) -> serde_json::Value {
    run_in(".", "analyze --format json", text).json()["lines"].clone()
}

#[test]
fn a_finding_is_told_once_while_the_pipe_is_open() {
    let log = sample("captured/jobs/far-cores");
    let mut watcher = Watcher::start(".", "analyze --follow --format json");
    watcher.write(&log);
    watcher.await_text("warning[cpu-binding-remote]");
    watcher.catch_up(&log);
    let run = watcher.end_input();
    assert_eq!(run.stderr.matches("[cpu-binding-remote]").count(), 1);
    assert_eq!(run.json(), run_in(".", "analyze --format json", log.clone() + &bad_setting(&log)).json());
}

#[test]
fn a_missing_rank_waits_for_ctrl_c_which_prints_the_report() {
    let log = sample("simulated/jobs/rank-never-joins");
    let mut watcher = Watcher::start(".", "analyze --follow --format json");
    watcher.write(&log);
    watcher.catch_up(&log);
    let run = watcher.interrupt();
    assert!(!run.stderr.contains("rank-never-joined"), "{}", run.stderr);
    assert_eq!((run.status, &run.json()["root_cause"]), (3, &"rank-never-joined".into()));
}

#[test]
fn a_stall_releases_a_missing_rank() {
    let mut watcher = Watcher::start(".", "analyze --follow --stall 0.2");
    watcher.write(&sample("simulated/jobs/rank-never-joins"));
    watcher.await_text("error[rank-never-joined]");
    assert!(watcher.end_input().stderr.contains("nothing new from NCCL for 0.2 s"));
}

#[test]
fn files_that_appear_and_grow_give_the_usual_report() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = two_hosts();
    let mut watcher = Watcher::start(&folder, "analyze --follow logs --format json");
    watcher.await_text("waiting for logs to appear");
    fs::create_dir(folder.path().join("logs")).unwrap();
    let (start, rest) = first.split_at(first.len() / 2);
    append(folder.path().join("logs/a.log"), &(bad_setting(&first) + start));
    watcher.await_text("[setting-invalid]");
    append(folder.path().join("logs/a.log"), rest);
    append(folder.path().join("logs/b.log"), &second);
    assert_eq!(watcher.interrupt().json(), run_in(&folder, "analyze logs --format json", "").json());
}

#[test]
fn rotation_loses_no_line_and_counts_none_twice() {
    let [first, second] = two_hosts();
    let first = bad_setting(&first) + &first;
    for (is_copied, input) in [(true, "logs"), (false, "logs"), (false, "logs/job.log")] {
        let (start, last_words) = first.split_at(if is_copied { first.len() } else { first.len() / 2 });
        let folder = folder_of(&[("logs/job.log", start)]);
        let (log, old) = (folder.path().join("logs/job.log"), folder.path().join("logs/job.log.1"));
        let mut watcher = Watcher::start(&folder, &format!("analyze --follow {input} --format json"));
        watcher.await_text("[setting-invalid]");
        if is_copied { fs::copy(&log, &old).map(drop) } else { fs::rename(&log, &old) }.unwrap();
        append(&old, last_words);
        fs::write(&log, &second).unwrap();
        watcher.await_text("cited as logs/job.log#2");
        let report = watcher.interrupt().json();
        assert_eq!(column(&report["inputs"], "path"), ["logs/job.log", "logs/job.log#2"]);
        assert_eq!(report["lines"], nccl_lines(&(first.clone() + &second)));
    }
}

#[test]
fn a_compressed_log_that_is_rewritten_is_read_again_and_nothing_counts_twice() {
    let [first, second] = two_hosts();
    let first = bad_setting(&first) + &first;
    let both = first.clone() + &second;
    for (rewritten, expected) in [(&first, &first), (&both, &both), (&second, &both)] {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("job.gz");
        fs::write(&log, gzip(&first)).unwrap();
        let mut watcher = Watcher::start(&folder, "analyze --follow job.gz --format json");
        watcher.await_text("[setting-invalid]");
        fs::write(&log, gzip(rewritten)).unwrap();
        assert_eq!(watcher.interrupt().json()["lines"], nccl_lines(expected));
    }
}

#[test]
fn a_rotated_copy_that_is_rewritten_is_read_only_if_it_is_a_copy_no_longer() {
    let [first, second] = two_hosts();
    let first = bad_setting(&first) + &first;
    let both = first.clone() + &second;
    for (rewritten, expected) in [(&first, &first), (&second, &both)] {
        let folder = folder_of(&[("logs/job.log", first.as_str()), ("logs/job.log.1", first.as_str())]);
        let mut watcher = Watcher::start(&folder, "analyze --follow logs --format json");
        watcher.await_text("[setting-invalid]");
        fs::write(folder.path().join("logs/job.log.1"), rewritten).unwrap();
        assert_eq!(watcher.interrupt().json()["lines"], nccl_lines(expected));
    }
}

#[test]
fn a_compressed_pipe_is_read_too() {
    let packed = fs::read("samples/captured/jobs/straggler.log.gz").unwrap();
    let followed = run_in(".", "analyze --follow --format json", &*packed).json();
    assert_eq!(followed, run_in(".", "analyze --format json", packed).json());
}

#[test]
fn tee_changes_no_byte_and_reports_elsewhere() {
    let job = [sample("captured/jobs/mismatch").as_bytes(), b"\xff\0\r\x1b[1m no line ending"].concat();
    let run = run_in(".", "analyze --tee", &*job);
    assert_eq!((run.status, run.bytes == job), (3, true));
    assert_eq!(run.stderr.as_bytes(), run_in(".", "analyze", &*job).bytes);
    let folder = tempfile::tempdir().unwrap();
    let run = run_in(&folder, "analyze --tee -o report", &*job);
    assert_eq!((run.bytes == job, run.stderr.as_str()), (true, ""));
    assert!(fs::read_to_string(folder.path().join("report")).unwrap().starts_with("FAILED"));
}

#[test]
fn tee_passes_everything_on_after_bad_usage() {
    let job = "step\n".repeat(200_000);
    for flags in ["--no-such-flag", "--grammar absent.toml", "-o absent/report"] {
        let run = run_in(".", &format!("analyze --tee {flags}"), &*job);
        assert_eq!((run.status, run.bytes == job.as_bytes()), (2, true), "{flags}");
    }
}

#[test]
fn tee_outlives_the_analysis() {
    let folder = tempfile::tempdir().unwrap();
    let job = "step\n".repeat(200_000);
    // The analysis dies of SIGXFSZ as it writes its first finding, and a pipe has no such limit.
    let script = "ulimit -c 0; ulimit -f 0; exec \"$0\" analyze --tee --follow 2>errors";
    let job = sample("captured/jobs/far-cores") + &job;
    let mut command = assert_cmd::Command::new("sh");
    let output =
        command.current_dir(&folder).args(["-c", script, PROGRAM]).write_stdin(&*job).output().unwrap();
    assert_eq!((output.status.success(), output.stdout == job.as_bytes()), (false, true));
    assert_eq!(fs::read(folder.path().join("errors")).unwrap(), b"");
}

#[test]
fn tee_drains_the_job_when_its_own_reader_has_gone() {
    let mut watcher = Watcher::start(".", "analyze --tee");
    drop(watcher.child.stdout.take());
    watcher.write(&("step\n".repeat(200_000) + &sample("captured/jobs/mismatch")));
    assert_eq!(watcher.end_input().status, 3);
}

#[test]
fn tee_reports_on_ctrl_c_and_goes_on_passing_output() {
    let log = sample("simulated/jobs/rank-never-joins");
    let mut watcher = Watcher::start(".", "analyze --tee --follow");
    watcher.write(&log);
    watcher.catch_up(&log);
    kill_process(Pid::from_child(&watcher.child), Signal::INT).unwrap();
    watcher.await_text("FAILED");
    watcher.write("last words\n");
    assert!(watcher.end_input().bytes.ends_with(b"-2.\nlast words\n"));
}
