//! How good a sparse or a discrete code is, beside PCA of the same size.

use serde::Serialize;

use super::training::{attempt, within};
use crate::Result;
use crate::network::{Autoencoder, Forward, loss_terms};
use crate::nn::{Architecture, Port};
use crate::recipe::Loss;
use crate::report::{Pca, RoundedPca, error_of_mean};
use crate::train::Rows;

/// The most rows and values that the baseline is fitted to, and that it is measured on.
const BASELINE_ROWS: (usize, usize) = (20_000, 1 << 25);

/// The figures of a model that ends its encoder in `top_k`, `fsq` or `vq`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CodeQuality {
    /// The rows that they were taken on.
    #[serde(skip)]
    pub examples: usize,
    /// The model's squared error over that of predicting the mean. Outputs that are logits have none.
    pub unexplained_variance: Option<f64>,
    /// The same for PCA with `k` components, or for PCA that is rounded to the bits of the code.
    pub unexplained_variance_of_pca: Option<f64>,
    /// Whether the model leaves less unexplained than that.
    pub beats_pca: Option<bool>,
    /// How the code is used.
    #[serde(flatten)]
    pub usage: CodeUsage,
}

/// What a code's units or entries do on some rows.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum CodeUsage {
    /// After `top_k`.
    Sparse {
        /// All the units.
        units: usize,
        /// The most that an example may use.
        k: usize,
        /// How many are above zero for an example, on average.
        active_units: f64,
        /// How many are above zero for none.
        dead_units: usize,
    },
    /// After `fsq` or `vq`.
    Discrete {
        /// The whole numbers in an example's code.
        indices: usize,
        /// What they take, if every entry is equally likely.
        bits_per_example: f64,
        /// What the rounded PCA takes.
        bits_of_pca: Option<usize>,
        /// How many values an index can have.
        codebook_size: usize,
        /// How many of those occur.
        entries_used: usize,
        /// The number of equally likely entries that would have the same entropy.
        perplexity: f64,
    },
}

impl CodeQuality {
    /// Whether a model has these figures.
    pub(super) fn suits(layers: &Architecture) -> bool {
        layers.require_decoder().is_ok() && (layers.sparse_code().is_some() || layers.codebook_size().is_some())
    }

    /// The figures on `rows`, with the mean and the baseline fitted to `training`. Both are in the model's units.
    pub(super) fn measure(
        network: &Autoencoder,
        training: &Rows,
        rows: &Rows,
        skipped: &mut Vec<String>,
    ) -> Result<Self> {
        let (model, settings) = (network.model(), &network.model().recipe().train);
        let layers = model.architecture().fitted_to(rows.inputs.shape())?;
        let (squared_error, counts) = errors_and_counts(network, &layers, rows)?;
        let mut usage = CodeUsage::new(&layers, &counts, rows.len());
        let unexplained = |error: f64, rows: &Rows| {
            let variance = error_of_mean(training.wanted(), rows.wanted(), settings.seed)?;
            Result::Ok((variance > 0.0).then(|| error / variance))
        };
        let own = if settings.loss == Loss::CrossEntropy { None } else { unexplained(squared_error, rows)? };

        let mut baseline = || {
            let most = within(BASELINE_ROWS, layers.input.values());
            let (fitted, judged) = (training.spread(most)?, rows.spread(most)?);
            let error = match &mut usage {
                CodeUsage::Sparse { k, .. } => {
                    Pca::fit(fitted.wanted(), *k, settings.seed)?.squared_error(judged.wanted())?
                }
                CodeUsage::Discrete { bits_per_example, bits_of_pca, .. } => {
                    let pca = RoundedPca::fit(fitted.wanted(), bits_per_example.ceil() as usize, settings.seed)?;
                    *bits_of_pca = Some(pca.bits());
                    pca.squared_error(judged.wanted())?
                }
            };
            unexplained(error, &judged)
        };
        let is_comparable = own.is_some() && rows.targets.is_none();
        let pca = is_comparable.then(|| attempt(skipped, "The comparison with PCA", baseline())).flatten().flatten();
        Ok(Self {
            examples: rows.len(),
            unexplained_variance: own,
            unexplained_variance_of_pca: pca,
            beats_pca: own.zip(pca).map(|(own, pca)| own < pca),
            usage,
        })
    }
}

impl CodeUsage {
    /// `counts` tells how often each unit or entry occurs in so many `rows`.
    fn new(layers: &Architecture, counts: &[u64], rows: usize) -> Self {
        let (total, used) = (counts.iter().sum::<u64>() as f64, counts.iter().filter(|&&count| count > 0));
        if let Some(code) = layers.sparse_code() {
            let dead_units = code.units - used.count();
            return Self::Sparse { units: code.units, k: code.k, active_units: total / rows as f64, dead_units };
        }
        let indices = layers.shape_at(Port::Indices).values();
        let entropy: f64 = used.clone().map(|&count| count as f64 / total).map(|share| -share * share.ln()).sum();
        Self::Discrete {
            indices,
            bits_per_example: indices as f64 * (counts.len() as f64).log2(),
            bits_of_pca: None,
            codebook_size: counts.len(),
            entries_used: used.count(),
            perplexity: entropy.exp(),
        }
    }
}

/// The mean squared error of a row, and how often each unit fires or each entry is chosen.
fn errors_and_counts(network: &Autoencoder, layers: &Architecture, rows: &Rows) -> Result<(f64, Vec<u64>)> {
    let sparse = layers.sparse_code();
    let (mut total, mut counts) = (0.0, vec![0; sparse.map(|code| code.units).or(layers.codebook_size()).unwrap_or(0)]);
    network.weights().map_rows(
        &Vec::from_iter([&rows.inputs].into_iter().chain(&rows.targets).map(AsRef::as_ref)),
        0,
        |pass, batches| {
            let (mut forward, wanted, shape) = (Forward::new(layers), batches[batches.len() - 1], layers.output());
            let output = forward.reconstruct(pass, batches[0].values(layers.input))?;
            let errors = loss_terms(Loss::Mse, output, None, wanted.values(shape), wanted.mask(shape))?;
            let chosen = match sparse {
                Some(code) => forward.node(pass, code.values)?.select(forward.node(pass, code.positions)?, -1.0),
                None => forward.get(pass, Port::Indices)?.flatten(),
            };
            Ok(errors.sum_each_row().flatten().concat(chosen))
        },
        |results| {
            for row in results.rows() {
                total += f64::from(row[0]);
                for &chosen in row[1..].iter().filter(|&&chosen| chosen >= 0.0) {
                    counts.get_mut(chosen as usize).into_iter().for_each(|count| *count += 1);
                }
            }
            Ok(())
        },
    )?;
    Ok((total / rows.len() as f64, counts))
}
