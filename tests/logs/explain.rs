//! `explain` on what is not a rule's name.

use crate::common::{Run, command, run, run_on, unwrapped};

/// The answer with its lines joined.
fn explain(subject: &str) -> String {
    let done = Run::of(command("explain").arg(subject));
    assert_eq!(done.status, 0, "{subject}: {}", done.stderr);
    unwrapped(&done.stdout)
}

#[test]
fn a_variable_has_its_meaning_its_releases_and_its_defaults() {
    let answer = explain("NCCL_IB_TIMEOUT");
    assert!(
        answer.contains("4.096") && answer.contains("The default is 20; it was 18 before 2.23.4"),
        "{answer}"
    );
    for spelling in ["nccl_ib_timeout", "IB_TIMEOUT", "NCCL_IB_TIMEOUT=22", "$NCCL_IB_TIMEOUT"] {
        assert_eq!(explain(spelling), answer);
    }
    assert!(explain("NCCL_LL_THRESHOLD").contains("Only NCCL 2.3.5 to 2.4.8"));
    assert!(explain("NCCL_IB_DISABLE").contains("ib-disabled-by-env"));
    assert!(explain("NCCL_TIMEOUT").contains("init_process_group"));
    run("explain NCCL_IB_HAC").assert_refused("did you mean `NCCL_IB_HCA`?");
}

#[test]
fn a_term_is_found_however_it_is_spelt() {
    assert!(explain("pxn").contains("over NVLink to another GPU"));
    assert_eq!(explain("AllReduce"), explain("all_reduce"));
    assert_eq!(explain("GDRDMA"), explain("GPUDirect RDMA"));
    assert_eq!(explain("warning[gdr-off]"), explain("gdr-off"));
}

#[test]
fn an_xid_says_what_to_do() {
    assert!(explain("Xid 79").contains("off the bus") && explain("xid79").contains("drain the host"));
    let in_two_words = run("explain Xid 79").stdout;
    assert!(in_two_words.contains("off the bus"), "{in_two_words}");
    assert_eq!(in_two_words, run("explain xid-79").stdout);
    assert!(!explain("Xid 13").contains("drain the host"));
    assert!(explain("Xid 9999").contains("no entry"));
}

#[test]
fn a_message_is_analyzed() {
    let error = "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB";
    assert!(explain(error).contains("cuda-out-of-memory: A GPU ran out of memory"));
    assert!(run_on("explain -", error).stdout.contains("cuda-out-of-memory"));

    assert!(explain("Cuda failure 2 out of memory").contains("GPU's memory is full"));
    assert!(explain("unhandled system error").contains("Last error"));

    let harmless = explain("NET/IB : No device found.");
    assert!(harmless.contains("harmless by itself") && !harmless.contains("host:1"), "{harmless}");
}

#[test]
fn a_routine_message_gets_its_terms_and_an_unknown_one_is_refused() {
    let answer = explain("Channel 00/0 : 8[0] -> 0[0] [receive] via NET/IB/0/GDRDMA");
    assert!(answer.contains("straight to and from GPU memory"), "{answer}");
    run("explain the weather is fine").assert_refused("ncclscope analyze");
    run_on("explain -", "").assert_refused("nothing to explain");
}

#[test]
fn only_an_nvlink_xid_is_said_to_have_a_nonfatal_form() {
    assert!(explain("Xid 145").contains("Nonfatal"));
    assert!(!explain("Xid 79").contains("Nonfatal"));
}
