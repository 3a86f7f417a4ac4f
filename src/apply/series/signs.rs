//! The signs of a fault in one sensor.

use std::ops::Range;

use super::{PLAIN_FAULT, Symptom, flats};
use crate::data::Windows;
use crate::data::series::Timeline;
use crate::model::{Model, UsualSensor};

/// Running sums take no value beyond this, so that a wild one does not round away those after it.
const LARGEST_TERM: f32 = 1e6;

/// A column of a series.
pub(crate) struct Sensor {
    pub name: String,
    /// One for a number, and one for each category.
    pub channels: Range<usize>,
    /// None for a number.
    pub categories: Vec<String>,
}

/// What a sensor does at each place. All are NaN where it has no value, or no window reaches.
pub(super) struct Signs<'a> {
    pub timeline: &'a Timeline,
    /// Its values. For a category, 0 if training did not have it and otherwise 1.
    pub values: Vec<f32>,
    pub errors: Vec<f32>,
    pub is_category: bool,
}

impl Sensor {
    /// Those of a model of a series.
    pub fn all(model: &Model) -> Vec<Self> {
        let Some(schema) = model.preprocessing().input.series.as_ref().and_then(|series| series.table.as_ref()) else {
            let numbered = |at| Self { name: format!("value_{at}"), channels: at..at + 1, categories: Vec::new() };
            return (0..model.architecture().input.channels()).map(numbered).collect();
        };
        let spans = schema.spans();
        spans
            .map(|(it, channels)| Self { name: it.name.clone(), channels, categories: it.categories.clone() })
            .collect()
    }

    pub fn is_category(&self) -> bool {
        !self.categories.is_empty()
    }

    pub(super) fn signs<'a>(&self, windows: &'a Windows, expected: &[f32]) -> Signs<'a> {
        let (timeline, places) = (windows.timeline(), windows.timeline().len());

        let (mut values, mut squares) = (vec![0.0; places], vec![0.0; places]);
        for at in self.channels.start * places..self.channels.end * places {
            let value = if expected[at].is_nan() { f32::NAN } else { windows.values[at] };
            values[at % places] += value;
            squares[at % places] += (f64::from(value) - f64::from(expected[at])).powi(2);
        }
        let errors = squares.into_iter().map(|square| square.sqrt() as f32).collect();
        Signs { timeline, values, errors, is_category: self.is_category() }
    }
}

impl Signs<'_> {
    /// The mean error of half a window.
    pub fn lasting_errors(&self) -> Vec<f32> {
        self.lasting(&self.errors, 0.0, self.timeline.window.div_ceil(2))
    }

    /// How far the mean of a window lies from `centre`.
    pub fn offsets(&self, centre: f32) -> Vec<f32> {
        self.lasting(&self.values, centre, self.timeline.window)
    }

    /// How far from `centre` the mean of `length` places lies, on the side of each place where it is nearer. So a
    /// fault does not spill over onto the rows before and after it.
    fn lasting(&self, values: &[f32], centre: f32, length: usize) -> Vec<f32> {
        let mut totals = vec![(0f64, 0usize)];
        for (at, value) in values.iter().enumerate() {
            let ((sum, count), term) = (totals[at], f64::from((value - centre).clamp(-LARGEST_TERM, LARGEST_TERM)));
            totals.push(if value.is_nan() { (sum, count) } else { (sum + term, count + 1) });
        }
        let mean = |start: usize| {
            let ((before, skipped), (sum, count)) = (totals[start], totals[start + length]);
            // A few values are no mean of a window.
            if 2 * (count - skipped) > length {
                ((sum - before) / (count - skipped) as f64).abs() as f32
            } else {
                f32::NAN
            }
        };
        let mut means = vec![f32::NAN; values.len()];
        for segment in &self.timeline.segments {
            for place in segment.clone().filter(|&place| !values[place].is_nan()) {
                let starts = [(place + 1).saturating_sub(length), place];
                let [before, after] = starts.map(|start| mean(start.clamp(segment.start, segment.end - length)));
                means[place] = before.min(after);
            }
        }
        means
    }

    /// The largest sign at each place that has a value, as a multiple of the `usual`.
    pub fn judged(&self, usual: &UsualSensor) -> impl Iterator<Item = Option<(f32, Symptom)>> {
        let (lasting, flat) =
            (self.lasting_errors(), flats::scores(&self.values, &self.timeline.segments, &usual.flats));
        let level = usual.level.map(|[centre, reach]| (self.offsets(centre), reach));
        (0..self.values.len()).map(move |place| {
            let is_new = self.is_category && self.values[place] == 0.0;
            let signs = [
                (if is_new { 2.0 * PLAIN_FAULT } else { self.errors[place] / usual.error }, Symptom::Value),
                (lasting[place] / usual.lasting_error, Symptom::Pattern),
                (level.as_ref().map_or(0.0, |(offsets, reach)| offsets[place] / reach), Symptom::Level),
                (flat[place], Symptom::Flat),
            ];
            let known = signs.into_iter().filter(|sign| !sign.0.is_nan() && !self.values[place].is_nan());
            let (score, symptom) = known.max_by(|a, b| a.0.total_cmp(&b.0))?;
            // A stuck sensor may have large errors too, but this says more.
            Some((score.min(f32::MAX), if flat[place] > PLAIN_FAULT { Symptom::Flat } else { symptom }))
        })
    }
}
