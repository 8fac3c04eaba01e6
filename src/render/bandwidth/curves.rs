//! nccl-tests' bus bandwidth against message size, over the band that the hardware should give.

use std::collections::BTreeMap;

use plotters::prelude::{BindKeyPoints, ChartBuilder, Color, LineSeries, Rectangle};

use crate::bandwidth::{Judgement, Kind, Table, figure, size_name};
use crate::render::chart::{AXIS_FONT, faint, plot, rgb};
use crate::render::dot::listing;
use crate::render::figure::{Anchor, Figure, Key, Rect};
use crate::render::font::{Font, many, shorten};
use crate::render::marks::Mark;
use crate::render::sheet::Picture;
use crate::render::stroke::Colour;

const COLOURS: [Colour; 6] =
    [Colour::BLUE, Colour::GOLD, Colour::PURPLE, Colour::TEAL, Colour::BROWN, Colour::NAVY];
const MOST_CHARTS: usize = 6;
const WIDTH: i32 = 960;
const GAP: i32 = 30;
/// The size axis counts hundredths of a doubling.
const DOUBLING: i32 = 100;
/// GB/s that no table can truly hold.
const IMPOSSIBLE: f64 = 1e9;
const LONGEST_NAME: usize = 44;

struct Line<'a> {
    table: &'a Table,
    name: String,
    /// Bytes and GB/s, by size.
    points: Vec<(u64, f64)>,
}

/// Adds one chart for each kind of test, those with the worst results first.
pub fn add(picture: &mut Picture, tables: &[&Table]) -> anyhow::Result<()> {
    let mut by_kind = BTreeMap::<Kind, Vec<&Table>>::new();
    for &table in tables.iter().filter(|table| !points(table).is_empty()) {
        by_kind.entry(table.kind()).or_default().push(table);
    }
    let mut kinds: Vec<_> = by_kind.into_iter().collect();
    kinds.sort_by_key(|(_, tables)| tables.iter().all(|table| table.judgement != Judgement::Low));
    let width = if kinds.len() > 1 { (WIDTH + 240 - GAP) / 2 } else { WIDTH };
    let mut charts = Vec::new();
    let mut drawn = 0;
    for (kind, tables) in kinds.iter().take(MOST_CHARTS) {
        let lines = lines(tables);
        for line in &lines {
            let rows =
                line.points.iter().map(|&(bytes, speed)| format!("{}: {speed} GB/s", size_name(bytes)));
            let head = [line.name.clone(), kind.to_string()]
                .into_iter()
                .chain(line.table.expectation().map(|band| format!("expected: {band}")));
            picture.dot += &listing(&format!("curve{drawn}"), head.chain(rows));
            drawn += 1;
        }
        charts.push(chart(kind, &lines, width)?);
    }
    picture.figure.put_below(24, Figure::flow(charts, WIDTH + 240, (GAP, 26)));
    if drawn < tables.len() {
        picture.notes.push(format!(
            "Not drawn: {}. Low tests come first, and the slowest and fastest runs of each.",
            many(tables.len() - drawn, "table")
        ));
    }
    Ok(())
}

/// Named by their files, and by their lines where a file has several.
fn lines<'a>(tables: &[&'a Table]) -> Vec<Line<'a>> {
    let mut chosen = tables.to_vec();
    if chosen.len() > COLOURS.len() {
        chosen.sort_by(|a, b| a.peak().total_cmp(&b.peak()));
        chosen.drain(COLOURS.len() / 2..chosen.len() - COLOURS.len() / 2);
    }
    let base = |table: &'a Table| table.start.file.rsplit('/').next().unwrap_or_default();
    let line = |&table: &&'a Table| {
        let file = &table.start.file;
        let is_shared = tables.iter().filter(|other| other.start.file == *file).count() > 1;
        let needs_folder = chosen.iter().any(|other| base(other) == base(table) && other.start.file != *file);
        let name = match base(table) {
            _ if is_shared || &**file == "-" => crate::report::place(&table.start),
            _ if needs_folder => file.to_string(),
            base => base.to_owned(),
        };
        Line { table, name: shorten(&name, LONGEST_NAME), points: points(table) }
    };
    chosen.iter().map(line).collect()
}

fn points(table: &Table) -> Vec<(u64, f64)> {
    let all = table.curve.points().iter().map(|point| (point.bytes, point.bandwidth));
    let mut points: Vec<_> = all.filter(|(bytes, speed)| *bytes > 0 && *speed < IMPOSSIBLE).collect();
    // Of rows that would share a place on the axis, the fastest is kept.
    points.sort_by(|a, b| (place(a.0) / 10).cmp(&(place(b.0) / 10)).then(b.1.total_cmp(&a.1)));
    points.dedup_by_key(|point| place(point.0) / 10);
    points
}

fn place(bytes: u64) -> i32 {
    ((bytes as f64).log2() * f64::from(DOUBLING)).round() as i32
}

fn chart(kind: &Kind, lines: &[Line<'_>], width: i32) -> anyhow::Result<Figure> {
    let places = || lines.iter().flat_map(|line| &line.points).map(|point| place(point.0));
    let first = places().min().unwrap_or(0) / DOUBLING;
    let last = (places().max().unwrap_or(0) + DOUBLING - 1) / DOUBLING;
    let step = (last - first) / (width / 90) + 1;
    let ticks = (first..=last).rev().step_by(step as usize).map(|power| power * DOUBLING).collect();
    let sizes = first * DOUBLING - DOUBLING / 2..last * DOUBLING + DOUBLING / 2;
    // The widest hardware among them sets the band, so that a run on less of it stands out.
    let judged = lines.iter().map(|line| line.table).filter(|table| table.floor().is_some());
    let judged = judged.max_by(|a, b| a.floor().unwrap_or(0.0).total_cmp(&b.floor().unwrap_or(0.0)));
    let peak = lines.iter().flat_map(|line| &line.points).map(|point| point.1).fold(0.01, f64::max);
    let band = judged.and_then(|table| {
        let floor = table.floor()?;
        Some((floor, table.band.as_ref().map_or(peak, |band| band.top).max(floor * 1.05)))
    });
    let highest = band.map_or(peak, |(_, top)| top.max(peak)) * 1.08;

    let (mut drawing, spots) = plot((width, 280), |area| {
        let mut builder = ChartBuilder::on(area);
        builder.margin_top(8).margin_right(24).y_label_area_size(56).x_label_area_size(40);
        let mut chart = builder.build_cartesian_2d(sizes.clone().with_key_points(ticks), 0.0..highest)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .light_line_style(faint().mix(0.0))
            .bold_line_style(faint())
            .axis_style(faint());
        mesh.x_label_formatter(&|place| size_name(1 << (place / DOUBLING).min(63)))
            .y_label_formatter(&|speed| figure(*speed))
            .x_desc("message size")
            .y_labels(6)
            .y_desc("bus bandwidth, GB/s")
            .label_style(AXIS_FONT)
            .draw()?;
        let shade = rgb(Colour::GREEN).mix(0.18).filled();
        chart.draw_series(
            band.map(|(floor, top)| Rectangle::new([(sizes.start, floor), (sizes.end, top)], shade)),
        )?;
        let mut spots = Vec::new();
        for (line, colour) in lines.iter().zip(COLOURS) {
            let points = line.points.iter().map(|&(bytes, speed)| (place(bytes), speed));
            chart.draw_series(LineSeries::new(points, rgb(colour).filled().stroke_width(2)).point_size(3))?;
            spots.extend(line.points.iter().map(|&(bytes, speed)| {
                let tooltip = format!("{}\n{}: {speed} GB/s", line.name, size_name(bytes));
                (chart.backend_coord(&(place(bytes), speed)), tooltip)
            }));
        }
        Ok(spots)
    })?;
    for ((x, y), tooltip) in spots {
        drawing.spot(Rect::new((x - 6, y - 6), (12, 12)), &tooltip, &Mark::default());
    }
    let mut whole = Figure::paragraph(Font::HEADING, &kind.to_string(), width);
    whole.put_below(2, Figure::paragraph(Font::SMALL, &caption(kind, judged), width));
    whole.put_below(6, drawing);
    whole.put_below(4, Figure::flow(lines.iter().zip(COLOURS).map(legend_entry), width, (22, 4)));
    whole.keys.extend(band.map(|_| Key::Shape("gpu", "the band that the peak should reach")));
    Ok(whole)
}

fn caption(kind: &Kind, judged: Option<&Table>) -> String {
    let expected = judged.and_then(|table| {
        let limit = match &table.band {
            Some(band) if table.minimum.is_none() => format!("; the limit is {}", band.link),
            _ => String::new(),
        };
        Some(format!("expect {}{limit}", table.expectation()?))
    });
    let gpu = kind.gpu.as_deref().map(|name| shorten(name, LONGEST_NAME));
    gpu.into_iter().chain([expected.unwrap_or("no band is known".into())]).collect::<Vec<_>>().join(": ")
}

/// Each chart has its own, since the colours repeat.
fn legend_entry((line, colour): (&Line<'_>, Colour)) -> Figure {
    let text = format!("{}: {} GB/s, {}", line.name, figure(line.table.peak()), line.table.judgement);
    let font = Font { size: 12, ..Font::BODY }.alarmed(line.table.judgement == Judgement::Low);
    let mut entry = Figure::new(33 + font.width(&text), 16);
    entry.line(colour, 2, "M0 8h26");
    entry.text(font, Anchor::Start, (33, 12), &text);
    entry
}
