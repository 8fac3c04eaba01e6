//! Holds one table against its hardware.

use super::band::Band;
use super::collective::Collective;
use super::hardware::Wiring;
use super::lack::Lack;
use super::layout::{Flaw, Layout, Shape};
use super::logged::Logged;
use super::machine::{Local, Machine};
use super::network::NIC_SPEEDS;
use super::stated::Stated;
use super::{Judgement, Range, Table, hints};
use crate::job_tools::Benchmark;

/// A peak is low only under this share of the poorest hardware's floor.
const MARGIN: f64 = 0.9;
/// A peak this far above the highest possible shows that the hardware is another.
const OVERSHOOT: f64 = 1.05;
/// A NIC that gives this share of its rate without GPUDirect RDMA has lost nothing by that.
const LINE_RATE_SHARE: f64 = 0.63;

/// All that a judgement rests on.
pub struct Case<'a> {
    pub benchmark: &'a Benchmark,
    pub layout: &'a Layout,
    pub machine: Option<&'a Machine>,
    pub logged: &'a Logged,
    pub stated: &'a Stated,
}

/// Fills in the table's band, judgement and words.
pub fn judge(table: &mut Table, case: &Case<'_>) {
    let by_hardware = by_hardware(table, case);
    let minimum = case.stated.minimum.as_ref().and_then(|minimum| minimum.of(table.collective));
    let outcome = match minimum {
        Some(minimum) if !matches!(case.layout.flaw, Some(Flaw::OneRank | Flaw::Mingled)) => {
            by_minimum(table, minimum)
        }
        _ => by_hardware,
    };
    table.judgement = outcome.unwrap_or(Judgement::Unknown);
    table.lack = outcome.err();
    if case.benchmark.is_under_own_minimum
        && let Some(average) = &case.benchmark.average_bus_bandwidth
    {
        table.judgement = Judgement::Low;
        table.lack = None;
        table.own_failure = Some(average.evidence.clone());
    }
    hints::explain(table, case);
}

fn by_minimum(table: &mut Table, minimum: f64) -> Result<Judgement, Lack> {
    table.minimum = Some(minimum);
    if table.peak() >= minimum {
        Ok(Judgement::AsExpected)
    } else if table.goes_far_enough() {
        Ok(Judgement::Low)
    } else {
        Err(Lack::Sizes)
    }
}

fn by_hardware(table: &mut Table, case: &Case<'_>) -> Result<Judgement, Lack> {
    let shape = match case.layout.flaw {
        None => case.layout.shape.ok_or(Lack::RankLines)?,
        Some(Flaw::NoRankLines | Flaw::RankLinesCut) => return Err(Lack::RankLines),
        Some(Flaw::Mingled | Flaw::OneRank) => return Err(Lack::OneJob),
        Some(Flaw::Split) => return Err(Lack::OneCommunicator),
        Some(Flaw::SharedGpu) => return Err(Lack::WholeGpus),
    };
    let candidates: Vec<_> = table.collective.iter().chain(&table.alternatives).copied().collect();
    if candidates.is_empty() || !candidates.iter().all(|collective| collective.has_a_band()) {
        return Err(Lack::RingTest);
    }
    let machine = case.machine.ok_or(Lack::Gpu)?;
    table.assumptions.extend(machine.assumptions.iter().cloned());
    table.sources.clone_from(&machine.sources);

    let peak = table.peak();
    let mut bands: Vec<_> =
        candidates.iter().map(|&own| (own, Band::of(own, shape, machine, case.logged))).collect();
    let is_possible = |band: &Band| band.highest.is_none_or(|highest| peak <= highest * OVERSHOOT);
    if bands.iter().any(|(_, band)| is_possible(band)) {
        bands.retain(|(_, band)| is_possible(band));
    }
    table.collective = Some(bands[0].0);
    table.alternatives = bands[1..].iter().map(|(other, _)| *other).collect();
    table.band = Some(bands[0].1.clone());
    if !is_possible(&bands[0].1) {
        return Err(Lack::FasterLinks);
    }
    let outcomes: Vec<_> =
        bands.iter().map(|(own, band)| against(table, *own, band, shape, machine, case)).collect();
    match outcomes[..] {
        [first, second] if first != second && second.is_ok() => Err(Lack::Collective),
        [Ok(_), Err(_)] => Err(Lack::Collective),
        _ => outcomes[0],
    }
}

fn against(
    table: &Table,
    collective: Collective,
    band: &Band,
    shape: Shape,
    machine: &Machine,
    case: &Case<'_>,
) -> Result<Judgement, Lack> {
    let peak = table.peak();
    let Range { worst, best } = band.floor;
    let is_held_back =
        is_held_back(peak, collective, shape, machine, case.logged) && band.lack != Lack::RingTest;
    if peak >= best {
        Ok(Judgement::AsExpected)
    } else if !table.goes_far_enough() {
        Err(Lack::Sizes)
    } else if case.layout.has_lookalikes {
        Err(Lack::WholeGpus)
    } else if is_held_back && peak < MARGIN * best {
        Ok(Judgement::Low)
    } else if peak >= MARGIN * worst {
        Err(band.lack)
    } else if case.logged.tuning.is_some() && case.logged.tcp.is_none() {
        Err(Lack::DefaultTuning)
    } else {
        Ok(Judgement::Low)
    }
}

/// Whether the log shows that the run did not use the hardware that there is, whatever that may be.
fn is_held_back(peak: f64, collective: Collective, shape: Shape, machine: &Machine, logged: &Logged) -> bool {
    if logged.p2p_disabled.is_some() && shape.gpus > 1 && !machine.gpu.no_p2p {
        let is_local_limit = shape.hosts == 1 || matches!(machine.local, Local::Fast { .. });
        return is_local_limit;
    }
    // A server of cards may have no RDMA at all, and no GPUDirect RDMA with it.
    if shape.hosts == 1 || machine.gpu.wiring == Wiring::Pcie {
        return false;
    }
    let nics = logged.nics_in_use.map_or(1, |(_, most)| most);
    let is_one_ring_a_nic = collective.uses_rings() || shape.gpus == 1;
    let gigabits = peak * 8.0 / f64::from(nics);
    let fills_a_nic = NIC_SPEEDS
        .iter()
        .find(|&&speed| speed >= gigabits)
        .is_none_or(|speed| gigabits >= speed * LINE_RATE_SHARE);
    let is_staged = logged.without_gdr.is_some() && is_one_ring_a_nic && !fills_a_nic;
    is_staged || (logged.ib_disabled.is_some() && logged.tcp.is_some())
}
