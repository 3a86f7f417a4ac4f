//! Measuring a model's errors on a data set.

use serde::Serialize;

use super::{Autoencoder, Forward, check_shape, loss_terms};
use crate::Result;
use crate::data::Dataset;
use crate::gpu::block_on;
use crate::graph::Tensor;
use crate::recipe::Loss;

/// How well a model reconstructs a data set. Missing values are left out.
///
/// Squared errors are in the data's own units. For a table, and under `"standardize"` or `"min_max"`, they are in the
/// scaled units, so that all columns count equally.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The number of examples.
    pub examples: usize,
    /// The mean squared error of a value.
    pub mse: f64,
    /// The squared error summed over an example's values, averaged over examples.
    pub squared_error: f64,
    /// The recipe's `loss` in the model's units, summed and averaged likewise.
    pub loss: f64,
}

impl Autoencoder {
    /// Compares the outputs with `targets`, or without those with the inputs.
    pub fn evaluate(&self, inputs: &dyn Dataset, targets: Option<&dyn Dataset>) -> Result<Evaluation> {
        block_on(self.evaluate_async(inputs, targets))
    }

    /// [`evaluate`](Self::evaluate) without blocking.
    pub async fn evaluate_async(&self, inputs: &dyn Dataset, targets: Option<&dyn Dataset>) -> Result<Evaluation> {
        let (layers, stored) = (&self.model.architecture().fitted_to(inputs.shape())?, self.model.preprocessing());
        layers.require_decoder()?;
        check_shape(
            if targets.is_some() { "targets" } else { "examples, as their own targets," },
            targets.unwrap_or(inputs).shape(),
            layers.output(),
        )?;
        let sides = [stored.input.scaled(inputs), stored.output().scaled(targets.unwrap_or(inputs))];
        let feeds = if targets.is_some() || sides[0].scales() != sides[1].scales() { 2 } else { 1 };
        let (unit, weights) = self.error_weights();
        let mut totals = [0f64; 3];
        self.weights()
            .map_rows_async(
                &Vec::from_iter(sides[..feeds].iter().map(|side| side as &dyn Dataset)),
                0,
                |pass, batches| {
                    let (mut forward, wanted) = (Forward::new(layers), batches[feeds - 1]);
                    let output = forward.reconstruct(pass, batches[0].values(layers.input))?;
                    let (target, mask) = (wanted.values(layers.output()), wanted.mask(layers.output()));
                    let squares = weighted(loss_terms(Loss::Mse, output, None, target, mask)?, &weights);
                    let loss = forward.loss_terms(pass, self.model.recipe().train.loss, output, target, mask)?;
                    let values = layers.output().values() as f32;
                    let present =
                        mask.map_or(pass.graph().constant(values, [output.rows()]), |mask| mask.sum_each_row());
                    let columns = [squares.sum_each_row(), loss.sum_each_row(), present].map(|column| column.flatten());
                    Ok(columns[0].concat(columns[1]).concat(columns[2]))
                },
                |rows| {
                    rows.values().iter().enumerate().for_each(|(at, &value)| totals[at % 3] += f64::from(value));
                    Ok(())
                },
            )
            .await?;
        let ([squared_error, loss, present], examples) =
            ([totals[0] * unit, totals[1], totals[2]], inputs.len() as f64);
        let mse = squared_error / present.max(1.0);
        Ok(Evaluation { examples: inputs.len(), mse, squared_error: squared_error / examples, loss: loss / examples })
    }

    /// What takes squared errors back to the data's units: a factor for all, and any for each channel or feature.
    fn error_weights(&self) -> (f64, Vec<f32>) {
        let output = self.model.preprocessing().output();
        match output.error_unit() {
            _ if self.gives_model_units => (1.0, Vec::new()),
            Some(unit) => (unit, Vec::new()),
            None => {
                let squares = output.scales.iter().map(|scale| scale.spread.powi(2));
                let largest = squares.clone().fold(0.0, f64::max);
                (largest, squares.map(|square| (square / largest) as f32).collect())
            }
        }
    }
}

/// `terms` times the weight of each one's channel or feature, if there are `weights`.
fn weighted<'g>(terms: Tensor<'g>, weights: &[f32]) -> Tensor<'g> {
    if weights.is_empty() {
        return terms;
    }
    let run = terms.count() / terms.rows() / weights.len();
    let weights = terms.graph().constants(weights.iter().copied());
    terms.channels_first().flatten() * weights.stretch(run).reshape([weights.count() * run])
}
