//! Data Direct, fused ports and the choice between NICs.

use crate::{ONE_EACH, column, composed, edited, matrix, run_on, run_with, sample};

#[test]
fn a_trimmed_file_keeps_its_data_direct_nics() {
    let trimmed = run_on("trim", composed("data-direct-gen6")).stdout;
    assert_eq!(
        column(&run_on("place --format json", trimmed).json()["ranks"], "nic"),
        ["0000:13:00.0", "0000:23:00.0"]
    );
}

#[test]
fn ports_are_fused_as_each_release_fuses_them() {
    let tray = sample("gb200-tray");
    let port = tray.lines().find(|line| line.contains("mlx5_0")).unwrap();
    let second = port
        .replace("mlx5_0", "mlx5_4")
        .replace("dev=\"0\"", "dev=\"4\"")
        .replace("port=\"1\"", "port=\"2\"");
    let dump = edited(&tray, port, &format!("{port}\n{second}")).replace("400000", "100000");
    let first = |dump: &str, flags: &str| {
        let report = run_on(&format!("topo --format json --nccl {flags}"), dump).json();
        assert_eq!(report["nets"].as_array().unwrap().len(), 5);
        let net = &report["fused"]["nets"][0];
        format!("{} {} {}", net["name"], net["dev"], net["bw"]).replace('"', "")
    };
    assert_eq!(first(&dump, "2.30.7"), "mlx5_0+mlx5_4 5 25.0");
    assert_eq!(first(&dump, "2.21.5"), "mlx5_0+mlx5_4 0 25.0");
    assert_eq!(first(&dump, "2.30.7 --set NCCL_NET_MERGE_LEVEL=PHB"), "mlx5_0+mlx5_1+mlx5_4 5 37.5");
    assert_eq!(first(&dump, "2.30.7 --set NCCL_NET_FORCE_MERGE=mlx5_0,mlx5_1"), "mlx5_0+mlx5_1 5 25.0");
    for flags in
        ["2.19.4", "2.23.4", "2.30.7 --set NCCL_IB_MERGE_NICS=0", "2.30.7 --set NCCL_NET_MERGE_LEVEL=LOC"]
    {
        assert_eq!(first(&dump, flags), "null null null", "{flags}");
    }
    assert_eq!(first(&edited(&dump, "vendor=\"0x15b3\"", "vendor=\"0x1d0f\""), "2.30.7"), "null null null");
    assert!(run_on("topo", &dump).stdout.contains("mlx5_0+mlx5_4  200 Gb/s"));
    assert_eq!(run_on("place --format json", &dump).json()["ranks"][0]["nic"], "mlx5_0+mlx5_4");
}

#[test]
fn place_takes_the_fastest_of_equally_near_nics() {
    let dump = edited(&sample("vm-flat-pci"), "\"32.0 GT/s PCIe\" link_width=\"0\"", "\"\" link_width=\"0\"");
    let dump = dump.replacen("400000", "100000", 2);
    assert_eq!(
        column(&run_on("place --gpus 2 --format json", dump).json()["ranks"], "nic"),
        ["mlx5_2", "mlx5_3"]
    );

    let mut near = ONE_EACH;
    near[0] = &[0, 8];
    let port = |name, rate| format!("CA '{name}'\n\tPort 1:\n\t\tState: Active\n\t\tRate: {rate}\n");
    let files = [("m", &*matrix(18, 9, near)), ("i", &*(port("mlx5_0", 100) + &port("mlx5_8", 400)))];
    assert_eq!(run_with("place m i --format json", &files).json()["ranks"][0]["nic"], "mlx5_8");
}
