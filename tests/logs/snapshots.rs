//! Pins what the report says and whom it blames. `INSTA_UPDATE=always cargo test --test logs` rewrites the pins.

use serde_json::Value;

use crate::common::{run, sample_command};
use crate::rules::{rule_names, sample};

/// The text report, then the JSON report with one line for each top-level field.
fn both_reports(command: &str) -> String {
    let text = run(command).stdout;
    let Value::Object(fields) = run(&format!("{command} --format json")).json() else { panic!("no object") };
    let json: Vec<_> = fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    format!("{text}\n{}", json.join("\n"))
}

#[test]
fn each_rules_report() {
    for rule in rule_names() {
        insta::assert_snapshot!(
            rule.as_str(),
            both_reports(&sample_command(&rule, &sample(&rule, "fires"))),
            &rule
        );
    }
}

#[test]
fn each_sample_jobs_report() {
    for origin in ["captured", "simulated"] {
        for entry in std::fs::read_dir(format!("samples/{origin}/jobs")).unwrap() {
            let path = entry.unwrap().path();
            let name = format!("{origin}-{}", path.file_name().unwrap().display());
            insta::assert_snapshot!(
                name.as_str(),
                both_reports(&format!("analyze {}", path.display())),
                &name
            );
        }
    }
}
