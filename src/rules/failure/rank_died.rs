//! A process vanished or got a signal.

use rustc_hash::FxHashSet;

use super::hang::Stall;
use super::rank_straggler;
use crate::job_tools::RasReport;
use crate::rules::prelude::*;
use crate::rules::support::addresses::AddressBook;
use crate::rules::support::complaints::reason_for_abort;
use crate::rules::support::earliest::EarliestTroubles;
use crate::rules::support::ras::{blame, host_at, is_world, ranks_in_words};
use crate::rules::support::symptoms::{is_lost_peer, nccl_errors};
use crate::rules::support::waiters::Waiters;
use crate::rules::support::wording::{earlier_command, with_advice};
use crate::types::Signal;
use crate::types::recording::Recorder;

pub static RULE: Rule = Rule {
    name: "rank-died",
    title: "A process vanished or got a signal",
    explanation: "\
A launcher reports that a process crashed or was killed, or its peers see their connections close while it alone
says nothing. SIGKILL with no other message is most often the kernel's out-of-memory killer. Where the C library
or Python aborted the process, the finding quotes its reason.

Aborts that follow a watchdog's timeout or an NCCL error, and the signals with which a launcher or a scheduler
ends the rest of a job, are consequences and are not counted.

A rank that left no flight-recorder dump counts if the others wait for it and no dump explains their wait.
From PyTorch 2.15 a late rank leaves none either, so its peers must also have lost their connections.

A worker that torchrun finds stuck in the kernel counts, and so does a process that `ncclras` calls DEAD. One that
merely does not answer (INCOMPLETE) is a warning.",
    owner: Owner::Unknown,
    explains: &[&rank_straggler::RULE],
    needs: Needs::Lines,
    check,
};

const FIND_ITS_ERROR: &[Remedy] = &[
    Remedy::new(
        "give that process's standard output and standard error too; the error stands above the launcher's report",
    ),
    Remedy {
        only_if_in_use: true,
        ..Remedy::under(
            Launcher::Torchrun,
            "--local-ranks-filter and --redirects send a rank's output to its file under --log-dir",
        )
    },
];

fn check(context: &RunContext<'_>) -> Outcome {
    let by_ras = context.run.ras.last().and_then(|report| lost(context, report));
    let (sure, unsure) = match by_ras {
        Some(finding) if finding.confidence == Certain => (Some(finding), None),
        other => (None, other),
    };
    let dumps = Stall::of(context).filter(|stall| stall.progress.recorder == Recorder::Flight);
    let by_dumps = dumps.as_ref().and_then(|stall| by_missing_dump(context, stall));
    // Where dumps show what the ranks waited for, who fell silent afterwards says nothing.
    let is_open =
        !Stall::has_dumps_verdict(context) || dumps.is_some_and(|stall| !stall.hang.suspects.is_empty());
    let inferred = || {
        if context.failure.is_none() || !is_open {
            return None;
        }
        by_silence(context).or_else(|| by_peers(context)).or_else(|| by_exit(context))
    };
    let signalled = by_signal(context).filter(|finding| finding.depth < Depth::Exit || by_dumps.is_none());
    let finding = match (signalled.or(sure), by_dumps) {
        (Some(stated), Some(dumps)) => Some(stated.also(&dumps.summary).cite(dumps.evidence)),
        (stated, dumps) => stated.or(dumps).or_else(inferred).or(unsure),
    };
    if context.run.ras.is_empty() { Outcome::if_found(finding) } else { Outcome::judged(finding) }
}

fn advise(finding: Finding, signal: Option<Signal>) -> Finding {
    let (confirm, fix) = match signal {
        Some(Signal::KILL) => (
            "`dmesg -T | grep -i 'killed process'` on that host",
            "SIGKILL with no other message is most often the kernel's out-of-memory killer: look at host memory",
        ),
        Some(signal) if signal.is_sent() => (
            "`journalctl --since TIME` on that host, and the scheduler's log",
            "find who sent it: a person, the scheduler, or a daemon such as earlyoom",
        ),
        Some(Signal::BUS) => (
            "`df -h /dev/shm` where the job runs",
            "enlarge /dev/shm if it is full; otherwise a mapped file changed under the process",
        ),
        Some(Signal::USER_1 | Signal::USER_2) => (
            "look for `--signal` among the job's options",
            "a scheduler sends it before a time limit or a preemption, and it ends any process that has no \
             handler: install one, or send it to the batch script alone with `--signal=B:USR1`",
        ),
        Some(Signal::CPU_TIME) => (
            "`ulimit -t` inside the job",
            "raise the limit on processor time, which srun passes on from the login node unless it has \
             --propagate=NONE",
        ),
        Some(Signal::FILE_SIZE) => ("`ulimit -f` inside the job", "raise the limit on a file's size"),
        Some(Signal::SYSTEM_CALL) => (
            "`dmesg -T | grep type=1326` on that host names the call",
            "allow that system call in the container's seccomp profile",
        ),
        Some(_) => (
            "`dmesg -T | grep -iE 'segfault|xid'` on that host",
            "get a backtrace with PYTHONFAULTHANDLER=1 or a core file",
        ),
        None => (
            "`dmesg -T | grep -iE 'killed process|segfault|xid'` on that host",
            "read that process's own standard error; if it is silent, something killed it",
        ),
    };
    finding.confirm(confirm).fix(fix).kind(signal.map(|signal| signal.to_string()).unwrap_or_default())
}

/// Intel MPI lists the ranks that it killed along with the one that failed, in the order of their numbers.
fn may_be_cleared_up(context: &RunContext<'_>, death: &Event) -> bool {
    death.signal() == Some(Signal::KILL)
        && context.model.text(death.quote().message).contains("KILLED BY SIGNAL")
}

fn by_signal(context: &RunContext<'_>) -> Option<Finding> {
    let mut deaths = context.errors(&[MessageKind::Signalled]);
    let first_signal = deaths.first()?.signal();
    let reports = [MessageKind::Exited, MessageKind::NodeFailed, MessageKind::HostOutOfMemory];
    let kinds: Vec<_> =
        context.model.kinds(context.run).filter(|kind| kind.is_trouble() || reports.contains(kind)).collect();
    let mut troubles = context.all_errors(&kinds);
    troubles.retain(|line| match line.kind {
        MessageKind::UnknownWarning => context.model.unwinds_to_the_top(line),
        MessageKind::Exception => line.is_uncaught(),
        _ => true,
    });
    let failing: FxHashSet<_> = troubles
        .iter()
        .filter(|line| line.kind != MessageKind::Exited)
        .filter_map(|line| line.process)
        .collect();
    // A launcher reports a death only after the peers have missed the process, so their complaints prove nothing.
    let is_complaint = |line: &Event| {
        let depth = context.signatures().depth_of(line);
        is_lost_peer(line)
            || matches!(depth, Some(Depth::Network | Depth::UnknownError))
            || matches!(
                line.kind,
                MessageKind::AsyncError
                    | MessageKind::Wrapper
                    | MessageKind::CompletionError
                    | MessageKind::FabricError
            )
    };
    let first_error = troubles.iter().filter(|line| !is_complaint(line)).min_by_key(|line| line.at());
    let follows_error = |death: &Event| {
        let own = troubles
            .iter()
            .find(|line| line.kind.is_trouble() && line.rank.is_some() && line.rank == death.rank);
        first_error.into_iter().chain(own).any(|error| error.precedes(death) != Some(false))
    };
    let earliest = EarliestTroubles::among(&troubles);
    let is_silent = |death: &Event| context.run.gap.is_none() && earliest.all_follow(death);
    deaths.retain(|death| match death.signal() {
        _ if death.process.is_some_and(|process| failing.contains(&process)) => false,
        // A launcher ends the rest of a job with these, and a watchdog aborts its own process.
        Some(Signal::ABORT) => is_silent(death),
        Some(signal) if signal.is_sent() && signal != Signal::KILL => {
            is_silent(death) && first_signal == Some(signal)
        }
        Some(signal) if signal.is_crash() && first_signal.is_none() => true,
        // A process that nobody names may have been ended by its own launcher or server.
        _ => {
            is_silent(death)
                || death.rank.is_some()
                || [Field::Pid, Field::Task, Field::Signal].iter().any(|&field| death.text(field).is_some())
        }
    });
    let has_status =
        troubles.iter().any(|line| context.model.text(line.quote().message).contains("EXIT STATUS"));
    if has_status || !deaths.iter().all(|death| may_be_cleared_up(context, death)) {
        deaths.retain(|death| !may_be_cleared_up(context, death));
    }
    // Ray reports a death without its signal, and relays the worker's own last lines only afterwards.
    let first = *deaths.first()?;
    let crash = deaths.iter().copied().find(|death| death.signal().is_some_and(Signal::is_crash));
    let first = if first.signal().is_none() { crash.unwrap_or(first) } else { first };
    deaths.retain(|line| line.signal() == first.signal());
    let culprits = Culprits::of_events(context, deaths.iter().copied());
    let what = match first.signal() {
        Some(signal) => format!("died of {signal}"),
        None if context.model.text(first.quote().message).contains("heartbeat timeout") => {
            "died or froze: its heartbeats stopped".into()
        }
        None => "died without a word".into(),
    };
    let depth = if follows_error(first) { Depth::Exit } else { Depth::Process };
    let finding = RULE.error(depth, Certain, format!("{} {what}", culprits.as_actor()));
    let last_word =
        if first.signal() == Some(Signal::ABORT) { reason_for_abort(context, first) } else { None };
    let finding = advise(finding, first.signal());
    let finding = last_word.into_iter().fold(finding, |finding, line| with_reason(context, finding, line));
    Some(finding.cite(context.quotes(deaths)).blame(culprits))
}

fn with_reason(context: &RunContext<'_>, mut finding: Finding, line: &Event) -> Finding {
    let reason = line.text(Field::Reason).unwrap_or_default();
    finding.summary = format!("{}: {reason}", finding.summary);
    if let Some(known) = context.grammar.catalogue.exception(reason) {
        finding = with_advice(context, finding.also(&known.meaning), known);
    }
    finding.cite([context.quote(line)])
}

fn by_missing_dump(context: &RunContext<'_>, stall: &Stall<'_>) -> Option<Finding> {
    let silent: Vec<_> = stall.suspects()?.iter().copied().filter(|&rank| stall.is_silent(rank)).collect();
    let wait = stall.wait_for_suspect(*silent.first()?)?;
    let culprits = stall.culprits(&silent);
    let summary = format!(
        "{culprits} left no dump, and {} in {}",
        stall.who_waits(wait),
        stall.progress.wait_name(wait)
    );
    let is_one_place = silent.len() == 1 || culprits.hosts().len() == 1;
    let is_only_gap = stall.progress.absent_count() == silent.len() && stall.progress.ranks.len() > 1;
    let confidence = if is_one_place && is_only_gap { stall.confidence().min(Likely) } else { Possible };
    if !stall.late_ranks_dump() && lost_connections(context).is_empty() {
        return None;
    }
    let closed = context.errors(&[MessageKind::PeerClosed]);
    let finding = RULE.error(Depth::Silence, confidence, summary);
    let finding = match closed.is_empty() {
        true => finding
            .detail("a rank that is merely late dumps too, so it has exited, was killed or is frozen")
            .alternative("its dump was not gathered, or the launcher ended it before it was written"),
        false => finding.detail("its peers lost their connections"),
    };
    let finding = advise(finding, None).cite([stall.cite_wait(wait)]).cite(context.quotes(closed));
    Some(stall.with_context(finding).blame(culprits))
}

/// Ranks that time out close their connections, so only those count that were lost before.
fn lost_connections<'a>(context: &RunContext<'a>) -> Vec<&'a Event> {
    let mut closed = context.errors(&[MessageKind::PeerClosed]);
    if let Some(timeout) = context.all_errors(&[MessageKind::Timeout]).first() {
        closed.retain(|line| timeout.precedes(line) != Some(true));
    }
    closed
}

fn by_silence(context: &RunContext<'_>) -> Option<Finding> {
    let closed = lost_connections(context);
    if closed.is_empty() {
        return None;
    }
    let silent = Waiters::new(context).silent(context);
    let last_line = context
        .world_member(*silent.first()?)
        .map(|member| context.model.evidence(member.links.last().map_or(member.quote, |link| link.quote)));
    let culprits = Culprits::of_ranks(context, silent);
    let finding = RULE.error(
        Depth::Silence,
        Likely,
        format!("{culprits} vanished: its peers lost their connections, and it alone reports nothing"),
    );
    Some(advise(finding, None).cite(context.quotes(closed)).cite(last_line).blame(culprits))
}

/// Every lost connection that names a host leads to one that reports nothing itself.
fn by_peers(context: &RunContext<'_>) -> Option<Finding> {
    let closed = context.errors(&[MessageKind::PeerClosed]);
    let book = AddressBook::new(context);
    let reporters: FxHashSet<_> = closed.iter().filter_map(|line| line.host).collect();
    let mut named: Vec<_> = closed
        .iter()
        .filter_map(|&line| {
            Some((
                book.peer_host(context, line).filter(|host| {
                    !reporters.contains(host) && context.run.hosts.binary_search(host).is_ok()
                })?,
                line,
            ))
        })
        .collect();
    named.dedup_by_key(|(host, _)| *host);
    let [(host, line)] = named[..] else { return None };
    let finding = RULE.error(
        Depth::Silence,
        Possible,
        format!("a process on {} went away: its peers lost their connections to it", context.name(host)),
    );
    Some(advise(finding, None).cite([context.quote(line)]).blame(Culprits::of_hosts(context, [host])))
}

fn by_exit(context: &RunContext<'_>) -> Option<Finding> {
    let exits = context.errors(&[MessageKind::Exited, MessageKind::Signalled, MessageKind::Wrapper]);
    let first = *exits.iter().min_by_key(|line| {
        (line.kind == MessageKind::Wrapper, may_be_cleared_up(context, line), line.rank.is_none())
    })?;
    if !context.all_errors(MessageKind::WATCHDOG).is_empty() || !nccl_errors(context).is_empty() {
        return None;
    }
    let status = first.number(Field::Code).map(|code| format!("status {code}"));
    let how = first.signal().map(|signal| signal.to_string()).or(status).unwrap_or("an error".into());
    let culprits = Culprits::of_events(context, Some(first).filter(|line| line.kind != MessageKind::Wrapper));
    let finding = RULE
        .error(Depth::Exit, Possible, format!("{} exited with {how}", culprits.as_actor()))
        .detail("its own error is not in these lines")
        .fix(context.advise(FIND_ITS_ERROR));
    let is_fatal = |signal: &Signal| signal.is_crash() || [Signal::ABORT, Signal::KILL].contains(signal);
    let finding = match first.number(Field::Code).and_then(Signal::behind_status).filter(is_fatal) {
        Some(signal) => finding.also(&format!("a shell exits so if its program died of {signal}")),
        None => finding,
    };
    let finding = earlier_command(context, first).iter().fold(finding, |finding, words| finding.also(words));
    Some(finding.cite([context.quote(first)]).blame(culprits))
}

fn lost(context: &RunContext<'_>, report: &RasReport) -> Option<Finding> {
    let process = report.lost.iter().min_by_key(|process| !process.dead);
    let communicator =
        report.communicators.iter().filter(|comm| !comm.missing.is_empty()).max_by_key(|comm| comm.size);
    let process_words = process.map(|process| format!("process {} on {}", process.pid, process.node));
    let rank_words =
        communicator.filter(|comm| is_world(context, report, comm)).map(|comm| ranks_in_words(&comm.missing));
    let who = match (rank_words, process_words) {
        (Some(ranks), Some(process)) => format!("{ranks} ({process})"),
        (ranks, process) => ranks.or(process).or(communicator.map(|_| "a rank".into()))?,
    };
    let finding = match process.is_some_and(|process| process.dead) {
        true => RULE.error(Depth::Silence, Certain, format!("ncclras has given up on {who} as dead")),
        false => RULE
            .warning(Possible, format!("ncclras gets no answer from {who}"))
            .alternative("the process is stopped or its host overloaded, or the rank has not joined yet")
            .confirm("query again after a minute, when RAS declares a silent process dead"),
    };
    let finding = finding.fix("look at that process's own output, and at dmesg on its host");
    let finding = finding
        .cite(process.map(|process| process.evidence.clone()))
        .blame_hosts(process.and_then(|process| host_at(context, &process.node)));
    Some(
        communicator
            .into_iter()
            .fold(finding, |finding, comm| blame(context, report, comm, &comm.missing, finding)),
    )
}
