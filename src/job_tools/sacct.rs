//! Reads `sacct --parsable2`, in any column order.

use super::JobOutput;
use crate::reader::{Format, Reader, Row};
use crate::types::{HostName, InputKind, JobId, Time, expand_hosts};

pub(super) const FORMAT: Format<JobOutput> = Format::new::<Table>(&["JobID|", "JobIDRaw|", "|JobID"], 2);

/// sacct does not escape `|`, which users can put in these.
const FREE_TEXT: [&str; 5] = ["jobname", "submitline", "comment", "constraints", "workdir"];
const MOST_STRAY_SEPARATORS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Completed,
    Failed,
    OutOfMemory,
    NodeFailed,
    Cancelled,
    TimeLimit,
    /// Or requeued.
    Preempted,
    Pending,
    /// It runs, or the table does not say.
    Unfinished,
}

/// What a row is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// One attempt of a job, or its first component.
    Job,
    /// A later component of a heterogeneous job.
    Component,
    Step,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SacctRow {
    pub id: JobId,
    /// What `%j` is for a task of an array, or for a component.
    pub raw_id: Option<JobId>,
    pub part: Part,
    pub name: Option<String>,
    pub user: Option<String>,
    pub partition: Option<String>,
    pub state: State,
    /// The batch script's exit status, and the signal that ended it.
    pub exit: Option<(u8, u8)>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub seconds: Option<u64>,
    pub hosts: Vec<HostName>,
    pub failed_host: Option<HostName>,
    pub gpus: Option<u32>,
}

/// The header of a table, in lower case.
#[derive(Debug, Clone)]
pub struct SacctColumns(Vec<String>);

impl SacctColumns {
    pub fn from_header(line: &str) -> Option<Self> {
        let is_word = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let line = line.trim();
        if !line.contains("JobID") || !line.contains('|') || !line.split('|').all(is_word) {
            return None;
        }
        let columns = Self(line.split('|').map(str::to_ascii_lowercase).collect());
        columns.place("jobid").or(columns.place("jobidraw")).map(|_| columns)
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|own| own == name)
    }

    /// Nothing if the line is no row of this table.
    pub fn row(&self, line: &str) -> Option<SacctRow> {
        let cells: Vec<_> = line.trim().split('|').collect();
        let extra = cells.len().checked_sub(self.0.len()).filter(|&extra| extra <= MOST_STRAY_SEPARATORS)?;
        if extra == 0 {
            return self.read(|place| cells[place]);
        }
        // The stray separators are in one or two of the free texts. Only the right guess gives a row.
        let free: Vec<_> = FREE_TEXT.iter().filter_map(|name| self.place(name)).collect();
        let pairs = free.iter().flat_map(|&first| free.iter().map(move |&second| (first, second)));
        let mut guesses = pairs.flat_map(|pair| (0..=extra).rev().map(move |in_first| (pair, in_first)));
        guesses.find_map(|((first, second), in_first)| {
            let shift = |place| {
                usize::from(place > first) * in_first + usize::from(place > second) * (extra - in_first)
            };
            self.read(|place| cells[place + shift(place)])
        })
    }

    fn read<'l>(&self, at: impl Fn(usize) -> &'l str) -> Option<SacctRow> {
        let cell = |name: &str| {
            let text = at(self.place(name)?).trim();
            (!["", "Unknown", "None", "None assigned"].contains(&text)).then_some(text)
        };
        let state = if self.place("state").is_some() { state(cell("state")?)? } else { State::Unfinished };
        let (id, part) = id_and_part(cell("jobid").or(cell("jobidraw"))?)?;
        let hosts = |name| cell(name).and_then(|list| expand_hosts(list).ok()).unwrap_or_default();
        let exit = cell("exitcode").and_then(|text| text.split_once(':'));
        let start = cell("start").and_then(time);
        let end = cell("end").and_then(time);
        let by_clock = || u64::try_from(end?.seconds_after(start?)).ok();
        let seconds = cell("elapsedraw").and_then(|text| text.parse().ok());
        let seconds = seconds.or_else(|| duration(cell("elapsed")?)).or_else(by_clock);
        let shifted = |time: Option<Time>, sign: i64| time?.plus(sign * i64::try_from(seconds?).ok()?);
        Some(SacctRow {
            id,
            raw_id: cell("jobidraw").and_then(id_and_part).map(|(id, _)| id),
            part,
            name: cell("jobname").map(str::to_owned),
            user: cell("user").map(str::to_owned),
            partition: cell("partition").map(str::to_owned),
            state,
            exit: exit.and_then(|(status, signal)| Some((status.parse().ok()?, signal.parse().ok()?))),
            start: start.or(shifted(end, -1)),
            end: if self.place("end").is_some() { end } else { end.or(shifted(start, 1)) },
            seconds,
            hosts: if part == Part::Step { Vec::new() } else { hosts("nodelist") },
            failed_host: hosts("failednode").pop(),
            gpus: cell("alloctres").or(cell("reqtres")).and_then(gpus),
        })
    }
}

/// `4242`, `4242_7`, `4242+1`, `4242.batch`, or `4242_[8-9]` for the tasks that wait.
fn id_and_part(text: &str) -> Option<(JobId, Part)> {
    let (job, step) = text.split_once('.').unzip();
    let job = job.unwrap_or(text);
    let (job, component) = job.split_once('+').unwrap_or((job, "0"));
    let part = match (step, component) {
        (Some(_), _) => Part::Step,
        (None, "0") => Part::Job,
        (None, _) => Part::Component,
    };
    let id = JobId::from(job);
    (id.numbers().is_some() || (job.contains("_[") && id.without_task().numbers().is_some()))
        .then_some((id, part))
}

fn state(text: &str) -> Option<State> {
    Some(match text.split([' ', '+']).next().unwrap_or_default() {
        "COMPLETED" => State::Completed,
        "FAILED" | "SPECIAL_EXIT" => State::Failed,
        "OUT_OF_MEMORY" => State::OutOfMemory,
        "NODE_FAIL" | "BOOT_FAIL" => State::NodeFailed,
        "CANCELLED" => State::Cancelled,
        "TIMEOUT" | "DEADLINE" => State::TimeLimit,
        "PREEMPTED" | "REQUEUED" => State::Preempted,
        "PENDING" | "REVOKED" => State::Pending,
        "RUNNING" | "SUSPENDED" | "RESIZING" | "COMPLETING" | "CONFIGURING" | "STOPPED" => State::Unfinished,
        word if word.starts_with("REQUEUE_") => State::Preempted,
        _ => return None,
    })
}

/// ISO 8601, or the seconds of `SLURM_TIME_FORMAT=%s`.
fn time(text: &str) -> Option<Time> {
    match text.parse() {
        Ok(seconds) => Time::local(jiff::Timestamp::from_second(seconds).ok()?),
        Err(_) => text.parse().ok(),
    }
}

/// `[DAYS-][HH:]MM:SS`.
fn duration(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let seconds = clock.splitn(3, ':').try_fold(0, |sum, part| Some(sum * 60 + number(part)?))?;
    Some(number(days)? * 86_400 + seconds)
}

/// `cpu=96,gres/gpu:h100=8,gres/gpu=8,node=1`. A site that does not account for GPUs lists none.
fn gpus(resources: &str) -> Option<u32> {
    let counts = || {
        let entries = resources.split(',').filter_map(|entry| entry.split_once('='));
        entries.filter_map(|(name, count)| Some((name, count.parse::<u32>().ok()?)))
    };
    let typed = counts().filter(|(name, _)| name.starts_with("gres/gpu:")).map(|(_, count)| count);
    let total = counts().find(|(name, _)| *name == "gres/gpu").map(|(_, count)| count);
    total.or(typed.reduce(u32::saturating_add))
}

/// Keeps a table's lines, so that a summary has them too. Only `jobs` reads the rows.
#[derive(Default)]
struct Table(Option<SacctColumns>);

impl Reader<JobOutput> for Table {
    fn take(&mut self, row: &Row, out: &mut JobOutput) -> bool {
        if let Some(columns) = SacctColumns::from_header(row.text) {
            self.0 = Some(columns);
            return out.took(InputKind::Sacct, true);
        }
        self.0.as_ref().is_some_and(|columns| columns.row(row.text).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(header: &str, line: &str) -> SacctRow {
        SacctColumns::from_header(header).unwrap().row(line).unwrap()
    }

    #[test]
    fn columns_come_in_any_order_and_a_name_may_hold_the_separator() {
        let header = "State|JobName|NodeList|End|JobID|Elapsed|AllocTRES|";
        let line =
            "CANCELLED by 7|a|b|gpu[01-02]|2026-03-03T02:00:00|12_3|1-02:00:00|cpu=4,gres/gpu:h100=16|";
        let row = row(header, line);
        assert_eq!(
            (row.id.as_str(), row.state, row.hosts.len(), row.gpus),
            ("12_3", State::Cancelled, 2, Some(16))
        );
        assert_eq!(row.start.unwrap().to_string(), "2026-03-02 00:00:00");
    }

    #[test]
    fn two_columns_may_hold_the_separator() {
        let row =
            row("JobID|JobName|NodeList|State|SubmitLine|User", "12|a|b|n1|FAILED|sbatch --wrap a || b|ada");
        assert_eq!(
            (row.hosts[0].as_str(), row.state, row.user.as_deref()),
            ("n1", State::Failed, Some("ada"))
        );
    }

    #[test]
    fn steps_and_components_name_their_job() {
        let parts =
            ["12.batch", "12+1", "12+0", "12+1.0"].map(|id| row("JobID|State", &format!("{id}|FAILED")));
        assert!(parts.iter().all(|row| row.id.as_str() == "12"));
        assert_eq!(parts.map(|row| row.part), [Part::Step, Part::Component, Part::Job, Part::Step]);
    }

    #[test]
    fn other_lines_are_no_rows() {
        let columns = SacctColumns::from_header("JobID|State|End").unwrap();
        for line in ["12|FAILED", "total|FAILED|x", "12|FAILED|x|y", ""] {
            assert_eq!(columns.row(line), None, "{line}");
        }
        assert!(SacctColumns::from_header("| JobID | State |").is_none());
    }
}
