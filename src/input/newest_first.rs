//! Turns round an export whose times fall, which is the default order of most log services.

use std::io::{self, Read};

use smallvec::SmallVec;

use super::blocks::lines;
use super::envelope::Envelope;
use crate::types::Time;

/// Such an export is held in memory.
const LARGEST: u64 = 1 << 30;
/// How many lines are looked at.
const LINES_WEIGHED: usize = 200;
const FALLS_FOR_A_RISE: usize = 10;

/// Whether the times that stand first in `head`'s records fall from record to record.
pub fn is_newest_first(head: &[u8]) -> bool {
    let mut falling = 0;
    let mut rising = 0;
    let mut previous = None;
    for (time, fraction) in lines(head).take(LINES_WEIGHED).filter_map(stamp) {
        let Some((earlier, earlier_fraction)) = previous.replace((time, fraction)) else { continue };
        let step = time.seconds_after(earlier).cmp(&0).then(fraction.cmp(earlier_fraction));
        falling += usize::from(step.is_lt());
        rising += usize::from(step.is_gt());
        if rising * FALLS_FOR_A_RISE >= LINES_WEIGHED {
            break;
        }
    }
    falling >= 3 && falling > rising * FALLS_FOR_A_RISE
}

/// A log service's own time, which has a year and stands first or under a key, and the digits of its fraction.
fn stamp(line: &[u8]) -> Option<(Time, &[u8])> {
    let keys: [&[u8]; 4] = [b"\"timestamp\"", b"\"@timestamp\"", b"\"time\"", b"\"date\""];
    let quotes: SmallVec<[_; 16]> = memchr::memchr_iter(b'"', line).collect();
    let start = keys
        .iter()
        .find_map(|key| quotes.iter().copied().find(|&at| line[at..].starts_with(key)))
        .unwrap_or(0);
    let field = &line[start..line.len().min(start + 48)];
    let time = Time::find(field).filter(|time| time.year().is_some())?;
    let fraction = field.split(|&byte| byte == b'.').nth(1).unwrap_or_default();
    Some((time, &fraction[..fraction.iter().take_while(|byte| byte.is_ascii_digit()).count()]))
}

/// The lines inside the export, last first. Each ends in a line feed.
pub fn reversed(head: &[u8], reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(LARGEST).read_to_end(&mut bytes)? as u64 == LARGEST {
        return Err(io::Error::other(
            "an export that starts with its newest line may hold 1 GiB; reverse it with `tac`",
        ));
    }
    let text = Envelope::detect(head).strip(&bytes, true).unwrap_or(bytes);
    let lines = text.strip_suffix(b"\n").unwrap_or(&text).rsplit(|&byte| byte == b'\n');
    Ok(lines.flat_map(|line| line.iter().chain(b"\n")).copied().collect())
}
