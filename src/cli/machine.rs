//! What the topology commands share: reading their input, and choosing a release and a host.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};

use super::inputs::Inputs;
use crate::analysis::Loaded;
use crate::input::{self, Input};
use crate::model::{HostView, Model, Subject};
use crate::topo::overlay::Dump;
use crate::topo::{self, ReadError, Settings};
use crate::types::{HostName, Rank, Text, Version};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct Release {
    /// The NCCL release to answer for, such as 2.27.7 [default: a log's own, or the newest known]
    #[arg(long, value_name = "VERSION")]
    nccl: Option<Version>,
}

impl Release {
    pub fn chosen(&self) -> anyhow::Result<Option<Version>> {
        match self.nccl {
            Some(version) if version.major != 2 || !version.since(6, 4) => {
                bail!("--nccl {version}: topologies are known from NCCL 2.6.4 to {}", Version::NEWEST)
            }
            version => Ok(version),
        }
    }
}

/// A file's bytes as they are, or standard input's for `-`.
pub fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    refuse_terminal(path)?;
    let read = || if path == Path::new("-") { limited(io::stdin()) } else { limited(File::open(path)?) };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The text of one file, unpacked and decoded.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    refuse_terminal(path)?;
    if path.is_dir() {
        bail!("{} is a folder; name one topology file", path.display());
    }
    let mut files = Vec::new();
    let problems = input::read(&Input::path(path), &Arc::default(), &mut |stream| {
        if !files.is_empty() {
            return Err(io::Error::other("only one file can be taken; name it"));
        }
        files.push(limited(stream.reader)?);
        Ok(())
    });
    match problems.first() {
        Some(problem) => bail!("cannot read {problem}"),
        None => Ok(crate::text::decode(&files.concat()).into_owned()),
    }
}

/// The dump in one file.
pub fn read_dump(path: &Path) -> anyhow::Result<Dump> {
    let name = path.to_string_lossy();
    Dump::read(&Text::new(&name, &read_text(path)?)).context(name.into_owned())
}

fn limited(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(topo::MOST_BYTES as u64 + 1).read_to_end(&mut bytes)? > topo::MOST_BYTES {
        return Err(io::Error::other(format!(
            "it is over {} MiB, far more than any topology",
            topo::MOST_BYTES >> 20
        )));
    }
    Ok(bytes)
}

fn refuse_terminal(path: &Path) -> anyhow::Result<()> {
    if path == Path::new("-") && io::stdin().is_terminal() {
        bail!("no input: name a topology file, or pipe one in");
    }
    Ok(())
}

/// The flags that pick one machine out of any inputs.
#[derive(Debug, clap::Args)]
pub struct Machine {
    #[command(flatten)]
    inputs: Inputs,
    /// The host to take: its name, or its number in an NVLink domain's dump
    #[arg(long, value_name = "HOST")]
    pub host: Option<String>,
    #[command(flatten)]
    release: Release,
}

impl Machine {
    /// Reads the inputs and hands `work` the machine, with the release and settings that its log gives.
    pub fn with(
        &self,
        rank: Option<Rank>,
        work: impl FnOnce(&HostView<'_>, Settings) -> anyhow::Result<()>,
    ) -> anyhow::Result<u8> {
        let analysis = self.inputs.analysis()?;
        let Loaded { model, unreadable } = self.inputs.load(&analysis)?;
        if let Some(problem) = unreadable.first() {
            bail!("cannot read {problem}");
        }
        let number = self.host.as_ref().and_then(|host| host.parse::<usize>().ok());
        let name = self
            .host
            .as_deref()
            .map(HostName::short)
            .filter(|name| number.is_none() || model.host_named(name).is_some());
        let subject = Subject { host: name.as_ref(), rank };
        let found = analysis.chosen(&model)?.into_iter().find_map(|(_, run)| model.view(run, subject));
        let mut view = found.with_context(|| why_none(&model, subject))?;
        if let (Some(number), None) = (number, &name) {
            view.host = number;
        }
        match view.topology.hosts.len() {
            0 => bail!("{} describes no host: it has no <cpu> element", view.topology.line.file),
            hosts if view.host >= hosts => {
                bail!("there is no host {}; the hosts are 0 to {}", view.host, hosts - 1)
            }
            _ => {}
        }
        let mut settings = model.settings_of(view.process.as_slice(), self.release.chosen()?);
        settings.spans_hosts = view.spans_hosts;
        work(&view, settings).map(|()| 0)
    }
}

fn why_none(model: &Model, subject: Subject<'_>) -> String {
    let broken = model.documents.first_error();
    let whose = match subject {
        Subject { host: Some(host), .. } => format!(" of {host}"),
        Subject { rank: Some(rank), .. } if !model.processes.is_empty() => format!(" of rank {rank}"),
        _ => String::new(),
    };
    match broken {
        Some((file, error)) => format!("{file}: {error}"),
        None if !model.documents.graphs.is_empty() && model.prints.is_empty() => {
            ReadError::GraphXml.to_string()
        }
        None => format!(
            "the inputs hold no whole topology{whose}. Give one of these:\n  \
             the file that NCCL_TOPO_DUMP_FILE=topo.xml writes\n  \
             a log made with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH\n  \
             the output of `nvidia-smi topo -m`"
        ),
    }
}
