//! What a rule is given: one run, and all that is known of its hosts.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::advice::Circumstances;
use super::signatures::Matches;
use super::support::gdr::Lack;
use super::support::links::LinkSurvey;
use crate::bandwidth::Survey;
use crate::grammar::{Field, Grammar, MessageKind};
use crate::host::Readings;
use crate::model::{Affinity, CommRank, Communicator, Event, Fate, HostId, Model, Process, ProcessId, Run};
use crate::types::parts::in_parts;
use crate::types::words::clip;
use crate::types::{Evidence, HostName, Rank};

/// With fewer processes, a job is judged faster than threads start.
pub const LARGE_JOB: usize = 2048;

/// What the user wants to know beyond whether the job is healthy.
#[derive(Debug, Clone, Default)]
pub struct Questions {
    /// Whether a GPU buffer of this many bytes can be registered.
    pub buffer_size: Option<u64>,
    /// Whether the job has what the site expects.
    pub site: super::Expectations,
}

/// A GPU at work, and the affinity that was logged for it.
pub type WorkerAffinity<'a> = (&'a CommRank, Option<(&'a Affinity, &'a Event)>);

#[derive(Debug)]
pub struct RunContext<'a> {
    pub questions: &'a Questions,
    pub grammar: &'a Grammar,
    pub model: &'a Model,
    pub run: &'a Run,
    /// A line that shows that the run failed.
    pub failure: Option<&'a Event>,
    /// The benchmarks of all runs, and this run's place among the model's.
    pub survey: Option<(&'a Survey, usize)>,
    links: OnceLock<LinkSurvey<'a>>,
    circumstances: OnceLock<Circumstances>,
    signatures: OnceLock<Matches<'a>>,
    came_up: OnceLock<bool>,
    pub(super) gdr_lacks: OnceLock<Vec<Lack>>,
    affinities: OnceLock<Vec<Vec<WorkerAffinity<'a>>>>,
}

impl<'a> RunContext<'a> {
    pub fn new(model: &'a Model, run: &'a Run, questions: &'a Questions, grammar: &'a Grammar) -> Self {
        Self {
            questions,
            model,
            run,
            grammar,
            failure: model.failure(run),
            survey: None,
            circumstances: OnceLock::new(),
            signatures: OnceLock::new(),
            came_up: OnceLock::new(),
            gdr_lacks: OnceLock::new(),
            links: OnceLock::new(),
            affinities: OnceLock::new(),
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = &'a Process> + Clone + use<'a> {
        let model = self.model;
        self.run.processes.iter().map(move |&id| &model[id])
    }

    pub fn communicators(&self) -> impl Iterator<Item = &'a Communicator> + Clone + use<'a> {
        let model = self.model;
        self.run.communicators.iter().map(move |&id| &model[id])
    }

    /// Every rank's view of every communicator.
    pub fn members(&self) -> impl Iterator<Item = &'a CommRank> + Clone + use<'a> {
        let model = self.model;
        self.processes().flat_map(move |process| model.members_in(process))
    }

    pub fn world(&self) -> Option<&'a Communicator> {
        self.run.world.map(|id| &self.model[id])
    }

    pub fn world_member(&self, rank: Rank) -> Option<&'a CommRank> {
        self.model.member(self.world()?, rank)
    }

    /// One member for each GPU at work: those of the largest communicator, and one for each process outside it.
    pub fn workers(&self) -> impl Iterator<Item = &'a CommRank> + Clone + use<'a> {
        self.workers_among(&self.run.processes)
    }

    fn workers_among<'p>(
        &self,
        ids: &'p [ProcessId],
    ) -> impl Iterator<Item = &'a CommRank> + Clone + use<'a, 'p> {
        let model = self.model;
        let world = self.run.world;
        ids.iter().map(move |&id| &model[id]).flat_map(move |process| {
            let members = model.members_in(process);
            let outsider = if process.ranks().next().is_none() { members.last() } else { None };
            members.iter().filter(move |member| Some(member.comm) == world).chain(outsider)
        })
    }

    /// In the order of their lines; everyday kinds come process by process.
    pub fn seen(&self, kind: MessageKind) -> impl DoubleEndedIterator<Item = &'a Event> + Clone + use<'a> {
        self.model.seen(self.run, kind)
    }

    pub fn has(&self, kind: MessageKind) -> bool {
        self.seen(kind).next().is_some()
    }

    /// The errors of these kinds that may have ended the run and that no signature explains.
    pub fn errors(&self, kinds: &[MessageKind]) -> Vec<&'a Event> {
        let mut errors = self.all_errors(kinds);
        errors.retain(|event| !self.signatures().claims(event));
        errors
    }

    /// As [`Self::errors`], explained or not. There are none if the run did not fail. NCCL's own lines come first.
    pub fn all_errors(&self, kinds: &[MessageKind]) -> Vec<&'a Event> {
        if self.failure.is_none() {
            return Vec::new();
        }
        let all = kinds.iter().flat_map(|&kind| self.seen(kind));
        let mut errors: Vec<_> =
            all.filter(|event| event.is_raised() && event.fate == Fate::Stands).collect();
        errors.sort_by_key(|event| (event.level().is_none(), event.at()));
        errors
    }

    pub(super) fn signatures(&self) -> &Matches<'a> {
        self.signatures.get_or_init(|| Matches::new(self))
    }

    pub fn circumstances(&self) -> &Circumstances {
        self.circumstances.get_or_init(|| Circumstances::new(self))
    }

    /// What host tools said on the run's hosts, and in the pastes that go with it.
    pub fn readings(&self) -> impl Iterator<Item = &'a Readings> + Clone + use<'a> {
        self.model.readings_in(self.run)
    }

    /// A host of this run.
    pub fn host_named(&self, name: &HostName) -> Option<HostId> {
        self.model.host_named(name).filter(|host| self.run.all_hosts.binary_search(host).is_ok())
    }

    /// Tells whether a line is from one of `hosts`.
    pub fn is_on<'h>(&self, hosts: &'h [HostName]) -> impl Fn(&Event) -> bool + use<'a, 'h> {
        let model = self.model;
        let hosts = FxHashSet::from_iter(hosts);
        move |line| line.host.is_some_and(|host| hosts.contains(&model[host].name))
    }

    /// Each time that NCCL logged a variable, with its value.
    pub fn setting(
        &self,
        name: &'static str,
    ) -> impl Iterator<Item = (&'a str, &'a Event)> + Clone + use<'a> {
        self.seen(MessageKind::Setting)
            .filter_map(move |event| Some((event.setting().filter(|(own, _)| *own == name)?.1, event)))
    }

    /// The host names that stand for several machines: two ranks of a working communicator have one bus id there, or
    /// one interface has two addresses.
    pub fn ambiguous_hosts(&self) -> FxHashSet<HostId> {
        let mut gpus = FxHashSet::default();
        let ranks = self.world().into_iter().flat_map(|world| self.model.members_of(world));
        let working = ranks.filter(|member| member.bus.is_some() && member.passed_bootstrap());
        let repeated = working.filter(|member| !gpus.insert((self.model.host_of(member), member.bus)));
        let mut addresses = FxHashMap::default();
        let readdressed = self.seen(MessageKind::Bootstrap).filter_map(|line| {
            let own = line.interfaces().first()?;
            let first = *addresses.entry((line.host?, &own.name)).or_insert(own.address?);
            if Some(first) == own.address { None } else { line.host }
        });
        repeated.map(|member| self.model.host_of(member)).chain(readdressed).collect()
    }

    /// Whether any communicator came up.
    pub fn came_up(&self) -> bool {
        *self.came_up.get_or_init(|| {
            self.members().any(|member| member.complete.is_some() || !member.links.is_empty())
                || self.model.progress(self.run).iter().any(|progress| progress.shows_work())
        })
    }

    /// Whether a missing line proves little: Ray hid repeats, or lines were cut.
    pub fn may_lack_lines(&self) -> bool {
        self.run.may_lack_lines
    }

    /// Works out, on the current pool, what many rules ask for. A rule that had to wait for it would hold its thread
    /// up, and might be run by the very thread that is working it out.
    pub fn prepare(&self) {
        rayon::scope(|scope| {
            scope.spawn(|_| _ = self.affinities());
            scope.spawn(|_| _ = self.signatures());
            self.links();
        });
    }

    pub fn links(&self) -> &LinkSurvey<'a> {
        self.links.get_or_init(|| LinkSurvey::new(self))
    }

    pub fn affinities(&self) -> impl Iterator<Item = WorkerAffinity<'a>> {
        let of_part = |part: &[ProcessId]| {
            self.workers_among(part).map(|member| (member, self.model.affinity(member))).collect()
        };
        self.affinities
            .get_or_init(|| in_parts(&self.run.processes, LARGE_JOB, of_part))
            .iter()
            .flatten()
            .copied()
    }

    pub fn name(&self, host: HostId) -> &'a str {
        self.model[host].name.as_str()
    }

    pub fn quote(&self, event: &Event) -> Evidence {
        self.model.evidence(event.quote())
    }

    /// The first of `events` on each of the first few hosts.
    pub fn quotes<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Vec<Evidence> {
        let mut hosts = FxHashSet::default();
        events
            .into_iter()
            .filter(|event| hosts.insert(event.host))
            .take(2)
            .map(|event| self.quote(event))
            .collect()
    }

    /// An event's own words, without its prefix.
    pub fn words(&self, event: &Event) -> &'a str {
        let text = self.model.text(event.quote().message);
        // PyTorch's logger ends its prefix with `file.cpp:line]`.
        let own = match text.split_once(".cpp:").and_then(|(_, rest)| rest.split_once("] ")) {
            Some((_, own)) if event.level().is_none() => own,
            _ => text,
        };
        let own = own.split_once("thread terminated with exception: ").map_or(own, |(_, own)| own);
        // nccl-tests starts with its host's name.
        let host = if event.kind == MessageKind::CudaException { event.text(Field::Host) } else { None };
        let own = host.and_then(|host| own.split_once(host)?.1.strip_prefix(": ")).unwrap_or(own);
        // An exception's own words start at its name.
        let stated = if event.kind == MessageKind::Exception { event.text(Field::Name) } else { None };
        let guessed = || {
            if !event.kind.is_exception() {
                return None;
            }
            let end = own.find("Error: ")?;
            Some(own[..end].rfind([' ', '.']).map_or(0, |last| last + 1))
        };
        let name = stated.and_then(|name| own.find(name)).or_else(guessed);
        clip(own[name.unwrap_or(0)..].trim(), 240)
    }
}
