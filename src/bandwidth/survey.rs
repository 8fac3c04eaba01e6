//! All tables of all runs, each with the evidence about its hosts.

use std::collections::BTreeMap;

use super::collective::Collective;
use super::curve::{Curve, nominal};
use super::cuts::Selection;
use super::fleet::{self, Charge, Comparison, Outcome, Trial};
use super::judge::{Case, judge};
use super::layout::{Layout, Shape};
use super::logged::Logged;
use super::machine::{Machine, Sources};
use super::stated::Stated;
use super::{Hint, Judgement, Kind, Lack, Table, figure};
use crate::host::Readings;
use crate::job_tools::Benchmark;
use crate::model::{Described, Model, Run};
use crate::types::{Evidence, HostName};

/// Hosts are alike, so the topologies of a few speak for all.
const MOST_TOPOLOGIES: usize = 8;
/// An all_reduce is a reduce_scatter and an all_gather, so it cannot be healthy under this share of theirs.
const LEAST_SHARE_OF_A_PHASE: f64 = 0.7;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Survey {
    /// By run, and then in the order of their lines.
    pub tables: Vec<Table>,
    pub unfinished: Vec<Unfinished>,
    /// The kinds of test that ran on several sets of hosts.
    pub comparisons: Vec<Comparison>,
    /// What the comparisons and the unfinished runs say about hosts, the gravest first.
    pub charges: Vec<Charge>,
    /// The places in `tables` of those that are low, and that no charge accounts for.
    low: BTreeMap<Kind, Vec<usize>>,
}

/// A test that stopped before its end, with or without rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Unfinished {
    /// An index into the model's runs.
    pub run: usize,
    pub start: Evidence,
    pub hosts: Vec<HostName>,
    pub has_rows: bool,
}

/// What is known of the machines of one run.
struct HostEvidence<'a> {
    logged: Logged,
    topologies: Vec<Described<'a>>,
    readings: Vec<&'a Readings>,
}

impl Survey {
    pub fn new(model: &Model, stated: &Stated) -> Self {
        let mut survey = Self::default();
        let mut outcomes = Vec::new();
        for (place, run) in model.runs.iter().enumerate().filter(|(_, run)| !run.benchmarks.is_empty()) {
            let evidence = HostEvidence::of(model, run);
            for benchmark in &run.benchmarks {
                let (layout, candidates) = Layout::of(benchmark, model, run);
                let table = Curve::of(benchmark).map(|curve| {
                    let mut table = unjudged(place, benchmark, &layout, &candidates, curve, stated);
                    let machine = evidence.machine(&layout, stated);
                    let logged = &evidence.logged;
                    judge(
                        &mut table,
                        &Case { benchmark, layout: &layout, machine: machine.as_ref(), logged, stated },
                    );
                    table
                });
                outcomes.extend(outcome(place, benchmark, &layout, table.as_ref()));
                let hosts = hosts_of(benchmark, &layout);
                if benchmark.is_unfinished() && (table.is_some() || !hosts.is_empty()) {
                    survey.unfinished.push(Unfinished {
                        run: place,
                        start: benchmark.evidence.clone(),
                        hosts,
                        has_rows: table.is_some(),
                    });
                }
                survey.tables.extend(table);
            }
        }
        compare_all_reduce_with_its_phases(&mut survey.tables);
        (survey.comparisons, survey.charges) = fleet::examine(outcomes);
        for (place, table) in survey.tables.iter().enumerate() {
            if table.judgement == Judgement::Low
                && !survey.charges.iter().any(|charge| charge.accounts_for(table))
            {
                survey.low.entry(table.kind()).or_default().push(place);
            }
        }
        survey
    }

    /// `run` is an index into the model's runs.
    pub fn tables_of(&self, run: usize) -> &[Table] {
        let start = self.tables.partition_point(|table| table.run < run);
        &self.tables[start..self.tables.partition_point(|table| table.run <= run)]
    }

    /// The low tables of each kind that a run has one of, where no slow host accounts for them.
    pub fn low_with(&self, run: usize) -> impl Iterator<Item = Vec<&Table>> {
        let has_run = move |places: &&Vec<usize>| {
            places.binary_search_by_key(&run, |&place| self.tables[place].run).is_ok()
        };
        self.low
            .values()
            .filter(has_run)
            .map(|places| places.iter().map(|&place| &self.tables[place]).collect())
    }
}

impl<'a> HostEvidence<'a> {
    /// Evidence that names no host and belongs to no run is taken to be about them all.
    fn of(model: &'a Model, run: &'a Run) -> Self {
        let mut topologies = model.topologies_of(run);
        let mut readings: Vec<_> = model.readings_in(run).collect();
        if let Some(rest) = model.leftovers() {
            topologies.extend(model.topologies_of(rest).into_iter().filter(|file| file.host.is_none()));
            readings.extend(model.unnamed_in(rest));
        }
        Self { logged: Logged::of(model, run), topologies, readings }
    }

    fn machine(&self, layout: &Layout, stated: &Stated) -> Option<Machine> {
        let shape = layout.shape?;
        let is_ours =
            |host: Option<&HostName>| host.is_none_or(|host| layout.hosts.binary_search(host).is_ok());
        let topologies = self.topologies.iter().filter(|file| is_ours(file.host));
        let selections =
            topologies.filter_map(|file| Selection::of(file.topology, shape.gpus, &layout.buses));
        Machine::of(&Sources {
            shape,
            gpu_names: &layout.gpu_names,
            topologies: selections.take(MOST_TOPOLOGIES).collect(),
            readings: self
                .readings
                .iter()
                .copied()
                .filter(|readings| is_ours(readings.host.as_ref()))
                .collect(),
            logged: &self.logged,
            stated,
        })
    }
}

fn unjudged(
    run: usize,
    benchmark: &Benchmark,
    layout: &Layout,
    candidates: &[Collective],
    curve: Curve,
    stated: &Stated,
) -> Table {
    let chosen = stated.collective.filter(|collective| candidates.contains(collective));
    let candidates = if chosen.is_some() { chosen.as_slice() } else { candidates };
    Table {
        run,
        start: benchmark.evidence.clone(),
        collective: candidates.first().copied(),
        alternatives: candidates.iter().skip(1).copied().collect(),
        ranks: layout.ranks,
        shape: layout.shape,
        hosts: layout.hosts.clone(),
        gpu: Some(layout.gpu_names.join(" and ")).filter(|names| !names.is_empty()),
        curve,
        band: None,
        minimum: None,
        own_failure: None,
        judgement: Judgement::Unknown,
        lack: None,
        reasons: Vec::new(),
        notes: Vec::new(),
        assumptions: Vec::new(),
        sources: Vec::new(),
    }
}

/// The scheduler's names are those by which a host is drained, and may differ from its own.
fn hosts_of(benchmark: &Benchmark, layout: &Layout) -> Vec<HostName> {
    let mut hosts =
        if benchmark.planned_hosts.is_empty() { &layout.hosts } else { &benchmark.planned_hosts }.clone();
    hosts.sort();
    hosts.dedup();
    hosts
}

/// Nothing for a run that cannot be compared with others.
fn outcome(run: usize, benchmark: &Benchmark, layout: &Layout, table: Option<&Table>) -> Option<Outcome> {
    let hosts = hosts_of(benchmark, layout);
    let has_failed =
        benchmark.is_unfinished() || benchmark.out_of_bounds.as_ref().is_some_and(|count| count.value > 0);
    let is_whole = layout.flaw.is_none() && layout.hosts.len() == hosts.len();
    if hosts.is_empty() || !(is_whole || (has_failed && !benchmark.planned_hosts.is_empty())) {
        return None;
    }
    // The hypercube test fails its own check on healthy hosts.
    if table.is_some_and(|table| table.collective == Some(Collective::Hypercube)) {
        return None;
    }
    // Small sizes measure latency, and the tests that have no band cannot be told from each other.
    let is_telling = |table: &&Table| {
        table.lack != Some(Lack::Sizes) && table.collective.is_some_and(Collective::has_a_band)
    };
    let measured = table.filter(is_telling).filter(|table| !has_failed && table.peak() > 0.0);
    let line = measured.map_or(&benchmark.evidence, |table| &table.curve.peak().line).clone();
    Some(Outcome {
        trial: Trial { run, hosts, line, peak: measured.map(Table::peak), is_bad: has_failed },
        gpus: layout.shape.map(|shape| shape.gpus),
        test: measured.map(|table| (table.kind(), nominal(table.curve.largest().bytes))),
    })
}

/// Marks each undecided all_reduce that is far under an all_gather or a reduce_scatter of the same GPUs.
fn compare_all_reduce_with_its_phases(tables: &mut [Table]) {
    let is_phase = |table: &&Table| {
        matches!(table.collective, Some(Collective::AllGather | Collective::ReduceScatter))
            && table.alternatives.is_empty()
    };
    let mut fastest = BTreeMap::<(Vec<HostName>, Option<Shape>), (Option<Collective>, super::Point)>::new();
    for table in tables.iter().filter(is_phase).filter(|table| table.hosts.len() > 1 && table.shape.is_some())
    {
        let own = (table.collective, table.curve.peak().clone());
        let known = fastest.entry((table.hosts.clone(), table.shape)).or_insert(own.clone());
        if own.1.bandwidth > known.1.bandwidth {
            *known = own;
        }
    }
    for table in tables.iter_mut().filter(|table| table.collective == Some(Collective::AllReduce)) {
        let Some((Some(phase), point)) = fastest.get(&(table.hosts.clone(), table.shape)) else { continue };
        let is_open =
            matches!(table.lack, Some(Lack::Nics | Lack::Pcie | Lack::Gpu | Lack::Wiring | Lack::Comparison));
        let is_comparable = table.goes_far_enough() && (is_open || table.judgement == Judgement::Low);
        if is_comparable && table.peak() < LEAST_SHARE_OF_A_PHASE * point.bandwidth {
            // The band rests on hardware that is only assumed, and this judgement does not.
            if is_open {
                table.band = None;
                table.assumptions.clear();
            }
            table.judgement = Judgement::Low;
            table.lack = None;
            let text = format!(
                "{phase} reaches {} GB/s on the same GPUs, so the links can do more than all_reduce gets",
                figure(point.bandwidth)
            );
            table.reasons = vec![Hint::cited(text, &point.line)];
        }
    }
}
