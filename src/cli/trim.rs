//! `ncclscope trim`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::machine;
use super::output::Output;
use crate::analysis::Analysis;
use crate::host::TopoMatrix;
use crate::input::Input;
use crate::topo::overlay::Dump;
use crate::topo::pair::{self, PairList, Pairing};
use crate::topo::{self, HostChoice, HostSummary, Topology, TrimMode, TrimOptions, Trimmed, view};
use crate::types::{Text, rank_list};

/// Turn a topology dump into an NCCL_TOPO_FILE that is safe on every host
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  ncclscope trim dump.xml -o topo.xml
  ncclscope trim dump.xml --list
  ncclscope trim vm.xml --pair auto -o topo.xml
  ncclscope trim vm.xml host-topo-m.txt --pair auto -o topo.xml
  ncclscope trim vm.xml --pair 0=mlx5_0,1=mlx5_1+mlx5_2,2+3=mlx5_4 -o topo.xml")]
pub struct Args {
    /// What NCCL_TOPO_DUMP_FILE wrote; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// For --pair auto: the bare-metal host's `nvidia-smi topo -m`, or its `collect` archive
    #[arg(requires = "pair")]
    matrix: Option<PathBuf>,
    /// Put each GPU and its NICs under a made-up switch, for a VM that hides the real ones
    #[arg(long, value_name = "auto|GPU=NIC,...", value_parser = parse_pairs, conflicts_with_all = ["list", "exact"])]
    pair: Option<Pairs>,
    /// Place by their names the ports that no bus id tells apart
    #[arg(long, requires = "pair")]
    by_name: bool,
    /// List the dump's hosts instead of writing a file
    #[arg(long)]
    list: bool,
    /// Take this host, by number or host_hash [default: the commonest layout]
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// Keep every PCIe link's speed and width, for a VM that hides them
    #[arg(long)]
    keep_links: bool,
    /// Keep the host whole; the file is then wrong on every other host
    #[arg(long, conflicts_with = "keep_links")]
    exact: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Clone)]
enum Pairs {
    Auto,
    Listed(PairList),
}

fn parse_pairs(text: &str) -> Result<Pairs, String> {
    if text == "auto" { Ok(Pairs::Auto) } else { text.parse().map(Pairs::Listed) }
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let choice = |host: String| host.parse().map_or(HostChoice::Hash(host), HostChoice::Number);
    let mode = match (args.exact, args.keep_links) {
        (true, _) => TrimMode::Exact,
        (_, true) => TrimMode::KeepLinks,
        _ => TrimMode::Tree,
    };
    let options = TrimOptions { host: args.host.clone().map(choice).unwrap_or_default(), mode };
    let dump = machine::read_text(&args.file)?;
    let trimmed = topo::trim(&dump, &options).with_context(|| args.file.display().to_string())?;
    if args.list {
        return args.output.write(list(&trimmed.hosts, trimmed.host)).map(|()| 0);
    }
    let (xml, notes) = match &args.pair {
        Some(pairs) => paired(&args, pairs, &dump, &trimmed)?,
        None => (trimmed.xml, paragraphs(&trimmed.notes)),
    };
    args.output.write(xml)?;
    let _ = io::stderr().write_all(notes.as_bytes());
    Ok(0)
}

fn paragraphs(notes: &[String]) -> String {
    notes.iter().map(|note| view::paragraph(note)).collect()
}

/// The file with its made-up switches, and what to say about it.
fn paired(args: &Args, pairs: &Pairs, dump: &str, trimmed: &Trimmed) -> anyhow::Result<(String, String)> {
    let name = args.file.to_string_lossy();
    let dump = Dump::read(&Text::new(&name, dump)).context(name.to_string())?;
    let matrix = args.matrix.as_deref().map(read_matrix).transpose()?;
    let pairing = match pairs {
        Pairs::Auto => Pairing::Auto(matrix.as_ref()),
        Pairs::Listed(_) if matrix.is_some() => bail!("a matrix is of use only to --pair auto"),
        Pairs::Listed(list) => Pairing::Listed(list),
    };
    let paired = pair::pair(&dump, trimmed, pairing, args.by_name).context(name.to_string())?;
    let of_domain = if trimmed.hosts.len() > 1 { paragraphs(&trimmed.notes) } else { String::new() };
    Ok((paired.xml, of_domain + &paired.effects.to_text(trimmed.host) + &paragraphs(&paired.notes)))
}

fn read_matrix(path: &Path) -> anyhow::Result<TopoMatrix> {
    let loaded = Analysis::new().input(Input::path(path)).load()?;
    if let Some(problem) = loaded.unreadable.first() {
        bail!("cannot read {problem}");
    }
    let matrices: Vec<_> = loaded.model.all_readings().filter_map(|host| host.topo_matrices.last()).collect();
    match matrices[..] {
        [only] if Topology::from_matrix(only)?.lacks_rows => {
            bail!("the matrix in {} has lost its last rows; copy it again", path.display())
        }
        [only] => Ok(only.clone()),
        [] => bail!("{} holds no output of `nvidia-smi topo -m`", path.display()),
        _ => bail!("{} holds the matrices of several hosts; give one", path.display()),
    }
}

fn list(hosts: &[HostSummary], chosen: usize) -> String {
    let row = |(number, host): (usize, &HostSummary)| {
        let layout = if number == chosen {
            "taken"
        } else if host.differences.is_empty() {
            "same"
        } else {
            "differs"
        };
        let hash = host.hash.clone().unwrap_or_default();
        let ranks = rank_list(host.ranks.iter().copied());
        [number.to_string(), hash, ranks, host.gpus.to_string(), host.ports.to_string(), layout.to_owned()]
    };
    let heading = ["host", "host_hash", "ranks", "GPUs", "ports", "layout"].map(str::to_owned);
    let rows: Vec<_> = [heading].into_iter().chain(hosts.iter().enumerate().map(row)).collect();
    let odd = hosts.iter().enumerate().filter(|(_, host)| !host.differences.is_empty());
    let told =
        odd.map(|(number, host)| view::paragraph(&format!("Host {number} {}.", host.differences.join("; "))));
    crate::text::table(&rows) + &told.collect::<String>()
}
