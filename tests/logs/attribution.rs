//! Which run and which host each line belongs to.

use ncclscope::{Analysis, Ending, Input, Report, Verdict};

use crate::common::{run_on, text_of};
use crate::job::{timeouts, warn, working_job};
use crate::{analyze, analyze_files, gist};

const TRACEBACK: &str = "[rank3]: Traceback (most recent call last):\n[rank3]: KeyError: 'caption'\n";

fn verdicts(report: &Report) -> Vec<Verdict> {
    report.runs.iter().map(|run| run.verdict).collect()
}

fn of_hosts(log: &str, hosts: [&str; 2]) -> String {
    log.split_inclusive('\n').filter(|line| hosts.iter().any(|host| line.starts_with(host))).collect()
}

fn another_job() -> String {
    working_job().replace("node0", "other0").replace("0x5eed0001", "0x5eed0002")
}

fn xid_79(pid: u32) -> String {
    format!("[8812.4] NVRM: Xid (PCI:0000:18:00): 79, pid={pid}, name=python, GPU has fallen off the bus.\n")
}

fn with_kernel_log(log: String, host: &str, kernel_log: String) -> Report {
    let analysis = Analysis::new().input(Input::bytes("job.log", log));
    analysis.host_input(host, Input::bytes("dmesg.txt", kernel_log)).run().unwrap()
}

#[test]
fn another_job_s_traceback_blames_none_of_this_job_s_hosts() {
    let report = analyze_files(&[("slurm-1001.out", working_job().as_str()), ("slurm-1002.out", TRACEBACK)]);
    assert_eq!(verdicts(&report), [Verdict::Healthy, Verdict::Failed]);
    assert_eq!(gist(&report), "failed; rank-application-error 3");
}

#[test]
fn standard_error_belongs_to_the_output_of_the_same_name() {
    let files = [("a.err", TRACEBACK), ("a.out", &working_job()), ("b.out", &another_job())];
    let report = analyze_files(&files);
    assert_eq!(verdicts(&report), [Verdict::Failed, Verdict::Healthy]);
    assert_eq!(gist(&report), "failed; rank-application-error node04 3");
}

#[test]
fn a_stop_in_standard_error_is_not_that_of_the_attempt_that_finished() {
    let start = "Setting OMP_NUM_THREADS environment variable\nstep 1 loss 2.5\n";
    let stop = "submitit WARNING (2026-03-09 10:14:52,842) - Caught signal SIGUSR2 on gpu01: this job is preempted.\n";
    let output = format!("{start}{stop}{start}Training completed\n");
    let report = analyze_files(&[("a.err", stop), ("a.out", &output)]);
    let endings: Vec<_> = report.runs.iter().map(|run| run.ending).collect();
    assert_eq!(endings, [Ending::Preempted, Ending::Completed]);
}

#[test]
fn halves_of_two_jobs_do_not_make_one() {
    let first = of_hosts(&working_job(), ["node01", "node02"]);
    let second = of_hosts(&another_job(), ["other03", "other04"]).replace("2.27.5", "2.26.2");
    let report = analyze_files(&[("a.log", &first), ("b.log", &second)]);
    assert_eq!(verdicts(&report), [Verdict::Healthy, Verdict::Healthy]);
}

#[test]
fn a_benchmark_is_judged_apart_from_the_jobs_beside_it() {
    let benchmark = text_of("samples/composed/rules/benchmark-single-rank.fires.txt");
    let report =
        analyze_files(&[("a.log", &working_job()), ("b.log", &another_job()), ("c.txt", &benchmark)]);
    assert_eq!(verdicts(&report), [Verdict::Healthy, Verdict::Healthy, Verdict::Degraded]);
}

#[test]
fn a_stated_host_outranks_a_process_id() {
    let report = with_kernel_log(working_job() + &timeouts(&[0, 1, 2, 3]), "node04", xid_79(4100));
    assert!(gist(&report).starts_with("failed; gpu-xid node04"), "{}", gist(&report));
    assert_eq!(report.drain, ["node04".into()]);
}

#[test]
fn faults_on_two_hosts_are_two_causes() {
    let log = working_job() + &warn(0, "Cuda failure 2 'out of memory'");
    let found = gist(&with_kernel_log(log, "node04", xid_79(4103)));
    assert!(found.contains("; gpu-xid node04") && found.contains("; cuda-out-of-memory node01"), "{found}");
}

#[test]
fn healthy_needs_a_communicator_and_no_unexplained_last_word() {
    assert_eq!(
        gist(&analyze("node01:4100:4100 [0] NCCL INFO Setting affinity for GPU 0 to ffff\n")),
        "inconclusive"
    );
    let last_words: String = (0..4).map(|rank| warn(rank, "The flux register is stuck")).collect();
    assert_eq!(gist(&analyze(working_job() + &last_words)), "inconclusive");
}

#[test]
fn a_benchmark_counts_however_late_it_stands() {
    let own_output = "loading shard of the data set\n".repeat(250_000);
    let benchmark = text_of("samples/composed/rules/benchmark-wrong-results.fires.txt");
    assert_eq!(analyze(working_job() + &own_output + &benchmark).root_cause, Some("benchmark-wrong-results"));
}

#[test]
fn restarts_are_runs_and_alike_ones_are_folded() {
    let exit = "E0304 09:12:44.3 5100 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 4103) of binary: python\n";
    let attempt = |number: u32| working_job().replace("0x5eed0001", &format!("0x5eed{number:04}"));
    let failed: String = (0..30).map(|number| attempt(number) + TRACEBACK + exit).collect();
    let report = analyze(failed + &attempt(30));
    assert_eq!(verdicts(&report), [vec![Verdict::Failed; 30], vec![Verdict::Healthy]].concat());
    assert_eq!(report.to_string().matches("error[").count(), 1);
}

#[test]
fn a_cancelled_line_hides_nothing_after_it() {
    let requeued =
        "slurmstepd: error: *** JOB 8 ON node01 CANCELLED AT 2025-03-04T09:42:51 DUE TO JOB REQUEUE ***\n";
    let report = analyze(working_job() + requeued + &another_job() + TRACEBACK);
    assert_eq!(gist(&report), "failed; rank-application-error other04 3");
}

#[test]
fn a_saved_report_is_no_log() {
    let saved = run_on("analyze", working_job() + TRACEBACK).stdout;
    let report = analyze_files(&[("job.log", &working_job()), ("report.txt", &saved)]);
    assert_eq!(verdicts(&report), [Verdict::Healthy]);
}
