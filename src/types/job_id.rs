//! A scheduler's id of a job, as file names and messages give it.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

/// What `%a` becomes in a job that is no array.
const NO_TASK: &str = "4294967294";

struct Patterns {
    /// Schedulers' own names for a job's output: Slurm's and LSF's, then PBS's two, then submitit's.
    schedulers: [Regex; 4],
    number: Regex,
    timestamp: Regex,
    /// After one of these words, a number of up to four digits counts something else, and a longer one may.
    count: Regex,
    /// After one of these, any number does.
    counter: Regex,
    stream: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |source: &str| Regex::new(source).expect("a test compiles the patterns");
    Patterns {
        schedulers: [
            r"(?i-u)(?:^|[-_.])(?:slurm[-_.]?([1-9]\d*)|(?:job|jobid|lsf|pbs)[-_.]?([1-9]\d+))(?:_(\d+))?(?:$|[-_.+])",
            r"(?-u)\.[oe]([1-9]\d{2,})()(?:[-.](\d+))?(?:$|\.)",
            r"(?-u)^(\d+)()(?:\[(\d+)\])?\.[\w.-]*(?:OU|ER)(?:$|\.)",
            r"(?-u)^(\d{3,})()(?:_(\d+))?_\d+_log\.(?:out|err)",
        ]
        .map(compile),
        number: compile(r"(?-u)\d+"),
        timestamp: compile(
            r"(?x-u) (?:^|[-_.A-Za-z]) ( (?:20)?[123]\d [-_.]? (?:0[1-9]|1[0-2]) [-_.]? [0-3]\d [-_.T] [0-2]\d [-_.:]? [0-5]\d (?:[-_.:]? [0-5]\d)?
                | 20[123]\d [-_.]? (?:0[1-9]|1[0-2]) [-_.]? [0-3]\d ) (?:$|[-_.Z])",
        ),
        count: compile(
            r"(?i-u)(?:^|[-_.])(?:rank|node|host|worker|gpu|task|pod|proc|step|seed|epoch|bs|seq|len|dim|size|of)[-_.]?$",
        ),
        counter: compile(r"(?i-u)(?:^|[-_.])(?:pid|port|checkpoint|ckpt|global_step|iter|version)[-_.]?$"),
        stream: compile(r"(?-u)(?:^|[-_.])(?:std)?(?:out|err|output|error)(?:\.\d+)?(?:\.[a-z]+)*$"),
    }
});

/// A sweep puts sizes and counts into its files' names. They are round, which few ids are.
fn is_round(number: &str) -> bool {
    is_multiple(number, 1000) || is_multiple(number, 1024)
}

/// So round that it is no id even where the name has no other number.
fn is_size(number: &str) -> bool {
    is_multiple(number, 16 << 10)
}

fn is_multiple(number: &str, unit: u64) -> bool {
    number.parse::<u64>().is_ok_and(|number| number.is_multiple_of(unit))
}

/// `4242`, or `4242_7` for a task of an array. Ids sort as numbers do, and before names.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct JobId(Arc<str>);

/// A number in the name of a file or a folder that may be a job's id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IdInName {
    pub id: JobId,
    /// Where it stands in the name, without an array's task.
    pub place: Range<usize>,
    /// The name has one of the forms that schedulers use.
    pub is_certain: bool,
}

impl JobId {
    /// The id in the name of a job's output, or else in the name of a folder such as `slurm-4242` above it.
    pub fn in_path(path: &str) -> Option<Self> {
        let mut names = path.rsplit('/').enumerate();
        names.find_map(|(depth, name)| {
            let found = Self::in_name(name, &|_| false)?;
            (found.is_certain || (depth == 0 && Self::names_a_stream(name))).then_some(found.id)
        })
    }

    /// Whether a file is named as standard output or standard error.
    pub fn names_a_stream(name: &str) -> bool {
        PATTERNS.stream.is_match(name)
    }

    /// The number in `name` that is most likely an id: the longest that is no date, size or rank.
    /// `is_known` vouches for the numbers that look like none.
    pub fn in_name(name: &str, is_known: &dyn Fn(&Self) -> bool) -> Option<IdInName> {
        if !name.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let certain = PATTERNS.schedulers.iter().find_map(|pattern| {
            let found = pattern.captures(name)?;
            let number = found.get(1).or(found.get(2))?;
            let id = Self::of_task(number.as_str(), found.get(3).map(|task| task.as_str()));
            Some(IdInName { id, place: number.range(), is_certain: true })
        });
        // A shorter number may be the end of the job's name, as in `job-64-4242.out`.
        if certain.as_ref().is_some_and(|certain| certain.place.len() >= 4) {
            return certain;
        }
        let timestamp = PATTERNS.timestamp.captures(name).and_then(|found| found.get(1));
        let in_timestamp = |at: usize| timestamp.is_some_and(|stamp| stamp.range().contains(&at));
        let numbers = PATTERNS.number.find_iter(name).filter_map(|number| {
            let before = &name[..number.start()];
            let after = &name[number.end()..];
            let is_apart = (before.is_empty() || before.ends_with(['-', '_', '.']))
                && (after.is_empty() || after.starts_with(['-', '_', '.', '+']));
            let counts =
                PATTERNS.counter.is_match(before) || (number.len() < 5 && PATTERNS.count.is_match(before));
            if !is_apart || counts || number.as_str().starts_with('0') {
                return None;
            }
            let task = after.strip_prefix('_').and_then(|rest| rest.split(['.', '-', '_']).next());
            let task = task.filter(|task| task.parse::<u32>().is_ok() && task.len() <= number.len().min(5));
            let id = Self::of_task(number.as_str(), task);
            let is_at_an_end =
                before.is_empty() || task.is_some() || after.is_empty() || after.starts_with('.');
            // Ten digits are seconds since 1970.
            let lengths = if is_at_an_end { 3..10 } else { 5..10 };
            let is_plausible =
                lengths.contains(&number.len()) && !in_timestamp(number.start()) && !is_size(number.as_str());
            let is_known = is_known(&id) || is_known(&id.without_task());
            let is_vouched_for = is_known && (number.len() > 2 || is_at_an_end);
            (is_plausible || is_vouched_for).then(|| IdInName {
                id,
                place: number.range(),
                is_certain: false,
            })
        });
        let likely = numbers.max_by_key(|IdInName { place, .. }| {
            let may_count = PATTERNS.count.is_match(&name[..place.start]) || is_round(&name[place.clone()]);
            (!may_count, place.len())
        });
        match (certain, likely) {
            (Some(certain), Some(likely)) if likely.place.len() > certain.place.len() => Some(likely),
            (certain, likely) => certain.or(likely),
        }
    }

    fn of_task(number: &str, task: Option<&str>) -> Self {
        match task.filter(|&task| task != NO_TASK).and_then(|task| task.parse::<u32>().ok()) {
            Some(task) => Self(format!("{number}_{task}").into()),
            None => number.into(),
        }
    }

    /// The array of `4242_7`.
    pub fn without_task(&self) -> Self {
        self.0.split('_').next().unwrap_or_default().into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The job's number and its task's. A name has none.
    pub fn numbers(&self) -> Option<(u64, Option<u32>)> {
        match self.0.split_once('_') {
            Some((job, task)) => Some((job.parse().ok()?, Some(task.parse().ok()?))),
            None => Some((self.0.parse().ok()?, None)),
        }
    }
}

impl Ord for JobId {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |id: &Self| id.numbers().ok_or(());
        key(self).cmp(&key(other)).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for JobId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<&str> for JobId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(path: &str) -> String {
        JobId::in_path(path).map(|id| id.to_string()).unwrap_or_default()
    }

    #[test]
    fn schedulers_and_users_names_give_their_id() {
        let names = "slurm-4242.out logs/train-4242.err.gz train.o4242 4242_0_log.out job4242/rank0.log \
            slurm-4242.0.out slurm-4242+1.out slurm-4242_4294967294.out 4242.pbs01.OU 4242.err lsf.4242.out \
            output.4242 4242-train.out job-64-4242.out eval_bs_512-4242.out train-20250314-091244-4242.out \
            train_4242.stderr.txt output_4_4242.out buffer_16777216-4242.out sft_seed_1234567-4242.out sft_100000_4242.out \
            buffer_5242880_x-4242.out ctx_12288_run-4242.out";
        for path in names.split_whitespace() {
            assert_eq!(id(path), "4242", "{path}");
        }
        for path in [
            "slurm-4242_7.out",
            "sweep_4242_007.err",
            "train.o4242.7",
            "4242[7].pbs01.ER",
            "4242_7_0_log.err",
        ] {
            assert_eq!(id(path), "4242_7", "{path}");
        }
        assert_eq!(id("slurm-7.out"), "7");
        assert_eq!(id("slurm-20250314.out"), "20250314");
        assert_eq!(id("cross_node_323871.err"), "323871");
        assert_eq!(id("llama_1024_467520_nid002124.out"), "467520");
    }

    #[test]
    fn other_numbers_are_no_ids() {
        let names = "rank-1000.out nccl.gpu01.41210.log /dev/fd/63 2025-03-14/train.log burn-20260713-160323.out \
            run_2025-03-14_09-12-44.out ref_1720163290.out dp_64.out n_128_gpus.out eval-checkpoint-12000.out \
            buffer_4194304.out buffer_5242880.out";
        for path in names.split_whitespace() {
            assert_eq!(id(path), "", "{path}");
        }
    }

    #[test]
    fn ids_sort_as_numbers() {
        let mut ids = ["train", "100", "99_10", "99_2", "99"].map(JobId::from);
        ids.sort();
        assert_eq!(ids.map(|id| id.to_string()), ["99", "99_2", "99_10", "100", "train"]);
    }
}
