//! `topo` against the answers of NCCL's own code.

use serde_json::Value;

use crate::{column, run_on, sample};

#[test]
fn paths_are_those_that_nccl_finds() {
    let answers = std::fs::read_to_string("samples/simulated/topo/answers.txt").unwrap();
    for line in answers.lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        let report = run_on(&format!("topo --format json --nccl {}", words[1]), sample(words[0])).json();
        let (table, keys, fields) = match words[2] {
            "gpu" => ("gpu_gpu", ["from_rank", "to_rank"], &["type", "bw", "p2p"][..]),
            _ => ("gpu_net", ["rank", "net_dev"], &["type", "bw", "final_type", "gdr"][..]),
        };
        let mut rows = report[table].as_array().unwrap().clone();
        rows.sort_by_key(|row| keys.map(|key| row[key].as_u64()));
        let field = |value: &Value| match value {
            Value::Bool(flag) => u8::from(*flag).to_string(),
            Value::Number(number) => format!("{:.1}", number.as_f64().unwrap()),
            other => other.as_str().unwrap().to_owned(),
        };
        let cell = |row: &Value| fields.iter().map(|name| field(&row[name])).collect::<Vec<_>>().join("/");
        assert_eq!(rows.iter().map(cell).collect::<Vec<_>>(), words[3..], "{:?}", &words[..3]);
    }
}

#[test]
fn text_fits_eighty_columns() {
    for name in ["dgx1-v100", "hgx-a100", "gb200-2-trays", "gh200-quad", "l40s-2socket-switch-nics"] {
        for command in ["topo", "topo --rank 1", "place", "place --gpus 2", "trim --list"] {
            let done = run_on(command, sample(name));
            let widest = done.stdout.lines().map(|line| line.chars().count()).max();
            assert!(widest.is_some_and(|width| width <= 80), "{command} {name}:\n{}", done.stdout);
        }
    }
}

#[test]
fn one_rank_of_a_domain() {
    let report = run_on("topo --rank 6 --format json", sample("gb200-2-trays")).json();
    assert_eq!(column(&report["gpus"], "cores"), ["72-143"]);
    assert_eq!(column(&report["gpus"], "nearest_nets"), ["[mlx5_2,mlx5_3]"]);
    assert!(run_on("topo --rank 8", sample("gb200-2-trays")).stderr.contains("0-7"));
}

#[test]
fn settings_that_do_nothing_are_named() {
    let ignored = run_on("topo --set NCCL_P2P_LEVEL=NODE", sample("hgx-h100"));
    assert!(ignored.status == 0 && ignored.stderr.contains("changes nothing"));
    let misspelt = run_on("topo --set NCCL_P2P_LEVL=PIX", sample("hgx-h100"));
    assert!(misspelt.status == 2 && misspelt.stderr.contains("did you mean NCCL_P2P_LEVEL"));
}

#[test]
fn names_from_the_file_cannot_steer_the_terminal() {
    let hostile = sample("hgx-h100").replace("mlx5_0", "mlx5_0\u{7}\u{9b}2J");
    for command in ["topo", "topo --rank 0", "place", "check"] {
        let printed = run_on(command, &hostile).stdout;
        assert!(printed.contains("mlx5_0") && !printed.contains(['\u{7}', '\u{9b}']), "{command}");
    }
}
