//! cuFile lacks nvidia-peermem.

use super::prelude::*;
use crate::host::CufileEvent;

pub static RULE: Rule = Rule {
    name: "cufile-peermem-missing",
    title: "cuFile lacks nvidia-peermem",
    explanation: "\
cuFile's log says that `nvidia_peermem.ko is not loaded` and that it disables user-space RDMA, and does not say
that it uses DMA-BUF instead. File systems and object stores that cuFile reaches by RDMA then lose their direct
path.

`Mellanox PeerDirect : Disabled` in `gdscheck -p` does not count by itself, since local NVMe does not need it.",
    owner: Owner::Setup,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    Outcome::if_found(each_host(context, on_host))
}

fn on_host(host: &Readings) -> Option<Finding> {
    let line = host.logged(&CufileEvent::PeermemMissing)?;
    if host.logged(&CufileEvent::DmaBufEnabled).is_some() || gb10(host).is_some() {
        return None;
    }
    let finding = RULE
        .warning(Certain, "cuFile turned user-space RDMA off, because nvidia-peermem is not loaded")
        .detail("that affects WekaFS, IBM Spectrum Scale and cuObject, but not local NVMe")
        .fix("`sudo modprobe nvidia-peermem`\nor, with the open GPU driver, set CUFILE_DMABUF_ENABLE=true");
    Some(finding.cite([line.clone()]))
}
