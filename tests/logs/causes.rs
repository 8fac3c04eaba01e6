//! The root cause and the culprit, among echoes and look-alikes.

use crate::common::text_of;
use crate::job::{after_start, timeouts, warn, working_job};
use crate::{analyze, gist, rule_sample};

const RETRIES: &str = "NET/IB: Got completion from peer 10.0.0.3<4000> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0";

#[test]
fn captured_failures_name_the_planted_culprit() {
    let expected = [
        ("straggler", "failed; rank-straggler node04 3;"),
        ("rank-killed", "failed; rank-died node02 1;"),
        ("mismatch", "failed; collective-mismatch node02 1;"),
        ("rank-absent", "failed; rank-never-joined 2"),
    ];
    for (name, start) in expected {
        let found = gist(&analyze(text_of(format!("samples/captured/jobs/{name}.log.gz"))));
        assert!(found.starts_with(start), "{name}: {found}");
    }
}

#[test]
fn tensorflows_inner_error_is_quoted_and_not_its_wrapper() {
    let traceback = [
        "Traceback (most recent call last):",
        "  File \"/srv/train.py\", line 40, in <module>",
        "    model.fit(data)",
        "ValueError: in user code:",
        "",
        "    File \"/srv/model.py\", line 12, in call  *",
        "        return self.dense(x)",
        "",
        "    ValueError: the shapes differ",
    ];
    for label in ["", "0: ", "[1,0]<stderr>:"] {
        let report = analyze(traceback.map(|line| format!("{label}{line}\n")).concat());
        let finding = &report.findings[0];
        assert!(finding.summary.ends_with("raised ValueError: the shapes differ"), "{report}");
        assert!(finding.fix.ends_with("/srv/model.py:12"), "{report}");
        assert_eq!(finding.evidence[0].line, 9, "{report}");
    }
}

#[test]
fn the_cause_wins_wherever_its_line_stands() {
    let cause = warn(2, "Cuda failure 2 'out of memory'");
    let echoes = warn(0, RETRIES) + &timeouts(&[1, 3]);
    assert_eq!(after_start(&[&cause, &echoes]), "failed; cuda-out-of-memory node03 2");
    assert_eq!(after_start(&[&echoes, &cause]), "failed; cuda-out-of-memory node03 2");
    assert_eq!(analyze(working_job() + &echoes + &cause).findings[0].consequences.len(), 2);
}

#[test]
fn a_dead_peer_is_not_a_network_fault() {
    let killed = "srun: error: node03: task 2: Killed\n";
    assert_eq!(after_start(&[&warn(0, RETRIES), &warn(1, RETRIES), killed]), "failed; rank-died node03 2");
    assert_eq!(after_start(&[&warn(0, RETRIES), &warn(1, RETRIES)]), "failed; ib-peer-unreachable node03");
}

#[test]
fn many_silent_ranks_are_nobody_s_fault() {
    assert_eq!(after_start(&[&timeouts(&[0, 1])]), "failed; collective-timeout");
}

#[test]
fn an_exception_after_a_timeout_is_an_echo() {
    let exception = "[rank1]: Traceback (most recent call last):\n[rank1]: ValueError: loss is nan\n";
    assert_eq!(after_start(&[&timeouts(&[0, 1, 2, 3]), exception]), "failed; collective-timeout");
}

#[test]
fn teardown_noise_is_no_failure() {
    let noise = warn(0, "socketProgress: Connection closed by remote peer node02<4000>")
        + &warn(1, "Cuda failure 'driver shutting down'");
    assert_eq!(after_start(&[&noise]), "healthy");
}

#[test]
fn an_error_that_a_retry_overcame_is_harmless() {
    let report = analyze(rule_sample("duplicate-gpu.near-miss"));
    assert_eq!(
        (gist(&report).as_str(), report.harmless[0].why.as_str()),
        ("healthy", "the same process got past it")
    );
}

#[test]
fn pytorch_s_last_error_is_enough_without_nccl_debug() {
    let log = "[rank3]: torch.distributed.DistBackendError: NCCL error in: a.cpp:9, unhandled system error, NCCL version 2.21.5\n\
               [rank3]: Last error:\n[rank3]: Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)\n";
    assert_eq!(gist(&analyze(log)), "failed; shm-too-small");
}

#[test]
fn a_job_that_is_still_starting_is_not_healthy_or_failed() {
    let starting: String = working_job().lines().take(20).map(|line| format!("{line}\n")).collect();
    assert_eq!(gist(&analyze(starting)), "inconclusive");
}

#[test]
fn other_frameworks_pass_on_nccl_s_reason() {
    for line in [
        "horovod.common.exceptions.HorovodInternalError: ncclCommInitRank failed: unhandled system error",
        "tensorflow.python.framework.errors_impl.InternalError: NCCL: unhandled system error. Set NCCL_DEBUG=WARN",
        "OSError: (External) NCCL error(2), unhandled system error.",
    ] {
        let summary = &analyze(format!("{line}\n")).findings[0].summary;
        assert_eq!(summary, "NCCL failed: unhandled system error");
    }
}

#[test]
fn an_uncorrectable_error_is_the_hardware_s_fault() {
    let report = analyze("[rank3]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n");
    assert_eq!(
        report.findings[0].summary,
        "rank 3 hit a hardware fault: RuntimeError: CUDA error: uncorrectable ECC error encountered"
    );
}

#[test]
fn a_traceback_that_torch_compile_logs_was_handled() {
    for record in [
        "W1010 10:10:10.123000 77 torch/_dynamo/convert_frame.py:1125]",
        "E1010 10:10:10.1 77 torch/_subclasses/fake_tensor.py:20] [0/0]",
    ] {
        let logged = format!(
            "[rank0]:{record} Traceback (most recent call last):\n[rank0]:{record} RuntimeError: no such op\n"
        );
        assert_eq!(after_start(&[&logged]), "healthy");
    }
}

#[test]
fn an_exception_that_python_ignored_is_no_cause() {
    let traceback = "Traceback (most recent call last):\nAssertionError: can only test a child process\n";
    let (notice, stuck) = ("Exception ignored in: <function Loader.__del__>\n", timeouts(&[0, 1, 2, 3]));
    assert_eq!(after_start(&[notice, traceback, &stuck]), "failed; collective-timeout");
    let real = "Traceback (most recent call last):\nKeyError: 'caption'\n";
    let report = analyze(working_job() + notice + traceback + real + &stuck);
    assert!(report.findings[0].summary.contains("KeyError"), "{}", report.findings[0].summary);
}

#[test]
fn a_launcher_s_rank_prefix_does_not_make_an_exception_fatal() {
    let printed =
        |tag: &str| format!("{tag}Traceback (most recent call last):\n{tag}OSError: busy\nstep 8 loss 2.1\n");
    assert_eq!(after_start(&[&printed("[rank1]:")]), "healthy");
    assert_eq!(after_start(&[&printed("[rank1]:[rank1]: ")]), "failed; rank-application-error node02 1");
}

#[test]
fn a_flat_topology_explains_missing_gpudirect_in_one_finding() {
    let rules = "samples/composed/rules";
    let report = crate::common::run(&format!(
        "analyze --format json {rules}/gdr-off.fires.log {rules}/topology-flat-virtual.fires.xml"
    ));
    let found = crate::common::column(&report.json()["findings"], "rule");
    assert_eq!((report.status, found), (1, vec!["topology-flat-virtual".to_owned()]));
}
