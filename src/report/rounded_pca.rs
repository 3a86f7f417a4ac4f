//! The baseline of a discrete code: principal components, rounded so that they take as many bits.

use super::Pca;
use crate::Result;
use crate::data::Dataset;

const MOST_COMPONENTS: usize = 256;
/// More levels than this would be fitted to too few rows each.
const MOST_BITS_EACH: usize = 8;
const LLOYD_PASSES: usize = 50;

/// Transform coding: each bit goes to the component where it lowers the error most, and each component is rounded to
/// the nearest of its own levels.
pub(crate) struct RoundedPca {
    pca: Pca,
    /// For each component, in ascending order.
    levels: Vec<Vec<f64>>,
}

impl RoundedPca {
    /// Spends at most `bits` on an example like those of `training`, which must be few enough to hold in memory.
    pub fn fit(training: &dyn Dataset, bits: usize, seed: u64) -> Result<Self> {
        let most = training.shape().values().min(training.len()).saturating_sub(1);
        let components = bits.min(MOST_COMPONENTS).min(most);
        let pca = Pca::fit(training, components, seed)?;
        let codes = pca.project(training)?;
        let columns = Vec::from_iter((0..components).map(|at| Column::new(codes.rows().map(|row| row[at].into()))));
        let mut spent = vec![0; components];
        let mut gains = Vec::from_iter(columns.iter().map(|column| column.gain(0)));
        for _ in 0..bits.min(components * MOST_BITS_EACH) {
            let open = (0..components).filter(|&at| spent[at] < MOST_BITS_EACH);
            let Some(best) = open.max_by(|&a, &b| gains[a].total_cmp(&gains[b])) else { break };
            spent[best] += 1;
            gains[best] = columns[best].gain(spent[best]);
        }
        Ok(Self { pca, levels: columns.iter().zip(spent).map(|(column, bits)| column.quantiser(bits).0).collect() })
    }

    /// The bits that it takes for an example.
    pub fn bits(&self) -> usize {
        self.levels.iter().map(|levels| levels.len().ilog2() as usize).sum()
    }

    /// The error of reconstructing every row of `held_out`, summed per example and averaged over examples.
    pub fn squared_error(&self, held_out: &dyn Dataset) -> Result<f64> {
        let rounding = |(&value, levels): (&f32, &Vec<f64>)| {
            let above = levels.partition_point(|&level| level < value.into());
            let around = &levels[above.saturating_sub(1)..levels.len().min(above + 1)];
            around.iter().map(|level| (level - f64::from(value)).powi(2)).fold(f64::INFINITY, f64::min)
        };
        // The components are orthogonal, so the error of rounding them adds to that of leaving the others out.
        let total: f64 =
            self.pca.project(held_out)?.rows().flat_map(|row| row.iter().zip(&self.levels)).map(rounding).sum();
        Ok(self.pca.squared_error(held_out)? + total / held_out.len() as f64)
    }
}

/// One component's values in ascending order, and the sum of those before each.
struct Column {
    values: Vec<f64>,
    sums: Vec<f64>,
}

impl Column {
    fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable_by(f64::total_cmp);
        let mut sums = vec![0.0];
        values.iter().for_each(|value| sums.push(sums[sums.len() - 1] + value));
        Self { values, sums }
    }

    /// What one more than `bits` takes off the squared error.
    fn gain(&self, bits: usize) -> f64 {
        self.quantiser(bits + 1).1 - self.quantiser(bits).1
    }

    /// The levels that Lloyd's method finds from the quantiles, and the sum of squares that they explain.
    fn quantiser(&self, bits: usize) -> (Vec<f64>, f64) {
        let (count, len) = (1 << bits, self.values.len());
        let mut levels = Vec::from_iter((0..count).map(|at| self.values[(2 * at + 1) * len / (2 * count)]));
        let mut explained = 0.0;
        for _ in 0..LLOYD_PASSES {
            let ends = levels.windows(2).map(|pair| self.values.partition_point(|&it| it < pair[0].midpoint(pair[1])));
            let bounds = Vec::from_iter([0].into_iter().chain(ends).chain([len]));
            explained = 0.0;
            for (level, cell) in levels.iter_mut().zip(bounds.windows(2)).filter(|(_, cell)| cell[0] < cell[1]) {
                let sum = self.sums[cell[1]] - self.sums[cell[0]];
                *level = sum / (cell[1] - cell[0]) as f64;
                explained += *level * sum;
            }
        }
        (levels, explained)
    }
}
