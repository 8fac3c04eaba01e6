//! Adds what `sacct` knows to the jobs: hosts, times, endings, and the failures that left nothing in the output.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attempt::{Attempt, Fault, Outcome, Use};
use super::job::{Job, distinct, gpu_hours, sorted};
use super::span::Span;
use super::stems;
use crate::finding::{Confidence, Finding, Owner, Retry, Severity};
use crate::job_tools::{Part, SacctColumns, SacctRow, State};
use crate::model::Ending;
use crate::reader::Cited;
use crate::report::Verdict;
use crate::types::words::counted;
use crate::types::{Evidence, JobId, Signal};

/// A paste has the command, and perhaps a fence, above the header.
pub const HEADER_WITHIN: usize = 3;

type Record = Cited<SacctRow>;

/// Fails for sacct's default layout, which cuts host lists short.
pub fn is_sacct(head: &[u8]) -> io::Result<bool> {
    let lines = head.split(|&byte| byte == b'\n').take(HEADER_WITHIN).map(String::from_utf8_lossy);
    let lines: Vec<_> = lines.collect();
    if let [header, rule, ..] = &lines[..]
        && header.split_whitespace().any(|word| word == "JobID")
        && rule.starts_with("-----")
    {
        return Err(io::Error::other("sacct's padded columns cut values short; run it with --parsable2"));
    }
    Ok(lines.iter().any(|line| SacctColumns::from_header(line).is_some()))
}

/// Reads the lines of one table, or of several that were concatenated.
pub struct SacctReader<'a> {
    file: Arc<str>,
    columns: Option<SacctColumns>,
    records: &'a mut Vec<Record>,
    damaged: Vec<u64>,
}

impl<'a> SacctReader<'a> {
    pub fn new(file: Arc<str>, records: &'a mut Vec<Record>) -> Self {
        Self { file, columns: None, records, damaged: Vec::new() }
    }

    pub fn line(&mut self, number: u64, text: &str) {
        if let Some(columns) = SacctColumns::from_header(text) {
            self.columns = Some(columns);
        } else if let Some(columns) = &self.columns
            && text.contains('|')
        {
            match columns.row(text) {
                Some(row) if row.part == Part::Step && row.state != State::OutOfMemory => {}
                Some(value) => {
                    self.records.push(Cited { value, evidence: Evidence::new(&self.file, number, text) })
                }
                None => self.damaged.push(number),
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let Some(first) = self.damaged.first() else { return Ok(()) };
        let rows = counted(self.damaged.len(), "row");
        Err(io::Error::other(format!(
            "left out {rows} that the header does not fit, the first at line {first}"
        )))
    }
}

#[derive(Debug, Default)]
pub struct Accounting {
    /// Each job's attempts, in order.
    jobs: BTreeMap<JobId, Vec<Record>>,
    by_raw_id: FxHashMap<JobId, JobId>,
}

impl Accounting {
    pub fn new(records: Vec<Record>) -> Self {
        let mut accounting = Self::default();
        records.into_iter().for_each(|record| accounting.add(record));
        for records in accounting.jobs.values_mut() {
            if let Some(origin) = records.iter().find_map(|record| record.value.start) {
                records.sort_by_key(|record| {
                    record.value.start.map_or(i64::MAX, |start| start.seconds_after(origin))
                });
            }
        }
        accounting
    }

    fn add(&mut self, record: Record) {
        let row = &record.value;
        self.by_raw_id
            .extend(row.raw_id.clone().filter(|raw| *raw != row.id).map(|raw| (raw, row.id.clone())));
        if row.state == State::Pending {
            return;
        }
        let records = self.jobs.entry(row.id.clone()).or_default();
        // Tables of neighbouring days list a job twice, and the later one knows its end.
        let is_same = |known: &&mut Record| match row.start {
            Some(_) => known.value.start == row.start,
            None => known.evidence.file != record.evidence.file && known.value.hosts == row.hosts,
        };
        match (row.part, records.last_mut()) {
            (Part::Step, Some(job)) if job.value.state == State::Failed => {
                job.value.state = row.state;
                job.evidence = record.evidence;
            }
            (Part::Step, _) => {}
            (Part::Component, Some(job)) => {
                let is_new = row.hosts.iter().any(|host| !job.value.hosts.contains(host));
                if is_new {
                    job.value.gpus = job.value.gpus.into_iter().chain(row.gpus).reduce(u32::saturating_add);
                }
                job.value.hosts = sorted([&job.value.hosts[..], &row.hosts].concat());
            }
            _ => match records.iter_mut().find(is_same) {
                Some(_) if row.state == State::Unfinished => {}
                Some(known) => *known = record,
                None => records.push(record),
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn knows(&self, id: &JobId) -> bool {
        self.jobs.contains_key(id) || self.by_raw_id.contains_key(id)
    }

    /// The id under which sacct lists a job. `4242_7` is `%j_%t` where 4242 is no array.
    pub fn canonical(&self, id: JobId) -> JobId {
        let job = id.without_task();
        match self.by_raw_id.get(&id) {
            Some(listed) => listed.clone(),
            None if id.numbers().is_some() && !self.knows(&id) && self.jobs.contains_key(&job) => job,
            None => id,
        }
    }

    /// Adds a row for each job that ran and has no output among the inputs.
    pub fn add_to(&mut self, jobs: &mut Vec<Job>) {
        let named: FxHashSet<_> = jobs.iter().map(|job| job.id.clone()).collect();
        for job in jobs.iter_mut() {
            let stated = job.stated_id.take().map(|id| self.canonical(id)).filter(|id| !named.contains(id));
            if let Some(id) = stated.filter(|id| job.id.numbers().is_none() && self.jobs.contains_key(id)) {
                job.id = id;
            }
            if let Some(records) = self.jobs.remove(&job.id) {
                add_records(job, &records);
            }
        }
        for (id, records) in std::mem::take(&mut self.jobs) {
            let never_ran =
                |record: &Record| record.value.state == State::Cancelled && record.value.hosts.is_empty();
            if !records.iter().all(never_ran) {
                let mut job = Job::unseen(id);
                add_records(&mut job, &records);
                jobs.push(job);
            }
        }
    }
}

fn add_records(job: &mut Job, records: &[Record]) {
    let Some(last) = records.last().map(|record| &record.value) else { return };
    let places = match_attempts(&job.attempts, records);
    let mut attempts = Vec::new();
    let mut runs = std::mem::take(&mut job.attempts).into_iter().zip(places).peekable();
    for (place, record) in records.iter().enumerate() {
        attempts.extend(std::iter::from_fn(|| runs.next_if(|(_, own)| own.is_none())).map(|(run, _)| run));
        let mut own: Vec<_> =
            std::iter::from_fn(|| runs.next_if(|(_, own)| *own == Some(place))).map(|(run, _)| run).collect();
        if own.is_empty() {
            own.push(Attempt::unseen());
        }
        let is_alone = own.len() == 1;
        own.iter_mut().for_each(|attempt| add_hosts_and_times(attempt, &record.value, is_alone));
        let has_failed = own.iter().any(Attempt::has_failed);
        if let Some(attempt) = own.last_mut() {
            add_ending(job, attempt, record, has_failed);
        }
        attempts.extend(own);
    }
    attempts.extend(runs.map(|(run, _)| run));

    let span = Span::joined(records.iter().filter_map(|record| span_of(&record.value)));
    let seconds = records.iter().filter_map(|record| record.value.seconds).reduce(u64::saturating_add);
    job.hosts = sorted(attempts.iter().flat_map(|attempt| attempt.hosts.iter().cloned()).collect());
    job.ending = attempts.last().map_or(job.ending, |attempt| attempt.ending);
    job.attempts = attempts;
    job.start = span.map(|span| span.start).or(job.start);
    job.end = last.end.or(job.end).or(last.start);
    job.gpus = last.gpus.or(job.gpus);
    job.gpu_hours = gpu_hours(job.gpus, seconds).or(job.gpu_hours);
    job.name.clone_from(&last.name);
    job.user.clone_from(&last.user);
    job.partition.clone_from(&last.partition);
    if let Some(name) = &last.name {
        job.program = Some(format!("{}/{}", last.user.as_deref().unwrap_or_default(), stems::program(name)));
    }
}

/// For each run of the output, its record. Both may lack earlier attempts, so they are counted from the end.
fn match_attempts(runs: &[Attempt], records: &[Record]) -> Vec<Option<usize>> {
    let is_on =
        |run: &Attempt, record: &Record| run.hosts.iter().all(|host| record.value.hosts.contains(host));
    let hosts_compare =
        runs.iter().any(|run| !run.hosts.is_empty() && records.iter().any(|own| is_on(run, own)));
    let mut places = vec![None; runs.len()];
    let mut latest = records.len() - 1;
    for (index, run) in runs.iter().enumerate().rev() {
        // It has a record to itself while enough are left for the runs before it.
        let unused = if index + 1 < runs.len() && latest > index { latest - 1 } else { latest };
        let fits = |place: &usize| !hosts_compare || is_on(run, &records[*place]);
        places[index] = (0..=unused).rev().chain([latest]).find(fits);
        latest = places[index].unwrap_or(latest);
    }
    places
}

fn span_of(row: &SacctRow) -> Option<Span> {
    let start = row.start.or(row.end)?;
    Some(Span { start, end: row.end.unwrap_or(start) })
}

fn add_hosts_and_times(attempt: &mut Attempt, row: &SacctRow, is_alone: bool) {
    if !row.hosts.is_empty() {
        attempt.hosts = sorted(row.hosts.clone());
        attempt.lists_hosts = true;
    }
    attempt.span = span_of(row).or(attempt.span);
    if is_alone {
        attempt.seconds = row.seconds.or(attempt.seconds);
    }
}

/// `has_failed` says that the output shows a failure during this record.
fn add_ending(job: &mut Job, attempt: &mut Attempt, record: &Record, has_failed: bool) {
    let row = &record.value;
    let was_stopped = matches!(attempt.ending, Ending::Cancelled | Ending::TimeLimit | Ending::Preempted);
    let is_news = match row.state {
        State::Failed => !has_failed && !was_stopped,
        State::OutOfMemory | State::NodeFailed => attempt.outcome != Outcome::Explained,
        _ => false,
    };
    attempt.ending = match (attempt.ending, row.state) {
        _ if is_news => Ending::Failed,
        (Ending::Failed, _) => Ending::Failed,
        (_, State::Completed) => Ending::Completed,
        (Ending::Completed, _) => Ending::Completed,
        (_, State::Cancelled) => Ending::Cancelled,
        (_, State::TimeLimit) => Ending::TimeLimit,
        (_, State::Preempted) => Ending::Preempted,
        (Ending::Unknown, State::Failed | State::OutOfMemory | State::NodeFailed) => Ending::Failed,
        (ending, _) => ending,
    };
    if is_news {
        add_failure(job, attempt, failure(record));
    } else if row.state == State::Completed && !has_failed && job.verdict == Verdict::Inconclusive {
        let gpus = row.gpus.unwrap_or(0) / row.hosts.len().max(1) as u32;
        let used = |host: &_| Use { host: Clone::clone(host), gpus, rdma: false, gdr: false };
        attempt.uses = if gpus > 0 { attempt.hosts.iter().map(used).collect() } else { Vec::new() };
    }
}

fn add_failure(job: &mut Job, attempt: &mut Attempt, finding: Finding) {
    attempt.outcome = Outcome::of_failure(&finding);
    attempt.faults.extend(Fault::all_in(&finding));
    attempt.uses.clear();
    job.drain =
        sorted(job.drain.iter().chain(attempt.faults.iter().map(|fault| &fault.host)).cloned().collect());
    job.rules = distinct([finding.rule].into_iter().chain(job.rules.iter().copied()));
    // The output's own words say more than the same rule's from here, and than a bare exit status.
    let says_less = job.root_cause == Some(finding.rule) && finding.hosts.is_empty();
    if !says_less && (job.root_cause.is_none() || finding.owner != Owner::Unknown) {
        job.verdict = Verdict::Failed;
        job.root_cause = Some(finding.rule);
        job.fingerprint = Some(finding.rule.into());
        job.owner = Some(finding.owner);
        job.retry = finding.retry;
        job.summary = Some(finding.summary.clone());
        job.evidence = finding.evidence.first().cloned();
    }
    if let Some(findings) = &mut job.findings {
        findings.insert(0, finding);
    }
}

/// What `analyze` would make of the same news in the scheduler's own lines.
fn failure(Cited { value: row, evidence }: &Record) -> Finding {
    let error = |rule, owner, confidence, summary: String| {
        Finding::new(rule, owner, Severity::Error, confidence, summary).cite([evidence.clone()])
    };
    match row.state {
        State::NodeFailed => {
            let only = if let [only] = &row.hosts[..] { Some(only) } else { None };
            let host = row.failed_host.as_ref().or(only);
            let node = host.map_or("a node", |host| host.as_str());
            error("node-failed", Owner::Host, Confidence::Certain, format!("the scheduler reports that {node} failed"))
                .fix("`sinfo -R` gives the node and the reason; `journalctl -k -b -1` there shows why it went down")
                .retry(Retry::Yes)
                .blame_hosts(host.cloned())
        }
        State::OutOfMemory => {
            let summary = "the job was killed for using too much host memory".into();
            error("host-out-of-memory", Owner::Application, Confidence::Certain, summary)
                .fix("ask for more memory, or use less")
                .retry(Retry::No)
        }
        _ => {
            let how = match row.exit {
                Some((_, signal @ 1..)) => format!("died of {}", Signal(signal)),
                Some((status @ 1.., _)) => format!("exited with status {status}"),
                _ => "failed".into(),
            };
            error("rank-died", Owner::Unknown, Confidence::Possible, format!("the job's script {how}"))
                .detail("only sacct shows it; the error itself is not among the inputs")
                .fix("give the job's standard error too")
                .retry(Retry::Unknown)
        }
    }
}
