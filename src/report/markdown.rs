//! The report for a bug tracker.

pub fn markdown(report: &super::Report) -> String {
    report.to_string()
}
