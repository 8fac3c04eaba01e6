//! A piece of SVG with a size. All text passes through here, so text from an input stays text.

use std::collections::BTreeSet;

use super::font::Font;
use super::marks::Mark;
use super::stroke::{Colour, Stroke};
use crate::types::words::{clip, printable};

const LONGEST_TOOLTIP_LINE: usize = 300;
const ARROW: f64 = 8.0;
const CORNER: f64 = 14.0;

pub type Point = (i32, i32);

#[derive(Debug, Clone, Copy, Default)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Rect {
    pub fn new((x, y): Point, (width, height): Point) -> Self {
        Self { x, y, width, height }
    }

    pub fn between(a: Point, b: Point) -> Self {
        Self::new((a.0.min(b.0), a.1.min(b.1)), ((a.0 - b.0).abs(), (a.1 - b.1).abs()))
    }

    pub fn right(self) -> i32 {
        self.x + self.width
    }

    pub fn bottom(self) -> i32 {
        self.y + self.height
    }

    pub fn centre(self) -> Point {
        (self.x + self.width / 2, self.y + self.height / 2)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// An entry of the legend.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Link(Stroke),
    /// A plain line of some width.
    Line(i32, Colour, String),
    /// Sorted by its number.
    Swatch(usize, Colour, String),
    /// A box of some class.
    Shape(&'static str, &'static str),
    Finding,
}

#[derive(Debug, Default)]
pub struct Figure {
    pub width: i32,
    pub height: i32,
    pub body: String,
    /// What the legend must explain.
    pub keys: BTreeSet<Key>,
}

impl Figure {
    pub fn new(width: i32, height: i32) -> Self {
        Self { width, height, ..Self::default() }
    }

    /// Draws another figure on this one, which grows to hold it.
    pub fn put(&mut self, (x, y): Point, other: Self) {
        self.body += &format!("<g transform=\"translate({x} {y})\">\n{}</g>\n", other.body);
        self.width = self.width.max(x + other.width);
        self.height = self.height.max(y + other.height);
        self.keys.extend(other.keys);
    }

    pub fn put_below(&mut self, gap: i32, other: Self) {
        self.put((0, if self.height == 0 { 0 } else { self.height + gap }), other);
    }

    /// Figures from left to right, going on in a new row at `width`.
    pub fn flow(figures: impl IntoIterator<Item = Self>, width: i32, (across, down): Point) -> Self {
        let mut all = Self::default();
        let mut x = 0;
        let mut y = 0;
        for figure in figures {
            if x > 0 && x + figure.width > width {
                (x, y) = (0, all.height + down);
            }
            let step = figure.width + across;
            all.put((x, y), figure);
            x += step;
        }
        all
    }

    /// One line of text.
    pub fn label(font: Font, text: &str) -> Self {
        let mut figure = Self::new(font.width(text), font.size * 4 / 3);
        figure.text(font, Anchor::Start, (0, font.size), text);
        figure
    }

    pub fn paragraph(font: Font, text: &str, width: i32) -> Self {
        let mut figure = Self::default();
        font.wrap(text, width).iter().for_each(|line| figure.put_below(1, Self::label(font, line)));
        figure
    }

    pub fn headed(self, heading: &str) -> Self {
        let mut figure = Self::paragraph(Font::HEADING, heading, self.width.max(600));
        figure.put_below(10, self);
        figure
    }

    /// Gives what `draw` draws a tooltip, and the findings by which a report highlights it.
    pub fn group(&mut self, tooltip: &str, mark: &Mark, draw: impl FnOnce(&mut Self)) {
        let findings: Vec<_> = mark.indices().map(|index| index.to_string()).collect();
        let rules = mark.is_faulty().then(|| format!("findings: {}", mark.rules().join(", ")));
        let lines =
            tooltip.lines().chain(rules.as_deref()).map(|line| escape(clip(line, LONGEST_TOOLTIP_LINE)));
        self.body += &match findings.is_empty() {
            true => "<g>".to_owned(),
            false => format!("<g data-findings=\"{}\">", findings.join(" ")),
        };
        self.body += &format!("<title>{}</title>", lines.collect::<Vec<_>>().join("\n"));
        draw(self);
        self.body += "</g>\n";
    }

    /// A tooltip over something that is already drawn.
    pub fn spot(&mut self, area: Rect, tooltip: &str, mark: &Mark) {
        self.group(tooltip, mark, |figure| figure.rect("spot", area, 0));
    }

    pub fn rect(&mut self, class: &str, Rect { x, y, width, height }: Rect, radius: i32) {
        self.body += &format!(
            r#"<rect class="{class}" x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"/>"#
        );
        if class.contains("absent") {
            self.keys.insert(Key::Shape("absent", "not in this log"));
        }
    }

    pub fn swatch(&mut self, colour: Colour, Rect { x, y, width, height }: Rect) {
        self.body +=
            &format!(r#"<rect fill="{colour}" x="{x}" y="{y}" width="{width}" height="{height}" rx="2"/>"#);
    }

    /// `y` is the baseline.
    pub fn text(&mut self, font: Font, anchor: Anchor, (x, y): Point, text: &str) {
        if text.is_empty() {
            return;
        }
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => r#" text-anchor="middle""#,
            Anchor::End => r#" text-anchor="end""#,
        };
        let weight = if font.bold { r#" font-weight="bold""# } else { "" };
        let class = if font.class.is_empty() { String::new() } else { format!(r#" class="{}""#, font.class) };
        let size = font.size;
        let text = escape(text);
        self.body +=
            &format!(r#"<text x="{x}" y="{y}" font-size="{size}"{weight}{anchor}{class}>{text}</text>"#);
    }

    /// Text that reads upwards from a point.
    pub fn upright_text(&mut self, font: Font, (x, y): Point, text: &str) {
        self.body += &format!("<g transform=\"translate({x} {y}) rotate(-90)\">");
        self.text(font, Anchor::Start, (0, 0), text);
        self.body += "</g>";
    }

    /// The warning triangle that goes with red, 16 wide and 14 high.
    pub fn sign(&mut self, (x, y): Point) {
        self.body += &format!(r#"<path class="sign" d="M{} {y}l8 14h-16z"/>"#, x + 8);
        self.body += &format!(r#"<path class="bang" d="M{} {}v3.4m0 3v.1"/>"#, x + 8, y + 5);
        self.keys.insert(Key::Finding);
    }

    /// A plain line along an SVG path.
    pub fn line(&mut self, colour: Colour, width: i32, path: &str) {
        self.body += &format!(r#"<path class="wire" stroke="{colour}" stroke-width="{width}" d="{path}"/>"#);
    }

    /// A link through `points`, with round corners and no arrow.
    pub fn wire(&mut self, stroke: Stroke, points: &[Point]) {
        self.stroke_through(stroke, &distinct(points));
    }

    /// A link with an arrow at its last point, unless its direction is unknown.
    pub fn arrow(&mut self, stroke: Stroke, points: &[Point]) {
        let mut points = distinct(points);
        if stroke != Stroke::Gap {
            self.arrowhead(stroke.colour(), &mut points);
        }
        self.stroke_through(stroke, &points);
    }

    /// An arrow that stands for no link.
    pub fn plain_arrow(&mut self, colour: Colour, points: &[Point]) {
        let mut points = distinct(points);
        self.arrowhead(colour, &mut points);
        self.line(colour, 2, &format!("M{}", points.into_iter().map(pair).collect::<Vec<_>>().join("L")));
    }

    /// Draws it at the last point, and moves that back to its base.
    fn arrowhead(&mut self, colour: Colour, points: &mut [Exact]) {
        if let [.., before, tip] = points {
            let base = towards(*tip, *before, ARROW.min(distance(*tip, *before)));
            let side = ((tip.1 - base.1) * 0.58, (base.0 - tip.0) * 0.58);
            let corners = [*tip, (base.0 + side.0, base.1 + side.1), (base.0 - side.0, base.1 - side.1)];
            let corners = corners.map(pair).join("L");
            self.body += &format!(r#"<path fill="{colour}" d="M{corners}z"/>"#);
            *tip = base;
        }
    }

    fn stroke_through(&mut self, stroke: Stroke, points: &[Exact]) {
        let [first, .., last] = points else { return };
        let mut path = format!("M{}", pair(*first));
        for corner in points.windows(3) {
            let radius =
                CORNER.min(distance(corner[0], corner[1]) / 2.0).min(distance(corner[1], corner[2]) / 2.0);
            let [before, after] = [corner[0], corner[2]].map(|end| pair(towards(corner[1], end, radius)));
            path += &format!("L{before}Q{} {after}", pair(corner[1]));
        }
        let colour = stroke.colour();
        let attributes = stroke.attributes();
        let last = pair(*last);
        self.body += &format!(r#"<path class="wire" stroke="{colour}" {attributes} d="{path}L{last}"/>"#);
        self.keys.insert(Key::Link(stroke));
    }
}

type Exact = (f64, f64);

fn distinct(points: &[Point]) -> Vec<Exact> {
    let mut points: Vec<_> = points.iter().map(|&(x, y)| (f64::from(x), f64::from(y))).collect();
    points.dedup();
    points
}

fn distance(a: Exact, b: Exact) -> f64 {
    ((a.0 - b.0).powi(2) + (a.1 - b.1).powi(2)).sqrt()
}

fn towards(from: Exact, to: Exact, length: f64) -> Exact {
    let share = length / distance(from, to).max(0.001);
    (from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share)
}

fn pair((x, y): Exact) -> String {
    format!("{} {}", (x * 10.0).round() / 10.0, (y * 10.0).round() / 10.0)
}

pub fn escape(text: &str) -> String {
    quick_xml::escape::escape(printable(text)).into_owned()
}
