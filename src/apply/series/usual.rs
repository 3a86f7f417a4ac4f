//! Learning what is usual from a series that may hold faults itself.

use super::signs::Signs;
use super::{Assessment, PLAIN_FAULT, Sensor, expected, flats};
use crate::Result;
use crate::apply::auroc;
use crate::data::Windows;
use crate::data::series::quantile;
use crate::model::{Model, UsualErrors, UsualSensor};
use crate::network::Autoencoder;

/// A size is usual if it comes back in most of so many parts of the training time.
const PARTS: usize = 12;
/// No usual error is smaller than this many standard deviations, or for a category this much of a sure answer.
const LEAST_ERROR: f32 = 0.02;
const LEAST_CATEGORY_ERROR: f32 = 0.3;
/// No usual level reaches less far than this many standard deviations.
const LEAST_REACH: f32 = 0.6;
/// A sensor's range reaches so many standard deviations beyond that of a typical part.
const RANGE_MARGIN: f32 = 3.0;
/// The most by which parts that differ widely raise a usual size.
const MOST_BURSTINESS: f32 = 2.0;
/// Held-out rows have drifted if one scores above a training row with more than this chance.
const DRIFTED: f64 = 0.85;

/// What a model must know of normal rows to score others.
pub(crate) struct Usual {
    pub sensors: Vec<UsualSensor>,
    pub scores: UsualErrors,
}

impl Usual {
    /// What `model` remembers, if it was measured.
    pub fn of(model: &Model) -> Option<Self> {
        let sensors = Some(model.usual_sensors().to_vec()).filter(|sensors| !sensors.is_empty())?;
        Some(Self { sensors, scores: model.usual_errors()?.clone() })
    }

    /// Measures the windows that the model was trained on, and any that it has not seen.
    pub fn measure(network: &Autoencoder, training: &Windows, held_out: Option<&Windows>) -> Result<Self> {
        let all = Sensor::all(network.model());
        let of_training = expected(network, training, &all, &[])?;
        let sensors = Vec::from_iter(all.iter().map(|sensor| of_sensor(&sensor.signs(training, &of_training))));
        let quiet = |windows: &Windows| {
            let scores = Assessment::new(network, windows, &sensors)?.scores();
            Result::Ok(UsualErrors::new(quiet_scores(&scores, windows.timeline().window)).ok())
        };
        let seen = quiet(training)?.map_or_else(|| UsualErrors::new([PLAIN_FAULT]), Ok)?;
        // Neighbouring rows are alike, so a short held-out part can be calm by chance. It can also have drifted, and
        // would then hide that drift.
        let counts = |unseen: &UsualErrors| {
            let has_drifted = auroc(seen.scores(), unseen.scores()).is_some_and(|chance| chance > DRIFTED);
            unseen.threshold(0.01).0 > seen.threshold(0.01).0 && !has_drifted
        };
        let unseen = held_out.map(quiet).transpose()?.flatten().filter(counts);
        Ok(Self { sensors, scores: unseen.unwrap_or(seen) })
    }
}

/// The `scores` of the places that are not within half a `window` of a plain fault.
fn quiet_scores(scores: &[f32], window: usize) -> Vec<f32> {
    let (mut quiet, mut done) = (scores.to_vec(), 0);
    for place in (0..scores.len()).filter(|&place| scores[place] > PLAIN_FAULT) {
        let end = scores.len().min(place + window / 2 + 1);
        quiet[place.saturating_sub(window / 2).max(done)..end].fill(f32::NAN);
        done = end;
    }
    quiet.retain(|score| !score.is_nan());
    quiet
}

fn of_sensor(training: &Signs) -> UsualSensor {
    let median = |values: &[f32]| quantile(values.iter().copied(), 0.5);
    let (window, unit) = (training.timeline.window, deviation(&training.values));
    let least = if training.is_category { LEAST_CATEGORY_ERROR } else { LEAST_ERROR * unit };
    let [error, lasting_error] = [&training.errors, &training.lasting_errors()]
        .map(|errors| seldom_passed(errors, window).clamp(least, f32::MAX));
    if training.is_category {
        return UsualSensor { error, lasting_error, ..UsualSensor::default() };
    }
    let trend = trend(&training.values, window);
    let end = |share: f32, margin: f32| Some(median(&by_part(&training.values, window, share))? + margin * unit);
    let range = match trend {
        Some([low, high]) => Some([low - RANGE_MARGIN * unit, high + RANGE_MARGIN * unit]),
        None => end(0.0, -RANGE_MARGIN).zip(end(1.0, RANGE_MARGIN)).map(<[f32; 2]>::from),
    };
    let known = Vec::from_iter(training.values.iter().copied().filter(|value| !value.is_nan()));
    let means = known.chunks(window).map(|values| values.iter().sum::<f32>() / values.len() as f32);
    let level = quantile(means, 0.5).filter(|_| trend.is_none()).map(|centre| {
        let offsets = training.offsets(centre);
        // A level wanders slowly, so one part sees little of its range.
        let wandering = quantile(offsets.iter().copied(), 0.85).unwrap_or(0.0) * 1.4;
        [centre, seldom_passed(&offsets, window).max(wandering).max(LEAST_REACH * unit)]
    });
    // Seasons widen the standard deviation so much that a calm month would lie within one.
    let movement = swing(&known, window).map_or(unit, |swing| swing.min(unit));
    let flats = flats::usual(&training.values, &training.timeline.segments, movement);
    UsualSensor { error, lasting_error, level, range, trend, flats }
}

/// Half the range of a lively window, if the sensor has such.
fn swing(values: &[f32], window: usize) -> Option<f32> {
    let end = |values: &[f32], further: fn(f32, f32) -> f32| values.iter().copied().fold(values[0], further);
    let swings = values.chunks(window).map(|values| (end(values, f32::max) - end(values, f32::min)) / 2.0);
    quantile(swings, 0.75).filter(|swing| swing.is_normal())
}

/// The standard deviation, as far as a few wild values allow it to be told. That of a constant is 1.
fn deviation(values: &[f32]) -> f32 {
    let width =
        |tail: f32| Some(quantile(values.iter().copied(), 1.0 - tail)? - quantile(values.iter().copied(), tail)?);
    let widths = [(0.02, 4.0), (0.0, 6.0)].into_iter().filter_map(|(tail, deviations)| Some(width(tail)? / deviations));
    widths.into_iter().find(|deviation| deviation.is_normal()).unwrap_or(1.0)
}

/// The `share` quantile of each part of the time.
fn by_part(values: &[f32], window: usize, share: f32) -> Vec<f32> {
    let known = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
    let parts = (known.len() / window).clamp(1, PARTS);
    let part = |number: usize| &known[number * known.len() / parts..(number + 1) * known.len() / parts];
    (0..parts).filter_map(|number| quantile(part(number).iter().copied(), share)).collect()
}

/// The 99th percentile of a typical part. Faults in fewer than half of the parts do not move it.
fn seldom_passed(values: &[f32], window: usize) -> f32 {
    let parts = by_part(values, window, 0.99);
    let [calm, typical] = [0.2, 0.5].map(|share| quantile(parts.iter().copied(), share).unwrap_or(0.0));
    // A sensor that comes in bursts, as rain does, has wild parts too. Its calm ones show that, and hold no faults.
    typical * (typical / calm.max(f32::MIN_POSITIVE)).min(MOST_BURSTINESS)
}

/// The lowest and the highest part's level, if nearly every part lies above those before it, or below. Later values will
/// then leave that range.
fn trend(values: &[f32], window: usize) -> Option<[f32; 2]> {
    let levels = by_part(values, window, 0.5);
    let pairs = || (0..levels.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
    let moves = [f32::lt, f32::gt].map(|moves| pairs().filter(|&(a, b)| moves(&levels[a], &levels[b])).count());
    let is_trend = levels.len() > PARTS / 2 && 10 * moves[0].max(moves[1]) >= 9 * pairs().count();
    is_trend.then(|| [f32::min, f32::max].map(|end| levels.iter().copied().fold(levels[0], end)))
}
