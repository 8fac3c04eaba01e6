//! What the names of files say when they hold no scheduler's id: pods, ranks, streams and programs.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::pieces::Piece;
use crate::job_tools::flight;
use crate::types::JobId;

/// Kubernetes ends a pod's name with five of these.
const RANDOM: &str = "[bcdfghjklmnpqrstvwxz2456789]{5}";

struct Patterns {
    ending: Regex,
    /// The whole of a name that says only which rank, attempt or stream a file is.
    of_a_rank: Regex,
    generic: Regex,
    extensions: Regex,
    /// The start of the names that people give to a tool's output.
    of_a_tool: Regex,
    /// The kubelet's `NAMESPACE_POD_UID/` and `POD_NAMESPACE_CONTAINER-ID.log`.
    kubelet: Regex,
    with_role: Regex,
    with_random: Regex,
    /// Five such characters that may as well be a setting, as in `bs256`.
    setting: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |source: &str| Regex::new(source).expect("a test compiles the patterns");
    Patterns {
        ending: compile(
            r"(?:[-_.](?:std)?(?:out|err|output|error)|\.(?:log|txt|gz|zst|tar|tgz|zip|ncclsum|OU|ER))+$",
        ),
        of_a_rank: compile(
            r"(?i)^(?:(?:log[-_.])?(?:rank|worker|task|proc|pod|attempt)[-_.]?[0-9]+|node[-_.]?[0-9]{1,2}|(?:nccl|comm_lib)_trace_rank_[0-9]+|[nr]ccl(?:[-_.](?:debug|log))?)$",
        ),
        generic: compile(r"(?i)^(?:(?:std)?(?:out|err)|output|error|logs?|master|launcher)?$"),
        extensions: compile(r"(?:\.(?:(?:std)?(?:out|err)|log|txt|gz|zst|tar|tgz|zip|ncclsum|OU|ER))+$"),
        of_a_tool: compile(
            r"(?i)^(?:dmesg|kern|journal(?:ctl)?|nvidia[-_]smi|lspci|ibstat|ibv_devinfo|(?:nccl)?ras|fabricmanager|cufile)(?:$|[-_.])",
        ),
        kubelet: compile(
            r"(?:^|/)(?:[^/_]+_([^/_]+)_[0-9a-f]{8}-[0-9a-f-]{27}/|([^/_]+)_[^/_]+_[^/_]+-[0-9a-f]{64}\.log)",
        ),
        with_role: compile(&format!(
            r"^(.+?)[-_.](?:(?:master|workers?|launcher|chief|head)(?:[-_]?[0-9]+){{0,2}}|rank[-_]?[0-9]+|node[-_]?[0-9]{{1,2}})(?:-{RANDOM})?$"
        )),
        with_random: compile(&format!("^(.+?)(?:-[0-9]{{1,4}})?-({RANDOM})$")),
        setting: compile("^(?:[a-z]*[0-9]+|[0-9]+[a-z]+)$"),
    }
});

/// What follows the last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A file's or a folder's name without its extensions and its stream: `train` of `logs/train.err.gz`.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    PATTERNS.ending.find(name).map_or(name, |ending| &name[..ending.start()])
}

/// The same with a last word that only looks like a stream: `link-error` of `link-error.log`.
pub fn whole_stem(path: &str) -> &str {
    let name = file_name(path);
    PATTERNS.extensions.find(name).map_or(name, |ending| &name[..ending.start()])
}

/// Whether a file is named as a topology dump or a tool's output, which tell of the job beside them.
pub fn is_evidence(path: &str) -> bool {
    stem(path).ends_with(".xml") || PATTERNS.of_a_tool.is_match(stem(path))
}

pub fn is_of_a_rank(stem: &str) -> bool {
    PATTERNS.of_a_rank.is_match(stem)
}

/// Whether any job's file or folder could have this name.
pub fn is_generic(stem: &str) -> bool {
    PATTERNS.generic.is_match(stem) || is_of_a_rank(stem)
}

/// The pod in one of the kubelet's own paths.
pub fn kubelets_pod(path: &str) -> Option<&str> {
    let found = PATTERNS.kubelet.captures(path)?;
    found.get(1).or(found.get(2)).map(|pod| pod.as_str())
}

/// The job of a pod or of a rank's file, and whether the name can be nothing else.
pub fn job_of_pod(stem: &str) -> Option<(&str, bool)> {
    if let Some(found) = PATTERNS.with_role.captures(stem) {
        return Some((found.get(1)?.as_str(), true));
    }
    let found = PATTERNS.with_random.captures(stem)?;
    let job = found.get(1)?;
    let random = found.get(2)?;
    let has_index = random.start() > job.end() + 1;
    let has_letter = random.as_str().contains(|c: char| c.is_ascii_lowercase());
    Some((job.as_str(), (has_index && has_letter) || !PATTERNS.setting.is_match(random.as_str())))
}

/// What stays of a job's name when it is submitted again under another number.
pub fn program(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_own = |word: &&str| !["slurm", "job", "o", "e"].contains(word) && !is_generic(word);
    words.filter(is_own).collect::<Vec<_>>().join("-")
}

/// The id in the name of a job's output, or in that of any folder above it.
pub fn id_anywhere(path: &str) -> Option<JobId> {
    let in_folder = || path.rsplit('/').skip(1).find_map(|name| JobId::in_name(stem(name), &|_| false));
    JobId::in_path(path).or_else(|| in_folder().map(|found| found.id))
}

/// Whether a file is one rank's dump, or is named after the process or the host of its first NCCL line.
pub fn is_partial(path: &str, head: &[u8]) -> bool {
    if flight::is_dump(path, head) {
        return true;
    }
    let Some(end) = memchr::memmem::find(head, b"] NCCL ") else { return false };
    let prefix = String::from_utf8_lossy(&head[end.saturating_sub(128)..end]);
    let mut parts = prefix.rsplit(':').skip(1);
    let (Some(Ok(pid)), Some(before)) = (parts.next().map(str::parse), parts.next()) else { return false };
    let host = before.rsplit([' ', '\n', '\t']).next().unwrap_or(before);
    ends_in_pid(path, pid) || is_named_after(path, host)
}

/// As `NCCL_DEBUG_FILE=nccl.%h.%p.log` names a file.
pub fn ends_in_pid(path: &str, pid: u32) -> bool {
    stem(path).rsplit(['.', '-', '_']).next() == Some(&pid.to_string())
}

/// A pod's name is its host's too, and says which job it is of.
pub fn is_named_after(path: &str, host: &str) -> bool {
    let name = stem(path);
    name == host && name.ends_with(|c: char| c.is_ascii_digit()) && job_of_pod(name).is_none()
}

/// Tells each piece where it lies among the inputs.
pub fn place_in_inputs(pieces: &mut [Piece], inputs: &[PathBuf]) {
    let mut common = inputs.first().map_or(Path::new(""), PathBuf::as_path);
    while !inputs.iter().all(|input| input.starts_with(common)) {
        common = common.parent().unwrap_or(Path::new(""));
    }
    let common = common.to_string_lossy();
    let named: rustc_hash::FxHashSet<_> = inputs.iter().map(PathBuf::as_path).collect();
    for piece in pieces {
        let path = Path::new(&piece.path);
        piece.is_at_top = named.contains(path) || path.parent().is_some_and(|folder| named.contains(folder));
        let folder = piece.path.rfind('/').map_or(0, |slash| slash + 1);
        piece.shared = if piece.path.starts_with(&*common) { common.len().min(folder) } else { 0 };
    }
}
