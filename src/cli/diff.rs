//! `ncclscope diff`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;

use super::inputs::{Reading, parse_run, status_after};
use super::output::Output;
use super::{CANNOT_WORK, progress, site};
use crate::analysis::{Analysis, Loaded, Runs};
use crate::diff::{self, Side};
use crate::input::Input;
use crate::report::TextOptions;

/// Say what changed between two runs or two machines
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Exit status: 0 nothing above a note, 1 a difference that matters, 2 bad usage or unreadable input.
Of several runs on one side, the largest is compared, and of equals the last.

Examples:
  ncclscope diff yesterday.log today.log
  ncclscope diff gpu01.xml gpu07.xml
  ncclscope diff job.log job.log --good-run 1 --run last")]
pub struct Args {
    /// The log, folder, summary or topology file that is as it should be
    good: PathBuf,
    /// The one that is slow or fails
    bad: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Quote the lines of notes too
    #[arg(short, long)]
    verbose: bool,
    /// The run of GOOD, if it is not the one that --run names
    #[arg(long, value_name = "N|last", value_parser = parse_run)]
    good_run: Option<Runs>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    site: site::Flags,
}

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    if [&args.good, &args.bad].iter().all(|path| Input::path(path) == Input::Stdin) {
        bail!("only one side can be standard input");
    }
    let of_bad = args.reading.analysis()?.config(args.site.config()?);
    let of_good = args.good_run.map_or_else(|| of_bad.clone(), |run| of_bad.clone().runs(run));
    let good = load(&args.good, &of_good)?;
    let bad = load(&args.bad, &of_bad)?;
    if status_after(&[&good.unreadable[..], &bad.unreadable].concat(), 0) != 0 {
        return Ok(CANNOT_WORK);
    }
    let comparison = diff::compare(&side(&args.good, of_good, &good)?, &side(&args.bad, of_bad, &bad)?)?;
    let options = TextOptions { width: args.output.width(), verbose: args.verbose };
    match args.format {
        Format::Text => args.output.write_styled(&diff::text(&comparison, options))?,
        Format::Json => args.output.write_json(&comparison)?,
        Format::Markdown => args.output.write(diff::markdown(&comparison))?,
    }
    Ok(comparison.matters().into())
}

fn load(path: &Path, analysis: &Analysis) -> anyhow::Result<Loaded> {
    let mut analysis = analysis.clone().input(Input::path(path));
    analysis.progress = Default::default();
    Ok(progress::while_reading(&[path.to_owned()], &analysis.progress, || analysis.load())?)
}

fn side<'a>(path: &Path, analysis: Analysis, loaded: &'a Loaded) -> anyhow::Result<Side<'a>> {
    let name = path.to_string_lossy().into_owned();
    let runs = analysis.chosen(&loaded.model).with_context(|| name.clone())?;
    let (number, run) = runs.into_iter().max_by_key(|(_, run)| run.processes.len()).context("no run")?;
    Ok(Side { name, model: &loaded.model, run, report: analysis.runs(Runs::Number(number)).report(loaded)? })
}
