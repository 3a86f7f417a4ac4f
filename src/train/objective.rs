//! What training minimises.

use crate::Result;
use crate::graph::Tensor;
use crate::network::{Batch, Forward, Pass, loss_terms};
use crate::recipe::{Architecture, Loss};

/// A training method, as a graph from batches to a cost.
pub trait Objective: Send + Sync {
    /// The cost of some rows. `batches` holds them, once for each feed.
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>>;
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
}

impl Objective for Reconstruction {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        let (mut forward, target, shape) =
            (Forward::new(&self.architecture), batches[batches.len() - 1], self.architecture.output());
        let output = forward.reconstruct(pass, batches[0].values(self.architecture.input))?;
        loss_terms(self.loss, output, forward.logits(), target.values(shape), target.mask(shape)).map(Cost::from)
    }
}
