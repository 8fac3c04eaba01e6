//! What the topology commands share: reading their input, and choosing a release and a host.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail};

use crate::topo::{self, Topology};
use crate::types::{Text, Version};

#[derive(Debug, clap::Args)]
pub struct Release {
    /// The NCCL release to answer for, such as 2.27.7 [default: the newest known]
    #[arg(long, value_name = "VERSION")]
    nccl: Option<Version>,
}

impl Release {
    /// The release asked for, or else the one that the input names, or else the newest.
    pub fn or(&self, from_input: Option<Version>) -> anyhow::Result<Version> {
        match self.nccl {
            Some(version) if version.major != 2 || !version.since(6, 4) => {
                bail!("--nccl {version}: topologies are known from NCCL 2.6.4 to {}", Version::NEWEST)
            }
            version => Ok(version.or(from_input).unwrap_or(Version::NEWEST)),
        }
    }
}

/// A file's bytes as they are, or standard input's for `-`.
pub fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(topo::MOST_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.len() > topo::MOST_BYTES {
        bail!("{} is over {} MiB, far more than any topology file", path.display(), topo::MOST_BYTES >> 20);
    }
    Ok(bytes)
}

pub fn read_topology(path: &Path) -> anyhow::Result<Topology> {
    let name = path.to_string_lossy();
    Topology::from_xml(&Text::new(&name, &topo::decode(&read_bytes(path)?))).context(name.into_owned())
}

pub fn host_number(topology: &Topology, wanted: Option<usize>) -> anyhow::Result<usize> {
    match (wanted.unwrap_or(0), topology.hosts.len()) {
        (_, 0) => bail!("{} describes no host: it has no <cpu> element", topology.line.file),
        (host, hosts) if host >= hosts => bail!("there is no host {host}; the hosts are 0 to {}", hosts - 1),
        (host, _) => Ok(host),
    }
}
