//! `--tee`.

use std::fs;

use crate::watcher::Watcher;
use crate::{PROGRAM, run_in, sample};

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
    watcher.close_output();
    watcher.write(&("step\n".repeat(200_000) + &sample("captured/jobs/mismatch")));
    assert_eq!(watcher.end_input().status, 3);
}

#[test]
fn tee_reports_on_ctrl_c_and_goes_on_passing_output() {
    let log = sample("simulated/jobs/rank-never-joins");
    let mut watcher = Watcher::start(".", "analyze --tee --follow");
    watcher.write(&log);
    watcher.catch_up(&log);
    watcher.press_ctrl_c();
    watcher.await_text("FAILED");
    watcher.write("last words\n");
    assert!(watcher.end_input().bytes.ends_with(b"-2.\nlast words\n"));
}
