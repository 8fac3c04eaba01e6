//! Properties that hold on any machine.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{column, run_on};

#[derive(Debug, Clone)]
enum Device {
    Gpu { nvlinks: u8 },
    Nic { speed: u32 },
    Switch { is_made_up: bool, below: Vec<Device> },
}

/// NUMA nodes with their devices, how many hosts have them, and what an editor did to the file.
fn dumps() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        (0..19u8).prop_map(|nvlinks| Device::Gpu { nvlinks }),
        prop_oneof![Just(0), Just(100_000), Just(400_000)].prop_map(|speed| Device::Nic { speed }),
    ];
    let device = leaf.prop_recursive(3, 8, 3, |inner| {
        (any::<bool>(), prop::collection::vec(inner, 1..3))
            .prop_map(|(is_made_up, below)| Device::Switch { is_made_up, below })
    });
    let nodes = prop::collection::vec(prop::collection::vec(device, 1..4), 1..4);
    (nodes, 1..4usize, any::<[bool; 3]>()).prop_map(|(nodes, hosts, [declared, tabs, single_quotes])| {
        let mut xml = write(&nodes, hosts);
        if tabs {
            xml = xml.replace('\n', "\r\n\t");
        }
        if single_quotes {
            xml = xml.replace('"', "'");
        }
        if declared { format!("\u{feff}<?xml version=\"1.0\"?>\n{xml}") } else { xml }
    })
}

fn write(nodes: &[Vec<Device>], hosts: usize) -> String {
    let mut xml = "<system version=\"1\">\n".to_owned();
    for host in 0..hosts {
        let mut count = 0;
        for (numa, devices) in nodes.iter().enumerate() {
            let cores = format!("ffffffff{}", ",00000000".repeat(numa));
            xml += &format!(
                "<cpu host_hash=\"{:#x}\" numaid=\"{numa}\" affinity=\"{cores}\" arch=\"arm64\">\n",
                host + 1
            );
            devices.iter().for_each(|device| write_device(&mut xml, device, host, &mut count));
            xml += "</cpu>\n";
        }
    }
    xml + "</system>\n"
}

fn write_device(xml: &mut String, device: &Device, host: usize, count: &mut usize) {
    *count += 1;
    let (dev, rank) = (*count, host * 100 + *count);
    let (domain, class) = match device {
        Device::Gpu { .. } => ("0000", "0x030200"),
        Device::Nic { .. } => ("0000", "0x020700"),
        Device::Switch { is_made_up, .. } => (if *is_made_up { "ffff" } else { "0000" }, "0x060400"),
    };
    *xml += &format!(
        "<pci busid=\"{domain}:{dev:02x}:00.0\" class=\"{class}\" vendor=\"0x15b3\" link_speed=\"16 GT/s\" link_width=\"16\">\n"
    );
    match device {
        Device::Gpu { nvlinks } => {
            *xml += &format!(
                "<gpu dev=\"{dev}\" sm=\"90\" rank=\"{rank}\" gdr=\"1\"><nvlink target=\"fffffff:ff:ff.0\" count=\"{nvlinks}\" tclass=\"0x068000\"/></gpu>\n"
            );
        }
        Device::Nic { speed } => {
            *xml += &format!(
                "<nic><net name=\"mlx5_{dev}\" dev=\"{dev}\" speed=\"{speed}\" guid=\"{rank:#x}\" gdr=\"1\"/></nic>\n"
            );
        }
        Device::Switch { below, .. } => {
            below.iter().for_each(|device| write_device(xml, device, host, count))
        }
    }
    *xml += "</pci>\n";
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn trimming_twice_changes_nothing(dump in dumps(), mode in prop_oneof![Just("trim"), Just("trim --keep-links"), Just("trim --exact")]) {
        let once = run_on(mode, &dump);
        prop_assert_eq!(once.status, 0);
        prop_assert_eq!(run_on(mode, &once.stdout).stdout, once.stdout);
    }

    #[test]
    fn check_accepts_what_trim_writes(dump in dumps(), version in prop_oneof![Just("2.21.5"), Just("2.27.7"), Just("2.32.3")]) {
        let trimmed = run_on("trim", &dump).stdout;
        let checked = run_on(&format!("check --format json --nccl {version}"), &trimmed).json();
        prop_assert_eq!(&checked["loads"], true);
        prop_assert_eq!(column(&checked["findings"], "summary"), Vec::<String>::new());
    }

    #[test]
    fn no_two_ranks_share_a_core(dump in dumps()) {
        prop_assume!(dump.contains("<gpu"));
        let mut taken = HashSet::new();
        for cores in column(&run_on("place --format json", &dump).json()["ranks"], "cores") {
            let (first, last) = cores.split_once('-').unwrap_or((&cores, &cores));
            prop_assert!((first.parse::<u32>().unwrap()..=last.parse().unwrap()).all(|core| taken.insert(core)));
        }
    }

    #[test]
    fn a_damaged_dump_never_crashes(dump in dumps(), at in any::<prop::sample::Index>(), junk in "[<>/\"=&!\\-0-9é ]{0,6}", cut in 0..40usize) {
        let (bytes, start) = (dump.as_bytes(), at.index(dump.len()));
        let damaged = [&bytes[..start], junk.as_bytes(), &bytes[(start + cut).min(bytes.len())..]].concat();
        for command in ["topo", "trim", "check", "place --gpus 1"] {
            prop_assert!(run_on(command, &damaged).status <= 2);
        }
    }
}
