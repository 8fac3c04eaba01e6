//! Writes logs of any size whose rings, trees and links agree with each other, in NCCL 2.28's words.

use std::io::{self, Write};

pub const GPUS: u32 = 8;
/// Hosts whose lines are mingled, as under a launcher that forwards them as they come.
const MINGLED_HOSTS: u32 = 16;

/// A job on hosts with eight GPUs and eight InfiniBand rails. The second host lacks GPUDirect RDMA.
#[derive(Debug, Clone, Copy, Default)]
pub struct Job {
    pub hosts: u32,
    /// Communicators that each rank has within its host, besides the world.
    pub host_communicators: u32,
    /// COLL lines for each rank.
    pub collectives: u32,
    /// Lines of application output for each line of NCCL's.
    pub chatter: u32,
    /// Every rank but the last reports a watchdog timeout.
    pub hangs: bool,
    /// Every rank connects to every other, for send and receive calls.
    pub all_to_all: bool,
    /// Jobs with different numbers have different process and communicator ids.
    pub serial: u32,
}

/// One rank's place in a communicator.
struct Place {
    number: u32,
    rank: u32,
    hosts: u32,
    channels: u32,
}

impl Job {
    pub fn ranks(&self) -> u32 {
        self.hosts * GPUS
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for first in (0..self.ranks()).step_by((MINGLED_HOSTS * GPUS) as usize) {
            let ranks = first..self.ranks().min(first + MINGLED_HOSTS * GPUS);
            let lines: Vec<_> = ranks.map(|rank| self.lines_of(rank)).collect();
            for index in 0..lines.iter().map(Vec::len).max().unwrap_or(0) {
                lines.iter().filter_map(|own| own.get(index)).try_for_each(|line| writeln!(out, "{line}"))?;
            }
        }
        Ok(())
    }

    pub fn lines_of(&self, rank: u32) -> Vec<String> {
        let (host, gpu) = (rank / GPUS, rank % GPUS);
        let address = format!("eth0:10.0.{}.{}<0>", host / 250, host % 250 + 1);
        let nics: String = (0..GPUS).map(|nic| format!("[{nic}]mlx5_{nic}:1/IB ")).collect();
        let mut messages = vec![
            format!("Bootstrap: Using {address}"),
            "cudaDriverVersion 13000".into(),
            "NCCL version 2.28.9+cuda13.0".into(),
            "NET/Plugin: Could not find: libnccl-net.so".into(),
            format!("NET/IB : Using {nics}[RO]; OOB {address}"),
        ];
        self.communicator(rank, &Place { number: 0, rank, hosts: self.hosts, channels: 16 }, &mut messages);
        for number in 1..=self.host_communicators {
            self.communicator(rank, &Place { number, rank: gpu, hosts: 1, channels: 12 }, &mut messages);
        }
        messages.extend((0..self.collectives).map(|step| {
            let (buffer, count) = (0x7f20_0000_0000 + u64::from(step % 50) * 0x40_0000, 65536 << (step % 8));
            format!(
                "AllReduce: opCount {step:x} sendbuff {buffer:#x} recvbuff {buffer:#x} count {count} \
                 datatype 9 op 0 root 0 comm {} [nranks={}] stream 0x5610aa0041c0",
                pointer(rank, 0),
                self.ranks()
            )
        }));
        if self.all_to_all {
            messages.extend(self.peer_links(rank));
        }
        let pid = self.pid(rank);
        let mut lines = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            lines.push(format!("node{host:05}:{pid}:{pid} [{gpu}] NCCL INFO {message}"));
            lines.extend((0..self.chatter).map(|step| {
                format!(
                    "2026-01-05 10:{:02}:{step:02},517 INFO trainer: iteration {index}{step} | loss \
                     2.{rank:05} | lr 3.0e-4 | 412.7 TFLOP/s",
                    index % 60
                )
            }));
        }
        if self.hangs && rank + 1 < self.ranks() {
            lines.extend(timeout(rank));
        }
        lines
    }

    pub fn pid(&self, rank: u32) -> u32 {
        20_000 + self.serial * 100 + rank % 9_000
    }

    fn peer_links(&self, rank: u32) -> impl Iterator<Item = String> {
        let route =
            format!("via NET/IB/{}{}/Shared", rank % GPUS, if rank / GPUS == 1 { "" } else { "/GDRDMA" });
        let peers = (0..self.ranks()).filter(move |peer| peer / GPUS != rank / GPUS);
        peers.flat_map(move |peer| {
            [(peer, rank, "receive"), (rank, peer, "send")].map(|(from, to, way)| {
                format!(
                    "Channel {:02}/1 : {from}[{}] -> {to}[{}] [{way}] {route}",
                    peer % 16,
                    from % GPUS,
                    to % GPUS
                )
            })
        })
    }

    /// Every channel's ring runs through the ranks in order, and its tree is a chain.
    fn communicator(&self, world_rank: u32, place: &Place, out: &mut Vec<String>) {
        let Place { number, rank, hosts, channels } = *place;
        let (host, gpu, size, comm) =
            (world_rank / GPUS, world_rank % GPUS, hosts * GPUS, pointer(world_rank, number));
        let id = (u64::from(if number == 0 { 0 } else { host }) << 32
            | u64::from(self.serial << 16 | (number + 1)))
        .wrapping_mul(0x2545_f491_4f6c_dd1d);
        let head = format!(
            "ncclCommInitRankConfig comm {comm} rank {rank} nranks {size} cudaDev {gpu} nvmlDev {gpu} busId \
             {:x}000 commId {id:#x}",
            0x19 + gpu * 0x18
        );
        let cores = if gpu < GPUS / 2 { "0-47,96-143" } else { "48-95,144-191" };
        let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);
        let child = if next == 0 { -1 } else { i64::from(next) };
        let trees: String = (0..channels)
            .map(|channel| format!(" [{channel}] {child}/-1/-1->{rank}->{}", i64::from(rank) - 1))
            .collect();
        out.extend([
            "Using network IB".into(),
            format!("{head} - Init START"),
            format!(
                "ncclTopoGetCpuAffinity: Affinity for GPU {gpu} is {cores}. (GPU affinity = {cores} ; CPU \
                 affinity = {cores})."
            ),
            format!(
                "comm {comm} rank {rank} nRanks {size} nNodes {hosts} localRanks {GPUS} localRank {gpu} \
                 MNNVL 0"
            ),
            format!("Trees{trees}"),
            "P2P Chunksize set to 131072".into(),
            format!("[Proxy Service] Device {gpu} CPU core {}", gpu * 12 + number % 12),
            format!(
                "{channels} coll channels, {channels} collnet channels, 16 nvls channels, 16 p2p channels, \
                 2 p2p channels per peer"
            ),
            format!("{head} - Init COMPLETE"),
            format!(
                "Init timings - ncclCommInitRankConfig: rank {rank} nranks {size} total 1.{:02} (kernels \
                 0.31, alloc 0.02, bootstrap 0.40, allgathers 0.05, topo 0.11, graphs 0.03, connections \
                 0.07, rest 0.01)",
                world_rank % 100
            ),
        ]);
        let network = format!("via NET/IB/{gpu}{}", if host == 1 { "" } else { "/GDRDMA" });
        for channel in 0..channels {
            let link = |from: u32, to: u32| {
                format!("Channel {channel:02}/0 : {from}[{}] -> {to}[{}]", from % GPUS, to % GPUS)
            };
            if hosts > 1 && gpu == 0 {
                out.push(format!("{} [receive] {network}", link(previous, rank)));
            }
            let leaves = hosts > 1 && gpu + 1 == GPUS;
            out.push(if leaves {
                format!("{} [send] {network}", link(rank, next))
            } else {
                format!("{} via P2P/CUMEM", link(rank, next))
            });
        }
        out.push(format!("Connected all rings, use ring PXN 0 GDR {}", u8::from(host != 1)));
    }
}

fn pointer(rank: u32, number: u32) -> String {
    format!("{:#x}", 0x5610_0000_0000 + u64::from(rank) * 0x3_1000 + u64::from(number) * 0x10_0000)
}

fn timeout(rank: u32) -> Vec<String> {
    let lead = format!("[rank{rank}]:[E105 10:41:07.2 ProcessGroupNCCL.cpp:683]");
    let caught = format!(
        "[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=912, OpType=ALLREDUCE, \
         NumelIn=65536, NumelOut=65536, Timeout(ms)=600000) ran for 600021 milliseconds before timing out."
    );
    let group = format!("[PG ID 0 PG GUID 0(default_pg) Rank {rank}]");
    let frames = (0..6).map(|frame| {
        format!(
            "frame #{frame}: c10d::ProcessGroupNCCL::Watchdog::runLoop() + 0x1e1 (0x7f31a2 in \
             libtorch_cuda.so)"
        )
    });
    let messages = [
        format!("{lead} {caught}"),
        format!(
            "{lead} {group}  failure detected by watchdog at work sequence id: 912 PG status: last enqueued \
             work: 912, last completed work: 911"
        ),
        format!("{lead} {group} Process group watchdog thread terminated with exception: {caught}"),
    ];
    messages.into_iter().chain(frames).collect()
}
