//! `--follow` and `--stall`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::watcher::{Watcher, bad_setting};
use crate::{column, folder_of, gzip, run_in, sample, two_hosts};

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
        let log = folder.path().join("logs/job.log");
        let old = folder.path().join("logs/job.log.1");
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
