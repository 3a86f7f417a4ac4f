//! Training a table's predictor beside its autoencoder.

use std::sync::Arc;

use super::lesson::Encodes;
use super::{Cost, Objective, Reconstruction};
use crate::Result;
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, Pass, Predictor};
use crate::recipe::{PREDICTOR, Statistic};

/// The most that a column's usual loss moves in a step, on average.
const MEDIAN_STEP: f32 = 0.05;

/// An autoencoder's objective, plus the negative log-likelihood of the columns that are hidden from its predictor.
struct Masking {
    autoencoder: Reconstruction,
    predictor: Predictor,
    batch_size: usize,
}

/// What a `model` without a head minimises.
pub(super) fn reconstruction_objective(model: &Model) -> Arc<dyn Encodes> {
    let settings = &model.recipe().train;
    let autoencoder = Reconstruction::new(model.architecture(), settings);
    match Predictor::of(model) {
        Some(predictor) => Arc::new(Masking { autoencoder, predictor, batch_size: settings.batch_size }),
        None => Arc::new(autoencoder),
    }
}

impl Encodes for Masking {
    fn cost_and_code<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Cost<'g>, Tensor<'g>)> {
        let (Cost { minimised, reported }, code) = self.autoencoder.cost_and_code(pass, batches)?;
        let (cells @ [_, present], mask) = (self.predictor.cells(batches[0]), self.predictor.settings.mask);
        let shown = pass.uniform(present.dims()).greater(mask) * present;
        let (losses, hidden) = (self.predictor.guess(pass, cells, shown)?.losses, present - shown);
        if pass.is_training() {
            // Steps by the sign alone come to rest where as many losses lie above as below.
            let usual = pass.statistic(&Statistic::UsualLoss.name())?;
            let votes = ((losses - self.predictor.firsts(usual)).sign() * hidden).sum_over_rows();
            usual.assign(
                usual + self.predictor.spread(votes) * (MEDIAN_STEP / (mask * self.batch_size as f32).max(1.0)),
            );
        }
        let loss = (losses * hidden).sum();
        pass.note("prediction", loss);
        Ok((Cost { minimised: minimised.sum() + loss, reported: reported.sum() + loss }, code))
    }
}

impl Objective for Masking {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        Ok(self.cost_and_code(pass, batches)?.0)
    }

    fn rate_factor(&self, tensor: &str) -> f32 {
        if tensor.starts_with(PREDICTOR) { self.predictor.settings.rate } else { 1.0 }
    }
}
