//! Which of several errors explains the others.

use crate::rules_of;

#[test]
fn a_wait_at_the_exit_barrier_shows_no_success_after_an_exit() {
    let barrier = "ERROR:torch.distributed.elastic.agent.server.api:Error waiting on exit barrier. Elapsed: 311.5 seconds\n";
    let exit =
        "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: 1) local_rank: 0 (pid: 77)\n";
    assert_eq!(rules_of(barrier), ["rank-straggler"]);
    assert_eq!(rules_of(&format!("{exit}{barrier}")), ["rank-died"]);
}

#[test]
fn a_failed_access_to_a_peer_is_no_second_cause_after_that_peer_has_failed() {
    let access = "[rank1]: RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error\n";
    assert_eq!(rules_of(access), ["gpu-hardware-fault"]);
    assert_eq!(rules_of(&format!("[rank3]: KeyError: 'caption'\n{access}")), ["rank-application-error"]);
    let crash_of = |rank: u32| rules_of(&format!("{access}Rank {rank} crashed with exit code -11.\n"));
    assert_eq!(crash_of(3), ["rank-died"]);
    assert_eq!(crash_of(1), ["gpu-hardware-fault"]);
}

#[test]
fn an_exception_long_after_a_death_does_not_explain_it() {
    let death = "run.sh: line 4: 7779 Killed                  python generate.py\n";
    let exception = "Traceback (most recent call last):\n  File \"/srv/mix.py\", line 9, in <module>\nKeyError: 'caption'\n";
    let rules = rules_of(&format!("{death}{}{exception}", "loading\n".repeat(400)));
    assert!(rules.contains(&"rank-died".to_owned()), "{rules:?}");
    assert_eq!(rules_of(&format!("{exception}{death}")), ["rank-application-error"]);
}

#[test]
fn a_complaint_that_every_rank_prints_explains_the_exit_after_its_last_repeat() {
    let usage = "                [--option VALUE]\n".repeat(80);
    let complaints = format!("{usage}error: the tokenizer is missing\n").repeat(2);
    let exit = "srun: error: gpu01: tasks 0-1: Exited with exit code 2\n";
    assert_eq!(rules_of(&format!("{complaints}{exit}")), ["rank-application-error"]);
    assert_eq!(rules_of(&format!("{complaints}{usage}{exit}")), ["rank-died"]);
}
