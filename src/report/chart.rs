//! The parts that all plots share: title, legend, axes, lines and dots.

use plotters::prelude::*;

use super::axis::Axis;
use super::picture::{Area, Drawn, TEXT_SIZE, TITLE_SIZE, font, px, shortened, text_width, write};

pub(super) type Point = (f64, f64);
pub(super) type Chart<'a, 'b> = ChartContext<'a, BitMapBackend<'b>, Cartesian2d<Axis, Axis>>;

pub(super) const GREY: RGBColor = RGBColor(150, 155, 165);
const GRID: RGBColor = RGBColor(232, 234, 238);
const LEGEND_TEXT_WIDTH: u32 = 220;
/// A line with more points than twice this is thinned, since it has about this many pixels.
const LINE_BUCKETS: usize = 1000;
/// A line with no more points than this shows each of them.
const MARKED_POINTS: usize = 40;

/// Ten distinct colours, then a paler shade of each.
pub(super) fn colour(index: usize) -> RGBColor {
    const COLOURS: [u32; 10] =
        [0x2c6fbb, 0xf28522, 0x2e9e4f, 0xd7303a, 0x8a5cc2, 0x8c5a3c, 0xe86fb8, 0x0b4a4a, 0xb5b21e, 0x1fb8cd];
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    let shade = |level: u8| if index / COLOURS.len() % 2 == 1 { level / 2 + 128 } else { level };
    RGBColor(shade(red), shade(green), shade(blue))
}

/// Draws the title along the top and the legend down the right, and gives the area that is left.
pub(super) fn frame<'a>(area: &Area<'a>, title: &str, legend: &[(String, RGBColor)]) -> Drawn<Area<'a>> {
    write(area, title, TITLE_SIZE, (px(24), px(30)))?;
    let names: Vec<_> = legend.iter().map(|(name, _)| shortened(name, LEGEND_TEXT_WIDTH)).collect();
    let legend_width = names.iter().map(|name| text_width(name, TEXT_SIZE) + 44).max().unwrap_or(0);
    let body = area.margin(px(52), px(8), px(8), px(12));
    let (plot, side) = body.split_horizontally(body.dim_in_pixel().0 as i32 - px(legend_width));
    for ((line, name), (_, colour)) in (0..).zip(&names).zip(legend) {
        let middle = px(20 + 26 * line);
        side.draw(&Circle::new((px(16), middle), px(6), colour.filled()))?;
        write(&side, name, TEXT_SIZE, (px(30), middle))?;
    }
    Ok(plot)
}

/// Draws two labelled axes and their grid.
pub(super) fn axes<'a, 'b>(area: &'a Area<'b>, x: (&str, Axis), y: (&str, Axis)) -> Drawn<Chart<'a, 'b>> {
    let y_label = if y.1.is_logarithmic() { format!("{} (log scale)", y.0) } else { y.0.to_owned() };
    let tick_width = y.1.tick_labels().iter().map(|label| text_width(label, TEXT_SIZE)).fold(32, u32::max);
    let mut chart = ChartBuilder::on(area)
        .margin(px(8))
        .x_label_area_size(px(if x.0.is_empty() { 24 } else { 50 }))
        .y_label_area_size(px(tick_width + 40))
        .build_cartesian_2d(x.1, y.1)?;
    chart
        .configure_mesh()
        .bold_line_style(GRID.stroke_width(px(1) as u32))
        .axis_style(GREY.stroke_width(px(1) as u32))
        .set_all_tick_mark_size(px(4))
        .label_style(font(TEXT_SIZE - 1))
        .axis_desc_style(font(TEXT_SIZE))
        .x_desc(x.0)
        .y_desc(y_label)
        .draw()?;
    Ok(chart)
}

/// Joins `points`, with a gap at each one that is not finite.
pub(super) fn line(chart: &mut Chart, points: &[Point], colour: RGBColor) -> Drawn {
    let bucket = points.len().div_ceil(LINE_BUCKETS);
    for run in points.split(|point| !is_finite(point)) {
        let run = if bucket > 2 { extremes(run, bucket) } else { run.to_vec() };
        // One path would grow spikes at its sharp corners.
        let stroke = colour.stroke_width(px(2) as u32);
        chart.draw_series(run.windows(2).map(|ends| PathElement::new(ends, stroke)))?;
        let radius = if points.len() <= MARKED_POINTS || run.len() == 1 { px(3) + 1 } else { px(1) };
        chart.draw_series(run.into_iter().map(|point| Circle::new(point, radius, colour.filled())))?;
    }
    Ok(())
}

/// The lowest and the highest of every `bucket` points, in order, so that thinning loses no peak.
fn extremes(points: &[Point], bucket: usize) -> Vec<Point> {
    let by_height = |a: &&Point, b: &&Point| a.1.total_cmp(&b.1);
    let mut kept: Vec<Point> = (points.chunks(bucket))
        .flat_map(|chunk| [chunk.iter().min_by(by_height), chunk.iter().max_by(by_height)])
        .flatten()
        .copied()
        .collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept
}

/// A dashed line to compare others with.
pub(super) fn dashes(chart: &mut Chart, ends: [Point; 2], colour: RGBColor) -> Drawn {
    chart.draw_series(DashedLineSeries::new(ends, px(8), px(6), colour.stroke_width(px(2) as u32))).map(drop)
}

/// Scatters the finite `points`, smaller and fainter when they are many.
pub(super) fn dots(chart: &mut Chart, points: &[(Point, RGBColor)]) -> Drawn {
    let (radius, opacity) = if points.len() > 1500 { (px(2) + 1, 0.6) } else { (px(4), 0.75) };
    let finite = points.iter().filter(|(point, _)| is_finite(point));
    chart.draw_series(finite.map(|(point, colour)| Circle::new(*point, radius, colour.mix(opacity).filled()))).map(drop)
}

pub(super) fn is_finite((x, y): &Point) -> bool {
    x.is_finite() && y.is_finite()
}
