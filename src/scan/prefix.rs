//! Reads `host:pid:tid [device]` backwards from `NCCL INFO`, which skips whatever a launcher put first.

use memchr::{memmem, memrchr_iter};
use serde::{Deserialize, Serialize};

use super::{Device, Span, ThreadId};
use crate::types::digits::{Digits, Name, Window};

/// The longest name that NCCL prints is shorter.
const LONGEST_HOST: usize = 255;
/// A plugin's location may be a whole C++ signature.
const LONGEST_LOCATION: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Info,
    Warn,
    Attn,
    Diag,
    Trace,
    Call,
}

/// `NCCL INFO ` and its kin.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub at: usize,
    pub message: usize,
    pub level: Level,
}

impl Mark {
    pub const LENGTH: usize = "NCCL INFO ".len();

    pub fn find(nccl: &memmem::Finder<'_>, text: &[u8], mut from: usize) -> Option<Self> {
        loop {
            let at = from + nccl.find(&text[from..])?;
            from = at + 5;
            let level = match text[from..].first_chunk() {
                Some(b"INFO ") => Level::Info,
                Some(b"WARN ") => Level::Warn,
                Some(b"ATTN ") => Level::Attn,
                Some(b"DIAG ") => Level::Diag,
                Some(b"CALL ") => Level::Call,
                Some(b"TRACE") => Level::Trace,
                _ => continue,
            };
            return Some(Self { at, message: at + Self::LENGTH, level });
        }
    }
}

/// Where the parts of a prefix stand. One that is lost has an empty host at the mark.
#[derive(Debug, Clone, Copy, Default)]
pub struct Prefix {
    pub start: usize,
    pub host_end: usize,
    pid: Span,
    thread: Span,
    device: Span,
    pub location: Span,
}

/// Where a prefix has its numbers, counted from the start of its host.
#[derive(Debug, Clone, Copy)]
pub struct Ids {
    host: Name,
    pid: Name,
    thread: Option<Digits>,
    device: Option<Digits>,
}

impl Ids {
    /// Hashes of `host` and of `host:pid`.
    #[inline(always)]
    pub fn host_and_process(&self, prefix: &Window) -> (u64, u64) {
        let host = self.host.hash(0, prefix);
        (host, self.pid.hash(host, prefix))
    }

    #[inline(always)]
    pub fn thread(&self, prefix: &Window) -> ThreadId {
        ThreadId::new(self.thread.as_ref().map_or(0, |digits| digits.decimal(prefix) as u32))
    }

    #[inline(always)]
    pub fn device(&self, prefix: &Window) -> Option<Device> {
        Device::new(self.device.as_ref()?.small_decimal(prefix) as u32)
    }
}

impl Prefix {
    /// Nothing if the prefix is lost.
    pub fn ids(&self) -> Option<Ids> {
        let digits = |span: Span| {
            Digits::at((span.start as usize).checked_sub(self.start)?..span.end as usize - self.start)
        };
        (self.pid.start < self.pid.end).then(|| Ids {
            host: Name::at(0..self.host_end - self.start),
            pid: Name::at(self.pid.start as usize - self.start..self.pid.end as usize - self.start),
            thread: digits(self.thread),
            device: digits(self.device),
        })
    }

    /// Looks no further back than `floor`.
    pub fn read(text: &[u8], floor: usize, mark: Mark) -> Self {
        let before = |end: usize| Backwards { text: &text[..end], floor };
        let read = || match mark.level {
            Level::Call => before(mark.at).byte(b' ')?.ids(true),
            Level::Diag => before(mark.at).byte(b' ')?.ids(false),
            _ => before(mark.at).ids_and_device().or_else(|| {
                let earliest = floor.max(mark.at.saturating_sub(LONGEST_LOCATION));
                let mut ends = memrchr_iter(b']', &text[earliest..mark.at]).map(|end| earliest + end + 2);
                ends.find_map(|end| {
                    let prefix = (end < mark.at).then(|| before(end).ids_and_device())??;
                    Some(Self { location: Span::new(end..mark.at - 1), ..prefix })
                })
            }),
        };
        read().unwrap_or_else(|| Self::lost(text, floor, mark))
    }

    /// Whoever cuts or masks the host and the ids often leaves a warning's `file:line`.
    fn lost(text: &[u8], floor: usize, mark: Mark) -> Self {
        let location = || {
            let end = Backwards { text: &text[..mark.at], floor }.byte(b' ')?;
            let file = end.digits().map_or(end, |(_, rest)| rest).byte(b':')?.text;
            let is_path = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
            let start =
                file.len() - file[floor..].iter().rev().take(LONGEST_LOCATION).take_while(is_path).count();
            [&b".cc"[..], b".h", b".cpp", b".c", b".cu"]
                .iter()
                .any(|end| file.ends_with(end))
                .then_some(start..end.text.len())
        };
        let location = if mark.level == Level::Warn { location() } else { None };
        match location {
            Some(place) => Self {
                start: place.start,
                host_end: place.start,
                location: Span::new(place),
                ..Self::default()
            },
            None => Self { start: mark.at, host_end: mark.at, ..Self::default() },
        }
    }
}

/// What is still unread: `text[floor..]`, taken from its end.
#[derive(Clone, Copy)]
struct Backwards<'a> {
    text: &'a [u8],
    floor: usize,
}

impl<'a> Backwards<'a> {
    fn last(self) -> Option<u8> {
        if self.text.len() > self.floor { self.text.last().copied() } else { None }
    }

    fn without(self, count: usize) -> Self {
        Self { text: &self.text[..self.text.len() - count], ..self }
    }

    fn byte(self, wanted: u8) -> Option<Self> {
        (self.last()? == wanted).then(|| self.without(1))
    }

    fn digits(self) -> Option<(Span, Self)> {
        let count = self.text[self.floor..].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        (1..=10)
            .contains(&count)
            .then(|| (Span::new(self.text.len() - count..self.text.len()), self.without(count)))
    }

    fn ids_and_device(self) -> Option<Prefix> {
        let (device, rest) = self.byte(b' ')?.byte(b']')?.digits()?;
        // Before CUDA starts, the device may be -1 or garbage.
        let (device, rest) = rest.byte(b'-').map_or((device, rest), |rest| (Span::default(), rest));
        Some(Prefix { device, ..rest.byte(b'[')?.byte(b' ')?.ids(true)? })
    }

    fn ids(self, with_thread: bool) -> Option<Prefix> {
        let (thread, rest) = if with_thread {
            self.digits().and_then(|(id, rest)| Some((id, rest.byte(b':')?)))?
        } else {
            (Span::default(), self)
        };
        let (pid, rest) = rest.digits()?;
        let rest = rest.byte(b':')?;
        let name = rest.text[rest.floor..].iter().rev().take(LONGEST_HOST);
        let length =
            name.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')).count();
        let length = length + rest.without(length).mask_length(&rest.text[rest.text.len() - length..]);
        let host_end = rest.text.len();
        let start =
            host_end - length + rest.without(length).glued_clock_digits(&rest.text[host_end - length..]);
        (start < host_end).then(|| Prefix { start, host_end, pid, thread, ..Prefix::default() })
    }

    /// People mask a name, or its start, as `<host>`, `[node]` or `****`. `rest` is what they left of it.
    fn mask_length(self, rest: &[u8]) -> usize {
        let before = self.text[self.floor..].iter().rev().take(LONGEST_HOST - rest.len());
        let opened_by = |opener| before.clone().position(|&byte| byte == opener).map_or(0, |at| at + 1);
        match self.last() {
            _ if rest.first().is_some_and(u8::is_ascii_alphanumeric) => 0,
            Some(b'>') => opened_by(b'<'),
            Some(b']') => opened_by(b'['),
            _ => before.take_while(|&&byte| byte == b'*').count(),
        }
    }

    /// `NCCL_DEBUG_TIMESTAMP_FORMAT` may end in seconds or their fraction with no separator before the host.
    fn glued_clock_digits(self, name: &'a [u8]) -> usize {
        if !name.first().is_some_and(u8::is_ascii_digit) {
            return 0;
        }
        let digits = name.iter().take_while(|byte| byte.is_ascii_digit()).count();
        match self.text[self.floor..] {
            _ if digits == name.len() => 0,
            [.., b':', b'0'..=b'9', b'0'..=b'9', b'.'] => digits,
            [.., b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':'] if digits >= 2 => 2,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let text = line.as_bytes();
        let prefix = Prefix::read(text, 0, Mark::find(&memmem::Finder::new("NCCL "), text, 0).unwrap());
        let host = &line[prefix.start..prefix.host_end];
        let location = String::from_utf8_lossy(prefix.location.of(text));
        let ids = prefix.ids();
        let window = crate::types::digits::window_of(&text[prefix.start..]);
        format!(
            "{host} {:?} {} {:?} {location}",
            str::from_utf8(prefix.pid.of(text)).unwrap().parse::<u32>().ok(),
            ids.map_or(0, |ids| ids.thread(&window).get()),
            ids.and_then(|ids| ids.device(&window)).map(Device::index)
        )
    }

    #[test]
    fn every_level_has_its_own_shape() {
        assert_eq!(read("[1,0]<stdout>:n-1:25:26 [3] NCCL INFO x"), "n-1 Some(25) 26 Some(3) ");
        assert_eq!(read("n1:2:3 [-1] f(a[], b):46 NCCL WARN x"), "n1 Some(2) 3 None f(a[], b):46");
        assert_eq!(read("n1:2:3 NCCL CALL f()"), "n1 Some(2) 3 None ");
        assert_eq!(read("n1:2 NCCL DIAG x"), "n1 Some(2) 0 None ");
    }

    #[test]
    fn a_clock_is_not_part_of_the_host() {
        assert_eq!(read("12:00:01.123n1:2:3 [0] NCCL INFO x"), "n1 Some(2) 3 Some(0) ");
        assert_eq!(read("12:00:01n1:2:3 [0] NCCL INFO x"), "n1 Some(2) 3 Some(0) ");
    }

    #[test]
    fn a_lost_prefix_names_nobody() {
        assert_eq!(read("3 [0] NCCL INFO x"), " None 0 None ");
        assert_eq!(read("n1:PID:TID [0] misc/a.cc:7 NCCL WARN x"), " None 0 None misc/a.cc:7");
    }
}
