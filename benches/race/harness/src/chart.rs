//! A line chart of GFLOP/s against size, as SVG.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 460.0;
const LEFT: f64 = 60.0;
const RIGHT: f64 = 710.0;
const TOP: f64 = 60.0;
const BOTTOM: f64 = 410.0;
/// Black for the first series, then Paul Tol's muted scheme, which colour-blind readers tell apart.
const COLOURS: [&str; 9] = [
    "#000000", "#332288", "#88ccee", "#cc6677", "#117733", "#ddcc77", "#aa4499", "#44aa99",
    "#999933",
];

/// One library's line.
pub struct Series {
    pub name: String,
    /// GFLOP/s at each size.
    pub points: BTreeMap<usize, f64>,
}

/// Displays as an SVG document. The first series is drawn heavier, and on top.
pub struct Chart {
    pub title: String,
    pub subtitle: String,
    pub series: Vec<Series>,
    /// The FMA peak, drawn as a dashed line.
    pub peak: Option<f64>,
}

fn text(out: &mut Formatter, x: f64, y: f64, anchor: &str, content: impl Display) -> fmt::Result {
    let content = content.to_string().replace('&', "&amp;").replace('<', "&lt;");
    writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{content}</text>"#)
}

fn line(
    out: &mut Formatter,
    points: impl IntoIterator<Item = (f64, f64)>,
    style: &str,
) -> fmt::Result {
    let points: Vec<String> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    writeln!(out, r#"<polyline points="{}" fill="none" {style}/>"#, points.join(" "))
}

impl Display for Chart {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let first = points().map(|point| *point.0).min().unwrap_or(1).ilog2();
        let last = points()
            .map(|point| *point.0)
            .max()
            .unwrap_or(1)
            .next_power_of_two()
            .ilog2()
            .max(first + 1);
        let highest = points().map(|point| *point.1).chain(self.peak).fold(1.0, f64::max);
        let decade = 10_f64.powf((highest / 10.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|digit| digit * decade)
            .into_iter()
            .find(|step| highest <= 10.0 * step);
        let step = step.unwrap_or(10.0 * decade);
        let steps = (highest / step).ceil();
        let x = |size: usize| {
            LEFT + (RIGHT - LEFT) * ((size as f64).log2() - f64::from(first))
                / f64::from(last - first)
        };
        let y = |speed: f64| BOTTOM - (BOTTOM - TOP) * speed / (steps * step);

        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">"#
        )?;
        writeln!(out, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        writeln!(out, r#"<g font-size="16" font-weight="bold">"#)?;
        text(out, LEFT, 24.0, "start", &self.title)?;
        writeln!(out, "</g>")?;
        text(out, LEFT, 44.0, "start", &self.subtitle)?;
        text(out, (LEFT + RIGHT) / 2.0, HEIGHT - 12.0, "middle", "n")?;
        writeln!(out, r#"<g transform="rotate(-90)">"#)?;
        text(out, -(TOP + BOTTOM) / 2.0, 18.0, "middle", "GFLOP/s")?;
        writeln!(out, "</g>")?;

        let grid = r##"stroke="#e4e4e4""##;
        for size in (first..=last).map(|power| 1 << power) {
            line(out, [(x(size), TOP), (x(size), BOTTOM)], grid)?;
            text(out, x(size), BOTTOM + 18.0, "middle", size)?;
        }
        for speed in (0..=steps as u32).map(|index| f64::from(index) * step) {
            line(out, [(LEFT, y(speed)), (RIGHT, y(speed))], grid)?;
            text(out, LEFT - 8.0, y(speed) + 4.0, "end", speed as f32)?;
        }
        if let Some(peak) = self.peak {
            line(
                out,
                [(LEFT, y(peak)), (RIGHT, y(peak))],
                r##"stroke="#777777" stroke-dasharray="6 4""##,
            )?;
            text(out, LEFT + 6.0, y(peak) + 16.0, "start", "FMA peak")?;
        }
        for (index, series) in self.series.iter().enumerate().rev() {
            let (colour, width) =
                (COLOURS[index % COLOURS.len()], if index == 0 { 3.0 } else { 1.5 });
            // There are more series than colours.
            let dashes = if index < COLOURS.len() { "none" } else { "5 3" };
            let style = format!(
                r#"stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}" stroke-linejoin="round""#
            );
            line(out, series.points.iter().map(|(&size, &speed)| (x(size), y(speed))), &style)?;
            let legend = TOP + 10.0 + 22.0 * index as f64;
            line(out, [(RIGHT + 14.0, legend), (RIGHT + 38.0, legend)], &style)?;
            text(out, RIGHT + 44.0, legend + 4.0, "start", &series.name)?;
        }
        writeln!(out, "</svg>")
    }
}
