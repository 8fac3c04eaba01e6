//! The commands and files that make up an archive.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

use super::machine::Machine;
use super::{Capture, command, facts};
use crate::grammar::{Grammar, MessageKind};
use crate::host::{self, FabricMode, Outcome, key};
use crate::types::{Line, Text};

const FABRIC_MANAGER_CONFIG: &str = "/usr/share/nvidia/nvswitch/fabricmanager.cfg";
const RDMA_DEVICES: &str = "/sys/class/infiniband";

enum Content {
    Command(&'static str),
    File(PathBuf),
    Computed(&'static str, fn(&Machine) -> Capture),
}

pub(super) struct Source {
    /// The member's name.
    pub name: &'static str,
    content: Content,
    /// Whether only the lines that `analyze` reads are kept: these logs are long, and mostly others' business.
    filtered: bool,
}

pub(super) fn all(machine: &Machine) -> Vec<Source> {
    let source = |name, content| Source { name, content, filtered: false };
    let run = |name, line| source(name, Content::Command(line));
    let file = |name, path: &str| source(name, Content::File(path.into()));
    let named_by = |variable, name, default: &str| {
        source(name, Content::File(env::var_os(variable).map_or(default.into(), PathBuf::from)))
    };
    let filtered = |source| Source { filtered: true, ..source };
    let mut sources = vec![
        source("facts", Content::Computed(key::COMMAND, |machine| Capture::ok(facts::write(machine)))),
        run("nvidia-smi-query", "nvidia-smi -q"),
        run("nvidia-smi-topo", "nvidia-smi topo -m"),
        run("nvidia-smi-p2p", "nvidia-smi topo -p2p r"),
        run("nvidia-smi-nvlink", "nvidia-smi nvlink -s"),
        run("lscpu", "lscpu"),
        run("lscpu-extended", "lscpu -e=CPU,NODE,SOCKET,CORE"),
        run("numactl", "numactl -H"),
        run("lspci", "lspci -D -nn -vvv"),
        file("cmdline", "/proc/cmdline"),
        filtered(run("kernel-journal", "journalctl -k -b -q --no-pager")),
        filtered(run("dmesg", "dmesg")),
        file("fabric-manager-config", FABRIC_MANAGER_CONFIG),
        filtered(file("fabric-manager-log", "/var/log/fabricmanager.log")),
        run("fabric-manager-status", "systemctl status nvidia-fabricmanager --no-pager --full --lines=50"),
        run("imex-status", "systemctl status nvidia-imex --no-pager --full"),
        file("imex-nodes", "/etc/nvidia-imex/nodes_config.cfg"),
        source("rdma-ports", Content::Computed(RDMA_DEVICES, rdma_ports)),
        run("ibstat", "ibstat"),
        run("ibv_devinfo", "ibv_devinfo"),
        named_by("CUFILE_ENV_PATH_JSON", "cufile-config", "/etc/cufile.json"),
        filtered(named_by("CUFILE_LOGFILE_PATH", "cufile-log", "cufile.log")),
        run("gdscheck", "gdscheck -p"),
    ];
    if shares_nvswitches(machine) {
        sources.push(run("fabric-partitions", "fmpm -l"));
    }
    sources
}

/// Only then does Fabric Manager have partitions to list.
fn shares_nvswitches(machine: &Machine) -> bool {
    let config = Text::new(FABRIC_MANAGER_CONFIG, &machine.read(FABRIC_MANAGER_CONFIG).unwrap_or_default());
    host::read(&config).fabric_manager.mode.is_some_and(|mode| mode.value != FabricMode::Whole)
}

impl Source {
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Command(line) | Content::Computed(line, _) => (*line).to_owned(),
            Content::File(path) => format!("cat {}", path.display()),
        }
    }

    pub fn capture(&self, machine: &Machine) -> Capture {
        let mut capture = match &self.content {
            Content::Command(line) => command::run(line, machine),
            Content::File(path) => {
                machine.read(path).map_or_else(|error| Capture::error(&error), Capture::ok)
            }
            Content::Computed(_, compute) => compute(machine),
        };
        // What a refusal or a failure says is short, and is kept whole.
        if self.filtered && (capture.outcome == Outcome::Ok || capture.text.lines().count() > 5) {
            capture.text = relevant_lines(&capture.text);
        }
        capture
    }
}

/// What the host readers need, and the latest Xids, out-of-memory kills and lines that a signature goes by.
fn relevant_lines(log: &str) -> String {
    const MOST_FAULTS: usize = 100;
    let text = Text::new("log", log);
    let grammar = Grammar::built_in();
    let mut kept = BTreeSet::new();
    for kind in [MessageKind::Xid, MessageKind::KernelOutOfMemory, MessageKind::Notable] {
        let says_it =
            |line: &&Line| grammar.foreign.read(line.text.as_bytes()).iter().any(|one| one.kind == kind);
        kept.extend(text.lines.iter().rev().filter(says_it).take(MOST_FAULTS).cloned());
    }
    kept.extend(host::relevant(text).lines);
    kept.into_iter().map(|line| line.text + "\n").collect()
}

/// The ports as `ibstatus` prints them, for the many containers that have no such tool.
fn rdma_ports(machine: &Machine) -> Capture {
    let mut text = String::new();
    for device in machine.list(RDMA_DEVICES) {
        let ports = format!("{RDMA_DEVICES}/{device}/ports");
        for port in machine.list(&ports) {
            text += &format!("Infiniband device '{device}' port {port} status:\n");
            for attribute in ["state", "phys_state", "rate", "link_layer"] {
                let value = machine.value(format!("{ports}/{port}/{attribute}")).unwrap_or_default();
                text += &format!("\t{attribute}: {value}\n");
            }
        }
    }
    if text.is_empty() { Capture::nothing(Outcome::Missing) } else { Capture::ok(text) }
}
