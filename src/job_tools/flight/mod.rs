//! Reads the dumps of PyTorch's flight recorder, as pickles or JSON, each into a [`Recording`].

mod dump;
mod groups;
mod habits;
mod hooked;
mod json;
mod launches;
mod pickle;
mod reduce;
mod shapes;
mod stacks;
#[cfg(test)]
mod tests;
mod tree;

use memchr::memmem;

pub use pickle::is_pickle;
pub use reduce::POLL;

use crate::types::Rank;
use crate::types::recording::Recording;
use tree::Tree;

/// A full buffer of 2,000 entries takes 0.3 MiB, or 1 MiB as JSON.
pub const MOST_BYTES: usize = 256 << 20;
/// Of a name or a type.
const LONGEST_TEXT: usize = 80;
/// What may follow the rank in a dump's name.
const EXTENSIONS: &[&str] = &[".gz", ".zst", ".json", ".pkl", ".pickle", ".dump", ".trace", ".txt"];

/// Whether a file that starts with `head` is a dump, or what is left of one.
pub fn is_dump(path: &str, head: &[u8]) -> bool {
    let holds = |word: &str| memmem::find(head, word.as_bytes()).is_some();
    let name = path.rsplit('/').next().unwrap_or(path);
    if is_pickle(head) {
        let is_bare_rank = name.ends_with(|last: char| last.is_ascii_digit()) && name.contains("rank");
        if is_bare_rank || holds("pg_config") || holds("profiling_name") {
            return true;
        }
    } else if is_json(head) && (holds("\"pg_config\"") || (holds("\"entries\"") && holds("\"record_id\""))) {
        return true;
    }
    // Content decides; PyTorch's own name for it only exposes a dump whose start is lost or replaced.
    name.contains("_trace_rank_") && rank_in(name).is_some() && !name.ends_with(".txt") && !holds("NCCL ")
}

/// Whether it starts with one of a dump's own keys, and so is no log service's record that quotes one.
fn is_json(head: &[u8]) -> bool {
    const KEYS: &[&str] = &[
        "entries",
        "version",
        "pg_config",
        "pg_status",
        "comm_lib_version",
        "nccl_version",
        "nccl_comm_state",
    ];
    let inside = head.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    let key = inside.and_then(|inside| inside.strip_prefix(b"\"")?.split(|&byte| byte == b'"').next());
    key.is_some_and(|key| KEYS.iter().any(|own| own.as_bytes() == key))
}

/// The rank is nowhere inside a dump. PyTorch puts it at the end of the name.
fn rank_in(path: &str) -> Option<Rank> {
    let stem = EXTENSIONS.iter().fold(path, |path, extension| path.strip_suffix(extension).unwrap_or(path));
    let digits = &stem[stem.trim_end_matches(|last: char| last.is_ascii_digit()).len()..];
    digits.parse().ok().filter(|&rank| rank < Rank::LIMIT).map(Rank)
}

/// A dump that cannot be read gives a recording that says why.
pub fn read(path: &str, bytes: &[u8]) -> Recording {
    match (reduced(bytes), rank_in(path)) {
        (Err(why), _) => damaged(path, why),
        (Ok(_), None) => {
            damaged(path, "its name does not end in its rank, and nothing else tells that".into())
        }
        (Ok(recording), rank) => Recording { rank, ..recording },
    }
}

pub fn damaged(path: &str, why: String) -> Recording {
    Recording { rank: rank_in(path), damage: Some(why), ..Recording::default() }
}

fn reduced(bytes: &[u8]) -> Result<Recording, String> {
    let mut tree = Tree::for_input_of(bytes.len());
    let root = match bytes.trim_ascii_start() {
        [] => return Err("it is empty".into()),
        _ if bytes.len() > MOST_BYTES => return Err(format!("it is larger than {} MiB", MOST_BYTES >> 20)),
        [b'{', ..] => json::read(bytes, &mut tree)?,
        _ => pickle::read(bytes, &mut tree)?,
    };
    let dump = dump::read(&tree, root);
    if tree.is_exhausted() {
        return Err("its data refers to itself too often".into());
    }
    let mut dump = dump?;
    if dump.is_hooked {
        hooked::correct(&mut dump)?;
    }
    Ok(reduce::reduce(&dump))
}
