//! Composes jobs' outputs in a temporary folder.

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{Run, column, command, watchdog_timeout};

pub const EXCEPTION: &str =
    "Traceback (most recent call last):\n  File \"a.py\", line 2, in f\nKeyError: 'x'\n";

pub struct Cluster(pub TempDir);

impl Cluster {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `path` is below `logs/`.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join("logs").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn job(&self, id: usize, content: impl AsRef<[u8]>) -> &Self {
        self.write(&format!("slurm-{id}.out"), content)
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(command(line).current_dir(&self.0))
    }

    pub fn report(&self) -> Value {
        self.run("jobs --format json logs").json()
    }

    /// The hosts in one of the report's lists.
    pub fn hosts(&self, list: &str) -> Vec<String> {
        column(&self.report()[list], "host")
    }
}

#[track_caller]
pub fn row<'a>(report: &'a Value, id: &str) -> &'a Value {
    let jobs = report["jobs"].as_array().unwrap();
    jobs.iter()
        .find(|job| job["id"] == id)
        .unwrap_or_else(|| panic!("no {id} in {:?}", column(&report["jobs"], "id")))
}

/// Some fields of a row, as words.
pub fn words(row: &Value, fields: &str) -> String {
    fields.split(' ').map(|field| row[field].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

/// A ring that comes up with `gpus` ranks on each host. A host that ends in `!` lacks GPUDirect RDMA.
pub fn start_up(hosts: &str, gpus: usize) -> String {
    static STARTS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
    let start = STARTS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let hosts: Vec<_> = hosts.split(' ').collect();
    let ranks = hosts.len() * gpus;
    let mut phases = [String::new(), String::new()];
    for rank in 0..ranks {
        let (host, gpu, next) = (hosts[rank / gpus], rank % gpus, (rank + 1) % ranks);
        let pid = 10_000 + start * 8 + gpu;
        let info = format!("{}:{pid}:{pid} [{gpu}] NCCL INFO", host.trim_end_matches('!'));
        let init = format!(
            "{info} ncclCommInitRank comm 0x5{gpu}00 rank {rank} nranks {ranks} cudaDev {gpu} nvmlDev {gpu} \
             busId {}000 commId 0xabc{start:x} - Init",
            gpu + 1
        );
        phases[0] += &format!("{info} Using network IB\n{init} START\n");
        phases[1] += &format!("{init} COMPLETE\n");
        let network = if host.ends_with('!') { "NET/IB/0" } else { "NET/IB/0/GDRDMA" };
        let mut link = |from: usize, to: usize, way: &str| {
            phases[1] +=
                &format!("{info} Channel 00/0 : {from}[{}] -> {to}[{}] {way}\n", from % gpus, to % gpus);
        };
        if hosts.len() > 1 && gpu == 0 {
            link((rank + ranks - 1) % ranks, rank, &format!("[receive] via {network}"));
        }
        if next / gpus != rank / gpus {
            link(rank, next, &format!("[send] via {network}"));
        } else if next != rank {
            link(rank, next, "via P2P/CUMEM");
        }
    }
    phases.concat()
}

pub fn sound(hosts: &str) -> String {
    start_up(hosts, 1)
}

/// Every rank times out, and nothing says why.
pub fn hang(hosts: &str) -> String {
    let timeout = |rank| watchdog_timeout(rank as u32, 77, 4);
    sound(hosts) + &(0..hosts.split(' ').count()).map(timeout).collect::<String>()
}

/// The job's first GPU fails.
pub fn ecc_error(hosts: &str, gpus: usize) -> String {
    let log = start_up(hosts, gpus);
    let prefix = log.split(" NCCL").next().unwrap();
    format!(
        "{log}{prefix} enqueue.cc:1402 NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\n{EXCEPTION}"
    )
}
