//! Plants a fault in random grids of groups, under random settings of the recorder, and gets it back.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::grid::{FORWARD_SEND, GRADIENTS, Job, Kind, LOSS};
use crate::recorder::Recorder;
use crate::{analyze_files, gist, unwrapped};

const STEPS: usize = 5;

fn grids(least: [usize; 3], steps: usize) -> impl Strategy<Value = Job> {
    let sizes = [least[0]..=4, least[1]..=3, least[2]..=3]
        .prop_filter("three ranks", |sizes| sizes.iter().product::<usize>() > 2);
    (sizes, any::<bool>())
        .prop_map(move |(sizes, buffers_sends)| Job { buffers_sends, ..Job::grid(sizes, steps) })
}

fn recorders() -> impl Strategy<Value = Recorder> {
    let rings = prop_oneof![Just(2000), 12..24usize];
    (any::<bool>(), prop::bool::weighted(0.2), rings, 0..5usize, prop_oneof![Just(0), 0..3000u64]).prop_map(
        |(is_timed, only_active, ring, ahead, skew)| Recorder {
            is_timed,
            only_active,
            ring,
            ahead,
            skew,
            ..Recorder::DEFAULT
        },
    )
}

/// A rank, and a place in its program after the first step.
fn pick(job: &Job, rank: Index, place: Index) -> (usize, usize) {
    let rank = rank.index(job.programs.len());
    let step = job.programs[rank].len() / STEPS;
    (rank, step + place.index(step * (STEPS - 1)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_straggler_is_found_through_any_groups(mut job in grids([1; 3], STEPS), recorder in recorders(), rank: Index, place: Index) {
        let (rank, place) = pick(&job, rank, place);
        job.programs[rank].truncate(place);
        prop_assert_eq!(gist(&analyze_files(&recorder.files(&job))), format!("failed; rank-straggler {rank}"));
    }

    #[test]
    fn a_missing_dump_of_a_bystander_changes_nothing(
        mut job in grids([1, 1, 3], STEPS), recorder in recorders(), rank: Index, other: Index,
    ) {
        let rank = rank.index(job.programs.len());
        let place = job.place(rank, GRADIENTS, 3);
        job.programs[rank].truncate(place);
        let mut files = recorder.files(&job);
        files.remove((rank + 1 + other.index(files.len() - 1)) % files.len());
        prop_assert_eq!(gist(&analyze_files(&files)), format!("failed; rank-straggler {rank}"));
    }

    #[test]
    fn a_rank_without_a_dump_died(mut job in grids([1; 3], STEPS), recorder in recorders(), rank: Index, place: Index) {
        let (rank, place) = pick(&job, rank, place);
        job.programs[rank].truncate(place);
        let mut files = recorder.files(&job);
        files.remove(rank);
        prop_assert_eq!(gist(&analyze_files(&files)), format!("failed; rank-died {rank}"));
    }

    #[test]
    fn groups_in_opposite_orders_are_a_deadlock(mut job in grids([1, 1, 2], STEPS), recorder in recorders(), rank: Index) {
        let rank = rank.index(job.programs.len());
        let [gradients, loss] = [GRADIENTS, LOSS].map(|line| job.place(rank, line, 3));
        job.programs[rank].swap(gradients, loss);
        // In a pair, only the earlier steps tell who is out of order.
        let recorder = Recorder { only_active: false, ring: recorder.ring.max(20), ..recorder };
        prop_assert_eq!(gist(&analyze_files(&recorder.files(&job))), format!("failed; collective-deadlock {rank}"));
    }

    #[test]
    fn a_skipped_send_is_a_deadlock_of_two_stages(mut job in grids([1, 2, 1], STEPS), recorder in recorders(), rank: Index) {
        let senders: Vec<_> = (0..job.programs.len()).filter(|&rank| job.programs[rank].iter().any(|call| call.line == FORWARD_SEND)).collect();
        let rank = *rank.get(&senders);
        let place = job.place(rank, FORWARD_SEND, 3);
        let Kind::Send(next) = job.programs[rank].remove(place).kind else { unreachable!() };
        prop_assert_eq!(gist(&analyze_files(&recorder.files(&job))), format!("failed; collective-deadlock {rank} {next}"));
    }

    #[test]
    fn a_stuck_gpu_is_named_only_with_timing(mut job in grids([1; 3], STEPS), recorder in recorders(), rank: Index, place: Index) {
        let (rank, place) = pick(&job, rank, place);
        job.stuck = Some((rank, place));
        // Nothing then shows that a buffered send was made.
        job.buffers_sends &= recorder.is_timed || !recorder.only_active;
        let report = analyze_files(&recorder.files(&job));
        if recorder.is_timed {
            prop_assert_eq!(gist(&report), format!("failed; gpu-kernel-stuck {rank}"));
        } else {
            prop_assert_eq!(gist(&report), "failed; collective-timeout");
            prop_assert!(unwrapped(&report).contains("TORCH_NCCL_ENABLE_TIMING=1"));
        }
    }

    #[test]
    fn a_size_that_differs_is_found_in_a_job_that_finished(mut job in grids([1, 1, 2], STEPS), rank: Index, step in 2..STEPS) {
        let rank = rank.index(job.programs.len());
        let place = job.place(rank, GRADIENTS, step);
        job.programs[rank][place].size = 19;
        let report = analyze_files(&Recorder::DEFAULT.files(&job));
        prop_assert_eq!(gist(&report), format!("degraded; collective-mismatch {rank}"));
        prop_assert!(unwrapped(&report).contains("all_reduce of Float [19], but"));
        prop_assert!(report.findings[0].summary.ends_with(" at train.py:16"));
    }

    #[test]
    fn a_slow_rank_is_found_whatever_the_clocks(mut job in grids([1, 1, 2], 12), is_timed: bool, skew in 0..3000u64, rank: Index) {
        let recorder = Recorder { is_timed, skew, ..Recorder::DEFAULT };
        let rank = rank.index(job.programs.len());
        job.programs[rank].iter_mut().filter(|call| call.line == GRADIENTS).for_each(|call| call.after += 250);
        prop_assert_eq!(gist(&analyze_files(&recorder.files(&job))), format!("degraded; rank-slow {rank}"));
    }

    #[test]
    fn pipelines_clocks_and_checkpoints_are_no_fault(mut job in grids([1; 3], 12), recorder in recorders(), every in 4..9usize) {
        for step in (every..12).step_by(every) {
            let place = job.place(0, LOSS, step);
            job.programs[0][place].after += 2000;
        }
        prop_assert_eq!(gist(&analyze_files(&recorder.files(&job))), "healthy");
    }
}
