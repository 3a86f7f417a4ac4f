//! Where each row of a file lies in time, and which part of that time is held out.

use std::ops::Range;

/// Times count as regular if this share of the steps is within this share of the usual one.
const REGULAR_SHARE: f64 = 0.6;
const JITTER: f64 = 0.25;

/// The time of each row.
#[derive(Clone, Debug)]
pub(crate) struct Times {
    /// Seconds since 1970, or a column's own numbers.
    pub values: Vec<f64>,
    #[cfg_attr(not(feature = "report"), expect(dead_code))]
    pub are_dates: bool,
}

/// Evenly spaced *places*, in the order of time. A place holds one row, a row and its copies, or none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    /// The rows in a window.
    pub window: usize,
    /// Each row's place.
    pub places: Vec<usize>,
    /// Each place's first row.
    pub rows: Vec<Option<usize>>,
    /// The runs of places that no long gap breaks. Each holds a window at least.
    pub segments: Vec<Range<usize>>,
    /// The places of each separate series.
    pub recordings: Vec<Range<usize>>,
    /// The usual time between places, if the times are regular.
    pub step: Option<f64>,
}

impl Timeline {
    /// Lays out `recordings`, each a list of rows in the order of time. `is_copy` tells whether two rows are the same.
    ///
    /// A gap of up to half a window gets empty places. A longer one ends the segment.
    pub fn new(
        window: usize,
        recordings: &[Vec<usize>],
        times: Option<&[f64]>,
        is_copy: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let step = times.and_then(|times| {
            usual_step(recordings.iter().flat_map(|rows| rows.windows(2)).map(|pair| times[pair[1]] - times[pair[0]]))
        });
        let places = vec![0; recordings.iter().map(Vec::len).sum()];
        let mut line = Self { window, places, step, ..Self::default() };
        for rows in recordings {
            let first = line.len();
            for (at, &row) in rows.iter().enumerate() {
                if let Some(((times, step), before)) = times.zip(step).zip(at.checked_sub(1).map(|at| rows[at])) {
                    let elapsed = times[row] - times[before];
                    if elapsed == 0.0 && is_copy(before, row) {
                        line.places[row] = line.places[before];
                        continue;
                    }
                    match ((elapsed / step).round() as usize).saturating_sub(1) {
                        absent if absent <= window / 2 => line.rows.resize(line.len() + absent, None),
                        _ => line.end_segment(),
                    }
                }
                line.places[row] = line.len();
                line.rows.push(Some(row));
            }
            line.end_segment();
            line.recordings.push(first..line.len());
        }
        line
    }

    fn end_segment(&mut self) {
        let start = self.segments.last().map_or(0, |last| last.end);
        self.rows.resize(self.len().max(start + self.window), None);
        self.segments.push(start..self.len());
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The first place of every window.
    pub fn starts(&self) -> Vec<usize> {
        self.segments.iter().flat_map(|segment| segment.start..=segment.end - self.window).collect()
    }

    /// Whether each place is held out. That is the last `share` of each recording, or the last recordings if most are
    /// too short to be cut. It is a window or two at least, and nothing if that would leave no window to train on.
    pub fn held_out(&self, share: f64) -> Vec<bool> {
        let (window, mut is_held) = (self.window, vec![false; self.len()]);
        let held = |len: usize| (len as f64 * share).round() as usize;
        let can_be_cut =
            |places: &&Range<usize>| held(places.len()).min(places.len() - held(places.len())) >= 2 * window;
        let long = Vec::from_iter(self.recordings.iter().filter(can_be_cut));
        if 2 * long.iter().map(|places| places.len()).sum::<usize>() > self.len() {
            long.iter().for_each(|places| is_held[places.end - held(places.len())..places.end].fill(true));
        } else if share > 0.0 && self.len() >= 2 * window {
            let count = held(self.len()).max((self.len() / 3).min(2 * window)).clamp(window, self.len() - window);
            is_held[self.len() - count..].fill(true);
        }
        is_held
    }

    /// The rows that a `share` of held-out time leaves to train on.
    pub fn training_rows(&self, share: f64) -> Vec<usize> {
        let is_held = self.held_out(share);
        (0..self.places.len()).filter(|&row| !is_held[self.places[row]]).collect()
    }
}

/// The median step, if most are like it. Rows at random times, or with a clock coarser than their pace, have none.
fn usual_step(steps: impl Iterator<Item = f64>) -> Option<f64> {
    let mut steps = Vec::from_iter(steps);
    steps.sort_by(f64::total_cmp);
    let median = *steps.get(steps.len() / 2).filter(|&&median| median > 0.0)?;
    let alike = steps.iter().filter(|&&step| (step - median).abs() <= JITTER * median).count();
    (alike as f64 >= REGULAR_SHARE * steps.len() as f64).then_some(median)
}
