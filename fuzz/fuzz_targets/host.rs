//! The readers of host tools' output. The header makes every line count as host evidence.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    ncclscope_fuzz::analyze(b"# ncclscope collect format 1 host=gpu01 status=ok command=fuzz\n", data)
});
