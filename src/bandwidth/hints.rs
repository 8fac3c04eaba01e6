//! Why a figure is low, where the log or the figure itself shows it, and what else a reader should know.

use super::band::Limit;
use super::collective::Collective;
use super::curve::size_name;
use super::judge::Case;
use super::layout::Shape;
use super::machine::{Local, Machine};
use super::network::{NIC_SPEEDS, Network};
use super::stated::Pcie;
use super::{Hint, Judgement, Table, figure};
use crate::types::Evidence;

/// What a link gives of its rate when it is the only limit.
const FULL_NIC: std::ops::Range<f64> = 0.85..1.03;
const FULL_PCIE: std::ops::Range<f64> = 0.68..0.86;
/// GB/s that sockets seldom pass.
const SOCKETS: f64 = 4.5;

const TWO_HOSTS: &str = "an all_reduce on two hosts does not test the network: its tree sends half as much, so half \
    the NICs can pass; run all_gather_perf, or set NCCL_ALGO=Ring";

pub fn explain(table: &mut Table, case: &Case<'_>) {
    let floor = table.floor();
    let falls_short = floor.is_some_and(|floor| table.peak() < floor) && table.goes_far_enough();
    if table.judgement == Judgement::Low || falls_short {
        table.reasons = in_the_log(table, case);
    }
    if let Some(line) = table.own_failure.clone() {
        table
            .reasons
            .insert(0, Hint::cited("its average is under nine tenths of NCCL_TESTS_MIN_BW".into(), &line));
    }
    if let Some((shape, machine)) = case.layout.shape.zip(case.machine) {
        if falls_short && table.reasons.is_empty() {
            table.reasons.extend(in_the_figure(table, shape, machine).map(Hint::guess));
        }
        table.notes.extend(nvls_gap(table, shape, machine).map(Hint::plain));
    }
    if falls_short && let Some(plan) = &case.logged.plan {
        let meaning = match floor {
            Some(floor) if plan.value < floor => ", so it chose its paths badly",
            _ if table.peak() < plan.value / 2.0 => ", so a link is slower than NCCL believes",
            _ => "",
        };
        let text = format!("NCCL planned its rings for {} GB/s{meaning}", figure(plan.value));
        table.notes.push(Hint::cited(text, &plan.evidence));
    }
    if let Some(point) = table.collapse().cloned() {
        let text = format!(
            "the bandwidth collapses to {} GB/s at {}",
            figure(point.bandwidth),
            size_name(point.bytes)
        );
        table.notes.push(Hint::cited(text, &point.line));
    }
    let is_pair = case.layout.shape.is_some_and(|shape| shape.hosts == 2 && shape.gpus > 1);
    let is_tree_possible = !case.logged.is_ring_forced && case.logged.domains != Some(1);
    if table.collective == Some(Collective::AllReduce) && is_pair && is_tree_possible {
        table.notes.push(Hint::plain(TWO_HOSTS.into()));
    }
    if case.benchmark.is_unfinished() {
        let last = table.curve.largest();
        table
            .notes
            .push(Hint::cited(format!("the table stops short, at {}", size_name(last.bytes)), &last.line));
    }
    if let (Some(collective), [other]) = (table.collective, &table.alternatives[..]) {
        table.assumptions.push(format!("it is {collective}, though its columns also fit {other}"));
    }
}

fn in_the_log(table: &Table, case: &Case<'_>) -> Vec<Hint> {
    let logged = case.logged;
    let crosses_hosts = table.hosts.len() > 1;
    let has_fast_links = case.machine.is_some_and(|machine| matches!(machine.local, Local::Fast { .. }));
    let shown: [(bool, &Option<Evidence>, &str); 5] = [
        (true, &logged.p2p_disabled, "NCCL_P2P_DISABLE=1 sends the GPUs' data through host memory"),
        (crosses_hosts, &logged.ib_disabled, "NCCL_IB_DISABLE=1 keeps NCCL off the RDMA NICs"),
        (logged.ib_disabled.is_none(), &logged.tcp, "the data goes over TCP, not RDMA"),
        (
            crosses_hosts,
            &logged.without_gdr,
            "no link has GPUDirect RDMA, so the data goes through host memory",
        ),
        (
            has_fast_links && logged.p2p_disabled.is_none(),
            &logged.shm,
            "GPUs of one host talk through shared memory",
        ),
    ];
    let applying = shown.into_iter().filter(|(applies, ..)| *applies);
    let mut reasons: Vec<_> =
        applying.filter_map(|(_, line, text)| Some(Hint::cited(text.into(), line.as_ref()?))).collect();
    for setting in logged.tuning.iter().chain(&logged.limits) {
        reasons.push(Hint::cited(format!("{} is set", setting.value), &setting.evidence));
    }
    let network =
        case.machine.and_then(|machine| machine.network.as_ref()).filter(|network| network.is_known);
    let Some(expected) = network.map(|network| network.nics) else { return reasons };
    if let Some(slower) = logged.nics.iter().find(|own| own.value.total() < expected.total()) {
        reasons.push(Hint::cited(
            format!("NCCL finds only {} on a host", slower.value.describe()),
            &slower.evidence,
        ));
    } else if let Some((fewest, _)) = logged.nics_in_use
        && fewest < expected.count.min(table.shape.map_or(0, |shape| shape.gpus))
        && table.collective.is_some_and(Collective::uses_rings)
    {
        reasons.push(Hint::plain(format!("a host's links use {fewest} of its {} NICs", expected.count)));
    }
    reasons
}

/// A guess, since one figure fits several faults.
fn in_the_figure(table: &Table, shape: Shape, machine: &Machine) -> Option<String> {
    let band = table.band.as_ref()?;
    let peak = table.peak();
    match &machine.network {
        Some(network) if shape.hosts > 1 && band.limit != Limit::Pcie => {
            // What the NICs of one host carry, on a ring and on the fastest algorithm.
            let on_the_fastest = peak / band.top * network.total.best;
            let on_a_ring = if table.collective?.uses_rings() { peak } else { on_the_fastest };
            let loads = [on_a_ring, on_the_fastest];
            loads.into_iter().find_map(|load| of_nics(load, network))
        }
        _ if matches!(machine.local, Local::Fast { .. })
            && peak < machine.gpu.pcie()?.rate().min(band.floor.best / 2.0) =>
        {
            Some(format!(
                "the figure is one that PCIe gives, as if {} were not used",
                machine.gpu.link_name()
            ))
        }
        _ => pcie_like(peak, band.top).map(|link| format!("the figure is what PCIe {link} carries")),
    }
}

fn of_nics(load: f64, network: &Network) -> Option<String> {
    let nics = network.nics;
    let each = load / f64::from(nics.count);
    let is_worth = |count: u32| FULL_NIC.contains(&(load / (f64::from(count) * nics.rate())));
    let slower =
        NIC_SPEEDS.iter().find(|&&speed| speed < nics.gigabits && FULL_NIC.contains(&(each * 8.0 / speed)));
    let mut fits = Vec::new();
    if nics.count > 1 && is_worth(1) {
        fits.push(format!("one NIC of the {}", nics.count));
    } else if nics.count > 2 && is_worth(nics.count / 2) {
        fits.push(format!("half the NICs, {} of {}", nics.count / 2, nics.count));
    }
    if load < SOCKETS && nics.total() > 2.0 * SOCKETS {
        fits.push("TCP instead of RDMA".into());
    } else {
        fits.extend(slower.map(|speed| format!("NICs that run at {speed} Gb/s")));
        let link = pcie_like(each, nics.rate());
        fits.extend(
            link.map(|link| {
                format!("NICs held to PCIe {link}, as ACS, an IOMMU or no GPUDirect RDMA can do")
            }),
        );
    }
    (!fits.is_empty()).then(|| format!("the figure fits {}", fits.join(", or ")))
}

/// The generation whose x16 link gives this, if it is slower than `full`.
fn pcie_like(bandwidth: f64, full: f64) -> Option<Pcie> {
    let mut links = (3..=5).filter_map(|generation| Pcie::new(generation, 16));
    links.find(|link| link.rate() < full && FULL_PCIE.contains(&(bandwidth / link.rate())))
}

fn nvls_gap(table: &Table, shape: Shape, machine: &Machine) -> Option<String> {
    const RING_SHARE: f64 = 0.85;
    let could_gain = machine.gpu.nvls && shape.hosts == 1 && shape.gpus >= 8;
    let is_ring = table.peak() < RING_SHARE * machine.gpu.link && table.goes_far_enough();
    (could_gain
        && is_ring
        && table.collective == Some(Collective::AllReduce)
        && table.judgement == Judgement::AsExpected)
        .then(|| {
            "this is what a ring gives; with NVLS an all_reduce on these GPUs is about a quarter faster"
                .into()
        })
}
