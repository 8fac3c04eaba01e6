//! Whether the kernel has nvidia-peermem or DMA-BUF.

use crate::rules::host::prelude::*;

const NAME: &str = "gdr-driver-missing";

pub fn with_hosts(case: &Case<'_>, from_log: Outcome) -> Outcome {
    join(from_log, judged_if(case, |host| host.peermem().is_some(), each_host(case, on_host)))
}

fn on_host(host: &Readings) -> Option<Finding> {
    let peermem = host.peermem().filter(|loaded| !loaded.value)?;
    let dma_buf = host.dma_buf().filter(|works| !works.value)?;
    // EFA and Slingshot reach GPU memory through drivers of their own.
    let port =
        host.ib_ports.iter().find(|port| port.is_active() == Some(true) && port.link_layer.is_some())?;
    let finding = Finding::new(
        NAME,
        Warning,
        Likely,
        "GPUDirect RDMA has no driver: nvidia-peermem is not loaded, and DMA-BUF is not available",
    );
    Some(finding.fix("sudo modprobe nvidia-peermem\nor use the open GPU driver on Linux 5.12 or later, which has DMA-BUF").cite([peermem.evidence, dma_buf.evidence, port.evidence.clone()]))
}
