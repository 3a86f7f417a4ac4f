//! A scored series, in the terms of its file.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use crate::Result;
use crate::apply::Symptom;
use crate::apply::series::{Assessment, Blame, Sensor, Usual, drifts, episodes};
use crate::data::{Scale, Transform, Windows};
use crate::network::Autoencoder;

/// When a series was unusual.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SeriesFindings {
    /// The alarms, grouped, in the order of time.
    pub episodes: Vec<AlarmEpisode>,
    /// The long stretches in which most scores are higher than usual, even if they raise no alarm.
    pub drift: Vec<Stretch>,
}

/// The time from one row to another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stretch {
    /// The number of its earliest row in the file, from 0.
    pub first_row: usize,
    /// That of its latest.
    pub last_row: usize,
    /// The earliest row's time, as the file spells it.
    pub start: Option<String>,
    /// The latest row's.
    pub end: Option<String>,
}

/// Alarms with no more than half a window between them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AlarmEpisode {
    /// When it was.
    #[serde(flatten)]
    pub time: Stretch,
    /// How many of its rows pass the threshold.
    pub alarms: usize,
    /// Its highest score.
    pub peak: f32,
    /// The column that adds most to its alarms.
    pub sensor: String,
    /// How that is at fault.
    pub symptom: Symptom,
}

/// A series with a score for each place, and a threshold.
pub(in crate::run) struct Judged<'a> {
    pub windows: &'a Windows,
    pub sensors: Vec<Sensor>,
    /// The way to the model's units.
    pub transform: &'a Transform,
    pub assessment: Assessment,
    pub scores: Vec<f32>,
    pub threshold: f32,
    pub false_alarms: f64,
    pub episodes: Vec<Range<usize>>,
    pub drifts: Vec<Range<usize>>,
}

impl<'a> Judged<'a> {
    pub fn new(network: &'a Autoencoder, windows: &'a Windows, usual: &Usual, false_alarms: f64) -> Result<Self> {
        let assessment = Assessment::new(network, windows, &usual.sensors)?;
        let (scores, (threshold, false_alarms)) = (assessment.scores(), usual.scores.threshold(false_alarms));
        Ok(Self {
            windows,
            sensors: Sensor::all(network.model()),
            transform: &network.model().preprocessing().input,
            episodes: episodes(&scores, threshold, windows.timeline()),
            drifts: drifts(&scores, usual.scores.scores(), windows.timeline()),
            assessment,
            scores,
            threshold,
            false_alarms,
        })
    }

    /// The sensor that is most at fault at `place`, if that raises an alarm.
    pub fn alarm(&self, place: usize) -> Option<Blame> {
        self.assessment.blames[place][0].filter(|blame| blame.score > self.threshold)
    }

    pub fn findings(&self) -> SeriesFindings {
        let episode = |places: &Range<usize>| {
            let alarms = Vec::from_iter(places.clone().filter_map(|place| self.alarm(place)));
            let mut totals = BTreeMap::new();
            for blame in &alarms {
                *totals.entry((blame.sensor, blame.symptom)).or_insert(0.0) += f64::from(blame.score - self.threshold);
            }
            let ((sensor, symptom), _) = totals.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let (peak, sensor) = (alarms.iter().map(|it| it.score).fold(0.0, f32::max), &self.sensors[sensor as usize]);
            Some(AlarmEpisode {
                time: self.stretch(places)?,
                alarms: alarms.len(),
                peak,
                sensor: sensor.name.clone(),
                symptom,
            })
        };
        SeriesFindings {
            episodes: self.episodes.iter().filter_map(episode).collect(),
            drift: self.drifts.iter().filter_map(|places| self.stretch(places)).collect(),
        }
    }

    fn stretch(&self, places: &Range<usize>) -> Option<Stretch> {
        let rows = || self.windows.timeline().rows[places.clone()].iter().flatten().copied();
        let (first_row, last_row) = (rows().next()?, rows().next_back()?);
        let [start, end] =
            [first_row, last_row].map(|row| self.windows.series.names.as_ref().map(|it| it[row].clone()));
        Some(Stretch { first_row, last_row, start, end })
    }

    /// What `sensor` has at `place` of `values`, which are laid out as the series' own: a number in the data's units, or
    /// the likeliest category's number. That counts from 1, and is 0 for a new one.
    pub fn reading(&self, values: &[f32], sensor: &Sensor, place: usize) -> f64 {
        let value = |channel: usize| f64::from(values[channel * self.scores.len() + place]);
        let first = sensor.channels.start;
        if !sensor.is_category() || value(first).is_nan() {
            let Scale { offset, spread } = self.transform.scale(first);
            return value(first) * spread + offset;
        }
        let likeliest = sensor.channels.clone().map(value).zip(1..).max_by(|a, b| a.0.total_cmp(&b.0));
        likeliest.filter(|&(mark, _)| mark != 0.0).map_or(0.0, |(_, number)| f64::from(number))
    }
}
