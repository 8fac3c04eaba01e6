//! The views of topology and graph files.

use crate::{draw, run_on};

const TOPOLOGIES: &str = "samples/simulated/topo";

#[test]
fn every_sample_machine_is_drawn_within_a_screen() {
    let files =
        std::fs::read_dir(TOPOLOGIES).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    for file in files.filter(|file| file.ends_with(".xml")) {
        for view in ["topo", "matrix"] {
            let svg = draw(&format!("{view} {file}"), "");
            assert!(
                svg.has("GPU0") && svg.size.0 <= 1500 && svg.size.1 <= 1200,
                "{view} {file}: {:?}",
                svg.size
            );
        }
    }
}

#[test]
fn a_machine_has_its_nodes_speeds_and_nvlinks() {
    let svg = draw(&format!("topo {TOPOLOGIES}/hgx-h100.xml"), "");
    for label in ["NUMA 1", "PCIe switch", "mlx5_7", "400 Gb/s", "Gen5 x16", "NVSwitch", "×18"] {
        assert!(svg.has(label), "{label}");
    }
    assert!(svg.red.is_empty());
}

#[test]
fn only_the_degraded_gpus_of_the_degraded_file_are_red() {
    let svg = draw(&format!("topo {TOPOLOGIES}/hgx-h100.xml {TOPOLOGIES}/hgx-h100-degraded.xml"), "");
    let red: Vec<_> = svg.red.iter().filter(|label| label.starts_with("GPU")).collect();
    assert_eq!(red, ["GPU2", "GPU5", "GPU5"]);
}

#[test]
fn identical_hosts_of_a_domain_are_drawn_once() {
    let svg = draw(&format!("topo {TOPOLOGIES}/gb200-2-trays.xml"), "");
    assert!(svg.has("hosts 0-1: 2 identical hosts") && svg.has("C2C") && svg.says("a domain of 8 GPUs"));
    assert_eq!(svg.labels.iter().filter(|label| *label == "GPU0").count(), 2);
}

#[test]
fn a_matrix_has_the_path_types() {
    let svg = draw(&format!("matrix {TOPOLOGIES}/hgx-h100.xml"), "");
    assert!(
        ["GPU0 → GPU7: NVL", "GPU0 → mlx5_0: PIX", "GPU0 → mlx5_7: SYS"].iter().all(|cell| svg.tells(cell))
    );
}

#[test]
fn nvidia_smi_gives_a_machine_too() {
    assert!(draw("topo samples/composed/host/topo-m.txt", "").says("Inferred from the nvidia-smi matrix"));
}

#[test]
fn a_graph_file_gives_rings() {
    let channel = r#"<channel><net dev="0"/><gpu dev="1"/><gpu dev="0"/><net dev="1"/></channel>"#;
    let file = format!(
        "<graphs version=\"1\">\n<graph id=\"0\" pattern=\"4\">\n{channel}\n{channel}\n</graph>\n</graphs>\n"
    );
    let svg = draw("ring", &file);
    assert!(
        svg.has("On channels 0-1")
            && svg.tells("GPU1 → GPU0")
            && svg.tells("out by NIC1")
            && svg.has("other hosts")
    );
}

#[test]
fn dot_nests_the_devices() {
    let dot = run_on(&format!("render topo {TOPOLOGIES}/hgx-h100.xml --format dot"), "").stdout;
    assert_eq!(["subgraph cluster", "NVLink ×18"].map(|part| dot.matches(part).count()), [1 + 2 + 8, 8]);
}
