//! The flags of every command that reads logs.

use std::fs;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::output::Output;
use super::{CANNOT_WORK, complain, progress};
use crate::analysis::{Analysis, Loaded, Runs};
use crate::grammar::Grammar;
use crate::input::{Input, Unreadable};

/// The value of `--host NAME=FILE`.
pub type HostInput = (String, PathBuf);

#[derive(Debug, clap::Args)]
pub struct Inputs {
    /// Files, folders or archives of any kind, or - for standard input [default: standard input]
    #[arg(value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Debug, clap::Args)]
pub struct Reading {
    /// Look at one run only, where the inputs hold several
    #[arg(long, value_name = "N|last", value_parser = parse_run)]
    run: Option<Runs>,
    /// Also read the line formats in FILE; may be repeated
    #[arg(long, value_name = "FILE")]
    grammar: Vec<PathBuf>,
    /// How many threads scan [default: the cores, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    threads: Option<u8>,
}

impl Inputs {
    pub fn analysis(&self) -> anyhow::Result<Analysis> {
        self.analysis_of_paths(self.paths.is_empty())
    }

    /// An analysis of these inputs and of the files that `--host NAME=FILE` names.
    pub fn analysis_with_hosts(&self, hosts: &[HostInput], output: &Output) -> anyhow::Result<Analysis> {
        // `destination::check` sees only the arguments that are plain paths.
        output.refuse_if_input(hosts.iter().map(|(_, path)| path))?;
        let mut analysis = self.analysis_of_paths(self.paths.is_empty() && hosts.is_empty())?;
        for (host, path) in hosts {
            analysis = analysis.host_input(host, Input::path(path));
        }
        Ok(analysis)
    }

    fn analysis_of_paths(&self, from_stdin: bool) -> anyhow::Result<Analysis> {
        if from_stdin && io::stdin().is_terminal() {
            bail!("no input: name a log, or pipe one in, as in `zcat job.log.gz | ncclscope analyze`");
        }
        let inputs = self.paths.iter().map(Input::path).chain(from_stdin.then_some(Input::Stdin));
        Ok(inputs.fold(self.reading.analysis()?, Analysis::input))
    }

    pub fn load(&self, analysis: &Analysis) -> anyhow::Result<Loaded> {
        Ok(progress::while_reading(&self.paths, &analysis.progress, || analysis.load())?)
    }
}

impl Reading {
    /// An analysis with no inputs yet.
    pub fn analysis(&self) -> anyhow::Result<Analysis> {
        let mut analysis = Analysis::new().runs(self.run.unwrap_or_default());
        if let Some(threads) = self.threads.and_then(|threads| NonZeroUsize::new(threads.into())) {
            analysis = analysis.threads(threads);
        }
        let read = |path: &PathBuf| {
            let source = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((path.to_string_lossy().into_owned(), crate::text::decode(&source).into_owned()))
        };
        let files = self.grammar.iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
        if !files.is_empty() {
            let files: Vec<_> = files.iter().map(|(name, source)| (name.as_str(), source.as_str())).collect();
            analysis.grammar = Some(Grammar::extended(&files)?);
        }
        Ok(analysis)
    }
}

/// Names each input that could not be read, and returns `status` only if there is none.
pub fn status_after(unreadable: &[Unreadable], status: u8) -> u8 {
    unreadable.iter().for_each(|problem| complain(&format!("cannot read {problem}")));
    if unreadable.is_empty() { status } else { CANNOT_WORK }
}

pub fn parse_run(text: &str) -> Result<Runs, &'static str> {
    if text == "last" {
        Ok(Runs::Last)
    } else {
        text.parse().map(Runs::Number).map_err(|_| "expected a number or `last`")
    }
}

pub fn parse_host_input(text: &str) -> Result<HostInput, &'static str> {
    match text.split_once('=') {
        Some((host, path)) if !host.is_empty() && !path.is_empty() => Ok((host.to_owned(), path.into())),
        _ => Err("expected NAME=FILE, as in gpu07=lspci.txt"),
    }
}
