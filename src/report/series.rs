//! Sensors and their score against time, with the alarms and the drift.

use std::ops::Range;

use plotters::coord::ranged1d::Ranged;
use plotters::prelude::*;

use super::Picture;
use super::axis::Axis;
use super::chart::{Chart, GREY, Point, axes, colour, dashes, frame, line};
use super::picture::{Area, Drawn, TEXT_SIZE, px, shortened, text_width, write};
use crate::Result;

const WIDTH: u32 = 1200;
const PANEL_HEIGHT: u32 = 170;
const EXPECTED: RGBColor = RGBColor(176, 202, 232);
const SCORE: RGBColor = RGBColor(70, 76, 88);
const EPISODE: RGBColor = RGBColor(250, 208, 208);
const DRIFT: RGBColor = RGBColor(245, 180, 50);
/// The height of the bar that marks drift, along the top of the score's panel.
const DRIFT_HEIGHT: u32 = 10;

/// A line against time. A point that is not finite leaves a gap.
pub(crate) struct Panel {
    pub name: String,
    pub values: Vec<Point>,
    /// What the model expected.
    pub expected: Vec<Point>,
    /// The points that raised an alarm.
    pub alarms: Vec<Point>,
}

/// One panel for each sensor, over one for the score.
pub(crate) struct SeriesPlot {
    pub title: String,
    /// The name of the time axis; none if that is in seconds since 1970.
    pub unit: Option<String>,
    pub sensors: Vec<Panel>,
    pub score: Panel,
    pub threshold: f64,
    pub episodes: Vec<Range<f64>>,
    pub drifts: Vec<Range<f64>>,
}

impl SeriesPlot {
    pub fn draw(&self) -> Result<Picture> {
        let times = self.score.values.iter().map(|point| point.0);
        let x = if self.unit.is_some() { Axis::counting(times) } else { Axis::dates(times) };
        let heights = |panel: &Panel| Vec::from_iter(panel.values.iter().map(|point| point.1));
        let mut panels = Vec::from_iter(self.sensors.iter().map(|panel| (panel, Axis::linear(heights(panel)))));
        panels.iter_mut().for_each(|(_, y)| *y = y.clone().with_ticks(4));
        let scores = heights(&self.score).into_iter().chain([self.threshold]);
        panels.push((&self.score, Axis::logarithmic_if_wide(scores).with_ticks(6)));
        let tick_width = |y: &Axis| y.tick_labels().iter().map(|it| text_width(it, TEXT_SIZE)).fold(32, u32::max);
        let widest = panels.iter().map(|(_, y)| tick_width(y)).max().unwrap_or(0);
        let (measured, alarm) = (colour(0), colour(3));
        let legend = [
            ("measured", measured),
            ("expected", EXPECTED),
            ("alarm", alarm),
            ("episode", EPISODE),
            ("threshold", GREY),
            ("drift", DRIFT),
        ];
        Picture::draw(WIDTH, 90 + PANEL_HEIGHT * panels.len() as u32, |area| {
            let mut rest = frame(area, &self.title, &legend.map(|(name, colour)| (name.into(), colour)))?;
            for (number, (panel, y)) in panels.iter().enumerate() {
                let (is_score, (own, below)) = (number == self.sensors.len(), rest.split_vertically(px(PANEL_HEIGHT)));
                let own: Area = if is_score { rest } else { own };
                rest = below;
                write(&own, &shortened(&panel.name, WIDTH / 2), TEXT_SIZE, (px(widest + 48), px(12)))?;
                // The panels' time axes line up, however wide their ticks are.
                let own = own.margin(px(16), 0, px(widest - tick_width(y)), 0);
                let unit = self.unit.as_deref().filter(|_| is_score).unwrap_or("");
                let mut chart = axes(&own, (unit, x.clone()), ("", y.clone()))?;
                bands(&mut chart, &self.episodes, y.range(), EPISODE, None)?;
                if is_score {
                    bands(&mut chart, &self.drifts, y.range(), DRIFT, Some(px(DRIFT_HEIGHT)))?;
                }
                line(&mut chart, &panel.expected, EXPECTED)?;
                line(&mut chart, &panel.values, if is_score { SCORE } else { measured })?;
                marks(&mut chart, &panel.alarms, alarm)?;
                if is_score {
                    dashes(&mut chart, [x.range().start, x.range().end].map(|time| (time, self.threshold)), GREY)?;
                }
            }
            Ok(())
        })
    }
}

/// Fills each span of time from the top down, wholly or by `depth`. Even a span of one row shows.
fn bands(chart: &mut Chart, spans: &[Range<f64>], y: Range<f64>, colour: RGBColor, depth: Option<i32>) -> Drawn {
    let band = |span: &Range<f64>| {
        let [from, to] = [(span.start, y.end), (span.end, y.start)].map(|corner| chart.backend_coord(&corner));
        let corners = [(-px(1), 0), (to.0 - from.0 + px(1), depth.unwrap_or(to.1 - from.1))];
        EmptyElement::at((span.start, y.end)) + Rectangle::new(corners, colour.filled())
    };
    let bands = Vec::from_iter(spans.iter().map(band));
    chart.draw_series(bands).map(drop)
}

/// A dot for each of `points`, but not twice on one spot.
fn marks(chart: &mut Chart, points: &[Point], colour: RGBColor) -> Drawn {
    let mut spots = std::collections::HashSet::new();
    let is_new = |point: &&Point| spots.insert(<[i32; 2]>::from(chart.backend_coord(point)).map(|at| at / px(1)));
    let points = Vec::from_iter(points.iter().filter(is_new));
    chart.draw_series(points.into_iter().map(|&point| Circle::new(point, px(2), colour.filled()))).map(drop)
}
