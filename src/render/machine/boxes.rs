//! Draws a host's PCI tree as boxes within boxes.

use super::parts::{Kind, Nest};
use crate::render::blocks::class;
use crate::render::figure::{Figure, Key, Rect};
use crate::render::font::Font;

const PADDING: i32 = 7;

/// Fits `width` unless one device is wider.
pub fn draw(nest: &Nest, width: i32) -> Figure {
    let is_faulty = nest.mark.is_faulty();
    let mut content = Figure::default();
    if is_faulty {
        content.sign((0, 1));
    }
    let font = if nest.kind == Kind::Switch { Font::SMALL.class("") } else { Font::NAME };
    content.put((if is_faulty { 20 } else { 0 }, 0), Figure::label(font.alarmed(is_faulty), &nest.name));
    for fact in &nest.facts {
        match nest.kind {
            Kind::Numa => content.put((content.width + 6, 2), Figure::label(Font::SMALL, fact)),
            _ => content.put_below(0, Figure::label(Font::SMALL, fact)),
        }
    }
    nest.mark
        .rules()
        .iter()
        .for_each(|rule| content.put_below(0, Figure::label(Font::SMALL.class("alarm"), rule)));
    if !nest.children.is_empty() {
        content.put_below(6, children(nest, width - 2 * PADDING));
    }
    let (usual, key) = match nest.kind {
        Kind::Numa => ("numa", "NUMA node"),
        Kind::Switch => ("chip", "PCIe switch, with its link upwards"),
        Kind::Gpu => ("gpu", "GPU"),
        Kind::Nic => ("nic", "NIC"),
    };
    let area = Rect::new((0, 0), (content.width.max(72) + 2 * PADDING, content.height + 2 * PADDING - 2));
    let mut figure = Figure::new(area.width, area.height);
    figure.keys.insert(Key::Shape(usual, key));
    figure.group(&format!("{}\n{}", nest.name, nest.facts.join(", ")), &nest.mark, |figure| {
        figure.rect(&class(usual, &nest.mark, false), area, 6);
        figure.put((PADDING, PADDING - 2), content);
    });
    figure
}

/// A switch with a GPU and a NIC or two is a column, so that eight of them fit side by side.
fn children(nest: &Nest, width: i32) -> Figure {
    let figures: Vec<_> = nest.children.iter().map(|child| draw(child, width)).collect();
    let widest = figures.iter().map(|figure| figure.width + 6).max().unwrap_or(0);
    let is_flat = nest.children.iter().all(|child| child.children.is_empty());
    let rows = match (nest.kind, is_flat) {
        (Kind::Switch, true) => 3,
        (_, true) if figures.len() > 4 => 2,
        _ => 1,
    };
    let columns = figures.len().div_ceil(rows) as i32;
    Figure::flow(figures, width.min(columns.saturating_mul(widest)), (6, 6))
}
