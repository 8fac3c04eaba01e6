//! AMD's machines.

use crate::{column, composed, edited, run_on};

#[test]
fn an_amd_hosts_pair_is_one_of_devices_from_2_30() {
    let across = |version: &str| {
        let report = run_on(
            &format!("topo --format json --rank 0 --nccl {version}"),
            composed("amd-two-gpus-four-ranks"),
        );
        report.json()["gpu_gpu"][1]["p2p"].clone()
    };
    assert_eq!([across("2.29.7"), across("2.30.7")], [false, true]);
}

#[test]
fn the_dies_of_an_mi250_differ_by_design() {
    let board = composed("mi250");
    assert_eq!(run_on("analyze --format json", &board).json()["verdict"], "healthy");
    let link = |bus: &str| format!("<xgmi target=\"0000:{bus}:00.0\" count=\"1\" tclass=\"0x038000\"/>");
    let broken = edited(&edited(&board, &format!("{}</gpu>", link("31")), "</gpu>"), &link("11"), "");
    let report = run_on("analyze --format json", broken).json();
    assert_eq!(column(&report["findings"], "ranks"), ["[0,2]"]);
}

#[test]
fn amds_machines_are_described_in_amds_terms() {
    let board = composed("mi250");
    let broken = board.replacen("count=\"2\"", "count=\"0\"", 1);
    let trimmed = run_on("trim", &board);
    for (text, wanted) in [
        (run_on("topo", &board).stdout, "rocm-smi"),
        (run_on("place --gpus 2 --format mpirun", &board).stdout, "-x ROCR_VISIBLE_DEVICES"),
        (run_on("analyze", broken).stdout, "XGMI links"),
        (run_on("check", trimmed.stdout).stdout, "OK  RCCL"),
        (trimmed.stderr, "XGMI"),
    ] {
        assert!(text.contains(wanted), "{text}");
        assert!(
            ["nvidia", "NVL", "CUDA", "Fabric Manager"].iter().all(|word| !text.contains(word)),
            "{text}"
        );
    }
}
