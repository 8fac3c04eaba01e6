//! Where a template found its fields.

use std::ops::Range;

use super::field::{Field, Fields, Shape};
use crate::text::lossy;
use crate::types::digits::{Digits, Window};

const FIELDS: usize = Field::ALL.len();
const _: () = assert!(FIELDS <= u64::BITS as usize, "`Progress::present` has one bit a field");
const SKIPS_NOTED: usize = 8;

/// What the last successful match captured. It holds places, not values, so it fits any line of the same shape.
#[derive(Debug, Clone)]
pub struct Captures {
    progress: Progress,
    spans: [(u32, u32); FIELDS],
    skipped_numbers: [(u32, u32); SKIPS_NOTED],
}

/// How much has been captured, so that an optional part that fails can take its fields back.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    present: u64,
    skips: usize,
}

/// Where a match's decimal and hexadecimal fields have their digits.
#[derive(Debug)]
pub struct Numbers([Number; FIELDS]);

#[derive(Debug, Clone, Copy)]
enum Number {
    Absent,
    Nil,
    Decimal(Digits),
    Negative(Digits),
    Hexadecimal(Digits),
}

impl Numbers {
    /// A field's value, if it is there and fits `T`. `(nil)` is 0, and a negative number wraps.
    #[inline(always)]
    pub fn get<T: TryFrom<u64>>(&self, field: Field, message: &Window) -> Option<T> {
        let value = match (field.shape(), &self.0[field as usize]) {
            (Shape::Decimal, Number::Decimal(digits)) => digits.decimal(message),
            (Shape::Decimal, Number::Negative(digits)) => digits.decimal(message).wrapping_neg(),
            (Shape::Hex, Number::Hexadecimal(digits)) => digits.hexadecimal(message),
            (Shape::Hex, Number::Nil) => 0,
            _ => return None,
        };
        T::try_from(value).ok()
    }
}

impl Default for Captures {
    fn default() -> Self {
        Self {
            progress: Progress::default(),
            spans: [(0, 0); FIELDS],
            skipped_numbers: [(0, 0); SKIPS_NOTED],
        }
    }
}

impl Captures {
    #[inline]
    pub fn bytes<'a>(&self, field: Field, message: &'a [u8]) -> Option<&'a [u8]> {
        message.get(self.span(field)?)
    }

    /// Where the digits of a decimal or hexadecimal field stand. `(nil)` and a negative number have none.
    #[inline]
    pub fn digits(&self, field: Field, message: &[u8]) -> Option<Digits> {
        let Range { start, end } = self.span(field)?;
        match message.get(start..end)? {
            [b'(' | b'-', ..] => None,
            [b'0', b'x', _, ..] => Digits::at(start + 2..end),
            _ => Digits::at(start..end),
        }
    }

    pub fn numbers(&self, message: &[u8]) -> Numbers {
        let number = |field: Field| {
            let Range { start, end } = self.span(field)?;
            Some(match (field.shape(), *message.get(start)?) {
                (Shape::Hex, b'(') => Number::Nil,
                (Shape::Hex, _) => Number::Hexadecimal(self.digits(field, message)?),
                (Shape::Decimal, b'-') => Number::Negative(Digits::at(start + 1..end)?),
                (Shape::Decimal, _) => Number::Decimal(Digits::at(start..end)?),
                _ => Number::Absent,
            })
        };
        let mut numbers = [Number::Absent; FIELDS];
        self.present().for_each(|field| numbers[field as usize] = number(field).unwrap_or(Number::Absent));
        Numbers(numbers)
    }

    pub fn to_fields(&self, message: &[u8]) -> Fields {
        let text = |field| Some((field, lossy(self.bytes(field, message)?.trim_ascii())));
        self.present().filter_map(text).collect()
    }

    /// Where the template would have taken any hexadecimal digits.
    pub fn hexadecimal_spans(&self) -> impl Iterator<Item = Range<usize>> {
        let fields =
            self.present().filter(|field| field.shape() == Shape::Hex).filter_map(|field| self.span(field));
        fields.chain(
            self.skipped_numbers[..self.progress.skips]
                .iter()
                .map(|&(start, end)| start as usize..end as usize),
        )
    }

    fn present(&self) -> impl Iterator<Item = Field> {
        let without_lowest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        let bits = std::iter::successors(Some(self.progress.present), without_lowest);
        bits.map_while(|bits| Field::ALL.get(bits.trailing_zeros() as usize).copied())
    }

    #[inline]
    pub fn span(&self, field: Field) -> Option<Range<usize>> {
        let (start, end) = self.spans[field as usize];
        (self.progress.present >> field as usize & 1 == 1).then_some(start as usize..end as usize)
    }

    pub(super) fn set(&mut self, field: Field, span: Range<usize>) {
        self.progress.present |= 1 << field as usize;
        self.spans[field as usize] = (span.start as u32, span.end as u32);
    }

    pub(super) fn skip(&mut self, span: Range<usize>) {
        if let Some(slot) = self.skipped_numbers.get_mut(self.progress.skips) {
            *slot = (span.start as u32, span.end as u32);
            self.progress.skips += 1;
        }
    }

    pub(super) fn progress(&self) -> Progress {
        self.progress
    }

    pub(super) fn rewind(&mut self, to: Progress) {
        self.progress = to;
    }
}
