//! Draws a host's NVLink, XGMI and C2C links around a row of its GPUs.

use super::parts::{Far, FastLink, Machine, numa_name};
use crate::render::blocks::class;
use crate::render::figure::{Anchor, Figure, Key, Rect};
use crate::render::font::Font;
use crate::render::marks::Mark;
use crate::render::stroke::Colour;

const MOST_GPUS: usize = 16;
const BAR: i32 = 26;
const DROP: i32 = 34;

struct Row<'a> {
    machine: &'a Machine,
    step: i32,
    top: i32,
}

pub fn draw(machine: &Machine, switches: &str) -> Option<Figure> {
    if machine.fast_links.is_empty() || machine.gpus.len() > MOST_GPUS {
        return None;
    }
    let links = || machine.fast_links.iter();
    let has_cpus = links().any(|link| matches!(link.far, Far::Numa(_)));
    let labels = links()
        .filter(|link| !matches!(link.far, Far::Gpu(_)))
        .map(|link| Font::SMALL.width(&link.amount()) + 24);
    let row = Row { machine, step: labels.fold(78, i32::max), top: if has_cpus { BAR + DROP } else { 0 } };
    let mut figure = Figure::new(machine.gpus.len() as i32 * row.step, row.top + 30);
    links().for_each(|link| row.arc(&mut figure, link));
    let mut ends: Vec<_> = links().map(|link| link.far).filter(|far| !matches!(far, Far::Gpu(_))).collect();
    ends.sort_unstable();
    ends.dedup();
    for far in ends {
        let (name, y) = match far {
            Far::Numa(numa) => (numa_name(numa), 0),
            Far::Switches => (switches.to_owned(), figure.height + DROP),
            _ => ("GPUs of other hosts".to_owned(), figure.height + DROP),
        };
        row.bar(&mut figure, far, &name, y);
    }
    (0..machine.gpus.len()).for_each(|gpu| row.chip(&mut figure, gpu));
    let has_c2c = links().any(|link| link.is_c2c);
    Some(figure.headed(&format!("{}{}", machine.fabric, if has_c2c { " and C2C" } else { "" })))
}

impl Row<'_> {
    fn area(&self, gpu: usize) -> Rect {
        Rect::new((gpu as i32 * self.step, self.top), (self.step - 8, 30))
    }

    fn chip(&self, figure: &mut Figure, gpu: usize) {
        let (name, mark) = &self.machine.gpus[gpu];
        let area = self.area(gpu);
        let (x, y) = area.centre();
        figure.group(name, mark, |figure| {
            figure.rect(&class("gpu", mark, false), area, 6);
            if mark.is_faulty() {
                figure.sign((area.x + 4, y - 8));
            }
            let x = if mark.is_faulty() { x + 9 } else { x };
            figure.text(Font::NAME.alarmed(mark.is_faulty()), Anchor::Middle, (x, y + 5), name);
        });
    }

    fn line(
        &self,
        figure: &mut Figure,
        link: &FastLink,
        far: &str,
        (width, path): (i32, String),
        meaning: String,
    ) {
        let (kind, colour) =
            if link.is_c2c { ("C2C", Colour::GOLD) } else { (self.machine.fabric, Colour::GREEN) };
        let tooltip = format!("{} to {far}: {kind} {}", self.machine.gpus[link.gpu].0, link.amount());
        figure.group(&tooltip, &Mark::default(), |figure| figure.line(colour, width, &path));
        figure.keys.insert(Key::Line(width, colour, format!("{kind} {meaning}").trim_end().to_owned()));
    }

    /// A direct link between two GPUs. Its width tells its amount, as labels would collide.
    fn arc(&self, figure: &mut Figure, link: &FastLink) {
        let Far::Gpu(peer) = link.far else { return };
        let left = self.area(link.gpu.min(peer));
        let right = self.area(link.gpu.max(peer));
        let apart = link.gpu.abs_diff(peer) as i32;
        let inset =
            (self.step / 2 - 8) * (self.machine.gpus.len() as i32 - apart) / self.machine.gpus.len() as i32;
        let start = left.centre().0 + inset;
        let end = right.centre().0 - inset;
        let y = left.bottom();
        let depth = 4 + apart * if self.machine.gpus.len() > 8 { 12 } else { 22 };
        let path = format!("M{start} {y}A{} {depth} 0 0 0 {end} {y}", f64::from(end - start) / 2.0);
        let direct = self.machine.fast_links.iter().filter(|other| matches!(other.far, Far::Gpu(_)));
        let weight = |link: &FastLink| (link.count, link.bandwidth as u32);
        let lighter: std::collections::BTreeSet<_> =
            direct.map(weight).filter(|&other| other < weight(link)).collect();
        let width = 2 + 2 * lighter.len().min(3) as i32;
        self.line(figure, link, &self.machine.gpus[peer].0, (width, path), link.amount());
        figure.height = figure.height.max(y + depth + 4);
    }

    /// The far end of several links, as wide as the GPUs that reach it.
    fn bar(&self, figure: &mut Figure, far: Far, name: &str, y: i32) {
        let links: Vec<_> = self.machine.fast_links.iter().filter(|link| link.far == far).collect();
        let is_above = y < self.top;
        for link in &links {
            let chip = self.area(link.gpu);
            let (x, from, to) =
                if is_above { (chip.x + 12, y + BAR, chip.y) } else { (chip.x + 12, chip.bottom(), y) };
            self.line(figure, link, name, (3, format!("M{x} {from}V{to}")), String::new());
            figure.text(Font::SMALL, Anchor::Start, (x + 6, to - DROP / 2 + 4), &link.amount());
        }
        let own: Vec<_> = links.iter().map(|link| link.gpu).collect();
        let all: Vec<_> = (0..self.machine.gpus.len()).collect();
        for run in (if is_above { own } else { all }).chunk_by(|a, b| a + 1 >= *b) {
            let first = self.area(run[0]);
            let last = self.area(run[run.len() - 1]);
            let least = if is_above { 0 } else { Font::BODY.width(name) + 12 };
            let area = Rect::new((first.x, y), ((last.right() - first.x).max(least), BAR));
            let label = if Font::BODY.width(name) > area.width { "CPU" } else { name };
            figure.rect(if is_above { "numa" } else { "chip" }, area, 6);
            figure.text(Font::BODY, Anchor::Middle, (area.centre().0, y + 18), label);
            figure.width = figure.width.max(area.right());
            figure.height = figure.height.max(area.bottom());
        }
    }
}
