//! Measures and draws one block: a host with its ranks in a row, a closed host, or a fold.

use super::diagram::{Block, GpuSlot, Wire};
use super::figure::{Anchor, Figure, Key, Point, Rect};
use super::font::Font;
use super::marks::Mark;
use super::stroke::Stroke;

pub const CHIP_HEIGHT: i32 = 34;
const CLOSED_HEIGHT: i32 = 42;
const HEADER: i32 = 28;
const PADDING: i32 = 10;
const CHIP_GAP: i32 = 19;
const SIGN: i32 = 21;

/// Where data comes into an open block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Left,
    /// Its slots run from right to left.
    Right,
    /// Its label makes way for the link.
    Top,
}

/// A block with a place on the figure.
#[derive(Debug, Clone, Copy)]
pub struct Placed<'a> {
    pub block: &'a Block,
    pub area: Rect,
    entry: Entry,
    chip_width: i32,
}

impl<'a> Placed<'a> {
    /// At the origin.
    pub fn new(block: &'a Block, entry: Entry) -> Self {
        let mut placed = Self { block, area: Rect::default(), entry, chip_width: 0 };
        let sign = if block.mark.is_faulty() { SIGN } else { 0 };
        let size = if block.open {
            placed.chip_width = chip_width(&block.slots);
            let lane = if block.wires.iter().any(skips_a_slot) { 8 } else { 0 };
            let width = placed.row_width().max(placed.indent() + header_width(block));
            (width + 2 * PADDING, HEADER + CHIP_HEIGHT + PADDING + lane)
        } else {
            let text = (sign + name_font(block).width(&block.label())).max(Font::SMALL.width(&block.note()));
            (text + 14, CLOSED_HEIGHT)
        };
        placed.area = Rect::new((0, 0), size);
        placed
    }

    pub fn at(self, corner: Point) -> Self {
        Self { area: Rect::new(corner, (self.area.width, self.area.height)), ..self }
    }

    /// How far below its top the links pass.
    pub fn link_level(&self) -> i32 {
        if self.block.open { HEADER + CHIP_HEIGHT / 2 } else { CLOSED_HEIGHT / 2 }
    }

    /// What a link to a slot attaches to: its chip, or else the whole block.
    pub fn port(&self, slot: usize) -> Rect {
        if !self.block.open {
            return self.area;
        }
        let place = if self.entry == Entry::Right { self.block.slots.len() - 1 - slot } else { slot };
        let left = if self.entry == Entry::Top { PADDING } else { (self.area.width - self.row_width()) / 2 };
        let x = self.area.x + left + place as i32 * (self.chip_width + CHIP_GAP);
        Rect::new((x, self.area.y + HEADER), (self.chip_width, CHIP_HEIGHT))
    }

    fn row_width(&self) -> i32 {
        self.block.slots.len() as i32 * (self.chip_width + CHIP_GAP) - CHIP_GAP
    }

    fn indent(&self) -> i32 {
        if self.entry == Entry::Top { self.chip_width / 2 + 12 } else { 0 }
    }

    pub fn draw(&self, figure: &mut Figure) {
        let block = self.block;
        let area = self.area;
        figure.group(&block.tooltip(), &block.mark, |figure| {
            if block.is_fold() {
                for offset in [6, 3] {
                    figure.rect("box", Rect { x: area.x + offset, y: area.y - offset, ..area }, 7);
                }
                figure.keys.insert(Key::Shape("box", "a stack is several hosts, folded"));
            }
            figure.rect(&class("box", &block.mark, block.is_absent()), area, 7);
            match block.open {
                true => header(figure, block, (area.x + PADDING + self.indent(), area.y + 19)),
                false => self.draw_closed(figure),
            }
        });
        if block.open {
            block.slots.iter().enumerate().for_each(|(index, slot)| chip(figure, slot, self.port(index)));
            block.wires.iter().for_each(|wire| self.draw_wire(figure, wire));
        }
    }

    fn draw_closed(&self, figure: &mut Figure) {
        let block = self.block;
        let (x, y) = self.area.centre();
        let label = block.label();
        let note = block.note();
        let is_faulty = block.mark.is_faulty();
        let font = name_font(block);
        if is_faulty {
            figure.sign((x - (font.width(&label) + SIGN) / 2, y - 15));
        }
        let baseline = if note.is_empty() { y + 4 } else { y - 3 };
        figure.text(font, Anchor::Middle, (x + if is_faulty { SIGN / 2 } else { 0 }, baseline), &label);
        figure.text(Font::SMALL.alarmed(is_faulty), Anchor::Middle, (x, y + 13), &note);
    }

    fn draw_wire(&self, figure: &mut Figure, wire: &Wire) {
        let from = self.port(wire.from);
        let to = self.port(wire.to);
        let y = from.centre().1;
        let lane = from.bottom() + 13;
        let points = match (skips_a_slot(wire), from.x < to.x) {
            (false, true) => vec![(from.right(), y), (to.x, y)],
            (false, false) => vec![(from.x, y), (to.right(), y)],
            (true, _) => {
                let start = from.x + 7;
                let end = to.right() - 7;
                vec![(start, from.bottom()), (start, lane), (end, lane), (end, to.bottom())]
            }
        };
        inner_link(figure, self.block, wire, &points);
    }
}

fn skips_a_slot(wire: &Wire) -> bool {
    wire.from.abs_diff(wire.to) != 1
}

pub fn inner_link(figure: &mut Figure, block: &Block, wire: &Wire, points: &[Point]) {
    let tooltip = wire.route.tooltip(&block.slots[wire.from].name(), &block.slots[wire.to].name());
    link(figure, &tooltip, wire.route.stroke, points);
}

pub fn link(figure: &mut Figure, tooltip: &str, stroke: Stroke, points: &[Point]) {
    figure.group(tooltip, &Mark::default(), |figure| figure.arrow(stroke, points));
}

/// Red wins over the usual class; dots stay, since a rank can be blamed for its absence.
pub fn class(usual: &str, mark: &Mark, is_absent: bool) -> String {
    match (mark.is_faulty(), is_absent) {
        (true, true) => "absent fault",
        (true, false) => "fault",
        (false, true) => "absent",
        (false, false) => usual,
    }
    .to_owned()
}

fn name_font(block: &Block) -> Font {
    let font = if block.is_absent() { Font::BODY.class("muted") } else { Font::NAME };
    font.alarmed(block.mark.is_faulty())
}

pub fn header_width(block: &Block) -> i32 {
    let fault = if block.mark.is_faulty() { SIGN + 6 + Font::BODY.width(&block.mark.caption()) } else { 0 };
    name_font(block).width(&block.label()) + fault
}

/// A block's name and findings on one baseline.
pub fn header(figure: &mut Figure, block: &Block, (mut x, y): Point) {
    if block.mark.is_faulty() {
        figure.sign((x, y - 12));
        x += SIGN;
    }
    let label = block.label();
    let font = name_font(block);
    figure.text(font, Anchor::Start, (x, y), &label);
    figure.text(
        Font::BODY.class("alarm"),
        Anchor::Start,
        (x + font.width(&label) + 6, y),
        &block.mark.caption(),
    );
}

pub fn chip_width(slots: &[GpuSlot]) -> i32 {
    slots.iter().map(|slot| Font::NAME.width(&slot.number()) + 6).fold(34, i32::max)
}

pub fn chip(figure: &mut Figure, slot: &GpuSlot, area: Rect) {
    let (x, y) = area.centre();
    let below = match (slot.rank, slot.device) {
        (Some(_), Some(device)) => format!("GPU{device}"),
        (None, Some(_)) => "GPU".to_owned(),
        (_, None) => String::new(),
    };
    figure.group(&slot.tooltip(), &slot.mark, |figure| {
        figure.rect(&class("chip", &slot.mark, slot.host.is_none()), area, 6);
        let baseline = if below.is_empty() { y + 5 } else { y };
        figure.text(Font::NAME.alarmed(slot.mark.is_faulty()), Anchor::Middle, (x, baseline), &slot.number());
        figure.text(Font::TINY, Anchor::Middle, (x, y + 12), &below);
    });
    if slot.rank.is_some() {
        figure.keys.insert(Key::Shape("chip", "rank"));
    }
}
