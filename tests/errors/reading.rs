//! Messages that are labelled, doubled, long or cut short, and text that only looks like one.

use ncclscope::Ending;

use crate::{analyze, assert_not_failed, cause};

#[test]
fn a_line_that_counts_only_alone_counts_after_a_label_too() {
    let labels = [
        "",
        " 3: ",
        "gpu01: ",
        "[1,3]<stderr>:",
        "[default3]:",
        "(Worker pid=77, ip=10.0.0.1) ",
        "trainer-1  | ",
        "[pod/job-0/main] 2026-03-09T10:14:52.123456789Z ",
    ];
    for label in labels {
        for (line, rule) in [
            ("Aborted (core dumped)", "rank-died"),
            ("CUDA Error: out of memory at /src/allocator.cpp:62", "cuda-out-of-memory"),
            ("Could not load library libcudnn_ops.so.9", "rank-application-error"),
        ] {
            assert_eq!(cause(&format!("{label}{line}\n")).rule, rule, "{label}{line}");
        }
        assert_eq!(analyze(format!("{label}Training completed\n")).ending, Ending::Completed, "{label}");
    }
    assert_not_failed("step 1 loss 2.5\nstatus: Aborted\n");
}

#[test]
fn a_message_that_two_ranks_print_at_once_is_quoted_once() {
    let summary = |reason: &str| cause(&format!("ValueError: {reason}\n")).summary;
    assert_eq!(summary("no such keyno such key"), "the job raised ValueError: no such key");
    assert_eq!(summary("1010"), "the job raised ValueError: 1010");
}

#[test]
fn an_exit_status_is_read_after_a_command_of_any_length() {
    for words in (280..300).chain([1, 5000]) {
        let command = "'--x', ".repeat(words);
        let log = format!("[ERROR] [launch.py:325] ['python', {command}'y'] exits with return code = -9\n");
        assert_eq!(cause(&log).summary, "the job died of SIGKILL", "{words} words");
    }
}

#[test]
fn a_log_that_ends_inside_a_traceback_says_so() {
    let cited = |outermost: &str, end: &str| {
        let log = format!(
            "ValueError: a bad sample\nstep 10 loss 2.3\n[rank3]: Traceback (most recent call last):\n\
            [rank3]:   File \"/srv/train.py\", line 9, in {outermost}\n[rank3]:     main()\n{end}"
        );
        let doubt =
            analyze(log).runs.pop()?.doubt.filter(|doubt| doubt.reason.contains("inside a traceback"))?;
        Some(doubt.evidence?.line)
    };
    assert_eq!(cited("<module>", ""), Some(4));
    assert_eq!(cited("<module>", "[rank3]:   File \"/srv/tr"), Some(4));
    assert_eq!(cited("<module>", "[rank3]: KeyboardInterrupt\n"), None);
    assert_eq!(cited("load_sample", ""), None);
}

#[test]
fn the_messages_in_a_program_are_no_errors() {
    let strings = "\0\0\nFailed: NCCL error %s:%d '%s'\nFailed, NCCL error main.cu:7 'invalid usage'\n";
    assert_eq!(analyze(strings).root_cause, Some("nccl-error"));
    assert_eq!(analyze(format!("\x7fELF{strings}")).root_cause, None);
}
