//! What the other commands and formats make of a table.

use serde_json::json;

use super::*;
use crate::common::{assert_picture_is_current, diff};

#[test]
fn analyze_calls_a_table_healthy_only_if_it_can_judge_it() {
    let good = run(&format!("analyze {GOOD}"));
    assert_eq!(good.status, 0);
    assert!(good.stdout.starts_with("HEALTHY  all_gather reaches 370 GB/s"), "{}", good.stdout);
    let both = run(&format!("analyze {GOOD} {SLOW}")).stdout;
    assert!(both.starts_with("HEALTHY  the bandwidth is as expected in 1 of 2 tables"), "{both}");
    let undecided = run(&format!("analyze {SLOW} --format json")).json();
    assert_eq!(undecided["verdict"], "inconclusive");
    assert!(column(&undecided["unchecked"], "rule").contains(&"bandwidth-low".into()));
    let low = run(&format!("analyze {SLOW} --expect nics=8x400 --format json")).json();
    assert_eq!(
        (&low["verdict"], &low["findings"][0]["rule"], &low["drain"]),
        (&json!("degraded"), &json!("bandwidth-low"), &json!([]))
    );
}

fn bandwidth_changes(done: &Run) -> Vec<String> {
    let comparison = done.json();
    let all = comparison["differences"].as_array().unwrap().iter().filter(|one| one["aspect"] == "bandwidth");
    all.map(|one| format!("{} {}", one["severity"], one["name"]).replace('"', "")).collect()
}

#[test]
fn diff_compares_like_collectives_at_the_sizes_that_both_have() {
    let good = Test::new("all_reduce", 2, 8, 472.0).unnamed() + &Test::new("alltoall", 2, 8, 92.0).unnamed();
    let slower = Test { sizes: 20..=31, ..Test::new("all_reduce", 2, 8, 221.0) };
    let bad = Test::new("alltoall", 2, 8, 91.0).text() + &slower.text();
    assert_eq!(bandwidth_changes(&diff(&good, &bad)), ["warning bus bandwidth of all_reduce at 2 GiB"]);

    let shorter = Test { sizes: 20..=28, ..Test::new("all_reduce", 2, 8, 472.0) };
    assert!(diff(&good, &shorter.text()).json()["same"].as_array().unwrap().contains(&json!("bandwidth")));
    assert_eq!(
        diff(&good, &Test::new("broadcast", 2, 8, 300.0).text()).json()["not_compared"],
        json!(["bandwidth"])
    );
    let other_steps = slower.head() + &slower.row(3 << 30).concat() + "\n";
    assert_eq!(
        bandwidth_changes(&diff(&good, &other_steps)),
        ["warning bus bandwidth of all_reduce at its peak"]
    );
    let fewer_gpus = Test::new("all_reduce", 2, 1, 49.0).text();
    assert_eq!(bandwidth_changes(&diff(&good, &fewer_gpus)), ["note bus bandwidth of all_reduce at 8 GiB"]);
}

#[test]
fn curves_are_named_by_file_and_many_runs_are_a_map() {
    let curves = run(&format!("render bandwidth {GOOD} {SLOW} --nics 8x400")).stdout;
    assert!(
        ["good.txt: 370 GB/s, as-expected", "slow.txt: 188 GB/s, low", "expect 280 to 400 GB/s"]
            .iter()
            .all(|text| curves.contains(text))
    );
    let map = run(&format!("render bandwidth {PAIRS}")).stdout;
    assert!(map.contains(r#"class="alarm">gpu04<"#) && !map.contains(r#"class="alarm">gpu03<"#));
    assert_eq!(run(&format!("render bandwidth {PAIRS} --format dot")).stdout.matches("dir=none").count(), 12);
    assert!(run(&format!("analyze {PAIRS} --format html")).stdout.contains("Bandwidth between hosts"));
    run("render bandwidth samples/composed/site/crash.log").assert_refused("no table of nccl-tests");
}

#[test]
fn text_from_a_table_stays_text() {
    let mut test = Test::new("all_gather", 2, 8, 100.0).on("=<b>H100\x07");
    test.hosts[0] = "=<i>x".into();
    let csv = run_on("bandwidth --format csv", test.text()).stdout;
    assert!(csv.contains("\"'=<i>x,gpu02\",'=<b>H100"), "{csv}");
    assert!(!run_on("bandwidth", test.text()).stdout.contains('\x07'));
    assert!(!run_on("render bandwidth", test.text()).stdout.contains("<b>"));
}

#[test]
fn a_result_that_is_kept_beside_the_runs_is_not_read_as_one() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(SLOW, folder.path().join("slow.txt")).unwrap();
    let path = folder.path().display();
    for format in ["text", "json", "csv", "text"] {
        let done = run(&format!("bandwidth {path} --nics 8x400 --format {format} -o {path}/result.{format}"));
        assert_eq!((done.status, done.stderr.as_str()), (1, ""));
    }
    assert_eq!(run(&format!("bandwidth {path} --format json")).json()["tables"].as_array().unwrap().len(), 1);
}

#[test]
fn topo_prints_the_bands_of_its_machine() {
    let dump = "samples/simulated/topo/hgx-h100.xml";
    let expected = &run(&format!("topo {dump} --format json")).json()["expected_busbw"];
    assert_eq!(column(expected, "limit"), ["nvlink", "nvlink", "network"]);
    assert_eq!(column(expected, "to"), ["450.0", "700.0", "400.0"]);
    assert!(run(&format!("topo {dump}")).stdout.contains("280 to 400 GB/s"));
}

#[test]
fn the_pictures_in_the_docs_are_current() {
    for (inputs, name) in [(format!("{GOOD} {SLOW}"), "curves"), (PAIRS.to_owned(), "hosts")] {
        let command = format!("render bandwidth {inputs} --nics 8x400");
        assert_picture_is_current(&command, &format!("docs/images/bandwidth-{name}.svg"));
    }
}
