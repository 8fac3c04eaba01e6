//! The shapes that a table takes on its way from nccl-tests to a file.

use super::*;
use crate::job_tools::read;
use crate::types::Text;

const HEAD: &str = "\
# Collective test starting: all_gather_perf
# nThread 1 nGpus 1 minBytes 1048576 maxBytes 2097152 step: 2(factor)
#  Rank  0 Group  0 Pid 9 on n1.lan device  0 [0000:18:00] NVIDIA H200
#  Rank  1 Group  0 Pid 7 on n2.lan device  0 [0000:18:00] NVIDIA H200
#    size   count   type  redop  root   time  algbw  busbw #wrong   time  algbw  busbw #wrong
";
const ROWS: &str =
    "  1048576  131072  float   none    -1   52.4  20.00  10.00      0   47.7  22.00  11.00      0
  2097152  262144  float   none    -1   69.9  30.00  15.00      0   65.5  32.00  16.00      0
";
const FOOT: &str = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 13\n";
const SPEEDS: [f64; 4] = [10.0, 11.0, 15.0, 16.0];

fn tables(text: &str) -> Vec<Benchmark> {
    read(&Text::new("paste", text)).benchmarks
}

fn speeds(table: &Benchmark) -> Vec<f64> {
    table.rows.iter().flat_map(|row| row.value.timings()).map(|timing| timing.bus_bandwidth).collect()
}

fn whole() -> String {
    [HEAD, ROWS, FOOT].concat()
}

#[test]
fn any_prefix_is_passed_over() {
    for prefix in [
        "2025-03-14T09:12:44.120Z ",
        "[2025-03-14 09:12:44] ",
        "Mar 14 09:12:44 n1 slurmd[311]: ",
        "[1,0]<stdout>:",
        "Fri Mar 14 09:12:44 2025[1,0]<stdout>:",
        "[prterun-n1-311@1,0]<stdout>: ",
        " 0: ",
        "n1: ",
        "[pod/launcher-x7/mpi] ",
        "(task, pid=311) ",
        "1741943564.12 ",
    ] {
        let text: String = whole().repeat(2).lines().map(|line| format!("{prefix}{line}\n")).collect();
        let found = tables(&text);
        assert_eq!(found.len(), 2, "{prefix}");
        assert!(found.iter().all(|table| speeds(table) == SPEEDS && table.ranks.len() == 2), "{prefix}");
    }
}

#[test]
fn a_paste_may_lose_its_hashes_its_head_or_all_but_the_rows() {
    let without_hashes = tables(&whole().replace('#', ""));
    assert_eq!(without_hashes[0].ranks.len(), 2);
    for text in [whole().replace('#', ""), [ROWS, FOOT].concat(), ROWS.into(), ROWS.replace("  ", "\t")] {
        assert_eq!(tables(&text).iter().map(speeds).collect::<Vec<_>>(), [SPEEDS], "{text}");
    }
}

#[test]
fn other_numbers_beside_a_type_are_no_row() {
    for text in [
        "layer 4096 1024 float 12.5 88.00 91.00 0",
        "  job.log:7  1048576 131072 float none -1 52.4 20.00 10.00 0",
    ] {
        assert_eq!(tables(text), [], "{text}");
    }
}

#[test]
fn a_number_that_the_end_of_the_file_cuts_is_not_trusted() {
    let text = [HEAD, ROWS].concat();
    let table = &tables(&text[..text.len() - "6.00      0\n".len()])[0];
    assert_eq!(speeds(table), SPEEDS[..3]);
    assert!(!table.is_unfinished() && tables(HEAD)[0].is_unfinished());
}

#[test]
fn old_releases_have_no_root_and_an_error_in_place_of_a_count() {
    let rows = "8589934592 2147483648 float sum 64427 133.33 233.32 2e-07* 63896 134.44 235.26 4e-07\n\
                8589934592 2147483648 float 0 36896 232.81 232.81 0e+00 36599 234.70 234.70 1e+00\n";
    let table = &tables(rows)[0];
    let [reduction, broadcast] = [&table.rows[0].value, &table.rows[1].value];
    assert_eq!(
        (reduction.operator, reduction.root, reduction.bus_bandwidth()),
        (Operator::Reduces, Root::Blank, 235.26)
    );
    assert_eq!(
        (broadcast.operator, broadcast.root, broadcast.bus_bandwidth()),
        (Operator::Blank, Root::Rank, 234.7)
    );
    assert_eq!([reduction, broadcast].map(|row| row.in_place.unwrap().wrong), [Some(0), Some(1)]);
}

#[test]
fn statistics_and_timestamps_are_no_timings() {
    let row = "1048576 131072 float none -1 52.4 20.00 10.00 0 51.00 60.00 59.00 2.10 \
               47.7 22.00 11.00 0 46.00 55.00 54.00 1.90  2026-03-04 09:12:44";
    assert_eq!(speeds(&tables(row)[0]), SPEEDS[..2]);
}

#[test]
fn hosts_that_write_at_once_are_kept_apart_by_their_labels() {
    let text: String =
        whole().lines().flat_map(|line| ["n1", "n3"].map(|host| format!("{host}: {line}\n"))).collect();
    let found = tables(&text);
    assert_eq!(
        found.iter().map(|table| (speeds(table), table.ranks.len())).collect::<Vec<_>>(),
        [(SPEEDS.to_vec(), 2), (SPEEDS.to_vec(), 2)]
    );
}

/// How many lines after the text's last one are wanted.
fn reach_after(text: &str) -> u64 {
    let text = Text::new("paste", text);
    let mut dispatcher = crate::job_tools::Dispatcher::default();
    for line in &text.lines {
        dispatcher.offer(&text.file, line, true);
    }
    dispatcher.wanted_until().saturating_sub(text.lines.last().unwrap().number)
}

#[test]
fn a_table_that_has_ended_wants_no_more_lines() {
    let open = [HEAD, ROWS].concat();
    for end in [FOOT, "n1: Test NCCL failure common.cu:401 'unhandled system error'\n"] {
        assert_eq!(reach_after(&[&open, end].concat()), 0, "{end}");
    }
    assert_eq!(reach_after(&open), text::REACH);
    assert_eq!(reach_after(&(open + &"step 7 loss 2.50 in half the time\n".repeat(10))), text::REACH - 10);
}

#[test]
fn the_environment_goes_even_if_it_is_cut_or_holds_brackets() {
    let start = r#"{"start_time":"now","args":["x_perf"],"env":["#;
    for (rest, left) in
        [("\"A=]\\\"\",\n\"KEY=secret\"],\"config\":{}}", "\n],\"config\":{}}"), ("\"KEY=secr", "")]
    {
        assert_eq!(without_environment([start, rest].concat().as_bytes()), [start, left].concat().as_bytes());
    }
}
