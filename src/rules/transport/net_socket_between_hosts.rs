//! Data crosses hosts over TCP.

use crate::rules::prelude::*;
use crate::rules::site::{site_gdr, site_network};
use crate::rules::support::links::NEEDS_LINKS;
use crate::rules::support::sockets::{Reason, fallback};

pub static RULE: Rule = Rule {
    name: "net-socket-between-hosts",
    title: "Data crosses hosts over TCP",
    explanation: "\
Links between hosts use sockets, and the log does not say why or show that the hosts have RDMA hardware. TCP
copies every byte through the CPU, and usually reaches a small fraction of InfiniBand's or RoCE's bandwidth.

`Using network Socket` alone is no fault: within one host no data uses it. Only links that were made count. On a
cluster with nothing but Ethernet this is expected, and the rule can be ignored in `ncclscope.toml`.",
    owner: Owner::Setup,
    explains: &[&site_network::RULE, &site_gdr::RULE],
    needs: Needs::Lines,
    check,
};

const NO_SIGN: &str =
    "nothing in the log shows that these hosts have an RDMA network, so TCP may be all there is";
const PASSED_OVER: &str = "the log shows an RDMA network, and does not say why NCCL passed it over";
const WRONG_PROVIDER: &str = "with EFA or Slingshot: unset FI_PROVIDER if it says tcp, and make the \
                              fabric's devices visible to the job";
const MORE_STREAMS: &str =
    "on Ethernet of 25 Gb/s or more, try NCCL_SOCKET_NTHREADS=4 NCCL_NSOCKS_PERTHREAD=4";

fn check(context: &RunContext<'_>) -> Outcome {
    if context.links().hosts.is_empty() {
        let is_one_host = context.world().is_some_and(|world| world.logged() == world.size() as usize)
            && context.run.hosts.len() == 1;
        return if is_one_host || context.run.processes.is_empty() {
            Outcome::Idle
        } else {
            Outcome::Needs(NEEDS_LINKS)
        };
    }
    Outcome::judged(fallback(context, Reason::Unknown).map(|tcp| {
        let finding = RULE.warning(Certain, format!("data between hosts goes over TCP on {}", tcp.culprits));
        with_advice(context, finding.cite(tcp.evidence)).blame(tcp.culprits)
    }))
}

fn with_advice(context: &RunContext<'_>, finding: Finding) -> Finding {
    if context.value_of("NCCL_NET").is_some_and(|name| name.eq_ignore_ascii_case("socket")) {
        let line = context.setting("NCCL_NET").next().map(|(_, line)| context.quote(line));
        return finding.detail("NCCL_NET=Socket asks for that").fix("unset NCCL_NET").cite(line);
    }
    let is_unset = |name| context.value_of(name).is_none();
    let may_lack_rdma = context.circumstances().network.is_none();
    let (why, confirm) = if may_lack_rdma {
        (NO_SIGN, "`ibv_devinfo` (on AWS, `fi_info -p efa`) where the job runs lists any RDMA device".into())
    } else {
        (PASSED_OVER, format!("{} where the job runs", context.device_listing()))
    };
    let has_plugin = context.has(MessageKind::OfiProvider);
    let fix = context.advise_where(&[
        (has_plugin, Remedy::new(WRONG_PROVIDER)),
        (!has_plugin, Remedy::new("with RDMA hardware: make its devices and libraries visible to the job")),
        (
            !may_lack_rdma,
            Remedy::new("look for NCCL_NET in the job's environment, since NCCL does not always log it"),
        ),
        (
            may_lack_rdma && is_unset("NCCL_SOCKET_IFNAME"),
            Remedy::new("without: name the fastest interface in NCCL_SOCKET_IFNAME"),
        ),
        (may_lack_rdma && !has_plugin && is_unset("NCCL_SOCKET_NTHREADS"), Remedy::new(MORE_STREAMS)),
    ]);
    finding.detail(why).confirm(confirm).fix(fix)
}
