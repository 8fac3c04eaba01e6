//! `topo`, `trim`, `check` and `place`, through the binary.

mod advice;
mod against;
mod amd;
mod check;
#[path = "../common/mod.rs"]
mod common;
mod generated;
mod hosts;
mod joined;
mod mlopart;
mod nics;
mod pair;
mod place;
mod topo;
mod trim;
mod with;

use common::{Run, column, folder_of, run_on, text_of, unwrapped};

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("samples/simulated/topo/{name}.xml")).unwrap()
}

fn composed(name: &str) -> String {
    text_of(format!("samples/composed/topo/{name}.xml"))
}

fn skeleton() -> String {
    std::fs::read_to_string("samples/composed/topo/vm-skeleton.xml").unwrap()
}

/// Runs a command line in a folder that holds these files.
fn run_with(line: &str, files: &[(&str, &str)]) -> Run {
    let folder = folder_of(files);
    Run::of(common::command(line).current_dir(folder.path()))
}

/// `text` with every `old` replaced, of which there must be one.
#[track_caller]
fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old}");
    text.replace(old, new)
}

/// `nvidia-smi topo -m` of eight GPUs behind NVSwitches, with the NICs that are next to each.
fn matrix(nvlinks: u8, nics: usize, near: [&[usize]; 8]) -> String {
    let cell = |gpu: usize, nic: usize| if near[gpu].contains(&nic) { "\tPIX" } else { "\tNODE" };
    let mut text: String =
        (0..8).map(|gpu| format!("\tGPU{gpu}")).chain((0..nics).map(|nic| format!("\tNIC{nic}"))).collect();
    text += "\tCPU Affinity\tNUMA Affinity\n";
    for gpu in 0..8 {
        text += &format!("GPU{gpu}");
        text.extend(
            (0..8).map(|peer| if peer == gpu { "\t X ".to_owned() } else { format!("\tNV{nvlinks}") }),
        );
        text.extend((0..nics).map(|nic| cell(gpu, nic)));
        text += "\t0-55\t0\n";
    }
    for nic in 0..nics {
        text += &format!("NIC{nic}");
        text.extend((0..8).map(|gpu| cell(gpu, nic)));
        let to_nic =
            |other| (0..8).find(|&gpu| near[gpu].contains(&nic)).map_or("\tNODE", |gpu| cell(gpu, other));
        text.extend((0..nics).map(|other| if other == nic { "\t X " } else { to_nic(other) }));
        text += "\n";
    }
    text += "\nNIC Legend:\n\n";
    text.extend((0..nics).map(|nic| format!("  NIC{nic}: mlx5_{nic}\n")));
    text
}

const ONE_EACH: [&[usize]; 8] = [&[0], &[1], &[2], &[3], &[4], &[5], &[6], &[7]];
