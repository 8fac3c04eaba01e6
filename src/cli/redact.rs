//! `ncclscope redact`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use flate2::write::GzEncoder;

use super::inputs::status_after;
use super::output::{Output, names_a_folder};
use super::{CANNOT_WORK, complain};
use crate::input::Input;
use crate::redact::{Document, Documents, redact};
use crate::types::words::printable;

/// Replace host names, addresses, hardware ids, user paths and tokens, for a public bug report
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The copy is plain text; -o NAME.gz compresses it. Several files need -o with a new folder.
What was replaced is listed on standard error. Read the copy before you publish it.

Examples:
  ncclscope redact job.log -o public.log
  ncclscope redact logs/ topo.xml --also login7 -o public/")]
pub struct Args {
    /// Logs, dumps, folders or archives, or - for standard input [default: standard input]
    #[arg(value_name = "INPUT")]
    paths: Vec<PathBuf>,
    /// Also replace these host names or words, given as a Slurm host list; may be repeated
    #[arg(long, value_name = "NAMES", value_parser = parse_names)]
    also: Vec<String>,
    /// List every replacement
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    if args.paths.is_empty() && io::stdin().is_terminal() {
        bail!("no input: name a log, or pipe one in");
    }
    let mut documents = Documents::default();
    let inputs = args.paths.iter().map(Input::path).chain(args.paths.is_empty().then_some(Input::Stdin));
    inputs.for_each(|input| documents.read(&input));
    if status_after(&documents.unreadable, 0) != 0 {
        return Ok(CANNOT_WORK);
    }
    documents.omissions.iter().for_each(|what| complain(&format!("left out {what}")));
    let folder = folder_for(&args.output, documents.all.len())?;
    let redaction = redact(documents.all, &args.also)?;
    match folder {
        Some(folder) => write_folder(folder, &redaction.documents)?,
        None => {
            redaction.documents.iter().try_for_each(|document| write_file(&args.output, &document.text))?
        }
    }
    for line in redaction.ledger.lines(args.verbose) {
        let _ = writeln!(io::stderr(), "{}", printable(&line));
    }
    if redaction.before != redaction.after {
        complain(&format!(
            "the copy is judged differently\n  original: {}\n  copy:     {}",
            redaction.before, redaction.after
        ));
    }
    Ok(0)
}

/// The folder to write into, unless the result is a single file.
fn folder_for(output: &Output, files: usize) -> anyhow::Result<Option<&Path>> {
    match output.path() {
        _ if files == 0 => bail!("the inputs hold no text"),
        None if files > 1 => bail!("the inputs hold {files} files; name a new folder for them with -o"),
        Some(path) if files > 1 || names_a_folder(path) => {
            if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
                bail!("{} exists; -o must name a new or empty folder", path.display());
            }
            Ok(Some(path))
        }
        _ => Ok(None),
    }
}

fn write_file(output: &Output, text: &[u8]) -> anyhow::Result<()> {
    if output.path().and_then(Path::extension).is_none_or(|extension| extension != "gz") {
        return output.write(text);
    }
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(text)?;
    output.write(packer.finish()?)
}

fn write_folder(folder: &Path, documents: &[Document]) -> anyhow::Result<()> {
    let mut taken = BTreeSet::new();
    for (index, document) in documents.iter().enumerate() {
        let mut name = document.name.clone();
        while !taken.insert(name.clone()) {
            name += &format!(".{index}");
        }
        let path = folder.join(name);
        let parent = path.parent().unwrap_or(folder);
        fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
        Output::at(path).write(&document.text)?;
    }
    Ok(())
}

fn parse_names(list: &str) -> Result<String, crate::types::ParseError> {
    crate::types::expand_hosts(list).map(|_| list.to_owned())
}
