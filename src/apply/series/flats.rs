//! Stuck sensors. A flat line is the easiest thing to reconstruct, so it is found by its length and not by its error.

use std::ops::Range;

use super::PLAIN_FAULT;
use crate::model::UsualFlats;

/// The widths of the bands, in units of the sensor's movement: from a frozen value to a dead sensor that still has its noise.
const BANDS: [f32; 4] = [1e-5, 0.03, 0.25, 1.0];
/// So many long runs in training make their length usual, and one more for each [`ROWS_PER_FAULT`]. Fewer may be faults.
const RECURRING: usize = 4;
const ROWS_PER_FAULT: usize = 10_000;
/// So many long runs at one level make it a resting level, of which a sensor has only a few.
const RESTING: usize = 3;
const MOST_RESTS: usize = 4;
/// Every limit is so many rows longer, since short runs come about by chance.
const SLACK: usize = 8;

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

/// How long a sensor that usually moves by `unit` may stay still, from its `values` in training.
pub fn usual(values: &[f32], segments: &[Range<usize>], unit: f32) -> Vec<UsualFlats> {
    BANDS.iter().map(|band| of_band(runs(values, segments, band * unit), band * unit)).collect()
}

fn of_band(mut runs: Vec<Run>, band: f32) -> UsualFlats {
    runs.sort_by_key(|run| std::cmp::Reverse(run.rows));
    let total: usize = runs.iter().map(|run| run.rows).sum();
    let recurring = RECURRING + total / ROWS_PER_FAULT;
    let (mut usual, mut others) = (UsualFlats { band, ..UsualFlats::default() }, Vec::new());
    for run in &runs {
        if others.len() == 3 * recurring {
            break;
        }
        let long = runs.iter().take_while(|other| 2 * other.rows >= run.rows);
        let mut alike = long.filter(|other| (other.level - run.level).abs() <= band / 2.0);
        let may_rest = usual.rests.len() < MOST_RESTS && others.len() < recurring;
        match rest(&usual, run.level) {
            Some(_) => {}
            // A sensor that hardly ever moves may stay so for good.
            None if 3 * run.rows > total => usual.rests.push((run.level, u32::MAX as usize)),
            None if may_rest && alike.nth(RESTING - 1).is_some() => usual.rests.push((run.level, 2 * run.rows + SLACK)),
            None => others.push(run.rows),
        }
    }
    // Runs of a steady rhythm are all alike. Those that end by chance differ widely, and get more room.
    usual.rows = match others.get(recurring - 1).zip(others.last()) {
        Some((long, shorter)) => 3 * long / 2 + 4 * (long - shorter) + SLACK,
        None => 2 * runs.first().map_or(0, |run| run.rows) + SLACK,
    };
    usual
}

fn rest(usual: &UsualFlats, level: f32) -> Option<usize> {
    usual.rests.iter().find(|(own, _)| (own - level).abs() <= usual.band / 2.0).map(|&(_, rows)| rows)
}

/// Each place's score. A run beyond its limit is a plain fault. Shorter ones stay under 1, or they would raise the
/// threshold for all other faults.
pub fn scores(values: &[f32], segments: &[Range<usize>], usual: &[UsualFlats]) -> Vec<f32> {
    let mut scores = vec![0f32; values.len()];
    for usual in usual {
        for run in runs(values, segments, usual.band) {
            let ratio = run.rows as f32 / rest(usual, run.level).unwrap_or(0).max(usual.rows).max(1) as f32;
            let score = if ratio > 1.0 { PLAIN_FAULT * (1.0 + ratio.ln()) } else { ratio.powi(3) };
            scores[run.places].iter_mut().for_each(|own| *own = own.max(score));
        }
    }
    scores
}
