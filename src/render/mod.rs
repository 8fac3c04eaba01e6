//! Pictures and the HTML report. Makes no judgements: red comes from the report's findings alone.
//!
//! A view gathers what to show, lays it out as a [`figure::Figure`], and returns a [`sheet::Picture`].

mod bandwidth;
mod blocks;
mod chart;
mod diagram;
mod dot;
mod figure;
mod font;
pub mod html;
mod machine;
mod marks;
mod matrix;
mod ring;
mod sheet;
mod stroke;
mod subject;
mod timing;
mod track;
mod tree;
mod views;
mod waits;

pub use html::html;
pub use views::{Format, Request, View, render};

/// No drawing is wider, if folding can help it.
const WIDEST: i32 = 1380;
