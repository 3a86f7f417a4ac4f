//! What greedy pre-training asks of a method.

use crate::data::Dataset;
use crate::model::Model;
use crate::network::{Batch, Pass};
use crate::recipe::StackLayer;
use crate::train::Cost;
use crate::{Array, Result, Weights};

/// A way to train one layer of an encoder without labels, on the output of the frozen layers below it.
///
/// Only [`cost`](Self::cost) is required. The [module's documentation](super) has an example.
pub trait LayerLearner: Send + Sync {
    /// The cost of some rows of the layer's `input`. [`Coupling`](super::Coupling) gives the layer's tensors.
    ///
    /// Outside training only the reported cost is used, and nothing may be assigned to.
    fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>>;

    /// Refuses a layer, or data at the bottom of the stack, that it cannot learn from.
    fn check(&self, _layer: &StackLayer, _data: &dyn Dataset) -> Result<()> {
        Ok(())
    }

    /// The tensors that it needs besides the model's, for batches of up to `batch_rows` rows.
    fn tensors(&self, _layer: &StackLayer, _model: &Model, _batch_rows: usize) -> Result<Vec<LearnerTensor>> {
        Ok(Vec::new())
    }

    /// The weight that leads back down, in the encoder's shape, unless that is the layer's own weight.
    fn decoding_weight(&self, _layer: &StackLayer, _trained: &Weights) -> Option<Array> {
        None
    }
}

/// A tensor that a [`LayerLearner`] keeps while it trains. Checkpoints hold it, but the model does not.
#[derive(Clone, Debug)]
pub struct LearnerTensor {
    /// Its name in a [`Pass`].
    pub name: String,
    /// Its values at the start.
    pub values: Array,
    /// Whether the optimiser updates it. Otherwise it is a [statistic](Pass::statistic).
    pub trainable: bool,
}
