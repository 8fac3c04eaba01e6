//! Two small layouts for a ring: a circle within one host, and a strip of one line.

use std::f64::consts::TAU;

use crate::render::blocks::{self, CHIP_HEIGHT};
use crate::render::diagram::{Block, Diagram, channel_names};
use crate::render::figure::{Anchor, Figure, Rect};
use crate::render::font::{Font, shorten};

const STRIP_HEIGHT: i32 = 26;

/// A ring that never leaves its host, clockwise from the top.
pub fn circle(block: &Block) -> Figure {
    let count = block.slots.len();
    let chip_width = blocks::chip_width(&block.slots);
    let radius = (count as f64 * f64::from(chip_width + 44) / TAU).max(56.0);
    let reach = radius as i32 + 40;
    let width = (2 * reach + 60).max(blocks::header_width(block) + 24);
    let area = Rect::new((0, 0), (width, 2 * reach + 16));
    // Two ranks read better side by side.
    let start = if count == 2 { -0.25 } else { 0.0 };
    let point = |place: f64| {
        let angle = (start + place / count as f64) * TAU;
        (
            width / 2 + (radius * angle.sin()).round() as i32,
            reach + 18 - (radius * angle.cos()).round() as i32,
        )
    };
    let chip = |index: usize| {
        let (x, y) = point(index as f64);
        Rect::new((x - chip_width / 2, y - CHIP_HEIGHT / 2), (chip_width, CHIP_HEIGHT))
    };
    let mut figure = Figure::new(area.width, area.height);
    figure.group(&block.tooltip(), &block.mark, |figure| {
        figure.rect(&blocks::class("box", &block.mark, block.is_absent()), area, 7);
        blocks::header(figure, block, (12, 20));
    });
    block.slots.iter().enumerate().for_each(|(index, slot)| blocks::chip(&mut figure, slot, chip(index)));
    let wires = if count > 1 { &block.wires[..] } else { &[] };
    for wire in wires {
        let is_clear = |&step: &i32| {
            let (x, y) = point(wire.from as f64 + f64::from(step) / 200.0);
            let covers = |chip: Rect| {
                (chip.x - 2..=chip.right() + 2).contains(&x) && (chip.y - 2..=chip.bottom() + 2).contains(&y)
            };
            !covers(chip(wire.from)) && !covers(chip(wire.to))
        };
        let first = (0..200).find(is_clear).unwrap_or(0);
        let last = (0..200).rfind(is_clear).unwrap_or(200);
        let pieces = if count <= 4 { 5 } else { 2 };
        let along =
            |piece: i32| point(wire.from as f64 + f64::from(first + (last - first) * piece / pieces) / 200.0);
        blocks::inner_link(&mut figure, block, wire, &(0..=pieces).map(along).collect::<Vec<_>>());
    }
    figure
}

/// One line for each ring, with its channels in front.
pub fn strips(rings: &[Diagram]) -> Figure {
    let name = |ring: &Diagram| shorten(&channel_names(ring.channels), 30);
    let indent = rings.iter().map(|ring| Font::SMALL.width(&name(ring))).max().unwrap_or(0) + 12;
    let blocks = || rings.iter().flat_map(|ring| &ring.blocks);
    let numbers = blocks().flat_map(|block| &block.slots).map(|slot| Font::SMALL.width(&slot.number()) + 4);
    let chip_width = numbers.fold(17, i32::max);
    let nics = rings
        .iter()
        .flat_map(|ring| &ring.hops)
        .map(|hop| Font::TINY.width(&nic(hop.wire.route.nic_labels())));
    let gap = nics.fold(14, i32::max) + 14;
    let mut figure = Figure::default();
    for ring in rings {
        let mut line = Figure::default();
        line.text(Font::SMALL, Anchor::Start, (0, 17), &name(ring));
        line.put((indent, 0), strip(ring, chip_width, gap));
        figure.put_below(6, line);
    }
    figure
}

/// A strip has room for one end's NIC.
fn nic([sender, receiver]: [String; 2]) -> String {
    if sender.is_empty() { receiver } else { sender }
}

fn strip(ring: &Diagram, chip_width: i32, gap: i32) -> Figure {
    let mut figure = Figure::new(0, STRIP_HEIGHT);
    let y = STRIP_HEIGHT / 2;
    for (index, block) in ring.blocks.iter().enumerate() {
        let x = figure.width;
        let right = x + strip_block(&mut figure, block, x, chip_width);
        figure.width = right;
        if let Some(hop) = ring.hops.get(index) {
            blocks::link(
                &mut figure,
                &ring.hop_tooltip(hop),
                hop.wire.route.stroke,
                &[(right, y + 3), (right + gap, y + 3)],
            );
            figure.text(Font::TINY, Anchor::Start, (right + 4, y - 3), &nic(hop.wire.route.nic_labels()));
            figure.width += gap;
        }
    }
    figure
}

/// Returns its width.
fn strip_block(figure: &mut Figure, block: &Block, x: i32, chip_width: i32) -> i32 {
    let step = chip_width + 6;
    let y = STRIP_HEIGHT / 2;
    let summary = if block.is_absent() && block.slots.len() + block.unlisted == 0 {
        block.label()
    } else {
        block.note()
    };
    let sign = if block.mark.is_faulty() { 18 } else { 0 };
    let width = sign
        + if block.open { block.slots.len() as i32 * step + 2 } else { Font::SMALL.width(&summary) + 12 };
    figure.group(&block.tooltip(), &block.mark, |figure| {
        figure.rect(
            &blocks::class("box", &block.mark, block.is_absent()),
            Rect::new((x, 0), (width, STRIP_HEIGHT)),
            5,
        );
        if sign > 0 {
            figure.sign((x + 4, y - 8));
        }
    });
    if !block.open {
        figure.text(Font::SMALL, Anchor::Start, (x + sign + 6, y + 4), &summary);
        return width;
    }
    let chip =
        |index: usize| Rect::new((x + sign + 4 + index as i32 * step, 4), (chip_width, STRIP_HEIGHT - 8));
    for wire in block.wires.iter().filter(|wire| wire.to == wire.from + 1) {
        figure.wire(wire.route.stroke, &[(chip(wire.from).right(), y), (chip(wire.to).x, y)]);
    }
    for (index, slot) in block.slots.iter().enumerate() {
        figure.group(&slot.tooltip(), &slot.mark, |figure| {
            figure.rect(&blocks::class("chip", &slot.mark, slot.host.is_none()), chip(index), 3);
            figure.text(
                Font::SMALL.class(""),
                Anchor::Middle,
                (chip(index).centre().0, y + 4),
                &slot.number(),
            );
        });
    }
    width
}
