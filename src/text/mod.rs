//! Text on its way in and out: decoding it, wrapping it, and setting it in columns.

mod decode;
mod table;
mod wrap;

pub use decode::{decode, lossy, utf16_encoding};
pub use table::{csv_cell, styled_table, table};
pub use wrap::{leading_clauses, shortened, wrapped};
