//! The views of a log.

use crate::common::assert_picture_is_current;
use crate::logs::{Job, with_markup};
use crate::{HEALTHY, NO_GDR, draw, run_on};

const VIEWS: [&str; 4] = ["ring", "tree", "matrix", "timing"];

#[test]
fn the_readme_picture_is_current() {
    assert_picture_is_current(&format!("render ring {NO_GDR}"), "docs/images/ring.svg");
}

#[test]
fn a_ring_has_its_ranks_in_order_and_equal_channels_once() {
    let svg = draw(&format!("ring {NO_GDR}"), "");
    let ranks: Vec<u32> = svg.labels.iter().filter_map(|label| label.parse().ok()).take(16).collect();
    assert_eq!(ranks, [0, 7, 6, 5, 4, 3, 2, 1, 9, 8, 15, 14, 13, 12, 11, 10]);
    assert!(svg.has("On channels 0,8") && svg.has("channels 1,9"));
    assert!(svg.tells("rank 1 → rank 9: network through host memory\nout by mlx5_1\nin by mlx5_2"));
    assert!(svg.tells("rank 0 → rank 7: P2P"));
}

#[test]
fn red_means_a_finding() {
    for view in VIEWS {
        let (faulty, healthy) =
            (draw(&format!("{view} {NO_GDR}"), ""), draw(&format!("{view} {HEALTHY}"), ""));
        assert!(faulty.is_red("gpu02") && !faulty.is_red("gpu01") && faulty.has("has a finding"), "{view}");
        assert!(healthy.red.is_empty() && !healthy.source.contains("class=\"sign\""), "{view}");
    }
}

#[test]
fn a_finding_on_every_host_does_not_hide_the_host_with_its_own() {
    let log = Job { is_faulty: |_| true, ..Job::new(8, 1) }.log();
    let svg =
        draw("ring", &(log + "gpu0005:100:100 [0] enqueue.cc:47 NCCL WARN Cuda failure 'out of memory'\n"));
    assert_eq!(svg.red.iter().filter(|label| label.starts_with("gpu")).collect::<Vec<_>>(), ["gpu0005"]);
    assert!(svg.says("Warnings, not marked: gdr-"));
}

#[test]
fn the_bytes_do_not_depend_on_the_run_or_the_threads() {
    for view in VIEWS {
        let [one, four] =
            [1, 4].map(|threads| draw(&format!("{view} {NO_GDR} --threads {threads}"), "").source);
        assert!(one == four, "{view}");
    }
}

#[test]
fn every_size_fits_a_screen_and_names_the_faulty_host() {
    for (hosts, gpus) in [(2, 1), (4, 8), (32, 1), (32, 8), (1024, 2)] {
        let log = Job { is_faulty: |host| host == 1, ..Job::new(hosts, gpus) }.log();
        for view in VIEWS {
            let svg = draw(view, &log);
            assert!(svg.size.0 <= 1500 && svg.size.1 <= 1500, "{view} of {hosts} hosts: {:?}", svg.size);
            assert!(svg.is_red("gpu0001") && svg.says("gpu0000"), "{view} of {hosts} hosts");
        }
    }
}

#[test]
fn a_large_ring_folds_healthy_stretches_and_opens_the_faulty_host() {
    let svg = draw("ring", &Job { is_faulty: |host| host == 777, ..Job::new(1024, 2) }.log());
    assert!(svg.has("gpu[0001-0776]") && svg.has("gpu[0778-1023]") && svg.is_red("gpu0777"));
    assert!(svg.has("1554") && svg.has("1555") && !svg.has("1556"));
}

#[test]
fn faults_on_every_other_host_still_fold() {
    let log = Job { is_faulty: |host| host % 2 == 1, ..Job::new(256, 1) }.log();
    assert!(draw("ring", &log).says("on 128 of 255"));
    assert!(draw("tree", &log).size.1 < 1500);
}

#[test]
fn both_trees_are_drawn_with_arrows_to_their_roots() {
    let svg = draw("tree", &Job::new(4, 2).log());
    assert!(svg.has("First tree, on channel 0") && svg.has("Second tree, on channel 1"));
    for link in ["rank 4 → rank 0", "rank 6 → rank 4", "rank 2 → rank 6", "rank 0 → rank 2"] {
        assert!(svg.tells(&format!("{link}: network with GPUDirect RDMA")), "{link}");
    }
}

#[test]
fn what_is_not_in_the_log_is_dotted() {
    let log = Job { is_logged: |host| host == 0, ..Job::new(2, 4) }.log();
    for view in ["ring", "tree", "matrix"] {
        let svg = draw(view, &log);
        assert!(
            svg.says("8 ranks, 4 of them in this log") && svg.source.contains("class=\"absent"),
            "{view}"
        );
    }
    let ring = draw("ring", &log);
    assert!(ring.tells("rank 7 → rank 0: network") && ring.tells("rank 5 → rank 6: order not in this log"));
}

#[test]
fn scattered_hosts_of_a_large_job_fit_too() {
    let log = Job { is_logged: |host| host % 7 == 0, ..Job::new(1024, 2) }.log();
    for view in VIEWS {
        let svg = draw(view, &log);
        assert!(svg.size.0 <= 1500 && svg.size.1 <= 1500 && svg.says("gpu0000"), "{view}: {:?}", svg.size);
    }
}

#[test]
fn a_tree_that_loops_is_still_drawn() {
    let log = Job::new(2, 1).log().replace("[0] 1/-1/-1->0->-1", "[0] 1/0/-1->0->1");
    assert!(draw("tree", &log).has("gpu0001"));
}

#[test]
fn a_late_rank_is_named() {
    let svg = draw("timing", &Job { late: Some(300), ..Job::new(64, 8) }.log());
    assert!(svg.says("1. rank 300 on gpu0037: bootstrap took 0.10 s against a median of 5.00 s"));
    assert!(svg.red.is_empty());
}

#[test]
fn a_benchmark_table_gives_a_bandwidth_chart() {
    let svg = draw("timing samples/composed/rules/benchmark-wrong-results.near-miss.txt", "");
    assert!(svg.says("near-miss.txt: 13 GB/s, unknown") && svg.tells("near-miss.txt\n1 MiB: 12.96 GB/s"));
}

#[test]
fn flags_choose_the_channel_and_the_communicator() {
    let svg = draw(&format!("ring {NO_GDR} --channel 9"), "");
    assert!(svg.has("On channel 9") && svg.tells("rank 0 → rank 10") && !svg.has("The other rings"));
    let other = Job { name: |host| format!("cpu{host}"), ..Job::new(2, 1) }.log().replace("abc123", "def456");
    let log = other + &Job::new(2, 2).log();
    assert!(draw("ring", &log).has("gpu0000") && draw("ring --comm 0xdef", &log).has("cpu0"));
}

#[test]
fn with_nothing_to_draw_it_says_what_to_collect() {
    let log = Job::new(2, 1).log();
    for (arguments, input, advice) in [
        ("ring", "hello\n", "NCCL_DEBUG=INFO"),
        ("tree", "hello\n", "`Trees` lines"),
        ("matrix", "hello\n", "NCCL_TOPO_DUMP_FILE"),
        ("timing", "hello\n", "`Init timings`"),
        ("topo", &log, "NCCL_TOPO_DUMP_FILE"),
        ("ring --channel 5", &log, "the inputs have channels 0-1"),
        ("tree --channel 4000000000", &log, "the inputs have channels 0-1"),
        ("ring --comm 0x9", &log, "show comms"),
        ("timing --channel 0", &log, "--channel is for"),
    ] {
        let done = run_on(&format!("render {arguments}"), input);
        assert!(
            done.status == 2 && done.stdout.is_empty() && done.stderr.contains(advice),
            "{arguments}: {}",
            done.stderr
        );
    }
}

#[test]
fn markup_in_a_log_stays_text() {
    assert!(draw("ring", &with_markup()).has("<b>&\"x\\N"));
    assert!(
        run_on("render ring --format dot", with_markup()).stdout.contains(r#"label="NET <b>&amp;\"x\\N""#)
    );
}

#[test]
fn a_huge_communicator_with_one_logged_rank_is_drawn() {
    let log = Job { is_logged: |host| host == 0, ..Job::new(1 << 19, 8) }.log();
    for view in VIEWS {
        assert!(draw(view, &log).says("4,194,304 ranks, 8 of them in this log"), "{view}");
    }
}

#[test]
fn dot_has_the_hosts_as_clusters_and_every_link() {
    let dot = run_on("render ring --format dot", Job { is_faulty: |host| host == 1, ..Job::new(2, 2) }.log())
        .stdout;
    assert!(dot.starts_with("digraph ") && dot.contains(r#"graph [label="gpu0001\n(!) gdr-"#), "{dot}");
    assert_eq!(
        [" -> ", "label=\"P2P\"", "label=\"NET mlx5_0\""].map(|part| dot.matches(part).count()),
        [4, 2, 2]
    );
}
