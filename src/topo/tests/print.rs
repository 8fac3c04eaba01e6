//! The `=== System` print, in each of its forms and after damage.

use super::first_row;
use crate::topo::{ReadError, Topology};
use crate::types::{Rank, Text};

const NCCL_2_21: &str = "\
=== System : maxBw 48.0 totalBw 370.8 ===
CPU/0-0 (1/1/2)
+ PCI[48.0] - PCI/0-16000 (1000c0301000100b)
              + PCI[48.0] - GPU/0-18000 (8)
                            + NVL[370.8] - NVS/0
              + PCI[48.0] - NIC/0-19000
                            + NET[50.0] - NET/0 (25432c0003c288a0/1/50.000000)
+ PCI[48.0] - PCI/0-38000 (1000c0301000100b)
              + PCI[48.0] - GPU/0-3a000 (9)
                            + NVL[370.8] - NVS/0
              + PCI[48.0] - NIC/0-3b000
                            + NET[50.0] - NET/1 (6e04b60003c288a0/1/50.000000)
==========================================
GPU/18000 :GPU/0-18000 (0/5000.0/LOC) GPU/0-3a000 (2/370.8/NVL) NVS/0-0 (1/370.8/NVL) NET/0-0 (3/48.0/PIX) NET/0-1 (5/
GPU/3A000 :GPU/0-18000 (2/370.8/NVL) GPU/0-3a000 (0/5000.0/LOC) NET/0-0 (5/48.0/PXN) NET/0-1 (3/48.0/PIX)
NET/0 :GPU/0-18000 (3/48.0/PIX) GPU/0-3a000 (5/48.0/PHB) NET/0-0 (0/5000.0/LOC) NET/0-1 (6/48.0/PHB)
";

fn read(print: &str) -> Result<Topology, ReadError> {
    Topology::from_print(&Text::new("job.log", print))
}

#[test]
fn mixed_ids_of_2_21() {
    let topology = read(NCCL_2_21).unwrap();
    assert_eq!(first_row(&topology), "NVL PIX PHB");
    assert_eq!(topology.gpu_at(0, "3a:00.0".parse().unwrap()).unwrap().rank, Some(Rank(9)));
}

#[test]
fn integer_widths_and_qpi_of_2_5() {
    let print = "=== System : maxWidth 12 maxSpeed 12 ===\nCPU/0\n+ PCI[12] - GPU/3B000 (0)\n+ QPI[ 8] - CPU/1\n\
                 CPU/1\n+ PCI[12] - NIC/0\n            + NET[12] - NET/0 (0)\n+ QPI[ 8] - CPU/0\n==========\n";
    let topology = read(print).unwrap();
    assert_eq!((first_row(&topology).as_str(), topology.nets[0].bandwidth), ("SYS", Some(12.0)));
}

#[test]
fn dev_nodes_of_2_30_and_an_unknown_numa_node() {
    let print = "\
=== System : maxBw 48.0 totalBw 48.0 ===
CPU/0-ffffffffffffff (3/-1/-1)
+ C2C[223.6] - DEV/0-801000
+ PCI[5000.0] - NIC/0-0
                + NET[1.2] - NET/0-0 (0/0/0/1.250000)
                + NET[1.2] - GIN/0-0
+ PCI[1.5] - DEV/0-801000 (10de294110de2046)
             + LOC[5000.0] - GPU/0-801000
             + C2C[223.6] - CPU/0-ffffffffffffff
==========================================
GPU/0-801000 :GPU/0-801000 (0/5000.0/LOC) CPU/0-ffffffffffffff (2/223.6/C2C) NET/0-0 (4/1.2/PHB)
";
    let topology = read(print).unwrap();
    let gpu = &topology.gpus[0];
    assert_eq!((gpu.model().as_deref(), gpu.rank, topology.cpu_of(gpu).numa), (Some("GB200"), None, None));
    assert_eq!(
        (topology.nets.len(), topology.nets[0].bandwidth, topology.nics[0].is_virtual),
        (1, Some(1.25), true)
    );
}

#[test]
fn xgmi_of_rccl() {
    let print = "=== System : maxBw 48.0 totalBw 48.0 ===\nCPU/0 (1/2/4)\n\
                 + PCI[24.0] - GPU/C1000 (0)\n              + XGMI[36.0] - GPU/C6000\n\
                 + PCI[24.0] - GPU/C6000 (1)\n              + XGMI[36.0] - GPU/C1000\n==========\n";
    let topology = read(print).unwrap();
    assert_eq!((topology.is_rccl, first_row(&topology).as_str()), (true, "NVL"));
}

#[test]
fn a_lost_line_never_gives_another_machine() {
    let lines: Vec<_> = NCCL_2_21.lines().collect();
    for lost in 0..lines.len() {
        let print = [&lines[..lost], &lines[lost + 1..]].concat().join("\n");
        if let Ok(topology) = read(&print) {
            assert_eq!(first_row(&topology), "NVL PIX PHB", "without line {lost}");
        }
    }
}

#[test]
fn lost_indentation_is_an_error_and_an_early_end_is_marked() {
    for indent in ["", " "] {
        let flat: Vec<_> = NCCL_2_21.lines().map(|line| format!("{indent}{}", line.trim_start())).collect();
        assert!(matches!(read(&flat.join("\n")), Err(ReadError::Damaged(_))));
    }
    let start: Vec<_> = NCCL_2_21.lines().take(7).collect();
    assert_eq!(read(&start.join("\n")).unwrap().damage.unwrap().at.line, 7);
}

#[test]
fn a_detour_to_a_neighbour_shows_that_gdr_is_off() {
    let topology = read(&NCCL_2_21.replace("NET/0-1 (3/48.0/PIX)", "NET/0-1 (5/48.0/PHB)")).unwrap();
    assert_eq!(topology.nets.iter().map(|net| net.gdr).collect::<Vec<_>>(), [Some(true), Some(false)]);
}
