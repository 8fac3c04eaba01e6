//! What the readers of tools' output share. Knows no tool.
//!
//! Readers see a text line by line, so that a fragment, or several outputs pasted together, reads like a whole
//! file. A reader that declines a line must not change its state: that is why only the lines taken are kept.

pub mod json;
pub mod row;

use crate::types::needles::Needles;

pub use row::{Cited, Row, stating};

/// A tool's output format, read into a `T`.
pub struct Format<T> {
    /// A line that holds one of these is offered to the reader.
    pub markers: &'static [&'static str],
    /// So are this many lines after each one that it takes. Then it is dropped.
    reach: u64,
    reader: fn() -> Box<dyn Reader<T>>,
}

impl<T> Format<T> {
    pub const fn new<R: Reader<T> + Default + 'static>(markers: &'static [&'static str], reach: u64) -> Self {
        Self { markers, reach, reader: || Box::new(R::default()) }
    }
}

pub trait Reader<T>: Send {
    /// Reads one line. Returning false promises that neither `self` nor `out` has changed.
    fn take(&mut self, row: &Row, out: &mut T) -> bool;

    /// The same for a line that has none of the format's markers.
    fn take_unmarked(&mut self, row: &Row, out: &mut T) -> bool {
        self.take(row, out)
    }

    /// Asked after each line that it takes. A reader that has seen its output's end is dropped at once.
    fn wants_more(&self) -> bool {
        true
    }
}

/// Formats, with one search for all their markers.
pub struct Formats<T: 'static> {
    all: &'static [Format<T>],
    markers: Needles,
    /// For each marker, its format's place in `all`.
    places: Vec<usize>,
}

/// The formats whose markers a line holds, one bit each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Marked(u32);

impl Marked {
    pub fn any(self) -> bool {
        self.0 != 0
    }
}

impl<T> Formats<T> {
    pub fn new(all: &'static [Format<T>]) -> Self {
        let marked =
            |(place, format): (usize, &Format<T>)| format.markers.iter().map(move |&text| (place, text));
        let (places, texts): (Vec<_>, Vec<_>) = all.iter().enumerate().flat_map(marked).unzip();
        let markers = Needles::new(texts.into_iter().map(str::as_bytes)).expect("a few short literals");
        Self { all, markers, places }
    }

    pub fn marked(&self, text: &str) -> Marked {
        let mut found = Vec::new();
        self.markers.find_all(text.as_bytes(), &mut found);
        Marked(found.iter().fold(0, |bits, marker| bits | 1 << self.places[marker.needle]))
    }
}

/// A reader that has taken a line.
struct ActiveReader<T> {
    reader: Box<dyn Reader<T>>,
    last_line: u64,
}

/// The readers at work on one source of text.
pub struct Readers<T>(Vec<Option<ActiveReader<T>>>);

impl<T> Default for Readers<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Readers<T> {
    /// If a reader takes the line, returns for how many more lines it wants to be asked.
    pub fn offer(&mut self, formats: &Formats<T>, row: &Row, marked: Marked, out: &mut T) -> Option<u64> {
        self.0.resize_with(formats.all.len(), || None);
        let mut reach = None;
        for (place, (slot, format)) in self.0.iter_mut().zip(formats.all).enumerate() {
            // Line numbers fall in an export that was read from its end.
            slot.take_if(|active| active.last_line.abs_diff(row.number()) > format.reach);
            let is_marked = marked.0 >> place & 1 == 1;
            if let Some(ActiveReader { reader, last_line }) = slot {
                let is_taken = if is_marked { reader.take(row, out) } else { reader.take_unmarked(row, out) };
                if is_taken {
                    *last_line = row.number();
                    reach = reach.max(Some(format.reach));
                }
            } else if is_marked {
                let mut reader = (format.reader)();
                if reader.take(row, out) {
                    *slot = Some(ActiveReader { reader, last_line: row.number() });
                    reach = reach.max(Some(format.reach));
                }
            }
            slot.take_if(|active| !active.reader.wants_more());
        }
        reach
    }

    /// The last line within the reach of a reader that is still at work.
    pub fn wanted_until(&self, formats: &Formats<T>) -> u64 {
        let until = |(slot, format): (&Option<ActiveReader<T>>, &Format<T>)| {
            Some(slot.as_ref()?.last_line.saturating_add(format.reach))
        };
        self.0.iter().zip(formats.all).filter_map(until).max().unwrap_or(0)
    }
}
