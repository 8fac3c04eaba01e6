//! The tree inferred from `nvidia-smi topo -m` gives its distances back.

use super::first_row;
use crate::topo::Topology;
use crate::types::Text;

fn read(matrix: &str) -> Topology {
    Topology::from_matrix(&crate::host::read(&Text::new("topo-m.txt", matrix)).topo_matrices[0]).unwrap()
}

#[test]
fn pcie_distances_and_a_bridge() {
    let topology = read(include_str!("../../../samples/composed/host/topo-m.txt"));
    assert_eq!(first_row(&topology), "PIX SYS SYS PIX SYS");
    assert_eq!(topology.cpu_of(&topology.gpus[3]).cores.to_string(), "8-15,24-31");
    assert_eq!(topology.nvswitch, None);
}

#[test]
fn nvswitches_hide_the_pcie_tree_but_nics_reveal_it() {
    let topology = read(
        "\tGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tNIC1\tNIC2\tCPU Affinity\tNUMA Affinity
GPU0\t X \tNV12\tNV12\tNV10\tPXB\tNODE\tSYS\t0-15\t0
GPU1\tNV12\t X \tNV12\tNV10\tPXB\tNODE\tSYS\t0-15\t0
GPU2\tNV12\tNV12\t X \tNV10\tNODE\tPIX\tSYS\t0-15\t0
GPU3\tNV10\tNV10\tNV10\t X \tSYS\tSYS\tPHB\t16-31\t1
NIC0\tPXB\tPXB\tNODE\tSYS\t X \tNODE\tSYS
NIC1\tNODE\tNODE\tPIX\tSYS\tNODE\t X \tSYS
NIC2\tSYS\tSYS\tSYS\tPHB\tSYS\tSYS\t X ",
    );
    assert_eq!(first_row(&topology), "NVL NVL NVL PXB PHB SYS");
    assert_eq!(topology.nvlink_shortfalls().iter().map(|short| short.gpu.dev).collect::<Vec<_>>(), [Some(3)]);
}
