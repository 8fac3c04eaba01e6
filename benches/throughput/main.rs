//! Times `ncclscope analyze` beside `rg -c 'NCCL INFO'`, and then each stage alone.
//!
//! `cargo bench --bench throughput --features stage-timings -- [WORKLOAD...]`. Needs ripgrep, GNU time, gzip and zstd.

mod generate;
mod mixed;
mod workloads;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;

use generate::Job;
use workloads::{Content, Form, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// After one more that warms the cache.
const ROUNDS: usize = 5;

struct Timed {
    seconds: f64,
    peak_mib: f64,
    output: Vec<u8>,
}

struct Measured {
    megabytes: f64,
    seconds: f64,
    ratio: f64,
    peak_mib: f64,
}

fn main() -> anyhow::Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let names: Vec<_> = workloads::ALL.iter().map(|workload| workload.name).chain(["stages"]).collect();
    for word in &wanted {
        ensure!(names.contains(&word.as_str()), "`{word}` is no workload; choose from: {}", names.join(", "));
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|word| word == name);
    println!(
        "| Workload | MB | Seconds | Times ripgrep | Peak MiB | Time at 10 times the size |\n|---|--:|--:|--:|--:|--:|"
    );
    for workload in workloads::ALL.iter().filter(|workload| is_wanted(workload.name)) {
        let (tenth, full) = (measure(workload, 1)?, measure(workload, 10)?);
        let Measured { megabytes, seconds, ratio, peak_mib } = full;
        let name = workload.name;
        let growth = seconds / tenth.seconds;
        println!("| {name} | {megabytes:.0} | {seconds:.2} | {ratio:.1} | {peak_mib:.0} | {growth:.1}x |");
    }
    if is_wanted("stages") {
        let mut log = Vec::new();
        workloads::sixteen_thousand(10).write(&mut log)?;
        let rounds: Vec<_> = (0..ROUNDS).map(|_| ncclscope::stage_timings(&log)).collect();
        println!("\n| Stage | Milliseconds on one thread |\n|---|--:|");
        for (index, (stage, _)) in rounds[0].iter().enumerate() {
            println!(
                "| {stage} | {:.0} |",
                median(rounds.iter().map(|round| round[index].1.as_secs_f64() * 1e3))
            );
        }
    }
    Ok(())
}

fn measure(workload: &Workload, tenths: u32) -> anyhow::Result<Measured> {
    let content = (workload.content)(tenths);
    let folder = tempfile::tempdir()?;
    let (path, bytes) = workloads::store(content, workload.form, folder.path())?;
    let grep: &[_] = if matches!(workload.form, Form::Gzip | Form::Zstd) {
        &["rg", "-zc", "NCCL INFO"]
    } else {
        &["rg", "-c", "NCCL INFO"]
    };
    let command = if workload.form == Form::FilePerJob { "jobs" } else { "analyze" };
    let ours = [env!("CARGO_BIN_EXE_ncclscope"), command, "--format=json"];
    let round = |_| Ok((timed(grep, &path, workload.form)?, timed(&ours, &path, workload.form)?));
    let rounds = (0..=ROUNDS).map(round).collect::<anyhow::Result<Vec<_>>>()?.split_off(1);
    check(content, &rounds[0].0.output, &rounds[0].1.output)
        .with_context(|| format!("{} was misread", workload.name))?;
    Ok(Measured {
        megabytes: bytes as f64 / 1e6,
        seconds: median(rounds.iter().map(|(_, ours)| ours.seconds)),
        ratio: median(rounds.iter().map(|(grep, ours)| ours.seconds / grep.seconds)),
        peak_mib: rounds.iter().map(|(_, ours)| ours.peak_mib).fold(0.0, f64::max),
    })
}

fn timed(command: &[&str], path: &Path, form: Form) -> anyhow::Result<Timed> {
    let start = Instant::now();
    let mut time = Command::new("/usr/bin/time");
    time.args(["-f", "%M"]).args(command);
    let mut cat = (form == Form::Pipe)
        .then(|| Command::new("cat").arg(path).stdout(Stdio::piped()).spawn())
        .transpose()?;
    match cat.as_mut().and_then(|cat| cat.stdout.take()) {
        Some(pipe) => time.stdin(pipe),
        None => time.arg(path),
    };
    let done = time.output().context("cannot run GNU time")?;
    cat.map(|mut cat| cat.wait()).transpose()?;
    let kib: f64 =
        String::from_utf8_lossy(&done.stderr).split_whitespace().last().unwrap_or_default().parse()?;
    Ok(Timed { seconds: start.elapsed().as_secs_f64(), peak_mib: kib / 1024.0, output: done.stdout })
}

/// A time counts only if every line was read, and just the planted faults were found.
fn check(content: Content, counts: &[u8], report: &[u8]) -> anyhow::Result<()> {
    let report: Value = serde_json::from_slice(report)?;
    match content {
        Content::One(job) => check_job(job, counts, &report),
        Content::Mixed(jobs) => {
            let judged = report["jobs"].as_array().or(report["runs"].as_array()).context("no runs")?;
            let failed = judged.iter().filter(|run| run["verdict"] == "failed").count();
            ensure!(judged.len() == jobs as usize, "{} of {jobs} jobs", judged.len());
            ensure!(failed == (0..jobs).filter(|&number| mixed::fails(number)).count(), "{failed} failed");
            Ok(())
        }
    }
}

fn check_job(job: Job, counts: &[u8], report: &Value) -> anyhow::Result<()> {
    let counts = String::from_utf8_lossy(counts);
    let lines: u64 = counts.lines().filter_map(|line| line.rsplit(':').next()?.parse::<u64>().ok()).sum();
    ensure!(
        report["lines"]["nccl"] == lines && report["lines"]["damaged"] == 0,
        "{} of {lines} lines",
        report["lines"]
    );
    let communicators = report["communicators"].as_array().map_or(0, Vec::len) as u32;
    ensure!(communicators == 1 + job.hosts * job.host_communicators, "{communicators} communicators");
    let findings =
        report["findings"].as_array().into_iter().flatten().filter(|finding| finding["severity"] != "note");
    let found: Vec<_> = findings.map(|finding| format!("{} {}", finding["rule"], finding["hosts"])).collect();
    let straggler = job.hangs.then(|| format!(r#""rank-straggler" ["node{:05}"]"#, job.hosts - 1));
    let planted: Vec<_> =
        straggler.into_iter().chain([r#""gdr-driver-missing" ["node00001"]"#.to_owned()]).collect();
    ensure!(found == planted, "found {found:?}");
    Ok(())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
