//! GPUs that MLOPart divides.

use crate::{column, composed, run_on};

#[test]
fn partitions_share_nvlinks_and_have_no_gdr() {
    let report = |flags: &str| {
        run_on(&format!("topo --format json --rank 0 --nccl {flags}"), composed("mlopart-2x2")).json()
    };
    assert_eq!(column(&report("2.30.7")["gpu_gpu"], "bw"), ["2618.0", "360.9", "360.9"]);
    assert_eq!(column(&report("2.30.7")["gpu_net"], "gdr"), ["false", "false"]);
    assert_eq!(report("2.30.7 --set NCCL_NET_GDR_MLOPART=1")["gpu_net"][0]["gdr"], true);
    assert_eq!(column(&report("2.30.4")["gpu_gpu"], "bw"), ["5000.0", "721.8", "721.8"]);
}
