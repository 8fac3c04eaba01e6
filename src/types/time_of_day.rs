//! The time of one of NCCL's own lines, finely enough to tell which rank made a call last.

use std::num::NonZeroU32;

const TICK_MICROS: u64 = 100;
const TICKS_A_DAY: u32 = 864_000_000;

/// Tenths of a millisecond since midnight, plus one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeOfDay(NonZeroU32);

impl TimeOfDay {
    pub fn from_ticks(ticks: u32) -> Option<Self> {
        if ticks < TICKS_A_DAY { NonZeroU32::new(ticks + 1).map(Self) } else { None }
    }

    pub fn ticks(self) -> u32 {
        self.0.get() - 1
    }

    /// The time with which `text` ends, as `NCCL_DEBUG_TIMESTAMP_FORMAT="[%F %T.%6f] "` prints it. Whole seconds
    /// are of no use.
    #[inline]
    pub fn ending(text: &[u8]) -> Option<Self> {
        let text = text.strip_suffix(b" ")?;
        let text = text.strip_suffix(b"]").unwrap_or(text);
        let digits = text.iter().rev().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        let (clock, fraction) = text.split_at(text.len() - digits);
        if digits < 3 {
            return None;
        }
        let &[h1, h0, b':', m1, m0, b':', s1, s0, b'.'] = clock.last_chunk()? else {
            return None;
        };
        let places = [h1, h0, m1, m0, s1, s0].into_iter().chain(fraction.iter().copied()).chain([b'0']);
        let mut ticks = 0;
        for (digit, base) in places.zip([3, 10, 6, 10, 6, 10, 10, 10, 10, 10]) {
            ticks = ticks * base + char::from(digit).to_digit(base)?;
        }
        Self::from_ticks(ticks)
    }

    /// From 0 up to a day.
    pub fn micros_since(self, other: Self) -> u64 {
        u64::from((self.ticks() + TICKS_A_DAY - other.ticks()) % TICKS_A_DAY) * TICK_MICROS
    }

    /// Negative if this is the earlier one. Across midnight, the nearer reading is taken.
    pub fn micros_after(self, other: Self) -> i64 {
        let after = self.micros_since(other);
        let before = other.micros_since(self);
        if after <= before { after as i64 } else { -(before as i64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_compared_across_midnight() {
        let time = |text: &str| TimeOfDay::ending(text.as_bytes());
        let late = time("[2026-12-25 23:59:59.950000] ").unwrap();
        let early = time("3: 00:00:00.150 ").unwrap();
        assert_eq!([early.micros_after(late), late.micros_after(early)], [200_000, -200_000]);
        assert_eq!([time("[2026-12-25 11:41:10] "), time("[25:00:00.000] "), time("\n")], [None; 3]);
    }
}
