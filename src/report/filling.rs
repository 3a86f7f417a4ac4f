//! How well hidden cells are filled, by a model and by the plain methods.

use std::ops::Range;

use serde::Serialize;

use super::neighbours::NEIGHBOURS;
use super::{RANDOM_PURPOSE, sample_rows};
use crate::apply::guesses;
use crate::data::{Dataset, Examples, likeliest};
use crate::network::Autoencoder;
use crate::{Error, Random, Result};

const HIDDEN_SHARE: f32 = 0.1;
/// The most rows that get holes, the most that are searched for neighbours, and the most cells compared in all.
const TESTED: usize = 1000;
const DONORS: usize = 5000;
const COMPARISONS: usize = 1 << 27;

/// Three ways to fill the same cells, which were known and then hidden.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FillCheck {
    /// How many cells were hidden.
    pub cells: usize,
    /// By the model.
    pub model: FillError,
    /// By the five nearest rows that have the cell.
    pub neighbours: FillError,
    /// By the column's mean, or its commonest category.
    pub mean: FillError,
    /// Whether the neighbours do better in every measure.
    pub loses: bool,
}

/// How far some filled cells are from the truth.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FillError {
    /// The numbers' root mean squared error, in the model's units: by default, standard deviations.
    pub rmse: Option<f64>,
    /// The share of the categories that are right.
    pub accuracy: Option<f64>,
}

impl FillCheck {
    /// Hides a tenth of the cells in some of `rows`. The neighbours come from `donors`, or else from the other `rows`.
    pub fn measure(network: &Autoencoder, rows: &dyn Dataset, donors: Option<&dyn Dataset>) -> Result<Self> {
        let transform = &network.model().preprocessing().input;
        let (table, mut random) = (Table(transform.columns(rows.shape().values())), Random::new(0, RANDOM_PURPOSE));
        let (pool, rows) = (transform.scaled(donors.unwrap_or(rows)), transform.scaled(rows));
        let side = (COMPARISONS / table.0.len().max(1)).isqrt();
        let chosen = sample_rows(pool.len(), DONORS.min(2 * side), &mut random);
        let pool = chosen.iter().map(|&row| Ok(table.cells(&pool.values(row)?))).collect::<Result<Vec<_>>>()?;

        // Few rows come several times, with other holes.
        let (count, mut holed, mut cases) = (TESTED.min(side / 2).max(1), Vec::new(), Vec::new());
        for row in (0..count).map(|index| index * rows.len() / count) {
            let mut values = rows.values(row)?;
            let truth = table.cells(&values);
            let holes =
                Vec::from_iter((0..truth.len()).filter(|&at| random.uniform() < HIDDEN_SHARE && !truth[at].is_nan()));
            holes.iter().for_each(|&at| values[table.0[at].0.clone()].fill(f32::NAN));
            cases.push((row, table.cells(&values), truth, holes));
            holed.extend(values);
        }
        let means =
            Vec::from_iter((0..table.0.len()).map(|at| table.consensus(at, pool.iter().map(|cells| cells[at]))));
        let (holed, mut tallies) = (Examples::with_missing(rows.shape(), holed)?, [Tally::default(); 3]);
        guesses(network, &transform.marked(&holed), |case, guess| {
            let ((row, shown, truth, holes), guess) = (&cases[case], table.cells(guess));
            let others =
                pool.iter().zip(&chosen).filter(|&(_, other)| !holes.is_empty() && (donors.is_some() || other != row));
            let mut nearest = Vec::from_iter(others.map(|(cells, _)| (table.distance(shown, cells), cells)));
            nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
            for &at in holes {
                let votes = nearest.iter().map(|(_, cells)| cells[at]).filter(|cell| !cell.is_nan()).take(NEIGHBOURS);
                for (tally, filled) in tallies.iter_mut().zip([guess[at], table.consensus(at, votes), means[at]]) {
                    tally.add(table.0[at].1, filled, truth[at]);
                }
            }
            Ok(())
        })?;
        let (cells, [model, neighbours, mean]) = (tallies[0].counts.iter().sum(), tallies.map(Tally::error));
        if cells == 0 {
            return Err(Error::Report("there are no known cells to hide".into()));
        }
        Ok(Self {
            cells,
            model,
            neighbours,
            mean,
            loses: model.rmse >= neighbours.rmse && model.accuracy <= neighbours.accuracy,
        })
    }
}

/// Where each column's values lie, and whether it holds categories.
struct Table(Vec<(Range<usize>, bool)>);

impl Table {
    /// A number for each column: its value, or the place of its category. It is NaN for a missing or a new one.
    fn cells(&self, values: &[f32]) -> Vec<f32> {
        let cell = |(span, is_category): &(Range<usize>, bool)| match is_category {
            true => likeliest(&values[span.clone()])
                .filter(|&at| values[span.start + at] != 0.0)
                .map_or(f32::NAN, |at| at as f32),
            false => values[span.start],
        };
        self.0.iter().map(cell).collect()
    }

    /// The mean squared difference in the columns that both rows have. Two categories differ as their one-hot forms do.
    fn distance(&self, one: &[f32], other: &[f32]) -> f32 {
        let gaps = one.iter().zip(other).map(|(a, b)| (a - b).powi(2)).zip(&self.0).filter(|(gap, _)| !gap.is_nan());
        let gaps = gaps.map(|(gap, (_, is_category))| if *is_category { 2.0 * gap.min(1.0) } else { gap });
        let (sum, count) = gaps.fold((0.0, 0.0), |(sum, count), gap| (sum + gap, count + 1.0));
        if count > 0.0 { sum / count } else { f32::INFINITY }
    }

    /// The mean of some `cells` of a column, or their commonest category.
    fn consensus(&self, column: usize, cells: impl Iterator<Item = f32>) -> f32 {
        let ((span, is_category), cells) = (&self.0[column], Vec::from_iter(cells.filter(|cell| !cell.is_nan())));
        if !is_category {
            return cells.iter().sum::<f32>() / cells.len().max(1) as f32;
        }
        let mut votes = vec![0.0; span.len()];
        cells.iter().for_each(|&cell| votes[cell as usize] += 1.0);
        likeliest(&votes).unwrap_or(0) as f32
    }
}

/// The numbers' squared errors, and the categories that are right.
#[derive(Clone, Copy, Default)]
struct Tally {
    sums: [f64; 2],
    counts: [usize; 2],
}

impl Tally {
    fn add(&mut self, is_category: bool, filled: f32, truth: f32) {
        let kind = usize::from(is_category);
        self.sums[kind] += if is_category { f64::from(filled == truth) } else { f64::from(filled - truth).powi(2) };
        self.counts[kind] += 1;
    }

    fn error(self) -> FillError {
        let mean = |kind: usize| (self.counts[kind] > 0).then(|| self.sums[kind] / self.counts[kind] as f64);
        FillError { rmse: mean(0).map(f64::sqrt), accuracy: mean(1) }
    }
}
