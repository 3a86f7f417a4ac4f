//! Choosing what the plot of a series shows.

use std::ops::Range;

use super::Judged;
use crate::Result;

use crate::report::{Panel, Picture, SeriesPlot};

const MOST_SENSORS: usize = 6;
/// Lower scores are drawn at this height, or they would stretch the logarithmic axis.
const LOWEST_SCORE: f32 = 0.2;

impl Judged<'_> {
    /// The sensors with most alarms, over the score.
    pub fn plot(&self) -> Result<Picture> {
        let (line, series) = (self.windows.timeline(), &self.windows.series);
        // Separate series share their times, so they are drawn one after another.
        let times = series.times.as_ref().filter(|_| line.recordings.len() == 1);
        let time = |place: usize| {
            times.map_or(place as f64, |times| line.rows[place].map_or(f64::NAN, |row| times.values[row]))
        };
        let panel =
            |name: String, value: &dyn Fn(usize) -> f64, expected: &dyn Fn(usize) -> f64, sensor: Option<usize>| {
                let points = |height: &dyn Fn(usize) -> f64| {
                    let of_segment = |places: &Range<usize>| {
                        let known = places.clone().map(|place| (time(place), height(place)));
                        Vec::from_iter(known.filter(|(x, y)| !x.is_nan() && !y.is_nan()).chain([(f64::NAN, f64::NAN)]))
                    };
                    line.segments.iter().flat_map(of_segment).collect()
                };
                let is_alarm = |&place: &usize| {
                    self.alarm(place).is_some_and(|it| sensor.is_none_or(|own| own == it.sensor as usize))
                };
                let alarms = (0..line.len()).filter(is_alarm).map(|place| (time(place), value(place))).collect();
                Panel { name, values: points(value), expected: points(expected), alarms }
            };
        let shown = self.most_at_fault();
        let sensors = shown.iter().map(|&number| {
            let sensor = &self.sensors[number];
            let name =
                format!("{}{}", sensor.name, if sensor.is_category() { " (categories, numbered from 1)" } else { "" });
            let [value, expected] = [&self.windows.values[..], &self.assessment.expected]
                .map(|all| move |place| self.reading(all, sensor, place));
            panel(name, &value, &expected, Some(number))
        });
        let score = |place: usize| f64::from(self.scores[place].clamp(LOWEST_SCORE, f32::MAX));
        let spans = |all: &[Range<usize>]| {
            let span = |places: &Range<usize>| {
                let known = || places.clone().map(time).filter(|time| !time.is_nan());
                Some(known().next()?..known().next_back()?)
            };
            all.iter().filter_map(span).collect()
        };
        let column = self.transform.series.as_ref().and_then(|form| form.time.clone());
        let plot = SeriesPlot {
            title: match self.sensors.len() {
                all if all > shown.len() => {
                    format!("The {} of {all} sensors with most alarms, and the score", shown.len())
                }
                _ => "Sensors and score".into(),
            },
            unit: match times {
                Some(times) if times.are_dates => None,
                Some(_) => column.or(Some("time".into())),
                None => Some("step".into()),
            },
            sensors: sensors.collect(),
            score: panel("score".into(), &score, &|_| f64::NAN, None),
            threshold: self.threshold.into(),
            episodes: spans(&self.episodes),
            drifts: spans(&self.drifts),
        };
        plot.draw()
    }

    /// The sensors to show, in the file's order.
    fn most_at_fault(&self) -> Vec<usize> {
        let mut alarms = vec![0usize; self.sensors.len()];
        (0..self.scores.len()).filter_map(|place| self.alarm(place)).for_each(|it| alarms[it.sensor as usize] += 1);
        let mut numbers = Vec::from_iter(0..alarms.len());
        numbers.sort_by_key(|&number| std::cmp::Reverse(alarms[number]));
        numbers.truncate(MOST_SENSORS);
        numbers.sort_unstable();
        numbers
    }
}
