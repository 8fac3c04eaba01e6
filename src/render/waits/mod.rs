//! Who waits for whom. The ranks at which the waits end stand on top, and every arrow leads towards them.

mod fold;

use std::cmp::Reverse;

use anyhow::Context;

use super::dot::looks;
use super::figure::{Figure, Key, Point, Rect};
use super::font::{Font, many};
use super::marks::Marks;
use super::sheet::Picture;
use super::stroke::Colour;
use crate::model::Model;
use crate::model::progress::{Hang, Motion, Progress};
use crate::report::Report;
use crate::types::rank_list;
use crate::types::recording::Recorder;
use fold::Fold;

const NO_WAITS: &str = "these inputs show no rank that waits; for a job that hangs, give PyTorch's flight-recorder \
    dumps, its watchdogs' lines or two outputs of `ncclras`";
const BOX_WIDTH: i32 = 264;
const PADDING: i32 = 11;
const ACROSS: i32 = 44;
const DOWN: i32 = 40;
/// Above the first row, for the arrow that closes a cycle.
const LOOP_HEIGHT: i32 = 26;

/// Of the last run that hangs.
pub fn draw(model: &Model, report: &Report) -> anyhow::Result<Picture> {
    let hangs = report.runs.iter().filter_map(|facts| {
        let is_hung = |progress: &&Progress| {
            progress.recorder == Recorder::Flight || progress.motion == Motion::Stopped
        };
        let all = model.progress(&model.runs[facts.number - 1]).iter().filter(is_hung);
        let shown = all.filter_map(|progress| Some((progress, progress.hang()?)));
        let is_open = |hang: &Hang| hang.idle.is_empty() && hang.cycle.is_none();
        let (progress, hang) =
            shown.min_by_key(|(progress, hang)| progress.recorder != Recorder::Flight && is_open(hang))?;
        // A watchdog's lines without groups tie no wait to another.
        let has_arrows = hang.hops.values().any(|hop| hop.towards.is_some()) || hang.cycle.is_some();
        (has_arrows || progress.recorder == Recorder::Flight).then_some((facts, progress, hang))
    });
    let (facts, progress, hang) =
        hangs.min_by_key(|(facts, ..)| Reverse((facts.verdict, facts.number))).context(NO_WAITS)?;
    let marks = Marks::new(report, facts.number);
    let rows = fold::rows(progress, hang, &marks);
    anyhow::ensure!(!rows.is_empty(), NO_WAITS);

    let drawn: usize = rows.iter().flatten().map(|fold| fold.ranks.len()).sum();
    let has_the_rest = rows.iter().flatten().any(|fold| fold.is_unlisted);
    let left_out = if has_the_rest { 0 } else { (progress.size as usize).saturating_sub(drawn) };
    let notes = [
        (left_out > 0)
            .then(|| format!("Not drawn: {} that no known wait ties to these.", many(left_out, "rank"))),
        (!hang.stalled.is_empty())
            .then(|| "Nobody is known to be missing from the operations on top.".to_owned()),
        (rows.len() > 2)
            .then(|| "A rank may wait for several; its arrow shows the shortest way to the top.".to_owned()),
    ];
    let source = match progress.recorder {
        Recorder::Flight => "flight-recorder dumps",
        Recorder::Watchdog => "the watchdogs' lines",
        Recorder::Calls => "COLL lines",
        Recorder::Ras => "ncclras",
        Recorder::Inspector => "Inspector's records",
    };
    let is_cycle = hang.cycle.is_some();
    let picture = Picture {
        title: format!("Who waits for whom: {}", many(progress.size as usize, "rank")),
        subtitle: format!("From {source}, across {}", many(progress.groups.len(), "group")),
        figure: figure(&rows, is_cycle),
        dot: dot(&rows, is_cycle),
        notes: notes.into_iter().flatten().collect(),
        ..Picture::default()
    };
    Ok(picture.with_faults(&marks))
}

fn figure(rows: &[Vec<Fold>], is_cycle: bool) -> Figure {
    let row_width = |row: &Vec<Fold>| row.len() as i32 * (BOX_WIDTH + ACROSS) - ACROSS;
    let mut figure = Figure::new(rows.iter().map(row_width).max().unwrap_or(0), 0);
    let mut areas = Vec::<Vec<Rect>>::new();
    let mut y = if is_cycle { LOOP_HEIGHT } else { 0 };
    for row in rows {
        let contents: Vec<_> = row.iter().map(content).collect();
        let height = contents.iter().map(|content| content.height).max().unwrap_or(0) + 2 * PADDING;
        let left = (figure.width - row_width(row)) / 2;
        let own: Vec<_> = (0..row.len() as i32)
            .map(|place| Rect::new((left + place * (BOX_WIDTH + ACROSS), y), (BOX_WIDTH, height)))
            .collect();
        for ((fold, content), &area) in row.iter().zip(contents).zip(&own) {
            figure.group(&tooltip(fold), &fold.mark, |figure| {
                let class = if fold.mark.is_faulty() {
                    "fault"
                } else if fold.is_absent {
                    "absent"
                } else {
                    "box"
                };
                figure.rect(class, area, 8);
                figure.put((area.x + PADDING, area.y + PADDING - 2), content);
                if fold.mark.is_faulty() {
                    figure.sign((area.right() - 16 - PADDING, area.y + PADDING - 1));
                }
            });
            for &(row, place) in &fold.targets {
                let target = areas[row][place];
                // Arrows from several boxes meet their target apart.
                let lean = ((area.centre().0 - target.centre().0) / 6)
                    .clamp(-BOX_WIDTH / 2 + 20, BOX_WIDTH / 2 - 20);
                arrow(
                    &mut figure,
                    &[(area.centre().0, area.y), (target.centre().0 + lean, target.bottom() + 2)],
                );
            }
        }
        areas.push(own);
        figure.height = y + height;
        y += height + DOWN;
    }
    if is_cycle {
        let round = &areas[0];
        for pair in round.windows(2) {
            arrow(&mut figure, &[(pair[0].right(), pair[0].centre().1), (pair[1].x - 2, pair[1].centre().1)]);
        }
        let start = round[round.len() - 1].centre().0 + 20;
        let end = round[0].centre().0 - 20;
        arrow(&mut figure, &[(start, LOOP_HEIGHT), (start, 2), (end, 2), (end, LOOP_HEIGHT - 2)]);
    }
    figure
}

fn content(fold: &Fold) -> Figure {
    let width = BOX_WIDTH - 2 * PADDING;
    let mut content = Figure::paragraph(Font::HEADING.alarmed(fold.mark.is_faulty()), &fold.title, width);
    let parts =
        [(Font::SMALL, Some(&fold.hosts)), (Font::BODY, Some(&fold.state)), (Font::NAME, fold.line.as_ref())];
    for (font, text) in parts {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            content.put_below(2, Figure::paragraph(font, text, width));
        }
    }
    content
}

fn tooltip(fold: &Fold) -> String {
    if fold.is_unlisted {
        return format!("{}\n{}", fold.title, fold.state);
    }
    let noun = if fold.ranks.len() == 1 { "rank" } else { "ranks" };
    format!("{noun} {}\n{}", rank_list(fold.ranks.iter().copied()), fold.state)
}

fn arrow(figure: &mut Figure, points: &[Point]) {
    figure.plain_arrow(Colour::GREY, points);
    figure.keys.insert(Key::Line(2, Colour::GREY, "waits for, in the arrow's direction".into()));
}

fn dot(rows: &[Vec<Fold>], is_cycle: bool) -> String {
    let mut text = String::from("rankdir=BT\n");
    for (number, row) in rows.iter().enumerate() {
        for (place, fold) in row.iter().enumerate() {
            let lines = [Some(&fold.title), Some(&fold.hosts), Some(&fold.state), fold.line.as_ref()];
            let lines: Vec<_> =
                lines.into_iter().flatten().filter(|line| !line.is_empty()).map(String::as_str).collect();
            let tooltip = tooltip(fold);
            let looks = looks(
                &lines.join("\n"),
                crate::types::words::clip(&tooltip, 600),
                &fold.mark,
                fold.is_absent,
            );
            text += &format!("w{number}_{place} [{looks}]\n");
            let next = (is_cycle && number == 0).then_some((0, (place + 1) % row.len()));
            for (row, target) in fold.targets.iter().copied().chain(next) {
                text += &format!("w{number}_{place} -> w{row}_{target}\n");
            }
        }
    }
    text
}
