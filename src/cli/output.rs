//! Where a command's result goes.

use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Serialize;

use crate::ingest::is_own_report;
use crate::input::{HEAD_BYTES, files_in};

const DEFAULT_WIDTH: usize = 80;

#[derive(Debug, clap::Args)]
pub struct Output {
    /// Write the result to FILE instead of standard output
    #[arg(short, long = "output", value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    /// The destination that `-o path` would name.
    pub fn at(path: PathBuf) -> Self {
        Self { output: Some(path) }
    }

    /// The destination of a binary result, which errors call `what`. If `path` is a folder, the result goes
    /// into it as `file_name`.
    pub fn for_binary(path: PathBuf, file_name: &str, what: &str) -> anyhow::Result<Self> {
        let output = Self::at(if names_a_folder(&path) { path.join(file_name) } else { path });
        match output.path() {
            None if io::stdout().is_terminal() => {
                bail!("{what} cannot go to a terminal; name a file with -o")
            }
            Some(path) if !folder_of(path).is_dir() => {
                bail!("there is no folder {}", folder_of(path).display())
            }
            _ => {}
        }
        Ok(output)
    }

    /// The file to write, if the result does not go to standard output.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-"))
    }

    pub fn is_terminal(&self) -> bool {
        self.path().is_none() && io::stdout().is_terminal()
    }

    /// The columns to wrap text to: a terminal's, within reason, and otherwise 80.
    pub fn width(&self) -> usize {
        if self.path().is_some() {
            return DEFAULT_WIDTH;
        }
        let terminal = terminal_size::terminal_size_of(io::stdout());
        terminal.map_or(DEFAULT_WIDTH, |(width, _)| usize::from(width.0).clamp(60, 120))
    }

    /// Refuses a destination that is standard input, one of `inputs` or a file in one, under any name.
    /// An earlier report in a folder is no input, and may be replaced.
    pub fn refuse_if_input<P: AsRef<Path>>(&self, inputs: impl IntoIterator<Item = P>) -> anyhow::Result<()> {
        let Some((path, target)) = self.path().and_then(|path| Some((path, identity(path)?))) else {
            return Ok(());
        };
        let is_target = |file: &Path| identity(file) == Some(target);
        let holds_it = |input: &Path| {
            input.is_dir() && !is_report(path) && files_in(input).iter().flatten().any(|file| is_target(file))
        };
        let is_input = |input: &Path| is_target(input) || holds_it(input);
        if is_target(Path::new("/dev/stdin")) || inputs.into_iter().any(|input| is_input(input.as_ref())) {
            bail!("{} is an input; choose another name for -o", path.display());
        }
        Ok(())
    }

    /// Writes bytes as they are. A file appears whole or not at all, and a closed pipe is no error.
    pub fn write(&self, bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
        match self.path() {
            Some(path) => {
                replace(path, bytes.as_ref()).with_context(|| format!("cannot write {}", path.display()))
            }
            None => to_stream(io::stdout().lock(), bytes.as_ref()),
        }
    }

    /// Writes text whose colours are kept only on a terminal that wants them.
    pub fn write_styled(&self, text: &str) -> anyhow::Result<()> {
        match self.path() {
            Some(_) => self.write(anstream::adapter::strip_str(text).to_string()),
            None => to_stream(anstream::stdout().lock(), text.as_bytes()),
        }
    }

    pub fn write_json(&self, value: &impl Serialize) -> anyhow::Result<()> {
        self.write(serde_json::to_string_pretty(value)? + "\n")
    }
}

/// Whether `path` is a folder, or ends in a slash to ask for one.
pub fn names_a_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with('/')
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

fn is_report(path: &Path) -> bool {
    let mut head = Vec::new();
    fs::File::open(path).and_then(|file| file.take(HEAD_BYTES as u64).read_to_end(&mut head)).is_ok()
        && is_own_report(&head)
}

fn to_stream(mut stream: impl Write, bytes: &[u8]) -> anyhow::Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Renaming over a device or a named pipe would replace it with a plain file.
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = folder_of(&path);
    let mut file =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.write_all(bytes)?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
