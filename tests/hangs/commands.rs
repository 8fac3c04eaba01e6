//! `render waits`, `show ops`, `summarize` and `redact` on dumps.

use std::path::Path;

use crate::common::{assert_picture_is_current, column, folder_of, run};
use crate::dumps::hung;
use crate::grid::{GRADIENTS, Job};
use crate::recorder::Recorder;

const CAPTURED: &str = "samples/captured/hang";

#[test]
fn the_captured_hang_leads_to_the_lines_around_the_culprit() {
    let report = run(&format!("analyze {CAPTURED} --format json")).json();
    let finding = &report["findings"][0];
    assert_eq!(
        (finding["rule"].as_str(), finding["ranks"].to_string()),
        (Some("rank-straggler"), "[6]".into())
    );
    assert!(
        finding["fix"].as_str().unwrap().contains("last call, at train.py:40, and its next, at train.py:29"),
        "{finding}"
    );
    assert!(finding["detail"].as_str().unwrap().contains("rank 0, the first to time out, waits for rank 2"));
    assert!(finding["evidence"][0]["file"].as_str().unwrap().ends_with("comm_lib_trace_rank_6"));
    assert!(finding["evidence"][0]["text"].as_str().unwrap().starts_with("record 11: "));
}

#[test]
fn the_picture_folds_alike_ranks_and_has_one_red_box() {
    let folder = folder_of(&Recorder { ring: 12, ..Recorder::DEFAULT }.files(&hung([8, 4, 8])));
    let svg = run(&format!("render waits {}", folder.path().display())).stdout;
    assert_eq!(svg.matches("<rect class=\"fault\"").count(), 1);
    assert!((1..12).contains(&svg.matches("<rect class=\"box\"").count()) && svg.contains(">rank 2</text>"));
    let dot = run(&format!("render waits {} --format dot", folder.path().display())).stdout;
    assert!(dot.contains("w1_0 -> w0_0"));
}

#[test]
fn the_page_opens_on_the_waits_only_for_a_hang() {
    let first_view = |input: &str| {
        let page = run(&format!("analyze {input} --format html")).stdout;
        page.split("<figure data-view=\"").nth(1).unwrap().split('"').next().unwrap().to_owned()
    };
    assert_eq!(
        [CAPTURED, "samples/simulated/jobs/healthy-h100-2x8.log.gz"].map(first_view),
        ["Waits", "Ring"]
    );
    run("render waits samples/simulated/jobs/healthy-h100-2x8.log.gz").assert_refused("no rank that waits");
}

#[test]
fn ops_lines_the_ranks_up_around_the_first_difference() {
    let mut job = Job::grid([1, 1, 4], 9);
    for step in [4, 7] {
        let place = job.place(1, GRADIENTS, step);
        job.programs[1][place].size = 19;
    }
    let folder = folder_of(&Recorder::DEFAULT.files(&job));
    let rows = run(&format!("show ops {} --format json", folder.path().display())).json();
    assert_eq!(column(&rows, "number"), ["3", "4", "5", "5", "6", "7"]);
    assert_eq!(column(&rows, "ranks")[2..4], ["0,2-3", "1"]);
    assert_eq!([&column(&rows, "input")[3], &column(&rows, "differs")[3]], ["[19]", "true"]);
}

#[test]
fn a_summary_has_format_2_only_for_recordings_and_gives_the_same_report() {
    let folder = tempfile::tempdir().unwrap();
    let summary = folder.path().join("job.ncclsum");
    let format_of = |input: &str| {
        assert_eq!(run(&format!("summarize {input} -o {}", summary.display())).status, 0);
        let text = zstd::decode_all(std::fs::File::open(&summary).unwrap()).unwrap();
        text["{\"ncclscope_summary\":".len()]
    };
    assert_eq!(format_of(&format!("{CAPTURED}/job.log.gz")), b'1');
    let rules = ["collective-deadlock", "gpu-kernel-stuck", "rank-slow"]
        .map(|rule| format!("samples/composed/rules/{rule}.fires"));
    for input in rules.iter().map(String::as_str).chain([CAPTURED]) {
        assert_eq!(format_of(input), b'2');
        let report = |input: &str| run(&format!("analyze {input} --format json")).json();
        assert_eq!(report(&summary.to_string_lossy()), report(input), "{input}");
    }
}

#[test]
fn a_folder_s_pickles_are_read_if_they_are_dumps() {
    let mut files = Recorder::DEFAULT.files(&hung([1, 1, 4]));
    files.iter_mut().for_each(|(name, _)| *name += ".pkl");
    files.push(("dumps/random_states_0.pkl".into(), b"\x80\x02ctorch\nGenerator\n.".to_vec()));
    let folder = folder_of(&files);
    let report = run(&format!("analyze {} --format json", folder.path().display())).json();
    assert_eq!(report["root_cause"], "rank-straggler");
    assert_eq!(column(&report["inputs"], "kinds")[3..], ["[flight-recorder]", "[]"]);
}

#[test]
fn redact_refuses_dumps() {
    run(&format!("redact {CAPTURED}/dumps/comm_lib_trace_rank_0"))
        .assert_refused("a flight-recorder dump cannot be redacted");
}

#[test]
fn the_manual_s_picture_is_current() {
    assert_picture_is_current(&format!("render waits {CAPTURED}"), "docs/images/waits.svg");
}

#[test]
fn nodes_summaries_are_one_job_whether_or_not_they_share_a_disk() {
    let dump = |rank: usize| format!("{CAPTURED}/dumps/comm_lib_trace_rank_{rank}");
    for (shares, hosts) in [([0..4, 4..8], "[gpu02]"), ([0..8, 0..8], "[]")] {
        let folder = tempfile::tempdir().unwrap();
        for (node, ranks) in ["gpu01", "gpu02"].into_iter().zip(shares) {
            let dumps = ranks.map(dump).collect::<Vec<_>>().join(" ");
            let output = folder.path().join(format!("{node}.ncclsum"));
            assert_eq!(run(&format!("summarize --name {node} {dumps} -o {}", output.display())).status, 0);
        }
        let report = run(&format!("analyze {} --format json", folder.path().display())).json();
        assert_eq!(report["runs"].as_array().unwrap().len(), 1);
        assert_eq!(column(&report["findings"], "ranks"), ["[6]"]);
        assert_eq!(column(&report["findings"], "hosts"), [hosts]);
    }
}

#[test]
fn an_earlier_job_s_dump_on_another_node_does_not_displace_the_rank_s_own() {
    let now = Recorder::DEFAULT.files(&hung([1, 1, 4]));
    let before = Recorder { start: 1_780_000_000, ..Recorder::DEFAULT }.files(&Job::grid([1, 1, 4], 9));
    let summaries = tempfile::tempdir().unwrap();
    let disk = tempfile::tempdir().unwrap();
    for (node, files) in
        [("gpu01", [&now[0], &now[1], &before[2]]), ("gpu02", [&before[1], &now[2], &now[3]])]
    {
        let path = |name: &str| disk.path().join(Path::new(name).file_name().unwrap());
        files.iter().for_each(|(name, bytes)| std::fs::write(path(name), bytes).unwrap());
        let (input, output) = (disk.path().display(), summaries.path().display());
        assert_eq!(run(&format!("summarize --name {node} {input} -o {output}")).status, 0);
        files.iter().for_each(|(name, _)| std::fs::remove_file(path(name)).unwrap());
    }
    let report = run(&format!("analyze {} --format json", summaries.path().display())).json();
    assert_eq!(report["runs"].as_array().unwrap().len(), 1);
    assert_eq!(["ranks", "hosts"].map(|field| column(&report["findings"], field)), [["[2]"], ["[gpu02]"]]);
}

/// The file stays as it is, since every later release must read it.
#[test]
fn a_stored_summary_of_format_2_is_read() {
    let report = run("analyze samples/composed/summaries/format-2.ncclsum --format json").json();
    assert_eq!(column(&report["findings"], "rule"), ["collective-deadlock", "rank-slow"]);
}

#[test]
fn jobs_counts_a_log_and_its_dumps_once() {
    let report = run(&format!("jobs {CAPTURED} --format json")).json();
    assert_eq!(column(&report["jobs"], "root_cause"), ["rank-straggler"]);
}

#[test]
fn an_excerpt_of_a_large_job_draws_the_unseen_ranks_without_a_count() {
    let log: String = [9000, 9001].map(|rank| crate::common::watchdog_timeout(rank, 812, 4096)).concat();
    let picture = crate::common::run_on("render waits", log).stdout;
    assert!(picture.contains("most ranks") && !picture.contains("Not drawn"), "{picture}");
}
