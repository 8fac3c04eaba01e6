//! When a job ran, and how its output's own clock tells that.

use std::io::{self, Read};

use memchr::memchr2_iter;

use super::job::Job;
use crate::types::Time;

/// A logger's time starts its line, or follows a launcher's prefix. A later one is about something else.
const STAMP_WITHIN: usize = 64;
const TAIL_BYTES: usize = 16 << 10;
/// No job runs longer, so an earlier time is that of a build or a checkpoint.
const LONGEST_JOB_SECONDS: i64 = 60 * 86_400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    /// From the earliest to the latest of one job's times.
    pub fn over(times: impl IntoIterator<Item = Time>) -> Option<Self> {
        Self::within(times, LONGEST_JOB_SECONDS)
    }

    /// The same for the times of many jobs.
    pub fn of_jobs(jobs: &[Job]) -> Option<Self> {
        Self::within(jobs.iter().flat_map(|job| [job.start, job.end]).flatten(), i64::MAX)
    }

    fn within(times: impl IntoIterator<Item = Time>, seconds: i64) -> Option<Self> {
        let times: Vec<_> = times.into_iter().collect();
        let origin = times.iter().copied().max_by_key(|time| time.year())?;
        let end = times.iter().copied().max_by_key(|time| (time.seconds_after(origin), time.year()))?;
        let plausible = times.into_iter().filter(|&time| end.seconds_after(time) <= seconds);
        let start = plausible.max_by_key(|&time| (end.seconds_after(time), time.year()))?;
        Some(Self { start: start.dated_as(origin), end: end.dated_as(origin) })
    }

    pub fn joined(spans: impl IntoIterator<Item = Self>) -> Option<Self> {
        Self::over(spans.into_iter().flat_map(|span| [span.start, span.end]))
    }

    pub fn seconds(self) -> u64 {
        self.end.seconds_after(self.start).max(0) as u64
    }
}

/// The first and the last time that a stream's lines start with, found as it is read.
pub struct Clock<'r> {
    reader: &'r mut dyn Read,
    first: Option<Time>,
    tail: Vec<u8>,
}

impl<'r> Clock<'r> {
    pub fn new(head: &[u8], reader: &'r mut dyn Read) -> Self {
        Self { reader, first: first_stamp(head), tail: Vec::new() }
    }

    pub fn span(&self) -> Option<Span> {
        let last = last_stamp(&self.tail);
        Span::over(self.first.into_iter().chain(last))
    }
}

impl Read for Clock<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        let fresh = &buffer[read.saturating_sub(TAIL_BYTES)..read];
        self.tail.drain(..(self.tail.len() + fresh.len()).saturating_sub(TAIL_BYTES));
        self.tail.extend_from_slice(fresh);
        Ok(read)
    }
}

fn first_stamp(text: &[u8]) -> Option<Time> {
    let mut start = 0;
    let mut ends = memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    ends.find_map(|end| stamp(&text[std::mem::replace(&mut start, end + 1)..end]))
}

fn last_stamp(text: &[u8]) -> Option<Time> {
    let mut end = text.len() + 1;
    let mut starts = memchr2_iter(b'\n', b'\r', text).rev().map(|before| before + 1).chain([0]);
    starts.find_map(|start| stamp(&text[start..std::mem::replace(&mut end, start) - 1]))
}

fn stamp(line: &[u8]) -> Option<Time> {
    Time::find(&line[..line.len().min(STAMP_WITHIN)])
}

/// By their ends. A job with no time follows the one with the next lower id.
pub fn sort_by_time(jobs: &mut Vec<Job>) {
    jobs.sort_by(|a, b| a.id.cmp(&b.id));
    let Some(origin) = jobs.iter().filter_map(|job| job.end).max_by_key(|time| time.year()) else { return };
    let mut seconds = i64::MIN;
    let mut timed = Vec::with_capacity(jobs.len());
    for job in jobs.drain(..) {
        seconds = job.end.map_or(seconds, |end| end.seconds_after(origin));
        timed.push((seconds, job));
    }
    timed.sort_by_key(|(seconds, _)| *seconds);
    jobs.extend(timed.into_iter().map(|(_, job)| job));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(log: &str) -> String {
        let mut reader = log.as_bytes();
        let mut clock = Clock::new(log.as_bytes(), &mut reader);
        io::copy(&mut clock, &mut io::sink()).unwrap();
        clock.span().map(|span| format!("{} to {}", span.start, span.end)).unwrap_or_default()
    }

    #[test]
    fn the_first_and_last_stamps_count_and_lend_each_other_their_year() {
        let log = format!(
            "hello\n[2025-12-31 23:00:00] start\n{}E0101 02:00:00 failed\nbye",
            "step\n".repeat(9000)
        );
        assert_eq!(span(&log), "2025-12-31 23:00:00 to 2026-01-01 02:00:00");
    }

    #[test]
    fn a_time_of_something_else_is_no_start() {
        assert_eq!(
            span("built 2021-01-05 10:00:00\n2026-03-02 10:00:00 a\n"),
            "2026-03-02 10:00:00 to 2026-03-02 10:00:00"
        );
        assert_eq!(span(&format!("{} 2026-03-02 10:00:00\n", "x".repeat(80))), "");
    }
}
