//! What training minimises.

use super::lesson::Encodes;
use super::{RegularisedCode, revival};
use crate::Result;
use crate::data::Dataset;
use crate::graph::Tensor;
use crate::network::{Batch, DeviceWeights, Forward, Pass};
use crate::recipe::{Architecture, Loss, Regularisers, TrainSettings};

/// A training method, as a graph from batches to a cost.
pub trait Objective: Send + Sync {
    /// The cost of some rows. `batches` holds them, once for each feed.
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>>;

    /// What the learning rate is multiplied by for the tensor of this name.
    fn rate_factor(&self, _tensor: &str) -> f32 {
        1.0
    }
}

/// Tensors of any shape. Their values are summed, and divided by the rows of the batch.
#[derive(Clone, Copy, Debug)]
pub struct Cost<'g> {
    /// The weights move down its gradient.
    pub minimised: Tensor<'g>,
    /// It is shown as the loss.
    pub reported: Tensor<'g>,
}

impl<'g> From<Tensor<'g>> for Cost<'g> {
    fn from(loss: Tensor<'g>) -> Self {
        Self { minimised: loss, reported: loss }
    }
}

/// An autoencoder's objective. The first feed is the input, and the last the target.
#[derive(Clone, Debug)]
pub struct Reconstruction {
    /// The layers.
    pub architecture: Architecture,
    /// How the output is compared with the target.
    pub loss: Loss,
    /// Noise and penalties.
    pub regularisers: Regularisers,
}

impl Reconstruction {
    /// The objective that `settings` ask for.
    pub fn new(architecture: &Architecture, settings: &TrainSettings) -> Self {
        Self { architecture: architecture.clone(), loss: settings.loss, regularisers: settings.regularisers }
    }

    /// The cost of taking `input` to `target`, and the code on the way. A `mask` of 0 leaves a target value out.
    pub fn cost_between<'g>(
        &self,
        pass: &mut Pass<'g>,
        input: Tensor<'g>,
        target: Tensor<'g>,
        mask: Option<Tensor<'g>>,
    ) -> Result<(Cost<'g>, Tensor<'g>)> {
        let mut forward = Forward::new(&self.architecture);
        let is_clean = pass.first_rules && !pass.is_training();
        let regularisers = if is_clean { Regularisers::default() } else { self.regularisers };
        let encoded = RegularisedCode::new(&regularisers, &mut forward, pass, input)?;
        let output = forward.decode(pass, encoded.code)?;
        let loss = forward.loss_terms(pass, self.loss, output, target, mask)?;
        pass.note("reconstruction", loss);
        let minimised = encoded.penalise(loss);
        let reported = if pass.first_rules { loss } else { minimised };
        let auxiliary = revival::loss(&regularisers, &mut forward, pass, [output, target], mask)?;
        auxiliary.into_iter().for_each(|term| pass.note("revival", term));
        Ok((Cost { minimised: auxiliary.map_or(minimised, |term| minimised.sum() + term), reported }, encoded.code))
    }
}

impl Encodes for Reconstruction {
    fn cost_and_code<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Cost<'g>, Tensor<'g>)> {
        let (target, shape) = (batches[batches.len() - 1], self.architecture.output());
        let input = batches[0].values(self.architecture.input);
        self.cost_between(pass, input, target.values(shape), target.mask(shape))
    }
}

impl Objective for Reconstruction {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        Ok(self.cost_and_code(pass, batches)?.0)
    }
}

/// The mean of `objective`'s reported cost over the rows of `data`, outside training. Any noise is the same each time.
pub(crate) async fn mean_cost(
    weights: &DeviceWeights,
    objective: &dyn Objective,
    data: &[&dyn Dataset],
    settings: &TrainSettings,
) -> Result<f64> {
    let mut total = 0.0;
    weights
        .map_rows_async(
            data,
            settings.seed,
            |pass, batches| {
                pass.first_rules = settings.first_rules;
                let rows = batches[0].values(data[0].shape()).rows();
                Ok((objective.cost(pass, batches)?.reported.sum() / rows as f32).stretch(rows).reshape([rows, 1]))
            },
            |shares| {
                total += shares.values().iter().copied().map(f64::from).sum::<f64>();
                Ok(())
            },
        )
        .await?;
    Ok(total / data[0].len() as f64)
}
