//! Stretches of time in which scores are high.

use std::ops::Range;

use crate::apply::drift::{Shift, shift};
use crate::data::series::Timeline;

/// Drift is tested in blocks of so many windows, on so many scores from each window. More would be too alike for the test.
const BLOCK_WINDOWS: usize = 4;
const SCORES_PER_WINDOW: usize = 4;

/// The places of each episode: alarms with no more than half a window between them.
pub(crate) fn episodes(scores: &[f32], threshold: f32, timeline: &Timeline) -> Vec<Range<usize>> {
    let of_segment = |segment: &Range<usize>| {
        let alarms = segment.clone().filter(|&place| scores[place] > threshold);
        joined(alarms.map(|place| place..place + 1), timeline.window / 2)
    };
    timeline.segments.iter().flat_map(of_segment).collect()
}

/// The places where two or more blocks in a row score above the `usual` scores, by the test of a stream.
pub(crate) fn drifts(scores: &[f32], usual: &[f32], timeline: &Timeline) -> Vec<Range<usize>> {
    let (block, stride) = (BLOCK_WINDOWS * timeline.window, timeline.window.div_ceil(SCORES_PER_WINDOW));
    let has_risen = |places: &Range<usize>| {
        let sample = scores[places.clone()].iter().step_by(stride).copied().filter(|score| !score.is_nan());
        shift(usual, &Vec::from_iter(sample)) == Some(Shift::Rose)
    };
    let of_recording = |places: &Range<usize>| {
        let count = (places.len() / block).max(1);
        let edge = |number: usize| places.start + number * places.len() / count;
        joined((0..count).map(|number| edge(number)..edge(number + 1)).filter(has_risen), 0)
    };
    timeline.recordings.iter().flat_map(of_recording).filter(|places| places.len() >= 2 * block).collect()
}

/// `ranges` in rising order, with those joined that have at most `gap` between them.
fn joined(ranges: impl Iterator<Item = Range<usize>>, gap: usize) -> Vec<Range<usize>> {
    let mut all: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match all.last_mut().filter(|last| range.start <= last.end + gap) {
            Some(last) => last.end = range.end,
            None => all.push(range),
        }
    }
    all
}
