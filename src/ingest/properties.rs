//! How the work is divided never changes the report.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use regex::Regex;

use crate::rules::may_be_taken_back;
use crate::summary::Summary;
use crate::{Analysis, Input, Report, Severity, input, store};

/// A name and its text.
type File = (String, String);

static JOBS: LazyLock<Vec<File>> = LazyLock::new(|| {
    ["samples/captured/jobs", "samples/simulated/jobs"]
        .iter()
        .flat_map(|folder| read(Path::new(folder)))
        .collect()
});

fn read(path: &Path) -> Vec<File> {
    let mut files = Vec::new();
    let problems = input::read(&Input::path(path), &Default::default(), &mut |stream| {
        let mut bytes = Vec::new();
        stream.reader.read_to_end(&mut bytes)?;
        files.push((stream.name.to_owned(), String::from_utf8_lossy(&bytes).into_owned()));
        Ok(())
    });
    assert_eq!(problems, []);
    files
}

fn any_job() -> impl Strategy<Value = &'static File> {
    (0..JOBS.len()).prop_map(|index| &JOBS[index])
}

fn inputs(files: &[File]) -> Vec<Input> {
    files.iter().map(|(name, text)| Input::bytes(name, text.as_str())).collect()
}

fn analysis(inputs: Vec<Input>) -> Analysis {
    inputs.into_iter().fold(Analysis::new().list_unread(true), Analysis::input)
}

fn report(files: &[File]) -> Report {
    analysis(inputs(files)).run().unwrap()
}

fn summarized(inputs: Vec<Input>, node: &str) -> Input {
    let analysis = analysis(inputs);
    let (gathered, unreadable) = analysis.gather(&analysis.pool().unwrap());
    Input::bytes(node, store::encode(&gathered, &unreadable, &node.into()).unwrap())
}

/// The `host:pid` of one of NCCL's lines.
fn process(line: &str) -> Option<&str> {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^([\w.-]+:\d+):\d+ .*NCCL ").unwrap());
    PREFIX.captures(line).and_then(|found| found.get(1)).map(|found| found.as_str())
}

/// One file for each process, and one for the launcher's lines.
fn split((_, text): &File) -> Vec<File> {
    let mut files = BTreeMap::<_, String>::new();
    for line in text.split_inclusive('\n') {
        files.entry(format!("{}.log", process(line).unwrap_or("job"))).or_default().push_str(line);
    }
    files.into_iter().collect()
}

/// Deals NCCL's lines out again, each process keeping its order. Other lines stay where they are.
fn interleaved(text: &str, picks: &[Index]) -> String {
    let mut queues = BTreeMap::<_, VecDeque<_>>::new();
    for line in text.lines() {
        process(line).into_iter().for_each(|process| queues.entry(process).or_default().push_back(line));
    }
    let mut queues = queues.into_values().collect::<Vec<_>>();
    let mut picks = picks.iter().cycle();
    let mut deal = || {
        let pick = picks.next().unwrap().index(queues.len());
        let line = queues[pick].pop_front().unwrap();
        queues.retain(|queue| !queue.is_empty());
        line
    };
    text.lines().flat_map(|line| [if process(line).is_some() { deal() } else { line }, "\n"]).collect()
}

fn conclusions(report: &Report) -> impl PartialEq + std::fmt::Debug + use<> {
    let findings: BTreeSet<_> = report
        .findings
        .iter()
        .map(|one| (one.rule, one.severity, one.hosts.clone(), one.ranks.clone()))
        .collect();
    (report.verdict, report.root_cause, findings)
}

/// The warnings that `--follow` would print after `lines` lines, and that the whole log does not bear out.
fn false_alarms((name, text): &File, lines: usize, whole: &Report) -> Vec<&'static str> {
    let start = report(&[(name.clone(), text.split_inclusive('\n').take(lines).collect())]);
    let is_borne_out = |told: &crate::Finding| match told.severity {
        Severity::Error => whole.root_cause.is_some(),
        _ => whole.findings.iter().any(|finding| finding.rule == told.rule),
    };
    start
        .findings
        .iter()
        .filter(|told| !may_be_taken_back(told) && !is_borne_out(told))
        .map(|told| told.rule)
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        max_shrink_iters: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn block_size_and_threads_change_nothing(
        model in any_job(),
        block_size in prop_oneof![1..300usize, 300..70_000usize],
        threads in select(&[1, 2, 5][..]),
    ) {
        let files = [model.clone()];
        let mut divided = analysis(inputs(&files)).threads(NonZeroUsize::new(threads).unwrap());
        divided.block_size = Some(block_size);
        prop_assert_eq!(divided.run().unwrap(), report(&files));
    }

    #[test]
    fn reading_a_file_in_parts_changes_nothing((_, text) in any_job(), block_size in 50..70_000usize, threads in select(&[1, 3][..])) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut divided = analysis(vec![Input::path(file.path())]).threads(NonZeroUsize::new(threads).unwrap());
        divided.block_size = Some(block_size);
        prop_assert_eq!(divided.run().unwrap(), report(&[(file.path().display().to_string(), text.clone())]));
    }

    #[test]
    fn file_order_changes_nothing(files in any_job().prop_map(split).prop_shuffle()) {
        let mut sorted = files.clone();
        sorted.sort();
        prop_assert_eq!(report(&files), report(&sorted));
    }

    /// Each file stays a log, or goes into one of three summaries; the last two are summarized once more.
    #[test]
    fn summarizing_and_merging_change_nothing(
        model in any_job(),
        is_split: bool,
        places in prop::collection::vec(0..4usize, 17),
    ) {
        let files = if is_split { split(model) } else { vec![model.clone()] };
        let share = |place| {
            let placed = inputs(&files).into_iter().zip(places.iter().cycle());
            placed.filter(|(_, own)| **own == place).map(|(input, _)| input).collect()
        };
        let [first, second, third] = [1, 2, 3].map(|place| summarized(share(place), &format!("node{place}")));
        let parts = [vec![summarized(vec![third, second], "login"), first.clone()], share(0), vec![first]];
        prop_assert_eq!(analysis(parts.concat()).run().unwrap(), report(&files));
    }

    #[test]
    fn interleaving_changes_no_conclusion(model in any_job(), picks in prop::collection::vec(any::<Index>(), 1..50)) {
        let mixed = (model.0.clone(), interleaved(&model.1, &picks));
        prop_assert_eq!(conclusions(&report(&[mixed])), conclusions(&report(std::slice::from_ref(model))));
    }

    #[test]
    fn what_is_told_early_is_never_taken_back(model in any_job(), cuts: [Index; 3]) {
        let whole = report(std::slice::from_ref(model));
        for lines in cuts.map(|cut| cut.index(model.1.lines().count())) {
            prop_assert_eq!(false_alarms(model, lines, &whole), [""; 0], "{} lines of {}", lines, model.0);
        }
    }
}

/// A process that printed only its first lines has restarted if one on another host has, whichever shard has that.
#[test]
fn a_restart_on_one_host_is_seen_from_every_other() {
    let start =
        |host: usize| format!("node{host}:7:7 [0] NCCL INFO Bootstrap: Using eth0:10.0.0.{host}<0>\n");
    let failure = "node0:7:7 [0] misc/socket.cc:49 NCCL WARN Cuda failure 'out of memory'\n";
    let attempt: String = (0..16).map(start).collect();
    let files = [("job.log".to_owned(), [&attempt, failure, &attempt].concat())];
    for threads in [1, 2, 8] {
        let analysis = analysis(inputs(&files)).threads(NonZeroUsize::new(threads).unwrap());
        let summary = analysis.gather(&analysis.pool().unwrap()).0.into_summary();
        assert_eq!(summary.input_logs[0].processes.len(), 32, "{threads} threads");
    }
}

fn summary_of(text: &str) -> Summary {
    let analysis = analysis(vec![Input::bytes("job.log", text)]);
    analysis.gather(&analysis.pool().unwrap()).0.into_summary()
}

#[test]
fn a_number_in_a_template_tells_lines_of_one_shape_apart() {
    let line = |pattern: u32| {
        format!("n1:7:7 [0] NCCL INFO Pattern {pattern}, crossNic 0, nChannels 12, bw 20/20\n")
    };
    let summary = summary_of(&[1, 4, 3].map(line).concat());
    let kept: Vec<_> = summary.messages.iter().map(|one| summary.texts.get(one.message)).collect();
    assert_eq!(kept, ["Pattern 4, crossNic 0, nChannels 12, bw 20/20"]);
}

#[test]
fn a_warning_without_a_location_is_quoted_as_a_warning() {
    let info = "n1:7:7 [0] NCCL INFO Bootstrap: Using eth0:10.0.0.1<0>\n";
    let summary = summary_of(&[info, "n1:7:7 [0] NCCL WARN Cuda failure 'out of memory'\n"].concat());
    let quote = summary.input_logs[0].processes[0].occurrences[1].quote(&summary.messages);
    assert_eq!(summary.texts.get(quote.prefix), "n1:7:7 [0] NCCL WARN ");
}
