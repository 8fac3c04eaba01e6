//! The host's files and programs.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The most that is kept of one command's output, or of the end of one file.
pub(super) const MOST_BYTES: u64 = 8 << 20;

/// Where tools lie that are seldom on a user's `PATH`.
const TOOL_FOLDERS: [&str; 3] = ["/usr/sbin", "/sbin", "/usr/local/cuda/gds/tools"];

#[derive(Debug, Clone)]
pub struct Machine {
    root: PathBuf,
    pub(super) time_limit: Duration,
}

impl Machine {
    pub fn new(root: PathBuf, time_limit: Duration) -> Self {
        Self { root, time_limit }
    }

    /// Where a system path is. A relative path stays relative to the working directory.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("/").map_or(path.to_owned(), |inside| self.root.join(inside))
    }

    /// A file's text, or its end if it is long.
    pub(super) fn read(&self, path: impl AsRef<Path>) -> io::Result<String> {
        let path = self.path(path);
        let metadata = fs::metadata(&path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut file = File::open(path)?;
        if metadata.len() > MOST_BYTES {
            file.seek(SeekFrom::Start(metadata.len() - MOST_BYTES))?;
        }
        let mut bytes = Vec::new();
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A sysfs attribute.
    pub(super) fn value(&self, path: impl AsRef<Path>) -> Option<String> {
        self.read(path).ok().map(|text| text.trim().to_owned())
    }

    /// The sorted names in a folder; none if it cannot be listed.
    pub(super) fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// Relative folders on `PATH` are passed over, since this often runs as root in a job's folder.
    pub(super) fn find_program(&self, name: &str) -> Option<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
        let runnable = |file: &PathBuf| {
            fs::metadata(file).is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
        };
        folders
            .chain(TOOL_FOLDERS.map(|folder| self.path(folder)))
            .map(|folder| folder.join(name))
            .find(runnable)
    }
}
