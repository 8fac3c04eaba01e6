//! Topologies beside logs and host tools' output.

use crate::{column, run_on, text_of};

const GRAPH_LOG: &str = "samples/composed/topo/graph.log";
const RULES: &str = "samples/composed/rules";

/// Each finding as `rule [hosts] [ranks]`.
fn findings(arguments: &str, input: &str) -> Vec<String> {
    let report = run_on(&format!("analyze --format json {arguments}"), input).json();
    let [rules, hosts, ranks] = ["rule", "hosts", "ranks"].map(|field| column(&report["findings"], field));
    (0..rules.len()).map(|index| format!("{} {} {}", rules[index], hosts[index], ranks[index])).collect()
}

#[test]
fn a_log_gives_ranks_numbers_names_cores_and_settings() {
    let report = run_on(&format!("topo {GRAPH_LOG} --rank 1 --format json"), "").json();
    let gpu = ["rank", "dev", "cores", "nearest_nets"].map(|field| column(&report["gpus"], field).concat());
    assert_eq!(gpu, ["1", "3", "0-15", "[mlx5_1]"]);
    assert_eq!(report["nccl"], "2.30.7");
    assert_eq!(column(&report["gpu_net"], "final_type"), ["PHB", "PIX"]);
}

#[test]
fn a_print_blames_a_rank_that_did_not_print() {
    assert_eq!(findings(GRAPH_LOG, ""), ["nvlink-missing [gpu01] [1]"]);
}

#[test]
fn a_dumps_fault_stays_on_the_host_it_came_from() {
    let (log, dump) = (
        format!("{RULES}/nic-far-from-gpu.near-miss/job.log"),
        text_of(format!("{RULES}/nvlink-missing.fires.xml")),
    );
    assert_eq!(findings(&format!("{log} -"), &dump), ["nvlink-missing [gpu01] [1]"]);
    let of_second_host = dump.replace("rank=\"0\"", "rank=\"2\"").replace("rank=\"1\"", "rank=\"3\"");
    assert_eq!(findings(&format!("{log} -"), &of_second_host), ["nvlink-missing [gpu02] [3]"]);
}

#[test]
fn a_dump_of_another_machine_is_not_applied() {
    let folder = format!("{RULES}/transport-unexpected.fires");
    let other = text_of(format!("{folder}/topo.xml")).replace("0000:3a:", "0000:4b:");
    assert_eq!(findings(&format!("{folder}/job.log -"), &other), Vec::<String>::new());
}

#[test]
fn a_level_is_too_tight_only_for_pairs_that_could_do_better() {
    let folder = format!("{RULES}/p2p-disabled-by-env.near-miss");
    let gpu = |bus: &str, rank: u8| format!("<pci busid=\"0000:{bus}:00.0\"><gpu rank=\"{rank}\"/></pci>\n");
    let (first, second) = (gpu("18", 0), gpu("3a", 1));
    let one_switch = format!("<system>\n<cpu numaid=\"0\">\n<pci>\n{first}{second}</pci>\n</cpu>\n</system>");
    assert_eq!(findings(&format!("{folder}/job.log -"), &one_switch), ["p2p-disabled-by-env [gpu01] []"]);
    assert_eq!(findings(&folder, ""), Vec::<String>::new());
}

#[test]
fn a_matrix_is_a_topology() {
    let placement = run_on("place samples/composed/host/topo-m.txt --gpus 2 --format json", "").json();
    assert_eq!(placement["cuda_visible_devices"], "2,3");
    assert_eq!(column(&placement["ranks"], "cores"), ["8-11,24-27", "12-15,28-31"]);
}

#[test]
fn only_partitions_are_offered() {
    let inputs = "samples/composed/host/topo-m.txt samples/composed/host/fmpm.txt";
    assert!(run_on(&format!("place {inputs} --gpus 2"), "").stderr.contains("nvidia-smi -q"));
    let with_ids = format!("place {inputs} samples/composed/host/smi-fabric-ready.txt --format json");
    assert_eq!(run_on(&format!("{with_ids} --gpus 2 --among 0-2"), "").json()["cuda_visible_devices"], "0,1");
    assert!(
        run_on(&format!("{with_ids} --gpus 2 --among 1,2"), "")
            .stderr
            .contains("no Fabric Manager partition")
    );
}

#[test]
fn inputs_without_a_topology_say_what_to_collect() {
    let done = run_on(&format!("topo {RULES}/cpu-unbound.fires.log"), "");
    assert!(done.status == 2 && done.stderr.contains("NCCL_TOPO_DUMP_FILE"));
}
