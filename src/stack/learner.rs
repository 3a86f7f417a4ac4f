//! What greedy pre-training asks of a method.

use crate::data::Dataset;
use crate::model::Model;
use crate::network::{Batch, Pass, Units};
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

    /// The tensors that it needs besides the model's. One with the name of one of the model's replaces it.
    fn tensors(&self, _layer: &StackLayer, _context: &InitContext) -> Result<Vec<LearnerTensor>> {
        Ok(Vec::new())
    }

    /// Brings the model's tensors among the `trained` ones up to date, if it trained others in their place.
    fn settle(&self, _layer: &StackLayer, _trained: &mut Weights) {}

    /// The weight that leads back down, in the encoder's shape, unless that is the layer's own weight.
    fn decoding_weight(&self, _layer: &StackLayer, _trained: &Weights) -> Option<Array> {
        None
    }
}

/// What is known when a layer's training begins.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct InitContext<'a> {
    /// The model, with the layers below trained.
    pub model: &'a Model,
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// The mean of each of a dense layer's input values, or of each of a convolution's input channels, in a sample.
    pub input_means: &'a [f32],
}

impl InitContext<'_> {
    /// The visible bias under which `units` have the input's means, unless the model has a trained one.
    pub(super) fn fresh_visible_bias(&self, layer: &StackLayer, units: Units) -> Option<LearnerTensor> {
        let (bias, mut means) = (layer.visible_bias()?, self.input_means.iter());
        let own = self.model.weights().get(&bias.name).map_or(&[][..], Array::values);
        own.iter().all(|&value| value == 0.0).then(|| {
            let values = Array::from_fn(bias.dims, || means.next().map_or(0.0, |&mean| units.input_for(mean)));
            LearnerTensor { name: bias.name, values, trainable: true }
        })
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
