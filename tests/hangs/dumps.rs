//! Dumps as they are found: of any release, damaged, stale or taken from a running job.

use serde_json::{Value, json};

use crate::common::watchdog_timeout;
use crate::grid::{GRADIENTS, Job, LOSS};
use crate::recorder::{Recorder, entries, files_of, pickle};
use crate::{Files, analyze_files, gist, unwrapped};

const STRAGGLER: &str = "failed; rank-straggler 2";

/// Rank 2 stops before the gradients of the fourth step.
pub fn hung(sizes: [usize; 3]) -> Job {
    let mut job = Job::grid(sizes, 5);
    let place = job.place(2, GRADIENTS, 3);
    job.programs[2].truncate(place);
    job
}

fn notes(files: &Files) -> Vec<String> {
    analyze_files(files)
        .inputs
        .into_iter()
        .filter_map(|input| Some(format!("{}: {}", input.path, input.note?)))
        .collect()
}

#[test]
fn json_gives_what_the_pickle_gives_and_both_are_one_job() {
    let dumps = Recorder::DEFAULT.dumps(&hung([2, 2, 2]));
    let as_json = |(rank, dump): (usize, &Value)| {
        (format!("json/{rank}.json"), format!("\u{feff}{dump:#}").into_bytes())
    };
    let mut files: Files = dumps.iter().enumerate().map(as_json).collect();
    assert_eq!(gist(&analyze_files(&files)), STRAGGLER);
    files.extend(files_of(&dumps));
    let report = analyze_files(&files);
    assert_eq!((gist(&report).as_str(), report.runs.len()), (STRAGGLER, 1));
}

/// It numbers sends, receives and collectives together, and each rank has its own number for a group.
#[test]
fn pytorch_2_3_is_read() {
    let mut job = hung([2, 3, 2]);
    // With the transfers in the default group, the middle stage's numbers run ahead of the others'.
    job.programs
        .iter_mut()
        .flatten()
        .filter(|call| job.groups[call.group].0 == "pipeline")
        .for_each(|call| call.group = 0);
    for ring in [2000, 16] {
        let mut dumps = Recorder { ring, ..Recorder::DEFAULT }.dumps(&job);
        for dump in &mut dumps {
            let mut config: Vec<_> = dump["pg_config"].as_object().unwrap().values().cloned().collect();
            config.sort_by_key(|group| group["name"].as_str().unwrap().parse::<u32>().unwrap());
            let ranks =
                |group: &Value| serde_json::from_str::<Value>(group["ranks"].as_str().unwrap()).unwrap();
            let config: serde_json::Map<_, _> =
                config.iter().zip(0..).map(|(group, id)| (format!("#{id}"), ranks(group))).collect();
            for entry in entries(dump).iter_mut().map(|entry| entry.as_object_mut().unwrap()) {
                let counts = ["collective_seq_id", "p2p_seq_id"]
                    .map(|key| entry.remove(key).unwrap().as_u64().unwrap());
                entry.insert("seq_id".into(), json!(counts[0] + counts[1]));
                entry.retain(|key, _| {
                    !["process_group", "is_p2p", "input_dtypes", "timeout_ms"].contains(&key.as_str())
                });
            }
            *dump = json!({"version": "1.4", "pg_config": config, "entries": dump["entries"]});
        }
        assert_eq!(gist(&analyze_files(&files_of(&dumps))), STRAGGLER, "ring of {ring}");
    }
}

#[test]
fn a_damaged_dump_is_named_and_the_rest_are_judged() {
    let mut files = Recorder::DEFAULT.files(&hung([1, 1, 6]));
    files[0].1.truncate(900);
    files[5].1 = b"cos\nsystem\n(S'true'\ntR.".to_vec();
    assert_eq!(gist(&analyze_files(&files)), STRAGGLER);
    let notes = notes(&files);
    assert!(
        notes[0].starts_with("dumps/nccl_trace_rank_0") && notes[0].ends_with("it is cut short"),
        "{notes:?}"
    );
    assert!(notes[1].contains("holds GLOBAL at byte 0"), "{notes:?}");
}

#[test]
fn a_rank_whose_dump_is_damaged_was_alive() {
    let mut files = Recorder::DEFAULT.files(&hung([1, 1, 4]));
    files[2].1.clear();
    let report = analyze_files(&files);
    assert_eq!(gist(&report), STRAGGLER);
    assert_eq!(report.findings[0].confidence, ncclscope::Confidence::Possible);
}

#[test]
fn with_most_dumps_missing_nobody_is_blamed() {
    let mut files = Recorder::DEFAULT.files(&hung([1, 1, 8]));
    files.truncate(2);
    let report = analyze_files(&files);
    assert_eq!(gist(&report), "failed; collective-timeout");
    assert!(unwrapped(&report).contains("no usable dump of ranks 2-7"));
    assert_eq!(gist(&analyze_files(&Recorder::DEFAULT.files(&Job::grid([1, 1, 8], 5))[..2])), "inconclusive");
}

#[test]
fn an_earlier_job_s_dumps_are_set_aside() {
    let earlier = |seconds: u64, job: &Job| {
        Recorder { start: Recorder::DEFAULT.start - seconds, ..Recorder::DEFAULT }.files(job)
    };
    // A larger job left its last ranks.
    let mut files = Recorder::DEFAULT.files(&hung([1, 1, 4]));
    files.extend(earlier(60, &Job::grid([1, 1, 8], 2)).split_off(4));
    assert_eq!((gist(&analyze_files(&files)).as_str(), notes(&files).len()), (STRAGGLER, 4));
    // Rank 2 was killed, and its file is that of a job which waited at the same place.
    let mut files = Recorder::DEFAULT.files(&hung([1, 1, 4]));
    files[2].1 = earlier(3600, &hung([1, 1, 4])).remove(0).1;
    assert_eq!(gist(&analyze_files(&files)), "failed; rank-died 2");
    assert_eq!(notes(&files), ["dumps/nccl_trace_rank_2: an earlier job left it, and it was set aside"]);
}

#[test]
fn one_clock_that_is_an_hour_fast_sets_nobody_aside() {
    let job = hung([1, 1, 4]);
    let mut files = Recorder::DEFAULT.files(&job);
    files[1] = Recorder { start: Recorder::DEFAULT.start + 3600, ..Recorder::DEFAULT }.files(&job).remove(1);
    assert_eq!((gist(&analyze_files(&files)).as_str(), notes(&files)), (STRAGGLER, vec![]));
}

#[test]
fn nodes_folders_are_one_job_and_jobs_folders_are_two() {
    let in_folders = |job: &str, files: Files| -> Files {
        files
            .into_iter()
            .enumerate()
            .map(|(rank, (_, bytes))| (format!("{job}/node{}/rank{rank}", rank / 2), bytes))
            .collect()
    };
    let mut files = in_folders("a", Recorder::DEFAULT.files(&hung([1, 1, 4])));
    files.extend(in_folders(
        "b",
        Recorder { start: 1_800_000_000, ..Recorder::DEFAULT }.files(&Job::grid([1, 1, 4], 5)),
    ));
    let verdicts: Vec<_> = analyze_files(&files).runs.iter().map(|run| run.verdict.to_string()).collect();
    assert_eq!(verdicts, ["failed", "healthy"]);
}

#[test]
fn dumps_that_do_not_hold_the_log_s_timeout_are_another_job_s() {
    let timeout = |number: u32| {
        let line = watchdog_timeout(0, number, 65536);
        let mut files = Recorder::DEFAULT.files(&hung([1, 1, 4]));
        files.push(("job.log".into(), line.into_bytes()));
        gist(&analyze_files(&files))
    };
    assert_eq!([timeout(4), timeout(900)], [STRAGGLER, "failed; collective-timeout"]);
}

#[test]
fn a_dump_that_is_merely_older_than_the_others_is_no_straggler() {
    let mut files = Recorder::DEFAULT.files(&Job::grid([1, 1, 4], 5));
    files[2] = Recorder::DEFAULT.files(&hung([1, 1, 4])).remove(2);
    assert_eq!(gist(&analyze_files(&files)), "healthy");
}

#[test]
fn a_wait_that_an_abort_completed_is_still_a_wait() {
    let mut dumps = Recorder::DEFAULT.dumps(&hung([1, 1, 4]));
    for entry in dumps.iter_mut().flat_map(entries).filter(|entry| entry["state"] == "scheduled") {
        entry["state"] = json!("completed");
        entry["time_discovered_completed_ns"] =
            json!(entry["time_created_ns"].as_u64().unwrap() + 660_000_000_000);
    }
    assert_eq!(gist(&analyze_files(&files_of(&dumps))), STRAGGLER);
}

#[test]
fn a_rank_that_came_after_the_timeout_is_the_straggler() {
    let mut dumps = Recorder { ahead: 0, ..Recorder::DEFAULT }.dumps(&hung([1, 1, 4]));
    dumps[2] = dumps[0].clone();
    let last = entries(&mut dumps[2]).last_mut().unwrap();
    last["time_created_ns"] = json!(last["time_created_ns"].as_u64().unwrap() + 602_000_000_000);
    let report = analyze_files(&files_of(&dumps));
    assert_eq!(gist(&report), STRAGGLER);
    assert!(report.findings[0].summary.contains("only after the others had timed out"));
}

#[test]
fn a_call_that_one_rank_alone_makes_is_that_rank_s_fault() {
    let mut job = Job::grid([1, 1, 4], 5);
    let extra = crate::grid::Call { line: 99, ..job.programs[0][job.place(0, LOSS, 0)] };
    job.programs[0].push(extra);
    let report = analyze_files(&Recorder::DEFAULT.files(&job));
    assert_eq!(gist(&report), "failed; collective-mismatch 0");
    assert!(report.findings[0].summary.contains("/job/train.py:99"));
}

#[test]
fn a_recorder_that_was_off_shows_nothing() {
    let empty = pickle(&json!({"version": "2.4", "pg_config": {}, "pg_status": {}, "entries": []}));
    let report = analyze_files(&[("nccl_trace_rank_0", empty)]);
    assert_eq!(gist(&report), "inconclusive");
    assert!(unwrapped(&report).contains("TORCH_NCCL_TRACE_BUFFER_SIZE=2000"));
}

#[test]
fn a_long_queue_that_still_drains_is_no_hang_though_a_dump_is_missing() {
    let job = Job::grid([1, 1, 4], 5);
    let mut dumps = Recorder { is_timed: true, ..Recorder::DEFAULT }.dumps(&job);
    dumps.remove(3);
    let gist_with_last_completion = |millis_before_dump: u64| {
        for dump in &mut dumps {
            let all = entries(dump);
            let written = all[0]["time_created_ns"].as_u64().unwrap() + 30_000_000_000;
            for entry in &mut all[6..8] {
                entry["time_discovered_completed_ns"] = json!(written - millis_before_dump * 1_000_000);
            }
            for entry in &mut all[8..] {
                entry["state"] = json!("started");
                entry["retired"] = json!(false);
                entry["time_discovered_started_ns"] = json!(written);
                entry["time_discovered_completed_ns"] = Value::Null;
            }
        }
        gist(&analyze_files(&files_of(&dumps)))
    };
    assert_eq!([50, 20_000].map(gist_with_last_completion), ["inconclusive", "failed; rank-died 3"]);
}

#[test]
fn a_hang_that_all_entered_after_a_broadcast_may_come_from_its_root() {
    let mut job = Job::grid([1, 1, 4], 5);
    job.stuck = Some((1, job.place(1, LOSS, 3)));
    let mut dumps = Recorder::DEFAULT.dumps(&job);
    assert!(!unwrapped(&analyze_files(&files_of(&dumps))).contains("roots"));
    for dump in &mut dumps {
        entries(dump)[5]["profiling_name"] = json!("nccl:broadcast");
    }
    assert!(
        unwrapped(&analyze_files(&files_of(&dumps)))
            .contains("different roots to the broadcast at train.py:17")
    );
}

#[test]
fn a_loop_with_one_call_is_held_between_two_of_them() {
    let mut job = Job::grid([1, 1, 1], 5);
    job.groups[0].1 = vec![0, 1, 2];
    job.programs = vec![job.programs[0].clone(); 3];
    job.programs[1].truncate(3);
    assert!(
        unwrapped(&analyze_files(&Recorder::DEFAULT.files(&job)))
            .contains("rank 1 between two calls at train.py:17")
    );
}

#[test]
fn nodes_folders_are_one_job_though_they_hold_an_earlier_one_s_other_ranks() {
    let now = Recorder::DEFAULT.files(&hung([1, 1, 4]));
    let before = Recorder { start: 1_780_000_000, ..Recorder::DEFAULT }.files(&Job::grid([1, 1, 4], 9));
    let mut files = Files::new();
    for (rank, (now, before)) in now.into_iter().zip(before).enumerate() {
        files.push((format!("node{}/rank{rank}", rank / 2), now.1));
        files.push((format!("node{}/rank{rank}", 1 - rank / 2), before.1));
    }
    assert_eq!((gist(&analyze_files(&files)).as_str(), notes(&files).len()), (STRAGGLER, 4));
}
