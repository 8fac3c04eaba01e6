//! Reads Slurm host lists.

use super::{HostName, ParseError};

const MOST_HOSTS: usize = 1 << 17;

/// The hosts of `gpu[001-064,070],rack[1-2]n[1-4],login1`, each cut at its first dot.
pub fn expand_hosts(list: &str) -> Result<Vec<HostName>, ParseError> {
    let invalid = || ParseError::new(list, "a list of 1 to 131072 hosts such as gpu[01-04,07],login1");
    let mut in_brackets = false;
    let entries = list.split(|c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    let mut hosts = Vec::new();
    for entry in entries.filter(|entry| !entry.is_empty()) {
        let names = expand(entry, MOST_HOSTS - hosts.len()).ok_or_else(invalid)?;
        hosts.extend(names.iter().map(|name| HostName::short(name)));
    }
    if hosts.is_empty() { Err(invalid()) } else { Ok(hosts) }
}

fn expand(mut entry: &str, most: usize) -> Option<Vec<String>> {
    let is_plain =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let mut names = vec![String::new()];
    while let Some((stem, rest)) = entry.split_once('[') {
        if !is_plain(stem) || names[0].len() >= 256 {
            return None;
        }
        let (ranges, rest) = rest.split_once(']')?;
        let numbers = numbers(ranges, most / names.len())?;
        names =
            names.iter().flat_map(|start| numbers.iter().map(move |n| format!("{start}{stem}{n}"))).collect();
        entry = rest;
    }
    let fits = is_plain(entry) && names.len() <= most && (names.len() == 1 || entry.len() < 256);
    fits.then(|| names.into_iter().map(|start| start + entry).collect())
}

/// Each number is as wide as the start of its range.
fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len();
        let first = first.parse::<u32>().ok()?;
        let last = last.parse::<u32>().ok()?;
        if width > 10 || last.checked_sub(first)? as usize >= most - numbers.len() {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_width_and_multiply() {
        let hosts = expand_hosts("gpu[08-10,7],r[1-2]n[1,3] login.example.org").unwrap();
        let names: Vec<_> = hosts.iter().map(HostName::as_str).collect();
        assert_eq!(names.join(" "), "gpu08 gpu09 gpu10 gpu7 r1n1 r1n3 r2n1 r2n3 login");
    }

    #[test]
    fn broken_and_absurd_lists_are_refused() {
        for list in ["", "gpu[", "gpu]", "gpu[]", "gpu[3-1]", "gpu*", "n[0-4000000000]", "a[0-999]b[0-999]"] {
            assert!(expand_hosts(list).is_err(), "{list}");
        }
    }
}
