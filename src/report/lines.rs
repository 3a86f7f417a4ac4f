//! Line plots, and the loss curve.

use plotters::coord::ranged1d::Ranged;

use super::Picture;
use super::axis::Axis;
use super::chart::{GREY, Point, axes, colour, dashes, frame, is_finite, line};
use crate::{Error, Result};

/// Named lines over shared axes.
///
/// The vertical axis is logarithmic, and says so, when the values are positive and span a factor of ten.
#[derive(Clone, Debug)]
#[must_use]
pub struct LinePlot {
    title: String,
    x_label: String,
    y_label: String,
    lines: Vec<(String, Vec<Point>)>,
    level: Option<(String, f64)>,
}

impl LinePlot {
    /// A plot with no lines yet.
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self { title: title.into(), x_label: x_label.into(), y_label: y_label.into(), lines: Vec::new(), level: None }
    }

    /// Adds a line through `points`, which are `(x, y)` with rising `x`. One that is not finite leaves a gap, and a
    /// line with no others is left out.
    pub fn line(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = Vec::from_iter(points);
        if points.iter().any(is_finite) {
            self.lines.push((name.into(), points));
        }
        self
    }

    /// Sets the baseline: a dashed line across the plot at the height `y`.
    pub fn level(mut self, name: &str, y: f64) -> Self {
        self.level = y.is_finite().then(|| (name.into(), y));
        self
    }

    /// Draws the plot. It is an [`Error::Report`] if there is no line.
    pub fn draw(&self) -> Result<Picture> {
        if self.lines.is_empty() {
            return Err(Error::Report(format!("the plot \"{}\" has no finite value to show", self.title)));
        }
        let points = self.lines.iter().flat_map(|(_, points)| points).filter(|point| is_finite(point));
        let x = Axis::counting(points.clone().map(|point| point.0));
        let y = Axis::logarithmic_if_wide(points.map(|point| point.1).chain(self.level.iter().map(|level| level.1)));
        let names = self.lines.iter().enumerate().map(|(index, (name, _))| (name.clone(), colour(index)));
        let legend = Vec::from_iter(names.chain(self.level.iter().map(|(name, _)| (name.clone(), GREY))));
        Picture::draw(960, 560, |area| {
            let area = frame(area, &self.title, &legend)?;
            let across = x.range();
            let mut chart = axes(&area, (&self.x_label, x), (&self.y_label, y))?;
            if let Some((_, height)) = self.level {
                dashes(&mut chart, [(across.start, height), (across.end, height)], GREY)?;
            }
            let mut lines = self.lines.iter().enumerate();
            lines.try_for_each(|(index, (_, points))| line(&mut chart, points, colour(index)))
        })
    }
}

/// At most 300 `points`, each the mean of as many neighbours as that takes. One batch's loss is too noisy to draw.
pub(crate) fn smoothed(points: &[Point]) -> Vec<Point> {
    let mean = |run: &[Point]| {
        let (x, y) = run.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
        (x / run.len() as f64, y / run.len() as f64)
    };
    points.chunks(points.len().div_ceil(300).max(1)).map(mean).collect()
}

/// The loss after each epoch, on `training` rows and on `held_out` ones, which may be empty.
///
/// `measure` names the loss. `baseline` is a name and a level in that same measure, such as PCA's under `mse`.
pub fn loss_curve(measure: &str, training: &[f64], held_out: &[f64], baseline: Option<(&str, f64)>) -> Result<Picture> {
    let by_epoch = |losses: &[f64]| Vec::from_iter((1..).map(f64::from).zip(losses.iter().copied()));
    let plot = LinePlot::new("Loss while training", "epoch", measure)
        .line("training", by_epoch(training))
        .line("held out", by_epoch(held_out));
    match baseline {
        Some((name, level)) => plot.level(name, level).draw(),
        None => plot.draw(),
    }
}
