//! Draws a heat map with labelled rows and columns.

use std::collections::BTreeMap;

use plotters::prelude::{ChartBuilder, Color, Rectangle};

use crate::render::chart::{faint, plot, rgb};
use crate::render::figure::{Anchor, Figure, Key, Rect};
use crate::render::font::Font;
use crate::render::marks::Mark;
use crate::render::stroke::Colour;

const SIDE: i32 = 640;
const LINE: i32 = 15;

/// A row or a column.
#[derive(Debug, Clone, Default)]
pub struct Lane {
    /// What tooltips call it.
    pub name: String,
    /// A few characters that stand next to it, if there is room.
    pub tick: String,
    /// Neighbours that share this are labelled together.
    pub group: String,
    pub mark: Mark,
    pub is_absent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    /// Slower kinds have higher numbers.
    pub order: usize,
    pub colour: Colour,
    pub code: &'static str,
    pub meaning: &'static str,
}

#[derive(Debug, Default)]
pub struct Grid {
    pub rows: Vec<Lane>,
    pub columns: Vec<Lane>,
    /// By row and column.
    pub cells: BTreeMap<(usize, usize), Cell>,
}

/// Neighbouring lanes of one group.
struct Span<'a> {
    lanes: &'a [Lane],
    start: i32,
    end: i32,
    mark: Mark,
}

fn spans(lanes: &[Lane], cell: i32) -> Vec<Span<'_>> {
    let mut end = 0;
    let mut spans = Vec::new();
    for lanes in lanes.chunk_by(|a, b| a.group == b.group) {
        let start = end;
        end += lanes.len() as i32 * cell;
        spans.push(Span { lanes, start, end, mark: Mark::all(lanes.iter().map(|lane| &lane.mark)) });
    }
    spans
}

impl Grid {
    pub fn draw(&self) -> anyhow::Result<Figure> {
        let cell = (SIDE / self.rows.len().max(self.columns.len()).max(1) as i32).clamp(7, 52);
        let cell = if self.columns.len() <= 32 && self.rows.len() <= 16 { cell.clamp(34, 44) } else { cell };
        let mut body = self.bands(cell);
        body.put((0, 0), self.body(cell)?);
        self.overlay(&mut body, cell);
        let left = self.row_labels(cell);
        let top = self.column_labels(cell);
        let mut figure = Figure::default();
        let corner = (left.width, top.height);
        figure.put((0, corner.1), left);
        figure.put((corner.0, 0), top);
        figure.put(corner, body);
        Ok(figure)
    }

    fn body(&self, cell: i32) -> anyhow::Result<Figure> {
        let width = self.columns.len() as i32 * cell;
        let height = self.rows.len() as i32 * cell;
        let (figure, ()) = plot((width + 1, height + 1), |area| {
            let mut chart = ChartBuilder::on(area).build_cartesian_2d(0..width, height..0)?;
            let across = spans(&self.rows, cell).into_iter().map(|span| [(0, span.start), (width, span.end)]);
            let down =
                spans(&self.columns, cell).into_iter().map(|span| [(span.start, 0), (span.end, height)]);
            chart.draw_series(
                across
                    .chain(down)
                    .map(|corners| Rectangle::new(corners, faint().mix(if cell < 12 { 0.25 } else { 0.5 }))),
            )?;
            chart.draw_series(self.cells.iter().map(|(&(row, column), kind)| {
                let x = column as i32 * cell;
                let y = row as i32 * cell;
                Rectangle::new([(x + 1, y + 1), (x + cell, y + cell)], rgb(kind.colour).filled())
            }))?;
            Ok(())
        })?;
        Ok(figure)
    }

    /// What lies under the cells: the rows and columns of hosts that have findings or no lines.
    fn bands(&self, cell: i32) -> Figure {
        let width = self.columns.len() as i32 * cell;
        let height = self.rows.len() as i32 * cell;
        let mut figure = Figure::default();
        for span in spans(&self.rows, cell) {
            let area = Rect::new((0, span.start), (width, span.end - span.start));
            let class = match (span.lanes[0].is_absent, span.mark.stands_out) {
                (true, _) => "absent hollow",
                (false, true) => "band",
                (false, false) => "spot",
            };
            figure.group(&span.lanes[0].group, &span.mark, |figure| figure.rect(class, area, 0));
        }
        for span in spans(&self.columns, cell).iter().filter(|span| span.mark.stands_out) {
            let area = Rect::new((span.start, 0), (span.end - span.start, height));
            figure.group(&span.lanes[0].group, &span.mark, |figure| figure.rect("band", area, 0));
        }
        figure
    }

    fn overlay(&self, figure: &mut Figure, cell: i32) {
        for (&(row, column), kind) in &self.cells {
            let area = Rect::new((column as i32 * cell, row as i32 * cell), (cell, cell));
            let (x, y) = area.centre();
            match cell {
                32.. => figure.text(Font::SMALL.class("inverse"), Anchor::Middle, (x, y + 4), kind.code),
                13.. => figure.text(Font::TINY.class("inverse"), Anchor::Middle, (x, y + 4), &kind.code[..1]),
                _ => {}
            }
            let tooltip = format!("{} → {}: {}", self.rows[row].name, self.columns[column].name, kind.code);
            figure.spot(area, &tooltip, &Mark::default());
            let meaning = if kind.code == kind.meaning {
                kind.code.to_owned()
            } else {
                format!("{}: {}", kind.code, kind.meaning)
            };
            figure.keys.insert(Key::Swatch(kind.order, kind.colour, meaning));
        }
    }

    /// Groups with findings get their labels first, then the first group, then as many as have room.
    fn row_labels(&self, cell: i32) -> Figure {
        let ticks = if cell >= LINE {
            self.rows.iter().map(|lane| Font::SMALL.width(&lane.tick)).max().unwrap_or(0) + 8
        } else {
            2
        };
        let mut spans = spans(&self.rows, cell);
        spans.sort_by_key(|span| !span.mark.stands_out);
        let mut shown = Vec::<(i32, &Span<'_>)>::new();
        for span in &spans {
            let y = (span.start + span.end) / 2;
            if shown.iter().all(|(other, _)| (other - y).abs() >= LINE + 2) {
                shown.push((y, span));
            }
        }
        let font = |span: &Span<'_>| {
            if span.mark.is_faulty() { Font::NAME.class("alarm") } else { Font { size: 12, ..Font::BODY } }
        };
        let width = |span: &Span<'_>| {
            font(span).width(&span.lanes[0].group) + if span.mark.is_faulty() { 21 } else { 0 }
        };
        let names = shown.iter().map(|(_, span)| width(span)).max().unwrap_or(0);
        let mut figure = Figure::new(names + 8 + ticks, 0);
        for (y, span) in shown {
            if span.mark.is_faulty() {
                figure.sign((names - width(span), y - 8));
            }
            figure.text(font(span), Anchor::End, (names, y + 4), &span.lanes[0].group);
        }
        if cell >= LINE {
            for (row, lane) in (0..).zip(&self.rows) {
                figure.text(
                    Font::SMALL,
                    Anchor::End,
                    (figure.width - 6, row * cell + cell / 2 + 4),
                    &lane.tick,
                );
            }
        }
        figure
    }

    /// Ticks stand upright if they are wider than a cell.
    fn column_labels(&self, cell: i32) -> Figure {
        let widest = self.columns.iter().map(|lane| Font::SMALL.width(&lane.tick)).max().unwrap_or(0);
        let is_upright = widest + 6 > cell && self.rows.len() != self.columns.len() && cell >= LINE;
        let every = if is_upright || widest < cell {
            1
        } else {
            (((widest + 14) / cell + 1) as usize).next_power_of_two()
        };
        let mut figure = Figure::new(0, if is_upright { widest + 6 } else { 18 });
        for (column, lane) in (0..).zip(&self.columns).step_by(every) {
            let x = column * cell + cell / 2;
            if is_upright {
                figure.upright_text(Font::SMALL, (x + 4, figure.height - 5), &lane.tick);
            } else {
                figure.text(Font::SMALL, Anchor::Middle, (x, 12), &lane.tick);
            }
        }
        figure
    }
}
