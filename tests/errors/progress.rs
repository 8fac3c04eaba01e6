//! Errors that count only if the job does not go on.

use ncclscope::Verdict;

use crate::{analyze, cause, rules_of};

#[test]
fn a_missing_command_fails_no_job_that_prints_on_at_length() {
    let missing = "run.sh: line 3: python: command not found\n";
    let warnings = "UserWarning: this flag is deprecated and has no effect\n".repeat(400);
    assert_eq!(analyze(format!("{missing}{warnings}")).root_cause, None);
    let exit = "srun: error: gpu01: task 3: Exited with exit code 127\n";
    assert_eq!(cause(&format!("{missing}{exit}{warnings}")).rule, "rank-application-error");
}

#[test]
fn a_report_of_waiting_counts_only_while_no_work_follows() {
    let work = "Decode batch, #running-req: 3\n";
    let rules = |lines: &[&str]| rules_of(&format!("server_args=ServerArgs(tp_size=8)\n{}", lines.concat()));
    for (waiting, rule) in [
        ("Health check failed. Server couldn't get a response from detokenizer\n", "collective-timeout"),
        ("No available shared memory broadcast block found in 60 seconds.\n", "collective-timeout"),
        ("tensors are waiting for remainder of ranks for more than 60 seconds.\n", "rank-straggler"),
    ] {
        assert_eq!(rules(&[work, waiting, work, waiting]), [rule]);
        assert_eq!(rules(&[work, waiting, work]), [""; 0]);
    }
}

#[test]
fn work_after_the_last_process_s_warning_counts_for_the_first_too() {
    let warning = |pid| {
        format!(
            "gpu01:{pid}:{pid} [0] misc/ibvwrap.cc:300 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory\n"
        )
    };
    let warnings = warning(70) + &warning(71) + &warning(72);
    let failed = |log: &str| analyze(log).verdict == Verdict::Failed;
    assert!(failed(&warnings));
    assert!(!failed(&(warnings + &"step 1 loss 1.2\n".repeat(10))));
}
