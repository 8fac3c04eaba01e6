//! Prints each finding of a job with the hosts at fault.
//!
//! `cargo run --example culprits -- samples/simulated/jobs/one-host-no-gdr.log.gz`

use std::error::Error;

use ncclscope::{Analysis, HostName, Input, Severity};

fn main() -> Result<(), Box<dyn Error>> {
    let inputs = std::env::args_os().skip(1).map(Input::path);
    let report = inputs.fold(Analysis::new(), Analysis::input).run()?;
    if let Some(problem) = report.unreadable.first() {
        return Err(problem.to_string().into());
    }
    println!("{}", report.verdict);
    for finding in report.findings.iter().filter(|finding| finding.severity > Severity::Note) {
        let hosts: Vec<_> = finding.hosts.iter().map(HostName::as_str).collect();
        println!("{} ({}): {}", finding.rule, finding.confidence, hosts.join(" "));
    }
    Ok(())
}
