//! `check`. What loads and what does not was found by giving such files to NCCL's parser.

use crate::{column, run_on, sample, skeleton};

const GOOD: &str = "<system version=\"1\">\n  <cpu numaid=\"0\" arch=\"arm64\">\n    \
                    <pci busid=\"0008:01:00.0\" class=\"0x030200\"/>\n  </cpu>\n</system>\n";

/// The line at which a release refuses a file.
fn refusal(xml: &str, version: &str) -> Option<u64> {
    let report = run_on(&format!("check --format json --nccl {version}"), xml).json();
    (report["loads"] == false).then(|| report["findings"][0]["evidence"][0]["line"].as_u64().unwrap())
}

fn loud_rules(xml: &str) -> Vec<String> {
    let done = run_on("check --format json", xml);
    let findings = &done.json()["findings"];
    let rules = column(findings, "rule").into_iter().zip(column(findings, "severity"));
    let loud: Vec<_> = rules.filter(|(_, severity)| severity != "note").map(|(rule, _)| rule).collect();
    assert_eq!(done.status, i32::from(!loud.is_empty()));
    loud
}

#[test]
fn valid_xml_that_nccl_refuses() {
    for (from, to, line) in [
        ("<system", "<?xml version=\"1.0\"?>\n<system", 1),
        ("<system", "<!DOCTYPE system>\n<system", 1),
        ("<system", "\u{feff}<system", 1),
        ("<system", "<!--a=b -->\n<system", 1),
        ("version=\"1\"", "version=\"2\"", 1),
        ("  <cpu", "\t<cpu", 2),
        (" arch", "\n arch", 2),
        ("numaid=", "numaid = ", 2),
        ("</cpu>", "</cpu >", 4),
        ("</system>\n", "", 4),
    ] {
        assert_eq!(refusal(&GOOD.replace(from, to), "2.30.7"), Some(line), "{to}");
    }
}

#[test]
fn odd_xml_that_nccl_loads() {
    for (from, to) in
        [("\n", "\r\n"), ("/>", " />"), ("/>", "></pci>"), ("  </cpu>", "<!-- a=b\t--><x><y/></x></cpu>")]
    {
        assert_eq!(refusal(&GOOD.replace(from, to), "2.30.7"), None, "{to}");
    }
}

#[test]
fn limits_differ_by_release() {
    let children = |count: usize| GOOD.replace("  </cpu>", &format!("{}</cpu>", "<pci/>".repeat(count - 1)));
    let long = GOOD.replace("arm64", &"x".repeat(254));
    for (xml, refusing, loading) in [
        (GOOD.replace('"', "'"), "2.21.5", "2.27.3"),
        (long, "2.27.3", "2.21.5"),
        (children(129), "2.27.7", "2.30.7"),
        (children(254), "2.30.7", "2.20.5"),
    ] {
        assert!(
            refusal(&xml, refusing).is_some() && refusal(&xml, loading).is_none(),
            "{refusing} {loading}"
        );
    }
    assert_eq!(refusal(&children(253), "2.30.7"), None);
}

#[test]
fn files_that_load_and_do_harm() {
    assert_eq!(loud_rules(&sample("gb200-2-trays")), ["topo-file-multi-host"]);
    assert_eq!(loud_rules(&sample("hgx-h100")), ["topo-file-stale"]);
    for (from, to) in [
        (" link_width=\"16\">", ">"),
        ("32.0 GT/s PCIe", "32.0 GT/s"),
        ("0101:00:00.0", "00000101:00:00.0"),
        (" numaid=\"0\"", ""),
        ("000000ff,000000ff", "0-7,32-39"),
        ("system", "graphs"),
    ] {
        assert_eq!(loud_rules(&skeleton().replace(from, to)), ["topo-file-invalid"], "{to}");
    }
}

#[test]
fn vendors_and_trimmed_files_pass() {
    assert!(loud_rules(&skeleton()).is_empty() && loud_rules(&sample("gb200-trimmed")).is_empty());
}
