//! Every rule has its explanation, a sample that fires it, and a near miss that does not.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::common::{run, sample_command};

pub fn rule_names() -> Vec<String> {
    let reference = run("explain --format markdown").stdout;
    reference
        .lines()
        .filter_map(|line| Some(line.strip_prefix("### `")?.strip_suffix('`')?.to_owned()))
        .collect()
}

pub fn sample(rule: &str, kind: &str) -> PathBuf {
    let mut paths =
        Path::new("samples/composed/rules").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_it =
        |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(&format!("{rule}.{kind}"));
    paths.find(is_it).unwrap_or_else(|| panic!("{rule} has no {kind} sample"))
}

fn findings(rule: &str, kind: &str) -> Vec<Value> {
    let report = run(&format!("{} --format json", sample_command(rule, &sample(rule, kind)))).json();
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule).cloned().collect()
}

#[test]
fn each_rule_fires_on_its_sample_and_not_on_its_near_miss() {
    let is_loud = |finding: &Value| finding["severity"] != "note";
    let rules = rule_names();
    assert!(rules.len() > 50);
    for rule in rules {
        let (fired, missed) = (findings(&rule, "fires"), findings(&rule, "near-miss"));
        assert!(!fired.is_empty(), "{rule} did not fire");
        assert!(
            missed.is_empty() || (fired.iter().any(is_loud) && !missed.iter().any(is_loud)),
            "{rule} fired on its near miss"
        );
        for finding in fired.iter().filter(|finding| is_loud(finding)) {
            assert!(
                finding["fix"] != "" && finding["evidence"][0]["line"].as_u64() >= Some(1),
                "{rule} lacks a fix or evidence"
            );
        }
    }
}

#[test]
fn the_rule_reference_is_current() {
    let stored = std::fs::read_to_string("docs/rules.md").unwrap();
    assert!(
        stored == run("explain --format markdown").stdout,
        "run `ncclscope explain --format markdown -o docs/rules.md`"
    );
}

#[test]
fn explain_describes_a_rule_and_suggests_near_names() {
    assert!(
        run("explain gdr-off")
            .stdout
            .starts_with("gdr-off: RDMA links go through host memory\n\nNo RDMA link")
    );
    run("explain gdr-of").assert_refused("did you mean `gdr-off`?");
}
