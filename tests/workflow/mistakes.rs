//! What a new user leaves out, mistypes or gives to the wrong command.

use std::fs;

use crate::common::{folder_of, unwrapped};
use crate::{HEALTHY, NO_GDR, run, text_of};

const HANG: &str = "samples/captured/hang";
const WEEK: &str = "samples/composed/week.tar.gz";

#[test]
fn a_wrong_command_or_flag_gets_the_right_one() {
    run(HANG).assert_refused(&format!("`ncclscope analyze {HANG}`"));
    run("hang job.log").assert_refused("`ncclscope analyze LOG`");
    run("analyse job.log").assert_refused("'analyze'");
    run("jobs logs --json").assert_refused("`--format json`");
    run("analyze run.txt --nics 8x400").assert_refused("`ncclscope bandwidth` takes it");
}

#[test]
fn a_stream_that_was_left_out_is_named_at_the_top() {
    let folder = folder_of(&[("train-4242.out", text_of(HEALTHY)), ("train-4242.err", "Killed\n".into())]);
    let out = folder.path().join("train-4242.out").display().to_string();
    let report = run(&format!("analyze {out}")).stdout;
    assert!(report.lines().next().unwrap().ends_with("other stream was not read"), "{report}");

    let text = run(&format!("jobs {out}")).stdout;
    assert!(text.contains("other streams were not given") && text.contains("train-4242.err"), "{text}");
    let json = run(&format!("jobs {out} --format json"));
    assert_eq!(json.json()["unread_streams"][0], out.replace(".out", ".err"));
    assert!(json.stderr.contains("train-4242.err"));
    let whole = run(&format!("jobs {} --format json", folder.path().display()));
    assert_eq!(whole.json()["unread_streams"], serde_json::json!([]));
}

#[test]
fn analyze_sends_many_jobs_to_the_command_for_them() {
    assert!(run(&format!("analyze {WEEK}")).stdout.contains("`ncclscope jobs`"));
    assert!(!run(&format!("analyze {NO_GDR}")).stdout.contains("`ncclscope jobs`"));
}

#[test]
fn an_empty_list_of_jobs_says_why() {
    let text = run(&format!("jobs {WEEK} --since 2030-01-01")).stdout;
    assert!(text.contains("ran from 2026-03-02"), "{text}");
    let empty = tempfile::tempdir().unwrap();
    assert!(run(&format!("jobs {}", empty.path().display())).stderr.contains("no job's output"));
}

#[test]
fn causes_that_do_not_fit_are_counted_by_their_rule() {
    let job = |name: &str| {
        let log = format!("[rank0]: Traceback (most recent call last):\n[rank0]: {name}Error: bad\n");
        (format!("{name}.out"), log)
    };
    let names = ["Key", "Type", "Value", "Index", "Name", "Import", "Lookup", "Syntax", "Memory", "Buffer"];
    let folder = folder_of(&names.map(job));
    let text =
        |limit: u32| unwrapped(&run(&format!("jobs {} --limit {limit}", folder.path().display())).stdout);
    assert!(text(1).contains("2 rarer causes not shown: rank-application-error in 2 jobs"), "{}", text(1));
    assert!(!text(0).contains("not shown"));
}

#[test]
fn dumps_of_any_name_belong_to_the_job_beside_them() {
    let dump = |rank: u32| {
        let content = fs::read(format!("{HANG}/dumps/comm_lib_trace_rank_{rank}")).unwrap();
        (format!("train/dumps/step_7_{rank}.pkl"), content)
    };
    let log = ("train/job.log.gz".to_owned(), fs::read(format!("{HANG}/job.log.gz")).unwrap());
    let folder = folder_of(&(0..8).map(dump).chain([log]).collect::<Vec<_>>());
    let report = run(&format!("jobs {} --format json", folder.path().display())).json();
    assert_eq!(report["total_jobs"], 1);
    assert_eq!(report["jobs"][0]["root_cause"], "rank-straggler");
}

#[test]
fn ranks_of_a_part_of_the_job_are_called_so() {
    assert!(run(&format!("show ranks {HANG}")).stderr.contains("not the job's"));
    assert_eq!(run(&format!("show ranks {HEALTHY}")).stderr, "");
}

#[test]
fn a_nics_speed_may_be_in_bytes() {
    for nics in ["8x50GB/s", "8x400GB/s", "8x400Gb/s"] {
        let text = run(&format!("bandwidth samples/composed/bandwidth/slow.txt --nics {nics}")).stdout;
        assert!(text.contains("8 x 400 Gb/s"), "{text}");
    }
}

#[test]
fn a_suggested_command_names_the_archive_and_not_its_member() {
    let table = fs::read("samples/composed/bandwidth/slow.txt").unwrap();
    let mut header = tar::Header::new_gnu();
    header.set_size(table.len() as u64);
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, "runs/slow.txt", &table[..]).unwrap();
    let folder = folder_of(&[("runs.tar", archive.into_inner().unwrap())]);
    let report = run(&format!("bandwidth {}/runs.tar --format json", folder.path().display())).json();
    let command = report["tables"][0]["settle"]["command"].as_str().unwrap();
    assert!(run(command.strip_prefix("ncclscope ").unwrap()).stdout.starts_with("LOW"), "{command}");
}
