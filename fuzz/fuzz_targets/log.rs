//! Any bytes, as a job's output: unpacking, envelopes, the scanner, the model and the rules.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ncclscope_fuzz::analyze(b"", data));
