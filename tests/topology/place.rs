//! `place`, and its scripts run against stand-ins for the launchers.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::{column, run_on, sample, skeleton};

#[test]
fn the_set_with_the_best_worst_link_wins() {
    let chosen =
        |options: &str| run_on(&format!("place --format json {options}"), sample("dgx1-v100")).json();
    assert_eq!(chosen("--gpus 2")["cuda_visible_devices"], "0,3");
    assert_eq!(chosen("--gpus 4 --among 1-7")["cuda_visible_devices"], "4,5,6,7");
    for options in ["--gpus 9", "--gpus 3 --among 0,1", "--among 8", "--gpus 0"] {
        assert_eq!(run_on(&format!("place {options}"), sample("dgx1-v100")).status, 2, "{options}");
    }
}

#[test]
fn behind_nvswitches_only_numa_and_nics_matter() {
    let placement = run_on("place --format json --gpus 4 --among 1-7", sample("hgx-h100")).json();
    assert_eq!(placement["cuda_visible_devices"], "4,5,6,7");
    assert!(placement["notes"][0].as_str().unwrap().starts_with("All 35 sets are linked equally well"));
}

#[test]
fn sibling_threads_stay_together_and_busy_gpus_keep_their_share() {
    let cores = |options: &str| {
        column(
            &run_on(&format!("place --format json {options}"), sample("dgx1-v100")).json()["ranks"],
            "cores",
        )
    };
    assert_eq!(cores("--gpus 2"), ["0-9,40-49", "10-19,50-59"]);
    assert_eq!(cores("--among 1,2"), ["5-9,45-49", "10-14,50-54"]);
}

#[test]
fn tied_nics_are_spread() {
    let placement = run_on("place --format json", sample("gb200-tray")).json();
    assert_eq!(column(&placement["ranks"], "nic"), ["mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"]);
}

/// Runs a script as local rank 1, with launchers that only print their arguments.
fn run_script(format: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let echo = "#!/bin/sh\nprintf '[%s]' \"$@\"";
    let mpirun = "#!/bin/sh\nwhile [ \"$1\" != sh ]; do shift; done; exec \"$@\"";
    for (name, body) in [("srun", echo), ("numactl", echo), ("mpirun", mpirun)] {
        std::fs::write(folder.path().join(name), body).unwrap();
        std::fs::set_permissions(folder.path().join(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    let script = run_on(&format!("place --format {format} -- train it's;$HOME"), skeleton()).stdout;
    let path = format!("{}:/usr/bin:/bin", folder.path().display());
    let output = Command::new("/bin/sh")
        .env_clear()
        .env("PATH", path)
        .env("OMPI_COMM_WORLD_LOCAL_RANK", "1")
        .args(["-c", &script])
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
fn scripts_pass_the_right_words() {
    let numactl = "[--all][--physcpubind=4-7,36-39][--preferred=0][--][train][it's;$HOME]";
    assert_eq!(run_script("numactl"), numactl);
    assert_eq!(run_script("mpirun"), numactl);
    assert_eq!(
        run_script("slurm"),
        "[--ntasks-per-node=2][--cpu-bind=mask_cpu:0xf0000000f,0xf0000000f0][env]\
         [CUDA_DEVICE_ORDER=PCI_BUS_ID][CUDA_VISIBLE_DEVICES=0,1][train][it's;$HOME]"
    );
}
