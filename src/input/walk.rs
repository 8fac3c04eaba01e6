//! Lists the files of a folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;
use walkdir::{DirEntry, WalkDir};

use super::Unreadable;

/// What job folders hold besides logs, often by the terabyte.
const NEVER_LOGS: &[&str] = &[
    "arrow",
    "bin",
    "ckpt",
    "distcp",
    "gguf",
    "h5",
    "jpeg",
    "jpg",
    "npy",
    "npz",
    "onnx",
    "parquet",
    "pkl",
    "png",
    "pt",
    "pth",
    "pyc",
    "safetensors",
    "so",
    "svg",
    "whl",
];

/// The path itself, or the files below it in the order of their names.
pub fn files_in(path: &Path) -> Vec<Result<PathBuf, Unreadable>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    // Links can reach one folder by any number of paths. It is read once, by its own name if it has one here.
    let mut folders = FxHashSet::default();
    let mut is_new = |entry: &DirEntry| {
        entry.path().metadata().map_or(true, |meta| folders.insert((meta.dev(), meta.ino())))
    };
    let entries = WalkDir::new(path)
        .follow_links(true)
        .sort_by(|a, b| {
            (a.path_is_symlink(), a.path().as_os_str()).cmp(&(b.path_is_symlink(), b.path().as_os_str()))
        })
        .into_iter()
        .filter_entry(|entry| may_hold_logs(entry) && (!entry.file_type().is_dir() || is_new(entry)));
    let mut files: Vec<_> = entries
        .filter_map(|entry| match entry {
            Ok(entry) => entry.file_type().is_file().then(|| Ok(entry.into_path())),
            Err(error) => {
                let name = error.path().unwrap_or(path).to_string_lossy();
                let reason = error
                    .io_error()
                    .map_or("a symbolic link leads back to its own folder".into(), |e| e.to_string());
                Some(Err(Unreadable::new(&name, reason)))
            }
        })
        .collect();
    files.sort_by(|a, b| {
        a.as_ref().map(|path| path.as_os_str()).cmp(&b.as_ref().map(|path| path.as_os_str()))
    });
    files
}

/// The bytes that reading `path` will take from disk.
pub fn size_on_disk(path: &Path) -> u64 {
    files_in(path).iter().flatten().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// The job's other stream, if that lies beside `path`, has content, and is not among those that were read.
pub fn unread_twin(path: &Path, is_read: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    twin_of(path).filter(|twin| !is_read(twin) && twin.metadata().is_ok_and(|file| file.len() > 0))
}

/// What a command must be given to read a cited file: the archive, if it lies in one.
pub fn openable(cited: &str) -> &str {
    const ARCHIVES: [&str; 6] = [".tar/", ".tar.gz/", ".tgz/", ".tar.zst/", ".zip/", ".ncclsum/"];
    let ends = ARCHIVES.iter().filter_map(|ending| Some(cited.find(ending)? + ending.len() - 1));
    ends.min().map_or(cited, |end| &cited[..end])
}

/// Where a job's standard error would be if this is its standard output, or the reverse.
fn twin_of(path: &Path) -> Option<PathBuf> {
    static STREAM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:(?:^|[._-])(?:std)?(out|err)(?:\.log|\.txt)?|\.([oe])\d+)(?:\.gz|\.zst)?$")
            .expect("a test compiles the pattern")
    });
    let name = path
        .file_name()?
        .to_str()
        .filter(|name| ["out", "err", ".o", ".e"].iter().any(|part| name.contains(part)))?;
    let found = STREAM.captures(name)?;
    let stream = found.get(1).or(found.get(2))?;
    let (_, other) = [("out", "err"), ("err", "out"), ("o", "e"), ("e", "o")]
        .into_iter()
        .find(|(own, _)| *own == stream.as_str())?;
    Some(path.with_file_name([&name[..stream.start()], other, &name[stream.end()..]].concat()))
}

fn may_hold_logs(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    // A flight-recorder dump that was saved again still ends in its rank.
    let is_numbered = || {
        entry
            .path()
            .file_stem()
            .is_some_and(|stem| stem.as_encoded_bytes().last().is_some_and(u8::is_ascii_digit))
    };
    let is_wanted = !NEVER_LOGS.contains(&extension) || (extension == "pkl" && is_numbered());
    entry.depth() == 0 || (entry.file_name() != ".git" && is_wanted)
}
