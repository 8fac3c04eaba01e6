//! Finds a date and a time in a line.
//!
//! It is written by hand because a regular expression took most of a small job's time (benchmark: `real-shaped jobs`).

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// The year or 0, the month, day, hour, minute and second of the first clock that follows a date.
pub(super) fn first(text: &[u8]) -> Option<[u32; 6]> {
    memchr::memchr_iter(b':', text).find_map(|colon| {
        let (before, rest) = text.split_at(colon.checked_sub(2)?);
        let (&[h, hh, _, m, mm, b':', s, ss], after) = rest.split_first_chunk()? else { return None };
        let [hour, minute, second] = [number(&[h, hh])?, number(&[m, mm])?, number(&[s, ss])?];
        let [year, month, day] = date_with_year(before).or_else(|| {
            let [month, day] = month_and_day(before.strip_suffix(b" ")?)?;
            Some([year_after(after).unwrap_or(0), month, day])
        })?;
        Some([year, month, day, hour, minute, second])
    })
}

/// ISO 8601 and its kin, at the end of `text`.
fn date_with_year(text: &[u8]) -> Option<[u32; 3]> {
    match *text {
        [.., b'2', b'0', y, yy, b'-' | b'/', m, mm, b'-' | b'/', d, dd, b'T' | b'_' | b',' | b' ' | b'-'] => {
            Some([2000 + number(&[y, yy])?, number(&[m, mm])?, number(&[d, dd])?])
        }
        _ => None,
    }
}

/// glog's and c10's `E0314`, vLLM's `03-14`, or syslog's and `date`'s `Mar 14`, at the end of `text`.
fn month_and_day(text: &[u8]) -> Option<[u32; 2]> {
    let (rest, word) = last_word(text);
    match word {
        [b'I' | b'W' | b'E' | b'F', month @ .., d, dd] if month.len() <= 2 => {
            Some([number(month)?, number(&[*d, *dd])?])
        }
        [_, _] if rest.ends_with(b"-") => {
            let (_, month) = last_word(&rest[..rest.len() - 1]);
            if month.len() == 2 { Some([number(month)?, number(word)?]) } else { None }
        }
        [_] | [_, _] => {
            let (_, name) = last_word(rest.trim_ascii_end());
            Some([MONTHS.iter().position(|month| month.as_bytes() == name)? as u32 + 1, number(word)?])
        }
        _ => None,
    }
}

/// `date` prints the year last, perhaps after a zone.
fn year_after(text: &[u8]) -> Option<u32> {
    let mut words = text.strip_prefix(b" ")?.split(|&byte| byte == b' ');
    let first = words.next()?;
    let is_zone = (3..=4).contains(&first.len()) && first.iter().all(u8::is_ascii_uppercase);
    let word = if is_zone { words.next()? } else { first };
    let year = word.split(|byte| !is_in_word(byte)).next()?;
    if matches!(year, [b'2', b'0', _, _]) { number(year) } else { None }
}

fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().rposition(|byte| !is_in_word(byte)).map_or(0, |before| before + 1))
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn number(digits: &[u8]) -> Option<u32> {
    let is_number = (1..=4).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_number.then(|| digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
}
