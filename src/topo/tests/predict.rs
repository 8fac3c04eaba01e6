//! Transports and routes by release and setting.

use super::{machine, predict, sample};
use crate::topo::{PathType, Prediction, SettingError, Settings};
use crate::types::Transport::{self, Net, P2p, Shm};

fn transports(name: &str, version: &str, variables: &[(&str, &str)], peers: [usize; 2]) -> [Transport; 2] {
    let topology = machine(&sample(name));
    let prediction = predict(&topology, version, variables);
    peers.map(|peer| prediction.between(&topology.gpus[0], &topology.gpus[peer]).transport)
}

#[test]
fn nics_that_beat_the_socket_link() {
    assert_eq!(transports("l40s-2socket-switch-nics", "2.27.7", &[], [2, 4]), [Shm, Net]);
    assert_eq!(transports("l40s-2socket-switch-nics", "2.30.7", &[], [2, 4]), [Shm, Shm]);
    assert_eq!(
        transports("l40s-2socket-switch-nics", "2.27.7", &[("NCCL_NET_DISABLE_INTRA", "1")], [2, 4]),
        [Shm, Shm]
    );
}

#[test]
fn p2p_and_shm_settings() {
    assert_eq!(transports("dgx1-v100", "2.30.7", &[], [1, 5]), [P2p, P2p]);
    assert_eq!(transports("dgx1-v100", "2.27.7", &[("NCCL_P2P_LEVEL", "NVL")], [1, 5]), [P2p, Shm]);
    let neither = [("NCCL_P2P_DISABLE", "1"), ("NCCL_P2P_LEVEL", "SYS"), ("NCCL_SHM_DISABLE", "1")];
    assert_eq!(transports("dgx1-v100", "2.30.7", &neither, [1, 5]), [Net, Net]);
    assert_eq!(transports("gb200-2-trays", "2.30.7", &[], [1, 4]), [P2p, P2p]);
    assert_eq!(transports("gb200-2-trays", "2.30.7", &[("NCCL_MNNVL_ENABLE", "0")], [1, 4]), [P2p, Net]);
}

#[test]
fn p2p_over_pcie_is_allowed_but_not_certain() {
    let topology = machine(&sample("amd-2-consumer-gpus"));
    let route = predict(&topology, "2.30.7", &[]).between(&topology.gpus[0], &topology.gpus[1]);
    assert_eq!((route.transport, route.is_certain), (P2p, false));
}

#[test]
fn gdr_and_pxn_settings() {
    let topology = machine(&sample("hgx-h100"));
    let routes = |variables: &[(&str, &str)]| {
        let prediction: Prediction<'_> = predict(&topology, "2.30.7", variables);
        let route = |net: usize| prediction.to_net(&topology.gpus[0], &topology.nets[net]).unwrap();
        [0, 1].map(|net| (route(net).routed.kind, route(net).gdr, route(net).gdr_send))
    };
    assert_eq!(routes(&[]), [(PathType::Pix, true, true), (PathType::Pxn, true, true)]);
    assert_eq!(routes(&[("NCCL_PXN_DISABLE", "1")])[1], (PathType::Phb, false, false));
    assert_eq!(
        routes(&[("NCCL_PXN_DISABLE", "1"), ("NCCL_NET_GDR_LEVEL", "3")])[1],
        (PathType::Phb, true, true)
    );
    assert_eq!(routes(&[("NCCL_NET_GDR_LEVEL", "LOC")])[0], (PathType::Phb, false, false));
    assert_eq!(routes(&[("NCCL_NET_GDR_READ", "0")])[0], (PathType::Pix, true, false));
}

#[test]
fn what_nccl_ignores_changes_nothing() {
    let mut settings = Settings::new("2.21.5".parse().unwrap());
    for level in ["NODE", "nvl", "C2C", "-1"] {
        assert!(matches!(settings.set("NCCL_P2P_LEVEL", level), Err(SettingError::Ignored(_))));
    }
    assert!(matches!(settings.set("NCCL_PXN_C2C", "1"), Err(SettingError::TooNew(_))));
    assert_eq!(settings, Settings::new("2.21.5".parse().unwrap()));
}
