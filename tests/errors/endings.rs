//! Which exception ended a job, and which did not.

use ncclscope::{Ending, Owner};

use crate::{analyze, assert_not_failed, cause, uncaught, warn};

const CAUGHT: &str = "Traceback (most recent call last):\n  File \"/srv/env.py\", line 40, in step\n    parse()\nValueError: no action\n";

#[test]
fn a_server_whose_engine_died_has_failed_whatever_it_still_answers() {
    let answers =
        "[2026-03-09 10:14:53] INFO:     127.0.0.1:4000 - \"POST /generate HTTP/1.1\" 200 OK\n".repeat(20);
    let chained =
        format!("{CAUGHT}\nDuring handling of the above exception, another exception occurred:\n\n{CAUGHT}");
    for traceback in [CAUGHT, &chained] {
        let log = format!(
            "[2026-03-09 10:14:52 DP1 TP1 EP1] Scheduler hit an exception: {traceback}{answers}Terminated\n"
        );
        assert_eq!((cause(&log).rule, analyze(log).ending), ("rank-application-error", Ending::Failed));
    }
    assert_not_failed(&format!("{CAUGHT}{answers}"));
}

/// A traceback as a logger prints it, with its record before every line.
fn logged(record: &str) -> String {
    CAUGHT.lines().map(|line| format!("{record} {line}\n")).collect()
}

#[test]
fn a_server_that_shuts_down_because_its_engine_died_has_failed() {
    let shutdown = "INFO:     Shutting down\nINFO:     Application shutdown complete.\n";
    let polls = "INFO:     10.0.0.9:4000 - \"GET /metrics HTTP/1.1\" 200 OK\n".repeat(12);
    let error = logged("ERROR 03-09 10:14:52 engine.py:135]");
    let dead =
        "CRITICAL 03-09 10:14:53 launcher.py:99] MQLLMEngine is already dead, terminating server process\n";
    let background = "ERROR 03-09 10:14:52 engine.py:135] Engine background task failed\n";
    for log in [format!("{error}{dead}{shutdown}"), format!("{background}{error}{polls}")] {
        assert!(cause(&log).summary.contains("ValueError: no action"), "{log}");
    }
    let lost = "ERROR 03-09 10:14:52 [async_llm.py:546] AsyncLLM output_handler failed.\n";
    assert_eq!(cause(&format!("{lost}{shutdown}")).rule, "rank-died");
    assert_not_failed(&format!(
        "INFO [shutdown] EngineCore: trigger received signal=SIGTERM\n{lost}{shutdown}"
    ));
}

#[test]
fn a_traceback_of_one_request_or_of_a_warning_ends_nothing() {
    assert_not_failed(&logged("ERROR 03-09 10:14:52 [serving_chat.py:222]"));
    assert_not_failed(&logged("WARNING 03-09 10:14:52 [registry.py:100]"));
    assert_not_failed(&(CAUGHT.to_owned() + "INFO:     Application startup complete.\n"));
    assert_not_failed("AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'\nloading\n");
}

#[test]
fn a_worker_that_prints_on_after_a_traceback_had_caught_it() {
    let labelled =
        |text: &str| text.lines().map(|line| format!("(Roller pid=71) {line}\n")).collect::<String>();
    assert_not_failed(&labelled(
        &(CAUGHT.to_owned() + &"loaded the optimizer from the last checkpoint\n".repeat(12)),
    ));
    assert_eq!(cause(&labelled(CAUGHT)).rule, "rank-application-error");
}

#[test]
fn an_interrupt_with_a_reason_is_a_stop() {
    assert_eq!(analyze(uncaught("KeyboardInterrupt: terminated")).ending, Ending::Cancelled);
}

#[test]
fn the_first_of_a_chain_is_named_too() {
    let log = format!("{CAUGHT}\nThe above exception was the direct cause of the following exception:\n\n")
        + &uncaught("RuntimeError: the step failed");
    assert!(cause(&log).detail.unwrap().contains("it arose from ValueError: no action"));
}

#[test]
fn an_exception_that_was_only_printed_long_before_is_no_cause() {
    let printed = CAUGHT.replace("ValueError: no action", "OSError: [Errno 24] Too many open files");
    let log = printed + &"loading\n".repeat(400) + &uncaught("KeyError: 'caption'");
    assert!(cause(&log).summary.contains("KeyError"));
}

#[test]
fn what_ends_a_job_before_or_beside_nccl_is_named() {
    for (log, rule, owner) in [
        (
            uncaught(
                "torch._inductor.exc.InductorError: RuntimeError: autotuning failed: CUDA out of memory. Tried to allocate 1.02 GiB.",
            ),
            "cuda-out-of-memory",
            Owner::Application,
        ),
        (
            uncaught(
                "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
            ),
            "cuda-out-of-memory",
            Owner::Application,
        ),
        (
            uncaught("ImportError: fused.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"),
            "rank-application-error",
            Owner::Setup,
        ),
        (
            uncaught("subprocess.CalledProcessError: Command 'train' died with <Signals.SIGKILL: 9>."),
            "rank-died",
            Owner::Unknown,
        ),
        (
            "There are not enough slots available in the system to satisfy the 16\n".into(),
            "rank-application-error",
            Owner::Setup,
        ),
        ("ERROR: Unexpected bus error encountered in worker.\n".to_owned() + &uncaught("RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly"), "shm-too-small", Owner::Setup),
        ("F0309 10:14:52.1 7 client.h:80] Terminating process because the JAX distributed service detected fatal errors.\n".into(), "peer-gone", Owner::Unknown),
        (
            "slurm_script: line 21: torchrun: command not found\n".into(),
            "rank-application-error",
            Owner::Setup,
        ),
        (
            "[rank: 1] Child process with PID 51 terminated with code -9. Forcefully terminating\n".into(),
            "rank-died",
            Owner::Unknown,
        ),
    ] {
        let cause = cause(&log);
        assert_eq!((cause.rule, cause.owner), (rule, owner), "{log}");
    }
}

#[test]
fn a_lead_needs_a_hang_that_nothing_else_explains() {
    let started = "gpu01:410:455 [0] NCCL INFO NCCL version 2.28.3+cuda13.0\n\
                   gpu01:410:455 [0] NCCL INFO comm 0x55d0 rank 0 nranks 2048 cudaDev 0 busId 18000 - Init COMPLETE\n";
    let timeout = "[rank0]:[E ProcessGroupNCCL.cpp:683] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)\n";
    let has_lead = |log: String| analyze(log).findings.iter().any(|finding| finding.rule == "nccl-known-bug");
    assert!(has_lead(format!("{started}{timeout}")));
    assert!(!has_lead(started.into()));
    assert!(!has_lead(format!("{started}{}{timeout}", uncaught("KeyError: 'caption'"))));
}

#[test]
fn a_list_of_excluded_interfaces_is_extended() {
    let log = "gpu01:410:455 [0] NCCL INFO NCCL_SOCKET_IFNAME set by environment to ^eno2,lo\n\
               gpu01:410:455 [0] NCCL INFO Bootstrap : Using usb0:169.254.3.1<0>\n"
        .to_owned()
        + &warn(
            "socketStartConnect: Connect to 169.254.3.1<40001> failed : Software caused connection abort",
        );
    let fix = cause(&log).fix;
    assert!(fix.contains("^eno2,lo,docker,br-,veth,virbr,usb0"), "{fix}");
}

#[test]
fn a_job_is_said_to_have_gone_on_only_if_work_follows() {
    let why = |after: &str| {
        analyze(format!("Exception in thread Thread-2:\n{CAUGHT}{after}")).harmless.remove(0).why
    };
    assert!(why("epoch 3 step 900 loss 1.402\n").contains("went on"));
    assert!(why("done\n").contains("no work after it"));
}
