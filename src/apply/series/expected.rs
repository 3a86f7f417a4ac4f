//! From overlapping windows back to one value for each row.

use super::{PLAIN_FAULT, Sensor};
use crate::Result;
use crate::data::series::quantile;
use crate::data::{Dataset, Windows};
use crate::model::UsualSensor;
use crate::network::Autoencoder;

/// Of longer windows, only so many are taken over each row.
const MOST_OVERLAP: usize = 64;
/// How often a series goes through the model, if it has missing or odd values.
const PASSES: usize = 4;
/// A trend's level is the median of so many windows.
const TREND_WINDOWS: usize = 2;
/// The model is shown no value beyond this, so that a wild one cannot overflow it.
const WIDEST: f32 = 1e6;

/// The mean, at each place, of the windows that cover it.
pub(crate) struct Overlap<'a> {
    windows: &'a Windows,
    added: usize,
    sums: Vec<f32>,
    counts: Vec<f32>,
}

impl<'a> Overlap<'a> {
    pub fn new(windows: &'a Windows, channels: usize) -> Self {
        let places = windows.timeline().len();
        Self { windows, added: 0, sums: vec![0.0; channels * places], counts: vec![0.0; places] }
    }

    /// Adds the next window's values.
    pub fn add(&mut self, values: &[f32]) {
        let (start, length) = (self.windows.starts[self.added], self.windows.timeline().window);
        for (sums, values) in self.sums.chunks_exact_mut(self.counts.len()).zip(values.chunks_exact(length)) {
            sums[start..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        self.counts[start..start + length].iter_mut().for_each(|count| *count += 1.0);
        self.added += 1;
    }

    /// One channel after another, with NaN where no window reaches.
    pub fn means(mut self) -> Vec<f32> {
        self.sums.iter_mut().zip(self.counts.iter().cycle()).for_each(|(sum, count)| *sum /= count);
        self.sums
    }
}

/// The value that the model expects at each place that `windows` cover, and NaN elsewhere.
///
/// A spike would spoil every window that holds it, and so raise alarms round it and in other sensors. So the first
/// pass sees values cut to their `usual` range. Each further one sees large errors cut back, and the last answer where
/// a value is missing.
pub(crate) fn expected(
    network: &Autoencoder,
    windows: &Windows,
    sensors: &[Sensor],
    usual: &[UsualSensor],
) -> Result<Vec<f32>> {
    let (network, places) = (network.clone().in_model_units(), windows.timeline().len());
    let mut limits = vec![f32::INFINITY; windows.shape().channels()];
    let beyond = beyond_training(windows, sensors, usual);
    let values = Vec::from_iter(windows.values.iter().zip(&beyond).map(|(value, beyond)| value - beyond));
    let mut plausible = values.clone();
    for (sensor, usual) in sensors.iter().zip(usual).filter(|(sensor, _)| !sensor.is_category()) {
        limits[sensor.channels.start] = PLAIN_FAULT * usual.error;
        let ([low, high], own) = (usual.range.unwrap_or([f32::MIN, f32::MAX]), sensor.channels.start * places);
        plausible[own..own + places].iter_mut().for_each(|value| *value = value.clamp(low.min(high), high));
    }
    let (mut shown, mut expected) = (filled(&windows.with_values(plausible)), Vec::new());
    for pass in 1..=PASSES {
        let mut overlap = Overlap::new(&shown, limits.len());
        network.reconstruct_into(&shown, |outputs| {
            outputs.rows().for_each(|output| overlap.add(output));
            Ok(())
        })?;
        expected = overlap.means();
        let mended = values.iter().zip(&expected).enumerate().map(|(at, (&value, &expected))| {
            match (value - expected, limits[at / places]) {
                _ if !expected.is_finite() => shown.values[at],
                (error, _) if error.is_nan() => expected,
                (error, limit) if error.abs() > limit => expected + limit.copysign(error),
                _ => value.clamp(-WIDEST, WIDEST),
            }
        });
        let mended = Vec::from_iter(mended);
        if pass == PASSES || mended[..] == shown.values[..] {
            break;
        }
        shown = shown.with_values(mended);
    }
    Ok(expected.iter().zip(beyond).map(|(expected, beyond)| expected + beyond).collect())
}

/// How far each sensor with a trend has gone beyond the levels that the model knows. The model is not shown that part.
fn beyond_training(windows: &Windows, sensors: &[Sensor], usual: &[UsualSensor]) -> Vec<f32> {
    let (line, mut beyond) = (windows.timeline(), vec![0.0; windows.values.len()]);
    for (sensor, [low, high]) in sensors.iter().zip(usual).filter_map(|(sensor, usual)| Some((sensor, usual.trend?))) {
        for segment in &line.segments {
            let first = sensor.channels.start * line.len() + segment.start;
            let (values, levels) = (&windows.values[first..][..segment.len()], &mut beyond[first..][..segment.len()]);
            let block = TREND_WINDOWS * line.window;
            for (values, levels) in values.chunks(block).zip(levels.chunks_mut(block)) {
                levels.fill(f32::NAN);
                levels[levels.len() / 2] = quantile(values.iter().copied(), 0.5).unwrap_or(f32::NAN);
            }
            interpolate(levels);
            levels.iter_mut().for_each(|level| *level -= level.max(low).min(high));
        }
    }
    beyond
}

/// Enough of `windows` to cover all their places, with a straight line through each run of missing values.
pub(crate) fn filled(windows: &Windows) -> Windows {
    let (line, mut values) = (windows.timeline(), windows.values.to_vec());
    for channel in values.chunks_exact_mut(line.len()) {
        line.segments.iter().for_each(|segment| interpolate(&mut channel[segment.clone()]));
    }
    let (stride, starts) = (line.window.div_ceil(MOST_OVERLAP), &windows.starts);
    let is_inner = |at: usize| at > 0 && starts.get(at + 1).is_some_and(|&next| next == starts[at - 1] + 2);
    windows.pick(&Vec::from_iter((0..starts.len()).filter(|&at| at % stride == 0 || !is_inner(at)))).with_values(values)
}

fn interpolate(values: &mut [f32]) {
    values.iter_mut().for_each(|value| *value = value.clamp(-WIDEST, WIDEST));
    let mut start = 0;
    while let Some(offset) = values[start..].iter().position(|value| value.is_nan()) {
        start += offset;
        let end = start + values[start..].iter().take_while(|value| value.is_nan()).count();
        let (before, after) = (start.checked_sub(1).map(|at| values[at]), values.get(end).copied());
        let (from, to) = (before.or(after).unwrap_or(0.0), after.or(before).unwrap_or(0.0));
        let steps = (end - start + 1) as f32;
        values[start..end]
            .iter_mut()
            .zip(1..)
            .for_each(|(value, step)| *value = from + (to - from) * step as f32 / steps);
        start = end;
    }
}
