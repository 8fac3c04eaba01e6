//! Decides from their names which files are one job's.

use std::collections::BTreeMap;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounting::Accounting;
use super::pieces::Piece;
use super::stems::{self, stem};
use crate::types::{IdInName, JobId};

/// Files that are never a job's output by themselves, though they may quote one.
const SOURCES: [&str; 15] =
    ["c", "cc", "cpp", "cu", "h", "ipynb", "md", "py", "rs", "rst", "sbatch", "sh", "toml", "yaml", "yml"];

#[derive(Debug)]
pub struct Group<'p> {
    pub id: JobId,
    /// The program's name, if a file's name gives it.
    pub program: Option<String>,
    pub files: Vec<&'p Piece>,
    /// The names alone show that it is a job, even if its files are empty.
    pub is_named_as_job: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key<'p> {
    Id(JobId),
    /// A job with no id: the folder that holds it, and its name.
    Stem(&'p str, &'p str),
}

/// An id, with the name that holds it.
struct Numbered<'p> {
    found: IdInName,
    name: &'p str,
}

pub fn group<'p>(pieces: &'p [Piece], accounting: &Accounting, group_by: Option<&Regex>) -> Vec<Group<'p>> {
    let mut groups = BTreeMap::<Key<'p>, (Vec<&'p Piece>, Option<String>)>::new();
    let mut add = |key, piece, name: Option<&str>| {
        let (files, program) = groups.entry(key).or_default();
        files.push(piece);
        *program = program.take().or(name.map(stems::program).filter(|program| !program.is_empty()));
    };
    let mut rest = Vec::new();
    for piece in pieces {
        match group_by.and_then(|pattern| chosen_id(pattern, &piece.path)) {
            Some(id) => add(Key::Id(accounting.canonical(id)), piece, None),
            None => rest.push(piece),
        }
    }

    let in_sacct = |id: &JobId| accounting.knows(id);
    // Beside `slurm-7.out` the cluster is new, and the 8 of `train-8.out` is an id too.
    let is_short = |id: &JobId| id.numbers().is_some_and(|(number, _)| number < 100);
    let is_new = accounting.is_empty()
        && rest
            .iter()
            .filter(|piece| file_name(piece).starts_with("slurm-"))
            .any(|piece| JobId::in_path(file_name(piece)).is_some_and(|id| is_short(&id)));
    let may_be_id = |id: &JobId| in_sacct(id) || (is_new && is_short(id));
    let numbered: Vec<_> = rest.iter().map(|piece| id_of_output(piece, &may_be_id)).collect();
    let settings = settings(numbered.iter().flatten(), &may_be_id);
    let ids: FxHashSet<_> = numbered.iter().flatten().map(|one| one.found.id.clone()).collect();
    let is_known = |id: &JobId| in_sacct(id) || (ids.contains(id) && !settings.contains(id));
    let pods: FxHashSet<_> = rest.iter().filter_map(|piece| sure_pod(piece)).collect();
    for (piece, numbered) in rest.into_iter().zip(numbered) {
        let (folder, name) = named_part(piece);
        let pod = stems::job_of_pod(name).filter(|(job, _)| pods.contains(job)).map(|(job, _)| job);
        let numbered = numbered.or_else(|| id_of_other_file(piece, &is_known, pod.is_some()));
        match (numbered.filter(|one| !settings.contains(&one.found.id)), pod) {
            (Some(one), _) => add(Key::Id(accounting.canonical(one.found.id)), piece, Some(stem(one.name))),
            (None, Some(job)) => add(Key::Stem(folder, job), piece, Some(job)),
            (None, None) => add(Key::Stem(folder, name), piece, Some(name)),
        }
    }
    join_parts_to_the_job_beside_them(&mut groups);

    let mut namesakes = FxHashMap::<&str, usize>::default();
    for key in groups.keys() {
        *namesakes.entry(if let Key::Stem(_, name) = key { name } else { key.id() }).or_default() += 1;
    }
    let id = |key: &Key<'_>, files: &[&Piece]| match key {
        Key::Stem(folder, name) if namesakes[name] > 1 => {
            let folder = folder.get(files[0].shared..).unwrap_or_default().trim_start_matches('/');
            let folder = if folder.is_empty() && groups.contains_key(&Key::Id((*name).into())) {
                "./"
            } else {
                folder
            };
            JobId::from(format!("{folder}{name}").as_str())
        }
        Key::Stem(_, name) if files.len() == 1 && stem(&files[0].path) == *name => {
            stems::whole_stem(&files[0].path).into()
        }
        key => key.id().into(),
    };
    let is_source = |piece: &&Piece| SOURCES.contains(&extension(piece));
    let jobs = groups.iter().filter(|(_, (files, _))| !files.iter().all(is_source));
    jobs.map(|(key, (files, program))| Group {
        id: id(key, files),
        program: program.clone(),
        files: files.clone(),
        is_named_as_job: files.iter().any(|piece| is_named_as_output(piece, matches!(key, Key::Id(_)))),
    })
    .collect()
}

impl Key<'_> {
    fn id(&self) -> &str {
        match self {
            Self::Id(id) => id.as_str(),
            Self::Stem(_, name) => name,
        }
    }
}

fn chosen_id(pattern: &Regex, path: &str) -> Option<JobId> {
    let found = pattern.captures(path)?;
    let id = found.iter().skip(1).flatten().next().or(found.get(0))?;
    (!id.is_empty()).then(|| id.as_str().into())
}

fn file_name(piece: &Piece) -> &str {
    stems::file_name(&piece.path)
}

fn extension(piece: &Piece) -> &str {
    let name = file_name(piece).trim_end_matches(".gz").trim_end_matches(".zst");
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn is_named_as_output(piece: &Piece, has_id: bool) -> bool {
    let name = file_name(piece);
    let is_log = ["log", "ncclsum"].contains(&extension(piece));
    ["out", "err"].contains(&extension(piece))
        || (is_log && (has_id || piece.is_at_top))
        || (has_id && JobId::names_a_stream(name))
        || JobId::in_name(name, &|_| false)
            .is_some_and(|found| found.is_certain && extension(piece) != "json")
}

/// The id in the name of a stream or of a folder. A scheduler's own form wins, then a number of four digits or more.
fn id_of_output<'p>(piece: &'p Piece, is_known: &dyn Fn(&JobId) -> bool) -> Option<Numbered<'p>> {
    if stems::kubelets_pod(&piece.path).is_some() {
        return None;
    }
    let numbered = |name: &'p str| Some(Numbered { found: JobId::in_name(name, is_known)?, name });
    let name = file_name(piece);
    let is_stream = JobId::names_a_stream(name) || extension(piece) == "ncclsum";
    let own = numbered(name).filter(|one| !piece.is_partial && (one.found.is_certain || is_stream));
    let folders = piece.path[piece.shared..].rsplit('/').skip(1).filter_map(|name| numbered(stem(name)));
    let is_at_an_end = |one: &Numbered<'_>| {
        let after = &one.name[one.found.place.end..];
        one.found.is_certain || one.found.place.start == 0 || !after.contains(char::is_alphabetic)
    };
    let folders = folders
        .filter(is_at_an_end)
        .filter(|one| !is_year(&one.found.id) && stems::job_of_pod(one.name).is_none());
    let merit =
        |one: &Numbered<'_>| if one.found.is_certain { usize::MAX } else { one.found.place.len().min(4) };
    own.into_iter().chain(folders).reduce(|best, next| if merit(&next) > merit(&best) { next } else { best })
}

fn is_year(id: &JobId) -> bool {
    matches!(id.numbers(), Some((2015..2040, _)))
}

/// The id of `train-4242.log`, or of any file in `slurm-4242/` where that is the only input.
fn id_of_other_file<'p>(
    piece: &'p Piece,
    is_known: &dyn Fn(&JobId) -> bool,
    is_pod: bool,
) -> Option<Numbered<'p>> {
    let numbered = |name: &'p str| Some(Numbered { found: JobId::in_name(name, is_known)?, name });
    let name = stem(&piece.path);
    let is_id = |one: &Numbered<'_>| {
        let is_log = !is_pod && ["log", "txt"].contains(&extension(piece));
        let digits = one.found.place.len();
        (digits > 2 && (is_known(&one.found.id) || is_known(&one.found.id.without_task())))
            || (digits > 3 && is_log && !piece.is_partial && !is_year(&one.found.id))
    };
    // The last number of a process's file is its pid, and an earlier one may be the job's.
    let before_pid = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let own = numbered(if piece.is_partial { before_pid } else { name }).filter(is_id);
    own.or_else(|| {
        let mut folders = piece.path.rsplit('/').skip(1).filter_map(|name| numbered(stem(name)));
        let (folder, _) = named_part(piece);
        let is_the_jobs = |one: &Numbered<'_>| {
            folder.len() <= piece.shared && stem(folder.trim_end_matches('/')) != one.name
        };
        folders.next().filter(|one| one.found.is_certain && (is_the_jobs(one) || piece.is_at_top))
    })
}

/// Round numbers that several programs share, as in `bert_512.out` and `gpt_512.out`.
fn settings<'a>(
    all: impl Iterator<Item = &'a Numbered<'a>>,
    is_known: &dyn Fn(&JobId) -> bool,
) -> FxHashSet<JobId> {
    let is_round = |id: &JobId| {
        id.numbers().is_some_and(|(number, _)| number < 1000 || number % 100 == 0 || number.is_power_of_two())
    };
    let mut names = FxHashMap::default();
    let mut settings = FxHashSet::default();
    for one in all.filter(|one| !one.found.is_certain && is_round(&one.found.id) && !is_known(&one.found.id))
    {
        let ending = &one.name[stem(one.name).len()..];
        let before = &one.name[..one.found.place.start];
        let first = *names.entry((&one.found.id, ending)).or_insert(before);
        if first != before && !stems::program(first).is_empty() && !stems::program(before).is_empty() {
            settings.insert(one.found.id.clone());
        }
    }
    settings
}

/// The last name in the path that says more than a rank or a stream, and the folder that holds it.
fn named_part(piece: &Piece) -> (&str, &str) {
    if let Some(pod) = stems::kubelets_pod(&piece.path) {
        return ("", pod);
    }
    let mut path = piece.path.as_str();
    loop {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let is_file = path.len() == piece.path.len();
        let is_stream = is_file && JobId::names_a_stream(name);
        let is_index =
            !is_stream && stem(name).len() < 4 && stem(name).bytes().all(|byte| byte.is_ascii_digit());
        let is_a_part = is_file && (piece.is_partial || (!piece.is_at_top && stems::is_evidence(name)));
        let says_nothing = stems::is_generic(stem(name)) || is_index || is_a_part;
        let above = folder.trim_end_matches('/');
        if !says_nothing || path.len() <= piece.shared {
            return (folder, if stem(name).is_empty() { name } else { stem(name) });
        } else if above.is_empty() || above.ends_with('.') {
            return (folder, if is_file { "job" } else { stem(name) });
        }
        path = above;
    }
}

fn sure_pod(piece: &Piece) -> Option<&str> {
    stems::job_of_pod(named_part(piece).1).filter(|(_, is_sure)| *is_sure).map(|(job, _)| job)
}

/// NCCL's debug files, topology dumps and tools' output belong to the only job whose output lies in their folder.
fn join_parts_to_the_job_beside_them<'p>(groups: &mut BTreeMap<Key<'p>, (Vec<&'p Piece>, Option<String>)>) {
    let folder = |piece: &'p Piece| piece.path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let is_a_part = |piece: &&Piece| {
        piece.is_partial || stems::is_of_a_rank(stem(&piece.path)) || stems::is_evidence(&piece.path)
    };
    let mut jobs = FxHashMap::<&str, FxHashSet<Key<'p>>>::default();
    let mut parts = Vec::new();
    for (key, (files, _)) in groups.iter() {
        if matches!(key, Key::Stem(..)) && files.iter().all(is_a_part) {
            parts.push((key.clone(), folder(files[0])));
            continue;
        }
        for piece in files.iter().filter(|piece| ["out", "err", "log"].contains(&extension(piece))) {
            jobs.entry(folder(piece)).or_default().insert(key.clone());
        }
    }
    for (key, folder) in parts {
        // A flight recorder's dumps often have a folder of their own.
        let (above, name) = folder.rsplit_once('/').unwrap_or(("", folder));
        let is_of_dumps =
            ["dump", "trace", "flight", "json", "pickle"].iter().any(|word| name.contains(word));
        let near = jobs.get(folder).or_else(|| if is_of_dumps { jobs.get(above) } else { None });
        let only = near.filter(|keys| keys.len() == 1).and_then(|keys| keys.iter().next());
        if let Some(only) = only
            && let Some((files, _)) = groups.remove(&key)
        {
            groups.entry(only.clone()).or_default().0.extend(files);
        }
    }
}
