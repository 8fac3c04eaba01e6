//! The messages of NCCL 2.18 to 2.32, filled with values, in each form in which people have it.

use ncclscope::{Owner, Report, Severity};
use regex::{Captures, Regex};

use crate::common::{Run, command};
use crate::{analyze, assert_not_failed, cause, warn};

const EXCEPTION: &str =
    "[rank0]: torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled system error\n";

fn filled<'f>(formats: impl Iterator<Item = &'f str>) -> Vec<String> {
    let conversion = Regex::new(r"%[-#0-9.]*(?:ll|l|z)?([a-zA-Z])").unwrap();
    let value = |found: &Captures<'_>| match &found[1] {
        "s" | "m" => "word",
        "p" => "0x7f10",
        "x" | "X" => "1b000",
        "c" => "x",
        _ => "7",
    };
    formats.map(|format| conversion.replace_all(format, value).into_owned()).collect()
}

fn warnings(kind: &str) -> Vec<String> {
    let rows = include_str!("nccl-warnings.tsv").lines().filter_map(|row| row.split_once('\t'));
    let messages = filled(rows.filter(|&(own, _)| own == kind).map(|(_, format)| format));
    assert!(!messages.is_empty(), "no warning is {kind}");
    messages
}

/// The root cause quotes the message, and its advice is not what any error would get.
fn is_explained(report: &Report, message: &str) -> bool {
    let start = &message[..message.len().min(14)];
    report.findings.first().is_some_and(|cause| {
        let is_general = ["issue tracker", "rerun with", "give the output of every"]
            .iter()
            .any(|words| cause.fix.contains(words));
        cause.severity == Severity::Error
            && !is_general
            && cause.rule != "rank-application-error"
            && cause.evidence.iter().any(|line| line.text.contains(start))
    })
}

#[track_caller]
fn assert_explained(percent: usize, form: impl Fn(&str) -> String) {
    let messages = warnings("fatal");
    let missed: Vec<_> =
        messages.iter().filter(|message| !is_explained(&analyze(form(message)), message)).collect();
    let explained = messages.len() - missed.len();
    println!("{explained} of {} explained; missed: {missed:#?}", messages.len());
    assert!(messages.len() > 400 && explained * 100 >= messages.len() * percent);
}

#[test]
fn fatal_warnings_get_a_meaning_and_a_remedy() {
    assert_explained(99, |message| warn(message) + EXCEPTION);
}

#[test]
fn they_count_after_last_error() {
    assert_explained(99, |message| format!("{EXCEPTION}[rank0]: Last error:\n[rank0]: {message}\n"));
}

#[test]
fn they_count_when_other_ranks_print_between() {
    let exception = EXCEPTION.replace("[rank0]: ", "");
    assert_explained(99, |message| {
        format!("{exception}Last error:\n    work = group.barrier(opts=opts)\nloading shard 3\n{message}\n")
    });
}

#[test]
fn they_count_when_another_line_cuts_in() {
    assert_explained(98, |message| {
        warn(message).replace('\n', "gpu01:411:456 [1] NCCL INFO Connected all trees\n") + EXCEPTION
    });
}

#[test]
fn they_count_with_a_masked_host() {
    assert_explained(90, |message| format!("<host>:PID:TID [0] misc/a.cc:7 NCCL WARN {message}\n"));
}

#[test]
fn they_count_alone() {
    assert_explained(90, |message| format!("{message}\n"));
}

#[test]
fn they_count_inside_an_exception() {
    assert_explained(90, |message| {
        crate::uncaught(&format!("RuntimeError: could not create the group: {message}"))
    });
}

#[test]
fn only_internal_checks_are_sent_to_the_issue_tracker() {
    for message in warnings("internal") {
        let cause = cause(&(warn(&message) + EXCEPTION));
        assert!(
            cause.summary.contains("checks of itself") && cause.fix.contains("issue tracker"),
            "{message}"
        );
    }
}

#[test]
fn a_warning_that_nccl_survives_fails_no_job_and_causes_no_failure() {
    for message in warnings("survived") {
        let unwound = warn(&message) + "gpu01:410:455 [0] NCCL INFO init.cc:90 -> 2\n";
        let report = analyze(unwound);
        assert_eq!((report.root_cause, report.lines.unrecognised), (None, 0), "{message}");
        let then_killed = warn(&message) + "srun: error: gpu02: task 1: Killed\n";
        // RAS goes on, but what it has found does break a job.
        let rule = if message.contains("version mismatch") { "nccl-version-mismatch" } else { "rank-died" };
        assert_eq!(cause(&then_killed).rule, rule, "{message}");
    }
}

#[test]
fn a_functions_name_after_the_transports_changes_nothing() {
    let verdict = |message: &str| {
        let report = analyze(warn(message));
        (report.root_cause, report.findings.first().map(|finding| finding.rule), report.lines.unrecognised)
    };
    let mut compared = 0;
    for message in ["fatal", "survived", "echo"].into_iter().flat_map(warnings) {
        if let Some(rest) = message.strip_prefix("NET/IB: ") {
            assert_eq!(verdict(&format!("NET/IB: ncclIbTest: {rest}")), verdict(&message), "{message}");
            compared += 1;
        }
    }
    assert!(compared >= 30, "{compared} messages");
}

#[test]
fn an_echo_is_never_the_cause() {
    for message in warnings("echo") {
        let log = warn(&message) + &warn("Invalid rank requested : 9/8") + EXCEPTION;
        assert!(cause(&log).evidence[0].text.contains("Invalid rank"), "{message}");
    }
}

#[test]
fn a_fatal_warning_that_work_follows_was_got_past() {
    assert_not_failed(&(warn("Invalid config blocking attribute value 3") + "step 1 loss 2.5\n"));
}

#[test]
fn the_reason_decides_between_the_causes_of_one_message() {
    for (message, owner, advice) in [
        (
            "Cuda failure 700 'an illegal memory access was encountered'",
            Owner::Application,
            "CUDA_LAUNCH_BLOCKING",
        ),
        (
            "Cuda failure 900 'operation not permitted when stream is capturing'",
            Owner::Application,
            "before the capture",
        ),
        ("HIP failure 'the operation cannot be performed in the present state'", Owner::Setup, "atomics"),
        ("SHARP allreduce failed", Owner::Unknown, "NCCL_COLLNET_ENABLE=0"),
        ("Cuda failure 'operation not permitted'", Owner::Setup, "IMEX"),
        ("Cuda failure 'CUDA driver is a stub library'", Owner::Setup, "stubs"),
        ("Call to pthread_create failed: Resource temporarily unavailable", Owner::Setup, "ulimit -u"),
        ("Call to bind failed : Cannot assign requested address", Owner::Setup, "NCCL_SOCKET_IFNAME"),
        ("Call to ibv_reg_mr_iova2 failed with error Bad address", Owner::Setup, "nvidia-peermem"),
        ("nvmlDeviceGetHandleByIndex(3) failed: Unknown Error", Owner::Host, "reboot"),
    ] {
        let cause = cause(&(warn(message) + EXCEPTION));
        assert!(cause.owner == owner && cause.fix.contains(advice), "{cause:?}");
    }
}

#[test]
fn a_gpu_error_that_no_kernel_causes_is_not_put_down_to_one() {
    for (error, owner) in [
        ("CUDA driver is a stub library", Owner::Setup),
        ("invalid device function", Owner::Setup),
        ("MPS server is not ready to accept new MPS client requests", Owner::Setup),
        ("operation not permitted when stream is capturing", Owner::Application),
        ("initialization error", Owner::Application),
    ] {
        let cause = cause(&crate::uncaught(&format!("torch.AcceleratorError: CUDA error: {error}")));
        assert!(cause.owner == owner && !cause.fix.contains("kernel at fault"), "{cause:?}");
    }
}

#[test]
fn libfabrics_warnings_get_advice_on_libfabric() {
    for (message, advice) in [
        ("Couldn't open CQ. RC: -12, ERROR: Cannot allocate memory", "ulimit -l"),
        ("Unable to insert remote address into address vector for device 0. RC: -22", "same libfabric"),
        ("Receiver eager queue full", "aws-ofi-nccl"),
    ] {
        let probe = warn("NET/OFI Failed to initialize GDRCopy: Could not open the device");
        let cause = cause(&(probe + &warn(&format!("NET/OFI {message}")) + EXCEPTION));
        assert!(cause.fix.contains(advice), "{cause:?}");
    }
}

#[test]
fn a_plugin_without_gdrcopy_is_not_broken() {
    let log = warn("NET/OFI Failed to initialize GDRCopy: Could not open the device")
        + "gpu01:410:455 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0\n\
           gpu02:411:456 [0] NCCL INFO Channel 00/0 : 1[0] -> 0[0] [send] via NET/Socket/0\n";
    let rules: Vec<_> = analyze(log).findings.iter().map(|finding| finding.rule).collect();
    assert_eq!(rules, ["net-socket-between-hosts"]);
}

#[test]
fn advice_fits_amd() {
    let log = "RCCL version 2.22.3+hip6.4\n".to_owned()
        + &warn("Call to ibv_reg_mr failed with error Bad address")
        + EXCEPTION;
    let fix = cause(&log).fix;
    assert!(fix.contains("amdgpu") && !fix.contains("nvidia"), "{fix}");
}

#[test]
fn rare_info_lines_are_known() {
    let formats = include_str!("nccl-info.txt").lines().skip(1);
    let is_unknown =
        |message: &String| analyze(format!("gpu01:410:455 [0] NCCL INFO {message}\n")).lines.unrecognised > 0;
    let unknown: Vec<_> = filled(formats).into_iter().filter(is_unknown).collect();
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn a_site_adds_warnings_and_exceptions() {
    let folder = tempfile::tempdir().unwrap();
    let grammar = folder.path().join("site.toml");
    let entries = r#"format = 1
        [[warning]]
        family = "acme"
        outcome = "fatal"
        formats = ["NET/Acme : lane %d lost its clock"]
        meaning = "a lane of the Acme card is dead"
        remedy = [{ text = "call the vendor" }]
        [[exception]]
        message = "LicenceError"
        meaning = "no licence is free"
        remedy = [{ text = "wait for one" }]
        samples = ["LicenceError: none"]"#;
    let run = |entries: &str, log: String| {
        std::fs::write(&grammar, entries).unwrap();
        let done = Run::of(command("analyze --grammar").arg(&grammar).write_stdin(log));
        String::from_utf8(done.bytes).unwrap() + &done.stderr
    };
    assert!(run(entries, warn("NET/Acme : lane 3 lost its clock")).contains("call the vendor"));
    assert!(run(entries, crate::uncaught("LicenceError: none")).contains("wait for one"));
    let vague = entries.replace("NET/Acme : lane %d lost its clock", "%s: %d");
    assert!(run(&vague, String::new()).contains("needs 4 literal characters"));
}
