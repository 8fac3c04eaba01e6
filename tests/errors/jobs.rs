//! How servers, launchers and libraries end a job, and what looks like that and is not.
//!
//! Each log in `jobs.txt` follows `== RULE | WORDS OF THE FINDING`, or `== ENDING` if the job did not fail.

use crate::analyze;

#[test]
fn each_job_gets_its_cause_or_its_ending() {
    let mut wrong = Vec::new();
    for job in concat!("\n", include_str!("jobs.txt")).split("\n== ").skip(1) {
        let (answer, log) = job.split_once('\n').unwrap();
        let report = analyze(format!("{log}\n"));
        let is_right = match (answer.split_once(" | "), report.root_cause) {
            (Some((rule, words)), Some(root_cause)) => {
                let cause = &report.findings[0];
                let text = [&cause.summary, cause.detail.as_deref().unwrap_or_default(), &cause.fix];
                root_cause == rule && text.iter().any(|part| part.contains(words))
            }
            (None, None) => serde_json::to_value(report.ending).unwrap() == answer,
            _ => false,
        };
        if !is_right {
            wrong.push(format!("== {job}\n{report}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
