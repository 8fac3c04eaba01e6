//! The XML reader, with the rules that judge a topology, and `trim`.

#![no_main]

use ncclscope::{TrimOptions, trim};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    ncclscope_fuzz::analyze(b"", data);
    let options = TrimOptions::default();
    if let Ok(once) = trim(&String::from_utf8_lossy(data), &options) {
        let twice = trim(&once.xml, &options).expect("what `trim` writes can be read");
        assert_eq!(once.xml, twice.xml, "trimming again changes nothing");
    }
});
