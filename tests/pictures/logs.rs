//! Writes the INFO log of a job of any size, with one ring and a double binary tree.

#[derive(Clone, Copy)]
pub struct Job {
    /// A power of two.
    pub hosts: u32,
    pub gpus: u32,
    pub name: fn(u32) -> String,
    /// Whether a host lacks GPUDirect RDMA.
    pub is_faulty: fn(u32) -> bool,
    pub is_logged: fn(u32) -> bool,
    /// This rank starts its init after the others.
    pub late: Option<u32>,
}

impl Job {
    pub fn new(hosts: u32, gpus: u32) -> Self {
        Self {
            hosts,
            gpus,
            name: |host| format!("gpu{host:04}"),
            is_faulty: |_| false,
            is_logged: |_| true,
            late: None,
        }
    }

    pub fn log(self) -> String {
        let ranks = (0..self.hosts * self.gpus).filter(|rank| (self.is_logged)(rank / self.gpus));
        let lines = ranks.flat_map(|rank| {
            let (host, gpu) = ((self.name)(rank / self.gpus), rank % self.gpus);
            self.messages(rank)
                .into_iter()
                .map(move |text| format!("{host}:{0}:{0} [{gpu}] NCCL INFO {text}\n", 100 + gpu))
        });
        lines.collect()
    }

    fn messages(self, rank: u32) -> Vec<String> {
        let (size, gpu) = (self.hosts * self.gpus, rank % self.gpus);
        let init = |stage| {
            format!(
                "ncclCommInitRank comm 0x{:x} rank {rank} nranks {size} cudaDev {gpu} nvmlDev {gpu} busId {}000 commId 0xabc123 - Init {stage}",
                0x1000 + rank,
                18 + gpu
            )
        };
        let wait = if self.late == Some(rank) { 0.1 } else { 5.0 };
        let mut lines = vec![
            "NCCL version 2.28.9+cuda12.9".to_owned(),
            "NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.1<0>".to_owned(),
            "Using network IB".to_owned(),
            init("START"),
            format!("Trees [0] {} [1] {}", self.tree_place(rank, 0), self.tree_place(rank, 1)),
            init("COMPLETE"),
            format!(
                "Init timings - ncclCommInitRank: rank {rank} nranks {size} total {:.2} (kernels 0.50, bootstrap {wait:.2}, topo 0.50)",
                wait + 1.0
            ),
        ];
        for channel in 0..2 {
            lines.extend(self.link(channel, rank, rank, (rank + 1) % size));
            lines.extend(self.link(channel, rank, (rank + size - 1) % size, rank));
        }
        lines.push("Connected all rings, use ring PXN 0 GDR 1".to_owned());
        for channel in 0..2 {
            let (parent, children) = self.neighbours(rank, channel);
            for peer in parent.into_iter().chain(children) {
                lines.extend(
                    self.link(channel, rank, rank, peer)
                        .into_iter()
                        .chain(self.link(channel, rank, peer, rank)),
                );
            }
        }
        lines.push("Connected all trees".to_owned());
        lines
    }

    /// The line that `own` prints about a link, if any.
    fn link(self, channel: u32, own: u32, from: u32, to: u32) -> Option<String> {
        let ends =
            format!("Channel {channel:02}/0 : {from}[{}] -> {to}[{}]", from % self.gpus, to % self.gpus);
        if from / self.gpus == to / self.gpus {
            return (own == from).then(|| format!("{ends} via P2P/CUMEM"));
        }
        let gdr = if (self.is_faulty)(own / self.gpus) { "" } else { "/GDRDMA" };
        Some(format!("{ends} [{}] via NET/IB/0{gdr}", if own == from { "send" } else { "receive" }))
    }

    /// The second tree mirrors the first.
    fn neighbours(self, rank: u32, tree: u32) -> (Option<u32>, Vec<u32>) {
        let mirror = |host: u32| if tree == 0 { host } else { self.hosts - 1 - host };
        let (place, gpu) = (mirror(rank / self.gpus), rank % self.gpus);
        let mut children: Vec<_> = (gpu + 1 < self.gpus).then_some(rank + 1).into_iter().collect();
        if gpu > 0 {
            return (Some(rank - 1), children);
        }
        let bit = 1 << (place | self.hosts).trailing_zeros();
        let below = [place.checked_sub(bit / 2), Some(place + bit / 2)];
        children
            .extend(below.into_iter().flatten().filter(|_| bit > 1).map(|place| mirror(place) * self.gpus));
        let above = (place > 0).then(|| ((place ^ bit) | (bit << 1)) % self.hosts);
        (above.map(|place| mirror(place) * self.gpus), children)
    }

    fn tree_place(self, rank: u32, tree: u32) -> String {
        let (parent, children) = self.neighbours(rank, tree);
        let number = |rank: Option<u32>| rank.map_or(-1, i64::from);
        let [a, b, c] = [0, 1, 2].map(|index| number(children.get(index).copied()));
        format!("{a}/{b}/{c}->{rank}->{}", number(parent))
    }
}

/// A log with markup in a NIC name, and in a line that a finding quotes.
pub fn with_markup() -> String {
    let log = Job { is_faulty: |host| host == 1, ..Job::new(2, 2) }.log().replace("mlx5_0", "<b>&\"x\\N");
    log + "gpu0001:100:100 [0] NCCL INFO NCCL_ALGO set by environment to </script><img src=x onerror=alert(1)>\u{7}```\n"
}
