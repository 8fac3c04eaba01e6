//! What every picture has around its drawing: a title, the findings, notes and a legend.

use super::figure::{Anchor, Figure, Key, Rect, escape};
use super::font::{Font, shorten};
use super::marks::Marks;

const MARGIN: i32 = 28;
const NARROWEST: i32 = 660;
const MOST_FINDINGS: usize = 3;
const LONGEST_SUMMARY: usize = 260;

/// A view, ready to be written in either format.
#[derive(Debug, Default)]
pub struct Picture {
    pub title: String,
    pub subtitle: String,
    pub figure: Figure,
    /// The same content, as statements of a DOT graph.
    pub dot: String,
    /// What the drawing leaves out.
    pub notes: Vec<String>,
    /// The rule and summary of each finding that is drawn in red.
    pub faults: Vec<(&'static str, String)>,
}

impl Picture {
    pub fn with_faults(mut self, marks: &Marks<'_>) -> Self {
        if !marks.everywhere.is_empty() {
            self.notes.insert(
                0,
                format!("Found on every host, and so marked on none: {}.", marks.everywhere.join(", ")),
            );
        }
        let warnings: Vec<_> = marks.unmarked_warnings().into_iter().collect();
        if !warnings.is_empty() {
            self.notes.insert(
                0,
                format!("Red marks the failure's cause. Warnings, not marked: {}.", warnings.join(", ")),
            );
        }
        let faults = marks.faults().map(|fault| (fault.rule, shorten(&fault.summary, LONGEST_SUMMARY)));
        Self { faults: faults.collect(), ..self }
    }

    /// The sheet is opaque, so the picture reads whatever the page behind it.
    pub fn svg(self) -> String {
        let width = self.figure.width.max(NARROWEST);
        let mut page = Figure::paragraph(Font::TITLE, &self.title, width);
        page.put_below(2, Figure::paragraph(Font::BODY.class("muted"), &self.subtitle, width));
        for (index, line) in findings(&self.faults, width).into_iter().enumerate() {
            page.put_below(if index == 0 { 12 } else { 4 }, line);
        }
        page.put(((width - self.figure.width) / 2, page.height + 22), self.figure);
        let legend = Figure::flow(page.keys.iter().map(legend_entry), width, (22, 6));
        page.put_below(24, legend);
        for (index, note) in self.notes.iter().enumerate() {
            page.put_below(if index == 0 { 10 } else { 2 }, Figure::paragraph(Font::SMALL, note, width));
        }
        let width = page.width.max(width) + 2 * MARGIN;
        let height = page.height + 2 * MARGIN - 8;
        let mut sheet = Figure::default();
        sheet.rect("sheet", Rect::new((1, 1), (width - 2, height - 2)), 10);
        sheet.put((MARGIN, MARGIN - 6), page);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"pic\" role=\"img\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\">\n<title>{}</title>\n<style>\n{}</style>\n{}</svg>\n",
            escape(&self.title),
            include_str!("picture.css"),
            sheet.body
        )
    }
}

fn findings(faults: &[(&str, String)], width: i32) -> Vec<Figure> {
    let line = |(rule, summary): &(&str, String)| {
        let mut line = Figure::default();
        line.sign((0, 1));
        line.put((22, 0), Figure::label(Font::NAME.class("alarm"), rule));
        let x = line.width + 8;
        line.put((x, 0), Figure::paragraph(Font::BODY, summary, width - x));
        line
    };
    let more = faults.len().checked_sub(MOST_FINDINGS).filter(|&more| more > 0);
    let more = more
        .map(|more| Figure::label(Font::SMALL, &format!("and {more} more; `ncclscope analyze` lists all")));
    faults.iter().take(MOST_FINDINGS).map(line).chain(more).collect()
}

fn legend_entry(key: &Key) -> Figure {
    let mut entry = Figure::new(0, 16);
    let sample = Rect::new((0, 1), (18, 14));
    let (sample_width, meaning) = match key {
        Key::Link(stroke) => {
            entry.arrow(*stroke, &[(0, 8), (38, 8)]);
            (38, stroke.meaning())
        }
        Key::Line(width, colour, meaning) => {
            entry.line(*colour, *width, "M0 8h26");
            (26, meaning.as_str())
        }
        Key::Swatch(_, colour, meaning) => {
            entry.swatch(*colour, sample);
            (18, meaning.as_str())
        }
        Key::Shape(class, meaning) => {
            entry.rect(class, sample, 3);
            (18, *meaning)
        }
        Key::Finding => {
            entry.sign((0, 1));
            (16, "has a finding")
        }
    };
    let font = Font { size: 12, ..Font::BODY };
    entry.text(font, Anchor::Start, (sample_width + 7, 12), meaning);
    entry.width = sample_width + 7 + font.width(meaning);
    entry
}
