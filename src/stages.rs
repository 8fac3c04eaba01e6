//! Runs the pipeline's stages one after another on one thread, for the benchmark.

use std::time::{Duration, Instant};

use crate::analysis::{Analysis, Loaded};
use crate::grammar::Grammar;
use crate::ingest::BLOCK_SIZE;
use crate::input::Cutter;
use crate::model::Model;
use crate::scan::Scanned;
use crate::summary::{Fold, InputLog};

/// The time that each stage takes over a plain log. Not part of the stable API.
pub fn stage_timings(mut log: &[u8]) -> Vec<(&'static str, Duration)> {
    let mut spent = ["cut", "scan", "fold", "model", "rules", "JSON"].map(|stage| (stage, Duration::ZERO));
    let grammar = Grammar::built_in();
    let head = &log[..log.len().min(4096)];
    let mut cutter = Cutter::new(head, BLOCK_SIZE);
    let mut fold = Fold::new(grammar.clone(), 1);
    let scanned = Scanned::new(BLOCK_SIZE, 1);
    let mut blocks = [(fold.open(InputLog::new("log")), scanned)];
    let mut more = true;
    while more {
        let scanned = &mut blocks[0].1;
        more = timed(&mut spent[0].1, || cutter.fill(&mut log, &mut scanned.block)).unwrap_or(false);
        timed(&mut spent[1].1, || scanned.scan(&grammar, Vec::new));
        timed(&mut spent[2].1, || fold.add(&mut blocks));
    }
    let loaded = timed(&mut spent[3].1, || Loaded::new(Model::build(fold.finish()), Vec::new()));
    let report = timed(&mut spent[4].1, || Analysis::new().report(&loaded).ok());
    std::hint::black_box(timed(&mut spent[5].1, || serde_json::to_vec_pretty(&report).ok()));
    spent.into()
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}
