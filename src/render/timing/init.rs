//! How long each rank spent in each phase of its init, and which ranks differ from the rest.

use plotters::prelude::{ChartBuilder, Color, Rectangle};

use crate::model::Timings;
use crate::render::chart::{AXIS_FONT, faint, plot, rgb};
use crate::render::diagram::GpuSlot;
use crate::render::figure::{Anchor, Figure, Key, Rect};
use crate::render::font::{Font, shorten};
use crate::render::marks::Mark;
use crate::render::stroke::Colour;
use crate::render::subject::Subject;

const COLOURS: [Colour; 8] = [
    Colour::OLIVE,
    Colour::BROWN,
    Colour::BLUE,
    Colour::GOLD,
    Colour::GREEN,
    Colour::NAVY,
    Colour::TEAL,
    Colour::GREY,
];
const SIZE: (i32, i32) = (960, 320);
const MOST_BARS: usize = 128;
const MOST_NAMED: usize = 5;
/// Of two ranks, neither is the odd one.
const FEWEST: usize = 3;
/// Longer than any init; keeps a damaged number from flattening the chart.
const MOST_SECONDS: f32 = 1e6;
/// An outlier's total or a phase of it is off the median by this many seconds, this share of the median total,
/// and this many times the median deviation.
const OUTLIER: (f32, f32, f32) = (0.25, 0.2, 6.0);

pub struct Sample {
    slot: GpuSlot,
    /// The phases, then the total.
    seconds: [f32; 9],
}

impl Sample {
    fn height(&self) -> f32 {
        self.seconds[..8].iter().sum::<f32>().max(self.seconds[8])
    }

    fn name(&self) -> String {
        let host = self.slot.host.as_ref().map_or("", |host| host.as_str());
        format!("{} on {}", self.slot.name(), shorten(host, 64))
    }

    pub fn describe(&self) -> String {
        let phases = Timings::PHASES.iter().zip(self.seconds).filter(|(_, seconds)| *seconds > 0.0);
        let phases: Vec<_> = phases.map(|(name, seconds)| format!("{name} {seconds:.2}")).collect();
        format!("{}: {:.2} s\n{}", self.name(), self.seconds[8], phases.join(", "))
    }
}

pub struct Init {
    samples: Vec<Sample>,
    medians: [f32; 9],
    /// Positions in `samples`, the furthest out first.
    outliers: Vec<usize>,
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f32::total_cmp);
    values[values.len() / 2]
}

impl Init {
    pub fn new(subject: &Subject<'_>) -> Option<Self> {
        let samples = subject.members().filter_map(|member| {
            let timings = member.timings?;
            let seconds =
                std::array::from_fn(|index| timings.phases.get(index).copied().unwrap_or(timings.total));
            let is_sane = seconds.iter().all(|seconds| (0.0..MOST_SECONDS).contains(seconds));
            is_sane.then(|| Sample { slot: subject.slot(member.rank), seconds })
        });
        let samples: Vec<_> = samples.collect();
        (!samples.is_empty()).then(|| Self::of_samples(samples))
    }

    fn of_samples(samples: Vec<Sample>) -> Self {
        let medians: [f32; 9] =
            std::array::from_fn(|phase| median(samples.iter().map(|own| own.seconds[phase])));
        let off = |sample: &Sample, phase: usize| (sample.seconds[phase] - medians[phase]).abs();
        let limits: [f32; 9] = std::array::from_fn(|phase| {
            let usual = median(samples.iter().map(|sample| off(sample, phase)));
            OUTLIER.0.max(OUTLIER.1 * medians[8]).max(OUTLIER.2 * usual)
        });
        let excess = |&index: &usize| {
            (0..9).map(|phase| off(&samples[index], phase) / limits[phase]).fold(0.0, f32::max)
        };

        let mut outliers: Vec<_> =
            (0..samples.len()).filter(|index| samples.len() >= FEWEST && excess(index) > 1.0).collect();
        outliers.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
        Self { samples, medians, outliers }
    }

    fn per_bar(&self) -> usize {
        self.samples.len().div_ceil(MOST_BARS)
    }

    /// For each bar, the sample that it shows: the worst outlier among its ranks, or else the slowest.
    pub fn bars(&self) -> Vec<&Sample> {
        let chunks = self.samples.chunks(self.per_bar());
        let mut bars: Vec<_> = chunks
            .filter_map(|chunk| chunk.iter().min_by(|a, b| b.height().total_cmp(&a.height())))
            .collect();
        self.outliers.iter().rev().for_each(|&index| bars[index / self.per_bar()] = &self.samples[index]);
        bars
    }

    pub fn note(&self) -> Option<String> {
        let per_bar = self.per_bar();
        (per_bar > 1).then(|| {
            format!(
                "Each bar stands for {per_bar} ranks and shows their worst outlier, or else their slowest."
            )
        })
    }

    /// A line for each of the worst outliers, then one for the rest.
    pub fn verdicts(&self) -> Vec<String> {
        let line = |(number, &index): (usize, &usize)| {
            let sample = &self.samples[index];
            let off = |phase: usize| (sample.seconds[phase] - self.medians[phase]).abs();
            let phase = (0..8).max_by(|&a, &b| off(a).total_cmp(&off(b))).unwrap_or(0);
            let name = Timings::PHASES[phase];
            let own = sample.seconds[phase];
            let usual = self.medians[phase];
            let late = if name == "bootstrap" && own < usual { ", so the others waited for it" } else { "" };
            format!(
                "{number}. {}: {name} took {own:.2} s against a median of {usual:.2} s{late}",
                sample.name()
            )
        };
        let last = match self.outliers.len() {
            0 if self.samples.len() < FEWEST => None,
            0 => Some(format!("No rank stands out from the median of {:.2} s.", self.medians[8])),
            count => (count > MOST_NAMED).then(|| format!("and {} more outliers", count - MOST_NAMED)),
        };
        (1..).zip(self.outliers.iter().take(MOST_NAMED)).map(line).chain(last).collect()
    }

    pub fn draw(&self) -> anyhow::Result<Figure> {
        let bars = self.bars();
        let (mut figure, areas) = plot(SIZE, |area| {
            let top = bars.iter().map(|bar| bar.height()).fold(0.01, f32::max) * 1.12;
            let mut builder = ChartBuilder::on(area);
            let mut chart = builder
                .margin_top(8)
                .margin_bottom(6)
                .y_label_area_size(56)
                .build_cartesian_2d(0.0..bars.len() as f32, 0.0..top)?;
            let mut mesh = chart.configure_mesh();
            mesh.disable_x_mesh().max_light_lines(0).bold_line_style(faint()).axis_style(faint());
            mesh.y_labels(6).y_desc("seconds").label_style(AXIS_FONT).draw()?;
            let inset = match bars.len() {
                ..5 => 0.3,
                5..=80 => 0.1,
                _ => 0.0,
            };
            let mut areas = Vec::new();
            for (index, bar) in bars.iter().enumerate() {
                let left = index as f32 + inset;
                let right = index as f32 + 1.0 - inset;
                let mut base = 0.0;
                for (seconds, colour) in
                    bar.seconds.into_iter().zip(COLOURS).filter(|(seconds, _)| *seconds > 0.0)
                {
                    chart.draw_series([Rectangle::new(
                        [(left, base), (right, base + seconds)],
                        rgb(colour).filled(),
                    )])?;
                    base += seconds;
                }
                areas.push(Rect::between(
                    chart.backend_coord(&(left, 0.0)),
                    chart.backend_coord(&(right, bar.height())),
                ));
            }
            Ok(areas)
        })?;
        for phase in (0..8).filter(|&phase| bars.iter().any(|bar| bar.seconds[phase] > 0.0)) {
            figure.keys.insert(Key::Swatch(phase, COLOURS[phase], Timings::PHASES[phase].to_owned()));
        }
        self.annotate(&mut figure, &bars, &areas);
        self.label_ranks(&mut figure, &areas);
        for (index, line) in self.verdicts().iter().enumerate() {
            figure.put_below(if index == 0 { 8 } else { 2 }, Figure::paragraph(Font::BODY, line, SIZE.0));
        }
        Ok(figure)
    }

    fn marks(&self) -> impl Iterator<Item = Mark> {
        let of_chunk =
            |chunk: &[Sample]| Mark::all(chunk.iter().flat_map(|own| [&own.slot.mark, &own.slot.host_mark]));
        self.samples.chunks(self.per_bar()).map(of_chunk)
    }

    /// Tooltips, and the outliers' numbers above their bars.
    fn annotate(&self, figure: &mut Figure, bars: &[&Sample], areas: &[Rect]) {
        for ((bar, &area), mark) in bars.iter().zip(areas).zip(self.marks()) {
            figure.spot(area, &bar.describe(), &mark);
        }
        let mut taken = Vec::<i32>::new();
        for (number, &index) in (1..).zip(self.outliers.iter().take(MOST_NAMED)) {
            let area = areas[index / self.per_bar()];
            let x = area.centre().0;
            let top = areas
                .iter()
                .filter(|near| (near.centre().0 - x).abs() < 10)
                .map(|near| near.y)
                .min()
                .unwrap_or(0);
            if taken.iter().all(|other| (other - x).abs() >= 10) {
                figure.text(Font::NAME, Anchor::Middle, (x, top - 5), &number.to_string());
                taken.push(x);
            }
        }
    }

    /// Rank numbers under the bars, and under those the hosts that findings single out.
    fn label_ranks(&self, figure: &mut Figure, areas: &[Rect]) {
        let firsts: Vec<_> =
            self.samples.iter().step_by(self.per_bar()).map(|sample| sample.slot.number()).collect();
        let room = firsts.iter().map(|number| Font::SMALL.width(number) + 10).max().unwrap_or(1);
        let every = ((room * areas.len() as i32 / (SIZE.0 - 56)) as usize + 1).next_power_of_two();
        let y = SIZE.1 + 8;
        figure.text(Font::SMALL, Anchor::Start, (4, y), "rank");
        for (number, area) in firsts.iter().zip(areas).step_by(every) {
            figure.text(Font::SMALL, Anchor::Middle, (area.centre().0, y), number);
        }
        figure.height = y + 4;
        let mut free = 0;
        for (index, sample) in
            self.samples.iter().enumerate().filter(|(_, sample)| sample.slot.host_mark.stands_out)
        {
            let is_first = index == 0 || self.samples[index - 1].slot.host != sample.slot.host;
            let x = areas[index / self.per_bar()].centre().0 - 8;
            if let Some(host) = &sample.slot.host
                && is_first
                && x >= free
            {
                figure.sign((x, y + 6));
                let label = Figure::label(Font::NAME.class("alarm"), &shorten(host.as_str(), 32));
                free = x + 26 + label.width;
                figure.put((x + 20, y + 5), label);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outliers(bootstraps: &[f32]) -> Vec<usize> {
        let sample = |&bootstrap: &f32| Sample {
            slot: GpuSlot::default(),
            seconds: [0.0, 0.0, bootstrap, 0.0, 1.0, 0.0, 0.0, 0.0, bootstrap + 1.0],
        };
        Init::of_samples(bootstraps.iter().map(sample).collect()).outliers
    }

    #[test]
    fn a_late_rank_and_a_slow_rank_are_outliers() {
        assert_eq!(outliers(&[5.0, 5.1, 0.1, 5.0, 30.0, 4.9]), [4, 2]);
    }

    #[test]
    fn jitter_and_pairs_make_no_outliers() {
        assert!(outliers(&[0.1, 0.1, 0.2, 0.1]).is_empty());
        assert!(outliers(&[0.1, 9.0]).is_empty());
    }
}
