//! Ties the lines that name no process to a host and a rank of their run. An ambiguous join blames nobody.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use super::Material;
use super::last_word;
use crate::grammar::{Field, MessageKind};
use crate::model::{Event, HostId, Model, Process, ProcessId, Run};
use crate::scan::Label;
use crate::summary::TextId;
use crate::types::{HostName, Rank};

/// How many lines after an exception its `Last error` stands.
const LAST_ERROR_WITHIN: u32 = 4;

/// The process and the host that something points to, each only if there is just one.
#[derive(Debug, Clone, Copy, Default)]
struct Speaker {
    process: Option<ProcessId>,
    host: Option<HostId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Clue {
    Input(u32),
    Label(TextId),
    Pid(u32),
    HostAndPid(HostId, u32),
    /// The text of a WARN.
    Warning(TextId),
}

struct Identifier<'a> {
    model: &'a Model,
    run: &'a Run,
    clues: FxHashMap<Clue, Speaker>,
    /// Whether the world's ranks are the job's: every process with a communicator is in it.
    has_one_world: bool,
    /// Whether a group's rank is a world rank too.
    has_only_worlds: bool,
    /// Whether NCCL's only lines are warnings, of which one names another host. Its ranks may print here too.
    has_silent_host: bool,
    /// What one line told about a rank, for the rank's other lines.
    learnt: FxHashMap<Rank, Speaker>,
    ranks_by_pid: FxHashMap<u32, Option<Rank>>,
}

pub(super) fn identify(model: &Model, run: &Run, loose: Vec<Event>, materials: &[Material]) -> Vec<Event> {
    if loose.is_empty() {
        return loose;
    }
    let mut processes = run.processes.iter().map(|&id| &model[id]);
    let mut identifier = Identifier {
        model,
        run,
        clues: clues(model, run),
        has_one_world: processes.all(|process| process.members.is_empty() || !process.world_ranks.is_empty()),
        has_only_worlds: run
            .world
            .is_none_or(|world| run.communicators.iter().all(|&id| model[id].size() == model[world].size())),
        has_silent_host: run.communicators.is_empty() && names_another_host(model, run),
        learnt: FxHashMap::default(),
        ranks_by_pid: FxHashMap::default(),
    };
    let mut events = Vec::<Event>::with_capacity(loose.len());
    for mut event in loose {
        let stated = materials[event.at().input() as usize]
            .stated_host
            .as_ref()
            .and_then(|name| model.host_named(name));
        identifier.identify(&mut event, stated, &mut events);
        events.push(event);
    }
    identifier.learn_from_the_only_exit(&events);
    events.iter_mut().for_each(|event| identifier.complete(event));
    place_tasks(model, &mut events);
    last_word::place(model, &mut events);
    events
}

/// A task runs on one host, so the host of one of its ranks is that of the others, which its launcher may not report.
fn place_tasks(model: &Model, events: &mut [Event]) {
    let task_of = |event: &Event| {
        let label =
            event.label.filter(|&label| event.rank.is_some() && Label::marks_a_task(model.text(label)))?;
        Some((event.at().input(), label))
    };
    let mut hosts = FxHashMap::<_, Option<HostId>>::default();
    for (task, host) in events.iter().filter_map(|event| task_of(event).zip(event.host)) {
        hosts.entry(task).or_insert(Some(host)).take_if(|known| *known != host);
    }
    for event in events.iter_mut().filter(|event| event.host.is_none()) {
        if let Some(&host) = task_of(event).and_then(|task| hosts.get(&task)) {
            event.host = host;
        }
    }
}

impl Identifier<'_> {
    fn clue(&self, clue: Option<Clue>) -> Speaker {
        clue.and_then(|clue| self.clues.get(&clue)).copied().unwrap_or_default()
    }

    fn by_rank(&self, rank: Rank) -> Option<ProcessId> {
        if !self.has_one_world {
            return None;
        }
        let world = &self.model[self.run.world?];
        Some(self.model.member(world, rank)?.process)
    }

    fn identify(&mut self, event: &mut Event, stated: Option<HostId>, earlier: &mut [Event]) {
        let model = self.model;
        let label_text = event.label.map_or("", |label| model.text(label));
        let label = self.clue(event.label.map(Clue::Label));
        let file = self.clue(Some(Clue::Input(event.at().input())));
        let named = event.text(Field::Host).and_then(|name| model.host_named(&HostName::short(name)));
        let own_pid = event.number(Field::Pid).map(|pid| pid as u32).filter(|&pid| pid != 0);
        let is_report = MessageKind::EXITS.contains(&event.kind) || MessageKind::STOPS.contains(&event.kind);
        let pid = if is_report { own_pid } else { own_pid.or_else(|| pid_in(label_text)) };
        let on_host = named.or(stated).or(label.host).zip(pid).map(|(host, pid)| Clue::HostAndPid(host, pid));
        let by_pid = self.clue(on_host.or(pid.map(Clue::Pid)));
        let by_warning = self.clue(Some(Clue::Warning(event.quote().message)));

        let rank_in = |field| {
            event
                .number(field)
                .and_then(|rank| u32::try_from(rank).ok())
                .filter(|&rank| rank < Rank::LIMIT)
                .map(Rank)
        };
        // Old PyTorch has no `[rankN]`, and its `[Rank N]` counts within a group.
        let in_group = if self.has_only_worlds && by_pid.process.is_none() {
            rank_in(Field::GroupRank).or_else(|| worker_in(label_text))
        } else {
            None
        };
        let reported = if is_report { rank_in(Field::Rank) } else { None };
        let task = rank_in(Field::Task);
        event.rank = reported.or(event.rank).or(in_group);

        let from_context = match event.kind {
            MessageKind::Cancelled | MessageKind::NodeFailed => Speaker::default(),
            _ => self.context(label, file, event),
        };
        let by_task = || self.by_rank(task?).filter(|&id| Some(model[id].pid) == pid);
        let by_rank = event.rank.and_then(|rank| self.by_rank(rank)).or_else(by_task);
        let names_a_process = pid.is_some() || event.text(Field::Task).is_some();
        let guessed = if names_a_process { None } else { from_context.process };
        let process =
            by_pid.process.or(by_rank).or_else(|| self.task(event, named)).or(by_warning.process).or(guessed);
        // A launcher outside the ranks' containers knows their host by another name, as does one with a host file.
        let is_same_process = by_rank.is_some_and(|id| Some(model[id].pid) == pid);
        let named = if is_same_process { None } else { named };
        event.process = process.filter(|&id| named.or(stated).is_none_or(|host| model[id].host == host));
        let labelled = || model.host_named(&HostName::short(label_text.strip_suffix(':')?));
        event.host = named
            .or(event.process.map(|id| model[id].host))
            .or(stated)
            .or(by_warning.host)
            .or_else(labelled)
            .or(from_context.host);

        if let Some(rank) = reported {
            self.learnt.insert(rank, Speaker { process: event.process, host: event.host });
            if let Some(pid) = pid {
                self.ranks_by_pid
                    .entry(pid)
                    .and_modify(|known| *known = known.filter(|&known| known == rank))
                    .or_insert(Some(rank));
            }
        }
        if let Some(process) = by_warning.process {
            self.claim_exception(earlier, event, process);
        }
    }

    /// A task may be a whole host's launcher, but if tasks failed on one host only, a rank of that number ran there,
    /// unless srun's labels show that tasks are not ranks.
    fn learn_from_the_only_exit(&mut self, events: &[Event]) {
        let exits = events.iter().filter(|event| MessageKind::EXITS.contains(&event.kind));
        let tasks: Vec<_> = exits.filter_map(|exit| exit.number(Field::Task).zip(exit.host)).collect();
        let is_in_another_task = |event: &Event| {
            let task = event.label.and_then(|label| Label::slurm_task(self.model.text(label)));
            task.zip(event.rank).is_some_and(|(task, rank)| task != rank.0)
        };
        if self.run.world.is_none()
            && tasks.windows(2).all(|pair| pair[0].1 == pair[1].1)
            && !events.iter().any(is_in_another_task)
        {
            for (task, host) in tasks {
                self.learnt.entry(Rank(task as u32)).or_insert(Speaker { process: None, host: Some(host) });
            }
        }
    }

    /// Adds what later lines told.
    fn complete(&self, event: &mut Event) {
        let labelled = || pid_in(self.model.text(event.label?));
        let pid = || event.number(Field::Pid).map(|pid| pid as u32).or_else(labelled);
        let by_pid = || *self.ranks_by_pid.get(&pid()?)?;
        if event.rank.is_none() && event.process.is_none() {
            event.rank = by_pid();
        }
        let learnt = event.rank.and_then(|rank| self.learnt.get(&rank)).copied().unwrap_or_default();
        event.process = event.process.or(learnt.process);
        event.host = event.host.or(learnt.host);
        if let Some(process) = event.process.map(|id| &self.model[id]) {
            event.host = Some(process.host);
            event.rank = event.rank.or(process.world_rank(None));
        }
    }

    /// What the line's label or file says. A file with one process may still hold other ranks' tracebacks.
    fn context(&self, label: Speaker, file: Speaker, event: &Event) -> Speaker {
        let lacks_ranks = self.run.world.is_some_and(|id| !self.model[id].is_whole());
        let may_be_anothers = (lacks_ranks && event.rank.is_some())
            || (self.has_silent_host
                && !matches!(event.kind, MessageKind::NcclException | MessageKind::AsyncError));
        let file = if may_be_anothers { Speaker::default() } else { file };
        let fits =
            |&id: &ProcessId| event.rank.is_none_or(|rank| self.model[id].ranks().all(|own| own == rank));
        Speaker { process: label.process.or(file.process).filter(fits), host: label.host.or(file.host) }
    }

    /// A launcher's task is a rank only if that rank is on the named host, and Slurm's may be a whole host's launcher.
    fn task(&self, event: &Event, host: Option<HostId>) -> Option<ProcessId> {
        let task = u32::try_from(event.number(Field::Task)?).ok()?;
        let id = self.by_rank(Rank(task)).filter(|&id| Some(self.model[id].host) == host)?;
        let hosts = self.run.hosts.len();
        (event.text(Field::Signal).is_some() || task as usize >= hosts || hosts == self.run.processes.len())
            .then_some(id)
    }

    /// `Last error` quotes a WARN that only `process` printed, so the exception just before it is that process's.
    fn claim_exception(&mut self, earlier: &mut [Event], last_error: &Event, process: ProcessId) {
        self.learnt
            .extend(last_error.rank.map(|rank| (rank, Speaker { process: Some(process), host: None })));
        let at = last_error.at();
        let is_near = |event: &&mut Event| {
            event.at().input() == at.input() && event.at().line.abs_diff(at.line) <= LAST_ERROR_WITHIN
        };
        for event in earlier.iter_mut().rev().take_while(is_near) {
            if matches!(event.kind, MessageKind::NcclException | MessageKind::Version) {
                event.process.get_or_insert(process);
            }
        }
    }
}

fn names_another_host(model: &Model, run: &Run) -> bool {
    let mut processes = run.processes.iter().map(|&id| &model[id]);
    let is_remote = |process: &Process| {
        let own = ["localhost", "127", model[process.host].name.as_str()];
        let mut peers = model.events_of(process).iter().filter_map(|event| event.text(Field::Peer));
        peers.any(|peer| peer.split(['.', '<']).next().is_some_and(|name| !own.contains(&name)))
    };
    let starts_up =
        |process: &Process| model.events_of(process).iter().any(|event| event.kind.is_once_per_process());
    !processes.clone().any(starts_up) && processes.any(is_remote)
}

/// The innermost process in Ray's and vLLM's `(NAME pid=N)`.
fn pid_in(label: &str) -> Option<u32> {
    label.rsplit_once(" pid=")?.1.split([',', ')']).next()?.parse().ok()
}

/// The rank in vLLM's name of a worker, where tensor parallelism is all there is.
fn worker_in(label: &str) -> Option<Rank> {
    static WORKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\((?:Worker_TP|VllmWorker rank=|VllmWorker TP)(\d{1,4}) pid=")
            .expect("a test compiles the pattern")
    });
    if !label.contains("Worker") {
        return None;
    }
    WORKER.captures(label)?[1].parse().ok().map(Rank)
}

fn clues(model: &Model, run: &Run) -> FxHashMap<Clue, Speaker> {
    let mut clues = FxHashMap::<Clue, Speaker>::default();
    for &id in &run.processes {
        let process = &model[id];
        let raised = model.events_of(process).iter().filter(|event| event.is_raised());
        let own = [
            Clue::Input(process.first.input()),
            Clue::Pid(process.pid),
            Clue::HostAndPid(process.host, process.pid),
        ];
        let warnings = raised.map(|event| Clue::Warning(event.quote().message));
        for clue in own.into_iter().chain(process.launcher.map(Clue::Label)).chain(warnings) {
            let speaker =
                clues.entry(clue).or_insert(Speaker { process: Some(id), host: Some(process.host) });
            speaker.process.take_if(|known| *known != id);
            speaker.host.take_if(|known| *known != process.host);
        }
    }
    clues
}
