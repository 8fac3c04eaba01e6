//! Puts what plotters draws into a figure, where tooltips and marks can be laid over it.

use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, IntoDrawingArea, RGBAColor, RGBColor, SVGBackend};
use plotters::style::Color;

use super::figure::Figure;
use super::stroke::Colour;

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// plotters scales sizes down by 1.24.
pub const AXIS_FONT: (&str, f64) = ("inherit", 14.0);

pub fn rgb(colour: Colour) -> RGBColor {
    let [_, red, green, blue] = colour.0.to_be_bytes();
    RGBColor(red, green, blue)
}

pub fn faint() -> RGBAColor {
    rgb(Colour::GREY).mix(0.25)
}

/// `draw` must give plotters no text from an input: it lets control characters through.
pub fn plot<T>(
    (width, height): (i32, i32),
    draw: impl FnOnce(&Area<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<(Figure, T)> {
    let mut svg = String::new();
    let result = {
        let area = SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area();
        let result = draw(&area)?;
        area.present()?;
        result
    };
    let inner = svg.split_once('>').map_or("", |(_, rest)| rest.trim_end().trim_end_matches("</svg>"));
    Ok((Figure { body: format!("<g class=\"chart\">{inner}</g>\n"), ..Figure::new(width, height) }, result))
}
