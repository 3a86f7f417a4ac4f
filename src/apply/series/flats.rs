//! Stuck sensors. A flat line is the easiest thing to reconstruct, so it is found by its length and not by its error.

use std::ops::Range;

use super::PLAIN_FAULT;
use crate::model::UsualFlats;

/// The widths of the bands, in standard deviations: from a frozen value to a dead sensor that still has its noise.
const BANDS: [f32; 4] = [1e-5, 0.03, 0.25, 1.0];
/// So many long runs in training make their length usual, and one more for each [`ROWS_PER_FAULT`]. Fewer may be faults.
const RECURRING: usize = 4;
const ROWS_PER_FAULT: usize = 10_000;
/// So many long runs at one level make it a resting level, of which a sensor has only a few.
const RESTING: usize = 3;
const MOST_RESTS: usize = 4;
/// A run is a plain fault at twice the usual length, and so many rows more.
const SLACK: f32 = 6.0;

/// Neighbouring values that lie within one band.
struct Run {
    places: Range<usize>,
    /// The places that have a value.
    rows: usize,
    level: f32,
}

fn runs(values: &[f32], segments: &[Range<usize>], band: f32) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for segment in segments {
        let (mut low, mut high) = (f32::MIN, f32::MAX);
        for (place, value) in segment.clone().map(|place| (place, values[place])).filter(|it| !it.1.is_nan()) {
            (low, high) = (low.min(value), high.max(value));
            match runs.last_mut().filter(|_| high - low <= band) {
                Some(run) => {
                    (run.places.end, run.rows) = (place + 1, run.rows + 1);
                    run.level += (value - run.level) / run.rows as f32;
                }
                None => {
                    (low, high) = (value, value);
                    runs.push(Run { places: place..place + 1, rows: 1, level: value });
                }
            }
        }
    }
    runs
}

/// How long a sensor whose standard deviation is `unit` stays still in training.
pub fn usual(values: &[f32], segments: &[Range<usize>], unit: f32) -> Vec<UsualFlats> {
    let of_band = |band: f32| {
        let mut runs = runs(values, segments, band);
        runs.sort_by_key(|run| std::cmp::Reverse(run.rows));
        let total: usize = runs.iter().map(|run| run.rows).sum();
        let mut usual = UsualFlats { band, rows: runs.first().map_or(0, |run| run.rows), rests: Vec::new() };
        let mut others = 0;
        for run in &runs {
            if rest(&usual, run.level).is_some() {
                continue;
            }
            let long = runs.iter().take_while(|other| 2 * other.rows >= run.rows);
            let mut alike = long.filter(|other| (other.level - run.level).abs() <= band / 2.0);
            if 3 * run.rows > total {
                // A sensor that hardly ever moves may stay so for good.
                usual.rests.push((run.level, u32::MAX as usize));
            } else if usual.rests.len() < MOST_RESTS && alike.nth(RESTING - 1).is_some() {
                usual.rests.push((run.level, run.rows));
            } else if others + 1 < RECURRING + total / ROWS_PER_FAULT {
                others += 1;
            } else {
                return UsualFlats { rows: run.rows, ..usual };
            }
        }
        usual
    };
    BANDS.iter().map(|band| of_band(band * unit)).collect()
}

fn rest(usual: &UsualFlats, level: f32) -> Option<usize> {
    usual.rests.iter().find(|(own, _)| (own - level).abs() <= usual.band / 2.0).map(|&(_, rows)| rows)
}

/// Each place's score. It is small for runs of a usual length, and grows slowly beyond a plain fault.
pub fn scores(values: &[f32], segments: &[Range<usize>], usual: &[UsualFlats]) -> Vec<f32> {
    let mut scores = vec![0f32; values.len()];
    for usual in usual {
        for run in runs(values, segments, usual.band) {
            let ratio = run.rows as f32 / (2.0 * rest(usual, run.level).unwrap_or(0).max(usual.rows) as f32 + SLACK);
            let score = PLAIN_FAULT * if ratio < 1.0 { ratio.powi(3) } else { 1.0 + ratio.ln() };
            scores[run.places].iter_mut().for_each(|own| *own = own.max(score));
        }
    }
    scores
}
