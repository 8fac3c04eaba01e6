//! Gives the evidence about machines to the runs that used them. What belongs to none is judged once, by itself.

use rustc_hash::FxHashMap;

use super::{Material, sorted};
use crate::grammar::Field;
use crate::job_tools::RasReport;
use crate::model::{Event, HostId, Model, ProcessId, Run};
use crate::types::HostName;

/// A kernel's message this long before a run's first time, or after its last, is not about it. Clocks' zones differ.
const SLACK_SECONDS: i64 = 15 * 3600;

/// Where things are, by the runs' places.
struct Places {
    by_host: FxHashMap<HostId, Vec<usize>>,
    by_input: FxHashMap<u32, Vec<usize>>,
    /// The runs of the only job, which evidence without a name is taken to be about.
    only_job: Vec<usize>,
    /// The place of the run for what is left.
    leftovers: usize,
}

impl Places {
    fn new(runs: &[Run]) -> Self {
        let mut by_host = FxHashMap::<_, Vec<_>>::default();
        let mut by_input = FxHashMap::<_, Vec<_>>::default();
        for (place, run) in runs.iter().enumerate() {
            run.all_hosts.iter().for_each(|&host| by_host.entry(host).or_default().push(place));
            run.inputs.iter().for_each(|&input| by_input.entry(input).or_default().push(place));
        }
        let is_one_job = |pair: &[Run]| {
            let a = &pair[0];
            let b = &pair[1];
            (a.job.is_some() && a.job == b.job)
                || a.inputs.iter().any(|input| b.inputs.binary_search(input).is_ok())
        };
        let only_job = if runs.windows(2).all(is_one_job) { (0..runs.len()).collect() } else { Vec::new() };
        Self { by_host, by_input, only_job, leftovers: runs.len() }
    }

    /// `within` is the job's log that holds the evidence.
    fn of(&self, host: Option<HostId>, within: Option<u32>) -> &[usize] {
        let places = match (host, within) {
            (Some(host), _) if self.by_host.contains_key(&host) => self.by_host.get(&host),
            (_, Some(input)) => self.by_input.get(&input),
            (Some(_), None) => None,
            (None, None) => Some(&self.only_job),
        };
        places
            .map(Vec::as_slice)
            .filter(|places| !places.is_empty())
            .unwrap_or(std::slice::from_ref(&self.leftovers))
    }
}

impl Model {
    pub(super) fn place_evidence(&mut self, events: Vec<Event>, materials: Vec<Material>) {
        let mut runs = std::mem::take(&mut self.runs);
        // A job whose lines name no host ran, as far as anyone can tell, on the only one that there is evidence from.
        if let ([run], [_]) = (&mut runs[..], &self.hosts[..]) {
            run.all_hosts = vec![HostId::new(0)];
        }
        let places = Places::new(&runs);
        runs.push(Run::default());
        self.place_events(&mut runs, &places, events, &materials);
        for (input, material) in (0..).zip(materials) {
            for report in material.of_job.ras {
                let place = self
                    .run_of_ras(&runs, &report)
                    .or(places.of(None, material.is_job.then_some(input)).last().copied());
                let run = &mut runs[place.unwrap_or(places.leftovers)];
                run.inputs.push(input);
                run.ras.push(report);
            }
        }
        self.place_documents(&mut runs, &places);
        for run in &mut runs {
            run.inputs = sorted(run.inputs.drain(..));
            run.all_hosts = sorted(run.all_hosts.drain(..));
            run.evidence_hosts =
                run.all_hosts.iter().copied().filter(|&host| self[host].readings.is_some()).collect();
        }
        let rest = &runs[places.leftovers];
        let is_empty = rest.events.is_empty()
            && rest.evidence_hosts.is_empty()
            && rest.unnamed.is_empty()
            && rest.topologies.is_empty()
            && rest.ras.is_empty();
        if places.leftovers > 0 && is_empty && (!rest.has_loose_documents || self.documents.graphs.is_empty())
        {
            runs.pop();
        } else if places.leftovers == 0 {
            runs[0].inputs = (0..self.inputs.len() as u32).collect();
        }
        self.runs = runs;
    }

    fn place_documents(&self, runs: &mut [Run], places: &Places) {
        for (index, host) in self.hosts.iter().enumerate() {
            let id = HostId::new(index);
            if host.readings.is_some() || !host.topologies.is_empty() {
                for &place in places.of(Some(id), None) {
                    runs[place].all_hosts.push(id);
                    runs[place].topologies.extend(&host.topologies);
                }
            }
        }
        for (index, unnamed) in self.documents.unnamed.iter().enumerate() {
            places.of(None, unnamed.within).iter().for_each(|&place| runs[place].unnamed.push(index));
        }
        let mut for_any_host = Vec::new();
        for (index, file) in
            self.documents.topologies.iter().enumerate().filter(|(_, file)| file.host.is_none())
        {
            places.of(None, file.within).iter().for_each(|&place| runs[place].topologies.push(index));
            for_any_host.extend(file.within.is_none().then_some(index));
        }
        places.of(None, None).iter().for_each(|&place| runs[place].has_loose_documents = true);
        for run in runs {
            run.topologies.sort_unstable();
            run.fitting = self.fit_topologies(run, &for_any_host);
        }
    }

    /// Places the kernel's lines, and all lines of inputs that no job wrote.
    fn place_events(
        &mut self,
        runs: &mut [Run],
        places: &Places,
        events: Vec<Event>,
        materials: &[Material],
    ) {
        let mut by_pid = FxHashMap::<u64, Vec<(usize, ProcessId)>>::default();
        if events.iter().any(|event| event.kind.is_kernels()) {
            for (place, run) in runs.iter().enumerate() {
                run.processes
                    .iter()
                    .for_each(|&id| by_pid.entry(self[id].pid.into()).or_default().push((place, id)));
            }
        }
        for mut event in events {
            let input = event.at().input();
            let material = &materials[input as usize];
            // A stated host beats a pid, which repeats from host to host.
            let label = event.label.and_then(|label| self.text(label).strip_suffix(':'));
            let named = [event.text(Field::Host), label]
                .into_iter()
                .flatten()
                .find_map(|name| self.host_named(&HostName::short(name)));
            let stated = material.stated_host.as_ref().and_then(|name| self.host_named(name)).or(named);
            let mut namesakes = event
                .number(Field::Pid)
                .and_then(|pid| by_pid.get(&pid))
                .into_iter()
                .flatten()
                .filter(|&&(_, id)| stated.is_none_or(|host| self[id].host == host));
            let latest = namesakes.next_back();
            let own =
                latest.filter(|&&(_, id)| namesakes.all(|&(_, other)| self[other].host == self[id].host));
            event.process = own.map(|&(_, id)| id);
            event.host = stated.or(event.process.map(|id| self[id].host));
            event.rank = event.process.and_then(|id| self[id].world_rank(None));

            let place = match own {
                Some(&(place, _)) => place,
                None if material.is_job => {
                    let candidates = places.of(None, Some(input));
                    let is_over = |place: &usize| {
                        runs[*place].ends.get(&input).is_some_and(|&end| end <= event.at().offset())
                    };
                    candidates[candidates.partition_point(is_over).min(candidates.len() - 1)]
                }
                None => {
                    let mut candidates = places.of(event.host, None).iter().rev().copied();
                    candidates.find(|&place| may_be_during(&event, &runs[place])).unwrap_or(places.leftovers)
                }
            };
            let run = &mut runs[place];
            run.all_hosts.extend(event.host);
            run.inputs.push(input);
            self.add_event(run, event);
        }
    }

    fn run_of_ras(&self, runs: &[Run], report: &RasReport) -> Option<usize> {
        let names: Vec<_> =
            report.communicators.iter().take(16).map(|comm| format!("{:#x}", comm.hash)).collect();
        runs.iter().rposition(|run| run.communicators.iter().any(|&id| names.contains(&self[id].name)))
    }
}

fn may_be_during(event: &Event, run: &Run) -> bool {
    let Some((time, (first, last))) = event.time.zip(run.times) else { return true };
    // A run's first time may be that of its failure, so only one that spans a while shows when it began.
    let is_before = last.seconds_after(first) > 3600 && first.seconds_after(time) > SLACK_SECONDS;
    !is_before && time.seconds_after(last) <= SLACK_SECONDS
}
