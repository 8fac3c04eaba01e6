//! Where one run ends and the next begins.

use ncclscope::Ending;

use crate::analyze;

#[test]
fn a_rank_that_torchrun_reports_twice_was_launched_twice() {
    let launch = |host: &str, pid: u32, error: Option<&str>| {
        let traceback = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>";
        let (output, code) =
            error.map_or((String::new(), -9), |name| (format!("{traceback}\n{name}: 7\n"), 1));
        format!(
            "{output}failed (exitcode: {code}) local_rank: 0 (pid: {pid}) of binary: python3\n  \
            host      : {host}\n  rank      : 0 (local_rank: 0)\n  exitcode  : {code} (pid: {pid})\n"
        )
    };
    let after_a_key_error = |later: String| {
        let report = analyze(launch("gpu01", 41, Some("KeyError")) + &later);
        (report.runs.len(), report.findings[0].summary.clone())
    };
    let by_value = after_a_key_error(launch("gpu01", 42, Some("ValueError")));
    assert_eq!(by_value, (2, "rank 0 on gpu01 raised ValueError: 7".to_owned()));
    assert_eq!(
        after_a_key_error(launch("gpu01", 42, None)),
        (2, "rank 0 on gpu01 died of SIGKILL".to_owned())
    );
    assert_eq!(after_a_key_error(launch("gpu02", 42, Some("ValueError"))).0, 1);
    assert_eq!(after_a_key_error(launch("gpu01", 41, Some("ValueError"))).0, 1);
}

#[test]
fn torchruns_that_fail_at_once_on_one_host_are_one_run() {
    let runs = |seconds: [u32; 2]| {
        let reports = seconds.iter().zip([70, 71]).map(|(second, pid)| {
            format!(
                "E0309 10:14:{second}.151000 5{pid} torch/distributed/elastic/multiprocessing/api.py:882] failed (exitcode: 1) local_rank: 0 (pid: {pid}) of binary: python3\n\
                 torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n  host      : gpu01\n  rank      : 0 (local_rank: 0)\n  exitcode  : 1 (pid: {pid})\n"
            )
        });
        analyze(reports.collect::<String>()).runs.len()
    };
    assert_eq!(runs([10, 10]), 1);
    assert_eq!(runs([10, 40]), 2);
}

#[test]
fn a_restart_by_ray_train_is_a_run_of_its_own() {
    let start = "(TrainController pid=7) Started training worker group of size 2:\nstep 1 loss 2.3\n";
    let death = "The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR\n";
    let endings: Vec<_> =
        analyze(format!("{start}{death}{start}")).runs.iter().map(|run| run.ending).collect();
    assert_eq!(endings, [Ending::Failed, Ending::Unknown]);
}

#[test]
fn a_port_that_a_relaunch_finds_taken_does_not_explain_the_death_before() {
    let report = analyze(
        "run.sh: line 54: 96521 Killed                  python -m torch.distributed.launch train.py\n\
        launch.py:177: FutureWarning: The module torch.distributed.launch is deprecated\n\
        RuntimeError: Address already in use\n",
    );
    let causes: Vec<_> = report.runs.iter().map(|run| run.root_cause).collect();
    assert_eq!(causes, [Some("rank-died"), Some("rendezvous-port-in-use")]);
}

#[test]
fn appended_jobs_that_each_begin_with_a_failed_helper_step_stay_apart() {
    let job = |host: &str| {
        let work: String = (0..9).map(|step| format!("epoch 0 step {step} loss 2.3\n")).collect();
        format!(
            "slurmstepd: error: execve(): hostname: No such file or directory\n\
            srun: error: {host}: task 0: Exited with exit code 2\n\
            Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n\
            {work}Training completed\n"
        )
    };
    let report = analyze(["gpu01", "gpu02", "gpu03"].map(job).concat());
    let endings: Vec<_> = report.runs.iter().map(|run| run.ending).collect();
    assert_eq!(endings, [Ending::Completed; 3], "{report}");
}
