//! A time of day as a log prints it: with no zone, and often with no year.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use jiff::civil::DateTime;

use super::{ParseError, serde_as_text, stamp};

/// Stands for a year that is not printed. It is a leap year, so every date exists in it.
const NO_YEAR: i16 = 2000;
/// Of the hour, the minute and the second.
const CLOCK_BITS: u32 = 17;

/// Packed into 32 bits, since every kept line has one: years since 2000, month, day, hour, minute, second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Time(NonZeroU32);

impl Time {
    /// The first time that `text` states.
    pub fn find(text: &[u8]) -> Option<Self> {
        let [year, month, day, hour, minute, second] = stamp::first(text)?;
        Self::packed([year.saturating_sub(NO_YEAR as u32), month, day, hour, minute, second])
    }

    /// Nothing outside the years 2001 to 2063.
    pub fn of(time: DateTime) -> Option<Self> {
        let years = u32::try_from(time.year() - NO_YEAR).ok().filter(|&years| years > 0)?;
        Self::in_years(years, time)
    }

    /// What a clock in this machine's zone showed.
    pub fn local(instant: jiff::Timestamp) -> Option<Self> {
        Self::of(jiff::tz::TimeZone::system().to_datetime(instant))
    }

    pub fn plus(self, seconds: i64) -> Option<Self> {
        let own = self.in_year(self.year().unwrap_or(NO_YEAR))?;
        let later = own.checked_add(jiff::SignedDuration::from_secs(seconds)).ok()?;
        if self.year().is_some() { Self::of(later) } else { Self::in_years(0, later) }
    }

    /// With the year that brings it nearest to `other`, if it has none of its own.
    pub fn dated_as(self, other: Self) -> Self {
        if self.year().is_some() { self } else { other.plus(self.seconds_after(other)).unwrap_or(self) }
    }

    fn in_years(years: u32, time: DateTime) -> Option<Self> {
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u32);
        Self::packed([years, month, day, hour, minute, second])
    }

    fn packed(parts: [u32; 6]) -> Option<Self> {
        let mut parts = parts.into_iter().zip([6, 4, 5, 5, 6, 6]);
        let bits =
            parts.try_fold(0, |bits, (part, width)| (part < 1 << width).then(|| bits << width | part))?;
        Some(Self(NonZeroU32::new(bits)?))
            .filter(|time| time.in_year(time.year().unwrap_or(NO_YEAR)).is_some())
    }

    pub fn year(self) -> Option<i16> {
        Some(NO_YEAR + (self.0.get() >> 26) as i16).filter(|&year| year != NO_YEAR)
    }

    /// Negative if this is the earlier one. Where a year is not printed, the nearer reading is taken.
    pub fn seconds_after(self, other: Self) -> i64 {
        let own = self.0.get();
        let others = other.0.get();
        if own >> CLOCK_BITS == others >> CLOCK_BITS {
            let seconds =
                |bits: u32| i64::from((bits >> 12 & 31) * 3600 + (bits >> 6 & 63) * 60 + (bits & 63));
            return seconds(own) - seconds(others);
        }
        let between =
            |own: i16, others: i16| Some(self.in_year(own)?.duration_since(other.in_year(others)?).as_secs());
        let known = self.year().or(other.year()).unwrap_or(NO_YEAR);
        let readings = [0, -1, 1].into_iter().filter_map(|shift| match (self.year(), other.year()) {
            (Some(own), Some(others)) => between(own, others),
            (Some(own), None) => between(own, own + shift),
            (None, _) => between(known + shift, known),
        });
        readings.min_by_key(|seconds| seconds.abs()).unwrap_or_default()
    }

    fn in_year(self, year: i16) -> Option<DateTime> {
        let part = |shift: u32, width: u32| (self.0.get() >> shift & ((1 << width) - 1)) as i8;
        DateTime::new(year, part(22, 4), part(17, 5), part(12, 5), part(6, 6), part(0, 6), 0).ok()
    }
}

/// `2025-03-14 09:12:44`, or `03-14 09:12:44`.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let form = if self.year().is_some() { "%Y-%m-%d %H:%M:%S" } else { "%m-%d %H:%M:%S" };
        let time = self.in_year(self.year().unwrap_or(NO_YEAR)).ok_or(fmt::Error)?;
        time.strftime(form).fmt(f)
    }
}

impl FromStr for Time {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::find(text.as_bytes()).ok_or_else(|| ParseError::new(text, "a time such as 2025-03-14 09:12:44"))
    }
}

serde_as_text!(Time);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loggers_forms_are_read() {
        for (line, time) in [
            ("*** JOB 8 CANCELLED AT 2025-03-14T07:40:19 ***", "2025-03-14 07:40:19"),
            ("[rank1]:[E304 09:22:58.003 ProcessGroupNCCL.cpp:2168]", "03-04 09:22:58"),
            ("W1225 11:39:06.343000 4713 run.py:851]", "12-25 11:39:06"),
            ("(Worker pid=5) ERROR 03-09 10:14:52 [core.py:866]", "03-09 10:14:52"),
            ("Mar  4 09:12:42 gpu02 kernel:", "03-04 09:12:42"),
            ("[Tue Mar  4 09:12:42 2025] NVRM:", "2025-03-04 09:12:42"),
        ] {
            assert_eq!(line.parse::<Time>().unwrap().to_string(), time);
        }
        assert!("2025-02-30 10:00:00".parse::<Time>().is_err());
        assert!("265/11206 [13:41:09<566:25:39]".parse::<Time>().is_err());
    }

    #[test]
    fn a_time_with_no_year_is_taken_as_the_nearer_one() {
        let time = |text: &str| text.parse::<Time>().unwrap();
        assert_eq!(time("01-01 00:00:10").seconds_after(time("2025-12-31 23:59:50")), 20);
        assert_eq!(time("12-31 23:59:50").seconds_after(time("01-01 00:00:10")), -20);
    }
}
