//! Finds log lines inside the cells of a CSV or TSV export.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::{memchr_iter, memmem};

use super::envelope::names_a_message;
use super::json_strings;

/// A quote that stays open this long was never a CSV quote.
const LONGEST_RECORD: usize = 1 << 20;
/// How far down a title may push the header.
const HEADER_WITHIN: usize = 6;

#[derive(Debug)]
pub struct Table {
    reader: Box<Reader>,
    /// Without a header, the longest cell is the message.
    column: Option<usize>,
    record: Vec<u8>,
    quotes: usize,
}

impl Table {
    pub fn detect<'a>(first_lines: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        for (index, line) in first_lines.enumerate() {
            let is_nccl = |text: &[u8]| memmem::find(text, b" NCCL ").is_some();
            let may_name_a_column = || {
                let mut words = line.split(|byte| b",;\t\"".contains(byte));
                index < HEADER_WITHIN && words.any(names_a_message)
            };
            let may_be_a_row = if is_nccl(line) { line.contains(&b'"') } else { may_name_a_column() };
            if !may_be_a_row {
                continue;
            }
            for delimiter in [b',', b';', b'\t'].into_iter().filter(|delimiter| line.contains(delimiter)) {
                let reader = Box::new(ReaderBuilder::new().delimiter(delimiter).build());
                let mut table = Self { reader, column: None, record: Vec::new(), quotes: 0 };
                let cells = table.cells(line);
                let is_header = cells.len() > 1 && cells.iter().all(|cell| cell.len() < 64);
                table.column =
                    if is_header { cells.iter().position(|cell| names_a_message(cell)) } else { None };
                let in_quotes =
                    |cell: &Vec<u8>| memmem::find(line, &[b"\"", &cell[..], b"\""].concat()).is_some();
                if table.column.is_some() || cells.iter().any(|cell| is_nccl(cell) && in_quotes(cell)) {
                    return Some(table);
                }
            }
        }
        None
    }

    pub fn push_line(&mut self, line: &[u8], text: &mut Vec<u8>) {
        self.record.extend_from_slice(line);
        self.quotes += memchr_iter(b'"', line).count();
        if self.record.len() > LONGEST_RECORD {
            self.quotes = 0;
            text.append(&mut self.record);
        } else if self.quotes.is_multiple_of(2) && line.ends_with(b"\n") {
            self.finish(text);
        }
    }

    /// Writes the message of the record gathered so far.
    pub fn finish(&mut self, text: &mut Vec<u8>) {
        let record = std::mem::take(&mut self.record);
        self.quotes = 0;
        let cells = self.cells(&record);
        let named = self.column.and_then(|column| cells.get(column));
        let message =
            named.or_else(|| cells.iter().max_by_key(|cell| cell.len())).map_or(&[][..], Vec::as_slice);
        // A log shipper's own JSON record may stand in the cell.
        let inner =
            json_strings::holds_a_log_line(message).then(|| json_strings::messages(message)).flatten();
        // A record's lines share its first line's number, so that they stay together if the records are reordered.
        let message = inner.as_deref().unwrap_or(message);
        text.extend(message.iter().map(|&byte| if byte == b'\n' { b'\r' } else { byte }));
        text.extend(std::iter::repeat_n(b'\n', memchr_iter(b'\n', &record).count()));
    }

    fn cells(&mut self, mut record: &[u8]) -> Vec<Vec<u8>> {
        self.reader.reset();
        let mut cells = Vec::new();
        let mut cell = vec![0; record.len() + 1];
        let mut filled = 0;
        loop {
            let (result, read, written) = self.reader.read_field(record, &mut cell[filled..]);
            record = &record[read..];
            filled += written;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => cells.push(cell[..std::mem::take(&mut filled)].to_vec()),
                ReadFieldResult::End | ReadFieldResult::OutputFull => return cells,
            }
        }
    }
}
