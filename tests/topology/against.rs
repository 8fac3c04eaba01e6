//! `check --against`.

use crate::{edited, run_on, run_with, sample};

/// The findings on the fit, each as `severity: summary`.
fn misfits(file: &str, dump: &str) -> Vec<String> {
    let report = run_with("check f --against d --format json", &[("f", file), ("d", dump)]).json();
    let own = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["rule"] == "topo-file-mismatch");
    own.map(|finding| format!("{}: {}", finding["severity"], finding["summary"]).replace('"', "")).collect()
}

fn trimmed(dump: &str, flags: &str) -> String {
    let done = run_on(&format!("trim {flags}"), dump);
    assert_eq!(done.status, 0, "trim {flags}: {}", done.stderr);
    assert!(!done.stdout.is_empty(), "trim {flags} printed nothing");
    done.stdout
}

fn swapped(text: &str, a: &str, b: &str) -> String {
    edited(&edited(text, a, "\0"), b, a).replace('\0', b)
}

#[test]
fn a_dumps_own_file_fits_it() {
    for name in [
        "hgx-h100",
        "hgx-h100-degraded",
        "hgx-a100",
        "dgx1-v100",
        "gb200-2-trays",
        "gh200-quad",
        "vm-flat-pci",
    ] {
        let dump = sample(name);
        assert_eq!(misfits(&trimmed(&dump, "-"), &dump), [""; 0], "{name}");
    }
}

#[test]
fn a_bus_id_that_matches_nothing_matters_if_a_device_goes_unnamed() {
    let dump = sample("vm-flat-pci");
    let file = trimmed(&dump, "--pair auto");
    assert_eq!(
        misfits(&edited(&file, "0000:00:07.0", "0000:00:17.0"), &dump),
        [
            "warning: 1 bus id matches nothing in the dump: 0000:00:17.0",
            "warning: the file gives other GPUs a NIC of their own, and leaves some out"
        ]
    );
    let spare = edited(&file, "</cpu>", "<pci busid=\"0009:00:00.0\" class=\"0x020700\"/></cpu>");
    assert_eq!(misfits(&spare, &dump), ["note: 1 bus id matches nothing in the dump: 0009:00:00.0"]);
}

#[test]
fn misplaced_devices() {
    let dump = sample("hgx-h100");
    let file = trimmed(&dump, "-");
    let found = misfits(&swapped(&file, "0000:18:00.0", "0000:3a:00.0"), &dump);
    assert_eq!(found[0], "warning: the file puts a GPU next to a NIC that is not its own");
    let found = misfits(&swapped(&file, "0000:18:00.0", "0000:9a:00.0"), &dump);
    assert!(found.contains(&"warning: the file puts devices on the wrong NUMA node".to_owned()), "{found:?}");
}

#[test]
fn lost_devices() {
    let dump = sample("vm-flat-pci");
    let below = |switch: &str, device: &str| {
        format!(
            "<system version=\"1\"><cpu numaid=\"-1\"><pci busid=\"{switch}\"><pci busid=\"{device}\"/></pci></cpu></system>"
        )
    };
    assert!(
        misfits(&below("0001:00:00.0", "0002:00:00.0"), &dump)[0]
            .starts_with("warning: the file loses network ports")
    );
    assert!(misfits(&below("0001:00:00.0", "0000:00:05.0"), &dump)[0].starts_with("error: start-up fails"));
}

#[test]
fn wrong_core_masks() {
    let dump = sample("gb200-tray");
    let file = sample("gb200-trimmed");
    let masks = ["0000,00000000,000000ff,ffffffff,ffffffff", "ffff,ffffffff,ffffff00,00000000,00000000"];
    assert_eq!(
        misfits(&swapped(&file, masks[0], masks[1]), &dump),
        ["warning: the file gives GPUs the wrong cores"]
    );
    assert!(misfits(&edited(&file, masks[1], masks[0]), &dump)[0].contains("no cores, or the same ones"));
    let with_siblings = edited(&file, masks[0], &format!("ffffffff,0000{}", masks[0]));
    assert!(matches!(&misfits(&with_siblings, &dump)[..], [only] if only.starts_with("note")));
}

#[test]
fn paths_that_get_worse_and_faults_that_get_hidden() {
    let dump = sample("vm-flat-pci");
    let narrow = edited(&trimmed(&dump, "--pair auto"), "link_width=\"16\"", "link_width=\"4\"");
    assert!(misfits(&narrow, &dump).contains(&"warning: the file makes paths worse".to_owned()));
    let healthy = trimmed(&sample("hgx-h100"), "--keep-links");
    assert_eq!(
        misfits(&healthy, &sample("hgx-h100-degraded")),
        ["warning: the file claims more than the machine has, which hides a fault"]
    );
}

#[test]
fn the_dump_must_be_whole() {
    let file = sample("gb200-trimmed");
    let dump = sample("gb200-tray");
    run_with("check f --against d", &[("f", &file), ("d", &dump[..2000])]).assert_refused("cut short");
    run_with("check d --against f", &[("f", &file), ("d", &dump)]).assert_refused("NCCL's own dump");
}
