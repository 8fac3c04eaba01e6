//! Init times and nccl-tests bandwidth, which differ a little between any two runs.

use std::collections::BTreeMap;

use super::profile::{Matters, Observation, Profile};
use super::{Aspect, Side};
use crate::bandwidth::{Collective, Point, Shape, Table, size_name};
use crate::finding::Severity;
use crate::model::Timings;
use crate::rules::RunContext;

/// How many times as long an init must take, and how many seconds more.
const INIT_NOTE: (f64, f64) = (2.0, 2.0);
const INIT_WARNING: (f64, f64) = (3.0, 30.0);
/// The share by which bandwidth must change.
const BANDWIDTH_CHANGE: f64 = 0.1;
/// GB/s under which a table's two decimals say too little.
const LEAST_BANDWIDTH: f64 = 0.2;

pub fn describe(context: &RunContext<'_>, profile: &mut Profile) {
    let timed = context.workers().filter_map(|member| Some((member, member.timings?)));
    let Some((member, timings)) = timed.max_by(|a, b| a.1.total.total_cmp(&b.1.total)) else { return };
    let longest = Timings::PHASES.iter().zip(timings.phases).max_by(|a, b| a.1.total_cmp(&b.1));
    let phase = longest.map_or(String::new(), |(name, seconds)| format!(" ({name} {seconds:.1} s)"));
    let seen = Observation {
        value: format!("{:.1} s{phase}", timings.total),
        merit: timings.total.into(),
        host: None,
    };
    let property = profile.property(Aspect::Init, "slowest init", Matters::Measured(grade_init));
    property.add(seen, || context.model.evidence(member.complete.unwrap_or(member.quote)));
}

fn grade_init(good: f64, bad: f64) -> Option<Severity> {
    let exceeds = |slow: f64, fast: f64, (times, more)| slow >= fast * times && slow >= fast + more;
    if exceeds(bad, good, INIT_WARNING) {
        return Some(Severity::Warning);
    }
    (exceeds(bad, good, INIT_NOTE) || exceeds(good, bad, INIT_NOTE)).then_some(Severity::Note)
}

/// Compares each collective that both sides measured, at the sizes that both have.
pub fn compare_bandwidth(sides: [&Side<'_>; 2], profiles: [&mut Profile; 2]) {
    let [good, bad] = sides.map(latest_tables);
    let mut points = [Vec::new(), Vec::new()];
    for (key, ours) in &good {
        let like = bad.get(key).or_else(|| {
            bad.iter()
                .find(|(other, _)| other.0 == key.0 && !good.contains_key(other))
                .map(|(_, table)| table)
        });
        match like.and_then(|theirs| telling_points(ours, theirs).zip(Some(theirs))) {
            Some((both, theirs)) => {
                let is_alike = ours.shape.zip(theirs.shape).is_none_or(|(a, b)| a == b);
                let is_only = good.keys().filter(|other| other.0 == key.0).count() == 1;
                let test = if is_only { ours.kind().name() } else { ours.kind().to_string() };
                let size = if ours.curve.at(both[1].bytes).is_some() {
                    size_name(both[0].bytes)
                } else {
                    "its peak".into()
                };
                let name = format!("bus bandwidth of {test} at {size}");
                points[0].push((name.clone(), *ours, both[0], is_alike));
                points[1].push((name, *theirs, both[1], is_alike));
            }
            None => points[0].push((format!("{}, good", ours.kind()), *ours, ours.curve.peak(), true)),
        }
    }
    if points[1].is_empty() {
        points[1].extend(
            bad.values().map(|table| (format!("{}, bad", table.kind()), *table, table.curve.peak(), true)),
        );
    }
    for (profile, points) in profiles.into_iter().zip(points) {
        for (name, table, point, is_alike) in points {
            let layout = match table.shape {
                Some(shape) if !is_alike => format!(" on {}", shape.describe()),
                _ => String::new(),
            };
            let seen = Observation {
                value: format!("{} GB/s{layout}", point.bandwidth),
                merit: point.bandwidth,
                host: None,
            };
            let grade = if is_alike { grade_bandwidth } else { grade_unlike_bandwidth };
            profile
                .property(Aspect::Bandwidth, &name, Matters::Measured(grade))
                .add(seen, || point.line.clone());
        }
    }
}

/// For each collective the run's last table. A file that holds several tests may hold each as a run of its own.
fn latest_tables<'a>(side: &'a Side<'_>) -> BTreeMap<(Option<Collective>, Option<Shape>), &'a Table> {
    let survey = &side.report.survey;
    let run = side.report.runs.first().map_or(0, |run| run.number - 1);
    let own = survey.tables_of(run);
    let is_beside = |table: &&Table| own.iter().any(|ours| ours.start.file == table.start.file);
    let all = survey.tables.iter().filter(is_beside).chain(own);
    let latest: BTreeMap<_, _> = all.map(|table| (table.collective, table)).collect();
    let in_other_layouts = own.iter().map(|table| (table.collective, table));
    in_other_layouts.chain(latest).map(|(collective, table)| ((collective, table.shape), table)).collect()
}

/// The shared size at which either side is fastest or, if the largest shows a change and that does not, the largest.
fn telling_points<'a>(good: &'a Table, bad: &'a Table) -> Option<[&'a Point; 2]> {
    let shared = good.curve.points().iter().filter_map(|ours| Some([ours, bad.curve.at(ours.bytes)?]));
    let shared: Vec<_> =
        shared.filter(|both| both.iter().any(|point| point.bandwidth >= LEAST_BANDWIDTH)).collect();
    let faster = |both: &[&Point; 2]| both[0].bandwidth.max(both[1].bandwidth);
    let Some(&fastest) = shared.iter().max_by(|a, b| faster(a).total_cmp(&faster(b))) else {
        // Sweeps with other steps share no size. Their peaks compare if larger sizes would raise neither.
        let peaks = [good.curve.peak(), bad.curve.peak()];
        let has_rates = faster(&peaks) >= LEAST_BANDWIDTH;
        return (has_rates && good.goes_far_enough() && bad.goes_far_enough()).then_some(peaks);
    };
    let grade = |both: &[&Point; 2]| grade_bandwidth(both[0].bandwidth, both[1].bandwidth);
    Some(shared.last().copied().filter(|largest| grade(largest) > grade(&fastest)).unwrap_or(fastest))
}

fn grade_bandwidth(good: f64, bad: f64) -> Option<Severity> {
    let severity = if bad < good { Severity::Warning } else { Severity::Note };
    ((bad - good).abs() >= good * BANDWIDTH_CHANGE).then_some(severity)
}

/// Other numbers of hosts and GPUs give other figures by themselves.
fn grade_unlike_bandwidth(good: f64, bad: f64) -> Option<Severity> {
    grade_bandwidth(good, bad).map(|_| Severity::Note)
}
