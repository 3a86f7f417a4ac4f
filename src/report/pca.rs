//! The baselines that an autoencoder should beat: principal components, and predicting the mean.

use nalgebra::{DMatrix, DVector, SymmetricEigen};

use super::{RANDOM_PURPOSE, sample_rows};
use crate::data::Dataset;
use crate::{Array, Error, Random, Result};

/// The most rows in a sample. On MNIST, all 60,000 would lower the error by a fraction of a per cent.
const SAMPLE_ROWS: usize = 20_000;
/// The most values in a sample: 128 MiB.
const SAMPLE_VALUES: usize = 1 << 25;
/// The most values that a mean is taken from. They are never all in memory.
const MEAN_VALUES: usize = 1 << 28;
/// The most multiply-adds in one product with the sample, or in one orthogonalisation, which is far slower at each.
const PRODUCT_WORK: u64 = 1 << 33;
const ORTHOGONALISATION_WORK: u64 = 1 << 31;
/// Cutting the sample to fewer rows for each component would weaken the baseline, and so flatter the model.
const ROWS_PER_COMPONENT: usize = 4;
/// Passes of the subspace iteration. With fewer, the error is per cents above that of an exact decomposition.
const PASSES: usize = 4;
/// How many values are projected at a time.
const CHUNK_VALUES: usize = 1 << 20;

/// Principal components: the best linear autoencoder with a code of a given size.
///
/// A missing value (NaN) is left out of means and errors, and counts as its column's mean in a projection.
#[derive(Clone, Debug)]
pub struct Pca {
    mean: DVector<f32>,
    /// `[components, width]`, orthonormal, the direction of most variance first.
    directions: DMatrix<f32>,
    rows_fitted: usize,
}

impl Pca {
    /// Finds `components` directions in a sample of `training`, which `seed` chooses.
    ///
    /// Time and memory are bounded whatever the data's size. It is an [`Error::Report`] if the components are no fewer
    /// than an example's values or than the rows, or are too many to fit fairly within those bounds.
    pub fn fit(training: &dyn Dataset, components: usize, seed: u64) -> Result<Self> {
        Self::fit_rows(training.len(), training.shape().values(), components, seed, &|row| training.values(row))
    }

    pub(super) fn fit_rows(rows: usize, width: usize, components: usize, seed: u64, read: &ReadRow) -> Result<Self> {
        let searched = searched_directions(components, width);
        let sample_size = sample_size(rows, width, components, searched)?;
        let mut random = Random::new(seed, RANDOM_PURPOSE);
        let mut sample = columns(&sample_rows(rows, sample_size, &mut random), width, read)?;
        let mean = mean_of(width, sample.column_iter().map(|example| Ok(example.as_slice().to_vec())))?;
        centre(&mut sample, &mean);
        // Directions do not depend on the scale, and at this one no product overflows.
        sample /= sample.amax().max(f32::MIN_POSITIVE);
        let directions = leading_directions(
            [components, width],
            |basis| basis * &sample,
            |codes| &sample * codes.transpose(),
            &mut random,
        )?;
        Ok(Self { mean, directions, rows_fitted: sample_size })
    }

    /// How many training rows were in the sample.
    pub fn rows_fitted(&self) -> usize {
        self.rows_fitted
    }

    /// The error of reconstructing every row of `held_out`, summed per example and averaged over examples.
    pub fn squared_error(&self, held_out: &dyn Dataset) -> Result<f64> {
        Ok(self.squared_errors(held_out)?.iter().sum::<f64>() / held_out.len() as f64)
    }

    /// The error of reconstructing each row of `data`.
    pub(crate) fn squared_errors(&self, data: &dyn Dataset) -> Result<Vec<f64>> {
        let mut errors = Vec::new();
        self.for_each_residual(data, |residuals, example| {
            let present = residuals.iter().zip(example).filter(|(_, value)| value.is_finite());
            errors.push(present.map(|(&residual, _)| f64::from(residual).powi(2)).sum::<f64>());
        })?;
        Ok(errors)
    }

    /// Hands `visit` the residuals of each row of `data`, and the row.
    pub(crate) fn for_each_residual(&self, data: &dyn Dataset, mut visit: impl FnMut(&[f32], &[f32])) -> Result<()> {
        check_held_out(data, self.mean.len())?;
        let (decoder, width) = (self.directions.transpose(), self.mean.len());
        self.for_each_chunk(data.len(), &|row| data.values(row), |examples| {
            let mut centred = examples.clone();
            centre(&mut centred, &self.mean);
            let residuals = &decoder * (&self.directions * &centred) - centred;
            let pairs = residuals.as_slice().chunks_exact(width).zip(examples.as_slice().chunks_exact(width));
            pairs.for_each(|(residuals, example)| visit(residuals, example));
        })
    }

    /// The code of each row of `data`, as `[rows, components]`.
    pub(crate) fn project(&self, data: &dyn Dataset) -> Result<Array> {
        check_width(data, self.mean.len())?;
        self.project_rows(data.len(), &|row| data.values(row))
    }

    /// The codes of the rows: `[rows, components]`.
    pub(super) fn project_rows(&self, rows: usize, read: &ReadRow) -> Result<Array> {
        let mut codes = Vec::new();
        self.for_each_chunk(rows, read, |mut examples| {
            centre(&mut examples, &self.mean);
            codes.extend_from_slice((&self.directions * examples).as_slice());
        })?;
        Array::new([rows, self.directions.nrows()], codes)
    }

    fn for_each_chunk(&self, rows: usize, read: &ReadRow, mut visit: impl FnMut(DMatrix<f32>)) -> Result<()> {
        let width = self.mean.len();
        let chunk = CHUNK_VALUES.div_ceil(width);
        for start in (0..rows).step_by(chunk) {
            visit(columns(&Vec::from_iter(start..rows.min(start + chunk)), width, read)?);
        }
        Ok(())
    }
}

/// The error on `held_out` of always answering with the mean of `training`, summed per example and averaged over
/// examples. The mean is that of a bounded sample, which `seed` chooses. Missing values (NaN) are left out.
pub fn error_of_mean(training: &dyn Dataset, held_out: &dyn Dataset, seed: u64) -> Result<f64> {
    let width = training.shape().values();
    check_held_out(held_out, width)?;
    if training.is_empty() {
        return Err(Error::Report("there are no training rows to take the mean of".into()));
    }
    let limit = (MEAN_VALUES / width.max(1)).clamp(1, SAMPLE_ROWS);
    let sample = sample_rows(training.len(), limit, &mut Random::new(seed, RANDOM_PURPOSE));
    let mean = mean_of(width, sample.into_iter().map(|row| training.values(row)))?;
    let mut total = 0.0;
    for row in 0..held_out.len() {
        let present = held_out.values(row)?.into_iter().zip(mean.as_slice()).filter(|(value, _)| value.is_finite());
        total += present.map(|(value, &mean)| (f64::from(value) - f64::from(mean)).powi(2)).sum::<f64>();
    }
    Ok(total / held_out.len() as f64)
}

/// Gives the values of one example.
type ReadRow<'a> = dyn Fn(usize) -> Result<Vec<f32>> + 'a;

/// How many rows to fit on, or why there is no PCA to compare with.
fn sample_size(rows: usize, width: usize, components: usize, searched: usize) -> Result<usize> {
    let refuse = |reason: &str| Err(Error::Report(format!("PCA-{components} {reason}")));
    if components == 0 {
        return refuse("has nothing to fit");
    }
    if components >= width {
        return refuse(&format!("is no baseline: the code is not smaller than the input's {width} values"));
    }
    if components >= rows {
        return refuse(&format!("needs more than {components} rows, and the data has {rows}"));
    }
    let columns_within = |work: u64| (work / width as u64 / searched as u64) as usize;
    let affordable = SAMPLE_ROWS.min(SAMPLE_VALUES / width).min(columns_within(PRODUCT_WORK));
    if affordable < rows.min(components.saturating_mul(ROWS_PER_COMPONENT))
        || searched > columns_within(ORTHOGONALISATION_WORK)
        || searched > SAMPLE_VALUES / width
    {
        return refuse(&format!("of {width} values is too large to fit for a report"));
    }
    Ok(rows.min(affordable))
}

/// A few more directions than are wanted make those converge sooner.
pub(super) fn searched_directions(components: usize, width: usize) -> usize {
    components.saturating_add((components / 2).max(16)).min(width)
}

/// Randomised subspace iteration (Halko, Martinsson and Tropp, 2011) on a matrix X of `[width, examples]`.
///
/// `encode` gives its argument times X, and `spread` X times its argument's transpose. The covariance is never formed,
/// so the cost is linear in the width. It is exact when the whole width is searched.
pub(super) fn leading_directions(
    [components, width]: [usize; 2],
    encode: impl Fn(&DMatrix<f32>) -> DMatrix<f32>,
    spread: impl Fn(&DMatrix<f32>) -> DMatrix<f32>,
    random: &mut Random,
) -> Result<DMatrix<f32>> {
    let searched = searched_directions(components, width);
    let basis = if searched == width {
        DMatrix::identity(width, width)
    } else {
        let start = DMatrix::from_fn(searched, width, |_, _| random.normal());
        (0..PASSES).fold(start, |basis, _| spread(&encode(&basis)).qr().q().transpose())
    };
    let codes = encode(&basis);
    let covariance = (&codes * codes.transpose()).cast::<f64>();
    let eigen = SymmetricEigen::try_new(covariance, f64::EPSILON, 100 * searched)
        .ok_or_else(|| Error::Report("PCA did not converge on this data".into()))?;
    let mut order = Vec::from_iter(0..searched);
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    Ok(eigen.eigenvectors.select_columns(&order[..components]).transpose().cast::<f32>() * basis)
}

/// The examples `rows`, one a column.
fn columns(rows: &[usize], width: usize, read: &ReadRow) -> Result<DMatrix<f32>> {
    let mut values = Vec::with_capacity(rows.len() * width);
    for &row in rows {
        values.extend(read(row)?);
    }
    Ok(DMatrix::from_vec(width, rows.len(), values))
}

/// The mean of each value over the examples that have it; 0 where none does.
fn mean_of(width: usize, examples: impl Iterator<Item = Result<Vec<f32>>>) -> Result<DVector<f32>> {
    let mut totals = vec![(0.0, 0u32); width];
    for example in examples {
        for ((sum, count), value) in totals.iter_mut().zip(example?).filter(|(_, value)| value.is_finite()) {
            *sum += f64::from(value);
            *count += 1;
        }
    }
    Ok(DVector::from_iterator(width, totals.into_iter().map(|(sum, count)| (sum / f64::from(count.max(1))) as f32)))
}

/// Subtracts `mean` from every column, and sets missing values to 0.
fn centre(examples: &mut DMatrix<f32>, mean: &DVector<f32>) {
    for example in examples.as_mut_slice().chunks_exact_mut(mean.len()) {
        for (value, mean) in example.iter_mut().zip(mean.as_slice()) {
            *value = if value.is_finite() { *value - mean } else { 0.0 };
        }
    }
}

fn check_held_out(held_out: &dyn Dataset, width: usize) -> Result<()> {
    if held_out.is_empty() {
        return Err(Error::Report("there are no held-out rows to measure an error on".into()));
    }
    check_width(held_out, width)
}

fn check_width(data: &dyn Dataset, width: usize) -> Result<()> {
    match data.shape().values() {
        values if values == width => Ok(()),
        values => Err(Error::Report(format!("the baseline takes examples of {width} values, not {values}"))),
    }
}
